"""If the frames topic is lost, the documents of the frames that were open are read again from the input.

The group's offsets lie past those documents, so their metadata says how far to go back.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from spanwatch.records import Document
from spanwatch_services.detector.frame_log import FrameEntry, Position
from spanwatch_services.kafka.dead_letters import DeadLetter
from spanwatch_services.kafka.subscription import PartitionOf
from spanwatch_services.offsets import Offsets


class _Metadata(msgspec.Struct):
    back: int  # The most offsets, in any partition, from an open document to the committed offset.
    closed_until: int | None


class OpenOffsets:
    """The first offset of each partition in each frame that is saved and still open."""

    def __init__(self) -> None:
        self._firsts: dict[int, Offsets] = {}

    def add(self, start: int, entry: FrameEntry) -> None:
        firsts = dict(zip(reversed(entry.partitions), reversed(entry.offsets), strict=True))
        self._firsts[start] = firsts | self._firsts.get(start, {})

    def offset_metadata(self, offsets: Offsets, closed_until: int | None) -> str:
        if closed_until is not None:
            self._firsts = {start: each for start, each in self._firsts.items() if start >= closed_until}
        distances = (offsets.get(p, 0) - first for each in self._firsts.values() for p, first in each.items())
        return msgspec.json.encode(_Metadata(max(distances, default=0), closed_until)).decode()


def rewound(position: Position, offset_metadata: Sequence[str]) -> Position:
    """Where to read from when no frame is left."""
    with suppress(msgspec.DecodeError):
        metadata = msgspec.json.decode(next(iter(offset_metadata), ""), type=_Metadata)
        if metadata.back > 0:
            return replace(
                position,
                offsets={p: max(0, offset - metadata.back) for p, offset in position.offsets.items()},
                fingerprints={},
                reread_until=position.offsets,
                counted_until=metadata.closed_until,
            )
    return position


def without_handled(
    position: Position,
    documents: Sequence[Document],
    sources: Sequence[Any],
    letters: list[DeadLetter],
    partition_of: PartitionOf,
) -> tuple[Sequence[Document], Sequence[Any], list[DeadLetter]]:
    """Leaves out what is read again but was counted in a closed frame, or refused, the first time."""
    until, counted_until = position.reread_until, position.counted_until
    if not until:
        return documents, sources, letters

    def is_new(source: Any) -> bool:
        return bool(source.offset() >= until.get(partition_of(source), 0))

    kept = [
        index
        for index, (document, source) in enumerate(zip(documents, sources, strict=True))
        if counted_until is None or document.time >= counted_until or is_new(source)
    ]
    letters = [letter for letter in letters if is_new(letter.message)]
    return [documents[index] for index in kept], [sources[index] for index in kept], letters
