"""What the page is sent. Texts go as tokens with offsets, so that the browser never counts characters."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from spanwatch.labeling import Snapshot
from spanwatch.records import Span, SpanTuple, String
from spanwatch.text.tokens import tokenize
from spanwatch_services.teaching.examples import Example

EXCERPT_LENGTH = 140


class Token(msgspec.Struct):
    start: int
    end: int
    text: str
    gap: str  # What stands between it and the token before.


class RecordView(msgspec.Struct):
    key: str
    id: Any
    tokens: list[Token]
    tail: str  # What follows the last token, such as markup.
    guess: list[Span]
    saved: list[SpanTuple] | None
    reason: str | None  # Why it was picked.


class Excerpt(msgspec.Struct):
    key: str
    text: str
    is_taught: bool


class Progress(msgspec.Struct):
    reads: str
    writes: str
    examples: int
    left: int  # Records not taught.
    labels: dict[str, int]  # Each one's spans, in the order in which the labels were first used.
    recent: list[Excerpt]


def tokens_of(string: String, snapshot: Snapshot | None) -> list[Token]:
    """As this model cuts it, since a span can only begin and end where a token does."""
    if not isinstance(string, str):
        return [Token(at, at + 1, symbol, " " if at else "") for at, symbol in enumerate(string)]
    tokens = snapshot.extractor.tokenize([string]) if snapshot else tokenize([string])
    starts, ends = tokens.start.tolist(), tokens.end.tolist()
    return [
        Token(start, end, string[start:end], string[previous_end:start])
        for previous_end, start, end in zip([0, *ends], starts, ends, strict=False)
    ]


def as_text(string: String) -> str:
    return string if isinstance(string, str) else " ".join(string)


def excerpt(text: str, around: int = 0) -> str:
    start = 0 if around < EXCERPT_LENGTH // 3 else around - EXCERPT_LENGTH // 5
    end = start + EXCERPT_LENGTH
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def label_counts(examples: Collection[Example], known: Sequence[str]) -> dict[str, int]:
    counts = Counter(label for example in examples for _, _, label in example.spans)
    return dict.fromkeys(known, 0) | counts
