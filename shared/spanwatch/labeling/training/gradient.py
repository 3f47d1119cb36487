"""Learning from mistakes: one AdaGrad step on a record's conditional log likelihood, before it is counted.

The loss is softmax-margin (Gimpel and Smith, 2010): the likelihood of a CRF whose right answers have had
their scores lowered. Its gradient with respect to a token's score in a column and role is

    g[column, role] = 1 if that is the token's gold tag, else 0, minus the posterior of that column and role.

A score is a sum of template weights times terms (counts/backoff.py), so the chain rule gives two updates:

- a template weight moves by the sum of g times its term (`accumulate_gradient`, `update_template_weights`);
- the corrections of the token's features move by g (`update_corrections`).

The counts have not seen the record yet, so the template weights measure what counts are worth on new text.
"""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.counts.backoff import (
    COLUMN_TERM,
    CORRECTION_TERM,
    FREQUENCY_BANDS,
    ROLE_TERM,
    TERMS,
    Scorer,
    frequency_band,
    smooth_cell,
    tokens_counted,
)
from spanwatch.labeling.counts.table import (
    FeatureBlock,
    Table,
    claim_cell,
    claim_row,
    find_cell,
    find_row,
    is_cell_of,
)
from spanwatch.labeling.decoding.viterbi import Search
from spanwatch.labeling.features.keys import bias_key
from spanwatch.labeling.structure.graph import NESTINGS, Graph
from spanwatch.labeling.structure.roles import MIDDLE, ROLES
from spanwatch.native.jit import kernel
from spanwatch.native.simd import load4, no_unrolling, reduce_sum, store4

# Margins, in nats.
_EDGE_MARGIN = 2.0  # For a segment's first, last or only token.
_MIDDLE_MARGIN = 0.4
_MAX_MIDDLE_MARGINS = 8.0  # For all the middle tokens of one segment together.

_MIN_ERROR = 0.07  # A token or column whose posterior is nearer than this to the truth is left alone.
_MIN_CORRECTED_POSTERIOR = 0.1  # A wrong column gets corrections of its own from this posterior up.

_CORRECTION_RATE = 0.03
_COUNT_WEIGHT_RATE = 0.06  # For the weights of COLUMN_TERM and ROLE_TERM.
_CORRECTION_WEIGHT_RATE = 0.02
_AVERAGED_RECORDS = 2_000

# Corrections take their full step up to these, and a smaller one beyond.
_FULL_STEP_ERRORS = 6.0  # Wrong tokens in a record.
_FULL_STEP_ERRORS_TIMES_RUN = 200.0  # The same, times the mean length of a run of them.
_FULL_STEP_REPEATS = 30.0  # Times that a feature comes up in a typical segment.
_NEGLIGIBLE_STEP = 0.005  # Of a full one. It would only cost time and counters.

# How wrong the model was on one record.
ERRORS = np.dtype(
    [
        ("active_columns", "i8"),  # Over all tokens. If there are none, there is no step to take.
        ("wrong_tokens", "f8"),  # Their expected number.
        ("runs", "f8"),  # The expected number of runs of them.
        ("latest", "f8"),  # The probability that the latest token was wrong.
        ("segment_length", "f8"),  # The mean length of the record's gold segments.
    ]
)


class TemplateWeights(NamedTuple):
    current: np.ndarray  # float32[templates, FREQUENCY_BANDS, 2, TERMS]; what training scores with
    average: np.ndarray  # The same shape; a moving average, which snapshots use.
    squares: np.ndarray  # AdaGrad's sums, with one more band for the step that all bands share.

    @classmethod
    def initial(cls, templates: np.ndarray) -> "TemplateWeights":
        current = np.zeros((len(templates), FREQUENCY_BANDS, 2, TERMS), np.float32)
        current[:, :, 1, [COLUMN_TERM, ROLE_TERM]] = templates["initial_weight"][:, None, None]
        current[1:, :, :, CORRECTION_TERM] = 1
        squares = np.zeros((len(templates), FREQUENCY_BANDS + 1, 2, TERMS), np.float32)
        return cls(current, current.copy(), squares)


class Decoded(NamedTuple):
    """A record that the search has read, and its right answers."""

    graph: Graph
    search: Search
    posterior: np.ndarray  # float32[entries, ROLES], once forward-backward has run
    gold: np.ndarray  # GOLD_TAG[tokens]


class Gradient(NamedTuple):
    by_column: np.ndarray  # float32[columns, ROLES]; g of one token
    active_columns: np.ndarray  # uint32[columns]; those where g is worth a step
    by_template_weight: np.ndarray  # Shaped as the template weights; summed over a record.
    column_sums: np.ndarray  # float64[columns]; g summed over a record's tokens and roles
    errors: np.ndarray  # ERRORS[1]


def new_gradient(weights: TemplateWeights, columns: int) -> Gradient:
    return Gradient(
        by_column=np.empty((columns, ROLES), np.float32),
        active_columns=np.empty(columns, np.uint32),
        by_template_weight=np.zeros_like(weights.current),
        column_sums=np.zeros(columns),
        errors=np.zeros(1, ERRORS),
    )


