"""A suffix tree with the past of each of its n-grams."""

import copy
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spanwatch.events.baselines.averages import AVERAGES, check_watched, inherit, read, update
from spanwatch.events.baselines.volumes import Clock
from spanwatch.events.frames.frame import Terms
from spanwatch.events.statistics.significance import (
    CANDIDATE,
    SIGNIFICANT,
    Criteria,
    find_surges,
    ranked,
    select_candidates,
)
from spanwatch.native.growable import GrowableArray
from spanwatch.native.jit import kernel, typed_once
from spanwatch.suffix_tree.document_counts import LEAF, ROW, Counts, count_documents, most_rows
from spanwatch.suffix_tree.tree import SuffixTree
from spanwatch.suffix_tree.tree_kernels import Tree, locate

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
    """An index, once a frame's documents are in its tree. Arrays may go on past what is in use."""

    nodes: np.ndarray  # NODE
    first_new_node: int
    end_node: int
    leaf_parent: np.ndarray  # uint32; from the frame's first position on
    averages: np.ndarray  # AVERAGES[nodes]
    frame_starts: np.ndarray  # int64[frames]; each one's first position
    watched: np.ndarray  # int32[MAX_WATCHED], or empty if the index watches nothing
    watched_size: int
    is_whole_texts: bool


class _Room(NamedTuple):
    """For a frame's results. It is reused, since returning an array costs more than a small frame's work."""

    counts: Counts
    candidates: np.ndarray  # CANDIDATE[rows]
    surges: np.ndarray  # SIGNIFICANT[rows]
    stopped: np.ndarray  # SIGNIFICANT[MAX_WATCHED]


class _Update(NamedTuple):
    """How much of the `_Room` a frame has filled, and the rest of its `Selection`."""

    rows: int
    leaves: int
    candidates: int
    stopped: int
    watched: int
    excess_variance: float
    common_phrases: float


class _Past(NamedTuple):
    averages: np.ndarray  # As in `_Arrays`.
    frame_starts: np.ndarray
    clock: Clock


class PhraseIndex:
    """The attributes below describe the last frame."""

    clock: Clock
    ratios: np.ndarray  # Its rows of those in `Volumes`.
    dispersion: float  # As the frames before it showed.
    _update: _Update

    def __init__(self, kind: IndexKind, directory: Path | None, initial_bytes: int) -> None:
        self.kind = kind
        self.tree = SuffixTree(directory, initial_bytes)
        self.averages = GrowableArray(AVERAGES, directory)
        self.frame_starts = GrowableArray(np.int64, directory)
        self.watched = GrowableArray(np.int32)  # Steady nodes, which a frame visits even when it lacks them.
        self.watched.data = np.empty(MAX_WATCHED, np.int32)
        self.storage = [*self.tree.storage, self.averages, self.frame_starts, self.watched]
        self._excess_variance = self._common_phrases = 0.0  # Decayed sums of those in `Selection`.
        self._room = _new_room(0, 0)

    @property
    def counts(self) -> Counts:
        """Valid until the next frame."""
        rows, leaves = self._room.counts
        return Counts(rows[: self._update.rows], leaves[: self._update.leaves])

    @property
    def stopped(self) -> np.ndarray:
        """As `check_watched` gives them. Valid until the next frame."""
        return self._room.stopped[: self._update.stopped]

    def pooled_copy(self) -> "PhraseIndex":
        """The first stream's words are not changed by its tag, so its past is that of all streams."""
        self._room = _new_room(0, 0)
        pooled = copy.deepcopy(self)
        pooled.kind = IndexKind.POOLED
        pooled.watched.data, pooled.watched.size = np.empty(0, np.int32), 0
        return pooled

    def add_frame(
        self, terms: Terms, tags: np.ndarray, ratios: np.ndarray, clock: Clock, tests: np.ndarray
    ) -> None:
        """`tags` are as `SuffixTree.add` takes them. The frame's phrases are added to `tests`."""
        (word, first, stream), tree, nodes = terms, self.tree, self.tree.nodes
        first_new_node, base = nodes.size, tree.add(word, first, tags)
        self.frame_starts.append(base)
        rows, room = most_rows(nodes.size, len(word)), self._room
        if rows > len(room.candidates) or len(word) > len(room.counts.leaves):
            self._room = room = _new_room(2 * rows, 2 * len(word))
        arrays = _Arrays(
            nodes.data,
            first_new_node,
            nodes.size,
            tree.leaf_parent.data[base:],
            self.averages.resize(nodes.size),
            self.frame_starts.used,
            self.watched.data,
            self.watched.size,
            self.kind is IndexKind.WHOLE_TEXTS,
        )
        self._update = new = _update_baselines(arrays, first, stream, ratios, clock, room, tests)
        self.ratios, self.clock, self.watched.size = ratios, clock, new.watched
        dispersion = self._excess_variance / (self._common_phrases + _PRIOR_PHRASES)
        self.dispersion = min(dispersion, MAX_DISPERSION) if dispersion > 0 else 0.0
        decay, _ = clock.decay.item(1)
        self._excess_variance = self._excess_variance * decay + new.excess_variance
        self._common_phrases = self._common_phrases * decay + new.common_phrases

    def surges(self, criteria: Criteria) -> np.ndarray:
        """SIGNIFICANT, the most significant first."""
        counts, candidates, found, _ = self._room
        if not (size := self._update.candidates):
            return _NOTHING
        size = _find_surges(self.tree.nodes.data, counts, candidates[:size], self.ratios, criteria, found)
        return ranked(found[:size]) if size else _NOTHING

    def sums(
        self, words: np.ndarray, starts: np.ndarray, lengths: np.ndarray, tags: np.ndarray
    ) -> np.ndarray:
        """float64[phrases, tags, 3]: COUNT, SHORT and LONG of phrases in `words`, each word XOR a tag."""
        sums = np.zeros((len(starts), len(tags), 3))
        past = _Past(self.averages.data, self.frame_starts.used, self.clock)
        _read_sums(self.tree.arrays, past, words, starts, lengths, tags, sums)
        return sums


