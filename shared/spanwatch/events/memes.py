"""The significant phrases of a generation's last frame, as memes and events."""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.clustering import document_sets, find_memes, link_memes
from spanwatch.events.generation import Generation
from spanwatch.events.index import ENOUGH_WORDS, PhraseIndex
from spanwatch.events.significance import GRADUAL, STRATA, SUDDEN, find_surges, pool, share_out
from spanwatch.events.words import digests_of

MAX_NODES = 50_000  # Of one index in one frame; the most significant are kept.
MAX_MEMES = 1000
_KEYS = 16
_POOLED_AT_ONCE = 200_000  # Phrases times streams.
_POOLING_SLACK = math.log(100)  # Streams' own rates can make a phrase this much more surprising.


class Meme(NamedTuple):
    """A cluster of n-grams, described by its representative."""

    log_p: float  # Corrected.
    position: int  # In the frame's words.
    length: int
    observed: float
    expected: float
    gradual: bool
    stream: int  # Of all its documents, or -1.
    copies: bool
    documents: np.ndarray  # In this frame.
    keys: list[int]  # Hashes of its most significant n-grams, which mean the same in any frame or tree.


class _Found(NamedTuple):
    row: np.ndarray  # In the index's `counts`.
    test: np.ndarray
    log_p: np.ndarray
    observed: np.ndarray
    expected: np.ndarray

    def best(self, log_threshold: float) -> "_Found":
        kept = min(np.count_nonzero(self.log_p < log_threshold), MAX_NODES)
        order = self.log_p.argsort(kind="stable")[:kept]
        return _Found(*(column[order] for column in self))


class Surges:
    """The tests of the last frame: over all streams, in each stream, and of each whole text's copies."""

    def __init__(self, generation: Generation) -> None:
        self._generation = g = generation
        share, self._worth = g.options.gradual
        sizes = g.phrases.strata_sizes + g.by_stream.strata_sizes if g.trees == 2 else g.phrases.strata_sizes
        self._corrections, self.correction = share_out(
            sizes, g.texts.strata_sizes, g.options.false_alerts, share
        )

    def memes(self, log_threshold: float) -> list[Meme]:
        """Those whose corrected log p is at most the threshold, most significant first."""
        g = self._generation
        memes = [meme for index in g.indexes for meme in self._memes_of(index, log_threshold)]
        return sorted(memes, key=lambda meme: meme.log_p)[:MAX_MEMES]

    def _memes_of(self, index: PhraseIndex, log_threshold: float) -> list[Meme]:
        g, counts = self._generation, index.counts
        pooled = index is g.phrases and g.trees == 2
        corrections = self._corrections[[-1] * STRATA] if index is g.texts else self._corrections
        dispersion = (index if index is g.texts else g.by_stream).dispersion
        search = (index.stream, index.ratios, index.stratum, corrections, dispersion, self._worth)
        found = _Found(
            *find_surges(index.tally.data, tuple(counts), *search, log_threshold + pooled * _POOLING_SLACK)
        )
        if not len(found.row):
            return []
        found = found.best(math.inf)
        if pooled:
            found = self._pool(found, log_threshold)

        nodes = index.tree.nodes.data
        meme_of, chosen = find_memes(nodes, counts.node[found.row], found.log_p, found.observed)
        chosen = chosen[:MAX_MEMES]
        position, shortest, length = index.spans(found.row)
        if index is g.texts:
            documents = g.frame.copies.cumsum().searchsorted(position // 2, "right")
            position = g.frame.words.first[documents]
            length = shortest = g.frame.words.first[documents + 1] - position - 1
            documents, bounds = documents[chosen], np.arange(len(chosen) + 1)
        else:
            rows = found.row[chosen]
            documents, bounds = document_sets(
                counts.leaf_document, counts.first[rows], counts.leaves[rows], len(g.stream)
            )
        keys: dict[int, list[int]] = {}
        best: dict[int, float] = {}
        digests = digests_of(g.frame.words.word, position, shortest).tolist()
        for meme, log_p, key in zip(meme_of.tolist(), found.log_p.tolist(), digests, strict=True):
            if best.setdefault(meme, log_p) == log_p or 2 * log_p <= best[meme]:
                keys.setdefault(meme, []).append(key)

        streams = np.full(len(chosen), -1) if pooled else g.stream[documents[bounds[:-1]]]
        columns = (found.log_p, position, length, found.observed, found.expected, found.test == GRADUAL)
        values = zip(*(column[chosen].tolist() for column in columns), streams.tolist(), strict=True)
        return [
            Meme._make((*value, index is g.texts, documents[bounds[i] : bounds[i + 1]], keys[i][:_KEYS]))
            for i, value in enumerate(values)
        ]

    def _pool(self, found: _Found, log_threshold: float) -> _Found:
        """Test again what stood out over all streams together, now against each stream's own rate."""
        g, index = self._generation, self._generation.by_stream
        streams = np.flatnonzero(index.ratios.any(axis=1))
        position, shortest, _ = g.phrases.spans(found.row)
        step = max(1, _POOLED_AT_ONCE // max(len(streams), 1))
        parts = []
        for at in range(0, len(position), step):
            sums = index.sums(
                g.frame.words.word, position[at : at + step], shortest[at : at + step], g.tags[streams]
            )
            parts.append(pool(sums, index.ratios[streams], g.volumes[streams], index.dispersion, self._worth))
        results = np.concatenate(parts)
        results[:, :, 0] += self._corrections[g.phrases.stratum[found.row]]
        results[shortest >= ENOUGH_WORDS, :, 0] = (
            math.inf
        )  # Only its start was looked up. Its parts stand for it.
        test = (results[:, SUDDEN, 0] > log_threshold).astype(np.int64)
        return _Found(found.row, test, *results[np.arange(len(test)), test].T).best(log_threshold)


def into_events(memes: list[Meme], copies: np.ndarray) -> list[list[Meme]]:
    """Cluster memes, keeping the order of significance within and between events."""
    if len(memes) < 2:
        return [memes] if memes else []
    owners: dict[int, int] = {}  # The same n-gram, found in two indexes, is one event.
    twins = np.array([min([owners.setdefault(key, i) for key in meme.keys]) for i, meme in enumerate(memes)])
    bounds = np.cumsum([0, *(len(meme.documents) for meme in memes)])
    leaders = link_memes(np.concatenate([meme.documents for meme in memes]), bounds, copies, twins)
    events: dict[int, list[Meme]] = {}
    for leader, meme in zip(leaders.tolist(), memes, strict=True):
        events.setdefault(leader, []).append(meme)
    return list(events.values())
