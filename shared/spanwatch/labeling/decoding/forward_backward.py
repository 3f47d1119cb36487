"""Forward-backward over the entries that the Viterbi beam kept: each token's posterior by kind and role.

A chain of position states is a model of a segment's duration. Moving all of its mass one state on at each
token would be slow, so each kind has a circular *duration buffer*. A segment that opens at token t stays in
slot t % size for `size` tokens, and then joins the looping state. The probabilities of its length are read
from a table at a moving offset, and multiplied in only when it ends.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.decoding.viterbi import Emissions, Search
from spanwatch.labeling.structure.graph import Graph, packed_states
from spanwatch.labeling.structure.roles import FIRST, LAST, MIDDLE, ONLY, ROLES
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import Record, kernel
from spanwatch.native.simd import (
    exp,
    load4,
    load8,
    maximum,
    minimum,
    multiply_add,
    no_unrolling,
    reduce_sum,
    splat8,
    store4,
    store8,
    unchecked_slice,
)

DURATION = np.dtype(
    [
        ("buffer_start", "u8"),  # In `duration_buffer`. Its tables start twice as far on.
        ("buffer_size", "u8"),  # A power of two, and at least eight.
        ("single", "f8"),  # The probability that a segment is one token long.
        ("outlasts", "f8"),  # That it outlasts the buffer.
        ("loop_stay", "f8"),
        ("loop_leave", "f8"),
        ("first_packed_state", "u8"),
        ("last_packed_state", "u8"),
    ]
)
NODE = np.dtype(
    [
        ("potential", "f4", ROLES),  # The exponential of the entry's scores.
        ("entering", "f8"),  # Alpha of a segment that opens here; after the backward pass, its beta.
        ("leaving", "f8"),  # Alpha of the segments that end here.
        ("next", "i4"),  # The entry of the same kind at the next token, or -1.
        ("kind", "u4"),
    ]
)
# Every state gets a little mass, and potentials are clipped, which keeps all products in float64's normal
# range. float32's is too narrow: the one path that survives may once have lain a hundred nats behind.
_MIN_MASS, _MAX_BETA, _MAX_NATS = 1e-200, 1e200, 60
_ONE = np.uint64(1)
_BUFFER_SIZES = 8 << np.arange(16)


class Transitions(NamedTuple):
    """A graph's transitions as probabilities.

    Each kind's tables run from position `size` down to 1, twice.
    """

    between_kinds: np.ndarray  # float64[K + 1, K + 1 padded]; [from, to]
    durations: np.ndarray  # DURATION[K]
    ends: np.ndarray  # float64[2 * slots]; the probability that a segment's last token has this position
    packed_states: np.ndarray  # int64[2 * slots]; the state of that position


class ForwardBackward(NamedTuple):
    """Working memory. The buffers hold alpha in the forward pass, and beta in the backward pass."""

    nodes: np.ndarray  # NODE[entries]
    scale: np.ndarray  # float64[tokens]; what rescales the mass after each token to about 1
    duration_buffer: np.ndarray  # float64[slots]
    looping: np.ndarray  # float64[K]; each kind's looping state
    latest_entry: np.ndarray  # uint32[K]
    posterior: np.ndarray  # float32[entries, ROLES]; the result


def transitions_of(graph: Graph) -> Transitions:
    first, last = graph.kinds["first_state"], graph.kinds["last_state"]
    packed = packed_states(graph)
    stay, leave = graph.stay.astype(float), graph.leave.astype(float)
    sizes = _BUFFER_SIZES[np.searchsorted(_BUFFER_SIZES, last - first - 1)]
    states = np.minimum(first[:, None] + np.arange(sizes.max() + 1), last[:, None])  # By kind and position.
    log_survival = stay[states].cumsum(1)
    k = np.arange(len(first))

    durations = np.empty(len(first), DURATION)
    durations["buffer_start"] = sizes.cumsum() - sizes
    durations["buffer_size"] = sizes
    durations["single"] = np.exp(leave[first])
    durations["outlasts"] = np.exp(log_survival[k, sizes])
    durations["loop_stay"] = np.exp(stay[last])
    durations["loop_leave"] = np.exp(leave[last])
    durations["first_packed_state"] = packed[first]
    durations["last_packed_state"] = packed[last]

    # Longer buffers come first, so each kind's tables start at a multiple of its size.
    owner = k.repeat(2 * sizes)
    position = sizes[owner] - np.arange(len(owner)) % sizes[owner]
    ends = np.exp(log_survival[owner, position - 1] + leave[states[owner, position]])
    return Transitions(
        np.exp(graph.transitions, dtype=float), durations, ends, packed[states[owner, position]]
    )


@kernel(allocates=True)
def new_forward_backward(transitions: Transitions, search: Search) -> ForwardBackward:
    """Working memory for any string that `search` can hold, in O(its entries + states)."""
    entries, kinds = len(search.entry_scores), len(transitions.durations)
    return ForwardBackward(
        nodes=empty(entries, NODE),
        scale=empty(len(search.first), np.float64),
        duration_buffer=zeros(len(transitions.ends) // 2, np.float64),
        looping=zeros(kinds, np.float64),
        latest_entry=zeros(kinds, np.uint32),
        posterior=empty((entries, ROLES), np.float32),
    )


@kernel()
def forward_backward(
    graph: Graph,
    transitions: Transitions,
    search: Search,
    work: ForwardBackward,
    tokens: int,
    emissions: Emissions,
) -> None:
    """Fill `work.posterior` for a string of so many `tokens`, once `advance` has read them all.

    It sums over the paths within the beam, scored by `search.entry_scores`, which the caller may have
    changed. The span bonus plays no part. Mass is rescaled at each token (Rabiner, 1989). Costs O(entries *
    (chain length + beam.kinds)).
    """
    no_unrolling()
    first, nodes, end = search.first, work.nodes, len(graph.kinds)
    matrix, rows = emissions
    no_row = graph.stay[:0]
    for t in range(tokens):
        emitted = matrix[rows[t]] if len(matrix) else no_row
        work.scale[t] = 1 / _forward(graph, transitions, search, work, t, emitted)
    likelihood = _MIN_MASS
    for e in range(first[max(tokens - 1, 0)], first[tokens]):
        likelihood += (
            nodes[e].leaving * work.scale[tokens - 1] * transitions.between_kinds[nodes[e].kind, end]
        )
    for t in range(tokens - 1, -1, -1):
        emitted = matrix[rows[t]] if len(matrix) else no_row
        for e in range(first[t], first[t + 1]):
            onward = transitions.between_kinds[nodes[e].kind]
            exit_beta = onward[end] / likelihood if t == tokens - 1 else 0.0
            for following in range(first[t + 1], first[min(t + 2, tokens)]):
                exit_beta += nodes[following].entering * onward[nodes[following].kind]
            _backward(graph, transitions, work, e, t, min(exit_beta, _MAX_BETA), emitted)


@kernel(inline=True)
def _forward(
    graph: Graph, transitions: Transitions, search: Search, work: ForwardBackward, t: int, emitted: np.ndarray
) -> float:
    """Move alpha over token `t`, and return about how much mass there is then."""
    nodes, between_kinds = work.nodes, transitions.between_kinds
    before, here = search.first[max(t - 1, 0)], search.first[t]
    scale = work.scale[t - 1] if t else 1.0
    mass = 0.0
    for e in range(here, search.first[t + 1]):
        k, node = search.entries[e].kind, nodes[e]
        duration = transitions.durations[k]
        nats = load4(search.entry_scores, e) - search.gain[t]
        store4(node.potential, 0, exp(maximum(minimum(nats, _MAX_NATS), -_MAX_NATS)))

        entering = 0.0 if t else between_kinds[len(graph.kinds), k]
        for previous in range(before, here):
            entering += nodes[previous].leaving * between_kinds[nodes[previous].kind, k]
        carried = 0.0  # Older segments live on only if the beam kept this kind at the token before.
        earlier = work.latest_entry[k]
        if before <= earlier < here and nodes[earlier].kind == k:
            nodes[earlier].next = e
            carried = scale
        work.latest_entry[k] = e
        node.kind, node.next, node.entering = k, -1, entering * scale

        opening = node.entering * _apply_emissions(graph, transitions, work, k, t, emitted)
        buffer, ends, oldest = _ring_buffer_at(work.duration_buffer, transitions.ends, duration, t)
        middle = carried * node.potential[MIDDLE]
        looping = work.looping[k]
        work.looping[k] = (
            looping * duration.loop_stay + buffer[oldest] * duration.outlasts
        ) * middle + _MIN_MASS
        ending = splat8(0.0)
        for vector in range(len(buffer) >> 3):
            alpha = load8(buffer, vector)
            ending = multiply_add(alpha, load8(ends, vector), ending)
            store8(buffer, vector, multiply_add(alpha, middle, _MIN_MASS))
        buffer[oldest] = begun = opening * node.potential[FIRST] + _MIN_MASS
        older = (reduce_sum(ending) + looping * duration.loop_leave) * carried
        node.leaving = (
            opening * duration.single * node.potential[ONLY] + older * node.potential[LAST] + _MIN_MASS
        )
        mass += node.leaving + (begun + older * node.potential[MIDDLE])
    return mass


@kernel(inline=True)
def _backward(
    graph: Graph,
    transitions: Transitions,
    work: ForwardBackward,
    e: int,
    t: int,
    exit_beta: float,
    emitted: np.ndarray,
) -> None:
    """Move beta back over entry `e` of token `t`, and write its posterior.

    `exit_beta` is the beta of ending a segment there.
    """
    node, posterior, scale = work.nodes[e], work.posterior[e], work.scale[t]
    duration = transitions.durations[node.kind]
    carried = scale if node.next >= 0 else 0.0
    buffer, ends, oldest = _ring_buffer_at(work.duration_buffer, transitions.ends, duration, t)
    only = scale * exit_beta * duration.single * node.potential[ONLY]
    first = carried * node.potential[FIRST] * buffer[oldest]
    last = min(scale * exit_beta * node.potential[LAST], _MAX_BETA)
    middle = carried * node.potential[MIDDLE]

    for vector in range(len(buffer) >> 3):
        beta = multiply_add(load8(buffer, vector), middle, multiply_add(load8(ends, vector), last, _MIN_MASS))
        store8(buffer, vector, minimum(beta, _MAX_BETA))
    looping = min(work.looping[node.kind] * middle, _MAX_BETA)
    buffer[oldest] = ends[oldest] * last + duration.outlasts * looping + _MIN_MASS
    work.looping[node.kind] = duration.loop_leave * last + duration.loop_stay * looping + _MIN_MASS
    opening = _apply_emissions(graph, transitions, work, node.kind, t, emitted)
    only = min(only * opening, _MAX_BETA)
    first = min(first * opening, _MAX_BETA)

    posterior[ONLY] = node.entering * only
    posterior[FIRST] = node.entering * first
    posterior[LAST] = node.leaving * scale * exit_beta - posterior[ONLY]
    posterior[MIDDLE] = 0
    # A segment that goes on to the next token is in its middle here, unless it began here.
    if node.next >= 0:
        posterior[MIDDLE] = (
            work.posterior[node.next, MIDDLE] + work.posterior[node.next, LAST] - posterior[FIRST]
        )
    node.entering = only + first


class _RingBuffer(NamedTuple):
    """One kind's open segments at a token, in which each has the slot of the token where it began."""

    buffer: np.ndarray  # Its part of `duration_buffer`.
    table: np.ndarray  # For each slot, the entry of a table by age that applies to its segment now.
    oldest: np.uint64  # The slot of the oldest segment.


