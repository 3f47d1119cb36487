"""The fit of confidence, against plain logistic regression."""

import numpy as np
import pytest

from spanwatch.labeling.confidence import SIGNS, WITNESS, new_fit, observe, write_signs


def spans_with(weights, count, draws):
    signs = np.c_[
        np.ones(count), draws.normal(2, 3, count), draws.exponential(0.7, count), draws.random((count, 3))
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
        signs, right = spans_with(
            draws.uniform([-1, 0.2, -1, -1, -0.1, -1], [1, 1, 0.3, 0.3, 0.1, 1]), 20_000, draws
        )
        for own, outcome in zip(signs, right, strict=True):
            observe(fit, own, outcome, 1.0)
        ours, plain = (1 / (1 + np.exp(-signs @ w)) for w in (fit[0], logistic_regression(signs, right)))
        assert np.abs(ours - plain).mean() < 0.025


@pytest.mark.parametrize("right", [0.0, 1.0])
def test_a_long_run_of_one_outcome_leaves_a_fit_that_can_be_stored(right):
    fit = new_fit()
    for _ in range(100_000):
        observe(fit, np.float32([1, 12, 0, 0, 0, 0]), right, 1.0)
    assert np.abs(fit).max() < 10
    assert np.linalg.eigvalsh(fit[1:]).min() > 0


def test_signs_by_hand():
    witnesses, signs = np.zeros(4, WITNESS), np.empty((2, SIGNS), np.float32)
    witnesses["posterior"], witnesses["is_new"] = [0.1, 0.9, 0.75, 1.0001], [True, True, False, False]
    write_signs(witnesses, np.int32([[1, 3, 0], [3, 4, 0]]), signs)
    np.testing.assert_allclose(
        signs, [[1, np.log(3), np.log(2), 0.5, np.log(3) / 2, 0], [1, 12, 0, 0, 0, 0]], atol=1e-4
    )
