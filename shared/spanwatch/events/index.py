"""A suffix tree with the past of each of its n-grams."""

from pathlib import Path

import numpy as np

from spanwatch.events import averages, tree_kernels
from spanwatch.events.arrays import Column
from spanwatch.events.averages import TALLY, Clock
from spanwatch.events.counting import Counts
from spanwatch.events.significance import CANDIDATE
from spanwatch.events.tree import SuffixTree

MAX_WATCHED = 1 << 16


class PhraseIndex:
    counts: Counts  # Of the last frame.
    clock: Clock

    def __init__(self, directory: Path | None = None) -> None:
        self.tree = SuffixTree(directory)
        self.tally = Column(TALLY, directory)
        self.frame_starts = Column(np.int64, directory)
        self.watched = Column(np.int32)  # Steady nodes, which a frame must visit even when it lacks them.

    @property
    def nbytes(self) -> int:
        return self.tree.nbytes + self.tally.nbytes + self.frame_starts.nbytes + self.watched.nbytes

    def add_frame(self, word: np.ndarray, first: np.ndarray, clock: Clock) -> None:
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

    def stopped(self, exposure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steady nodes that may have stopped, and their log p. Call it once a frame."""
        self.watched.size, nodes, log_p = averages.check_watched(
            self.tally.data, self.watched.used, exposure, CANDIDATE
        )
        return nodes, log_p

    def sums(
        self, words: np.ndarray, starts: np.ndarray, lengths: np.ndarray, tags: np.ndarray
    ) -> np.ndarray:
        """[phrases, tags, (count, short, long)] of phrases in `words`, with each word XOR a tag."""
        refs = tree_kernels.locate(self.tree.arrays, words, starts, lengths, tags)
        sums = averages.read(self.tally.data, refs.ravel(), self.frame_starts.used, self.clock)
        return sums.reshape(*refs.shape, 3)
