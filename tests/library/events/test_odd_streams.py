"""Whatever a stream is like, what comes out is well formed."""

import random

import pytest

from spanwatch import Detector, Document
from spanwatch.events import Archive, Options
from spanwatch.reports.events import stories_page

PIECES = ["a", "b", "c d", "(", ")", '"', "震", "don't", "x-y", "http://t.co/1", "7.5", "\n", "😡", "é" * 300]


def odd_stream(rng):
    documents, time, steady = [], rng.choice([-500, 0, 1_700_000_000]), "pulse ok"
    streams = rng.choice([[None], [None, "a"], list("abcdef")])
    for _ in range(rng.randint(1, 90)):
        time += rng.choice([60] * 60 + [600, 600, 10**4] + [10**7] * (len(streams) == 1))
        topic = rng.choice([""] * 5 + [f"topic{rng.randrange(4)}", "a " * 70])
        steady = rng.choice([steady] * 30 + ["", "other pulse"])
        texts = [
            " ".join([*rng.choices(PIECES, k=rng.randrange(7)), topic]) for _ in range(rng.choice([1, 5, 60]))
        ]
        for text in [*texts, *[texts[0]] * rng.choice([0, 0, 40])]:
            documents.append(Document(text, time + rng.randrange(2), len(documents), rng.choice(streams)))
        documents.append(Document(steady, time, len(documents), streams[0]))
    return documents


@pytest.mark.parametrize("seed", range(12))
def test_alerts_and_stories_are_well_formed(seed):
    rng = random.Random(seed)
    options = Options(
        "1m", half_life=rng.choice(["4m", "1h", "1d"]), memory=rng.choice(["8MB", "1GB"]), mute="b c"
    )
    archive, detector = Archive(odd_stream(rng), options), Detector(options)
    for frame in archive.frames:
        alerts = detector.close_frame(*frame).alerts
        assert alerts == sorted(alerts, key=lambda alert: (alert.start, alert.log10_p))
        assert all(0 < phrase.p_value <= 1 for phrase in detector.top_phrases())
        for alert in alerts:
            assert 0 < alert.p_value <= 1.01 * options.false_alerts
            assert all(phrase.text and phrase.expected >= 0 for phrase in alert.phrases)
            assert alert.examples or alert.kind == "volume"
            assert alert.documents >= alert.phrases[0].documents
    stories = archive.stories(curves=True)
    owned = [number for story in stories for number in story.document_ids]
    assert len(owned) == len(set(owned))
    assert all(story.onset <= story.peak < story.end for story in stories)
    assert stories_page(stories, archive, "odd").count("<article") == min(len(stories), 100)
