"""When frames close, and which documents they take."""

import random
import time

import pytest

from spanwatch.parsing.times import TimeReader
from spanwatch_services.detector import framing
from tests.services.detector.offline import GRACE, Offline
from tests.services.detector.support_desk import COMPLAINT, FIRST, FRAME, expected, frames

STREAM = frames(0, 12, loud=(6, 11))


def at(seconds, count=1, **fields):
    return [{"text": f"note {n}", "time": FIRST + seconds} | fields for n in range(count)]


def test_a_frame_closes_once_every_partition_has_passed_its_end_and_the_grace_period():
    site = Offline(partitions=2)
    site.send(at(10, 10))
    site.send(at(2 * FRAME, 9), partition=0)
    site.send(at(FRAME + GRACE - 1, 9), partition=1)
    site.turn()
    assert site.closed_hours == 0
    site.send(at(FRAME + GRACE, 20), partition=1)
    site.turn()
    assert site.closed_hours == 1


@pytest.mark.parametrize("seed", range(5))
def test_documents_out_of_order_by_less_than_the_grace_period_are_never_late(seed):
    rng, site = random.Random(seed), Offline(partitions=3, grace="20m")
    for document in sorted(
        STREAM, key=lambda document: TimeReader().read(document["time"]) + rng.uniform(0, 1200)
    ):
        site.send([document], partition=rng.randrange(3))
        if rng.random() < 0.2:
            site.turn(seconds=200, limit=rng.randint(1, 8))
    assert site.closed_hours > 6
    site.fall_silent(1200)
    assert (site.alerts, site.letters) == (expected(STREAM), [])


def test_a_late_document_is_counted_and_holds_nothing_back():
    site = Offline(partitions=2)
    site.send(at(0, 20))
    site.fall_silent()
    for step in range(4):
        site.send(at(FRAME * (1 + step), 9), partition=0)
        site.send(at(5), partition=1)
        site.turn(seconds=GRACE / 2)
    assert site.reasons == {}
    assert site.closed_hours >= 2


def test_an_idle_partition_lets_go_on_the_brokers_word_alone():
    site = Offline(partitions=2)
    site.send(STREAM, partition=0)
    site.turn()
    site.turn(seconds=100 * GRACE, reachable=False)
    assert site.closed_hours == 0
    site.fall_silent(0)
    assert site.alerts == expected(STREAM)


def test_a_replay_that_starts_after_a_long_silence_waits_for_its_other_partitions():
    site = Offline(partitions=2)
    site.turn(seconds=100 * GRACE)
    site.send(STREAM[300:], partition=0)
    site.turn()
    site.turn(seconds=1)
    site.send(STREAM[:300], partition=1)
    site.fall_silent()
    assert (site.alerts, site.letters) == (expected(STREAM), [])


@pytest.mark.parametrize("share", [0.001, 0.05, 0.25])
def test_a_clock_that_is_a_day_ahead_closes_nothing_in_a_replay_with_pauses(share):
    rng, site = random.Random(0), Offline(partitions=2)
    for hour in range(12):
        for document in STREAM[hour * 60 : hour * 60 + 60]:
            site.send(at((hour + 24) * FRAME) * (rng.random() < share), partition=rng.randrange(2))
            site.send([document], partition=rng.randrange(2))
        site.send(at((hour + 24) * FRAME))
        site.fall_silent()
        assert site.closed_hours == hour + 1
    assert (site.alerts, site.letters) == (expected(STREAM), [])


def test_only_a_long_silence_closes_frames_that_later_documents_contradict_and_never_the_last_two():
    site = Offline()
    site.send(at(9 * FRAME, 2) + at(5 * FRAME, 3) + at(0, 10))
    site.fall_silent()
    assert site.closed_hours == 1
    site.fall_silent(framing.LONG_SILENCE * GRACE)
    assert (site.closed_hours, site.metric("open_documents")) == (6, 2)


def test_no_number_of_fast_clocks_closes_a_live_frame_early():
    site = Offline(now=FIRST + FRAME - 600)
    site.send(at(FRAME - 600) + at(FRAME + 1800, 50) + at(3 * FRAME, 2))
    site.fall_silent()
    assert (site.closed_hours, site.reasons) == (0, {"future_time": 2})
    site.fall_silent(600)
    assert site.closed_hours == 1


