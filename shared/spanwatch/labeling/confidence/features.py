"""The confidence features of a span: the decoder's posteriors, and how its words were labeled in training.

The posterior alone promises too much for long spans and for words that are new or seldom had this label, so
it would mislead on input that has more of those than training had.
"""

import numpy as np

from spanwatch.labeling.decoding.backtrace import END, START
from spanwatch.labeling.decoding.forward_backward import ForwardBackward
from spanwatch.labeling.decoding.viterbi import Search
from spanwatch.labeling.structure.graph import OUTSIDE, Graph
from spanwatch.labeling.structure.roles import FIRST, LAST, ONLY, role_of
from spanwatch.native.jit import kernel

INTERCEPT = 0
LOG_ODDS = 1  # Of the span's least likely token.
LOG_LENGTH = 2
NOVELTY = 3  # The share of its words that are new to their label.
NOVELTY_TIMES_ODDS = 4
UNSEEN = 5  # The share of its words that training never saw.
LABEL_SHARE = 6  # The share of a word's counts that have this label, on average.
ROLE_ODDS = 7  # The log odds of a word's counts for this label and role, on average.
NEW_CONTEXT_ODDS = 8  # LOG_ODDS if a word outside all spans was never seen outside one, and else 0.
EDGE_ODDS = 9  # The log odds that a span of any label starts there, and that a labeled segment ends.
CONFIDENCE_FEATURES = 10

# A token on the best path.
PATH_TOKEN = np.dtype(
    [
        ("word", "u8"),  # The key of its word's feature.
        ("column", "u4"),  # Of its label.
        ("role", "u4"),
        ("posterior", "f4"),  # Of its kind and role.
        ("opening", "f4"),  # The probability that a span starts here. Only at a labeled segment's start.
        ("closing", "f4"),  # That a labeled segment ends here. Only at one's last token.
        ("label_count", "f4"),  # How often training saw the word with this label.
        ("role_count", "f4"),  # How often with this label and role.
        ("word_count", "f4"),  # How often at all. Needed only inside spans.
    ]
)
_MIN_LOG_ODDS, _MAX_LOG_ODDS = -6.0, 12.0


@kernel()
def describe_path(
    graph: Graph, search: Search, posteriors: ForwardBackward, segments: int, path: np.ndarray
) -> None:
    """Write the labels, roles and posteriors of `path` (PATH_TOKEN[tokens]).

    `backtrace` has found so many `segments`, and `forward_backward` has run. Costs O(tokens * beam.kinds).
    """
    entries, t = search.entries, 0
    for i in range(segments - 1, -1, -1):
        k, length = entries[search.path[i]].kind, entries[search.path[i]].length
        e = np.int64(search.first[t])
        while entries[e].kind != k:
            e += 1
        if graph.kinds[k].depth:
            last = t + length - 1
            path[t].opening = _edge_probability(graph, search, posteriors.posterior, t, FIRST)
            path[last].closing = _edge_probability(graph, search, posteriors.posterior, last, LAST)
        for position in range(length):
            role = role_of(position, length)
            path[t].column, path[t].role = graph.kinds[k].label, role
            path[t].posterior = posteriors.posterior[e, role]
            e = posteriors.nodes[e].next
            t += 1


@kernel(inline=True)
def _edge_probability(graph: Graph, search: Search, posterior: np.ndarray, t: int, role: int) -> np.float32:
    """That a span starts at token `t` (role FIRST), or that a labeled segment ends there (LAST)."""
    probability = np.float32(0)
    for e in range(search.first[t], search.first[t + 1]):
        kind = graph.kinds[search.entries[e].kind]
        if (kind.opened if role == FIRST else kind.depth) > 0:
            probability += posterior[e, role] + posterior[e, ONLY]
    return probability


@kernel()
def missed_span_probability(
    graph: Graph, search: Search, posteriors: ForwardBackward, path: np.ndarray
) -> float:
    """The highest posterior of a span's start, at any token that `path` leaves outside all spans.

    `describe_path` has filled `path`. Costs O(tokens * beam.kinds).
    """
    highest = np.float32(0)
    for t in range(len(path)):
        if path[t].column == OUTSIDE and path[t].posterior < 1 - highest:
            highest = max(highest, _edge_probability(graph, search, posteriors.posterior, t, FIRST))
    return min(float(highest), 1.0)


@kernel()
def write_confidence_features(path: np.ndarray, spans: np.ndarray, features: np.ndarray) -> None:
    """Write `features` (float32[at least the spans, CONFIDENCE_FEATURES]) for one string.

    `path` is its complete PATH_TOKEN[tokens], and `spans` are in tokens. Costs O(tokens * depth).
    """
    half, one = np.float32(0.5), np.float32(1)
    has_new_context = False
    for token in path:
        has_new_context |= (token.column == OUTSIDE) & (token.label_count == 0)
    for n in range(len(spans)):
        tokens = path[spans[n, START] : spans[n, END]]
        least = one
        novel = unseen = 0
        label_shares = role_odds = 0.0
        for token in tokens:
            least = min(least, token.posterior)
            novel += token.label_count == 0
            unseen += token.word_count == 0
            label_shares += (token.label_count + half) / (token.word_count + one)
            role_odds += np.log((token.role_count + half) / (abs(token.word_count - token.role_count) + half))
        own = features[n]
        own[INTERCEPT] = 1
        own[LOG_ODDS] = _log_odds(least)
        own[LOG_LENGTH] = np.log(np.float32(len(tokens)))
        own[NOVELTY] = novel / len(tokens)
        own[NOVELTY_TIMES_ODDS] = own[NOVELTY] * own[LOG_ODDS]
        own[UNSEEN] = unseen / len(tokens)
        own[LABEL_SHARE] = label_shares / len(tokens)
        own[ROLE_ODDS] = role_odds / len(tokens)
        own[NEW_CONTEXT_ODDS] = own[LOG_ODDS] if has_new_context else 0
        own[EDGE_ODDS] = _log_odds(tokens[0].opening * tokens[-1].closing)


@kernel(inline=True)
def _log_odds(probability: float) -> float:
    """Clipped to _MIN_LOG_ODDS and _MAX_LOG_ODDS, so that a probability of 0 or 1 stays finite."""
    probability = min(max(probability, 0.0), 1.0)
    log_odds = np.log(np.float32((probability + 1e-6) / (1 - probability + 1e-6)))
    return min(max(log_odds, _MIN_LOG_ODDS), _MAX_LOG_ODDS)
