"""Markers in the text, one record a line: `ship to [[12](number) Oak St](address)`.

Brackets that no `(label)` follows are ordinary text, and so is a bracket after a backslash.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

from spanwatch.formats.items import Items, Request, each_or_reason, malformed
from spanwatch.formats.labeled.offsets import ordered
from spanwatch.formats.stream import Source
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.parser import too_long
from spanwatch.records import Span

MARKER = re.compile(r"\]\( ?([^\s()\[\]](?:[^()\[\]]{0,200}[^\s()\[\]])?) ?\)")
_INNERMOST = re.compile(rf"\[([^\[\]]*+){MARKER.pattern}")
_PIECE = re.compile(rf"(?<!\\)(\\++)(?=[\[\]])|{MARKER.pattern}|\]\(|[\[\]]")
_NEAR_MARKER = re.compile(r"\] +\(([^\s()]{1,200})\)|\]\{(\w{1,200})\}|\)\[(\w{1,200})\]|\]（(\w{1,200})）")


def read(source: Source, request: Request) -> Iterator[Items]:
    for numbers, lines in source.text_blocks():
        yield Items(numbers, each_or_reason(lambda line: request.labeled(*unmark(line)), lines))


def near_markers(text: str) -> list[str]:
    """The labels of what was perhaps meant as markers, such as `[Oslo] (place)` and `(Oslo)[place]`."""
    return ["".join(groups) for groups in _NEAR_MARKER.findall(text)]


def unmark(line: str) -> tuple[str, list[Span]]:
    """The text without its markers, and their spans."""
    if len(line) > MAX_LENGTH and sum(map(line.count, "[]\\")) > MAX_LENGTH:
        raise too_long()
    if "\\" not in line:  # Markers that don't nest come apart in one step, three times as fast.
        pieces = _INNERMOST.split(line)
        labels = pieces[2::3]
        del pieces[2::3]
        text = "".join(pieces)
        if "](" not in text:
            ends = list(accumulate(map(len, pieces)))
            return text, list(map(Span, ends[::2], ends[1::2], labels))
    return _unmark_nested(line)


def _unmark_nested(line: str) -> tuple[str, list[Span]]:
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
    spans = [Span(starts[first], starts[last], label) for first, last, label in sorted(closed)]
    return "".join(pieces), ordered(spans)
