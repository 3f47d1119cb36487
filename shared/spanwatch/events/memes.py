"""The significant phrases of a generation's last frame, as memes and events."""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.clustering import document_sets, find_memes, link_memes
from spanwatch.events.generation import Generation
from spanwatch.events.index import PhraseIndex
from spanwatch.events.significance import GRADUAL, find_surges, pool
from spanwatch.events.words import digests_of

MAX_NODES = 50_000  # Of one index in one frame; the most significant are kept.
MAX_MEMES = 1000
_KEYS = 16
_POOLING_SLACK = math.log(100)  # Streams' own rates can make a phrase this much more surprising.


class Meme(NamedTuple):
    """A cluster of n-grams, described by its representative."""

    log_p: float  # Corrected.
    position: int  # In the frame's words.
    length: int
    count: float
    expected: float
    gradual: bool
    copies: bool
    stream: int  # Of all its documents, or -1.
    documents: np.ndarray  # In this frame.
    keys: list[int]  # Hashes of its most significant n-grams, which mean the same in any frame or tree.


class _Candidates(NamedTuple):
    row: np.ndarray  # In the index's `counts`.
    test: np.ndarray
    log_p: np.ndarray
    expected: np.ndarray

    def where(self, kept: np.ndarray) -> "_Candidates":
        return _Candidates(*(column[kept] for column in self))


class Surges:
    """The tests of the last frame: over all streams, in each stream, and of each whole text's copies."""

    def __init__(self, generation: Generation) -> None:
        self._generation = g = generation
        self._copy_document = np.repeat(np.arange(len(g.stream)), g.frame.copies)
        searches = {g.phrases: (np.zeros_like(g.stream), g.overall_ratios)}
        searches[g.by_stream] = (g.stream, g.ratios)
        searches[g.texts] = (g.stream[self._copy_document], g.copy_ratios)
        self._candidates: dict[PhraseIndex, _Candidates] = {}
        tests = 0
        for index, (stream, ratios) in searches.items():
            counts = index.counts
            tested, *found = find_surges(
                index.tally.data, counts.node, counts.first, counts.leaf_document, stream, ratios
            )
            self._candidates[index] = _Candidates(*found)
            tests += tested
        self.correction = math.log(max(tests, 1))

    def memes(self, log_threshold: float) -> list[Meme]:
        """Those whose corrected log p is at most the threshold, most significant first."""
        cutoff = log_threshold - self.correction
        memes = [meme for index in self._candidates for meme in self._memes_of(index, cutoff)]
        return sorted(memes, key=lambda meme: meme.log_p)[:MAX_MEMES]

    def _memes_of(self, index: PhraseIndex, cutoff: float) -> list[Meme]:
        g, counts, found = self._generation, index.counts, self._candidates[index]
        pooled = index is g.phrases and index is not g.by_stream
        kept = np.flatnonzero(found.log_p <= cutoff + pooled * _POOLING_SLACK)
        if not len(kept):
            return []
        found = found.where(kept[np.argsort(found.log_p[kept], kind="stable")[:MAX_NODES]])
        nodes, node = index.tree.nodes.data, counts.node[found.row]
        position = counts.leaf_position[counts.first[found.row]].astype(np.int64)
        length = nodes["depth"][node].astype(np.int64)
        shortest = nodes["depth"][nodes["parent"][node]].astype(np.int64) + 1
        count = np.where(found.test == GRADUAL, index.tally.data["short"][node], counts.documents[found.row])
        if pooled:
            live = np.flatnonzero(g.ratios.any(axis=1))
            log_p, count, expected = _pool(g, position, shortest, found.test, live)
            order = np.argsort(log_p, kind="stable")[: np.count_nonzero(log_p <= cutoff)]
            found = _Candidates(found.row, found.test, log_p, expected).where(order)
            node, position, length, shortest, count = (
                a[order] for a in (node, position, length, shortest, count)
            )

        meme_of, chosen = find_memes(nodes, node, found.log_p, count)
        chosen = chosen[:MAX_MEMES]
        rows = found.row[chosen]
        if index is g.texts:
            documents, bounds = self._copy_document[position // 2], np.arange(len(chosen) + 1)
            position = g.frame.words.first[documents]
            length = shortest = g.frame.words.first[documents + 1] - position - 1
            documents = documents[chosen]
        else:
            documents, bounds = document_sets(
                counts.leaf_document, counts.first[rows], counts.leaves[rows], len(g.stream)
            )
        keys: list[list[int]] = [[] for _ in range(len(meme_of))]
        for meme, key in zip(
            meme_of.tolist(), digests_of(g.frame.words.word, position, shortest).tolist(), strict=True
        ):
            keys[meme].append(key)

        streams = np.full(len(chosen), -1) if pooled else g.stream[documents[bounds[:-1]]]
        columns = (
            found.log_p + self.correction,
            position,
            length,
            count,
            found.expected,
            found.test == GRADUAL,
        )
        return [
            Meme(*values, index is g.texts, stream, documents[bounds[i] : bounds[i + 1]], keys[i][:_KEYS])  # type: ignore[call-arg]
            for i, (*values, stream) in enumerate(
                zip(*(c[chosen].tolist() for c in columns), streams.tolist(), strict=True)
            )
        ]


def _pool(
    g: Generation, position: np.ndarray, length: np.ndarray, test: np.ndarray, streams: np.ndarray
) -> list:
    step = max(1, 200_000 // max(len(streams), 1))  # Phrases times streams could be too many to hold at once.
    parts = [
        pool(
            g.by_stream.sums(
                g.frame.words.word, position[at : at + step], length[at : at + step], g.tags[streams]
            ),
            test[at : at + step],
            g.ratios[streams],
            g.volumes[streams],
        )
        for at in range(0, len(test), step)
    ]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def into_events(memes: list[Meme], copies: np.ndarray) -> list[list[Meme]]:
    """Cluster memes, keeping the order of significance within and between events."""
    if len(memes) < 2:
        return [memes] if memes else []
    # The same n-gram, found in two indexes, is one event; and a much-copied text joins the event that it is in.
    holder = np.full(len(copies), len(memes))
    for i in range(len(memes) - 1, -1, -1):
        if not memes[i].copies:
            holder[memes[i].documents] = i
    owners: dict[int, int] = {}
    twins = [min(owners.setdefault(key, i) for key in meme.keys) for i, meme in enumerate(memes)]
    for i, meme in enumerate(memes):
        if meme.copies and twins[i] == i and holder[meme.documents[0]] < len(memes):
            twins[i] = holder[meme.documents[0]]
    bounds = np.cumsum([0, *(len(meme.documents) for meme in memes)])
    leaders = link_memes(np.concatenate([meme.documents for meme in memes]), bounds, copies, np.array(twins))
    events: dict[int, list[Meme]] = {}
    for leader, meme in zip(leaders.tolist(), memes, strict=True):
        events.setdefault(leader, []).append(meme)
    return list(events.values())
