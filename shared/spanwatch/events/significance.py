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
STRATA = 4
MAX_DISPERSION = 0.1  # However wild a stream is, a phrase that comes ten times as often must stand out.

_REACH = 40  # In -log p: beyond any threshold.
_WELL_KNOWN = 5  # Expected documents: enough to tell a phrase's own swings from chance.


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
def log_p_value(count: float, past: float, ratio: float, dispersion: float) -> float:
    """The log of the chance of a count at least this high; 0 where there is nothing to test.

    `dispersion` is the squared relative amount by which a rate swings on its own. It widens the
    distribution and keeps its mean, and matters little to a rare phrase.
    """
    if count <= 0 or ratio <= 0:
        return 0.0
    shape = max(past, 0.0) + 0.5
    widening = 1 + dispersion * shape
    shape, x = shape / widening, ratio * widening / (1 + ratio * widening)
    if x < (count + 1) / (count + shape + 2):
        return _log_beta_tail(count, shape, x)
    return math.log1p(-math.exp(_log_beta_tail(shape, count, 1 - x)))


@njit(cache=True, nogil=True)
def survey(
    tally: np.ndarray, counts: tuple, stream: np.ndarray, ratios: np.ndarray, is_sparse: bool
) -> tuple:
    """Sort the rows of a frame's `Counts` into strata, and measure how far well-known phrases swing.

    A stratum is a kind of phrase: one word or more, and repeated within its documents or not. Returns
    each row's (-1 if it is not tested); their sizes, by the most surprise that a row could give, which is
    if all its documents were in this frame; then the sum of the swings, and their number.
    A rare row also counts for those like it that the frame happened not to touch: for all of them with
    `is_sparse`, and otherwise for a part, since so many phrases are pieces of one another.
    Only rises count as swings, so that an event which crowds everything else out is not taken for many.
    """
    node, parent, documents, first, leaves, _, leaf_document = counts
    stratum, sizes = np.empty(len(node), np.int8), np.zeros((STRATA, _REACH + 1))
    surprises = np.log1p(1 / np.maximum(ratios[:, SUDDEN], 1e-300))  # Of one document falling in this frame.
    stratum[0] = -1
    swings = measured = 0.0
    for row in range(1, len(node)):
        count, long = documents[row], tally[node[row]].long
        stratum[row] = -1
        if long < MIN_DOCUMENTS:
            continue
        group = stream[leaf_document[first[row]]] if len(ratios) > 1 else 0
        ratio = ratios[group, SUDDEN]
        if ratio > 0:
            stratum[row] = (parent[row] == 0) + 2 * (leaves[row] >= 2 * count)
            usual = long * ratio
            stands_for = 1 / -math.expm1(-usual) if is_sparse else 1 / math.sqrt(min(4 * usual, 1))
            sizes[stratum[row], int(min(long * surprises[group], _REACH))] += stands_for
            expected = (long - count) * ratio
            if expected >= _WELL_KNOWN:
                measured += 1
                swings += min(2 * max(count / expected - 1, 0) ** 2, 2) - (1 + ratio) / expected
    return stratum, sizes, swings, measured


@njit(cache=True, nogil=True)
def share_out(phrases: np.ndarray, texts: np.ndarray, false_alerts: float, gradual_share: float) -> tuple:
    """Correct for the number of tests, given the sizes from `survey` for phrases and for whole texts.

    Phrases too rare to reach the threshold are not counted (Tarone 1990). The chance of a false alert is
    then shared between the two tests, among the strata, with whole texts as a fifth, and evenly within
    each. A small stratum gets nearly as much as a large one, so names and topics need less evidence than
    the many runs of words. Returns what to add to log p: by [stratum, test], and for a phrase of no kind.
    """
    sizes = np.zeros(STRATA + 1)
    for reach in range(_REACH, -1, -1):  # From the largest phrases down to those that fall short.
        tests = sizes.sum() + phrases[:, reach].sum() + texts[:, reach].sum()
        if reach + 2 <= math.log(max(tests, 1) / false_alerts):
            break
        sizes[:STRATA] += phrases[:, reach]
        sizes[STRATA] += texts[:, reach].sum()
    costs = np.maximum(sizes, 1) ** 0.75 * max((sizes**0.25).sum(), 1)
    corrections = np.empty((STRATA + 1, 2))
    corrections[:, SUDDEN], corrections[:, GRADUAL] = (
        np.log(costs / (1 - gradual_share)),
        np.log(costs / gradual_share),
    )
    return corrections, math.log(max(sizes.sum(), 1))


