"""A suffix tree with the past of each of its n-grams."""

import math
from pathlib import Path

import numpy as np

from spanwatch.events import averages, tree_kernels
from spanwatch.events.arrays import Column
from spanwatch.events.averages import TALLY, Clock
from spanwatch.events.counting import Counts
from spanwatch.events.significance import CANDIDATE, MAX_DISPERSION, survey
from spanwatch.events.tree import SuffixTree

MAX_WATCHED = 1 << 16
ENOUGH_WORDS = (
    48  # To look a phrase up by. In full, all the phrases of a long passage would take quadratic time.
)
_PRIOR_SWINGS = 100  # Imagined measurements of no swing, so that a few real ones decide little.


class PhraseIndex:
    """The attributes below describe the last frame."""

    counts: Counts
    clock: Clock
    stream: np.ndarray  # Of each document.
    ratios: np.ndarray  # float64[streams, 3]; see `_add_volumes`
    stratum: np.ndarray  # Of each row of `counts`.
    strata_sizes: np.ndarray
    dispersion: float  # As the frames before it showed.

    def __init__(self, directory: Path | None = None, is_sparse: bool = False) -> None:
        self._is_sparse = is_sparse  # A frame touches few of the nodes that it might have.
        self.tree = SuffixTree(directory)
        self.tally = Column(TALLY, directory)
        self.frame_starts = Column(np.int64, directory)
        self.watched = Column(np.int32)  # Steady nodes, which a frame must visit even when it lacks them.
        self._swings = self._measured = 0.0

    @property
    def nbytes(self) -> int:
        return self.tree.nbytes + self.tally.nbytes + self.frame_starts.nbytes + self.watched.nbytes

    def add_frame(
        self, word: np.ndarray, first: np.ndarray, stream: np.ndarray, ratios: np.ndarray, clock: Clock
    ) -> None:
        self.stream, self.ratios = stream, ratios
        first_new = self.tree.nodes.size
        self.frame_starts.append(self.tree.text.size)
        self.counts, self.clock = self.tree.count(self.tree.add(word, first)), clock
        tally = self.tally.resize(self.tree.nodes.size)
        averages.inherit(tally, self.tree.nodes.used, first_new, self.frame_starts.used)
        steady = averages.update(tally, self.counts.node, self.counts.documents, clock)
        if len(steady):
            steady = steady[: MAX_WATCHED - self.watched.size]
            tally["watched"][steady] = True
            self.watched.extend(steady)

        self.dispersion = min(max(self._swings / (self._measured + _PRIOR_SWINGS), 0.0), MAX_DISPERSION)
        self.stratum, self.strata_sizes, swings, measured = survey(
            tally, tuple(self.counts), stream, ratios, self._is_sparse
        )
        fade = math.exp(-clock.long_rate)
        self._swings, self._measured = self._swings * fade + swings, self._measured * fade + measured

    def stopped(self, exposure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steady nodes that may have stopped, and their log p. Call it once a frame."""
        self.watched.size, nodes, log_p = averages.check_watched(
            self.tally.data, self.watched.used, exposure, CANDIDATE
        )
        return nodes, log_p

    def spans(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For rows of `counts`: a position in the frame, and the fewest and most words that lead there."""
        counts, depth = self.counts, self.tree.nodes.data["depth"]
        position, node, parent = (
            counts.leaf_position[counts.first[rows]],
            counts.node[rows],
            counts.node[counts.parent[rows]],
        )
        return (
            position.astype(np.int64),
            np.minimum(depth[parent].astype(np.int64) + 1, ENOUGH_WORDS),
            depth[node].astype(np.int64),
        )

    def sums(
        self, words: np.ndarray, starts: np.ndarray, lengths: np.ndarray, tags: np.ndarray
    ) -> np.ndarray:
        """[phrases, tags, (count, short, long)] of phrases in `words`, with each word XOR a tag."""
        refs = tree_kernels.locate(self.tree.arrays, words, starts, lengths, tags)
        sums = averages.read(self.tally.data, refs.ravel(), self.frame_starts.used, self.clock)
        return sums.reshape(*refs.shape, 3)
