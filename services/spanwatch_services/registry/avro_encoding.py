"""Avro's binary encoding (specification 1.12), for a column of values at a time, so that most loops run in C.

fastavro writes one value at a time, and takes three times as long. The tests compare the two.
"""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain, islice
from operator import add
from typing import Any

Encode = Callable[[Sequence[Any]], list[bytes]]
"""The bytes of each value. Raises OverflowError for an int past 64 bits."""

NULL_BRANCH = b"\0"  # A union's null, which is always its first branch here.
LONGS = range(-(2**63), 2**63)
_EPOCH = datetime.fromtimestamp(0, UTC)
_double = struct.Struct("<d").pack


@lru_cache(4096)  # Most are offsets and lengths.
def _long(value: int) -> bytes:
    """Zigzag, and then seven bits in each byte, the lowest first."""
    if value not in LONGS:
        raise OverflowError
    rest, encoded = (value << 1) ^ (value >> 63), bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    encoded.append(rest)
    return bytes(encoded)


def nulls(values: Sequence[None]) -> list[bytes]:
    return [b""] * len(values)


def booleans(values: Sequence[bool]) -> list[bytes]:
    return [b"\1" if value else b"\0" for value in values]


def longs(values: Sequence[int]) -> list[bytes]:
    return list(map(_long, values))


def doubles(values: Sequence[float]) -> list[bytes]:
    return list(map(_double, values))


def timestamps(values: Sequence[datetime]) -> list[bytes]:
    """In milliseconds. Each must have a time zone."""
    return longs([(value - _EPOCH) // timedelta(milliseconds=1) for value in values])


def byte_strings(values: Sequence[Any]) -> list[bytes]:
    """Of any buffers."""
    return list(map(add, map(_long, map(len, values)), values))


def strings(values: Sequence[str]) -> list[bytes]:
    return byte_strings(list(map(str.encode, values)))


def arrays(encode_items: Encode, values: Sequence[Sequence[Any]]) -> list[bytes]:
    return _blocks(encode_items(list(chain.from_iterable(values))), map(len, values))


def maps(encode_values: Encode, values: Sequence[dict[str, Any]]) -> list[bytes]:
    keys = strings(list(chain.from_iterable(values)))
    inner = encode_values(list(chain.from_iterable(map(dict.values, values))))
    return _blocks(map(add, keys, inner), map(len, values))


def _blocks(items: Iterable[bytes], counts: Iterable[int]) -> list[bytes]:
    """For each count, one block of the next so many items, and the empty block that ends them all."""
    rest = iter(items)
    return [b"".join([_long(count), *islice(rest, count), b"\0"]) if count else b"\0" for count in counts]


def unions(branches: Mapping[type, Encode], values: Sequence[Any]) -> list[bytes]:
    """`branches` are in the schema's order, and a value's exact type chooses among them."""
    types = list(map(type, values))
    present, encoded = set(types), {}
    for index, (kind, encode) in enumerate(branches.items()):
        if kind in present:
            own = values if len(present) == 1 else [value for value in values if type(value) is kind]
            encoded[kind] = map(_long(index).__add__, encode(own))
    if len(present) == 1:
        return list(encoded[types[0]])
    return [next(encoded[kind]) for kind in types]


def records(columns: Iterable[Iterable[bytes]]) -> list[bytes]:
    """From a column for each field, encoded already."""
    return list(map(b"".join, zip(*columns, strict=True)))
