"""Forward-backward over the kinds that the decoder's beam kept: how likely each was, at each token."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.decoding.viterbi import Search
from spanwatch.labeling.structure.graph import Graph, seats_of
from spanwatch.native.jit import Record, kernel
from spanwatch.native.simd import (
    FIRST,
    LAST,
    MIDDLE,
    ONLY,
    eight,
    exp,
    larger,
    load,
    load8,
    multiply_add,
    short_loops,
    smaller,
    store,
    store8,
    stretch,
    total,
)

CHAIN = np.dtype(
    [
        ("ring", "u8"),  # Where its ring starts. Its tables start twice as far on.
        ("size", "u8"),  # Of its ring: a power of two, and at least eight.
        ("only", "f8"),  # The chance that a segment is one token long.
        ("lasting", "f8"),  # The chance that it outlasts the ring.
        ("stay", "f8"),  # In the looping state.
        ("leave", "f8"),
        ("first_seat", "u8"),
        ("last_seat", "u8"),
    ]
)
MASS = np.dtype([("odds", "f4", 4), ("entering", "f8"), ("leaving", "f8"), ("next", "i4"), ("kind", "u4")])
# Every state gets a trace of mass, and odds are clipped, which keeps all products in float64's normal range.
# float32's is too narrow: the one path that survives may once have lain a hundred nats behind.
_TRACE, _MOST_WORTH, _FARTHEST_NATS = 1e-200, 1e200, 60
_ONE, _RING_SIZES = np.uint64(1), 8 << np.arange(16)


class Odds(NamedTuple):
    """A graph's transitions as probabilities.

    A segment that opens at token t sits in place t % size of its kind's ring for the next `size` tokens, and
    then joins the looping state. So nothing moves from place to place; the tables are read at a moving offset
    instead. They have a kind's positions from `size` down to 1, twice over.
    """

    follow: np.ndarray  # float64[K + 1, K + 1]
    chains: np.ndarray  # CHAIN[K]
    ends: np.ndarray  # float64[2 * places]; the chance that a segment's last token has this position
    seats: np.ndarray  # int64[2 * places]


class Sums(NamedTuple):
    mass: np.ndarray  # MASS[entries]
    scale: np.ndarray  # float64[tokens]
    rings: np.ndarray  # float64[places]; not yet weighed by the chance of a segment's length
    loops: np.ndarray  # float64[K]
    latest: np.ndarray  # uint32[K]; each kind's latest entry
    posterior: np.ndarray  # float32[entries, 4]; the result, by lane


def odds_of(graph: Graph) -> Odds:
    head, last, seats = graph.kinds["chain"], graph.kinds["last"], seats_of(graph)
    sizes = _RING_SIZES[np.searchsorted(_RING_SIZES, last - head - 1)]
    states = np.minimum(head[:, None] + np.arange(sizes.max() + 1), last[:, None])
    stay, leave = graph.stay.astype(float), graph.leave.astype(float)
    lasting, k = stay[states].cumsum(1), np.arange(len(head))
    chains, owner = np.empty(len(head), CHAIN), k.repeat(2 * sizes)
    chains["ring"], chains["size"] = sizes.cumsum() - sizes, sizes
    chains["only"], chains["lasting"] = np.exp(leave[head]), np.exp(lasting[k, sizes])
    chains["stay"], chains["leave"] = np.exp(stay[last]), np.exp(leave[last])
    chains["first_seat"], chains["last_seat"] = seats[head], seats[last]
    # Longer rings come first, so each kind's tables start at a multiple of its size.
    position = sizes[owner] - np.arange(len(owner)) % sizes[owner]
    ends = np.exp(lasting[owner, position - 1] + leave[states[owner, position]])
    return Odds(np.exp(graph.follow, dtype=float), chains, ends, seats[states[owner, position]])


@kernel(allocates=True)
def new_sums(odds: Odds, search: Search) -> Sums:
    entries = len(search.lanes)
    return Sums(
        np.empty(entries, MASS),
        np.empty(len(search.first)),
        np.zeros(len(odds.ends) // 2),
        np.zeros(len(odds.chains)),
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
            _backward(graph, odds, sums, e, t, min(after, _MOST_WORTH), emitted)


@kernel(inline=True)
def _forward(graph: Graph, odds: Odds, search: Search, sums: Sums, t: int, emitted: np.ndarray) -> float:
    """Move the mass in the rings and loops over token `t`, and return about how much there is of it then."""
    mass, before, here = sums.mass, search.first[max(t - 1, 0)], search.first[t]
    carried, whole = sums.scale[t - 1] if t else 1.0, 0.0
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

        opening = now.entering * _emit(graph, odds, sums, k, t, emitted)
        ring, ends, oldest = _turned(sums.rings, odds.ends, chain, t)
        middle, ending, loop = kept * now.odds[MIDDLE], eight(0.0), sums.loops[k]
        sums.loops[k] = (loop * chain.stay + ring[oldest] * chain.lasting) * middle + _TRACE
        for group in range(len(ring) >> 3):
            share = load8(ring, group)
            ending = multiply_add(share, load8(ends, group), ending)
            store8(ring, group, multiply_add(share, middle, _TRACE))
        ring[oldest] = begun = opening * now.odds[FIRST] + _TRACE
        older = (total(ending) + loop * chain.leave) * kept
        now.leaving = opening * chain.only * now.odds[ONLY] + older * now.odds[LAST] + _TRACE
        whole += now.leaving + (begun + older * now.odds[MIDDLE])
    return whole


@kernel(inline=True)
def _backward(
    graph: Graph, odds: Odds, sums: Sums, e: int, t: int, after: float, emitted: np.ndarray
) -> None:
    """Write an entry's posterior, given the worth of ending its segment there.

    The rings and loops now hold the worth of reading a token in each place, and `entering` becomes that of
    reading it first.
    """
    now, result, scale = sums.mass[e], sums.posterior[e], sums.scale[t]
    chain, going_on = odds.chains[now.kind], scale if now.next >= 0 else 0.0
    ring, ends, oldest = _turned(sums.rings, odds.ends, chain, t)
    only, begun = scale * after * chain.only * now.odds[ONLY], going_on * now.odds[FIRST] * ring[oldest]
    last, middle = min(scale * after * now.odds[LAST], _MOST_WORTH), going_on * now.odds[MIDDLE]
    for group in range(len(ring) >> 3):
        worth = multiply_add(load8(ring, group), middle, multiply_add(load8(ends, group), last, _TRACE))
        store8(ring, group, smaller(worth, _MOST_WORTH))
    looping = min(sums.loops[now.kind] * middle, _MOST_WORTH)
    ring[oldest] = ends[oldest] * last + chain.lasting * looping + _TRACE
    sums.loops[now.kind] = chain.leave * last + chain.stay * looping + _TRACE
    opening = _emit(graph, odds, sums, now.kind, t, emitted)
    only, begun = min(only * opening, _MOST_WORTH), min(begun * opening, _MOST_WORTH)
    result[ONLY], result[FIRST] = now.entering * only, now.entering * begun
    result[LAST], result[MIDDLE] = now.leaving * scale * after - result[ONLY], 0
    if now.next >= 0:
        result[MIDDLE] = sums.posterior[now.next, MIDDLE] + sums.posterior[now.next, LAST] - result[FIRST]
    now.entering = only + begun


@kernel(inline=True)
def _turned(
    rings: np.ndarray, table: np.ndarray, chain: Record, t: int
) -> tuple[np.ndarray, np.ndarray, np.uint64]:
    """A kind's ring, a table in line with it at token `t`, and the place of its oldest segment."""
    oldest = np.uint64(t) & (chain.size - _ONE)
    start = chain.ring + chain.ring + chain.size - oldest
    return stretch(rings, chain.ring, chain.size), stretch(table, start, chain.size), oldest


@kernel(inline=True)
def _emit(graph: Graph, odds: Odds, sums: Sums, k: int, t: int, emitted: np.ndarray) -> float:
    """Scale a kind's later states by their emissions, if there are any, and return its first state's."""
    if not len(emitted):
        return 1.0
    chain, stay = odds.chains[k], graph.panels.stay
    ring, seats, _ = _turned(sums.rings, odds.seats, chain, t)
    for place, seat in enumerate(seats):
        ring[place] *= np.exp(emitted[seat] - stay[seat])
    sums.loops[k] *= np.exp(emitted[chain.last_seat] - stay[chain.last_seat])
    return np.exp(emitted[chain.first_seat] - stay[chain.first_seat])


@kernel(inline=True)
def lane_of(position: int, length: int) -> int:
    return ONLY if length == 1 else FIRST if position == 0 else LAST if position == length - 1 else MIDDLE
