"""Throwaway deployments on a real Kafka and Redis, and plain clients to feed and read them."""

import subprocess
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from dev.kafka_server import FULL_SPEED, KafkaServer
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.local.workers import SPANWATCH, Worker, clean_environment


class Servers(NamedTuple):
    kafka: KafkaServer
    redis: RedisServer


@contextmanager
def running_servers(folder: Path) -> Iterator[Servers]:
    with (
        KafkaServer(folder / "kafka", java_options=FULL_SPEED) as kafka,
        RedisServer(folder / "redis", ["appendonly yes"]) as redis,
    ):
        yield Servers(kafka, redis)


class Deployment(ExitStack):
    """Topics under a new name, with default settings. Its workers are killed at the end of the block."""

    def __init__(self, servers: Servers) -> None:
        super().__init__()
        self.servers = servers
        self.name = f"bench-{uuid.uuid4().hex[:8]}"
        self.flags = ["--name", self.name, "--kafka", servers.kafka.address]
        self.run("topics")
        self.producer = self.new_producer({"linger.ms": 1})

    def run(self, *arguments: object) -> None:
        command = [*SPANWATCH, *map(str, arguments), *self.flags]
        subprocess.run(command, env=clean_environment(), check=True, stdout=subprocess.DEVNULL)

    def start(self, service: str, *arguments: object, env: Mapping[str, str] | None = None) -> Worker:
        flags = [*self.flags, "--redis", self.servers.redis.url, *arguments]
        return self.enter_context(Worker(service, flags, self.servers.kafka.directory.parent, env))

    def topic(self, role: str) -> str:
        return f"{self.name}.{role}"

    def partitions(self, role: str) -> list[int]:
        return sorted(self.producer.list_topics(self.topic(role), 30).topics[self.topic(role)].partitions)

    def send(self, role: str, messages: Iterable[bytes]) -> None:
        """Round the partitions."""
        topic, partitions = self.topic(role), len(self.partitions(role))
        for number, message in enumerate(messages):
            self.producer.produce(topic, message, partition=number % partitions)
        self.producer.flush()

    def new_producer(self, settings: dict[str, Any] | None = None) -> Producer:
        defaults = {"queue.buffering.max.messages": 0, "delivery.report.only.error": True}
        return Producer({"bootstrap.servers": self.servers.kafka.address, **defaults, **(settings or {})})

    @contextmanager
    def reading(self, role: str) -> Iterator[Consumer]:
        """A consumer of committed records, from the beginning."""
        settings = {"group.id": "benchmark", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        consumer = Consumer({"bootstrap.servers": self.servers.kafka.address, **settings})
        consumer.assign(
            [TopicPartition(self.topic(role), p, OFFSET_BEGINNING) for p in self.partitions(role)]
        )
        try:
            yield consumer
        finally:
            consumer.close()


def total(workers: Sequence[Worker], metric: str) -> float:
    return sum(worker.metric(metric) for worker in workers)


def wait_for(workers: Sequence[Worker], metric: str, least: float, timeout: float = 300) -> None:
    """Until the workers' sum is at least so much. It asks seldom, since answering costs them CPU time."""
    deadline = time.monotonic() + timeout
    while total(workers, metric) < least:
        for worker in workers:
            worker.check()
        if time.monotonic() > deadline:
            raise TimeoutError(f"{metric} has not reached {least:,.0f}")
        time.sleep(0.3)


@contextmanager
def frozen(workers: Sequence[Worker]) -> Iterator[None]:
    """What is sent meanwhile is a backlog to them."""
    for worker in workers:
        worker.freeze()
    yield
    for worker in workers:
        worker.thaw()


def cpu_seconds_of(*pids: int) -> float:
    """So far, of all threads."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)  # As clock_getcpuclockid(3) makes the id.
