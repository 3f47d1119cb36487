"""A training record counts once, however many copies of it replays have put on the topic."""

import copy
import random

import pytest

from spanwatch_services.kafka.dead_letters import REPLAY_OF, DeadLetter
from spanwatch_services.model_store.state_store import Progress
from spanwatch_services.offsets import stored_offsets
from spanwatch_services.trainer import replays
from spanwatch_services.trainer.replays import LearnedOffsets
from tests.services.examples import orders
from tests.services.fake_kafka import FakeCluster
from tests.services.trainer.offline import Offline

RECORDS = [{"body": record["text"], "spans": record["spans"]} for record in orders(10)]


def copy_of(offset):
    return [(REPLAY_OF, b"%d" % offset)]


@pytest.mark.parametrize("steps", ["replay rebuild", "rebuild replay", "replay replay rebuild replay"])
def test_records_that_a_wrong_setting_refused_count_once(fake_redis, steps):
    site = Offline().start().send(RECORDS)
    assert len(site.letters) == 10
    site.start(text_field="body")
    for step in steps.split():
        if step == "rebuild":
            site.state.overwrite(None, Progress())
            site.start(text_field="body")
        else:
            for offset, record in enumerate(RECORDS):
                site.send([record], headers=copy_of(offset))
        assert site.model.records == 10


@pytest.mark.parametrize("seed", range(20))
def test_it_agrees_with_a_set_of_the_records_learned(seed, monkeypatch):
    monkeypatch.setattr(replays, "BLOCK_BOUNDS", 4)
    chance, kafka, originals = random.Random(seed), FakeCluster(partitions=2), {0: [], 1: []}
    for _ in range(200):
        partition = chance.randrange(2)
        original = (
            chance.choice(originals[partition]) if originals[partition] and chance.random() < 0.4 else None
        )
        if original is None:
            originals[partition].append(kafka.ends[partition])
        value = b"%d:%d" % (partition, originals[partition][-1] if original is None else original)
        kafka.send([value], partition, headers=None if original is None else copy_of(original))
    messages = sorted(kafka.batch().messages, key=lambda message: message.timestamp())
    acceptable = {id(message) for message in messages if chance.random() < 0.6}

    learned, ranges, offsets = [], {}, {}
    for at in range(0, 200, 50):  # Each time from what was stored, as after a restart.
        tracker = LearnedOffsets(ranges, offsets)
        for run in tracker.runs(messages[at : at + 50]):
            learned += [message.value() for message in run if id(message) in acceptable]
            tracker.add(run, [DeadLetter(message, None) for message in run if id(message) not in acceptable])
        ranges, offsets = tracker.packed(), {m.partition(): m.offset() + 1 for m in messages[: at + 50]}
    assert learned == list(
        dict.fromkeys(message.value() for message in messages if id(message) in acceptable)
    )


def test_thousands_of_scattered_refusals_are_all_remembered_in_a_few_bytes_each():
    kafka, tracker = FakeCluster().send([b""] * 6000), LearnedOffsets({}, {})
    originals = kafka.batch().messages
    tracker.add(originals, [DeadLetter(message, None) for message in originals[::2]])
    assert sum(map(len, tracker.packed()[0])) < 3 * 3000
    for offset in range(6000):
        kafka.send([b"%d" % offset], headers=copy_of(offset))
    [run] = LearnedOffsets(tracker.packed(), {0: 6000}).runs(kafka.batch({0: 6000}).messages)
    assert [int(message.value()) for message in run] == list(range(0, 6000, 2))


def test_no_dead_letter_repeats_however_often_redis_is_behind_the_group(fake_redis):
    site = Offline().start().send(orders(3))
    before = fake_redis.backup()
    site.send([b"{", *orders(2, seed=1), b"{"])
    for _ in range(2):
        fake_redis.data = copy.deepcopy(before)
        offsets = site.trainer.resume(site.kafka.takeover(site.group))
        site.group = stored_offsets(site.kafka.id, offsets, {}, site.trainer.offset_metadata)  # It goes back.
    fake_redis.data = before
    site.start().send([b"{"])
    assert ([letter.message.offset() for letter in site.letters], site.model.records) == ([3, 6, 7], 5)


def test_no_dead_letter_repeats_if_a_rebuild_is_begun_again_before_it_has_caught_up(fake_redis):
    site = Offline().start().send([*orders(3), b"{"])
    for replaced in (1, 2):
        site.state.overwrite(None, Progress(replaced=replaced), like=site.state.refresh())
        offsets = site.trainer.resume(site.kafka.takeover(site.group))
        site.group = stored_offsets(site.kafka.id, offsets, {}, site.trainer.offset_metadata)
    site.start()
    assert ([letter.message.offset() for letter in site.letters], site.model.records) == ([3], 3)
