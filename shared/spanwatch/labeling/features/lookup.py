"""Filling a table that a perfect hash indexes."""

import numpy as np

from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel
from spanwatch.native.perfect_hash import PerfectHash, slot_of


def distinct(keys: np.ndarray) -> np.ndarray:
    """Each uint64 key once. np.unique hashes them, which takes far longer than this sort."""
    ordered = np.sort(keys)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


@kernel(allocates=True)
def slots_of(table: PerfectHash, keys: np.ndarray) -> np.ndarray:
    """int64[keys]: `slot_of` each uint64 key, in O(keys)."""
    slots = empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        slots[i] = slot_of(table, key)
    return slots
