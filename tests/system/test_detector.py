"""The detector as users run it, on a real broker."""

import json
import random
import time
from collections import Counter

import pytest

from tests.services.detector.support_desk import COMPLAINT, FIRST, FRAME, expected, frames
from tests.system.topics import Topics

STREAM = frames(0, 20, loud=(8, 9, 14, 19))


def hours(start, stop):
    return STREAM[start * 60 : stop * 60]


@pytest.fixture
def topics(kafka, deployment, run, name):
    run("topics", env=deployment)
    return Topics(kafka.address, name)


@pytest.fixture
def start(topics, deployment, start_worker):
    env = deployment | {
        "SPANWATCH_LIBRDKAFKA_SESSION_TIMEOUT_MS": "2000",
        "SPANWATCH_REDIS": "redis://127.0.0.1:1",
        "SPANWATCH_FRAME": "1h",
        "SPANWATCH_GRACE": "2s",
    }
    return lambda *flags: start_worker("detector", *flags, env=env)


def closes(detector, hour):
    """Waits until the frames before this hour are closed and committed."""
    end = FIRST + hour * FRAME
    detector.wait_until(
        lambda: detector.metric("spanwatch_frame_end_timestamp_seconds") >= end, f"hour {hour}"
    )


def test_a_replay_over_many_partitions_gives_the_alerts_of_the_file_command(topics, start, run, tmp_path):
    """Each partition is behind or ahead, one is idle, documents are out of order, and the end is silent."""
    topics.grow("documents", 12)
    shuffled = [d for hour in range(20) for d in random.Random(hour).sample(hours(hour, hour + 1), 60)]
    for partition in range(11):
        topics.send("documents", shuffled[partition::11], partition=partition)
    detector = start()
    closes(detector, 20)

    (tmp_path / "all.jsonl").write_text("".join(json.dumps(document) + "\n" for document in STREAM))
    lines = run("events", tmp_path / "all.jsonl", "--frame", "1h").stdout.splitlines()
    alerts = topics.records("events")
    assert alerts == list(map(json.loads, lines))
    assert any(COMPLAINT.phrase in phrase["text"] for phrase in alerts[0]["phrases"])
    assert topics.reasons() == []
    assert detector.metric("spanwatch_alerts_total") == len(alerts)
    assert detector.metric("spanwatch_frames_total") == 20
    assert detector.metric("spanwatch_top_phrase_log10_p") < -3
    assert detector.metric("spanwatch_story_info") == 0  # History pages nobody.
    assert detector.stop() == 0


def test_wrong_clocks_close_nothing_and_documents_over_a_day_late_are_dead_letters(topics, start):
    detector = start()
    ahead = [
        {"text": "a day ahead", "time": FIRST + 34 * FRAME},
        {"text": "so too", "time": time.time() + 86400},
    ]
    very_late = frames(-30, -29)[0]
    topics.send("documents", hours(0, 10) + ahead)
    closes(detector, 10)
    topics.send("documents", [very_late, None, b"{"])
    topics.send("documents", hours(10, 20))
    closes(detector, 20)

    assert topics.records("events") == expected(STREAM)
    letters = dict(zip(topics.reasons(4), topics.messages("dead-letters"), strict=True))
    assert sorted(topics.reasons()) == ["future_time", "invalid_json", "late", "tombstone"]
    assert json.loads(letters["late"].value()) == very_late
    assert detector.metric("spanwatch_open_documents") == 1


def test_a_live_burst_and_then_silence_pages_without_any_text_under_redact(topics, start):
    """The lines are raw, so their times are those of their messages."""
    detector = start("--frame", "1m", "--raw", "--redact")
    minute = int(time.time()) // 60 * 60 - 10 * 60
    for hour in range(9):
        texts = [document["text"].encode() for document in hours(hour, hour + 1)]
        topics.send("documents", texts, timestamp=(minute + hour * 60) * 1000, partition=0)
    topics.send("documents", ["secret".encode("utf-16")])
    detector.wait_until(lambda: detector.metric("spanwatch_story_info", phrase=""), "a page")

    alert = topics.records("events", 1)[0]
    assert alert["examples"]
    assert all("text" not in example for example in alert["examples"])
    assert [letter.value() for letter in topics.messages("dead-letters", 1)] == [b""]
    assert COMPLAINT.phrase not in detector.get("/metrics") + detector.log