@kernel()
def start_gradient(gradient: Gradient, segment_length: float) -> None:
    """Clear the sums for a record whose gold segments have this mean length. Costs O(columns).

    `by_template_weight` is cleared too, in O(weights), if the record before has left anything there.
    """
    errors = gradient.errors[0]
    if errors.active_columns:
        for v in range(gradient.by_template_weight.size >> 2):
            store4(gradient.by_template_weight, v, 0)
    for c in range(len(gradient.column_sums)):
        gradient.column_sums[c] = 0
    errors.active_columns = 0
    errors.wrong_tokens = errors.runs = errors.latest = 0.0
    errors.segment_length = segment_length


@kernel()
def apply_margin(decoded: Decoded, tokens: int) -> bool:
    """Lower the right answers in `search.entry_scores`, so that learning goes on until they win by a margin.

    Returns False if the graph lacks one of the gold labels: a mistake that can't be avoided teaches nothing.
    Costs O(entries).
    """
    graph, search = decoded.graph, decoded.search
    for t in range(tokens):
        gold = decoded.gold[t]
        if gold.label >= len(graph.has_column) or not graph.has_column[gold.label]:
            return False
        margin = _EDGE_MARGIN
        if gold.role == MIDDLE:
            margin = min(_MIDDLE_MARGIN, _MAX_MIDDLE_MARGINS / gold.segment_length)
        for e in range(search.first[t], search.first[t + 1]):
            if graph.kinds[search.entries[e].kind].label == gold.label:
                search.entry_scores[e, gold.role] -= margin
    return True


@kernel(inline=True)
def token_gradient(decoded: Decoded, t: int, gradient: Gradient) -> int:
    """Write g of token `t` and list its active columns.

    Returns how many there are: 0 if it is nearly right.
    """
    kinds, search, posterior, gold = decoded.graph.kinds, decoded.search, decoded.posterior, decoded.gold[t]
    label_right = nesting_right = np.float32(0)
    for e in range(search.first[t], search.first[t + 1]):
        kind = kinds[search.entries[e].kind]
        label_right += posterior[e, gold.role] if kind.label == gold.label else np.float32(0)
        nesting_right += posterior[e, gold.role] if kind.nesting == gold.nesting else np.float32(0)
    if min(label_right, nesting_right) > 1 - _MIN_ERROR:
        return 0

    g = gradient.by_column
    for c in range(len(g)):
        store4(g, c, 0)
    g[gold.label, gold.role] = g[gold.nesting, gold.role] = 1
    for e in range(search.first[t], search.first[t + 1]):
        kind = kinds[search.entries[e].kind]
        store4(g, kind.label, load4(g, kind.label) - load4(posterior, e))
        store4(g, kind.nesting, load4(g, kind.nesting) - load4(posterior, e))

    active = 0
    first_column = 0 if decoded.graph.stacks.shape[1] > 1 else NESTINGS  # A flat model ignores nesting.
    for c in range(first_column, len(g)):
        right_column = gold.label if c >= NESTINGS else gold.nesting
        expected = -reduce_sum(load4(g, c))
        if c == right_column or expected >= _MIN_ERROR:
            gradient.active_columns[active] = c
            active += 1
        elif expected:
            # A column that is left out counts as right. Were g not to add up to zero, the weights would
            # drift.
            g[right_column, gold.role] -= expected
    return active


@kernel()
def accumulate_gradient(
    table: Table, scorer: Scorer, block: FeatureBlock, decoded: Decoded, gradient: Gradient
) -> None:
    """Add a block's share to `gradient.by_template_weight` and `gradient.errors`.

    Blocks come in order, after `apply_margin`, `start_gradient` and forward-backward, and before the table
    changes. Costs O(entries + wrong tokens * (columns + templates * active columns)).
    """
    no_unrolling()
    cells, templates, errors = table.cells, scorer.templates, gradient.errors[0]
    for i in range(block.size):
        active = token_gradient(decoded, block.start + i, gradient)
        gold = decoded.gold[block.start + i]
        error = gradient.by_column[gold.label, gold.role] if active else 0.0
        errors.active_columns += active
        errors.wrong_tokens += error
        errors.runs += max(error - errors.latest, 0.0)
        errors.latest = error
        if not active:
            continue
        for c in gradient.active_columns[:active]:
            gradient.column_sums[c] += reduce_sum(load4(gradient.by_column, c))
        for f in range(len(templates)):
            row, template = table.rows[block.slots[f, i]], templates[f]
            if not row.total:
                continue
            by_nesting, by_label = tokens_counted(cells, row)
            for c in gradient.active_columns[:active]:
                at = find_cell(cells, row, c)
                if not is_cell_of(cells, row, at, c):
                    continue
                is_label = np.int64(c >= NESTINGS)
                tokens = by_label if is_label else by_nesting
                parent = scorer.smoothed[template.parent if f else -1, c]
                column_term, role_terms = smooth_cell(
                    cells[at], tokens, template.smoothing, parent, scorer.smoothed[f, c]
                )
                g = load4(gradient.by_column, c)
                sums = gradient.by_template_weight[f, frequency_band(by_label), is_label]
                sums[COLUMN_TERM] += reduce_sum(g * column_term)
                sums[ROLE_TERM] += reduce_sum(g * role_terms)
                sums[CORRECTION_TERM] += reduce_sum(g * load4(cells[at].correction, 0))


