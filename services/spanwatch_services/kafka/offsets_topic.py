"""A copy of each group's offsets in a compacted topic of our own, where they can't expire.

Kafka forgets a group's offsets after a week without members, and when their topic is deleted. A group that
has none would look new. After a crash, a coordinator can also answer with old offsets, or with none for as
long as it runs. So the copy is written with every commit, and read whenever a worker resumes.

GROUP/TOPIC/PARTITION   JSON: a `StoredOffset`
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import msgspec

from spanwatch_services import stored_json
from spanwatch_services.errors import Outage, Rebalance
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster, Refused, Topic
from spanwatch_services.kafka.outputs import Output
from spanwatch_services.kafka.reader import read_range
from spanwatch_services.logs import log
from spanwatch_services.offsets import Commit, Fingerprint, History, StoredOffset, ids_differ

FORMAT = 1


class _Value(msgspec.Struct):
    format: int
    offset: int
    topic_id: str
    last: Fingerprint | None
    metadata: str


class OffsetsTopic:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self.name = cluster.settings.topic("offsets")
        self._cluster, self._group = cluster, group
        self._prefix = f"{cluster.settings.name}.{group}/".encode()
        self._written: dict[bytes, StoredOffset] = {}
        self._obsolete: list[bytes] = []  # Keys to delete with the next changes.

    @classmethod
    def open(cls, cluster: Cluster, group: str) -> "OffsetsTopic | None":
        """Creates the topic if it is missing. None if this user may not do that, or may not see it."""
        try:
            topics.create(cluster, "offsets")
        except Refused as refusal:
            log.warning("%s. Until then, a group that loses its offsets can't find its place", refusal)
            return None
        return cls(cluster, group)

    def changes(self, offsets: Commit) -> list[Output]:
        """The records that bring the copy up to date. If they are not delivered, use a new object."""
        outputs = [Output(self.name, None, key) for key in self._obsolete]
        self._obsolete = []
        for topic, entries in offsets.items():
            for partition, stored in entries.items():
                key = self._key(topic, partition)
                if self._written.get(key) != stored:
                    self._written[key] = stored
                    outputs.append(Output(self.name, msgspec.json.encode(_Value(FORMAT, *stored)), key))
        return outputs

    def read(self, keep_alive: Callable[[], None] = lambda: None) -> Commit:
        """The latest copy for each partition. Waits for the transactions that are open now."""
        found: Commit = {}
        for key, raw in dict(self._scan(keep_alive)).items():
            if raw is not None:
                topic, partition = _parse_key(key)
                found.setdefault(topic, {})[partition] = self._decode(raw)
        return found

    def mark_obsolete(self, copies: Commit, topics: Iterable[Topic]) -> None:
        """Has the next commit delete the copies for partitions that a recreated topic no longer has.

        Or, if that topic grew, its new partitions would be given the offsets of the old ones.
        """
        self._obsolete = [
            self._key(topic.name, partition)
            for topic in topics
            for partition, stored in copies.get(topic.name, {}).items()
            if partition not in topic.ends and ids_differ(stored.topic_id, topic.id)
        ]

    def history(self, keep_alive: Callable[[], None] = lambda: None) -> History:
        """Of all the group's topics. Until compaction, it includes those whose name another has taken."""
        found: History = defaultdict(dict)
        for key, raw in self._scan(keep_alive):
            if raw is not None:
                (topic, partition), stored = _parse_key(key), self._decode(raw)
                found[topic, stored.topic_id][partition] = stored
        return found

    def _key(self, topic: str, partition: int) -> bytes:
        return b"%s%s/%d" % (self._prefix, topic.encode(), partition)

    def _scan(self, keep_alive: Callable[[], None]) -> Iterator[tuple[bytes, bytes | None]]:
        """The key and the value of each of the group's records."""
        cluster = self._cluster
        described = cluster.describe(self.name)
        beginnings, ends = cluster.beginnings(described), cluster.high_watermarks(described)
        try:
            for messages in read_range(cluster, self._group, self.name, beginnings, ends):
                keep_alive()
                for message in messages:
                    if (key := message.key() or b"").startswith(self._prefix):
                        yield key, message.value()
        except Rebalance:
            raise
        except Outage as outage:
            raise Outage(f"{outage} (an open transaction holds that topic up until it ends)") from None

    def _decode(self, raw: bytes) -> StoredOffset:
        value = stored_json.decode(raw, _Value, FORMAT, f"an offset in {self.name}")
        return StoredOffset(value.offset, value.topic_id, value.last, value.metadata)


def _parse_key(key: bytes) -> tuple[str, int]:
    _, topic, partition = key.decode().split("/")
    return topic, int(partition)
