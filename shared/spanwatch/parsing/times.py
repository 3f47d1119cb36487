"""A document's time, in seconds since the epoch, from any of its spellings."""

import re
import time
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from typing import NamedTuple

from spanwatch.errors import BadRecord, SpanwatchError, setting
from spanwatch.parsing.time_spellings import (
    CLOCK,
    Date,
    Order,
    WrittenTime,
    by_format,
    has_year,
    seconds_past_hour,
    taken_apart,
)
from spanwatch.parsing.time_zones import default_zone, named_zone

EPOCH = "epoch"
"""The time format that takes every number as a count since 1970, even one that looks like a date."""
EXCEL = "excel"
"""The time format that takes every number as a spreadsheet's count of days."""

_NUMBER = re.compile(r"[0-9]+([.,][0-9]+)?")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_FORMAT_WITH_CLOCK = re.compile(r"[^:]*(%Y:)?%[HI]:%M(:%S([.,]%f)?)?[^:]*")
_PROBE = datetime(2021, 11, 23, 17, 48, 39, tzinfo=UTC)
_EXCEL_DAY_0 = datetime(1899, 12, 30)
_YEAR_1980 = 315_532_800
_YEAR_2286 = 10**10
_DAY = 86_400
_SAME_SEASON = 45 * _DAY  # A time with no year that can be this near the one before it is in that year.
_MAX_LENGTH = 100
_MAX_CACHED_HOURS = 100_000


class UnsettledDate(BadRecord):
    """A date such as 07/03/2024, and nothing has shown yet which number is the day."""

    def __init__(self, text: str) -> None:
        mark = next((mark for mark in "/-." if mark in text), "/")
        formats = "'%d/%m/%Y %H:%M' or '%m/%d/%Y %I:%M %p'".replace("/", mark)
        super().__init__(
            "bad_time",
            f"nothing shows which number of the time (shaped like {_shape(text)!r}) is the day; "
            f"say so with {setting('time_format')}, such as {formats}",
        )


class _Instants(NamedTuple):
    """The two differ only for a local time in the hour that repeats when clocks go back."""

    earlier: float
    later: float


