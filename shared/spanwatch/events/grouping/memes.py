"""The significant phrases of a generation's last frame, as memes."""

import math
from itertools import starmap

import msgspec
import numpy as np

from spanwatch.events.baselines.history import Generation
from spanwatch.events.baselines.index import PhraseIndex
from spanwatch.events.grouping.clustering import MEME, gather_memes
from spanwatch.events.statistics.significance import STRATA, pool, ranked, share_out
from spanwatch.native.jit import typed_once

MAX_NODES = 50_000  # Of one index in one frame; the most significant are kept.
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


_NO_MEMES = np.empty(0, MEME), np.empty(0, np.int64), np.empty(0, np.uint64)
_gather_memes = typed_once(gather_memes)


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
        g, memes = self._generation, _NO_MEMES
        for index in g.indexes:
            if len(found := self._found(index, log_threshold)):
                frame = (g.frame.words.word, g.frame.words.first, g.stream, g.frame.copies)
                kind = (index is g.texts, index is g.phrases and g.trees == 2)
                memes = _gather_memes(memes, index.tree.nodes.data, index.counts, found, frame, *kind)
        return None if memes is _NO_MEMES else Memes(*memes)

    def _found(self, index: PhraseIndex, log_threshold: float) -> np.ndarray:
        g = self._generation
        if index is g.texts:
            found = index.surges(self._corrections[STRATA:], index.dispersion, self._worth, log_threshold)
            return found[:MAX_NODES]
        slack = 0 if index is g.by_stream else _POOLING_SLACK
        found = index.surges(self._corrections, g.by_stream.dispersion, self._worth, log_threshold + slack)
        return self._pool(found[:MAX_NODES], log_threshold) if slack and len(found) else found[:MAX_NODES]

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
