"""The last `model pin`, `unpin`, `import` and `rebuild`, kept in Kafka in case Redis loses them.

Running workers see a command in Redis, and commit it with their offsets. This copy is for the time until
then. It is the metadata of one offset of the group NAME.commands, which has no members, so a worker that
starts gets it with one request.
"""

import time
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from spanwatch_services.errors import Outage
from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster, Refused, attempt, failure
from spanwatch_services.logs import log


def read(cluster: Cluster) -> str:
    """Empty if there is none, or this user may not read it."""
    entry = TopicPartition(cluster.settings.topic("offsets"), 0)
    try:
        return _request(cluster, "list_consumer_group_offsets", entry, "read").metadata or ""
    except Refused as refusal:
        log.warning("%s. Until then, Redis can lose a `model` command given while no worker runs", refusal)
        return ""


def write(cluster: Cluster, metadata: str) -> None:
    topics.create(cluster, "offsets")
    entry = TopicPartition(cluster.settings.topic("offsets"), 0, 0, metadata)
    _request(cluster, "alter_consumer_group_offsets", entry, "write")


def _request(cluster: Cluster, method: str, entry: TopicPartition, verb: str) -> Any:
    """The admin client doesn't wait for a coordinator that is being chosen, or is still loading."""
    deadline = time.monotonic() + cluster.timeout
    while True:
        try:
            return _request_once(cluster, method, entry, verb)
        except Outage:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _request_once(cluster: Cluster, method: str, entry: TopicPartition, verb: str) -> Any:
    group = f"{cluster.settings.name}.commands"
    doing = f"{verb} the offsets of the group {group}"
    with attempt(doing):
        send = getattr(cluster.admin, method)
        answers = send([ConsumerGroupTopicPartitions(group, [entry])], request_timeout=cluster.timeout)
        (answer,) = cluster.wait_for(answers[group]).topic_partitions
    if answer.error is not None:
        raise failure(answer.error, doing)
    return answer
