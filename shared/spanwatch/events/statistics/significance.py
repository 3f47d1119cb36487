"""Which of a frame's phrases are significantly more common than their past predicts."""

import math
from typing import NamedTuple

import numpy as np

from spanwatch.events.statistics.correction import GRADUAL, MAX_SURPRISE, SUDDEN, WHOLE_TEXT_STRATUM
from spanwatch.events.statistics.p_values import expected_count, log_p_value
from spanwatch.native.allocation import empty
from spanwatch.native.jit import Record, kernel, prefetch
from spanwatch.suffix_tree.document_counts import PREFETCH_STEPS, Counts

MIN_DOCUMENTS = 3  # For a phrase to be tested.
MIN_AUTHORS = 5  # For a surge to raise an alert. A document with no author counts as one.
MAX_RAW_LOG_P = math.log(0.01)  # Before correction. Nothing less surprising is looked at again.
# The words that a phrase is looked up by. In full, all the phrases of a long passage take quadratic time.
MAX_LOOKUP_WORDS = 48

# A phrase's sums, and a stream's, have these columns. The first two are the counts of SUDDEN and GRADUAL.
COUNT, SHORT, LONG = range(3)
# A stream's ratios have a column for each test, and this one: the frame's documents over their short sum.
FRAME_OVER_SHORT = 2

CANDIDATE = np.dtype(
    [
        ("short", np.float32),
        ("long", np.float32),
        ("row", np.int32),  # In the frame's `Counts`.
        ("stream", np.int32),
        ("stratum", np.int32),
    ]
)
SIGNIFICANT = np.dtype(
    [
        ("log_p", np.float64),
        ("position", np.int32),  # In the frame's words.
        ("length", np.int32),  # The most words that lead to its node.
        ("observed", np.float64),
        ("expected", np.float64),
        ("gradual", np.bool_),
        ("shortest", np.int32),  # The fewest words that lead to its node, up to MAX_LOOKUP_WORDS.
        ("node", np.int32),
        ("row", np.int32),  # In the frame's `Counts`.
        ("stratum", np.int32),
        ("count", np.float64),  # Its COUNT, SHORT and LONG in the index that found it.
        ("short", np.float64),
        ("long", np.float64),
    ],
    align=True,
)

_FEWEST = (MIN_AUTHORS, MIN_DOCUMENTS)  # By test. A short sum is less than its documents.
_COMMON = 5  # Expected documents: enough to tell a phrase's own variation from chance.


class Selection(NamedTuple):
    candidates: int
    excess_variance: float  # Relative to the squared mean, and summed over the common phrases.
    common_phrases: float


class Criteria(NamedTuple):
    corrections: np.ndarray  # `Corrections.by_stratum`
    dispersion: float  # See `log_p_value`.
    effective_count_scale: float  # See `Options`.
    log_threshold: float  # For the corrected log p.
    # A surge must also be so many times what its share predicts. Zeros let all through.
    min_lift: float = 0.0
    min_over_past: tuple[float, float] = (0.0, 0.0)  # By test: its count over the rest of its long sum.


@kernel(inline=True)
def _is_large(surge: Record, criteria: Criteria) -> bool:
    """Whether a SIGNIFICANT phrase is up by as much as the criteria ask."""
    count, test = (surge.short, GRADUAL) if surge.gradual else (surge.count, SUDDEN)
    has_risen = count >= (surge.long - count) * criteria.min_over_past[test]
    return bool(has_risen and surge.observed >= criteria.min_lift * surge.expected)


@kernel(allocates=True, inline=True)
def select_candidates(
    averages: np.ndarray,
    counts: Counts,
    stream: np.ndarray,
    ratios: np.ndarray,
    is_whole_texts: bool,
    candidates: np.ndarray,
    tests: np.ndarray,
) -> Selection:
    """Sort a frame's phrases into strata, and measure how far the common ones vary, in one pass.

    `averages` include this frame. `ratios` is float64[streams, 3]; with one row, `stream` is not read.
    The rows that may be up go in `candidates`, CANDIDATE[rows]. All are added to `tests`, which is as
    `multiple_test_corrections` takes it.
    The most surprise that a phrase could give is that of all its documents being in this frame.
    A rare phrase also counts for those like it that the frame happened not to touch: a whole text for all of
    them, and any other for a part, since so many phrases are pieces of one another.
    Only rises count as variation, so that an event which crowds everything else out is not taken for many.
    """
    rows, leaves = counts
    surprises = empty(len(ratios), np.float64)  # Of one document falling in this frame.
    for group in range(len(ratios)):
        surprises[group] = math.log1p(1 / max(ratios[group, SUDDEN], 1e-300))
    n, excess_variance, common = 0, 0.0, 0.0
    for number in range(1, len(rows)):
        prefetch(averages, rows[min(number + PREFETCH_STEPS, len(rows) - 1)].node)
        row = rows[number]
        count, short, long = row.documents, averages[row.node].short, averages[row.node].long
        group = stream[leaves[row.first].document] if len(ratios) > 1 else 0
        ratio = ratios[group, SUDDEN]
        if long < MIN_DOCUMENTS or ratio <= 0:
            continue
        if is_whole_texts:
            stratum, stands_for = WHOLE_TEXT_STRATUM, 1 / -math.expm1(-long * ratio)
        else:
            is_one_word, is_repeated = row.parent == 0, row.leaves >= 2 * count
            stratum = int(is_one_word) + 2 * int(is_repeated)
            stands_for = 1 / math.sqrt(min(4 * long * ratio, 1.0))
        tests[stratum, int(min(long * surprises[group], MAX_SURPRISE))] += stands_for
        expected = expected_count(long, count, ratio)
        if expected >= _COMMON:
            common += 1
            excess_variance += min(2 * max(count / expected - 1, 0.0) ** 2, 2.0) - (1 + ratio) / expected
        if short >= MIN_DOCUMENTS:
            new = candidates[n]
            new.short, new.long, new.row, new.stream, new.stratum = short, long, number, group, stratum
            n += 1
    return Selection(n, excess_variance, common)


