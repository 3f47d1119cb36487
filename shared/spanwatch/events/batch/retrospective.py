"""Stories with hindsight: when each began, peaked and ended, and which documents are its own."""

import math

import msgspec
import numpy as np

from spanwatch.events.alerts import Alert, Phrase, moment
from spanwatch.events.baselines.volumes import WARM_UP_FRAMES
from spanwatch.events.batch.story import Curve, Detection, Story
from spanwatch.events.frames.frame import ordered
from spanwatch.events.frames.wording import phrase_texts
from spanwatch.events.keys import make_id
from spanwatch.events.options import Options
from spanwatch.events.reporting.findings import MAX_PHRASES, ShownWords, Subject
from spanwatch.events.reporting.redaction import REDACTED
from spanwatch.events.reporting.titles import is_weak_title, without_handles
from spanwatch.events.reporting.volume import volume_title
from spanwatch.records import Document
from spanwatch.text.words import occurrences, split

_CURVES = 3
_RARE = 0.01  # Documents a frame, expected of something that was never seen.
_MIN_MARGIN = 48
_MAX_MARGIN = 300  # Frames on each side of a story's alerts that give its baseline.


class _Corpus:
    """All the documents, for counting a phrase in a run of frames."""

    def __init__(self, frames: list[tuple[int, list[Document]]]) -> None:
        self.documents = [document for _, documents in frames for document in ordered(documents)]
        self.starts = np.array([start for start, _ in frames])
        self.first = np.cumsum([0, *(len(documents) for _, documents in frames)])
        self.frame = np.repeat(np.arange(len(frames)), np.diff(self.first))
        self.words = split(phrase_texts(self.documents))
        self.streams: dict[str | None, int] = {}
        self.stream = np.array([self.streams.setdefault(d.stream, len(self.streams)) for d in self.documents])

    def matching(self, subject: Subject, first: int, last: int) -> np.ndarray:
        """The documents that an alert is about, in the frames from one start to another."""
        low, high = self.first[self.starts.searchsorted([first, last + 1])].tolist()
        return low + np.flatnonzero(np.fromiter(map(subject.matches, self.documents[low:high]), bool))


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
    for detections in groups.values():  # The kind that paged tells the story.
        kind = next(each.alert.kind for each in detections if each.alert.status == "new")
        detections[:] = sorted((d for d in detections if d.alert.kind == kind), key=lambda d: d.alert.log10_p)

    def precedence(group: tuple[bool, str]) -> tuple[bool, bool, bool, float]:
        best = groups[group][0].alert
        return group[0], best.kind == "volume", best.kind == "event", best.log10_p

    corpus = _Corpus(frames)
    claimed = np.zeros(len(corpus.documents), bool)
    stories = []
    for group in sorted(groups, key=precedence):
        if groups[group][0].subject.words:
            story = _story_of_phrases(corpus, groups[group], group[0], claimed, options, curves)
        else:
            story = _story_of_subject(corpus, groups[group], claimed, options, curves)
        if story:
            stories.append(story)
    return sorted(stories, key=lambda story: (story.onset, story.log10_p))


def _story_of_subject(
    corpus: _Corpus, detections: list[Detection], claimed: np.ndarray, options: Options, curves: bool
) -> Story:
    """For a value, a number, something new or a volume. Empty frames count here."""
    _, best, subject = detections[0]
    first = min(int(each.alert.since.timestamp()) for each in detections)
    last = max(int(each.alert.start.timestamp()) for each in detections)
    length, title = options.frame, best.phrases[0]
    low = max(first - _MIN_MARGIN * length, int(corpus.starts[0]))
    starts = np.arange(low, min(last + _MAX_MARGIN * length, int(corpus.starts[-1])) + 1, length)
    own = corpus.matching(subject, low, int(starts[-1]))
    own_frames = (corpus.starts[corpus.frame[own]] - low) // length
    counts = np.bincount(own_frames, minlength=len(starts))
    inside = slice((first - low) // length, (last - low) // length + 1)
    usual = title.expected * length / (best.end - best.since).total_seconds()
    is_drop = title.documents < title.expected
    if best.kind == "volume":
        paged = (min(int(each.alert.start.timestamp()) for each in detections) - low) // length
        inside = slice(
            inside.start + _change_point(counts[inside.start : paged + 1], usual, is_drop), inside.stop
        )
    if is_drop:  # It lasts until half the usual number is back.
        back = np.flatnonzero(2 * counts[inside.stop :] > max(usual, 1))
        inside = slice(inside.start, inside.stop + int(back[0]) if len(back) else len(starts))
    else:
        inside = _widen(
            inside, counts, np.full(len(starts), max(usual, _RARE)), starts, options.recovery_time
        )
    own = own[(inside.start <= own_frames) & (own_frames < inside.stop) & ~claimed[own]]
    claimed[own] = True
    onset = moment(starts[inside.start])
    total = msgspec.structs.replace(
        title, documents=int(counts[inside].sum()), expected=round(usual * (inside.stop - inside.start), 2)
    )
    if best.kind == "volume":
        total.text = volume_title(title.text.rpartition(": ")[0], total.documents, total.expected)
    return Story(
        id=best.story,
        story=best.story,
        kind=best.kind,
        start=onset,
        onset=onset,
        peak=onset if is_drop else moment(starts[inside][counts[inside].argmax()]),
        end=moment(starts[inside.stop - 1] + length),
        p_value=best.p_value,
        log10_p=best.log10_p,
        documents=len(own),
        scope=best.scope,
        streams=best.streams,
        phrases=[total, *best.phrases[1:]],
        examples=best.examples,
        document_ids=[corpus.documents[number].id for number in own.tolist()],
        curves=[Curve(total.text, starts.tolist(), counts.tolist(), [usual] * len(starts))] if curves else [],
    )


def _story_of_phrases(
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

    used, named = (
        ShownWords(),
        (zip(d.alert.phrases, map(_as_array, d.subject.words), strict=False) for d in detections),
    )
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
        phrases=_with_title([p for p in phrases if not p.context or p.documents >= 2 * p.expected], best),
        examples=best.examples,
        document_ids=[corpus.documents[number].id for number in free.tolist()],
        curves=[
            Curve(phrase.text, view.starts.tolist(), count.tolist(), baseline.round(3).tolist())
            for phrase, count, baseline in zip(
                phrases[: min(_CURVES, significant)] if curves else [], counts, baselines, strict=False
            )
        ],
    )


def _change_point(counts: np.ndarray, usual: float, is_drop: bool) -> int:
    """The first of these frames from which a much higher or lower rate best explains the rest of them."""
    factor, usual = 1 / 3 if is_drop else 3, max(usual, _RARE, 0 if is_drop else counts[-1] / 10)
    evidence = counts * math.log(factor) - (factor - 1) * usual
    return len(counts) - 1 - int(evidence[::-1].cumsum().argmax())


def _with_title(phrases: list[Phrase], best: Alert) -> list[Phrase]:
    """Its best alert's title comes first, if the most significant phrase can't stand as one."""
    first, title = phrases[0].text, best.phrases[0]
    if first == without_handles(first) and not is_weak_title(first):
        return phrases
    counted = next((phrase for phrase in phrases if phrase.text == title.text), title)
    return [counted, *(phrase for phrase in phrases if phrase is not counted)][:MAX_PHRASES]


def _as_array(words: list[int]) -> np.ndarray:
    return np.array(words, np.uint64)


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
