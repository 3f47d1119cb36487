"""Spans to segments. A labeled string is cut at every edge of a span, and each piece has a kind.

A kind is the stack of labels open over a segment, how many of them opened just before it, and, if none
did, the label that just closed. Any two kinds in a row therefore fix which spans end and begin between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.labeling.envelope import require
from spanwatch.labeling.structure.gold_spans import Alignment, GoldSpans, align_spans
from spanwatch.limits import MAX_DEPTH, MAX_LABEL_LENGTH, MAX_LABELS
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.hashing import HASH_MULTIPLIER
from spanwatch.native.jit import kernel
from spanwatch.records import TrainingRecord, plain_label
from spanwatch.text.tokens import Tokens

MAX_KINDS = 50_000  # Past this, a nesting that is new counts as its innermost label alone.


class Kind(NamedTuple):
    stack: tuple[int, ...]  # Label numbers, outermost first.
    opened: int
    closed: int  # A label number, or -1.


START_KIND = Kind((), 0, -1)
"""The unlabeled start of a string."""


class Segments(NamedTuple):
    """Record r owns segments `first[r]:first[r + 1]`."""

    first: np.ndarray  # int64[records + 1]
    length: np.ndarray  # int32[segments]; in tokens, never 0
    kind: np.ndarray  # int32[segments]; its number in the catalog


class _RawSegments(NamedTuple):
    """Segments whose kinds have no numbers yet."""

    first: np.ndarray  # int64[records + 1]
    length: np.ndarray  # int32[segments]
    kind_hash: np.ndarray  # uint64[segments]
    innermost: np.ndarray  # int32[segments]; the innermost span over it, or -1
    opened: np.ndarray  # int32[segments]
    closed: np.ndarray  # int32[segments]
    enclosing: np.ndarray  # int32[spans]; the span around each span, or -1


class KindCatalog:
    """Labels and kinds, numbered in order of first sight. Kind 0 is START_KIND."""

    def __init__(self, labels: Sequence[str] = (), kinds: Sequence[Kind] = (START_KIND,)) -> None:
        self.labels = {label: number for number, label in enumerate(labels)}
        self.kinds = list(kinds)
        self._kind_numbers = {kind: number for number, kind in enumerate(kinds)}
        self._numbers_by_hash: dict[int, int] = {}

    def cut(self, records: Sequence[TrainingRecord], tokens: Tokens) -> tuple[Alignment, Segments]:
        """Check and cut a batch, and number its new labels and kinds.

        The alignment's labels are the catalog's. A refused record has no segments, and adds no label.
        """
        spans, names, moved_edges, refused = align_spans(records, tokens)
        refused |= self._admit_labels(records, {*names} - self.labels.keys(), refused)
        numbers = np.array([self.labels.get(name, -1) for name in names], np.int32)
        spans = spans._replace(label=numbers[spans.label])
        usable = np.ones(len(records), np.bool_)
        usable[list(refused)] = False
        raw = _cut(tokens.first, spans, usable)
        segments = Segments(raw.first, raw.length, self._number_kinds(raw, spans))
        return Alignment(spans, list(self.labels), moved_edges, refused), segments

    def _number_kinds(self, raw: _RawSegments, spans: GoldSpans) -> np.ndarray:
        """int32[segments]. Only the first segment with a new hash is made into a `Kind`."""
        distinct, first_segment, inverse = np.unique(raw.kind_hash, return_index=True, return_inverse=True)
        for segment, digest in sorted(zip(first_segment.tolist(), distinct.tolist(), strict=True)):
            if digest not in self._numbers_by_hash:
                stack, span = [], raw.innermost[segment]
                while span >= 0:
                    stack.append(int(spans.label[span]))
                    span = raw.enclosing[span]
                kind = Kind(tuple(stack[::-1]), int(raw.opened[segment]), int(raw.closed[segment]))
                self._numbers_by_hash[digest] = self._number(kind)
        numbers = np.array([self._numbers_by_hash[digest] for digest in distinct.tolist()], np.int32)
        if len(self._numbers_by_hash) > 2 * MAX_KINDS:
            self._numbers_by_hash.clear()
        return numbers[inverse]

    def _number(self, kind: Kind) -> int:
        if kind not in self._kind_numbers:
            flat = Kind(kind.stack[-1:], 1, -1)
            if len(self.kinds) >= MAX_KINDS and kind.stack and kind != flat:
                return self._number(flat)
            self._kind_numbers[kind] = len(self.kinds)
            self.kinds.append(kind)
        return self._kind_numbers[kind]

    def _admit_labels(
        self, records: Sequence[TrainingRecord], unknown: set[str], skipped: dict[int, BadRecord]
    ) -> dict[int, BadRecord]:
        """Number the `unknown` labels, record by record. Returns the records that this refuses."""
        refused = {}
        for index, record in enumerate(records):
            if not unknown:
                break
            labels = dict.fromkeys(plain_label(span.label) for span in record.spans)
            new = [label for label in labels if label not in self.labels]
            if not new or index in skipped:
                continue
            if record.retract:
                refused[index] = cannot_retract()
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
                unknown = unknown.difference(new)
        return refused


def checked_catalog(labels: list[str], kinds: list[Kind]) -> KindCatalog:
    """From stored data."""
    require(len(set(labels)) == len(labels) <= MAX_LABELS and kinds[:1] == [START_KIND])
    for stack, opened, closed in kinds[1:]:
        require(0 <= opened <= len(stack) <= MAX_DEPTH and (closed == -1) == (opened > 0))
        require(all(0 <= label < len(labels) for label in (stack if opened else (*stack, closed))))
    return KindCatalog(labels, kinds)


def cannot_retract() -> BadRecord:
    return BadRecord(
        "cannot_retract",
        "a count would fall below zero: this string was not taught with these spans, or is too old for"
        " the window or for max_counters",
    )


@kernel(allocates=True)
def _cut(first_token: np.ndarray, spans: GoldSpans, usable: np.ndarray) -> _RawSegments:
    """Cut the records that are `usable` (bool[records]). `first_token` is `Tokens.first`.

    A span adds at most two segments to its record's one. Costs O(records + spans).
    """
    room = 2 * len(spans.start) + len(usable)
    first = zeros(len(usable) + 1, np.int64)
    length = empty(room, np.int32)
    kind_hash = empty(room, np.uint64)
    innermost = empty(room, np.int32)
    opened = empty(room, np.int32)
    closed = empty(room, np.int32)
    enclosing = empty(len(spans.start), np.int32)
    stack_hash = empty(len(spans.start) + 1, np.uint64)  # Of the labels from the outermost to each span.
    stack_hash[-1] = HASH_MULTIPLIER
    n = 0
    for r in range(len(usable)):
        tokens = first_token[r + 1] - first_token[r] if usable[r] else 0
        at, span, next_span = 0, -1, spans.first[r]
        while at < tokens:
            opened[n], closed[n] = 0, -1
            while span >= 0 and spans.end[span] == at:
                closed[n] = spans.label[span]
                span = enclosing[span]
            while next_span < spans.first[r + 1] and spans.start[next_span] == at:
                digest = (stack_hash[span] + np.uint64(spans.label[next_span])) * HASH_MULTIPLIER
                stack_hash[next_span] = digest ^ (digest >> np.uint64(32))
                enclosing[next_span] = span
                opened[n] += 1
                closed[n] = -1
                span = next_span
                next_span += 1
            stop = spans.end[span] if span >= 0 else tokens
            if next_span < spans.first[r + 1]:
                stop = min(stop, spans.start[next_span])
            length[n] = stop - at
            innermost[n] = span
            kind_hash[n] = stack_hash[span] + np.uint64(64 * (closed[n] + 1) + opened[n])
            at = stop
            n += 1
        first[r + 1] = n
    return _RawSegments(first, length[:n], kind_hash[:n], innermost[:n], opened[:n], closed[:n], enclosing)
