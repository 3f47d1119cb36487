"""How surprising a count is, given the past.

With c documents now, a decayed sum b before, and volumes n and V for the same two periods, the count is
negative binomial under Jeffreys' prior, and p = I(n / (n + V); c, b + 1/2), the regularized incomplete
beta function. `ratio` below is n / V. All p-values are natural logs: p itself underflows.
"""

import math

import numpy as np

from spanwatch.native.jit import kernel, prefetch
from spanwatch.suffix_tree.document_counts import AHEAD

SUDDEN, GRADUAL = 0, 1  # The two tests: this frame against the rest, and the short average against the rest.
MIN_DOCUMENTS = 3
CANDIDATE = math.log(0.01)  # Before correction. Nothing less surprising is looked at again.
STRATA = 4
MAX_DISPERSION = 0.1  # However wild a stream is, a phrase that comes ten times as often must stand out.

TESTED = np.dtype(
    [
        ("short", np.float32),
        ("long", np.float32),
        ("row", np.int32),
        ("stream", np.int32),
        ("stratum", np.int32),
    ]
)
FOUND = np.dtype(
    [
        ("log_p", np.float64),
        ("position", np.int32),  # In the frame's words.
        ("length", np.int32),  # The most words that lead to its node,
        ("observed", np.float64),
        ("expected", np.float64),
        ("gradual", np.bool_),
        ("shortest", np.int32),  # and the fewest, up to ENOUGH_WORDS.
        ("node", np.int32),
        ("row", np.int32),  # In the frame's `Counts`.
        ("stratum", np.int32),
    ],
    align=True,
)
# To look a phrase up by. In full, all the phrases of a long passage would take quadratic time.
ENOUGH_WORDS = 48

_REACH = 40  # In -log p: beyond any threshold.
_WELL_KNOWN = 5  # Expected documents: enough to tell a phrase's own swings from chance.


@kernel()
def _log_beta_tail(a: float, b: float, x: float, cutoff: float) -> float:
    """log I(x; a, b) for x below the mean, by Lentz's method on the continued fraction (DLMF 8.17.22).

    The fraction is at least 1, so it is left out where the rest is already over the cutoff.
    """
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    rest = a * math.log(x) + b * math.log1p(-x) - log_beta - math.log(a)
    if rest > cutoff:
        return rest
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
    return rest + math.log(fraction)


@kernel()
def log_p_value(count: float, past: float, ratio: float, dispersion: float, cutoff: float) -> float:
    """The log of the chance of a count at least this high; 0 where there is nothing to test.

    `dispersion` is the squared relative amount by which a rate swings on its own. It widens the
    distribution and keeps its mean, and matters little to a rare phrase.
    A result over `cutoff` says only that the true one is over it too; a cutoff of 0 gives every digit.
    """
    if count <= 0 or ratio <= 0:
        return 0.0
    shape = max(past, 0.0) + 0.5
    if cutoff < 0 and count > shape * ratio:
        # Most counts are far from the cutoff, as even Poisson's thinner tail shows, and with one logarithm.
        # That tail lies somewhat below Chernoff's bound, which is -divergence. The margin for that, a tenth
        # and 2 nats, is not proved: a test checks it over the range of counts and rates.
        divergence = count * math.log(count / (shape * ratio)) - count + shape * ratio
        least = -1.1 * max(divergence, 2) - 2
        if least > cutoff:
            return least
    widening = 1 + dispersion * shape
    shape, x = shape / widening, ratio * widening / (1 + ratio * widening)
    if x < (count + 1) / (count + shape + 2):
        return _log_beta_tail(count, shape, x, cutoff)
    return math.log1p(-math.exp(_log_beta_tail(shape, count, 1 - x, 0.0)))


def new_sizes() -> np.ndarray:
    """For `survey`."""
    return np.zeros((STRATA, _REACH + 1))


