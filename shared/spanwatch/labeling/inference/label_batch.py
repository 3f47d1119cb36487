"""Labeling a batch with a snapshot's arrays."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.confidence.calibration import chance
from spanwatch.labeling.confidence.features import SIGNS, WITNESS, follow_path, write_signs
from spanwatch.labeling.confidence.word_counts import Taught, recall_from_snapshot
from spanwatch.labeling.decoding.backtrace import drop_repeats, trace, write_spans
from spanwatch.labeling.decoding.forward_backward import Odds, Sums, new_sums, sum_paths
from spanwatch.labeling.decoding.viterbi import Beam, Search, advance, beam_for, new_search
from spanwatch.labeling.features.feature_templates import BLOCK, Contexts, fill_keys
from spanwatch.labeling.inference.token_scores import Block, add_rows, new_block
from spanwatch.labeling.inference.weights import Index
from spanwatch.labeling.structure.graph import Graph
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import Tokens


class Marker(NamedTuple):
    contexts: Contexts
    scores: Index
    graph: Graph
    odds: Odds
    sign_weights: np.ndarray  # float64[SIGNS]
    taught: Taught
    beam: Beam


class Found(NamedTuple):
    """String i owns `spans[first[i]:first[i + 1]]`."""

    first: np.ndarray  # int64[strings + 1]
    spans: np.ndarray  # int32[spans, 3]; start and end in the string's own offsets, and label number
    confidence: np.ndarray  # float32[spans], or empty
    signs: np.ndarray  # float32[spans, SIGNS], from which that comes, or empty
    unseen: int  # Tokens whose word the model has not seen.
    depth: int  # No token lies in more spans than this.


@kernel(allocates=True)
def mark(
    marker: Marker, tokens: Tokens, emission: np.ndarray, symbols: np.ndarray, confidence: bool
) -> Found:
    """Decode each string. `emission` and `symbols` are empty, or are as `advance` takes them."""
    graph, strings = marker.graph, len(tokens.first) - 1
    longest = 0
    for s in range(strings):
        longest = max(longest, tokens.first[s + 1] - tokens.first[s])
    search = new_search(graph, longest, marker.beam, confidence)
    sums = new_sums(marker.odds, search)
    block = new_block(marker.scores, len(marker.contexts.templates), len(tokens.word))
    room = len(tokens.word) * graph.stacks.shape[1]
    first, spans = np.zeros(strings + 1, np.int64), np.empty((room, 3), np.int32)
    witnesses = np.empty(len(tokens.word) if confidence else 0, WITNESS)
    signs = np.empty((room if confidence else 0, SIGNS), np.float32)
    unseen = _mark_strings(
        marker, tokens, emission, symbols, search, sums, block, first, spans, witnesses, signs
    )
    signs = signs[: first[-1]]
    chances = np.empty(len(signs), np.float32)
    for n in range(len(signs)):
        chances[n] = chance(marker.sign_weights, signs[n])
    return Found(first, spans[: first[-1]], chances, signs, unseen, graph.stacks.shape[1])


@kernel(inline=True)
def _mark_strings(
    marker: Marker,
    tokens: Tokens,
    emission: np.ndarray,
    symbols: np.ndarray,
    search: Search,
    sums: Sums,
    block: Block,
    first: np.ndarray,
    spans: np.ndarray,
    witnesses: np.ndarray,
    signs: np.ndarray,
) -> int:
    graph, unseen, t = marker.graph, 0, 0
    for s in range(len(first) - 1):
        origin, length = tokens.first[s], tokens.first[s + 1] - tokens.first[s]
        beam = beam_for(length, marker.beam)
        while t < origin + length:
            if t % BLOCK == 0:
                count = min(len(tokens.word) - t, BLOCK)  # Short strings share a block.
                fill_keys(marker.contexts.templates, tokens, s, t, count, block.keys)
                unseen += add_rows(marker.scores, marker.contexts, block, count)
                for i in range(count if len(witnesses) else 0):
                    witnesses[t + i].word = block.keys[marker.contexts.word, i]
            scores = block.scores[t % BLOCK :][: origin + length - t]
            advance(graph, search, beam, t - origin, scores, emission, symbols[t:])
            t += len(scores)
        segments = trace(graph, search, length)
        written = write_spans(graph, search, segments, spans, first[s])
        first[s + 1] = first[s] + drop_repeats(spans[first[s] : written])
        own = spans[first[s] : first[s + 1]]
        if len(signs) and len(own):
            sum_paths(graph, marker.odds, search, sums, length, emission, symbols[origin:])
            path = witnesses[origin : origin + length]
            follow_path(graph, search, sums, segments, path)
            recall_from_snapshot(marker.taught, path)
            write_signs(path, own, signs[first[s] :])
        for n in range(len(own)):
            own[n, 0], own[n, 1] = tokens.start[origin + own[n, 0]], tokens.end[origin + own[n, 1] - 1]
    return unseen
