"""The order of learning. Each record is predicted, then corrected for, and then counted.

Between new records, sampled ones are rehearsed: taken out of the counts, and then learned again.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.counting import (
    Counting,
    TrainingBatch,
    count_copy,
    count_structure,
    count_tokens,
    fill_gold_tags,
    fingerprint,
    retractable_copies,
)
from spanwatch.labeling.counts.table import (
    CELLS,
    Table,
    has_room,
    pool_needed,
    with_room,
)
from spanwatch.labeling.structure.topology import POSITIONS
from spanwatch.labeling.training.gradient import (
    update_corrections,
)
from spanwatch.labeling.training.rehearsal import (
    next_rehearsed,
    schedule_rehearsals,
)
from spanwatch.labeling.training.reservoir import find_sampled, is_full, offer
from spanwatch.labeling.training.step import predict_and_step
from spanwatch.labeling.training.workspace import (
    CURSOR,
    TrainingDecoder,
    Workspace,
    feature_block,
    forget_blocks,
)
from spanwatch.limits import MAX_LABELS
from spanwatch.native.jit import Record, kernel, typed_once

# A record's phases. Each but _PREDICTING is one pass over its blocks.
#   A new record:        _PREDICTING, _CORRECTING if it was wrong, _COUNTING
#   A rehearsed record:  _UNCOUNTING, and then the same
#   A retraction:        _RETRACTING, and _UNDOING if that took a count below zero
_STARTING, _UNCOUNTING, _PREDICTING, _CORRECTING, _COUNTING, _RETRACTING, _UNDOING, _FINISHED = range(8)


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
    cursor = np.zeros(1, CURSOR)
    cursor["next_record"], cursor["records_learned"] = run.start, run.records_learned
    cursor["retracted_sample"] = -1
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
    """Learn or retract the run's records from the cursor on (`cursors` is CURSOR[1]), and rehearse.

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
    forget_blocks(work)
    while cursor.phase != _FINISHED:
        phase = cursor.phase
        if phase == _PREDICTING:
            can_predict = length > 0 and not run.is_generative and len(decoder.graph.kinds) > 1
            needs_correction = can_predict and predict_and_step(table, decoder, work, source, cursor)
            cursor.phase = _CORRECTING if needs_correction else _COUNTING
            continue

        while cursor.token < length:
            block = feature_block(table, features, work, tokens, r, cursor.token)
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
                forget_blocks(work)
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
def _reserve(table: Table, cursor: Record, rows: int, cells: int) -> bool:
    """Whether the table has room for so many more rows and pool cells, which the cursor notes."""
    cursor.rows_needed, cursor.cells_needed = rows, cells
    return has_room(table, rows, cells)
