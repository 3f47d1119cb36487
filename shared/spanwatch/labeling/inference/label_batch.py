"""Labeling a batch with a snapshot's arrays: features, scores, Viterbi, spans, confidence."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.confidence.calibration import confidence_of
from spanwatch.labeling.confidence.features import (
    CONFIDENCE_FEATURES,
    PATH_TOKEN,
    describe_path,
    missed_span_probability,
    write_confidence_features,
)
from spanwatch.labeling.confidence.word_counts import WordLabelCounts, read_counts_from_snapshot
from spanwatch.labeling.decoding.backtrace import END, START, backtrace, drop_repeats, write_spans
from spanwatch.labeling.decoding.forward_backward import (
    ForwardBackward,
    Transitions,
    forward_backward,
    new_forward_backward,
)
from spanwatch.labeling.decoding.viterbi import Beam, Emissions, Search, advance, beam_for, new_search
from spanwatch.labeling.features.feature_templates import BLOCK, Features, fill_keys
from spanwatch.labeling.inference.score_index import ScoreIndex
from spanwatch.labeling.inference.token_scores import ScoreBlock, new_score_block, score_block
from spanwatch.labeling.inference.vectors.scoring import (
    ProductCache,
    VectorTerm,
    add_vector_scores,
    new_product_cache,
)
from spanwatch.labeling.structure.graph import Graph
from spanwatch.native.allocation import empty, zeros
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import Tokens


class CompiledModel(NamedTuple):
    """A snapshot as kernels take it."""

    features: Features
    scores: ScoreIndex
    vector_term: VectorTerm
    graph: Graph
    transitions: Transitions
    confidence_weights: np.ndarray  # float64[CONFIDENCE_FEATURES]
    word_counts: WordLabelCounts
    beam: Beam


class PredictedSpans(NamedTuple):
    """String i owns `spans[first[i]:first[i + 1]]`."""

    first: np.ndarray  # int64[strings + 1]
    spans: np.ndarray  # int32[spans, 3]; START and END in the string's own offsets, and LABEL
    confidence: np.ndarray  # float32[spans], or empty
    confidence_features: np.ndarray  # float32[spans, CONFIDENCE_FEATURES], or empty
    missed: np.ndarray  # float32[strings], or empty; the probability of the likeliest span that was not found
    unseen_tokens: int  # Those whose word the model has not seen.
    max_depth: int  # No token lies in more spans than this.


class _Workspace(NamedTuple):
    search: Search
    posteriors: ForwardBackward
    block: ScoreBlock
    products: ProductCache
    path: np.ndarray  # PATH_TOKEN[the batch's tokens], or empty if no confidence is wanted
    # As in `PredictedSpans`, with room for a span of each depth at each token.
    first: np.ndarray
    spans: np.ndarray
    confidence_features: np.ndarray
    missed: np.ndarray


@kernel(allocates=True)
def label_tokens(
    model: CompiledModel, tokens: Tokens, emissions: Emissions, with_confidence: bool
) -> PredictedSpans:
    """Decode each string. `emissions` are empty, or have a row number for each token of the batch.

    Time is linear in the tokens. Confidence adds a forward-backward pass.
    """
    graph, strings = model.graph, len(tokens.first) - 1
    longest = 0
    for s in range(strings):
        longest = max(longest, tokens.first[s + 1] - tokens.first[s])
    max_depth = graph.stacks.shape[1]
    room = len(tokens.word) * max_depth
    search = new_search(graph, longest, model.beam, with_confidence)
    work = _Workspace(
        search=search,
        posteriors=new_forward_backward(model.transitions, search),
        block=new_score_block(model.scores, len(model.features.templates), len(tokens.word)),
        products=new_product_cache(model.vector_term, len(tokens.word)),
        path=empty(len(tokens.word) if with_confidence else 0, PATH_TOKEN),
        first=zeros(strings + 1, np.int64),
        spans=empty((room, 3), np.int32),
        confidence_features=empty((room if with_confidence else 0, CONFIDENCE_FEATURES), np.float32),
        missed=zeros(strings if with_confidence else 0, np.float32),
    )
    unseen = _label_strings(model, tokens, emissions, work)
    features = work.confidence_features[: work.first[-1]]
    confidence = empty(len(features), np.float32)
    for n in range(len(features)):
        confidence[n] = confidence_of(model.confidence_weights, features[n])
    return PredictedSpans(
        work.first, work.spans[: work.first[-1]], confidence, features, work.missed, unseen, max_depth
    )


@kernel(inline=True)
def _label_strings(model: CompiledModel, tokens: Tokens, emissions: Emissions, work: _Workspace) -> int:
    """Fill the results in `work`, and return how many tokens were unseen."""
    graph, features, search, block = model.graph, model.features, work.search, work.block
    unseen = t = 0
    for s in range(len(work.first) - 1):
        origin, stop = tokens.first[s], tokens.first[s + 1]
        length = stop - origin
        beam = beam_for(length, model.beam)
        own_emissions = Emissions(emissions.matrix, emissions.rows[origin:])
        while t < stop:
            if t % BLOCK == 0:
                count = min(len(tokens.word) - t, BLOCK)  # Short strings share a block.
                fill_keys(features.templates, tokens, s, t, count, block.keys)
                unseen += score_block(model.scores, features, block, count)
                attributes = tokens.attributes[t : t + count]
                add_vector_scores(model.vector_term, work.products, attributes, block.scores)
                if len(work.path):
                    for i in range(count):
                        work.path[t + i].word = block.keys[features.word_template, i]
            scores = block.scores[t % BLOCK :][: stop - t]
            advance(graph, search, beam, t - origin, scores, own_emissions)
            t += len(scores)

        segments = backtrace(graph, search, length)
        spans = work.spans[work.first[s] :]
        spans = spans[: write_spans(graph, search, segments, spans)]
        spans = spans[: drop_repeats(spans)]
        work.first[s + 1] = work.first[s] + len(spans)
        if len(work.path) and length:
            path = work.path[origin:stop]
            forward_backward(graph, model.transitions, search, work.posteriors, length, own_emissions)
            describe_path(graph, search, work.posteriors, segments, path)
            work.missed[s] = missed_span_probability(graph, search, work.posteriors, path)
        if len(work.path) and len(spans):
            path = work.path[origin:stop]
            read_counts_from_snapshot(model.word_counts, path)
            write_confidence_features(path, spans, work.confidence_features[work.first[s] :])
        for n in range(len(spans)):
            spans[n, START] = tokens.start[origin + spans[n, START]]
            spans[n, END] = tokens.end[origin + spans[n, END] - 1]
    return unseen
