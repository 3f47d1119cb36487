"""A story as it is told with hindsight."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

from spanwatch.events.alerts import Alert, Example, Kind, Phrase
from spanwatch.events.reporting.findings import Subject


class Curve(msgspec.Struct):
    """A phrase's documents in the frames around its story, and what its rate outside would give."""

    phrase: str
    starts: list[int]
    documents: list[int]
    baseline: list[float]


class Story(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The p-value, scope, streams and examples are those of its most significant alert of its first kind."""

    id: str
    story: str  # The same, under the name that it has in alerts.
    kind: Kind
    start: datetime  # The same as `onset`, under the name that it has in alerts.
    onset: datetime
    peak: datetime  # The start of the frame with most of its documents.
    end: datetime
    p_value: float
    log10_p: float
    documents: int
    scope: Literal["global", "local"]
    streams: list[str]
    phrases: list[Phrase]  # Counted from onset to end, copies included.
    examples: list[Example]
    document_ids: list[Any]
    curves: list[Curve] = []

    def without_curves(self) -> "Story":
        return msgspec.structs.replace(self, curves=[])


class Detection(NamedTuple):
    frame: int  # Among the non-empty ones.
    alert: Alert
    subject: Subject
