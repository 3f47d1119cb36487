"""What `spanwatch check` looks at. No check writes a record, an offset or a key."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AclOperation

from spanwatch.errors import SpanwatchError
from spanwatch_services.check_results import CheckResult
from spanwatch_services.detector.mutes import MuteTopic
from spanwatch_services.kafka.cluster import Cluster, MissingTopic, Refused, attempt
from spanwatch_services.kafka.delivery import Transactions
from spanwatch_services.kafka.group import GroupOffsets
from spanwatch_services.kafka.locator import Locator
from spanwatch_services.kafka.offsets_topic import OffsetsTopic
from spanwatch_services.kafka.subscription import NoMatch, Subscription
from spanwatch_services.kafka.topics import PROMPT_COMPACTION, SAFE_IN_SYNC, SAFE_REPLICAS
from spanwatch_services.log_parsers import load_parser
from spanwatch_services.model_store.model_files import load_snapshot
from spanwatch_services.model_store.pins import latest_pin, lost_snapshot
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.redis_checks import durability, write_rights
from spanwatch_services.model_store.snapshot_store import CATALOG, Pin, SnapshotStore
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.model_store.template_store import TemplateStore
from spanwatch_services.registry.client import Registry, incompatible
from spanwatch_services.registry.writing import output_type, subject_of
from spanwatch_services.settings.settings import Settings
from spanwatch_services.trainer import recipe
from spanwatch_services.trainer.recovery import check_options, lost_replacement

READS = {"trainer": ["training"], "classifier": ["test"], "detector": ["documents", "frames"]}
WRITES = {"trainer": [], "classifier": ["labeled"], "detector": ["events", "frames"]}


def check(settings: Settings, services: list[str]) -> Iterator[CheckResult]:
    offset_metadata: dict[str, list[str]] = {}  # Each service's; the check of Kafka fills it.
    yield from _guarded(_kafka, Cluster(settings), services, offset_metadata)
    if settings.schema_registry:
        yield from _guarded(check_registry, settings, services)
    if "classifier" in services and settings.model:
        yield from _guarded(_model_file, settings)
    if "classifier" in services and settings.logs:
        yield from _guarded(_templates, settings)
    follows_redis = not (settings.model or settings.mask_without_model or settings.logs)
    if "trainer" in services or ("classifier" in services and follows_redis):
        yield from _guarded(_redis, settings, services, offset_metadata)


def _guarded(look: Callable[..., Iterator[CheckResult]], *arguments: object) -> Iterator[CheckResult]:
    try:
        yield from look(*arguments)
    except SpanwatchError as error:
        yield CheckResult("problem", str(error))


def _kafka(
    cluster: Cluster, services: list[str], offset_metadata: dict[str, list[str]]
) -> Iterator[CheckResult]:
    settings = cluster.settings
    yield CheckResult("ok", f"Kafka at {settings.kafka} has {len(cluster.metadata().brokers)} broker(s)")
    reads = [role for service in services for role in READS[service]]
    writes = [*(role for service in services for role in WRITES[service]), "dead-letters"]
    if "classifier" in services and settings.review_below:
        writes.append("review")
    for role in dict.fromkeys(reads + writes):
        needed = {AclOperation.READ: role in reads, AclOperation.WRITE: role in writes}
        yield from _guarded(_topics, cluster, role, {right for right in needed if needed[right]})
    if "detector" in services:
        yield from _guarded(check_mutes, cluster)
    offsets_findings = list(_guarded(_offsets_topic, cluster))
    yield from offsets_findings
    has_copies = offsets_findings[0].level == "ok"
    for service in services:
        yield from _guarded(_group, cluster, service, has_copies, offset_metadata)
        if settings.delivery == "exactly-once" and service != "trainer":
            yield from _guarded(_transactions, cluster, service)


def _topics(cluster: Cluster, role: str, needed: set[AclOperation]) -> Iterator[CheckResult]:
    subscription = Subscription.of(cluster.settings, role)
    if not (names := subscription.names(cluster)):
        raise NoMatch(subscription.name)
    for name in names:
        yield from _guarded(_topic, cluster, role, name, needed)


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
    with closing(GroupOffsets(cluster, service)) as group_offsets:
        try:
            copies = OffsetsTopic(cluster, service) if has_copies else None
            stored = {
                name: group_offsets.stored(topic, set(topic.ends), copies)
                for name, topic in inputs.topics.items()
            }
        except SpanwatchError as error:
            raise SpanwatchError(f"group {group}: {error}") from None
    entries = sorted(inputs.subscription.join(stored).items())
    offset_metadata[service] = [entry.metadata for _, entry in entries if entry.metadata]
    done = inputs.subscription.join(
        {
            name: Locator(cluster, service, topic).locate(stored[name]).offsets
            for name, topic in inputs.topics.items()
        }
    )
    lag = sum(max(0, inputs.ends[p] - offset) for p, offset in done.items())
    yield CheckResult("ok", f"the group {group} is {f'{lag:,} offsets behind' if done else 'new'}")


def _transactions(cluster: Cluster, service: str) -> Iterator[CheckResult]:
    # An id of our own, which fences no worker. The broker forgets it in time.
    Transactions(cluster, service, [], f"{cluster.settings.name}.{service}.check")
    yield CheckResult("ok", f"transactions work for the {service}")


def check_registry(settings: Settings, services: list[str]) -> Iterator[CheckResult]:
    registry = Registry(settings)
    if (subjects := registry.subjects()) is None:
        yield CheckResult(
            "warning", f"Schema Registry at {registry.address} won't let this user list subjects"
        )
    else:
        yield CheckResult("ok", f"Schema Registry at {registry.address} has {len(subjects):,} subject(s)")
    roles = [role for service in services for role in WRITES[service] if role != "frames"]
    if "classifier" in services and settings.review_below:
        roles.append("review")
    for role in roles if settings.output_format == "avro" else ():
        subject, schema = subject_of(settings, role), json.dumps(output_type(settings, role).schema)
        if registry.find(subject, schema) is not None:
            yield CheckResult("ok", f"the subject {subject} has our schema")
        elif registry.accepts(subject, schema):
            yield CheckResult("ok", f"the subject {subject} can take our schema")
        else:
            yield CheckResult("problem", incompatible(subject))


def _model_file(settings: Settings) -> Iterator[CheckResult]:
    assert settings.model is not None
    yield CheckResult(
        "ok", f"{settings.model} holds a model of {load_snapshot(settings.model).records:,} records"
    )


def _templates(settings: Settings) -> Iterator[CheckResult]:
    if settings.templates:
        count = len(load_parser(settings.templates).templates())
        yield CheckResult("ok", f"{settings.templates} holds {count:,} log templates")
    if not (settings.templates and settings.frozen):
        storage = Storage(settings)
        count = len(TemplateStore(storage).read_all())
        yield CheckResult("ok", f"Redis at {storage.address} holds {count:,} log templates")
        yield from durability(storage)


def _redis(
    settings: Settings, services: list[str], offset_metadata: dict[str, list[str]]
) -> Iterator[CheckResult]:
    storage = Storage(settings)
    storage.get(CATALOG)
    yield CheckResult("ok", f"Redis at {storage.address} answers")
    pin = latest_pin(chain.from_iterable(offset_metadata.values()))
    yield from _guarded(_snapshot, SnapshotStore(storage), pin)
    if "trainer" in services:
        yield from _guarded(durability, storage)
        yield from _guarded(write_rights, storage)
        state = StateStore(storage)
        model = state.read()
        check_options(settings, state.head)
        if problem := lost_replacement(
            state.head, recipe.decode(offset_metadata.get("trainer", ())).replaced
        ):
            raise SpanwatchError(problem)
        yield CheckResult("ok", f"the counters hold {model.records if model else 0:,} records")


def _snapshot(store: SnapshotStore, pin: Pin) -> Iterator[CheckResult]:
    catalog = store.catalog()
    wanted = catalog.wanted()
    if pin.id and catalog.decided < pin.decided:
        yield CheckResult(
            "problem", f"Redis has lost the pin on {pin.id}; start the trainer, which writes it back"
        )
    elif wanted is None and catalog.pinned:
        yield CheckResult("problem", lost_snapshot(catalog.pinned))
    elif wanted is None:
        yield CheckResult("ok", "there is no snapshot yet, so classifiers will wait for a trainer")
    elif catalog.pinned:
        yield CheckResult(
            "warning", f"classifiers are pinned to {store.load(wanted).id}, and ignore new training"
        )
    else:
        yield CheckResult("ok", f"snapshot {store.load(wanted).id} loads")
