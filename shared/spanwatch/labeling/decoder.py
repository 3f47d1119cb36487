"""Marker insertion: Viterbi over position chains, with the markers folded into the transitions.

The decoder knows scores and nothing of words. A token's score in a segment is the sum of two columns of its
score row (the kind's label and its nesting), each at the lane that says where in the segment the token
stands, plus, if there is one, the state's entry in a classic emission matrix. Indexes are unsigned where they
can be, which spares numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.jit import Record, kernel
from spanwatch.labeling.graph import IMPOSSIBLE, Graph
from spanwatch.labeling.vectors import (
    bits_reaching,
    by_lane,
    eight,
    either,
    larger,
    largest,
    load,
    load8,
    lowest_bit,
    short_loops,
    smaller,
    store,
    store8,
    total,
    where_reaching,
)

_ROOMY_ENTRIES, _FEWEST_KINDS = 4_000_000, 4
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
        "formats": [("f4", 8)] * 5 + ["u4"] * 2,
        "itemsize": 192,
    }
)


class Search(NamedTuple):
    """Working memory for strings up to a set length. Token t owns `entries[first[t]:first[t + 1]]`."""

    entries: np.ndarray  # ENTRY[]; the kinds that were within the beam at each token, as FRONT had them
    lanes: np.ndarray  # float32[entries, 4]; each one's scores, or empty if no posteriors are wanted
    first: np.ndarray  # uint32[tokens + 1]
    states: np.ndarray  # float32[rows, 8]; the best score of a path that reads the next token in each seat
    fronts: np.ndarray  # FRONT[panels]
    gain: np.ndarray  # float32[tokens]; by how much each token raised the best score
    leaders: np.ndarray  # float32[beam.kinds]; scratch, whose first holds the beam's floor between calls
    path: np.ndarray  # uint32[tokens]; the entries that end the best path's segments, last first


class Beam(NamedTuple):
    width: float  # Kinds this far below the best are dropped. Infinity makes the search exact.
    kinds: int  # The most kinds alive at one token.
    bonus: float  # Added wherever a span opens.


@kernel()
def beam_for(tokens: int, beam: Beam) -> Beam:
    """A very long string keeps fewer kinds alive, which bounds the memory of its search."""
    if tokens * beam.kinds <= _ROOMY_ENTRIES:
        return beam
    return Beam(beam.width, min(beam.kinds, max(_ROOMY_ENTRIES // tokens, _FEWEST_KINDS)), beam.bonus)


@kernel(allocates=True)
def new_search(graph: Graph, tokens: int, beam: Beam, posteriors: bool) -> Search:
    """For strings of up to so many tokens, each decoded with `beam_for` of this beam."""
    kinds = len(graph.kinds)
    entries = min(tokens * min(beam.kinds, kinds), max(_ROOMY_ENTRIES, tokens * _FEWEST_KINDS))
    return Search(
        np.empty(entries, ENTRY),
        np.empty((entries if posteriors else 0, 4), np.float32),
        np.zeros(tokens + 1, np.uint32),
        np.zeros(graph.panels.stay.shape, np.float32),
        np.zeros(len(graph.panels.heads), FRONT),
        np.empty(tokens, np.float32),
        np.empty(min(beam.kinds, kinds), np.float32),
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

    `scores` is float32[tokens, columns, 4]. `emission` is float32[symbols, seats] with a row number in
    `symbols` for each of these tokens, or is empty. A token costs O(seats + beam.kinds * K), which is linear
    in the size of the graph. Ties go to the shorter last segment. Scores are measured from the best of the
    token before, so float32 stays precise at any length.
    """
    short_loops()
    fronts, first = search.fronts, search.first
    top, floor = search.gain[at - 1] if at else np.float32(0), search.leaders[0]
    for p in range(0 if at else len(fronts)):
        fronts[p].reach = 0
        store8(fronts[p].arriving, 0, load8(graph.follow[len(graph.kinds)], p))
    for i in range(len(scores)):
        t, row, tops = np.uint64(at + i), scores[i], eight(IMPOSSIBLE)
        emitted = emission[np.uint32(symbols[i])] if len(emission) else graph.stay[:0]
        for p in range(len(fronts)):
            tops = larger(tops, _step(graph, search, p, row, emitted, top, floor, np.float32(beam.bonus)))
        search.gain[t] = top = largest(tops)
        floor = larger(top - np.float32(beam.width), IMPOSSIBLE / np.float32(2))
        if beam.kinds < len(graph.kinds) and _count(fronts, floor) > beam.kinds:
            floor = _raised_floor(fronts, search.leaders[: beam.kinds], floor)
        stop = here = np.uint64(first[t])
        for p in range(0, len(fronts), 8):
            bits = _reaching(fronts, p, floor)
            while bits:
                _keep(graph, fronts, np.uint64(8 * p) + lowest_bit(bits), search.entries[stop])
                stop, bits = stop + _ONE, bits & (bits - _ONE)
        for e in range(here, stop if len(search.lanes) else here):
            kind = graph.kinds[search.entries[e].kind]
            store(search.lanes, e, load(row, kind.label) + load(row, kind.nesting))
        first[t + _ONE] = stop
    search.leaders[0] = floor


