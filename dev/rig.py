"""A throwaway deployment of real servers and workers, for the soak and the fault harness."""

import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from confluent_kafka import Message

from dev.kafka_cluster import KafkaCluster
from dev.kafka_server import KafkaServer
from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import Outage
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.kafka.reader import Reader
from spanwatch_services.local.processes import wait_until
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.local.workers import SPANWATCH, Worker, clean_environment
from spanwatch_services.logs import kafka_log
from spanwatch_services.settings.groups.topics import TOPIC_ROLES
from spanwatch_services.settings.settings import Settings

PATIENCE_SECONDS = 120  # Of our own clients.
SERVICES = ("trainer", "classifier", "detector")


@dataclass
class Rig:
    directory: Path
    kafka: KafkaServer | KafkaCluster
    redis: RedisServer
    settings: Settings
    cluster: Cluster
    stack: ExitStack

    def worker(self, service: str, settings: Mapping[str, object]) -> Worker:
        """A worker, not yet started, that ends with the rig."""
        worker = Worker(service, [], self.directory, self._variables(settings))
        self.stack.callback(worker.kill)
        return worker

    def run(self, *arguments: object) -> None:
        """A `spanwatch` command."""
        command, env = [*SPANWATCH, *map(str, arguments)], clean_environment(self._variables({}))
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        if done.returncode:
            raise SpanwatchError(f"spanwatch {arguments[0]} failed: {done.stderr[-1500:]}")

    def describe(self, role: str) -> Topic:
        """Outlasts an election."""

        def described() -> Topic | None:
            with suppress(Outage):
                return topic if (topic := self.cluster.describe(self.settings.topic(role))).id else None
            return None

        return wait_until(described, f"Kafka to describe the {role} topic", 2 * PATIENCE_SECONDS)

    def messages(self, role: str) -> list[Message]:
        """Every committed message, once the transactions that are open now have ended."""

        def read() -> list[list[Message]] | None:
            topic = self.describe(role)
            with suppress(Outage), closing(Reader(self.cluster, "audit", topic.name)) as reader:
                reader.seek(self.cluster.beginnings(topic))
                return [[], *reader.read_to(self.cluster.high_watermarks(topic))]
            return None

        return list(chain.from_iterable(wait_until(read, f"the {role} topic", 2 * PATIENCE_SECONDS)))

    def _variables(self, settings: Mapping[str, object]) -> dict[str, str]:
        ours = {"name": self.settings.name, "kafka": self.kafka.address, "redis": self.redis.url}
        return {f"SPANWATCH_{key.upper()}": str(value) for key, value in (ours | dict(settings)).items()}


@contextmanager
def open_rig(
    directory: Path,
    redis_config: Iterable[str] = (),
    kafka: KafkaServer | KafkaCluster | None = None,
    name: str = "rig",
) -> Iterator[Rig]:
    """Starts Redis and, unless one is given, Kafka; and creates the topics."""
    kafka_log.disabled = True  # Our own clients' complaints; the workers have their logs.
    with ExitStack() as stack:
        stack.callback(setattr, kafka_log, "disabled", False)
        kafka = kafka or stack.enter_context(KafkaServer(directory / "kafka"))
        redis = stack.enter_context(RedisServer(directory / "redis", list(redis_config)))
        patient: dict[str, Any] = {"message.timeout.ms": PATIENCE_SECONDS * 1000}
        cluster = Cluster(Settings(name=name, kafka=kafka.address, redis=redis.url, librdkafka=patient))
        for role in TOPIC_ROLES:
            topics.create(cluster, role, partitions=4)
        yield Rig(directory, kafka, redis, cluster.settings, cluster, stack)
