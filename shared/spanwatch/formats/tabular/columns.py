"""A table's header: finding it, and giving each column the name of its field."""

import re
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from spanwatch.errors import BadRecord, setting
from spanwatch.formats.items import Request, malformed
from spanwatch.formats.labeled.token_tags import TOKEN_KEYS
from spanwatch.parsing import STANDARD
from spanwatch.parsing.codecs import Row

TITLE_ROWS = 20
"""How many rows that are not empty may stand above the header."""

TOKEN_COLUMNS = ("word", "token")
"""In place of a text, a table of labeled tokens has one of these."""

_NO_NAME = re.compile(r"@|\d{3}|^[\W\d]+$|.{100}")
_CLOCK_ALONE = re.compile(r"\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([AP]M)?\s*", re.IGNORECASE)


class MissingColumn(BadRecord):
    """Its message lists the first row's cells, which are a record's content if the table has no header."""

    def __init__(self, wanted: str, setting_name: str, header: Sequence[str]) -> None:
        columns = ", ".join(repr(cell.strip()[:30]) for cell in header[:30])
        problem, hint = f"no column is named {wanted!r}", setting(setting_name)
        super().__init__("bad_format", f"{problem}; choose one of {columns} with {hint}")
        self.args = wanted, setting_name, header  # For pickle.
        self.without_cells = malformed(f"{problem}; add a header row, or name one of its columns with {hint}")


def name_key(name: str) -> str:
    """What two spellings of a column's name have in common."""
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def is_header(cells: Iterable[str], request: Request) -> bool:
    return not _text_columns(request).isdisjoint(map(name_key, cells))


def is_header_without_text(cells: Iterable[str], request: Request) -> bool:
    """Whether a table that needs no text starts with this row as its header, and not as a record."""
    return not request.needs_text and not any(map(_NO_NAME.search, cells))


def field_names(header: Sequence[str], request: Request) -> list[str]:
    """Each column's field, or "" for empty columns at the end. BadRecord if one that is needed is missing.

    A column that the settings name, in any letter case, takes their spelling.
    """
    names = [cell.strip() for cell in header]
    if not is_header(names, request) and not is_header_without_text(names, request):
        raise MissingColumn(request.fields.text, "text_field", header)
    for wanted, needed_for in _wanted(request).items():
        places = [index for index, name in enumerate(names) if name_key(name) == name_key(wanted)]
        places = [index for index in places if names[index] == wanted] or places
        if len(places) > 1:
            raise malformed(f"two columns are named {wanted!r}; rename one")
        if places:
            names[places[0]] = wanted
        elif needed_for and wanted.partition(".")[0] not in names:
            raise MissingColumn(wanted, needed_for, header)
    taken: set[str] = set()
    for index, name in enumerate(names):
        while name in taken or (not name and any(names[index:])):
            name = names[index] = f"{name or 'column'}_{index + 1}"
        if name:
            taken.add(name)
    return names


def as_rows(names: Sequence[str], cells: Iterable[Sequence[Any]], request: Request) -> list[Row]:
    """A row for each list of cells. A time of day is put together with the column `date`."""
    named = [name for name in names if name]
    rows = list(map(dict, map(zip, repeat(named), cells)))
    time = request.fields.time
    date = next((name for name in named if name_key(name) == "date"), None)
    if request.kind == "documents" and date and date != time and time in named:
        for row in rows:
            if _CLOCK_ALONE.fullmatch(clock := str(row[time])):
                row[time] = f"{str(row[date]).removesuffix(' 00:00:00')} {clock}"
    return rows


def _text_columns(request: Request) -> set[str]:
    text = request.fields.text
    names = [text, text.partition(".")[0]]
    if request.kind == "training" and text == STANDARD.text:
        names += ["full_text", "source_text", "symbols", *TOKEN_KEYS, *TOKEN_COLUMNS]
    return set(map(name_key, names))


def _wanted(request: Request) -> dict[str, str | None]:
    """The fields that are read, each with the setting that names it if the table must have it."""
    roles = ["id", "time", "stream", "author", "level"] if request.kind == "documents" else ["id"]
    wanted: dict[str, str | None] = {request.fields.text: None}
    for role in roles:
        name = getattr(request.fields, role)
        is_needed = name != getattr(STANDARD, role) or (role == "time" and request.needs_time)
        wanted[name] = f"{role}_field" if is_needed else None
    if request.kind == "documents":
        wanted |= {"template": None, "template_id": None} | dict.fromkeys(request.fields.watch, "watch")
        if request.title_field:
            wanted[request.title_field] = "title_field"
    elif request.kind == "training":
        wanted |= dict.fromkeys(
            ["spans", "retract", "annotation_id", "answer", "full_text", "entities", *TOKEN_KEYS, "ner_tags"]
        )
    return wanted
