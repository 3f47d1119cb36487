"""Stories with hindsight: when each began, peaked and ended, and which documents are its own."""

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanwatch.events.alerts import Alert, Phrase, moment
from spanwatch.events.baselines.volumes import WARM_UP_FRAMES
from spanwatch.events.batch.corpus import ArchiveCorpus, Surroundings
from spanwatch.events.batch.story import Curve, Detection, Story
from spanwatch.events.keys import make_id
from spanwatch.events.options import Options
from spanwatch.events.reporting.findings import MAX_PHRASES, ShownWords
from spanwatch.events.reporting.redaction import REDACTED
from spanwatch.events.reporting.titles import is_weak_title, without_handles
from spanwatch.events.reporting.volume import volume_title
from spanwatch.records import Document
from spanwatch.text.words import split

_CURVES = 3
_RARE = 0.01  # Documents a frame, expected of something that was never seen.
_MIN_MARGIN = 48
_MAX_MARGIN = 300  # Frames on each side of a story's alerts that give its baseline.


class _Period(NamedTuple):
    """In seconds since the epoch."""

    onset: float
    peak: float
    end: float


class _ShownPhrase(NamedTuple):
    phrase: Phrase
    words: np.ndarray  # uint64; their hashes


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

    corpus = ArchiveCorpus(frames)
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
    corpus: ArchiveCorpus, detections: list[Detection], claimed: np.ndarray, options: Options, curves: bool
) -> Story:
    """For a value, a number, something new or a volume. Empty frames count here."""
    _, best, subject = detections[0]
    first = min(int(each.alert.since.timestamp()) for each in detections)
    alerted = [int(each.alert.start.timestamp()) for each in detections]
    length, title = options.frame, best.phrases[0]
    low = max(first - _MIN_MARGIN * length, int(corpus.starts[0]))
    starts = np.arange(low, min(max(alerted) + _MAX_MARGIN * length, int(corpus.starts[-1])) + 1, length)
    own = corpus.matching(subject, low, int(starts[-1]))
    own_frames = (corpus.starts[corpus.frame[own]] - low) // length
    counts = np.bincount(own_frames, minlength=len(starts))
    usual = title.expected * length / (best.end - best.since).total_seconds()
    is_drop = title.documents < title.expected

    inside = slice((first - low) // length, (max(alerted) - low) // length + 1)
    if best.kind == "volume":
        until_paged = counts[inside.start : (min(alerted) - low) // length + 1]
        inside = slice(inside.start + _change_point(until_paged, usual, is_drop), inside.stop)
    if is_drop:
        inside = _until_back(inside, counts, max(usual, 1))
    else:
        baseline = np.full(len(starts), max(usual, _RARE))
        inside = _widen(inside, counts, baseline, starts, options.recovery_time)
    own = own[(inside.start <= own_frames) & (own_frames < inside.stop) & ~claimed[own]]
    claimed[own] = True

    total = _recounted(title, counts[inside].sum(), usual * (inside.stop - inside.start))
    if best.kind == "volume":
        total.text = volume_title(title.text.rpartition(": ")[0], total.documents, total.expected)
    peak = inside.start if is_drop else inside.start + counts[inside].argmax()
    period = _Period(starts[inside.start], starts[peak], starts[inside.stop - 1] + length)
    story = _story(best.story, best, period, [total, *best.phrases[1:]], corpus.ids_of(own))
    if curves:
        story.curves = [Curve(total.text, starts.tolist(), counts.tolist(), [usual] * len(starts))]
    return story


def _story_of_phrases(
    corpus: ArchiveCorpus,
    detections: list[Detection],
    is_backward: bool,
    claimed: np.ndarray,
    options: Options,
    curves: bool,
) -> Story | None:
    best, frames = detections[0].alert, [detection.frame for detection in detections]
    is_change = best.kind == "change"
    margin = min(round(options.long_frames), _MAX_MARGIN)
    first = int(corpus.starts.searchsorted(best.since.timestamp())) if is_change else min(frames)
    stop = max(frames) + 1
    around = Surroundings(corpus, max(first - margin, 0), min(stop + margin, len(corpus.starts)), best)
    significant, context = _shown_phrases(detections)
    holders = [around.holders(each.words) for each in significant + context]
    counts = [around.by_frame(documents) for documents in holders]

    inside = slice(first - around.low, stop - around.low)
    if is_change:
        inside = _until_back(inside, counts[0], counts[0][: inside.start].mean())
    else:
        baseline = around.baseline(counts[0], inside)
        inside = _widen(inside, counts[0], baseline, around.starts, options.story_gap)

    # Its documents hold its first phrase, or two of the others: one alone may be a common one.
    own, votes = np.unique(np.concatenate([holders[0], *holders[: len(significant)]]), return_counts=True)
    own_frames = corpus.frame[own] - around.low
    own = own[(votes >= 2) & (inside.start <= own_frames) & (own_frames < inside.stop) & (not is_change)]
    free = own[~claimed[own]]
    if 2 * len(free) < len(own) or (is_backward and around.low + inside.start >= WARM_UP_FRAMES):
        return None
    claimed[free] = True

    baselines = [around.baseline(count, inside) for count in counts]
    phrases = [
        _recounted(each.phrase, count[inside].sum(), baseline[inside].sum())
        for each, count, baseline in zip(significant + context, counts, baselines, strict=True)
    ]
    telling = [each for each in phrases if not each.context or each.documents >= 2 * each.expected]
    starts, peak = around.starts, inside.start if is_change else around.by_frame(free).argmax()
    period = _Period(starts[inside.start], starts[peak], starts[inside.stop - 1] + options.frame)
    story_id = make_id(best.story) if is_backward else best.story
    story = _story(story_id, best, period, _with_title(telling, best), corpus.ids_of(free))
    if curves:
        story.curves = [
            Curve(each.phrase.text, starts.tolist(), count.tolist(), baseline.round(3).tolist())
            for each, count, baseline in zip(significant[:_CURVES], counts, baselines, strict=False)
        ]
    return story


def _shown_phrases(detections: list[Detection]) -> tuple[list[_ShownPhrase], list[_ShownPhrase]]:
    """The most significant phrases of all its alerts, and the best alert's context. None repeats another."""
    named = [
        _ShownPhrase(phrase, np.array(words, np.uint64))
        for detection in detections
        for phrase, words in zip(detection.alert.phrases, detection.subject.words, strict=False)
    ]
    used, significant, context = ShownWords(), [], []
    for each in sorted(named, key=lambda each: each.phrase.p_value):
        words = each.words if each.phrase.text == REDACTED else split([each.phrase.text]).of(0)
        if used.accepts(words.tolist()):
            significant.append(each)
    for phrase in detections[0].alert.phrases:
        if phrase.context and phrase.text != REDACTED:
            words = split([phrase.text]).of(0)
            if used.accepts(words.tolist(), is_context=True):
                context.append(_ShownPhrase(phrase, words))
    return significant[:MAX_PHRASES], context[: max(MAX_PHRASES - len(significant), 0)]


def _recounted(phrase: Phrase, documents: int, expected: float) -> Phrase:
    return msgspec.structs.replace(phrase, documents=int(documents), expected=round(float(expected), 2))


def _story(id: str, best: Alert, period: _Period, phrases: list[Phrase], document_ids: list[Any]) -> Story:
    return Story(
        id=id,
        story=id,
        kind=best.kind,
        start=moment(period.onset),
        onset=moment(period.onset),
        peak=moment(period.peak),
        end=moment(period.end),
        p_value=best.p_value,
        log10_p=best.log10_p,
        documents=len(document_ids),
        scope=best.scope,
        streams=best.streams,
        phrases=phrases,
        examples=best.examples,
        document_ids=document_ids,
    )


def _until_back(inside: slice, counts: np.ndarray, usual: float) -> slice:
    """A drop lasts until half the usual number is back."""
    back = np.flatnonzero(2 * counts[inside.stop :] > usual)
    return slice(inside.start, inside.stop + int(back[0]) if len(back) else len(counts))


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
