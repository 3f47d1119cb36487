"""How often a field has had each value, and which values surge.

The test is that of phrases, with the field's values in place of a stream's documents.
"""

import math
from typing import NamedTuple

from spanwatch.events.baselines.volumes import Clock
from spanwatch.events.statistics.correction import GRADUAL, SUDDEN
from spanwatch.events.statistics.p_values import expected_count, log_p_value
from spanwatch.events.statistics.significance import MIN_AUTHORS

MAX_VALUES = 2000  # Of one field. Past that, the rarer half is forgotten.
_MIN_PAST = 20  # Values of a field, before any is tested.
_MIN_LIFT = 3
_DISPERSION = 0.1
_MIN_ARRIVALS = 5  # New values of a field, before their counts say what is usual.
_MAX_ARRIVAL_LIFT = 10  # One new value counts as at most so many usual ones, so that an attack sets no norm.


class ValueSurge(NamedTuple):
    value: str
    log_p: float  # Raw.
    gradual: bool
    observed: float
    expected: float
    in_frame: int
    short: float


class _Arrivals:
    """How often a field's new values occur in their first frame: a visitor's address comes with each request.

    The test of shares takes occurrences to be independent. Here their number is taken as geometric.
    """

    __slots__ = ("_frame", "_occurrences", "_values")

    def __init__(self) -> None:
        self._frame, self._values, self._occurrences = 0, 0.0, 0.0  # Long sums, as of that frame.

    def add_frame(self, counts: list[int], now: int, decay: list[tuple[float, float]]) -> None:
        most = _MAX_ARRIVAL_LIFT * (self._occurrences + 1) / (self._values + 1)
        left, _ = decay[now - self._frame]
        self._frame = now
        self._values = self._values * left + len(counts)
        occurrences = sum(counts) if max(counts) <= most else sum(min(count, most) for count in counts)
        self._occurrences = self._occurrences * left + occurrences

    def log_chance_of(self, count: float) -> float:
        """That one new value occurs at least so often."""
        if self._values < _MIN_ARRIVALS or self._occurrences <= self._values:
            return -math.inf
        return max(count - 1, 0) * math.log1p(-self._values / self._occurrences)


class ValueCounts:
    """Sums are kept as of the frame that last added to them."""

    __slots__ = ("_arrivals", "_forgotten", "_total", "sums")

    def __init__(self) -> None:
        self.sums: dict[str, tuple[int, float, float]] = {}  # The frame, the long sum and the short one.
        self._total = (0, 0.0, 0.0)  # The same for all values.
        self._forgotten = (0, 0.0)  # The frame and the largest long sum of those forgotten.
        self._arrivals = _Arrivals()

    def add_frame(self, texts: list[str], clock: Clock, decay: list[tuple[float, float]]) -> list[ValueSurge]:
        """`decay` is what is left of a long and a short sum, by age."""
        now, sums, surges = clock.now, self.sums, []
        _, long_total, short_total = self._total = _added(self._total, len(texts), now, decay)
        counts: dict[str, int] = {}  # A Counter takes longer to make than most frames' values take to count.
        for value in texts:
            counts[value] = counts.get(value, 0) + 1
        is_first_frame, arrivals = not sums, []
        for value, count in counts.items():
            if (before := sums.get(value)) is None:
                arrivals.append(count)
                _, long, short = sums[value] = (now, float(count), float(count))
            else:
                _, long, short = sums[value] = _added(before, count, now, decay)
            if short < MIN_AUTHORS - 1 or count * clock.frames < 1.5 * long:
                continue  # As most are: rare, or as usual.
            long += self._forgotten[1] * decay[now - self._forgotten[0]][0]
            for test, observed, present in ((SUDDEN, count, len(texts)), (GRADUAL, short, short_total)):
                past = long_total - present
                if past < _MIN_PAST or observed < MIN_AUTHORS - 0.5 or (test == GRADUAL and past < present):
                    continue
                expected = expected_count(long, float(observed), present / past)
                steady = expected_count(long, float(observed), clock.steady_ratio(test))
                is_falling = test == GRADUAL and 2 * count * clock.short_frames < short
                if observed >= _MIN_LIFT * max(expected, steady) and not is_falling:
                    log_p = log_p_value(
                        float(observed), float(long - observed), present / past, _DISPERSION, 0.0
                    )
                    log_p = max(log_p, self._arrivals.log_chance_of(observed - expected))
                    surges.append(ValueSurge(value, log_p, test == GRADUAL, observed, expected, count, short))
        if arrivals and not is_first_frame:
            self._arrivals.add_frame(arrivals, now, decay)
        if len(sums) > MAX_VALUES:
            self.forget(MAX_VALUES // 2, now, decay)
        return surges

    def forget(self, keep: int, now: int, decay: list[tuple[float, float]]) -> None:
        """Keep the most common values. The test allows for any value's having been one of the rest."""
        longs = {value: long * decay[now - frame][0] for value, (frame, long, _) in self.sums.items()}
        ranked = sorted(longs, key=longs.__getitem__, reverse=True)
        self.sums = {value: self.sums[value] for value in ranked[:keep]}
        largest = longs[ranked[keep]] if len(ranked) > keep else 0.0
        frame, earlier = self._forgotten
        self._forgotten = now, max(largest, earlier * decay[now - frame][0])


def _added(
    sums: tuple[int, float, float], count: int, now: int, decay: list[tuple[float, float]]
) -> tuple[int, float, float]:
    frame, long, short = sums
    long_left, short_left = decay[now - frame]
    return now, long * long_left + count, short * short_left + count
