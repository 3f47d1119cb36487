"""A copy of each group's offsets in a compacted topic of our own, where they can't expire.

Kafka forgets a group's offsets after a week without members, and when their topic is deleted. A group that
has none would look new. The copy is written with every commit, and read only if the group has no offset.

GROUP/TOPIC/PARTITION   JSON: a `StoredOffset`
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec

from spanwatch_services import stored_json
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster, Refused
from spanwatch_services.kafka.outputs import Output
from spanwatch_services.kafka.reader import read_range
from spanwatch_services.logs import log
from spanwatch_services.offsets import Commit, Fingerprint, History, StoredOffset, StoredOffsets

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
        outputs = []
        for topic, entries in offsets.items():
            for partition, stored in entries.items():
                key = b"%s%s/%d" % (self._prefix, topic.encode(), partition)
                if self._written.get(key) != stored:
                    self._written[key] = stored
                    outputs.append(Output(self.name, msgspec.json.encode(_Value(FORMAT, *stored)), key))
        return outputs

    def read(self, topic: str, keep_alive: Callable[[], None] = lambda: None) -> StoredOffsets:
        """Waits for the transactions that are open now."""
        found = {number: raw for name, number, raw in self._scan(keep_alive) if name == topic}
        return {number: self._decode(raw) for number, raw in found.items() if raw is not None}

    def history(self, keep_alive: Callable[[], None] = lambda: None) -> History:
        """Of all the group's topics. Until compaction, it includes those whose name another has taken."""
        found: History = defaultdict(dict)
        for name, number, raw in self._scan(keep_alive):
            if raw is not None:
                stored = self._decode(raw)
                found[name, stored.topic_id][number] = stored
        return found

    def _scan(self, keep_alive: Callable[[], None]) -> Iterator[tuple[str, int, bytes | None]]:
        """The topic, partition and value of each of the group's records."""
        cluster = self._cluster
        described = cluster.describe(self.name)
        beginnings, ends = cluster.beginnings(described), cluster.high_watermarks(described)
        for messages in read_range(cluster, self._group, self.name, beginnings, ends):
            keep_alive()
            for message in messages:
                if (key := message.key() or b"").startswith(self._prefix):
                    _, topic, partition = key.decode().split("/")
                    yield topic, int(partition), message.value()

    def _decode(self, raw: bytes) -> StoredOffset:
        value = stored_json.decode(raw, _Value, FORMAT, f"an offset in {self.name}")
        return StoredOffset(value.offset, value.topic_id, value.last, value.metadata)