def test_a_lone_live_document_is_closed_by_the_clock():
    site = Offline(partitions=4, now=FIRST + 10)
    site.send(at(10))
    site.fall_silent(FRAME)
    assert site.closed_hours == 0
    site.fall_silent(GRACE)
    assert site.closed_hours == 1


def test_a_partition_that_runs_ahead_is_paused_so_that_memory_stays_bounded(monkeypatch):
    monkeypatch.setattr(framing, "SMALLEST_BUDGET", 0)
    stream, site, most = frames(0, 60, loud=(50,)), Offline(partitions=2, memory="4MB"), 0
    site.send(stream[::20], partition=0)  # In a batch, this one covers twenty times as many hours.
    site.send([document for index, document in enumerate(stream) if index % 20], partition=1)
    site.send(frames(60, 120), partition=0)
    while site.closed_hours < 55:
        site.turn(seconds=GRACE, limit=30)
        most = max(most, site.metric("open_bytes"))
    assert most < 2**19
    assert site.letters == []


def test_strays_that_fill_the_memory_are_refused_and_the_stream_goes_on(monkeypatch):
    monkeypatch.setattr(framing, "SMALLEST_BUDGET", 0)
    site = Offline(memory="8MB")
    site.send([stray for hour in range(100, 5100) for stray in at(hour * FRAME)] + at(0, 1000))
    site.turn()
    site.send(at(2 * FRAME, 1000))
    site.turn()
    assert site.reasons.keys() == {"too_far_ahead"}
    assert site.closed_hours == 1
    assert site.metric("open_documents") < 4500


def test_a_frame_takes_no_more_than_its_limit_of_documents():
    site = Offline(max_frame_documents=50)
    site.send(STREAM)
    site.fall_silent()
    assert site.reasons == {"frame_too_large": 120}
    assert site.alerts == expected([document for index, document in enumerate(STREAM) if index % 60 < 50])


def test_only_a_fresh_new_story_pages_and_only_for_a_while(monkeypatch):
    site = Offline(now=FIRST + 12 * FRAME)
    monkeypatch.setattr(time, "time", lambda: site.now)
    site.send(frames(0, 5, loud=(4,)))
    site.fall_silent()
    assert site.alerts
    assert site.samples("spanwatch_story_info") == []

    site = Offline(now=FIRST + 5 * FRAME)
    site.send(frames(0, 5, loud=(4,)))
    site.fall_silent()
    page = site.samples("spanwatch_story_info")[0]
    assert page.labels["story"] == site.alerts[0]["story"]
    assert COMPLAINT.phrase in page.labels["phrase"]
    site.turn(seconds=301)
    assert site.samples("spanwatch_story_info") == []
    site.service.stand_by()
    assert site.samples("spanwatch_tree_bytes") == []


@pytest.mark.parametrize(("is_scraped", "pages"), [(False, 1), (True, 0)])
def test_a_story_waits_for_a_scrape_even_through_a_long_outage(monkeypatch, is_scraped, pages):
    site = Offline(now=FIRST + 5 * FRAME)
    monkeypatch.setattr(time, "time", lambda: site.now)
    site.send(frames(0, 5, loud=(4,)))
    site.fall_silent()
    if is_scraped:
        assert site.metric("story_info") == 1
        site.turn()
    site.now += 1800
    site.restart()
    site.turn(seconds=600)
    assert site.metric("story_info") == pages
    site.turn(seconds=301)
    assert site.metric("story_info") == 0


def test_a_story_that_began_while_the_detector_was_down_pages_once_if_it_goes_on(monkeypatch):
    site = Offline(now=FIRST + 7.5 * FRAME)
    monkeypatch.setattr(time, "time", lambda: site.now)
    site.send(frames(0, 5, loud=(4,)))
    site.fall_silent()
    assert site.metric("story_info") == 0
    site.restart()
    for hour, pages in ((5, 1), (6, 0)):
        site.send(frames(hour, hour + 1, loud=(hour,)))
        site.fall_silent(seconds=60 if hour == 5 else 400)
        assert site.alerts[-1]["status"] == "continuing"
        assert site.metric("story_info") == pages
