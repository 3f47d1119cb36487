"""How the model has lately fared on records that it had not yet learned, and what follows from that."""

from typing import NamedTuple

import numpy as np

from spanwatch.jit import kernel
from spanwatch.labeling.limits import MAX_LABELS
from spanwatch.labeling.segments import Marked
from spanwatch.tokens import Tokens

TAUGHT, FOUND, RIGHT = range(3)
HALF_LIFE_RECORDS = 1_000
BINS = 24
_BINS_PER_LOGIT, _LOWEST_LOGIT = 1.5, -4.0
_REMEMBERED_SPANS = 3_000  # For calibration.


class Running(NamedTuple):
    tallies: np.ndarray  # float64[labels, 3]; decayed spans TAUGHT, FOUND and RIGHT
    bins: np.ndarray  # float64[BINS, 3]; by certainty: spans found, those right, and the sum of their bins
    bonus: np.ndarray  # float64[1]; added for each span, so that about as many are found as are taught


def new_running() -> Running:
    return Running(np.zeros((MAX_LABELS, 3)), np.zeros((BINS, 3)), np.zeros(1))


@kernel(inline=True)
def _bin_position(certainty: float) -> float:
    logit = np.log((max(certainty, 0.0) + 1e-6) / (max(1 - certainty, 0.0) + 1e-6))
    return min(max((logit - _LOWEST_LOGIT) * _BINS_PER_LOGIT, 0.0), BINS - 0.5)


@kernel()
def tally(
    running: Running, marked: Marked, r: int, records: int, found: np.ndarray, certainty: np.ndarray
) -> None:
    """Compare the spans found (int32[n, 3], by start) with record `r`'s. `certainty` may be empty."""
    tallies, bins = running.tallies, running.bins
    span, stop = marked.first[r], marked.first[r + 1]
    for taught in range(span, stop):
        tallies[marked.label[taught], TAUGHT] += 1
    for n in range(len(found)):
        while span < stop and marked.start[span] < found[n, 0]:
            span += 1
        same, right = span, False
        while same < stop and marked.start[same] == found[n, 0]:
            right |= marked.end[same] == found[n, 1] and marked.label[same] == found[n, 2]
            same += 1
        tallies[found[n, 2], FOUND] += 1
        tallies[found[n, 2], RIGHT] += right
        if len(certainty):
            position = _bin_position(certainty[n])
            bins[int(position), 0] += 1
            bins[int(position), 1] += right
            bins[int(position), 2] += position
    if records % 32 == 0:
        _scale(tallies, 0.5 ** (32 / HALF_LIFE_RECORDS))
        _scale(bins, min(1.0, _REMEMBERED_SPANS / (bins[:, 0].sum() + 1)))


@kernel()
def adjust_bonus(running: Running, taught: int, found: int, records: int) -> None:
    """Viterbi misses spans whose edges are unsure. Finding as many as there are is close to the best F1."""
    surplus = (found - taught) / np.sqrt(max(found + taught, 1))
    running.bonus[0] = min(
        max(running.bonus[0] - 0.6 * surplus / np.sqrt(min(records, 10_000) + 30), -2.0), 4.0
    )


@kernel(allocates=True)
def tally_batch(
    running: Running,
    marked: Marked,
    signs: np.ndarray,
    start: int,
    records: int,
    tokens: Tokens,
    first: np.ndarray,
    found: np.ndarray,
    certainty: np.ndarray,
) -> None:
    """`tally` for the records from `start` on, given their tokens and the spans found, in offsets."""
    for s in range(len(first) - 1):
        own, a, b = found[first[s] : first[s + 1]], tokens.first[s], tokens.first[s + 1]
        for n in range(len(own)):
            own[n, 0], own[n, 1] = (
                np.searchsorted(tokens.start[a:b], own[n, 0]),
                np.searchsorted(tokens.start[a:b], own[n, 1]),
            )
        if signs[start + s] > 0:
            tally(running, marked, start + s, records, own, certainty[first[s] : first[s + 1]])
            records += 1


@kernel()
def _scale(values: np.ndarray, factor: float) -> None:
    for i in range(len(values)):
        for j in range(3):
            values[i, j] = values[i, j] * factor if values[i, j] > 1e-30 else 0.0


def calibration_curve(bins: np.ndarray) -> np.ndarray:
    """float64[2, points]: bin positions, and the share of spans there that were right, made to rise.

    Each bin starts with half a span at the model's own word for it; neighbors that fall are pooled.
    """
    middles = np.arange(BINS) + 0.5
    claimed = 1 / (1 + np.exp(-(middles / _BINS_PER_LOGIT + _LOWEST_LOGIT)))
    pools: list[np.ndarray] = []
    for pool in bins + 0.5 * np.c_[np.ones(BINS), claimed, middles]:
        while pools and pools[-1][1] / pools[-1][0] >= pool[1] / pool[0]:
            pool = pool + pools.pop()
        pools.append(pool)
    spans, right, positions = np.array(pools).T
    return np.array([positions / spans, right / spans])


@kernel()
def calibrate(curve: np.ndarray, certainty: np.ndarray) -> None:
    """Replace each certainty by the chance that such a span is right."""
    for n in range(len(certainty)):
        position, above = _bin_position(certainty[n]), 0
        while above < curve.shape[1] and curve[0, above] <= position:
            above += 1
        low, high = max(above - 1, 0), min(above, curve.shape[1] - 1)
        along = (position - curve[0, low]) / (curve[0, high] - curve[0, low]) if low < high else 0.0
        certainty[n] = curve[1, low] + along * (curve[1, high] - curve[1, low])


def scores(taught: float, found: float, right: float) -> dict[str, float]:
    ratios = {"precision": (right, found), "recall": (right, taught), "f1": (2 * right, taught + found)}
    return {name: round(top / bottom, 4) if bottom else 0.0 for name, (top, bottom) in ratios.items()}
