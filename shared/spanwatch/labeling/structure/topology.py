"""The decoder's graph, estimated from the counts of segment lengths and of which kind follows which."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.labeling.decoding.viterbi import Beam
from spanwatch.labeling.envelope import Array, require
from spanwatch.labeling.options import Options
from spanwatch.labeling.structure.graph import IMPOSSIBLE, KIND, NESTINGS, Graph, lay_out
from spanwatch.labeling.structure.segments import Kind

POSITIONS = 64  # The longest chain.
DEVIATIONS = 3  # A chain covers the mean length plus this many standard deviations.
MAX_NESTED_KINDS = 200  # The commonest ones. Five times as many gain a point of F1 at under half the speed.
OUTSIDE = NESTINGS  # The label column of unlabeled tokens. Label i has column OUTSIDE + 1 + i.
_LENGTH_SMOOTHING = 4  # Segments that a kind's mean length is worth at each position.


class Topology(NamedTuple):
    """Counts by kind number. Kind -1 is a string's start or end."""

    edges: np.ndarray  # int64[n, 3]: from, to, count
    lengths: np.ndarray  # int64[n, 5]: kind, length capped at POSITIONS, count, sum and sum of squares


class StoredTopology(msgspec.Struct):
    edges: Array
    lengths: Array

    @classmethod
    def of(cls, topology: Topology) -> "StoredTopology":
        return cls(*map(Array.of, topology))

    def read(self, kinds: int) -> Topology:
        edges, lengths = self.edges.read(np.int64, -1, 3, low=-1), self.lengths.read(np.int64, -1, 5, low=0)
        require((edges[:, :2] < kinds).all() and (edges[:, 2] > 0).all() and (lengths[:, 0] < kinds).all())
        require((lengths[:, 1:] > 0).all() and (lengths[:, 1] <= POSITIONS).all())
        require((lengths[:, 3] // lengths[:, 1] >= lengths[:, 2]).all())
        return Topology(edges, lengths)


def columns_of(kinds: Sequence[Kind]) -> np.ndarray:
    """int32[kinds, 2]: each kind's label column and nesting column."""
    columns = [
        (OUTSIDE + 1 + stack[-1], min(opened, 2) + (1 if len(stack) == 1 else 3)) if stack else (OUTSIDE, 0)
        for stack, opened, _ in kinds
    ]
    return np.array(columns, np.int32)


def estimate_graph(catalog: Sequence[Kind], topology: Topology, paper: bool) -> tuple[Graph, np.ndarray]:
    """The graph, and each of its kinds' number in the catalog (-1 for one that was never seen)."""
    kinds, numbers = _choose_kinds(catalog, topology)
    size = len(kinds)
    index = np.full(len(catalog) + 2, size + 1)  # Kinds that are left out fall in a row that is dropped.
    index[numbers[numbers >= 0]] = np.flatnonzero(numbers >= 0)
    index[-1] = size

    edges = np.zeros((size + 2, size + 2), np.float32)
    edges[index[topology.edges[:, 1]], index[topology.edges[:, 0]]] = topology.edges[:, 2]
    lengths = np.zeros((size + 2, POSITIONS, 3))
    lengths[index[topology.lengths[:, 0]], topology.lengths[:, 1] - 1] = topology.lengths[:, 2:]
    columns = columns_of(kinds)
    chains, stay, leave = _chains(lengths[:size], columns, paper)

    table = np.zeros(size, KIND)
    table["last"] = np.cumsum(chains) - 1
    table["chain"] = table["last"] + 1 - chains
    table["label"], table["nesting"] = columns.T
    table["opened"] = [kind.opened for kind in kinds]
    table["depth"] = [len(kind.stack) for kind in kinds]
    deepest = int(table["depth"].max())
    stacks = np.array([kind.stack + (-1,) * (deepest - len(kind.stack)) for kind in kinds], np.int32)
    follow = _follow(edges[:-1, :-1], _possible(kinds, deepest), paper).T
    order = np.argsort(-chains, kind="stable")
    ends = np.append(order, size)
    return lay_out(table[order], stacks[order], follow[ends][:, ends], stay, leave), numbers[order]


def choose_beam(graph: Graph, options: Options, bonus: float) -> Beam:
    """Wide where that is cheap, or where evidence comes a little at a time.

    Learning and labeling use the same one: a narrower beam would inflate the posteriors that confidence was
    fitted to. The paper's search is exact, which this is for any graph of up to 256 kinds.
    """
    if options.paper:
        return Beam(np.inf, 256, bonus)
    return Beam(18.0 if options.tokens == "chars" or len(graph.kinds) <= 8 else 9.0, 8, bonus)


def _choose_kinds(catalog: Sequence[Kind], topology: Topology) -> tuple[list[Kind], np.ndarray]:
    """In an order that does not depend on the catalog's. Stored snapshots number their states by it."""
    seen = np.bincount(topology.lengths[:, 0], topology.lengths[:, 2], len(catalog))
    numbers = {catalog[number]: number for number in np.flatnonzero(seen).tolist()}
    nested = [kind for kind in numbers if kind.stack and (len(kind.stack), kind.opened) != (1, 1)]
    rare = sorted(nested, key=lambda kind: (-seen[numbers[kind]], kind))[MAX_NESTED_KINDS:]
    chosen = numbers.keys() - rare
    chosen |= {Kind((), 0, -1), *(Kind((), 0, kind.stack[0]) for kind in chosen if kind.stack)}
    kinds = sorted(chosen, key=lambda kind: (kind.stack[-1:], kind))
    return kinds, np.array([numbers.get(kind, -1) for kind in kinds])


def _possible(kinds: list[Kind], deepest: int) -> np.ndarray:
    """bool[to, from]: whether some markers lead from one kind to the other."""
    nodes: dict[tuple[int, ...], int] = {(): 0}
    prefixes = np.full((len(kinds) + 1, deepest + 2), -1, np.int32)
    prefixes[:, 0] = 0
    for i, (stack, _, _) in enumerate(kinds):
        for level in range(1, len(stack) + 1):
            prefixes[i, level] = nodes.setdefault(stack[:level], len(nodes))
    needs = [
        stack[: len(stack) - opened] if opened else (*stack, closed) for stack, opened, closed in kinds
    ] + [()]
    possible = (
        prefixes.T[[len(need) for need in needs]]
        == np.array([nodes.get(need, -2) for need in needs])[:, None]
    )
    possible[0, -1], possible[-1, -1] = True, False
    return possible


def _follow(edges: np.ndarray, possible: np.ndarray, paper: bool) -> np.ndarray:
    totals = edges.sum(0)
    if paper:
        prior, weight = possible.astype(np.float32), paper_weight(totals)
    else:
        prior = possible * (edges.sum(1, keepdims=True) + 0.5)
        weight = totals / (totals + 1 + np.count_nonzero(edges, 0))
    chance = edges * (weight / np.maximum(totals, 1)) + prior * ((1 - weight) / prior.sum(0))
    return np.log(chance, out=np.full(chance.shape, IMPOSSIBLE, chance.dtype), where=possible).astype(
        np.float32
    )


def _chains(
    lengths: np.ndarray, columns: np.ndarray, paper: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each kind's number of states, and every state's log probability to stay and to leave."""
    count, total, squares = lengths.sum(1).T
    mean = total / np.maximum(count, 1)
    spread = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
    chains = np.clip(np.ceil(mean + DEVIATIONS * spread - 1e-9), 2, POSITIONS).astype(np.int32)

    position = np.arange(POSITIONS)
    looping, live = position == chains[:, None] - 1, position < chains[:, None]
    reached = lengths[:, ::-1, 0].cumsum(1)[:, ::-1]
    beyond = lengths[:, ::-1, 1].cumsum(1)[:, ::-1] - position * reached  # Tokens at this position or later.
    visits, ends = np.where(looping, beyond, reached), np.where(looping, reached, lengths[:, :, 0])
    if paper:
        weight = paper_weight(visits)
        leave = weight * ends / np.maximum(visits, 1) + (1 - weight) / 2
    else:
        # A rare kind borrows the usual length of the kinds with the same columns.
        group = columns[:, 0] * NESTINGS + columns[:, 1]
        usual = ((np.bincount(group, count) + 1) / (np.bincount(group, total) + 2))[group]
        rate = (count + usual * 2) / (total + 2)
        leave = (ends + _LENGTH_SMOOTHING * rate[:, None]) / (visits + _LENGTH_SMOOTHING)
    return chains, np.log1p(-leave[live]).astype(np.float32), np.log(leave[live]).astype(np.float32)


def paper_weight(observations: np.ndarray) -> np.ndarray:
    """How far the paper trusts observed frequencies: 1 - 1 / sqrt(M). The rest goes to the uniform."""
    return 1 - 1 / np.sqrt(np.maximum(observations, 1))
