"""A copy of each group's offsets in a compacted topic of our own, where they can't expire.

Kafka forgets a group's offsets after a week without members, and when their topic is deleted. A group that
has none would look new. The copy is written with every commit, and read only if the group has no offset.

GROUP/TOPIC/PARTITION   JSON: a `StoredOffset`
"""

from collections.abc import Callable

import msgspec

from spanwatch_services import stored_json
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster, Refused
from spanwatch_services.kafka.outputs import Output
from spanwatch_services.kafka.reader import read_range
from spanwatch_services.logs import log
from spanwatch_services.offsets import Commit, Fingerprint, StoredOffset, StoredOffsets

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
                key = b"%s%d" % (self._prefix(topic), partition)
                if self._written.get(key) != stored:
                    self._written[key] = stored
                    outputs.append(Output(self.name, msgspec.json.encode(_Value(FORMAT, *stored)), key))
        return outputs

    def read(self, topic: str, keep_alive: Callable[[], None] = lambda: None) -> StoredOffsets:
        """Waits for the transactions that are open now."""
        cluster, prefix = self._cluster, self._prefix(topic)
        described = cluster.describe(self.name)
        beginnings, ends = cluster.beginnings(described), cluster.high_watermarks(described)
        values: dict[bytes, bytes | None] = {}
        for messages in read_range(cluster, self._group, self.name, beginnings, ends):
            keep_alive()
            values |= {message.key() or b"": message.value() for message in messages}
        found = {}
        for key, raw in values.items():
            if key.startswith(prefix) and raw is not None:
                value = stored_json.decode(raw, _Value, FORMAT, f"{key.decode()} in {self.name}")
                stored = StoredOffset(value.offset, value.topic_id, value.last, value.metadata)
                found[int(key.removeprefix(prefix))] = stored
        return found

    def _prefix(self, topic: str) -> bytes:
        return f"{self._cluster.settings.name}.{self._group}/{topic}/".encode()
