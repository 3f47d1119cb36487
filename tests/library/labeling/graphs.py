"""Tiny random decoding problems, and their solution by listing every marking."""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np

from spanwatch.labeling import Model
from spanwatch.labeling.decoding.viterbi import NO_EMISSIONS, Emissions
from spanwatch.labeling.structure.graph import Graph, unpacked_states
from spanwatch.labeling.structure.roles import FIRST, LAST, MIDDLE, ONLY
from spanwatch.labeling.structure.segments import Kind
from spanwatch.labeling.structure.topology import _choose_kinds, estimate_graph


def random_spans(rng, start, end, labels="ab", depth=2):
    """Spans over start..end that nest or follow one another, by start and outermost first."""
    spans = []
    while start < end and depth:
        stop = rng.randint(start + 1, end)
        if rng.random() < 0.6:
            spans += [(start, stop, rng.choice(labels)), *random_spans(rng, start, stop, labels, depth - 1)]
        start = stop
    return list(dict.fromkeys(spans))


def cut(spans, length):
    """The plain way to (kind, length) segments: look at which spans cover each position."""
    covering = [
        tuple((*span, n) for n, span in enumerate(spans) if span[0] <= at < span[1]) for at in range(length)
    ]
    segments, before = [], ()
    for stack, run in itertools.groupby(covering):
        opened = sum(span not in before for span in stack)
        closed = before[len(stack)][2] if len(before) > len(stack) and not opened else -1
        segments.append((Kind(tuple(span[2] for span in stack), opened, closed), len(list(run))))
        before = stack
    return segments


def markings(start, end, labels, depth):
    """Every list of spans over start..end, nested at most `depth` deep."""
    if start == end or not depth:
        yield []
        return
    yield from markings(start + 1, end, labels, depth)
    for stop, label in itertools.product(range(start + 1, end + 1), labels):
        for inner, rest in itertools.product(
            markings(start, stop, labels, depth - 1), markings(stop, end, labels, depth)
        ):
            yield [(start, stop, label), *inner, *rest]


class Case(NamedTuple):
    graph: Graph
    kinds: list
    scores: np.ndarray
    emission: np.ndarray
    symbols: np.ndarray

    def score(self, spans, bonus=0.0):
        """Of a marking, or minus infinity if the graph lacks one of its kinds."""
        graph, total, before, t = self.graph, 0.0, len(self.kinds), 0
        for kind, length in cut(spans, len(self.scores)):
            if kind not in self.kinds:
                return -math.inf
            k = self.kinds.index(kind)
            chain, last, label, nesting = graph.kinds[k].tolist()[:4]
            total += graph.transitions[before, k] + bonus * (kind.opened > 0)
            for position, role in enumerate(roles(length)):
                state = min(chain + position, last)
                total += (graph.leave if position == length - 1 else graph.stay)[state]
                total += self.scores[t, label, role] + self.scores[t, nesting, role]
                total += self.emission[self.symbols[t], state] if len(self.emission) else 0
                t += 1
            before = k
        return float(total + graph.transitions[before, len(self.kinds)])

    @property
    def emissions(self):
        if not len(self.emission):
            return NO_EMISSIONS
        states = unpacked_states(self.graph.kinds, self.graph.packed.groups)
        return Emissions(self.emission.take(states, axis=1) + self.graph.packed.stay, self.symbols)

    def steps(self, t):
        """Log weights of reading token `t`: by state, role, and next state, the last of which is the end."""
        graph, states = self.graph, len(self.graph.stay)
        weights, moves = np.full((states, 4), -np.inf), np.full((states, 4, states + 1), -np.inf)
        emitted = self.emission[self.symbols[t]] if len(self.emission) else np.zeros(states)
        for k, (chain, last, label, nesting, *_) in enumerate(graph.kinds.tolist()):
            for state in range(chain, last + 1):
                staying, leaving = (FIRST, ONLY) if state == chain else (MIDDLE, LAST)
                weights[state] = self.scores[t, label] + self.scores[t, nesting] + emitted[state]
                moves[state, staying, min(state + 1, last)] = graph.stay[state]
                moves[state, leaving, [*graph.kinds["first_state"], -1]] = (
                    graph.leave[state] + graph.transitions[k, : len(self.kinds) + 1]
                )
        return weights[:, :, None] + moves

    def start(self):
        scores = np.full(len(self.graph.stay) + 1, -np.inf)
        scores[self.graph.kinds["first_state"]] = self.graph.transitions[len(self.kinds), : len(self.kinds)]
        return scores

    def plain_viterbi(self):
        """The best path's score, by the textbook algorithm over all pairs of states."""
        scores = self.start()
        for t in range(len(self.scores)):
            scores = (scores[:-1, None, None] + self.steps(t)).max((0, 1))
        return scores[-1]

    def plain_posteriors(self):
        """By token, kind and role."""
        steps, forward = [np.exp(self.steps(t)) for t in range(len(self.scores))], [np.exp(self.start())]
        for step in steps:
            forward.append(np.einsum("s,slt->t", forward[-1][:-1] / forward[-1].sum(), step))
        beta, result = np.eye(len(forward[0]))[-1], []
        for step, mass in zip(steps[::-1], forward[-2::-1], strict=True):
            joint = mass[:-1, None] * (step @ beta)
            result.append(
                [
                    joint[chain : last + 1].sum(0) / joint.sum()
                    for chain, last, *_ in self.graph.kinds.tolist()
                ]
            )
            beta = np.append((step @ beta).sum(1), 0) / joint.sum()
        return np.array(result[::-1])

    def all_markings(self):
        labels = sorted({label for kind in self.kinds for label in kind.stack})
        return list(markings(0, len(self.scores), labels, self.graph.stacks.shape[1]))


def roles(length):
    return [ONLY] if length == 1 else [FIRST, *[MIDDLE] * (length - 2), LAST]


def tiny_case(seed):
    rng = random.Random(seed)
    labels, depth, length = rng.choice([("ab", 2, 3), ("ab", 1, 5), ("a", 1, 7), ("a", 2, 4)])
    return random_case(seed, labels, depth, length if seed % 10 else 1, rng.randint(1, 12), rng.randint(1, 5))


def random_case(seed, labels, depth, length, records, longest):
    rng, draws, model = random.Random(seed), np.random.default_rng(seed), Model(paper=seed % 3 == 0)
    for _ in range(records):
        size = rng.randint(1, longest)
        model.learn(["x"] * size, random_spans(rng, 0, size, labels, depth))
    state = model._state
    catalog, topology = state.catalog.kinds, state.topology()
    graph, _ = estimate_graph(catalog, topology, state.estimator)
    scores = draws.normal(0, rng.choice([0, 1, 3]), (length, len(graph.has_column), 4)).astype(np.float32)
    if graph.stacks.shape[1] < 2:
        scores[:, :6] = 0  # A flat model has nothing to say about nesting.
    emission = draws.normal(size=(3, len(graph.stay)) if seed % 2 else (0, 0)).astype(np.float32)
    symbols = draws.integers(0, 3, length).astype(np.int32)
    kinds, _ = _choose_kinds(catalog, topology)
    by_state = np.argsort(np.argsort(graph.kinds["first_state"]))
    return Case(graph, [kinds[k] for k in by_state], scores, emission, symbols)
