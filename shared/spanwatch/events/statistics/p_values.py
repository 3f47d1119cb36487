"""How surprising a count is, given the past.

With c documents now, a decayed sum b before, and volumes n and V for the same two periods, the count is
negative binomial under Jeffreys' prior, and p = I(n / (n + V); c, b + 1/2), the regularized incomplete
beta function. `ratio` below is n / V. All p-values are natural logs: p itself underflows.
"""

import math

from spanwatch.native.jit import kernel


@kernel()
def expected_count(total: float, count: float, ratio: float) -> float:
    """What a phrase's past predicts for the present, if its decayed `total` includes the present `count`."""
    return max(total - count, 0.0) * ratio


@kernel()
def _log_beta_tail(a: float, b: float, x: float, cutoff: float) -> float:
    """log I(x; a, b) for x below the mean, by Lentz's method on the continued fraction (DLMF 8.17.22).

    The fraction is at least 1, so it is left out where the rest is already over the cutoff.
    It converges in O(sqrt(max(a, b))) steps.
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

    `dispersion` is the squared relative amount by which a rate varies on its own. It widens the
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
