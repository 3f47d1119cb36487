"""A plain Kafka client's view of a deployment, which shares no code with the product."""

import json
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from spanwatch_services.local.processes import wait_until

PARTITIONS = {"training": 1, "test": 4, "labeled": 2, "review": 1, "dead-letters": 1}


class Topics:
    """The topics NAME.ROLE on one broker."""

    def __init__(self, address, name):
        self.address, self.name = address, name
        self.config = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self.config)

    def __getitem__(self, role):
        return f"{self.name}.{role}"

    def create(self, role, partitions=1, config=None):
        topic = NewTopic(self[role], partitions, 1, config=config or {})
        self.admin.create_topics([topic])[self[role]].result()
        wait_until(lambda: len(self.partitions(role)) == partitions)

    def create_all(self):
        for role, partitions in PARTITIONS.items():
            self.create(role, partitions)
        return self

    def delete(self, role):
        self.admin.delete_topics([self[role]])[self[role]].result()
        wait_until(lambda: not self.partitions(role))

    def recreate(self, role, partitions=1, config=None):
        self.delete(role)
        self.create(role, partitions, config)

    def grow(self, role, partitions):
        self.admin.create_partitions([NewPartitions(self[role], partitions)])[self[role]].result()
        wait_until(lambda: len(self.partitions(role)) == partitions)

    def expire(self, role, before, partition=0):
        for answer in self.admin.delete_records([TopicPartition(self[role], partition, before)]).values():
            answer.result()

    def partitions(self, role):
        return sorted(self.admin.list_topics(self[role], timeout=30).topics[self[role]].partitions)

    def send(self, role, records, **options):
        """Dicts go as JSON. Unless told where, records go round the partitions."""
        failures = []
        producer = Producer(self.config | {"enable.idempotence": True, "retry.backoff.ms": 10})
        partitions = self.partitions(role)
        for index, record in enumerate(records):
            value = json.dumps(record).encode() if isinstance(record, dict) else record
            where = {"partition": partitions[index % len(partitions)]} | options
            producer.produce(self[role], value, on_delivery=lambda error, _: failures.append(error), **where)
        assert producer.flush(60) == 0
        assert not any(failures)

    def messages(self, role, at_least=0, timeout=90):
        """Every committed message, once there are `at_least` so many."""
        config = {"group.id": "test", "enable.partition.eof": True, "enable.auto.commit": False}
        consumer = Consumer(self.config | config | {"fetch.wait.max.ms": 20})
        partitions = self.partitions(role)
        consumer.assign([TopicPartition(self[role], p, OFFSET_BEGINNING) for p in partitions])
        found, ended, deadline = [], set(), time.monotonic() + timeout
        try:
            while len(found) < at_least or len(ended) < len(partitions):
                assert time.monotonic() < deadline, f"{role} has {len(found)} messages, not {at_least}"
                for message in consumer.consume(10_000, 0.05):
                    if message.error() is None:
                        found.append(message)
                        ended.discard(message.partition())
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        ended.add(message.partition())
        finally:
            consumer.close()
        return found

    def records(self, role, at_least=0):
        return [json.loads(message.value()) for message in self.messages(role, at_least)]

    def reasons(self, at_least=0):
        letters = self.messages("dead-letters", at_least)
        return [dict(letter.headers())["spanwatch.error.reason"].decode() for letter in letters]
