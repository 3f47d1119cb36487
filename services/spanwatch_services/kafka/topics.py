"""The topics of a deployment, and how each is created."""

import time

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from spanwatch_services.kafka.cluster import Cluster, MissingTopic, Refused, failure
from spanwatch_services.logs import log

# The others get one partition: one process reads each, and their order matters.
SPREAD = {"test", "labeled", "documents"}
SAFE_REPLICAS, SAFE_IN_SYNC = 3, 2

_FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}
REQUIRED_CONFIGS = {
    "training": _FOR_EVER | {"cleanup.policy": "delete"},  # The model can be relearned from it.
    "frames": _FOR_EVER | {"cleanup.policy": "compact"},
    "mutes": _FOR_EVER | {"cleanup.policy": "compact"},
    "offsets": _FOR_EVER | {"cleanup.policy": "compact"},
}
# A broker never compacts the segment that it is writing, which by default lasts for 1 GiB or a week. Until
# then a takeover would read every deleted record, and deleted text would stay on the disk.
PROMPT_COMPACTION = {"segment.bytes": 64 * 2**20, "max.compaction.lag.ms": 6 * 3600 * 1000}

_NOT_ALLOWED = {
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.POLICY_VIOLATION,
    KafkaError._UNSUPPORTED_FEATURE,
}


def create(
    cluster: Cluster, role: str, partitions: int = 1, replicas: int | None = None, name: str = ""
) -> bool:
    """Create a role's topic, or the one of its topics that has this name. False if it was there already.

    Without `replicas` it gets three, or one for each broker if there are fewer, or the broker's own default
    if that is more.
    """
    name = name or cluster.settings.topic(role)
    if _exists(cluster, name):
        return False
    defaults = cluster.broker_config()
    if replicas is None:
        safe = min(SAFE_REPLICAS, len(cluster.metadata().brokers))
        replicas = max(safe, int(defaults.get("default.replication.factor") or 1))
    required = REQUIRED_CONFIGS.get(role, {})
    tuning = dict(PROMPT_COMPACTION) if required.get("cleanup.policy") == "compact" else {}
    if replicas >= SAFE_REPLICAS and int(defaults.get("min.insync.replicas") or 1) < SAFE_IN_SYNC:
        tuning["min.insync.replicas"] = SAFE_IN_SYNC

    def request(config: dict[str, str]) -> None:
        _request(cluster, NewTopic(name, partitions if role in SPREAD else 1, replicas, config=config))

    try:
        request(required | {key: str(value) for key, value in tuning.items()})
    except Refused as refusal:  # Managed clusters let only some settings be chosen.
        if not tuning:
            raise
        request(required)
        log.warning("%s; created it without %s", refusal, " and ".join(tuning))
    deadline = time.monotonic() + cluster.timeout
    while not _exists(cluster, name) and time.monotonic() < deadline:  # Brokers hear of it a moment later.
        time.sleep(0.02)
    return True


def _request(cluster: Cluster, topic: NewTopic) -> None:
    try:
        answers = cluster.admin.create_topics([topic], request_timeout=cluster.timeout)
        cluster.wait_for(answers[topic.topic])
    except KafkaException as exception:
        error = exception.args[0]
        if error.code() in _NOT_ALLOWED:
            raise Refused(f"Kafka refused to create {topic.topic}: {error.str()}") from None
        if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise failure(error, f"create {topic.topic}") from None


def _exists(cluster: Cluster, name: str) -> bool:
    try:
        cluster.partitions(name)
    except MissingTopic:
        return False
    return True
