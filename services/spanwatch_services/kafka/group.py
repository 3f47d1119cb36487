"""Membership of a consumer group: which partitions are ours, and the offsets that the group has committed.

The member reads no records; a `Reader` does. So rebalance callbacks run only inside `GroupMember.poll`,
between batches, and do nothing but record the change.
"""

import re
import time
from contextlib import closing
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import Outage, Rebalance
from spanwatch_services.kafka.cluster import DELIVERY_SECONDS, Cluster, Topic, attempt, failure
from spanwatch_services.kafka.deadlines import Stuck
from spanwatch_services.kafka.subscription import NamedPartition
from spanwatch_services.logs import log
from spanwatch_services.offsets import Commit, Fingerprint, StoredOffset, StoredOffsets, ids_differ

# An offset's metadata: TOPIC_ID [@OFFSET,TIMESTAMP,DIGEST] [the service's own]
_METADATA = re.compile(r"(\S*) ?(?:@(\d+),(-?\d+),(\d+) ?)?(.*)", re.DOTALL)
WITHOUT_WAITING = {"isolation.level": "read_uncommitted"}  # Gives the last commit, despite a transaction.
_ABORT_SECONDS = 12  # A broker looks for overdue transactions every 10 s.


def to_commit(offsets: Commit) -> list[TopicPartition]:
    return [
        TopicPartition(topic, partition, stored.offset, _metadata(stored))
        for topic, entries in offsets.items()
        for partition, stored in entries.items()
    ]


def _metadata(stored: StoredOffset) -> str:
    last = stored.last
    fingerprint = f"@{last.offset},{last.timestamp},{last.digest} " if last else ""
    return f"{stored.topic_id} {fingerprint}{stored.metadata}".rstrip()


def _parse(entry: TopicPartition) -> StoredOffset:
    match = _METADATA.fullmatch(entry.metadata or "")
    assert match is not None
    topic_id, *numbers, metadata = match.groups()
    last = Fingerprint(*map(int, numbers)) if numbers[0] else None
    return StoredOffset(entry.offset, topic_id, last, metadata)


def is_stale(committed: StoredOffset, copy: StoredOffset, topic_id: str) -> bool:
    """Whether the group has a commit that came before the copy's."""
    if not _was_copied(committed):
        return False
    if ids_differ(committed.topic_id, copy.topic_id):
        return copy.topic_id == topic_id
    return committed.offset < copy.offset


def _was_copied(committed: StoredOffset) -> bool:
    """False for a person's reset, and for a commit of 0.1.0: neither names a record before its offset."""
    if committed.last is None:
        return committed.offset == 0 and bool(committed.topic_id)
    return committed.last.offset < committed.offset


