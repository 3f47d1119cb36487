"""The consume loop's own promises, shown with a service that only copies its input."""

import subprocess
import sys
import threading
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer, TopicPartition

from spanwatch_services.errors import Outage
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.kafka.delivery import Sender, Transactions
from spanwatch_services.kafka.outputs import Output, PerRecordOutputs, Result
from spanwatch_services.local.processes import wait_until
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.batch_size import BatchSizer
from spanwatch_services.worker.loop import Loop
from spanwatch_services.worker.service import Service


class Copier(Service):
    role, reads, writes, linger = "copier", "test", ("labeled",), 0.01
    held = frozenset()
    batch = None

    def start(self, stop):
        pass

    def paused(self, partitions):
        return self.held

    def process(self, batch):
        self.batch = batch
        values = [message.value() for message in batch.messages]
        outputs = PerRecordOutputs(self.settings.topic("labeled"), values, batch.messages)
        return Result([outputs] if values else [])

    @property
    def owned(self):
        return set(self.batch.offsets) if self.batch else set()


class OnlyCopier(Copier):
    single = True

    def stand_by(self):
        self.batch = None


@pytest.fixture
def start(kafka, name, topics):
    """Runs a service in a thread, and gives it a `halt` method."""
    services = []

    def start(kind=Copier, **settings):
        service, stop = kind(Settings(name=name, kafka=kafka.address, **settings)), threading.Event()
        service.loop = Loop(service, stop)
        thread = threading.Thread(target=service.loop.run)
        service.halt = lambda: (stop.set(), thread.join())
        services.append(service)
        thread.start()
        wait_until(lambda: service.loop.problem() is None)
        return service

    yield start
    for service in services:
        service.halt()


def numbers(start, stop):
    return [{"n": n} for n in range(start, stop)]


def copied(topics, count):
    return sorted(record["n"] for record in topics.records("labeled", count))


def test_members_that_join_and_leave_copy_each_record_once(start, topics):
    first = start()
    topics.send("test", numbers(0, 500))
    second = start()
    topics.send("test", numbers(500, 1000))
    wait_until(lambda: len(first.owned) == len(second.owned) == 2)
    topics.send("test", numbers(1000, 1500))
    first.halt()
    topics.send("test", numbers(1500, 2000))
    assert copied(topics, 2000) == list(range(2000))


def test_a_single_service_has_one_active_member_that_reads_every_partition(start, topics):
    members = [start(OnlyCopier), start(OnlyCopier)]
    topics.send("test", numbers(0, 100))
    copied(topics, 100)
    wait_until(lambda: all(len(member.loop.group.partitions) == 2 for member in members))
    wait_until(lambda: sorted(len(member.owned) for member in members) == [0, 4])
    max(members, key=lambda member: len(member.owned)).halt()
    topics.send("test", numbers(100, 200))
    assert copied(topics, 200) == list(range(200))


def test_a_worker_that_loses_partitions_while_it_resumes_does_not_read_them(start, topics):
    resuming, foreign = threading.Event(), set()

    class Slow(Copier):
        def process(self, batch):
            foreign.update(batch.offsets.keys() - {each.partition for each in self.loop.group.partitions})
            return super().process(batch)

        def resume(self, takeover):
            if not resuming.is_set():
                resuming.set()
                wait_until(lambda: takeover.keep_alive() or len(self.loop.group.partitions) < 4)
                copied(topics, 50)  # By the other member.
                takeover.keep_alive()
            return takeover.committed

    topics.send("test", numbers(0, 100))
    joiner = threading.Thread(target=lambda: resuming.wait(60) and start())
    joiner.start()
    start(Slow)
    joiner.join()
    assert copied(topics, 100) == list(range(100))
    assert not foreign


def test_a_failure_in_mid_transaction_is_redone_and_not_repeated(start, topics):
    class Flaky(Copier):
        failures = 3

        def process(self, batch):
            result = super().process(batch)
            if batch.messages and self.failures:
                self.failures -= 1
                self.loop.delivery.send(result)
                self.loop.delivery.flush()
                raise Outage("planned")
            return result

    topics.send("test", numbers(0, 300))
    service = start(Flaky)
    assert copied(topics, 300) == list(range(300))
    assert service.failures == 0


@pytest.mark.parametrize("kind", [Copier, OnlyCopier])
def test_a_worker_that_wakes_after_its_eviction_cannot_commit_its_batch(start, topics, kind):
    asleep, wake = threading.Event(), threading.Event()

    class Sleeper(kind):
        def process(self, batch):
            if batch.messages:
                asleep.set()
                wake.wait(60)
            return super().process(batch)

    sleeper = start(Sleeper, librdkafka={"session.timeout.ms": 2000, "max.poll.interval.ms": 2000})
    topics.send("test", numbers(0, 100))
    assert asleep.wait(30)
    start(kind)
    copied(topics, 100)
    wake.set()
    wait_until(lambda: sleeper.loop.group.losses and sleeper.loop.problem() is None, "it to be ready again")
    topics.send("test", numbers(100, 200))
    assert copied(topics, 200) == list(range(200))


def test_a_paused_partition_waits_and_then_goes_on_where_it_was(start, topics):
    service = start(OnlyCopier)
    topics.send("test", numbers(0, 4))
    copied(topics, 4)
    service.held = {0}
    time.sleep(0.3)
    topics.send("test", numbers(4, 12))
    assert copied(topics, 10) == [n for n in range(12) if n not in (4, 8)]
    wait_until(lambda: service.batch.caught_up_at.keys() == {1, 2, 3})
    service.held = set()
    assert copied(topics, 12) == list(range(12))


