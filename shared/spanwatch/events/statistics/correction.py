"""The correction for testing many phrases at once.

It is Bonferroni's, in strata. A stratum is a kind of phrase: one word or more, and repeated within its
documents or not. Whole texts are one more.
"""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.native.allocation import zeros
from spanwatch.native.jit import kernel

SUDDEN, GRADUAL = 0, 1  # The two tests: this frame against the rest, and the short average against the rest.
STRATA = 4  # Of phrases.
WHOLE_TEXT_STRATUM = STRATA
MAX_SURPRISE = 40  # In -log p: beyond any threshold.


class Corrections(NamedTuple):
    """What to add to a log p-value."""

    by_stratum: np.ndarray  # float64[STRATA + 1, 2]; by stratum and test
    overall: float  # For a phrase of no stratum.


def multiple_test_corrections(tests: np.ndarray, false_alerts: float, gradual_share: float) -> Corrections:
    """`tests` is as `_correct` takes it."""
    by_stratum = np.empty((STRATA + 1, 2))
    return Corrections(by_stratum, _correct(tests, false_alerts, gradual_share, by_stratum))


@kernel(allocates=True)
def _correct(tests: np.ndarray, false_alerts: float, gradual_share: float, corrections: np.ndarray) -> float:
    """`tests` is float64[STRATA + 1, MAX_SURPRISE + 1]: the number of phrases in each stratum, by the most
    surprise that they could give, rounded down. It fills `corrections` as `Corrections.by_stratum`, and
    returns `overall`. The cost is constant.

    Phrases too rare to reach the threshold are not counted (Tarone 1990). The chance of a false alert is
    then shared between the two tests, among the strata by the fourth root of their sizes, and evenly within
    each. A small stratum gets nearly as much as a large one, so names and topics need less evidence than
    the many runs of words.
    """
    sizes = zeros(STRATA + 1, np.float64)
    total = shares = 0.0
    for surprise in range(MAX_SURPRISE, -1, -1):  # From the most common phrases to those that fall short.
        more = 0.0
        for stratum in range(STRATA + 1):
            more += tests[stratum, surprise]
        if surprise + 2 <= math.log(max(total + more, 1.0) / false_alerts):
            break
        total += more
        for stratum in range(STRATA + 1):
            sizes[stratum] += tests[stratum, surprise]
    for size in sizes:
        shares += size**0.25
    for stratum, size in enumerate(sizes):
        factor = max(size, 1.0) ** 0.75 * max(shares, 1.0)
        corrections[stratum, SUDDEN] = math.log(factor / (1 - gradual_share))
        corrections[stratum, GRADUAL] = math.log(factor / gradual_share)
    return math.log(max(total, 1.0))
