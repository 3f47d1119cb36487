"""From a context's counts and corrections to the scores that it adds.

Each context's distribution over columns, and over lanes within a column, is smoothed towards its parent's.
What it adds to a score is the log of the ratio between the two, so the contexts along a path of templates
add up to the most specific one's back-off estimate. That ratio is the same for all columns that the context
never saw, so rows stay sparse. Learned `trust` scales each part.
"""

import numpy as np

from spanwatch.labeling.counts.table import TEMPLATE_MASK, Table, find_slot
from spanwatch.labeling.features.feature_templates import STRING
from spanwatch.labeling.structure.graph import NESTINGS
from spanwatch.native.jit import Record, kernel
from spanwatch.native.simd import larger, load, log, short_loops, smaller, store, total

# Trust is float32[templates, SIZES, 2, PARTS]: by how often the context was seen, and by nesting or label.
COLUMN_PART, LANE_PART, CORRECTION_PART, PARTS = range(4)
SIZES = 6
_SIZE_CLASSES = np.searchsorted([1, 3, 10, 50, 500], np.arange(502)).astype(np.uint8)  # By tokens seen.
BELIEF = np.dtype([("lanes", "f4", 4), ("column", "f4"), ("unused", "f4", 3)])  # A cell's smoothed chances.
_TINY = np.float32(1e-9)
# In nats, for a template of smoothing 1. More smoothing means fainter evidence, so less is dropped.
_NEGLIGIBLE = 0.04


def new_trust(templates: np.ndarray) -> np.ndarray:
    trust = np.zeros((len(templates), SIZES, 2, PARTS), np.float32)
    trust[:, :, 1, :CORRECTION_PART] = templates["trust"][:, None, None]
    trust[..., CORRECTION_PART] = 1
    return trust


@kernel(allocates=True)
def new_beliefs(templates: int, columns: int) -> np.ndarray:
    """Scratch by template and column. The extra last template is the parent of the empty context."""
    beliefs = np.empty((templates + 1, columns), BELIEF)
    for f in range(templates + 1):
        for column in range(columns):
            beliefs[f, column].column = 0.1
            store(beliefs[f, column].lanes, 0, 0.25)
    return beliefs


@kernel(inline=True)
def seen(cells: np.ndarray, row: Record) -> tuple[np.float32, np.float32]:
    """How many tokens a row has counted by nesting, and by label."""
    nested = np.float32(0)
    for at in range(np.uint32(row.start), np.uint32(row.start + row.size)):
        if cells[at].column >= NESTINGS:
            break
        nested += total(load(cells[at].count, 0))
    return nested, np.float32(row.total) - nested


@kernel(inline=True)
def size_class(tokens: float) -> int:
    return _SIZE_CLASSES[np.uint32(smaller(larger(tokens, 0), len(_SIZE_CLASSES) - 1))]


@kernel(inline=True)
def believe(cell: Record, tokens: np.float32, smoothing: np.float32, parent: Record, belief: Record) -> tuple:
    """Write a cell's belief, and return its log ratios to its parent's: the column's, and each lane's.

    A parent has counted whatever its child has. So if its belief was not written, the cell has no counts, and
    both ratios are exactly 1 whatever was read. A lane is judged by its count against the count expected,
    which keeps one sighting of a rare lane from saying too much.
    """
    counts, before, lane_smoothing = load(cell.count, 0), load(parent.lanes, 0), smoothing * np.float32(0.25)
    count, expected = total(counts), smoothing * parent.column + _TINY
    lane_ratios = (counts + lane_smoothing) / (before * count + lane_smoothing)
    store(belief.lanes, 0, before * lane_ratios)
    belief.column = (count + expected) / (tokens + smoothing)
    return log((count + expected) / expected), log(lane_ratios)


