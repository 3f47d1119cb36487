"""Spans to segments. A labeled string is cut at every marker; each piece has a kind.

A kind is the stack of labels open over a segment, how many of them opened just before it, and, if none
did, the label that just closed. Any two kinds in a row therefore fix the markers between them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.labeling.envelope import require
from spanwatch.limits import MAX_DEPTH, MAX_LABEL_LENGTH, MAX_LABELS
from spanwatch.native.jit import kernel
from spanwatch.records import TrainingRecord, plain_label
from spanwatch.text.tokens import Tokens, tokenize

MAX_KINDS = 50_000  # Past this, a nesting that is new counts as its innermost label alone.
_PRIME = np.uint64(0x9E3779B97F4A7C15)
_OK, _RANGE, _EMPTY, _BLANK, _CROSSING, _SHARED, _DEEP, _FAR = range(8)
_FARTHEST_MOVE = 64  # Characters by which an edge may move out to its token's.
_PROBLEMS = {
    _RANGE: ("span_out_of_range", "span {0} lies outside the string of length {length}; `end` is exclusive"),
    _EMPTY: ("empty_span", "span {0} is empty; `end` is exclusive and must be greater than `start`"),
    _BLANK: ("empty_span", "span {0} holds only spaces"),
    _CROSSING: ("crossing_spans", "spans {0} and {1} cross; spans may nest or follow one another"),
    _SHARED: (
        "spans_share_token",
        "spans {0} and {1} meet inside one token; to split words, use tokens=chars",
    ),
    _FAR: (
        "edge_inside_word",
        "span {0} has an edge deep inside a long word; for proteins and DNA, use tokens=chars",
    ),
    _DEEP: ("nested_too_deep", f"span {{0}} is nested deeper than the limit of {MAX_DEPTH}"),
}


class Kind(NamedTuple):
    stack: tuple[int, ...]  # Label numbers, outermost first.
    opened: int
    closed: int  # A label number, or -1.


class Marked(NamedTuple):
    """A batch's spans in token positions, by start and outermost first."""

    first: np.ndarray  # int64[records + 1]
    start: np.ndarray  # int32[spans]; counted from the record's first token
    end: np.ndarray  # int32[spans]
    label: np.ndarray  # int32[spans]
    moved: np.ndarray  # int32[records]; edges that lay inside a token


class Segments(NamedTuple):
    first: np.ndarray  # int64[records + 1]
    length: np.ndarray  # int32[segments]; in tokens, never 0
    kind: np.ndarray  # int32[segments]


class Catalog:
    """Labels and kinds, numbered in order of first sight.

    Kind 0 is the unlabeled start of a string.
    """

    def __init__(self, labels: Sequence[str] = (), kinds: Sequence[Kind] = (Kind((), 0, -1),)) -> None:
        self.labels = {label: number for number, label in enumerate(labels)}
        self.kinds = list(kinds)
        self._kind_numbers = {kind: number for number, kind in enumerate(kinds)}
        self._by_hash: dict[int, int] = {}

    def cut(
        self, records: Sequence[TrainingRecord], tokens: Tokens
    ) -> tuple[Marked, Segments, dict[int, BadRecord]]:
        """Check and cut a batch. A refused record has no spans in the result, and adds no label."""
        marked, names, refused = _mark(records, tokens, self._known_as)
        if not self.labels.keys() >= set(names):
            self._admit_labels(records, {*names} - self.labels.keys(), refused)
        numbers = np.array([self.labels.get(name, -1) for name in names], np.int32)
        marked = marked._replace(label=numbers[marked.label])
        usable = np.ones(len(records), np.bool_)
        usable[list(refused)] = False
        first, length, hashes, innermost, opened, closed, outer = _cut(tokens.first, marked, usable)
        distinct, where, which = np.unique(hashes, return_index=True, return_inverse=True)
        for digest, at in sorted(
            zip(distinct.tolist(), where.tolist(), strict=True), key=lambda pair: pair[1]
        ):
            if digest not in self._by_hash:
                stack, span = [], innermost[at]
                while span >= 0:
                    stack.append(int(marked.label[span]))
                    span = outer[span]
                self._by_hash[digest] = self._number(
                    Kind(tuple(stack[::-1]), int(opened[at]), int(closed[at]))
                )
        kinds = np.array([self._by_hash[digest] for digest in distinct.tolist()], np.int32)
        if len(self._by_hash) > 2 * MAX_KINDS:
            self._by_hash.clear()
        return marked, Segments(first, length, kinds[which]), refused

    def _known_as(self, label: str) -> str:
        """A stored model may hold a label as it was typed."""
        return label if label in self.labels else plain_label(label)

    def _number(self, kind: Kind) -> int:
        if kind not in self._kind_numbers:
            if len(self.kinds) >= MAX_KINDS and kind.stack and kind != Kind(kind.stack[-1:], 1, -1):
                return self._number(Kind(kind.stack[-1:], 1, -1))
            self._kind_numbers[kind] = len(self.kinds)
            self.kinds.append(kind)
        return self._kind_numbers[kind]

    def _admit_labels(
        self, records: Sequence[TrainingRecord], unknown: set[str], refused: dict[int, BadRecord]
    ) -> None:
        for index, record in enumerate(records):
            if not unknown:
                return
            new = [
                label
                for label in dict.fromkeys(self._known_as(span.label) for span in record.spans)
                if label not in self.labels
            ]
            if not new or index in refused:
                continue
            if record.retract:
                refused[index] = never_taught()
            elif not all(0 < len(label) <= MAX_LABEL_LENGTH and label.isprintable() for label in new):
                refused[index] = BadRecord(
                    "bad_label", f"a label must be 1 to {MAX_LABEL_LENGTH} printable characters"
                )
            elif len(self.labels) + len(new) > MAX_LABELS:
                refused[index] = BadRecord(
                    "too_many_labels", f"the model has reached the limit of {MAX_LABELS} labels"
                )
            else:
                for label in new:
                    self.labels[label] = len(self.labels)
                    unknown.discard(label)


