"""A suffix tree with the past of each of its n-grams."""

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spanwatch.events.baselines.averages import AVERAGES, check_watched, inherit, read, update
from spanwatch.events.baselines.volumes import Clock
from spanwatch.events.frames.frame import Terms
from spanwatch.events.statistics.significance import (
    SIGNIFICANT,
    Criteria,
    Selection,
    find_surges,
    ranked,
    select_candidates,
)
from spanwatch.native.growable import GrowableArray
from spanwatch.native.jit import kernel, typed_once
from spanwatch.suffix_tree import tree_kernels
from spanwatch.suffix_tree.document_counts import Counts, count_documents
from spanwatch.suffix_tree.tree import SuffixTree

MAX_WATCHED = 1 << 16
MAX_DISPERSION = 0.1  # However wild a stream is, a phrase that comes ten times as often must stand out.
_PRIOR_PHRASES = 100  # Imagined phrases with no excess variance, so that a few real ones decide little.
_NOTHING = np.empty(0, SIGNIFICANT)
_find_surges = typed_once(find_surges)


class IndexKind(Enum):
    BY_STREAM = auto()  # Phrases, with each stream's kept apart.
    POOLED = auto()  # Phrases of all streams together.
    WHOLE_TEXTS = auto()  # Each copy of a text is one word, and streams are kept apart.


class _Arrays(NamedTuple):
    """An index, once a frame's documents are in its tree."""

    nodes: np.ndarray  # NODE; those in use
    first_new_node: int
    leaf_parent: np.ndarray  # uint32; from the frame's first position on
    averages: np.ndarray  # AVERAGES[nodes]
    frame_starts: np.ndarray  # int64[frames]; each one's first position
    watched: np.ndarray  # int32[MAX_WATCHED], or empty if the index watches nothing
    watched_size: int


class _Update(NamedTuple):
    counts: Counts
    selection: Selection
    watched_size: int
    stopped: np.ndarray


class PhraseIndex:
    """The attributes below describe the last frame."""

    counts: Counts
    selection: Selection
    clock: Clock
    ratios: np.ndarray  # Its rows of those in `Volumes`.
    dispersion: float  # As the frames before it showed.
    stopped: np.ndarray  # See `Watched`.

    def __init__(self, kind: IndexKind, directory: Path | None, initial_bytes: int) -> None:
        self.kind = kind
        self.tree = SuffixTree(directory, initial_bytes)
        self.averages = GrowableArray(AVERAGES, directory)
        self.frame_starts = GrowableArray(np.int64, directory)
        self.watched = GrowableArray(np.int32)  # Steady nodes, which a frame visits even when it lacks them.
        self.watched.data = np.empty(MAX_WATCHED, np.int32)
        self.storage = [*self.tree.storage, self.averages, self.frame_starts, self.watched]
        self._excess_variance = self._common_phrases = 0.0  # Decayed sums of those in `Selection`.

    def stop_watching(self) -> None:
        self.watched.data, self.watched.size = np.empty(0, np.int32), 0

    def add_frame(self, terms: Terms, ratios: np.ndarray, clock: Clock) -> None:
        tree, first_new_node = self.tree, self.tree.nodes.size
        base = tree.add(terms.word, terms.first)
        self.frame_starts.append(base)
        arrays = _Arrays(
            tree.nodes.used,
            first_new_node,
            tree.leaf_parent.data[base:],
            self.averages.resize(tree.nodes.size),
            self.frame_starts.used,
            self.watched.data,
            self.watched.size,
        )
        self.ratios, self.clock = ratios, clock
        self.counts, self.selection, self.watched.size, self.stopped = _update_baselines(
            arrays, terms, ratios, clock, self.kind is IndexKind.WHOLE_TEXTS
        )
        dispersion = self._excess_variance / (self._common_phrases + _PRIOR_PHRASES)
        self.dispersion = min(max(dispersion, 0.0), MAX_DISPERSION)
        decay, _ = clock.decay.item(1)
        self._excess_variance = self._excess_variance * decay + self.selection.excess_variance
        self._common_phrases = self._common_phrases * decay + self.selection.common_phrases

    def surges(self, criteria: Criteria) -> np.ndarray:
        """SIGNIFICANT, the most significant first."""
        if not len(candidates := self.selection.candidates):
            return _NOTHING
        return ranked(_find_surges(self.tree.nodes.data, self.counts, candidates, self.ratios, criteria))

    def sums(
        self, words: np.ndarray, starts: np.ndarray, lengths: np.ndarray, tags: np.ndarray
    ) -> np.ndarray:
        """float64[phrases, tags, 3]: COUNT, SHORT and LONG of phrases in `words`, each word XOR a tag."""
        refs = tree_kernels.locate(self.tree.arrays, words, starts, lengths, tags)
        sums = read(self.averages.data, refs.ravel(), self.frame_starts.used, self.clock)
        return sums.reshape(*refs.shape, 3)


@typed_once
@kernel(allocates=True)
def _update_baselines(
    index: _Arrays, terms: Terms, ratios: np.ndarray, clock: Clock, is_whole_texts: bool
) -> _Update:
    """Count a frame's phrases, add them to the averages, and select those to test.

    It takes time linear in the nodes that the frame touches and those that are watched. It is one kernel
    because on a small frame each call from Python costs more than its work.
    """
    counts = count_documents(index.nodes, index.leaf_parent, terms.first)
    inherit(index.averages, index.nodes, index.first_new_node, index.frame_starts)
    size = index.watched_size + update(
        index.averages, counts.rows, clock, index.watched[index.watched_size :]
    )
    watched = check_watched(index.nodes, index.averages, index.watched[:size], clock)
    selection = select_candidates(index.averages, counts, terms.stream, ratios, is_whole_texts)
    return _Update(counts, selection, watched.steady, watched.stopped)
