"""Learning from mistakes: one AdaGrad step on each record's likelihood, before the record is counted.

The step moves the corrections of each doubtful token's contexts, and the trust in each template's counts
and corrections. Since the counts have not seen the record yet, trust measures what they are worth on new text.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.compiled import kernel
from spanwatch.labeling.decoder import NESTINGS, Graph, Search
from spanwatch.labeling.evidence import (
    COLUMN_PART,
    CORRECTION_PART,
    LANE_PART,
    PARTS,
    SIZES,
    believe,
    seen,
    size_class,
)
from spanwatch.labeling.lanes import load, store, total
from spanwatch.labeling.table import Table, claim_cell, claim_row, find_cell, find_slot

K = dict(
    alpha=1.0,
    beta=2.0,
    lr=0.05,
    eps=0.1,
    tlr=0.04,
    teps=1.0,
    glr=0.02,
    pool=1.0,
    share=1.0,
    thr=0.05,
    pa=8.0,
    margin=2.0,
    beam=10.0,
    kinds=24.0,
    blr=0.01,
    sh=1.0,
    avg=0.002,
    mincell=0.1,
    floor=0.02,
    lbeam=8.0,
    lkinds=16.0,
    tpa=2.0,
    om=2.0,
    oe=2.0,
)
(
    ALPHA,
    BETA,
    LR,
    EPS,
    TLR,
    TEPS,
    GLR,
    POOL,
    SHARE,
    THR,
    PA,
    MARGIN,
    BEAM,
    KINDS,
    BLR,
    SH,
    AVG,
    MINCELL,
    FLOOR,
    LBEAM,
    LKINDS,
    TPA,
    OM,
    OE,
) = range(len(K))


class Trust(NamedTuple):
    now: np.ndarray  # float32[templates, SIZES, 2, PARTS]
    average: np.ndarray  # The same shape; what snapshots use.
    squares: np.ndarray  # float32[templates, SIZES + 1, 2, PARTS]; the last size is for all sizes at once


class Slopes(NamedTuple):
    """Scratch for the gradient."""

    by_column: np.ndarray  # float32[columns, 4]; of one token
    columns: np.ndarray  # int64[columns]; those where it is steep
    by_trust: np.ndarray  # Shaped as `Trust.now`; summed over a record.


@kernel()
def handicap(graph: Graph, search: Search, truth: np.ndarray, knobs) -> None:
    """Lower the right answers' scores, so that learning goes on until they win by a margin."""
    for t in range(len(truth)):
        for e in range(search.first[t], search.first[t + 1]):
            if graph.kinds[search.entries[e].kind].label == truth[t].label:
                search.entries[e].lanes[truth[t].lane] -= (
                    knobs[TPA if truth[t].lane == 1 else MARGIN]
                    if truth[t].label > NESTINGS
                    else knobs[OM if truth[t].lane == 1 else OE]
                )


@kernel(inline=True)
def _token_slopes(
    graph: Graph,
    search: Search,
    posterior: np.ndarray,
    t: int,
    truth: np.void,
    nested: bool,
    slopes: Slopes,
    knobs,
) -> int:
    """Truth less expectation for token `t`. Returns how many columns are steep."""
    slope, steep = slopes.by_column, 0
    label_right = nesting_right = np.float32(0)
    for e in range(search.first[t], search.first[t + 1]):
        kind = graph.kinds[search.entries[e].kind]
        label_right += posterior[e, truth.lane] if kind.label == truth.label else np.float32(0)
        nesting_right += posterior[e, truth.lane] if kind.nesting == truth.nesting else np.float32(0)
    if min(label_right, nesting_right) > 1 - knobs[THR]:
        return 0
    for c in range(len(slope)):
        store(slope[c], 0)
    slope[truth.label, truth.lane] = slope[truth.nesting, truth.lane] = 1
    for e in range(search.first[t], search.first[t + 1]):
        kind = graph.kinds[search.entries[e].kind]
        store(slope[kind.label], load(slope[kind.label]) - load(posterior[e]))
        store(slope[kind.nesting], load(slope[kind.nesting]) - load(posterior[e]))
    for c in range(0 if nested else NESTINGS, len(slope)):
        if total(load(slope[c]) * load(slope[c])) >= knobs[THR] ** 2:
            slopes.columns[steep], steep = c, steep + 1
    return steep


