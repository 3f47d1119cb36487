"""Replays past messages towards a detector, frame by frame, and collects its pages."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
from rich.text import Text

from spanwatch.errors import SpanwatchError
from spanwatch.events.alerts import Alert
from spanwatch_services.demo.deployment import Deployment, Feed
from spanwatch_services.demo.narrator import Narrator
from spanwatch_services.detector.clocks import MIN_DOCUMENTS_FOR_JUMP
from spanwatch_services.local.workers import Worker
from spanwatch_services.terminal import event_display


class PastMessage(NamedTuple):
    time: float
    value: bytes
    shown: str  # In the status line, as it goes by.


class Replay:
    """`feed` leads to the detector, directly or through a classifier."""

    def __init__(
        self,
        deployment: Deployment,
        feed: Feed,
        detector: Worker,
        messages: Iterable[PastMessage],
        frame_seconds: int,
    ) -> None:
        self._deployment, self._feed, self._detector = deployment, feed, detector
        self._events = deployment.follow("events")
        in_order = sorted(messages, key=lambda message: message.time)
        starts = [message.time // frame_seconds * frame_seconds for message in in_order]
        frames = itertools.groupby(in_order, lambda message: message.time // frame_seconds)
        self._unsent = deque(list(frame) for _, frame in frames)
        self._frame_count, self._message_count = len(self._unsent), len(in_order)
        # A frame can't close before its end, and the detector takes the last few documents for outliers.
        ended = [start for start in starts if start + frame_seconds < time.time()]
        self._last_to_close = ended[-MIN_DOCUMENTS_FOR_JUMP] if len(ended) >= MIN_DOCUMENTS_FOR_JUMP else -1
        self.unjudged = len(in_order) - len(ended)
        self.pages: dict[str, Alert] = {}

    def run(self, narrator: Narrator, on_step: Callable[[list[Alert]], None]) -> None:
        """Spreads the frames over the chapter's time. Each step passes on the pages that are new."""
        began = time.monotonic()

        def step() -> bool:
            while self._unsent and began + narrator.chapter_seconds * self._sent_share() <= time.monotonic():
                frame = self._unsent.popleft()
                self._feed.add([[message.value for message in frame]])  # A pause inside would close it.
                narrator.status(frame[-1].shown)
            self._feed.pump(done=int(self._detector.metric("spanwatch_records_total")))
            closed_until = self._detector.metric("spanwatch_frame_end_timestamp_seconds")
            is_closed = self._feed.done == self._message_count and closed_until > self._last_to_close
            on_step(self._new_pages())
            return is_closed and self._deployment.is_read(self._events)

        self._deployment.wait_until(step, "the detector")

    def _sent_share(self) -> float:
        return 1 - len(self._unsent) / self._frame_count

    def _new_pages(self) -> list[Alert]:
        alerts = [msgspec.json.decode(each.value() or b"", type=Alert) for each in self._events.read(10_000)]
        pages = {alert.id: alert for alert in alerts if alert.status == "new" and alert.id not in self.pages}
        self.pages |= pages
        return sorted(pages.values(), key=lambda page: page.start)

    def require(self, *planted: str) -> None:
        phrases = [phrase.text.lower() for page in self.pages.values() for phrase in page.phrases]
        for incident in planted:
            if not any(incident in phrase for phrase in phrases):
                raise SpanwatchError(f'the detector missed the planted incident, "{incident}"')


def announce(narrator: Narrator, pages: list[Alert]) -> None:
    for page in pages:
        narrator.say("The detector pages:")
        narrator.show(page_text(page))


def page_text(page: Alert) -> Text:
    """Its title, its counts and one example."""
    record = msgspec.to_builtins(page)
    examples = [example | {"id": None} for example in record["examples"][:1]]
    return event_display.alert(record | {"phrases": record["phrases"][:1], "examples": examples})
