"""A snapshot's scores: what each context adds, worked out once and then only looked up.

They are held as 16-bit multiples of one unit, which is so chosen that no token's sum can overflow.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.jit import Record, kernel, prefetch
from spanwatch.labeling.graph import NESTINGS
from spanwatch.labeling.places import Places, find_places, place_of
from spanwatch.labeling.table import TEMPLATE_MASK
from spanwatch.labeling.vectors import (
    aligned_zeros,
    either,
    floats,
    larger,
    largest,
    load,
    load16,
    short_loops,
    store,
    store16,
)

SLOT = np.dtype(
    [
        ("key", "u8"),
        ("weight", "i2", (2, 4)),
        ("column", "u2", 2),
        ("more", "i4"),  # The slot with the row's next two cells, or minus its row of `dense`, or 0.
    ]
)
_VISIT = np.dtype([("target", "u4"), ("source", "u4")])  # A token's first cell in `sums`, and what to add.
_LARGEST_SUM = 32_700  # In units. Leaves room for rounding.
_DENSE_SHARE = 8  # A row with cells in more than one of so many columns is held dense.


class Weights(NamedTuple):
    """Rows by rising key, with their cells one row after another."""

    key: np.ndarray  # uint64[rows]
    size: np.ndarray  # int32[rows]
    column: np.ndarray  # int32[cells]
    weight: np.ndarray  # float32[cells, 4]


class Index(NamedTuple):
    """Weights laid out for lookup. Its columns are counted from `first_column`; those before are all zero."""

    places: Places
    slots: (
        np.ndarray
    )  # SLOT[]; a row begins in its key's place, and goes on after all places. The last is empty.
    dense: np.ndarray  # int16[rows + 1, columns padded to a multiple of 4, 4]
    first_column: int
    unit: np.float32  # In nats.


class Block(NamedTuple):
    """Tokens that are scored at once."""

    keys: np.ndarray  # uint64[templates, tokens]
    scores: np.ndarray  # float32[tokens, at least the columns, 4]
    sums: np.ndarray  # int16[tokens, as `dense`]; zero between calls
    rest: np.ndarray  # _VISIT[]
    dense: np.ndarray  # _VISIT[]


def index_rows(weights: Weights, columns: int) -> Index:
    """No row may have more cells than `columns`."""
    places, first_column = find_places(weights.key), int(weights.column.min(initial=NESTINGS))
    width = (columns - first_column + 3) // 4 * 4
    is_dense = weights.size > max(2, width // _DENSE_SHARE)
    further = int((np.maximum(weights.size[~is_dense] - 1, 0) // 2).sum())
    dense = aligned_zeros((1 + int(is_dense.sum())) * width * 4, np.dtype(np.int16)).reshape(-1, width, 4)
    unit = np.float32(max(_largest_sum(weights), 1.0) / _LARGEST_SUM)
    index = Index(places, aligned_zeros(int(places.size) + further + 1, SLOT), dense, first_column, unit)
    _fill(index, weights, is_dense)
    return index


@kernel(allocates=True)
def _largest_sum(weights: Weights) -> float:
    """A bound on a token's score, since it takes one row of each template."""
    peaks, at = np.zeros(int(TEMPLATE_MASK) + 1, np.float32), 0
    for i in range(len(weights.key)):
        f = weights.key[i] & TEMPLATE_MASK
        for _ in range(weights.size[i]):
            lanes, at = load(weights.weight, at), at + 1
            peaks[f] = larger(peaks[f], largest(larger(lanes, lanes * -1)))
    bound = np.float32(0)
    for peak in peaks:
        bound += peak
    return float(bound)


