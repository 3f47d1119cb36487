"""From documents in any order and number to frames."""

import random
import resource
import tracemalloc
from collections import Counter

import msgspec
import pytest

from spanwatch import Detector, Document, SpanwatchError
from spanwatch.events import Options, spooled_frames
from spanwatch.events.batch import spool
from spanwatch.events.frames.frame import framed, in_frames, ordered
from spanwatch.text.words import split
from tests.library.events.streams import background, planted

HOURLY = Options("1h")


def batches_of(documents, size):
    return (documents[at : at + size] for at in range(0, len(documents), size))


@pytest.mark.parametrize("seed", range(10))
def test_documents_are_ordered_by_time_text_stream_and_id(seed):
    rng = random.Random(seed)
    documents = [Document(*map(rng.choice, ("abcdef", range(12), range(3), "xy"))) for _ in range(40)]
    assert ordered(documents) == sorted(documents, key=lambda d: (d.time, d.text, d.stream, d.id))


@pytest.mark.parametrize("seed", range(10))
def test_each_frame_of_a_run_has_its_own_distinct_texts_and_their_copies(seed):
    rng, texts = random.Random(seed), ["a", "b a", "a\nb", "震 c", "!"]
    given = [
        (n, [Document(rng.choice(texts), n, None, rng.choice("xyz"[: 1 + n % 3])) for _ in range(size)])
        for n, size in enumerate(rng.choices(range(12), k=9))
    ]
    for (start, documents), frame in zip(given, framed(given), strict=True):
        counts = Counter((d.text, d.stream) for d in ordered(documents) if d.text != "!")
        distinct, words = (
            [Document(text, start, None, name) for text, name in counts],
            split([text for text, _ in counts]),
        )
        assert (frame.start, frame.received, frame.documents) == (start, ordered(documents), distinct)
        assert frame.copies.tolist() == list(counts.values())
        assert [frame.streams[n] for n in frame.stream] == [name for _, name in counts]
        assert [a.tolist() for a in frame.words] == [a.tolist() for a in words]
        lines = [msgspec.json.encode(document) + b"\n" for document in distinct]
        assert (frame.stored.tobytes(), frame.line_sizes.tolist()) == (b"".join(lines), list(map(len, lines)))
        copies = list(counts.elements())
        assert frame.whole_texts.word.tolist() == [
            w for text, _ in copies for w in (split([text]).digest[0] | 1, 0)
        ]
        assert frame.whole_texts.first.tolist() == list(range(0, 2 * len(copies) + 1, 2))
        assert [frame.streams[n] for n in frame.whole_texts.stream] == [name for _, name in copies]


def test_frames_closed_together_are_as_those_closed_one_by_one():
    frames = list(in_frames(background(90) + planted(50, "bags lost", 3000), Options("1d")))
    frames[7] = (frames[7][0], [])
    detector = Detector(frame="1d")
    closed = [detector.close_frame(*frame) for frame in frames]
    assert list(Detector(frame="1d").close_frames(frames)) == closed
    assert closed[50].alerts


@pytest.mark.parametrize("held", [0, 30_000, 1 << 30])
def test_spooled_frames_are_those_sorted_in_memory(held, monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "HELD_BYTES", held)
    documents = [*background(9), Document("two\nlines 震", -0.1, {"n": [2**70, 0.1]}, "é")]
    random.Random(0).shuffle(documents)
    spooled = spooled_frames(batches_of(documents, 50), Options("1h", directory=tmp_path))
    wanted = [(start, ordered(own)) for start, own in in_frames(documents, HOURLY)]
    assert [(start, ordered(own)) for start, own in spooled] == wanted
    assert list(tmp_path.iterdir()) == []


def test_spooling_holds_little_of_its_input(monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 200_000)
    batches = ([Document(f"{n} {'x' * 1000}", 3600 * n) for n in range(100)] for _ in range(200))
    tracemalloc.start()
    documents = sum(len(own) for _, own in spooled_frames(batches, HOURLY))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (documents, peak < 2_000_000) == (20_000, True)


def test_no_room_to_spool_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(SpanwatchError, match=r"can't sort the input in the temporary folder.*too large"):
            list(spooled_frames(batches_of(background(2), 5), HOURLY))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
