"""When to rehearse sampled records, so that the model fits all that it has learned and not just the latest.

Gradient steps follow the latest records. That is harmless while records come in random order, since their
gradients then cancel out. In sorted input or a bad batch they all point one way. So we keep a moving average
m of each new record's gradient v, summed by column, and compare it with its size under random order:

    z = |m| ** 2 / (E |v| ** 2 * rate / (2 - rate))

z is about 1 in random order. As it rises, the *shift* goes from 0 to 1: a new record is still counted in
full, but its gradient step shrinks to nothing, and more sampled records are rehearsed in its place. The new
records are among those, in their true proportion.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.labeling.envelope import Array
from spanwatch.labeling.structure.graph import OUTSIDE
from spanwatch.labeling.training.gradient import Gradient
from spanwatch.limits import MAX_LABELS
from spanwatch.native.hashing import HASH_MULTIPLIER
from spanwatch.native.jit import kernel

_RATE = 1 / 16  # Of the moving average m.
_SLOW_RATE = 1 / 256  # Of the averages that m is compared with.
_ERRORS_SCALE = 0.3  # v also holds the record's excess of wrong tokens, which swapped labels raise.
_MIN_Z, _MAX_Z = 2.5, 4.5  # Between these, the shift goes from 0 to 1.

# Rehearsals for each record.
_USUAL_REHEARSALS = 0.1
_SHIFT_REHEARSALS = 4.0  # More, at a shift of 1.
_RETRACTION_REHEARSALS = 1.0
_YOUNG_RECORDS = 25  # A new model rehearses two for each, and one after so many: it costs little then.

SCHEDULE = np.dtype(
    [
        ("mean_square", "f8"),  # E |v| ** 2.
        ("mean_errors", "f8"),  # Wrong tokens in a new record, on average.
        ("shift", "f8"),
        ("due", "f8"),  # Rehearsals that are owed.
        ("done", "f8"),  # Rehearsals so far.
    ]
)


class Rehearsal(NamedTuple):
    mean_gradient: np.ndarray  # float64[columns]; m. Column 0 has the excess of wrong tokens, not a nesting.
    schedule: np.ndarray  # SCHEDULE[1]


class StoredRehearsal(msgspec.Struct):
    mean_gradient: Array
    schedule: Array


def new_rehearsal() -> Rehearsal:
    return Rehearsal(np.zeros(OUTSIDE + 1 + MAX_LABELS), np.zeros(1, SCHEDULE))


def store_rehearsal(rehearsal: Rehearsal, columns: int) -> StoredRehearsal:
    return StoredRehearsal(
        Array.of(rehearsal.mean_gradient[:columns]), Array.of(rehearsal.schedule.view(np.float64))
    )


def load_rehearsal(rehearsal: Rehearsal, stored: StoredRehearsal, columns: int) -> None:
    stored.mean_gradient.read_into(rehearsal.mean_gradient[:columns], low=-1e9, high=1e9)
    stored.schedule.read_into(rehearsal.schedule.view(np.float64), low=0, high=1e18)
    rehearsal.schedule["shift"] = rehearsal.schedule["shift"].clip(max=1)
    rehearsal.schedule["due"] = rehearsal.schedule["due"].clip(max=100)


@kernel()
def measure_shift(rehearsal: Rehearsal, gradient: Gradient, records_learned: int) -> None:
    """Update the shift with a new record's complete gradient. Costs O(columns)."""
    schedule, mean = rehearsal.schedule[0], rehearsal.mean_gradient
    slow_rate = max(_SLOW_RATE, 1 / (records_learned + 1))
    excess_errors = _ERRORS_SCALE * (gradient.errors[0].wrong_tokens - schedule.mean_errors)
    mean[0] += (excess_errors - mean[0]) * _RATE
    # Fewer errors than usual are no shift: the model is learning.
    square, square_of_mean = excess_errors**2, max(mean[0], 0.0) ** 2
    for c in range(OUTSIDE, len(gradient.column_sums)):
        mean[c] += (gradient.column_sums[c] - mean[c]) * _RATE
        square += gradient.column_sums[c] ** 2
        square_of_mean += mean[c] ** 2
    schedule.mean_errors += (gradient.errors[0].wrong_tokens - schedule.mean_errors) * slow_rate
    schedule.mean_square += (square - schedule.mean_square) * slow_rate
    z = square_of_mean / ((schedule.mean_square + 0.01) * _RATE / (2 - _RATE))
    schedule.shift = min(max((z - _MIN_Z) / (_MAX_Z - _MIN_Z), 0.0), 1.0)


@kernel(inline=True)
def schedule_rehearsals(rehearsal: Rehearsal, direction: int, records_learned: int) -> None:
    """Add the rehearsals that are due for one record that was learned or retracted."""
    schedule = rehearsal.schedule[0]
    if direction < 0:
        schedule.due += _RETRACTION_REHEARSALS
    else:
        usual = max(_USUAL_REHEARSALS, 2 * _YOUNG_RECORDS / (records_learned + _YOUNG_RECORDS))
        schedule.due += usual + schedule.shift * _SHIFT_REHEARSALS


@kernel(inline=True)
def next_rehearsed(rehearsal: Rehearsal, sampled: int) -> int:
    """Which of so many sampled records comes next. Multiples of the golden ratio cover them evenly."""
    fraction = np.uint64(rehearsal.schedule[0].done) * HASH_MULTIPLIER >> np.uint64(32)
    return int(np.int64(fraction * np.uint64(sampled) >> np.uint64(32)))