def test_after_kill_9_a_restart_and_then_a_standby_go_on_with_the_baselines(topics, start):
    """By then the input has expired, the open frame included."""
    first = start("--grace", "30s")
    topics.send("documents", STREAM[: 8 * 60 + 30] + [b"bad"] * 4)
    topics.messages("dead-letters", 4)
    first.kill()
    for partition in range(4):
        topics.expire("documents", before=-1, partition=partition)
    topics.send("documents", STREAM[8 * 60 + 30 : 12 * 60])
    second, third = start(), start()
    second.wait_until(lambda: max(w.metric("spanwatch_frames_total") for w in (second, third)), "a frame")
    active, standby = sorted([second, third], key=lambda worker: -worker.metric("spanwatch_active"))
    standby.wait_ready()
    topics.send("documents", hours(12, 20))
    active.kill()
    closes(standby, 20)

    assert topics.records("events") == expected(STREAM)
    assert topics.reasons() == ["invalid_json"] * 4
    assert standby.metric("spanwatch_skipped_records_total") == 0


def test_a_replayed_document_keeps_its_partition_and_the_time_of_its_message(topics, start, run, deployment):
    written = int(time.time() - 7200) * 1000
    topics.send("documents", [{"body": f"message {n}"} for n in range(8)], timestamp=written)
    detector = start()
    assert topics.reasons(8) == ["missing_text"] * 8
    detector.stop()
    run("send", "documents", "--dead-letters", env=deployment)
    sent = Counter((m.value(), m.partition(), m.timestamp()[1]) for m in topics.messages("documents", 16))
    assert list(sent.values()) == [2] * 8


def test_a_detector_given_the_wrong_topic_for_once_makes_nothing_count_twice(topics, start):
    detector = start()
    topics.send("documents", hours(0, 7))
    closes(detector, 7)
    detector.stop()
    mistaken = start("--documents-topic", topics["test"])
    mistaken.wait_until(lambda: mistaken.metric("spanwatch_last_commit_timestamp_seconds"), "a commit")
    mistaken.stop()
    topics.send("documents", hours(7, 10))
    closes(detector.start(), 10)
    assert topics.records("events") == expected(hours(0, 10))
    assert topics.reasons() == []


def test_recreated_topics(topics, start):
    detector = start()
    topics.send("documents", hours(0, 7))
    closes(detector, 7)
    topics.recreate("documents", 2)
    topics.send("documents", hours(7, 10))
    closes(detector, 10)
    assert topics.records("events") == expected(hours(0, 10))

    # Without its frames it warms up again, says so, and repeats no alert.
    detector.stop()
    topics.recreate("frames", config={"cleanup.policy": "compact"})
    detector.start()
    topics.send("documents", hours(10, 20))
    closes(detector, 20)
    assert "baselines are lost" in detector.log
    assert topics.records("events") == expected(hours(0, 10)) + expected(hours(10, 20))

    detector.stop()
    topics.send("frames", [None], key=b"piece/0")
    assert detector.start().wait() == 1
    assert "missing or damaged" in detector.log.splitlines()[-1]


def test_a_mute_reaches_a_running_detector_and_ends_when_it_is_removed(topics, start, run, deployment):
    detector = start()
    topics.send("documents", hours(0, 4))
    closes(detector, 4)
    assert "until 20" in run("mute", "Charged  twice", "--for", "2h", env=deployment).stdout
    assert run("mute", env=deployment).stdout.startswith("Charged twice\tuntil ")
    topics.send("documents", hours(4, 12))
    closes(detector, 12)
    assert topics.records("events") == []
    run("mute", "charged twice", "--remove", env=deployment)
    assert run("mute", env=deployment).stdout == ""
    topics.send("documents", hours(12, 20))
    closes(detector, 20)
    assert COMPLAINT.phrase in topics.records("events")[0]["phrases"][0]["text"]


def test_a_live_stream_that_falls_silent_pages_with_no_further_document(topics, start):
    detector = start("--frame", "2s")
    detector.wait_until(lambda: detector.metric("spanwatch_active"), "the takeover")
    now = time.time() // 2 * 2
    topics.send("documents", [{"text": f"ok {n}", "time": now - 60 + n / 20} for n in range(1200)])
    detector.wait_until(lambda: detector.metric("spanwatch_alerts_total", kind="volume"), "the page")
    (page,) = topics.records("events")
    assert page["phrases"][0]["text"] == "all input: 0 documents, usually 40"
