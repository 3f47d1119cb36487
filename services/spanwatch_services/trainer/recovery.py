"""Where a trainer's model comes from when it takes over: Redis, its own memory, or the topic again."""

from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from spanwatch.errors import SpanwatchError
from spanwatch.labeling import Model
from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.logs import log
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.model_store.state_store import Head, Progress, StateStore
from spanwatch_services.offsets import Offsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker.service import Takeover

FOREIGN, START_UNKNOWN = "not-replayable", "start-unknown"
_LONGEST_METADATA = 4_000  # A broker refuses offsets that have over 4,096 bytes of metadata.


class Learned(NamedTuple):
    model: Model
    progress: Progress


def offset_metadata_of(learned: Learned) -> str:
    """What outlives Redis, beside the group's offsets: how to relearn the model, or that we can't."""
    skipped = learned.progress.skipped
    recipe = msgspec.json.encode(asdict(learned.model.options) | ({"skipped": skipped} if skipped else {}))
    return (
        FOREIGN
        if learned.progress.is_foreign
        else START_UNKNOWN
        if len(recipe) > _LONGEST_METADATA
        else recipe.decode()
    )


def check_options(settings: Settings, head: Head | None) -> None:
    if head is None or head.log is None:
        return
    for name, value in settings.model_options().items():
        if head.options[name] != value:
            raise SpanwatchError(
                f"the model in Redis has {name}={head.options[name]}, not {value}; drop the setting, choose"
                " another --name, or stop the trainers and run `spanwatch model rebuild`"
            )


def why_not_replayable(cluster: Cluster, topic: Topic) -> str | None:
    if any(cluster.beginnings(topic).values()):
        return f"the first records of {topic.name} have been deleted"
    if "compact" in cluster.topic_config(topic.name).get("cleanup.policy", ""):
        return f"{topic.name} is compacted"
    return None


def recover(
    state: StateStore, snapshots: SnapshotStore, takeover: Takeover, in_memory: Learned | None
) -> Learned:
    """Claim the state in Redis, writing it first if there is none."""
    cluster, topic = takeover.cluster, takeover.topic
    head = state.claim()
    check_options(cluster.settings, head)
    if head is not None and (model := state.load()) is not None:
        return Learned(model, _on_this_topic(head.progress, takeover))
    if head is None and in_memory is not None:
        log.error("Redis has lost the model; writing it back from memory")
        state.create(*in_memory)
        return Learned(in_memory.model, _on_this_topic(in_memory.progress, takeover))
    options = head.options if head else {}
    if head is not None:
        progress = _rebuild(takeover, {})
        if cluster.settings.model_options().items() - head.options.items():
            progress = replace(progress, reported={})  # Other options refuse other records.
    elif takeover.committed or snapshots.catalog().entries:
        reasons = {
            FOREIGN: f"it held records that {topic.name} never did",
            START_UNKNOWN: "it began at --from in too many partitions to remember",
        }
        if reason := reasons.get(takeover.offset_metadata) or why_not_replayable(cluster, topic):
            raise SpanwatchError(
                f"Redis has lost the model and it can't be relearned whole, as {reason}; restore Redis,"
                " use `spanwatch model import`, or accept the loss with `spanwatch model rebuild --force`"
            )
        log.error("Redis has lost the model")
        options = msgspec.json.decode(takeover.offset_metadata or "{}")
        skipped = msgspec.convert(options.pop("skipped", {}), Offsets, str_keys=True)
        # The group stands at 0 in a topic that has been recreated since.
        progress = _rebuild(takeover, {p: at for p, at in skipped.items() if takeover.committed.get(p)})
    else:
        beginnings = cluster.beginnings(topic)
        skipped = {p: at for p, at in takeover.starts().items() if at > beginnings[p]}
        progress = Progress(topic.id, skipped=skipped)
    model = Model(**options | cluster.settings.model_options())
    state.create(model, progress)
    return Learned(model, progress)


def _rebuild(takeover: Takeover, skipped: Offsets) -> Progress:
    """Relearn all that the topic holds now before any snapshot is published."""
    cluster, topic = takeover.cluster, takeover.topic
    log.warning("relearning %s; classifiers keep their snapshot until that is done", topic.name)
    starts = cluster.beginnings(topic) | skipped
    return Progress(topic.id, starts, rebuild_until=topic.ends, reported=takeover.committed, skipped=skipped)


def _on_this_topic(progress: Progress, takeover: Takeover) -> Progress:
    topic = takeover.topic
    if not progress.offsets:  # An imported model goes on from where the group stands.
        return replace(progress, topic_id=topic.id, offsets=takeover.committed)
    if progress.topic_id == topic.id:
        return progress
    if progress.rebuild_until:
        raise SpanwatchError(
            f"the model is half rebuilt from another topic than this {topic.name}; go back to that topic,"
            " use `spanwatch model import`, or start afresh with `spanwatch model rebuild --force`"
        )
    # A trainer that was given the wrong topic for once must not make the next one count the right one again.
    log.warning("%s is not the topic that the model last learned from; adding its new records", topic.name)
    earlier = progress.earlier | {progress.topic_id: progress.offsets}
    offsets = earlier.pop(topic.id, None) or takeover.cluster.beginnings(topic)
    earlier = {other: reached for other, reached in earlier.items() if any(reached.values())}
    return Progress(topic.id, offsets, replayable=progress.replayable, earlier=earlier)
