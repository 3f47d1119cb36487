"""The classifier on a topic and a Redis in memory."""

import json
import threading

import pytest

from spanwatch_services.classifier.service import Classifier
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.offsets import StoredOffset
from spanwatch_services.settings.settings import Settings
from tests.services.examples import orders, trained, triples, unlabeled
from tests.services.fake_kafka import FakeCluster

RECORDS = unlabeled(orders(5, seed=1))


@pytest.fixture
def store(fake_redis):
    return SnapshotStore(Storage(Settings()))


def publish(store, records):
    return store.publish(trained(orders(records)).snapshot(), 8, lambda: None)


def start(offset_metadata="", **settings):
    """It reads Redis as it starts and resumes, and never in the background."""
    classifier, stopped = Classifier(Settings(**settings)), threading.Event()
    stopped.set()
    classifier.start(stopped)
    classifier.resume(FakeCluster().takeover({0: StoredOffset(0, metadata=offset_metadata)}))
    return classifier


def process(classifier, records=RECORDS):
    return classifier.process(FakeCluster().send(records).batch())


def written(result, topic="spanwatch.labeled"):
    return [json.loads(value) for each in result.per_record if each.topic == topic for value in each.values]


def test_it_reads_nothing_until_there_is_a_snapshot(store):
    classifier = start()
    assert (classifier.paused({0, 1}), classifier.problem()) == ({0, 1}, "waiting for a first snapshot")


def test_each_record_is_labeled_as_the_library_labels_it_or_is_a_dead_letter(store):
    snapshot = store.load(publish(store, 50))
    result = process(start(), [*RECORDS[:2], b"{", *RECORDS[2:]])
    assert [letter.message.offset() for letter in result.dead_letters] == [2]
    assert [source.offset() for each in result.per_record for source in each.sources] == [0, 1, 3, 4, 5]
    for record, output in zip(RECORDS, written(result), strict=True):
        assert (output["id"], output["snapshot"]) == (record["id"], snapshot.id)
        assert triples(output) == [(s.start, s.end, s.label) for s in snapshot.label(record["text"])]


def test_a_batch_of_long_records_is_labeled_in_slices_and_stays_in_order(store):
    publish(store, 20)
    records = [{"id": number, "text": "ship it " * 10_000} for number in range(20)]
    result = process(start(), records)
    assert [len(each.sources) for each in result.per_record] == [6, 6, 6, 2]
    assert [output["id"] for output in written(result)] == list(range(20))


def test_doubtful_records_are_also_copied_for_review(store):
    publish(store, 3)
    result = process(start(review_below=1.0))
    doubtful = written(result, "spanwatch.review")
    assert doubtful
    assert all(record in written(result) for record in doubtful)


@pytest.mark.parametrize("loss", ["rolled back", "emptied"])
def test_a_restart_never_serves_the_snapshot_that_a_lost_pin_kept_out(store, fake_redis, loss):
    good, _ = publish(store, 20), publish(store, 30)
    backup = fake_redis.backup()
    store.pin(good.id)
    process(first := start())
    fake_redis.data = backup if loss == "rolled back" else {}
    publish(store, 40)

    second = start(first.offset_metadata)
    if loss == "rolled back":
        assert {output["snapshot"] for output in written(process(second))} == {good.id}
    else:
        assert second.paused({0}) == {0}
        assert f"lost the pinned snapshot {good.id}" in second.problem()
    store.unpin()
    assert written(process(start(first.offset_metadata)))[0]["snapshot"] == store.catalog().entries[-1].id
