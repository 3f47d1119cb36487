"""The chance that a span is right: a logistic model over its signs, fitted as training goes on."""

import numpy as np

from spanwatch.labeling.confidence.features import SIGNS
from spanwatch.native.jit import kernel

_FIRST_WEIGHTS = (-0.1, 0.35, -0.2, -0.4, 0.1, 0.2, 0.3, 0.2, -0.03, 0.05)
_FIRST_VARIANCES = (0.15, 0.01, 0.025, 0.1, 0.005, 0.1, 0.15, 0.015, 0.0025, 0.0025)
_DRIFT = 6e-6  # Of the first variances, for each span. It makes the fit forget over a few thousand.


def new_fit() -> np.ndarray:
    """float64[1 + SIGNS, SIGNS]: the weights of the signs, and then their covariance."""
    return np.vstack([_FIRST_WEIGHTS, np.diag(_FIRST_VARIANCES)])


@kernel(inline=True)
def chance(weights: np.ndarray, signs: np.ndarray) -> float:
    return 1 / (1 + np.exp(-_dot(weights, signs)))


@kernel(allocates=True)
def observe(fit: np.ndarray, signs: np.ndarray, right: float, spans: float) -> None:
    """Refit to so many spans with these signs, of which this share was right: an extended Kalman step."""
    expected, rows, pull = chance(fit[0], signs), fit[1:], np.empty(SIGNS)
    for i in range(SIGNS):
        pull[i] = _dot(rows[i], signs)
    information = spans * max(expected * (1 - expected), 0.01)  # The floor bounds the step after a surprise.
    damping = 1 / (1 + information * abs(_dot(pull, signs)))
    for i in range(SIGNS):
        fit[0, i] += pull[i] * damping * spans * (right - expected)
        for j in range(SIGNS):
            rows[i, j] -= pull[i] * pull[j] * information * damping
        rows[i, i] += _DRIFT * spans * _FIRST_VARIANCES[i] * (rows[i, i] < _FIRST_VARIANCES[i])


@kernel(inline=True)
def _dot(weights: np.ndarray, signs: np.ndarray) -> float:
    dot = 0.0
    for i in range(SIGNS):
        dot += weights[i] * signs[i]
    return dot
