"""The one pass: each record is labeled, corrected for, and then counted."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.confidence.features import SIGNS, WITNESS, follow_path, write_signs
from spanwatch.labeling.confidence.word_counts import recall_from_counters
from spanwatch.labeling.counts.backoff import new_beliefs, score_tokens
from spanwatch.labeling.counts.counting import (
    TRUTH,
    Lessons,
    copies_since,
    count_copy,
    count_record,
    count_tokens,
    fill_truth,
    fingerprint,
    kind_key,
)
from spanwatch.labeling.counts.table import CELLS, Table, find_rows, find_slot, has_room, with_room
from spanwatch.labeling.decoding.backtrace import drop_repeats, trace, write_spans
from spanwatch.labeling.decoding.forward_backward import Odds, Sums, new_sums, sum_paths
from spanwatch.labeling.decoding.viterbi import Beam, advance, beam_for, new_search
from spanwatch.labeling.features.feature_templates import BLOCK, SPANS, Contexts, fill_keys
from spanwatch.labeling.structure.graph import Graph
from spanwatch.labeling.structure.topology import POSITIONS
from spanwatch.labeling.training.gradient import (
    STEEP,
    Slopes,
    Trust,
    average_trust,
    correct,
    handicap,
    measure_slopes,
    step_trust,
)
from spanwatch.labeling.training.prequential import Running, adjust_bonus, tally
from spanwatch.limits import MAX_LABELS
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import Tokens

_HELD_BLOCKS = 16  # A longer record has its keys and slots found anew in each pass over it.


class Judge(NamedTuple):
    """What labels a record before it is learned, beside the counters themselves."""

    graph: Graph
    odds: Odds
    beam: Beam  # Its bonus is taken from `running`.
    trust: Trust
    running: Running


class Cap(NamedTuple):
    cells: int  # Learning stops for an eviction once there are more.
    has_evicted: bool
    reach: float  # A record that so many others have followed can't be retracted.


class Work(NamedTuple):
    held: np.ndarray  # int64[blocks]; the batch's token at which each block of keys and slots starts
    keys: np.ndarray  # uint64[blocks, templates, BLOCK]
    slots: np.ndarray  # uint32[blocks, templates, BLOCK]
    scores: np.ndarray  # float32[BLOCK, columns, 4]
    beliefs: np.ndarray
    spans: np.ndarray  # int32[spans, 3]
    witnesses: np.ndarray  # WITNESS[tokens]
    signs: np.ndarray  # float32[spans, SIGNS]
    no_emission: np.ndarray
    no_symbols: np.ndarray
    sums: Sums
    slopes: Slopes


def new_work(contexts: Contexts, judge: Judge, columns: int, longest: int) -> Work:
    """Scratch for records of up to `longest` tokens."""
    templates, spans = len(contexts.templates), longest * judge.graph.stacks.shape[1]
    search = new_search(judge.graph, longest, judge.beam, True)
    sums = new_sums(judge.odds, search)
    return Work(
        np.empty(_HELD_BLOCKS, np.int64),
        np.empty((_HELD_BLOCKS, templates, BLOCK), np.uint64),
        np.empty((_HELD_BLOCKS, templates, BLOCK), np.uint32),
        np.empty((BLOCK, columns, 4), np.float32),
        new_beliefs(templates, columns),
        np.empty((spans, 3), np.int32),
        np.empty(longest, WITNESS),
        np.empty((spans, SIGNS), np.float32),
        np.empty((0, 0), np.float32),
        np.empty(0, np.int32),
        sums,
        Slopes(
            judge.graph,
            search,
            sums.posterior,
            np.empty(longest, TRUTH),
            np.empty((columns, 4), np.float32),
            np.empty(columns, np.uint32),
            np.zeros_like(judge.trust.now),
            np.zeros(5),
        ),
    )


def learn(
    table: Table,
    contexts: Contexts,
    judge: Judge,
    work: Work,
    lessons: Lessons,
    records: range,
    taught: int,
    cap: Cap,
    paper: bool,
) -> tuple[Table, int]:
    """Learn `records`, after `taught` others, or stop early once the table is over the cap.

    Returns the table and the next record. A retraction that is refused has its sign set to 0.
    """
    progress = np.array([records.start, taught, _LOOKING, 0, 0], np.int64)
    while True:
        rows, cells = _learn(table, contexts, judge, work, lessons, progress, records.stop, cap, paper)
        if not rows:
            return table, int(progress[_RECORD])
        table = with_room(table, rows, cells)


# Where the pass stands. The kernel can't allocate, so it returns when the table must grow, and goes on after.
_RECORD, _TAUGHT, _PHASE, _TOKEN, _NEGATIVE = range(5)
_LOOKING, _CORRECTING, _COUNTING, _UNDOING = range(4)


@kernel()
def _learn(
    table: Table,
    contexts: Contexts,
    judge: Judge,
    work: Work,
    lessons: Lessons,
    progress: np.ndarray,
    stop: int,
    cap: Cap,
    paper: bool,
) -> tuple[int, int]:
    """Returns the rows and pool cells that it needs room for, or zeros when it is done."""
    templates, tokens, slopes, kinds = contexts.templates, lessons.tokens, work.slopes, len(lessons.columns)
    for block in range(_HELD_BLOCKS):
        work.held[block] = -1
    for r in range(progress[_RECORD], stop):
        progress[_RECORD], sign = r, np.int64(lessons.signs[r])
        if sign == 0:
            continue
        length, key = tokens.first[r + 1] - tokens.first[r], fingerprint(lessons, r)
        nested = fill_truth(lessons, r, slopes.truth)

        if progress[_PHASE] == _LOOKING:
            if sign < 0 and not copies_since(table, key, progress[_TAUGHT] - cap.reach):
                lessons.signs[r] = 0
                continue
            progress[_PHASE] = _COUNTING
            if sign > 0 and length and not paper and len(judge.graph.kinds) > 1:
                _first_look(table, contexts, judge, work, lessons, r, progress[_TAUGHT])
                if slopes.errors[STEEP]:
                    step_trust(judge.trust, slopes)
                    progress[_PHASE] = _CORRECTING
                average_trust(judge.trust, progress[_TAUGHT])

        while True:
            at, phase = progress[_TOKEN], progress[_PHASE]
            if at < length:
                size, keys, slots = _block(table, templates, work, tokens, r, at)
                rows, columns = (len(templates) + 1) * size, kinds * POSITIONS if paper else len(slopes.steep)
                cells = _pool_needed(table, rows, columns, 32 * rows)
                if not has_room(table, rows, cells):
                    return rows, cells
                if phase == _CORRECTING:
                    correct(table, templates, keys, slopes, at, size)
                else:
                    truth, common = slopes.truth[at : at + size], lessons.common[tokens.first[r] + at :]
                    amount = sign if phase == _COUNTING else 1
                    progress[_NEGATIVE] |= count_tokens(
                        table, contexts, keys, slots, truth, common, nested, paper, amount, cap.has_evicted
                    )
                progress[_TOKEN] += size
            elif phase == _CORRECTING:
                progress[_PHASE], progress[_TOKEN] = _COUNTING, 0
            elif phase == _COUNTING and progress[_NEGATIVE]:  # It only looks like one that was taught.
                progress[_PHASE], progress[_TOKEN] = _UNDOING, 0
            else:
                break

        if progress[_PHASE] == _UNDOING:
            lessons.signs[r] = 0
        else:
            steps = lessons.segments.first[r + 1] - lessons.segments.first[r]
            rows = 2 * min(steps, kinds) + 3
            cells = _pool_needed(table, rows, kinds + POSITIONS + MAX_LABELS, 2 * steps + MAX_LABELS)
            if not has_room(table, rows, cells):
                return rows, cells
            count_record(table, lessons, r, sign)
            count_copy(table, key, sign, progress[_TAUGHT], progress[_TAUGHT] - cap.reach)
        progress[_TAUGHT] += sign > 0
        progress[_PHASE] = progress[_TOKEN] = progress[_NEGATIVE] = 0
        if table.used[CELLS] > cap.cells:
            stop = r + 1
            break
    progress[_RECORD] = stop
    return 0, 0


@kernel(inline=True)
def _pool_needed(table: Table, rows: int, columns: int, new_cells: int) -> int:
    """For so many rows to grow, each up to so many columns, by `new_cells` in all.

    A row moves each time that it doubles, so its moves add up to less than four times its final size.
    """
    return 4 * min(rows * columns, table.used[CELLS] + new_cells)


@kernel(inline=True)
def _block(
    table: Table, templates: np.ndarray, work: Work, tokens: Tokens, r: int, at: int
) -> tuple[int, np.ndarray, np.ndarray]:
    """The size, keys and slots of a record's block. The slots hold only until the table changes."""
    start, block = tokens.first[r] + at, at // BLOCK % _HELD_BLOCKS
    size, keys, slots = min(tokens.first[r + 1] - start, BLOCK), work.keys[block], work.slots[block]
    if work.held[block] != start:
        work.held[block] = start
        fill_keys(templates, tokens, r, start, size, keys)
        find_rows(table, keys, size, slots)
    return size, keys, slots


