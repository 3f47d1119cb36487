"""Makes a training record count once, although a replay of its dead letter puts it on the topic again.

A rebuild reads both the original and the copy, and may accept both. So the trainer keeps the ranges of
offsets that it has learned, and leaves out a copy of any of those.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import msgspec
from confluent_kafka import Message

from spanwatch_services.kafka.dead_letters import REPLAY_OF, DeadLetter, headers_of
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets

BLOCK_BOUNDS = 1024


class LearnedOffsets:
    """`packed` is what that method gave at `offsets`."""

    def __init__(self, packed: dict[int, list[bytes]], offsets: Offsets) -> None:
        self._ranges = defaultdict(_Ranges, {partition: _Ranges(each) for partition, each in packed.items()})
        self._reached = dict(offsets)
        self._originals: dict[int, int] = {}  # For each copy in the current run, by `id`.

    def runs(self, messages: list[Message]) -> Iterator[list[Message]]:
        """The messages to learn, cut wherever one depends on an earlier one. Call `add` after each run."""
        if not any(map(headers_of, messages)):
            yield messages
            return
        run: list[Message] = []
        pending: set[tuple[int, int]] = set()
        for message in messages:
            partition, original = message.partition() or 0, _original_of(message)
            record = (partition, (message.offset() or 0) if original is None else original)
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

    def packed(self) -> dict[int, list[bytes]]:
        return {partition: ranges.packed() for partition, ranges in self._ranges.items()}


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

    def packed(self) -> list[bytes]:
        for at in range(len(self._blocks) * BLOCK_BOUNDS, len(self._bounds), BLOCK_BOUNDS):
            block = self._bounds[at : at + BLOCK_BOUNDS]
            self._blocks.append(msgspec.msgpack.encode([high - low for low, high in pairwise([0, *block])]))
        return list(self._blocks)


def _original_of(message: Message) -> int | None:
    """The offset of the record that this one is a copy of. It lies earlier in the same partition."""
    offset = dict(headers_of(message)).get(REPLAY_OF) or b""
    return int(offset) if offset.isdigit() and len(offset) < 19 else None
