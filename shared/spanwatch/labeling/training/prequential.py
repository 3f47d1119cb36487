"""How the model has lately fared on records that it had not yet learned, and what follows from that."""

from typing import NamedTuple

import numpy as np

from spanwatch.labeling.confidence.calibration import new_fit, observe
from spanwatch.labeling.structure.segments import Marked
from spanwatch.limits import MAX_LABELS
from spanwatch.native.jit import kernel
from spanwatch.text.tokens import Tokens

TAUGHT, FOUND, RIGHT = range(3)
HALF_LIFE_RECORDS = 1_000
_FADING = 0.5 ** (32 / HALF_LIFE_RECORDS)


class Running(NamedTuple):
    tallies: np.ndarray  # float64[labels, 3]; decayed spans TAUGHT, FOUND and RIGHT
    fit: np.ndarray  # Of confidence; see `new_fit`.
    bonus: np.ndarray  # float64[1]; added for each span, so that about as many are found as are taught


def new_running() -> Running:
    return Running(np.zeros((MAX_LABELS, 3)), new_fit(), np.zeros(1))


@kernel()
def tally(
    running: Running, marked: Marked, r: int, records: int, found: np.ndarray, signs: np.ndarray
) -> None:
    """Compare the spans found (int32[n, 3], by start) with record `r`'s. Their `signs` may be left empty."""
    tallies = running.tallies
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
        if len(signs):
            observe(running.fit, signs[n], np.float64(right), 1.0)
    if records % 32 == 0:
        for label in range(len(tallies)):
            for what in range(3):
                tallies[label, what] *= _FADING * (tallies[label, what] > 1e-30)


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
    amounts: np.ndarray,
    start: int,
    records: int,
    tokens: Tokens,
    first: np.ndarray,
    found: np.ndarray,
    signs: np.ndarray,
) -> None:
    """`tally` for the taught records from `start` on, given their tokens and the spans found, in offsets."""
    for s in range(len(first) - 1):
        own, a, b = found[first[s] : first[s + 1]], tokens.first[s], tokens.first[s + 1]
        for n in range(len(own)):
            own[n, 0], own[n, 1] = (
                np.searchsorted(tokens.start[a:b], own[n, 0]),
                np.searchsorted(tokens.start[a:b], own[n, 1]),
            )
        if amounts[start + s] > 0:
            tally(running, marked, start + s, records, own, signs[first[s] : first[s + 1]])
            records += 1


def scores(taught: float, found: float, right: float) -> dict[str, float]:
    ratios = {"precision": (right, found), "recall": (right, taught), "f1": (2 * right, taught + found)}
    return {name: round(top / bottom, 4) if bottom else 0.0 for name, (top, bottom) in ratios.items()}
