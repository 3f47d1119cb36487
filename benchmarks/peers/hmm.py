"""The decoder's graph as an ordinary hidden Markov model, for hmmlearn."""

import numpy as np
from hmmlearn.base import BaseHMM

from spanwatch.labeling.structure.graph import Graph, packed_states


class DenseHmm(BaseHMM):
    """hmmlearn's models never end, so the chance of ending is folded into a string's last emission."""

    def __init__(self, graph: Graph, emission: np.ndarray) -> None:
        states, kinds = np.arange(len(graph.stay)), len(graph.kinds)
        super().__init__(n_components=len(states))
        chains, lasts = graph.kinds["first_state"], graph.kinds["last_state"]
        by_chain = np.argsort(chains)
        kind_of = by_chain[np.searchsorted(chains[by_chain], states, side="right") - 1]
        emission = emission[:, packed_states(graph)] - graph.stay
        follow = graph.transitions.astype(float)
        self._start = np.full(len(states), -np.inf)
        self._start[chains] = follow[kinds, :kinds]
        self._step = np.full((len(states), len(states)), -np.inf)
        self._step[:, chains] = graph.leave[:, None] + follow[kind_of, :kinds]
        self._step[states, np.minimum(states + 1, lasts[kind_of])] = graph.stay
        self._emission = np.vstack([emission, emission + graph.leave + follow[kind_of, kinds]])
        self.startprob_, self.transmat_ = np.exp(self._start), np.exp(self._step)

    def paths(self, symbols: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Each token's state. String i owns `symbols[first[i]:first[i + 1]]`."""
        return self.decode(self._rows(symbols, first)[:, None], np.diff(first))[1]

    def log_probabilities(self, symbols: np.ndarray, first: np.ndarray, path: np.ndarray) -> np.ndarray:
        arriving = self._step[np.roll(path, 1), path]
        arriving[first[:-1]] = self._start[path[first[:-1]]]
        return np.add.reduceat(arriving + self._emission[self._rows(symbols, first), path], first[:-1])

    def _rows(self, symbols: np.ndarray, first: np.ndarray) -> np.ndarray:
        rows = symbols.copy()
        rows[first[1:] - 1] += len(self._emission) // 2
        return rows

    def _compute_log_likelihood(self, rows: np.ndarray) -> np.ndarray:
        return self._emission[rows[:, 0]]

    def _check(self) -> None:
        """A state's transitions add up to less than 1, by its chance of ending."""
