"""Viterbi search with a beam, over chains of position states (Aggarwal and Yu's marker insertion).

The decoder knows scores and nothing of words. A token's score in a segment is the sum of two columns of its
score row (the kind's label and its nesting), each at the token's role, plus the state's entry in a classic
emission matrix, if there is one. Indexes are unsigned where they can be, which spares numba's check for
negative ones.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.structure.graph import IMPOSSIBLE, MAX_SPLIT_KINDS, Graph
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import Record, kernel, prefetch
from spanwatch.native.simd import (
    bits_at_least,
    first_halves,
    gather_transposed,
    load4,
    load8,
    lowest_bit,
    maximum,
    minimum,
    no_unrolling,
    reduce_max,
    reduce_sum,
    second_halves,
    splat8,
    store4,
    store8,
    where_at_least,
)

_MAX_ENTRIES = 4_000_000  # Past this, a long string gets a narrower beam.
_ONE, _EIGHT = np.uint64(1), np.uint64(8)

# A kind that was within the beam at one token: a node of the search's lattice.
ENTRY = np.dtype(
    [
        ("kind", "u4"),
        ("length", "u4"),  # Of the best segment of this kind that ends here.
        ("exit", "f4"),  # The score of the best path that ends with that segment.
    ]
)
# The search in one group of eight chains, after the latest token.
GROUP_STATE = np.dtype(
    {
        "names": [
            "exit",  # As in ENTRY.
            "length",  # As in ENTRY.
            "best",  # The better of `exit` and the best path on which the segment goes on.
            "arriving",  # The score of the best path on which this kind comes next.
            "looped",  # The tokens read by the segment that is in the looping state.
            "live_rows",  # The last position that may hold a path, or 0 if the beam dropped all eight kinds.
            "next_live_rows",  # What `live_rows` becomes if the beam keeps one of them.
        ],
        "formats": [("f4", 8), ("u4", 8), ("f4", 8), ("f4", 8), ("u4", 8), "u4", "u4"],
        "itemsize": 192,
    }
)


class Search(NamedTuple):
    """Working memory for strings up to a set length. Token t owns `entries[first[t]:first[t + 1]]`."""

    entries: np.ndarray  # ENTRY[]
    entry_scores: np.ndarray  # float32[entries, ROLES]; the token's score in that kind. Empty if not wanted.
    first: np.ndarray  # uint32[tokens + 1]
    states: np.ndarray  # float32[packed states]; the best score of a path that reads the next token in each
    groups: np.ndarray  # GROUP_STATE[chain groups]
    gain: np.ndarray  # float32[tokens]; by how much each token raised the best score
    top_scores: np.ndarray  # float32[beam.kinds]; scratch
    threshold: np.ndarray  # float32[1]; the lowest score within the beam at the latest token
    path: np.ndarray  # uint32[tokens]; the entries that end the best path's segments, last first


class Beam(NamedTuple):
    """A graph with split chains is always searched exactly."""

    width: float  # Kinds this far below the best are dropped. Infinity makes the search exact.
    kinds: int  # The most kinds alive at one token.
    span_bonus: float  # Added wherever a span opens.


class Emissions(NamedTuple):
    """The log emission probabilities of a classic hidden Markov model. Both arrays may be empty."""

    matrix: np.ndarray  # float32[symbols, packed states]; with `graph.packed.stay` added
    rows: np.ndarray  # int32[tokens]; each token's row of `matrix`


NO_EMISSIONS = Emissions(np.empty((0, 0), np.float32), np.empty(0, np.int32))


class _Observations(NamedTuple):
    """The tokens of one call to `advance`."""

    start: int
    scores: np.ndarray
    emissions: Emissions  # Its rows begin at `start`.
    span_bonus: np.float32


class _Previous(NamedTuple):
    """What one group's step needs of the token before."""

    arriving: Record  # A vector, as in GROUP_STATE.
    best: np.float32  # Of all kinds. New scores are measured from it.
    threshold: np.float32


