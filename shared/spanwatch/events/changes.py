"""Phrases that were in nearly every frame and have dropped away."""

import math
from typing import NamedTuple

import numpy as np
import xxhash

from spanwatch.events.alerts import Phrase, p_value
from spanwatch.events.clustering import find_memes
from spanwatch.events.findings import MAX_PHRASES, Finding, Said, quote_stored, scope_of
from spanwatch.events.generation import Generation
from spanwatch.events.index import PhraseIndex
from spanwatch.events.muting import Muted
from spanwatch.events.stories import Marks, Stories
from spanwatch.events.words import occurrences

_STRICTNESS = 10  # Phrases are watched because they have looked steady, which flatters them.
_MAX_STOPS = 200  # Of one index in one frame; the most significant are kept.


class _Stop(NamedTuple):
    log_p: float
    position: int  # In the last frame that held it.
    length: int
    observed: int  # In this frame.
    usual: float  # Documents a frame.
    copies: bool


def find_changes(g: Generation, muted: Muted, stories: Stories) -> list[Finding]:
    """One finding for all that stopped in one stream after one frame, unless that has been reported."""
    correction = math.log(_STRICTNESS * max(sum(index.watched.size for index, _, _ in g.stopped), 1))
    findings = []
    groups: dict[tuple[int, int], list[_Stop]] = {}
    for index, nodes, log_p in g.stopped:
        kept = np.flatnonzero(log_p + correction <= math.log(g.options.false_alerts))
        if len(kept):
            kept = kept[np.argsort(log_p[kept], kind="stable")]
            for group, stop in _stops(g, index, nodes[kept], log_p[kept] + correction, muted):
                groups.setdefault(group, []).append(stop)
    for (seen, stream), stops in groups.items():
        since = int(g.frame_times.data[seen]) + g.options.frame
        key = xxhash.xxh3_64_intdigest(repr((since, list(g.streams)[stream])).encode())
        if not stories.is_new_stop(key):
            continue
        stops.sort(key=lambda stop: (stop.log_p, not stop.copies, -stop.length))
        said, text = Said(), g.phrases.tree.text.data
        shown = [stop for stop in stops if said.adds(text[stop.position : stop.position + stop.length])][
            :MAX_PHRASES
        ]
        quoted = [quote_stored(g, stop.position, stop.length) for stop in shown]
        phrases = [
            Phrase(words, stop.observed, round(stop.usual, 2), p_value(stop.log_p), copies=stop.copies)
            for stop, (words, _) in zip(shown, quoted, strict=True)
        ]
        scope = scope_of(g, [stream], len(g.streams))
        words = [text[stop.position : stop.position + stop.length] for stop in shown]
        lead, examples, marks = shown[0], [quoted[0][1]], Marks([key], [key], True, False, [])
        findings.append(
            Finding("change", lead.log_p, since, lead.observed, *scope, phrases, examples, marks, words)
        )
    return findings


def _stops(
    g: Generation, index: PhraseIndex, members: np.ndarray, log_p: np.ndarray, muted: Muted
) -> list[tuple[tuple[int, int], _Stop]]:
    """Each meme among these nodes, under the last frame that held it and its stream."""
    nodes, tally, clock = index.tree.nodes.data, index.tally.data, index.clock
    stops = []
    for i in find_memes(nodes, members, log_p, tally["long"][members].astype(np.float64))[1][
        :_MAX_STOPS
    ].tolist():
        node, sums = nodes[members[i]], tally[members[i]]
        position, length, seen = int(node["position"]), int(node["depth"]), int(sums["seen"])
        if index is g.texts:
            document = g.copy_starts.used.searchsorted(position // 2, "right") - 1
            position, end = g.document_starts.data[document : document + 2].tolist()
            length = end - position - 1
        phrase, tagged = (
            tree.text.data[position : position + length] for tree in (g.phrases.tree, g.by_stream.tree)
        )
        if muted.within(phrase):
            continue
        first, last = g.frame_documents.data[seen : seen + 2]
        latest = occurrences(g.by_stream.tree.text.data, g.document_starts.data[first : last + 1], tagged)[1][
            -1
        ]
        stream = int(np.flatnonzero(g.tags == phrase[0] ^ tagged[0])[0])
        count = int(sums["count"]) if sums["stamp"] == clock.now else 0
        usual = (
            sums["long"]
            * math.exp(clock.long_rate * (sums["stamp"] - seen))
            / (sums["present"] + sums["missed"])
        )
        stops.append(
            (
                (seen, stream),
                _Stop(float(log_p[i]), int(latest), length, count, float(usual), index is g.texts),
            )
        )
    return stops
