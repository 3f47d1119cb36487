"""Spans in color, for a notebook."""

import zlib
from collections.abc import Sequence
from html import escape
from typing import Any

from spanwatch.nesting import walk
from spanwatch.parsing.data_frames import unpacked_strings
from spanwatch.records import Span, TrainingRecord
from spanwatch.text import String

_MAX_LENGTH = 5000  # Of one string. A notebook stores all that it shows.

# The fill is translucent and the text keeps its color, so both light and dark themes can be read.
_MARK = (
    "background:hsla({0},80%,55%,.25);border:1px solid hsla({0},60%,50%,.7);"
    "border-radius:5px;padding:.1em .3em"
)
_LABEL = "font-size:.7em;font-weight:600;margin-left:.4em;opacity:.75;unicode-bidi:isolate"
_LINE = "line-height:2.1;margin:.3em 0;white-space:pre-wrap"


class Shown:
    """Strings with their spans. A notebook shows it in color, and a terminal with markers."""

    def __init__(self, records: list[tuple[String, Sequence[Span]]], hidden: int) -> None:
        self._records = records
        self._footer = [f"… and {hidden:,} more"] if hidden else []

    def __repr__(self) -> str:
        return "\n".join([*(_line(*record, as_html=False) for record in self._records), *self._footer])

    def _repr_html_(self) -> str:
        lines = [*(_line(*record, as_html=True) for record in self._records), *self._footer]
        # The classes keep MathJax from taking what stands between two dollar signs for a formula.
        opening = f'<div dir="auto" class="tex2jax_ignore mathjax_ignore" style="{_LINE}">'
        return "".join(f"{opening}{line}</div>" for line in lines)


def show(strings: Any, spans: Any = None, limit: int = 50) -> Shown:
    """Shows one string with its spans, strings with a list of spans for each, or training records.

    >>> show("ship to Oslo", [Span(8, 12, "city")])
    ship to [Oslo](city)
    """
    if spans is None:
        records = [strings] if isinstance(strings, TrainingRecord) else strings
        pairs = [(record.string, record.spans) for record in records]
    elif isinstance(strings, str) or not len(spans) or isinstance(spans[0], Span):
        pairs = [(strings, spans)]
    else:
        pairs = list(zip(unpacked_strings(strings), spans, strict=True))
    return Shown(pairs[:limit], max(len(pairs) - limit, 0))


def _line(string: String, spans: Sequence[Span], as_html: bool) -> str:
    pieces = []
    for step, part in walk(string, spans, 0, _MAX_LENGTH):
        if isinstance(part, str):
            pieces.append(escape(part) if as_html else _printable(part))
        elif not as_html:
            pieces.append("[" if step == "open" else f"]({_printable(part.label)})")
        elif step == "open":
            pieces.append(f'<span style="{_MARK.format(zlib.crc32(part.label.encode()) % 360)}">')
        else:
            name = part.label if part.confidence is None else f"{part.label} {part.confidence:.0%}"
            pieces.append(f'<span style="{_LABEL}">{escape(name)}</span></span>')
    return "".join(pieces) + (" …" if len(string) > _MAX_LENGTH else "")


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)
