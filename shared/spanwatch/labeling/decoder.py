"""Marker insertion: Viterbi over position chains, with the markers folded into the transitions.

The decoder knows scores and nothing of words. A token's score in a segment is the sum of two columns of
its score row (the kind's label and its nesting), each at the lane that says where in the segment the token
stands, plus, if there is one, the state's entry in a classic emission matrix.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.compiled import kernel

from spanwatch.labeling.lanes import FIRST, LAST, MIDDLE, ONLY, load, store

NESTINGS = 6  # The first score columns describe nesting; the rest are labels.
IMPOSSIBLE = np.float32(-1e30)
_ROOMY_ENTRIES, _FEWEST_KINDS = 4_000_000, 4
ENTRY = np.dtype(
    [
        ("kind", "i4"),
        ("length", "i4"),  # Of the best segment of this kind that ends at this token.
        ("previous", "i4"),  # The entry whose segment ends just before that one starts, or -1.
        ("exit", "f4"),  # The score of the best path that ends that segment here.
        ("lanes", "f4", 4),
    ]
)
KIND = np.dtype(
    [
        ("chain", "i4"),  # Its first state.
        ("last", "i4"),  # Its last state, which loops. Never the first.
        ("label", "i4"),  # Its two score columns.
        ("nesting", "i4"),
        ("opened", "i4"),
        ("depth", "i4"),
    ]
)
STATE = np.dtype([("score", "f4"), ("start", "i4"), ("previous", "i4")])
REACH = np.dtype([("low", "i4"), ("high", "i4"), ("entry", "i4")])


class Graph(NamedTuple):
    """Kinds, sorted by label column. Index K in `follow` stands for the string's start and its end."""

    kinds: np.ndarray  # KIND[K]
    stacks: np.ndarray  # int32[K, deepest]; label numbers, outermost first
    by_column: np.ndarray  # int32[columns + 1]; the kinds of each label column
    follow: np.ndarray  # float32[K + 1, K + 1]; log probability, indexed [to, from]
    stay: np.ndarray  # float32[states]; log probability that the segment goes on after this position
    leave: np.ndarray  # float32[states]


class Search(NamedTuple):
    """Working memory for strings up to a set length. Token t owns `entries[first[t]:first[t + 1]]`."""

    entries: np.ndarray  # ENTRY[]; the kinds that were within the beam at each token
    first: np.ndarray  # int32[tokens + 1]
    states: np.ndarray  # STATE[states]; the best path that reads the next token in each state
    reach: np.ndarray  # REACH[K]; the states of the kind that are alive, and its latest entry
    best: np.ndarray  # float32[K + 1]; each live entry's best score, then scratch
    path: np.ndarray  # int32[tokens]; the entries that end the best path's segments, last first


class Beam(NamedTuple):
    width: float  # Paths this far below the best are dropped. Infinity makes the search exact.
    kinds: int  # The most kinds alive at one token.
    bonus: float  # Added for each span.


