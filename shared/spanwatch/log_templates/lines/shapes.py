"""The shapes of a batch of entries."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from spanwatch.log_templates.lines.placeholders import LOG_KINDS, PLACEHOLDER, TYPE_OF
from spanwatch.log_templates.lines.shape_kernel import Found, Lines, ShapeRules, fold_values, number_shapes
from spanwatch.recognizers import Scanner
from spanwatch.text.markup import blank_color_codes

MAX_LINE_LENGTH = 16_384  # Characters of an entry's first line that are read.

_RULES = ShapeRules(
    placeholders=np.array([ord(PLACEHOLDER[each.kind.name]) for each in LOG_KINDS], np.uint32),
    kept=np.array([each.kept for each in LOG_KINDS], np.int32),
    ends_value=np.array([code <= 32 or chr(code) in ",;:=&|\\\"'()[]{}<>" for code in range(128)]),
    word=ord(PLACEHOLDER["word"]),
    text=ord(PLACEHOLDER["text"]),
    first=ord(min(TYPE_OF)),
    last=ord(max(TYPE_OF)),
)


class Shapes(NamedTuple):
    distinct: list[str]  # In the order of their first lines.
    of_line: np.ndarray  # int64[entries]; an index into those
    lines: Lines
    has_more_lines: bool  # Whether any entry has several lines.


def find_shapes(entries: Sequence[str]) -> Shapes:
    """The shape of each entry's first line. There must be an entry."""
    joined = _joined(entries)
    codes, first_code = _code_points(joined), _bounds(entries)
    scanned, bounds = codes, first_code
    has_more_lines = "\n" in "".join(entries)
    has_colors = "\x1b" in joined or ("#" in joined and "#033" in joined)
    if has_more_lines or has_colors or np.diff(bounds).max() > MAX_LINE_LENGTH:
        first_lines = [blank_color_codes(entry[:MAX_LINE_LENGTH].partition("\n")[0]) for entry in entries]
        scanned, bounds = _code_points(_joined(first_lines)), _bounds(first_lines)

    found = Found(*_scanner().scan_codes(scanned, bounds))
    folded, origins = np.empty(len(scanned), np.uint32), np.empty(len(scanned), np.int32)
    size = fold_values(scanned, bounds, found, _RULES, folded, origins)
    first_origin, of_line = np.empty_like(bounds), np.empty(len(entries), np.int64)
    table, distinct = np.full(2 << len(entries).bit_length(), -1), np.empty(size, np.uint32)
    size = number_shapes(folded, first_origin, table, of_line, distinct)
    shapes = str(distinct[: size - 1].data, "utf-32-le").split("\n")
    return Shapes(shapes, of_line, Lines(codes, first_code, origins, first_origin), has_more_lines)


@cache
def _scanner() -> Scanner:
    return Scanner([each.kind for each in LOG_KINDS])


def _joined(lines: Sequence[str]) -> str:
    return "\n".join([*lines, ""])


def _code_points(text: str) -> np.ndarray:
    """Half of a surrogate pair, which no JSON reader need accept, becomes `?`."""
    if text.isascii():  # Three times as quick.
        return np.frombuffer(text.encode(), np.uint8).astype(np.uint32)
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32).copy()


def _bounds(lines: Sequence[str]) -> np.ndarray:
    bounds = np.zeros(len(lines) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, lines), np.int64, len(lines)) + 1, out=bounds[1:])
    return bounds
