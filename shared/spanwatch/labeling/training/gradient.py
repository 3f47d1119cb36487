"""Learning from mistakes: one AdaGrad step on each record's likelihood, before the record is counted.

The step moves the corrections of each doubtful token's contexts, and the trust in each template's counts and
corrections. The counts have not seen the record yet, so trust measures what they are worth on new text.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.backoff import (
    COLUMN_PART,
    CORRECTION_PART,
    LANE_PART,
    PARTS,
    SIZES,
    believe,
    new_trust,
    seen,
    size_class,
)
from spanwatch.labeling.counts.table import Table, claim_cell, claim_row, find_cell, find_slot
from spanwatch.labeling.decoding.viterbi import Search
from spanwatch.labeling.structure.graph import NESTINGS, Graph
from spanwatch.native.jit import kernel
from spanwatch.native.simd import MIDDLE, load, short_loops, store, total

_EDGE_MARGIN, _MIDDLE_MARGIN, _SEGMENT_MARGIN = 2.0, 0.4, 8.0  # In nats; the last bounds a segment's middles.
_DOUBT = 0.07  # A token or column whose probability is nearer than this to the truth is left alone.
_RIVAL = 0.1  # A wrong column gets corrections of its own from this probability up.
_CORRECTION_RATE, _COUNT_TRUST_RATE, _CORRECTION_TRUST_RATE = 0.03, 0.06, 0.02
_FULL_STEP_TOKENS, _FULL_STEP_TOKENS_TIMES_RUN, _FULL_STEP_REPEATS = 6.0, 200.0, 30.0
_NEGLIGIBLE_STEP = 0.005  # Of a full one. It would only cost time and counters.
_AVERAGED_RECORDS = 2_000
# The empty context's corrections never settle, and count only in the gradient. They soak up shifts in the mix
# of labels, as in input sorted by label, which would otherwise be blamed on whatever words were there.
_SHIFT_GAIN, _SHIFT_MEMORY = 3.0, 0.998
STEEP, WRONG, RUNS, LATEST, SEGMENT = range(5)


class Trust(NamedTuple):
    now: np.ndarray  # float32[templates, SIZES, 2, PARTS]
    average: np.ndarray  # The same shape; what snapshots use.
    squares: np.ndarray  # float32[templates, SIZES + 1, 2, PARTS]; the last size is for all sizes at once

    @classmethod
    def initial(cls, templates: np.ndarray) -> "Trust":
        now = new_trust(templates)
        now[0] = 0
        return cls(now, now.copy(), np.zeros((len(templates), SIZES + 1, 2, PARTS), np.float32))


class Slopes(NamedTuple):
    """A decoded record, and scratch for its gradient."""

    graph: Graph
    search: Search
    posterior: np.ndarray
    truth: np.ndarray  # TRUTH[tokens]
    by_column: np.ndarray  # float32[columns, 4]; of one token
    steep: np.ndarray  # uint32[columns]; the columns where that is worth a step
    by_trust: np.ndarray  # Shaped as `Trust.now`; summed over the record.
    # STEEP columns, expected WRONG tokens, RUNS of them, the LATEST's share, and a SEGMENT's mean length.
    errors: np.ndarray  # float64[5]


@kernel()
def handicap(table: Table, root: np.uint64, slopes: Slopes, tokens: int, segments: int) -> bool:
    """Lower the right answers' scores, so that learning goes on until they win by a margin, and add the
    corrections of the empty context, whose key is `root`.

    Returns False if the graph lacks one of the labels: a mistake that can't be avoided teaches nothing.
    """
    search, in_use = slopes.search, slopes.graph.in_use
    slopes.errors[:SEGMENT], slopes.errors[SEGMENT] = 0, tokens / segments
    row, shift = table.rows[find_slot(table.rows, root)], slopes.by_column
    for c in range(len(shift)):
        store(shift, c, 0)
    for at in range(row.start, row.start + row.size):
        store(shift, table.cells[at].column, load(table.cells[at].weight, 0))
    for t in range(tokens):
        truth = slopes.truth[t]
        if truth.label >= len(in_use) or not in_use[truth.label]:
            return False
        margin = min(_MIDDLE_MARGIN, _SEGMENT_MARGIN / truth.length) if truth.lane == MIDDLE else _EDGE_MARGIN
        for e in range(search.first[t], search.first[t + 1]):
            kind, lanes = slopes.graph.kinds[search.entries[e].kind], search.lanes[e]
            store(lanes, 0, load(lanes, 0) + load(shift, kind.label) + load(shift, kind.nesting))
            if kind.label == truth.label:
                lanes[truth.lane] -= margin
    return True


@kernel(inline=True)
def _token_slopes(slopes: Slopes, t: int) -> int:
    """Truth less expectation for token `t`. Returns how many columns are steep."""
    kinds, search, posterior, truth = slopes.graph.kinds, slopes.search, slopes.posterior, slopes.truth[t]
    label_right = nesting_right = np.float32(0)
    for e in range(search.first[t], search.first[t + 1]):
        kind = kinds[search.entries[e].kind]
        label_right += posterior[e, truth.lane] if kind.label == truth.label else np.float32(0)
        nesting_right += posterior[e, truth.lane] if kind.nesting == truth.nesting else np.float32(0)
    if min(label_right, nesting_right) > 1 - _DOUBT:
        return 0
    slope, steep = slopes.by_column, 0
    for c in range(len(slope)):
        store(slope, c, 0)
    slope[truth.label, truth.lane] = slope[truth.nesting, truth.lane] = 1
    for e in range(search.first[t], search.first[t + 1]):
        kind = kinds[search.entries[e].kind]
        store(slope, kind.label, load(slope, kind.label) - load(posterior, e))
        store(slope, kind.nesting, load(slope, kind.nesting) - load(posterior, e))
    for c in range(0 if slopes.graph.stacks.shape[1] > 1 else NESTINGS, len(slope)):
        right, expected = truth.label if c >= NESTINGS else truth.nesting, -total(load(slope, c))
        if c == right or expected >= _DOUBT:
            slopes.steep[steep], steep = c, steep + 1
        elif (
            expected
        ):  # Left out, so given to the truth: slopes that did not add up to zero would make trust drift.
            slope[right, truth.lane] -= expected
    return steep


@kernel()
def measure_slopes(
    table: Table,
    templates: np.ndarray,
    beliefs: np.ndarray,
    slots: np.ndarray,
    slopes: Slopes,
    at: int,
    count: int,
) -> None:
    """Add the share of a block of tokens to `slopes.by_trust` and `slopes.errors`."""
    short_loops()
    cells, errors = table.cells, slopes.errors
    for i in range(count):
        steep, truth = _token_slopes(slopes, at + i), slopes.truth[at + i]
        error = slopes.by_column[truth.label, truth.lane] if steep else 0.0
        errors[STEEP] += steep
        errors[WRONG] += error
        errors[RUNS] += max(error - errors[LATEST], 0.0)
        errors[LATEST] = error
        for f in range(len(templates) if steep else 0):
            row, template = table.rows[slots[f, i]], templates[f]
            if not row.size:
                continue
            nested, tokens = seen(cells, row)
            for c in slopes.steep[:steep]:
                cell = find_cell(cells, row.start, row.size, c)
                if cell == row.start + row.size or cells[cell].column != c:
                    continue
                group, parent = np.int64(c >= NESTINGS), beliefs[template.parent if f else -1, c]
                column, lanes = believe(
                    cells[cell], tokens if group else nested, template.smoothing, parent, beliefs[f, c]
                )
                slope, parts = load(slopes.by_column, c), slopes.by_trust[f, size_class(tokens), group]
                parts[COLUMN_PART] += total(slope * column)
                parts[LANE_PART] += total(slope * lanes)
                parts[CORRECTION_PART] += total(slope * load(cells[cell].weight, 0))


@kernel()
def correct(
    table: Table, templates: np.ndarray, keys: np.ndarray, slopes: Slopes, at: int, count: int
) -> None:
    """Step the corrections of a block of tokens. The caller has made room.

    A record with many wrong tokens shares out its step. Where they also come in long runs, as in proteins and
    DNA, the step is smaller still, and so is that of a context that comes up many times in a typical segment:
    a small change to every token of a run would swamp their faint evidence.
    """
    short_loops()
    wrong = max(slopes.errors[WRONG], 1.0)
    run = wrong / max(slopes.errors[RUNS], 1.0)
    damping = np.float32(min(1.0, _FULL_STEP_TOKENS / wrong))
    share = min(1.0, _FULL_STEP_TOKENS_TIMES_RUN / (wrong * run)) ** 2
    if share < _NEGLIGIBLE_STEP:
        return
    rate = damping * _CORRECTION_RATE * share
    counted = table.rows[find_slot(table.rows, keys[0, 0])].total
    common = np.float32(_FULL_STEP_REPEATS * counted / slopes.errors[SEGMENT])
    for i in range(count):
        truth = slopes.truth[at + i]
        for c in slopes.steep[: _token_slopes(slopes, at + i)]:
            slope = load(slopes.by_column, c)
            if c != truth.label and c != truth.nesting and -total(slope) < _RIVAL:
                continue
            squares = total(slope * slope) * damping
            whole = (slope + total(slope)) * rate  # Half is shared by the lanes.
            for f in range(len(templates)):
                slot = claim_row(table, keys[f, i], keys[templates[f].parent, i])
                cell, seen_tokens = (
                    table.cells[claim_cell(table, slot, c)],
                    np.float32(table.rows[slot].total),
                )
                step = whole * (common / seen_tokens) ** 2 if seen_tokens > common else whole
                cell.squares += squares
                weight = load(cell.weight, 0)
                if f == 0:
                    store(cell.weight, 0, weight * _SHIFT_MEMORY + step * _SHIFT_GAIN)
                else:
                    store(cell.weight, 0, weight + step / np.sqrt(cell.squares + np.float32(0.1)))


@kernel()
def step_trust(trust: Trust, slopes: Slopes) -> None:
    """Apply and clear a record's slopes. Each size takes its own step, and one that all sizes share.

    The empty context keeps its trust: its counts are only the prior that the transitions hold already.
    """
    by_trust, one = slopes.by_trust, np.float32(1)
    for f in range(1, len(by_trust)):
        for group in range(0 if slopes.graph.stacks.shape[1] > 1 else 1, 2):
            for part in range(PARTS):
                rate = np.float32(_CORRECTION_TRUST_RATE if part == CORRECTION_PART else _COUNT_TRUST_RATE)
                slope = np.float32(0)
                for size in range(SIZES):
                    slope += by_trust[f, size, group, part]
                trust.squares[f, SIZES, group, part] += slope * slope
                shared = slope / np.sqrt(trust.squares[f, SIZES, group, part] + one)
                for size in range(SIZES):
                    at = f, size, group, part
                    trust.squares[at] += by_trust[at] * by_trust[at]
                    now = trust.now[at] + rate * (shared + by_trust[at] / np.sqrt(trust.squares[at] + one))
                    trust.now[at] = max(now, np.float32(0)) if part == CORRECTION_PART else now
                    by_trust[at] = 0


@kernel()
def average_trust(trust: Trust, records: int) -> None:
    """After every record, or a model that has stopped making mistakes would keep the trust that made them."""
    fresh = np.float32(max(1 / _AVERAGED_RECORDS, 8 / (records + 8)))
    for group in range(trust.now.size >> 2):
        average = load(trust.average, group)
        store(trust.average, group, average + (load(trust.now, group) - average) * fresh)
