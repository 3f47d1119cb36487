"""The one pass: each record is labeled, corrected for, and then counted."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.compiled import kernel
from spanwatch.labeling.contexts import BLOCK, Contexts, fill_keys
from spanwatch.labeling.corrections import *
from spanwatch.labeling.counting import (
    TRUTH,
    Lessons,
    count_record,
    count_segment,
    count_tokens,
    fill_truth,
    fingerprint,
)
from spanwatch.labeling.decoder import Beam, Graph, Search, advance, beam_for, new_search, trace, write_spans
from spanwatch.labeling.evidence import new_beliefs, score_tokens
from spanwatch.labeling.limits import MAX_LABELS
from spanwatch.labeling.posterior import Odds, Sums, new_sums, sum_paths, write_certainty
from spanwatch.labeling.running import Running, tally
from spanwatch.labeling.table import CELLS, Table, find_slot, has_room, with_room
from spanwatch.labeling.topology import POSITIONS


class Judge(NamedTuple):
    """What labels a record before it is learned, beside the counters themselves."""

    graph: Graph
    odds: Odds
    trust: Trust
    running: Running


class Work(NamedTuple):
    keys: np.ndarray  # uint64[templates, BLOCK]
    slots: np.ndarray  # int64[templates, BLOCK]
    scores: np.ndarray  # float32[BLOCK, columns, 4]
    beliefs: np.ndarray
    truth: np.ndarray  # TRUTH[tokens]
    spans: np.ndarray  # int32[spans, 3]
    certainty: np.ndarray  # float32[spans]
    no_emission: np.ndarray
    no_symbols: np.ndarray
    search: Search
    sums: Sums
    slopes: Slopes


def new_work(contexts: Contexts, judge: Judge, columns: int, longest: int, knobs) -> Work:
    """Scratch for records of up to `longest` tokens."""
    templates, spans = len(contexts.templates), longest * judge.graph.stacks.shape[1]
    search = new_search(judge.graph, longest, int(knobs[KINDS]))
    return Work(
        np.empty((templates, BLOCK), np.uint64),
        np.empty((templates, BLOCK), np.int64),
        np.empty((BLOCK, columns, 4), np.float32),
        new_beliefs(templates, columns),
        np.empty(longest, TRUTH),
        np.empty((spans, 3), np.int32),
        np.empty(spans, np.float32),
        np.empty((0, 0), np.float32),
        np.empty(0, np.int32),
        search,
        new_sums(search, True),
        Slopes(
            np.empty((columns, 4), np.float32), np.empty(columns, np.int64), np.zeros_like(judge.trust.now)
        ),
    )


@kernel(allocates=True)
def learn(
    table: Table,
    contexts: Contexts,
    judge: Judge,
    work: Work,
    lessons: Lessons,
    start: int,
    stop: int,
    taught: int,
    max_cells: int,
    paper: bool,
    knobs,
) -> tuple[Table, int]:
    """Learn records `start:stop`, after `taught` others, or stop early once the table is over `max_cells`.

    Returns the table and the next record. A retraction that is refused has its sign set to 0.
    """
    for r in range(start, stop):
        sign, length = lessons.signs[r], lessons.tokens.first[r + 1] - lessons.tokens.first[r]
        if sign == 0:
            continue
        nested, key = fill_truth(lessons, r, work.truth), fingerprint(lessons, r)
        fill_keys(contexts.templates, lessons.tokens, r, 0, min(length, BLOCK), work.keys)
        if sign < 0 and table.rows[find_slot(table.rows, key)].total == 0:
            lessons.signs[r] = 0
            continue
        if sign > 0 and length and not paper and len(judge.graph.kinds) > 1:
            wrong = _first_look(table, contexts.templates, judge, work, lessons, r, taught, knobs)
            if wrong > 0:
                table = _correct(table, contexts.templates, judge, work, lessons, r, wrong, knobs)
                step_trust(judge.trust, work.slopes.by_trust, judge.graph.stacks.shape[1] > 1, taught, knobs)
        table, negative = _count(table, contexts, work, lessons, r, key, nested, paper, np.int64(sign))
        if negative:  # Some of its contexts have been evicted since.
            table, _ = _count(table, contexts, work, lessons, r, key, nested, paper, np.int64(1))
            lessons.signs[r] = 0
        taught += sign > 0
        if table.used[CELLS] > max_cells:
            return table, r + 1
    return table, stop


@kernel(inline=True)
def _next_block(templates: np.ndarray, work: Work, lessons: Lessons, r: int, at: int) -> int:
    """Make `work.keys` those of the block at `at`, and return its size. A short record's are there already."""
    length = lessons.tokens.first[r + 1] - lessons.tokens.first[r]
    if length > BLOCK:
        fill_keys(templates, lessons.tokens, r, at, min(length - at, BLOCK), work.keys)
    return min(length - at, BLOCK)


