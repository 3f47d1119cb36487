"""Kafka clients with our settings, and questions about topics."""

import pkgutil
import random
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple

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
from spanwatch_services.kafka.deadlines import GRACE_SECONDS, Guarded, Stuck
from spanwatch_services.logs import kafka_log, log
from spanwatch_services.offsets import Offsets, is_known
from spanwatch_services.settings.groups.worker import start_time
from spanwatch_services.settings.settings import Settings

DEFAULT_MAX_MESSAGE_BYTES = 1_000_000
SESSION_SECONDS = 10
DELIVERY_SECONDS = 20  # Of a message, and of a transaction.
MAX_POLL_SECONDS = 90  # Also the longest that a stuck or vanished member can hold up a rebalance.
_BATCH_OVERHEAD_BYTES = 1024  # A broker's limit covers the framing of a batch too.
_STALE_MEMBER = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
}
_UNSUPPORTED = {KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION, KafkaError.INVALID_REQUEST}
_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


class Refused(SpanwatchError):
    """Kafka won't let this user do something, and waiting won't cure that."""


class MissingTopic(Outage):
    def __init__(self, topic: str) -> None:
        super().__init__(
            f"the topic {topic} does not exist; create it with `spanwatch topics`, or check its name"
        )


class Topic(NamedTuple):
    """A topic as the broker described it at `time` (seconds since the epoch)."""

    name: str
    id: str  # Empty if the broker doesn't tell just now, so compare with `ids_differ`.
    ends: Offsets  # What a reader of committed records can reach.
    time: float


