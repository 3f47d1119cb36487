"""What the frames topic holds, and what a detector makes of it."""

import random

import pytest

from spanwatch import events
from spanwatch.errors import BadModel, SpanwatchError
from spanwatch_services.detector.frame_log import CHECKPOINT, FORMAT
from tests.services.detector import stored_sample
from tests.services.detector.offline import GRACE, Offline
from tests.services.detector.support_desk import FIRST, expected, frames

SHORT_HISTORY = {"half_life": "4h", "history": "16h"}
STREAM = frames(0, 40, loud=(6, 7, 20, 33, 39))


@pytest.fixture
def site():
    site = Offline()
    site.send(STREAM[:500])
    site.turn()
    return site


@pytest.mark.parametrize("seed", range(6))
def test_crashes_aborts_and_compaction_at_random_change_no_alert_and_repeat_no_dead_letter(seed):
    rng = random.Random(seed)
    site = Offline(partitions=3, max_message_bytes=6000, **SHORT_HISTORY)
    site.send([d | {"text": None} if index % 97 == 0 else d for index, d in enumerate(STREAM)])
    while site.closed_hours < 40:
        site.turn(seconds=rng.choice([1, GRACE]), limit=rng.randint(1, 60))
        if rng.random() < 0.3:
            site.process(limit=rng.randint(0, 60))  # Never committed.
            rng.choice([site.compact, lambda: None])()
            rng.choice([site.restart, site.resume])()
    assert site.alerts == expected([d for index, d in enumerate(STREAM) if index % 97], **SHORT_HISTORY)
    assert sorted(letter.record["id"] for letter in site.letters) == sorted(d["id"] for d in STREAM[::97])


@pytest.mark.parametrize("seed", range(3))
def test_without_transactions_a_crash_may_repeat_an_alert_but_loses_none(seed):
    rng, site = random.Random(seed), Offline(partitions=2, max_message_bytes=6000, **SHORT_HISTORY)
    site.send(STREAM)
    while site.closed_hours < 40:
        site.write(output for output in site.process(limit=rng.randint(1, 200)).outputs if rng.random() < 0.6)
        site.restart()
        site.turn(seconds=1, limit=rng.randint(1, 200))
        site.turn(seconds=GRACE, limit=10)
    right = expected(STREAM, **SHORT_HISTORY)
    assert {alert["id"]: alert for alert in site.alerts} == {alert["id"]: alert for alert in right}


def test_frames_that_no_tree_needs_are_deleted():
    site, sizes = Offline(**SHORT_HISTORY), []
    for hour in range(40):
        site.send(STREAM[hour * 60 : hour * 60 + 60])
        site.fall_silent()
        site.compact()
        sizes.append(len(site.stored))
    assert max(sizes) <= 16 + 2  # With the state and the checkpoint.
    assert site.metric("tree_start_timestamp_seconds") > FIRST + 20 * 3600


def test_a_trickle_is_saved_every_few_seconds_and_an_idle_detector_writes_nothing(site):
    site.send(STREAM[500:502])
    assert site.turn(seconds=1).offsets == {0: 500}
    assert site.turn(seconds=5).offsets == {0: 502}
    site.fall_silent()
    idle = site.turn(seconds=1000)
    assert (idle.outputs, idle.checkpoint) == ([], None)


def test_a_rebalance_keeps_the_trees_unless_another_detector_has_moved_on(site, monkeypatch):
    restored, restore = [], events.Detector.restore
    monkeypatch.setattr(events.Detector, "restore", lambda *given: restored.append(1) or restore(*given))
    site.resume()
    assert not restored
    first = site.service
    site.restart()
    site.send(STREAM[500:1000])
    site.turn()
    site.service = first
    site.resume()
    site.send(STREAM[1000:])
    site.fall_silent()
    assert (site.alerts, len(restored)) == (expected(STREAM), 2)


