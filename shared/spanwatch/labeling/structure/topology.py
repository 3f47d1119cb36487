"""The decoder's graph, estimated from the counts of segment lengths and of which kind follows which."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from spanwatch.labeling.envelope import Array, require
from spanwatch.labeling.structure.graph import IMPOSSIBLE, KIND, OUTSIDE, Graph, pack_graph
from spanwatch.labeling.structure.segments import START_KIND, Kind

POSITIONS = 64  # The longest chain.
DEVIATIONS = 3  # A chain covers the mean length plus this many standard deviations.
MAX_NESTED_KINDS = 200  # The commonest ones. Five times as many gain a point of F1 at under half the speed.


class Topology(NamedTuple):
    """Counts by kind number. Kind -1 is a string's start or end."""

    edges: np.ndarray  # int64[n, 3]: from, to, count
    lengths: np.ndarray  # int64[n, 5]: kind, length capped at POSITIONS, count, sum and sum of squares


class StoredTopology(msgspec.Struct):
    edges: Array
    lengths: Array

    @classmethod
    def of(cls, topology: Topology) -> "StoredTopology":
        return cls(Array.of(topology.edges), Array.of(topology.lengths))

    def read(self, kinds: int) -> Topology:
        edges = self.edges.read(np.int64, -1, 3, low=-1)
        source, target, count = edges.T
        require((source < kinds).all() and (target < kinds).all() and (count > 0).all())
        lengths = self.lengths.read(np.int64, -1, 5, low=0)
        kind, length, count, tokens, _ = lengths.T
        require((kind < kinds).all() and (lengths[:, 1:] > 0).all() and (length <= POSITIONS).all())
        require((tokens // length >= count).all())
        return Topology(edges, lengths)


class DurationCounts(NamedTuple):
    """What was seen of each kind's chain."""

    columns: np.ndarray  # int32[kinds, 2], as `columns_of` gives
    segments: np.ndarray  # float64[kinds]
    tokens: np.ndarray  # float64[kinds]; in those segments
    visits: np.ndarray  # float64[kinds, POSITIONS]; tokens read in each state
    ends: np.ndarray  # float64[kinds, POSITIONS]; segments that ended there


class Smoothing(Protocol):
    """How an estimator turns counts into the graph's probabilities."""

    def transition_prior(self, counts: np.ndarray, possible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For counts[to, from]: an unnormalized prior, and the counts' share for each `from`."""

    def leave_probabilities(self, counts: DurationCounts) -> np.ndarray:
        """float64[kinds, POSITIONS]: the probability that a segment ends in each state."""


def columns_of(kinds: Sequence[Kind]) -> np.ndarray:
    """int32[kinds, 2]: each kind's label column and nesting column.

    Nesting columns: 0 is outside all spans; 1 and 2 resume and open an outermost span; 3, 4 and 5 lie
    deeper, and open no span, one, or more.
    """
    columns = [
        (OUTSIDE + 1 + stack[-1], min(opened, 2) + (1 if len(stack) == 1 else 3)) if stack else (OUTSIDE, 0)
        for stack, opened, _ in kinds
    ]
    return np.array(columns, np.int32)


def estimate_graph(
    catalog: Sequence[Kind], topology: Topology, smoothing: Smoothing
) -> tuple[Graph, np.ndarray]:
    """The graph, and each of its kinds' number in the catalog (-1 for one that was never seen)."""
    kinds, numbers = _choose_kinds(catalog, topology)
    size = len(kinds)
    index = np.full(len(catalog) + 2, size + 1)  # Kinds that are left out fall in a row that is dropped.
    index[numbers[numbers >= 0]] = np.flatnonzero(numbers >= 0)
    index[-1] = size

    source, target, count = topology.edges.T
    edges = np.zeros((size + 2, size + 2), np.float32)
    edges[index[target], index[source]] = count
    kind, length = topology.lengths[:, :2].T
    moments = np.zeros((size + 2, POSITIONS, 3))
    moments[index[kind], length - 1] = topology.lengths[:, 2:]
    columns = columns_of(kinds)
    states, stay, leave = _chains(moments[:size], columns, smoothing)

    table = np.zeros(size, KIND)
    table["last_state"] = np.cumsum(states) - 1
    table["first_state"] = table["last_state"] + 1 - states
    table["label"], table["nesting"] = columns.T
    table["opened"] = [kind.opened for kind in kinds]
    table["depth"] = [len(kind.stack) for kind in kinds]
    deepest = int(table["depth"].max())
    stacks = np.array([kind.stack + (-1,) * (deepest - len(kind.stack)) for kind in kinds], np.int32)
    transitions = _log_transitions(edges[:-1, :-1], _possible_transitions(kinds, deepest), smoothing).T
    order = np.argsort(-states, kind="stable")
    with_end = np.append(order, size)
    graph = pack_graph(table[order], stacks[order], transitions[with_end][:, with_end], stay, leave)
    return graph, numbers[order]


def _choose_kinds(catalog: Sequence[Kind], topology: Topology) -> tuple[list[Kind], np.ndarray]:
    """In an order that does not depend on the catalog's. Stored snapshots number their states by it."""
    kind_numbers, _, segments, _, _ = topology.lengths.T
    seen = np.bincount(kind_numbers, segments, len(catalog))
    numbers = {catalog[number]: number for number in np.flatnonzero(seen).tolist()}
    nested = [kind for kind in numbers if kind.stack and (len(kind.stack), kind.opened) != (1, 1)]
    rare = sorted(nested, key=lambda kind: (-seen[numbers[kind]], kind))[MAX_NESTED_KINDS:]
    chosen = numbers.keys() - rare
    chosen |= {START_KIND, *(Kind((), 0, kind.stack[0]) for kind in chosen if kind.stack)}
    kinds = sorted(chosen, key=lambda kind: (kind.stack[-1:], kind))
    return kinds, np.array([numbers.get(kind, -1) for kind in kinds])


def _possible_transitions(kinds: list[Kind], deepest: int) -> np.ndarray:
    """bool[to, from]: whether closing and opening spans can lead from one kind to the other.

    It can if the stack of `from` begins with the labels that `to` finds open.
    """
    prefix_numbers: dict[tuple[int, ...], int] = {(): 0}
    prefixes = np.full((len(kinds) + 1, deepest + 2), -1, np.int32)  # By kind and length.
    prefixes[:, 0] = 0
    for i, kind in enumerate(kinds):
        for level in range(1, len(kind.stack) + 1):
            prefixes[i, level] = prefix_numbers.setdefault(kind.stack[:level], len(prefix_numbers))
    needs = [stack[: len(stack) - opened] if opened else (*stack, closed) for stack, opened, closed in kinds]
    needs.append(())  # The string's end.
    needed = np.array([prefix_numbers.get(need, -2) for need in needs])
    possible = prefixes.T[[len(need) for need in needs]] == needed[:, None]
    possible[0, -1] = True  # START_KIND follows only the string's start.
    possible[-1, -1] = False
    return possible


def _log_transitions(counts: np.ndarray, possible: np.ndarray, smoothing: Smoothing) -> np.ndarray:
    """float32[to, from]: observed frequencies, interpolated with a prior."""
    prior, share = smoothing.transition_prior(counts, possible)
    probability = counts * (share / np.maximum(counts.sum(0), 1)) + prior * ((1 - share) / prior.sum(0))
    result = np.full(probability.shape, IMPOSSIBLE, probability.dtype)
    return np.log(probability, out=result, where=possible).astype(np.float32)


def _chains(
    moments: np.ndarray, columns: np.ndarray, smoothing: Smoothing
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each kind's number of states, and every state's log probability to stay and to leave.

    `moments` is float64[kinds, POSITIONS, 3]: by capped length, the segments, their tokens and squared
    lengths.
    """
    segments, tokens, squares = moments.sum(1).T
    mean = tokens / np.maximum(segments, 1)
    deviation = np.sqrt(np.maximum(squares / np.maximum(segments, 1) - mean**2, 0))
    states = np.clip(np.ceil(mean + DEVIATIONS * deviation - 1e-9), 2, POSITIONS).astype(np.int32)

    position = np.arange(POSITIONS)
    is_looping = position == states[:, None] - 1
    reached = moments[:, ::-1, 0].cumsum(1)[:, ::-1]  # Segments that have this position.
    beyond = moments[:, ::-1, 1].cumsum(1)[:, ::-1] - position * reached  # Tokens at it or later.
    visits = np.where(is_looping, beyond, reached)
    ends = np.where(is_looping, reached, moments[:, :, 0])
    leave = smoothing.leave_probabilities(DurationCounts(columns, segments, tokens, visits, ends))
    leave = leave[position < states[:, None]]
    return states, np.log1p(-leave).astype(np.float32), np.log(leave).astype(np.float32)
