"""How surprising a count is, given the past.

With c documents now, a decayed sum b before, and volumes n and V for the same two periods, the count is
negative binomial under Jeffreys' prior, and p = I(n / (n + V); c, b + 1/2), the regularized incomplete
beta function. `ratio` below is n / V. All p-values are natural logs: p itself underflows.
"""

import math

import numpy as np

from spanwatch.jit import njit

SUDDEN, GRADUAL = 0, 1  # The two tests: this frame against the rest, and the short average against the rest.
MIN_DOCUMENTS = 3
CANDIDATE = math.log(0.01)  # Before correction. Nothing less surprising is looked at again.

# A decayed sum varies about half as much as a plain count of its size, so it is worth more than its face.
import os

_GRADUAL_WORTH = float(os.environ.get("WORTH", 1.5))


@njit(cache=True, nogil=True)
def _log_beta_tail(a: float, b: float, x: float) -> float:
    """log I(x; a, b) for x below the mean, by Lentz's method on the continued fraction (DLMF 8.17.22)."""
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    fraction = d
    for m in range(1, 1000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            c, d = 1 + term / c, 1 / (1 + term * d)
            fraction *= c * d
        if abs(c * d - 1) < 1e-10:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return a * math.log(x) + b * math.log1p(-x) - log_beta + math.log(fraction / a)


@njit(cache=True, nogil=True)
def log_p_value(count: float, past: float, ratio: float, test: int) -> float:
    """The log of the chance of a count at least this high; 0 where there is nothing to test."""
    if count <= 0 or ratio <= 0:
        return 0.0
    worth = _GRADUAL_WORTH if test == GRADUAL else 1.0
    a, b, x = count * worth, max(past, 0.0) + 0.5, ratio * worth / (1 + ratio * worth)
    if x < (a + 1) / (a + b + 2):
        return _log_beta_tail(a, b, x)
    return math.log1p(-math.exp(_log_beta_tail(b, a, 1 - x)))


@njit(cache=True, nogil=True)
def find_surges(
    tally: np.ndarray,
    touched: np.ndarray,
    first: np.ndarray,
    leaf_document: np.ndarray,
    stream: np.ndarray,
    ratios: np.ndarray,
) -> tuple:
    """Test the rows of a frame's `Counts`, each against `ratios[its documents' stream, test]`; 0 skips a test.

    Returns the number of tests that could have succeeded, then for each candidate its row, its better
    test, its log p and its expected count.
    """
    rows, tests = np.empty(len(touched), np.int64), np.empty(len(touched), np.int64)
    log_p, expected = np.empty(len(touched)), np.empty(len(touched))
    tested = n = 0
    for row in range(1, len(touched)):
        node = tally[touched[row]]
        if node.long < MIN_DOCUMENTS:
            continue
        log_p[n], group = 0.0, stream[leaf_document[first[row]]]
        for test in (SUDDEN, GRADUAL):
            ratio, count = ratios[group, test], np.float64(node.short if test == GRADUAL else node.count)
            tested += ratio > 0
            past = max(node.long - count, 0.0)
            if ratio <= 0 or count < MIN_DOCUMENTS or node.count <= past * ratios[group, SUDDEN]:
                continue
            excess = count - past * ratio
            if excess > 0 and excess**2 > 3 * past * ratio:  # Any less can't reach CANDIDATE.
                surprise = log_p_value(count, past, ratio, test)
                # A rise that one frame shows well enough is told as that frame's.
                if surprise < log_p[n] * (1.5 if test == GRADUAL else 1):
                    rows[n], tests[n], log_p[n], expected[n] = row, test, surprise, past * ratio
        n += log_p[n] <= CANDIDATE
    return tested, rows[:n], tests[:n], log_p[:n], expected[:n]


@njit(cache=True, nogil=True)
def pool(sums: np.ndarray, tests: np.ndarray, ratios: np.ndarray, volumes: np.ndarray) -> tuple:
    """Test phrases across streams, expecting of each stream its own rate, so that a new mix is no event.

    `sums` is [phrases, streams, (count, short, long)]; `ratios` and `volumes` are [streams, test].
    A stream whose past is smaller than its present is left out. Returns log p, counts and expected counts.
    """
    log_p, counts, expected = np.zeros(len(sums)), np.zeros(len(sums)), np.zeros(len(sums))
    for phrase, test in enumerate(tests):
        volume = weighted = 0.0
        for stream in range(len(ratios)):
            ratio, count = ratios[stream, test], sums[phrase, stream, test]
            if 0 < ratio <= 1:
                volume += volumes[stream, test]
                weighted += volumes[stream, test] * ratio
                counts[phrase] += count
                expected[phrase] += max(sums[phrase, stream, 2] - count, 0.0) * ratio
        if counts[phrase] >= MIN_DOCUMENTS:
            ratio = weighted / volume
            log_p[phrase] = log_p_value(counts[phrase], expected[phrase] / ratio, ratio, test)
    return log_p, counts, expected
