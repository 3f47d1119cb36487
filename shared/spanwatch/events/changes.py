"""Phrases that were in nearly every frame and have dropped away."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from spanwatch.events.alerts import Phrase, p_value
from spanwatch.events.clustering import find_memes
from spanwatch.events.findings import MAX_PHRASES, Account, Finding, Said, quote_stored, scope_of
from spanwatch.events.generation import Generation
from spanwatch.events.index import PhraseIndex
from spanwatch.events.muting import Muted
from spanwatch.events.significance import ranked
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
    groups: dict[tuple[int, int, int], list[_Stop]] = {}
    for index, found in g.stopped:
        if not len(found):
            continue
        correction = math.log(_STRICTNESS * sum([index.watched.size for index, _ in g.stopped]))
        found = ranked(found, math.log(g.options.false_alerts) - correction)
        for (seen, stream), memes in _group(g, index, found).items():
            since = g.ledger.frame_times.data.item(seen) + g.options.frame
            key = xxhash.xxh3_64_intdigest(repr((since, list(g.streams)[stream])).encode())
            for node, document, log_p in [] if key in stories.stops else memes:
                if stop := _stop(g, index, node, document, log_p + correction, muted):
                    groups.setdefault((key, since, stream), []).append(stop)
    findings = []
    for (key, since, stream), stops in groups.items():
        stories.note_stop(key)
        stops.sort(key=lambda stop: (stop.log_p, not stop.copies, -stop.length))
        marks, account = Marks([key], [key], True, False, []), partial(_account, g, stops, since, stream)
        findings.append(Finding("change", stops[0].log_p, marks, account))
    return findings


def _group(g: Generation, index: PhraseIndex, found: np.ndarray) -> dict[tuple[int, int], list[tuple]]:
    """The node, a document and the log p of each meme, under the last frame that held it and its stream."""
    groups: dict[tuple[int, int], list[tuple]] = {}
    if len(found):
        memes = found.take(find_memes(index.tree.nodes.data, found)[1][:_MAX_STOPS])
        nodes = memes["node"]
        starts, step = (g.ledger.copy_starts, 2) if index is g.texts else (g.ledger.starts, 1)
        documents = starts.used[1:].searchsorted(index.tree.nodes.data["position"][nodes] // step, "right")
        columns = (
            index.tally.data["seen"][nodes],
            g.ledger.streams.data[documents],
            nodes,
            documents,
            memes["log_p"],
        )
        for row in zip(*[column.tolist() for column in columns], strict=True):
            groups.setdefault(row[:2], []).append(row[2:])
    return groups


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
    worded = [(stop, text[stop.position : stop.position + stop.length]) for stop in stops]
    shown, words = zip(*[(stop, own) for stop, own in worded if said.adds(own)][:MAX_PHRASES], strict=True)
    quoted = [quote_stored(g, stop.position, stop.length) for stop in shown]
    phrases = [
        Phrase(phrase, stop.observed, round(stop.usual, 2), p_value(stop.log_p), copies=stop.copies)
        for stop, (phrase, _) in zip(shown, quoted, strict=True)
    ]
    scope = scope_of(g, [stream], len(g.streams))
    return Account(since, shown[0].observed, *scope, phrases, [quoted[0][1]], list(words))
