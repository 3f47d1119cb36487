"""The chance that a span is right: a logistic model over a few signs, fitted as training goes on.

The posterior alone promises too much for long spans and for words that are new to their label, so it would
mislead on input that has more of those than training had.
"""

import numpy as np

from spanwatch.jit import kernel
from spanwatch.labeling.decoder import Search
from spanwatch.labeling.graph import Graph
from spanwatch.labeling.posterior import Sums, lane_of
from spanwatch.labeling.table import Packed

# A span's signs: 1; the log odds of its least likely token; the log of its length; the share of its words
# that are new to their label; that times the log odds; and the share that were never taught at all.
ONE, LOG_ODDS, LOG_LENGTH, NOVELTY, NOVEL_ODDS, UNSEEN, SIGNS = range(7)
WITNESS = np.dtype(  # A token on the best path.
    [("word", "u8"), ("column", "u4"), ("posterior", "f4"), ("is_new", "?"), ("is_unseen", "?")], align=True
)
_FIRST_WEIGHTS, _FIRST_VARIANCES = (0.0, 0.45, -0.3, -0.3, 0.0, 0.0), (0.3, 0.02, 0.05, 0.2, 0.01, 0.2)
_DRIFT = 3e-6  # Of the first variances, for each span. It makes the fit forget over a few thousand.
_LEAST_LOG_ODDS, _MOST_LOG_ODDS = -6.0, 12.0


def new_fit() -> np.ndarray:
    """float64[1 + SIGNS, SIGNS]: the weights of the signs, and then their covariance."""
    return np.vstack([_FIRST_WEIGHTS, np.diag(_FIRST_VARIANCES)])


@kernel(inline=True)
def taught_key(word: np.uint64, column: int) -> np.uint64:
    """Stands for a word under a label column."""
    return word ^ np.uint64(column) << np.uint64(7)


@kernel(allocates=True)
def taught_keys(words: Packed) -> np.ndarray:
    """Those of all cells that count a token, and their words' own keys, with repeats."""
    keys, at, n = np.empty(2 * len(words.column), np.uint64), 0, 0
    for row in range(len(words.key)):
        for _ in range(words.size[row]):
            keys[n], keys[n + 1] = taught_key(words.key[row], words.column[at]), words.key[row]
            counts = words.counts[at]
            at, n = at + 1, n + 2 * (counts[0] + counts[1] + counts[2] + counts[3] > 0)
    return keys[:n]


@kernel()
def follow_path(graph: Graph, search: Search, sums: Sums, segments: int, witnesses: np.ndarray) -> None:
    """Write each token's label column on the traced path, and the posterior of its kind and lane there."""
    entries, t = search.entries, 0
    for i in range(segments - 1, -1, -1):
        k, length = entries[search.path[i]].kind, entries[search.path[i]].length
        e = np.int64(search.first[t])
        while entries[e].kind != k:
            e += 1
        for position in range(length):
            witnesses[t].column = graph.kinds[k].label
            witnesses[t].posterior = sums.posterior[e, lane_of(position, length)]
            e, t = sums.mass[e].next, t + 1


@kernel()
def write_signs(witnesses: np.ndarray, spans: np.ndarray, signs: np.ndarray) -> None:
    """`signs` is float32[spans, SIGNS], and `spans` are in tokens."""
    for n in range(len(spans)):
        own, least, new, unseen = witnesses[spans[n, 0] : spans[n, 1]], 1.0, 0, 0
        for witness in own:
            least, new, unseen = (
                min(least, witness.posterior),
                new + witness.is_new,
                unseen + witness.is_unseen,
            )
        log_odds = np.log((max(least, 0.0) + 1e-6) / (1 - least + 1e-6))
        signs[n, ONE], signs[n, LOG_ODDS] = 1, min(max(log_odds, _LEAST_LOG_ODDS), _MOST_LOG_ODDS)
        signs[n, LOG_LENGTH], signs[n, NOVELTY] = np.log(np.float32(len(own))), new / len(own)
        signs[n, NOVEL_ODDS], signs[n, UNSEEN] = signs[n, NOVELTY] * signs[n, LOG_ODDS], unseen / len(own)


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
