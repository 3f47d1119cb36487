"""Offsets as annotation tools count them, made into code points.

A tool may count an emoji as two, a Windows line break as one, or a whole syllable as one, and which of
these it does changes with its version. So each record shows its own way of counting: the one under which
the spans hold their recorded text or, if none is recorded, begin and end with words.
"""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import regex

from spanwatch.errors import BadRecord
from spanwatch.records import Span, TrainingRecord


class Annotation(msgspec.Struct, array_like=True, gc=False):
    """A span as a tool gives it, with its text if the tool recorded that."""

    start: int
    end: int
    label: str
    quote: str | None = None


class _Counting(NamedTuple):
    """The pieces of text that a tool may not count as Python does, and what it counts for each."""

    pieces: "regex.Pattern[str]"
    width: Callable[[str], int]


_ASTRAL = "[\U00010000-\U0010ffff]"
_UTF_16 = _Counting(regex.compile(_ASTRAL), lambda piece: 2)
_RARER_COUNTINGS = [
    _Counting(regex.compile(r"\r\n"), lambda piece: 1),
    _Counting(regex.compile(rf"\r\n|{_ASTRAL}"), lambda piece: 3 - len(piece)),
    _Counting(regex.compile(r"(?<!\r)\n"), lambda piece: 2),  # The text has since lost its carriage returns.
    _Counting(regex.compile(rf"(?<!\r)\n|{_ASTRAL}"), lambda piece: 2),
    _Counting(regex.compile(r"\X"), lambda piece: 1),
    # Graphemes before Unicode 15.1, which kept the consonants of an Indic conjunct apart.
    _Counting(
        regex.compile(r"\r\n|\p{RI}{2}|.(?:\u200d\p{So}|[\p{M}\p{EMod}\u200c\u200d])+"), lambda piece: 1
    ),
]
_UTF_8 = _Counting(regex.compile(r"[^\0-\x7f]"), lambda piece: len(piece.encode(errors="replace")))

# Scripts with no spaces between words have no edge to miss.
_INSIDE_WORD = regex.compile(
    r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hira}\p{Kana}\p{Hang}\p{Thai}]]{2}|.[\p{M}\p{EMod}\u200d]|\u200d.",
    regex.V1,
)
_ONE_LETTER_LEFT = regex.compile(r"[A-Za-z0-9]{2}\b")
_MAX_MEAN_WORD = 12  # Characters for each run of spaces. Proteins, paths and the like have far more.


def in_code_points(text: str, annotations: list[Annotation], usually_utf16: bool = False) -> list[Span]:
    """The spans, in order. BadRecord if no way of counting gives the text that is recorded for them."""
    plain = [Span(each.start, each.end, each.label) for each in annotations]
    quoted = [each for each in annotations if each.quote]
    if quoted:
        if all(text[each.start : each.end] == each.quote for each in quoted):
            return ordered(plain)
        return ordered(_matching_quotes(text, plain, annotations))
    if text.isascii() and "\n" not in text:
        return ordered(plain)
    usual = [plain, *_recounted(text, plain, [_UTF_16])]
    if usually_utf16:
        usual.reverse()
    for spans in chain(usual, _recounted(text, plain, _RARER_COUNTINGS)):
        if not _flaws(text, spans):
            return ordered(spans)
    return ordered(min(usual, key=lambda spans: _flaws(text, spans)))


def ordered(spans: list[Span]) -> list[Span]:
    """Each span once, by start and outermost first."""
    start = -1
    for span in spans:
        if span.start <= start:
            distinct = {(span.start, span.end, span.label): span for span in spans}
            return sorted(distinct.values(), key=lambda span: (span.start, -span.end))
        start = span.start
    return spans


def _matching_quotes(text: str, plain: list[Span], annotations: list[Annotation]) -> list[Span]:
    quotes = {at: _letters(each.quote) for at, each in enumerate(annotations) if each.quote}

    def mismatches(spans: list[Span]) -> list[int]:
        return [
            at for at, quote in quotes.items() if _letters(text[spans[at].start : spans[at].end]) != quote
        ]

    for spans in chain([plain], _recounted(text, plain, [_UTF_16, *_RARER_COUNTINGS, _UTF_8])):
        if not mismatches(spans):
            return spans
    span = plain[mismatches(plain)[0]]
    raise BadRecord(
        "offsets_mismatch",
        f"the span {span.start}-{span.end} does not hold the text that is recorded for it; "
        "the text or the offsets have changed since it was annotated",
    )


def _letters(text: str) -> str:
    """Tools trim a quote, and Label Studio writes a line break in one as a backslash and an `n`."""
    return "".join(unicodedata.normalize("NFC", text).replace("\\n", "").casefold().split())


def _recounted(text: str, spans: list[Span], countings: list[_Counting]) -> Iterator[list[Span]]:
    """The spans under each counting that differs from Python's on this text."""
    for counting in countings:
        # After each odd piece: the tool's offset, and how far that is ahead of ours.
        ends, surplus = [0], [0]
        for piece in counting.pieces.finditer(text):
            if extra := counting.width(piece[0]) - len(piece[0]):
                surplus.append(surplus[-1] + extra)
                ends.append(piece.end() + surplus[-1])
        if len(ends) > 1:
            yield [
                Span(_shifted(span.start, ends, surplus), _shifted(span.end, ends, surplus), span.label)
                for span in spans
            ]


def _shifted(offset: int, ends: list[int], surplus: list[int]) -> int:
    return offset - surplus[max(bisect_right(ends, offset) - 1, 0)]


def _flaws(text: str, spans: list[Span]) -> int:
    """How many edges lie inside a word or on a space. A span outside the text counts as many."""
    flaws = 0
    for span in spans:
        if not 0 <= span.start < span.end <= len(text):
            flaws += 10
            continue
        flaws += sum(at > 0 and bool(_INSIDE_WORD.match(text, at - 1)) for at in (span.start, span.end))
        flaws += text[span.start].isspace() + text[span.end - 1].isspace()
    return flaws


def look_shifted(records: Sequence[TrainingRecord]) -> bool:
    """Whether these are texts of ordinary words in which most spans start amiss or end one letter short."""
    texts = [(record.string, record.spans) for record in records if isinstance(record.string, str)]
    if sum(len(text) for text, _ in texts) > _MAX_MEAN_WORD * sum(len(text.split()) for text, _ in texts):
        return False
    amiss = [
        bool(_INSIDE_WORD.match(text, max(span.start - 1, 0)) and span.start)
        or text[span.start : span.start + 1].isspace()
        or bool(_ONE_LETTER_LEFT.match(text, max(span.end - 1, 0)))
        for text, spans in texts
        for span in spans
    ]
    return 2 * sum(amiss) > len(amiss)
