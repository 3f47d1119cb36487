"""Checks of the topics, the groups and the rights to them."""

from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AclOperation

from spanwatch.errors import SpanwatchError
from spanwatch_services.check_results import CheckResult, guarded
from spanwatch_services.detector.mutes import MuteTopic
from spanwatch_services.kafka import last_commands
from spanwatch_services.kafka.cluster import Cluster, MissingTopic, Refused, attempt
from spanwatch_services.kafka.delivery import Transactions
from spanwatch_services.kafka.group import GroupOffsets
from spanwatch_services.kafka.locator import Locator
from spanwatch_services.kafka.offsets_topic import OffsetsTopic
from spanwatch_services.kafka.subscription import NoMatch, Subscription
from spanwatch_services.kafka.topics import PROMPT_COMPACTION, SAFE_IN_SYNC, SAFE_REPLICAS
from spanwatch_services.preflight.roles import READS, written_roles
from spanwatch_services.worker.starting_point import chosen_start


def check_kafka(
    cluster: Cluster, services: list[str], offset_metadata: dict[str, list[str]]
) -> Iterator[CheckResult]:
    settings = cluster.settings
    yield CheckResult("ok", f"Kafka at {settings.kafka} has {len(cluster.metadata().brokers)} broker(s)")
    reads = [role for service in services for role in READS[service]]
    writes = [*written_roles(settings, services), "dead-letters"]
    for role in dict.fromkeys(reads + writes):
        needed = {AclOperation.READ: role in reads, AclOperation.WRITE: role in writes}
        yield from guarded(_topics, cluster, role, {right for right in needed if needed[right]})
    if "detector" in services:
        yield from guarded(check_mutes, cluster)
    offsets_findings = list(guarded(_offsets_topic, cluster))
    yield from offsets_findings
    has_copies = offsets_findings[0].level == "ok"
    if has_copies and services != ["detector"]:
        offset_metadata["commands"] = [last_commands.read(cluster)]
    for service in services:
        yield from guarded(_group, cluster, service, has_copies, offset_metadata)
        if settings.delivery == "exactly-once":
            yield from guarded(_transactions, cluster, service)


def _topics(cluster: Cluster, role: str, needed: set[AclOperation]) -> Iterator[CheckResult]:
    subscription = Subscription.of(cluster.settings, role)
    if not (names := subscription.names(cluster)):
        raise NoMatch(subscription.name)
    for name in names:
        yield from guarded(_topic, cluster, role, name, needed)


def _topic(cluster: Cluster, role: str, name: str, needed: set[AclOperation]) -> Iterator[CheckResult]:
    topic = cluster.describe(name)
    if topic.id:
        with attempt(f"describe {name}"):
            answers = cluster.admin.describe_topics(
                TopicCollection([name]), include_authorized_operations=True, request_timeout=cluster.timeout
            )
            granted = cluster.wait_for(answers[name]).authorized_operations
        if granted is not None and (lacking := needed - set(granted)):
            rights = " and ".join(sorted(right.name for right in lacking))
            raise SpanwatchError(f"this Kafka user lacks {rights} on the topic {name}")
    config = cluster.topic_config(name)
    compacted = "compact" in config.get("cleanup.policy", "")
    expires = {config.get("retention.ms", "-1"), config.get("retention.bytes", "-1")} != {"-1"}
    if compacted and role in ("labeled", "review", "dead-letters"):
        yield CheckResult(
            "problem", f"{name} is compacted, so it refuses records without a key; use another topic"
        )
    elif role in ("frames", "offsets") and expires and "delete" in config.get("cleanup.policy", ""):
        yield CheckResult(
            "problem", f"{name} drops old records, which a restart needs; set cleanup.policy=compact"
        )
    elif role == "training" and (compacted or expires):
        yield CheckResult(
            "warning", f"{name} drops old records, so a lost model can't be relearned whole from it"
        )
    else:
        yield CheckResult("ok", f"{name} has {len(topic.ends)} partition(s)")
    if role in ("frames", "offsets") and compacted:
        yield from _compaction(name, config)
    yield from _replication(cluster, name, config)


