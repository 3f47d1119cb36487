"""A suffix tree with the past of each of its n-grams."""

import math
from pathlib import Path

import numpy as np

from spanwatch.events import tree_kernels
from spanwatch.events.arrays import Column
from spanwatch.events.averages import TALLY, Clock, check_watched, inherit, read, update
from spanwatch.events.counting import Counts, count_documents
from spanwatch.events.significance import FOUND, MAX_DISPERSION, find_surges, survey
from spanwatch.events.tree import SuffixTree
from spanwatch.jit import kernel, typed_once

MAX_WATCHED = 1 << 16
_PRIOR_SWINGS = 100  # Imagined measurements of no swing, so that a few real ones decide little.
_NOTHING = np.empty(0, FOUND)
_find_surges = typed_once(find_surges)


class PhraseIndex:
    """The attributes below describe the last frame."""

    counts: Counts
    clock: Clock
    ratios: np.ndarray  # float64[streams, 3]; see `_add_volumes`
    strata_sizes: np.ndarray
    dispersion: float  # As the frames before it showed.
    stopped: np.ndarray  # FOUND; the steady nodes that may have stopped, while `is_watching`

    def __init__(self, directory: Path | None, head_start: int, is_sparse: bool = False) -> None:
        self._is_sparse = is_sparse  # A frame touches few of the nodes that it might have.
        self.is_watching = True
        self.tree = SuffixTree(directory, head_start)
        self.tally = Column(TALLY, directory)
        self.frame_starts = Column(np.int64, directory)
        self.watched = Column(np.int32)  # Steady nodes, which a frame must visit even when it lacks them.
        self.watched.data = np.empty(MAX_WATCHED, np.int32)
        self._swings = self._measured = 0.0
        self.columns = [*self.tree.columns, self.tally, self.frame_starts, self.watched]

    def add_frame(
        self, word: np.ndarray, first: np.ndarray, stream: np.ndarray, ratios: np.ndarray, clock: Clock
    ) -> None:
        tree, first_new, watched = self.tree, self.tree.nodes.size, self.watched
        self.frame_starts.append(tree.add(word, first))
        self.ratios, self.clock = ratios, clock
        self.dispersion = min(max(self._swings / (self._measured + _PRIOR_SWINGS), 0.0), MAX_DISPERSION)
        self.counts, watched.size, self.stopped, (self._tested, self.strata_sizes, swings, measured) = (
            _take_in(
                (tree.nodes.used, first_new, tree.leaf_parent.data, self.frame_starts.data),
                self.tally.resize(tree.nodes.size),
                (watched.data, watched.size, self.is_watching),
                (first, stream, ratios, clock),
                self._is_sparse,
            )
        )
        fade = math.exp(-clock.long_rate)
        self._swings, self._measured = self._swings * fade + swings, self._measured * fade + measured

    def surges(
        self, corrections: np.ndarray, dispersion: float, worth: float, threshold: float
    ) -> np.ndarray:
        """FOUND: see `find_surges`."""
        if not len(self._tested):
            return _NOTHING
        frame = (self.counts, self._tested, self.ratios)
        return _find_surges(self.tree.nodes.data, *frame, corrections, dispersion, worth, threshold)

    def sums(
        self, words: np.ndarray, starts: np.ndarray, lengths: np.ndarray, tags: np.ndarray
    ) -> np.ndarray:
        """[phrases, tags, (count, short, long)] of phrases in `words`, with each word XOR a tag."""
        refs = tree_kernels.locate(self.tree.arrays, words, starts, lengths, tags)
        sums = read(self.tally.data, refs.ravel(), self.frame_starts.used, self.clock)
        return sums.reshape(*refs.shape, 3)


@typed_once
@kernel(allocates=True)
def _take_in(tree: tuple, tally: np.ndarray, watch: tuple, frame: tuple, is_sparse: bool) -> tuple:
    """The frame's `Counts`, how many nodes are now watched, those that stopped, and what `survey` returns.

    On a small frame, each call from Python costs more than its work.
    """
    nodes, first_new, leaf_parent, frame_starts = tree
    (watched, n, is_watching), (first, stream, ratios, clock) = watch, frame
    rows, leaves = count_documents(nodes, leaf_parent[frame_starts[clock.now] :], first)
    inherit(tally, nodes, first_new, frame_starts[: clock.now + 1])
    n += update(tally, rows, clock, watched[n:])
    steady, stopped = check_watched(nodes, tally, watched[: n * is_watching], clock.exposure)
    surveyed = survey(tally, rows, leaves, stream, ratios, is_sparse)
    return (rows, leaves), steady if is_watching else n, stopped, surveyed