class TimeReader:
    """Reads the times of one input in order, and takes from the earlier ones what a later one leaves out.

    A time that names no zone is in `timezone`, or else in UTC. One that names no year is in the year that
    puts it near the time before it, or else is the latest up to `written_at` (by default the present).
    The first date that can be read in one order only settles whether the day or the month comes first.
    Without `settles_order`, as for messages, which must not depend on each other, such dates are refused.
    """

    def __init__(
        self,
        time_format: str | None = None,
        timezone: str | None = None,
        written_at: float | None = None,
        settles_order: bool = True,
    ) -> None:
        self._format = time_format
        self._strptime = time_format if time_format not in (EPOCH, EXCEL) else None
        self._zone = default_zone(timezone) if timezone else UTC
        self._written_at = written_at
        self._settles_order = settles_order
        self._orders = set(Order)  # Those in which every date so far exists.
        self._last_dates: dict[Order | None, Date] = {}
        self._previous: float | None = None
        # When each hour began, by its spelling. A hit is ten times as quick as taking the time apart.
        self._hours: dict[tuple[str, str], _Instants] = {}
        self._caches_hours = not self._strptime or bool(_FORMAT_WITH_CLOCK.fullmatch(self._strptime))

    @property
    def is_settled(self) -> bool:
        return len(self._orders) == 1

    def read(self, value: str | float | date) -> float:
        """Seconds since the epoch, or BadRecord."""
        try:
            if isinstance(value, str):
                self._previous = self._text(value.strip())
            elif isinstance(value, date):
                self._previous = self._moment(value)
            elif isinstance(value, int | float) and not isinstance(value, bool):
                self._previous = self._text(str(value)) if self._strptime else self._number(value)
            else:
                raise BadRecord("wrong_type", f"a time is a text or a number, not {type(value).__name__}")
        except BadRecord:
            raise
        except (ValueError, OverflowError, re.error):
            raise self._unreadable(str(value)) from None
        return self._previous

    def _text(self, text: str) -> float:
        if self._hours and (seconds := _seconds_by_ending().get(text[-6:])) is not None:
            hour = self._hours.get((text[:-6], ""))  # With no search for the clock, which halves the cost.
            if hour and hour.earlier == hour.later:
                return hour.earlier + seconds
        if len(text) > _MAX_LENGTH:
            raise ValueError("too long")
        if self._strptime:
            if _RFC_3339.fullmatch(text):  # What spanwatch itself sends.
                return self._moment(datetime.fromisoformat(text))
        elif ":" not in text and _NUMBER.fullmatch(text):
            return self._digits(text)
        elif text[:4].isdigit() and (moment := _iso_8601(text)):
            return self._moment(moment)
        clock = CLOCK.search(text) if self._caches_hours else None
        if clock is None:
            return self._nearest(self._spelled(text))
        key, seconds = (text[: clock.end(1)], text[clock.end() :]), seconds_past_hour(clock)
        hour = self._hours.get(key)
        if hour is None:
            earlier, later = self._spelled(text)
            hour = self._hours[key] = _Instants(round(earlier - seconds), round(later - seconds))
        if hour.earlier == hour.later:
            return float(hour.earlier + seconds)
        return self._nearest(_Instants(hour.earlier + seconds, hour.later + seconds))

    def _digits(self, text: str) -> float:
        if self._format is None and _COMPACT_DATE.fullmatch(text):
            return self._moment(date.fromisoformat(text))
        count = float(text.replace(",", "."))
        if self._format is None and count < 10**8:  # More likely a year or a day's number than 1972.
            raise _ambiguous_number()
        return self._number(count)

    def _number(self, count: float) -> float:
        if self._format == EXCEL:
            return self._moment(spreadsheet_time(count))
        if self._format is None and 10**7 < count < 10**8 and _COMPACT_DATE.fullmatch(str(count)):
            raise _ambiguous_number()
        if 0 <= count < _YEAR_2286:
            return float(count)
        for per_second in (10**3, 10**6, 10**9):
            if _YEAR_1980 * per_second <= count < _YEAR_2286 * per_second:
                return count / per_second
        raise BadRecord(
            "bad_time",
            "the time is out of range for seconds or milliseconds since 1970; "
            f"if its digits spell a date, say so with {setting('time_format')}, such as '%Y%m%d%H%M%S'",
        )

    def _moment(self, moment: date) -> float:
        if not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        if moment.tzinfo is None and self._zone is not UTC:
            return self._nearest(_instants(moment, self._zone))
        _check_year(moment)
        if moment.tzinfo is None:  # `combine` is three times as quick as `replace`.
            moment = datetime.combine(moment, moment.time(), UTC)
        return moment.timestamp()

    def _spelled(self, text: str) -> _Instants:
        written = by_format(text, self._strptime) if self._strptime else taken_apart(text)
        year, month, day = self._date(written, text)
        if year is None or len(self._hours) > _MAX_CACHED_HOURS:
            self._hours.clear()  # With no year, the same spelling comes round again.
        moment = datetime.combine(date(year or self._year(month, day), month, day), written.clock)
        if isinstance(written.zone, str):
            return _instants(moment, named_zone(written.zone, moment, self._zone))
        return _instants(moment, written.zone or self._zone)

    def _date(self, written: WrittenTime, text: str) -> Date:
        if None in written.dates:
            return written.dates[None]
        if not self._settles_order:
            raise UnsettledDate(text)
        orders = {order for order in self._orders if order in written.dates}
        if not orders:
            first = " or ".join(sorted(order.value for order in self._orders))
            raise BadRecord("bad_time", f"other times have the {first} first, and this one can't")
        self._orders = orders - self._year_hoppers(written.dates, orders)
        self._last_dates = written.dates
        dates = {written.dates[order] for order in self._orders}
        if len(dates) > 1:
            raise UnsettledDate(text)
        return dates.pop()

    def _year_hoppers(self, dates: dict[Order | None, Date], orders: set[Order]) -> set[Order]:
        """The orders in which the year alone has changed: 17/06/09 and then 17/06/10 has the year first."""
        hoppers = {
            order
            for order in orders
            if (last := self._last_dates.get(order))
            and last.year != dates[order].year
            and (last.month, last.day) == (dates[order].month, dates[order].day)
        }
        return hoppers if hoppers != orders else set()

    def _year(self, month: int, day: int) -> int:
        def start(year: int) -> float:
            return datetime(year, month, 1, tzinfo=UTC).timestamp() + (day - 1) * _DAY

        latest = (self._written_at or time.time()) + 2 * _DAY  # The writer's zone and clock may be ahead.
        year = time.gmtime(latest).tm_year
        if start(year) > latest:
            year -= 1
        if self._previous is not None:
            this = time.gmtime(self._previous).tm_year
            for near in (this - 1, this, this + 1):
                if abs(start(near) - self._previous) < _SAME_SEASON:
                    year = near
        if not Date(year, month, day).exists():
            raise BadRecord(
                "bad_time",
                f"the time names no year, and {year} has no 29 February; "
                "the year comes from the file's date, so set that with `touch -d`",
            )
        return year

    def _nearest(self, instants: _Instants) -> float:
        earlier, later = instants
        if self._previous is not None and abs(later - self._previous) < abs(earlier - self._previous):
            return later
        return earlier

    def _unreadable(self, text: str) -> BadRecord:
        problem = f"does not fit the time format {self._strptime!r}"
        if not self._strptime:
            problem = (
                f"is no valid time in a known spelling; give its spelling with {setting('time_format')}, "
                "such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %I:%M %p'"
            )
        return BadRecord("bad_time", f"the time (shaped like {_shape(text)!r}) {problem}")


