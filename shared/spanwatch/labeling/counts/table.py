"""The counters: a hash table from a context's key to a short row of cells, sorted by column.

The low bits of a key name its template. Cells sit in one pool; a row has room for the next power of two
of its size, and moves to the end of the pool when it outgrows that.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.native.jit import Record, kernel, prefetch
from spanwatch.native.memory import aligned_zeros
from spanwatch.native.simd import load, short_loops, store

TEMPLATE_MASK = np.uint64(63)
ROW = np.dtype([("key", "u8"), ("parent", "u8"), ("total", "i8"), ("start", "i4"), ("size", "i4")])
CELL = np.dtype(
    {
        "names": ["count", "weight", "squares", "column", "changed"],
        "formats": [("f8", 4), ("f4", 4), "f4", "i4", "?"],
        "itemsize": 64,  # A cache line. Counts are whole numbers, exact up to 2 ** 53.
    }
)
ROWS, CELLS, POOL_END = range(3)
_PRIME = np.uint64(0x9E3779B97F4A7C15)


class Table(NamedTuple):
    rows: np.ndarray  # ROW[2 ** n], at most two thirds full; key 0 marks a free slot
    changed: np.ndarray  # bool[2 ** n]; whether the row may hold a changed cell
    cells: np.ndarray  # CELL[pool]
    used: np.ndarray  # int64[3], indexed by ROWS, CELLS and POOL_END


class Packed(NamedTuple):
    """Rows and their cells with no gaps, as they are stored."""

    key: np.ndarray  # uint64[rows]
    parent: np.ndarray  # uint64[rows]
    size: np.ndarray  # int32[rows]
    column: np.ndarray  # int32[cells]
    counts: np.ndarray  # int64[cells, 4]
    weight: np.ndarray  # float32[cells, 4]
    squares: np.ndarray  # float32[cells]


def new_table() -> Table:
    return Table(np.zeros(1024, ROW), np.zeros(1024, np.bool_), np.zeros(1024, CELL), np.zeros(3, np.int64))


@kernel(inline=True)
def child_key(parent: np.uint64, template: int, value: np.uint64) -> np.uint64:
    """The key of the context `parent` narrowed by one more fact. Never 0."""
    key = (parent + np.uint64(value) + (np.uint64(template) << np.uint64(40))) * _PRIME
    return (key ^ (key >> np.uint64(32))) & ~TEMPLATE_MASK | np.uint64(64) | np.uint64(template)


@kernel(inline=True)
def home_slot(rows: np.ndarray, key: np.uint64) -> np.uint32:
    """Where the search for a key starts. Slots follow the order of keys."""
    return np.uint32(((key >> np.uint64(32)) * np.uint64(len(rows))) >> np.uint64(32))


@kernel(inline=True)
def find_slot(rows: np.ndarray, key: np.uint64) -> np.uint32:
    """The slot that holds `key`, or the free one where it belongs."""
    slot = home_slot(rows, key)
    while min(rows[slot].key, rows[slot].key ^ key):  # One branch, which is the same for hits and misses.
        slot = np.uint32((slot + 1) & (len(rows) - 1))
    return slot


@kernel()
def find_rows(table: Table, keys: np.ndarray, count: int, slots: np.ndarray) -> None:
    """Write the slots of `keys[:, :count]`, and have the processor fetch their rows and first cells."""
    short_loops()
    for f in range(len(keys)):
        for i in range(count):
            prefetch(table.rows, home_slot(table.rows, keys[f, i]))
    for f in range(len(keys)):
        for i in range(count):
            slots[f, i] = slot = find_slot(table.rows, keys[f, i])
            prefetch(table.changed, slot)
            prefetch(table.cells, table.rows[slot].start)
            prefetch(table.cells, table.rows[slot].start + 1)


@kernel(inline=True)
def fetch_ahead(table: Table, slots: np.ndarray, i: int, count: int) -> None:
    """Have the processor fetch, for the tokens after `i`, what a long record has pushed out of its cache."""
    for f in range(len(slots) if i + 4 < count else 0):
        prefetch(table.rows, slots[f, np.uint64(i + 4)])
        row = table.rows[slots[f, np.uint64(i + 2)]]
        prefetch(table.cells, row.start)
        prefetch(table.cells, row.start + 1)


@kernel(inline=True)
def find_cell(cells: np.ndarray, start: int, size: int, column: int) -> int:
    """The first cell of a row whose column is at least `column`, or the row's end."""
    while size > 2:
        half = size >> 1
        later = cells[np.uint32(start + half)].column < column
        start, size = start + later * (half + 1), (size - later) >> 1
    left, right = cells[np.uint32(start)].column, cells[np.uint32(start + (size > 1))].column
    # No branch for a short row.
    return start + ((size > 0) & (left < column)) + ((size > 1) & (right < column))


@kernel(inline=True)
def claim_row(table: Table, key: np.uint64, parent: np.uint64) -> int:
    """The slot of a row, which is made if need be and marked as changed. The caller has made room."""
    slot = find_slot(table.rows, key)
    if table.rows[slot].key == 0:
        table.rows[slot].key, table.rows[slot].parent = key, parent
        table.used[ROWS] += 1
    table.changed[slot] = True
    return slot


@kernel(inline=True)
def _clear(cell: Record, column: int) -> None:
    for lane in range(4):
        cell.count[lane], cell.weight[lane] = 0, 0
    cell.squares, cell.column = 0, column


@kernel()
def _insert_cell(cells: np.ndarray, used: np.ndarray, row: Record, at: int, column: int) -> int:
    start, size = row.start, row.size
    if size & (size - 1) == 0:
        row.start = used[POOL_END]
        used[POOL_END] += max(2 * size, 1)
        for i in range(size):
            cells[row.start + i] = cells[start + i]
    at += row.start - start
    for i in range(row.start + size, at, -1):
        cells[i] = cells[i - 1]
    _clear(cells[at], column)
    row.size += 1
    used[CELLS] += 1
    return at


