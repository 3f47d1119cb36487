"""The last `model pin` or `model unpin`, as Kafka has it. See model_store/pins.py."""

from contextlib import closing, suppress

from spanwatch_services.errors import Outage
from spanwatch_services.kafka import last_commands
from spanwatch_services.kafka.cluster import Cluster, MissingTopic, Refused
from spanwatch_services.kafka.group import GroupOffsets
from spanwatch_services.kafka.offsets_topic import OffsetsTopic
from spanwatch_services.kafka.subscription import Subscription
from spanwatch_services.model_store.pins import latest_pin
from spanwatch_services.model_store.snapshot_store import Pin


def committed_pin(cluster: Cluster) -> Pin:
    trainer = _offset_metadata(cluster, "trainer", "training")
    return latest_pin(
        trainer + _offset_metadata(cluster, "classifier", "test") + [last_commands.read(cluster)]
    )


def _offset_metadata(cluster: Cluster, group: str, role: str) -> list[str]:
    try:
        topics = Subscription.of(cluster.settings, role).describe(cluster).topics.values()
    except MissingTopic:  # A deployment need not have both kinds of worker.
        return []
    copies = {}
    with suppress(Outage, Refused):  # The group alone will do, as it does for workers without that topic.
        copies = OffsetsTopic(cluster, group).read()
    with closing(GroupOffsets(cluster, group)) as offsets:
        stored = [offsets.stored(topic, set(topic.ends), copies) for topic in topics]
    return [entry.metadata for entries in stored for entry in entries.values()]
