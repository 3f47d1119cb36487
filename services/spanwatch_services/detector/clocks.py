"""How far in time each partition of the documents topic has come. Wall times are given, never read."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from statistics import median_low

# A partition's time is the median over the documents that arrived in the last grace period, if so many.
FEWEST_VOTES, MOST_VOTES = 5, 1000
MIN_DOCUMENTS_FOR_JUMP = 3  # To show that time has jumped. Fewer can raise no sudden event.
SETTLE_SECONDS = 3  # One producer's messages reach different partitions this far apart, at most.


class PartitionClock:
    """A median, unlike a maximum, is not moved by a few wrong clocks."""

    def __init__(self, now: float, times: Sequence[float] = ()) -> None:
        self.heard_at = now
        self.time = float("-inf")
        self._votes: deque[tuple[float, float]] = deque(maxlen=MOST_VOTES)  # Arrival and document time.
        self.hear(times, now, grace=0)

    def hear(self, times: Sequence[float], now: float, grace: float) -> None:
        votes = self._votes
        votes.extend(zip(repeat(now), times[-MOST_VOTES:]))
        while len(votes) > FEWEST_VOTES and votes[0][0] < now - grace:
            votes.popleft()
        self.heard_at = now
        if len(votes) >= FEWEST_VOTES:
            self.time = median_low(time for _, time in votes)

    @property
    def latest(self) -> list[float]:
        """The times of the last few documents, in order of arrival."""
        return [self._votes[at][1] for at in range(-min(FEWEST_VOTES, len(self._votes)), 0)]


class Clocks:
    def __init__(
        self, partitions: Iterable[int], grace: float, now: float, latest: Mapping[int, Sequence[float]]
    ) -> None:
        self._grace = grace
        self._clocks = {partition: PartitionClock(now, latest.get(partition, ())) for partition in partitions}

    def hear(self, partition: int, times: Sequence[float], now: float) -> None:
        self._clocks[partition].hear(times, now, self._grace)

    def latest(self) -> dict[int, list[float]]:
        return {partition: clock.latest for partition, clock in self._clocks.items()}

    def past(self, end: float) -> set[int]:
        """The partitions that have passed the end of a frame, and its grace period."""
        return {partition for partition, clock in self._clocks.items() if clock.time >= end + self._grace}

    def silence(self, past: set[int], touched_at: float, caught_up_at: Mapping[int, float]) -> float:
        """For how long all but these partitions are known to have been silent.

        Only the broker's word counts, so an outage is no silence. That word must also be newer than the
        frame's last document: when a replay starts, every partition but one has been silent for long.
        """
        settled = touched_at + min(self._grace, SETTLE_SECONDS)
        shortest = float("inf")
        for partition in self._clocks.keys() - past:
            if (confirmed := caught_up_at.get(partition, 0)) < settled:
                return 0
            shortest = min(shortest, confirmed - self._clocks[partition].heard_at)
        return shortest

    def silent_until(self, caught_up_at: Mapping[int, float]) -> float | None:
        """If every partition has been silent for a grace period, the time up to which the broker says so."""
        if not self._clocks or self.silence(set(), -math.inf, caught_up_at) < self._grace:
            return None
        return min(caught_up_at[partition] for partition in self._clocks)

    def reached(self) -> float:
        """The time at which the stream stands, by the last documents that no later one contradicts."""
        times = []
        for clock in self._clocks.values():
            latest = clock.latest
            times += [time for at, time in enumerate(latest) if time <= min(latest[at:]) + self._grace]
        return (
            sorted(times)[-MIN_DOCUMENTS_FOR_JUMP] if len(times) >= MIN_DOCUMENTS_FOR_JUMP else float("-inf")
        )
