"""The latest messages of a topic, read when a page asks for them."""

from collections.abc import Callable, Iterator

from confluent_kafka import Message

from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.kafka.reader import read_range
from spanwatch_services.offsets import Offsets, ids_differ
from spanwatch_services.serve.batches import ROLE


class TopicTail:
    """Joins no group and commits nothing, so every replica of `serve` sees all of the topic."""

    def __init__(self, connect: Callable[[], Cluster], name: str, latest: int) -> None:
        """It never goes back further than the `latest` offsets of each partition."""
        self._connect = connect
        self.name = name
        self._latest = latest
        self._topic_id = ""
        self._positions: Offsets = {}

    def new_messages(self) -> Iterator[Message]:
        """Those committed since the last call that ran to its end."""
        cluster = self._connect()
        topic = cluster.describe(self.name)
        has_shrunk = any(topic.ends.get(partition, 0) < end for partition, end in self._positions.items())
        positions = {} if has_shrunk or ids_differ(topic.id, self._topic_id) else self._positions
        if positions != topic.ends:
            beginnings = cluster.beginnings(topic)
            starts = {
                partition: max(positions.get(partition, 0), beginnings[partition], end - self._latest)
                for partition, end in topic.ends.items()
            }
            for messages in read_range(cluster, ROLE, self.name, starts, topic.ends):
                yield from messages
        self._topic_id, self._positions = topic.id or self._topic_id, topic.ends