def test_a_document_refused_as_its_frame_closes_is_a_dead_letter_and_stays_out_after_restarts():
    site = Offline(max_streams=3)
    extra = [STREAM[130] | {"id": f"extra {n}", "stream": "a fourth"} for n in range(30)]
    site.send(STREAM[:135] + extra)
    site.turn()
    site.restart()
    site.send(STREAM[135:300])
    site.fall_silent()
    site.restart()
    site.send(STREAM[300:])
    site.fall_silent()
    assert site.reasons == {"too_many_streams": 30}
    assert {(letter.record["id"], letter.origin) for letter in site.letters} == {
        (f"extra {n}", (0, 135 + n)) for n in range(30)
    }
    assert site.alerts == expected(STREAM)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        (b"piece/1", lambda value: None, "missing or damaged"),
        (b"piece/1", lambda value: value.replace(b"e", b"a", 1), "missing or damaged"),
        (b"piece/1", lambda value: b"", "missing or damaged"),
        (CHECKPOINT, lambda value: value[:-9], "damaged"),
        (CHECKPOINT, lambda value: value.replace(b'"format":2', b'"format":99'), "format 99"),
    ],
)
def test_damage_and_a_newer_format_are_refused(site, key, change, message):
    site.stored.append((key, change(dict(site.stored)[key])))
    with pytest.raises(BadModel, match=message):
        site.restart()


def test_a_topic_recreated_under_a_running_detector_costs_its_successor_a_warm_up(site):
    site.stored.clear()
    site.frames_topic_id = "another"
    site.send(STREAM[500:600])
    site.fall_silent()
    site.restart()
    site.send(STREAM[600:1500])
    site.fall_silent()
    site.restart()
    site.send(STREAM[1500:])
    site.fall_silent()
    assert site.alerts == expected(STREAM[:600]) + expected(STREAM[600:])


def test_a_state_larger_than_a_message_is_stored_in_pieces_and_only_when_it_changes():
    site = Offline(max_message_bytes=1000)
    site.send(STREAM[:1230])
    site.turn()
    assert len(site.service._detector.state()) > 1000
    site.send(STREAM[1230:1231])
    assert len([output for output in site.turn(seconds=5).outputs if output.value]) == 1
    site.restart()
    site.send(STREAM[1231:])
    site.fall_silent()
    assert site.alerts == expected(STREAM)


def test_another_frame_length_is_refused(site):
    with pytest.raises(SpanwatchError, match="set the frame back"):
        Offline(stored=site.stored, frame="2h")


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_the_sample_of_every_format_opens_whole_and_its_story_goes_on(number):
    sample = stored_sample.load(stored_sample.SAMPLES / f"frames-{number}.msgpack.xz")
    site = Offline(stored=sample.stored, **stored_sample.SETTINGS)
    site.send(sample.read + sample.rest)
    assert site.offsets == {0: 165, 1: 165}
    site.fall_silent()
    counted = [document for document in sample.read + sample.rest if document["stream"] != "one too many"]
    last = [alert for alert in expected(counted) if alert["start"] == site.alerts[0]["start"]]
    assert [alert["phrases"] for alert in site.alerts] == [alert["phrases"] for alert in last]
    assert (site.alerts[0]["story"], site.alerts[0]["status"]) == (sample.story, "continuing")
    assert site.letters == []


@pytest.mark.parametrize("restarts_midway", [False, True])
def test_the_open_frame_outlives_the_loss_of_the_frames_topic(restarts_midway):
    offline, stream = Offline(partitions=2), frames(0, 4)
    offline.send(stream[:180])
    offline.fall_silent()
    offline.send([{"no": "text"}, *stream[180:]], partition=0)
    offline.turn()
    waiting = offline.metric("open_documents")
    assert (waiting, offline.closed_hours) == (60, 3)
    offline.stored = []
    offline.restart()
    if restarts_midway:
        offline.turn(limit=1)
        offline.restart()
    offline.turn()
    assert (offline.metric("open_documents"), offline.closed_hours) == (waiting, 0)
    assert offline.reasons == {"missing_text": 1}


def test_a_title_is_watched_with_its_text_also_across_a_restart():
    site = Offline(title_field="subject")
    site.send([d | {"subject": d["text"], "text": "Please help"} for d in STREAM[:600]])
    site.turn(limit=390)
    site.restart()
    site.fall_silent()
    assert site.alerts == expected([d | {"text": d["text"] + "\nPlease help"} for d in STREAM[:600]])
