"""The servers and workers that the demo runs on, and their removal afterwards."""

import dataclasses
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Producer

from spanwatch.errors import SpanwatchError
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster, MissingTopic, attempt
from spanwatch_services.kafka.dead_letters import explanation_of
from spanwatch_services.kafka.delivery import Sender
from spanwatch_services.kafka.reader import Reader
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.local.workers import Worker
from spanwatch_services.logs import kafka_log
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.settings.groups.topics import TOPIC_ROLES
from spanwatch_services.settings.settings import KEYS, Settings
from spanwatch_services.terminal.display import note

# The built-in broker makes a second member of a group wait out most of a session timeout.
_BUILT_IN_VARIABLES = {"SPANWATCH_LIBRDKAFKA_SESSION_TIMEOUT_MS": "3000"}
# It keeps 5 MiB a partition, and a labeled record can be many times the size of its text.
_BYTES_AHEAD = 400_000
_POLL_SECONDS = 0.1
_STALL_SECONDS = 600  # Compiling on a slow machine takes minutes.


class Provided(NamedTuple):
    """Which of the servers and the name in the settings are the user's choice. We supply the rest."""

    kafka: bool
    redis: bool
    name: bool


class Servers(ExitStack):
    """Kafka, Redis and the deployments on them, for as long as the `with` block lasts."""

    def __init__(self, settings: Settings, provided: Provided, skip_bad: bool) -> None:
        super().__init__()
        self.settings, self.provided, self.skip_bad = settings, provided, skip_bad
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="spanwatch-demo-")))
        self._deployments: dict[str, Deployment] = {}

    def start(self) -> None:
        if not self.provided.redis:
            server = self.enter_context(RedisServer(self.directory / "redis"))
            self.settings = dataclasses.replace(self.settings, redis=server.url)
        if not self.provided.kafka:
            self._start_broker()

    def _start_broker(self) -> None:
        """librdkafka's own broker, inside this process. It has no real transactions, and drops old data."""
        self.broker_host = Producer({"test.mock.num.brokers": 1, "logger": kafka_log})
        self.callback(self.broker_host.poll, 0)  # The broker lives as long as its host.
        (broker,) = self.broker_host.list_topics(timeout=10).brokers.values()
        self.settings = dataclasses.replace(
            self.settings,
            kafka=f"{broker.host}:{broker.port}",
            delivery="at-least-once",
            librdkafka={},
            oauth_callback=None,
        )

    def deployment(self, suffix: str = "") -> "Deployment":
        """The one whose name is the demo's, with this suffix."""
        if suffix not in self._deployments:
            settings = dataclasses.replace(self.settings, name=self.settings.name + suffix)
            self._deployments[suffix] = self.enter_context(Deployment(self, settings))
            self._deployments[suffix].connect()
        return self._deployments[suffix]


