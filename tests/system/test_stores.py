"""The counters and the snapshots in a real Redis."""

import json

import pytest

from spanwatch.errors import BadModel
from spanwatch_services.errors import Conflict, RedisOutage
from spanwatch_services.model_store import redis_blobs, state_store
from spanwatch_services.model_store.follower import FAILURES, Follower
from spanwatch_services.model_store.redis_blobs import Blob, Storage
from spanwatch_services.model_store.snapshot_store import SnapshotEntry, SnapshotStore, extended
from spanwatch_services.model_store.state_store import Progress, StateStore
from spanwatch_services.settings.settings import Settings
from tests.services.examples import orders, teach, trained
from tests.system.stored_sample import PRESENT_SAMPLE, SAMPLES, restore


@pytest.fixture
def redis(redis_server, name, monkeypatch):
    monkeypatch.setattr(redis_blobs, "CHUNK_BYTES", 4096)
    return Storage(Settings(name=name, redis=redis_server.url))


@pytest.fixture
def model():
    return trained(orders(30))


@pytest.fixture
def store(redis, model):
    store = StateStore(redis)
    store.create(model, Progress("topic", {0: 30}))
    return store


def commit(store, model, seed):
    teach(model, orders(10, seed))
    store.commit(model, Progress("topic", {0: model.records}))


def keys(redis):
    return sorted(key.decode().split(":")[1] for key in redis.client.keys(redis.key("*")))


def publish(redis, model, keep=8):
    return SnapshotStore(redis).publish(model.snapshot(), keep, lambda: None)


def test_the_stored_model_is_the_trainers_through_appends_and_folds(redis, store, model, monkeypatch):
    monkeypatch.setattr(state_store, "MOST_ENTRIES", 3)
    entries = []
    for seed in range(1, 10):
        commit(store, model, seed)
        entries.append(store.head.entries)
        assert StateStore(redis).read().to_bytes() == model.to_bytes()
    assert set(entries) == {0, 1, 2, 3}
    assert keys(redis) == ["log", "state"]
    assert redis.client.ttl(redis.key(store.head.log.key)) == -1


@pytest.mark.parametrize("folding", [False, True])
def test_a_trainer_that_has_been_replaced_can_write_nothing(redis, store, model, monkeypatch, folding):
    monkeypatch.setattr(state_store, "MOST_ENTRIES", 0 if folding else 100)
    StateStore(redis).claim()
    with pytest.raises(Conflict):
        commit(store, model, 1)
    with pytest.raises(Conflict):
        store.advance(Progress("topic", {0: 99}))
    with pytest.raises(Conflict):
        SnapshotStore(redis).publish(model.snapshot(), 8, store.verify)
    successor = StateStore(redis)
    assert (successor.read().records, successor.head.progress.offsets) == (30, {0: 30})
    assert SnapshotStore(redis).catalog().entries == []


def test_chunks_of_a_commit_that_never_finished_count_for_nothing(redis, store, model):
    log = store.head.log
    redis.client.hset(redis.key(log.key), mapping={log.chunks + n: b"half" for n in range(200)})
    assert StateStore(redis).read().records == 30
    commit(store, model, 1)
    assert StateStore(redis).read().to_bytes() == model.to_bytes()


@pytest.mark.parametrize("harm", ["lose", "double", "flip", "evict", "garble the head"])
def test_damage_is_noticed_and_names_the_cure(redis, store, model, harm):
    commit(store, model, 1)
    client, key, last = redis.client, redis.key(store.head.log.key), store.head.log.chunks - 1
    {
        "lose": lambda: client.hdel(key, last),
        "double": lambda: client.hset(key, last, client.hget(key, last - 1)),
        "flip": lambda: client.hset(key, 1, client.hget(key, 1)[::-1]),
        "evict": lambda: client.delete(key),
        "garble the head": lambda: client.set(redis.key("state"), b"\xff{"),
    }[harm]()
    with pytest.raises(BadModel, match="model rebuild"):
        StateStore(redis).read()


def test_the_error_of_a_pipeline_gives_its_cause_and_none_of_its_data(redis):
    with pytest.raises(RedisOutage, match="not an integer") as raised, redis.attempt():
        redis.client.pipeline().execute_command("INCRBY", redis.key("count"), "Ada Lovelace").execute()
    assert "Ada" not in str(raised.value)


def test_nothing_is_appended_to_a_log_that_redis_has_evicted(redis, store, model):
    redis.client.delete(redis.key(store.head.log.key))
    with pytest.raises(Conflict):
        commit(store, model, 1)


