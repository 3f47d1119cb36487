"""CSV and TSV with a header row. The header's line shows the separator."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.formats.items import CsvLayout, Items, Request, malformed
from spanwatch.formats.stream import Source
from spanwatch.formats.tabular.columns import TITLE_ROWS, as_rows, field_names, is_header
from spanwatch.parsing.parser import MAX_RECORD_BYTES, too_large

_SEPARATORS = ",;\t|"
_UNCLOSED = 'a quoted cell is not closed where it ends; double each " inside it'

Texts = Iterator[tuple[int, str]]
"""Runs of whole lines, each run after the number of its first."""


class _Header(NamedTuple):
    number: int
    line: str
    separator: str


def read(source: Source, request: Request) -> Iterator[Items]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    header, rest = _header(source, source.texts(), request)
    if header is None:
        return
    cells = header_cells(header.line, header.separator)
    try:
        names = field_names(cells, request)
    except BadRecord as error:
        raise source.bad(header.number, error) from None
    width = len(list(filter(None, names)))
    line_end = "\r\n" if source.head.partition(b"\n")[0].endswith(b"\r") else "\n"
    encoding = source.encoding or ("utf-8-sig" if source.has_byte_order_mark else "utf-8")
    source.csv_layout = CsvLayout(cells, width, header.separator, line_end, encoding)
    for numbers, rows in _Rows(source, rest, header).batches():
        is_regular = set(map(type, rows)) == {list} and set(map(len, rows)) == {width}
        if is_regular and cells not in rows and all(map(str.strip, map("".join, rows))):
            yield Items(numbers, as_rows(names, rows, request))
            continue
        lines, values = [], []
        for number, row in zip(numbers, rows, strict=True):
            if row == cells:
                source.leave_out(number, "it repeats the header")
            elif isinstance(row, BadRecord) or "".join(row).strip():
                lines.append(number)
                values.append(_flaw(row, width, header.separator) or as_rows(names, [row], request)[0])
        yield Items(lines, values)


def header_separator(line: str, request: Request) -> str | None:
    """The separator with which this line is a header that has the text's column."""
    fitting = [each for each in _SEPARATORS if is_header(header_cells(line, each), request)]
    return max(fitting, key=line.count, default=None)


def header_cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


def _header(source: Source, texts: Texts, request: Request) -> tuple[_Header | None, Texts]:
    """The header and what follows it. If no line has the text's column, the first is taken."""
    above: list[tuple[int, str]] = []
    searched: list[tuple[int, str]] = []  # The runs, from that of the first line that is not empty.
    for first, text in texts:
        searched = [*searched, (first, text)] if above else [(first, text)]
        lines = text.split("\n")
        for number, line in enumerate(lines, first):
            if not line.strip(" " + _SEPARATORS) or re.fullmatch("sep=.", line):
                continue
            if separator := header_separator(line, request):
                for title, _ in above:
                    source.leave_out(title, "it stands above the header")
                return _Header(number, line, separator), _below(number, chain([(first, text)], texts))
            above.append((number, line))
            if len(above) == TITLE_ROWS:
                break
        if len(above) == TITLE_ROWS:
            break
    if not above:
        return None, texts
    number, line = above[0]
    return _Header(number, line, max(_SEPARATORS, key=line.count)), _below(number, chain(searched, texts))


def _below(number: int, texts: Texts) -> Texts:
    """What follows this line, which is in the first run."""
    first, text = next(texts)
    if lines := text.split("\n")[number - first + 1 :]:
        yield number + 1, "\n".join(lines)
    yield from texts


def _flaw(row: list[str] | BadRecord, width: int, separator: str) -> BadRecord | None:
    if isinstance(row, BadRecord):
        return row
    if len(row) < width or "".join(row[width:]).strip():
        hint = f"quote a cell that holds {separator!r} or a line break"
        return malformed(f"the header has {width} cells and this row has {len(row)}; {hint}")
    return None


class _Rows:
    """The cells of each row below the header. A batch ends where the input that has arrived does."""

    def __init__(self, source: Source, texts: Texts, header: _Header) -> None:
        self._source, self._texts, self._header = source, texts, header
        self._lines: list[str] = []  # The run of lines that the CSV reader is in.
        self._last = header.number  # The number of its last line.
        self._next = header.number + 1  # Where the row that is being read starts.
        is_padded = header.separator + " " in re.sub('"[^"]*"', '""', header.line)
        self._reader = partial(
            csv.reader, delimiter=header.separator, skipinitialspace=is_padded, strict=True
        )

    def batches(self) -> Iterator[Items]:
        runs = self._runs()
        for lines in runs:
            try:
                rows = list(self._reader(lines))
            except csv.Error:  # A row is bad, or goes on in the next run.
                yield from self._row_by_row(chain(lines, chain.from_iterable(runs)))
                continue
            numbers: Sequence[int] = range(self._next, self._last + 1)
            if len(rows) < len(lines):
                heights = ("".join(row).count("\n") + 1 for row in rows[:-1])
                numbers = list(accumulate(heights, initial=self._next))
            self._next = self._last + 1
            yield Items(numbers, rows)

    def _row_by_row(self, lines: Iterator[str]) -> Iterator[Items]:
        """Until a row ends where a run does."""
        numbers: list[int] = []
        rows: list[Any] = []
        reader, above, last = self._reader(lines), self._next - 1, self._last
        while self._next <= self._last:
            try:
                rows.append(self._row(reader, above))
            except SpanwatchError:
                yield Items(numbers, rows)
                raise
            numbers.append(self._next)
            self._next = above + reader.line_num + 1
            if self._next > self._last or last != self._last:
                yield Items(numbers, rows)
                numbers, rows, last = [], [], self._last

    def _row(self, reader: Any, lines_above: int) -> list[str] | BadRecord:
        try:
            return next(reader)
        except csv.Error:
            if lines_above + reader.line_num > self._next:  # Later rows have been swallowed.
                raise self._source.bad(self._next, _UNCLOSED) from None
            if self._header.separator != "\t":
                return malformed(_UNCLOSED)
            # Many programs write tab-separated cells as they are, quotes and all.
            return self._lines[self._next - self._last - 1].rstrip("\n").split("\t")

    def _runs(self) -> Iterator[list[str]]:
        unfinished = 0  # Characters of whole runs that one row has swallowed.
        for first, text in self._texts:
            self._lines = io.StringIO(text + "\n").readlines()
            self._last = first + len(self._lines) - 1
            yield self._lines
            unfinished = unfinished + len(text) + 1 if self._next <= first else 0
            if unfinished > MAX_RECORD_BYTES:
                raise self._source.bad(self._next, too_large())
