"""Reading back what was counted for each value of a token attribute."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.packing import pack
from spanwatch.labeling.counts.table import Table, find_slot
from spanwatch.labeling.features.keys import bias_key, child_key
from spanwatch.labeling.structure.graph import OUTSIDE
from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel


class ValueCounts(NamedTuple):
    """How many tokens with a value were taught under a label column. Pairs with none are left out."""

    value: np.ndarray  # int64[pairs], rising
    column: np.ndarray  # int32[pairs]; OUTSIDE or later
    tokens: np.ndarray  # int64[pairs]


def counts_by_value(table: Table, template: int, values: int) -> ValueCounts:
    """For the values 1 to `values` of a feature template whose parent is the bias."""
    slots = _slots_by_value(table, template, values)
    found = np.flatnonzero(slots >= 0)
    rows = pack(table, slots[found])
    tokens = rows.counts.sum(1)
    kept = (tokens > 0) & (rows.column >= OUTSIDE)
    return ValueCounts(np.repeat(found + 1, rows.size)[kept], rows.column[kept], tokens[kept])


@kernel(allocates=True)
def _slots_by_value(table: Table, template: int, values: int) -> np.ndarray:
    """int64[values]: the slot of the row of each value from 1 on, or -1. Costs O(values)."""
    slots = empty(values, np.int64)
    for i in range(values):
        slot = find_slot(table.rows, child_key(bias_key(), template, np.uint64(i + 1)))
        slots[i] = slot if table.rows[slot].key else -1
    return slots
