"""Faults of the input topics."""

from concurrent.futures import Future
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions, ResourceType

from dev.faults.harness import SERVICES, Harness
from dev.features import INPUTS
from dev.rig import Rig
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.dead_letters import headers_of
from spanwatch_services.kafka.delivery import Sender
from spanwatch_services.model_store.state_store import StateStore

EAGER_COMPACTION = {"cleanup.policy": "compact", "segment.ms": "3000", "min.cleanable.dirty.ratio": "0.01"}


def topic_recreated(harness: Harness) -> None:
    service = _drained(harness)
    partitions = 1 if service == "trainer" else harness.random.choice([2, 4])
    _recreate(harness, service, partitions)
    harness.load.partitions[INPUTS[service]] = list(range(partitions))


def topic_copied(harness: Harness) -> None:
    """The same records under a new id, as on another cluster. Offsets shift if some records had gone."""
    service = _drained(harness)
    with harness.stopped(service):
        harness.load.tick()
        topic = harness.input_of(service)
        messages = harness.rig.messages(INPUTS[service])
        _recreate(harness, service, len(topic.ends))
        sender = Sender(harness.rig.cluster, [topic.name])
        for message in messages:
            partition, timestamp = message.partition() or 0, message.timestamp()[1]
            sender.produce(
                topic.name, message.value(), message.key(), headers_of(message), partition, timestamp
            )
        sender.flush()


def topic_grown(harness: Harness) -> None:
    service = _drained(harness)
    lag = f'spanwatch_lag_records{{partition="{_add_partition(harness, service)}"'

    def is_read() -> bool:
        return any(lag in (worker.get("/metrics") or "") for worker in harness.workers[service])

    # A replay outruns any grace period, so its producer must not use the partition before it is read.
    harness.wait(is_read, "the new partition to be read", load=False)


def topic_grown_while_down(harness: Harness) -> None:
    service = _drained(harness)
    with harness.stopped(service):
        _add_partition(harness, service)
        harness.load.tick()


def topic_compacted(harness: Harness) -> None:
    """Tombstones wipe out records that have been read, and leave gaps among the offsets."""
    role = INPUTS[_drained(harness)]
    configure(harness.rig, role, EAGER_COMPACTION)
    for record in harness.load.good[role][-20:]:
        if (key := record["id"].encode()) not in harness.load.bad[role]:
            harness.load.send_bad(role, key, None)
    harness.load.tick()


def topic_expired(harness: Harness) -> None:
    """Past the stored offset, while the service is down."""
    service = _drained(harness)
    with harness.stopped(service):
        configure(harness.rig, INPUTS[service], {"cleanup.policy": "delete"})
        harness.load.send_doomed(INPUTS[service])
        topic = harness.input_of(service)
        ends = [TopicPartition(topic.name, partition, end) for partition, end in topic.ends.items()]
        wait_for_all(harness.rig.cluster.admin.delete_records(ends))


def dead_letter_replayed(harness: Harness) -> None:
    """A good record is refused by a wrong setting, and replayed. A rebuild then meets both copies."""
    harness.settle(["trainer"], load=False)
    with harness.stopped("trainer"):
        mistaken = harness.add_worker("trainer", text_field="text")
        harness.load.send_refused_at_first()
        harness.settle(["trainer"], load=False)
        harness.retire([mistaken])
    harness.rig.run("send", "training", "--dead-letters")
    harness.settle(["trainer"], load=False)
    if harness.is_replayable:
        harness.rig.run("model", "rebuild")
        state = StateStore(harness.storage)
        harness.wait(lambda: (head := state.refresh()) and head.log, "the rebuild to begin")
        harness.settle(["trainer"])
        harness.storage.client.save()  # No later fault may lose it while no trainer remembers it.


def configure(rig: Rig, role: str, config: dict[str, str]) -> None:
    entries = [ConfigEntry(*item, incremental_operation=AlterConfigOpType.SET) for item in config.items()]
    resource = ConfigResource(ResourceType.TOPIC, rig.settings.topic(role), incremental_configs=entries)
    wait_for_all(rig.cluster.admin.incremental_alter_configs([resource]))


def _drained(harness: Harness) -> str:
    """A service that has read all of its input, so that changing the topic loses nothing."""
    service = harness.random.choice(SERVICES)
    harness.is_replayable &= service != "trainer"
    harness.settle([service], load=False)
    return service


def _recreate(harness: Harness, service: str, partitions: int) -> None:
    role, cluster = INPUTS[service], harness.rig.cluster
    name, kind = harness.rig.settings.topic(role), "test" if service == "logs" else role
    wait_for_all(cluster.admin.delete_topics([name]))
    harness.pass_time(1, load=False)  # For every broker to hear of it.
    harness.wait(lambda: topics.create(cluster, kind, partitions, name=name), "the topic to go", load=False)
    harness.wait_for_kafka()
    _grow(harness, name, partitions)


def _add_partition(harness: Harness, service: str) -> int:
    topic, role = harness.input_of(service), INPUTS[service]
    new = len(topic.ends)
    _grow(harness, topic.name, new + 1)
    harness.load.partitions[role] = [new] if role == "training" else list(range(new + 1))
    return new


def _grow(harness: Harness, topic: str, partitions: int) -> None:
    cluster = harness.rig.cluster
    if len(cluster.partitions(topic)) < partitions:
        wait_for_all(cluster.admin.create_partitions([NewPartitions(topic, partitions)]))
    harness.wait(lambda: len(cluster.partitions(topic)) >= partitions, "the partitions", load=False)
    harness.wait_for_kafka()


def wait_for_all(futures: dict[Any, Future[Any]]) -> None:
    for future in futures.values():
        future.result()


FAULTS = (
    *(topic_recreated, topic_copied, topic_grown, topic_grown_while_down, topic_compacted, topic_expired),
    dead_letter_replayed,
)
