"""What speaks for or against a span: the decoder's doubts, and how its words were taught.

The posterior alone promises too much for long spans and for words that are new or seldom had this label, so
it would mislead on input that has more of those than training had.
"""

import numpy as np

from spanwatch.labeling.decoding.forward_backward import Sums, lane_of
from spanwatch.labeling.decoding.viterbi import Search
from spanwatch.labeling.structure.graph import Graph
from spanwatch.labeling.structure.topology import OUTSIDE
from spanwatch.native.jit import kernel
from spanwatch.native.simd import FIRST, LAST, ONLY

ONE = 0
LOG_ODDS = 1  # Of the span's least likely token.
LOG_LENGTH = 2
NOVELTY = 3  # The share of its words that are new to their label.
NOVEL_ODDS = 4  # That, times LOG_ODDS.
UNSEEN = 5  # The share that were never taught at all.
LABEL_SHARE = 6  # How often a word was taught under this label, on average.
LANE_ODDS = 7  # The log odds that it was taught under this label and in this lane, on average.
STRANGE_ODDS = 8  # LOG_ODDS, if the string has an unlabeled word that is new as such, as a new log line does.
EDGE_ODDS = 9  # The log odds that a span of any label starts there, and that a labeled segment ends.
SIGNS = 10
WITNESS = np.dtype(
    [  # A token on the best path.
        ("word", "u8"),
        ("column", "u4"),
        ("lane", "u4"),
        ("posterior", "f4"),  # Of its kind and lane.
        ("opening", "f4"),  # The chance that a span starts here. Only at a labeled segment's first token.
        ("closing", "f4"),  # That a labeled segment ends here. Only at one's last token.
        ("in_column", "f4"),  # How many times the word was taught in this column,
        ("in_lane", "f4"),  # in this lane of it,
        ("in_all", "f4"),  # and at all. The last is needed only inside spans.
    ]
)
_LEAST_LOG_ODDS, _MOST_LOG_ODDS = -6.0, 12.0


@kernel()
def follow_path(graph: Graph, search: Search, sums: Sums, segments: int, witnesses: np.ndarray) -> None:
    """Write what the search and its posteriors say of each token on the traced path."""
    entries, t = search.entries, 0
    for i in range(segments - 1, -1, -1):
        k, length = entries[search.path[i]].kind, entries[search.path[i]].length
        e = np.int64(search.first[t])
        while entries[e].kind != k:
            e += 1
        if graph.kinds[k].depth:
            witnesses[t].opening = _edge_chance(graph, search, sums, t, FIRST)
            witnesses[t + length - 1].closing = _edge_chance(graph, search, sums, t + length - 1, LAST)
        for position in range(length):
            witness, lane = witnesses[t], lane_of(position, length)
            witness.column, witness.lane = graph.kinds[k].label, lane
            witness.posterior = sums.posterior[e, lane]
            e, t = sums.mass[e].next, t + 1


@kernel(inline=True)
def _edge_chance(graph: Graph, search: Search, sums: Sums, t: int, lane: int) -> np.float32:
    chance = np.float32(0)
    for e in range(search.first[t], search.first[t + 1]):
        kind = graph.kinds[search.entries[e].kind]
        counts = (kind.opened if lane == FIRST else kind.depth) > 0
        chance += (sums.posterior[e, lane] + sums.posterior[e, ONLY]) * np.float32(counts)
    return chance


@kernel()
def write_signs(witnesses: np.ndarray, spans: np.ndarray, signs: np.ndarray) -> None:
    """For one string. `signs` is float32[spans, SIGNS], and `spans` are in tokens."""
    is_strange, half, one = False, np.float32(0.5), np.float32(1)
    for witness in witnesses:
        is_strange |= (witness.column == OUTSIDE) & (witness.in_column == 0)
    for n in range(len(spans)):
        own, least, new, unseen, shares, odds = witnesses[spans[n, 0] : spans[n, 1]], one, 0, 0, 0.0, 0.0
        for witness in own:
            least = min(least, witness.posterior)
            new, unseen = new + (witness.in_column == 0), unseen + (witness.in_all == 0)
            shares += (witness.in_column + half) / (witness.in_all + one)
            odds += np.log((witness.in_lane + half) / (abs(witness.in_all - witness.in_lane) + half))
        sign = signs[n]
        sign[ONE], sign[LOG_ODDS], sign[LOG_LENGTH] = 1, _log_odds(least), np.log(np.float32(len(own)))
        sign[NOVELTY], sign[UNSEEN] = new / len(own), unseen / len(own)
        sign[LABEL_SHARE], sign[LANE_ODDS] = shares / len(own), odds / len(own)
        sign[NOVEL_ODDS], sign[STRANGE_ODDS] = sign[NOVELTY] * sign[LOG_ODDS], is_strange * sign[LOG_ODDS]
        sign[EDGE_ODDS] = _log_odds(own[0].opening * own[-1].closing)


@kernel(inline=True)
def _log_odds(chance: float) -> float:
    chance = min(max(chance, 0.0), 1.0)
    return min(
        max(np.log(np.float32((chance + 1e-6) / (1 - chance + 1e-6))), _LEAST_LOG_ODDS), _MOST_LOG_ODDS
    )
