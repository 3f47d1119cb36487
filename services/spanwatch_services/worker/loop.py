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
from functools import partial
from typing import NamedTuple

from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import Conflict, Outage, Rebalance, RedisOutage
from spanwatch_services.kafka.cluster import MAX_POLL_SECONDS, Cluster, MissingTopic, Topic
from spanwatch_services.kafka.dead_letters import DeadLetter, FloodWatch
from spanwatch_services.kafka.delivery import AtLeastOnce, open_delivery
from spanwatch_services.kafka.group import Group
from spanwatch_services.kafka.locator import Locator
from spanwatch_services.kafka.offsets_topic import OffsetsTopic
from spanwatch_services.kafka.outputs import Result
from spanwatch_services.kafka.reader import Reader
from spanwatch_services.logs import log
from spanwatch_services.memory import freeze_loaded_objects
from spanwatch_services.offsets import Fingerprints, Offsets, StoredOffsets, ids_differ, stored_offsets
from spanwatch_services.worker import health
from spanwatch_services.worker.batch_size import BatchSizer
from spanwatch_services.worker.metrics import WorkerMetrics
from spanwatch_services.worker.service import Batch, Service, Takeover
from spanwatch_services.worker.starting_point import StartingPoint

WATCH_SECONDS = 1
ID_TRUST_SECONDS = 0.25  # Less than the half second for which a consumer rests when its topic vanishes.
LONGEST_BACKOFF_SECONDS = 3
LEAST_STANDSTILL_SECONDS = 5
RENEW_SECONDS = MAX_POLL_SECONDS + 10  # Of failing, after which the clients themselves are suspect.
STOP_SECONDS = 45  # After a broker outage, a call to the Kafka client can block for longer than that.


