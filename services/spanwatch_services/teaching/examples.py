"""An example that a person accepted, and its form as a training record."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from spanwatch.errors import BadRecord
from spanwatch.limits import MAX_DEPTH, MAX_LABEL_LENGTH
from spanwatch.parsing.parser import Parser
from spanwatch.records import Span, SpanTuple, String, plain_label


class Record(NamedTuple):
    """A string that can be taught."""

    string: String
    id: Any = None


class Example(NamedTuple):
    """The curves of accuracy are drawn from `guess` and `is_random`, which are stored with the example."""

    record: Record
    spans: list[SpanTuple]
    guess: list[SpanTuple] | None = None  # What the model found just before it learned this.
    is_random: bool = False  # The record was drawn at random, and not picked for being hard.
    retract: bool = False

    def encode(self) -> bytes:
        string = self.record.string
        is_text = isinstance(string, str)
        members = {
            "id": self.record.id,
            "text" if is_text else "symbols": string,
            "spans": [
                Span(start, end, label, string[start:end] if isinstance(string, str) else None)
                for start, end, label in self.spans
            ],
            "guess": self.guess,
            "random": self.is_random or None,
            "retract": self.retract or None,
        }
        return msgspec.json.encode({name: value for name, value in members.items() if value is not None})

    @classmethod
    def decode(cls, value: bytes) -> "Example":
        """Of any training record. Raises BadRecord."""
        record = _PARSER.training(value)
        try:
            notes = _decode_notes(value)
        except msgspec.DecodeError:  # Another program's fields of those names.
            notes = _Notes()
        spans = ordered_spans(record.spans)
        return cls(Record(record.string, record.id), spans, notes.guess, notes.random, record.retract)


class _Notes(msgspec.Struct):
    guess: list[SpanTuple] | None = None
    random: bool = False


_PARSER = Parser()
_decode_notes = msgspec.json.Decoder(_Notes).decode


def ordered_spans(spans: Iterable[Span]) -> list[SpanTuple]:
    return outermost_first((span.start, span.end, span.label) for span in spans)


def outermost_first(spans: Iterable[SpanTuple]) -> list[SpanTuple]:
    """With plain labels and no repeats. Spans of the same stretch keep their order."""
    distinct = dict.fromkeys((start, end, plain_label(label)) for start, end, label in spans)
    return sorted(distinct, key=lambda span: (span[0], -span[1]))


def check_spans(string: String, spans: list[SpanTuple]) -> None:
    """Refuses now what a trainer would refuse after the page has said that it is saved."""
    open_ends: list[int] = []
    for start, end, label in spans:
        if not 0 <= start < end <= len(string):
            raise BadRecord("span_out_of_range", f"the span {start}..{end} is empty or outside the record")
        if not (0 < len(label) <= MAX_LABEL_LENGTH and label.isprintable()):
            raise BadRecord("bad_label", f"a label must be 1 to {MAX_LABEL_LENGTH} printable characters")
        open_ends = [each for each in open_ends if each > start]
        if open_ends and end > open_ends[-1]:
            raise BadRecord("crossing_spans", f"the span {start}..{end} crosses another")
        open_ends.append(end)
        if len(open_ends) > MAX_DEPTH:
            raise BadRecord("too_deep", f"spans nest deeper than the limit of {MAX_DEPTH}")