def test_a_log_that_ends_in_aborted_records_and_markers_is_read_to_its_end(start, topics, name):
    producer = Producer(topics.config | {"transactional.id": name})
    producer.init_transactions()
    for n, end in enumerate([producer.commit_transaction, producer.abort_transaction]):
        producer.begin_transaction()
        producer.produce(topics["test"], b'{"n": %d}' % n, partition=0)
        producer.flush()
        end()
    service = start()
    wait_until(lambda: service.batch and service.batch.offsets[0] == 4 and 0 in service.batch.caught_up_at)
    assert copied(topics, 1) == [0]


@pytest.mark.parametrize("origin", ["latest", "time"])
def test_from_applies_to_a_new_group_only(start, topics, origin):
    topics.send("test", numbers(0, 10))
    time.sleep(0.01)
    options = {"from_": datetime.now(UTC).isoformat() if origin == "time" else origin}
    if origin == "time":
        topics.send("test", numbers(10, 12))
    start(**options).halt()
    topics.send("test", numbers(12, 20))
    start(**options)
    expected = list(range(10 if origin == "time" else 12, 20))
    assert copied(topics, len(expected)) == expected


@pytest.mark.parametrize("kind", [Copier, OnlyCopier])
def test_new_partitions_are_read_from_their_start(start, topics, kind):
    start(kind, from_="latest")
    topics.grow("test", 6)
    topics.send("test", numbers(0, 60))
    assert copied(topics, 60) == list(range(60))


@pytest.mark.parametrize("running", [True, False])
def test_a_recreated_topic_is_read_from_its_start(start, topics, running):
    service = start()
    topics.send("test", numbers(0, 40))
    copied(topics, 40)
    if not running:
        service.halt()
    topics.recreate("test", 4)
    topics.send("test", numbers(40, 200))
    if not running:
        start()
    assert copied(topics, 200) == list(range(200))


def test_expired_offsets_are_skipped_once_and_loudly(start, topics, caplog):
    start().halt()
    topics.send("test", numbers(0, 10), partition=0)
    topics.expire("test", before=10)
    start().halt()
    topics.send("test", numbers(10, 12), partition=0)
    start()
    assert copied(topics, 2) == [10, 11]
    assert sum("10 offsets of" in message for message in caplog.messages) == 1


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_a_tiny_producer_queue_only_slows_the_worker(start, topics, delivery):
    topics.send("test", numbers(0, 500))
    start(delivery=delivery, librdkafka={"queue.buffering.max.messages": 10})
    assert copied(topics, 500) == list(range(500))


@pytest.mark.parametrize(
    ("seconds_each", "settles_at"), [(1e-6, 50_000), (1e-4, 8000), (5e-3, 250), (1, 100)]
)
def test_batches_under_a_backlog_settle_near_their_time(seconds_each, settles_at):
    sizer = BatchSizer(most_records=50_000, seconds=1)
    for _ in range(20):
        sizer.observe(sizer.records, sizer.records * seconds_each)
    assert sizer.records == settles_at


def test_a_client_that_stops_fetching_a_partition_is_replaced(start, topics):
    service = start(connect_timeout=1)
    topics.send("test", numbers(0, 40))
    copied(topics, 40)
    service.loop.reader._consumer.pause([TopicPartition(topics["test"], 2)])
    topics.send("test", numbers(40, 80))
    assert copied(topics, 80) == list(range(80))


def test_a_loop_that_stands_still_is_unready_and_logs_where(start, topics, caplog):
    wake = threading.Event()

    class Sleeper(Copier):
        def process(self, batch):
            if batch.messages:
                wake.wait(120)
            return super().process(batch)

    loop = start(Sleeper, connect_timeout=3).loop
    topics.send("test", numbers(0, 4))
    wait_until(lambda: "stood still for over 5 s, processing a batch" in caplog.text, "a word in the log")
    assert loop.problem()
    assert loop.watchdog.death() is None
    wake.set()
    wait_until(lambda: loop.problem() is None, "it to be ready again")


def test_a_broker_without_describe_configs_or_a_controller_can_be_used():
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = host.list_topics("topic", timeout=30).brokers.values()
    cluster = Cluster(Settings(kafka=f"{broker.host}:{broker.port}"))
    assert (cluster.topic_config("topic"), cluster.broker_config(), cluster.describe("topic").id) == (
        {},
        {},
        "",
    )
    sender = Sender(cluster, ["topic"])
    sender.produce("topic", b"value")
    sender.flush()
    assert sum(cluster.describe("topic").ends.values()) == 1


def test_a_producer_that_is_fenced_with_messages_in_hand_is_an_outage(kafka, name, topics):
    cluster = Cluster(Settings(name=name, kafka=kafka.address))
    fenced, _ = (Transactions(cluster, "copier", [topics["labeled"]], name) for _ in range(2))
    fenced.send(Result(outputs=[Output(topics["labeled"], b"{}")] * 3))
    time.sleep(1)  # So that the fatal error and the failed deliveries are served in one call.
    with pytest.raises(Outage, match="fenced"):
        fenced.flush()
    fenced.abandon()


def test_a_worker_that_is_stuck_in_a_call_still_stops():
    program = """
import ctypes, os, signal, threading
from spanwatch_services.worker import loop

class Stuck:
    is_started = True

    def __init__(self, service, stop):
        self.stop = stop

    def run(self):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        ctypes.CDLL(None).sleep(100)

loop.Loop, loop.STOP_SECONDS = Stuck, 0.1
loop.run(None)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0
    assert "still waiting for a server" in done.stderr
