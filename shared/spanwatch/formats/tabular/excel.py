"""Excel and OpenDocument workbooks: the rows of each visible sheet that has the text's column."""

import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.extras import import_extra
from spanwatch.formats.items import Items, Request
from spanwatch.formats.stream import Source
from spanwatch.formats.tabular.columns import (
    TITLE_ROWS,
    as_rows,
    field_names,
    is_header,
    is_header_without_text,
)
from spanwatch.parsing.times import spreadsheet_time

MAX_UNPACKED_BYTES = 2**30  # A sheet is held in memory whole.
_MAX_DAY_NUMBER = 10**6  # A larger number in the column of times counts seconds.
_ROWS_AT_ONCE = 2048

NumberedRows = Iterator[tuple[int, list[Any]]]


def read(source: Source, request: Request) -> Iterator[Items]:
    calamine = import_extra("python_calamine", "excel", f"reading {source.name}")
    file, name = source.seekable_file(), source.name
    _check_size(file, name)
    refusal, has_table = None, False
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(file)
        visible = [
            each.name
            for each in workbook.sheets_metadata
            if each.visible == calamine.SheetVisibleEnum.Visible
        ]
        for title in visible:
            source.name = f"{name}, sheet {title!r}" if len(visible) > 1 else name
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
            rows = enumerate(sheet.iter_rows() if sheet.height else (), 1)
            top = _through_header(rows, request)
            if top and is_header(map(str, top[-1][1]), request):
                has_table = True
                yield from _table(source, top, rows, request)
            elif top and is_header_without_text(map(str, top[0][1]), request):
                has_table = True
                yield from _table(source, top[:1], chain(top[1:], rows), request)
            elif top:
                refusal = refusal or _table(source, top[:1], rows, request)
                source.leave_out(top[0][0], f"the sheet {title!r} has no column {request.fields.text!r}")
    except calamine.CalamineError as error:
        raise SpanwatchError(f"can't read {name} as a workbook: {error}") from None
    if refusal and not has_table:
        source.name = name
        yield from refusal
    source.name = name


def _check_size(file: IO[bytes], name: str) -> None:
    if zipfile.is_zipfile(file):
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        except zipfile.BadZipFile as error:
            raise SpanwatchError(f"can't read {name} as a workbook: {error}") from None
        if size > MAX_UNPACKED_BYTES:
            raise SpanwatchError(f"{name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes; save it as CSV")
    file.seek(0)


def _through_header(rows: NumberedRows, request: Request) -> list[tuple[int, list[Any]]]:
    top = []
    filled = ((number, row) for number, row in rows if row.count("") < len(row))
    for number, row in islice(filled, TITLE_ROWS):
        top.append((number, row))
        if is_header(map(str, row), request):
            break
    return top


def _table(
    source: Source, top: list[tuple[int, list[Any]]], rows: NumberedRows, request: Request
) -> Iterator[Items]:
    *titles, (number, header) = top
    try:
        names = field_names([str(_plain(cell)) for cell in header], request)
    except BadRecord as error:
        raise source.bad(number, error) from None
    for number, _ in titles:
        source.leave_out(number, "it stands above the header")
    text, time = request.fields.text, request.fields.time
    empty = [""] * len(header)
    while batch := dict(islice(rows, _ROWS_AT_ONCE)):
        numbers = [number for number, cells in batch.items() if cells not in (header, empty)]
        kept = [batch[number] for number in numbers]
        has_numbers = not {float, int, bool}.isdisjoint(map(type, chain.from_iterable(kept)))
        values = as_rows(
            names, [list(map(_plain, cells)) for cells in kept] if has_numbers else kept, request
        )
        for row in values:
            if text in row and type(row[text]) is not str:
                row[text] = str(row[text])
        if has_numbers and request.kind == "documents" and not request.fields.time_format:
            for row in values:
                if isinstance(day := row.get(time), int | float) and 0 < day < _MAX_DAY_NUMBER:
                    row[time] = spreadsheet_time(day)
        yield Items(numbers, values)


def _plain(cell: Any) -> Any:
    """A workbook holds every number as a float."""
    return int(cell) if type(cell) is float and cell.is_integer() else cell
