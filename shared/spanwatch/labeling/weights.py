"""A snapshot's scores: what each context adds, worked out once and then only looked up."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.compiled import kernel
from spanwatch.labeling.lanes import load, store
from spanwatch.labeling.table import find_slot

SLOT = np.dtype([("key", "u8"), ("start", "u4"), ("stop", "u4")])


class Weights(NamedTuple):
    """Rows by rising key, with their cells one row after another."""

    key: np.ndarray  # uint64[rows]
    size: np.ndarray  # int32[rows]
    column: np.ndarray  # int32[cells]
    weight: np.ndarray  # float32[cells, 4]


@kernel(allocates=True)
def index_rows(weights: Weights) -> np.ndarray:
    """A hash table, SLOT[2 ** n], of where each row's cells are. A free slot reads as an empty row."""
    size = 16
    while size < 3 * len(weights.key):
        size *= 2
    slots, start = np.zeros(size, SLOT), 0
    for i in range(len(weights.key)):
        slot = slots[find_slot(slots, weights.key[i])]
        slot.key, slot.start, slot.stop = weights.key[i], start, start + weights.size[i]
        start += weights.size[i]
    return slots


@kernel()
def add_rows(
    slots: np.ndarray,
    column: np.ndarray,
    weight: np.ndarray,
    keys: np.ndarray,
    word: int,
    found: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Write `scores` (float32[tokens, columns, 4]). Returns how many tokens have no row of template `word`."""
    unseen = 0
    for f in range(len(keys)):
        for i in range(len(scores)):
            found[f, i] = find_slot(slots, keys[f, i])
    for i in range(len(scores)):
        row = scores[i]
        for c in range(len(row)):
            store(row[c], 0)
        for f in range(len(keys)):
            slot = slots[found[f, i]]
            for at in range(slot.start, slot.stop):
                c = np.uint32(column[at])
                store(row[c], load(row[c]) + load(weight[at]))
        unseen += slots[found[word, i]].key == 0
    return unseen
