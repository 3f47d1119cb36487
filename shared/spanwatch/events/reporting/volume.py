"""A stream, or the whole input, that surges, drops or falls silent, put into words."""

import math
from functools import partial

import numpy as np

from spanwatch.events.alerts import Phrase, hundredths, p_value
from spanwatch.events.baselines.history import History
from spanwatch.events.frames.frame import Frame
from spanwatch.events.grouping.clustering import MAX_EXAMPLES
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.stories import LiveStories, StoryKeys
from spanwatch.events.keys import make_key
from spanwatch.events.long_term.routines import Routines, Size
from spanwatch.events.long_term.seasonal import MIN_Z
from spanwatch.events.long_term.traffic import Excursion
from spanwatch.events.reporting.findings import AlertBody, Finding, Scope, Subject
from spanwatch.events.reporting.quoting import example, rounded

_NO_WORDS = np.empty(0, np.uint64)


def key_of(excursion: Excursion) -> int:
    stream = () if excursion.is_whole_input else (excursion.stream,)
    return make_key("volume", excursion.is_drop, *stream)


def find_volume_changes(
    excursions: list[Excursion],
    start: int,
    history: History | None,
    muted: Muted,
    stories: LiveStories,
    routines: Routines,
) -> list[Finding]:
    """One finding for each significant excursion that has no story yet, unless it is muted or a routine.

    `history` is None if the frame has no words. The first finding names the story, so the whole input comes
    first, unless one stream accounts for most of its excursion.
    """
    findings = []
    for excursion in _in_order_of_naming(excursions):
        key, size = key_of(excursion), Size(1 if excursion.is_drop else excursion.in_frame, excursion.z**2)
        if stories.owner(key) or (excursion.is_drop and excursion.z <= excursion.threshold):
            routines.note(key, start, size)  # Judging each frame of a long silence takes a sixth more time.
            continue
        if routines.explains(key, start, size):
            continue
        keys = StoryKeys(
            lead=[key],
            keys=[key],
            since=excursion.since,
            symptom="drop" if excursion.is_drop else "surge",
            streams=[] if excursion.is_whole_input else [make_key(excursion.stream)],
            documents=max(excursion.observed - excursion.expected, 0),
        )
        if excursion.z <= excursion.threshold:
            # The story that explains a lesser surge lasts as long as that does.
            if (story := stories.find(keys)) and story.symptom != "surge":
                stories.give_keys(story, [key])
            continue
        if muted and _is_muted(excursion, history, muted):
            continue
        log_p, frame = _log_p(excursion), history.frame if history else None
        findings.append(Finding("volume", log_p, keys, partial(_describe, excursion, log_p, frame)))
    return findings


def _in_order_of_naming(excursions: list[Excursion]) -> list[Excursion]:
    def rank(each: Excursion) -> float:
        return -abs(each.excess) * (0.75 if each.is_whole_input else 1)

    return sorted(excursions, key=rank)


def _is_muted(excursion: Excursion, history: History | None, muted: Muted) -> bool:
    """By its stream's name, or because muted documents are half of a surge."""
    if muted.within_text(_source(excursion)):
        return True
    if excursion.is_drop or history is None:
        return False
    store = history.store
    documents = np.arange(
        store.first_of_frame(int(store.frame_times.used.searchsorted(excursion.since))), store.streams.size
    )
    if not excursion.is_whole_input:
        documents = documents[
            store.streams.data[documents] == history.streams.numbers.get(excursion.stream, -1)
        ]
    explained = store.count_copies(documents[muted.explained(documents, _NO_WORDS)])
    return 2 * explained >= excursion.observed - excursion.expected


def _log_p(excursion: Excursion) -> float:
    """The normal tail of its z-score, scaled down as far as its threshold has been raised."""
    z = excursion.z * MIN_Z / excursion.threshold
    return -z * z / 2 - math.log(z * math.sqrt(2 * math.pi))


def _source(excursion: Excursion) -> str:
    return excursion.stream or ("all input" if excursion.is_whole_input else "no stream")


def volume_title(source: str, count: int, expected: float) -> str:
    return f"{source}: {count:,} {'document' if count == 1 else 'documents'}, usually {rounded(expected)}"


def _describe(excursion: Excursion, log_p: float, frame: Frame | None) -> AlertBody:
    name, count, is_whole = excursion.stream, round(excursion.observed), excursion.is_whole_input
    title = volume_title(_source(excursion), count, excursion.expected)
    phrase = Phrase(title, count, hundredths(excursion.expected), p_value(log_p), copies=True)
    examples = []
    if frame and not excursion.is_drop:  # Its most copied texts.
        documents = [frame.documents[n] for n in np.argsort(-frame.copies, kind="stable").tolist()]
        own = [document for document in documents if is_whole or document.stream == name]
        examples = [example(document, 0) for document in own[:MAX_EXAMPLES]]
    scope = Scope("global" if is_whole else "local", [] if name is None else [name])
    return AlertBody(
        excursion.since, count, scope, [phrase], examples, Subject(streams=None if is_whole else [name])
    )
