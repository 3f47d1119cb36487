"""Where a trainer's model comes from when it takes over: Redis, its own memory, or the topic again."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Message
from msgspec.structs import replace

from spanwatch.errors import SpanwatchError
from spanwatch.labeling import Model
from spanwatch.parsing.times import format_time
from spanwatch_services.errors import Outage
from spanwatch_services.kafka.cluster import Cluster, Topic
from spanwatch_services.kafka.locator import Unlocatable
from spanwatch_services.kafka.reader import read_range
from spanwatch_services.logs import log
from spanwatch_services.model_store.pins import latest_replacement
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.model_store.state_store import Head, Progress, StateStore
from spanwatch_services.offsets import Offsets, ids_differ, stored_offsets
from spanwatch_services.settings.settings import Settings
from spanwatch_services.trainer import recipe, resources
from spanwatch_services.worker.service import Takeover


class Learned(NamedTuple):
    model: Model
    progress: Progress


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
    policy = cluster.topic_config(topic.name).get("cleanup.policy")
    if policy is None and _may_be_compacted(cluster, topic):
        return f"{topic.name} may be compacted, and Kafka won't say (grant DescribeConfigs on it)"
    if policy and "compact" in policy:
        return f"{topic.name} is compacted"
    return None


def to_relearn(takeover: Takeover, progress: Progress) -> Iterator[list[Message]]:
    """The records that a rebuild found on the topic. Every trainer that takes it over gets the same."""
    cluster, topic = takeover.cluster, takeover.topic
    firsts, ends = cluster.beginnings(topic) | progress.skipped, progress.cancels_until
    for messages in read_range(cluster, "trainer", topic.name, {p: firsts[p] for p in ends}, ends):
        takeover.keep_alive()
        yield messages


def _may_be_compacted(cluster: Cluster, topic: Topic) -> bool:
    """A compacted topic takes no record without a key."""
    starts = dict.fromkeys(topic.ends, 0)
    with closing(read_range(cluster, "trainer", topic.name, starts, topic.ends, limit=1)) as batches:
        first = next(filter(None, batches), [])
    return any(message.key() is not None for message in first)


def lost_replacement(head: Head | None, seen: float, commanded: float = 0) -> str | None:
    """When a trainer last saw the model imported or rebuilt, and when a command last did that.

    If Redis is empty, the recipe tells what to do about one that a trainer has seen.
    """
    replaced = max(seen, commanded)
    if (head.progress.replaced if head else seen) >= replaced:
        return None
    return (
        f"Redis has lost the `model import` or `model rebuild` of {format_time(int(replaced))}; run it again,"
        " or keep the older model by exporting and importing it"
    )


def recover(
    state: StateStore, snapshots: SnapshotStore, takeover: Takeover, in_memory: Learned | None
) -> Learned:
    """Claim the state in Redis, writing it first if there is none."""
    commanded = latest_replacement([takeover.last_commands()])  # First, since a command writes Redis first.
    head, remembered = state.claim(), recipe.decode(takeover.offset_metadata)
    if in_memory and in_memory.progress.replaced < max(remembered.replaced, commanded):
        in_memory = None  # It has been replaced since.
    if in_memory and (head is None or lost_replacement(head, in_memory.progress.replaced)):
        log.error("Redis has lost the model; writing it back from memory")
        state.create(*in_memory)
        return Learned(in_memory.model, _on_this_topic(in_memory.progress, takeover))
    if problem := lost_replacement(head, remembered.replaced, commanded):
        raise SpanwatchError(problem)
    settings = takeover.cluster.settings
    check_options(settings, head)
    if head is not None and (model := state.load()) is not None:
        if resources.apply_settings(settings, model):
            log.info("the rules have changed")
            state.create(model, head.progress)
        return Learned(model, _on_this_topic(head.progress, takeover))

    if head is not None:  # `model rebuild` asks for this.
        options, progress = head.options, _rebuild(takeover, {}, head.progress.replaced)
        if any(options.get(name, ...) != value for name, value in settings.model_options().items()):
            progress = replace(progress, reported={})  # Other options refuse other records.
    elif takeover.committed or snapshots.catalog().entries:
        options, progress = remembered.options, _after_loss(takeover, remembered)
    else:
        options, progress = {}, _first_start(takeover)
    digests = head.resources if head else remembered.resources
    model = resources.new_model(settings, options, digests, state.resources)
    state.create(model, progress)
    return Learned(model, progress)


def with_reported(progress: Progress, takeover: Takeover) -> Progress:
    """Dead letters commit with the group's offsets, so none is due before those, even if Redis is behind."""
    remembered = recipe.decode(takeover.offset_metadata)
    if progress.rebuild_until and progress.replaced != remembered.replaced:
        return progress  # This rebuild has committed nothing yet, and has chosen what to report again.
    return replace(progress, reported=_reported(takeover, progress.topic_id, progress.reported))


def _reported(takeover: Takeover, topic_id: str, in_redis: Offsets) -> Offsets:
    """Relearning takes the group's offsets back, and its recipe then says how far they had come."""
    remembered = recipe.decode(takeover.offset_metadata)
    known = [in_redis, takeover.committed]
    if topic_id and topic_id == remembered.topic_id:
        known.append(remembered.reported)
    return {p: min(end, max(each.get(p, 0) for each in known)) for p, end in takeover.topic.ends.items()}


