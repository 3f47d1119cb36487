"""Keeping the counter table under its cap, by dropping the rarest features and what was retracted."""

import numpy as np

from spanwatch.labeling.counts.counting import LAST_COPY
from spanwatch.labeling.counts.packing import pack, unpack
from spanwatch.labeling.counts.table import POOL_END, Table, find_slots, new_table, slots_by_key, templates_of
from spanwatch.labeling.features.keys import FINGERPRINTS
from spanwatch.labeling.training.state import LearnerState

_KEPT_SHARE = 0.75

# Shares of the cap, in records. Eviction spares the latest fingerprints, so that their records can be
# retracted. Under a window, older ones are refused: the next learner may be unable to follow suit.
_SPARED_FINGERPRINTS = 0.11
_RETRACTABLE = 0.1


def retractable_records(state: LearnerState) -> float:
    """How many of the latest records can be retracted."""
    if state.cells_evicted and state.options.window:
        return _RETRACTABLE * state.options.max_counters
    return np.inf


def erase_retracted(state: LearnerState) -> None:
    """Drop the spellings of words that no record holds any more. Costs O(spellings).

    The learning step has erased their features. The room that those took is freed once there is much of it.
    """
    table = state.table
    keys = np.fromiter(state.spellings, np.uint64, len(state.spellings))
    for key in keys[table.rows["total"][find_slots(table, keys)] == 0].tolist():
        del state.spellings[key]
    if table.used[POOL_END] > 8 * state.cells + 100_000:
        state.table = unpack(new_table(), pack(table, slots_by_key(table)))


def evict(state: LearnerState) -> None:
    """Drop the rarest features, and of equals the most specific, until three quarters of the cap are left."""
    table = state.table
    slots = slots_by_key(table)
    rows, template = table.rows[slots], templates_of(table, slots)

    is_spared = (template == 0) | (template > FINGERPRINTS)
    fingerprints = np.flatnonzero((template == FINGERPRINTS) & (rows["total"] > 0))
    age = state.records_learned - table.cells[LAST_COPY][rows["start"][fingerprints]].astype(float)
    is_spared[fingerprints] = age <= _SPARED_FINGERPRINTS * state.options.max_counters
    state.max_cells = max(state.options.max_counters, 2 * int(rows["size"][is_spared].sum()))

    order = np.lexsort((rows["key"].astype(np.uint32), -template, rows["total"], is_spared))
    candidates = order[: len(order) - is_spared.sum()]
    excess = state.cells - _KEPT_SHARE * state.max_cells
    dropped = candidates[: np.searchsorted(np.cumsum(rows["size"][candidates]), excess) + 1]
    dropped = _with_descendants(table, slots, dropped)

    state.cells_evicted += int(rows["size"][dropped].sum())
    is_word = template[dropped] == state.extractor.features.word_template
    for key in rows["key"][dropped[is_word]].tolist():
        state.spellings.pop(key, None)
    state.table = unpack(new_table(), pack(table, np.delete(slots, dropped)))


def _with_descendants(table: Table, slots: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """Indexes into `slots`.

    A feature needs its parent, which a retraction may have left the rarer of the two.
    """
    parents = find_slots(table, table.rows["parent"][slots])
    is_dropped = np.zeros(len(table.rows), np.bool_)
    has_erased_parent = (table.rows["parent"][slots] != 0) & (table.rows["size"][parents] == 0)
    dropped = np.union1d(dropped, np.flatnonzero(has_erased_parent))
    while len(dropped):
        is_dropped[slots[dropped]] = True
        dropped = np.flatnonzero(is_dropped[parents] & ~is_dropped[slots])
    return np.flatnonzero(is_dropped[slots])
