"""A snapshot's scores: what each context adds, worked out once and then only looked up."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.compiled import kernel
from spanwatch.labeling.lanes import load, prefetch, short_loops, store
from spanwatch.labeling.table import find_slot, home_slot

SLOT = np.dtype([("key", "u8"), ("start", "u4"), ("size", "u2"), ("dense", "u2")])
_STRIDE = 4  # Cells that are listed at once, whether or not the row has that many.


class Weights(NamedTuple):
    """Rows by rising key, with their cells one row after another."""

    key: np.ndarray  # uint64[rows]
    size: np.ndarray  # int32[rows]
    column: np.ndarray  # int32[cells]
    weight: np.ndarray  # float32[cells, 4]


class Index(NamedTuple):
    """Weights laid out for lookup. A row that fills a good part of the columns is also held dense."""

    slots: (
        np.ndarray
    )  # SLOT[2 ** n]; `start` is a row of `dense` if `dense` is 1, else a cell. Free ones are empty.
    dense: np.ndarray  # float32[rows + 1, columns, 4]; row 0 is all zero
    column: np.ndarray
    weight: np.ndarray
    first_column: int  # Those before it are zero in every row.


class Gather(NamedTuple):
    """Scratch for `add_rows`."""

    found: np.ndarray  # uint32[templates, tokens]
    cells: np.ndarray  # uint32[]
    dense: np.ndarray  # uint32[]


@kernel(allocates=True)
def index_rows(weights: Weights, columns: int) -> Index:
    """No row may have more cells than `columns`."""
    size, first_column = 16, columns
    while size < 3 * len(weights.key):
        size *= 2
    for column in weights.column:
        first_column = min(first_column, column)
    longest_sparse = max(_STRIDE, (columns - first_column) // 5)
    slots, start, rows = np.zeros(size, SLOT), 0, 1
    for cells in weights.size:
        rows += cells > longest_sparse
    dense = np.zeros((rows, columns, 4), np.float32)
    for i, cells in enumerate(weights.size):
        slot = slots[find_slot(slots, weights.key[i])]
        slot.key, slot.start, slot.size, slot.dense = weights.key[i], start, cells, 0
        if cells > longest_sparse:
            rows -= 1
            slot.start, slot.size, slot.dense = rows, 0, 1
            for at in range(start, start + cells):
                store(dense[rows], weights.column[at], load(weights.weight, at))
        start += cells
    return Index(slots, dense, weights.column, weights.weight, first_column)


@kernel(allocates=True)
def new_gather(index: Index, templates: int, tokens: int) -> Gather:
    cells = np.empty(templates * (index.dense.shape[1] + _STRIDE), np.uint32)
    return Gather(np.empty((templates, tokens), np.uint32), cells, np.empty(templates + 8, np.uint32))


@kernel()
def add_rows(index: Index, keys: np.ndarray, word: int, gather: Gather, scores: np.ndarray) -> int:
    """Write `scores` (float32[tokens, columns, 4], zero before `first_column` already).

    Returns how many tokens have no row of template `word`. Row sizes can't be predicted, so a token's cells
    are first listed without branching on them, and then added in one loop.
    """
    short_loops()
    slots, found, cells, dense = index.slots, gather.found, gather.cells, gather.dense
    for f in range(len(keys)):
        for i in range(len(scores)):
            prefetch(slots, home_slot(slots, keys[f, i]))
    for f in range(len(keys)):
        for i in range(len(scores)):
            found[f, i] = slot = find_slot(slots, keys[f, i])
            prefetch(index.weight, slots[slot].start)
            prefetch(index.column, slots[slot].start)
    unseen = 0
    for i in range(len(scores)):
        row, listed, dense_rows = scores[i], np.uint64(0), np.uint64(0)
        for f in range(len(keys)):
            entry = slots[found[f, i]]
            start, size, is_dense = entry.start, entry.size, entry.dense
            for j in range(_STRIDE):
                cells[listed + np.uint64(j)] = start + j
            for j in range(_STRIDE, size):
                cells[listed + np.uint64(j)] = start + j
            dense[dense_rows] = start
            listed, dense_rows = listed + size, dense_rows + is_dense
        for j in range(4):
            dense[dense_rows + np.uint64(j)] = 0
        for j in range(0, np.int64(dense_rows) + (dense_rows == 0), 4):
            a, b, c, d = (
                index.dense[dense[j]],
                index.dense[dense[j + 1]],
                index.dense[dense[j + 2]],
                index.dense[dense[j + 3]],
            )
            kept = row if j else index.dense[0]
            for column in range(np.uint32(index.first_column), np.uint32(len(row))):
                store(
                    row,
                    column,
                    load(kept, column)
                    + (load(a, column) + load(b, column))
                    + (load(c, column) + load(d, column)),
                )
        for at in cells[:listed]:
            target = index.column[at]
            store(row, target, load(row, target) + load(index.weight, at))
        unseen += slots[found[word, i]].key == 0
    return unseen