@njit(cache=True, nogil=True)
def find_surges(
    tally: np.ndarray,
    counts: tuple,
    stream: np.ndarray,
    ratios: np.ndarray,
    stratum: np.ndarray,
    corrections: np.ndarray,
    dispersion: float,
    worth: float,
    log_threshold: float,
) -> tuple:
    """Test the rows of a frame's `Counts`, each against `ratios[its stream, test]`; 0 skips a test.

    Returns the rows whose log p plus `corrections[stratum, test]` is at most the threshold, with their
    test, corrected log p, count and expected count. The gradual test is for what the sudden one misses.
    """
    node, _, documents, first, _, _, leaf_document = counts
    rows, tests = np.empty(len(node), np.int64), np.empty(len(node), np.int64)
    log_p, observed, expected = np.empty(len(node)), np.empty(len(node)), np.empty(len(node))
    n = 0
    for row in range(1, len(node)):
        if stratum[row] < 0 or tally[node[row]].short < MIN_DOCUMENTS:
            continue
        sums, group = tally[node[row]], stream[leaf_document[first[row]]] if len(ratios) > 1 else 0
        for test in (SUDDEN, GRADUAL):
            ratio, count = ratios[group, test], np.float64(sums.short if test == GRADUAL else documents[row])
            past = max(sums.long - count, 0.0)
            excess = count - past * ratio
            if ratio <= 0 or count < MIN_DOCUMENTS or excess <= 0 or excess**2 < 3 * past * ratio:
                continue  # Far from CANDIDATE.
            if test == GRADUAL and 2 * documents[row] < ratios[group, 2] * count:
                continue  # It is falling again.
            scale = worth if test == GRADUAL else 1.0
            surprise = log_p_value(count * scale, past, ratio * scale, dispersion)
            if surprise <= min(CANDIDATE, log_threshold - corrections[stratum[row], test]):
                rows[n], tests[n], log_p[n] = row, test, surprise + corrections[stratum[row], test]
                observed[n], expected[n] = count, past * ratio
                n += 1
                break
    return rows[:n], tests[:n], log_p[:n], observed[:n], expected[:n]


@njit(cache=True, nogil=True)
def pool(
    sums: np.ndarray, ratios: np.ndarray, volumes: np.ndarray, dispersion: float, worth: float
) -> np.ndarray:
    """Test phrases across streams, expecting of each stream its own rate, so that a new mix is no event.

    `sums` is [phrases, streams, (count, short, long)]; `ratios` and `volumes` are [streams, test].
    A stream whose past is smaller than its present is left out.
    Returns float64[phrases, test, (log p, count, expected count)].
    """
    results = np.zeros((len(sums), 2, 3))
    for phrase in range(len(sums)):
        for test in (SUDDEN, GRADUAL):
            volume = weighted = total = expected = 0.0
            for stream in range(len(ratios)):
                ratio, count = ratios[stream, test], sums[phrase, stream, test]
                if 0 < ratio <= 1:
                    volume += volumes[stream, test]
                    weighted += volumes[stream, test] * ratio
                    total += count
                    expected += max(sums[phrase, stream, 2] - count, 0.0) * ratio
            if total >= MIN_DOCUMENTS:
                ratio = weighted / volume
                scale = worth if test == GRADUAL else 1.0
                results[phrase, test, 0] = log_p_value(
                    total * scale, expected / ratio, ratio * scale, dispersion
                )
                results[phrase, test, 1], results[phrase, test, 2] = total, expected
    return results