def _first_start(takeover: Takeover) -> Progress:
    topic, starts = takeover.topic, takeover.starts()
    beginnings = takeover.cluster.beginnings(topic)
    skipped = {p: at for p, at in starts.items() if at > beginnings[p]}
    return Progress(topic.id, starts, skipped=skipped, topic_name=topic.name)


def _after_loss(takeover: Takeover, remembered: recipe.Recipe) -> Progress:
    reasons = {
        recipe.FOREIGN: f"it held records that {takeover.topic.name} never did",
        recipe.TOO_LONG: "its options and its starting offsets were too long to keep in Kafka",
    }
    reason = reasons.get(remembered.obstacle) or why_not_replayable(takeover.cluster, takeover.topic)
    if remembered.topic_id and not takeover.topic.id:
        raise Outage(f"Kafka doesn't tell the id of {takeover.topic.name}, which we need to relearn it")
    if ids_differ(remembered.topic_id, takeover.topic.id):
        reason = f"it was learned from a topic before this {takeover.topic.name}"
    if reason:
        raise SpanwatchError(
            f"Redis has lost the model and it can't be relearned whole, as {reason}; restore Redis,"
            " use `spanwatch model import`, or accept the loss with `spanwatch model rebuild --force`"
        )
    log.error("Redis has lost the model")
    return _rebuild(takeover, remembered.skipped, remembered.replaced)


def _rebuild(takeover: Takeover, skipped: Offsets, replaced: float) -> Progress:
    """Relearn all that the topic holds now before any snapshot is published."""
    cluster, topic = takeover.cluster, takeover.topic
    log.warning("relearning %s; classifiers keep their snapshot until that is done", topic.name)
    return Progress(
        topic.id,
        cluster.beginnings(topic) | skipped,
        rebuild_until=topic.ends,
        cancels_until=topic.ends,
        reported=_reported(takeover, topic.id, {}),
        skipped=skipped,
        topic_name=topic.name,
        replaced=replaced,
        relearned=time.time(),
    )


def _on_this_topic(progress: Progress, takeover: Takeover) -> Progress:
    """The same progress, in the offsets of the topic that is read now."""
    topic = takeover.topic
    if not progress.offsets:  # An imported model goes on from where the group stands.
        return replace(progress, topic_id=topic.id, topic_name=topic.name, offsets=takeover.committed)
    if progress.is_from_file:
        return _after_restore(replace(progress, is_from_file=False), takeover)
    if topic.id in progress.earlier and ids_differ(topic.id, progress.topic_id):
        return _on_another_topic(progress, topic, progress.earlier[topic.id])
    stored = stored_offsets(progress.topic_id, progress.offsets, progress.fingerprints)
    offsets, continues = takeover.locate(stored, progress.topic_name)
    if not continues:
        return _on_another_topic(progress, topic, offsets)
    has_moved = ids_differ(topic.id, progress.topic_id) and any(
        offsets.get(p) != last.offset + 1 for p, last in progress.fingerprints.items()
    )
    if has_moved:  # A copy with other offsets. `learned` stays, for the records that have kept theirs.
        progress = replace(
            progress,
            rebuild_until=topic.ends if progress.rebuild_until else {},
            cancels_until=topic.ends if progress.cancels_until else {},
            reported={},
            replayable=progress.replayable and not progress.skipped,
            skipped={},
        )
    fingerprints = progress.fingerprints if offsets == progress.offsets and not has_moved else {}
    topic_id = topic.id or progress.topic_id
    return replace(
        progress, topic_id=topic_id, topic_name=topic.name, offsets=offsets, fingerprints=fingerprints
    )


def _after_restore(progress: Progress, takeover: Takeover) -> Progress:
    """A backup goes on from where it was made. Another deployment's model starts as any import does."""
    has_own_start = bool(takeover.committed) or takeover.cluster.settings.from_ != "earliest"
    stored = stored_offsets(progress.topic_id, progress.offsets, progress.fingerprints)
    try:
        offsets, continues = takeover.locate(stored, progress.topic_name)
    except Unlocatable:
        if not has_own_start:
            raise
        offsets, continues = {}, False
    if continues:
        return _on_this_topic(progress, takeover)
    topic, offsets = takeover.topic, takeover.committed if has_own_start else offsets
    return replace(progress, topic_id=topic.id, topic_name=topic.name, offsets=offsets, fingerprints={})


def _on_another_topic(progress: Progress, topic: Topic, offsets: Offsets) -> Progress:
    """A trainer that was given the wrong topic for once must not make the next count the right one again."""
    if progress.rebuild_until:
        raise SpanwatchError(
            f"the model is half rebuilt from another topic than this {topic.name}; go back to that topic,"
            " use `spanwatch model import`, or start afresh with `spanwatch model rebuild --force`"
        )
    if not topic.id and any(progress.earlier):
        raise Outage(f"Kafka doesn't tell the id of {topic.name}, which the model may have learned before")
    log.warning("%s is not the topic that the model last learned from; adding its new records", topic.name)
    earlier = progress.earlier | {progress.topic_id: progress.offsets}
    if topic.id and topic.id in progress.earlier:
        del earlier[topic.id]
    return Progress(
        topic.id,
        offsets,
        replayable=progress.replayable,
        earlier={other: reached for other, reached in earlier.items() if any(reached.values())},
        topic_name=topic.name,
        replaced=progress.replaced,
        relearned=progress.relearned,
        retracted=progress.retracted,
    )