@kernel(allocates=True, inline=True)
def survey(
    tally: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    stream: np.ndarray,
    ratios: np.ndarray,
    is_sparse: bool,
    sizes: np.ndarray,
) -> tuple:
    """Sort the rows of a frame's `Counts` into strata, and measure how far well-known phrases swing.

    A stratum is a kind of phrase: one word or more, and repeated within its documents or not. Returns the
    rows that may be up, as TESTED; the sum of the swings; and their number. Sets the strata's `sizes`, by the
    most surprise that a row could give, which is if all its documents were in this frame.
    A rare row also counts for those like it that the frame happened not to touch: for all of them with
    `is_sparse`, and otherwise for a part, since so many phrases are pieces of one another.
    Only rises count as swings, so that an event which crowds everything else out is not taken for many.
    """
    tested = np.empty(len(rows), TESTED)
    sizes.fill(0)
    surprises = np.empty(len(ratios))  # Of one document falling in this frame.
    for group in range(len(ratios)):
        surprises[group] = math.log1p(1 / max(ratios[group, SUDDEN], 1e-300))
    n, swings, measured = 0, 0.0, 0.0
    for number in range(1, len(rows)):
        prefetch(tally, rows[min(number + AHEAD, len(rows) - 1)].node)
        row = rows[number]
        count, short, long = row.documents, tally[row.node].short, tally[row.node].long
        group = stream[leaves[row.first].document] if len(ratios) > 1 else 0
        ratio = ratios[group, SUDDEN]
        if long >= MIN_DOCUMENTS and ratio > 0:
            stratum, usual = (row.parent == 0) + 2 * (row.leaves >= 2 * count), long * ratio
            stands_for = 1 / -math.expm1(-usual) if is_sparse else 1 / math.sqrt(min(4 * usual, 1))
            sizes[stratum, int(min(long * surprises[group], _REACH))] += stands_for
            expected = (long - count) * ratio
            if expected >= _WELL_KNOWN:
                measured += 1
                swings += min(2 * max(count / expected - 1, 0) ** 2, 2) - (1 + ratio) / expected
            new = tested[n]
            new.short, new.long, new.row, new.stream, new.stratum = short, long, number, group, stratum
            n += short >= MIN_DOCUMENTS
    return tested[:n], swings, measured


@kernel(allocates=True)
def share_out(phrases: np.ndarray, texts: np.ndarray, false_alerts: float, gradual_share: float) -> tuple:
    """Correct for the number of tests, given the sizes from `survey` for phrases and for whole texts.

    Phrases too rare to reach the threshold are not counted (Tarone 1990). The chance of a false alert is
    then shared between the two tests, among the strata, with whole texts as a fifth, and evenly within
    each. A small stratum gets nearly as much as a large one, so names and topics need less evidence than
    the many runs of words. Returns what to add to log p: by [stratum, test], where a whole text's stratum
    counts from STRATA, and for a phrase of no kind.
    """
    sizes, corrections = np.zeros(STRATA + 1), np.empty((2 * STRATA, 2))
    tests = shares = 0.0
    for reach in range(_REACH, -1, -1):  # From the largest phrases down to those that fall short.
        more = 0.0
        for stratum in range(STRATA):
            more += phrases[stratum, reach] + texts[stratum, reach]
        if reach + 2 <= math.log(max(tests + more, 1) / false_alerts):
            break
        tests += more
        for stratum in range(STRATA):
            sizes[stratum] += phrases[stratum, reach]
            sizes[STRATA] += texts[stratum, reach]
    for size in sizes:
        shares += size**0.25
    for stratum in range(len(corrections)):
        cost = max(sizes[min(stratum, STRATA)], 1) ** 0.75 * max(shares, 1)
        corrections[stratum, SUDDEN] = math.log(cost / (1 - gradual_share))
        corrections[stratum, GRADUAL] = math.log(cost / gradual_share)
    return corrections, math.log(max(tests, 1))


