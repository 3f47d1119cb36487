"""What a detector reports. `msgspec.json.encode` gives the wire form."""

import math
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

_SMALLEST_P = 1e-300


class Phrase(msgspec.Struct, omit_defaults=True):
    """`documents` against `expected` count each distinct text once a frame, unless `copies` is set."""

    text: str
    documents: int
    expected: float
    p_value: float
    context: bool = False  # It describes the alert's documents, and need not be significant itself.
    copies: bool = False  # It is a whole text, and every copy was counted.


class Example(msgspec.Struct, omit_defaults=True):
    id: Any
    text: str | None = None


class Alert(msgspec.Struct, kw_only=True):
    id: str
    kind: Literal["event", "change"]
    start: datetime
    end: datetime
    since: datetime  # Counts run from here: before `start` for a gradual rise and for a change.
    p_value: float  # Corrected for the number of phrases tested.
    log10_p: float
    documents: int  # Copies included.
    story: str
    status: Literal["new", "continuing"]
    scope: Literal["global", "local"]
    streams: list[str]
    phrases: list[Phrase]
    examples: list[Example]


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(float(seconds), UTC)


def p_value(log_p: float) -> float:
    return max(float(f"{math.exp(min(log_p, 0)):.3g}"), _SMALLEST_P)


def log10_p(log_p: float) -> float:
    return round(min(log_p, 0) / math.log(10), 2)
