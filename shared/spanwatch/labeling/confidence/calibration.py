"""The probability that a span is right: a logistic model over its confidence features, fitted online."""

import numpy as np

from spanwatch.labeling.confidence.features import CONFIDENCE_FEATURES
from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel

_PRIOR_WEIGHTS = (-0.1, 0.35, -0.2, -0.4, 0.1, 0.2, 0.3, 0.2, -0.03, 0.05)
_PRIOR_VARIANCES = (0.15, 0.01, 0.025, 0.1, 0.005, 0.1, 0.15, 0.015, 0.0025, 0.0025)
_PROCESS_NOISE = 6e-6  # A share of the prior variances, for each span. The fit forgets over a few thousand.


def new_calibration() -> np.ndarray:
    """float64[1 + CONFIDENCE_FEATURES, CONFIDENCE_FEATURES]: the weights, and then their covariance."""
    return np.vstack([_PRIOR_WEIGHTS, np.diag(_PRIOR_VARIANCES)])


@kernel(inline=True)
def confidence_of(weights: np.ndarray, features: np.ndarray) -> float:
    """The logistic regression's probability. Both arrays have CONFIDENCE_FEATURES elements."""
    return 1 / (1 + np.exp(-_dot(weights, features)))


@kernel(allocates=True)
def update_calibration(calibration: np.ndarray, features: np.ndarray, is_right: bool) -> None:
    """Refit to one more span, given its float32 features: a step of the extended Kalman filter.

    Costs O(CONFIDENCE_FEATURES ** 2).
    """
    weights, covariance = calibration[0], calibration[1:]
    expected = confidence_of(weights, features)
    gain = empty(CONFIDENCE_FEATURES, np.float64)
    for i in range(CONFIDENCE_FEATURES):
        gain[i] = _dot(covariance[i], features)
    information = max(expected * (1 - expected), 0.01)  # The floor bounds the step after a surprise.
    damping = 1 / (1 + information * abs(_dot(gain, features)))
    for i in range(CONFIDENCE_FEATURES):
        weights[i] += gain[i] * damping * (np.float64(is_right) - expected)
        for j in range(CONFIDENCE_FEATURES):
            covariance[i, j] -= gain[i] * gain[j] * information * damping
        if covariance[i, i] < _PRIOR_VARIANCES[i]:
            covariance[i, i] += _PROCESS_NOISE * _PRIOR_VARIANCES[i]


@kernel(inline=True)
def _dot(weights: np.ndarray, features: np.ndarray) -> float:
    """A plain loop, since `np.dot` in a kernel needs BLAS."""
    dot = 0.0
    for i in range(CONFIDENCE_FEATURES):
        dot += weights[i] * features[i]
    return dot