@kernel()
def measure_slopes(
    table: Table,
    templates: np.ndarray,
    beliefs: np.ndarray,
    keys: np.ndarray,
    graph: Graph,
    search: Search,
    posterior: np.ndarray,
    at: int,
    truth: np.ndarray,
    slopes: Slopes,
    knobs,
) -> float:
    """Add a block's share to `slopes.by_trust`. Returns how many of its tokens are expected to be wrong."""
    cells, wrong = table.cells, 0.0
    for i in range(len(truth)):
        steep = _token_slopes(
            graph, search, posterior, at + i, truth[i], graph.stacks.shape[1] > 1, slopes, knobs
        )
        wrong += slopes.by_column[truth[i].label, truth[i].lane] if steep else 0.0
        for f in range(len(templates) if steep else 0):
            row, parents = (
                table.rows[find_slot(table.rows, keys[f, i])],
                beliefs[templates[f].parent if f else -1],
            )
            nested, tokens = seen(cells, row)
            for c in slopes.columns[:steep]:
                cell = find_cell(cells, row.start, row.size, c)
                if cell < row.start + row.size and cells[cell].column == c:
                    group = np.int64(c >= NESTINGS)
                    column, lanes = believe(
                        cells[cell], tokens if group else nested, parents[c], beliefs[f, c], knobs
                    )
                    slope, parts = load(slopes.by_column[c]), slopes.by_trust[f, size_class(tokens), group]
                    parts[COLUMN_PART] += total(slope * column)
                    parts[LANE_PART] += total(slope * lanes)
                    parts[CORRECTION_PART] += total(slope * load(cells[cell].weight))
    return wrong


@kernel()
def correct_token(
    table: Table,
    templates: np.ndarray,
    keys: np.ndarray,
    graph: Graph,
    search: Search,
    posterior: np.ndarray,
    t: int,
    truth: np.void,
    slopes: Slopes,
    wrong: float,
    knobs,
) -> None:
    """Step the corrections of one token's contexts. A record with many wrong tokens shares out its step."""
    damping = np.float32(min(1.0, knobs[PA] / max(wrong, 1.0)))
    steep = _token_slopes(graph, search, posterior, t, truth, graph.stacks.shape[1] > 1, slopes, knobs)
    for c in slopes.columns[:steep]:
        slope = load(slopes.by_column[c])
        squares, step = (
            total(slope * slope) * damping,
            (slope + total(slope) * knobs[SHARE]) * (damping * knobs[LR]),
        )
        if c != truth.label and c != truth.nesting and -total(slope) < knobs[MINCELL]:
            continue
        for f in range(len(templates)):
            cell = table.cells[claim_cell(table, claim_row(table, keys[f], keys[templates[f].parent]), c)]
            cell.squares += squares
            store(cell.weight, load(cell.weight) + step / np.sqrt(cell.squares + knobs[EPS]))


@kernel()
def step_trust(trust: Trust, slopes: np.ndarray, nested: bool, records: int, knobs) -> None:
    """Apply and clear a record's slopes. Each size takes its own step, and one that all sizes share."""
    fresh = np.float32(max(knobs[AVG], 8 / (records + 8)))
    for f in range(len(slopes)):
        for group in range(0 if nested else 1, 2):
            for part in range(PARTS):
                rate, slope = knobs[GLR] if part == CORRECTION_PART else knobs[TLR], np.float32(0)
                for size in range(SIZES):
                    slope += slopes[f, size, group, part]
                trust.squares[f, SIZES, group, part] += slope * slope
                shared = slope / np.sqrt(trust.squares[f, SIZES, group, part] + knobs[TEPS])
                for size in range(SIZES):
                    at, step = (f, size, group, part), shared
                    if slopes[at]:
                        trust.squares[at] += slopes[at] * slopes[at]
                        step += knobs[POOL] * slopes[at] / np.sqrt(trust.squares[at] + knobs[TEPS])
                    trust.now[at] += rate * step
                    if part == CORRECTION_PART:
                        trust.now[at] = max(trust.now[at], np.float32(0))
                    trust.average[at] += fresh * (trust.now[at] - trust.average[at])
                    slopes[at] = 0