@kernel()
def _first_look(
    table: Table,
    templates: np.ndarray,
    judge: Judge,
    work: Work,
    lessons: Lessons,
    r: int,
    taught: int,
    knobs,
) -> float:
    """Label a record, note how that went, and measure the slopes. Returns the expected wrong tokens."""
    graph, search, sums, running = judge.graph, work.search, work.sums, judge.running
    length = lessons.tokens.first[r + 1] - lessons.tokens.first[r]
    beam = beam_for(length, knobs[BEAM], int(knobs[KINDS]), running.bonus[0])
    for at in range(0, length, BLOCK):
        scores = work.scores[: _next_block(templates, work, lessons, r, at)]
        score_tokens(table, templates, judge.trust.now, work.beliefs, work.keys, work.slots, scores, knobs)
        advance(graph, search, beam, at, scores, work.no_emission, work.no_symbols)
    segments = trace(graph, search, length)
    found = work.spans[: write_spans(graph, search, segments, work.spans, np.int64(0))]

    # Calibration needs a second pass over the paths, so it takes a sample once there is plenty.
    certainty = work.certainty[: len(found) if taught % min(1 + taught // 2000, 8) == 0 else 0]
    if len(certainty):
        sum_paths(graph, judge.odds, search, sums, length, work.no_emission, work.no_symbols)
        write_certainty(search, sums, segments, found, certainty)
    tally(running, lessons.marked, r, taught, found, certainty)
    spans = lessons.marked.first[r + 1] - lessons.marked.first[r]
    surplus = (len(found) - spans) / np.sqrt(max(len(found) + spans, 1))
    running.bonus[0] = min(max(running.bonus[0] - knobs[BLR] * surplus, -1.0), 4.0)

    handicap(graph, search, work.truth[:length], knobs)
    sum_paths(graph, judge.odds, search, sums, length, work.no_emission, work.no_symbols)
    wrong = 0.0
    for at in range(0, length, BLOCK):
        truth = work.truth[at : at + _next_block(templates, work, lessons, r, at)]
        wrong += measure_slopes(
            table,
            templates,
            work.beliefs,
            work.keys,
            graph,
            search,
            sums.posterior,
            at,
            truth,
            work.slopes,
            knobs,
        )
    return wrong


@kernel(allocates=True)
def _correct(
    table: Table,
    templates: np.ndarray,
    judge: Judge,
    work: Work,
    lessons: Lessons,
    r: int,
    wrong: float,
    knobs,
) -> Table:
    for at in range(0, lessons.tokens.first[r + 1] - lessons.tokens.first[r], BLOCK):
        size = _next_block(templates, work, lessons, r, at)
        table = _make_room(table, len(templates) * size, len(work.slopes.columns), 32 * len(templates) * size)
        _correct_block(table, templates, judge, work, at, size, wrong, knobs)
    return table


@kernel()
def _correct_block(
    table: Table, templates: np.ndarray, judge: Judge, work: Work, at: int, size: int, wrong: float, knobs
) -> None:
    for i in range(size):
        correct_token(
            table,
            templates,
            work.keys[:, i],
            judge.graph,
            work.search,
            work.sums.posterior,
            at + i,
            work.truth[at + i],
            work.slopes,
            wrong,
            knobs,
        )


@kernel(allocates=True)
def _count(
    table: Table,
    contexts: Contexts,
    work: Work,
    lessons: Lessons,
    r: int,
    key: np.uint64,
    nested: bool,
    paper: bool,
    sign: int,
) -> tuple[Table, bool]:
    templates, first, segments = contexts.templates, lessons.tokens.first[r], lessons.segments
    states = len(lessons.columns) * POSITIONS
    negative = False
    for at in range(0, lessons.tokens.first[r + 1] - first, BLOCK):
        size = _next_block(templates, work, lessons, r, at)
        rows = (len(templates) + 1) * size
        table = _make_room(table, rows, states if paper else len(work.slopes.columns), 2 * rows)
        truth, common = work.truth[at : at + size], lessons.common[first + at :]
        negative |= count_tokens(
            table, templates, contexts.word, work.keys, truth, common, nested, paper, sign
        )
    steps, kinds = segments.first[r + 1] - segments.first[r], len(lessons.columns)
    table = _make_room(
        table, 2 * min(steps, kinds) + 3, kinds + POSITIONS + MAX_LABELS, 2 * steps + MAX_LABELS
    )
    for s in range(segments.first[r], segments.first[r + 1]):
        count_segment(table, segments, r, s, sign)
    count_record(table, lessons.marked, r, key, sign)
    return table, negative


@kernel(allocates=True)
def _make_room(table: Table, rows: int, columns: int, new_cells: int) -> Table:
    """Room for so many rows to be made or to grow, each up to so many columns, by `new_cells` in all."""
    # A row moves each time that it doubles, so its moves add up to less than four times its final size.
    cells = 4 * min(rows * columns, table.used[CELLS] + new_cells)
    return table if has_room(table, rows, cells) else with_room(table, rows, cells)
