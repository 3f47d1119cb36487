"""Forward-backward over the kinds that the decoder's beam kept: how likely each was, at each token."""

from typing import NamedTuple

import numpy as np

from spanwatch.jit import kernel
from spanwatch.labeling.decoder import Search
from spanwatch.labeling.graph import Graph
from spanwatch.labeling.vectors import FIRST, LAST, MIDDLE, ONLY, short_loops

MASS = np.dtype([("entering", "f8"), ("leaving", "f8"), ("odds", "f4", 4), ("reach", "i4"), ("next", "i4")])
_TINY = 1e-200  # Keeps a division finite if every path underflows.


class Odds(NamedTuple):
    """A graph's transitions as probabilities."""

    follow: np.ndarray  # float32[K + 1, K + 1]
    stay: np.ndarray  # float64[states]
    leave: np.ndarray  # float64[states]


class Sums(NamedTuple):
    mass: np.ndarray  # MASS[entries]
    scale: np.ndarray  # float64[tokens]
    chain: np.ndarray  # float64[states]
    latest: np.ndarray  # int32[K]; each kind's latest entry
    posterior: np.ndarray  # float32[entries, 4]; the result, by lane


def odds_of(graph: Graph) -> Odds:
    return Odds(
        np.exp(graph.follow), np.exp(graph.stay.astype(np.float64)), np.exp(graph.leave.astype(np.float64))
    )


@kernel(allocates=True)
def new_sums(graph: Graph, search: Search, wanted: bool) -> Sums:
    entries = len(search.entries) if wanted else 0
    return Sums(
        np.empty(entries, MASS),
        np.empty(len(search.first)),
        np.empty(len(graph.stay)),
        np.zeros(len(graph.kinds), np.int32),
        np.empty((entries, 4), np.float32),
    )


@kernel()
def sum_paths(
    graph: Graph,
    odds: Odds,
    search: Search,
    sums: Sums,
    tokens: int,
    emission: np.ndarray,
    symbols: np.ndarray,
) -> None:
    """Fill `sums.posterior` for a decoded string: the chance that a token has an entry's kind and a lane.

    Probabilities are rescaled at each token. The beam's bonus plays no part. Costs O(entries * chain length).
    """
    entries, first, mass, chain, edge = search.entries, search.first, sums.mass, sums.chain, len(graph.kinds)
    short_loops()
    positional = len(emission) > 0
    for t in range(tokens):
        before, here = first[max(t - 1, 0)], first[t]
        peak, total = np.float32(-np.inf), _TINY
        for e in range(here, first[t + 1]):
            for lane in range(4):
                peak = max(peak, entries[e].lanes[lane])
        carried = sums.scale[t - 1] if t else 1.0
        for e in range(here, first[t + 1]):
            k, now = entries[e].kind, mass[e]
            head, last = np.int64(graph.kinds[k].chain), np.int64(graph.kinds[k].last)
            seat = graph.kinds[k].seat - 8 * head
            for lane in range(4):
                now.odds[lane] = np.exp(max(entries[e].lanes[lane] - peak, np.float32(-60)))
            entering = 0.0 if t else odds.follow[edge, k]
            for p in range(before, here):
                entering += mass[p].leaving * odds.follow[entries[p].kind, k]
            earlier, now.reach, now.next = sums.latest[k], head, -1
            if before <= earlier < here and entries[earlier].kind == k:
                now.reach, mass[earlier].next = min(mass[earlier].reach + 1, last), e
            sums.latest[k], now.entering = e, entering * carried
            chain[head], leaving, looping = entering, 0.0, 0.0
            for s in range(now.reach, head - 1, -1):
                share = (
                    chain[s] * carried * np.exp(emission[symbols[t], seat + 8 * s])
                    if positional
                    else chain[s] * carried
                )
                leaving += share * odds.leave[s] * now.odds[LAST if s > head else ONLY]
                share *= odds.stay[s] * now.odds[MIDDLE if s > head else FIRST]
                total += share
                if s == last:
                    looping = share
                else:
                    chain[s + 1], looping = share + looping, 0.0
            now.leaving = leaving
            total += leaving
        sums.scale[t] = 1 / total

    ending = _TINY
    for e in range(first[max(tokens - 1, 0)], first[tokens]):
        ending += mass[e].leaving * sums.scale[tokens - 1] * odds.follow[entries[e].kind, edge]
    # Going back, `chain` holds the worth of reading the next token in each state, and `entering` is replaced
    # by that of the first state.
    for t in range(tokens - 1, -1, -1):
        scale = sums.scale[t]
        for e in range(first[t], first[t + 1]):
            k, now, result = entries[e].kind, mass[e], sums.posterior[e]
            head, last = np.int64(graph.kinds[k].chain), np.int64(graph.kinds[k].last)
            seat = graph.kinds[k].seat - 8 * head
            after = odds.follow[k, edge] / ending if t == tokens - 1 else 0.0
            for p in range(first[t + 1], first[min(t + 2, tokens)]):
                after += mass[p].entering * odds.follow[k, entries[p].kind]
            only = 0.0
            for s in range(head, now.reach + 1):
                gain = scale * np.exp(emission[symbols[t], seat + 8 * s]) if positional else scale
                worth = gain * odds.leave[s] * now.odds[LAST if s > head else ONLY] * after
                only = worth if s == head else only
                if now.next >= 0:
                    worth += (
                        gain * odds.stay[s] * now.odds[MIDDLE if s > head else FIRST] * chain[s + (s < last)]
                    )
                chain[s] = worth
            result[ONLY] = now.entering * only
            result[FIRST] = now.entering * (chain[head] - only)
            result[LAST] = now.leaving * scale * after - now.entering * only
            result[MIDDLE] = 0
            if now.next >= 0:
                result[MIDDLE] = (
                    sums.posterior[now.next, MIDDLE] + sums.posterior[now.next, LAST] - result[FIRST]
                )
            now.entering = chain[head]


@kernel()
def write_certainty(
    search: Search, sums: Sums, segments: int, spans: np.ndarray, certainty: np.ndarray
) -> None:
    """For each span of the traced path, the posterior of the least likely token of any of its segments."""
    entries, path = search.entries, search.path
    i, at = segments - 1, 0
    for n in range(len(spans)):
        while at < spans[n, 0]:
            at, i = at + entries[path[i]].length, i - 1
        least, j, t = np.float32(1), i, at
        while t < spans[n, 1]:
            k, length = entries[path[j]].kind, entries[path[j]].length
            e = np.int64(search.first[t])
            while entries[e].kind != k:
                e += 1
            for position in range(length):
                least = min(least, sums.posterior[e, lane_of(position, length)])
                e = sums.mass[e].next
            t, j = t + length, j - 1
        certainty[n] = least


@kernel(inline=True)
def lane_of(position: int, length: int) -> int:
    return ONLY if length == 1 else FIRST if position == 0 else LAST if position == length - 1 else MIDDLE