class GroupOffsets:
    """The offsets of a group, for a process that doesn't join it."""

    def __init__(self, cluster: Cluster, group: str, **overrides: Any) -> None:
        self._cluster, self._group = cluster, group
        self._wait_until = 0.0  # Until then, the partitions' last owner may have a transaction open.
        self._consumer = cluster.consumer(group, **overrides)

    @property
    def is_stuck(self) -> bool:
        return self._consumer.is_stuck

    def poll(self) -> None:
        while (event := self._consumer.poll(0)) is not None:
            if (error := event.error()) is None:
                continue
            if error.fatal():
                raise SpanwatchError(f"Kafka put this worker out of its group: {error.str()}")
            if not isinstance(problem := failure(error, "use the consumer group"), Outage):
                raise problem
            if error.code() != error._PARTITION_EOF:
                log.warning("consumer group: %s", error.str())

    def committed(self, topic: Topic, partitions: set[int]) -> StoredOffsets:
        """Waits for any open transaction that holds offsets of these partitions."""
        try:
            found = self._consumer.committed(
                [TopicPartition(topic.name, p) for p in partitions], self._cluster.timeout
            )
        except KafkaException as error:
            self.poll()  # A missing right shows only there.
            doing = "read the group's offsets (an open transaction holds them up until it ends)"
            raise failure(error.args[0], doing) from None
        for entry in found:
            if entry.error is not None:
                raise failure(entry.error, "read the group's offsets")
        return {entry.partition: _parse(entry) for entry in found if entry.offset >= 0}

    def stored(self, topic: Topic, partitions: set[int], copies: Commit) -> StoredOffsets:
        """The committed offsets, or their copies where Kafka has forgotten them or gives old ones.

        If one of these partitions has none, those of the others come too: only a new group has none at all.
        """
        copied = copies.get(topic.name, {})
        try:
            found = self._committed_or_all(topic, partitions)
        except Outage as outage:
            if not copied or self.is_stuck or time.monotonic() < self._wait_until:
                raise
            with closing(GroupOffsets(self._cluster, self._group, **WITHOUT_WAITING)) as impatient:
                found = impatient._committed_or_all(topic, partitions)
            log.warning("%s; going by their copy", outage)
        in_both = partitions & found.keys() & copied.keys()
        if stale := {p for p in in_both if is_stale(found[p], copied[p], topic.id)}:
            log.warning("the group has old offsets for %s%s; going by their copy", topic.name, sorted(stale))
        if not partitions <= found.keys():
            found = copied | found
        return found | {partition: copied[partition] for partition in stale}

    def _committed_or_all(self, topic: Topic, partitions: set[int]) -> StoredOffsets:
        found = self.committed(topic, partitions)
        return found if partitions <= found.keys() else self.committed(topic, set(topic.ends))

    def group_metadata(self) -> Any:
        """What a transaction shows the broker when it commits offsets."""
        return self._consumer.consumer_group_metadata()

    def commit(self, offsets: Commit) -> bool:
        """Commit outside a transaction. False means not yet."""
        with attempt("commit offsets"):
            self._consumer.commit(offsets=to_commit(offsets), asynchronous=False)
        return True

    def close(self) -> None:
        self._consumer.discard(close=True)


class GroupMember(GroupOffsets):
    def __init__(self, cluster: Cluster, role: str) -> None:
        # A new partition or a recreated topic brings a rebalance once the member sees it.
        super().__init__(cluster, role, **{"topic.metadata.refresh.interval.ms": 3000})
        self.partitions: frozenset[NamedPartition] = frozenset()
        self.joined = False
        self.losses = 0  # Times that the group went on without us, so that others may have done our work.
        self._group_metadata: Any = None
        self._unconfirmed: Commit | None = None
        self._topics: list[str] = []

    def subscribe(self, topics: list[str]) -> None:
        if topics != self._topics:
            self._topics = topics
            self._consumer.subscribe(
                topics, on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
            )

    def group_metadata(self) -> Any:
        """Our place in the group when we were last given partitions; a broker refuses it once it is stale."""
        if self._group_metadata is None:
            raise Rebalance
        return self._group_metadata

    def commit(self, offsets: Commit) -> bool:
        """A failure, which is usual during a rebalance, loses nothing: the work itself is done."""
        try:
            super().commit(offsets)
        except Stuck:
            raise
        except Outage as outage:
            log.debug("%s", outage)
            self._unconfirmed = offsets
            return False
        self._unconfirmed = None
        return True

    def _on_assign(self, member: Consumer, added: list[TopicPartition]) -> None:
        for partition in added:
            partition.offset = OFFSET_END
        member.incremental_assign(added)
        member.pause(added)
        self.partitions |= {NamedPartition(each.topic, each.partition) for each in added}
        if added:
            longest = self._cluster.seconds("transaction.timeout.ms", DELIVERY_SECONDS) + _ABORT_SECONDS
            self._wait_until = time.monotonic() + longest
        self.joined = True
        self._renew_group_metadata()

    def _on_revoke(self, member: Consumer, removed: list[TopicPartition]) -> None:
        if self._unconfirmed:
            self.commit(self._unconfirmed)
        self.partitions -= {NamedPartition(each.topic, each.partition) for each in removed}
        self._renew_group_metadata()

    def _renew_group_metadata(self) -> None:
        """Not at commit time: by then we may be evicted, and a broker accepts blank metadata unchecked."""
        metadata = self._consumer.consumer_group_metadata()
        self._group_metadata = metadata if self._consumer.memberid() else None

    def _on_lost(self, member: Consumer, removed: list[TopicPartition]) -> None:
        """All of our partitions if we were evicted, but only one topic's if that was deleted."""
        self.partitions -= {NamedPartition(each.topic, each.partition) for each in removed}
        self.joined = False
        self.losses += 1
        self._group_metadata = None
        self._unconfirmed = None
