"""A bounded random sample of a stream's distinct strings."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

import msgspec
import xxhash

from spanwatch.records import String

MAX_STRING_LENGTH = 10_000  # Nobody labels a longer one by hand.


class HasString(Protocol):
    @property
    def string(self) -> String: ...


Record = TypeVar("Record", bound=HasString)


class Size(NamedTuple):
    records: int
    length: int  # Characters or symbols, in all.


POOL = Size(20_000, 3_000_000)
"""What a `Picker` chooses from in a few milliseconds."""


class Sample(NamedTuple, Generic[Record]):
    records: dict[str, Record]  # By `key_of`, in its order, which is as good as random.
    too_long: int  # Records left out for their length.
    is_whole: bool  # Whether every other distinct string is in it.


def key_of(string: String) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(string))


def sample(records: Iterable[Record], size: Size = POOL) -> Sample[Record]:
    """The first record of each string, for the strings with the smallest keys (a bottom-k sample).

    Blank strings are left out. At most twice `size` is held in memory.
    """
    kept: dict[str, Record] = {}
    length, too_long = 0, 0
    cutoff: str | None = None  # The smallest key that has been dropped.
    for record in records:
        string = record.string
        if len(string) > MAX_STRING_LENGTH:
            too_long += 1
            continue
        key = key_of(string)
        if key in kept or (cutoff and key >= cutoff) or not "".join(string).strip():
            continue
        kept[key] = record
        length += len(string)
        if len(kept) > 2 * size.records or length > 2 * size.length:
            kept, cutoff = _smallest(kept, size)
            length = sum(len(each.string) for each in kept.values())
    kept, last_cutoff = _smallest(kept, size)
    return Sample(kept, too_long, is_whole=not (cutoff or last_cutoff))


def leading(records: Iterable[tuple[str, Record]], size: Size = POOL) -> dict[str, Record]:
    """As many of the first records, with their keys, as fit."""
    kept: dict[str, Record] = {}
    length = 0
    for key, record in records:
        length += len(record.string)
        if len(kept) == size.records or length > size.length:
            break
        kept[key] = record
    return kept


def _smallest(records: dict[str, Record], size: Size) -> tuple[dict[str, Record], str | None]:
    """Those that fit, and the first key that does not."""
    keys = sorted(records)
    kept = leading(((key, records[key]) for key in keys), size)
    return kept, keys[len(kept)] if len(kept) < len(keys) else None
