"""Bounded memory, limits, and rebuilding after a crash."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from spanwatch import BadModel, BadRecord, Detector, Document, SpanwatchError, detect_events
from spanwatch.events import Options
from spanwatch.events.frames.frame import in_frames
from tests.library.events.streams import DAY, START, background, frame_of, leads, planted

SMALL = Options("1d", memory="2MB")


def eventful(frames):
    documents = background(frames, stream="a") + background(range(30, frames), 10, stream="b")
    documents += [d for n in range(50) for d in frame_of(n, ["heartbeat ok"], stream="a")]
    for n in range(5, frames - 1, 7):
        documents += planted(n, f"news{n} today", 15, stream="a") + planted(n + 1, f"news{n}", 60, stream="a")
    return list(in_frames(documents, SMALL))


@pytest.mark.parametrize("options", [SMALL, Options("1d", history="24d"), Options("1d")])
def test_a_detector_rebuilt_at_any_frame_goes_on_as_an_unbroken_one(options):
    frames, detector, closed, states, oldest_frames = eventful(70), Detector(options), [], [], []
    for frame in frames:
        closed.append(detector.close_frame(*frame))
        states.append(detector.state())
        oldest_frames.append(detector.oldest_frame)
    assert {alert.status for frame in closed for alert in frame.alerts} == {"new", "continuing"}
    for crash in range(0, 69, 9):
        oldest = oldest_frames[crash]
        kept = [(start, c.documents) for (start, _), c in zip(frames, closed, strict=True) if start >= oldest]
        rebuilt = Detector.restore(options, states[crash], kept)
        assert [rebuilt.close_frame(*frame) for frame in frames[crash + 1 :]] == closed[crash + 1 :]
        assert rebuilt.state() == states[-1]


def test_state_that_cannot_be_trusted_is_refused():
    frames, detector = eventful(8), Detector(SMALL)
    for frame in frames:
        detector.close_frame(*frame)
    state = detector.state()
    for bad_state, kept, message in [
        (state, frames[1:], "rests on"),
        (state[:-9], frames, "damaged"),
        (state.replace(b'"version":2', b'"version":3'), frames, "format 3"),
    ]:
        with pytest.raises(BadModel, match=message):
            Detector.restore(SMALL, bad_state, kept)
    with pytest.raises(SpanwatchError, match="frames of 86400 s"):
        Detector.restore(Options("1h"), state, frames)


def test_memory_stays_in_budget_and_takeovers_raise_no_alerts():
    rng, detector, births, alerts = random.Random(0), Detector(SMALL), set(), []
    for n in range(400):
        unheard = frame_of(n, (" ".join(f"n{rng.random()}" for _ in range(8)) for _ in range(20)))
        alerts += detector.close_frame(START + n * DAY, background([n], seed=n) + unheard).alerts
        births.add(detector.oldest_frame)
        assert detector.memory <= SMALL.memory
        assert n == 0 or not detector.warming_up
    assert len(births) > 10
    assert len(alerts) <= 4


@pytest.mark.parametrize("day", range(20, 44, 2))
def test_a_burst_is_caught_however_full_the_trees_are(day):
    alerts = detect_events(background(day + 1) + planted(day, "app crashed", 330), "1d", memory="2MB")
    assert leads(alerts)[-1:] == ["app crashed"]


def test_frames_too_large_to_keep_a_baseline_say_so(caplog):
    detect_events(background(12, 380), "1d", memory="2MB")
    assert "raise memory" in caplog.text


def test_a_quiet_stream_never_needs_old_frames():
    detector = Detector()
    for start in [*range(START, START + 90 * DAY, DAY // 2), START + 900 * DAY]:
        detector.close_frame(start, [Document("hello", start)])
        assert start - detector.oldest_frame < detector.options.history == 30 * DAY


def test_trees_on_disk_give_the_same_alerts_and_leave_no_files(tmp_path):
    documents = [d for _, frame in eventful(40) for d in frame]
    assert detect_events(documents, "1d", directory=tmp_path) == detect_events(documents, "1d") != []
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(SpanwatchError, match="can't keep the tree in"):
        detect_events(documents, "1d", directory=tmp_path / "missing")


@pytest.mark.parametrize(
    ("settings", "extra", "reason"),
    [
        ({"max_streams": 1}, Document("hi", START + DAY - 1, "x", "other"), "too_many_streams"),
        ({}, Document("hi", START, "x", "s" * 201), "too_large"),
        ({"max_frame_documents": 40}, Document("hi", START + DAY - 1, "x"), "frame_too_large"),
        ({"memory": "1MB"}, Document("word " * 9000, START, "x"), "frame_too_large"),
    ],
)
def test_a_document_past_a_limit_is_refused_and_the_rest_are_counted(settings, extra, reason):
    documents = background(1)
    closed = Detector(frame="1d", **settings).close_frame(START, [extra, *documents])
    assert [(document, error.reason) for document, error in closed.refused] == [(extra, reason)]
    assert closed.documents == documents
    with pytest.raises(BadRecord, match="document 'x' at 2023-11-15"):
        detect_events([extra, *documents], "1d", **settings)


def test_frames_must_come_in_order_and_hold_their_documents():
    detector = Detector(frame="1d")
    detector.close_frame(START, [])
    for start, documents in [(START, []), (START + DAY + 1, []), (START + 2 * DAY, background(1))]:
        with pytest.raises(ValueError, match="frame"):
            detector.close_frame(start, documents)


def test_warming_up_leaves_no_kernel_for_a_frame_to_wait_for():
    program = """
from numba.core import event
from spanwatch.events import Detector, detect_events, warm_up
from tests.library.events.streams import background, planted
from tests.library.events.test_state import SMALL, eventful

warm_up()
with event.install_recorder("numba:compiler_lock") as loads:
    detector = Detector(SMALL)
    for frame in eventful(60):
        detector.close_frame(*frame)
        detector.top_phrases()
    trickle = [d for n in range(300, 324) for d in planted(n, "card declined", 1, frame=300)]
    gradual = detect_events(background(330, 6, frame=300) + trickle)[0]
    assert gradual.since < gradual.start
print(len(loads.buffer))
"""
    root = Path(__file__).parents[3]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True) == "0\n"
