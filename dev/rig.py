"""A throwaway deployment of real servers and workers, for the soak and the fault harness."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dev.kafka_server import KafkaServer
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.local.workers import Worker
from spanwatch_services.logs import kafka_log
from spanwatch_services.settings.settings import Settings
from spanwatch_services.settings.topics import TOPIC_ROLES

SERVICES = ("trainer", "classifier", "detector")


@dataclass
class Rig:
    directory: Path
    kafka: KafkaServer
    redis: RedisServer
    settings: Settings
    cluster: Cluster
    _stack: ExitStack

    def worker(self, service: str, settings: Mapping[str, object]) -> Worker:
        """A worker, not yet started, that ends with the rig."""
        ours = {"name": self.settings.name, "kafka": self.kafka.address, "redis": self.redis.url}
        env = {f"SPANWATCH_{key.upper()}": str(value) for key, value in (ours | dict(settings)).items()}
        worker = Worker(service, [], self.directory, env)
        self._stack.callback(worker.kill)
        return worker


@contextmanager
def open_rig(
    directory: Path, redis_config: Iterable[str] = (), kafka: KafkaServer | None = None, name: str = "rig"
) -> Iterator[Rig]:
    """Starts Redis and, unless one is given, Kafka; and creates the topics."""
    kafka_log.disabled = True  # Our own clients' complaints; the workers have their logs.
    with ExitStack() as stack:
        stack.callback(setattr, kafka_log, "disabled", False)
        kafka = kafka or stack.enter_context(KafkaServer(directory / "kafka"))
        redis = stack.enter_context(RedisServer(directory / "redis", list(redis_config)))
        cluster = Cluster(Settings(name=name, kafka=kafka.address, redis=redis.url))
        for role in TOPIC_ROLES:
            topics.create(cluster, role, partitions=4)
        yield Rig(directory, kafka, redis, cluster.settings, cluster, stack)
