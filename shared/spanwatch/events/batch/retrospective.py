"""Stories with hindsight: when each began, peaked and ended, and which documents are its own."""

import math
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from spanwatch.events.alerts import Alert, Example, Phrase, moment
from spanwatch.events.baselines.volumes import WARM_UP_FRAMES
from spanwatch.events.frames.frame import ordered
from spanwatch.events.grouping.stories import make_id
from spanwatch.events.options import Options
from spanwatch.events.reporting.findings import MAX_PHRASES, ShownWords
from spanwatch.events.reporting.redaction import REDACTED
from spanwatch.records import Document
from spanwatch.text.words import occurrences, split

_CURVES = 3
_MAX_MARGIN = 300  # Frames on each side of a story's alerts that give its baseline.


class Curve(msgspec.Struct):
    """A phrase's documents in each non-empty frame around its story, and what its rate outside would give."""

    phrase: str
    starts: list[int]
    documents: list[int]
    baseline: list[float]


class Story(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The p-value, scope, streams and examples are those of its most significant alert."""

    id: str
    story: str  # The same, under the name that it has in alerts.
    kind: Literal["event", "change"]
    start: datetime  # The same as `onset`, under the name that it has in alerts.
    onset: datetime
    peak: datetime  # The start of the frame with most of its documents.
    end: datetime
    p_value: float
    log10_p: float
    documents: int
    scope: Literal["global", "local"]
    streams: list[str]
    phrases: list[Phrase]  # Counted from onset to end, copies included.
    examples: list[Example]
    document_ids: list[Any]
    curves: list[Curve] = []

    def without_curves(self) -> "Story":
        return msgspec.structs.replace(self, curves=[])


class Detection(NamedTuple):
    frame: int  # Among the non-empty ones.
    alert: Alert
    words: list[np.ndarray]  # Of its first phrases: those that are not context.


class _Corpus:
    """All the documents, for counting a phrase in a run of frames."""

    def __init__(self, frames: list[tuple[int, list[Document]]]) -> None:
        self.documents = [document for _, documents in frames for document in ordered(documents)]
        self.starts = np.array([start for start, _ in frames])
        self.first = np.cumsum([0, *(len(documents) for _, documents in frames)])
        self.frame = np.repeat(np.arange(len(frames)), np.diff(self.first))
        self.words = split([document.text for document in self.documents])
        self.streams: dict[str | None, int] = {}
        self.stream = np.array([self.streams.setdefault(d.stream, len(self.streams)) for d in self.documents])


class _View:
    """The frames around a story, and in them the documents of its streams."""

    def __init__(self, corpus: _Corpus, low: int, high: int, alert: Alert) -> None:
        self._corpus, self.low, self.frames = corpus, low, high - low
        self._first, self._last = corpus.first[low], corpus.first[high]
        self._included = np.ones(self._last - self._first, bool)
        if alert.scope == "local" and alert.streams:
            wanted = [corpus.streams[name] for name in alert.streams]
            self._included = np.isin(corpus.stream[self._first : self._last], wanted)
        self.starts = corpus.starts[low:high]
        self._volumes = self.by_frame(self._first + np.flatnonzero(self._included))
        if alert.kind == "change":  # What is steady comes by the clock, however busy the stream is.
            self._volumes = np.ones(self.frames)

    def holders(self, phrase: np.ndarray) -> np.ndarray:
        words = self._corpus.words
        found = occurrences(words.word, words.first[self._first : self._last + 1], phrase)[0]
        return self._first + found[self._included[found]]

    def by_frame(self, documents: np.ndarray) -> np.ndarray:
        return np.bincount(self._corpus.frame[documents] - self.low, minlength=self.frames)

    def baseline(self, counts: np.ndarray, inside: slice) -> np.ndarray:
        volume = self._volumes.sum() - self._volumes[inside].sum()
        return self._volumes * (counts.sum() - counts[inside].sum() + 0.5) / (volume + 1)


def look_back(
    frames: list[tuple[int, list[Document]]],
    forward: list[Detection],
    backward: list[Detection],
    options: Options,
    curves: bool,
) -> list[Story]:
    """Stories claim documents, the most significant first; one left with under half of its own is dropped.

    `backward` was found with time reversed. Of those, only stories that reach the first frames are kept.
    """
    if not forward and not backward:
        return []
    groups: dict[tuple[bool, str], list[Detection]] = {}
    for is_backward, detections in ((False, forward), (True, backward)):
        for detection in detections:
            groups.setdefault((is_backward, detection.alert.story), []).append(detection)
    for detections in groups.values():
        detections.sort(key=lambda detection: detection.alert.log10_p)
    corpus = _Corpus(frames)
    claimed = np.zeros(len(corpus.documents), bool)
    stories = []
    for (is_backward, _), detections in sorted(
        groups.items(), key=lambda g: (g[0][0], g[1][0].alert.log10_p)
    ):
        if story := _make_story(corpus, detections, is_backward, claimed, options, curves):
            stories.append(story)
    return sorted(stories, key=lambda story: (story.onset, story.log10_p))


def _make_story(
    corpus: _Corpus,
    detections: list[Detection],
    is_backward: bool,
    claimed: np.ndarray,
    options: Options,
    curves: bool,
) -> Story | None:
    best, frames = detections[0].alert, [detection.frame for detection in detections]
    is_change = best.kind == "change"
    margin = min(round(options.long_frames), _MAX_MARGIN)
    first, last = (
        int(corpus.starts.searchsorted(best.since.timestamp())) if is_change else min(frames),
        max(frames),
    )
    view = _View(corpus, max(first - margin, 0), min(last + 1 + margin, len(corpus.starts)), best)

    used, named = ShownWords(), (zip(s.alert.phrases, s.words, strict=False) for s in detections)
    ranked = sorted((pair for pairs in named for pair in pairs), key=lambda pair: pair[0].p_value)
    shown = [
        (phrase, words)
        for phrase, words in ranked
        if used.accepts((words if phrase.text == REDACTED else split([phrase.text]).of(0)).tolist())
    ][:MAX_PHRASES]
    context = [(p, split([p.text]).of(0)) for p in best.phrases if p.context and p.text != REDACTED]
    significant = len(shown)
    shown += [(phrase, words) for phrase, words in context if used.accepts(words.tolist(), is_context=True)][
        : MAX_PHRASES - significant
    ]
    holders = [view.holders(words) for _, words in shown]
    counts = [view.by_frame(documents) for documents in holders]
    inside = slice(first - view.low, last + 1 - view.low)
    if is_change:  # It lasts until the phrase is back.
        back = np.flatnonzero(2 * counts[0][inside.stop :] > counts[0][: inside.start].mean())
        inside = slice(inside.start, inside.stop + int(back[0]) if len(back) else view.frames)
    else:
        inside = _widen(inside, counts[0], view.baseline(counts[0], inside), view.starts, options.story_gap)
    baselines = [view.baseline(count, inside) for count in counts]

    # Its documents hold its first phrase, or two of the others: one alone may be a common one.
    own, votes = np.unique(np.concatenate([holders[0], *holders[:significant]]), return_counts=True)
    own = own[(votes >= 2) & (not is_change)]
    own = own[(corpus.frame[own] >= view.low + inside.start) & (corpus.frame[own] < view.low + inside.stop)]
    free = own[~claimed[own]]
    if 2 * len(free) < len(own) or (is_backward and view.low + inside.start >= WARM_UP_FRAMES):
        return None
    claimed[free] = True

    phrases = [
        msgspec.structs.replace(
            phrase, documents=int(count[inside].sum()), expected=round(float(baseline[inside].sum()), 2)
        )
        for (phrase, _), count, baseline in zip(shown, counts, baselines, strict=True)
    ]
    story, onset = make_id(best.story) if is_backward else best.story, moment(view.starts[inside.start])
    return Story(
        id=story,
        story=story,
        kind=best.kind,
        start=onset,
        onset=onset,
        peak=onset if is_change else moment(view.starts[view.by_frame(free).argmax()]),
        end=moment(view.starts[inside.stop - 1] + options.frame),
        p_value=best.p_value,
        log10_p=best.log10_p,
        documents=len(free),
        scope=best.scope,
        streams=best.streams,
        phrases=[p for p in phrases if not p.context or p.documents >= 2 * p.expected],
        examples=best.examples,
        document_ids=[corpus.documents[number].id for number in free.tolist()],
        curves=[
            Curve(phrase.text, view.starts.tolist(), count.tolist(), baseline.round(3).tolist())
            for phrase, count, baseline in zip(
                phrases[: min(_CURVES, significant)] if curves else [], counts, baselines, strict=False
            )
        ],
    )


def _widen(
    inside: slice, counts: np.ndarray, baseline: np.ndarray, starts: np.ndarray, max_gap: int
) -> slice:
    """Take in the frames on either side, as far as a raised rate explains them better than the baseline."""
    lift = max(math.sqrt(counts[inside].sum() / max(baseline[inside].sum(), 1e-9)), 3)
    evidence = counts * math.log(lift) - (lift - 1) * baseline

    def reach(frames: np.ndarray) -> int:
        """How many of these frames, after the first, belong with it."""
        held = frames[(counts[frames] > 0) | (frames == frames[0])]
        gaps = np.flatnonzero(np.abs(np.diff(starts[held])) > max_gap)
        end = abs(held[gaps[0]] - frames[0]) + 1 if len(gaps) else len(frames)
        return int(np.argmax([0, *evidence[frames[1:end]].cumsum()]))

    earlier, later = np.arange(inside.start, -1, -1), np.arange(inside.stop - 1, len(counts))
    return slice(inside.start - reach(earlier), inside.stop + reach(later))
