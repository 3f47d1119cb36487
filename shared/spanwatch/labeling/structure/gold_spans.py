"""The spans of training records, checked and moved from character offsets to token positions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanwatch.errors import BadRecord, setting
from spanwatch.limits import MAX_DEPTH
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel
from spanwatch.records import TrainingRecord, plain_label
from spanwatch.text.tokens import Tokens, tokenize

_OK, _RANGE, _EMPTY, _BLANK, _CROSSING, _SHARED, _DEEP, _FAR = range(8)
_PROBLEM = np.dtype([("code", "i8"), ("other_span", "i8"), ("span", "i8")])
_FARTHEST_MOVE = 64  # Characters by which an edge may move out to its token's.
_USE_CHARS = f"set {setting('tokens')} to chars"
_REFUSALS = {
    _RANGE: ("span_out_of_range", "span {0} lies outside the string of length {length}; `end` is exclusive"),
    _EMPTY: ("empty_span", "span {0} is empty; `end` is exclusive and must be greater than `start`"),
    _BLANK: ("empty_span", "span {0} holds only spaces"),
    _CROSSING: ("crossing_spans", "spans {0} and {1} cross; spans may nest or follow one another"),
    _SHARED: (
        "spans_share_token",
        "spans {0} and {1} meet inside one token; to split words, " + _USE_CHARS,
    ),
    _FAR: (
        "edge_inside_word",
        "span {0} has an edge deep inside a long word; for proteins and DNA, " + _USE_CHARS,
    ),
    _DEEP: ("nested_too_deep", f"span {{0}} is nested deeper than the limit of {MAX_DEPTH}"),
}


class GoldSpans(NamedTuple):
    """Record r owns spans `first[r]:first[r + 1]`, which come by start and outermost first."""

    first: np.ndarray  # int64[records + 1]
    start: np.ndarray  # int32[spans]; in tokens, counted from the record's first
    end: np.ndarray  # int32[spans]
    label: np.ndarray  # int32[spans]


class Alignment(NamedTuple):
    spans: GoldSpans  # A refused record has none.
    labels: list[str]  # What `spans.label` counts in.
    moved_edges: np.ndarray  # int32[records]; edges that lay inside a token
    refused: dict[int, BadRecord]


class _GivenSpans(NamedTuple):
    """As `GoldSpans`, but not yet checked, and with int64 offsets in characters or symbols."""

    first: np.ndarray
    start: np.ndarray
    end: np.ndarray
    label: np.ndarray


class _TokenSpans(NamedTuple):
    spans: GoldSpans
    moved_edges: np.ndarray  # int32[records]
    problems: np.ndarray  # _PROBLEM[records]; each one's first


def align_spans(records: Sequence[TrainingRecord], tokens: Tokens) -> Alignment:
    """Move each span's edges outward to those of tokens, drop repeats, and refuse what can't be learned."""
    given, labels = _sorted_spans(records)
    lengths = np.array([len(record.string) for record in records], np.int64)
    spans, moved_edges, problems = _align(tokens, lengths, given)
    refused = {}
    for index in np.flatnonzero(problems["code"]).tolist():
        code, *culprits = problems[index].tolist()
        reason, message = _REFUSALS[code]
        shown = [f"{given.start[span]}..{given.end[span]}" for span in culprits]
        refused[index] = BadRecord(reason, message.format(*shown, length=lengths[index]))
    return Alignment(spans, labels, moved_edges, refused)


def fit_words(records: Sequence[TrainingRecord]) -> bool:
    """Whether most of their spans begin and end where words do, as those of proteins and DNA don't."""
    spans, _, moved_edges, refused = align_spans(records, tokenize([record.string for record in records]))
    inside_words = sum(
        cause.reason in ("spans_share_token", "edge_inside_word") for cause in refused.values()
    )
    moved = np.delete(moved_edges, list(refused)).sum()
    return inside_words <= len(records) - len(refused) and not cuts_words(moved, len(spans.start))


