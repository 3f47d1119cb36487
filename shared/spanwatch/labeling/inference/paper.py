"""The published estimator's emissions: a state's observed frequencies, mixed with the uniform."""

import numpy as np

from spanwatch.labeling.counts.table import TEMPLATE_MASK, Table, pack
from spanwatch.labeling.features.feature_templates import STATES
from spanwatch.labeling.inference.weights import Weights
from spanwatch.labeling.structure.graph import Graph, seated_states
from spanwatch.labeling.structure.topology import POSITIONS, paper_weight
from spanwatch.native.simd import aligned


def state_counts(table: Table, slots: np.ndarray, graph: Graph, numbers: np.ndarray) -> Weights:
    """Each word's counts by state of `graph`, in lane 0. `numbers` has its kinds' catalog numbers."""
    packed = pack(table, slots[table.rows["key"][slots] & TEMPLATE_MASK == STATES], False)
    kind, position = np.divmod(packed.column, POSITIONS)
    index = np.full(max(kind.max(initial=0), numbers.max()) + 2, -1)
    index[numbers] = np.arange(len(numbers))
    kept = (index[kind] >= 0) & (packed.counts[:, 0] > 0)
    kinds, word = graph.kinds[index[kind[kept]]], np.repeat(packed.parent, packed.size)[kept]
    order = np.argsort(word, kind="stable")
    key, size = np.unique(word, return_counts=True)
    state = np.minimum(kinds["chain"] + position[kept], kinds["last"])
    return Weights(
        key,
        size.astype(np.int32),
        state[order].astype(np.int32),
        packed.counts[kept][order].astype(np.float32),
    )


class Emissions:
    def __init__(self, counts: Weights, graph: Graph) -> None:
        self._states = seated_states(graph.kinds, graph.panels.heads)
        self._stay = graph.panels.stay
        self._counts, self._first = counts, np.r_[0, np.cumsum(counts.size)]
        visits = np.bincount(counts.column, counts.weight[:, 0], len(graph.stay))
        self._per_count = paper_weight(visits) / np.maximum(visits, 1)
        self._uniform = (1 - paper_weight(visits)) / max(len(counts.key), 1)

    def matrix(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log emissions, float32[known words + 1, seats], and each word's row. Row 0 is for unseen words."""
        counts, states = self._counts, len(self._uniform)
        at = np.searchsorted(counts.key, words)
        known = np.append(counts.key, np.uint64(0))[at] == words
        rows, symbols = np.unique(np.r_[-1, np.where(known, at, -1)], return_inverse=True)
        sizes = counts.size[rows[1:]]
        cells = np.repeat(self._first[rows[1:]] + sizes - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        places = np.repeat(np.arange(1, len(rows)), sizes) * states + counts.column[cells]
        seen = np.bincount(places, counts.weight[cells, 0], len(rows) * states).reshape(-1, states)
        by_state = np.log(seen * self._per_count + self._uniform).astype(np.float32)
        return aligned(by_state.take(self._states, axis=1) + self._stay), symbols[1:].astype(np.int32)