@kernel(inline=True)
def claim_cell(table: Table, slot: int, column: int) -> np.uint32:
    """The index of a cell, which is made if need be and marked as changed. The caller has made room."""
    row = table.rows[slot]
    at = np.uint32(find_cell(table.cells, row.start, row.size, column))
    if at == row.start + row.size or table.cells[at].column != column:
        at = np.uint32(_insert_cell(table.cells, table.used, row, np.int64(at), np.int64(column)))
    table.cells[at].changed = True
    return at


@kernel(inline=True)
def has_room(table: Table, rows: int, cells: int) -> bool:
    has_slots = 3 * (table.used[ROWS] + rows) // 2 <= len(table.rows)
    return has_slots and table.used[POOL_END] + cells <= len(table.cells)


def with_room(table: Table, rows: int, cells: int) -> Table:
    """The same counters, in arrays that can take so many more rows and pool cells."""
    slots, used = 1 << int(3 * (table.used[ROWS] + rows) // 2 - 1).bit_length(), table.used[POOL_END]
    if slots > len(table.rows):
        old, table = table, table._replace(rows=aligned_zeros(slots, ROW), changed=np.zeros(slots, np.bool_))
        _move_rows(old, table)
    if used + cells > len(table.cells):
        pool = aligned_zeros(8 * used + cells, CELL)  # What is not yet in use takes no memory.
        pool[:used].view(np.uint8)[:] = table.cells[:used].view(np.uint8)
        table = table._replace(cells=pool)
    return table


@kernel()
def _move_rows(old: Table, new: Table) -> None:
    for at in range(len(old.rows)):
        if old.rows[at].key:
            slot = find_slot(new.rows, old.rows[at].key)
            new.rows[slot], new.changed[slot] = old.rows[at], old.changed[at]


def pack(table: Table, slots: np.ndarray, only_changed: bool) -> Packed:
    """Copy out the given rows: whole, or only their changed cells, which then count as unchanged."""
    rows, room = len(slots), int(table.rows["size"][slots].sum())
    packed = Packed(  # Made here and not in the kernel, since numpy asks for huge pages.
        np.empty(rows, np.uint64),
        np.empty(rows, np.uint64),
        np.empty(rows, np.int32),
        np.empty(room, np.int32),
        np.empty((room, 4), np.int64),
        np.empty((room, 4), np.float32),
        np.empty(room, np.float32),
    )
    cells = _pack(table, slots, only_changed, packed)
    return Packed._make([*packed[:3], *(part[:cells] for part in packed[3:])])


@kernel()
def _pack(table: Table, slots: np.ndarray, only_changed: bool, packed: Packed) -> int:
    short_loops()
    n = 0
    for i, slot in enumerate(slots):
        row, before = table.rows[slot], n
        prefetch(table.cells, table.rows[slots[min(i + 24, len(slots) - 1)]].start)
        for at in range(row.start, row.start + row.size):
            cell = table.cells[at]
            if only_changed:
                if not cell.changed:
                    continue
                cell.changed = table.changed[slot] = False
            packed.column[n], packed.squares[n] = cell.column, cell.squares
            store(packed.weight, n, load(cell.weight, 0))
            for lane in range(4):
                packed.counts[n, lane] = cell.count[lane]
            n += 1
        packed.key[i], packed.parent[i], packed.size[i] = row.key, row.parent, n - before
    return n


def unpack(table: Table, packed: Packed) -> Table:
    """Write packed cells over those of `table`, as unchanged. Keys are distinct, and a row's columns rise."""
    sizes = table.rows["size"][find_slots(table, packed.key)] if table.used[ROWS] else 0
    table = with_room(
        table, len(packed.key), int(np.where(sizes, 4 * (sizes + packed.size), 2 * packed.size).sum())
    )
    _unpack(table, packed)
    return table


@kernel()
def _unpack(table: Table, packed: Packed) -> None:
    n = 0
    for i in range(len(packed.key)):
        slot = claim_row(table, packed.key[i], packed.parent[i])
        row, room = table.rows[slot], 1
        if row.size == 0 < packed.size[i]:  # Lay a new row out at once, in place of moving it as it grows.
            while room < packed.size[i]:
                room *= 2
            row.start, row.size = table.used[POOL_END], packed.size[i]
            table.used[POOL_END] += room
            table.used[CELLS] += row.size
            for j in range(row.size):
                _clear(table.cells[row.start + j], packed.column[n + j])
        for _ in range(packed.size[i]):
            cell = table.cells[claim_cell(table, slot, packed.column[n])]
            for lane in range(4):
                table.rows[slot].total += packed.counts[n, lane] - np.int64(cell.count[lane])
                cell.count[lane], cell.weight[lane] = packed.counts[n, lane], packed.weight[n, lane]
            cell.squares, cell.changed = packed.squares[n], False
            n += 1
        table.changed[slot] = False


@kernel(allocates=True)
def find_slots(table: Table, keys: np.ndarray) -> np.ndarray:
    """Each key's slot. A missing key gets a free slot, which reads as an empty row."""
    slots = np.empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        slots[i] = find_slot(table.rows, key)
    return slots


def slots_by_key(table: Table, only_changed: bool = False) -> np.ndarray:
    """The slots in use, in an order that does not depend on the table's history."""
    slots = np.flatnonzero(table.changed if only_changed else table.rows["key"] != 0)
    return slots[np.argsort(table.rows["key"][slots], kind="stable")]  # Nearly sorted, so nearly linear.
