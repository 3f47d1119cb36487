"""A suffix tree with the past of each of its n-grams."""

import math
from pathlib import Path

import numpy as np

from spanwatch.events import tree_kernels
from spanwatch.events.arrays import Column
from spanwatch.events.averages import TALLY, Clock, check_watched, inherit, read, update
from spanwatch.events.counting import Counts, count_documents
from spanwatch.events.significance import MAX_DISPERSION, find_surges, survey
from spanwatch.events.tree import SuffixTree
from spanwatch.jit import kernel

MAX_WATCHED = 1 << 16
_PRIOR_SWINGS = 100  # Imagined measurements of no swing, so that a few real ones decide little.


class PhraseIndex:
    """The attributes below describe the last frame."""

    counts: Counts
    clock: Clock
    ratios: np.ndarray  # float64[streams, 3]; see `_add_volumes`
    strata_sizes: np.ndarray
    dispersion: float  # As the frames before it showed.

    def __init__(self, directory: Path | None, head_start: int, is_sparse: bool = False) -> None:
        self._is_sparse = is_sparse  # A frame touches few of the nodes that it might have.
        self.tree = SuffixTree(directory, head_start)
        self.tally = Column(TALLY, directory)
        self.frame_starts = Column(np.int64, directory)
        self.watched = Column(np.int32)  # Steady nodes, which a frame must visit even when it lacks them.
        self._swings = self._measured = 0.0
        self.columns = [*self.tree.columns, self.tally, self.frame_starts, self.watched]

    def add_frame(
        self, word: np.ndarray, first: np.ndarray, stream: np.ndarray, ratios: np.ndarray, clock: Clock
    ) -> None:
        tree, first_new = self.tree, self.tree.nodes.size
        self.frame_starts.append(tree.text.size)
        bounds, self.ratios, self.clock = tree.add(word, first), ratios, clock
        nodes = tree.nodes.used
        self.counts = count_documents(nodes, tree.leaf_parent.data, bounds)
        self.dispersion = min(max(self._swings / (self._measured + _PRIOR_SWINGS), 0.0), MAX_DISPERSION)
        past = (self.tally.resize(len(nodes)), nodes, first_new, self.frame_starts.used)
        room = self.watched.reserve(MAX_WATCHED)[self.watched.size : MAX_WATCHED]
        steady, (self._tested, self.strata_sizes, swings, measured) = _take_in(
            *past, room, *self.counts, stream, ratios, clock, self._is_sparse
        )
        self.watched.size += steady
        fade = math.exp(-clock.long_rate)
        self._swings, self._measured = self._swings * fade + swings, self._measured * fade + measured

    def surges(
        self, corrections: np.ndarray, dispersion: float, worth: float, threshold: float
    ) -> np.ndarray:
        """FOUND: see `find_surges`."""
        frame = (self.counts, self._tested, self.ratios)
        return find_surges(self.tree.nodes.data, *frame, corrections, dispersion, worth, threshold)

    def stopped(self, exposure: np.ndarray) -> np.ndarray:
        """FOUND: the steady nodes that may have stopped. Call it once a frame."""
        self.watched.size, found = check_watched(
            self.tree.nodes.data, self.tally.data, self.watched.used, exposure
        )
        return found

    def sums(
        self, words: np.ndarray, starts: np.ndarray, lengths: np.ndarray, tags: np.ndarray
    ) -> np.ndarray:
        """[phrases, tags, (count, short, long)] of phrases in `words`, with each word XOR a tag."""
        refs = tree_kernels.locate(self.tree.arrays, words, starts, lengths, tags)
        sums = read(self.tally.data, refs.ravel(), self.frame_starts.used, self.clock)
        return sums.reshape(*refs.shape, 3)


@kernel(allocates=True)
def _take_in(
    tally: np.ndarray,
    nodes: np.ndarray,
    first_new: int,
    frame_starts: np.ndarray,
    watched: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    stream: np.ndarray,
    ratios: np.ndarray,
    clock: Clock,
    is_sparse: bool,
) -> tuple:
    """What `update` and `survey` return. On a small frame, each call from Python costs more than its work."""
    inherit(tally, nodes, first_new, frame_starts)
    return update(tally, rows, clock, watched), survey(tally, rows, leaves, stream, ratios, is_sparse)
