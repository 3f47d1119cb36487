"""The one consume loop.

It has one way to recover, whatever went wrong: drop everything that is not committed, fence our own
producer, and have the service resume from its last commit. A rebalance and a restart take the same path.
"""

import math
import os
import signal
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from confluent_kafka import Message

from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import Conflict, Outage, Rebalance, RedisOutage, RegistryOutage
from spanwatch_services.kafka import last_commands
from spanwatch_services.kafka.cluster import MAX_POLL_SECONDS, Cluster, MissingTopic
from spanwatch_services.kafka.dead_letters import DeadLetter, FloodWatch
from spanwatch_services.kafka.delivery import AtLeastOnce, open_delivery
from spanwatch_services.kafka.group import GroupMember
from spanwatch_services.kafka.offsets_topic import OffsetsTopic
from spanwatch_services.kafka.outputs import Result
from spanwatch_services.kafka.reader import Reader
from spanwatch_services.kafka.subscription import Inputs, NamedPartition, Subscription
from spanwatch_services.logs import log
from spanwatch_services.memory import freeze_loaded_objects
from spanwatch_services.offsets import Commit, Fingerprints, Offsets, ids_differ, stored_offsets
from spanwatch_services.registry.client import Registry
from spanwatch_services.worker import health
from spanwatch_services.worker.batch_size import BatchSizer
from spanwatch_services.worker.metrics import DEPENDENCY_UP, WorkerMetrics
from spanwatch_services.worker.resumption import Resumption
from spanwatch_services.worker.service import Batch, Service

WATCH_SECONDS = 1
ID_TRUST_SECONDS = 0.25  # Less than the half second for which a consumer rests when its topic vanishes.
LONGEST_BACKOFF_SECONDS = 3
LEAST_STANDSTILL_SECONDS = 5
RENEW_SECONDS = MAX_POLL_SECONDS + 10  # Of failing, after which the clients themselves are suspect.
STOP_SECONDS = 45  # After a broker outage, a call to the Kafka client can block for longer than that.


class Assignment(NamedTuple):
    """What we work on. When it changes, the service resumes."""

    topic_ids: dict[str, str]
    partitions: frozenset[int]  # Their ids.
    losses: int


def run(service: Service) -> None:
    """Run a service until SIGTERM or SIGINT, which let the current batch finish."""
    loop = Loop(service, threading.Event())
    # A thread hears the signal through a pipe: a handler would wait for whatever call the main thread is in.
    heard, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)

    def stop_on_signal() -> None:
        os.read(heard, 1)
        if loop.is_started:  # Before that there is nothing to finish, and compiling can take minutes.
            loop.stop.set()
            time.sleep(STOP_SECONDS)
            log.warning("still waiting for a server; leaving what is not committed to the next worker")
        os._exit(0)

    threading.Thread(target=stop_on_signal, daemon=True).start()
    loop.run()


