"""The decoder alone, on the graph and emissions of a `--paper` model, which hmmlearn can run too."""

import numpy as np
from numba import njit

from benchmarks.bench import Bench, trained
from benchmarks.data.records import LabeledSet, recombined, strings
from benchmarks.measure import cpu_seconds, header, median, ratios, row, spread
from benchmarks.peers.hmm import DenseHmm
from spanwatch.labeling.decoding.backtrace import backtrace
from spanwatch.labeling.decoding.viterbi import Beam, Emissions, advance, new_search
from spanwatch.labeling.structure.graph import Graph
from spanwatch.text.tokens import tokenize

_LENGTH = 1_000_000
_MOST_STATES = 2_000
_PEER_STEPS = 5e8  # Tokens times states squared.


def decoder(bench: Bench) -> None:
    """The decoder beside hmmlearn's Viterbi, on the same states."""
    header(
        "Exact decoding, in tokens per CPU second.",
        *("Set", "States", "hmmlearn", "spanwatch", "Ratio"),
    )
    for data in bench.sets:
        _compare(bench, data)


def _compare(bench: Bench, data: LabeledSet) -> None:
    snapshot = trained(data, paper=True).snapshot()
    graph = snapshot._compiled.graph
    states, exact = len(graph.stay), Beam(np.inf, len(graph.kinds), 0.0)
    if states > _MOST_STATES:
        row(data.name, states, "too many for a dense matrix", "", "")
        return
    tokens = tokenize(strings(recombined(data.test, _LENGTH)), data.tokens)
    emission, symbols = snapshot._emissions(tokens)
    few = tokens.first[: 1 + max(20, int(np.searchsorted(tokens.first, _PEER_STEPS / states**2)))]
    peer, sample = DenseHmm(graph, emission), symbols[: few[-1]]

    paths = peer.paths(sample, few), _paths(graph, exact, emission, sample, few)
    best, found = (peer.log_probabilities(sample, few, path) for path in paths)
    if not np.allclose(found, best, rtol=1e-5):
        raise RuntimeError(f"on {data.name}, the decoder's paths and hmmlearn's are not equally good")
    theirs, ours = bench.in_turn(
        lambda: len(sample) / cpu_seconds(peer.paths, sample, few),
        lambda: len(symbols) / cpu_seconds(_paths, graph, exact, emission, symbols, tokens.first),
    )
    row(data.name, states, median(theirs), median(ours), spread(ratios(ours, theirs), "x"))


@njit
def _paths(
    graph: Graph, beam: Beam, emission: np.ndarray, symbols: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Each token's state on its string's best path."""
    longest = np.diff(first).max()
    search, path = new_search(graph, longest, beam, False), np.empty(len(symbols), np.int64)
    no_scores = np.zeros((longest, len(graph.has_column), 4), np.float32)
    for s in range(len(first) - 1):
        at, length = first[s], first[s + 1] - first[s]
        advance(graph, search, beam, 0, no_scores[:length], Emissions(emission, symbols[at:]))
        for segment in range(backtrace(graph, search, length) - 1, -1, -1):
            entry = search.entries[search.path[segment]]
            kind = graph.kinds[entry.kind]
            for position in range(entry.length):
                path[at] = min(kind.first_state + position, kind.last_state)
                at += 1
    return path