def _new_room(rows: int, leaves: int) -> _Room:
    """Only the part that gets filled takes memory."""
    counts = Counts(np.empty(rows, ROW), np.empty(leaves, LEAF))
    surges, stopped = np.empty(rows, SIGNIFICANT), np.empty(MAX_WATCHED if rows else 0, SIGNIFICANT)
    return _Room(counts, np.empty(rows, CANDIDATE), surges, stopped)


@typed_once
@kernel(allocates=True)
def _update_baselines(
    index: _Arrays,
    first: np.ndarray,
    stream: np.ndarray,
    ratios: np.ndarray,
    clock: Clock,
    room: _Room,
    tests: np.ndarray,
) -> _Update:
    """Count a frame's phrases, add them to the averages, and select those to test.

    `first` and `stream` are as in `Terms`. It takes time linear in the nodes that the frame touches and those
    that are watched. It is one kernel because on a small frame a call from Python costs more than its work.
    """
    nodes, averages = index.nodes[: index.end_node], index.averages
    counts = count_documents(nodes, index.leaf_parent, first, room.counts)
    inherit(averages, nodes, index.first_new_node, index.frame_starts)
    size = index.watched_size + update(averages, counts.rows, clock, index.watched[index.watched_size :])
    steady, stopped = check_watched(nodes, averages, index.watched[:size], clock, room.stopped)
    candidates, excess_variance, common = select_candidates(
        averages, counts, stream, ratios, index.is_whole_texts, room.candidates, tests
    )
    return _Update(len(counts.rows), len(counts.leaves), candidates, stopped, steady, excess_variance, common)


@typed_once
@kernel()
def _read_sums(
    tree: Tree,
    past: _Past,
    words: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    tags: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill the zeroed result of `PhraseIndex.sums`. Each word costs one lookup for each tag."""
    for phrase in range(len(starts)):
        for column in range(len(tags)):
            ref = locate(tree, words[starts[phrase] : starts[phrase] + lengths[phrase]], tags[column])
            if ref != 0:
                read(past.averages, ref, past.frame_starts, past.clock, sums[phrase, column])
