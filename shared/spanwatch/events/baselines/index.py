"""A suffix tree with the past of each of its n-grams."""

from pathlib import Path

import numpy as np

from spanwatch.events.baselines.averages import TALLY, Clock, check_watched, inherit, read, update
from spanwatch.events.statistics.significance import FOUND, MAX_DISPERSION, find_surges, new_sizes, survey
from spanwatch.native.growable import Column
from spanwatch.native.jit import kernel, typed_once
from spanwatch.suffix_tree import tree_kernels
from spanwatch.suffix_tree.document_counts import Counts, count_documents
from spanwatch.suffix_tree.tree import SuffixTree

MAX_WATCHED = 1 << 16
_PRIOR_SWINGS = 100  # Imagined measurements of no swing, so that a few real ones decide little.
_NOTHING = np.empty(0, FOUND)
_find_surges = typed_once(find_surges)


class PhraseIndex:
    """The attributes below describe the last frame."""

    counts: Counts
    clock: Clock
    ratios: np.ndarray  # float64[streams, 3]; see `_add_volumes`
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
        self.strata_sizes = new_sizes()
        self._swings = np.zeros(2)  # The decayed sum of those measured, and their decayed number.
        self.columns = [*self.tree.columns, self.tally, self.frame_starts, self.watched]

    def add_frame(
        self, word: np.ndarray, first: np.ndarray, stream: np.ndarray, ratios: np.ndarray, clock: Clock
    ) -> None:
        tree, first_new, watched = self.tree, self.tree.nodes.size, self.watched
        base, self.ratios, self.clock = tree.add(word, first), ratios, clock
        self.counts, self._tested, self.stopped, watched.size, self.dispersion = _take_in(
            (tree.nodes.data, first_new, tree.nodes.size, tree.leaf_parent.data, base),
            (self.tally.resize(tree.nodes.size), self.frame_starts.resize(clock.now + 1)),
            (watched.data, watched.size, self.is_watching),
            (first, stream, ratios, clock),
            (self.strata_sizes, self._swings, self._is_sparse),
        )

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
def _take_in(tree: tuple, past: tuple, watch: tuple, frame: tuple, census: tuple) -> tuple:
    """All that follows a frame's insertion. On a small one, each call from Python costs more than its work.

    Returns its `Counts`, what `survey` would test, the nodes that stopped, how many are watched, and the
    dispersion before it.
    """
    (nodes, first_new, size, leaf_parent, base), (tally, frame_starts) = tree, past
    (watched, n, is_watching), (first, stream, ratios, clock) = watch, frame
    sizes, swings, is_sparse = census
    frame_starts[clock.now] = base
    rows, leaves = count_documents(nodes[:size], leaf_parent[base:], first)
    inherit(tally, nodes[:size], first_new, frame_starts[: clock.now + 1])
    n += update(tally, rows, clock, watched[n:])
    steady, stopped = check_watched(nodes, tally, watched[: n * is_watching], clock.exposure)
    tested, swung, measured = survey(tally, rows, leaves, stream, ratios, is_sparse, sizes)
    dispersion = min(max(swings[0] / (swings[1] + _PRIOR_SWINGS), 0.0), MAX_DISPERSION)
    fade = clock.fades[1].long
    swings[0], swings[1] = swings[0] * fade + swung, swings[1] * fade + measured
    return (rows, leaves), tested, stopped, steady if is_watching else n, dispersion
