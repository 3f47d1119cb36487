"""The long passages that documents share, and who had each first."""

import bisect
import logging
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.events.alerts import moment
from spanwatch.events.frames.documents import Documents, as_documents
from spanwatch.events.options import parse_duration, parse_memory
from spanwatch.native.jit import kernel
from spanwatch.records import Document
from spanwatch.suffix_tree.tree import RemovableTree, SuffixTree, edge_bytes
from spanwatch.text.words import Words, split

log = logging.getLogger(__name__)

_POSITION_BYTES = 250  # With the room that removed documents hold until the text is compacted.
_BATCH_POSITIONS = 1 << 15


class Location(msgspec.Struct, omit_defaults=True, gc=False):
    """Where a passage is. Offsets count code points of the document's text; `end` is exclusive."""

    id: Any
    start: int
    end: int
    time: datetime | None = None
    stream: str | None = None


class Passage(msgspec.Struct):
    text: str  # As the first document wrote it.
    words: int
    documents: int
    first: Location
    copies: list[Location]  # In order of time.


class _Match(NamedTuple):
    """Positions are in the words of all the documents."""

    position: int
    length: int
    origin: int


def find_reuse(
    documents: Documents,
    min_words: int = 12,
    *,
    window: str | float | timedelta | None = None,
    memory: str | int = "4GB",
    directory: str | Path | None = None,
) -> list[Passage]:
    """Passages of at least `min_words` that a document shares with an earlier one, the most copied first.

    Case, punctuation and links are ignored. Documents without times are taken in the order given.
    A document is compared with those in the `window` before it (or up to a sixteenth more), as far as they
    fit in `memory`.
    """
    if min_words < 2:
        raise SpanwatchError("a passage must have at least 2 words")
    ordered = sorted(as_documents(documents, default_time=0.0), key=attrgetter("time"))
    words = split([document.text for document in ordered])
    times = np.array([document.time for document in ordered])
    seconds = np.inf if window is None else parse_duration(window)
    room, folder = parse_memory(memory) // _POSITION_BYTES, None if directory is None else Path(directory)
    keeps_all = window is None and len(words.word) <= room
    tree = SuffixTree(folder, edge_bytes(len(words.word))) if keeps_all else RemovableTree(folder)
    matches: list[_Match] = []
    for low, high in _slide(tree, words, times, seconds, room):
        first = words.first[low : high + 1]
        lengths, origins = tree.match(words.word[first[0] : first[-1]], first - first[0])
        for match in _long_matches(lengths, origins, first, min_words).tolist():
            matches += _trace(_Match(*match), matches, min_words)
    return _passages(matches, ordered, words)


def _slide(
    tree: SuffixTree, words: Words, times: np.ndarray, seconds: float, room: int
) -> Iterator[tuple[int, int]]:
    """Runs of documents to add, once those that are too old or leave too little room have been removed."""
    first, oldest, low, warned = words.first, 0, 0, False
    if (longest := int(np.diff(first).max(initial=0))) > room // 2:
        raise BadRecord(
            "too_large", f"a document of {longest - 1:,} words needs over half the budget; raise memory"
        )
    while low < len(times):
        high = max(int(first.searchsorted(first[low] + min(_BATCH_POSITIONS, room // 16))) - 1, low + 1)
        while times[oldest] < times[low] - seconds or first[high] - first[oldest] > room:
            if times[oldest] >= times[low] - seconds and not warned:
                log.warning(
                    "Comparing each document with the %s words before it; raise memory for more.", f"{room:,}"
                )
                warned = True
            assert isinstance(tree, RemovableTree)
            tree.remove(oldest)
            oldest += 1
        high = min(high, int(times.searchsorted(times[low] + seconds / 16, "right")))
        yield low, high
        low = high


@kernel(allocates=True)
def _long_matches(lengths: np.ndarray, origins: np.ndarray, first: np.ndarray, min_words: int) -> np.ndarray:
    """The fields of `_Match` for each match with an earlier document, greedily from the left.

    `lengths` and `origins` come from `SuffixTree.match`, and are used up. Returns int64[matches, 3], in
    time linear in the positions.
    """
    base = first[0]
    found, n = np.empty((len(lengths) // min_words + 1, 3), np.int64), 0
    for document in range(len(first) - 1):
        covered = 0
        for at in range(first[document] - base, first[document + 1] - 1 - base):
            if origins[at] >= first[document] and lengths[at]:  # It repeats itself: see what that matched.
                earlier = origins[at] - base
                lengths[at], origins[at] = min(lengths[at], lengths[earlier]), origins[earlier]
            if lengths[at] >= min_words and at >= covered:
                found[n, 0], found[n, 1], found[n, 2] = base + at, lengths[at], origins[at]
                covered, n = at + lengths[at], n + 1
    return found[:n]


def _trace(match: _Match, earlier: list[_Match], min_words: int) -> list[_Match]:
    """Credit the parts that the source had itself copied to those who had them first."""
    start, end, shift = match.origin, match.origin + match.length, match.position - match.origin
    parts = []
    for index in range(max(bisect.bisect(earlier, (start,)) - 1, 0), bisect.bisect(earlier, (end,))):
        position, length, origin = earlier[index]
        low, high = max(position, start), min(position + length, end)
        if high - low >= min_words:
            parts.append(_Match(start + shift, low - start, start))
            parts.append(_Match(low + shift, high - low, origin + low - position))
            start = high
    parts.append(_Match(start + shift, end - start, start))
    return [part for part in parts if part.length >= min_words]


def _passages(matches: list[_Match], documents: list[Document], words: Words) -> list[Passage]:
    groups: dict[tuple[int, int], list[int]] = {}
    for position, length, origin in matches:
        groups.setdefault((origin, length), [origin]).append(position)
    passages = []
    for (_, length), positions in groups.items():
        at = np.array(positions)
        numbers = (words.first.searchsorted(at, "right") - 1).tolist()
        holders = [documents[number] for number in numbers]
        first, *copies = (
            Location(
                document.id, start, end, moment(document.time) if document.time else None, document.stream
            )
            for document, start, end in zip(
                holders, words.start[at].tolist(), words.end[at + length - 1].tolist(), strict=True
            )
        )
        passages.append(
            Passage(holders[0].text[first.start : first.end], length, len(set(numbers)), first, copies)
        )
    return sorted(passages, key=lambda passage: -passage.words * len(passage.copies))
