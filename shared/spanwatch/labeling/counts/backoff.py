"""From a feature's counts and corrections to the scores that it adds.

Each feature's distribution over columns, and over roles within a column, is smoothed towards its parent's.
What it adds to a score is the log of the ratio between the two, so a feature and its ancestors add up to the
most specific one's back-off estimate. That ratio is the same for all columns that the feature never saw, so
rows stay sparse. For a feature with counts n[column, role], smoothing s and parent estimates p and q:

    column term = log((n[column] + s p[column]) / (s p[column]))
    role term   = log((n[column, role] + s / 4) / (q[role | column] n[column] + s / 4))
    score       = w[COLUMN_TERM] column term + w[ROLE_TERM] role term + w[CORRECTION_TERM] correction

The template weights w are learned (training/gradient.py).
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.table import FeatureBlock, Table, find_slot
from spanwatch.labeling.features.feature_templates import STRING, Features
from spanwatch.labeling.features.keys import TEMPLATE_MASK
from spanwatch.labeling.structure.graph import NESTINGS
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import Record, kernel
from spanwatch.native.simd import load4, log, maximum, minimum, no_unrolling, reduce_sum, store4

# Template weights are float32[templates, FREQUENCY_BANDS, 2, TERMS]: by how many tokens the feature has
# counted, by whether the column is a nesting (0) or a label (1), and by term.
COLUMN_TERM, ROLE_TERM, CORRECTION_TERM, TERMS = range(4)
FREQUENCY_BANDS = 6
_BAND_OF_COUNT = np.searchsorted([1, 3, 10, 50, 500], np.arange(502)).astype(np.uint8)

# A cell's smoothed probabilities: p[column], and q[role | column].
SMOOTHED = np.dtype({"names": ["roles", "column"], "formats": [("f4", ROLES), "f4"], "itemsize": 32})
_TINY = np.float32(1e-9)
# In nats, for a template of smoothing 1. More smoothing means fainter evidence, so less is dropped.
_NEGLIGIBLE_SCORE = 0.04


class Scorer(NamedTuple):
    """What turns rows into scores."""

    templates: np.ndarray  # TEMPLATE[]
    weights: np.ndarray  # The template weights.
    smoothed: np.ndarray  # SMOOTHED[templates + 1, columns]; scratch. The last is the bias feature's parent.


class FeatureScores(NamedTuple):
    """What each feature adds to a token's scores. Rows come by rising key, and cells row by row."""

    key: np.ndarray  # uint64[rows]
    size: np.ndarray  # int32[rows]
    column: np.ndarray  # int32[cells]
    scores: np.ndarray  # float32[cells, ROLES]


def new_scorer(templates: np.ndarray, weights: np.ndarray, columns: int) -> Scorer:
    smoothed = np.zeros((len(templates) + 1, columns), SMOOTHED)
    smoothed["roles"] = 1 / ROLES
    smoothed["column"] = 0.1
    return Scorer(templates, weights, smoothed)


@kernel(inline=True)
def tokens_counted(cells: np.ndarray, row: Record) -> tuple[np.float32, np.float32]:
    """How many tokens a row has counted by nesting, and by label."""
    by_nesting = np.float32(0)
    for at in range(np.uint32(row.start), np.uint32(row.start + row.size)):
        if cells[at].column >= NESTINGS:
            break
        by_nesting += reduce_sum(load4(cells[at].count, 0))
    return by_nesting, np.float32(row.total) - by_nesting


@kernel(inline=True)
def frequency_band(tokens: float) -> int:
    """The band of a feature that was seen so many times. Counts past the table are in the last band."""
    return _BAND_OF_COUNT[np.uint32(minimum(maximum(tokens, 0), len(_BAND_OF_COUNT) - 1))]


@kernel(inline=True)
def smooth_cell(
    cell: Record, tokens: np.float32, smoothing: np.float32, parent: Record, smoothed: Record
) -> tuple[Record, Record]:
    """Write a cell's SMOOTHED from its parent's, and return its column term and role terms, as vectors.

    A parent has counted whatever its child has. So if the parent's estimate was not written, the cell has no
    counts, and both terms are exactly 0 whatever was read. A role's count is compared with the count
    expected, which keeps one sighting of a rare role from saying too much.
    """
    counts, parent_roles = load4(cell.count, 0), load4(parent.roles, 0)
    count = reduce_sum(counts)
    prior_count = smoothing * parent.column + _TINY
    role_smoothing = smoothing * np.float32(1 / ROLES)
    role_ratios = (counts + role_smoothing) / (parent_roles * count + role_smoothing)
    store4(smoothed.roles, 0, parent_roles * role_ratios)
    smoothed.column = (count + prior_count) / (tokens + smoothing)
    return log((count + prior_count) / prior_count), log(role_ratios)