@kernel(inline=True)
def weigh(
    cells: np.ndarray,
    row: Record,
    templates: np.ndarray,
    f: int,
    trust: np.ndarray,
    beliefs: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add a row of template `f` to `scores` (float32[columns, 4]), once its parent's beliefs are written."""
    smoothing, own = templates[f].smoothing, beliefs[np.uint32(f)]
    parents = beliefs[np.uint32(templates[f].parent if f else len(templates))]
    nested, tokens = seen(cells, row)
    parts = trust[np.uint32(f), size_class(tokens)]
    for at in range(np.uint32(row.start), np.uint32(row.start + row.size)):
        cell = cells[at]
        c = np.uint32(cell.column)
        group = np.uint32(c >= NESTINGS)
        column, lanes = believe(cell, tokens if group else nested, smoothing, parents[c], own[c])
        counted = column * parts[group, COLUMN_PART] + lanes * parts[group, LANE_PART]
        store(scores, c, load(scores, c) + counted + load(cell.weight, 0) * parts[group, CORRECTION_PART])


@kernel()
def score_tokens(
    table: Table,
    templates: np.ndarray,
    trust: np.ndarray,
    beliefs: np.ndarray,
    slots: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write `scores` (float32[tokens, columns, 4]) of one string straight from the counters in `slots`.

    The contexts that all its tokens share, whose rows are the longest, are weighed once.
    """
    short_loops()
    base = scores[-1]
    for column in range(len(base)):
        store(base, column, 0)
    for f in range(len(templates)):
        if templates[f].scope == STRING:
            weigh(table.cells, table.rows[slots[f, 0]], templates, f, trust, beliefs, base)
    for i in range(len(scores)):
        for column in range(len(base)):
            store(scores[i], column, load(base, column))
        for f in range(len(templates)):
            row = table.rows[slots[f, i]]
            if row.size and templates[f].scope != STRING:
                weigh(table.cells, row, templates, f, trust, beliefs, scores[i])


@kernel(allocates=True)
def weigh_all(
    table: Table,
    slots: np.ndarray,
    templates: np.ndarray,
    trust: np.ndarray,
    columns: int,
    kept_columns: int,
    word: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's share of `score_tokens`, as (key, size, column, weight) in the order of `slots`.

    Cells that add next to nothing, or lie past `kept_columns`, are left out. So are rows with no cell left,
    except those of the template `word`. Rows are visited depth first, so that each meets its parent's
    beliefs.
    """
    rows, cells = table.rows, table.cells
    child, sibling = np.full(len(rows), -1, np.int32), np.full(len(rows), -1, np.int32)
    start, room, slot = np.empty(len(rows), np.int32), 0, -1
    for s in slots:
        start[s], room = room, room + rows[s].size
        f, parent = rows[s].key & TEMPLATE_MASK, find_slot(rows, rows[s].parent)
        if f == 0:
            slot = s
        elif rows[parent].key & TEMPLATE_MASK == templates[f].parent:
            sibling[s], child[parent] = child[parent], s

    weight, column = np.zeros((room, 4), np.float32), np.zeros(room, np.int32)
    beliefs, scores = new_beliefs(len(templates), columns), np.zeros((columns, 4), np.float32)
    pending, depth = np.empty(len(templates) + 1, np.int64), 0
    while slot >= 0 or depth:
        if slot < 0:
            depth -= 1
            slot = pending[depth]
            continue
        row = rows[slot]
        weigh(cells, row, templates, np.int64(row.key & TEMPLATE_MASK), trust, beliefs, scores)
        for i in range(row.size):
            c = column[start[slot] + i] = cells[row.start + i].column
            store(weight, start[slot] + i, load(scores, c))
            store(scores, c, 0)
        pending[depth], slot, depth = sibling[slot], child[slot], depth + 1

    key, size = np.empty(len(slots), np.uint64), np.empty(len(slots), np.int32)
    kept_rows = kept = 0
    for s in slots:
        before, floor = kept, _NEGLIGIBLE / templates[rows[s].key & TEMPLATE_MASK].smoothing
        for at in range(start[s], start[s] + rows[s].size):
            if column[at] < kept_columns and total(load(weight, at) * load(weight, at)) >= 2 * floor**2:
                store(weight, kept, load(weight, at))
                column[kept], kept = column[at], kept + 1
        if kept > before or (rows[s].key & TEMPLATE_MASK == word and rows[s].total):
            key[kept_rows], size[kept_rows], kept_rows = rows[s].key, kept - before, kept_rows + 1
    return key[:kept_rows], size[:kept_rows], column[:kept], weight[:kept]
