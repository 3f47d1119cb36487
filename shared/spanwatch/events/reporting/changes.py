"""Phrases that were in nearly every frame and have dropped away."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import xxhash

from spanwatch.events.alerts import Phrase, p_value
from spanwatch.events.baselines.history import Generation
from spanwatch.events.baselines.index import PhraseIndex
from spanwatch.events.grouping.clustering import find_memes
from spanwatch.events.grouping.context import MAX_PHRASES
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.stories import Marks, Stories
from spanwatch.events.reporting.findings import Account, Finding, Said, quote_stored, scope_of
from spanwatch.events.statistics.significance import ranked
from spanwatch.native.jit import kernel
from spanwatch.text.words import occurrences, owner_of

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
    groups: dict[int, list[_Stop]] = {}  # By the last frame that held them and their stream, as one number.
    ledger = g.ledger
    for index in (g.by_stream, g.texts):
        if not len(found := index.stopped):
            continue
        correction = math.log(_STRICTNESS * (g.by_stream.watched.size + g.texts.watched.size))
        threshold, nodes = math.log(g.options.false_alerts) - correction, index.tree.nodes.data
        starts, step = (ledger.copy_starts.used, 2) if index is g.texts else (ledger.starts.used, 1)
        arrays = (nodes, index.tally.data, starts, step, ledger.streams.data, len(g.streams))
        significant = set(_origins(found, threshold, *arrays)[0].tolist())
        news = {group for group in significant if _place(g, group)[0] not in stories.stops}
        if not news:  # As in most frames: a stop stays significant long after it is reported.
            continue
        found = ranked(found.compress(found["log_p"] <= threshold))
        found = found.take(find_memes(nodes, found)[1][:_MAX_STOPS])
        origins = _origins(found, threshold, *arrays).T.tolist()
        for meme, (group, document) in zip(found, origins, strict=True):
            log_p = float(meme["log_p"]) + correction
            if group in news and (stop := _stop(g, index, meme["node"], document, log_p, muted)):
                groups.setdefault(group, []).append(stop)
    findings = []
    for group, stops in groups.items():
        key, since, stream = _place(g, group)
        stories.note_stop(key)
        stops.sort(key=lambda stop: (stop.log_p, not stop.copies, -stop.length))
        marks, account = Marks([key], [key], True, False, []), partial(_account, g, stops, since, stream)
        findings.append(Finding("change", stops[0].log_p, marks, account))
    return findings


def _place(g: Generation, group: int) -> tuple[int, int, int]:
    """Its key, when it stopped, and its stream."""
    seen, stream = divmod(group, len(g.streams))
    since = g.ledger.frame_times.data.item(seen) + g.options.frame
    return _key(since, g.names[stream]), since, stream


@lru_cache(1024)
def _key(since: int, stream: str | None) -> int:
    return xxhash.xxh3_64_intdigest(repr((since, stream)).encode())


@kernel(allocates=True)
def _origins(
    found: np.ndarray,
    threshold: float,
    nodes: np.ndarray,
    tally: np.ndarray,
    starts: np.ndarray,
    step: int,
    stream: np.ndarray,
    streams: int,
) -> np.ndarray:
    """int64[2, nodes]: the group of each significant one, and a document that holds it.

    A document owns `step` positions of the tree for each that `starts` counts.
    """
    origins, n = np.empty((2, len(found)), np.int64), 0
    for stop in found:
        if stop.log_p <= threshold:
            document = owner_of(nodes[stop.node].position // step, starts)
            origins[0, n], origins[1, n] = tally[stop.node].seen * streams + stream[document], document
            n += 1
    return origins[:, :n]


def _stop(
    g: Generation, index: PhraseIndex, ref: int, document: int, log_p: float, muted: Muted
) -> _Stop | None:
    """None if it is muted."""
    node, sums, clock, starts = (
        index.tree.nodes.data[ref],
        index.tally.data[ref],
        index.clock,
        g.ledger.starts.data,
    )
    position, length, seen = int(node["position"]), int(node["depth"]), int(sums["seen"])
    if index is g.texts:
        position, end = starts[document : document + 2].tolist()
        length = end - position - 1
    if muted.within(g.phrases.tree.text.data[position : position + length]):
        return None
    text, (first, last) = g.by_stream.tree.text.data, g.ledger.frame_documents.data[seen : seen + 2]
    _, positions = occurrences(text, starts[first : last + 1], text[position : position + length])
    count = int(sums["count"]) if sums["stamp"] == clock.now else 0
    long = sums["long"] * math.exp(clock.long_rate * (sums["stamp"] - seen))
    usual = float(long / (sums["present"] + sums["missed"]))
    return _Stop(log_p, int(positions[-1]), length, count, usual, index is g.texts)


def _account(g: Generation, stops: list[_Stop], since: int, stream: int) -> Account:
    said, text = Said(), g.phrases.tree.text.data
    worded = [(stop, text[stop.position : stop.position + stop.length].tolist()) for stop in stops]
    shown, words = zip(*[(stop, own) for stop, own in worded if said.adds(own)][:MAX_PHRASES], strict=True)
    quoted = [quote_stored(g, stop.position, stop.length) for stop in shown]
    phrases = [
        Phrase(phrase, stop.observed, round(stop.usual, 2), p_value(stop.log_p), copies=stop.copies)
        for stop, (phrase, _) in zip(shown, quoted, strict=True)
    ]
    scope = scope_of(g, [stream], len(g.streams))
    return Account(since, shown[0].observed, *scope, phrases, [quoted[0][1]], list(words))
