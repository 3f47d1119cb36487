"""A training record counts once, however many copies of it replays have put on the topic."""

import random

import pytest

from spanwatch_services.kafka.dead_letters import REPLAY_OF, DeadLetter
from spanwatch_services.model_store.state_store import Progress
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
def test_it_agrees_with_a_set_of_the_records_learned(seed):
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
        ranges, offsets = tracker.ranges(), {m.partition(): m.offset() + 1 for m in messages[: at + 50]}
    assert learned == list(
        dict.fromkeys(message.value() for message in messages if id(message) in acceptable)
    )


def test_the_ranges_are_bounded_and_the_longest_stay(monkeypatch):
    monkeypatch.setattr(replays, "MOST_RANGES", 2)
    messages, tracker = FakeCluster().send([b""] * 20).batch().messages, LearnedOffsets({}, {})
    tracker.add(messages, [DeadLetter(messages[offset], None) for offset in (8, 10, 12)])
    assert tracker.ranges() == {0: [(0, 8), (13, 20)]}
