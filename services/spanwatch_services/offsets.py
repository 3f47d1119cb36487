"""Positions in a topic, as plain data that any store can keep."""

from typing import NamedTuple

Offsets = dict[int, int]
"""For each partition, the offset of the next record to read."""

Position = tuple[int, int]
"""A record's partition and offset."""

_NO_ID = "A" * 22  # What a broker from before topic ids answers.


class Fingerprint(NamedTuple):
    """Recognizes a record, even in a copy of its topic."""

    offset: int
    timestamp: int  # In milliseconds.
    digest: int  # Of its key and value.


Fingerprints = dict[int, Fingerprint]
"""For each partition, that of the last record before its offset."""


class StoredOffset(NamedTuple):
    """An offset, with what tells whether it applies to the topic that has the name now."""

    offset: int
    topic_id: str = ""
    last: Fingerprint | None = None
    metadata: str = ""  # A service's own, for the next worker.


StoredOffsets = dict[int, StoredOffset]
Commit = dict[str, StoredOffsets]
"""The offsets that become final together, by topic."""
History = dict[tuple[str, str], StoredOffsets]
"""The last offsets of each topic that a group has read, by its name and id."""


def stored_offsets(
    topic_id: str, offsets: Offsets, fingerprints: Fingerprints, metadata: str = ""
) -> StoredOffsets:
    return {p: StoredOffset(offset, topic_id, fingerprints.get(p), metadata) for p, offset in offsets.items()}


def is_known(topic_id: str) -> bool:
    return topic_id not in ("", _NO_ID)


def ids_differ(one: str, other: str) -> bool:
    """The only way to compare topic ids: one that is unknown differs from none."""
    return is_known(one) and is_known(other) and one != other
