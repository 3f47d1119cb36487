"""The significant phrases of a generation's last frame, as memes."""

import math
from functools import reduce
from itertools import starmap

import msgspec
import numpy as np

from spanwatch.events.clustering import gather_memes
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

    log_p: float  # Corrected.
    observed: float
    expected: float
    position: int  # In the frame's words.
    length: int
    stream: int  # Of all its documents, or -1.
    low: int  # Its part of `Memes.documents`,
    high: int
    key_low: int  # and of `Memes.keys`.
    key_high: int
    gradual: bool
    copies: bool


class Memes(msgspec.Struct):
    table: np.ndarray  # MEME, the most significant first
    documents: np.ndarray  # int64; of this frame
    keys: np.ndarray  # uint64; hashes of n-grams, which mean the same in any frame or tree

    def each(self) -> list[Meme]:
        return list(starmap(Meme, self.table.tolist()))

    def joined(self, other: "Memes") -> "Memes":
        table = np.concatenate((self.table, other.table), dtype=self.table.dtype)
        added = table[len(self.table) :]
        for low, high, before in (("low", "high", self.documents), ("key_low", "key_high", self.keys)):
            added[low] += len(before)
            added[high] += len(before)
        documents = np.concatenate((self.documents, other.documents))
        return Memes(table, documents, np.concatenate((self.keys, other.keys)))


class Surges:
    """The tests of the last frame: over all streams, in each stream, and of each whole text's copies."""

    def __init__(self, generation: Generation) -> None:
        self._generation = g = generation
        share, self._worth = g.options.gradual
        sizes = g.phrases.strata_sizes + g.by_stream.strata_sizes if g.trees == 2 else g.phrases.strata_sizes
        self._corrections, self.correction = share_out(
            sizes, g.texts.strata_sizes, g.options.false_alerts, share
        )

    def memes(self, log_threshold: float) -> Memes | None:
        """Those whose corrected log p is at most the threshold, if there are any."""
        parts = [part for index in self._generation.indexes if (part := self._memes_of(index, log_threshold))]
        if not parts:
            return None
        memes = reduce(Memes.joined, parts)
        memes.table = ranked(memes.table)[:MAX_MEMES]
        return memes

    def _memes_of(self, index: PhraseIndex, log_threshold: float) -> Memes | None:
        g = self._generation
        pooled, is_texts = index is g.phrases and g.trees == 2, index is g.texts
        corrections = self._corrections.take(_AS_TEXTS, 0) if is_texts else self._corrections
        dispersion = (index if is_texts else g.by_stream).dispersion
        found = index.surges(corrections, dispersion, self._worth, log_threshold + pooled * _POOLING_SLACK)
        if len(found):
            found = ranked(found)[:MAX_NODES]
            found = self._pool(found, log_threshold) if pooled else found
        if not len(found):
            return None
        words, stream, nodes = g.frame.words, g.stream, index.tree.nodes.data
        if is_texts:  # Its documents are copies, and each is one word.
            original = np.arange(len(stream)).repeat(g.frame.copies)
            texts, stream = original[found["position"] // 2], stream[original]
            found["position"] = words.first[texts]
            found["length"] = found["shortest"] = words.first[texts + 1] - words.first[texts] - 1
        memes = Memes(*gather_memes(nodes, index.counts, found, words.word, stream, MAX_MEMES))
        if is_texts:
            memes.documents, memes.table["copies"] = original[memes.documents], True
            memes.table["high"] = memes.table["low"] + 1
        if pooled:
            memes.table["stream"] = -1
        return memes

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
        return ranked(found.compress(found["log_p"] < log_threshold))
