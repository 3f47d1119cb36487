"""The vector term's share of the gradient step in training/gradient.py."""

from typing import NamedTuple

import numpy as np

from spanwatch.knowledge.table import VECTOR_ONE
from spanwatch.labeling.inference.vectors.scoring import ProductCache, VectorTerm, add_vector_scores
from spanwatch.labeling.training.gradient import Decoded, Gradient, token_gradient
from spanwatch.native.jit import kernel
from spanwatch.native.simd import load4, load16, multiply_add, no_unrolling, reduce_sum, store4, store16

_RATE = 0.02
_INITIAL_SQUARES = 10.0
_FULL_STEP_ERRORS = 6.0  # A record with more wrong tokens shares out its step, as for corrections.
_AVERAGED_RECORDS = 2_000


class VectorLearner(NamedTuple):
    term: VectorTerm  # With the current weights, from column 0.
    average: np.ndarray  # Shaped as the weights; a moving average, which snapshots use.
    squares: np.ndarray  # float32[width, dimensions]; AdaGrad's sums
    scratch: ProductCache


@kernel(inline=True)
def add_current_vector_scores(learner: VectorLearner, attributes: np.ndarray, scores: np.ndarray) -> None:
    """`add_vector_scores`, with weights that may have changed since the last call."""
    learner.scratch.entries[0] = 0
    add_vector_scores(learner.term, learner.scratch, attributes, scores)


@kernel()
def update_vector_weights(
    learner: VectorLearner, attributes: np.ndarray, decoded: Decoded, gradient: Gradient, step_share: float
) -> None:
    """Take an AdaGrad step for a whole record, whose tokens have `attributes`, once its errors are known.

    The weights must be as wide as the graph's columns. Costs O(entries + active columns * dimensions).
    """
    no_unrolling()
    vectors, weights = learner.term.vectors, learner.term.weights
    if len(weights) == 0:
        return
    damping = np.float32(step_share * min(1.0, _FULL_STEP_ERRORS / max(gradient.errors[0].wrong_tokens, 1.0)))
    for t in range(len(attributes)):
        entry = attributes[t, vectors.attribute]
        if entry == 0:
            continue
        vector = vectors.table[entry - 1]
        for c in gradient.active_columns[: token_gradient(decoded, t, gradient)]:
            g, squares = load4(gradient.by_column, c), learner.squares[c]
            g_squared = reduce_sum(g * g) * damping
            full_step = (g + reduce_sum(g)) * (damping * np.float32(_RATE / VECTOR_ONE))
            for d in range(len(vector)):
                x, at = np.float32(vector[d]) * np.float32(1 / VECTOR_ONE), d * weights.shape[1] + c
                squares[d] += g_squared * x * x
                share = x / np.sqrt(squares[d] + np.float32(_INITIAL_SQUARES))
                store4(weights, at, multiply_add(full_step, share, load4(weights, at)))


@kernel()
def average_vector_weights(learner: VectorLearner, records_learned: int) -> None:
    """As `average_template_weights`, in O(weights)."""
    share = np.float32(max(1 / _AVERAGED_RECORDS, 8 / (records_learned + 8)))
    for v in range(learner.average.size >> 4):
        average = load16(learner.average, v)
        store16(learner.average, v, average + (load16(learner.term.weights, v) - average) * share)
