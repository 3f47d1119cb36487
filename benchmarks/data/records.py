"""Labeled sets, and records as messages and files."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from spanwatch.records import Span, String, TrainingRecord

Records = Sequence[TrainingRecord]


class LabeledSet(NamedTuple):
    name: str
    train: Records
    test: Records

    @property
    def is_text(self) -> bool:
        return any(isinstance(record.string, str) and " " in record.string for record in self.train[:100])

    @property
    def tokens(self) -> Literal["words", "chars"]:
        """What `spanwatch train` picks: a list of symbols is a list of words."""
        return "chars" if isinstance(self.train[0].string, str) and not self.is_text else "words"

    @property
    def measure(self) -> str:
        """Exact edges can't be expected in sequences of symbols, so those are scored by overlap."""
        return "f1" if self.is_text else "overlap"


def strings(records: Records) -> list[String]:
    return [record.string for record in records]


def messages(records: Iterable[TrainingRecord], labeled: bool) -> Iterator[bytes]:
    """As JSON. A record's id is its number."""
    for number, record in enumerate(records):
        message = {"id": number, "text" if isinstance(record.string, str) else "symbols": record.string}
        yield msgspec.json.encode(message | {"spans": record.spans} if labeled else message)


def write_lines(path: Path, lines: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in lines)
    return path


def joined(pieces: Iterable[tuple[str, str | None]], separator: str = "") -> TrainingRecord:
    texts, spans, at = [], [], 0
    for text, label in pieces:
        if label:
            spans.append(Span(at, at + len(text), label))
        texts.append(text)
        at += len(text) + len(separator)
    return TrainingRecord(separator.join(texts), spans)


def innermost(record: TrainingRecord) -> list[Span]:
    """The spans that hold no other, in order."""
    ordered = sorted(record.spans, key=lambda span: (span.start, -span.end))
    return [
        span for span, after in pairwise([*ordered, None]) if span and not (after and after.start < span.end)
    ]


def template(record: TrainingRecord) -> str:
    """What is left of a text without its innermost spans."""
    edges = [0, *(edge for span in innermost(record) for edge in (span.start, span.end)), None]
    return "\0".join(
        str(record.string[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)
    )


def recombined(records: Records, length: int, seed: int = 0) -> list[TrainingRecord]:
    """Records that are all different, of about `length` characters or symbols together, in random order.

    Each is one of the given records, with every innermost span's value drawn from the values of its label.
    There are fewer if the combinations run out.
    """
    rng = random.Random(seed)
    molds = [(record, innermost(record)) for record in records]
    values = defaultdict(list)
    for record, slots in molds:
        for slot in slots:
            values[slot.label].append(record.string[slot.start : slot.end])
    made: dict[object, TrainingRecord] = {}
    repeats = 0
    while length > 0 and repeats < 1_000:
        mold, slots = rng.choice(molds)
        record = _refilled(mold, slots, [rng.choice(values[slot.label]) for slot in slots])
        key = record.string if isinstance(record.string, str) else tuple(record.string)
        if key in made:
            repeats += 1
        else:
            made[key], repeats, length = record, 0, length - len(record.string)
    return rng.sample(list(made.values()), len(made))


def _refilled(mold: TrainingRecord, slots: list[Span], values: list[String]) -> TrainingRecord:
    string, at = mold.string[:0], 0
    shifts = {}
    for slot, value in zip(slots, values, strict=True):
        string += mold.string[at : slot.start] + value  # type: ignore[operator]
        at = slot.end
        shifts[at] = len(string) - at

    def moved(edge: int) -> int:
        return edge + next((shifts[end] for end in reversed(shifts) if end <= edge), 0)

    spans = [Span(moved(span.start), moved(span.end), span.label) for span in mold.spans]
    return TrainingRecord(string + mold.string[at:], spans)  # type: ignore[operator]
