"""Stored offsets lead to the right record, or to a stop. They never lead to a silent repeat or skip."""

import pytest
from confluent_kafka import TopicPartition

from spanwatch_services.kafka import group
from spanwatch_services.kafka.locator import Unlocatable
from spanwatch_services.offsets import Fingerprint, StoredOffset, stored_offsets
from tests.services.fake_kafka import FakeCluster

LATER = 9000
NO_ID = "AAAAAAAAAAAAAAAAAAAAAA"


def numbers(start, stop):
    return [{"n": n} for n in range(start, stop)]


@pytest.fixture
def old():
    """A topic of ten records."""
    return FakeCluster().send(numbers(0, 10))


@pytest.mark.parametrize("before", ["first", "", NO_ID])
@pytest.mark.parametrize("after", ["first", "", "second"])
def test_the_same_records_go_on_under_any_id(old, before, after):
    old.id = before
    stored = old.stored()
    old.send(numbers(10, 15)).id = after
    assert old.locator().locate(stored) == ({0: 10}, True)


@pytest.mark.parametrize(("before", "after"), [("first", ""), ("", "first"), (NO_ID, "first")])
@pytest.mark.parametrize("evidence", ["expired", "never stored"])
def test_an_unknown_id_is_not_another_id(old, before, after, evidence):
    old.id = before
    stored = old.stored() if evidence == "expired" else {0: StoredOffset(10, before)}
    old.send(numbers(10, 15)).expire(before=10)
    old.id = after
    assert old.locator().locate(stored) == ({0: 10}, True)


@pytest.mark.parametrize("name", ["spanwatch.training", "east.spanwatch.training", "renamed"])
def test_a_copy_with_other_offsets_goes_on_after_the_last_record_handled(old, name):
    stored = old.stored()
    copy = FakeCluster("second", name=name).copy_from(old.send(numbers(10, 15)), first=4)
    assert copy.locator().locate(stored, old.name) == ({0: 6}, True)


def test_a_copy_has_no_commit_markers_to_pass_over(old):
    old.ends[0] += 1
    stored = old.stored()
    assert FakeCluster("second").copy_from(old.send(numbers(10, 15))).locator().locate(stored).offsets == {
        0: 10
    }


@pytest.mark.parametrize("topic_id", ["second", ""])
@pytest.mark.parametrize("records", [0, 5, 50])
def test_a_recreated_topic_is_read_whole_even_if_its_id_is_unknown(old, topic_id, records):
    new = FakeCluster(topic_id, now=LATER).send(numbers(100, 100 + records))
    assert new.locator().locate(old.stored()) == ({0: 0}, False)


def test_a_gap_at_the_start_of_a_recreated_topic_is_no_older_record(old):
    new = FakeCluster("second", now=LATER).send(numbers(100, 130))
    del new.logs[0][:20]
    assert new.locator().locate(old.stored()) == ({0: 0}, False)


def test_another_topic_is_read_whole_however_old_its_records(old):
    other = FakeCluster("second", name="other", now=0).send(numbers(100, 120))
    assert other.locator().locate(old.stored(), old.name) == ({0: 0}, False)


def lagging(old, **settings):
    return FakeCluster("second", **settings).copy_from(old, stop=7)


def without_timestamps(old, **settings):
    return FakeCluster("second", now=LATER, **settings).send(numbers(3, 15))


def repartitioned(old, **settings):
    return FakeCluster("second", partitions=2, now=LATER, **settings).send(numbers(0, 10), partition=1)


def copied_twice(old, **settings):
    return FakeCluster("second", **settings).copy_from(old, first=9).copy_from(old, first=9)


@pytest.mark.parametrize("copy", [lagging, without_timestamps, repartitioned, copied_twice])
def test_a_doubtful_copy_stops_the_worker_until_someone_chooses(old, copy):
    with pytest.raises(Unlocatable, match=r"training\[0\].*--offset-reset"):
        copy(old).locator().locate(old.stored())
    for choice, offset in {"earliest": 0, "latest": copy(old).ends[0], "stored": 10}.items():
        assert copy(old, offset_reset=choice).locator().locate(old.stored()).offsets == {0: offset}


def test_an_offset_of_the_first_release_under_a_new_id_stops_the_worker(old):
    with pytest.raises(Unlocatable, match="no fingerprint"):
        FakeCluster("second").copy_from(old).locator().locate({0: StoredOffset(10, old.id)})


def test_records_written_over_those_that_a_broker_lost_are_not_skipped(old):
    truncated = FakeCluster(old.id, now=LATER).copy_from(old, stop=6).send(numbers(100, 110))
    assert truncated.locator().locate(old.stored()).offsets == {0: 6}


def test_an_offset_that_was_never_reached_by_reading_gets_a_fingerprint_too(old):
    assert old.locator().fingerprints({0: 10}) == old.batch().fingerprints
    old.expire(before=10)
    stored = stored_offsets(old.id, old.ends, old.locator().fingerprints(old.ends))
    assert old.locator().locate(stored) == ({0: 10}, True)
    assert FakeCluster("second", now=10**13).send(numbers(10, 30)).locator().locate(stored).offsets == {0: 0}


@pytest.mark.parametrize("topic_id", ["", "a+b/c"])
@pytest.mark.parametrize("last", [None, Fingerprint(4, -1, 2**64 - 1)])
@pytest.mark.parametrize("metadata", ["", '{"a": "b c"}'])
def test_offset_metadata_reads_back_and_starts_with_the_id_as_the_first_release_expects(
    topic_id, last, metadata
):
    stored = StoredOffset(5, topic_id, last, metadata)
    [entry] = group.to_commit({"topic": {0: stored}})
    assert group._parse(entry) == stored
    assert (entry.metadata or "").partition(" ")[0] == topic_id


def test_an_offset_that_another_tool_set_has_no_metadata():
    assert group._parse(TopicPartition("topic", 0, 5)) == StoredOffset(5)


def test_a_topic_with_no_offsets_inherits_those_of_its_original_and_of_no_other():
    original = FakeCluster().send([b"a", b"b", b"c"])
    history = {("orders", original.id): original.stored()}
    copy = FakeCluster("second").copy_from(original.send([b"d"]), first=1)
    assert copy.locator().inherited(history, {})[0].offset == 2
    assert copy.locator().inherited(history, {"orders": original.topic}) == {}
    assert FakeCluster("third", now=0).send([b"a", b"b", b"c"]).locator().inherited(history, {}) == {}
