"""A word list: an entry on each line, which is a canonical value and then any aliases of it."""

import csv
import re
from contextlib import suppress

from spanwatch.errors import SpanwatchError
from spanwatch.formats.stream import FilePath, opened


def read_word_list(path: FilePath) -> dict[str, list[str]]:
    """Each value's aliases. Tabs part them, or in a `.csv` file commas or semicolons."""
    with opened(path) as source:
        if source.suffix in (".json", ".jsonl"):
            raise SpanwatchError(
                f"{source.name} is JSON; a word list is plain text, with an entry on each line"
            )
        lines = [line for _, text in source.texts() for line in text.split("\n")]
        name, is_csv = source.name, source.suffix == ".csv"
    if lines and re.fullmatch("sep=.", lines[0]):  # Excel's note of the separator.
        lines[0] = ""
    rows = _csv_rows(name, lines) if is_csv else map(_tab_cells, lines)
    aliases_of: dict[str, list[str]] = {}
    for row in rows:
        if cells := [cell for cell in map(str.strip, row) if cell]:
            aliases_of.setdefault(cells[0], []).extend(cells[1:])
    if not aliases_of:
        raise SpanwatchError(f"{name} is empty; a word list has an entry on each line")
    return aliases_of


def _tab_cells(line: str) -> list[str]:
    """Spreadsheets put quotes around a cell that holds a comma. Other quotes are part of an entry."""
    if '"' in line:
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter="\t", strict=True))
    return line.split("\t")


def _csv_rows(name: str, lines: list[str]) -> list[list[str]]:
    separator = max(",;\t", key=lambda each: sum(each in line for line in lines))
    rows: list[list[str]] = []
    for number, line in enumerate(lines, 1):
        try:
            rows += csv.reader([line.strip()], delimiter=separator, skipinitialspace=True, strict=True)
        except csv.Error:
            raise SpanwatchError(
                f"{name}, line {number}: a quoted cell is not closed where it ends"
            ) from None
    return rows
