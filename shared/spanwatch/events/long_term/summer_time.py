"""The days on which a stream's clocks may have changed.

A stream's time zone is unknown. So for a few days after each of the usual dates, its counts are compared both
with its profile and with that profile moved by an hour, and then it keeps the one that fitted better.
"""

from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from spanwatch.events.options import DAY, HOUR

# Each change is on the first Sunday from a month and day: in North America, Europe or Australia.
_CHANGES = ((3, 8, HOUR), (3, 25, HOUR), (4, 1, -HOUR), (10, 1, HOUR), (10, 25, -HOUR), (11, 1, -HOUR))
_BEFORE, _AFTER = DAY // 2, 3 * DAY  # Around that Sunday's start in UTC, to take in two working days.


class Period(NamedTuple):
    end: int
    clock_change: int  # Seconds by which clocks may just have been put forward, or 0.


def period_at(time: int) -> Period:
    """The period that holds this time. It lasts until a change begins or ends, or the year does."""
    return next(period for period in _periods(datetime.fromtimestamp(time, UTC).year) if time < period.end)


@lru_cache(4)
def _periods(year: int) -> list[Period]:
    periods = []
    for month, day, change in _CHANGES:
        earliest = datetime(year, month, day, tzinfo=UTC)
        sunday = int(earliest.timestamp()) + (6 - earliest.weekday()) * DAY
        periods += [Period(sunday - _BEFORE, 0), Period(sunday + _AFTER, change)]
    return [*periods, Period(int(datetime(year, 12, 31, tzinfo=UTC).timestamp()) + DAY, 0)]
