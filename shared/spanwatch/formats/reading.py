"""From files to records: a format's reader, then the parser."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
from typing import Any, NamedTuple, TypedDict, Unpack

import msgspec

from spanwatch.errors import SpanwatchError, setting
from spanwatch.formats import json_array, jsonl, lines
from spanwatch.formats.choosing import choose
from spanwatch.formats.items import BadLine, CsvLayout, Items, LeftOut, RecordKind, Request, each_or_reason
from spanwatch.formats.labeled import brat, conll, exports, fasta, inline_xml, iob_lines, markers
from spanwatch.formats.labeled.annotations import Annotations
from spanwatch.formats.pattern import LogEntries, Pattern
from spanwatch.formats.stream import FilePath, Source, log, opened
from spanwatch.formats.tabular import csv_table, excel, parquet
from spanwatch.formats.tabular.token_rows import as_sentences
from spanwatch.formats.typos import TypoFinder
from spanwatch.parsing import STANDARD, Fields
from spanwatch.parsing.parser import Parsed, Parser, accepted
from spanwatch.parsing.times import TimeReader, UnsettledDate
from spanwatch.parsing.titles import TitledParser
from spanwatch.records import Document, TrainingRecord, UnlabeledRecord
from spanwatch.signatures import lists_options

Paths = FilePath | Iterable[FilePath]

_TABLE_READERS = {"csv": csv_table.read, "excel": excel.read, "parquet": parquet.read}
_READERS: dict[str, Callable[[Source, Request], Iterator[Items]]] = {
    "jsonl": jsonl.read,
    "json": json_array.read,
    **_TABLE_READERS,
    "lines": lines.read,
    "fasta": fasta.read,
    "conll": conll.read,
    "iob-lines": iob_lines.read,
    "brat": brat.read,
    "xml": inline_xml.read,
    "markers": markers.read,
}
FORMATS = {name: name for name in _READERS} | {"tsv": "csv"} | dict.fromkeys(exports.TOOLS, "json")

_MAX_HELD_RECORDS = 500_000  # Of a pipe, while no date has shown whether the day or the month comes first.


class ReadOptions(TypedDict, total=False):
    format: str | None
    """One of FORMATS. By default each file's extension and first lines decide."""
    fields: Fields
    pattern: str | None
    """A regular expression whose named groups are a training text's spans, or a document's fields."""
    encoding: str | None
    tag_names: str | Sequence[str] | None
    """The names of tags that are numbers, from 0 on: a list, or one string with commas."""
    on_bad: Callable[[BadLine], None] | None
    """Is told of each bad record, and reading goes on. By default the first one is raised."""
    title_field: str | None
    """The field with a document's title, which becomes the first line of its text."""
    default_time: float | None
    """The time of a document that has none."""
    needs_text: bool
    """As for `Parser`."""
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
    csv_layout: CsvLayout | None = None


