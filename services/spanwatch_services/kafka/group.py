"""Membership of a consumer group: which partitions are ours, and the offsets that the group has committed.

The member reads no records; a `Reader` does. So rebalance callbacks run only inside `Group.poll`,
between batches, and do nothing but record the change.
"""

from contextlib import suppress
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import Outage, Rebalance
from spanwatch_services.kafka.cluster import Cluster, Topic, attempt, failure
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets


class GroupOffsets:
    """The offsets of a group, for a process that doesn't join it."""

    def __init__(self, cluster: Cluster, group: str, **overrides: Any) -> None:
        self._timeout = cluster.timeout
        self._consumer = cluster.consumer(group, **overrides)
        self.offset_metadata = ""  # Committed with the offsets, and read back by `committed`.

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

    def committed(self, topic: Topic, partitions: set[int]) -> Offsets:
        """Waits for any open transaction that holds offsets of these partitions."""
        try:
            found = self._consumer.committed(
                [TopicPartition(topic.name, p) for p in partitions], self._timeout
            )
        except KafkaException as error:
            self.poll()  # A missing right shows only there.
            doing = "read the group's offsets (an open transaction holds them up until it ends)"
            raise failure(error.args[0], doing) from None
        for entry in found:
            if entry.error is not None:
                raise failure(entry.error, "read the group's offsets")
        offsets, self.offset_metadata = {}, ""
        for entry in found:
            if entry.offset >= 0:
                topic_id, _, metadata = (entry.metadata or "").partition(" ")
                offsets[entry.partition] = entry.offset if topic_id in ("", topic.id) else 0
                self.offset_metadata = self.offset_metadata or metadata
        return offsets

    def to_commit(self, topic: Topic, offsets: Offsets) -> list[TopicPartition]:
        """Offsets to commit, with the topic's id, so that they can't apply to a later topic of that name."""
        metadata = f"{topic.id} {self.offset_metadata}".rstrip()
        return [TopicPartition(topic.name, p, offset, metadata) for p, offset in offsets.items()]

    def group_metadata(self) -> Any:
        """What a transaction shows the broker when it commits offsets."""
        return self._consumer.consumer_group_metadata()

    def commit(self, topic: Topic, offsets: Offsets) -> bool:
        """Commit outside a transaction. False means not yet."""
        with attempt("commit offsets"):
            self._consumer.commit(offsets=self.to_commit(topic, offsets), asynchronous=False)
        return True

    def close(self) -> None:
        with suppress(KafkaException, SystemError):  # Seen in mid-rebalance. The session ends by itself.
            self._consumer.close()


class Group(GroupOffsets):
    def __init__(self, cluster: Cluster, role: str, topic: str) -> None:
        # A new partition or a recreated topic brings a rebalance once the member sees it.
        super().__init__(cluster, role, **{"topic.metadata.refresh.interval.ms": 3000})
        self.partitions: frozenset[int] = frozenset()
        self.joined = False
        self.losses = 0  # Times that the group went on without us, so that others may have done our work.
        self._group_metadata: Any = None
        self._unconfirmed: tuple[Topic, Offsets] | None = None
        self._consumer.subscribe(
            [topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
        )

    def group_metadata(self) -> Any:
        """Our place in the group when we were last given partitions; a broker refuses it once it is stale."""
        if self._group_metadata is None:
            raise Rebalance
        return self._group_metadata

    def commit(self, topic: Topic, offsets: Offsets) -> bool:
        """A failure, which is usual during a rebalance, loses nothing: the work itself is done."""
        try:
            super().commit(topic, offsets)
        except Outage as outage:
            log.debug("%s", outage)
            self._unconfirmed = (topic, offsets)
            return False
        self._unconfirmed = None
        return True

    def _on_assign(self, member: Consumer, added: list[TopicPartition]) -> None:
        for partition in added:
            partition.offset = OFFSET_END
        member.incremental_assign(added)
        member.pause(added)
        self.partitions |= {partition.partition for partition in added}
        self.joined = True
        self._renew_group_metadata()

    def _on_revoke(self, member: Consumer, removed: list[TopicPartition]) -> None:
        if self._unconfirmed:
            self.commit(*self._unconfirmed)
        self.partitions -= {partition.partition for partition in removed}
        self._renew_group_metadata()

    def _renew_group_metadata(self) -> None:
        """Not at commit time: by then we may be evicted, and a broker accepts blank metadata unchecked."""
        metadata = self._consumer.consumer_group_metadata()
        self._group_metadata = metadata if self._consumer.memberid() else None

    def _on_lost(self, member: Consumer, removed: list[TopicPartition]) -> None:
        self.partitions = frozenset()
        self.joined = False
        self.losses += 1
        self._group_metadata = None
        self._unconfirmed = None
