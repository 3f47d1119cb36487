"""The significant phrases of a generation's last frame, as memes and events."""

import math
from itertools import accumulate, pairwise
from operator import attrgetter

import msgspec
import numpy as np

from spanwatch.events.clustering import gather_memes, link_memes
from spanwatch.events.generation import Generation
from spanwatch.events.index import PhraseIndex
from spanwatch.events.significance import STRATA, pool, ranked, share_out

MAX_NODES = 50_000  # Of one index in one frame; the most significant are kept.
MAX_MEMES = 1000
_AS_TEXTS = np.full(STRATA, STRATA)  # Whole texts are one stratum.
_POOLED_AT_ONCE = 200_000  # Phrases times streams.
_POOLING_SLACK = math.log(100)  # Streams' own rates can make a phrase this much more surprising.


class Meme(msgspec.Struct, gc=False):
    """A cluster of n-grams, described by its representative."""

    stream: int  # Of all its documents, or -1.
    copies: bool
    documents: np.ndarray  # In this frame.
    keys: list[int]  # Hashes of its most significant n-grams, which mean the same in any frame or tree.
    log_p: float  # Corrected. From here on, the fields are the first ones of FOUND.
    position: int  # In the frame's words.
    length: int
    observed: float
    expected: float
    gradual: bool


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
        return sorted(memes, key=attrgetter("log_p"))[:MAX_MEMES]

    def _memes_of(self, index: PhraseIndex, log_threshold: float) -> list[Meme]:
        g = self._generation
        pooled, is_texts = index is g.phrases and g.trees == 2, index is g.texts
        corrections = self._corrections.take(_AS_TEXTS, 0) if is_texts else self._corrections
        dispersion = (index if is_texts else g.by_stream).dispersion
        found = index.surges(corrections, dispersion, self._worth, log_threshold + pooled * _POOLING_SLACK)
        if not len(found):
            return []
        found = ranked(found, math.inf)[:MAX_NODES]
        if pooled:
            found = self._pool(found, log_threshold)
        words = g.frame.words
        if is_texts:  # From copies to the documents that stand for them.
            holders = g.frame.copies.cumsum().searchsorted(found["position"] // 2, "right")
            found["position"] = words.first[holders]
            found["length"] = found["shortest"] = words.first[holders + 1] - words.first[holders] - 1
        chosen, documents, bounds, keys, held = gather_memes(
            index.tree.nodes.data, index.counts, found, words.word, MAX_MEMES
        )
        if is_texts:
            documents, bounds = holders[chosen], np.arange(len(chosen) + 1)
        streams = [-1] * len(chosen) if pooled else g.stream[documents[bounds[:-1]]].tolist()
        columns = found.take(chosen).tolist(), streams, pairwise(bounds.tolist()), keys, held.tolist()
        return [
            Meme(stream, is_texts, documents[low:high], own[:size].tolist(), *fields[:6])
            for fields, stream, (low, high), own, size in zip(*columns, strict=True)
        ]

    def _pool(self, found: np.ndarray, log_threshold: float) -> np.ndarray:
        """Test again what stood out over all streams together, now against each stream's own rate."""
        g, index = self._generation, self._generation.by_stream
        streams = np.flatnonzero(index.ratios.any(axis=1))
        step = max(1, _POOLED_AT_ONCE // max(len(streams), 1))
        terms = (index.ratios[streams], g.volumes[streams], self._corrections, index.dispersion, self._worth)
        for at in range(0, len(found), step):
            part = found[at : at + step]
            starts, lengths = part["position"].astype(np.int64), part["shortest"].astype(np.int64)
            pool(
                part, index.sums(g.frame.words.word, starts, lengths, g.tags[streams]), *terms, log_threshold
            )
        return ranked(found, log_threshold)


def into_events(memes: list[Meme], copies: np.ndarray) -> list[list[Meme]]:
    """Cluster memes, keeping the order of significance within and between events."""
    if len(memes) < 2:
        return [memes] if memes else []
    owners: dict[int, int] = {}  # The same n-gram, found in two indexes, is one event.
    twins = np.array([min([owners.setdefault(key, i) for key in meme.keys]) for i, meme in enumerate(memes)])
    bounds = np.array([0, *accumulate([len(meme.documents) for meme in memes])])
    leaders = link_memes(np.concatenate([meme.documents for meme in memes]), bounds, copies, twins)
    events: dict[int, list[Meme]] = {}
    for leader, meme in zip(leaders.tolist(), memes, strict=True):
        events.setdefault(leader, []).append(meme)
    return list(events.values())
