"""Forward-backward over the kinds that the decoder's beam kept: how likely each was, at each token."""

from typing import NamedTuple

import numpy as np

from spanwatch.jit import Record, kernel
from spanwatch.labeling.decoder import Search
from spanwatch.labeling.graph import Graph, seats_of
from spanwatch.labeling.vectors import (
    FIRST,
    LAST,
    MIDDLE,
    ONLY,
    eight,
    exp,
    larger,
    load,
    load8,
    short_loops,
    smaller,
    store,
    store8,
    total,
    where_reaching,
    window,
)

CHAIN = np.dtype([("start", "u4"), ("stop", "u4"), ("seat", "u8"), ("stay", "f8"), ("leave", "f8")])
STRETCH = np.dtype([("stay", "f8", 8), ("leave", "f8", 8), ("loops", "f8", 8), ("seat", "u8", 8)])
MASS = np.dtype([("odds", "f4", 4), ("entering", "f8"), ("leaving", "f8"), ("next", "i4"), ("kind", "u4")])
# Every state gets a trace of mass, and odds are clipped, which keeps all products in float64's normal range.
# float32's is too narrow: the one path that survives may once have lain a hundred nats behind.
_TRACE, _MOST_WORTH, _FARTHEST_NATS = 1e-200, 1e200, 60


class Odds(NamedTuple):
    """A graph's transitions as probabilities.

    A kind's first state is in `chains`. Its others come eight to a stretch, and the last one is repeated to
    fill the last stretch.
    """

    follow: np.ndarray  # float32[K + 1, K + 1]
    chains: np.ndarray  # CHAIN[K]
    stretches: np.ndarray  # STRETCH[]; `loops` is 1 for each kind's very last state


class Sums(NamedTuple):
    mass: np.ndarray  # MASS[entries]
    scale: np.ndarray  # float64[tokens]
    states: np.ndarray  # float64[stretches, 8]
    latest: np.ndarray  # uint32[K]; each kind's latest entry
    posterior: np.ndarray  # float32[entries, 4]; the result, by lane


def odds_of(graph: Graph) -> Odds:
    head, last = graph.kinds["chain"], graph.kinds["last"]
    stay, leave, sizes = np.exp(graph.stay), np.exp(graph.leave), (last - head + 7) // 8
    chains, stretches = np.empty(len(head), CHAIN), np.zeros(sizes.sum(), STRETCH)
    chains["stop"], chains["stay"], chains["leave"] = np.cumsum(sizes), stay[head], leave[head]
    chains["start"], k = chains["stop"] - sizes, np.repeat(np.arange(len(head)), sizes)[:, None]
    positions = np.arange(1, 8 * len(k) + 1).reshape(-1, 8) - 8 * chains["start"][k]
    states = np.minimum(head[k] + positions, last[k])
    stretches["stay"], stretches["leave"] = stay[states], leave[states]
    seats = seats_of(graph)
    chains["seat"], stretches["seat"] = seats[head], seats[states]
    stretches["loops"][chains["stop"] - 1, -1] = 1
    return Odds(np.exp(graph.follow), chains, stretches)


