"""The last `model pin`, `unpin`, `import` and `rebuild`, kept in Kafka in case Redis loses them.

Running workers see a command in Redis, and commit it with their offsets. This copy is for the time until
then. It is the metadata of one offset of the group NAME.commands, which has no members, so a worker that
starts gets it with one request.
"""

from contextlib import closing

from spanwatch_services.kafka import topics
from spanwatch_services.kafka.cluster import Cluster, Refused, Topic
from spanwatch_services.kafka.group import GroupOffsets
from spanwatch_services.logs import log
from spanwatch_services.offsets import StoredOffset

# A consumer makes these requests. The admin client's own can crash while the group's coordinator is loading.
GROUP = "commands"


def read(cluster: Cluster) -> str:
    """Empty if there is none, or this user may not read it."""
    topic = Topic(cluster.settings.topic("offsets"), "", {}, 0)
    try:
        with closing(GroupOffsets(cluster, GROUP)) as group:
            return group.committed(topic, {0}).get(0, StoredOffset(0)).metadata
    except Refused as refusal:
        log.warning(
            "%s.%s: %s. Until then, Redis can lose a `model` command given while no worker runs",
            *(cluster.settings.name, GROUP, refusal),
        )
        return ""


def write(cluster: Cluster, metadata: str) -> None:
    topics.create(cluster, "offsets")
    with closing(GroupOffsets(cluster, GROUP)) as group:
        group.commit({cluster.settings.topic("offsets"): {0: StoredOffset(0, metadata=metadata)}})
