"""The probability that a string has a span which was not found."""

import numpy as np

# Fitted to how often a span was missed on held-out training records of text.
_SLOPE, _INTERCEPT = 0.6, -0.7


def calibrate_missed(posterior: np.ndarray, span_bonus: float) -> np.ndarray:
    """From `missed_span_probability`, which the margin makes too extreme, and which lacks the span bonus."""
    odds = posterior.astype(np.float64) / (1.000001 - posterior)
    odds = np.exp(_SLOPE * span_bonus + _INTERCEPT) * odds**_SLOPE
    return (odds / (1 + odds)).astype(np.float32)
