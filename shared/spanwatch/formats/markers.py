"""Markers in the text, one record a line: `ship to [[12](number) Oak St](address)`.

Brackets that no `(label)` follows are ordinary text, and so is a bracket after a backslash.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

from spanwatch.errors import BadRecord
from spanwatch.formats.labeled import message
from spanwatch.formats.stream import Item, Messages, Request, Source, malformed
from spanwatch.records import SpanTuple

MARKER = re.compile(r"\]\( ?([^\s()\[\]](?:[^()\[\]]{0,200}[^\s()\[\]])?) ?\)")
_PIECE = re.compile(rf"(?<!\\)(\\++)(?=[\[\]])|{MARKER.pattern}|\]\(|[\[\]]")


def read(source: Source, request: Request) -> Iterator[Messages]:
    return source.grouped(_items(source, request))


def _items(source: Source, request: Request) -> Iterator[Item]:
    for number, line in source.lines():
        if line.strip():
            try:
                yield number, message(request.fields, *unmark(line))
            except BadRecord as error:
                yield number, error


def unmark(line: str) -> tuple[str, list[SpanTuple]]:
    """The text without its markers, and their spans."""
    pieces: list[str] = []
    opened: list[int] = []
    closed: list[tuple[int, int, str]] = []  # The spans, as indices of pieces.
    at = 0
    while match := _PIECE.search(line, at):
        pieces.append(line[at : match.start()])
        at = match.end()
        piece, backslashes, label = match[0], match[1], match[2]
        if backslashes:  # Each pair is one backslash; an odd one makes the bracket plain.
            pairs, odd = divmod(len(backslashes), 2)
            piece, at = "\\" * pairs + line[at : at + odd], at + odd
        elif piece == "[":
            opened.append(len(pieces))
        elif piece == "]":
            del opened[-1:]
        elif label and opened:
            first, piece = opened.pop(), ""
            pieces[first] = ""
            closed.append((first, len(pieces), label))
        else:
            lacks = "has no `[` before it" if label else "is not followed by a label and `)`"
            raise malformed(
                f"the `](` at column {match.start() + 1} {lacks}; write `\\]` for a plain bracket"
            )
        pieces.append(piece)
    pieces.append(line[at:])
    starts = [0, *accumulate(map(len, pieces))]
    return "".join(pieces), [(starts[first], starts[last], label) for first, last, label in sorted(closed)]
