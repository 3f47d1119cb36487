"""The usual distribution of a numeric field, and whether its latest values have left it.

The distribution is a histogram on a log scale. Shifted values are tested like a phrase: their count now
against the share of the past that lay as far out.
"""

import math
from collections import deque
from typing import NamedTuple

from spanwatch.events.baselines.volumes import Clock
from spanwatch.events.statistics.p_values import log_p_value

_BUCKETS_PER_DOUBLING = 8
_SMALLEST = 1e-6  # Anything nearer to zero is in bucket 0.
_MIN_SAMPLE = 8  # A frame with fewer values is tested together with those just before it.
_MIN_PAST, _MIN_FRAMES = 40, 12
_MIN_SHIFT = math.log2(2.5) * _BUCKETS_PER_DOUBLING  # Of the median.
_MAX_TAIL = 0.15  # The share of the past that may lie as far out as the shifted values.
_SHIFTED_WEIGHT = 0.1  # Shifted values are learned slowly, so that a fault that returns is still unusual.


class Shift(NamedTuple):
    log_p: float  # Raw.
    median: float
    usual: float  # The median of the past.
    limit: float  # The values from here outward count as shifted.
    observed: int
    expected: float


def bucket_of(number: float) -> int:
    size = round(math.log2(abs(number) / _SMALLEST) * _BUCKETS_PER_DOUBLING) if abs(number) > _SMALLEST else 0
    return size if number > 0 else -size


def middle_of(bucket: float) -> float:
    return math.copysign(_SMALLEST * 2 ** (abs(bucket) / _BUCKETS_PER_DOUBLING), bucket) if bucket else 0.0


class NumberHistogram:
    """A new value weighs more than the ones before it, which is the same as decaying those."""

    __slots__ = (
        "_frames",
        "_last_frame",
        "_last_median",
        "_recent",
        "_rises",
        "_usual",
        "_weight",
        "weights",
    )

    def __init__(self) -> None:
        self.weights: dict[int, float] = {}  # By bucket.
        self._weight, self._last_frame, self._frames = 1.0, 0, 0
        self._recent: deque[float] = deque(maxlen=_MIN_SAMPLE)
        self._usual = 0  # The median's bucket, when it was last looked up.
        self._last_median = 0.0
        self._rises = 0.5  # The recent share of frames whose median was above the one before.

    def add_frame(self, numbers: list[float], clock: Clock, decay: list[tuple[float, float]]) -> Shift | None:
        self._age(decay[clock.now - self._last_frame][0])
        self._last_frame, self._frames = clock.now, self._frames + 1
        self._recent.extend(numbers)
        sample = sorted(numbers if len(numbers) >= _MIN_SAMPLE else self._recent)
        median, shift = sample[len(sample) // 2], None
        is_counter = self._rises > 0.9  # Such as a sequence number, or a clock.
        if (
            self._frames > _MIN_FRAMES
            and not is_counter
            and abs(bucket_of(median) - self._usual) >= _MIN_SHIFT
        ):
            shift = self._test(sample, median)
        self._rises += ((median > self._last_median) - self._rises) / min(self._frames + 1, 50)
        self._last_median = median
        weights, weight = self.weights, self._weight * _SHIFTED_WEIGHT if shift else self._weight
        for bucket in map(bucket_of, numbers):
            weights[bucket] = weights.get(bucket, 0.0) + weight
        if self._frames % _MIN_FRAMES == 0:
            self._usual = self._median()
        return shift

    def _age(self, left: float) -> None:
        if self._weight * 1e-100 > left:  # Before it overflows.
            scale = left / self._weight
            self.weights = {bucket: weight * scale for bucket, weight in self.weights.items()}
            self._weight = 1.0
        else:
            self._weight /= left

    def _median(self) -> int:
        left = sum(self.weights.values()) / 2
        for bucket in sorted(self.weights):
            left -= self.weights[bucket]
            if left <= 0:
                break
        return bucket

    def _test(self, sample: list[float], median: float) -> Shift | None:
        """The values count as shifted from halfway between the two medians, or else from the new one."""
        now, past = bucket_of(median), sum(self.weights.values()) / self._weight
        if len(sample) < _MIN_SAMPLE or past < _MIN_PAST:
            return None
        direction, shifts = 1 if now > self._usual else -1, []
        for limit in ((now + self._usual) / 2, now):
            tail = (
                sum(w for bucket, w in self.weights.items() if direction * (bucket - limit) >= 0)
                / self._weight
            )
            if tail <= _MAX_TAIL * past:
                observed = sum(direction * (bucket_of(number) - limit) >= 0 for number in sample)
                log_p = log_p_value(float(observed), tail, len(sample) / past, 0.0, 0.0)
                edge, expected = middle_of(limit - direction / 2), tail * len(sample) / past
                shifts.append(Shift(log_p, median, middle_of(self._usual), edge, observed, expected))
        return min(shifts, default=None)