@kernel()
def update_corrections(
    table: Table,
    templates: np.ndarray,
    block: FeatureBlock,
    decoded: Decoded,
    gradient: Gradient,
    step_share: float,
) -> None:
    """Take an AdaGrad step on the corrections of a block's features, once `gradient.errors` is complete.

    `step_share` scales it. A record with many wrong tokens shares out its step. Where they also come in long
    runs, as in proteins and DNA, the step is smaller still, and so is that of a feature that comes up many
    times in a typical segment: a small change to every token of a run would swamp their faint evidence.

    Needs room for templates * size rows, with a new cell for each active column. Costs as
    `accumulate_gradient`.
    """
    no_unrolling()
    errors, keys = gradient.errors[0], block.keys
    wrong_tokens = max(errors.wrong_tokens, 1.0)
    run_length = wrong_tokens / max(errors.runs, 1.0)
    damping = np.float32(min(1.0, _FULL_STEP_ERRORS / wrong_tokens))
    run_damping = min(1.0, _FULL_STEP_ERRORS_TIMES_RUN / (wrong_tokens * run_length)) ** 2
    if run_damping < _NEGLIGIBLE_STEP:
        return
    rate = damping * _CORRECTION_RATE * run_damping * step_share
    all_tokens = find_row(table, bias_key()).total
    frequent = np.float32(_FULL_STEP_REPEATS * all_tokens / errors.segment_length)  # As a feature's count.

    for i in range(block.size):
        gold = decoded.gold[block.start + i]
        for c in gradient.active_columns[: token_gradient(decoded, block.start + i, gradient)]:
            g = load4(gradient.by_column, c)
            if c != gold.label and c != gold.nesting and -reduce_sum(g) < _MIN_CORRECTED_POSTERIOR:
                continue
            squares = reduce_sum(g * g) * damping * np.float32(step_share)
            full_step = (g + reduce_sum(g)) * rate  # As if the roles also shared a correction for the column.
            for f in range(1, len(templates)):
                slot = claim_row(table, keys[f, i], keys[templates[f].parent, i])
                cell = table.cells[claim_cell(table, slot, c)]
                count = np.float32(table.rows[slot].total)
                step = full_step * (frequent / count) ** 2 if count > frequent else full_step
                cell.squares += squares
                store4(
                    cell.correction,
                    0,
                    load4(cell.correction, 0) + step / np.sqrt(cell.squares + np.float32(0.1)),
                )


@kernel()
def update_template_weights(
    weights: TemplateWeights, gradient: Gradient, is_nested: bool, step_share: float
) -> None:
    """Take an AdaGrad step along `gradient.by_template_weight`, times `step_share`. Costs O(weights).

    Each frequency band takes its own step, and one that all bands share. The weights of nesting columns move
    only in a graph that `is_nested`. The bias feature's stay 0: the transitions hold that prior already.
    """
    g, squares, one = gradient.by_template_weight, weights.squares, np.float32(1)
    for f in range(1, len(g)):
        for is_label in range(0 if is_nested else 1, 2):
            for term in range(TERMS):
                rate = np.float32(_CORRECTION_WEIGHT_RATE if term == CORRECTION_TERM else _COUNT_WEIGHT_RATE)
                shared = np.float32(0)
                for band in range(FREQUENCY_BANDS):
                    g[f, band, is_label, term] *= step_share
                    shared += g[f, band, is_label, term]
                squares[f, FREQUENCY_BANDS, is_label, term] += shared * shared
                shared_step = shared / np.sqrt(squares[f, FREQUENCY_BANDS, is_label, term] + one)
                for band in range(FREQUENCY_BANDS):
                    at = f, band, is_label, term
                    squares[at] += g[at] * g[at]
                    weight = weights.current[at] + rate * (shared_step + g[at] / np.sqrt(squares[at] + one))
                    weights.current[at] = max(weight, np.float32(0)) if term == CORRECTION_TERM else weight


@kernel()
def average_template_weights(weights: TemplateWeights, records_learned: int) -> None:
    """Move the average towards the current weights, in O(weights).

    It runs after every record, or a model that has stopped making mistakes would keep the weights that made
    them.
    """
    share = np.float32(max(1 / _AVERAGED_RECORDS, 8 / (records_learned + 8)))
    for v in range(weights.current.size >> 2):
        average = load4(weights.average, v)
        store4(weights.average, v, average + (load4(weights.current, v) - average) * share)
