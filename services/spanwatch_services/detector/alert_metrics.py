"""What the detector reports to Prometheus. All of it describes committed frames."""

import math
import time
from collections.abc import Iterator
from itertools import product
from typing import get_args

from prometheus_client import Counter
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from spanwatch.events import Alert, ClosedFrame, Detector, Options
from spanwatch.events.alerts import Kind
from spanwatch_services.detector.framing import Framer

ALERTS = Counter("spanwatch_alerts", "Alerts published", ["kind", "status"])
FRAMES = Counter("spanwatch_frames", "Frames closed")

FRESH_SECONDS = 15 * 60  # An older alert is replayed history, and pages nobody.
STORY_SECONDS = 5 * 60  # From its first scrape on.
UNSCRAPED_SECONDS = 24 * 3600  # How long a story waits for that.
REPEAT_SECONDS = 10 * 60  # Within the time for which the alerting rule remembers a story.
MOST_STORIES = 50
LABEL_CHARACTERS = 200
STORY_LABELS = ("story", "kind", "phrase", "streams", "scope")

Announced = list[tuple[tuple[str, ...], float]]  # The labels of stories, and when each expires.

_GAUGES = {
    "frame_documents": "Documents in the last closed frame",
    "frame_end_timestamp_seconds": "The end of the last closed frame",
    "open_documents": "Documents that wait for their frame to close",
    "open_bytes": "The memory that those take",
    "warming_up": "1 while no stream has a baseline, so that no alert can be raised",
    "warming_streams": "Streams that have no baseline yet",
    "tree_bytes": "Size of the suffix trees",
    "tree_budget_bytes": "The memory setting",
    "tree_start_timestamp_seconds": "The oldest frame in the baselines, which moves at each takeover",
}


class AlertMetrics(Collector):
    """The metrics thread reads these collections, so they are replaced and never changed in place."""

    def __init__(self, options: Options, grace: int) -> None:
        self._options = options
        self._fresh_seconds = max(FRESH_SECONDS, 2 * options.frame) + 2 * grace
        self._stories: dict[tuple[str, ...], float] = {}  # Labels, and when they expire.
        self._scraped: dict[tuple[str, ...], float] = {}  # When each was first. Only `collect` writes it.
        self.stand_by()
        for kind, status in product(get_args(Kind), ("new", "continuing")):
            ALERTS.labels(kind, status)

    def stand_by(self) -> None:
        """A standby has no gauges, so that sums and minimums over all detectors mean something."""
        self._values: dict[str, float] = {}
        self._phrases: dict[str, float] = {}

    def note_state(self, detector: Detector, framer: Framer) -> None:
        self._values = self._values | {
            "frame_end_timestamp_seconds": framer.closed_until or 0,
            "open_documents": framer.documents,
            "open_bytes": framer.nbytes,
            "warming_up": detector.warming_up,
            "warming_streams": len(detector.warming_streams),
            "tree_bytes": detector.memory,
            "tree_budget_bytes": self._options.memory,
            "tree_start_timestamp_seconds": detector.oldest_frame or 0,
        }

    def note_frames(self, frames: list[ClosedFrame], detector: Detector) -> None:
        FRAMES.inc(len(frames))
        self._values = self._values | {"frame_documents": len(frames[-1].documents)}
        for alert in (alert for frame in frames for alert in frame.alerts):
            ALERTS.labels(alert.kind, alert.status).inc()
        if not self._options.redact:
            self._phrases = {_label(p.text): math.log10(p.p_value) for p in reversed(detector.top_phrases())}

    def with_new_stories(
        self, frames: list[ClosedFrame], unannounced: list[str], now: float
    ) -> tuple[Announced, list[str]]:
        """What to show once these frames are committed, and the stories that have yet to be shown.

        Both are stored with the frames, in case of a crash. A story that began while the detector was down is
        shown if it goes on into a fresh frame.
        """
        stories, waiting = self._shown(now), dict.fromkeys(unannounced)
        for alert in (alert for frame in frames for alert in frame.alerts):
            if alert.status == "new" or alert.story in waiting:
                waiting.pop(alert.story, None)
                if now - alert.end.timestamp() <= self._fresh_seconds and len(stories) < MOST_STORIES:
                    stories[self._labels(alert)] = now + UNSCRAPED_SECONDS
                else:
                    waiting[alert.story] = None
        return list(stories.items()), list(waiting)[-MOST_STORIES:]

    @property
    def has_news_of_a_scrape(self) -> bool:
        """Until it is stored, the next detector would show those stories again, however much later."""
        return any(until > self._expiry(labels, until) for labels, until in self._stories.items())

    def announce(self, stories: Announced) -> None:
        self._stories = dict(stories)

    def announce_again(self, stories: Announced, now: float) -> None:
        """The last detector may have died unscraped. Prometheus pages once for the same labels."""
        recent: Announced = []
        for (story, kind, phrase, streams, scope), until in stories:
            if now - until < REPEAT_SECONDS:
                phrase = "" if self._options.redact else phrase  # That detector may have run without it.
                recent.append(((story, kind, phrase, streams, scope), max(until, now + STORY_SECONDS)))
        self.announce(recent)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if values := self._values:
            for name, description in _GAUGES.items():
                yield GaugeMetricFamily(f"spanwatch_{name}", description, values.get(name, 0))
        description = "The last frame's most surprising phrases, significant or not"
        phrases = GaugeMetricFamily("spanwatch_top_phrase_log10_p", description, labels=["phrase"])
        for text, log10_p in self._phrases.items():
            phrases.add_metric([text], log10_p)
        description = "1 for five minutes from the first scrape after a story begins"
        stories = GaugeMetricFamily("spanwatch_story_info", description, labels=STORY_LABELS)
        now = time.time()
        self._scraped = {labels: self._scraped.get(labels, now) for labels in self._stories}
        for labels in self._shown(now):
            stories.add_metric(labels, 1)
        yield from (phrases, stories)

    def _shown(self, now: float) -> dict[tuple[str, ...], float]:
        expiries = {labels: self._expiry(labels, until) for labels, until in self._stories.items()}
        return {labels: until for labels, until in expiries.items() if until > now}

    def _expiry(self, labels: tuple[str, ...], until: float) -> float:
        return min(until, self._scraped.get(labels, math.inf) + STORY_SECONDS)

    def _labels(self, alert: Alert) -> tuple[str, ...]:
        phrase = "" if self._options.redact else alert.phrases[0].text
        return alert.story, alert.kind, _label(phrase), _label(", ".join(alert.streams)), alert.scope


def _label(text: str) -> str:
    """One short line: a label ends up in pages and on dashboards."""
    return "".join(c if c.isprintable() else " " for c in text[:LABEL_CHARACTERS])
