"""The latest stories, put together from the alerts on the events topic."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, NamedTuple

import msgspec

from spanwatch.parsing.codecs import Codec, Value
from spanwatch_services.detector.mutes import phrase_to_mute
from spanwatch_services.serve.topic_tail import TopicTail
from spanwatch_services.worker.codecs import decode_messages

MAX_ALERTS = 5_000
MAX_STORIES = 50
_QUIET_FRAMES, _GRACE_SECONDS = 2, 60  # A story with no alert for this long is shown as over.


class _Phrase(msgspec.Struct):
    text: str
    documents: int
    expected: float


class _Example(msgspec.Struct):
    id: Any = None
    text: str | None = None


class _Alert(msgspec.Struct):
    """What we use of an alert. It takes any `kind`, since the detector may be of a later release."""

    story: str
    kind: str
    start: datetime
    end: datetime
    since: datetime
    streams: list[str]
    phrases: Annotated[list[_Phrase], msgspec.Meta(min_length=1)]
    examples: list[_Example]


class FrameView(NamedTuple):
    start: float
    end: float
    documents: float
    expected: float


class CurveView(msgspec.Struct):
    """The frames in which a story had an alert of one kind."""

    kind: str
    title: str
    frames: list[FrameView]


class StoryView(msgspec.Struct):
    id: str
    start: float
    end: float
    is_ongoing: bool
    streams: list[str]
    phrases: list[str]  # The first is the title.
    to_mute: str
    examples: list[_Example]
    curves: list[CurveView]


class StoryFeed:
    def __init__(self, events: TopicTail, codec: Codec) -> None:
        self._events, self._codec = events, codec
        self._alerts: deque[_Alert] = deque(maxlen=MAX_ALERTS)

    def latest(self, now: float) -> list[StoryView]:
        # All are decoded before any is kept, since an outage makes the next call read them again.
        values = [decode_messages(self._codec, [message])[0] for message in self._events.new_messages()]
        for value in values:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Anyone can write to a topic.
                self._alerts.append(_alert(value))
        return _stories(self._alerts, now)


def _alert(value: Value) -> _Alert:
    if isinstance(value, bytes):
        return msgspec.json.decode(value, type=_Alert)
    return msgspec.convert(value, _Alert)


def _stories(alerts: Iterable[_Alert], now: float) -> list[StoryView]:
    """Ongoing stories first, and then the latest to begin."""
    by_story: dict[str, list[_Alert]] = {}
    for alert in sorted(alerts, key=lambda alert: alert.start.timestamp()):
        by_story.setdefault(alert.story, []).append(alert)
    stories = [_story(alerts, now) for alerts in by_story.values()]
    return sorted(stories, key=lambda story: (story.is_ongoing, story.start), reverse=True)[:MAX_STORIES]


def _story(alerts: list[_Alert], now: float) -> StoryView:
    first, last = alerts[0], alerts[-1]
    end = last.end.timestamp()
    frame_seconds = end - last.start.timestamp()
    kinds = dict.fromkeys(alert.kind for alert in alerts)
    return StoryView(
        id=first.story,
        start=first.start.timestamp(),
        end=end,
        is_ongoing=now < end + _QUIET_FRAMES * frame_seconds + _GRACE_SECONDS,
        streams=list(dict.fromkeys(stream for alert in alerts for stream in alert.streams)),
        phrases=list(dict.fromkeys(phrase.text for alert in (first, last) for phrase in alert.phrases)),
        to_mute=phrase_to_mute(msgspec.to_builtins(first)),
        examples=next((alert.examples for alert in reversed(alerts) if alert.examples), []),
        curves=[_curve([alert for alert in alerts if alert.kind == kind]) for kind in kinds],
    )


def _curve(alerts: list[_Alert]) -> CurveView:
    """It follows the first alert's leading phrase, wherever later alerts have that too."""
    title = alerts[0].phrases[0].text
    frames: dict[float, FrameView] = {}
    for alert in alerts:
        phrase = next((each for each in alert.phrases if each.text == title), alert.phrases[0])
        start, end, since = (moment.timestamp() for moment in (alert.start, alert.end, alert.since))
        share = (end - start) / (end - since) if since < start < end else 1  # Counts run from `since`.
        frames.setdefault(start, FrameView(start, end, phrase.documents * share, phrase.expected * share))
    return CurveView(alerts[0].kind, title, list(frames.values()))
