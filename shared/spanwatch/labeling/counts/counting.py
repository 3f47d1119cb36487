"""Adding a labeled string to the counts, or taking it out. Counts are sums, so their order never matters."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.table import Table, child_key, claim_cell, claim_row, fetch_ahead, find_slot
from spanwatch.labeling.decoding.forward_backward import lane_of
from spanwatch.labeling.features.feature_templates import (
    EDGES,
    FINGERPRINTS,
    LENGTHS,
    SPANS,
    STATES,
    Contexts,
)
from spanwatch.labeling.structure.segments import Marked, Segments
from spanwatch.labeling.structure.topology import POSITIONS
from spanwatch.native.jit import kernel
from spanwatch.native.simd import short_loops
from spanwatch.text.tokens import SHAPE, Tokens

TRUTH = np.dtype([("label", "i4"), ("nesting", "i4"), ("lane", "i4"), ("state", "i4"), ("length", "i4")])
_ROOT = np.uint64(0)


class Lessons(NamedTuple):
    """A batch of training records, checked and cut."""

    tokens: Tokens
    marked: Marked
    segments: Segments
    columns: np.ndarray  # int32[kinds, 2]; each kind's label column and nesting column
    signs: np.ndarray  # int8[records]; 1 to teach, -1 to retract, 0 for one that is refused
    common: np.ndarray  # uint64[tokens]; set to a word's key where it is seen for the second time


@kernel()
def fill_truth(lessons: Lessons, r: int, truth: np.ndarray) -> bool:
    """Write each token's columns, lane and position state. Returns whether the record nests any span."""
    t, nested = 0, False
    for s in range(lessons.segments.first[r], lessons.segments.first[r + 1]):
        kind, length = lessons.segments.kind[s], lessons.segments.length[s]
        label, nesting = lessons.columns[kind, 0], lessons.columns[kind, 1]
        nested |= nesting > 2
        for position in range(length):
            truth[t].label, truth[t].nesting, truth[t].lane = label, nesting, lane_of(position, length)
            truth[t].state, truth[t].length = kind * POSITIONS + min(position, POSITIONS - 1), length
            t += 1
    return nested


@kernel(inline=True)
def _add(table: Table, slot: int, column: int, lane: int, amount: int, has_evicted: bool) -> bool:
    """Returns whether the count is below zero now. One that was evicted has nothing left to subtract."""
    count = table.cells[claim_cell(table, slot, column)].count
    if amount < 0 and has_evicted and count[lane] == 0:
        return False
    count[lane] += amount
    table.rows[slot].total += amount
    return count[lane] < 0


@kernel()
def count_tokens(
    table: Table,
    contexts: Contexts,
    keys: np.ndarray,
    slots: np.ndarray,
    truth: np.ndarray,
    common: np.ndarray,
    nested: bool,
    by_state: bool,
    sign: int,
    has_evicted: bool,
) -> bool:
    """Count a block's contexts by label, by nesting if `nested`, and its words by state if `by_state`.

    Returns whether a count fell below zero. Leaving nesting out of flat records halves a flat model.
    """
    short_loops()
    templates, word, negative = contexts.templates, contexts.word, False
    for i in range(len(truth)):
        fetch_ahead(table, slots, i, len(truth))
        for f in range(len(templates)):
            slot = claim_row(table, keys[f, i], keys[templates[f].parent, i])
            negative |= _add(table, slot, truth[i].label, truth[i].lane, sign, has_evicted)
            before = table.rows[slot].total - sign
            if nested:
                negative |= _add(table, slot, truth[i].nesting, truth[i].lane, sign, has_evicted)
            if f == word and sign > 0 and 0 < before <= 2:
                common[i] = keys[f, i]
    for i in range(len(truth) if by_state else 0):
        slot = claim_row(table, child_key(keys[word, i], STATES, _ROOT), keys[word, i])
        negative |= _add(table, slot, truth[i].state, 0, sign, has_evicted)
    return negative


@kernel()
def count_record(table: Table, lessons: Lessons, r: int, sign: int) -> None:
    """Count segments' lengths, the steps between their kinds, and spans by label."""
    segments, marked, before = lessons.segments, lessons.marked, np.int64(-1)
    for s in range(segments.first[r], segments.first[r + 1]):
        kind, length = np.int64(segments.kind[s]), np.int64(segments.length[s])
        slot = claim_row(table, kind_key(LENGTHS, kind), _ROOT)
        for power, amount in enumerate((sign, sign * length, sign * length * length)):
            _add(table, slot, min(length, POSITIONS), power, amount, False)
        _add(table, claim_row(table, kind_key(EDGES, before), _ROOT), kind + 1, 0, sign, False)
        before = kind
    if before >= 0:
        _add(table, claim_row(table, kind_key(EDGES, before), _ROOT), 0, 0, sign, False)
    for span in range(marked.first[r], marked.first[r + 1]):
        _add(table, claim_row(table, kind_key(SPANS, -1), _ROOT), marked.label[span], 0, sign, False)


@kernel(inline=True)
def copies_since(table: Table, fingerprint: np.uint64, earliest: float) -> int:
    """How many copies of a record can be retracted: none, if its last came before record `earliest`."""
    row = table.rows[find_slot(table.rows, fingerprint)]
    return row.total if row.total and table.cells[row.start].squares >= earliest else 0


@kernel(inline=True)
def count_copy(table: Table, fingerprint: np.uint64, sign: int, taught: int, earliest: float) -> None:
    """A fingerprint has no corrections, so its `squares` hold how many records preceded its last copy."""
    copies, slot = copies_since(table, fingerprint, earliest) + sign, claim_row(table, fingerprint, _ROOT)
    _add(table, slot, 0, 0, copies - table.rows[slot].total, False)
    if sign > 0:
        table.cells[table.rows[slot].start].squares = taught


@kernel()
def fingerprint(lessons: Lessons, r: int) -> np.uint64:
    """Counted like all else, so that only a record that was taught can be retracted."""
    key = _ROOT
    for t in range(lessons.tokens.first[r], lessons.tokens.first[r + 1]):
        key = child_key(key, FINGERPRINTS, lessons.tokens.word[t] + lessons.tokens.facets[t, SHAPE])
    for s in range(lessons.segments.first[r], lessons.segments.first[r + 1]):
        key = child_key(
            key, FINGERPRINTS, np.int64(lessons.segments.kind[s]) << 22 | lessons.segments.length[s]
        )
    return child_key(key, FINGERPRINTS, _ROOT)


@kernel(inline=True)
def kind_key(template: int, kind: int) -> np.uint64:
    return child_key(_ROOT, template, np.uint64(kind + 1))


@kernel(allocates=True)
def kind_keys(template: int, kinds: int) -> np.ndarray:
    """The keys of a template's rows for kinds -1 to `kinds` - 1."""
    keys = np.empty(kinds + 1, np.uint64)
    for kind in range(-1, kinds):
        keys[kind + 1] = kind_key(template, kind)
    return keys