@kernel()
def _fill(index: Index, weights: Weights, is_dense: np.ndarray) -> None:
    slots, free, rows, at = index.slots, np.int64(index.places.size), 0, 0
    for i in range(len(weights.key)):
        prefetch(slots, place_of(index.places, weights.key[min(i + 16, len(weights.key) - 1)]))
        slot, rows = slots[place_of(index.places, weights.key[i])], rows + is_dense[i]
        slot.key, slot.more = weights.key[i], -rows if is_dense[i] else 0
        for cell in range(weights.size[i]):
            column = weights.column[at] - index.first_column
            if is_dense[i]:
                lanes = index.dense[rows, column]
            else:
                if cell and cell % 2 == 0:
                    slot.more, slot, free = free, slots[free], free + 1
                slot.column[cell % 2], lanes = column, slot.weight[cell % 2]
            for lane in range(4):
                lanes[lane] = np.rint(weights.weight[at, lane] / index.unit)
            at += 1


@kernel(allocates=True)
def new_block(index: Index, templates: int, tokens: int) -> Block:
    width = index.dense.shape[1]
    return Block(
        np.empty((templates, tokens), np.uint64),
        np.zeros((tokens, index.first_column + width, 4), np.float32),
        np.zeros((tokens, width, 4), np.int16),
        np.empty(templates * tokens, _VISIT),
        np.empty(templates * tokens, _VISIT),
    )


@kernel()
def add_rows(index: Index, block: Block, tokens: int, word: int) -> int:
    """Write the scores of a block's first tokens from their keys. The empty context adds nothing.

    Returns how many have no row of template `word`. Whether a row is there, and how long it is, can't be
    predicted, so no branch depends on either: what is left to add goes on a list.
    """
    short_loops()
    slots, sums, rest, dense = index.slots, block.sums, block.rest, block.dense
    width, nothing, unseen = sums.shape[1], np.uint32(len(slots) - 1), 0
    listed = dense_rows = np.uint64(0)
    for f in range(1, len(block.keys)):
        keys, found = block.keys[f], dense
        for i in range(tokens):
            found[i].source = place = place_of(index.places, keys[i])
            prefetch(slots, place)
        for i in range(tokens):
            place = found[i].source
            listed = _add(
                slots[either(slots[place].key == keys[i], place, nothing)], sums, i * width, rest, listed
            )
        for i in range(tokens if f == word else 0):
            unseen += slots[found[i].source].key != keys[i]
    while listed:
        sparse_rows = np.uint64(0)
        for i in range(listed):
            target, more = rest[i].target, np.int32(rest[i].source)
            rest[sparse_rows].target, rest[sparse_rows].source = target, more
            dense[dense_rows].target, dense[dense_rows].source = target, -more
            sparse_rows, dense_rows = sparse_rows + np.uint64(more > 0), dense_rows + np.uint64(more < 0)
        listed = np.uint64(0)
        for i in range(sparse_rows):
            listed = _add(slots[rest[i].source], sums, np.int64(rest[i].target), rest, listed)
    for i in range(np.int64(dense_rows)):
        target, row = np.int64(dense[i].target) >> 2, index.dense[dense[i].source]
        coming = index.dense[dense[np.minimum(i + 6, np.int64(dense_rows) - 1)].source]
        for group in range(width >> 2):
            prefetch(coming, 4 * group)
            store16(sums, target + group, load16(sums, target + group) + load16(row, group))
    for i in range(tokens):
        own, row = sums[i], block.scores[i, index.first_column :]
        for group in range(width >> 2):
            store16(row, group, floats(load16(own, group)) * index.unit)
            store16(own, group, 0)
    return unseen


@kernel(inline=True)
def _add(slot: Record, sums: np.ndarray, target: int, rest: np.ndarray, listed: np.uint64) -> np.uint64:
    """Add a slot's two cells, and list the rest of its row, if there is more."""
    more, a, b = slot.more, target + slot.column[0], target + slot.column[1]
    left, right = load(sums, a) + load(slot.weight, 0), load(sums, b) + load(slot.weight, 1)
    store(sums, b, right)  # First, because a cell that is not in use may name the same column as the other.
    store(sums, a, left)
    rest[listed].target, rest[listed].source = target, more
    return listed + np.uint64(more != 0)
