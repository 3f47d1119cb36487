"""Makes a training record count once, although a replay of its dead letter puts it on the topic again.

A rebuild reads both the original and the copy, and may accept both. So the trainer keeps the ranges of
offsets that it has learned, and leaves out a copy of any of those.

A copy names its original by offset, and offsets can change when the topic moves to another cluster. So a
rebuild finds the originals by their content.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, pairwise

import msgspec
from confluent_kafka import Message

from spanwatch.errors import BadRecord
from spanwatch_services.kafka.dead_letters import (
    REPLAY_IN_DOUBT,
    DeadLetter,
    header_number,
    headers_of,
    replay_header,
)
from spanwatch_services.kafka.reader import fingerprint, position_of
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets, Position

BLOCK_BOUNDS = 1024

Read = Callable[[], Iterator[list[Message]]]
"""Gives, in batches, the records that a rebuild has to learn."""

_IN_DOUBT = (
    "this replayed record may have been learned already: its original is no longer at its offset, and the"
    " model has been relearned or imported since that was refused. `spanwatch model rebuild` counts it once"
)


def find_originals(read: Read) -> dict[Position, int]:
    """The offset of each copy's original. Reads the topic once, and again if it holds any copy.

    Among equal records, the original is the nearest to the offset that the copy names, or else to the copy.
    If the topic has no equal record, the first copy stands in.
    """
    copies = defaultdict(list)
    for message in filter(replay_header, chain.from_iterable(read())):
        copies[_content(message), replay_header(message)].append(position_of(message))
    equals: dict[tuple[int, int], list[int]] = {content: [] for content, _ in copies}
    for message in chain.from_iterable(read()) if copies else ():
        if (content := _content(message)) in equals and not replay_header(message):
            equals[content].append(message.offset() or 0)
    originals: dict[Position, int] = {}
    for (content, header), positions in copies.items():
        (_, first_copy), named = positions[0], header_number(header)
        original = _nearest(equals[content] or [first_copy], first_copy if named is None else named)
        originals |= dict.fromkeys(positions, original)
    return originals


class LearnedOffsets:
    """`packed` is what that method gave at `offsets`.

    `original_at` is what `find_originals` gave, during a rebuild. `relearned` is when the model was last
    relearned or imported.
    """

    def __init__(
        self,
        packed: dict[int, list[bytes]],
        offsets: Offsets,
        original_at: Mapping[Position, int] = {},
        relearned: float = 0,
    ) -> None:
        self._ranges = defaultdict(_Ranges, {partition: _Ranges(each) for partition, each in packed.items()})
        for partition, ranges in self._ranges.items():  # After a move, new records may get old offsets.
            ranges.drop_from(offsets.get(partition, 0))
        self._reached = dict(offsets)
        self._original_at, self._relearned = original_at, relearned
        self._in_doubt: list[DeadLetter] = []
        self._originals: dict[int, int] = {}  # For each copy in the current run, by `id`.

    def runs(self, messages: list[Message]) -> Iterator[list[Message]]:
        """The messages to learn, cut wherever one depends on an earlier one. Call `add` after each run."""
        if not any(map(headers_of, messages)):
            yield messages
            return
        run: list[Message] = []
        pending: set[tuple[int, int]] = set()
        for message in messages:
            (partition, offset), header = position_of(message), replay_header(message)
            original = self._original_at.get((partition, offset), header_number(header))
            if original is None and self._was_refused_before_relearning(header):
                self._in_doubt.append(DeadLetter(message, BadRecord(REPLAY_IN_DOUBT, _IN_DOUBT)))
                continue
            record = (partition, offset if original is None else original)
            if record in pending:
                yield run
                run, pending = [], set()
            if original is not None:
                if original in self._ranges[partition]:
                    log.warning("leaving out replayed records whose originals have been learned")
                    continue
                self._originals[id(message)] = original
            run.append(message)
            pending.add(record)
        yield run

    def add(self, run: list[Message], refused: list[DeadLetter]) -> None:
        """All of the run has been learned, but for these."""
        gaps = defaultdict(list)
        for letter in refused:
            gaps[letter.message.partition()].append(letter.message.offset() or 0)
            self._originals.pop(id(letter.message), None)
        for partition, last in {message.partition() or 0: message for message in run}.items():
            start, end = self._reached.get(partition, 0), (last.offset() or 0) + 1
            for stop in [*sorted(gaps[partition]), end]:
                self._ranges[partition].add(start, stop)
                start = stop + 1
            self._reached[partition] = end
        for message in run if self._originals else ():
            if (original := self._originals.pop(id(message), None)) is not None:
                self._ranges[message.partition() or 0].add(original, original + 1)

    def take_in_doubt(self) -> list[DeadLetter]:
        """The copies that `runs` has left out, because their originals may or may not have been learned."""
        letters, self._in_doubt = self._in_doubt, []
        return letters

    def packed(self) -> dict[int, list[bytes]]:
        return {partition: ranges.packed() for partition, ranges in self._ranges.items()}

    def _was_refused_before_relearning(self, header: bytes) -> bool:
        milliseconds = header_number(header.removeprefix(b"@"))
        return milliseconds is not None and milliseconds / 1000 < self._relearned


class _Ranges:
    """A set of offsets, as the start and the stop of each of its ranges, in order.

    Every commit stores it whole. So it is packed in blocks, of which only the last usually changes, and a
    range takes two or three bytes.
    """

    def __init__(self, blocks: Sequence[bytes] = ()) -> None:
        self._blocks = list(blocks)  # Of the first bounds; `packed` adds those that are missing.
        self._bounds = array("q")
        for block in blocks:
            self._bounds.extend(accumulate(msgspec.msgpack.decode(block)))

    def __contains__(self, offset: int) -> bool:
        return bisect_right(self._bounds, offset) % 2 == 1

    def add(self, start: int, stop: int) -> None:
        if start >= stop:
            return
        first, after = bisect_left(self._bounds, start), bisect_right(self._bounds, stop)
        # An end that falls inside a range, or touches one, gives way to that range's own.
        outer = [bound for bound, index in ((start, first), (stop, after)) if index % 2 == 0]
        self._bounds[first:after] = array("q", outer)
        del self._blocks[max(0, first - 1) // BLOCK_BOUNDS :]

    def drop_from(self, offset: int) -> None:
        kept = bisect_left(self._bounds, offset)
        self._bounds[kept:] = array("q", [offset] if kept % 2 else [])
        del self._blocks[max(0, kept - 1) // BLOCK_BOUNDS :]

    def packed(self) -> list[bytes]:
        for at in range(len(self._blocks) * BLOCK_BOUNDS, len(self._bounds), BLOCK_BOUNDS):
            block = self._bounds[at : at + BLOCK_BOUNDS]
            self._blocks.append(msgspec.msgpack.encode([high - low for low, high in pairwise([0, *block])]))
        return list(self._blocks)


def _content(message: Message) -> tuple[int, int]:
    return message.partition() or 0, fingerprint(message).digest


def _nearest(offsets: list[int], wanted: int) -> int:
    after = bisect_left(offsets, wanted)
    return min(offsets[max(0, after - 1) : after + 1], key=lambda offset: abs(offset - wanted))