class Loop:
    def __init__(self, service: Service, stop: threading.Event) -> None:
        self.service = service
        self.settings = settings = service.settings
        self.stop = stop
        self.cluster = Cluster(settings)
        self.subscription = Subscription.of(settings, service.reads)
        self.output_topics = [settings.topic(role) for role in (*service.writes, "dead-letters")]
        self.metrics = WorkerMetrics(service.role, settings.name, self.output_topics)
        self.watchdog = health.Watchdog(max(LEAST_STANDSTILL_SECONDS, 1.5 * settings.connect_timeout))
        self.flood = FloodWatch()
        self.last_commands = cache(partial(last_commands.read, self.cluster))  # Later ones show in Redis.
        instance = "" if service.single else f".{uuid.uuid4().hex}"
        self.transactional_id = f"{settings.name}.{service.role}{instance}"
        self.assignment: Assignment | None = None
        self.delivery: AtLeastOnce | None = None
        self.committed: Commit = {}
        self.fingerprints: Fingerprints = {}  # They go with the offsets that the service last asked for.
        self.renew_at = math.inf
        self.id_trusted_until: dict[str, float] = {}
        self.batch_sizer = BatchSizer(settings.batch_size, service.batch_seconds)
        self.is_started = False
        self.trouble: str | None = "starting"
        self.kafka_trouble: Exception | None = None
        self.registry_retry: Callable[[], object] | None = None

    def run(self) -> None:
        self._start()
        watcher = health.repeat(self._watch_topic, WATCH_SECONDS, self.stop)
        health.repeat(self._report_standstill, WATCH_SECONDS, self.stop)
        backoff = 0.0
        try:
            while not self.stop.wait(backoff):
                try:
                    self.turn()
                    backoff = 0.0
                except Outage as outage:
                    self._drop_uncommitted(outage)
                    backoff = min(2 * backoff + 0.05, LONGEST_BACKOFF_SECONDS)
            if self.assignment and self.assignment.partitions:
                self.service.stop()
        finally:
            self.stop.set()
            self._abandon_delivery()
            self.reader.close()
            self.group.close()
            watcher.join()
        log.info("stopped")

    def turn(self) -> None:
        self.watchdog.doing = "finding its partitions and its place in them"
        self._renew_suspect_clients()
        self._keep_alive()
        if self.registry_retry:  # Until it succeeds, resuming would only lead to the same record again.
            self.registry_retry()
            self.registry_retry = None
        self._follow_assignment()
        self.watchdog.doing = "reading"
        messages = self.reader.read(
            self.batch_sizer.records, self.service.linger, self.service.paused(self.reader.positions.keys())
        )
        self.reader.check_progress(self.latest.ends)
        if messages:
            self._check_topic_ids(messages)
        if self.reader.positions:
            began = time.monotonic()
            positions, fingerprints = dict(self.reader.positions), dict(self.reader.fingerprints)
            batch = Batch(messages, positions, self._caught_up_at(), fingerprints)
            self.watchdog.doing = "processing a batch"
            result = self.service.process(batch)
            self.watchdog.doing = "committing a batch"
            letters = self.commit(result, batch.offsets if result.offsets is None else result.offsets)
            seconds = time.monotonic() - began
            self._count(batch, result, letters, seconds)
            self.batch_sizer.observe(len(messages), seconds)
            self.watchdog.doing = "finishing a batch"
            self.service.finish_batch()
        self.watchdog.note_turn()
        if not self.group.joined:
            self.trouble = self.trouble or "waiting to rejoin the consumer group"
            return
        self.renew_at = time.monotonic() + RENEW_SECONDS
        if self.trouble:
            log.info("running")
            self.trouble = None

    def commit(self, result: Result, offsets: Offsets) -> list[DeadLetter]:
        """Returns the dead letters that were sent."""
        assert self.delivery is not None
        for partition, last in self.reader.fingerprints.items():
            if last.offset < offsets.get(partition, 0):
                self.fingerprints[partition] = last
        topics, fingerprints = self.inputs.topics, self.inputs.split(self.fingerprints)
        stored = {
            name: stored_offsets(topics[name].id, each, fingerprints[name], self.service.offset_metadata)
            for name, each in self.inputs.split(offsets).items()
        }
        # The client retries a commit to a topic that was just deleted for long, so idle ones are left out.
        changed = {name: each for name, each in stored.items() if each and each != self.committed.get(name)}
        if not changed and result.is_empty:
            self.delivery.poll()
            return []
        delivered = self.delivery.commit_batch(result, self.group, changed or stored)
        self.service.store(offsets)
        if delivered.has_committed_offsets:
            self.committed = stored
        self.metrics.last_commit.set_to_current_time()
        return delivered.dead_letters

    def problem(self) -> str | None:
        """Why /readyz fails, if it does."""
        problem = self.trouble or self.kafka_trouble or self.watchdog.standstill() or self.service.problem()
        return self.settings.conceal(str(problem)) if problem else None

    def _start(self) -> None:
        """Fail at once on a wrong address or a missing topic; later the same faults are outages."""
        settings, service = self.settings, self.service
        probes = {"/livez": self.watchdog.death, "/readyz": self.problem}
        port = health.serve(settings.metrics_host, settings.metrics_port, probes)
        self.metrics.ready.set_function(lambda: self.problem() is None)
        self.metrics.kafka_up.set_function(lambda: self.kafka_trouble is None)
        self.first_seen = self.latest = self.inputs = self.subscription.describe(self.cluster)
        for topic in self.output_topics:
            self.cluster.partitions(topic)
        if settings.schema_registry:
            Registry(settings).subjects()
            DEPENDENCY_UP.labels(service.role, "registry").set_function(lambda: self.registry_retry is None)
        service.start(self.stop)
        # A full collection over numba's objects would stall the loop for longer than a batch takes.
        freeze_loaded_objects()
        self.is_started = True
        self.reader = Reader(self.cluster, service.role, self.subscription)
        self._join()
        address = f"http://{settings.metrics_host}:{port}/metrics"
        log.info("%s started on %s; metrics at %s", service.role, self.subscription.name, address)

    def _join(self) -> None:
        self.group = GroupMember(self.cluster, self.service.role)
        self._subscribe()
        self.renew_at = time.monotonic() + RENEW_SECONDS

    def _renew_suspect_clients(self) -> None:
        """Each outage brings a new producer and reader. The member stays longer, to spare a rebalance."""
        if self.group.is_stuck or time.monotonic() > self.renew_at:
            log.warning("joining the group again, with new Kafka clients")
            self.assignment = None
            self.cluster.renew_admin()
            self.group.close()
            self._join()

    def _report_standstill(self) -> None:
        if standstill := self.watchdog.standstill():
            log.warning("%s", standstill)

    def _keep_alive(self) -> None:
        self.watchdog.beat()
        self.metrics.last_loop.set_to_current_time()
        self.group.poll()

    def _deciding_topic(self) -> str:
        """Of a `single` service, the member that has this topic's partition 0 is the active one.

        Among several inputs none will do, as they come and go and each member sees that at another moment.
        """
        return self.output_topics[0] if self.subscription.has_several else min(self.latest.topics)

    def _subscribe(self) -> None:
        deciding = [self._deciding_topic()] if self.service.single else []
        self.group.subscribe(sorted({*self.latest.topics, *deciding}))

    def _wanted(self, latest: Inputs) -> Assignment:
        if not self.service.single:
            partitions = latest.ids(self.group.partitions)
        elif NamedPartition(self._deciding_topic(), 0) in self.group.partitions:
            partitions = frozenset(latest.ends)
        else:
            partitions = frozenset()
        known = {name: topic.id for name, topic in self.inputs.topics.items()}
        topic_ids = {name: topic.id or known.get(name, "") for name, topic in latest.topics.items()}
        return Assignment(topic_ids, partitions, self.group.losses)

    def _follow_assignment(self) -> None:
        if isinstance(trouble := self.kafka_trouble, MissingTopic):
            raise trouble.with_traceback(None)
        self._subscribe()
        if self._wanted(self.latest) == self.assignment:
            return
        self.assignment = None
        self.reader.reset()
        self.latest = self.inputs = self.subscription.describe(self.cluster)
        wanted = self._wanted(self.inputs)
        self.metrics.active.set(bool(wanted.partitions))
        if self.service.single or not wanted.partitions:
            self._abandon_delivery()
        if wanted.partitions:
            self._resume(wanted)
        else:
            self.service.stand_by()
            if self.group.joined:
                log.info("standing by, with no partitions")
        self.assignment = wanted

    def _keep_assignment(self, wanted: Assignment) -> None:
        """A poll can give partitions away, and renews our generation, so the broker would not stop us."""
        self._keep_alive()
        now = self._wanted(self.inputs)
        if now.losses != wanted.losses or not wanted.partitions <= now.partitions:
            raise Rebalance

    def _resume(self, wanted: Assignment) -> None:
        cluster, service, partitions = self.cluster, self.service, wanted.partitions
        if self.delivery is None:
            offsets_topic = OffsetsTopic.open(cluster, service.role)
            self.delivery = open_delivery(
                cluster, service.role, self.output_topics, self.transactional_id, offsets_topic
            )
        resumption = Resumption(
            cluster,
            service,
            self.inputs,
            self.first_seen,
            self.metrics,
            partial(self._keep_assignment, wanted),
        )
        offsets, self.fingerprints = resumption.resume(
            partitions, self.group, self.delivery, self.last_commands
        )
        self.reader.seek(offsets, self.fingerprints)
        self.committed = {}  # So the starting point is committed at once, and `from` applies only once.
        for name, positions in self.inputs.split(offsets).items():
            if positions:
                log.info("reading %s from offsets %s", name, positions)

    def _drop_uncommitted(self, outage: Outage) -> None:
        if isinstance(outage, Rebalance):
            log.info("%s; resuming from the last commit", outage)
        else:
            log.warning("%s; will resume from the last commit", outage)
            self.trouble = str(outage)
            self.batch_sizer.halve()  # In case the batch itself was the trouble, by outlasting a transaction.
        if isinstance(outage, RegistryOutage):
            self.registry_retry = outage.retry
        if isinstance(outage, RedisOutage | RegistryOutage | Conflict):
            self.renew_at = time.monotonic() + RENEW_SECONDS
        self.metrics.recoveries[outage.cause].inc()
        self.assignment = None
        self._abandon_delivery()

    def _abandon_delivery(self) -> None:
        if self.delivery is not None:
            self.delivery.abandon()
            self.delivery = None

    def _check_topic_ids(self, messages: list[Message]) -> None:
        """librdkafka goes on into a recreated topic at the old offsets, and says nothing."""
        now, topics = time.monotonic(), self.inputs.topics
        read = {message.topic() for message in messages} if self.subscription.has_several else topics
        told = {name for name, topic in self.latest.topics.items() if topic.id}
        names = [name for name in told.intersection(read) if now > self.id_trusted_until.get(name, 0)]
        if not names:
            return
        self.id_trusted_until |= dict.fromkeys(names, now + ID_TRUST_SECONDS)
        for name, topic_id in self.cluster.topic_ids(names).items():
            if ids_differ(topic_id, topics[name].id):
                raise Outage(f"{name} has been recreated")

    def _watch_topic(self) -> None:
        """To a consumer, an outage and a recreated topic both look like silence. So we ask."""
        try:
            self.latest = latest = self.subscription.describe(self.cluster)
        except SpanwatchError as error:
            log.warning("%s", error)
            self.kafka_trouble = error
            return
        self.kafka_trouble = None
        positions, named = dict(self.reader.positions), self.subscription.named_partition
        self.metrics.set_lag({named(p): max(0, latest.ends.get(p, 0) - at) for p, at in positions.items()})

    def _caught_up_at(self) -> dict[int, float]:
        latest, times = self.latest.topics, {}
        for name, positions in self.inputs.split(self.reader.positions).items():
            if (topic := latest.get(name)) and not ids_differ(topic.id, self.inputs.topics[name].id):
                times[name] = {
                    p: topic.time for p, at in positions.items() if at >= topic.ends.get(p, math.inf)
                }
        return self.subscription.join(times)

    def _count(self, batch: Batch, result: Result, letters: list[DeadLetter], seconds: float) -> None:
        metrics = self.metrics
        reasons = Counter(letter.error.reason for letter in letters)
        written = Counter(output.topic for output in result.outputs)
        written[self.output_topics[-1]] += len(letters)
        for outputs in result.per_record:
            written[outputs.topic] += max(0, len(outputs.sources) - reasons["output_too_large"])
        for topic, count in written.items():
            metrics.outputs[topic].inc(count)
        metrics.count_dead_letters(reasons)
        metrics.flood.set(self.flood.flooded(len(batch.messages), letters))
        if batch.messages:
            metrics.records.inc(len(batch.messages))
            metrics.batch.observe(seconds)
            metrics.latency.observe(max(0.0, time.time() - batch.messages[0].timestamp()[1] / 1000))
