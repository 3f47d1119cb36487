"""The records that spanwatch reads and the spans that it writes."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from spanwatch.text import String

SpanTuple = tuple[int, int, str]
"""A span's start, end and label, in a form that sets can hold."""


class Span(msgspec.Struct, omit_defaults=True, gc=False):
    """A labeled stretch of a string. Offsets count code points or symbols; `end` is exclusive."""

    start: int
    end: int
    label: str
    text: str | None = None
    symbols: list[str] | None = None
    confidence: float | None = None
    value: Any = None  # What the text means: its canonical value in a word list, or a number in a log entry.


def plain_label(label: str) -> str:
    """Labels that a reader can't tell apart are one label."""
    return unicodedata.normalize("NFC", label.strip())


class TrainingRecord(msgspec.Struct, gc=False):
    """A string with all of its spans. With `retract`, one that was taught earlier and is taken back."""

    string: String
    spans: list[Span]
    id: Any = None
    retract: bool = False


class UnlabeledRecord(msgspec.Struct, gc=False):
    """A record of the test topic.

    `body` is the whole record as a non-empty JSON object on one line, ending in its closing brace.
    It has no key that labeling adds or training obeys: one has been renamed to `input_spans` and so on.
    """

    string: String
    body: bytes


class UnlabeledBatch(Sequence[UnlabeledRecord]):
    """Such records as two columns, which is how the parser makes them and how labeling reads them."""

    def __init__(self, strings: Sequence[String], bodies: Sequence[bytes]) -> None:
        self.strings, self.bodies = strings, bodies

    @classmethod
    def of(cls, records: Sequence[UnlabeledRecord]) -> "UnlabeledBatch":
        if isinstance(records, cls):
            return records
        return cls([record.string for record in records], [record.body for record in records])

    def __len__(self) -> int:
        return len(self.bodies)

    def __iter__(self) -> Iterator[UnlabeledRecord]:
        return map(UnlabeledRecord, self.strings, self.bodies)

    def __getitem__(self, index: Any) -> Any:
        kind: Any = UnlabeledBatch if isinstance(index, slice) else UnlabeledRecord
        return kind(self.strings[index], self.bodies[index])


class Document(msgspec.Struct, omit_defaults=True, gc=False):
    """A text for the detector. `time` is in seconds since the epoch."""

    text: str
    time: float
    id: Any = None
    stream: str | None = None
    author: str | None = None
    level: str | None = None  # Of a log entry, as it was written: "ERROR", "warn", "50".
    template: str | None = None  # The text with its variable parts masked.
    template_id: str | None = None
    replaces: list[str] | None = None  # The ids of earlier templates that were merged into this one.
    spans: list[Span] | None = None
    watched: dict[str, Any] | None = None  # The values of other fields that the detector is to watch.
