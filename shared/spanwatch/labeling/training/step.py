"""The learning step: predict a record, find the gradient of its loss, and move the weights."""

from spanwatch.labeling.confidence.features import (
    describe_path,
    write_confidence_features,
)
from spanwatch.labeling.confidence.word_counts import read_counts_from_table
from spanwatch.labeling.counts.backoff import score_tokens
from spanwatch.labeling.counts.counting import (
    TrainingBatch,
    kind_key,
)
from spanwatch.labeling.counts.table import (
    Table,
    find_row,
)
from spanwatch.labeling.decoding.backtrace import backtrace, drop_repeats, write_spans
from spanwatch.labeling.decoding.forward_backward import (
    forward_backward,
)
from spanwatch.labeling.decoding.viterbi import Beam, advance, beam_for
from spanwatch.labeling.features.feature_templates import BLOCK
from spanwatch.labeling.features.keys import SPANS, bias_key
from spanwatch.labeling.training.gradient import (
    accumulate_gradient,
    apply_margin,
    average_template_weights,
    start_gradient,
    update_template_weights,
)
from spanwatch.labeling.training.prequential import adjust_span_bonus, score_prediction
from spanwatch.labeling.training.rehearsal import (
    measure_shift,
)
from spanwatch.labeling.training.reservoir import longest_record
from spanwatch.labeling.training.vectors.gradient import (
    add_current_vector_scores,
    average_vector_weights,
    update_vector_weights,
)
from spanwatch.labeling.training.workspace import TrainingDecoder, Workspace, feature_block
from spanwatch.native.jit import Record, kernel


@kernel(inline=True)
def predict_and_step(
    table: Table, decoder: TrainingDecoder, work: Workspace, source: TrainingBatch, cursor: Record
) -> bool:
    """Predict the record in hand, and step the span bonus, the template weights and the vector term.

    Returns whether its corrections need a step too, for which `work.gradient` is then ready.
    """
    r = cursor.record
    predicted = _predict_before_learning(table, decoder, work, source, cursor)
    has_gradient = _find_gradient(table, decoder, work, source, r)
    cursor.step_share = 1.0
    if cursor.is_rehearsed:
        gold = decoder.reservoir.records[r].spans
        # The template weights and the span bonus are meant for new text, and the corrections still remember
        # this record. So it moves them only by the share that new records have given up.
        new_text_share = decoder.rehearsal.schedule[0].shift
    else:
        gold = source.spans.first[r + 1] - source.spans.first[r]
        length = source.tokens.first[r + 1] - source.tokens.first[r]
        # A record that is too long to be sampled has no rehearsal to leave its step to.
        if has_gradient and length <= longest_record(decoder.reservoir):
            measure_shift(decoder.rehearsal, work.gradient, cursor.records_learned)
            cursor.step_share = 1 - decoder.rehearsal.schedule[0].shift
        new_text_share = cursor.step_share

    adjust_span_bonus(decoder.stats, gold, predicted, cursor.records_learned, new_text_share)
    needs_step = has_gradient and work.gradient.errors[0].active_columns > 0 and cursor.step_share > 0
    if needs_step:
        is_nested = decoder.graph.stacks.shape[1] > 1
        update_template_weights(decoder.weights, work.gradient, is_nested, new_text_share)
        attributes = source.tokens.attributes[source.tokens.first[r] : source.tokens.first[r + 1]]
        update_vector_weights(decoder.vectors, attributes, work.decoded, work.gradient, cursor.step_share)
    average_template_weights(decoder.weights, cursor.records_learned)
    average_vector_weights(decoder.vectors, cursor.records_learned)
    return needs_step


@kernel(inline=True)
def _predict_before_learning(
    table: Table, decoder: TrainingDecoder, work: Workspace, batch: TrainingBatch, cursor: Record
) -> int:
    """Decode the record in hand into `work.decoded`, and return how many spans were found.

    A new record's result is added to the prequential statistics.
    """
    r, records_learned = cursor.record, cursor.records_learned
    graph, search, stats = decoder.graph, work.decoded.search, decoder.stats
    length = batch.tokens.first[r + 1] - batch.tokens.first[r]
    beam = beam_for(length, Beam(decoder.beam.width, decoder.beam.kinds, stats.span_bonus[0]))
    for start in range(0, length, BLOCK):
        block = feature_block(table, decoder.features, work, batch.tokens, r, start)
        scores = work.scores[: block.size]
        score_tokens(table, work.scorer, block, scores)
        attributes = batch.tokens.attributes[batch.tokens.first[r] + start :][: block.size]
        add_current_vector_scores(decoder.vectors, attributes, scores)
        advance(graph, search, beam, start, scores, work.no_emissions)
        for i in range(block.size):
            work.path[start + i].word = block.keys[decoder.features.word_template, i]
    segments = backtrace(graph, search, length)
    predicted = work.spans[: write_spans(graph, search, segments, work.spans)]
    predicted = predicted[: drop_repeats(predicted)]
    if cursor.is_rehearsed:
        return len(predicted)

    confidence_features = work.confidence_features[:0]
    # Records that come during a shift may be a bad batch, which a retraction could not take out of the fit.
    calibrates = (
        decoder.rehearsal.schedule[0].shift < 1 and records_learned % _calibration_interval(table) == 0
    )
    if len(predicted) and calibrates:
        confidence_features = work.confidence_features[: len(predicted)]
        path = work.path[:length]
        forward_backward(graph, decoder.transitions, search, work.posteriors, length, work.no_emissions)
        describe_path(graph, search, work.posteriors, segments, path)
        read_counts_from_table(table, path)
        write_confidence_features(path, predicted, confidence_features)
    score_prediction(stats, batch.spans, r, records_learned, predicted, confidence_features)
    return len(predicted)


@kernel(inline=True)
def _calibration_interval(table: Table) -> int:
    """Calibration costs a forward-backward pass, so it samples once tokens and spans are plenty."""
    tokens, spans = find_row(table, bias_key()).total, find_row(table, kind_key(SPANS, -1)).total
    return min(1 + min(tokens // 50_000, spans // 500), 8)


@kernel(inline=True)
def _find_gradient(
    table: Table, decoder: TrainingDecoder, work: Workspace, batch: TrainingBatch, r: int
) -> bool:
    """Fill `work.gradient` for the decoded record `r`. Returns False if the graph lacks one of its labels."""
    length = batch.tokens.first[r + 1] - batch.tokens.first[r]
    segments = batch.segments.first[r + 1] - batch.segments.first[r]
    if not apply_margin(work.decoded, length):
        return False
    start_gradient(work.gradient, length / segments)
    search = work.decoded.search
    forward_backward(decoder.graph, decoder.transitions, search, work.posteriors, length, work.no_emissions)
    for start in range(0, length, BLOCK):
        block = feature_block(table, decoder.features, work, batch.tokens, r, start)
        accumulate_gradient(table, work.scorer, block, work.decoded, work.gradient)
    return True