@kernel(allocates=True)
def new_sums(odds: Odds, search: Search) -> Sums:
    entries = len(search.lanes)
    return Sums(
        np.empty(entries, MASS),
        np.empty(len(search.first)),
        np.zeros((len(odds.stretches), 8)),
        np.zeros(len(odds.chains), np.uint32),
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
    short_loops()
    first, mass, edge = search.first, sums.mass, len(graph.kinds)
    for t in range(tokens):
        emitted = emission[symbols[t]] if len(emission) else graph.stay[:0]
        sums.scale[t] = 1 / _forward(graph, odds, search, sums, t, emitted)
    ending = _TRACE
    for e in range(first[max(tokens - 1, 0)], first[tokens]):
        ending += mass[e].leaving * sums.scale[tokens - 1] * odds.follow[mass[e].kind, edge]
    for t in range(tokens - 1, -1, -1):
        emitted = emission[symbols[t]] if len(emission) else graph.stay[:0]
        for e in range(first[t], first[t + 1]):
            onward = odds.follow[mass[e].kind]
            after = onward[edge] / ending if t == tokens - 1 else 0.0
            for p in range(first[t + 1], first[min(t + 2, tokens)]):
                after += mass[p].entering * onward[mass[p].kind]
            _backward(graph, odds, sums, e, sums.scale[t], min(after, _MOST_WORTH), emitted)


@kernel(inline=True)
def _forward(graph: Graph, odds: Odds, search: Search, sums: Sums, t: int, emitted: np.ndarray) -> float:
    """Move the mass in `sums.states` over token `t`, and return all that there is of it then."""
    mass, states = sums.mass, sums.states
    before, here = search.first[max(t - 1, 0)], search.first[t]
    carried, whole, staying = sums.scale[t - 1] if t else 1.0, 0.0, eight(0.0)
    for e in range(here, search.first[t + 1]):
        k, now = search.entries[e].kind, mass[e]
        chain, nats = odds.chains[k], load(search.lanes, e) - search.gain[t]
        store(now.odds, 0, exp(larger(smaller(nats, _FARTHEST_NATS), -_FARTHEST_NATS)))
        entering = 0.0 if t else odds.follow[len(graph.kinds), k]
        for p in range(before, here):
            entering += mass[p].leaving * odds.follow[mass[p].kind, k]
        earlier, kept = sums.latest[k], 0.0
        if before <= earlier < here and mass[earlier].kind == k:
            mass[earlier].next, kept = e, carried
        sums.latest[k], now.kind, now.next, now.entering = e, k, -1, entering * carried

        opening = now.entering * _emit(graph, odds, chain, emitted, states)
        middle, leaving = kept * now.odds[MIDDLE], eight(0.0)
        moved = eight(opening * chain.stay * now.odds[FIRST])
        whole += opening * chain.stay * now.odds[FIRST]
        for s in range(chain.start, chain.stop):
            stretch, share, behind = odds.stretches[s], load8(states, s), moved
            leaving, moved = (
                leaving + share * load8(stretch.leave, 0),
                share * load8(stretch.stay, 0) * middle,
            )
            store8(states, s, window(behind, moved, 7) + (moved * load8(stretch.loops, 0) + _TRACE))
            staying = staying + moved
        now.leaving = opening * chain.leave * now.odds[ONLY] + total(leaving) * kept * now.odds[LAST] + _TRACE
        whole += now.leaving
    return whole + total(staying)


@kernel(inline=True)
def _backward(
    graph: Graph, odds: Odds, sums: Sums, e: int, scale: float, after: float, emitted: np.ndarray
) -> None:
    """Write an entry's posterior, given the worth of ending its segment there.

    `sums.states` now holds the worth of reading a token in each state, and `entering` becomes the first's.
    """
    now, states, result = sums.mass[e], sums.states, sums.posterior[e]
    chain, going_on = odds.chains[now.kind], scale if now.next >= 0 else 0.0
    only = scale * after * chain.leave * now.odds[ONLY]
    begun = going_on * chain.stay * now.odds[FIRST] * states[chain.start, 0]
    last, middle = min(scale * after * now.odds[LAST], _MOST_WORTH), going_on * now.odds[MIDDLE]
    for s in range(chain.start, chain.stop):
        stretch, worth = odds.stretches[s], load8(states, s)
        ahead = window(worth, load8(states, min(s + 1, chain.stop - 1)), 1)
        ahead = where_reaching(load8(stretch.loops, 0), 1, worth, ahead)
        worth = load8(stretch.leave, 0) * last + load8(stretch.stay, 0) * ahead * middle
        store8(states, s, smaller(worth, _MOST_WORTH) + _TRACE)
    opening = _emit(graph, odds, chain, emitted, states)
    only, begun = min(only * opening, _MOST_WORTH), min(begun * opening, _MOST_WORTH)
    result[ONLY], result[FIRST] = now.entering * only, now.entering * begun
    result[LAST], result[MIDDLE] = now.leaving * scale * after - result[ONLY], 0
    if now.next >= 0:
        result[MIDDLE] = sums.posterior[now.next, MIDDLE] + sums.posterior[now.next, LAST] - result[FIRST]
    now.entering = only + begun


@kernel(inline=True)
def _emit(graph: Graph, odds: Odds, chain: Record, emitted: np.ndarray, states: np.ndarray) -> float:
    """Scale a kind's later states by their emissions, if there are any, and return its first state's."""
    if not len(emitted):
        return 1.0
    for s in range(chain.start, chain.stop):
        for i, seat in enumerate(odds.stretches[s].seat):
            states[s, i] *= np.exp(emitted[seat] - graph.panels.stay[seat])
    return np.exp(emitted[chain.seat] - graph.panels.stay[chain.seat])


@kernel(inline=True)
def lane_of(position: int, length: int) -> int:
    return ONLY if length == 1 else FIRST if position == 0 else LAST if position == length - 1 else MIDDLE
