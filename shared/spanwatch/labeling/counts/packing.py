"""Rows of the counter table copied out into plain arrays, and back."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.table import (
    CELLS,
    POOL_END,
    ROWS,
    Table,
    claim_cell,
    claim_row,
    clear_cell,
    find_slots,
    slots_by_key,
    with_room,
)
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.native.jit import kernel, prefetch
from spanwatch.native.simd import load4, no_unrolling, store4


class PackedRows(NamedTuple):
    """Rows, and their cells one row after another."""

    key: np.ndarray  # uint64[rows]
    parent: np.ndarray  # uint64[rows]
    size: np.ndarray  # int32[rows]
    column: np.ndarray  # int32[cells]
    counts: np.ndarray  # int64[cells, ROLES]
    corrections: np.ndarray  # float32[cells, ROLES]
    squares: np.ndarray  # float32[cells]


def pack(table: Table, slots: np.ndarray) -> PackedRows:
    """A copy of the rows in `slots`."""
    return _packed(table, slots, only_changed=False)


def take_changed_cells(table: Table) -> PackedRows:
    """The changed cells, by key. From then on they count as unchanged."""
    return _packed(table, slots_by_key(table, only_changed=True), only_changed=True)


def _packed(table: Table, slots: np.ndarray, only_changed: bool) -> PackedRows:
    rows, room = len(slots), int(table.rows["size"][slots].sum())
    packed = PackedRows(  # Made here and not in the kernel, since numpy asks for huge pages.
        key=np.empty(rows, np.uint64),
        parent=np.empty(rows, np.uint64),
        size=np.empty(rows, np.int32),
        column=np.empty(room, np.int32),
        counts=np.empty((room, ROLES), np.int64),
        corrections=np.empty((room, ROLES), np.float32),
        squares=np.empty(room, np.float32),
    )
    cells = _pack(table, slots, only_changed, packed)
    return packed._replace(
        column=packed.column[:cells],
        counts=packed.counts[:cells],
        corrections=packed.corrections[:cells],
        squares=packed.squares[:cells],
    )


@kernel()
def _pack(table: Table, slots: np.ndarray, only_changed: bool, packed: PackedRows) -> int:
    """Fill `packed`, which has room for all cells of `slots` (int64), and return the cells written.

    O(cells).
    """
    no_unrolling()
    n = 0
    for i, slot in enumerate(slots):
        row, row_start = table.rows[slot], n
        prefetch(table.cells, table.rows[slots[min(i + 24, len(slots) - 1)]].start)
        for at in range(row.start, row.start + row.size):
            cell = table.cells[at]
            if only_changed:
                if not cell.changed:
                    continue
                cell.changed = table.changed[slot] = False
            packed.column[n] = cell.column
            packed.squares[n] = cell.squares
            store4(packed.corrections, n, load4(cell.correction, 0))
            for role in range(ROLES):
                packed.counts[n, role] = cell.count[role]
            n += 1
        packed.key[i], packed.parent[i], packed.size[i] = row.key, row.parent, n - row_start
    return n


def unpack(table: Table, packed: PackedRows) -> Table:
    """Write packed cells over those of `table`, as unchanged. Keys are distinct, and a row's columns rise."""
    sizes = table.rows["size"][find_slots(table, packed.key)] if table.used[ROWS] else 0
    cells = np.where(sizes, 4 * (sizes + packed.size), 2 * packed.size).sum()
    table = with_room(table, len(packed.key), int(cells))
    _unpack(table, packed)
    return table


@kernel()
def _unpack(table: Table, packed: PackedRows) -> None:
    """Needs the room that `unpack` makes.

    Costs O(cells) for new rows, and O(size) for a cell added to a row.
    """
    n = 0
    for i in range(len(packed.key)):
        slot = claim_row(table, packed.key[i], packed.parent[i])
        row = table.rows[slot]
        if row.size == 0 < packed.size[i]:  # Lay a new row out at once, in place of moving it as it grows.
            room = 1
            while room < packed.size[i]:
                room *= 2
            row.start, row.size = table.used[POOL_END], packed.size[i]
            table.used[POOL_END] += room
            table.used[CELLS] += row.size
            for j in range(row.size):
                clear_cell(table.cells[row.start + j], packed.column[n + j])
        for _ in range(packed.size[i]):
            cell = table.cells[claim_cell(table, slot, packed.column[n])]
            for role in range(ROLES):
                row.total += packed.counts[n, role] - np.int64(cell.count[role])
                cell.count[role] = packed.counts[n, role]
                cell.correction[role] = packed.corrections[n, role]
            cell.squares = packed.squares[n]
            cell.changed = False
            n += 1
        table.changed[slot] = False
