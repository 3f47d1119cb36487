"""What a detector reports. `msgspec.json.encode` gives the wire form."""

import math
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

import msgspec

Kind = Literal["event", "change", "value", "novel", "number", "volume"]

_SMALLEST_P = 1e-300
_SMALLEST_LOG_P, _LOG_10 = math.log(_SMALLEST_P), math.log(10)


class Phrase(msgspec.Struct, omit_defaults=True):
    """`documents` against `expected` count each distinct text once a frame, unless `copies` is set."""

    text: str
    documents: int
    expected: float
    p_value: float
    context: bool = False  # It describes the alert's documents, and need not be significant itself.
    copies: bool = False  # It is a whole text, and every copy was counted.
    last_seen: datetime | None = None  # For an error that is back: the start of its last frame.


class Example(msgspec.Struct, omit_defaults=True):
    id: Any
    text: str | None = None


class Alert(msgspec.Struct, kw_only=True):
    id: str
    kind: Kind
    start: datetime
    end: datetime
    since: datetime  # Counts run from here: before `start` if one frame was not enough to show it.
    p_value: float  # Corrected for the number of phrases tested.
    log10_p: float
    documents: int  # Copies included.
    story: str
    status: Literal["new", "continuing"]
    scope: Literal["global", "local"]
    streams: list[str]
    phrases: list[Phrase]
    examples: list[Example]


@lru_cache(8)  # A frame's alerts share their times.
def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(float(seconds), UTC)


def p_value(log_p: float) -> float:
    """To three digits."""
    if log_p < _SMALLEST_LOG_P:
        return _SMALLEST_P
    if log_p >= 0:
        return 1.0
    scale = 10 ** (2 - math.floor(log_p / _LOG_10))  # An int, so that the quotient is rounded only once.
    return round(math.exp(log_p) * scale) / scale


def log10_p(log_p: float) -> float:
    return hundredths(log_p / _LOG_10) if log_p < 0 else 0.0


def hundredths(value: float) -> float:
    """Several times as fast as `round(value, 2)`, which goes through decimal digits."""
    return round(100 * value) / 100
