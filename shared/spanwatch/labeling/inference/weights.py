"""A snapshot's scores: what each context adds, worked out once and then only looked up.

They are held as 16-bit multiples of one unit, which is so chosen that no token's sum can overflow.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.table import TEMPLATE_MASK
from spanwatch.labeling.structure.graph import NESTINGS
from spanwatch.native.jit import kernel, prefetch
from spanwatch.native.memory import aligned_zeros
from spanwatch.native.perfect_hash import Places, find_places, place_of
from spanwatch.native.simd import larger, largest, load

SLOT = np.dtype(
    [
        ("key", "u8"),
        ("weight", "i2", (2, 4)),
        ("column", "u2", 2),
        ("more", "i4"),  # The slot with the row's next two cells, or minus its row of `dense`, or 0.
    ]
)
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
    slots: np.ndarray  # SLOT[]; a row begins in its key's place, and goes on past them all; the last is empty
    dense: np.ndarray  # int16[rows + 1, columns padded to a multiple of 4, 4]
    first_column: int
    unit: np.float32  # In nats.


def index_rows(weights: Weights, columns: int) -> Index:
    """No row may have more cells than `columns`."""
    places, first_column = find_places(weights.key), int(weights.column.min(initial=NESTINGS))
    width = (columns - first_column + 3) // 4 * 4
    is_dense = weights.size > max(2, width // _DENSE_SHARE)
    further = int((np.maximum(weights.size[~is_dense] - 1, 0) // 2).sum())
    dense = aligned_zeros((1 + int(is_dense.sum())) * width * 4, np.int16).reshape(-1, width, 4)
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
