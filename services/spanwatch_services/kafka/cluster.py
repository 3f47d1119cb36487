"""Kafka clients with our settings, and questions about topics."""

import pkgutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType

from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import Outage, Rebalance
from spanwatch_services.logs import kafka_log, log
from spanwatch_services.offsets import Offsets
from spanwatch_services.settings.settings import Settings

Client = TypeVar("Client")

DEFAULT_MAX_MESSAGE_BYTES = 1_000_000
_BATCH_OVERHEAD_BYTES = 1024  # A broker's limit covers the framing of a batch too.
_STALE_MEMBER = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
}
_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class MissingTopic(Outage):
    def __init__(self, topic: str) -> None:
        super().__init__(
            f"the topic {topic} does not exist; create it with `spanwatch topics`, or check its name"
        )


class Topic(NamedTuple):
    """A topic as the broker described it at `time` (seconds since the epoch)."""

    name: str
    id: str  # Changes when the topic is recreated. Empty if the broker doesn't tell.
    ends: Offsets  # What a reader of committed records can reach.
    time: float


def failure(error: KafkaError, doing: str) -> SpanwatchError:
    """The exception for a Kafka error. Waiting cures anything but a missing right."""
    if error.code() in _DENIED:
        return SpanwatchError(f"Kafka refused to let us {doing} ({error.name()}); grant this user that right")
    if error.code() in _STALE_MEMBER:
        return Rebalance()
    return Outage(f"can't {doing}: {error.str()}")


@contextmanager
def attempt(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(error.args[0], doing) from None
    except SystemError as error:  # How the client reports a fatal error if it has run a callback since.
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        if not isinstance(cause, KafkaException):
            raise
        raise failure(cause.args[0], doing) from None


class Cluster:
    """Makes clients for one Kafka cluster, and answers questions about its topics."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.timeout = settings.connect_timeout
        self._last_error = "no answer"
        self.admin = self.client(AdminClient, {})

    def client(self, kind: Callable[[dict[str, Any]], Client], defaults: dict[str, Any]) -> Client:
        """A client with the user's properties laid over `defaults`."""
        config = {
            "bootstrap.servers": self.settings.kafka,
            "client.id": self.settings.name,
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 2000,
            "socket.keepalive.enable": True,
            "logger": kafka_log,
            "error_cb": self._on_error,
            **defaults,
            **self.settings.librdkafka,
        }
        if self.settings.oauth_callback:
            config["oauth_cb"] = _resolve(self.settings.oauth_callback)
        try:
            return kind(config)
        except KafkaException as error:
            raise SpanwatchError(f"can't make a Kafka client: {error.args[0].str()}") from None

    def consumer(self, group: str, **overrides: Any) -> Consumer:
        """A consumer that reads committed records, and neither commits nor jumps on its own."""
        defaults = {
            "group.id": f"{self.settings.name}.{group}",
            "group.protocol": "classic",
            "partition.assignment.strategy": "cooperative-sticky",
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 500,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "fetch.wait.max.ms": 100,
            "fetch.queue.backoff.ms": 10,
            "queued.max.messages.kbytes": 16_384,
        }
        return self.client(Consumer, defaults | overrides)

    def partitions(self, topic: str) -> list[int]:
        return self._look_up(topic)[0]

    def describe(self, topic: str) -> Topic:
        asked = time.time()
        partitions, has_controller = self._look_up(topic)
        # Without a controller, as on librdkafka's built-in broker, the request would time out.
        topic_id = self.topic_id(topic) if has_controller else ""
        return Topic(topic, topic_id, self._offsets(topic, partitions, OffsetSpec.latest()), asked)

    def topic_id(self, topic: str) -> str:
        with attempt(f"describe {topic}"):
            answers = self.admin.describe_topics(TopicCollection([topic]), request_timeout=self.timeout)
            return str(answers[topic].result().topic_id)

    def beginnings(self, topic: Topic) -> Offsets:
        return self._offsets(topic.name, topic.ends, OffsetSpec.earliest())

    def high_watermarks(self, topic: Topic) -> Offsets:
        """Unlike `topic.ends`, these count the records of open transactions."""
        return self._offsets(topic.name, topic.ends, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)

    def starts(self, topic: Topic) -> Offsets:
        """Where the `from` setting points in each partition."""
        if (seconds := self.settings.start_time()) is None:
            return dict(topic.ends) if self.settings.from_ == "latest" else self.beginnings(topic)
        found = self._offsets(topic.name, topic.ends, OffsetSpec.for_timestamp(int(seconds * 1000)))
        return {p: offset if offset >= 0 else topic.ends[p] for p, offset in found.items()}

    def topic_config(self, topic: str) -> dict[str, str]:
        """A topic's configuration; empty if the broker won't tell, or this user may not ask."""
        if not self._look_up(topic)[1]:
            return {}
        resource = ConfigResource(ResourceType.TOPIC, topic)
        try:
            entries = self.admin.describe_configs([resource], request_timeout=self.timeout)[resource].result()
        except KafkaException as error:
            if error.args[0].code() in _DENIED:
                return {}
            raise failure(error.args[0], f"read the configuration of {topic}") from None
        return {name: entry.value for name, entry in entries.items()}

    def max_message_bytes(self, topics: Iterable[str]) -> int:
        """The size of the largest message that all of these topics take."""
        limits = [self.topic_config(topic).get("max.message.bytes") for topic in topics]
        sizes = [
            int(limit) - _BATCH_OVERHEAD_BYTES if limit else DEFAULT_MAX_MESSAGE_BYTES for limit in limits
        ]
        return min(max(min(sizes, default=DEFAULT_MAX_MESSAGE_BYTES), 1000), 10**9)  # librdkafka's range

    def metadata(self, topic: str | None = None) -> Any:
        self.admin.poll(0)  # Serves error reports and renews an OAuth token.
        try:
            return self.admin.list_topics(topic, timeout=self.timeout)
        except KafkaException:
            self.admin.poll(0)
            raise Outage(
                f"can't reach Kafka at {self.settings.kafka} ({self._last_error});"
                " check --kafka, the security settings, and that the broker is running"
            ) from None

    def _look_up(self, topic: str) -> tuple[list[int], bool]:
        """A topic's partitions, and whether the cluster has a controller to answer admin requests."""
        metadata = self.metadata(topic)
        found = metadata.topics[topic]
        if found.error is None:
            return sorted(found.partitions), metadata.controller_id in metadata.brokers
        if found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise MissingTopic(topic)
        raise failure(found.error, f"use the topic {topic}")

    def _offsets(
        self,
        topic: str,
        partitions: Iterable[int],
        which: OffsetSpec,
        isolation: IsolationLevel = IsolationLevel.READ_COMMITTED,
    ) -> Offsets:
        wanted = {TopicPartition(topic, partition): which for partition in partitions}
        with attempt(f"list the offsets of {topic}"):
            answers = self.admin.list_offsets(wanted, isolation_level=isolation, request_timeout=self.timeout)
            return {asked.partition: answer.result().offset for asked, answer in answers.items()}

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = " ".join(error.str().split()).partition(" (after ")[0]
        log.debug("Kafka: %s", error.str())


def _resolve(callback: str) -> Any:
    try:
        return pkgutil.resolve_name(callback)
    except (ImportError, AttributeError, ValueError) as error:
        raise SpanwatchError(f"can't load oauth_callback {callback}: {error}; check PYTHONPATH") from None
