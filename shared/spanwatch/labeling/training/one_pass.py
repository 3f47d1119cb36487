"""The learning step. Each record is predicted, then corrected for, and then counted.

Between new records, sampled ones are rehearsed: taken out of the counts, and then learned again.
"""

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
    start_gradient,
    update_corrections,
    update_template_weights,
)
from spanwatch.labeling.training.prequential import PrequentialStats, adjust_span_bonus, score_prediction
from spanwatch.labeling.training.rehearsal import (
    Rehearsal,
    measure_shift,
    next_rehearsed,
    schedule_rehearsals,
)
from spanwatch.labeling.training.reservoir import Reservoir, find_sampled, is_full, longest_record, offer
from spanwatch.labeling.training.vectors.gradient import (
    VectorLearner,
    add_current_vector_scores,
    average_vector_weights,
    update_vector_weights,
)
from spanwatch.limits import MAX_LABELS
from spanwatch.native.jit import Record, kernel, typed_once
from spanwatch.text.tokens import Tokens

_CACHED_BLOCKS = 16  # A longer record has its keys and slots found anew in each pass over it.

# A record's phases. Each but _PREDICTING is one pass over its blocks.
#   A new record:        _PREDICTING, _CORRECTING if it was wrong, _COUNTING
#   A rehearsed record:  _UNCOUNTING, and then the same
#   A retraction:        _RETRACTING, and _UNDOING if that took a count below zero
_STARTING, _UNCOUNTING, _PREDICTING, _CORRECTING, _COUNTING, _RETRACTING, _UNDOING, _FINISHED = range(8)

