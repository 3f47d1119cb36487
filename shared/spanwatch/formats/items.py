"""What a reader is asked for, and what it gives: records, or the reasons why it can't."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from spanwatch.errors import BadRecord, SpanwatchError, setting
from spanwatch.parsing import Fields
from spanwatch.parsing.codecs import Row, Value
from spanwatch.records import Span, TrainingRecord

RecordKind = Literal["training", "unlabeled", "documents"]
Item = tuple[int, Value | TrainingRecord]
"""What the parser is to read, after the line where it starts."""

_BATCH_BYTES = 2**18
_SIZE_OF_OTHERS = 200


class BadLine(SpanwatchError, ValueError):
    """A record of a file can't be used."""

    def __init__(self, file: str, line: int, cause: BadRecord) -> None:
        super().__init__(file, line, cause)
        self.file, self.line, self.cause = file, line, cause

    def __str__(self) -> str:
        message = f"{self.file}, line {self.line}: {self.cause}"
        if self.cause.reason == "invalid_utf8":
            message += f"; save the file as UTF-8, or name its encoding with {setting('encoding')}"
        return message


class LeftOut(BadRecord):
    """A record is sound, but is no input: it was rejected in review, say. It is counted, and no error."""

    def __init__(self, why: str) -> None:
        super().__init__("left_out", why)


def malformed(message: str) -> BadRecord:
    return BadRecord("bad_format", message)


class Items(NamedTuple):
    """Items that arrived together, as two columns."""

    lines: Sequence[int]
    values: Sequence[Any]


class CsvLayout(NamedTuple):
    """How a CSV file is written."""

    header: list[str]
    width: int  # The columns that a row has fields for: all but those at the end with no name.
    separator: str
    line_end: str
    encoding: str


class Request(NamedTuple):
    """What a reader is asked for. Its rows use the names in `fields`."""

    kind: RecordKind
    fields: Fields
    needs_time: bool = False
    needs_text: bool = True
    title_field: str | None = None

    def labeled(self, text: str, spans: list[Span], id: Any = None) -> TrainingRecord | Row:
        """What to give for a labeled text. Its spans are by start and outermost first."""
        if self.kind == "training":
            return TrainingRecord(text, spans, id)
        return ({} if id is None else {self.fields.id: id}) | {self.fields.text: text, "spans": spans}


def each_or_reason(convert: Callable[[Any], Any], values: Iterable[Any]) -> list[Any]:
    """`convert` of each value, or the BadRecord that it raised. A value that is one already is kept."""
    converted: list[Any] = []
    for value in values:
        try:
            converted.append(value if isinstance(value, BadRecord) else convert(value))
        except BadRecord as error:
            error.__context__ = error.__traceback__ = None  # Their frames would keep the batch in memory.
            converted.append(error)
    return converted


def grouped(items: Iterable[Item]) -> Iterator[Items]:
    """The items in batches. Those before an error are given before it is raised."""
    lines, values, size = [], [], 0
    try:
        for line, value in items:
            lines.append(line)
            values.append(value)
            size += len(value) if isinstance(value, bytes) else _SIZE_OF_OTHERS
            if size >= _BATCH_BYTES:
                yield Items(lines, values)
                lines, values, size = [], [], 0
    except SpanwatchError:
        yield Items(lines, values)
        raise
    yield Items(lines, values)