@kernel(inline=True)
def _step(
    graph: Graph,
    search: Search,
    p: int,
    row: np.ndarray,
    emitted: np.ndarray,
    top: np.float32,
    floor: np.float32,
    bonus: np.float32,
) -> Record:
    """A panel's kinds read a token, in a new segment or an old one. Returns their best scores."""
    panel, front, states = graph.panels.heads[p], search.fronts[p], search.states
    stay, leave = graph.panels.stay, graph.panels.leave
    head, final, reach = np.int64(panel.top), np.int64(panel.size) - 1, np.int64(front.reach)
    first, middle, last, only = by_lane(row, panel.label)
    if graph.stacks.shape[1] > 1:
        a, b, c, d = by_lane(row, panel.nesting)
        first, middle, last, only = first + a, middle + b, last + c, only + d

    # A new segment.
    score = load8(front.arriving, 0) + (load8(panel.opens, 0) * bonus - top)
    score = score + load8(emitted, head) if len(emitted) else score
    ending, length = score + (load8(leave, head) + only), eight(1)
    best = begun = score + (load8(stay, head) + first)
    looping, looped = eight(IMPOSSIBLE), load8(front.looped, 0) + 1
    if reach:  # Older segments end here or move on, from the last position down, so as to work in place.
        # Kinds that the beam dropped at the token before die here.
        rebase = where_reaching(load8(front.best, 0), floor, -top, IMPOSSIBLE)
        middle, leaving, longer, position = middle + rebase, looping, length, eight(reach + 1)
        if reach == final:
            score = load8(states, head + final)
            score = score + load8(emitted, head + final) if len(emitted) else score
            leaving, longer = score + load8(leave, head + final), looped
            looping, position = score + load8(stay, head + final) + middle, position - 1
        for s in range(head + min(reach, final - 1), head, -1):
            score = load8(states, s) + load8(emitted, s) if len(emitted) else load8(states, s)
            longer = where_reaching(score + load8(leave, s), leaving, position, longer)
            leaving, position = larger(leaving, score + load8(leave, s)), position - 1
            score = score + load8(stay, s) + middle
            store8(states, s + 1, score)
            best = larger(best, score)
        leaving = leaving + (last + rebase)
        ending, length = larger(ending, leaving), where_reaching(ending, leaving, length, longer)
    store8(states, head + 1, begun)
    if reach + 1 >= final:  # The last state keeps the better of the path that came in and the one that loops.
        score = load8(states, head + final)
        store8(front.looped, 0, where_reaching(score, looping, final, looped))
        store8(states, head + final, larger(score, looping))
    best = larger(larger(best, looping), ending)
    store8(front.exit, 0, ending)
    store8(front.length, 0, length)
    store8(front.best, 0, best)
    store8(front.arriving, 0, IMPOSSIBLE)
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
    counts = eight(0)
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
def _keep(graph: Graph, fronts: np.ndarray, k: np.uint64, entry: Record) -> None:
    """Give a kind its entry, keep its panel alive, and let every kind follow it."""
    front, onward, entry.kind = fronts[k // _EIGHT], graph.follow[k], k
    entry.exit = leaving = front.exit[k % _EIGHT]
    entry.length, front.reach = np.int32(front.length[k % _EIGHT]), front.next_reach
    for p in range(len(fronts)):
        store8(fronts[p].arriving, 0, larger(load8(onward, p) + leaving, load8(fronts[p].arriving, 0)))


@kernel()
def trace(graph: Graph, search: Search, tokens: int) -> int:
    """Fill `search.path` after the string's last token, and return the number of segments."""
    entries, segments, following = search.entries, 0, np.int64(len(graph.kinds))
    while tokens > 0:
        entry, best = np.int64(search.first[tokens - 1]), np.float32(-np.inf)
        for e in range(search.first[tokens - 1], search.first[tokens]):
            score = entries[e].exit + graph.follow[entries[e].kind, np.uint32(following)]
            entry, best = either(score > best, np.int64(e), entry), larger(score, best)
        search.path[segments] = entry
        segments, tokens, following = (
            segments + 1,
            tokens - entries[entry].length,
            np.int64(entries[entry].kind),
        )
    return segments


@kernel()
def write_spans(graph: Graph, search: Search, segments: int, spans: np.ndarray, n: int) -> int:
    """Write the traced path's (start, end, label) from row `n` on, by start and outermost first.

    Returns the next free row. While a span is open, its `end` holds the row of the span around it.
    """
    at, depth, innermost = 0, np.int64(0), -1
    for i in range(segments - 1, -2, -1):
        kept = opened = k = np.int64(0)
        if i >= 0:
            k = np.int64(search.entries[search.path[i]].kind)
            opened = np.int64(graph.kinds[k].opened)
            kept = graph.kinds[k].depth - opened
        for _ in range(depth - kept):
            outer = spans[innermost, 1]
            spans[innermost, 1], innermost = at, outer
        for level in range(kept, kept + opened):
            spans[n, 0], spans[n, 1], spans[n, 2] = at, innermost, graph.stacks[k, level]
            innermost, n = n, n + 1
        depth = kept + opened
        at += search.entries[search.path[i]].length if i >= 0 else 0
    return n


@kernel()
def drop_repeats(spans: np.ndarray) -> int:
    """Keep one of the spans that have the same edges and label, at the front. Returns how many are kept.

    A label can nest in itself, and the two can then happen to end together.
    """
    kept = 0
    for n in range(len(spans)):
        start, end, label, other = spans[n, 0], spans[n, 1], spans[n, 2], kept - 1
        while (
            other >= 0 and spans[other, 0] == start and (spans[other, 1] != end or spans[other, 2] != label)
        ):
            other -= 1
        if other < 0 or spans[other, 0] != start:
            spans[kept, 0], spans[kept, 1], spans[kept, 2] = start, end, label
            kept += 1
    return kept
