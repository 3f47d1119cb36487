"""A string cut at its spans' edges, for whatever shows them."""

from collections.abc import Iterable, Iterator
from typing import Literal

from spanwatch.records import Span, String

Step = tuple[Literal["text"], str] | tuple[Literal["open", "close"], Span]


def walk(string: String, spans: Iterable[Span], start: int = 0, end: int | None = None) -> Iterator[Step]:
    """The text of `string[start:end]` with well-nested openings and closings. Symbols get spaces between.

    A span is cut short where it leaves the stretch, or the span around it.
    """
    end = len(string) if end is None else min(end, len(string))
    shown = (span for span in spans if max(span.start, start) < min(span.end, end))
    opened: list[tuple[int, Span]] = []
    at, spaced = start, True

    def text_to(stop: int, before_span: bool = False) -> Iterator[Step]:
        nonlocal at, spaced
        piece = string[at:stop]
        if not isinstance(piece, str):
            if piece or before_span:
                piece = [""] * (not spaced) + piece + [""] * before_span
                spaced = before_span
            piece = " ".join(piece)
        at = stop
        if piece:
            yield "text", piece

    def close_to(stop: int) -> Iterator[Step]:
        while opened and opened[-1][0] <= stop:
            yield from text_to(opened[-1][0])
            yield "close", opened.pop()[1]

    for span in sorted(shown, key=lambda span: (span.start, -span.end)):
        yield from close_to(max(span.start, start))
        yield from text_to(max(span.start, start), before_span=True)
        opened.append((min(span.end, opened[-1][0] if opened else end), span))
        yield "open", span
    yield from close_to(end)
    yield from text_to(end)