@kernel(inline=True)
def beam_for(tokens: int, width: float, kinds: int, bonus: float) -> Beam:
    """A very long string keeps fewer kinds alive, which bounds the memory of its search."""
    return Beam(
        np.float64(width), min(kinds, max(_ROOMY_ENTRIES // max(tokens, 1), _FEWEST_KINDS)), np.float64(bonus)
    )


@kernel(allocates=True)
def new_search(graph: Graph, tokens: int, beam_kinds: int) -> Search:
    """For strings of up to so many tokens, each decoded with `beam_for` and at most `beam_kinds`."""
    kinds = len(graph.kinds)
    entries = min(tokens * min(beam_kinds, kinds), max(_ROOMY_ENTRIES, tokens * _FEWEST_KINDS))
    return Search(
        np.empty(entries + kinds, ENTRY),
        np.zeros(tokens + 1, np.int32),
        np.empty(len(graph.stay) + 1, STATE),
        np.zeros(kinds, REACH),
        np.empty(2 * kinds + 1, np.float32),
        np.empty(tokens, np.int32),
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
    `symbols` for each of these tokens, or is empty. A token costs O(columns + live states + beam.kinds *
    kinds entered), which is linear in the size of the graph. Ties go to the shorter last segment.
    """
    kinds, states, reach, entries, best = (
        graph.kinds,
        search.states,
        search.reach,
        search.entries,
        search.best,
    )
    follow, stay, leave = graph.follow, graph.stay, graph.leave
    width, bonus = np.float32(beam.width), np.float32(beam.bonus)
    positional = len(emission) > 0
    for i in range(len(scores)):
        t, row = at + i, scores[i]
        symbol = symbols[i] if positional else 0
        before, here = search.first[max(t - 1, 0)], search.first[t]
        n, top, top_exit, top_nesting = here, IMPOSSIBLE, IMPOSSIBLE if t else np.float32(0), IMPOSSIBLE

        # Segments that go on: each live state takes the token and hands over to the next.
        for e in range(before, here):
            k = entries[e].kind
            top_exit = max(top_exit, entries[e].exit)
            kind, alive, entry = kinds[k], reach[k], entries[n]
            if alive.low > alive.high:
                continue
            store(entry.lanes, load(row[kind.label]) + load(row[kind.nesting]))
            middle, leaving, staying = entry.lanes[MIDDLE], IMPOSSIBLE, IMPOSSIBLE
            start = previous = 0
            if alive.high < kind.last:
                states[alive.high + 1].score = IMPOSSIBLE
            for s in range(alive.high, alive.low - 1, -1):
                score = states[s].score + emission[symbol, s] if positional else states[s].score
                if score + leave[s] >= leaving:
                    leaving, start, previous = score + leave[s], states[s].start, states[s].previous
                score += stay[s] + middle
                staying = max(staying, score)
                if s == kind.last:
                    states[s].score = score
                elif s + 1 < kind.last or score >= states[s + 1].score:
                    states[s + 1].score = score
                    states[s + 1].start, states[s + 1].previous = states[s].start, states[s].previous
            alive.low, alive.high, alive.entry = (
                min(alive.low + 1, kind.last),
                min(alive.high + 1, kind.last),
                n,
            )
            entry.kind, entry.length, entry.previous = k, t + 1 - start, previous
            entry.exit = leaving + entry.lanes[LAST]
            best[n - here] = max(entry.exit, staying)
            top = max(top, best[n - here])
            n += 1

        # Segments that start here. The likeliest column goes first, which lets the beam skip most others.
        columns, likeliest, likeliest_score = len(graph.by_column) - 1, 0, IMPOSSIBLE
        for c in range(columns):
            opening = max(row[c, FIRST], row[c, ONLY])
            if graph.by_column[c] == graph.by_column[c + 1]:
                top_nesting = max(top_nesting, opening) if c < NESTINGS else top_nesting
            elif opening > likeliest_score:
                likeliest, likeliest_score = c, opening
        ceiling = top_exit + top_nesting + max(bonus, np.float32(0))
        for turn in range(columns):
            c = likeliest if turn == 0 else 0 if turn == likeliest else turn
            if ceiling + max(row[c, FIRST], row[c, ONLY]) < top - width:
                continue
            for k in range(graph.by_column[c], graph.by_column[c + 1]):
                kind, alive = kinds[k], reach[k]
                score, previous = IMPOSSIBLE if t else follow[k, len(kinds)], -1
                for e in range(before, here):
                    if entries[e].exit + follow[k, entries[e].kind] > score:
                        score, previous = entries[e].exit + follow[k, entries[e].kind], e
                score += bonus if kind.opened else np.float32(0)
                score += emission[symbol, kind.chain] if positional else np.float32(0)
                leaving = score + leave[kind.chain] + row[c, ONLY] + row[kind.nesting, ONLY]
                staying = score + stay[kind.chain] + row[c, FIRST] + row[kind.nesting, FIRST]
                if max(leaving, staying) < max(top - width, IMPOSSIBLE / 2):
                    continue
                second = kind.chain + 1
                if not (here <= alive.entry < n and entries[alive.entry].kind == k):
                    alive.low, alive.high, alive.entry = second, second, n
                    entries[n].kind, entries[n].exit, best[n - here] = k, IMPOSSIBLE, IMPOSSIBLE
                    store(entries[n].lanes, load(row[c]) + load(row[kind.nesting]))
                    states[second].score = IMPOSSIBLE
                    n += 1
                for s in range(second, alive.low):
                    states[s].score = IMPOSSIBLE
                alive.low, entry = second, entries[alive.entry]
                if staying >= states[second].score:
                    states[second].score, states[second].start, states[second].previous = staying, t, previous
                if leaving >= entry.exit:
                    entry.exit, entry.length, entry.previous = leaving, 1, previous
                best[alive.entry - here] = max(best[alive.entry - here], leaving, staying)
                top = max(top, leaving, staying)

        # Prune, and measure scores from the best so that float32 stays precise on any length.
        floor = top - width
        if n - here > beam.kinds:
            floor = max(floor, _nth_largest(best, n - here, beam.kinds))
        kept = here
        for e in range(here, n):
            if best[e - here] < floor or (kept - here == beam.kinds):
                continue
            entries[kept] = entries[e]
            entries[kept].exit -= top
            alive = reach[entries[kept].kind]
            while alive.low <= alive.high and states[alive.high].score < top - width:
                alive.high -= 1
            while alive.low <= alive.high and states[alive.low].score < top - width:
                alive.low += 1
            for s in range(alive.low, alive.high + 1):
                states[s].score -= top
            kept += 1
        search.first[t + 1] = kept


@kernel()
def _nth_largest(values: np.ndarray, count: int, n: int) -> float:
    """Of `values[:count]`, using the next `n` places as scratch."""
    largest = values[count : count + n]
    largest[:] = IMPOSSIBLE
    for value in values[:count]:
        at = n - 1
        if value > largest[at]:
            while at and largest[at - 1] < value:
                largest[at] = largest[at - 1]
                at -= 1
            largest[at] = value
    return largest[n - 1]


@kernel()
def trace(graph: Graph, search: Search, tokens: int) -> int:
    """Fill `search.path` after the string's last token, and return the number of segments."""
    if tokens == 0:
        return 0
    entry, best = -1, -np.inf
    for e in range(search.first[tokens - 1], search.first[tokens]):
        score = search.entries[e].exit + graph.follow[len(graph.kinds), search.entries[e].kind]
        if score > best:
            entry, best = e, score
    segments = 0
    while entry >= 0:
        search.path[segments] = entry
        entry, segments = search.entries[entry].previous, segments + 1
    return segments


@kernel()
def write_spans(graph: Graph, search: Search, segments: int, spans: np.ndarray, n: int) -> int:
    """Write the traced path's (start, end, label) from row `n` on, by start and outermost first.

    Returns the next free row. While a span is open, its `end` holds the row of the span around it.
    """
    at, depth, innermost = 0, 0, -1
    for i in range(segments - 1, -2, -1):
        kept = opened = k = 0
        if i >= 0:
            k = search.entries[search.path[i]].kind
            opened = graph.kinds[k].opened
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
