"""Adding a labeled string to the counts, or taking it out. Counts are sums, so their order never matters."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.table import (
    FeatureBlock,
    Table,
    claim_cell,
    claim_row,
    erase_if_uncounted,
    find_row,
    prefetch_ahead,
)
from spanwatch.labeling.features.feature_templates import Features
from spanwatch.labeling.features.keys import EDGES, FINGERPRINTS, LENGTHS, NO_KEY, SPANS, STATES, child_key
from spanwatch.labeling.structure.gold_spans import GoldSpans
from spanwatch.labeling.structure.roles import role_of
from spanwatch.labeling.structure.segments import Segments
from spanwatch.labeling.structure.topology import POSITIONS
from spanwatch.native.jit import kernel
from spanwatch.native.simd import no_unrolling
from spanwatch.text.tokens import SHAPE, Tokens

# A token's right answer.
GOLD_TAG = np.dtype(
    [
        ("label", "i4"),  # A score column.
        ("nesting", "i4"),  # A score column.
        ("role", "i4"),
        ("state", "i4"),  # Its kind's number in the catalog * POSITIONS + its position.
        ("segment_length", "i4"),
    ]
)
_DEEPEST_FLAT_NESTING = 2  # See `columns_of`.


class TrainingBatch(NamedTuple):
    """Training records, checked and cut."""

    tokens: Tokens
    spans: GoldSpans
    segments: Segments
    columns: np.ndarray  # int32[kinds, 2]; each kind's label column and nesting column
    direction: np.ndarray  # int8[records]; 1 to learn, -1 to retract, 0 to skip


class Counting(NamedTuple):
    """How to count one record's tokens."""

    amount: int  # 1 or -1.
    by_nesting: bool  # Leaving nesting out of flat records halves a flat model.
    by_state: bool  # Also count each word by state, for the paper's estimator.
    has_evicted: bool  # If so, a count of zero may have been evicted, and has nothing left to subtract.
    erases: bool  # Erase the features that are left with no count, with their corrections.


@kernel()
def fill_gold_tags(batch: TrainingBatch, r: int, gold: np.ndarray) -> bool:
    """Write `gold` (GOLD_TAG[at least its tokens]) for record `r`. Returns whether any span is nested.

    Costs O(tokens).
    """
    segments, t, is_nested = batch.segments, 0, False
    for s in range(segments.first[r], segments.first[r + 1]):
        kind, length = segments.kind[s], segments.length[s]
        label, nesting = batch.columns[kind, 0], batch.columns[kind, 1]
        is_nested |= nesting > _DEEPEST_FLAT_NESTING
        for position in range(length):
            tag = gold[t]
            tag.label, tag.nesting, tag.role = label, nesting, role_of(position, length)
            tag.state = kind * POSITIONS + min(position, POSITIONS - 1)
            tag.segment_length = length
            t += 1
    return is_nested


@kernel(inline=True)
def _add(table: Table, slot: int, column: int, role: int, amount: int, has_evicted: bool) -> bool:
    """Returns whether the count is below zero now."""
    count = table.cells[claim_cell(table, slot, column)].count
    if amount < 0 and has_evicted and count[role] == 0:
        return False
    count[role] += amount
    table.rows[slot].total += amount
    return count[role] < 0


@kernel()
def count_tokens(
    table: Table,
    features: Features,
    block: FeatureBlock,
    gold: np.ndarray,
    counting: Counting,
    repeated_words: np.ndarray,
) -> bool:
    """Count each feature of a block under its token's gold tag. Returns whether a count fell below zero.

    `gold` (GOLD_TAG[]) and `repeated_words` (uint64[]) begin at the record's first token. The latter, unless
    it is empty, gets a word's key where the word is counted for the second time. Needs room for (templates +
    1) * size rows, with two new cells each. Costs O(templates * size).
    """
    no_unrolling()
    templates, keys, word = features.templates, block.keys, features.word_template
    amount, has_evicted = counting.amount, counting.has_evicted
    went_negative = False
    for i in range(block.size):
        prefetch_ahead(table, block, i)
        tag = gold[block.start + i]
        for f in range(len(templates)):
            slot = claim_row(table, keys[f, i], keys[templates[f].parent, i])
            # A nested token counts twice.
            if f == word and len(repeated_words) and 0 < table.rows[slot].total <= 2:
                repeated_words[block.start + i] = keys[f, i]
            went_negative |= _add(table, slot, tag.label, tag.role, amount, has_evicted)
            if counting.by_nesting:
                went_negative |= _add(table, slot, tag.nesting, tag.role, amount, has_evicted)
            if counting.erases and not went_negative:
                erase_if_uncounted(table, slot)
    if counting.by_state:
        for i in range(block.size):
            slot = claim_row(table, child_key(keys[word, i], STATES, NO_KEY), keys[word, i])
            went_negative |= _add(table, slot, gold[block.start + i].state, 0, amount, has_evicted)
            if counting.erases and not went_negative:
                erase_if_uncounted(table, slot)
    return went_negative


