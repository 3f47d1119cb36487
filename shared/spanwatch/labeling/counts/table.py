"""The counter table: a hash table from a feature's key to a short row of cells, sorted by column.

Rows are found by linear probing. Cells sit in one pool; a row has room for the next power of two of its size,
and moves to the end of the pool when it outgrows that. Kernels never grow the arrays: before one adds rows or
cells, its caller checks `has_room`, or calls `with_room`.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.features.keys import TEMPLATE_MASK
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.native.allocation import empty
from spanwatch.native.jit import Record, kernel, prefetch
from spanwatch.native.memory import aligned_zeros
from spanwatch.native.simd import no_unrolling

ROW = np.dtype(
    [
        ("key", "u8"),  # 0 in a free slot, which reads as an empty row.
        ("parent", "u8"),  # The key of the feature that it backs off to.
        ("total", "i8"),  # Of all its cells' counts.
        ("start", "i4"),  # Its first cell in the pool.
        ("size", "i4"),
    ]
)
CELL = np.dtype(
    {
        "names": [
            "count",  # By role. Whole numbers, exact up to 2 ** 53.
            "correction",  # By role.
            "squares",  # AdaGrad's sum of the correction's squared gradients.
            "column",
            "changed",  # Since the table's changes were last stored.
        ],
        "formats": [("f8", ROLES), ("f4", ROLES), "f4", "i4", "?"],
        "itemsize": 64,  # A cache line.
    }
)
ROWS, CELLS, POOL_END = range(3)


class Table(NamedTuple):
    rows: np.ndarray  # ROW[2 ** n], at most two thirds full
    changed: np.ndarray  # bool[2 ** n]; whether the row may hold a changed cell
    cells: np.ndarray  # CELL[pool]
    used: np.ndarray  # int64[3], indexed by ROWS, CELLS and POOL_END


class FeatureBlock(NamedTuple):
    """The features of some tokens in a row of one record."""

    start: int  # The first token's position in its record.
    size: int
    keys: np.ndarray  # uint64[templates, at least `size`]
    slots: np.ndarray  # uint32, the same shape; where `find_rows` found the keys. Stale once rows are added.


def new_table() -> Table:
    return Table(np.zeros(1024, ROW), np.zeros(1024, np.bool_), np.zeros(1024, CELL), np.zeros(3, np.int64))


@kernel(inline=True)
def _home_slot(rows: np.ndarray, key: np.uint64) -> np.uint32:
    """Where the search for a key starts. Slots follow the order of keys."""
    return np.uint32(((key >> np.uint64(32)) * np.uint64(len(rows))) >> np.uint64(32))


@kernel(inline=True)
def find_slot(rows: np.ndarray, key: np.uint64) -> np.uint32:
    """The slot that holds `key`, or the free one where it belongs."""
    slot = _home_slot(rows, key)
    while min(rows[slot].key, rows[slot].key ^ key):  # Neither free nor `key`, in one branch.
        slot = np.uint32((slot + 1) & (len(rows) - 1))
    return slot


@kernel(inline=True)
def find_row(table: Table, key: np.uint64) -> Record:
    """The row of `key`, or an empty one."""
    return table.rows[find_slot(table.rows, key)]


@kernel()
def find_rows(table: Table, block: FeatureBlock) -> None:
    """Write `block.slots` from its keys, and prefetch their rows and first cells. O(templates * size)."""
    no_unrolling()
    keys = block.keys
    for f in range(len(keys)):
        for i in range(block.size):
            prefetch(table.rows, _home_slot(table.rows, keys[f, i]))
    for f in range(len(keys)):
        for i in range(block.size):
            block.slots[f, i] = slot = find_slot(table.rows, keys[f, i])
            prefetch(table.changed, slot)
            prefetch(table.cells, table.rows[slot].start)
            prefetch(table.cells, table.rows[slot].start + 1)


@kernel(allocates=True)
def find_slots(table: Table, keys: np.ndarray) -> np.ndarray:
    """int64[keys]: `find_slot` of each uint64 key, in O(keys)."""
    slots = empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        slots[i] = find_slot(table.rows, key)
    return slots


@kernel(inline=True)
def prefetch_ahead(table: Table, block: FeatureBlock, i: int) -> None:
    """Prefetch, for the tokens after `i`, what a long record has pushed out of the processor's cache."""
    if i + 4 < block.size:
        for f in range(len(block.slots)):
            prefetch(table.rows, block.slots[f, np.uint64(i + 4)])
            row = table.rows[block.slots[f, np.uint64(i + 2)]]
            prefetch(table.cells, row.start)
            prefetch(table.cells, row.start + 1)


@kernel(inline=True)
def find_cell(cells: np.ndarray, row: Record, column: int) -> int:
    """The first cell of a row whose column is at least `column`, or the row's end.

    A binary search that does arithmetic on its comparisons, whose outcomes a processor can't predict.
    """
    start, size = np.int64(row.start), np.int64(row.size)
    while size > 2:
        half = size >> 1
        is_later = cells[np.uint32(start + half)].column < column
        start += is_later * (half + 1)
        size = (size - is_later) >> 1
    left, right = cells[np.uint32(start)].column, cells[np.uint32(start + (size > 1))].column
    return start + ((size > 0) & (left < column)) + ((size > 1) & (right < column))


