"""A restarted `serve` obeys a pin that Redis has lost."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from spanwatch_services.errors import Outage, RedisOutage
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.model_store.live_model import LiveModel
from spanwatch_services.model_store.pins import to_offset_metadata
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.snapshot_store import Pin, SnapshotStore
from spanwatch_services.serve import startup
from spanwatch_services.serve.committed_pin import committed_pin
from spanwatch_services.settings.settings import Settings
from spanwatch_services.worker import health
from tests.services.examples import orders, trained


def fail_with(error):
    def fail(*arguments):
        raise error

    return fail


@pytest.fixture
def site(fake_redis, monkeypatch):
    """Redis has a good snapshot, a later bad one, and no pin. Retries wait in a list."""
    settings, retries = Settings(), []
    store = SnapshotStore(Storage(settings))
    good, bad = (store.publish(trained(orders(count)).snapshot(), 8, lambda: None).id for count in (5, 6))
    monkeypatch.setattr(health, "repeat", lambda *arguments: None)
    monkeypatch.setattr(startup, "_later", lambda seconds, action: retries.append(action))
    monkeypatch.setattr(startup, "committed_pin", lambda cluster: Pin(good, decided=1))
    model = LiveModel(settings, "serve")
    return SimpleNamespace(
        model=model,
        good=good,
        bad=bad,
        retries=retries,
        start=lambda: startup.start_model(model, settings, lambda: None),
    )


def test_it_uses_the_snapshot_that_kafka_says_is_pinned(site):
    site.start()
    assert (site.model.snapshot.id, site.retries) == (site.good, [])


def test_it_is_not_ready_if_that_snapshot_is_lost_too(site, monkeypatch):
    monkeypatch.setattr(startup, "committed_pin", lambda cluster: Pin("gone", decided=1))
    site.start()
    assert site.model.snapshot is None
    assert "lost the pinned snapshot gone" in site.model.problem()


def test_the_pin_outlasts_a_wait_for_redis(site, monkeypatch):
    with monkeypatch.context() as outage:
        outage.setattr(SnapshotStore, "catalog", fail_with(RedisOutage("Redis is away")))
        site.start()
    site.retries.pop()()
    assert site.model.snapshot.id == site.good


def test_it_follows_redis_until_kafka_answers(site, monkeypatch):
    with monkeypatch.context() as outage:
        outage.setattr(startup, "committed_pin", fail_with(Outage("Kafka is away")))
        site.start()
    assert site.model.snapshot.id == site.bad
    site.retries.pop()()
    assert site.model.snapshot.id == site.good


def test_the_latest_decision_that_either_kind_of_worker_committed_counts():
    mock = Producer({"test.mock.num.brokers": 1, "log_level": 0})  # librdkafka's mock of a broker.
    for role in ("training", "test", "offsets"):
        (broker,) = mock.list_topics(f"spanwatch.{role}", timeout=60).brokers.values()
    cluster = Cluster(Settings(kafka=f"{broker.host}:{broker.port}"))
    assert committed_pin(cluster) == Pin()
    for group, role, pin in (("classifier", "test", Pin("good", 1)), ("trainer", "training", Pin(None, 2))):
        offset = TopicPartition(f"spanwatch.{role}", 1, 0, f"topic-id {to_offset_metadata(pin)}")
        config = {"bootstrap.servers": cluster.settings.kafka, "group.id": f"spanwatch.{group}"}
        with closing(Consumer(config)) as worker:
            worker.commit(offsets=[offset], asynchronous=False)
        assert committed_pin(cluster) == pin
