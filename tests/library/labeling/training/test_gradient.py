"""The learning step against finite differences of a plainly computed loss."""

import math
import random

import numpy as np
import pytest

from spanwatch import Span, TrainingRecord
from spanwatch.labeling.counts.backoff import new_scorer, score_tokens
from spanwatch.labeling.counts.counting import GOLD_TAG, TrainingBatch, fill_gold_tags
from spanwatch.labeling.counts.table import FeatureBlock, find_rows, with_room
from spanwatch.labeling.decoding.forward_backward import (
    forward_backward,
    new_forward_backward,
    transitions_of,
)
from spanwatch.labeling.decoding.viterbi import NO_EMISSIONS, Beam, advance, new_search
from spanwatch.labeling.features.feature_templates import fill_keys
from spanwatch.labeling.structure.graph import NESTINGS
from spanwatch.labeling.structure.roles import MIDDLE
from spanwatch.labeling.structure.topology import columns_of, estimate_graph
from spanwatch.labeling.training.gradient import (
    Decoded,
    accumulate_gradient,
    apply_margin,
    new_gradient,
    start_gradient,
    update_corrections,
    update_template_weights,
)
from tests.library.labeling.examples import trained
from tests.library.labeling.graphs import Case, random_spans

EXACT = Beam(np.inf, 1000, 0.0)


class Step:
    """One new record, and a model that has learned noise, so that it doubts every token."""

    def __init__(self, seed):
        rng = random.Random(seed)

        def record(size):
            spans = random_spans(rng, 0, size, "x", depth=1)
            return TrainingRecord(rng.choices("abc", k=size), [Span(*span) for span in spans])

        self.state = state = trained([record(rng.randint(1, 6)) for _ in range(200)])._state
        state.table = with_room(state.table, 1000, 10_000)
        self.templates, self.size = state.extractor.features.templates, 4
        new = record(self.size)
        tokens = state.extractor.tokenize([new.string])
        alignment, segments = state.catalog.cut([new], tokens)
        batch = TrainingBatch(
            tokens, alignment.spans, segments, columns_of(state.catalog.kinds), np.int8([1])
        )
        self.gold = np.empty(self.size, GOLD_TAG)
        fill_gold_tags(batch, 0, self.gold)
        self.graph, _ = estimate_graph(state.catalog.kinds, state.topology(), state.estimator)
        shape = len(self.templates), self.size
        self.block = FeatureBlock(0, self.size, np.empty(shape, np.uint64), np.empty(shape, np.uint32))
        fill_keys(self.templates, tokens, 0, 0, self.size, self.block.keys)

    def scores(self, weights):
        scores = np.empty((self.size, self.state.columns, 4), np.float32)
        find_rows(self.state.table, self.block)
        score_tokens(
            self.state.table, new_scorer(self.templates, weights, self.state.columns), self.block, scores
        )
        return scores

    def likelihood(self, weights):
        """The gold path's score less the log of the sum over all paths, both with the margin.

        The gold path's transitions are left out, since no weight changes them.
        """
        scores, gold_score = self.scores(weights).astype(float), 0.0
        for t, tag in enumerate(self.gold):
            scores[t, tag["label"], tag["role"]] -= 0.4 if tag["role"] == MIDDLE else 2.0
            gold_score += scores[t, tag["label"], tag["role"]]
        case = Case(self.graph, list(self.graph.kinds), scores, np.empty((0, 0)), None)
        alpha = np.exp(case.start())
        for t in range(self.size):
            alpha = np.einsum("s,srt->t", alpha[:-1], np.exp(case.steps(t)))
        return gold_score - math.log(alpha[-1])

    def gradient(self):
        weights, transitions = self.state.weights, transitions_of(self.graph)
        search = new_search(self.graph, self.size, EXACT, True)
        advance(self.graph, search, EXACT, 0, self.scores(weights.current), NO_EMISSIONS)
        work = new_forward_backward(transitions, search)
        decoded, gradient = (
            Decoded(self.graph, search, work.posterior, self.gold),
            new_gradient(weights, self.state.columns),
        )
        assert apply_margin(decoded, self.size)
        start_gradient(gradient, 2.0)
        forward_backward(self.graph, transitions, search, work, self.size, NO_EMISSIONS)
        scorer = new_scorer(self.templates, weights.current, self.state.columns)
        accumulate_gradient(self.state.table, scorer, self.block, decoded, gradient)
        return decoded, gradient


def test_the_gradient_of_the_template_weights_equals_finite_differences():
    compared = 0
    for seed in range(12):
        step = Step(seed)
        _, gradient = step.gradient()
        if gradient.errors[0]["active_columns"] < step.size * (step.state.columns - NESTINGS):
            continue  # The step has left out a column that was nearly right, so it is not the exact gradient.
        weights, draws = step.state.weights.current, np.random.default_rng(seed)
        for _ in range(5):
            direction = draws.normal(size=weights.shape).astype(np.float32)
            direction[:, :, 0] = 0  # A flat model has no nesting to learn.
            rise = step.likelihood(weights + 1e-3 * direction) - step.likelihood(weights - 1e-3 * direction)
            expected = (gradient.by_template_weight * direction).sum()
            assert rise / 2e-3 == pytest.approx(expected, rel=0.01, abs=0.02)
            compared += abs(expected) > 1
    assert compared >= 10


@pytest.mark.parametrize("seed", range(5))
def test_each_update_raises_the_likelihood_of_its_record(seed):
    step = Step(seed)
    weights = step.state.weights
    before = step.likelihood(weights.current)
    update_template_weights(weights, step.gradient()[1], False, 1.0)
    between = step.likelihood(weights.current)
    update_corrections(step.state.table, step.templates, step.block, *step.gradient(), 1.0)
    assert before < between < step.likelihood(weights.current)
