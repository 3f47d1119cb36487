"""Reads batches from given offsets of a topic, or of several, outside any group."""

import time
from collections.abc import Generator, Iterator, Set
from contextlib import closing
from functools import partial
from itertools import filterfalse

from confluent_kafka import KafkaError, Message, TopicPartition
from xxhash import xxh3_64_intdigest

from spanwatch_services.errors import Outage
from spanwatch_services.kafka.cluster import Cluster, attempt, failure
from spanwatch_services.kafka.subscription import Subscription
from spanwatch_services.offsets import Fingerprint, Fingerprints, Offsets, Position

IDLE_SECONDS = 0.1
BATCH_BYTES = 32 * 2**20  # Roughly: the first record stands for the others.
_PIECE = 1024  # Records taken from the client at once, and looked at while in the processor's cache.
_FAR = 10_000  # Offsets that it is quicker to seek past than to read.


def position_of(message: Message) -> Position:
    return message.partition() or 0, message.offset() or 0


def fingerprint(message: Message) -> Fingerprint:
    digest = xxh3_64_intdigest(message.value() or b"", seed=xxh3_64_intdigest(message.key() or b""))
    return Fingerprint(message.offset() or 0, message.timestamp()[1], digest)


class Reader:
    def __init__(self, cluster: Cluster, group: str, topic: str | Subscription) -> None:
        """`group` is never joined; librdkafka insists on a name, and it should be one that we may use."""
        self._subscription = Subscription(topic) if isinstance(topic, str) else topic
        self.topic = self._subscription.name
        self.positions: Offsets = {}
        self.fingerprints: Fingerprints = {}  # Of the last record before each position.
        self._fetching: set[int] = set()
        self._timeout = cluster.timeout
        self._connect = partial(cluster.consumer, group)
        self._consumer = self._connect()
        self._stalls: dict[int, tuple[int, int]] = {}  # Each position, and the reads that have left it there.

    def seek(self, offsets: Offsets, fingerprints: Fingerprints | None = None) -> None:
        """Read these partitions, and no others, from these offsets."""
        self._fetch(set())
        self.positions, self.fingerprints = dict(offsets), dict(fingerprints or {})

    def reset(self) -> None:
        """Read nothing, and forget the topic. A client that knew its predecessor may never fetch from it."""
        if self.positions or self._consumer.is_stuck:
            self.close()
            self._consumer, self._fetching, self._stalls, self.positions = self._connect(), set(), {}, {}

    def check_progress(self, ends: Offsets) -> None:
        """Call it after each read. A partition that has records and gives none would look idle for ever."""
        stalls = {}
        for partition in self._fetching:
            if (position := self.positions[partition]) < ends.get(partition, 0):
                before, reads = self._stalls.get(partition, (position, 0))
                stalls[partition] = position, reads + 1 if position == before else 0
        self._stalls = stalls
        if any(reads * IDLE_SECONDS > 3 * self._timeout for _, reads in stalls.values()):
            raise Outage(f"Kafka stopped answering while we read {self.topic}")

    def read(self, limit: int, linger: float = 0, paused: Set[int] = frozenset()) -> list[Message]:
        """Wait briefly for one record, then up to `linger` seconds for the rest of a batch."""
        self._fetch(self.positions.keys() - paused)
        messages: list[Message] = []
        with attempt(f"read {self.topic}"):
            events = self._consumer.consume(1, IDLE_SECONDS)
            left = min(limit - 1, BATCH_BYTES // (len(events[0]) + 1)) if events else 0
            deadline = time.monotonic() + linger
            while events:
                messages += self._take(events)
                if not left:
                    break
                events = self._consumer.consume(min(left, _PIECE), max(deadline - time.monotonic(), 0))
                left = left - len(events) if len(events) == _PIECE else 0
        return messages

    def read_to(self, ends: Offsets, limit: int = 10_000) -> Iterator[list[Message]]:
        """Yield batches until every partition has reached its offset in `ends`.

        The positions and fingerprints go with each batch. Call `seek` before reading any further.
        """
        while behind := {p for p, position in self.positions.items() if position < ends[p]}:
            earlier = dict(self.fingerprints)
            messages = self.read(limit, paused=self.positions.keys() - behind)
            self.check_progress(ends)
            if overrun := {p: ends[p] for p in behind if self.positions[p] > ends[p]}:
                partition_of = self._subscription.partition_of
                messages = [m for m in messages if m.offset() < ends[partition_of(m)]]  # type: ignore[operator]
                last = {partition_of(message): message for message in messages}
                self.positions |= overrun
                self.fingerprints = earlier | {p: fingerprint(message) for p, message in last.items()}
            yield messages

    def pick(self, partition: int, offsets: Set[int]) -> Iterator[Message]:
        """The records at these offsets of one partition, which must lie within its log."""
        left = sorted(offsets, reverse=True)
        while left:
            first = last = left.pop()
            while left and left[-1] - last < _FAR:
                last = left.pop()
            self.seek({partition: first})
            for messages in self.read_to({partition: last + 1}):
                yield from (message for message in messages if message.offset() in offsets)

    def close(self) -> None:
        self._consumer.discard(close=True)

    def _fetch(self, partitions: set[int]) -> None:
        """Pausing is unassigning: unlike librdkafka's own pause, that leaves no state behind."""
        named = self._subscription.named_partition
        with attempt(f"read {self.topic}"):
            if stopped := self._fetching - partitions:
                self._consumer.incremental_unassign([TopicPartition(*named(p)) for p in stopped])
            if started := partitions - self._fetching:
                starts = [TopicPartition(*named(p), self.positions[p]) for p in started]
                self._consumer.incremental_assign(starts)
        self._fetching = partitions

    def _take(self, events: list[Message]) -> list[Message]:
        """The records among the events. Positions move past all of them."""
        notices = list(filter(Message.error, events))
        messages = list(filterfalse(Message.error, events)) if notices else events
        partitions = map(self._subscription.partition_of, messages)
        for partition, last in dict(zip(partitions, messages, strict=True)).items():
            self.positions[partition] = last.offset() + 1  # type: ignore[operator]
            self.fingerprints[partition] = fingerprint(last)
        for notice in notices:
            self._on_event(notice, notice.error())  # type: ignore[arg-type]
        return messages

    def _on_event(self, event: Message, error: KafkaError) -> None:
        if error.code() != KafkaError._PARTITION_EOF:
            raise failure(error, f"read {self.topic}")
        # The end can lie past the last record: commit markers, aborted records and compaction leave gaps.
        if (partition := self._subscription.partition_of(event)) in self._fetching:
            self.positions[partition] = max(self.positions[partition], event.offset() or 0)


def read_range(
    cluster: Cluster, group: str, topic: str, starts: Offsets, ends: Offsets, limit: int = 10_000
) -> Generator[list[Message], None, None]:
    """The committed records between these offsets, in batches. It makes a client only if there may be any."""
    if any(start < ends[partition] for partition, start in starts.items()):
        with closing(Reader(cluster, group, topic)) as reader:
            reader.seek(starts)
            yield from reader.read_to(ends, limit)
