"""Keeps two workers of each service alive under load, while faults are done to them."""

import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from dev import ROOT
from dev.faults.load import FRAME, TEXT_FIELD, Load
from dev.features import GROUPS, INPUTS, SECOND_INPUTS, Features
from dev.kafka_cluster import KafkaCluster
from dev.rig import Rig
from spanwatch.errors import BadModel, SpanwatchError
from spanwatch_services.errors import Outage
from spanwatch_services.kafka.cluster import Topic
from spanwatch_services.kafka.group import WITHOUT_WAITING, GroupOffsets
from spanwatch_services.local.workers import SPANWATCH, Worker
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.offsets import StoredOffsets

SERVICES = tuple(INPUTS)
TICK_SECONDS = 0.4
PATIENCE_SECONDS = 240  # It covers compiling the kernels.
SESSION_SECONDS, ANSWER_SECONDS, DELIVERY_SECONDS = 3, 4, 5
# Trees take over, and frames are deleted, every few dozen frames.
DETECTOR: dict[str, Any] = {"frame": f"{FRAME}s", "half_life": "8h", "history": "48h"}
SETTINGS = DETECTOR | {
    "grace": "3s",
    "snapshot_interval": 0.5,
    "connect_timeout": ANSWER_SECONDS,
    "librdkafka_session_timeout_ms": SESSION_SECONDS * 1000,
    "librdkafka_max_poll_interval_ms": 25_000,  # Also the longest that a member can hold up a rebalance.
    "librdkafka_fetch_wait_max_ms": 400,  # Idle workers then cost less.
    "librdkafka_message_timeout_ms": DELIVERY_SECONDS * 1000,
    "librdkafka_transaction_timeout_ms": DELIVERY_SECONDS * 1000,
}