@kernel()
def count_structure(table: Table, batch: TrainingBatch, r: int, amount: int) -> None:
    """Count record `r`'s segments by length, the transitions between their kinds, and its spans by label.

    A LENGTHS cell holds three moments in place of roles: segments, tokens and squared lengths. An EDGES
    column is the following kind plus 1, or 0 for the string's end. Needs room for two rows for each distinct
    kind and two more. Costs O(segments + spans).
    """
    segments, spans = batch.segments, batch.spans
    previous = np.int64(-1)
    for s in range(segments.first[r], segments.first[r + 1]):
        kind, length = np.int64(segments.kind[s]), np.int64(segments.length[s])
        slot = claim_row(table, kind_key(LENGTHS, kind), NO_KEY)
        for power, moment in enumerate((amount, amount * length, amount * length * length)):
            _add(table, slot, min(length, POSITIONS), power, moment, False)
        _add(table, claim_row(table, kind_key(EDGES, previous), NO_KEY), kind + 1, 0, amount, False)
        previous = kind
    if previous >= 0:
        _add(table, claim_row(table, kind_key(EDGES, previous), NO_KEY), 0, 0, amount, False)
    for span in range(spans.first[r], spans.first[r + 1]):
        _add(table, claim_row(table, kind_key(SPANS, -1), NO_KEY), spans.label[span], 0, amount, False)


@kernel(inline=True)
def kind_key(template: int, kind: int) -> np.uint64:
    """The key of a row of LENGTHS, EDGES or SPANS. `kind` is a kind of segment, or -1 for none."""
    return child_key(NO_KEY, template, np.uint64(kind + 1))


@kernel()
def fingerprint(batch: TrainingBatch, r: int) -> np.uint64:
    """A key for record `r` as a whole, so that only a record that was learned can be retracted. O(tokens)."""
    tokens, segments = batch.tokens, batch.segments
    key = NO_KEY
    for t in range(tokens.first[r], tokens.first[r + 1]):
        key = child_key(key, FINGERPRINTS, tokens.word[t] + tokens.attributes[t, SHAPE])
    for s in range(segments.first[r], segments.first[r + 1]):
        key = child_key(key, FINGERPRINTS, np.int64(segments.kind[s]) << 22 | segments.length[s])
    return child_key(key, FINGERPRINTS, NO_KEY)


LAST_COPY = "squares"
"""A fingerprint's one cell has no corrections, so this field holds the number of its latest copy."""


@kernel(inline=True)
def retractable_copies(table: Table, fingerprint: np.uint64, earliest: float) -> int:
    """How many copies of a record can be retracted: none, if its last came before record `earliest`."""
    row = find_row(table, fingerprint)
    return row.total if row.total and table.cells[row.start][LAST_COPY] >= earliest else 0


@kernel(inline=True)
def count_copy(
    table: Table, fingerprint: np.uint64, amount: int, records_learned: int, earliest: float
) -> None:
    """Count one copy of a record more or less. Needs room for one row."""
    copies = retractable_copies(table, fingerprint, earliest) + amount
    slot = claim_row(table, fingerprint, NO_KEY)
    _add(table, slot, 0, 0, copies - table.rows[slot].total, False)
    if amount > 0:
        table.cells[table.rows[slot].start][LAST_COPY] = records_learned
    erase_if_uncounted(table, slot)
