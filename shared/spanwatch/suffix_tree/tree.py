"""A generalized suffix tree over words, and one that can also forget documents."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from spanwatch.native.growable import GrowableArray, nbytes_of
from spanwatch.native.jit import typed_once
from spanwatch.suffix_tree import tree_kernels as kernels
from spanwatch.suffix_tree.tree_kernels import (
    EDGE,
    EDGES,
    MAX_LOAD,
    NODE,
    NODES,
    ORIGIN_SHIFT,
    SIBLINGS,
    TOTALS,
    Documents,
    Tree,
)

_FEWEST_SLOTS, _GROWTH = 64, 1.6
_EDGES_PER_WORD = 1.3  # Usual in prose. The most is 2.
NO_TAGS = np.empty(0, np.uint64)
_NOT_WANTED = np.empty(0, np.int32)
_insert = typed_once(kernels.insert)


class SuffixTree:
    """Every n-gram of the documents added so far. With a directory, its arrays are files there.

    Its table of edges takes `initial_bytes` bytes at once, to skip the first rounds of growth.
    """

    def __init__(self, directory: Path | None = None, initial_bytes: int = 0) -> None:
        self.text = GrowableArray(np.uint64, directory)
        self.leaf_parent = GrowableArray(np.uint32, directory)
        self.nodes = GrowableArray(NODE, directory)
        self.nodes.size = 1
        self._edges = GrowableArray(EDGE, directory)
        self._edges.resize(max(initial_bytes // EDGE.itemsize, _FEWEST_SLOTS))
        self._siblings = GrowableArray(SIBLINGS, directory)
        self._totals = np.zeros(TOTALS, np.int64)
        self._totals[NODES] = 1
        self.storage = [self.text, self.leaf_parent, self.nodes, self._edges, self._siblings]

    @property
    def nbytes(self) -> int:
        return nbytes_of(self.storage)

    @property
    def arrays(self) -> Tree:
        """For kernels; valid until the next change."""
        return Tree(
            self.text.data,
            self.leaf_parent.data,
            self.nodes.data,
            self._edges.used,
            self._siblings.used,
            self._totals,
        )

    def add(self, word: np.ndarray, first: np.ndarray, tags: np.ndarray = NO_TAGS) -> int:
        """Add `Documents`. Returns where they start in `text`."""
        return self._add(Documents(word, first, tags), _NOT_WANTED)

    def match(self, word: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Add documents. For each position: the length of its longest match with any earlier position,
        and where those words were first seen, counting every position ever added.
        """
        attached = np.zeros(len(word), np.int32)
        self._add(Documents(word, first, NO_TAGS), attached)
        return self.nodes.data["depth"][attached], self._origins(attached)

    def _origins(self, nodes: np.ndarray) -> np.ndarray:
        return self.nodes.data["position"][nodes].astype(np.int64)

    def locate(self, phrase: np.ndarray) -> int:
        """The node (positive) or leaf (negative) whose edge this phrase ends on; 0 if it is absent."""
        return int(kernels.locate(self.arrays, phrase, np.uint64(0)))

    def _add(self, documents: Documents, attached: np.ndarray) -> int:
        (word, first, _), base, done = documents, self.text.size, 0
        self.text.resize(base + len(word))
        self.leaf_parent.resize(self.text.size)
        self.nodes.reserve(self.nodes.size + len(word))
        while (done := _insert(self.arrays, base, documents, done, attached)) < len(first) - 1:
            self._grow_edges(
                max(2 * (first[done + 1] - first[done]), _EDGES_PER_WORD * (len(word) - first[done]))
            )
        self.nodes.size = self._totals.item(NODES)
        return base

    def _grow_edges(self, more: float) -> None:
        before = self._edges.size
        self._edges.resize(int(max(_GROWTH * before, (self._totals[EDGES] + more) / MAX_LOAD + 1)))
        kernels.rehash_in_place(self._edges.used, before)


def edge_bytes(words: int) -> int:
    """The `initial_bytes` with which a tree of so much prose need not grow its table."""
    return int(words * _EDGES_PER_WORD / MAX_LOAD) * EDGE.itemsize


class RemovableTree(SuffixTree):
    """A suffix tree whose documents, numbered from 0 as they are added, can be removed in any order.

    Their nodes and edges are reused at once, and their room in `text` once half of it is unused.
    """

    def __init__(self, directory: Path | None = None) -> None:
        super().__init__(directory)
        self.bounds: dict[int, tuple[int, int]] = {}  # Of each document that it holds, oldest first.
        self.positions = 0  # That those documents take up.
        self._added = 0

    def _add(self, documents: Documents, attached: np.ndarray) -> int:
        word, first, _ = documents
        if self.text.size > 2 * self.positions:
            self._compact()
        self._siblings.resize(2 * max(self.text.size, self.nodes.size) + 2 * len(word))
        base = super()._add(documents, attached)
        self.bounds.update(enumerate(pairwise((first + base).tolist()), self._added))
        self._added += len(first) - 1
        self.positions += len(word)
        return base

    def _origins(self, nodes: np.ndarray) -> np.ndarray:
        return self._siblings.data["origin"][::2][nodes]

    def remove(self, document: int) -> None:
        start, end = self.bounds.pop(document)
        kernels.remove(self.arrays, start, end - 1)
        self.positions -= end - start

    def _compact(self) -> None:
        """Slide the remaining documents to the front of `text`, and renumber their leaves."""
        kept = np.zeros(self.text.size, bool)
        for start, end in self.bounds.values():
            kept[start:end] = True
        moved = np.cumsum(kept, dtype=np.int32) - kept
        self.bounds = {
            n: (int(moved[start]), int(moved[start]) + end - start) for n, (start, end) in self.bounds.items()
        }
        self._totals[ORIGIN_SHIFT] += self.text.size - self.positions

        siblings = self._siblings.used
        for array in (self.text.used, self.leaf_parent.used, siblings[1::2][: len(kept)]):
            array[: self.positions] = array[kept]
        for refs in (
            self._edges.used["child"],
            siblings["first_child"],
            siblings["next"],
            siblings["previous"],
        ):
            leaves = refs < 0
            refs[leaves] = ~moved.take(~refs[leaves], mode="clip")  # Unused entries hold stale refs.
        self.nodes.used["position"] = moved[self.nodes.used["position"]]
        self.text.size = self.leaf_parent.size = self.positions