def failure(error: KafkaError, doing: str) -> SpanwatchError:
    """The exception for a Kafka error. Waiting cures anything but a missing right."""
    if error.code() in _DENIED:
        return Refused(f"Kafka refused to let us {doing} ({error.name()}); grant this user that right")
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
        self._admin = self.client(AdminClient, {}, self.timeout)

    @property
    def admin(self) -> Guarded:
        if self._admin.is_stuck:
            self.renew_admin()
        return self._admin

    def renew_admin(self) -> None:
        """Another thread may be using the old client, which goes when that is done."""
        self._admin = self.client(AdminClient, {}, self.timeout)

    def seconds(self, name: str, default: float) -> float:
        """A librdkafka property that the user may have set, in milliseconds."""
        try:
            return float(self.settings.librdkafka.get(name, default * 1000)) / 1000
        except ValueError:
            raise SpanwatchError(f"the librdkafka property {name} must be a number") from None

    def client(
        self, kind: Callable[[dict[str, Any]], Any], defaults: dict[str, Any], seconds: float
    ) -> Guarded:
        """A client with the user's properties laid over `defaults`. No call should take over `seconds`."""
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
            return Guarded(kind(config), seconds + GRACE_SECONDS)
        except KafkaException as error:
            raise SpanwatchError(f"can't make a Kafka client: {error.args[0].str()}") from None

    def consumer(self, group: str, **overrides: Any) -> Guarded:
        """A consumer that reads committed records, and neither commits nor jumps on its own."""
        session = self.seconds("session.timeout.ms", SESSION_SECONDS)
        defaults = {
            "group.id": f"{self.settings.name}.{group}",
            "group.protocol": "classic",
            "partition.assignment.strategy": "cooperative-sticky",
            "session.timeout.ms": SESSION_SECONDS * 1000,
            "max.poll.interval.ms": max(MAX_POLL_SECONDS, round(session)) * 1000,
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
        # A commit takes no timeout, and waits a whole session for a missing coordinator.
        return self.client(Consumer, defaults | overrides, self.timeout + session)

    def partitions(self, topic: str) -> list[int]:
        return self._look_up(topic)[0]

    def describe(self, topic: str) -> Topic:
        asked = time.time()
        partitions, has_controller = self._look_up(topic)
        # The client sends that request to the controller, and would wait for one until it timed out.
        topic_id = self.topic_id(topic) if has_controller else ""
        return Topic(topic, topic_id, self._offsets(topic, partitions, OffsetSpec.latest()), asked)

    def topic_id(self, topic: str) -> str:
        return self.topic_ids([topic])[topic]

    def topic_ids(self, topics: list[str]) -> dict[str, str]:
        with attempt(f"describe {', '.join(topics)}"):
            answers = self.admin.describe_topics(TopicCollection(topics), request_timeout=self.timeout)
            found = {topic: str(self.wait_for(answers[topic]).topic_id) for topic in topics}
        return {topic: topic_id if is_known(topic_id) else "" for topic, topic_id in found.items()}

    def beginnings(self, topic: Topic) -> Offsets:
        return self._offsets(topic.name, topic.ends, OffsetSpec.earliest())

    def high_watermarks(self, topic: Topic) -> Offsets:
        """Unlike `topic.ends`, these count the records of open transactions."""
        return self._offsets(topic.name, topic.ends, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED)

    def offsets_at(self, topic: Topic, timestamp: int) -> Offsets:
        """Of the first record from this time on (in milliseconds), in the partitions that have one."""
        found = self._offsets(topic.name, topic.ends, OffsetSpec.for_timestamp(timestamp))
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def starts(self, topic: Topic, start: str | None = None) -> Offsets:
        """Where `earliest`, `latest` or a time points in each partition. By default, the `from` setting."""
        start = start or self.settings.from_
        if (seconds := start_time(start)) is None:
            return dict(topic.ends) if start == "latest" else self.beginnings(topic)
        return topic.ends | self.offsets_at(topic, int(seconds * 1000))

    def topic_config(self, topic: str) -> dict[str, str]:
        """Empty if the broker can't tell, or this user may not ask."""
        # Any broker knows it, so this works while the cluster names no controller.
        broker = random.choice(list(self._topic_metadata(topic).brokers))
        return self._config(ConfigResource(ResourceType.TOPIC, topic), broker)

    def broker_config(self) -> dict[str, str]:
        """That of any one broker. Empty if it can't tell, or this user may not ask."""
        broker = random.choice(list(self.metadata().brokers))
        return self._config(ConfigResource(ResourceType.BROKER, str(broker)), broker)

    def wait_for(self, answer: Future[Any]) -> Any:
        """The result of an admin request."""
        try:
            return answer.result(self.timeout + GRACE_SECONDS)
        except TimeoutError:
            self.renew_admin()
            raise Stuck("admin request", self.timeout + GRACE_SECONDS) from None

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
            metadata = self.admin.list_topics(topic, timeout=self.timeout)
        except KafkaException:
            self.admin.poll(0)
            raise Outage(
                f"can't reach Kafka at {self.settings.kafka} ({self._last_error});"
                " check --kafka, the security settings, and that the broker is running"
            ) from None
        if not metadata.brokers:
            raise Outage(f"Kafka at {self.settings.kafka} names no broker that this listener reaches")
        return metadata

    def _look_up(self, topic: str) -> tuple[list[int], bool]:
        """A topic's partitions, and whether the cluster has a controller to answer admin requests."""
        metadata = self._topic_metadata(topic)
        return sorted(metadata.topics[topic].partitions), metadata.controller_id in metadata.brokers

    def _topic_metadata(self, topic: str) -> Any:
        metadata = self.metadata(topic)
        if (error := metadata.topics[topic].error) is None:
            return metadata
        if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise MissingTopic(topic)
        raise failure(error, f"use the topic {topic}")

    def _config(self, resource: ConfigResource, broker: int) -> dict[str, str]:
        try:
            answers = self.admin.describe_configs([resource], request_timeout=self.timeout, broker=broker)
            entries = self.wait_for(answers[resource])
        except KafkaException as error:
            if error.args[0].code() in _DENIED | _UNSUPPORTED:
                return {}
            raise failure(error.args[0], f"read the configuration of {resource.name}") from None
        return {name: entry.value for name, entry in entries.items()}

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
            return {asked.partition: self.wait_for(answer).offset for asked, answer in answers.items()}

    def _on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = " ".join(error.str().split()).partition(" (after ")[0]
        log.debug("Kafka: %s", error.str())


def _resolve(callback: str) -> Any:
    try:
        return pkgutil.resolve_name(callback)
    except (ImportError, AttributeError, ValueError) as error:
        raise SpanwatchError(f"can't load oauth_callback {callback}: {error}; check PYTHONPATH") from None
