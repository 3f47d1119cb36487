"""CoNLL columns: a token and its tag on each line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from spanwatch.formats.items import Item, Items, Request, malformed
from spanwatch.formats.labeled import iob
from spanwatch.formats.labeled.offsets import ordered
from spanwatch.formats.stream import Source
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.parser import too_long
from spanwatch.records import Span

_BLANK_LINE = re.compile(r"\n(?=[ \t]*(?:\n|\Z)|[ \t\ufeff]*-DOCSTART-)")
_WORD = re.compile(r"[^ ]+")
_CHUNK_LABELS = {"ADJP", "ADVP", "CONJP", "INTJ", "LST", "NP", "PP", "PRT", "SBAR", "UCP", "VP"}
_TOKEN_HEADINGS = {"form", "token", "tokens", "word", "words"}
_SAMPLE_LINES = 2000

Cells = list[str]


class ColumnLayout(NamedTuple):
    """Which columns hold what. Tag columns count from the end, where they usually are."""

    width: int
    token: int
    tags: list[int]  # Several, if spans nest.
    bare: bool  # The tags have no prefixes.


def read(source: Source, request: Request) -> Iterator[Items]:
    layout = None
    for sections in source.sections(_BLANK_LINE):
        layout = layout or layout_of("\n".join(text for _, text in sections))
        items = [_item(number, text, layout or _PLAIN, request) for number, text in sections]
        yield Items([item[0] for item in items if item], [item[1] for item in items if item])


def layout_of(text: str) -> ColumnLayout | None:
    """The columns that these first lines show; None if they have no column of tags."""
    rows = [_cells(line) for line in text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]]
    rows = [row for row in rows if row and not _is_comment(row) and row[0] != "-DOCSTART-"]
    width = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))[0]
    if width < 2:
        return None
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    is_numbered = width > 2 and _counts_up(columns[0][1:] if columns[0][0].isalpha() else columns[0])
    tags = [at for at, column in enumerate(columns) if 2 * sum(map(iob.is_tag, column)) > len(column)]
    if not tags and iob.are_bare_tags(columns[-1]) and 5 * columns[-1].count(iob.OUTSIDE) > len(rows):
        tags = [width - 1]
    token = min(set(range(is_numbered, width)) - set(tags), default=None)
    if not tags or token is None:
        return None
    tags = _entity_columns(tags, columns, is_numbered)
    return ColumnLayout(width, token, [at - width for at in tags], iob.are_bare_tags(columns[tags[-1]]))


_PLAIN = ColumnLayout(width=2, token=0, tags=[-1], bare=False)


def _counts_up(column: tuple[str, ...]) -> bool:
    numbers = [int(cell) for cell in column if cell.isdecimal() and len(cell) < 9]
    steps = sum(b in (0, 1, a + 1) for a, b in zip([0, *numbers], numbers, strict=False))
    return 10 * steps >= 9 * len(column)


def _entity_columns(tags: list[int], columns: list[tuple[str, ...]], is_numbered: bool) -> list[int]:
    """Of several columns of tags: the last, with the outer layers of its spans, and not phrase chunks."""
    labels = {at: {tag[2:] for tag in columns[at] if iob.is_tag(tag)} - {""} for at in tags}
    tags = [at for at in tags if not (labels[at] and labels[at] <= _CHUNK_LABELS)] or tags
    last = labels[tags[-1]]
    return [at for at in tags if is_numbered or not last or labels[at] & last]


def _item(number: int, section: str, layout: ColumnLayout, request: Request) -> Item | None:
    """The sentence of a section, if it has one. All but a file's first section start with a blank line."""
    if section.count("\n") > MAX_LENGTH // 2:
        return number, too_long()
    if section.startswith("\n") and not section.startswith("\n#"):
        # Most sentences have the same number of one-word cells in each line, and split all at once.
        cells, width = section.split(), layout.width
        if len(cells) == width * section.count("\n") and "\ufeff" not in section:
            tokens = cells[layout.token :: width]
            try:
                spans = _spans(tokens, [cells[width + at :: width] for at in layout.tags], layout)
                return number + 1, request.labeled(" ".join(tokens), spans)
            except ValueError:
                pass
    return _line_by_line(number, section, layout, request)


def _line_by_line(first: int, section: str, layout: ColumnLayout, request: Request) -> Item | None:
    numbers: list[int] = []
    rows: list[Cells] = []
    for number, line in enumerate(section.split("\n"), first):
        row = _cells(line)
        if not row or row[0] == "-DOCSTART-" or (not rows and _is_heading(row, number, layout)):
            continue
        if len(row) <= layout.token or len(row) < max(2, -layout.tags[0]):
            return number, malformed("a CoNLL line needs a token and a tag, with a tab or spaces between")
        numbers.append(number)
        rows.append(row)
    if not rows:
        return None
    tokens = [row[layout.token] for row in rows]
    try:
        spans = _spans(tokens, [[row[at] for row in rows] for at in layout.tags], layout)
    except ValueError as error:
        column = "the last column" if layout.tags == [-1] else "the column of tags"
        return numbers[error.args[0]], malformed(f"{column} is not a tag such as O, B-place or I-place")
    return numbers[0], request.labeled(" ".join(tokens), spans)


def _spans(tokens: Cells, layers: list[Cells], layout: ColumnLayout) -> list[Span]:
    if len(layers) == 1:
        return iob.spans_of(tokens, layers[0], layout.bare)
    return ordered([span for tags in layers for span in iob.spans_of(tokens, tags, layout.bare)])


def _cells(line: str) -> Cells:
    line = line.strip(" \t\ufeff")
    return [cell.strip(" ") for cell in line.split("\t")] if "\t" in line else _WORD.findall(line)


def _is_comment(row: Cells) -> bool:
    """A hashtag is a token, and has a tag."""
    return row[0].startswith("#") and (row[2:3] == ["="] or not any(map(iob.is_tag, row[1:])))


def _is_heading(row: Cells, number: int, layout: ColumnLayout) -> bool:
    if layout.bare and len(row) == layout.width and re.match(r"#\w", row[0]):
        return False
    names_columns = not _TOKEN_HEADINGS.isdisjoint(map(str.lower, row)) and not any(map(iob.is_tag, row))
    return _is_comment(row) or (number == 1 and names_columns)
