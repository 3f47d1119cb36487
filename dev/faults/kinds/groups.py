"""Faults of the offsets that a group coordinator keeps."""

from functools import partial

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from dev.faults.harness import PATIENCE_SECONDS, SERVICES, Harness
from dev.faults.kinds.topics import wait_for_all
from dev.features import GROUPS
from spanwatch_services.kafka.group import to_commit


def offsets_expired(harness: Harness) -> None:
    """The broker forgets a group, as it does after a week without members."""
    service = harness.random.choice(["classifier", *SERVICES])
    group = f"{harness.rig.settings.name}.{GROUPS[service]}"

    def is_forgotten() -> bool:
        # A new client: one that knew an earlier coordinator can go on asking that.
        admin = harness.rig.cluster.client(AdminClient, {}, PATIENCE_SECONDS)
        try:
            wait_for_all(admin.delete_consumer_groups([group]))
        except KafkaException as error:  # A killed member stays until its session ends.
            return error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND
        return True

    with harness.stopped(service):
        harness.load.tick()
        harness.wait(is_forgotten, "the group to be empty", load=False)


def offsets_rolled_back(harness: Harness) -> None:
    """The coordinator answers with an earlier commit, as one can that has loaded its log twice."""
    for service in _victims(harness):
        harness.settle([service])
        earlier = {harness.input_of(service).name: harness.committed(service)}
        harness.settle([service])
        with harness.stopped(service):  # The commit is refused while the group has a member.
            harness.wait(partial(harness.groups[service].commit, earlier), "an empty group", load=False)


def offsets_held(harness: Harness) -> None:
    """The coordinator waits for a transaction that never ends, and new workers must go on all the same."""
    config = {"transactional.id": "never-ends", "transaction.timeout.ms": 2 * PATIENCE_SECONDS * 1000}
    producer = harness.rig.cluster.client(Producer, config, PATIENCE_SECONDS)
    producer.init_transactions()
    producer.begin_transaction()
    services = _victims(harness)
    harness.settle(services)
    for service in services:
        offsets = to_commit({harness.input_of(service).name: harness.committed(service)})
        with harness.stopped(service):
            producer.send_offsets_to_transaction(offsets, harness.groups[service].group_metadata())
    harness.settle(services)
    producer.abort_transaction()


def _victims(harness: Harness) -> list[str]:
    """Always the classifier, which has no other record of its place."""
    return ["classifier", harness.random.choice([each for each in SERVICES if each != "classifier"])]


FAULTS = (offsets_expired, offsets_rolled_back, offsets_held)
