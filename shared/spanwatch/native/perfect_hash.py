"""A perfect hash: each of a fixed set of keys has a slot of its own, which is found with no search.

Keys fall into small buckets. The largest bucket first, each tries numbers until one, its pilot, sends all its
keys to free slots (Pibiri and Trani, "PTHash", 2021). Any other key gets some slot too, so callers compare.
"""

from typing import NamedTuple

import numpy as np
import xxhash

from spanwatch.native.allocation import zeros
from spanwatch.native.hashing import HASH_MULTIPLIER
from spanwatch.native.jit import kernel

_KEYS_PER_BUCKET = 3
_SLOTS_PER_KEY = 1.25
_PILOTS = 1 << 16
_HALF = np.uint64(32)


class PerfectHash(NamedTuple):
    pilots: np.ndarray  # uint16[2 ** n], by bucket
    factor: np.uint64  # Odd, and drawn from all the keys, so that no choice of words can crowd a bucket.
    size: np.uint64  # The number of slots.
    shift: np.uint64  # A key's bucket is `key * factor >> shift`.


def build_perfect_hash(keys: np.ndarray) -> PerfectHash:
    """For distinct uint64 keys, in expected linear time."""
    size = np.uint64(len(keys) * _SLOTS_PER_KEY + 8)
    bits = max(len(keys) // _KEYS_PER_BUCKET, 1).bit_length()
    factor = 0
    while True:
        factor = xxhash.xxh3_64_intdigest(keys.data, seed=factor) | 1
        table = PerfectHash(np.zeros(1 << bits, np.uint16), np.uint64(factor), size, np.uint64(64 - bits))
        if _find_pilots(table, keys):
            return table


@kernel(inline=True)
def slot_of(table: PerfectHash, key: np.uint64) -> np.uint32:
    """Always less than `table.size`."""
    mixed = key * table.factor
    return _slot_with_pilot(table, mixed, table.pilots[mixed >> table.shift])


@kernel(inline=True)
def _slot_with_pilot(table: PerfectHash, mixed: np.uint64, pilot: int) -> np.uint32:
    """The slot, below `table.size`, to which a bucket's pilot sends this key."""
    return np.uint32(((mixed ^ np.uint64(pilot)) * HASH_MULTIPLIER >> _HALF) * table.size >> _HALF)


@kernel(allocates=True)
def _find_pilots(table: PerfectHash, keys: np.ndarray) -> bool:
    """Fill `table.pilots` for uint64 `keys`. Returns False if some bucket has no pilot.

    Costs O(keys + buckets * largest bucket), and a few trials for each bucket.
    """
    # A counting sort by bucket: bucket b gets `members[first[b]:first[b + 1]]`.
    first = zeros(len(table.pilots) + 1, np.int32)
    members = np.empty_like(keys)
    for key in keys:
        first[key * table.factor >> table.shift] += 1
    largest = 0
    for bucket in range(len(first)):
        largest = max(largest, first[bucket])
        if bucket:
            first[bucket] += first[bucket - 1]
    for key in keys:
        bucket = key * table.factor >> table.shift
        first[bucket] -= 1
        members[first[bucket]] = key * table.factor

    taken = zeros(np.int64(table.size), np.bool_)
    for size in range(largest, 0, -1):
        for bucket in range(len(table.pilots)):
            if first[bucket + 1] - first[bucket] == size:
                pilot = _take_slots(table, members[first[bucket] : first[bucket + 1]], taken)
                if pilot == _PILOTS:
                    return False
                table.pilots[bucket] = pilot
    return True


@kernel(inline=True)
def _take_slots(table: PerfectHash, members: np.ndarray, taken: np.ndarray) -> int:
    """Take free slots for one bucket's members. Returns the first pilot under which they fit, or _PILOTS."""
    for pilot in range(_PILOTS):
        clashes = 0
        for mixed in members:
            clashes += taken[_slot_with_pilot(table, mixed, pilot)]
        if clashes:
            continue
        for mixed in members:  # The members may still clash with each other.
            clashes += taken[_slot_with_pilot(table, mixed, pilot)]
            taken[_slot_with_pilot(table, mixed, pilot)] = True
        if not clashes:
            return pilot
        for mixed in members:
            taken[_slot_with_pilot(table, mixed, pilot)] = False
    return _PILOTS