def spreadsheet_time(days: float) -> datetime:
    return _EXCEL_DAY_0 + timedelta(milliseconds=round(days * _DAY * 1000))


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def check_time_format(time_format: str) -> None:
    """Refuses the slips with which strptime would read a wrong time and say nothing."""
    if time_format not in (EPOCH, EXCEL) and (flaw := _flaw(time_format)):
        raise SpanwatchError(
            f"the time format {time_format!r} {flaw}; write it with strptime's codes, "
            f"such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %I:%M %p', or as '{EPOCH}' or '{EXCEL}'"
        )


def _flaw(time_format: str) -> str | None:
    if not has_year(time_format):
        if not re.search("%[dj]", time_format):
            return "has no date"
        time_format = f"%Y {time_format}"
    if ("%I" in time_format) != ("%p" in time_format):
        return "needs both %I and %p for a 12-hour clock, or %H alone for a 24-hour one"
    try:
        read = datetime.strptime(_PROBE.strftime(time_format), time_format).timetuple()[:6]
    except (ValueError, re.error):
        return "has a code that is unknown or repeated"
    whole, blank = _PROBE.timetuple()[:6], datetime.min.timetuple()[:6]
    if not any(read == whole[:units] + blank[units:] for units in range(1, 7)):
        return "skips a unit (%m is the month, and %M the minute)"
    return None


@cache
def _seconds_by_ending() -> dict[str, float]:
    return {f":{seconds // 60:02}:{seconds % 60:02}": float(seconds) for seconds in range(3600)}


def _iso_8601(text: str) -> datetime | None:
    # Python would take the minutes of `2005-06-03-15.42` for a fraction of a second.
    try:
        return datetime.fromisoformat(text) if text[13:14] != "." else None
    except ValueError:
        return None


def _instants(local: datetime, zone: tzinfo) -> _Instants:
    _check_year(local)
    earlier = local.replace(tzinfo=zone, fold=0).timestamp()
    return _Instants(earlier, max(earlier, local.replace(tzinfo=zone, fold=1).timestamp()))


def _check_year(moment: datetime) -> None:
    if not 1000 <= moment.year < 9000:  # Years 1 and 9999 are how databases spell "unknown".
        raise ValueError("year out of range")


def _ambiguous_number() -> BadRecord:
    return BadRecord(
        "bad_time",
        f"the time is a number that may be a date or a count of days; set {setting('time_format')} to "
        f"'%Y%m%d' for a date, '{EXCEL}' for a spreadsheet's days, or '{EPOCH}' for seconds since 1970",
    )


def _shape(text: str) -> str:
    """The value with its content hidden: a wrongly named field may hold anything."""
    return re.sub(r"[^9 /:.,+-]", "a", re.sub(r"\d", "9", text[:40]))
