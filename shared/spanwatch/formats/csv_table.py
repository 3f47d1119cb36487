"""CSV and TSV with a header row. The header's line shows the separator."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

import msgspec

from spanwatch.errors import BadRecord
from spanwatch.formats.labeled import message
from spanwatch.formats.markers import unmark
from spanwatch.formats.stream import Item, Messages, Request, Source, malformed
from spanwatch.parsing import STANDARD
from spanwatch.parsing.parser import MAX_RECORD_BYTES, too_large

_SEPARATORS = ",;\t|"
_TITLE_LINES = 20

Lines = Iterator[tuple[int, str]]


def read(source: Source, request: Request) -> Iterator[Messages]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    return source.grouped(_items(source, request))


def header_separator(line: str, column: str) -> str | None:
    """The separator with which this line is a header that has the column."""
    fitting = [each for each in _SEPARATORS if _key(column) in map(_key, _cells(line, each))]
    return max(fitting, key=line.count, default=None)


def _items(source: Source, request: Request) -> Iterator[Item]:
    lines = source.lines()
    found = _header(source, lines, request.fields.text)
    if found is None:
        return
    number, line, separator = found
    header = _cells(line, separator)
    names = _names(source, number, header, request)
    width = max(index for index, cell in enumerate(header, 1) if cell.strip())
    padded = separator + " " in re.sub('"[^"]*"', '""', line)
    for number, row in _rows(source, lines, separator, padded):
        if isinstance(row, BadRecord):
            yield number, row
        elif not "".join(row).strip():
            continue
        elif row == header:
            source.leave_out(number, "it repeats the header")
        elif len(row) < width or "".join(row[len(names) :]).strip():
            hint = f"; quote a cell that holds {separator!r} or a line break"
            yield number, malformed(f"the header has {width} cells and this row has {len(row)}{hint}")
        else:
            yield (
                number,
                _message({name: cell for name, cell in zip(names, row, strict=False) if name}, request),
            )


def _header(source: Source, lines: Lines, column: str) -> tuple[int, str, str] | None:
    above: list[tuple[int, str]] = []
    for number, line in islice(
        ((n, line) for n, line in lines if line.strip(" " + _SEPARATORS)), _TITLE_LINES
    ):
        if separator := header_separator(line, column):
            for title, _ in above:
                source.leave_out(title, "it stands above the header")
            return number, line, separator
        if not re.fullmatch("sep=.", line):
            above.append((number, line))
    if not above:
        return None
    number, line = above[0]
    raise source.bad(number, _no_column(column, _cells(line, max(_SEPARATORS, key=line.count)), "text"))


def _names(source: Source, line: int, header: list[str], request: Request) -> list[str]:
    """Each column's field. One that the settings name, in any letter case, takes their spelling."""
    roles = ("text", "id", "time", "stream") if request.kind == "documents" else ("text", "id")
    columns = {role: getattr(request.fields, role) for role in roles}
    if request.kind == "training":
        columns |= {"spans": "spans", "retract": "retract"}
    names = [cell.strip() for cell in header]
    for role, wanted in columns.items():
        places = [index for index, name in enumerate(names) if _key(name) == _key(wanted)]
        places = [index for index in places if names[index] == wanted] or places
        if len(places) > 1:
            raise source.bad(line, f"two columns are named {wanted!r}; rename one")
        if places:
            names[places[0]] = wanted
        elif wanted != getattr(STANDARD, role, role) or (role == "time" and request.needs_time):
            raise source.bad(line, _no_column(wanted, header, role))
    taken: set[str] = set()
    for index, name in enumerate(names):
        if name in taken or (not name and any(names[index:])):
            names[index] = f"{name or 'column'}_{index + 1}"
        taken.add(name)
    return names


def _rows(
    source: Source, lines: Lines, separator: str, padded: bool
) -> Iterator[tuple[int, list[str] | BadRecord]]:
    last = 0

    def continued(first: int) -> Iterator[str]:
        nonlocal last
        size = 0
        for number, line in lines:
            last, size = number, size + len(line) + 1
            if size > MAX_RECORD_BYTES:
                raise source.bad(first, too_large())
            yield line + "\n"

    for number, line in lines:
        if '"' not in line and not padded:
            yield number, line.split(separator)
            continue
        last = number
        text = chain([line + "\n"], continued(number))
        try:
            yield number, next(csv.reader(text, delimiter=separator, skipinitialspace=padded, strict=True))
        except csv.Error:
            problem = 'a quoted cell is not closed where it ends; double each " inside it'
            if last > number:  # Later rows have been swallowed, so this one can't be skipped alone.
                raise source.bad(number, problem) from None
            # Many programs write tab-separated cells as they are, quotes and all.
            yield number, line.split(separator) if separator == "\t" else malformed(problem)


def _message(record: dict[str, str], request: Request) -> bytes | BadRecord:
    fields = request.fields
    if request.kind != "training":
        return msgspec.json.encode(record)
    try:
        retract = msgspec.convert(record.get("retract", "").strip() or None, bool | None, strict=False)
    except msgspec.ValidationError:
        return malformed("the `retract` cell must be true, false or empty")
    if "spans" in record:
        try:
            spans = msgspec.json.decode(record["spans"].strip() or "[]", type=msgspec.Raw)
        except (msgspec.DecodeError, RecursionError):
            return malformed(
                'the `spans` cell is not JSON such as [{"start": 0, "end": 4, "label": "place"}]'
            )
        return msgspec.json.encode({**record, "spans": spans, "retract": bool(retract)})
    try:
        return message(fields, *unmark(record[fields.text]), record.get(fields.id), retract)
    except BadRecord as error:
        return error


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def _no_column(wanted: str, header: list[str], role: str) -> str:
    columns = ", ".join(repr(cell.strip()[:30]) for cell in header[:30])
    return f"no column is named {wanted!r}; choose one of {columns} with --{role}-field"
