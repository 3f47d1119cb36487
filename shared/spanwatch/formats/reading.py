"""From files to records: a format's reader, then the parser."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypedDict, Unpack

import msgspec

from spanwatch.errors import SpanwatchError
from spanwatch.formats import conll, csv_table, exports, fasta, inline_xml, json_array, jsonl, lines, markers
from spanwatch.formats.choosing import choose
from spanwatch.formats.stream import BadLine, FilePath, Kind, LeftOut, Messages, Request, Source, log, opened
from spanwatch.parsing import STANDARD, Fields
from spanwatch.parsing.parser import Parsed, Parser, Values, accepted, fill_gaps
from spanwatch.records import Document, TrainingRecord, UnlabeledRecord

Paths = FilePath | Iterable[FilePath]
Parse = Callable[[Values], Parsed[Any]]

_READERS = {
    "jsonl": jsonl.read,
    "json": json_array.read,
    "csv": csv_table.read,
    "lines": lines.read,
    "fasta": fasta.read,
    "conll": conll.read,
    "xml": inline_xml.read,
    "markers": markers.read,
}
FORMATS = {name: name for name in _READERS} | {"tsv": "csv"} | dict.fromkeys(exports.TOOLS, "json")


class ReadOptions(TypedDict, total=False):
    format: str | None
    """One of FORMATS. By default each file's extension and first lines decide."""
    fields: Fields
    pattern: str | None
    """A regular expression whose named groups are a training text's spans, or a document's fields."""
    encoding: str | None
    on_bad: Callable[[BadLine], None] | None
    """Is told of each bad record, and reading goes on. By default the first one is raised."""
    default_time: float | None
    """The time of a document that has none."""
    adds_fields: bool
    """As for `Parser`."""
    packed: bool
    """As for `Parser`."""


class FileBatch(NamedTuple):
    """Records that arrived together, with each one's first line. `bytes_read` covers all files so far."""

    file: str
    lines: Sequence[int]
    records: Sequence[Any]
    bytes_read: int


def read_training(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[TrainingRecord]:
    return (record for batch in read_batches(paths, "training", **options) for record in batch.records)


def read_unlabeled(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[UnlabeledRecord]:
    return (record for batch in read_batches(paths, "unlabeled", **options) for record in batch.records)


def read_documents(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[Document]:
    return (record for batch in read_batches(paths, "documents", **options) for record in batch.records)


def read_batches(paths: Paths, kind: Kind, **options: Unpack[ReadOptions]) -> Iterator[FileBatch]:
    """The records of the files, in order. All those before a bad one are given before it is raised."""
    fields, pattern = options.get("fields", STANDARD), options.get("pattern")
    format = (options.get("format") or "").lower() or None
    if format and format not in FORMATS:
        raise SpanwatchError(f"there is no format {format!r}; choose one of {', '.join(FORMATS)}")
    if fields.raw:
        format = format or (None if kind == "training" else "lines")
        fields = msgspec.structs.replace(fields, raw=False)
    needs_time = options.get("default_time") is None
    request = Request("unlabeled" if pattern else kind, fields, needs_time)
    parse = _parser(kind, fields, format, options)
    earlier_bytes = 0
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        with opened(path, options.get("encoding")) as source:
            reader = _READERS[choose(source, request, format and FORMATS[format])]
            lacks_stream = kind == "documents" and fields.stream != STANDARD.stream
            for messages in reader(source, request):
                for numbers, records in _parsed(source, messages, parse, options.get("on_bad")):
                    if records:
                        lacks_stream = lacks_stream and not any(record.stream for record in records)
                        yield FileBatch(source.name, numbers, records, earlier_bytes + source.bytes_read)
            if lacks_stream:
                log.warning("%s: no record has the stream field `%s`", source.name, fields.stream)
            earlier_bytes += source.bytes_read


def _parser(kind: Kind, fields: Fields, format: str | None, options: ReadOptions) -> Parse:
    parser = Parser(
        fields, adds_fields=options.get("adds_fields", False), packed=options.get("packed", False)
    )
    if kind == "unlabeled":
        return parser.unlabeled_batch
    documents = partial(parser.document_batch, fallback_time=lambda _: options.get("default_time"))
    if expression := options.get("pattern"):
        from spanwatch.formats.pattern import Pattern

        pattern = Pattern(expression, fields)
        if kind == "training":
            return _after(pattern.label, parser.training_batch)
        return _after(pattern.split, documents)
    if kind == "documents":
        return documents
    if format in exports.TOOLS:
        return _after(partial(exports.convert, fields=fields, tool=format), parser.training_batch)
    return partial(parser.training_batch, convert=partial(exports.convert, fields=fields))


def _after(convert: Callable[[Any], bytes], parse: Parse) -> Parse:
    def both(values: Values) -> Parsed[Any]:
        converted: list[Any] = [None] * len(values)
        refused = fill_gaps(converted, values, lambda index: convert(values[index]))
        return parse([refused.get(index, value) for index, value in enumerate(converted)])

    return both


def _parsed(
    source: Source, messages: Messages, parse: Parse, on_bad: Callable[[BadLine], None] | None
) -> Iterator[tuple[Sequence[int], Sequence[Any]]]:
    records, refused = parse(messages.values)
    numbers = accepted(messages.lines, refused)
    for earlier, (index, error) in enumerate(refused.items()):
        if isinstance(error, LeftOut):
            source.leave_out(messages.lines[index], str(error))
        elif on_bad:
            on_bad(source.bad(messages.lines[index], error))
        else:
            yield numbers[: index - earlier], records[: index - earlier]
            raise source.bad(messages.lines[index], error)
    yield numbers, records
