"""From alerts to the stories that the page lists."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from spanwatch.errors import SpanwatchError
from spanwatch.parsing.codecs import JsonCodec
from spanwatch_services.detector.mutes import MuteTopic
from spanwatch_services.serve.stories import StoryFeed
from tests.services.fake_kafka import FakeCluster


def alert(story, start, *phrases, kind="event", since=None):
    times = {"start": start, "end": start + 300, "since": start if since is None else since}
    return {name: datetime.fromtimestamp(time, UTC).isoformat() for name, time in times.items()} | {
        "story": story,
        "kind": kind,
        "streams": [kind],
        "phrases": [{"text": text, "documents": count, "expected": 3} for text, count in phrases],
        "examples": [{"id": start}] if kind == "event" else [],
    }


def stories(alerts, now):
    values = [
        each if each is None or isinstance(each, bytes) else json.dumps(each).encode() for each in alerts
    ]
    messages = [SimpleNamespace(value=lambda value=value: value) for value in values]
    return StoryFeed(SimpleNamespace(new_messages=lambda: messages), JsonCodec()).latest(now)


def test_a_storys_curve_follows_its_title_and_each_kind_has_its_own():
    alerts = [
        alert("a", 600, ("charged twice", 30), since=0),
        alert("a", 900, ("refund", 50), ("charged twice", 40)),
        alert("a", 900, ("payments: 90 documents, usually 3", 90), kind="volume"),
    ]
    (story,) = stories(alerts, now=1_300)
    phrase, volume = story.curves
    assert phrase.frames == [(600, 900, 10, 1), (900, 1_200, 40, 3)]
    assert (volume.kind, volume.frames) == ("volume", [(900, 1_200, 90, 3)])
    assert (story.phrases[0], story.streams, story.examples[0].id) == (
        "charged twice",
        ["event", "volume"],
        900,
    )


def test_ongoing_stories_come_first_and_other_messages_are_passed_over():
    alerts = [alert("long", 0, ("a", 9)), alert("over", 3_000, ("b", 9)), alert("long", 6_000, ("a", 9))]
    listed = stories([b"\xff", None, {"story": "x"}, alert("empty", 0), *alerts], now=6_400)
    assert [(story.id, story.is_ongoing) for story in listed] == [("long", True), ("over", False)]


def test_a_redacted_title_is_neither_offered_nor_taken_as_a_mute():
    (story,) = stories([alert("a", 0, ("[redacted]", 30))], now=0)
    assert story.to_mute == ""
    with pytest.raises(SpanwatchError, match="hidden phrase"):
        MuteTopic(FakeCluster()).add("[redacted]")
