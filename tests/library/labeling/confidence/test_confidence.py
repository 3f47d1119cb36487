"""Confidence features against plain counting, and its fit against plain logistic regression."""

from collections import Counter

import numpy as np
import pytest

from spanwatch import Span, TrainingRecord
from spanwatch.labeling.confidence.calibration import new_calibration, update_calibration
from spanwatch.labeling.confidence.features import CONFIDENCE_FEATURES, PATH_TOKEN, write_confidence_features
from spanwatch.labeling.confidence.word_counts import read_counts_from_snapshot, read_counts_from_table
from spanwatch.labeling.features.feature_templates import BLOCK, fill_keys
from spanwatch.labeling.structure.graph import OUTSIDE
from spanwatch.labeling.structure.roles import FIRST, LAST, MIDDLE, ONLY
from tests.library.labeling.examples import retractions, trained


def spans_with(weights, count, draws):
    features = np.c_[
        np.ones(count),
        draws.normal(2, 3, count),
        draws.exponential(0.7, count),
        draws.random((count, CONFIDENCE_FEATURES - 3)),
    ]
    return np.float32(features), np.float64(draws.random(count) < 1 / (1 + np.exp(-features @ weights)))


def logistic_regression(features, right):
    weights = np.zeros(CONFIDENCE_FEATURES)
    for _ in range(20):
        chances = 1 / (1 + np.exp(-features @ weights))
        weights += np.linalg.solve(
            features.T * chances * (1 - chances) @ features, features.T @ (right - chances)
        )
    return weights


@pytest.mark.parametrize("seed", range(5))
def test_the_fit_follows_the_latest_spans(seed):
    draws, fit = np.random.default_rng(seed), new_calibration()
    for _ in range(2):
        weights = draws.uniform(
            [-1, 0.2, -1, -1, -0.1, -1, -1, -0.3, -0.1, -0.1], [1, 1, 0.3, 0.3, 0.1, 1, 1, 0.7, 0.1, 0.1]
        )
        features, right = spans_with(weights, 20_000, draws)
        for own, outcome in zip(features, right, strict=True):
            update_calibration(fit, own, bool(outcome))
        ours, plain = (
            1 / (1 + np.exp(-features @ w)) for w in (fit[0], logistic_regression(features, right))
        )
        assert np.abs(ours - plain).mean() < 0.025


@pytest.mark.parametrize("right", [0.0, 1.0])
def test_a_long_run_of_one_outcome_leaves_a_fit_that_can_be_stored(right):
    fit = new_calibration()
    for _ in range(100_000):
        update_calibration(fit, np.float32([1, 12, 0, 0, 0, 0, 1, 9, 0, 12]), bool(right))
    assert np.abs(fit).max() < 10
    assert np.linalg.eigvalsh(fit[1:]).min() > 0


@pytest.mark.parametrize("has_new_context", [False, True])
def test_features_by_hand(has_new_context):
    path, features = np.zeros(4, PATH_TOKEN), np.empty((2, CONFIDENCE_FEATURES), np.float32)
    path["column"], path["posterior"] = OUTSIDE + np.array([0, 1, 1, 1]), [0.1, 0.9, 0.75, 1.0001]
    path["opening"], path["closing"] = [0, 0.9, 0, 1], [0, 0, 8 / 9, 1]
    path["word_count"], path["label_count"] = [5, 0, 4, 4], [not has_new_context, 0, 2, 4]
    path["role_count"] = [0, 0, 1, 4]
    write_confidence_features(path, np.int32([[1, 3, 0], [3, 4, 0]]), features)
    odds = np.log(3)
    expected = [
        [1, odds, np.log(2), 0.5, odds / 2, 0.5, 0.5, np.log(3 / 7) / 2, has_new_context * odds, np.log(4)],
        [1, 12, 0, 0, 0, 0, 0.9, np.log(9), has_new_context * 12, 12],
    ]
    np.testing.assert_allclose(features, expected, atol=1e-4)


def test_the_counters_and_a_snapshot_recall_how_each_word_was_taught():
    flat = TrainingRecord([*"abcab"], [Span(0, 3, "x"), Span(4, 5, "y")])
    nested = TrainingRecord([*"abc"], [Span(0, 3, "x"), Span(2, 3, "y")])
    gone = TrainingRecord([*"ad"], [Span(0, 2, "y")])
    model = trained([flat, flat, gone, nested, *retractions([gone])])
    plain = Counter({("a", 1, FIRST): 3, ("b", 1, MIDDLE): 2, ("c", 1, LAST): 2, ("a", 0, ONLY): 2})
    plain.update({("b", 2, ONLY): 2, ("b", 1, LAST): 1, ("c", 2, ONLY): 1})
    asked = [(word, label, role) for word in "abcde" for label in range(3) for role in range(4)]
    state = model._state
    keys = np.empty((len(state.extractor.features.templates), BLOCK), np.uint64)
    fill_keys(
        state.extractor.features.templates,
        state.extractor.tokenize([[word for word, *_ in asked]]),
        0,
        0,
        len(asked),
        keys,
    )
    for recall, source in [
        (read_counts_from_table, state.table),
        (read_counts_from_snapshot, model.snapshot()._compiled.word_counts),
    ]:
        path = np.zeros(len(asked), PATH_TOKEN)
        path["word"], path["role"] = (
            keys[state.extractor.features.word_template, : len(asked)],
            [a[2] for a in asked],
        )
        path["column"] = [OUTSIDE + label for _, label, _ in asked]
        recall(source, path)
        for key, token in zip(asked, path, strict=True):
            word_count, label_count, role_count = (
                sum(plain[k] for k in plain if k[:n] == key[:n]) for n in (1, 2, 3)
            )
            assert (token["label_count"], token["role_count"]) == (label_count, role_count)
            assert token["word_count"] == word_count or key[1] == 0
