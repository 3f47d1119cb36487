"""Tokens with a tag each, as a text with spans. Tags are in IOB, IOB2, BILOU, BIOES or IO."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from spanwatch.records import Span

OUTSIDE = "O"
_PREFIXED = re.compile(r"(?P<prefix>[BIELUSMbielusm])[-_](?P<label>\S.*)")
_SUFFIXED = re.compile(r"(?P<label>\S.*)[-_](?P<prefix>[BI])")
_BARE = re.compile(r"[^\W\d_][\w./-]*")


class Tag(NamedTuple):
    label: str
    may_continue: bool  # It joins an open span of its label.
    leaves_open: bool


def is_tag(text: str) -> bool:
    """Whether this can only be a tag. A bare label, as in IO, could be any word."""
    return text == OUTSIDE or _prefixed(text) is not None


def are_bare_tags(texts: Iterable[str]) -> bool:
    """Whether these are the tags of IO: `O` and labels with no prefix, as Stanford NER writes them."""
    distinct = set(texts)
    labels = distinct - {OUTSIDE}
    return OUTSIDE in distinct and all(_BARE.fullmatch(each) and not is_tag(each) for each in labels)


def spans_of(tokens: Sequence[str], tags: Sequence[str], bare: bool = False) -> list[Span]:
    """The spans in the tokens joined by spaces. ValueError gives the index of a tag that is none."""
    spans: list[Span] = []
    parse, open_label, end = _bare if bare else _prefixed, None, -1
    for token, spelling in zip(tokens, tags, strict=True):
        start = end + 1
        end = start + len(token)
        if spelling == OUTSIDE:
            open_label = None
            continue
        tag = parse(spelling)
        if tag is None:
            raise ValueError(tags.index(spelling))
        label, may_continue, leaves_open = tag
        if may_continue and label == open_label:
            spans[-1].end = end
        else:
            spans.append(Span(start, end, label))
        open_label = label if leaves_open else None
    return spans


@lru_cache(maxsize=4096)
def _prefixed(text: str) -> Tag | None:
    match = _PREFIXED.fullmatch(text) or _SUFFIXED.fullmatch(text)
    if match is None:
        return None
    prefix = match["prefix"].upper()
    return Tag(match["label"], may_continue=prefix in "IMEL", leaves_open=prefix in "BIM")


@lru_cache(maxsize=4096)
def _bare(text: str) -> Tag | None:
    return _prefixed(text) or (Tag(text, True, True) if _BARE.fullmatch(text) else None)
