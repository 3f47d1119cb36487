"""A replayed training record counts once, even if its topic has been copied with other offsets."""

import time
from contextlib import closing

import pytest
from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from spanwatch_services.kafka import replay
from spanwatch_services.kafka.dead_letters import REPLAY_OF, headers_of
from spanwatch_services.kafka.reader import Reader
from spanwatch_services.model_store.state_store import Progress
from tests.services.examples import orders
from tests.services.fake_kafka import FakeCluster
from tests.services.trainer.offline import Offline

# Only a trainer with `text_field="body"` accepts these.
RECORDS = [{"body": record["text"], "spans": record["spans"]} for record in orders(10)]


class Site(Offline):
    """Its offsets begin at `first`, and those of a copy at 0."""

    def __init__(self, first=50):
        super().__init__()
        self.kafka.ends[0] = first
        self.unreplayed = []
        self.start()

    def send(self, records, **options):
        before = len(self.letters)
        super().send(records, **options)
        now = TIMESTAMP_CREATE_TIME, time.time_ns() // 10**6 + 1
        for letter in self.letters[before:]:
            headers = headers_of(letter.message) + letter.explanation("trainer")
            self.unreplayed.append(Message(value=letter.message.value(), headers=headers, timestamp=now))
        return self

    def replay(self):
        letters, self.unreplayed = replay._letters_of(self.kafka.name, self.unreplayed), []
        with closing(Reader(self.kafka, "replay", self.kafka.name)) as source:
            for copy in replay._copies(self.kafka, source, letters):
                self.send([copy.value], headers=copy.headers)
        return self

    def move(self, **settings):
        self.kafka = FakeCluster("second", now=self.kafka.now).copy_from(self.kafka)
        return self.start(**settings)

    def rebuild(self, **settings):
        time.sleep(0.002)  # A dead letter's time has only milliseconds.
        self.state.overwrite(None, Progress(replaced=time.time()))
        return self.start(**settings)

    @property
    def reasons(self):
        return [letter.error.reason for letter in self.letters]


@pytest.fixture
def site(fake_redis):
    return Site()


def test_a_rebuild_after_a_move_finds_the_originals_of_earlier_replays(site):
    site.send(RECORDS).start(text_field="body").replay().move(text_field="body")
    assert site.rebuild(text_field="body").model.records == 10


def test_a_replay_after_a_move_counts_once_with_or_without_a_rebuild(site):
    assert site.send(RECORDS).move(text_field="body").replay().model.records == 10
    assert site.rebuild(text_field="body").model.records == 10


def test_a_replay_after_a_rebuild_and_a_move_is_refused_once_with_advice(site):
    site.send(RECORDS).rebuild(text_field="body").move(text_field="body").replay().replay()
    assert site.reasons[10:] == ["replay_in_doubt"] * 10
    assert site.model.records == site.rebuild(text_field="body").model.records == 10


def test_relearning_what_redis_lost_casts_the_same_doubt(site, fake_redis):
    site.send(RECORDS).move()
    time.sleep(0.002)
    fake_redis.data.clear()
    assert site.start(text_field="body").replay().model.records == 10


def test_a_record_that_is_refused_after_a_move_can_be_replayed(site):
    """Its offset is one that the trainer had learned in the topic before."""
    site.send(orders(10, seed=1)).move().send(RECORDS[:1])
    assert site.start(text_field="body").replay().model.records == 11


def test_a_neighbor_of_the_same_millisecond_is_not_taken_for_the_original(fake_redis):
    site = Site(first=1).send([RECORDS[0], *orders(3, seed=1)], timestamp=1001).move()
    site.start(text_field="body").replay()
    assert site.model.records == 4
    assert headers_of(site.kafka.logs[0][-1])[0][1].startswith(b"@")
    assert site.rebuild(text_field="body").model.records == 4


def test_a_replay_of_a_replay_does_not_keep_an_offset_of_the_old_topic(site):
    site.send(RECORDS[:1]).replay().move().unreplayed.clear()
    site.rebuild(window=1000)  # New options report both the original and its copy again.
    assert site.start(text_field="body", window=1000).replay().model.records == 1


def test_a_replayed_retraction_outlasts_a_rebuild(site):
    [record] = orders(1)
    retraction = record | {"retract": True}
    site.send(orders(3, seed=5)).send([record]).send([retraction]).send([retraction]).send([record])
    assert site.move().replay().model.records == site.rebuild().model.records == 3


def test_copies_of_an_original_that_is_gone_count_once_in_a_rebuild(site):
    site.kafka.send(RECORDS[:1] * 2, headers=[(REPLAY_OF, b"@1")])
    site.kafka.send(RECORDS[1:2], headers=[(REPLAY_OF, b"50")])
    assert site.rebuild(text_field="body").model.records == 2
