"""A snapshot's feature scores, laid out for lookup behind a perfect hash.

They are quantized to 16-bit multiples of one unit, which is so chosen that no token's sum can overflow.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.backoff import FeatureScores
from spanwatch.labeling.features.keys import TEMPLATE_MASK
from spanwatch.labeling.structure.graph import NESTINGS
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.native.allocation import zeros
from spanwatch.native.jit import kernel, prefetch
from spanwatch.native.memory import aligned_zeros
from spanwatch.native.perfect_hash import PerfectHash, build_perfect_hash, slot_of
from spanwatch.native.simd import load4, maximum, reduce_max

# Two cells of a row, in half a cache line. Most rows have no more.
SLOT = np.dtype(
    [
        ("key", "u8"),
        ("scores", "i2", (2, ROLES)),
        ("column", "u2", 2),
        ("more", "i4"),  # The slot with the row's next two cells, or minus its row of `dense`, or 0.
    ]
)
_MAX_SUM = 32_700  # In units. Leaves room for rounding.
_DENSE_SHARE = 8  # A row with cells in more than one of so many columns is held dense.


class ScoreIndex(NamedTuple):
    """Its columns are counted from `first_column`; those before are all zero."""

    hash: PerfectHash
    slots: np.ndarray  # SLOT[]; those of the hash, then the overflow slots, then an empty one
    dense: np.ndarray  # int16[dense rows + 1, columns padded to a multiple of 4, ROLES]
    first_column: int
    unit: np.float32  # In nats.


def index_scores(rows: FeatureScores, columns: int) -> ScoreIndex:
    """No row may have more cells than `columns`."""
    table = build_perfect_hash(rows.key)
    first_column = int(rows.column.min(initial=NESTINGS))
    width = (columns - first_column + 3) // 4 * 4
    is_dense = rows.size > max(2, width // _DENSE_SHARE)
    overflow = int((np.maximum(rows.size[~is_dense] - 1, 0) // 2).sum())
    index = ScoreIndex(
        hash=table,
        slots=aligned_zeros(int(table.size) + overflow + 1, SLOT),
        dense=aligned_zeros((1 + int(is_dense.sum())) * width * ROLES, np.int16).reshape(-1, width, ROLES),
        first_column=first_column,
        unit=np.float32(max(_largest_sum(rows), 1.0) / _MAX_SUM),
    )
    _fill(index, rows, is_dense)
    return index


@kernel(allocates=True)
def _largest_sum(rows: FeatureScores) -> float:
    """A bound on a token's score, since it takes one row of each feature template. Costs O(cells)."""
    peaks = zeros(int(TEMPLATE_MASK) + 1, np.float32)
    at = 0
    for i in range(len(rows.key)):
        f = rows.key[i] & TEMPLATE_MASK
        for _ in range(rows.size[i]):
            scores = load4(rows.scores, at)
            peaks[f] = maximum(peaks[f], reduce_max(maximum(scores, scores * -1)))
            at += 1
    bound = np.float32(0)
    for peak in peaks:
        bound += peak
    return float(bound)


@kernel()
def _fill(index: ScoreIndex, rows: FeatureScores, is_dense: np.ndarray) -> None:
    """Write the rows into the zeroed arrays that `index_scores` has sized. Costs O(cells)."""
    slots = index.slots
    next_overflow = np.int64(index.hash.size)
    dense_row = at = 0
    for i in range(len(rows.key)):
        prefetch(slots, slot_of(index.hash, rows.key[min(i + 16, len(rows.key) - 1)]))
        slot = slots[slot_of(index.hash, rows.key[i])]
        slot.key = rows.key[i]
        if is_dense[i]:
            dense_row += 1
            slot.more = -dense_row
        for cell in range(rows.size[i]):
            column = rows.column[at] - index.first_column
            if is_dense[i]:
                target = index.dense[dense_row, column]
            else:
                if cell and cell % 2 == 0:
                    slot.more = next_overflow
                    slot = slots[next_overflow]
                    next_overflow += 1
                slot.column[cell % 2] = column
                target = slot.scores[cell % 2]
            for role in range(ROLES):
                target[role] = np.rint(rows.scores[at, role] / index.unit)
            at += 1