@kernel(inline=True)
def is_cell_of(cells: np.ndarray, row: Record, at: int, column: int) -> bool:
    """Whether what `find_cell` gave is the cell that was asked for."""
    return at != row.start + row.size and cells[at].column == column


@kernel(inline=True)
def claim_row(table: Table, key: np.uint64, parent: np.uint64) -> int:
    """The slot of a row, which is made if need be and flagged as changed. Needs room for one row."""
    slot = find_slot(table.rows, key)
    if table.rows[slot].key == 0:
        table.rows[slot].key, table.rows[slot].parent = key, parent
        table.used[ROWS] += 1
    table.changed[slot] = True
    return slot


@kernel(inline=True)
def claim_cell(table: Table, slot: int, column: int) -> np.uint32:
    """The index of a cell, which is made if need be and flagged as changed.

    Needs room in the pool for twice the row's size, or for one cell if the row is empty.
    """
    row = table.rows[slot]
    at = np.uint32(find_cell(table.cells, row, column))
    if not is_cell_of(table.cells, row, at, column):
        at = np.uint32(_insert_cell(table.cells, table.used, row, np.int64(at), np.int64(column)))
    table.cells[at].changed = True
    return at


@kernel(inline=True)
def clear_cell(cell: Record, column: int) -> None:
    """Make it an empty cell of this column."""
    for role in range(ROLES):
        cell.count[role] = 0
        cell.correction[role] = 0
    cell.squares = 0
    cell.column = column


@kernel(inline=True)
def erase_if_uncounted(table: Table, slot: int) -> None:
    """Drop the cells of a row that counts nothing. Its key is then neither stored nor put in a snapshot."""
    row = table.rows[slot]
    if row.total == 0:
        table.used[CELLS] -= row.size
        row.size = 0


@kernel()
def _insert_cell(cells: np.ndarray, used: np.ndarray, row: Record, at: int, column: int) -> int:
    """Insert an empty cell before cell `at` of a row, and return its index. Costs O(row.size)."""
    start, size = row.start, row.size
    if size & (size - 1) == 0:  # The row is full, so it moves.
        row.start = used[POOL_END]
        used[POOL_END] += max(2 * size, 1)
        for i in range(size):
            cells[row.start + i] = cells[start + i]
    at += row.start - start
    for i in range(row.start + size, at, -1):
        cells[i] = cells[i - 1]
    clear_cell(cells[at], column)
    row.size += 1
    used[CELLS] += 1
    return at


@kernel(inline=True)
def pool_needed(table: Table, rows: int, columns: int, new_cells: int) -> int:
    """A bound on the pool that so many rows take to grow, each up to so many columns, by `new_cells` in all.

    A row moves each time that it doubles, so its moves add up to less than four times its final size. The
    final sizes add up to at most `rows * columns`, and to at most all the cells that there will be.
    """
    return 4 * min(rows * columns, table.used[CELLS] + new_cells)


@kernel(inline=True)
def has_room(table: Table, rows: int, cells: int) -> bool:
    """Whether so many more rows and cells fit, with the hash table at most two thirds full."""
    has_slots = 3 * (table.used[ROWS] + rows) // 2 <= len(table.rows)
    return has_slots and table.used[POOL_END] + cells <= len(table.cells)


def with_room(table: Table, rows: int, cells: int) -> Table:
    """The same counters, in arrays that can take so many more rows and pool cells."""
    slots = 1 << int(3 * (table.used[ROWS] + rows) // 2 - 1).bit_length()
    if slots > len(table.rows):
        old, table = table, table._replace(rows=aligned_zeros(slots, ROW), changed=np.zeros(slots, np.bool_))
        _move_rows(old, table)
    used = table.used[POOL_END]
    if used + cells > len(table.cells):
        pool = aligned_zeros(8 * used + cells, CELL)  # What is not yet in use takes no memory.
        pool[:used].view(np.uint8)[:] = table.cells[:used].view(np.uint8)
        table = table._replace(cells=pool)
    return table


@kernel()
def _move_rows(old: Table, new: Table) -> None:
    """Rehash all rows into `new`, whose slots are free and no fewer. Costs O(old slots)."""
    for at in range(len(old.rows)):
        if old.rows[at].key:
            slot = find_slot(new.rows, old.rows[at].key)
            new.rows[slot] = old.rows[at]
            new.changed[slot] = old.changed[at]


def slots_by_key(table: Table, only_changed: bool = False) -> np.ndarray:
    """The slots of rows that have cells, in an order that does not depend on the table's history."""
    slots = np.flatnonzero(table.changed if only_changed else table.rows["size"] > 0)
    return slots[np.argsort(table.rows["key"][slots], kind="stable")]  # Nearly sorted, so nearly linear.


def templates_of(table: Table, slots: np.ndarray) -> np.ndarray:
    """int64[slots]: the template of each slot's row."""
    return (table.rows["key"][slots] & TEMPLATE_MASK).astype(np.int64)