class Deployment(ExitStack):
    """The topics, Redis keys and workers of one name."""

    def __init__(self, servers: Servers, settings: Settings) -> None:
        super().__init__()
        self._servers, self.settings = servers, settings
        self.built_in_broker = not servers.provided.kafka
        self.workers: list[Worker] = []
        self._refused = 0

    def connect(self) -> None:
        provided = self._servers.provided
        self.cluster = Cluster(self.settings)
        if provided.redis:
            self._claim_keys(keep=provided.name)
        if provided.kafka:
            self._create_topics(keep=provided.name)
        else:
            for role in TOPIC_ROLES:  # Asking the built-in broker for a topic creates it.
                self._servers.broker_host.list_topics(self.settings.topic(role), timeout=10)
        self.sender = Sender(
            self.cluster, [self.settings.topic(role) for role in ("training", "test", "documents")]
        )
        self._dead_letters = self.follow("dead-letters")

    def _claim_keys(self, keep: bool) -> None:
        storage = Storage(self.settings)

        def keys() -> list[bytes]:
            with storage.attempt():
                return list(storage.client.scan_iter(storage.key("*"), 1000))

        def delete_keys() -> None:
            with storage.attempt():
                for key in keys():
                    storage.client.unlink(key)

        if keys():
            raise self._name_taken("Redis")
        if not keep:
            self.callback(delete_keys)

    def _create_topics(self, keep: bool) -> None:
        cluster = self.cluster
        created: list[str] = []

        def delete_topics() -> None:
            if not created:
                return
            with attempt("delete the demo's topics"):
                for answer in cluster.admin.delete_topics(created).values():
                    cluster.wait_for(answer)

        if any(holds_records(cluster, role) for role in TOPIC_ROLES):
            raise self._name_taken("Kafka")
        if not keep:
            self.callback(delete_topics)
        for role in TOPIC_ROLES:
            if topics.create(cluster, role, partitions=4):
                created.append(self.settings.topic(role))

    def _name_taken(self, server: str) -> SpanwatchError:
        return SpanwatchError(
            f"{server} already holds data named {self.settings.name}, which the demo would add to;"
            " give another --name, or none"
        )

    def start_worker(self, service: str, *arguments: str) -> Worker:
        variables = _as_variables(self.settings) | (_BUILT_IN_VARIABLES if self.built_in_broker else {})
        worker = Worker(service, arguments, self._servers.directory, variables)
        self.workers.append(worker)
        self.callback(worker.kill)
        return worker.start()

    def wait_until(self, condition: Callable[[], object], awaited: str) -> None:
        """Gives up when the workers have long consumed nothing."""
        consumed, deadline = -1.0, 0.0
        while not condition():
            time.sleep(_POLL_SECONDS)
            self._check()
            if time.monotonic() > deadline:
                before, consumed = consumed, sum(w.metric("spanwatch_records_total") for w in self.workers)
                if consumed == before:
                    raise SpanwatchError(f"gave up waiting for {awaited}")
                deadline = time.monotonic() + _STALL_SECONDS
        self._check()

    def wait_for_workers(self, *workers: Worker) -> None:
        """Until each has its share of the input."""
        self.wait_until(
            lambda: all(each.ready and each.metric("spanwatch_active") for each in workers),
            "the workers to start",
        )

    def _check(self) -> None:
        """Raise if a worker has died, or a message was not delivered or was refused."""
        for worker in self.workers:
            worker.check()
            if worker.metric("spanwatch_skipped_records_total"):
                raise SpanwatchError(
                    "the broker dropped records; for this much data, give --kafka a real one"
                )
        self.sender.poll()
        letters = sum(worker.metric("spanwatch_dead_letters_total") for worker in self.workers)
        while self._refused < letters and not self.is_read(self._dead_letters):  # This may be the last check.
            for letter in self._dead_letters.read(1000):
                self._refused += 1
                self._on_refusal(explanation_of(letter))

    def _on_refusal(self, facts: dict[str, str]) -> None:
        which = f"training record {int(facts['offset']) + 1}" if facts["service"] == "trainer" else "a record"
        message = f"the {facts['service']} refused {which}: {facts['message']}"
        # No score is right without every test record.
        if not self._servers.skip_bad or facts["service"] == "classifier":
            raise SpanwatchError(message)
        note(message)

    def follow(self, role: str) -> Reader:
        name = self.settings.topic(role)
        reader = self.enter_context(closing(Reader(self.cluster, "demo", name)))
        reader.seek(dict.fromkeys(self.cluster.partitions(name), 0))
        return reader

    def is_read(self, reader: Reader) -> bool:
        """Whether the reader has had everything that is committed to its topic by now."""
        ends = self.cluster.describe(reader.topic).ends
        return all(reader.positions[partition] >= end for partition, end in ends.items())


class Feed:
    """Sends to one topic, never so far ahead of its reader that the built-in broker would drop anything."""

    def __init__(self, deployment: Deployment, role: str, partitions: int | None = None) -> None:
        self._deployment, self._topic = deployment, deployment.settings.topic(role)
        self._partitions = partitions or len(deployment.cluster.partitions(self._topic))
        self._unsent: deque[list[bytes]] = deque()
        self._bytes_before = [0]  # Each value that was sent, and the next.
        self.queued = 0
        self.done = 0

    def add(self, batches: Iterable[list[bytes]]) -> None:
        """The values of one batch are sent together."""
        for batch in batches:
            self._unsent.append(batch)
            self.queued += len(batch)

    def pump(self, done: int) -> None:
        """`done` says how many of the values have been consumed."""
        before = self._bytes_before
        self.done = min(done, len(before) - 1)
        while self._unsent and before[-1] - before[self.done] < _BYTES_AHEAD:
            for value in self._unsent.popleft():
                self._deployment.sender.produce(
                    self._topic, value, partition=(len(before) - 1) % self._partitions
                )
                before.append(before[-1] + len(value))


def holds_records(cluster: Cluster, role: str) -> bool:
    try:
        return any(cluster.describe(cluster.settings.topic(role)).ends.values())
    except MissingTopic:
        return False


def _as_variables(settings: Settings) -> dict[str, str]:
    """Settings as a worker's environment: unlike its arguments, other users can't read that."""
    values = {key: getattr(settings, setting.attribute) for key, setting in KEYS.items()}
    values = {key: value for key, value in values.items() if value != KEYS[key].default}
    for name, value in values.pop("librdkafka", {}).items():
        values[f"librdkafka_{name.replace('.', '_')}"] = value
    return {f"SPANWATCH_{key.upper()}": _as_text(value) for key, value in values.items()}


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