@kernel(inline=True)
def _ring_buffer_at(buffers: np.ndarray, table: np.ndarray, duration: Record, t: int) -> _RingBuffer:
    """Views, in constant time. `table` has each kind's entries twice over, so that no view wraps around."""
    start, size = duration.buffer_start, duration.buffer_size
    oldest = np.uint64(t) & (size - _ONE)
    in_line = unchecked_slice(table, start + start + size - oldest, size)
    return _RingBuffer(unchecked_slice(buffers, start, size), in_line, oldest)


@kernel(inline=True)
def _apply_emissions(
    graph: Graph, transitions: Transitions, work: ForwardBackward, k: int, t: int, emitted: np.ndarray
) -> float:
    """Scale kind `k`'s later states by their emissions, if there are any, and return its first state's."""
    if not len(emitted):
        return 1.0
    duration, stay = transitions.durations[k], graph.packed.stay
    buffer, states, _ = _ring_buffer_at(work.duration_buffer, transitions.packed_states, duration, t)
    for slot, state in enumerate(states):
        buffer[slot] *= np.exp(emitted[state] - stay[state])
    work.looping[k] *= np.exp(emitted[duration.last_packed_state] - stay[duration.last_packed_state])
    return np.exp(emitted[duration.first_packed_state] - stay[duration.first_packed_state])