@kernel(allocates=True)
def find_surges(
    nodes: np.ndarray,
    counts: tuple,
    tested: np.ndarray,
    ratios: np.ndarray,
    corrections: np.ndarray,
    dispersion: float,
    worth: float,
    log_threshold: float,
) -> np.ndarray:
    """Test the rows that `survey` gave, each against `ratios[its stream, test]`; 0 skips a test.

    Returns FOUND, `ranked`: those whose log p plus `corrections[stratum, test]` is at most the threshold.
    The gradual test is for what the sudden one misses.
    """
    rows, leaves = counts
    found, n = np.empty(len(tested), FOUND), 0
    last, surprise = (0.0, 0.0, 0.0, 0.0), 0.0  # The pieces of a passage come together, and count alike.
    for sums in tested:
        row = rows[sums.row]
        for test in (SUDDEN, GRADUAL):
            ratio, count = ratios[sums.stream, test], np.float64(sums.short if test else row.documents)
            past = max(sums.long - count, 0.0)
            excess = count - past * ratio
            if ratio <= 0 or count < MIN_DOCUMENTS or excess <= 0 or excess**2 < 3 * past * ratio:
                continue  # Far from CANDIDATE.
            if test == GRADUAL and 2 * row.documents < ratios[sums.stream, 2] * count:
                continue  # It is falling again.
            scale, correction = worth if test == GRADUAL else 1.0, corrections[sums.stratum, test]
            cutoff = min(CANDIDATE, log_threshold - correction)
            if (count * scale, past, ratio * scale, cutoff) != last:
                last = (count * scale, past, ratio * scale, cutoff)
                surprise = log_p_value(count * scale, past, ratio * scale, dispersion, cutoff)
            if surprise <= cutoff:
                new = found[n]
                new.log_p, new.observed, new.expected = surprise + correction, count, past * ratio
                new.gradual, new.node, new.row, new.stratum = (
                    test == GRADUAL,
                    row.node,
                    sums.row,
                    sums.stratum,
                )
                new.position, new.length = leaves[row.first].position, nodes[row.node].depth
                new.shortest = min(nodes[rows[row.parent].node].depth + 1, ENOUGH_WORDS)
                n += 1
                break
    return ranked(found[:n])


@kernel()
def pool(
    found: np.ndarray,
    sums: np.ndarray,
    ratios: np.ndarray,
    volumes: np.ndarray,
    corrections: np.ndarray,
    dispersion: float,
    worth: float,
    log_threshold: float,
) -> None:
    """Test `found` anew across streams, expecting of each its own rate, so that a new mix is no event.

    `sums` is [phrases, streams, (count, short, long)]; `ratios` and `volumes` are [streams, test].
    A stream whose past is smaller than its present is left out.
    """
    for phrase, new in enumerate(found):
        for test in (SUDDEN, GRADUAL):
            volume = weighted = total = expected = 0.0
            for stream in range(len(ratios)):
                ratio, count = ratios[stream, test], sums[phrase, stream, test]
                if 0 < ratio <= 1:
                    volume += volumes[stream, test]
                    weighted += volumes[stream, test] * ratio
                    total += count
                    expected += max(sums[phrase, stream, 2] - count, 0.0) * ratio
            new.log_p, new.gradual = corrections[new.stratum, test], test == GRADUAL
            new.observed = new.expected = 0.0
            if total >= MIN_DOCUMENTS:
                ratio, scale = weighted / volume, worth if test == GRADUAL else 1.0
                new.log_p += log_p_value(total * scale, expected / ratio, ratio * scale, dispersion, 0.0)
                new.observed, new.expected = total, expected
            if new.log_p <= log_threshold:
                break
        if new.shortest >= ENOUGH_WORDS:  # Only its start was looked up. Its parts stand for it.
            new.log_p = math.inf


@kernel(allocates=True)
def ranked(records: np.ndarray) -> np.ndarray:
    """By `log_p`, the most significant first. Equals keep their order."""
    order, merged = np.arange(len(records)), np.empty(len(records), np.int64)
    width = 1
    while width < len(records):  # A merge sort, since numba's own takes seconds to compile.
        for low in range(0, len(records), 2 * width):
            middle, high = min(low + width, len(records)), min(low + 2 * width, len(records))
            i, j = low, middle
            for at in range(low, high):
                is_right = i == middle or (j < high and records[order[j]].log_p < records[order[i]].log_p)
                merged[at], i, j = order[j if is_right else i], i + (not is_right), j + is_right
        order, merged, width = merged, order, 2 * width
    result = np.empty_like(records)
    for at, index in enumerate(order):
        result[at] = records[index]
    return result
