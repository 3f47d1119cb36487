"""One topic in memory, with as much of `Cluster` and of a consumer as reading it takes."""

import json

from confluent_kafka import TIMESTAMP_CREATE_TIME, KafkaError, Message

from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.kafka.locator import Locator
from spanwatch_services.kafka.reader import fingerprint
from spanwatch_services.kafka.subscription import Inputs, Subscription
from spanwatch_services.offsets import stored_offsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.service import Batch, Takeover


class FakeCluster:
    timeout = 1
    starts = Cluster.starts

    def __init__(self, topic_id="first", partitions=1, name="spanwatch.training", now=1000, **settings):
        self.settings, self.id, self.name = Settings(**settings), topic_id, name
        self.logs = {partition: [] for partition in range(partitions)}
        self.ends = dict.fromkeys(self.logs, 0)
        self.firsts = dict.fromkeys(self.logs, 0)
        self.config = {}
        self.now = now

    @property
    def topic(self):
        return Topic(self.name, self.id, dict(self.ends), 0)

    def send(self, records, partition=0, headers=None, timestamp=None):
        """Each record is a millisecond after the last, unless a time is given."""
        for record in records:
            self.now += 1
            value = record if isinstance(record, bytes) else json.dumps(record).encode()
            place = {"topic": self.name, "partition": partition, "offset": self.ends[partition]}
            time = TIMESTAMP_CREATE_TIME, timestamp or self.now
            self.logs[partition].append(Message(**place, value=value, headers=headers, timestamp=time))
            self.ends[partition] += 1
        return self

    def copy_from(self, other, first=0, stop=None):
        """As a mirror does: with the timestamps, and with new offsets."""
        for partition, log in other.logs.items():
            for message in log[first:stop]:
                self.send([message.value()], partition, message.headers(), message.timestamp()[1])
        return self

    def expire(self, before, partition=0):
        self.logs[partition] = [message for message in self.logs[partition] if message.offset() >= before]
        self.firsts[partition] = before

    def batch(self, offsets=None):
        """All that lies after these offsets."""
        messages = [m for p, log in self.logs.items() for m in log if m.offset() >= (offsets or {}).get(p, 0)]
        fingerprints = {partition: fingerprint(log[-1]) for partition, log in self.logs.items() if log}
        return Batch(messages, dict(self.ends), {}, fingerprints)

    def stored(self):
        """What a worker that has read everything commits."""
        return stored_offsets(self.id, self.ends, self.batch().fingerprints)

    def locator(self):
        return Locator(self, "test", self.topic)

    def takeover(self, stored=None):
        locator, stored = self.locator(), stored or {}
        return Takeover(
            self,
            Inputs(Subscription(self.topic.name), {self.topic.name: self.topic}),
            committed=locator.locate(stored).offsets,
            max_message_bytes=10**6,
            keep_alive=lambda: None,
            offset_metadata=[entry.metadata for entry in stored.values() if entry.metadata],
            starts=lambda: self.starts(self.topic),
            locate=locator.locate,
        )

    def describe(self, name):
        return self.topic

    def beginnings(self, topic):
        return dict(self.firsts)

    def high_watermarks(self, topic):
        return dict(self.ends)

    def offsets_at(self, topic, timestamp):
        later = {
            p: [m.offset() for m in log if m.timestamp()[1] >= timestamp] for p, log in self.logs.items()
        }
        return {partition: offsets[0] for partition, offsets in later.items() if offsets}

    def topic_config(self, topic):
        return self.config

    def consumer(self, group):
        return _Consumer(self)


class _Consumer:
    def __init__(self, cluster):
        self._cluster, self._queue = cluster, []

    def incremental_assign(self, starts):
        for start in starts:
            partition, cluster = start.partition, self._cluster
            self._queue += [
                message for message in cluster.logs[partition] if message.offset() >= start.offset
            ]
            end = KafkaError(KafkaError._PARTITION_EOF)
            self._queue.append(Message(partition=partition, offset=cluster.ends[partition], error=end))

    def incremental_unassign(self, stopped):
        partitions = {each.partition for each in stopped}
        self._queue = [message for message in self._queue if message.partition() not in partitions]

    def consume(self, count, timeout):
        taken, self._queue = self._queue[:count], self._queue[count:]
        return taken

    def discard(self, close):
        pass
