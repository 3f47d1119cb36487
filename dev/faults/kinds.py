"""The kinds of fault. Each returns once its cause is gone, which may be before the workers have recovered."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    ResourceType,
)

from dev.faults.harness import ANSWER_SECONDS, DELIVERY_SECONDS, SESSION_SECONDS, Harness
from dev.faults.load import INPUTS
from dev.rig import SERVICES, Rig
from spanwatch_services.errors import Outage
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import MissingTopic
from spanwatch_services.model_store.snapshot_store import CATALOG, SnapshotStore

Fault = Callable[[Harness], None]

COMMIT_STEPS = ("process", "send", "confirm", "store", "commit")
REDIS_STEPS = ("append", "stage_log", "adopt_log", "stage_snapshot", "adopt_snapshot")
EAGER_COMPACTION = {"cleanup.policy": "compact", "segment.ms": "3000", "min.cleanable.dirty.ratio": "0.01"}
_CHANGE_FORMAT = "redis.call('SET', KEYS[1], (redis.call('GET', KEYS[1]):gsub('\"format\":%d+', ARGV[1], 1)))"


def after_step(action: str, step: str, harness: Harness) -> None:
    """Kill, freeze or fail one worker of each service that has this step, just past it."""
    services = SERVICES if step in COMMIT_STEPS else ("trainer",)
    traps = [harness.traps / f"{service}.{step}" for service in services]
    for trap in traps:
        (draft := harness.traps / "draft").write_text(action)
        draft.rename(trap)
    harness.wait(lambda: not any(trap.exists() for trap in traps), f"the step {step}")
    if action == "freeze":
        harness.pass_time(SESSION_SECONDS + harness.random.uniform(1, 4))
        for worker in (worker for service in services for worker in harness.workers[service]):
            worker.thaw()


def kill(harness: Harness) -> None:
    worker = harness.active(harness.random.choice(SERVICES))
    harness.load.tick()
    time.sleep(harness.random.uniform(0, 0.15))  # Somewhere in the work on that tick.
    worker.kill()


def kill_all(harness: Harness) -> None:
    for worker in harness.workers[harness.random.choice(SERVICES)]:
        worker.kill()


def freeze(harness: Harness) -> None:
    worker = harness.active(harness.random.choice(SERVICES))
    worker.freeze()
    harness.pass_time(SESSION_SECONDS + harness.random.uniform(1, 4))
    worker.thaw()


def join_and_leave(harness: Harness) -> None:
    service = harness.random.choice(SERVICES)
    joiner = harness.add_worker(service)
    harness.wait(lambda: joiner.ready, "a worker to join")
    harness.retire([harness.active(service)])


def broker_down(harness: Harness) -> None:
    harness.load.tick()
    time.sleep(harness.random.uniform(0, 0.1))
    harness.rig.kafka.kill()
    harness.pass_time(DELIVERY_SECONDS + 1, load=False)
    harness.rig.kafka.start()
    harness.wait(partial(_broker_answers, harness), "the broker", load=False)


def broker_frozen(harness: Harness) -> None:
    harness.load.tick()
    harness.rig.kafka.freeze()
    harness.pass_time(DELIVERY_SECONDS + 1, load=False)
    harness.rig.kafka.thaw()
    harness.wait(partial(_broker_answers, harness), "the broker", load=False)


def redis_down(harness: Harness) -> None:
    harness.settle()
    harness.wait(lambda: all(worker.ready for worker in harness.workers["classifier"]), "the classifiers")
    harness.rig.redis.stop()
    harness.settle(["classifier"])  # They go on labeling.
    harness.pass_time(1)
    harness.rig.redis.start()


def redis_slow(harness: Harness) -> None:
    harness.rig.redis.freeze()
    harness.pass_time(ANSWER_SECONDS + 1)
    harness.rig.redis.thaw()


def redis_full(harness: Harness) -> None:
    harness.storage.client.config_set("maxmemory", 1)
    harness.pass_time(2)
    harness.storage.client.config_set("maxmemory", 0)


def redis_disk_full(harness: Harness) -> None:
    """A save that fails makes Redis refuse writes, as a full disk does."""
    client, dump = harness.storage.client, harness.rig.redis.directory / "dump.rdb"
    dump.unlink(missing_ok=True)
    dump.mkdir()
    client.bgsave()
    harness.wait(lambda: client.info()["rdb_last_bgsave_status"] == "err", "a save to fail")
    harness.pass_time(2)
    dump.rmdir()
    client.save()


def redis_loses_a_second(harness: Harness) -> None:
    harness.settle(["trainer"])
    harness.storage.client.save()
    harness.pass_time(1)
    harness.settle(["trainer"])
    harness.rig.redis.kill()
    harness.rig.redis.start()
    harness.settle(["trainer"])


def redis_rolled_back(harness: Harness) -> None:
    """As after a failover behind a proxy: no connection breaks, so only the offset check can tell."""
    harness.wait(lambda: all(worker.ready for worker in harness.workers["trainer"]), "the trainers")
    harness.settle(["trainer"])
    harness.storage.client.save()
    harness.settle(["trainer"])
    harness.storage.client.execute_command("DEBUG", "RELOAD", "NOSAVE")
    harness.settle(["trainer"])


def redis_emptied(harness: Harness) -> None:
    """The trainer writes the model back from memory; or, if it dies too, the next one relearns the topic."""
    harness.wait(lambda: all(worker.ready for worker in harness.workers["trainer"]), "the trainers")
    harness.settle(["trainer"])
    if harness.random.random() < 0.5 and harness.is_replayable:
        for worker in harness.workers["trainer"]:
            worker.kill()
    harness.storage.client.flushall()
    harness.settle(["trainer"])


def snapshot_damaged(harness: Harness) -> None:
    harness.settle(["trainer"])
    store = SnapshotStore(harness.storage)
    harness.wait(lambda: store.catalog().entries, "a snapshot")
    damaged = store.catalog().entries[-1]
    harness.storage.client.hset(harness.storage.key(damaged.blob.key), 0, b"damage")
    harness.active("classifier").kill()  # Its successor has no snapshot to fall back on.
    harness.wait(lambda: store.catalog().entries[-1] != damaged, "a newer snapshot")


def newer_format(harness: Harness) -> None:
    store = SnapshotStore(harness.storage)
    harness.wait(lambda: store.catalog().entries, "a snapshot")
    change = partial(harness.storage.client.eval, _CHANGE_FORMAT, 1, harness.storage.key(CATALOG))
    current = store.catalog().format
    change(f'"format":{current + 1}')
    harness.pass_time(2)
    change(f'"format":{current}')


def topic_recreated(harness: Harness) -> None:
    with _drained(harness) as service:
        role, cluster = INPUTS[service], harness.rig.cluster
        name = harness.rig.settings.topic(role)
        _wait_for(cluster.admin.delete_topics([name]))
        with suppress(MissingTopic):
            harness.wait(lambda: not cluster.partitions(name), "the topic to go", load=False)
        topics.create(cluster, role, partitions=harness.random.choice([2, 4]))
        harness.load.partitions[role] = cluster.partitions(name)
        harness.wait(partial(_broker_answers, harness), "the topic", load=False)


def topic_grown(harness: Harness) -> None:
    with _drained(harness) as service:
        topic, role = harness.input_of(service), INPUTS[service]
        new = len(topic.ends)
        _wait_for(harness.rig.cluster.admin.create_partitions([NewPartitions(topic.name, new + 1)]))

        def is_read() -> bool:
            lag = f'spanwatch_lag_records{{partition="{new}"'
            return any(lag in (worker.get("/metrics") or "") for worker in harness.workers[service])

        # A replay outruns any grace period, so its producer must not use the partition before it is read.
        harness.wait(is_read, "the new partition to be read", load=False)
        harness.load.partitions[role] = [new] if role == "training" else list(range(new + 1))
        harness.load.reconnect()


def topic_compacted(harness: Harness) -> None:
    """Tombstones wipe out records that have been read, and leave gaps among the offsets."""
    with _drained(harness) as service:
        role = INPUTS[service]
        configure(harness.rig, role, EAGER_COMPACTION)
        for record in harness.load.good[role][-20:]:
            if (key := record["id"].encode()) not in harness.load.bad[role]:
                harness.load.send_bad(role, key, None)
        harness.load.tick()


def topic_expired(harness: Harness) -> None:
    """Past the stored offset, while the service is down."""
    with _drained(harness) as service:
        harness.retire(harness.workers[service])
        configure(harness.rig, INPUTS[service], {"cleanup.policy": "delete"})
        harness.load.send_doomed(INPUTS[service])
        topic = harness.input_of(service)
        ends = [TopicPartition(topic.name, partition, end) for partition, end in topic.ends.items()]
        _wait_for(harness.rig.cluster.admin.delete_records(ends))
        harness.add_worker(service)
        harness.add_worker(service)


def configure(rig: Rig, role: str, config: dict[str, str]) -> None:
    entries = [ConfigEntry(*item, incremental_operation=AlterConfigOpType.SET) for item in config.items()]
    resource = ConfigResource(ResourceType.TOPIC, rig.settings.topic(role), incremental_configs=entries)
    _wait_for(rig.cluster.admin.incremental_alter_configs([resource]))


@contextmanager
def _drained(harness: Harness) -> Iterator[str]:
    """A service that has read all of its input, so that changing the topic loses nothing."""
    service = harness.random.choice(SERVICES)
    harness.is_replayable &= service != "trainer"
    harness.settle([service], load=False)
    yield service


def _broker_answers(harness: Harness) -> bool:
    try:
        for service in SERVICES:
            harness.input_of(service)
        harness.load.reconnect()
    except Outage:
        return False
    return True


def _wait_for(futures: dict[Any, Any]) -> None:
    for future in futures.values():
        future.result()


KINDS: dict[str, Fault] = {
    f"{action}_after_{step}": partial(after_step, action, step)
    for action in ("kill", "freeze", "fail")
    for step in COMMIT_STEPS + REDIS_STEPS
} | {
    fault.__name__: fault
    for fault in (
        *(kill, kill_all, freeze, join_and_leave, broker_down, broker_frozen),
        *(redis_down, redis_slow, redis_full, redis_disk_full),
        *(redis_loses_a_second, redis_rolled_back, redis_emptied),
        *(snapshot_damaged, newer_format, topic_recreated, topic_grown, topic_compacted, topic_expired),
    )
}