def cuts_words(moved_edges: int, spans: int) -> bool:
    return 2 * moved_edges > spans


def _sorted_spans(records: Sequence[TrainingRecord]) -> tuple[_GivenSpans, list[str]]:
    """The batch's spans as arrays, and the labels that their numbers stand for."""
    spans = [span for record in records for span in record.spans]
    owner = np.repeat(np.arange(len(records)), [len(record.spans) for record in records])
    labels = [span.label for span in spans]
    names: dict[str, int] = {}
    numbers = {label: names.setdefault(plain_label(label), len(names)) for label in dict.fromkeys(labels)}
    label = np.fromiter(map(numbers.__getitem__, labels), np.int32, len(labels))
    edges = [[span.start for span in spans], [span.end for span in spans]]
    try:
        start, end = np.array(edges, np.int64)
    except OverflowError:
        start, end = np.array(edges, object).clip(-1, 1 << 62).astype(np.int64)
    order = np.lexsort((-end, start, owner))
    first = np.searchsorted(owner, np.arange(len(records) + 1))
    return _GivenSpans(first, start[order], end[order], label[order]), list(names)


@kernel(allocates=True)
def _align(tokens: Tokens, lengths: np.ndarray, given: _GivenSpans) -> _TokenSpans:
    """The given spans in token positions. A record with a problem keeps none.

    `lengths` (int64[records]) are the strings'. Costs O(tokens + spans * (log tokens + depth)).
    """
    records, room = len(lengths), len(given.start)
    gold = GoldSpans(
        zeros(records + 1, np.int64),
        empty(room, np.int32),
        empty(room, np.int32),
        empty(room, np.int32),
    )
    moved_edges = zeros(records, np.int32)
    problems = zeros(records, _PROBLEM)
    source = empty(room, np.int64)  # The given span that each gold span came from.
    open_spans = empty(MAX_DEPTH, np.int64)
    n = 0
    for r in range(records):
        starts = tokens.start[tokens.first[r] : tokens.first[r + 1]]
        ends = tokens.end[tokens.first[r] : tokens.first[r + 1]]
        depth = a = 0
        for i in range(given.first[r], given.first[r + 1]):
            start, end, label = given.start[i], given.end[i], given.label[i]
            while a < len(ends) and ends[a] <= start:
                a += 1
            b = a + np.searchsorted(starts[a:], end)  # The span covers tokens a to b.

            problem, other, is_repeat = _OK, i, False
            while depth and given.end[source[open_spans[depth - 1]]] <= start:
                depth -= 1
                if gold.end[open_spans[depth]] > a:
                    problem, other = _SHARED, source[open_spans[depth]]
            for outer in open_spans[:depth]:
                is_repeat |= gold.start[outer] == a and gold.end[outer] == b and gold.label[outer] == label
                if given.end[source[outer]] < end:
                    problem, other = _CROSSING, source[outer]
            if min(start, end) < 0 or max(start, end) > lengths[r]:
                problem, other = _RANGE, i
            elif start >= end:
                problem, other = _EMPTY, i
            elif a == b:
                problem, other = _BLANK, i
            elif max(start - starts[a], ends[b - 1] - end) > _FARTHEST_MOVE:
                problem, other = _FAR, i
            elif problem == _OK and depth == MAX_DEPTH and not is_repeat:
                problem = _DEEP
            if problem != _OK:
                problems[r].code, problems[r].other_span, problems[r].span = problem, other, i
                n = gold.first[r]
                break

            if not is_repeat:
                moved_edges[r] += int(starts[a] < start) + int(ends[b - 1] > end)
                gold.start[n], gold.end[n], gold.label[n] = a, b, label
                source[n] = i
                open_spans[depth] = n
                n += 1
                depth += 1
        gold.first[r + 1] = n
    spans = GoldSpans(gold.first, gold.start[:n], gold.end[:n], gold.label[:n])
    return _TokenSpans(spans, moved_edges, problems)