@kernel(inline=True)
def _first_look(
    table: Table, contexts: Contexts, judge: Judge, work: Work, lessons: Lessons, r: int, taught: int
) -> None:
    """Label a record, note how that went, and measure its slopes."""
    graph, search, sums, running = judge.graph, work.slopes.search, work.sums, judge.running
    templates, length = contexts.templates, lessons.tokens.first[r + 1] - lessons.tokens.first[r]
    beam = beam_for(length, Beam(judge.beam.width, judge.beam.kinds, running.bonus[0]))
    for at in range(0, length, BLOCK):
        size, keys, slots = _block(table, templates, work, lessons.tokens, r, at)
        score_tokens(table, templates, judge.trust.now, work.beliefs, slots, work.scores[:size])
        advance(graph, search, beam, at, work.scores[:size], work.no_emission, work.no_symbols)
        for i in range(size):
            work.witnesses[at + i].word = keys[contexts.word, i]
    segments = trace(graph, search, length)
    found = work.spans[: write_spans(graph, search, segments, work.spans, np.int64(0))]
    found = found[: drop_repeats(found)]

    # Calibration needs a second pass over the paths, so it takes a sample once tokens and spans are plenty.
    root, spans = work.keys[0, 0, 0], table.rows[find_slot(table.rows, kind_key(SPANS, -1))].total
    plenty = min(table.rows[find_slot(table.rows, root)].total // 50_000, spans // 500)
    signs = work.signs[: len(found) if taught % min(1 + plenty, 8) == 0 else 0]
    if len(signs):
        sum_paths(graph, judge.odds, search, sums, length, work.no_emission, work.no_symbols)
        follow_path(graph, search, sums, segments, work.witnesses)
        recall_from_counters(table, work.witnesses[:length])
        write_signs(work.witnesses[:length], found, signs)
    tally(running, lessons.marked, r, taught, found, signs)
    adjust_bonus(running, lessons.marked.first[r + 1] - lessons.marked.first[r], len(found), taught)

    taught_segments = lessons.segments.first[r + 1] - lessons.segments.first[r]
    if not handicap(table, root, work.slopes, length, taught_segments):
        return
    sum_paths(graph, judge.odds, search, sums, length, work.no_emission, work.no_symbols)
    for at in range(0, length, BLOCK):
        size, _, slots = _block(table, templates, work, lessons.tokens, r, at)
        measure_slopes(table, templates, work.beliefs, slots, work.slopes, at, size)