@kernel()
def beam_for(tokens: int, beam: Beam) -> Beam:
    """The beam for one string. A very long one keeps fewer kinds alive, which bounds its memory. O(1)."""
    if tokens * beam.kinds <= _MAX_ENTRIES:
        return beam
    return Beam(beam.width, min(beam.kinds, max(_MAX_ENTRIES // tokens, MAX_SPLIT_KINDS)), beam.span_bonus)


@kernel(allocates=True)
def new_search(graph: Graph, tokens: int, beam: Beam, posteriors: bool) -> Search:
    """For strings of up to so many tokens, each decoded with `beam_for` of this beam.

    Forward-backward can follow only if `posteriors` is set. Takes O(tokens * beam.kinds) memory.
    """
    kinds = len(graph.kinds) if len(graph.kinds) <= MAX_SPLIT_KINDS else min(beam.kinds, len(graph.kinds))
    entries = min(tokens * kinds, max(_MAX_ENTRIES, tokens * MAX_SPLIT_KINDS))
    return Search(
        entries=empty(entries + MAX_SPLIT_KINDS, ENTRY),  # Split chains write one for each of four lanes.
        entry_scores=empty((entries if posteriors else 0, ROLES), np.float32),
        first=zeros(tokens + 1, np.uint32),
        states=zeros(len(graph.packed.stay), np.float32),
        groups=zeros(len(graph.packed.groups), GROUP_STATE),
        gain=empty(tokens, np.float32),
        top_scores=empty(kinds, np.float32),
        threshold=zeros(1, np.float32),
        path=empty(tokens, np.uint32),
    )


@kernel()
def advance(
    graph: Graph, search: Search, beam: Beam, start: int, scores: np.ndarray, emissions: Emissions
) -> None:
    """Read tokens `start` to `start + len(scores)` of a string; calls for one string come in order from 0.

    `scores` is float32[tokens, columns, ROLES]. The rows of `emissions` begin at the string's first token.
    A token costs O(packed states + beam.kinds * K), which is linear in the size of the graph. Ties go to the
    shorter last segment. Scores are measured from the best of the token before, so float32 stays precise at
    any length.
    """
    no_unrolling()
    if start == 0:
        for g in range(len(search.groups)):
            search.groups[g].live_rows = 0
            store8(search.groups[g].arriving, 0, load8(graph.transitions[len(graph.kinds)], g))
    own_emissions = Emissions(emissions.matrix, emissions.rows[start:])
    observations = _Observations(start, scores, own_emissions, np.float32(beam.span_bonus))
    if len(graph.kinds) <= MAX_SPLIT_KINDS:
        _advance_exactly(graph, search, observations)
    else:
        _advance_with_beam(graph, search, observations, np.float32(beam.width), beam.kinds)
    if len(search.entry_scores):
        for i in range(len(scores)):
            for e in range(search.first[np.uint64(start + i)], search.first[np.uint64(start + i + 1)]):
                kind = graph.kinds[search.entries[e].kind]
                store4(search.entry_scores, e, load4(scores[i], kind.label) + load4(scores[i], kind.nesting))


@kernel(inline=True)
def _advance_exactly(graph: Graph, search: Search, observations: _Observations) -> None:
    """For split chains. Choosing among so few kinds takes longer than keeping them all."""
    state, kinds = search.groups[0], np.uint64(len(graph.kinds))
    matrix, rows = observations.emissions
    best = search.gain[observations.start - 1] if observations.start else np.float32(0)
    arriving = load8(state.arriving, 0)
    for i in range(len(observations.scores)):
        for packed_state in range(0, matrix.shape[1], 16):
            prefetch(matrix[np.uint32(rows[min(i + 2, len(rows) - 1)])], packed_state)
        t = np.uint64(observations.start + i)
        best = reduce_max(
            _step(graph, search, observations, i, 0, _Previous(arriving, best, IMPOSSIBLE), True)
        )
        search.gain[t] = best
        arriving = splat8(IMPOSSIBLE)
        for k in range(MAX_SPLIT_KINDS):
            exit_score = _keep(search.groups, np.uint64(k), search.entries[t * kinds + np.uint64(k)])
            arriving = maximum(arriving, load8(graph.transitions[k], 0) + exit_score)
        search.first[t + _ONE] = (t + _ONE) * kinds
    store8(state.arriving, 0, arriving)


@kernel(inline=True)
def _advance_with_beam(
    graph: Graph, search: Search, observations: _Observations, width: np.float32, max_kinds: int
) -> None:
    """`advance` for a graph of more than MAX_SPLIT_KINDS kinds.

    At each token, the best `max_kinds` kinds that are within `width` of the best get an entry in `search`.
    """
    groups, threshold = search.groups, search.threshold[0]
    next_entry = np.uint64(search.first[observations.start])
    best = search.gain[observations.start - 1] if observations.start else np.float32(0)
    for i in range(len(observations.scores)):
        t = np.uint64(observations.start + i)
        best_by_lane = splat8(IMPOSSIBLE)
        for g in range(len(groups)):
            previous = _Previous(load8(groups[g].arriving, 0), best, threshold)
            scores = _step(graph, search, observations, i, g, previous, False)
            store8(groups[g].best, 0, scores)
            store8(groups[g].arriving, 0, IMPOSSIBLE)
            best_by_lane = maximum(best_by_lane, scores)
        search.gain[t] = best = reduce_max(best_by_lane)

        threshold = maximum(best - width, IMPOSSIBLE / np.float32(2))
        if max_kinds < len(graph.kinds) and _count_within(groups, threshold) > max_kinds:
            threshold = _raise_threshold(groups, search.top_scores[:max_kinds], threshold)

        # Each kind within the beam gets an entry, and offers its exit to every kind that may follow it.
        for g in range(0, len(groups), 8):
            bits = _bits_within(groups, g, threshold)
            while bits:
                k = np.uint64(8 * g) + lowest_bit(bits)
                bits &= bits - _ONE
                exit_score = _keep(groups, k, search.entries[next_entry])
                next_entry += _ONE
                onward = graph.transitions[k]
                for target in range(len(groups)):
                    arriving = groups[target].arriving
                    store8(arriving, 0, maximum(load8(onward, target) + exit_score, load8(arriving, 0)))
        search.first[t + _ONE] = next_entry
    search.threshold[0] = threshold


@kernel(inline=True)
def _step(
    graph: Graph,
    search: Search,
    observations: _Observations,
    i: int,
    g: int,
    previous: _Previous,
    is_split: bool,
) -> Record:
    """Chain group `g` reads token `i`, in new segments and old ones. Returns the best score in each lane.

    Every value here is a vector with one lane for each of the group's kinds. It updates the group's rows of
    `search.states`, and the `exit` and `length` of its GROUP_STATE. Costs O(live rows).
    """
    group, state = graph.packed.groups[g], search.groups[g]
    states, leave = search.states, graph.packed.leave
    matrix, rows = observations.emissions
    stay = matrix[np.uint32(rows[i])] if len(matrix) else graph.packed.stay
    first_row = 0 if is_split else np.int64(group.first_row)
    loop_position = np.int64(group.rows) - 1
    loop_row = first_row + loop_position
    live_rows = np.int64(state.live_rows)

    # The token's score in each role.
    first, middle, last, only = gather_transposed(observations.scores[i], group.label)
    if graph.stacks.shape[1] > 1:
        a, b, c, d = gather_transposed(observations.scores[i], group.nesting)
        first, middle, last, only = first + a, middle + b, last + c, only + d

    # A new segment, which ends at once or goes on.
    score = load8(stay, first_row) + load8(group.opens_span, 0) * observations.span_bonus
    arriving = previous.arriving - previous.best
    exit_score = score + (load8(leave, first_row) + only) + arriving
    length = splat8(np.uint32(1))
    best = begun = score + first + arriving

    # Older segments end here or move on, from the last position down, so as to work in place.
    looping = splat8(IMPOSSIBLE)
    looped = load8(state.looped, 0) + 1
    if live_rows:
        last, middle = last - middle, middle - previous.best
        if not is_split:  # Kinds that the beam dropped at the token before die here.
            middle = where_at_least(load8(state.best, 0), previous.threshold, middle, IMPOSSIBLE)
        going_on = old_exit = splat8(IMPOSSIBLE)
        old_length = length
        position = splat8(np.uint32(live_rows + 1))
        if live_rows == loop_position:
            going_on = looping = load8(states, loop_row) + load8(stay, loop_row) + middle
            old_exit = looping + load8(leave, loop_row)
            old_length = looped
            position = position - 1
        for row in range(first_row + min(live_rows, loop_position - 1), first_row, -1):
            score = load8(states, row) + load8(stay, row) + middle
            store8(states, row + 1, score)
            going_on = maximum(going_on, score)
            score = score + load8(leave, row)
            old_length = where_at_least(score, old_exit, position, old_length)
            old_exit = maximum(old_exit, score)
            position = position - 1
        old_exit = old_exit + last
        best = maximum(best, going_on)
        length = where_at_least(exit_score, old_exit, length, old_length)
        exit_score = maximum(exit_score, old_exit)
    best = maximum(best, exit_score)

    if is_split:  # What reaches the end of a first half goes on in the second.
        begun = first_halves(begun, looping)
        looping = second_halves(splat8(IMPOSSIBLE), looping)
        old_exit = second_halves(exit_score, exit_score)
        old_length = second_halves(length, length) + loop_position
        length = where_at_least(exit_score, old_exit, length, old_length)
        exit_score = maximum(exit_score, old_exit)
    store8(states, first_row + 1, begun)
    if live_rows + 1 >= loop_position:  # Keep the better of the path that came in and the one that loops.
        score = load8(states, loop_row)
        store8(state.looped, 0, where_at_least(score, looping, loop_position, looped))
        store8(states, loop_row, maximum(score, looping))
    store8(state.exit, 0, exit_score)
    store8(state.length, 0, length)
    state.live_rows = 0
    state.next_live_rows = min(live_rows + 1, loop_position)
    return best


@kernel(inline=True)
def _bits_within(groups: np.ndarray, g: int, threshold: np.float32) -> np.uint64:
    """A bit for each kind that reaches the threshold, in the eight groups from `g` on."""
    bits = np.uint64(0)
    for i in range(min(len(groups) - g, 8)):
        bits |= bits_at_least(load8(groups[np.uint64(g + i)].best, 0), threshold) << np.uint64(8 * i)
    return bits


@kernel(inline=True)
def _count_within(groups: np.ndarray, threshold: np.float32) -> int:
    """How many lanes of these groups have a best score of at least `threshold`. Linear in the groups."""
    counts = splat8(np.float32(0))
    for g in range(len(groups)):
        counts = counts + where_at_least(load8(groups[g].best, 0), threshold, 1, 0)
    return int(reduce_sum(counts))


@kernel(inline=True)
def _raise_threshold(groups: np.ndarray, top_scores: np.ndarray, threshold: np.float32) -> np.float32:
    """A threshold that just `len(top_scores)` kinds reach. Of those that tie at it, the later are dropped."""
    for rank in range(len(top_scores)):
        top_scores[rank] = IMPOSSIBLE
    runner_up = IMPOSSIBLE
    for g in range(0, len(groups), 8):
        bits = _bits_within(groups, g, threshold)
        while bits:
            k = np.uint64(8 * g) + lowest_bit(bits)
            bits &= bits - _ONE
            score = groups[k // _EIGHT].best[k % _EIGHT]
            for rank in range(len(top_scores)):  # An insertion sort with no branch.
                top_scores[rank], score = maximum(score, top_scores[rank]), minimum(score, top_scores[rank])
            runner_up = maximum(runner_up, score)
    threshold = top_scores[-1]
    if runner_up == threshold:
        excess = _count_within(groups, threshold) - len(top_scores)
        k = np.uint64(8 * len(groups))
        while excess:
            k -= _ONE
            if groups[k // _EIGHT].best[k % _EIGHT] == threshold:
                groups[k // _EIGHT].best[k % _EIGHT] = IMPOSSIBLE
                excess -= 1
    return threshold


@kernel(inline=True)
def _keep(groups: np.ndarray, k: np.uint64, entry: Record) -> np.float32:
    """Write kind `k` into `entry` and keep its group alive. Returns its exit score."""
    state = groups[k // _EIGHT]
    exit_score, length = state.exit[k % _EIGHT], state.length[k % _EIGHT]
    state.live_rows = state.next_live_rows
    entry.kind, entry.length, entry.exit = k, length, exit_score
    return exit_score
