"""How often training saw the words on a path as they are labeled there: from the counters, or a snapshot."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.backoff import tokens_counted
from spanwatch.labeling.counts.packing import PackedRows
from spanwatch.labeling.counts.table import Table, find_cell, find_row, is_cell_of
from spanwatch.labeling.structure.graph import OUTSIDE
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import Record, kernel
from spanwatch.native.perfect_hash import PerfectHash, build_perfect_hash, slot_of
from spanwatch.native.simd import load4, reduce_sum

_SLOT = np.dtype([("key", "u8"), ("count", "f4", ROLES)])  # The key of a free one is 0.


class WordLabelCounts(NamedTuple):
    """Counts by role. A word's own key has those of all labels, and its `_label_key` those of one."""

    hash: PerfectHash
    slots: np.ndarray  # _SLOT[hash.size]


@kernel(inline=True)
def _label_key(word: np.uint64, column: int) -> np.uint64:
    """One key for the pair of a word and a label's column."""
    return word ^ np.uint64(column) << np.uint64(7)


def list_word_counts(words: PackedRows) -> tuple[np.ndarray, np.ndarray]:
    """From the rows of the word template: the keys of a `WordLabelCounts`, rising, and int64[keys, ROLES]."""
    keys, counts = _keys_and_counts(words)
    keys, first = np.unique(keys, return_index=True)
    return keys, counts.take(first, 0)


@kernel(allocates=True)
def _keys_and_counts(words: PackedRows) -> tuple[np.ndarray, np.ndarray]:
    """`list_word_counts` in no order, in O(cells). A word with no count left is left out."""
    room = len(words.key) + len(words.column)
    keys, counts = empty(room, np.uint64), zeros((room, ROLES), np.int64)
    first_cell = n = 0
    for row in range(len(words.key)):
        word = n
        keys[word] = words.key[row]
        n += 1
        for cell in range(first_cell, first_cell + words.size[row]):
            by_role = words.counts[cell]
            if words.column[cell] >= OUTSIDE and by_role[0] + by_role[1] + by_role[2] + by_role[3] > 0:
                for role in range(ROLES):
                    counts[n, role] = by_role[role]
                    counts[word, role] += by_role[role]
                keys[n] = _label_key(words.key[row], words.column[cell])
                n += 1
        first_cell += words.size[row]
        if n == word + 1:
            n = word
    return keys[:n], counts[:n]


def index_word_counts(keys: np.ndarray, counts: np.ndarray) -> WordLabelCounts:
    """Of distinct keys, none of them 0."""
    table = build_perfect_hash(keys)
    return WordLabelCounts(table, _filled_slots(table, keys, counts))


@kernel(allocates=True)
def _filled_slots(table: PerfectHash, keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """_SLOT[table.size] from uint64 `keys` and int64[keys, ROLES], in O(keys)."""
    slots = zeros(np.int64(table.size), _SLOT)
    for i, key in enumerate(keys):
        slot = slots[slot_of(table, key)]
        slot.key = key
        for role in range(ROLES):
            slot.count[role] = counts[i, role]
    return slots


@kernel()
def read_counts_from_snapshot(counts: WordLabelCounts, path: np.ndarray) -> None:
    """Write the three counts of each PATH_TOKEN, given its word, column and role. Costs O(tokens)."""
    for token in path:
        key = _label_key(token.word, token.column)
        slot = counts.slots[slot_of(counts.hash, key)]
        _write_label_counts(token, slot.count, slot.key == key)
        if token.column != OUTSIDE:
            slot = counts.slots[slot_of(counts.hash, token.word)]
            token.word_count = reduce_sum(load4(slot.count, 0)) if slot.key == token.word else 0


@kernel()
def read_counts_from_table(table: Table, path: np.ndarray) -> None:
    """The same as `read_counts_from_snapshot`, for training."""
    for token in path:
        row = find_row(table, token.word)
        at = find_cell(table.cells, row, token.column)
        is_found = is_cell_of(table.cells, row, at, token.column)
        _write_label_counts(token, table.cells[at if is_found else 0].count, is_found)
        _, token.word_count = tokens_counted(table.cells, row)


@kernel(inline=True)
def _write_label_counts(token: Record, counts: np.ndarray, is_found: bool) -> None:
    """Give a token its word's counts under its label: `counts` (float32[ROLES]) if found, else zeros."""
    token.label_count = reduce_sum(load4(counts, 0)) if is_found else 0
    token.role_count = counts[token.role] if is_found else 0