# Where learning stands. A kernel can't grow the table, so it returns for that, and then goes on from here.
_CURSOR = np.dtype(
    [
        ("next_record", "i8"),  # In the batch.
        ("records_learned", "i8"),
        ("record", "i8"),  # The one in hand: in the reservoir if `is_rehearsed`, and else in the batch.
        ("is_rehearsed", "?"),
        ("phase", "i8"),
        ("token", "i8"),  # The next one in this phase.
        ("step_share", "f8"),  # How much of a full gradient step it takes.
        ("went_negative", "?"),
        ("rows_needed", "i8"),
        ("cells_needed", "i8"),
        ("retracted_sample", "i8"),  # The reservoir's copy of the record just retracted, or -1.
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
    vectors: VectorLearner
    stats: PrequentialStats
    rehearsal: Rehearsal
    reservoir: Reservoir


class Run(NamedTuple):
    """Some records in a row of a batch, and the rules for learning them."""

    start: int
    stop: int
    records_learned: int  # Before these.
    max_cells: int  # The run ends early, for an eviction, once the table has more.
    graph_due_in_shift: int  # And for a new graph, at a shift of 1, once so many records have been learned.
    has_evicted: bool
    retractable_records: float  # A record that so many others have followed can't be retracted.
    is_generative: bool  # As `Estimator.is_generative`.


class Outcome(NamedTuple):
    """What learning reports about a batch."""

    refused: np.ndarray  # bool[records]; retractions of what was never learned
    repeated_words: np.ndarray  # uint64[tokens]; a word's key where it is counted for the second time, or 0


class Workspace(NamedTuple):
    sampled: TrainingBatch  # A view of the reservoir.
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


def new_workspace(decoder: TrainingDecoder, sampled: TrainingBatch, columns: int, tokens: int) -> Workspace:
    """Scratch for records of up to so many tokens."""
    templates, graph = decoder.features.templates, decoder.graph
    spans = tokens * graph.stacks.shape[1]
    search = new_search(graph, tokens, decoder.beam, True)
    posteriors = new_forward_backward(decoder.transitions, search)
    return Workspace(
        sampled=sampled,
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


class RunEnd(NamedTuple):
    table: Table  # Perhaps grown.
    next_record: int
    retracted_sample: int  # A record that the caller must remove from the reservoir, or -1.


def learn_run(
    table: Table, decoder: TrainingDecoder, work: Workspace, batch: TrainingBatch, run: Run, outcome: Outcome
) -> RunEnd:
    """Learn a run, and fill in its `outcome`.

    It ends early where the caller has work to do: the table is past its cap, the reservoir is full, a
    sampled record has been retracted, or a shift has outdated the graph.
    """
    cursor = np.zeros(1, _CURSOR)
    cursor["next_record"], cursor["records_learned"], cursor["retracted_sample"] = (
        run.start,
        run.records_learned,
        -1,
    )
    while not _learn_records_typed(table, decoder, work, batch, run, outcome, cursor):
        table = with_room(table, cursor["rows_needed"].item(), cursor["cells_needed"].item())
    return RunEnd(table, cursor["next_record"].item(), cursor["retracted_sample"].item())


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
    """Learn or retract the run's records from the cursor on (`cursors` is _CURSOR[1]), and rehearse.

    Returns False if the table first needs the room that the cursor then names. A call with a larger table and
    the same workspace goes on where this one stopped. `work` must hold the longest record of the run and of
    the reservoir. Time is linear in the tokens that are learned and rehearsed.
    """
    cursor, schedule = cursors[0], decoder.rehearsal.schedule[0]
    while True:
        if cursor.phase == _STARTING and not _start_next_record(table, decoder, batch, run, outcome, cursor):
            return True
        source = work.sampled if cursor.is_rehearsed else batch
        if not _run_phases(table, decoder, work, source, run, outcome, cursor):
            return False
        if cursor.is_rehearsed:
            schedule.due -= 1
            schedule.done += 1
        elif not _finish_record(table, decoder, batch, run, outcome, cursor):
            return False
        cursor.phase, cursor.went_negative = _STARTING, False


_learn_records_typed = typed_once(_learn_records)


@kernel(inline=True)
def _start_next_record(
    table: Table, decoder: TrainingDecoder, batch: TrainingBatch, run: Run, outcome: Outcome, cursor: Record
) -> bool:
    """Point the cursor at a rehearsal that is due, or else at the batch's next record. False ends the run."""
    schedule, sampled = decoder.rehearsal.schedule[0], decoder.reservoir.status[0].size
    if cursor.retracted_sample >= 0:
        return False
    if schedule.due >= 1 and sampled:
        cursor.record, cursor.is_rehearsed = next_rehearsed(decoder.rehearsal, sampled), True
        cursor.phase = _UNCOUNTING
        return True
    schedule.due -= np.floor(schedule.due)
    needs_graph = schedule.shift == 1 and cursor.records_learned >= run.graph_due_in_shift
    needs_room = table.used[CELLS] > run.max_cells or is_full(decoder.reservoir)
    if cursor.next_record > run.start and (needs_graph or needs_room):
        return False
    while cursor.next_record < run.stop:
        r = cursor.next_record
        cursor.record, cursor.is_rehearsed = r, False
        cursor.next_record += 1
        if batch.direction[r] > 0:
            cursor.phase = _PREDICTING
            return True
        if batch.direction[r] < 0:
            if retractable_copies(
                table, fingerprint(batch, r), cursor.records_learned - run.retractable_records
            ):
                cursor.phase = _RETRACTING
                return True
            outcome.refused[r] = True
    return False


@kernel(inline=True)
def _run_phases(
    table: Table,
    decoder: TrainingDecoder,
    work: Workspace,
    source: TrainingBatch,
    run: Run,
    outcome: Outcome,
    cursor: Record,
) -> bool:
    """Take the record in hand on to _FINISHED. Returns False if the table needs room first.

    The phases are listed at the top of this file. `source` is the batch or the reservoir, whichever holds the
    record. The cursor keeps the phase and the token, so a second call goes on from there.
    """
    features, tokens, r = decoder.features, source.tokens, cursor.record
    length = tokens.first[r + 1] - tokens.first[r]
    is_nested = fill_gold_tags(source, r, work.decoded.gold)
    _forget_blocks(work)
    while cursor.phase != _FINISHED:
        phase = cursor.phase
        if phase == _PREDICTING:
            can_predict = length > 0 and not run.is_generative and len(decoder.graph.kinds) > 1
            needs_correction = can_predict and _predict_and_step(table, decoder, work, source, cursor)
            cursor.phase = _CORRECTING if needs_correction else _COUNTING
            continue

        while cursor.token < length:
            block = _feature_block(table, features, work, tokens, r, cursor.token)
            rows = (len(features.templates) + 1) * block.size
            columns = len(source.columns) * POSITIONS if run.is_generative else len(work.gradient.by_column)
            if not _reserve(table, cursor, rows, pool_needed(table, rows, columns, 32 * rows)):
                return False
            if phase == _CORRECTING:
                update_corrections(
                    table, features.templates, block, work.decoded, work.gradient, cursor.step_share
                )
            else:
                counting = Counting(
                    amount=-1 if phase == _UNCOUNTING or phase == _RETRACTING else 1,  # noqa: SIM109
                    by_nesting=is_nested,
                    by_state=run.is_generative,
                    has_evicted=run.has_evicted or cursor.is_rehearsed,
                    erases=phase == _RETRACTING,
                )
                is_new = phase == _COUNTING and not cursor.is_rehearsed
                words = outcome.repeated_words[tokens.first[r] :] if is_new else outcome.repeated_words[:0]
                cursor.went_negative |= count_tokens(
                    table, features, block, work.decoded.gold, counting, words
                )
            cursor.token += block.size

        cursor.token = 0
        if phase == _UNCOUNTING:
            cursor.phase = _PREDICTING
            if run.has_evicted:  # Rows may have been added, which leaves the blocks' slots stale.
                _forget_blocks(work)
        elif phase == _CORRECTING:
            cursor.phase = _COUNTING
        elif phase == _RETRACTING and cursor.went_negative:
            # It only had the fingerprint of a learned record.
            cursor.phase = _UNDOING
        else:
            cursor.phase = _FINISHED
    return True


@kernel(inline=True)
def _finish_record(
    table: Table, decoder: TrainingDecoder, batch: TrainingBatch, run: Run, outcome: Outcome, cursor: Record
) -> bool:
    """Count a new or retracted record as a whole. Returns False if the table needs room first."""
    r = cursor.record
    if cursor.went_negative:
        outcome.refused[r] = True
        return True
    segments, kinds = batch.segments.first[r + 1] - batch.segments.first[r], len(batch.columns)
    rows = 2 * min(segments, kinds) + 3
    cells = pool_needed(table, rows, kinds + POSITIONS + MAX_LABELS, 2 * segments + MAX_LABELS)
    if not _reserve(table, cursor, rows, cells):
        return False
    direction, key = np.int64(batch.direction[r]), fingerprint(batch, r)
    count_structure(table, batch, r, direction)
    count_copy(
        table, key, direction, cursor.records_learned, cursor.records_learned - run.retractable_records
    )
    if not run.is_generative:
        if direction > 0:
            offer(decoder.reservoir, batch, r, cursor.records_learned, key)
        else:
            cursor.retracted_sample = find_sampled(decoder.reservoir, key)
        schedule_rehearsals(decoder.rehearsal, direction, cursor.records_learned)
    if direction > 0:
        cursor.records_learned += 1
    return True


@kernel(inline=True)
def _predict_and_step(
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
def _forget_blocks(work: Workspace) -> None:
    for cached in range(_CACHED_BLOCKS):
        work.block_start[cached] = -1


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
        block = _feature_block(table, decoder.features, work, batch.tokens, r, start)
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
        block = _feature_block(table, decoder.features, work, batch.tokens, r, start)
        accumulate_gradient(table, work.scorer, block, work.decoded, work.gradient)
    return True
