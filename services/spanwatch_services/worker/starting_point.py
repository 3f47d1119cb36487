"""Where a worker reads from when it has no offset, or one that lies outside the partition's log."""

from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.kafka.locator import Unlocatable
from spanwatch_services.logs import log
from spanwatch_services.offsets import Offsets, ids_differ
from spanwatch_services.worker.metrics import WorkerMetrics


def chosen_start(cluster: Cluster, topic: Topic, output: str) -> str | None:
    """For a group of which Kafka has no trace. None if it is new, as an empty output shows.

    Nor is there a choice to make while the input is empty.
    """
    is_written = any(cluster.high_watermarks(cluster.describe(output)).values())
    if not is_written or cluster.beginnings(topic) == topic.ends:
        return None
    if (choice := cluster.settings.offset_reset) in (None, "stored"):
        raise Unlocatable(topic.name, f"the group has no offsets, though {output} has been written")
    return choice


class StartingPoint:
    """`first_seen` is the topic as it was when the process began, which is what `latest` refers to."""

    def __init__(
        self, cluster: Cluster, topic: Topic, first_seen: Topic | None, metrics: WorkerMetrics
    ) -> None:
        self._cluster, self._topic, self._first_seen, self._metrics = cluster, topic, first_seen, metrics

    def of_new_group(self) -> Offsets:
        """The `from` setting. A topic or a partition that has appeared since is read whole."""
        beginnings = self._cluster.beginnings(self._topic)
        if self._first_seen is None or ids_differ(self._topic.id, self._first_seen.id):
            return beginnings
        return beginnings | self._cluster.starts(self._first_seen)

    def of_group_that_may_have_expired(self, output: str) -> Offsets:
        if choice := chosen_start(self._cluster, self._topic, output):
            return self._cluster.starts(self._topic, choice)
        return self.of_new_group()

    def within_log(self, partitions: set[int], stored: Offsets) -> Offsets:
        """A partition with no offset has been added since the group began, so it is read whole."""
        topic = self._topic
        beginnings, highs = self._cluster.beginnings(topic), self._cluster.high_watermarks(topic)
        offsets = {}
        for partition in sorted(partitions):
            offset = stored.get(partition, 0)
            offsets[partition] = min(max(offset, beginnings[partition]), highs[partition])
            if (expired := offsets[partition] - offset) > 0:
                self._metrics.skipped.inc(expired)
                log.error(
                    "%d offsets of %s[%d] expired before they were read", expired, topic.name, partition
                )
            elif expired < 0:
                log.error("%s[%d] has lost its last %d offsets", topic.name, partition, -expired)
        return offsets