@kernel(inline=True)
def add_row_score(cells: np.ndarray, row: Record, f: int, scorer: Scorer, scores: np.ndarray) -> None:
    """Add a row of template `f` to `scores` (float32[columns, ROLES]). Its parent's row must come first."""
    templates = scorer.templates
    smoothing = templates[f].smoothing
    own = scorer.smoothed[np.uint32(f)]
    parents = scorer.smoothed[np.uint32(templates[f].parent if f else len(templates))]
    by_nesting, by_label = tokens_counted(cells, row)
    weights = scorer.weights[np.uint32(f), frequency_band(by_label)]
    for at in range(np.uint32(row.start), np.uint32(row.start + row.size)):
        cell = cells[at]
        c = np.uint32(cell.column)
        is_label = np.uint32(c >= NESTINGS)
        tokens = by_label if is_label else by_nesting
        column_term, role_terms = smooth_cell(cell, tokens, smoothing, parents[c], own[c])
        counted = column_term * weights[is_label, COLUMN_TERM] + role_terms * weights[is_label, ROLE_TERM]
        corrected = load4(cell.correction, 0) * weights[is_label, CORRECTION_TERM]
        store4(scores, c, load4(scores, c) + counted + corrected)


@kernel()
def score_tokens(table: Table, scorer: Scorer, block: FeatureBlock, scores: np.ndarray) -> None:
    """Write `scores` (float32[block.size, columns, ROLES]) from the counters. The block is not empty.

    A feature with no count adds nothing, so a rehearsed record is not helped by the corrections that it alone
    has made. The features that all its tokens share, whose rows are the longest, are scored once, into the
    last token's scores. Costs O(size * (columns + cells in a token's rows)).
    """
    no_unrolling()
    templates, slots, shared = scorer.templates, block.slots, scores[-1]
    for column in range(len(shared)):
        store4(shared, column, 0)
    for f in range(len(templates)):
        if templates[f].scope == STRING and table.rows[slots[f, 0]].total:
            add_row_score(table.cells, table.rows[slots[f, 0]], f, scorer, shared)
    for i in range(len(scores)):
        for column in range(len(shared)):
            store4(scores[i], column, load4(shared, column))
        for f in range(len(templates)):
            row = table.rows[slots[f, i]]
            if row.total and templates[f].scope != STRING:
                add_row_score(table.cells, row, f, scorer, scores[i])


@kernel(allocates=True)
def score_all_rows(
    table: Table, slots: np.ndarray, features: Features, scorer: Scorer, kept_columns: int
) -> FeatureScores:
    """Each row's share of `score_tokens`. `slots` (int64) are those of all features, by rising key.

    Cells that add next to nothing, or lie past `kept_columns`, are left out. So are rows with no cell left,
    except those of known words. Costs O(cells).
    """
    rows, cells, templates = table.rows, table.cells, features.templates

    # Link the rows into a tree, by slot.
    first_child = np.full(len(rows), -1, np.int32)
    next_sibling = np.full(len(rows), -1, np.int32)
    start = empty(len(rows), np.int32)  # Of each row's cells in `scores`.
    room, root = 0, -1
    for s in slots:
        start[s] = room
        room += rows[s].size
        f, parent = rows[s].key & TEMPLATE_MASK, find_slot(rows, rows[s].parent)
        if f == 0:
            root = s
        elif rows[parent].key & TEMPLATE_MASK == templates[f].parent:
            next_sibling[s] = first_child[parent]
            first_child[parent] = s

    # Score them depth first, so that each meets its parent's smoothed estimates.
    scores, column = zeros((room, ROLES), np.float32), zeros(room, np.int32)
    by_column = zeros((scorer.smoothed.shape[1], ROLES), np.float32)
    pending = empty(len(templates) + 1, np.int64)
    slot, depth = root, 0
    while slot >= 0 or depth:
        if slot < 0:
            depth -= 1
            slot = pending[depth]
            continue
        row = rows[slot]
        add_row_score(cells, row, np.int64(row.key & TEMPLATE_MASK), scorer, by_column)
        for i in range(row.size):
            c = column[start[slot] + i] = cells[row.start + i].column
            store4(scores, start[slot] + i, load4(by_column, c))
            store4(by_column, c, 0)
        pending[depth] = next_sibling[slot]
        depth += 1
        slot = first_child[slot]

    # Move what is worth keeping to the front.
    key, size = empty(len(slots), np.uint64), empty(len(slots), np.int32)
    kept_rows = kept = 0
    for s in slots:
        f, row_start = rows[s].key & TEMPLATE_MASK, kept
        least = _NEGLIGIBLE_SCORE / templates[f].smoothing
        for at in range(start[s], start[s] + rows[s].size):
            if (
                column[at] < kept_columns
                and reduce_sum(load4(scores, at) * load4(scores, at)) >= 2 * least**2
            ):
                store4(scores, kept, load4(scores, at))
                column[kept] = column[at]
                kept += 1
        if kept > row_start or (f == features.word_template and rows[s].total):
            key[kept_rows], size[kept_rows] = rows[s].key, kept - row_start
            kept_rows += 1
    return FeatureScores(key[:kept_rows], size[:kept_rows], column[:kept], scores[:kept])
