"""Marker insertion: Viterbi over position chains, with the markers folded into the transitions.

The decoder knows scores and nothing of words. A token's score in a segment is the sum of two columns of its
score row (the kind's label and its nesting), each at the lane that says where in the segment the token
stands, plus, if there is one, the state's entry in a classic emission matrix. Indexes are unsigned where they
can be, which spares numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.compiled import kernel
from spanwatch.labeling.lanes import FIRST, LAST, MIDDLE, ONLY, larger, load, short_loops, store

NESTINGS = 6  # The first score columns describe nesting; the rest are labels.
IMPOSSIBLE = np.float32(-1e30)
_ROOMY_ENTRIES, _FEWEST_KINDS = 4_000_000, 4
KIND = np.dtype(
    [
        ("chain", "u4"),  # Its first state.
        ("last", "u4"),  # Its last state, which loops. Never the first.
        ("label", "u4"),  # Its two score columns.
        ("nesting", "u4"),
        ("opened", "u4"),
        ("depth", "u4"),
    ]
)
ENTRY = np.dtype(
    [
        ("lanes", "f4", 4),
        ("kind", "u4"),
        ("length", "u4"),  # Of the best segment of this kind that ends at this token.
        ("exit", "f4"),  # The score of the best path that ends that segment here.
        ("best", "f4"),  # The same, or that of a better path on which the segment goes on.
    ]
)
REACH = np.dtype([("low", "u4"), ("high", "u4"), ("entry", "u4"), ("loop_start", "u4")])


class Graph(NamedTuple):
    """Kinds, sorted by label column. Index K in `follow` stands for the string's start and its end."""

    kinds: np.ndarray  # KIND[K]
    stacks: np.ndarray  # int32[K, deepest]; label numbers, outermost first
    by_column: np.ndarray  # uint32[columns + 1]; the kinds of each label column
    follow: np.ndarray  # float32[K + 1, K + 1 padded to a multiple of 4]; log probability, indexed [from, to]
    stay: np.ndarray  # float32[states]; log probability that the segment goes on after this position
    leave: np.ndarray  # float32[states]


class Search(NamedTuple):
    """Working memory for strings up to a set length. Token t owns `entries[first[t]:first[t + 1]]`."""

    entries: np.ndarray  # ENTRY[]; the kinds that were within the beam at each token
    first: np.ndarray  # uint32[tokens + 1]
    states: np.ndarray  # float32[states]; the best score of a path that reads the next token in each state
    reach: np.ndarray  # REACH[K]; a kind's live states, latest entry, and where its loop's segment began
    scratch: np.ndarray  # float32[K + 1]
    path: np.ndarray  # uint32[tokens]; the entries that end the best path's segments, last first


class Beam(NamedTuple):
    width: float  # Paths this far below the best are dropped. Infinity makes the search exact.
    kinds: int  # The most kinds alive at one token.
    bonus: float  # Added wherever a span opens.