def fit_words(records: Sequence[TrainingRecord]) -> bool:
    """Whether most of their spans begin and end where words do, as those of proteins and DNA don't."""
    marked, _, refused = _mark(records, tokenize([record.string for record in records]))
    crowded = sum(cause.reason in (_PROBLEMS[_SHARED][0], _PROBLEMS[_FAR][0]) for cause in refused.values())
    moved = np.delete(marked.moved, list(refused)).sum()
    return crowded <= len(records) - len(refused) and not cuts_words(moved, len(marked.start))


def cuts_words(moved_edges: int, spans: int) -> bool:
    return 2 * moved_edges > spans


def checked_catalog(labels: list[str], kinds: list[Kind]) -> Catalog:
    """From stored data."""
    require(len(set(labels)) == len(labels) <= MAX_LABELS and kinds[:1] == [Kind((), 0, -1)])
    for stack, opened, closed in kinds[1:]:
        require(0 <= opened <= len(stack) <= MAX_DEPTH and (closed == -1) == (opened > 0))
        require(all(0 <= label < len(labels) for label in (stack if opened else (*stack, closed))))
    return Catalog(labels, kinds)


def never_taught() -> BadRecord:
    return BadRecord(
        "cannot_retract",
        "a count would fall below zero: this string was not taught with these spans, or is too old for"
        " the window or for max_counters",
    )


def _mark(
    records: Sequence[TrainingRecord], tokens: Tokens, known_as: Callable[[str], str] = plain_label
) -> tuple[Marked, list[str], dict[int, BadRecord]]:
    """Spans on token edges, with labels numbered within the batch; those labels; and the refusals."""
    spans = [span for record in records for span in record.spans]
    owner = np.repeat(np.arange(len(records)), [len(record.spans) for record in records])
    labels = [span.label for span in spans]
    names: dict[str, int] = {}
    numbers = {label: names.setdefault(known_as(label), len(names)) for label in dict.fromkeys(labels)}
    edges = [[span.start for span in spans], [span.end for span in spans]]
    try:
        start, end = np.array(edges, np.int64)
    except OverflowError:
        start, end = np.array(edges, object).clip(-1, 1 << 62).astype(np.int64)
    order = np.lexsort((-end, start, owner))
    label = np.fromiter(map(numbers.__getitem__, labels), np.int32, len(labels))
    lengths = np.array([len(record.string) for record in records], np.int64)
    first = np.searchsorted(owner, np.arange(len(records) + 1))
    marked, problems = _snap(
        tokens.first, tokens.start, tokens.end, lengths, first, start[order], end[order], label[order]
    )
    refused = {}
    for index in np.flatnonzero(problems[:, 0]).tolist():
        reason, message = _PROBLEMS[problems[index, 0]]
        shown = [f"{start[order[at]]}..{end[order[at]]}" for at in problems[index, 1:]]
        refused[index] = BadRecord(reason, message.format(*shown, length=lengths[index]))
    return marked, list(names), refused