@lists_options(ReadOptions)
def read_training(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[TrainingRecord]:
    """The labeled records of one file or several, in any format. See `ReadOptions` for the options."""
    return (record for batch in read_batches(paths, "training", **options) for record in batch.records)


@lists_options(ReadOptions)
def read_unlabeled(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[UnlabeledRecord]:
    """The records to label of one file or several, in any format. See `ReadOptions` for the options."""
    return (record for batch in read_batches(paths, "unlabeled", **options) for record in batch.records)


@lists_options(ReadOptions)
def read_documents(paths: Paths, **options: Unpack[ReadOptions]) -> Iterator[Document]:
    """The documents of one file or several, in any format. See `ReadOptions` for the options."""
    return (record for batch in read_batches(paths, "documents", **options) for record in batch.records)


def read_batches(paths: Paths, kind: RecordKind, **options: Unpack[ReadOptions]) -> Iterator[FileBatch]:
    """The records of the files, in order. All those before a bad one are given before it is raised."""
    if unknown := sorted(options.keys() - ReadOptions.__annotations__.keys()):
        raise TypeError(f"there is no option {unknown[0]!r}; the names of fields go in `fields=Fields(...)`")
    files = [paths] if isinstance(paths, str | os.PathLike) else paths
    is_labeled = kind == "training" and not options.get("pattern")
    if is_labeled and options.get("format") in (None, "brat"):
        files = brat.annotation_files(files)
    typos, earlier_bytes = TypoFinder(), 0
    for path in files:
        reader = _FileReader(path, kind, options)
        with opened(path, options.get("encoding"), options.get("on_bad")) as source:
            for numbers, records in reader.records(source):
                if is_labeled:
                    typos.add(source.name, numbers, records)
                bytes_read = earlier_bytes + source.bytes_read
                yield FileBatch(source.name, numbers, records, bytes_read, source.csv_layout)
            earlier_bytes += source.bytes_read
    for typo in typos.likely_typos():
        log.warning("%s", typo)


class _FileReader:
    """Reads one file. What its records leave open, such as their year, is settled within that file."""

    def __init__(self, path: FilePath, kind: RecordKind, options: ReadOptions) -> None:
        self._path, self._kind, self._options = path, kind, options
        self._format = (options.get("format") or "").lower() or None
        if self._format and self._format not in FORMATS:
            raise SpanwatchError(f"there is no format {self._format!r}; choose one of {', '.join(FORMATS)}")
        fields = options.get("fields", STANDARD)
        if fields.raw and kind != "training":
            self._format = self._format or "lines"
        self._fields = fields = msgspec.structs.replace(fields, raw=False)
        self._pattern = None
        if (expression := options.get("pattern")) and kind != "unlabeled":
            self._pattern = Pattern(expression, fields)
        self._is_file = os.path.isfile(path) and os.fspath(path) != "-"
        written_at = os.path.getmtime(path) if self._is_file else None
        self._times = TimeReader(fields.time_format, fields.timezone, written_at)
        adds_fields, packed = options.get("adds_fields", False), options.get("packed", False)
        self._needs_text = options.get("needs_text", True)
        self._parser = Parser(
            fields, adds_fields=adds_fields, needs_text=self._needs_text, packed=packed, times=self._times
        )
        if kind == "documents" and (title_field := options.get("title_field")):
            self._parser = TitledParser(fields, title_field, self._times)
        tag_names = options.get("tag_names") or ()
        if isinstance(tag_names, str):
            tag_names = [name.strip() for name in tag_names.split(",")]
        tool = self._format if self._format in exports.TOOLS else None
        self._annotations = Annotations(fields, tool, tag_names)

    def records(self, source: Source) -> Iterator[tuple[Sequence[int], Sequence[Any]]]:
        """Runs of records, with the line of each."""
        lacks_stream = self._kind == "documents" and self._fields.stream != STANDARD.stream
        for items, parsed in self._parsed(source):
            for numbers, records in _up_to_error(source, items, parsed):
                if records:
                    lacks_stream = lacks_stream and not any(record.stream for record in records)
                    yield numbers, records
        if lacks_stream:
            source.warn(f"no record has the stream field `{self._fields.stream}`")
        if doubt := self._annotations.doubt():
            raise SpanwatchError(f"{source.name} would only teach that its texts hold no span: {doubt}")

    def _items(self, source: Source) -> Iterator[Items]:
        needs_time = self._options.get("default_time") is None
        kind = "unlabeled" if self._pattern else self._kind
        request = Request(kind, self._fields, needs_time, self._needs_text, self._options.get("title_field"))
        asked = FORMATS[self._format] if self._format else None
        is_studio_table = self._format == "label-studio" and source.suffix in (".csv", ".tsv")
        name = choose(source, request, "csv" if is_studio_table else asked)
        if self._pattern and self._kind == "documents" and name == "lines":
            return LogEntries(self._pattern, self._fields.text).read(source)
        if self._kind == "documents" and name == "lines" and needs_time:
            raise SpanwatchError(
                f"{source.name} is read as plain lines, which have no time; if it is a log, parse it with "
                f"`spanwatch logs` first, and otherwise give {setting('pattern')} or {setting('format')}"
            )
        batches = _READERS[name](source, request)
        if self._pattern:
            convert = self._pattern.label if self._kind == "training" else self._pattern.split
            return (Items(items.lines, each_or_reason(convert, items.values)) for items in batches)
        if self._kind == "training" and name == "lines":
            raise SpanwatchError(f"plain lines have no labels; give {setting('pattern')}")
        return (
            as_sentences(batches, request) if self._kind == "training" and name in _TABLE_READERS else batches
        )

    def _parse(self, items: Items) -> Parsed[Any]:
        if self._kind == "training":
            return self._annotations.parse(items.values)
        if self._kind == "unlabeled":
            return self._parser.unlabeled_batch(items.values)
        return self._parser.document_batch(items.values, lambda _: self._options.get("default_time"))

    def _parsed(self, source: Source) -> Iterator[tuple[Items, Parsed[Any]]]:
        """At the first date that could be read in two orders, this looks ahead for one that can't."""
        batches, has_looked = self._items(source), False
        while (items := next(batches, None)) is not None:
            parsed = self._parse(items)
            if not has_looked and any(isinstance(error, UnsettledDate) for error in parsed.refused.values()):
                has_looked = True
                if self._is_file:
                    with opened(self._path, source.encoding, lambda _: None, quiet=True) as again:
                        self._settle(self._items(again), float("inf"))
                else:
                    batches, ahead = tee(batches)
                    self._settle(ahead, _MAX_HELD_RECORDS)
                    del ahead  # Else it would keep every batch from here on.
                parsed = self._parse(items)
            yield items, parsed

    def _settle(self, batches: Iterator[Items], max_records: float) -> None:
        while not self._times.is_settled and max_records > 0 and (items := next(batches, None)) is not None:
            self._parse(items)
            max_records -= len(items.values)


def _up_to_error(
    source: Source, items: Items, parsed: Parsed[Any]
) -> Iterator[tuple[Sequence[int], Sequence[Any]]]:
    records, refused = parsed
    numbers = accepted(items.lines, refused)
    for earlier, (index, error) in enumerate(refused.items()):
        if isinstance(error, LeftOut):
            source.leave_out(items.lines[index], str(error))
            continue
        if source.on_bad is None:
            yield numbers[: index - earlier], records[: index - earlier]
        source.refuse(items.lines[index], error)
    yield numbers, records