def _offsets_topic(cluster: Cluster) -> Iterator[CheckResult]:
    try:
        cluster.partitions(cluster.settings.topic("offsets"))
    except (MissingTopic, Refused) as error:
        yield CheckResult(
            "warning", f"{error}. Without it, a group that loses its offsets can't find its place"
        )
    else:
        yield from _topics(cluster, "offsets", {AclOperation.READ, AclOperation.WRITE})


def check_mutes(cluster: Cluster) -> Iterator[CheckResult]:
    """A missing topic is no trouble, since the first mute creates it."""
    try:
        yield CheckResult("ok", f"{len(MuteTopic(cluster).in_force()):,} phrase(s) are muted")
    except Refused as refusal:
        yield CheckResult("warning", f"{refusal}. Until then, `spanwatch mute` has no effect")


def _compaction(name: str, config: dict[str, str]) -> Iterator[CheckResult]:
    if slow := [
        f"{key}={most}" for key, most in PROMPT_COMPACTION.items() if int(config.get(key) or 0) > most
    ]:
        yield CheckResult("warning", f"{name} keeps deleted records for long; set {' and '.join(slow)}")


def _replication(cluster: Cluster, name: str, config: dict[str, str]) -> Iterator[CheckResult]:
    metadata = cluster.metadata(name)
    replicas = min((len(each.replicas) for each in metadata.topics[name].partitions.values()), default=0)
    if replicas == 1 and len(metadata.brokers) > 1:
        yield CheckResult(
            "problem",
            f"{name} has one replica, so one broker's loss is its loss; reassign it to more brokers",
        )
    elif replicas >= SAFE_REPLICAS and config.get("min.insync.replicas") == "1":
        yield CheckResult(
            "warning",
            f"{name} accepts records that only one broker has; set min.insync.replicas={SAFE_IN_SYNC}",
        )
    if replicas > 1 and config.get("unclean.leader.election.enable") == "true":
        yield CheckResult(
            "problem", f"{name} can lose committed records; set unclean.leader.election.enable=false"
        )


def _group(
    cluster: Cluster, service: str, has_copies: bool, offset_metadata: dict[str, list[str]]
) -> Iterator[CheckResult]:
    group = f"{cluster.settings.name}.{service}"
    try:
        inputs = Subscription.of(cluster.settings, READS[service][0]).describe(cluster)
    except SpanwatchError:
        return  # The topic's own check has said so.
    offsets_topic = OffsetsTopic(cluster, service) if has_copies else None
    with closing(GroupOffsets(cluster, service)) as group_offsets:
        try:
            copies = offsets_topic.read() if offsets_topic else {}
            stored = {
                name: group_offsets.stored(topic, set(topic.ends), copies)
                for name, topic in inputs.topics.items()
            }
        except SpanwatchError as error:
            raise SpanwatchError(f"group {group}: {error}") from None
    locators = {name: Locator(cluster, service, topic) for name, topic in inputs.topics.items()}
    added = [name for name in stored if not stored[name]]
    history = offsets_topic.history() if offsets_topic and added else {}
    stored |= {name: locators[name].inherited(history, inputs.topics) for name in added}
    if service == "classifier" and not (history or any(stored.values())):
        for topic in inputs.topics.values():
            chosen_start(cluster, topic, cluster.settings.topic("labeled"))
    entries = sorted(inputs.subscription.join(stored).items())
    offset_metadata[service] = [entry.metadata for _, entry in entries if entry.metadata]
    done = inputs.subscription.join(
        {name: locator.locate(stored[name]).offsets for name, locator in locators.items()}
    )
    lag = sum(max(0, inputs.ends[p] - offset) for p, offset in done.items())
    yield CheckResult("ok", f"the group {group} is {f'{lag:,} offsets behind' if done else 'new'}")


def _transactions(cluster: Cluster, service: str) -> Iterator[CheckResult]:
    # An id of our own, which fences no worker. The broker forgets it in time.
    Transactions(cluster, service, [], f"{cluster.settings.name}.{service}.check")
    yield CheckResult("ok", f"transactions work for the {service}")
