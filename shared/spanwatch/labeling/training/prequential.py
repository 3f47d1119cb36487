"""Test-then-train statistics: how the model has lately fared on records that it had not yet learned."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.confidence.calibration import new_calibration, update_calibration
from spanwatch.labeling.counts.counting import TrainingBatch
from spanwatch.labeling.decoding.backtrace import END, LABEL, START
from spanwatch.labeling.inference.label_batch import PredictedSpans
from spanwatch.labeling.structure.gold_spans import GoldSpans
from spanwatch.limits import MAX_LABELS
from spanwatch.native.allocation import empty
from spanwatch.native.jit import kernel

GOLD, PREDICTED, RIGHT = range(3)
HALF_LIFE_RECORDS = 1_000
_DECAY_INTERVAL = 32  # In records.
_DECAY = 0.5 ** (_DECAY_INTERVAL / HALF_LIFE_RECORDS)
_MIN_SPAN_BONUS, _MAX_SPAN_BONUS = -2.0, 4.0


class PrequentialStats(NamedTuple):
    span_counts: np.ndarray  # float64[MAX_LABELS, 3]; decayed numbers of GOLD, PREDICTED and RIGHT spans
    calibration: np.ndarray  # See `new_calibration`.
    span_bonus: np.ndarray  # float64[1]; steered so that about as many spans are predicted as there are


def new_prequential_stats() -> PrequentialStats:
    return PrequentialStats(np.zeros((MAX_LABELS, 3)), new_calibration(), np.zeros(1))


@kernel()
def score_prediction(
    stats: PrequentialStats,
    gold: GoldSpans,
    r: int,
    records_learned: int,
    predicted: np.ndarray,
    confidence_features: np.ndarray,
) -> None:
    """Add record `r` to the span counts, and to the calibration unless `confidence_features` is empty.

    `predicted` is int32[spans, 3], in tokens and by start. Costs O(spans * depth), and O(MAX_LABELS) at each
    decay.
    """
    counts = stats.span_counts
    span, stop = gold.first[r], gold.first[r + 1]
    for label in gold.label[span:stop]:
        counts[label, GOLD] += 1
    for n in range(len(predicted)):
        start, end, label = predicted[n, START], predicted[n, END], predicted[n, LABEL]
        while span < stop and gold.start[span] < start:
            span += 1
        candidate, is_right = span, False
        while candidate < stop and gold.start[candidate] == start:
            is_right |= gold.end[candidate] == end and gold.label[candidate] == label
            candidate += 1
        counts[label, PREDICTED] += 1
        counts[label, RIGHT] += is_right
        if len(confidence_features):
            update_calibration(stats.calibration, confidence_features[n], is_right)
    if records_learned % _DECAY_INTERVAL == 0:
        for row in range(len(counts)):
            for column in range(3):
                count = counts[row, column]
                counts[row, column] = count * _DECAY if count > 1e-30 else 0.0  # Subnormal numbers are slow.


@kernel()
def adjust_span_bonus(
    stats: PrequentialStats, gold: int, predicted: int, records_learned: int, step_share: float
) -> None:
    """Move the bonus against one record's surplus of predicted spans, by a step that shrinks with age. O(1).

    Viterbi misses spans whose edges are unsure. Finding as many as there are is close to the best F1.
    """
    surplus = (predicted - gold) / np.sqrt(max(predicted + gold, 1))
    bonus = stats.span_bonus[0] - 0.6 * step_share * surplus / np.sqrt(min(records_learned, 10_000) + 30)
    stats.span_bonus[0] = min(max(bonus, _MIN_SPAN_BONUS), _MAX_SPAN_BONUS)


@kernel(allocates=True)
def score_predictions(
    stats: PrequentialStats, batch: TrainingBatch, start: int, records_learned: int, predicted: PredictedSpans
) -> None:
    """`score_prediction` for what a snapshot predicted, with confidence, for the records from `start` on.

    Retractions are skipped. Costs O(spans * log tokens) more.
    """
    tokens = batch.tokens
    for s in range(len(predicted.first) - 1):
        r = start + s
        if batch.direction[r] <= 0:
            continue
        first, stop = predicted.first[s], predicted.first[s + 1]
        token_starts = tokens.start[tokens.first[r] : tokens.first[r + 1]]
        spans = empty((stop - first, 3), np.int32)
        for n in range(len(spans)):
            spans[n, START] = np.searchsorted(token_starts, predicted.spans[first + n, START])
            spans[n, END] = np.searchsorted(token_starts, predicted.spans[first + n, END])
            spans[n, LABEL] = predicted.spans[first + n, LABEL]
        score_prediction(
            stats, batch.spans, r, records_learned, spans, predicted.confidence_features[first:stop]
        )
        records_learned += 1
