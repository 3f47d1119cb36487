"""The signs of confidence against plain counting, and its fit against plain logistic regression."""

from collections import Counter

import numpy as np
import pytest

from spanwatch import Span, TrainingRecord
from spanwatch.labeling.confidence.calibration import new_fit, observe
from spanwatch.labeling.confidence.features import SIGNS, WITNESS, write_signs
from spanwatch.labeling.confidence.word_counts import recall_from_counters, recall_from_snapshot
from spanwatch.labeling.features.feature_templates import BLOCK, fill_keys
from spanwatch.labeling.structure.topology import OUTSIDE
from spanwatch.native.simd import FIRST, LAST, MIDDLE, ONLY
from spanwatch.text.tokens import tokenize
from tests.library.labeling.examples import retractions, trained


def spans_with(weights, count, draws):
    signs = np.c_[
        np.ones(count),
        draws.normal(2, 3, count),
        draws.exponential(0.7, count),
        draws.random((count, SIGNS - 3)),
    ]
    return np.float32(signs), np.float64(draws.random(count) < 1 / (1 + np.exp(-signs @ weights)))


def logistic_regression(signs, right):
    weights = np.zeros(SIGNS)
    for _ in range(20):
        chances = 1 / (1 + np.exp(-signs @ weights))
        weights += np.linalg.solve(signs.T * chances * (1 - chances) @ signs, signs.T @ (right - chances))
    return weights


@pytest.mark.parametrize("seed", range(5))
def test_the_fit_follows_the_latest_spans(seed):
    draws, fit = np.random.default_rng(seed), new_fit()
    for _ in range(2):
        weights = draws.uniform(
            [-1, 0.2, -1, -1, -0.1, -1, -1, -0.3, -0.1, -0.1], [1, 1, 0.3, 0.3, 0.1, 1, 1, 0.7, 0.1, 0.1]
        )
        signs, right = spans_with(weights, 20_000, draws)
        for own, outcome in zip(signs, right, strict=True):
            observe(fit, own, outcome, 1.0)
        ours, plain = (1 / (1 + np.exp(-signs @ w)) for w in (fit[0], logistic_regression(signs, right)))
        assert np.abs(ours - plain).mean() < 0.025


@pytest.mark.parametrize("right", [0.0, 1.0])
def test_a_long_run_of_one_outcome_leaves_a_fit_that_can_be_stored(right):
    fit = new_fit()
    for _ in range(100_000):
        observe(fit, np.float32([1, 12, 0, 0, 0, 0, 1, 9, 0, 12]), right, 1.0)
    assert np.abs(fit).max() < 10
    assert np.linalg.eigvalsh(fit[1:]).min() > 0


@pytest.mark.parametrize("is_strange", [False, True])
def test_signs_by_hand(is_strange):
    witnesses, signs = np.zeros(4, WITNESS), np.empty((2, SIGNS), np.float32)
    witnesses["column"], witnesses["posterior"] = OUTSIDE + np.array([0, 1, 1, 1]), [0.1, 0.9, 0.75, 1.0001]
    witnesses["opening"], witnesses["closing"] = [0, 0.9, 0, 1], [0, 0, 8 / 9, 1]
    witnesses["in_all"], witnesses["in_column"] = [5, 0, 4, 4], [not is_strange, 0, 2, 4]
    witnesses["in_lane"] = [0, 0, 1, 4]
    write_signs(witnesses, np.int32([[1, 3, 0], [3, 4, 0]]), signs)
    odds = np.log(3)
    expected = [
        [1, odds, np.log(2), 0.5, odds / 2, 0.5, 0.5, np.log(3 / 7) / 2, is_strange * odds, np.log(4)],
        [1, 12, 0, 0, 0, 0, 0.9, np.log(9), is_strange * 12, 12],
    ]
    np.testing.assert_allclose(signs, expected, atol=1e-4)


def test_the_counters_and_a_snapshot_recall_how_each_word_was_taught():
    flat = TrainingRecord([*"abcab"], [Span(0, 3, "x"), Span(4, 5, "y")])
    nested = TrainingRecord([*"abc"], [Span(0, 3, "x"), Span(2, 3, "y")])
    gone = TrainingRecord([*"ad"], [Span(0, 2, "y")])
    model = trained([flat, flat, gone, nested, *retractions([gone])])
    plain = Counter({("a", 1, FIRST): 3, ("b", 1, MIDDLE): 2, ("c", 1, LAST): 2, ("a", 0, ONLY): 2})
    plain.update({("b", 2, ONLY): 2, ("b", 1, LAST): 1, ("c", 2, ONLY): 1})
    asked = [(word, label, lane) for word in "abcde" for label in range(3) for lane in range(4)]
    generation = model._generations[0]
    keys = np.empty((len(generation.contexts.templates), BLOCK), np.uint64)
    fill_keys(generation.contexts.templates, tokenize([[word for word, *_ in asked]]), 0, 0, len(asked), keys)
    for recall, source in [
        (recall_from_counters, generation.table),
        (recall_from_snapshot, model.snapshot()._marker.taught),
    ]:
        witnesses = np.zeros(len(asked), WITNESS)
        witnesses["word"], witnesses["lane"] = (
            keys[generation.contexts.word, : len(asked)],
            [a[2] for a in asked],
        )
        witnesses["column"] = [OUTSIDE + label for _, label, _ in asked]
        recall(source, witnesses)
        for key, witness in zip(asked, witnesses, strict=True):
            in_all, in_column, in_lane = (sum(plain[k] for k in plain if k[:n] == key[:n]) for n in (1, 2, 3))
            assert (witness["in_column"], witness["in_lane"]) == (in_column, in_lane)
            assert witness["in_all"] == in_all or key[1] == 0
