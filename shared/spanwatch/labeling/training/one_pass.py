"""The learning step. Each record is predicted, then corrected for, and then counted."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.confidence.features import (
    CONFIDENCE_FEATURES,
    PATH_TOKEN,
    describe_path,
    write_confidence_features,
)
from spanwatch.labeling.confidence.word_counts import read_counts_from_table
from spanwatch.labeling.counts.backoff import Scorer, new_scorer, score_tokens
from spanwatch.labeling.counts.counting import (
    GOLD_TAG,
    Counting,
    TrainingBatch,
    count_copy,
    count_structure,
    count_tokens,
    fill_gold_tags,
    fingerprint,
    kind_key,
    retractable_copies,
)
from spanwatch.labeling.counts.table import (
    CELLS,
    FeatureBlock,
    Table,
    find_row,
    find_rows,
    has_room,
    pool_needed,
    with_room,
)
from spanwatch.labeling.decoding.backtrace import backtrace, drop_repeats, write_spans
from spanwatch.labeling.decoding.forward_backward import (
    ForwardBackward,
    Transitions,
    forward_backward,
    new_forward_backward,
)
from spanwatch.labeling.decoding.viterbi import NO_EMISSIONS, Beam, Emissions, advance, beam_for, new_search
from spanwatch.labeling.features.feature_templates import BLOCK, Features, fill_keys
from spanwatch.labeling.features.keys import SPANS, bias_key
from spanwatch.labeling.structure.graph import Graph
from spanwatch.labeling.structure.roles import ROLES
from spanwatch.labeling.structure.topology import POSITIONS
from spanwatch.labeling.training.gradient import (
    Decoded,
    Gradient,
    TemplateWeights,
    accumulate_gradient,
    apply_margin,
    average_template_weights,
    new_gradient,
    update_corrections,
    update_template_weights,
)
from spanwatch.labeling.training.prequential import PrequentialStats, adjust_span_bonus, score_prediction
from spanwatch.limits import MAX_LABELS
from spanwatch.native.jit import Record, kernel
from spanwatch.text.tokens import Tokens

_CACHED_BLOCKS = 16  # A longer record has its keys and slots found anew in each pass over it.

# The phases of one record, in order. A retraction that takes a count below zero is undone.
_PREDICTING, _CORRECTING, _COUNTING, _UNDOING = range(4)

# Where learning stands. A kernel can't grow the table, so it returns for that, and then goes on from here.
_CURSOR = np.dtype(
    [
        ("record", "i8"),
        ("records_learned", "i8"),
        ("phase", "i8"),
        ("token", "i8"),  # The next one in this phase.
        ("went_negative", "?"),
        ("rows_needed", "i8"),
        ("cells_needed", "i8"),
    ],
    align=True,
)


class TrainingDecoder(NamedTuple):
    """What predicts a record before it is learned, beside the counters themselves."""

    features: Features
    graph: Graph
    transitions: Transitions
    beam: Beam  # Its span bonus is taken from `stats`.
    weights: TemplateWeights
    stats: PrequentialStats


class Run(NamedTuple):
    """Some records in a row of a batch, and the rules for learning them."""

    start: int
    stop: int
    records_learned: int  # Before these.
    max_cells: int  # The run ends early, for an eviction, once the table has more.
    has_evicted: bool
    retractable_records: float  # A record that so many others have followed can't be retracted.
    is_generative: bool  # As `Estimator.is_generative`.


class Outcome(NamedTuple):
    """What learning reports about a batch."""

    refused: np.ndarray  # bool[records]; retractions of what was never learned
    repeated_words: np.ndarray  # uint64[tokens]; a word's key where it is counted for the second time, or 0


class Workspace(NamedTuple):
    block_start: np.ndarray  # int64[_CACHED_BLOCKS]; the batch's token at which each cached block starts
    keys: np.ndarray  # uint64[_CACHED_BLOCKS, templates, BLOCK]
    slots: np.ndarray  # uint32[_CACHED_BLOCKS, templates, BLOCK]
    scorer: Scorer
    scores: np.ndarray  # float32[BLOCK, columns, ROLES]
    spans: np.ndarray  # int32[tokens * depth, 3]
    path: np.ndarray  # PATH_TOKEN[tokens]
    confidence_features: np.ndarray  # float32[tokens * depth, CONFIDENCE_FEATURES]
    no_emissions: Emissions
    posteriors: ForwardBackward
    decoded: Decoded
    gradient: Gradient


def new_workspace(decoder: TrainingDecoder, columns: int, tokens: int) -> Workspace:
    """Scratch for records of up to so many tokens."""
    templates, graph = decoder.features.templates, decoder.graph
    spans = tokens * graph.stacks.shape[1]
    search = new_search(graph, tokens, decoder.beam, True)
    posteriors = new_forward_backward(decoder.transitions, search)
    return Workspace(
        block_start=np.empty(_CACHED_BLOCKS, np.int64),
        keys=np.empty((_CACHED_BLOCKS, len(templates), BLOCK), np.uint64),
        slots=np.empty((_CACHED_BLOCKS, len(templates), BLOCK), np.uint32),
        scorer=new_scorer(templates, decoder.weights.current, columns),
        scores=np.empty((BLOCK, columns, ROLES), np.float32),
        spans=np.empty((spans, 3), np.int32),
        path=np.empty(tokens, PATH_TOKEN),
        confidence_features=np.empty((spans, CONFIDENCE_FEATURES), np.float32),
        no_emissions=NO_EMISSIONS,
        posteriors=posteriors,
        decoded=Decoded(graph, search, posteriors.posterior, np.empty(tokens, GOLD_TAG)),
        gradient=new_gradient(decoder.weights, columns),
    )


def learn_run(
    table: Table, decoder: TrainingDecoder, work: Workspace, batch: TrainingBatch, run: Run, outcome: Outcome
) -> tuple[Table, int]:
    """Learn a run and fill in its `outcome`. Returns the table, perhaps grown, and the next record."""
    cursor = np.zeros(1, _CURSOR)
    cursor["record"], cursor["records_learned"] = run.start, run.records_learned
    while not _learn_records(table, decoder, work, batch, run, outcome, cursor):
        table = with_room(table, cursor["rows_needed"].item(), cursor["cells_needed"].item())
    return table, cursor["record"].item()


@kernel()
def _learn_records(
    table: Table,
    decoder: TrainingDecoder,
    work: Workspace,
    batch: TrainingBatch,
    run: Run,
    outcome: Outcome,
    cursors: np.ndarray,
) -> bool:
    """Learn or retract the run's records from the cursor on (`cursors` is _CURSOR[1]).

    Returns False if the table first needs the room that the cursor then names. A call with a larger table and
    the same workspace goes on where this one stopped. `work` must hold the run's longest record.
    Time is linear in the tokens.
    """
    cursor, features, tokens = cursors[0], decoder.features, batch.tokens
    for block_number in range(_CACHED_BLOCKS):
        work.block_start[block_number] = -1
    while cursor.record < run.stop:
        r = cursor.record
        direction = np.int64(batch.direction[r])
        if direction == 0:
            cursor.record += 1
            continue
        length = tokens.first[r + 1] - tokens.first[r]
        record_key = fingerprint(batch, r)
        earliest = cursor.records_learned - run.retractable_records
        is_nested = fill_gold_tags(batch, r, work.decoded.gold)

        if cursor.phase == _PREDICTING:
            if direction < 0 and not retractable_copies(table, record_key, earliest):
                outcome.refused[r] = True
                cursor.record += 1
                continue
            cursor.phase = _COUNTING
            if direction > 0 and length and not run.is_generative and len(decoder.graph.kinds) > 1:
                _predict_before_learning(table, decoder, work, batch, r, cursor.records_learned)
                if _find_gradient(table, decoder, work, batch, r):
                    update_template_weights(decoder.weights, work.gradient, decoder.graph.stacks.shape[1] > 1)
                    cursor.phase = _CORRECTING
                average_template_weights(decoder.weights, cursor.records_learned)

        # Each later phase is one pass over the record's blocks.
        while cursor.token < length:
            block = _feature_block(table, features, work, tokens, r, cursor.token)
            rows = (len(features.templates) + 1) * block.size
            columns = len(batch.columns) * POSITIONS if run.is_generative else len(work.gradient.by_column)
            if not _reserve(table, cursor, rows, pool_needed(table, rows, columns, 32 * rows)):
                return False
            if cursor.phase == _CORRECTING:
                update_corrections(table, features.templates, block, work.decoded, work.gradient)
            else:
                amount = direction if cursor.phase == _COUNTING else -direction
                counting = Counting(int(amount), is_nested, run.is_generative, run.has_evicted)
                repeated_words = outcome.repeated_words[tokens.first[r] :]
                cursor.went_negative |= count_tokens(
                    table, features, block, work.decoded.gold, counting, repeated_words
                )
            cursor.token += block.size
            if cursor.token == length and cursor.phase == _CORRECTING:
                cursor.phase, cursor.token = _COUNTING, 0
            elif cursor.token == length and cursor.phase == _COUNTING and cursor.went_negative:
                cursor.phase, cursor.token = _UNDOING, 0  # It only had the fingerprint of a learned record.

        if cursor.phase == _UNDOING:
            outcome.refused[r] = True
        else:
            segments, kinds = batch.segments.first[r + 1] - batch.segments.first[r], len(batch.columns)
            rows = 2 * min(segments, kinds) + 3
            cells = pool_needed(table, rows, kinds + POSITIONS + MAX_LABELS, 2 * segments + MAX_LABELS)
            if not _reserve(table, cursor, rows, cells):
                return False
            count_structure(table, batch, r, direction)
            count_copy(table, record_key, direction, cursor.records_learned, earliest)

        if direction > 0:
            cursor.records_learned += 1
        cursor.record += 1
        cursor.phase, cursor.token, cursor.went_negative = _PREDICTING, 0, False
        if table.used[CELLS] > run.max_cells:
            break
    return True


@kernel(inline=True)
def _reserve(table: Table, cursor: Record, rows: int, cells: int) -> bool:
    """Whether the table has room for so many more rows and pool cells, which the cursor notes."""
    cursor.rows_needed, cursor.cells_needed = rows, cells
    return has_room(table, rows, cells)


@kernel(inline=True)
def _feature_block(
    table: Table, features: Features, work: Workspace, tokens: Tokens, r: int, start: int
) -> FeatureBlock:
    """Up to BLOCK tokens of record `r`, from position `start` on, which is a multiple of BLOCK."""
    first_token, cached = tokens.first[r] + start, start // BLOCK % _CACHED_BLOCKS
    size = min(tokens.first[r + 1] - first_token, BLOCK)
    block = FeatureBlock(start, size, work.keys[cached], work.slots[cached])
    if work.block_start[cached] != first_token:
        work.block_start[cached] = first_token
        fill_keys(features.templates, tokens, r, first_token, size, block.keys)
        find_rows(table, block)
    return block


@kernel(inline=True)
def _predict_before_learning(
    table: Table,
    decoder: TrainingDecoder,
    work: Workspace,
    batch: TrainingBatch,
    r: int,
    records_learned: int,
) -> None:
    """Decode record `r` into `work.decoded`, and add the result to the prequential statistics."""
    graph, search, stats = decoder.graph, work.decoded.search, decoder.stats
    length = batch.tokens.first[r + 1] - batch.tokens.first[r]
    beam = beam_for(length, Beam(decoder.beam.width, decoder.beam.kinds, stats.span_bonus[0]))
    for start in range(0, length, BLOCK):
        block = _feature_block(table, decoder.features, work, batch.tokens, r, start)
        scores = work.scores[: block.size]
        score_tokens(table, work.scorer, block, scores)
        advance(graph, search, beam, start, scores, work.no_emissions)
        for i in range(block.size):
            work.path[start + i].word = block.keys[decoder.features.word_template, i]
    segments = backtrace(graph, search, length)
    predicted = work.spans[: write_spans(graph, search, segments, work.spans)]
    predicted = predicted[: drop_repeats(predicted)]

    confidence_features = work.confidence_features[:0]
    if len(predicted) and records_learned % _calibration_interval(table) == 0:
        confidence_features = work.confidence_features[: len(predicted)]
        path = work.path[:length]
        forward_backward(graph, decoder.transitions, search, work.posteriors, length, work.no_emissions)
        describe_path(graph, search, work.posteriors, segments, path)
        read_counts_from_table(table, path)
        write_confidence_features(path, predicted, confidence_features)
    score_prediction(stats, batch.spans, r, records_learned, predicted, confidence_features)
    adjust_span_bonus(stats, batch.spans.first[r + 1] - batch.spans.first[r], len(predicted), records_learned)


@kernel(inline=True)
def _calibration_interval(table: Table) -> int:
    """Calibration costs a forward-backward pass, so it samples once tokens and spans are plenty."""
    tokens, spans = find_row(table, bias_key()).total, find_row(table, kind_key(SPANS, -1)).total
    return min(1 + min(tokens // 50_000, spans // 500), 8)


@kernel(inline=True)
def _find_gradient(
    table: Table, decoder: TrainingDecoder, work: Workspace, batch: TrainingBatch, r: int
) -> bool:
    """Fill `work.gradient` for the decoded record `r`. Returns whether it is worth a step."""
    length = batch.tokens.first[r + 1] - batch.tokens.first[r]
    segments = batch.segments.first[r + 1] - batch.segments.first[r]
    if not apply_margin(table, work.decoded, work.gradient, length, segments):
        return False
    search = work.decoded.search
    forward_backward(decoder.graph, decoder.transitions, search, work.posteriors, length, work.no_emissions)
    for start in range(0, length, BLOCK):
        block = _feature_block(table, decoder.features, work, batch.tokens, r, start)
        accumulate_gradient(table, work.scorer, block, work.decoded, work.gradient)
    return work.gradient.errors[0].active_columns > 0