class Assignment(NamedTuple):
    """What we work on. When it changes, the service resumes."""

    topic_id: str
    partitions: frozenset[int]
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
        self.output_topics = [settings.topic(role) for role in (*service.writes, "dead-letters")]
        self.metrics = WorkerMetrics(service.role, settings.name, self.output_topics)
        self.watchdog = health.Watchdog(max(LEAST_STANDSTILL_SECONDS, 1.5 * settings.connect_timeout))
        self.flood = FloodWatch()
        instance = "" if service.single else f".{uuid.uuid4().hex}"
        self.transactional_id = f"{settings.name}.{service.role}{instance}" if service.transactional else None
        self.assignment: Assignment | None = None
        self.delivery: AtLeastOnce | None = None
        self.committed: StoredOffsets = {}
        self.fingerprints: Fingerprints = {}  # They go with the offsets that the service last asked for.
        self.renew_at = math.inf
        self.id_trusted_until = 0.0
        self.batch_sizer = BatchSizer(settings.batch_size, service.batch_seconds)
        self.is_started = False
        self.trouble: str | None = "starting"
        self.kafka_trouble: Exception | None = None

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
        self._follow_assignment()
        self.watchdog.doing = "reading"
        messages = self.reader.read(
            self.batch_sizer.records, self.service.linger, self.service.paused(self.reader.positions.keys())
        )
        self.reader.check_progress(self.latest.ends)
        if messages:
            self._check_topic_id()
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
        stored = stored_offsets(self.topic.id, offsets, self.fingerprints, self.service.offset_metadata)
        if stored == self.committed and result.is_empty:
            self.delivery.poll()
            return []
        store = partial(self.service.store, offsets)
        delivered = self.delivery.commit_batch(result, self.group, self.topic.name, stored, store)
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
        self.first_seen = self.latest = self.topic = self.cluster.describe(settings.topic(service.reads))
        for topic in self.output_topics:
            self.cluster.partitions(topic)
        service.start(self.stop)
        # A full collection over numba's objects would stall the loop for longer than a batch takes.
        freeze_loaded_objects()
        self.is_started = True
        self.reader = Reader(self.cluster, service.role, self.topic.name)
        self._join()
        address = f"http://{settings.metrics_host}:{port}/metrics"
        log.info("%s started on %s; metrics at %s", service.role, self.topic.name, address)

    def _join(self) -> None:
        self.group = Group(self.cluster, self.service.role, self.topic.name)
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

    def _wanted(self) -> Assignment:
        topic, partitions = self.latest, self.group.partitions
        if self.service.single:
            partitions = frozenset(topic.ends if 0 in partitions else ())
        return Assignment(topic.id or self.topic.id, partitions.intersection(topic.ends), self.group.losses)

    def _follow_assignment(self) -> None:
        if isinstance(self.kafka_trouble, MissingTopic):
            raise MissingTopic(self.topic.name)
        if self._wanted() == self.assignment:
            return
        self.assignment = None
        self.reader.reset()
        self.latest = self.topic = self.cluster.describe(self.topic.name)
        wanted = self._wanted()
        self.metrics.active.set(bool(wanted.partitions))
        if self.service.single or not wanted.partitions:
            self._abandon_delivery()
        if wanted.partitions:
            self._resume(set(wanted.partitions))
        else:
            self.service.stand_by()
            if self.group.joined:
                log.info("standing by, with no partitions")
        self.assignment = wanted

    def _resume(self, partitions: set[int]) -> None:
        cluster, service, topic = self.cluster, self.service, self.topic
        if self.delivery is None:
            offsets_topic = OffsetsTopic.open(cluster, service.role)
            self.delivery = open_delivery(
                cluster, service.role, self.output_topics, self.transactional_id, offsets_topic
            )
        point = StartingPoint(cluster, topic, self.first_seen, self.metrics)
        locator = Locator(cluster, service.role, topic, self._keep_alive)
        stored = self.group.stored(topic, partitions, self.delivery.offsets_topic, self._keep_alive)
        if not stored and not service.single:
            stored = self._start_group(partitions, point, locator)
        owned = {partition: entry for partition, entry in stored.items() if partition in partitions}
        takeover = Takeover(
            cluster,
            topic,
            committed=locator.locate(owned).offsets,
            max_message_bytes=self.delivery.max_message_bytes,
            keep_alive=self._keep_alive,
            offset_metadata=[entry.metadata for _, entry in sorted(stored.items()) if entry.metadata],
            starts=point.of_new_group,
            locate=locator.locate,
        )
        resumed = service.resume(takeover)
        if not (stored or resumed):
            resumed = point.of_new_group()
        offsets = point.within_log(partitions, resumed)
        self.fingerprints = locator.fingerprints(offsets)
        self.reader.seek(offsets, self.fingerprints)
        self.committed = {}  # So the starting point is committed at once, and `from` applies only once.
        log.info("reading %s from offsets %s", topic.name, self.reader.positions)

    def _start_group(self, partitions: set[int], point: StartingPoint, locator: Locator) -> StoredOffsets:
        """One member commits the start of every partition. So one with no offset has been added since."""
        assert self.delivery is not None
        if 0 not in partitions:
            raise Rebalance("the member that has partition 0 has yet to start the new group")
        if self.delivery.offsets_topic is None:
            starts = point.of_group_that_may_have_expired(self.output_topics[0])
        else:
            starts = point.of_new_group()
        stored = stored_offsets(self.topic.id, starts, locator.fingerprints(starts))
        if not self.delivery.commit_batch(
            Result(), self.group, self.topic.name, stored
        ).has_committed_offsets:
            raise Rebalance
        return stored

    def _drop_uncommitted(self, outage: Outage) -> None:
        if isinstance(outage, Rebalance):
            log.info("%s; resuming from the last commit", outage)
        else:
            log.warning("%s; will resume from the last commit", outage)
            self.trouble = str(outage)
            self.batch_sizer.halve()  # In case the batch itself was the trouble, by outlasting a transaction.
        if isinstance(outage, RedisOutage | Conflict):
            self.renew_at = time.monotonic() + RENEW_SECONDS
        self.metrics.recoveries[outage.cause].inc()
        self.assignment = None
        self._abandon_delivery()

    def _abandon_delivery(self) -> None:
        if self.delivery is not None:
            self.delivery.abandon()
            self.delivery = None

    def _check_topic_id(self) -> None:
        """librdkafka goes on into a recreated topic at the old offsets, and says nothing."""
        if self.latest.id and time.monotonic() > self.id_trusted_until:
            self.id_trusted_until = time.monotonic() + ID_TRUST_SECONDS
            if ids_differ(self.cluster.topic_id(self.topic.name), self.topic.id):
                raise Outage(f"{self.topic.name} has been recreated")

    def _watch_topic(self) -> None:
        """To a consumer, an outage and a recreated topic both look like silence. So we ask."""
        try:
            self.latest = topic = self.cluster.describe(self.topic.name)
        except SpanwatchError as error:
            log.warning("%s", error)
            self.kafka_trouble = error
            return
        self.kafka_trouble = None
        positions = dict(self.reader.positions)
        self.metrics.set_lag({p: max(0, topic.ends.get(p, 0) - offset) for p, offset in positions.items()})

    def _caught_up_at(self) -> dict[int, float]:
        topic: Topic = self.latest
        if ids_differ(topic.id, self.topic.id):
            return {}
        return {
            p: topic.time
            for p, offset in self.reader.positions.items()
            if offset >= topic.ends.get(p, math.inf)
        }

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