@kernel()
def find_surges(
    nodes: np.ndarray,
    counts: Counts,
    candidates: np.ndarray,
    ratios: np.ndarray,
    criteria: Criteria,
    found: np.ndarray,
) -> int:
    """Put the candidates that meet the criteria in `found`, SIGNIFICANT[candidates]; returns their number.

    Each is tested against `ratios[its stream, test]`; a ratio of 0 skips a test. The gradual test is for
    what the sudden one misses. Each costs at most two p-values.
    """
    rows, leaves = counts
    n = 0
    last, log_p = (0.0, 0.0, 0.0, 0.0), 0.0  # The pieces of a passage come together, and count alike.
    for candidate in candidates:
        row = rows[candidate.row]
        for test in (SUDDEN, GRADUAL):
            ratio = ratios[candidate.stream, test]
            count = np.float64(candidate.short if test == GRADUAL else row.documents)
            past, expected = max(candidate.long - count, 0.0), expected_count(candidate.long, count, ratio)
            if ratio <= 0 or count < _FEWEST[test] or count <= expected + math.sqrt(3 * expected):
                continue  # Far from MAX_RAW_LOG_P.
            if test == GRADUAL and 2 * row.documents < ratios[candidate.stream, FRAME_OVER_SHORT] * count:
                continue  # It is falling again.
            scale = criteria.effective_count_scale if test == GRADUAL else 1.0
            correction = criteria.corrections[candidate.stratum, test]
            cutoff = min(MAX_RAW_LOG_P, criteria.log_threshold - correction)
            if (count * scale, past, ratio * scale, cutoff) != last:
                last = (count * scale, past, ratio * scale, cutoff)
                log_p = log_p_value(count * scale, past, ratio * scale, criteria.dispersion, cutoff)
            if log_p <= cutoff:
                new = found[n]
                new.log_p, new.observed, new.expected = log_p + correction, count, expected
                new.gradual = test == GRADUAL
                new.node, new.row, new.stratum = row.node, candidate.row, candidate.stratum
                new.position, new.length = leaves[row.first].position, nodes[row.node].depth
                new.shortest = min(nodes[rows[row.parent].node].depth + 1, MAX_LOOKUP_WORDS)
                new.count, new.short, new.long = row.documents, candidate.short, candidate.long
                n += _is_large(new, criteria)
                break
    return n


@kernel()
def retest_across_streams(
    found: np.ndarray, sums: np.ndarray, ratios: np.ndarray, volumes: np.ndarray, criteria: Criteria
) -> int:
    """Test SIGNIFICANT phrases anew, expecting of each stream its own rate, so that a new mix is no event.

    It moves those that pass to the front of `found`, and returns their number.
    `sums` is float64[found, streams, 3], and `ratios` and `volumes` are float64[streams, 3 or more]; the
    cost is that of reading `sums`. A stream whose past is smaller than its present is left out.
    """
    n = 0
    for phrase in range(len(found)):
        if found[phrase].shortest >= MAX_LOOKUP_WORDS:  # Only its start was looked up; its parts stand in.
            continue
        for test in (SUDDEN, GRADUAL):
            volume = weighted = total = expected = 0.0
            for stream in range(len(ratios)):
                ratio, count = ratios[stream, test], sums[phrase, stream, test]
                if 0 < ratio <= 1:
                    volume += volumes[stream, test]
                    weighted += volumes[stream, test] * ratio
                    total += count
                    expected += expected_count(sums[phrase, stream, LONG], count, ratio)
            if total < _FEWEST[test]:
                continue
            ratio, scale = weighted / volume, criteria.effective_count_scale if test == GRADUAL else 1.0
            log_p = log_p_value(total * scale, expected / ratio, ratio * scale, criteria.dispersion, 0.0)
            log_p += criteria.corrections[found[phrase].stratum, test]
            if log_p < criteria.log_threshold:
                found[n] = found[phrase]
                new = found[n]
                new.log_p, new.observed, new.expected, new.gradual = log_p, total, expected, test == GRADUAL
                n += _is_large(new, criteria)
                break
    return n


def ranked(records: np.ndarray) -> np.ndarray:
    """A copy, by `log_p`, the most significant first. Equals keep their order."""
    return records.take(records["log_p"].argsort(kind="stable")) if len(records) > 1 else records.copy()
