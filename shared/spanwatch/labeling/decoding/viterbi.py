"""Marker insertion: Viterbi over position chains, with the markers as part of the transitions.

The decoder knows scores and nothing of words. A token's score in a segment is the sum of two columns of its
score row (the kind's label and its nesting), each at the lane that says where in the segment the token
stands, plus, if there is one, the state's entry in a classic emission matrix. Indexes are unsigned where they
can be, which spares numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.structure.graph import FOLDED_KINDS, IMPOSSIBLE, Graph
from spanwatch.native.jit import Record, kernel, prefetch
from spanwatch.native.simd import (
    bits_reaching,
    by_lane,
    eight,
    first_halves,
    larger,
    largest,
    load,
    load8,
    lowest_bit,
    second_halves,
    short_loops,
    smaller,
    store,
    store8,
    total,
    where_reaching,
)

_ROOMY_ENTRIES = 4_000_000
_ONE, _EIGHT = np.uint64(1), np.uint64(8)
ENTRY = np.dtype([("kind", "u4"), ("length", "u4"), ("exit", "f4")])
FRONT = np.dtype(
    {  # The search in one panel, after the latest token.
        "names": [
            "exit",  # The score of the best path that ends a segment of this kind here.
            "length",  # Of that segment.
            "best",  # The same score, or that of a better path on which the segment goes on.
            "arriving",  # The score of the best path on which this kind comes next.
            "looped",  # The tokens read by the segment that is in the looping state.
            "reach",  # The last position that may hold a path, or 0 if all its kinds were dropped.
            "next_reach",
        ],
        "formats": [("f4", 8), ("u4", 8), ("f4", 8), ("f4", 8), ("u4", 8), "u4", "u4"],
        "itemsize": 192,
    }
)


class Search(NamedTuple):
    """Working memory for strings up to a set length. Token t owns `entries[first[t]:first[t + 1]]`."""

    entries: np.ndarray  # ENTRY[]; the kinds that were within the beam at each token, as FRONT had them
    lanes: np.ndarray  # float32[entries, 4]; each one's scores, or empty if no posteriors are wanted
    first: np.ndarray  # uint32[tokens + 1]
    states: np.ndarray  # float32[seats]; the best score of a path that reads the next token in each seat
    fronts: np.ndarray  # FRONT[panels]
    gain: np.ndarray  # float32[tokens]; by how much each token raised the best score
    leaders: np.ndarray  # float32[beam.kinds]; scratch, whose first holds the beam's floor between calls
    path: np.ndarray  # uint32[tokens]; the entries that end the best path's segments, last first


class Beam(NamedTuple):
    """A folded graph is always searched exactly."""

    width: float  # Kinds this far below the best are dropped. Infinity makes the search exact.
    kinds: int  # The most kinds alive at one token.
    bonus: float  # Added wherever a span opens.


class _Reading(NamedTuple):
    """The tokens of one call to `advance`."""

    at: int
    scores: np.ndarray
    emission: np.ndarray
    symbols: np.ndarray
    bonus: np.float32


@kernel()
def beam_for(tokens: int, beam: Beam) -> Beam:
    """A very long string keeps fewer kinds alive, which bounds the memory of its search."""
    if tokens * beam.kinds <= _ROOMY_ENTRIES:
        return beam
    return Beam(beam.width, min(beam.kinds, max(_ROOMY_ENTRIES // tokens, FOLDED_KINDS)), beam.bonus)


@kernel(allocates=True)
def new_search(graph: Graph, tokens: int, beam: Beam, posteriors: bool) -> Search:
    """For strings of up to so many tokens, each decoded with `beam_for` of this beam."""
    kinds = len(graph.kinds) if len(graph.kinds) <= FOLDED_KINDS else min(beam.kinds, len(graph.kinds))
    entries = min(tokens * kinds, max(_ROOMY_ENTRIES, tokens * FOLDED_KINDS))
    return Search(
        np.empty(entries + FOLDED_KINDS, ENTRY),  # A folded graph writes one for each place.
        np.empty((entries if posteriors else 0, 4), np.float32),
        np.zeros(tokens + 1, np.uint32),
        np.zeros(len(graph.panels.stay), np.float32),
        np.zeros(len(graph.panels.heads), FRONT),
        np.empty(tokens, np.float32),
        np.empty(kinds, np.float32),
        np.empty(tokens, np.uint32),
    )


@kernel()
def advance(
    graph: Graph,
    search: Search,
    beam: Beam,
    at: int,
    scores: np.ndarray,
    emission: np.ndarray,
    symbols: np.ndarray,
) -> None:
    """Read tokens `at` to `at + len(scores)` of a string; calls for one string come in order from 0.

    `scores` is float32[tokens, columns, 4]. `emission` is empty, or is float32[symbols, seats] with a row
    number in `symbols` for each of these tokens; it includes the panels' `stay`. A token costs
    O(seats + beam.kinds * K), which is linear in the size of the graph. Ties go to the shorter last segment.
    Scores are measured from the best of the token before, so float32 stays precise at any length.
    """
    short_loops()
    for p in range(0 if at else len(search.fronts)):
        search.fronts[p].reach = 0
        store8(search.fronts[p].arriving, 0, load8(graph.follow[len(graph.kinds)], p))
    reading = _Reading(at, scores, emission, symbols, np.float32(beam.bonus))
    if len(graph.kinds) <= FOLDED_KINDS:
        _advance_all(graph, search, reading)
    else:
        _advance_best(graph, search, reading, np.float32(beam.width), beam.kinds)
    for i in range(len(scores) if len(search.lanes) else 0):
        for e in range(search.first[np.uint64(at + i)], search.first[np.uint64(at + i + 1)]):
            kind = graph.kinds[search.entries[e].kind]
            store(search.lanes, e, load(scores[i], kind.label) + load(scores[i], kind.nesting))


@kernel(inline=True)
def _advance_all(graph: Graph, search: Search, reading: _Reading) -> None:
    """A folded graph needs no beam: choosing among so few kinds takes longer than keeping them all."""
    front, kinds, emission = search.fronts[0], np.uint64(len(graph.kinds)), reading.emission
    top, arriving = search.gain[reading.at - 1] if reading.at else np.float32(0), load8(front.arriving, 0)
    for i in range(len(reading.scores)):
        for seat in range(0, emission.shape[1], 16):
            prefetch(emission[np.uint32(reading.symbols[min(i + 2, len(reading.symbols) - 1)])], seat)
        t = np.uint64(reading.at + i)
        search.gain[t] = top = largest(_step(graph, search, reading, i, 0, arriving, top, IMPOSSIBLE, True))
        arriving = eight(IMPOSSIBLE)
        for k in range(FOLDED_KINDS):
            leaving = _keep(search.fronts, np.uint64(k), search.entries[t * kinds + np.uint64(k)])
            arriving = larger(arriving, load8(graph.follow[k], 0) + leaving)
        search.first[t + _ONE] = (t + _ONE) * kinds
    store8(front.arriving, 0, arriving)


@kernel(inline=True)
def _advance_best(graph: Graph, search: Search, reading: _Reading, width: np.float32, most: int) -> None:
    fronts, floor, stop = search.fronts, search.leaders[0], np.uint64(search.first[reading.at])
    top = search.gain[reading.at - 1] if reading.at else np.float32(0)
    for i in range(len(reading.scores)):
        t, tops = np.uint64(reading.at + i), eight(IMPOSSIBLE)
        for p in range(len(fronts)):
            best = _step(graph, search, reading, i, p, load8(fronts[p].arriving, 0), top, floor, False)
            store8(fronts[p].best, 0, best)
            store8(fronts[p].arriving, 0, IMPOSSIBLE)
            tops = larger(tops, best)
        search.gain[t] = top = largest(tops)
        floor = larger(top - width, IMPOSSIBLE / np.float32(2))
        if most < len(graph.kinds) and _count(fronts, floor) > most:
            floor = _raised_floor(fronts, search.leaders[:most], floor)
        for p in range(0, len(fronts), 8):
            bits = _reaching(fronts, p, floor)
            while bits:
                k = np.uint64(8 * p) + lowest_bit(bits)
                leaving, onward = _keep(fronts, k, search.entries[stop]), graph.follow[k]
                for q in range(len(fronts)):
                    arriving = fronts[q].arriving
                    store8(arriving, 0, larger(load8(onward, q) + leaving, load8(arriving, 0)))
                stop, bits = stop + _ONE, bits & (bits - _ONE)
        search.first[t + _ONE] = stop
    search.leaders[0] = floor


@kernel(inline=True)
def _step(
    graph: Graph,
    search: Search,
    reading: _Reading,
    i: int,
    p: int,
    arriving: Record,
    top: np.float32,
    floor: np.float32,
    is_folded: bool,
) -> Record:
    """Panel `p` reads token `i`, in new segments and old ones. Returns the best score in each place."""
    panel, front, states, leave = graph.panels.heads[p], search.fronts[p], search.states, graph.panels.leave
    moves = reading.emission[np.uint32(reading.symbols[i])] if len(reading.emission) else graph.panels.stay
    head, final = 0 if is_folded else np.int64(panel.top), np.int64(panel.size) - 1
    reach = np.int64(front.reach)
    first, middle, last, only = by_lane(reading.scores[i], panel.label)
    if graph.stacks.shape[1] > 1:
        a, b, c, d = by_lane(reading.scores[i], panel.nesting)
        first, middle, last, only = first + a, middle + b, last + c, only + d

    # A new segment.
    score = load8(moves, head) + load8(panel.opens, 0) * reading.bonus
    ending, length = score + (load8(leave, head) + only) + (arriving - top), eight(np.uint32(1))
    best = begun = score + first + (arriving - top)
    looping, looped = eight(IMPOSSIBLE), load8(front.looped, 0) + 1
    if reach:  # Older segments end here or move on, from the last position down, so as to work in place.
        last, middle = last - middle, middle - top
        if not is_folded:  # Kinds that the beam dropped at the token before die here.
            middle = where_reaching(load8(front.best, 0), floor, middle, IMPOSSIBLE)
        going, leaving, longer, position = looping, looping, length, eight(np.uint32(reach + 1))
        if reach == final:
            going = looping = load8(states, head + final) + load8(moves, head + final) + middle
            leaving, longer, position = looping + load8(leave, head + final), looped, position - 1
        for s in range(head + min(reach, final - 1), head, -1):
            score = load8(states, s) + load8(moves, s) + middle
            store8(states, s + 1, score)
            going, score = larger(going, score), score + load8(leave, s)
            longer = where_reaching(score, leaving, position, longer)
            leaving, position = larger(leaving, score), position - 1
        leaving, best = leaving + last, larger(best, going)
        ending, length = larger(ending, leaving), where_reaching(ending, leaving, length, longer)
    best = larger(best, ending)
    if is_folded:  # What reaches the end of a first half goes on in the second.
        begun, looping = first_halves(begun, looping), second_halves(eight(IMPOSSIBLE), looping)
        leaving, longer = second_halves(ending, ending), second_halves(length, length) + final
        ending, length = larger(ending, leaving), where_reaching(ending, leaving, length, longer)
    store8(states, head + 1, begun)
    if reach + 1 >= final:  # The last state keeps the better of the path that came in and the one that loops.
        score = load8(states, head + final)
        store8(front.looped, 0, where_reaching(score, looping, final, looped))
        store8(states, head + final, larger(score, looping))
    store8(front.exit, 0, ending)
    store8(front.length, 0, length)
    front.reach, front.next_reach = 0, min(reach + 1, final)
    return best


@kernel(inline=True)
def _reaching(fronts: np.ndarray, p: int, floor: np.float32) -> np.uint64:
    """A bit for each kind that reaches the floor, in the eight panels from `p` on."""
    bits = np.uint64(0)
    for i in range(min(len(fronts) - p, 8)):
        bits |= bits_reaching(load8(fronts[np.uint64(p + i)].best, 0), floor) << np.uint64(8 * i)
    return bits


@kernel(inline=True)
def _count(fronts: np.ndarray, floor: np.float32) -> int:
    counts = eight(np.float32(0))
    for p in range(len(fronts)):
        counts = counts + where_reaching(load8(fronts[p].best, 0), floor, 1, 0)
    return int(total(counts))


@kernel(inline=True)
def _raised_floor(fronts: np.ndarray, leaders: np.ndarray, floor: np.float32) -> np.float32:
    """One that just `len(leaders)` kinds reach. Of those that tie for the last place, the later are sunk."""
    for at in range(len(leaders)):
        leaders[at] = IMPOSSIBLE
    runner_up = IMPOSSIBLE
    for p in range(0, len(fronts), 8):
        bits = _reaching(fronts, p, floor)
        while bits:
            k, bits = np.uint64(8 * p) + lowest_bit(bits), bits & (bits - _ONE)
            score = fronts[k // _EIGHT].best[k % _EIGHT]
            for at in range(len(leaders)):
                leaders[at], score = larger(score, leaders[at]), smaller(score, leaders[at])
            runner_up = larger(runner_up, score)
    floor, k = leaders[-1], np.uint64(8 * len(fronts))
    excess = _count(fronts, floor) - len(leaders) if runner_up == floor else 0
    while excess:
        k -= _ONE
        if fronts[k // _EIGHT].best[k % _EIGHT] == floor:
            fronts[k // _EIGHT].best[k % _EIGHT], excess = IMPOSSIBLE, excess - 1
    return floor


@kernel(inline=True)
def _keep(fronts: np.ndarray, k: np.uint64, entry: Record) -> np.float32:
    """Give a kind its entry and keep its panel alive. Returns its exit."""
    front = fronts[k // _EIGHT]
    leaving, length, front.reach = front.exit[k % _EIGHT], front.length[k % _EIGHT], front.next_reach
    entry.kind, entry.length, entry.exit = k, length, leaving
    return leaving
