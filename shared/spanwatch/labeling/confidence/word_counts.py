"""How often the words on a path were taught as they are labeled there: from the counters, or a snapshot."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.backoff import seen
from spanwatch.labeling.counts.table import Packed, Table, find_cell, find_slot
from spanwatch.labeling.structure.topology import OUTSIDE
from spanwatch.native.jit import Record, kernel
from spanwatch.native.perfect_hash import Places, find_places, place_of
from spanwatch.native.simd import load, total

_TALLY = np.dtype([("key", "u8"), ("count", "f4", 4)])


class Taught(NamedTuple):
    """Counts by lane. A word's own key has those of all labels, and its `_column_key` those of one."""

    places: Places
    tallies: np.ndarray  # _TALLY[places]; the key of a free one is 0


@kernel(inline=True)
def _column_key(word: np.uint64, column: int) -> np.uint64:
    return word ^ np.uint64(column) << np.uint64(7)


def taught_counts(words: Packed) -> tuple[np.ndarray, np.ndarray]:
    """The keys of `Taught`, rising, and int64[keys, 4]."""
    keys, counts = _keys_and_counts(words)
    keys, first = np.unique(keys, return_index=True)
    return keys, counts.take(first, 0)


@kernel(allocates=True)
def _keys_and_counts(words: Packed) -> tuple[np.ndarray, np.ndarray]:
    room = len(words.key) + len(words.column)
    keys, counts, at, n = np.empty(room, np.uint64), np.zeros((room, 4), np.int64), 0, 0
    for row in range(len(words.key)):
        own, keys[n], n = n, words.key[row], n + 1
        for cell in range(at, at + words.size[row]):
            lanes = words.counts[cell]
            if words.column[cell] >= OUTSIDE and lanes[0] + lanes[1] + lanes[2] + lanes[3] > 0:
                for lane in range(4):
                    counts[n, lane] = lanes[lane]
                    counts[own, lane] += lanes[lane]
                keys[n], n = _column_key(words.key[row], words.column[cell]), n + 1
        at, n = at + words.size[row], n - (n == own + 1)  # A word that was retracted is left out.
    return keys[:n], counts[:n]


def index_taught(keys: np.ndarray, counts: np.ndarray) -> Taught:
    """Of distinct keys, none of them 0."""
    places = find_places(keys)
    return Taught(places, _placed(places, keys, counts))


@kernel(allocates=True)
def _placed(places: Places, keys: np.ndarray, counts: np.ndarray) -> np.ndarray:
    tallies = np.zeros(np.int64(places.size), _TALLY)
    for i, key in enumerate(keys):
        tally = tallies[place_of(places, key)]
        tally.key = key
        for lane in range(4):
            tally.count[lane] = counts[i, lane]
    return tallies


@kernel()
def recall_from_snapshot(taught: Taught, witnesses: np.ndarray) -> None:
    for witness in witnesses:
        key = _column_key(witness.word, witness.column)
        tally = taught.tallies[place_of(taught.places, key)]
        _note(witness, tally.count, tally.key == key)
        if witness.column != OUTSIDE:
            tally = taught.tallies[place_of(taught.places, witness.word)]
            witness.in_all = total(load(tally.count, 0)) * np.float32(tally.key == witness.word)


@kernel()
def recall_from_counters(table: Table, witnesses: np.ndarray) -> None:
    for witness in witnesses:
        row = table.rows[find_slot(table.rows, witness.word)]
        at = find_cell(table.cells, row.start, row.size, witness.column)
        is_found = at < row.start + row.size and table.cells[at].column == witness.column
        _note(witness, table.cells[at if is_found else 0].count, is_found)
        witness.in_all = seen(table.cells, row)[1]


@kernel(inline=True)
def _note(witness: Record, counts: np.ndarray, are_its_own: bool) -> None:
    witness.in_column = total(load(counts, 0)) * np.float32(are_its_own)
    witness.in_lane = counts[witness.lane] * np.float32(are_its_own)