def test_a_newer_format_is_refused_and_left_alone(redis, model):
    newer = json.dumps({"format": 99, "unknown": True}).encode()
    redis.client.mset({redis.key("state"): newer, redis.key("snapshots"): newer})
    for action in (
        StateStore(redis).claim,
        lambda: StateStore(redis).overwrite(model, Progress(), {}),
        lambda: publish(redis, model),
    ):
        with pytest.raises(BadModel, match="upgrade spanwatch"):
            action()
    assert redis.get("state") == redis.get("snapshots") == newer


def test_retired_snapshots_free_their_keys_but_the_pinned_one_stays(redis, model):
    snapshots = SnapshotStore(redis)
    publish(redis, model)
    pinned = publish(redis, teach(model, orders(1, 1)))
    snapshots.pin(pinned.id[:10])
    for seed in range(2, 8):
        newest = publish(redis, teach(model, orders(1, seed)), keep=3)
    assert keys(redis) == ["snapshot"] * 3 + ["snapshots"]
    assert snapshots.load(snapshots.catalog().wanted()).id == pinned.id
    snapshots.unpin()
    assert snapshots.catalog().wanted() == newest


def kept_of(seconds, entries=()):
    for second in seconds:
        entries = extended(entries, SnapshotEntry(str(second), second, 0, Blob("")), 8, None)
    return entries


@pytest.mark.parametrize("quiet", [95, 3600, 30 * 86400])
@pytest.mark.parametrize("before", [2, 500])
def test_the_snapshot_that_served_until_a_burst_is_kept_long_after(before, quiet):
    burst = range(before + quiet, before + quiet + 7200)
    assert str(before - 1) in [entry.id for entry in kept_of([*range(before), *burst])]


def test_a_restart_does_not_shorten_the_time_that_a_snapshot_has_served():
    entries = extended(kept_of(range(500)), SnapshotEntry("499", 4090, 0, Blob("")), 8, None)
    assert "499" in [entry.id for entry in kept_of(range(4100, 11300), entries)]


def test_a_day_of_snapshots_leaves_some_minutes_old_and_some_hours_old():
    entries = kept_of(range(0, 86400, 2))
    ages = [entries[-1].time - entry.time for entry in entries]
    assert len(ages) == 8
    assert any(60 <= age <= 1800 for age in ages)
    assert any(1800 < age <= 43200 for age in ages)


def test_a_classifier_keeps_its_snapshot_rather_than_take_a_damaged_or_an_older_one(redis, model):
    used = []
    follower = Follower(SnapshotStore(redis), lambda snapshot: used.append(snapshot.records), "classifier")
    publish(redis, model)
    old_catalog = redis.get("snapshots")
    publish(redis, teach(model, orders(1, 1)))
    follower.poll()
    redis.client.set(redis.key("snapshots"), old_catalog)
    follower.poll()
    redis.client.hset(redis.key(publish(redis, teach(model, orders(1, 2))).blob.key), 0, b"junk")
    failures = FAILURES._value.get()
    follower.poll()
    follower.poll()
    assert FAILURES._value.get() == failures + 1
    publish(redis, teach(model, orders(1, 3)))
    follower.poll()
    assert used == [31, 33]


@pytest.mark.parametrize("loss", ["emptied", "rolled back"])
@pytest.mark.parametrize("decision", ["pin", "unpin"])
def test_a_classifier_holds_a_pin_that_redis_has_lost_until_someone_decides(redis, model, loss, decision):
    used, snapshots = [], SnapshotStore(redis)
    follower = Follower(snapshots, lambda snapshot: used.append(snapshot.records), "classifier")
    publish(redis, model)
    old_catalog = redis.get("snapshots")
    snapshots.pin(None)
    follower.poll()
    redis.client.delete(redis.key("snapshots"))
    if loss == "rolled back":
        redis.client.set(redis.key("snapshots"), old_catalog)
    publish(redis, teach(model, orders(1, 1)))
    follower.poll()
    assert used == [30]
    snapshots.pin(None) if decision == "pin" else snapshots.unpin()
    follower.poll()
    assert used == [30, 31]


@pytest.mark.parametrize("sample", sorted({*SAMPLES.iterdir(), PRESENT_SAMPLE}), ids=lambda path: path.name)
def test_the_sample_of_every_format_opens_whole_and_can_be_trained_further(redis, sample):
    facts = restore(sample, redis)
    store, snapshots = StateStore(redis), SnapshotStore(redis)
    assert store.claim().progress == Progress("topic-id", {0: 6})
    model = store.load()
    assert (model.summary()["labels"], model.counts_digest()) == (facts["labels"], facts["digest"])
    catalog = snapshots.catalog()
    older, newer = map(snapshots.load, catalog.entries)
    assert (older.records, newer.records, catalog.pinned) == (4, 6, older.id)
    assert [[span.start, span.end, span.label] for span in newer.label(facts["text"])] == facts["spans"]
    commit(store, model, 1)
    assert StateStore(redis).read().records == 16
