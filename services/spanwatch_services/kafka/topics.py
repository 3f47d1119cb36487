"""The topics of a deployment, and how each is created."""

import time

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from spanwatch_services.kafka.cluster import Cluster, MissingTopic, failure

# The others get one partition: one process reads each, and their order matters.
SPREAD = {"test", "labeled", "documents"}
_FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}
CONFIGS = {
    "training": _FOR_EVER | {"cleanup.policy": "delete"},  # The model can be relearned from it.
    "frames": _FOR_EVER | {"cleanup.policy": "compact"},
}


def create(cluster: Cluster, role: str, partitions: int) -> bool:
    """Create a role's topic with the broker's own replication factor. False if it was there already."""
    name = cluster.settings.topic(role)
    if _exists(cluster, name):
        return False
    topic = NewTopic(name, partitions if role in SPREAD else 1, -1, config=CONFIGS.get(role, {}))
    try:
        cluster.admin.create_topics([topic], request_timeout=cluster.timeout)[name].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise failure(error.args[0], f"create {name}") from None
    deadline = time.monotonic() + cluster.timeout
    while not _exists(cluster, name) and time.monotonic() < deadline:  # Brokers hear of it a moment later.
        time.sleep(0.02)
    return True


def _exists(cluster: Cluster, name: str) -> bool:
    try:
        cluster.partitions(name)
    except MissingTopic:
        return False
    return True
