"""The published estimator (Aggarwal and Yu): a hidden Markov model of words.

Each distribution is the observed frequencies mixed with the uniform one. After M observations, the
frequencies have weight 1 - 1 / sqrt(M).
"""

import math
from collections.abc import Callable

import numpy as np

from spanwatch.labeling.counts.backoff import FeatureScores
from spanwatch.labeling.counts.packing import pack
from spanwatch.labeling.counts.table import templates_of
from spanwatch.labeling.decoding.viterbi import Beam, Emissions
from spanwatch.labeling.estimators.estimator import Counters, Estimator, StoredRows
from spanwatch.labeling.features.feature_templates import TemplateSpecs
from spanwatch.labeling.features.keys import STATES, bias_key, child_key
from spanwatch.labeling.structure.graph import Graph, unpacked_states
from spanwatch.labeling.structure.topology import POSITIONS, DurationCounts
from spanwatch.native.jit import kernel
from spanwatch.native.simd import aligned
from spanwatch.text.tokens import Tokens


class PaperEstimator(Estimator):
    is_generative = True
    max_rebuild_interval = math.inf  # Each rebuild takes a whole snapshot.

    def transition_prior(self, counts: np.ndarray, possible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return possible.astype(np.float32), _observed_share(counts.sum(0))

    def leave_probabilities(self, counts: DurationCounts) -> np.ndarray:
        share = _observed_share(counts.visits)
        return share * counts.ends / np.maximum(counts.visits, 1) + (1 - share) / 2

    def default_templates(self) -> TemplateSpecs:
        return {"word": (0.0, 1.0)}

    def beam(self, graph: Graph, span_bonus: float) -> Beam:
        """The paper's search is exact, which this is for any graph of up to 256 kinds."""
        return Beam(np.inf, 256, span_bonus)

    def snapshot_rows(self, counters: Counters) -> FeatureScores:
        """A row for each word, whose columns are states of the graph. The first of its scores is a count."""
        table, numbers = counters.table, counters.kind_numbers
        rows = pack(table, counters.slots[templates_of(table, counters.slots) == STATES])
        kind, position = np.divmod(rows.column, POSITIONS)
        in_graph = np.full(max(kind.max(initial=0), numbers.max()) + 2, -1)
        in_graph[numbers] = np.arange(len(numbers))
        kept = (in_graph[kind] >= 0) & (rows.counts[:, 0] > 0)
        kinds = counters.graph.kinds[in_graph[kind[kept]]]
        state = np.minimum(kinds["first_state"] + position[kept], kinds["last_state"])
        word = np.repeat(rows.parent, rows.size)[kept]
        order = np.argsort(word, kind="stable")
        key, size = np.unique(word, return_counts=True)
        return FeatureScores(
            key,
            size.astype(np.int32),
            state[order].astype(np.int32),
            rows.counts[kept][order].astype(np.float32),
        )

    def load_rows(
        self, stored: StoredRows, graph: Graph
    ) -> tuple[FeatureScores, Callable[[Tokens], Emissions]]:
        counts = stored.read(len(graph.stay), max_size=1 << 24, low=0, high=1e18)
        known_words = counts._replace(size=np.zeros_like(counts.size), column=counts.column[:0])
        return known_words, _EmissionModel(counts, graph).emissions


class _EmissionModel:
    def __init__(self, counts: FeatureScores, graph: Graph) -> None:
        self._states = unpacked_states(graph.kinds, graph.packed.groups)
        self._stay = graph.packed.stay
        self._counts = counts
        self._first_cell = np.r_[0, np.cumsum(counts.size)]
        visits = np.bincount(counts.column, counts.scores[:, 0], len(graph.stay))
        self._per_count = _observed_share(visits) / np.maximum(visits, 1)
        self._uniform = (1 - _observed_share(visits)) / max(len(counts.key), 1)

    def emissions(self, tokens: Tokens) -> Emissions:
        """With a row for each known word of the batch, after row 0 for all unseen words."""
        counts, states = self._counts, len(self._uniform)
        keys = _word_keys(tokens.word)
        at = np.searchsorted(counts.key, keys)
        is_known = np.append(counts.key, np.uint64(0))[at] == keys
        words, rows = np.unique(np.r_[-1, np.where(is_known, at, -1)], return_inverse=True)
        sizes = counts.size[words[1:]]
        cells = np.repeat(self._first_cell[words[1:]] + sizes - np.cumsum(sizes), sizes) + np.arange(
            sizes.sum()
        )
        targets = np.repeat(np.arange(1, len(words)), sizes) * states + counts.column[cells]
        observed = np.bincount(targets, counts.scores[cells, 0], len(words) * states).reshape(-1, states)
        by_state = np.log(observed * self._per_count + self._uniform).astype(np.float32)
        return Emissions(aligned(by_state.take(self._states, axis=1) + self._stay), rows[1:].astype(np.int32))


def _observed_share(observations: np.ndarray) -> np.ndarray:
    return 1 - 1 / np.sqrt(np.maximum(observations, 1))


@kernel(allocates=True)
def _word_keys(words: np.ndarray) -> np.ndarray:
    """uint64[words]: each word hash's key under this estimator's one feature template. Costs O(words)."""
    keys = np.empty_like(words)
    for t in range(len(words)):
        keys[t] = child_key(bias_key(), 1, words[t])
    return keys
