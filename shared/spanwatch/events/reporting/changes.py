"""Phrases that were in nearly every frame and have dropped away."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from spanwatch.events.alerts import Phrase, p_value
from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.index import IndexKind, PhraseIndex
from spanwatch.events.frames.wording import Severity, severity_of
from spanwatch.events.grouping.memes import cluster_phrases
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.stories import LiveStories, StoryKeys
from spanwatch.events.keys import make_key
from spanwatch.events.long_term.routines import Routines, Size
from spanwatch.events.reporting.findings import MAX_PHRASES, AlertBody, Finding, ShownWords, Subject, scope_of
from spanwatch.events.reporting.quoting import quote_stored
from spanwatch.events.statistics.significance import ranked

_STRICTNESS = 10  # Phrases are watched because they have looked steady, which flatters them.
_MAX_DISAPPEARANCES = 200  # Of one index in one frame; the most significant are kept.
_MIN_USUAL_OF_PEOPLE = 2  # Documents a frame. At a lower rate, chance empties over one frame in eight.


class _Origin(NamedTuple):
    """All that disappears from one stream after one frame is one change."""

    last_seen: int  # The number of that frame.
    stream: int


class _Disappearance(NamedTuple):
    log_p: float
    position: int  # In the last frame that held it.
    length: int
    observed: int  # In this frame.
    usual: float  # Documents a frame.
    copies: bool


def find_changes(history: History, muted: Muted, stories: LiveStories, routines: Routines) -> list[Finding]:
    """One finding for each `_Origin` that has not been reported, unless it is muted, a date or a routine."""
    groups: dict[_Origin, list[_Disappearance]] = {}
    for index in (history.by_stream, history.whole_texts):
        if len(index.stopped):
            for origin, gone in _disappearances(history, index, stories):
                groups.setdefault(origin, []).append(gone)
    findings = []
    for origin, group in groups.items():
        key, since = _key_of(history, origin), _since(history, origin)
        stream = history.streams.names[origin.stream]
        stories.note_disappearance(key)
        is_muted = [muted.within(history.words_at(gone.position, gone.length)) for gone in group]
        muted_counts = {gone.usual for gone in compress(group, is_muted)}  # The rest of those documents too.
        group = [gone for gone in group if gone.usual not in muted_counts and _is_missed(history, gone)]
        group = [gone for gone in group if not _was_steady_by_chance(history, gone, origin)]
        if group and not routines.explains(make_key("change", stream), since, Size(1, 1)):
            group.sort(key=lambda gone: (gone.log_p, not gone.copies, -gone.length))
            keys = StoryKeys([key], [key], since, symptom="drop", streams=[make_key(stream)])
            findings.append(
                Finding("change", group[0].log_p, keys, partial(_describe, history, group, origin))
            )
    return findings


def _is_missed(history: History, gone: _Disappearance) -> bool:
    """Nobody misses yesterday's date, or an error."""
    document = history.store.document(int(history.store.holding(np.array(gone.position))))
    is_trouble = severity_of(document.level) >= Severity.WARNING
    return not is_trouble and not quote_stored(history, gone.position, gone.length).has_date


def _was_steady_by_chance(history: History, gone: _Disappearance, origin: _Origin) -> bool:
    """One document a frame is a heartbeat if it has one author, and a run of luck if it has many."""
    if gone.usual >= _MIN_USUAL_OF_PEOPLE:
        return False
    frames = range(max(origin.last_seen - 5, 0), origin.last_seen + 1)
    found = history.find(history.words_at(gone.position, gone.length), frames, origin.stream)
    return len({history.store.document(number).author for number in found.texts[-20:].tolist()}) > 3


def _disappearances(
    history: History, index: PhraseIndex, stories: LiveStories
) -> Iterator[tuple[_Origin, _Disappearance]]:
    correction = math.log(_STRICTNESS * (history.by_stream.watched.size + history.whole_texts.watched.size))
    is_significant = index.stopped["log_p"] <= math.log(history.options.false_alerts) - correction
    if not len(found := index.stopped.compress(is_significant)):
        return
    origins = set(_origins(history, index, found["node"]))
    unreported = {origin for origin in origins if _key_of(history, origin) not in stories.disappearances}
    if index.kind is IndexKind.BY_STREAM:  # A quiet stream's phrases are quiet too, and are judged later.
        unreported = {origin for origin in unreported if not history.volumes.is_quiet(origin.stream)}
    if not unreported:  # As in most frames: a phrase stays significant long after it is reported.
        return
    found = ranked(found)
    found = found.take(cluster_phrases(index.tree.nodes.data, found).representative[:_MAX_DISAPPEARANCES])
    for meme, origin in zip(found, _origins(history, index, found["node"]), strict=True):
        if origin in unreported:
            yield origin, _measure(history, index, int(meme["node"]), float(meme["log_p"]) + correction)


def _documents(history: History, index: PhraseIndex, nodes: np.ndarray) -> np.ndarray:
    """A stored document that holds each node."""
    positions = index.tree.nodes.data["position"][nodes].astype(np.int64)
    if index.kind is IndexKind.WHOLE_TEXTS:  # A copy takes two positions: its word and its end.
        return history.store.of_copies(positions // 2)
    return history.store.holding(positions)


def _origins(history: History, index: PhraseIndex, nodes: np.ndarray) -> Iterator[_Origin]:
    streams = history.store.streams.data[_documents(history, index, nodes)]
    return map(_Origin, index.averages.data["last_seen"][nodes].tolist(), streams.tolist())


def _since(history: History, origin: _Origin) -> int:
    return history.store.time_of_frame(origin.last_seen) + history.options.frame


def _key_of(history: History, origin: _Origin) -> int:
    return make_key(_since(history, origin), history.streams.names[origin.stream])


def _measure(history: History, index: PhraseIndex, node: int, log_p: float) -> _Disappearance:
    position, length = index.tree.nodes.data[["position", "depth"]].item(node)
    is_whole_text = index.kind is IndexKind.WHOLE_TEXTS
    if is_whole_text:
        document = _documents(history, index, np.array([node])).item()
        position, end = history.store.starts.data[document : document + 2].tolist()
        length = end - position - 1
    averages = index.averages.data[node]
    last_seen, updated = int(averages["last_seen"]), int(averages["updated"])
    stream = history.store.streams.data.item(_documents(history, index, np.array([node])).item())
    last = history.find(
        history.words_at(position, length), range(last_seen, last_seen + 1), stream
    ).positions[-1]
    count = int(averages["count"]) if updated == index.clock.now else 0
    long_then = averages["long"] / index.clock.decay[updated - last_seen]["long"]
    usual = float(long_then / (averages["present"] + averages["missed"]))
    return _Disappearance(log_p, int(last), length, count, usual, is_whole_text)


def _describe(history: History, group: list[_Disappearance], origin: _Origin) -> AlertBody:
    shown, phrases, examples, words = ShownWords(), [], [], []
    for gone in group:
        own = history.words_at(gone.position, gone.length).tolist()
        if shown.accepts(own):
            text, example, _ = quote_stored(history, gone.position, gone.length)
            usual = round(gone.usual, 2)
            phrases.append(Phrase(text, gone.observed, usual, p_value(gone.log_p), copies=gone.copies))
            examples.append(example)
            words.append(own)
            if len(phrases) == MAX_PHRASES:
                break
    streams = history.streams
    scope = scope_of([streams.names[origin.stream]], len(streams), len(streams))
    return AlertBody(
        _since(history, origin), phrases[0].documents, scope, phrases, examples[:1], Subject(words)
    )
