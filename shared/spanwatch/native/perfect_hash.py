"""A perfect hash: each of a fixed set of keys has a place of its own, which is found with no search.

Keys fall into small buckets. The largest bucket first, each tries numbers until one, its pilot, sends all its
keys to free places (Pibiri and Trani, "PTHash", 2021). Any other key gets some place too, so callers compare.
"""

from typing import NamedTuple

import numpy as np
import xxhash

from spanwatch.native.jit import kernel

_KEYS_PER_BUCKET, _PLACES_PER_KEY = 3, 1.25
_PILOTS = 1 << 16
_PRIME, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


class Places(NamedTuple):
    pilots: np.ndarray  # uint16[2 ** n], by bucket
    factor: np.uint64  # Odd, and drawn from all the keys, so that no choice of words can crowd a bucket.
    size: np.uint64
    shift: np.uint64  # What is left of a key times the factor is its bucket.


def find_places(keys: np.ndarray) -> Places:
    """For distinct keys, in linear time."""
    size, factor = np.uint64(len(keys) * _PLACES_PER_KEY + 8), 0
    bits = max(len(keys) // _KEYS_PER_BUCKET, 1).bit_length()
    while True:
        factor = xxhash.xxh3_64_intdigest(keys.data, seed=factor) | 1
        places = Places(np.zeros(1 << bits, np.uint16), np.uint64(factor), size, np.uint64(64 - bits))
        if _find_pilots(places, keys):
            return places


@kernel(inline=True)
def place_of(places: Places, key: np.uint64) -> np.uint32:
    mixed = key * places.factor
    return _steered(places, mixed, places.pilots[mixed >> places.shift])


@kernel(inline=True)
def _steered(places: Places, mixed: np.uint64, pilot: int) -> np.uint32:
    return np.uint32(((mixed ^ np.uint64(pilot)) * _PRIME >> _HALF) * places.size >> _HALF)


@kernel(allocates=True)
def _find_pilots(places: Places, keys: np.ndarray) -> bool:
    """Returns False if some bucket has no pilot."""
    first, members = np.zeros(len(places.pilots) + 1, np.int32), np.empty_like(keys)
    for key in keys:
        first[key * places.factor >> places.shift] += 1
    largest = 0
    for bucket in range(len(first)):
        largest = max(largest, first[bucket])
        first[bucket] += first[bucket - 1] if bucket else 0
    for key in keys:
        bucket = key * places.factor >> places.shift
        first[bucket] -= 1
        members[first[bucket]] = key * places.factor

    taken = np.zeros(np.int64(places.size), np.bool_)
    for size in range(largest, 0, -1):
        for bucket in range(len(places.pilots)):
            if first[bucket + 1] - first[bucket] == size:
                pilot = _take_places(places, members, first[bucket], size, taken)
                if pilot == _PILOTS:
                    return False
                places.pilots[bucket] = pilot
    return True


@kernel(inline=True)
def _take_places(places: Places, members: np.ndarray, start: int, size: int, taken: np.ndarray) -> int:
    """The first pilot under which a bucket fits, or _PILOTS."""
    own = members[start : start + size]
    for pilot in range(_PILOTS):
        clashes = 0
        for mixed in own:
            clashes += taken[_steered(places, mixed, pilot)]
        if clashes:
            continue
        for mixed in own:
            clashes += taken[_steered(places, mixed, pilot)]
            taken[_steered(places, mixed, pilot)] = True
        if not clashes:
            return pilot
        for mixed in own:
            taken[_steered(places, mixed, pilot)] = False
    return _PILOTS