class Harness:
    def __init__(self, rig: Rig, kafka: KafkaCluster, seed: int, sabotage: Sequence[str] = ()) -> None:
        self.rig, self.kafka = rig, kafka
        self.random = random.Random(seed)
        self.features = Features(rig)
        self.load = Load(rig, self.features, seed)
        self.storage = Storage(replace(rig.settings, connect_timeout=PATIENCE_SECONDS))
        self.traps = rig.directory / "traps"
        self.traps.mkdir()
        self.problems: list[str] = []
        self.is_replayable = True  # Whether the training topic still holds every record, in order.
        self.workers: dict[str, list[Worker]] = {service: [] for service in SERVICES}
        self.pinned: dict[str, str] = {}  # The snapshot that must label each of these test records, by id.
        self.unshared: set[int] = set()  # Log statements that were learned while Redis lost writes.
        self.totals: Counter[str] = Counter()
        self.groups = {
            service: rig.stack.enter_context(closing(GroupOffsets(rig.cluster, group, **WITHOUT_WAITING)))
            for service, group in GROUPS.items()
        }
        self._start = "earliest"
        self._sabotage = sabotage
        self._ticked = 0.0
        self.longest_wait = 0.0  # In seconds, for workers to catch up.
        for service in SERVICES:
            self.add_worker(service)
        self.settle()  # The first of each fill numba's cache, if it is cold.
        self.longest_wait = 0.0
        self._start = "latest"  # From now on, a worker that takes its group for new loses records.
        for service in SERVICES:
            self.add_worker(service)

    def add_worker(self, service: str, **settings: object) -> Worker:
        usual = {"from": self._start, "text_field": TEXT_FIELD if service == "trainer" else "text"}
        worker = self.features.worker(service, SETTINGS | usual | settings)
        worker.command[: len(SPANWATCH)] = [sys.executable, "-m", "dev.faults.worker"]
        worker.env = {
            **(worker.env or {}),
            "FAULT_SERVICE": service,
            "FAULT_TRAPS": str(self.traps),
            "FAULT_SABOTAGE": " ".join(self._sabotage),
            "PYTHONPATH": os.pathsep.join([str(ROOT), *filter(None, sys.path)]),
        }
        self.workers[service].append(worker.start())
        return worker

    def active(self, service: str) -> Worker:
        def find() -> list[Worker]:
            return [worker for worker in self.workers[service] if worker.metric("spanwatch_active")]

        self.wait(find, f"an active {service}")
        return self.random.choice(find() or self.workers[service])

    def wait(self, condition: Callable[[], object], what: str, *, load: bool = True) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not _holds(condition):
            if time.monotonic() > deadline:
                raise SpanwatchError(f"gave up waiting for {what}")
            self._restart_the_dead()
            time.sleep(max(0.0, self._ticked + TICK_SECONDS - time.monotonic()))
            self._ticked = time.monotonic()
            if load:
                self.load.tick()

    def wait_until_ready(self, service: str, *, load: bool = True) -> None:
        self.wait(lambda: all(worker.ready for worker in self.workers[service]), f"each {service}", load=load)

    def wait_for_kafka(self) -> None:
        """Until every broker is back, and has caught up in every partition."""

        def is_whole() -> bool:
            metadata = self.rig.cluster.metadata()
            partitions = [each for topic in metadata.topics.values() for each in topic.partitions.values()]
            if any(len(partition.isrs) < len(self.kafka.brokers) for partition in partitions):
                return False
            for service in SERVICES:
                self.input_of(service)
            self.load.reconnect()
            return True

        self.wait(is_whole, "Kafka", load=False)

    def spring_traps(self, services: Iterable[str], step: str, action: str) -> None:
        """Wait until one worker of each of these services has taken the action at this step."""
        traps = [self.traps / f"{service}.{step}" for service in services]
        for trap in traps:
            (draft := self.traps / "draft").write_text(action)
            draft.rename(trap)
        self.wait(lambda: not any(trap.exists() for trap in traps), f"the step {step}")

    def pass_time(self, seconds: float, *, load: bool = True) -> None:
        until = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() >= until, "time to pass", load=load)

    def settle(self, services: Sequence[str] = SERVICES, *, load: bool = True) -> None:
        """Wait until these services have committed all that has been sent so far."""
        if load:
            self.load.tick()
        ends = [(service, self.input_of(service)) for service in services]
        ends += [(each, self.rig.describe(name)) for each, name in SECOND_INPUTS.items() if each in services]
        began = time.monotonic()
        for service, topic in ends:
            self.wait(partial(self._has_committed, service, topic), f"the {service} to catch up", load=load)
        self.longest_wait = max(self.longest_wait, time.monotonic() - began)

    def input_of(self, service: str) -> Topic:
        return self.rig.describe(INPUTS[service])

    def committed(self, service: str) -> StoredOffsets:
        topic = self.input_of(service)
        return self.groups[service].committed(topic, set(topic.ends))

    def offset_metadata(self, service: str) -> list[str]:
        """What the service has committed with the offset of each partition."""
        return [entry.metadata for entry in self.committed(service).values()]

    def check_stored_model(self) -> None:
        """Now, since the next folding of the journal would hide damage."""
        try:
            with suppress(Outage):
                StateStore(self.storage).read()
        except BadModel as error:
            self.problems.append(f"counts: {error}")

    def drain(self) -> None:
        """Until all that has been sent has come out."""
        self.settle()
        self.settle(load=False)
        self.wait(self._has_closed_all, "the last frame to close", load=False)
        self._restart_the_dead()

    @contextmanager
    def stopped(self, service: str) -> Iterator[None]:
        self.retire(self.workers[service])
        yield
        self.add_worker(service)
        self.add_worker(service)

    def retire(self, workers: Sequence[Worker]) -> None:
        """Stop them for good, with SIGTERM."""
        workers = list(workers)
        for worker in workers:
            self.workers[worker.service].remove(worker)
            worker.signal(signal.SIGTERM)
        for worker in workers:
            worker.wait(PATIENCE_SECONDS)
            self._judge_exit(worker)

    def _all_workers(self) -> list[Worker]:
        return [worker for workers in self.workers.values() for worker in workers]

    def _has_closed_all(self) -> bool:
        ends = (worker.metric("spanwatch_frame_end_timestamp_seconds") for worker in self.workers["detector"])
        return self.load.end in ends

    def _has_committed(self, service: str, topic: Topic) -> bool:
        if service == "trainer":
            head = StateStore(self.storage).refresh()
            done = head.progress.offsets if head and head.progress.topic_id == topic.id else {}
        else:
            committed = self.groups[service].committed(topic, set(topic.ends))
            done = {p: entry.offset for p, entry in committed.items() if entry.topic_id in ("", topic.id)}
        return all(done.get(partition, 0) >= end for partition, end in topic.ends.items())

    def _restart_the_dead(self) -> None:
        for worker in self._all_workers():
            if not worker.running:
                self._judge_exit(worker)
                worker.start()

    def _judge_exit(self, worker: Worker) -> None:
        """A worker may exit by a signal, for a server that is missing at its start, or for a newer format."""
        code, log = worker.wait(), worker.log
        is_excused = code == 1 and (" started on " not in log or "newer than" in log[-300:])
        if "Traceback" in log or not (code in (0, -signal.SIGKILL, -signal.SIGTERM) or is_excused):
            raise SpanwatchError(f"{worker.title} ended with {code}: {log[-1500:]}")


def _holds(condition: Callable[[], object]) -> bool:
    try:
        return bool(condition())
    except Outage:
        return False
