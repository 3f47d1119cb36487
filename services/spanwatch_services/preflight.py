"""What `spanwatch check` looks at. No check writes a record, an offset or a key."""

from collections.abc import Callable, Iterator
from contextlib import closing

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AclOperation

from spanwatch.errors import SpanwatchError
from spanwatch_services.findings import Finding
from spanwatch_services.kafka.cluster import Cluster, attempt
from spanwatch_services.kafka.delivery import Transactions
from spanwatch_services.kafka.group import GroupOffsets
from spanwatch_services.model_store.model_files import load_model
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.redis_checks import durability, write_rights
from spanwatch_services.model_store.snapshot_store import CATALOG, SnapshotStore
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.settings.settings import Settings
from spanwatch_services.trainer.recovery import check_options

READS = {"trainer": ["training"], "classifier": ["test"], "detector": ["documents", "frames"]}
WRITES = {"trainer": [], "classifier": ["labeled"], "detector": ["events", "frames"]}


def check(settings: Settings, services: list[str]) -> Iterator[Finding]:
    yield from _guarded(_kafka, Cluster(settings), services)
    if "classifier" in services and settings.model:
        yield from _guarded(_model_file, settings)
    if "trainer" in services or ("classifier" in services and not settings.model):
        yield from _guarded(_redis, settings, services)


def _guarded(look: Callable[..., Iterator[Finding]], *arguments: object) -> Iterator[Finding]:
    try:
        yield from look(*arguments)
    except SpanwatchError as error:
        yield Finding("problem", str(error))


def _kafka(cluster: Cluster, services: list[str]) -> Iterator[Finding]:
    settings = cluster.settings
    yield Finding("ok", f"Kafka at {settings.kafka} has {len(cluster.metadata().brokers)} broker(s)")
    reads = [role for service in services for role in READS[service]]
    writes = [*(role for service in services for role in WRITES[service]), "dead-letters"]
    if "classifier" in services and settings.review_below:
        writes.append("review")
    for role in dict.fromkeys(reads + writes):
        needed = {AclOperation.READ: role in reads, AclOperation.WRITE: role in writes}
        yield from _guarded(_topic, cluster, role, {right for right in needed if needed[right]})
    for service in services:
        yield from _guarded(_group, cluster, service)
        if settings.delivery == "exactly-once" and service != "trainer":
            yield from _guarded(_transactions, cluster, service)


def _topic(cluster: Cluster, role: str, needed: set[AclOperation]) -> Iterator[Finding]:
    name = cluster.settings.topic(role)
    topic = cluster.describe(name)
    if topic.id:
        with attempt(f"describe {name}"):
            answers = cluster.admin.describe_topics(
                TopicCollection([name]), include_authorized_operations=True, request_timeout=cluster.timeout
            )
            granted = answers[name].result().authorized_operations
        if granted is not None and (lacking := needed - set(granted)):
            rights = " and ".join(sorted(right.name for right in lacking))
            raise SpanwatchError(f"this Kafka user lacks {rights} on the topic {name}")
    config = cluster.topic_config(name)
    compacted = "compact" in config.get("cleanup.policy", "")
    expires = {config.get("retention.ms", "-1"), config.get("retention.bytes", "-1")} != {"-1"}
    if compacted and role in ("labeled", "review", "dead-letters"):
        yield Finding(
            "problem", f"{name} is compacted, so it refuses records without a key; use another topic"
        )
    elif role == "frames" and expires and "delete" in config.get("cleanup.policy", ""):
        yield Finding(
            "problem", f"{name} drops old records, which a restart needs; set cleanup.policy=compact"
        )
    elif role == "training" and (compacted or expires):
        yield Finding(
            "warning", f"{name} drops old records, so a lost model can't be relearned whole from it"
        )
    else:
        yield Finding("ok", f"{name} has {len(topic.ends)} partition(s)")


def _group(cluster: Cluster, service: str) -> Iterator[Finding]:
    group = f"{cluster.settings.name}.{service}"
    try:
        topic = cluster.describe(cluster.settings.topic(READS[service][0]))
    except SpanwatchError:
        return  # The topic's own check has said so.
    with closing(GroupOffsets(cluster, service)) as group_offsets:
        try:
            done = group_offsets.committed(topic, set(topic.ends))
        except SpanwatchError as error:
            raise SpanwatchError(f"group {group}: {error}") from None
    lag = sum(max(0, topic.ends[p] - offset) for p, offset in done.items())
    yield Finding("ok", f"the group {group} is {f'{lag:,} offsets behind' if done else 'new'}")


def _transactions(cluster: Cluster, service: str) -> Iterator[Finding]:
    metadata = cluster.metadata()
    if metadata.controller_id not in metadata.brokers:
        raise SpanwatchError("this broker has no real transactions; use --delivery at-least-once")
    # An id of our own, which fences no worker. The broker forgets it in time.
    Transactions(cluster, service, [], f"{cluster.settings.name}.{service}.check")
    yield Finding("ok", f"transactions work for the {service}")


def _model_file(settings: Settings) -> Iterator[Finding]:
    assert settings.model is not None
    yield Finding("ok", f"{settings.model} holds a model of {load_model(settings.model).records:,} records")


def _redis(settings: Settings, services: list[str]) -> Iterator[Finding]:
    storage = Storage(settings)
    storage.get(CATALOG)
    yield Finding("ok", f"Redis at {storage.address} answers")
    yield from _guarded(_snapshot, SnapshotStore(storage))
    if "trainer" in services:
        yield from _guarded(durability, storage)
        yield from _guarded(write_rights, storage)
        state = StateStore(storage)
        model = state.read()
        check_options(settings, state.head)
        yield Finding("ok", f"the counters hold {model.records if model else 0:,} records")


def _snapshot(store: SnapshotStore) -> Iterator[Finding]:
    catalog = store.catalog()
    if (wanted := catalog.wanted()) is None:
        yield Finding("ok", "there is no snapshot yet, so classifiers will wait for a trainer")
    elif catalog.pinned:
        yield Finding(
            "warning", f"classifiers are pinned to {store.load(wanted).id}, and ignore new training"
        )
    else:
        yield Finding("ok", f"snapshot {store.load(wanted).id} loads")