@kernel(allocates=True)
def _snap(
    token_first: np.ndarray,
    token_start: np.ndarray,
    token_end: np.ndarray,
    lengths: np.ndarray,
    first: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    label: np.ndarray,
) -> tuple[Marked, np.ndarray]:
    """Move sorted spans out to token edges and drop repeats. Also gives each (problem, span, span)."""
    records, room = len(lengths), len(start)
    out = Marked(
        np.zeros(records + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.zeros(records, np.int32),
    )
    problems = np.zeros((records, 3), np.int64)
    source, stack = np.empty(room, np.int64), np.empty(MAX_DEPTH, np.int64)
    n = 0
    for r in range(records):
        origin, count = token_first[r], token_first[r + 1] - token_first[r]
        depth = a = 0
        for i in range(first[r], first[r + 1]):
            while a < count and token_end[origin + a] <= start[i]:
                a += 1
            b = a + np.searchsorted(token_start[origin + a : origin + count], end[i])
            problem, other, repeated = _OK, i, False
            while depth and end[source[stack[depth - 1]]] <= start[i]:
                depth -= 1
                if out.end[stack[depth]] > a:
                    problem, other = _SHARED, source[stack[depth]]
            for outer in stack[:depth]:
                repeated |= out.start[outer] == a and out.end[outer] == b and out.label[outer] == label[i]
                if end[source[outer]] < end[i]:
                    problem, other = _CROSSING, source[outer]
            if min(start[i], end[i]) < 0 or max(start[i], end[i]) > lengths[r]:
                problem, other = _RANGE, i
            elif a == b or start[i] >= end[i]:
                problem, other = _BLANK if start[i] < end[i] else _EMPTY, i
            elif max(start[i] - token_start[origin + a], token_end[origin + b - 1] - end[i]) > _FARTHEST_MOVE:
                problem, other = _FAR, i
            elif problem == _OK and depth == MAX_DEPTH and not repeated:
                problem = _DEEP
            if problem != _OK:
                problems[r, 0], problems[r, 1], problems[r, 2] = problem, other, i
                n = out.first[r]
                break
            if not repeated:
                out.moved[r] += np.int32(token_start[origin + a] < start[i]) + np.int32(
                    token_end[origin + b - 1] > end[i]
                )
                out.start[n], out.end[n], out.label[n], source[n], stack[depth] = a, b, label[i], i, n
                n, depth = n + 1, depth + 1
        out.first[r + 1] = n
    return Marked(out.first, out.start[:n], out.end[:n], out.label[:n], out.moved), problems


@kernel(allocates=True)
def _cut(token_first: np.ndarray, marked: Marked, usable: np.ndarray) -> tuple:
    """Per segment: its length, its kind's hash, innermost span, spans opened and label closed.

    Also gives the bounds of each record's segments, and each span's enclosing span (-1 for none).
    """
    room = 2 * len(marked.start) + len(usable)
    first, hashes = np.zeros(len(usable) + 1, np.int64), np.empty(room, np.uint64)
    length, innermost = np.empty(room, np.int32), np.empty(room, np.int32)
    opened, closed = np.empty(room, np.int32), np.empty(room, np.int32)
    outer, stack_hash = np.empty(len(marked.start), np.int32), np.empty(len(marked.start), np.uint64)
    n = 0
    for r in range(len(usable)):
        count = token_first[r + 1] - token_first[r] if usable[r] else 0
        at, span, following = 0, -1, marked.first[r]
        while at < count:
            opened[n], closed[n] = 0, -1
            while span >= 0 and marked.end[span] == at:
                closed[n], span = marked.label[span], outer[span]
            while following < marked.first[r + 1] and marked.start[following] == at:
                digest = (
                    (stack_hash[span] if span >= 0 else _PRIME) + np.uint64(marked.label[following])
                ) * _PRIME
                outer[following], stack_hash[following] = span, digest ^ (digest >> np.uint64(32))
                opened[n], closed[n] = opened[n] + 1, -1
                span, following = following, following + 1
            stop = marked.end[span] if span >= 0 else count
            if following < marked.first[r + 1]:
                stop = min(stop, marked.start[following])
            length[n], innermost[n] = stop - at, span
            hashes[n] = (stack_hash[span] if span >= 0 else _PRIME) + np.uint64(
                64 * (closed[n] + 1) + opened[n]
            )
            at, n = stop, n + 1
        first[r + 1] = n
    return first, length[:n], hashes[:n], innermost[:n], opened[:n], closed[:n], outer
