"""Makes a training record count once, although a replay of its dead letter puts it on the topic again.

A rebuild reads both the original and the copy, and may accept both. So the trainer keeps the ranges of
offsets that it has learned, and leaves out a copy of any of those.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter

from confluent_kafka import Message

from spanwatch_services.kafka.dead_letters import REPLAY_OF, DeadLetter, headers_of
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets

MOST_RANGES = 1000  # For each partition. Every commit writes them all; beyond this, the shortest go.

Ranges = list[tuple[int, int]]
"""Starts and stops, in order, that neither overlap nor touch."""


class LearnedOffsets:
    """`ranges` are those learned before `offsets`."""

    def __init__(self, ranges: dict[int, Ranges], offsets: Offsets) -> None:
        self._ranges = defaultdict(list, {partition: list(each) for partition, each in ranges.items()})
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
                if self._holds(partition, original):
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
                self._insert(partition, start, stop)
                start = stop + 1
            self._reached[partition] = end
        for message in run if self._originals else ():
            if (original := self._originals.pop(id(message), None)) is not None:
                self._insert(message.partition() or 0, original, original + 1)

    def ranges(self) -> dict[int, Ranges]:
        for ranges in self._ranges.values():
            if len(ranges) > MOST_RANGES:
                ranges[:] = sorted(sorted(ranges, key=lambda each: each[1] - each[0])[-MOST_RANGES:])
        return {partition: list(ranges) for partition, ranges in self._ranges.items() if ranges}

    def _holds(self, partition: int, offset: int) -> bool:
        ranges = self._ranges[partition]
        after = bisect_right(ranges, offset, key=itemgetter(0))
        return after > 0 and offset < ranges[after - 1][1]

    def _insert(self, partition: int, start: int, stop: int) -> None:
        if start >= stop:
            return
        ranges = self._ranges[partition]
        first = bisect_left(ranges, start, key=itemgetter(1))
        after = bisect_right(ranges, stop, key=itemgetter(0))
        if first < after:
            start, stop = min(start, ranges[first][0]), max(stop, ranges[after - 1][1])
        ranges[first:after] = [(start, stop)]


def _original_of(message: Message) -> int | None:
    """The offset of the record that this one is a copy of. It lies earlier in the same partition."""
    offset = dict(headers_of(message)).get(REPLAY_OF) or b""
    return int(offset) if offset.isdigit() and len(offset) < 20 else None