@kernel()
def beam_for(tokens: int, beam: Beam) -> Beam:
    """A very long string keeps fewer kinds alive, which bounds the memory of its search."""
    if tokens * beam.kinds <= _ROOMY_ENTRIES:
        return beam
    return Beam(beam.width, min(beam.kinds, max(_ROOMY_ENTRIES // tokens, _FEWEST_KINDS)), beam.bonus)


@kernel(allocates=True)
def new_search(graph: Graph, tokens: int, beam: Beam) -> Search:
    """For strings of up to so many tokens, each decoded with `beam_for` of this beam."""
    kinds = len(graph.kinds)
    entries = min(tokens * min(beam.kinds, kinds), max(_ROOMY_ENTRIES, tokens * _FEWEST_KINDS))
    return Search(
        np.empty(entries + kinds + 1, ENTRY),
        np.zeros(tokens + 1, np.uint32),
        np.empty(len(graph.stay), np.float32),
        np.zeros(kinds, REACH),
        np.empty(graph.follow.shape[1] + min(beam.kinds, kinds), np.float32),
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

    `scores` is float32[tokens, columns, 4]. `emission` is float32[symbols, states] with a row number in
    `symbols` for each of these tokens, or is empty. A token costs O(live states + beam.kinds * K), which is
    linear in the size of the graph. Ties go to the shorter last segment. Scores are measured from the best of
    the token before, so float32 stays precise at any length.
    """
    short_loops()
    entries, first = search.entries, search.first
    for i in range(len(scores)):
        t = at + i
        before, here, carry = first[max(t - 1, 0)], first[t], IMPOSSIBLE if t else np.float32(0)
        for e in range(before, here):
            carry = larger(carry, entries[e].best)
        emitted = emission[symbols[i]] if len(emission) else graph.stay[:0]
        n, top = _go_on(graph, search, t, scores[i], emitted, carry)
        n, top = _start_segments(graph, search, beam, t, scores[i], emitted, carry, n, top)
        first[t + 1] = _prune(search, beam, here, n, top)


@kernel(inline=True)
def _go_on(
    graph: Graph, search: Search, t: int, row: np.ndarray, emitted: np.ndarray, carry: np.float32
) -> tuple:
    """Each live state reads the token and hands over. Returns the next entry and the top score."""
    entries, states, stay, leave = search.entries, search.states, graph.stay, graph.leave
    n, top = np.uint64(search.first[t]), IMPOSSIBLE
    for e in range(search.first[max(t - 1, 0)], search.first[t]):
        k = entries[e].kind
        kind, alive, entry = graph.kinds[k], search.reach[k], entries[n]
        low, high, last = np.int64(alive.low), np.int64(alive.high), np.int64(kind.last)
        if low > high:
            continue
        for s in range(low, high + 1 if len(emitted) else low):
            states[s] += emitted[s]
        store(entry.lanes, 0, load(row, kind.label) + load(row, kind.nesting))
        middle, looping = entry.lanes[MIDDLE] - carry, IMPOSSIBLE
        leaving, length, staying = IMPOSSIBLE, 0, IMPOSSIBLE
        if high == last:
            leaving, length = states[kind.last] + leave[kind.last], t - alive.loop_start
            staying = looping = states[kind.last] + stay[kind.last] + middle
        chain = np.int64(kind.chain)
        for position in range(min(high, last - 1) - chain, low - chain - 1, -1):
            state = np.uint64(chain + position)
            length = position if states[state] + leave[state] >= leaving else length
            leaving = larger(states[state] + leave[state], leaving)
            states[state + np.uint64(1)] = score = states[state] + stay[state] + middle
            staying = larger(score, staying)
        if low < last <= high + 1 and states[kind.last] >= looping:
            alive.loop_start = t + 1 - (last - chain)
        elif high == last:
            states[kind.last] = looping
        alive.low, alive.high, alive.entry = min(low + 1, last), min(high + 1, last), n
        entry.kind, entry.length, entry.exit = k, length + 1, leaving + entry.lanes[LAST] - carry
        entry.best = larger(entry.exit, staying)
        n, top = n + np.uint64(1), larger(top, entry.best)
    return n, top


@kernel(inline=True)
def _start_segments(
    graph: Graph,
    search: Search,
    beam: Beam,
    t: int,
    row: np.ndarray,
    emitted: np.ndarray,
    carry: np.float32,
    n: np.uint64,
    top: np.float32,
) -> tuple:
    """Let each kind begin at this token, after the best segment that can end before it."""
    entries, states, follow, by_column = search.entries, search.states, graph.follow, graph.by_column
    here, kinds = search.first[t], len(graph.kinds)
    width, bonus = np.float32(beam.width), np.float32(beam.bonus)

    # The likeliest column goes first, which lets the beam skip most others.
    nesting, likeliest, opening = (
        IMPOSSIBLE if graph.stacks.shape[1] > 1 else np.float32(0),
        NESTINGS,
        IMPOSSIBLE,
    )
    for column in range(NESTINGS if graph.stacks.shape[1] > 1 else 0):
        nesting = larger(nesting, larger(row[column, FIRST], row[column, ONLY]))
    for column in range(NESTINGS, len(by_column) - 1):
        score = larger(row[column, FIRST], row[column, ONLY])
        likeliest, opening = column if score > opening else likeliest, larger(score, opening)
    headroom, floor = (
        nesting + larger(bonus, np.float32(0)) - carry,
        larger(top - width, IMPOSSIBLE / np.float32(2)),
    )

    arriving, ceiling = search.scratch, IMPOSSIBLE if t else np.float32(0)
    for group in range(follow.shape[1] // 4):
        store(arriving, group, load(follow[kinds], group) + (IMPOSSIBLE if t else np.float32(0)))
    for e in range(search.first[max(t - 1, 0)], here):
        leaving, onward = entries[e].exit, follow[entries[e].kind]
        if leaving + headroom + opening >= floor:
            ceiling = larger(ceiling, leaving)
            for group in range(len(onward) // 4):
                store(arriving, group, larger(load(onward, group) + leaving, load(arriving, group)))
    if ceiling == IMPOSSIBLE:
        return n, top

    crowd = 2 * beam.kinds
    for turn in range(NESTINGS, len(by_column) - 1):
        c = np.uint32(likeliest if turn == NESTINGS else NESTINGS if turn == likeliest else turn)
        hope = headroom + larger(row[c, FIRST], row[c, ONLY])
        if ceiling + hope < floor:
            continue
        for k in range(by_column[c], by_column[c + 1]):
            if arriving[k] + hope < floor:
                continue
            kind, alive = graph.kinds[k], search.reach[k]
            score = arriving[k] - carry + (bonus if kind.opened else np.float32(0))
            score += emitted[kind.chain] if len(emitted) else np.float32(0)
            leaving = score + graph.leave[kind.chain] + row[c, ONLY] + row[kind.nesting, ONLY]
            staying = score + graph.stay[kind.chain] + row[c, FIRST] + row[kind.nesting, FIRST]
            best, second = larger(leaving, staying), np.uint32(kind.chain + 1)
            if best < floor:
                continue
            if not (here <= alive.entry < n and entries[alive.entry].kind == k):
                alive.low, alive.high, alive.entry, states[second] = second, second, n, IMPOSSIBLE
                entries[n].kind, entries[n].exit, entries[n].best = k, IMPOSSIBLE, IMPOSSIBLE
                store(entries[n].lanes, 0, load(row, c) + load(row, kind.nesting))
                n += np.uint64(1)
            for s in range(second, alive.low):
                states[s] = IMPOSSIBLE
            alive.low, entry = second, entries[alive.entry]
            if staying >= states[second]:
                states[second], alive.loop_start = staying, t if second == kind.last else alive.loop_start
            if leaving >= entry.exit:
                entry.exit, entry.length = leaving, 1
            entry.best, top = larger(entry.best, best), larger(top, best)
            floor = larger(floor, top - width)
            if np.int64(n - here) >= crowd:
                floor, crowd = larger(floor, _least_kept(search, beam, here, n)), crowd + beam.kinds
    return n, top


@kernel(inline=True)
def _prune(search: Search, beam: Beam, here: np.uint32, n: np.uint64, top: np.float32) -> np.uint64:
    """Keep the entries and states that are within the beam, and return the next free entry."""
    entries, states = search.entries, search.states
    floor = least = top - np.float32(beam.width)
    if np.int64(n - here) > beam.kinds:
        least = larger(floor, _least_kept(search, beam, here, n))
    kept = np.uint64(here)
    for e in range(np.uint64(here), n):
        if entries[e].best >= least and np.int64(kept - here) < beam.kinds:
            entries[kept] = entries[e]
            alive = search.reach[entries[kept].kind]
            spared = np.int64(kept == here)  # One state always lives on, since an exit may lead nowhere.
            while alive.low + spared <= alive.high and states[alive.high] < floor:
                alive.high -= 1
            while alive.low + spared <= alive.high and states[alive.low] < floor:
                alive.low += 1
            kept += np.uint64(1)
    return kept


@kernel(inline=True)
def _least_kept(search: Search, beam: Beam, here: np.uint32, n: np.uint64) -> np.float32:
    """The score of the last entry that a full beam has room for."""
    largest = search.scratch[-beam.kinds :]
    for at in range(len(largest)):
        largest[at] = IMPOSSIBLE
    for e in range(np.uint64(here), n):
        score = search.entries[e].best
        if score > largest[-1]:
            for at in range(len(largest)):
                largest[at], score = larger(score, largest[at]), score if score < largest[at] else largest[at]
    return largest[-1]


@kernel()
def trace(graph: Graph, search: Search, tokens: int) -> int:
    """Fill `search.path` after the string's last token, and return the number of segments."""
    entries, segments, following = search.entries, 0, np.int64(len(graph.kinds))
    while tokens > 0:
        entry, best = np.int64(search.first[tokens - 1]), -np.inf
        for e in range(search.first[tokens - 1], search.first[tokens]):
            score = entries[e].exit + graph.follow[entries[e].kind, following]
            if score > best:
                entry, best = np.int64(e), score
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
