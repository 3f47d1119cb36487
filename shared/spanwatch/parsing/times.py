"""The spellings of a document's time."""

import re
from datetime import UTC, datetime

from spanwatch.errors import BadRecord, SpanwatchError

EPOCH = "epoch"
"""The time format that takes every number as a count since 1970, even one that looks like a date."""

_NUMBER = re.compile(r"[0-9]+([.,][0-9]+)?")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(\d\d?)(?=:))?")
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_PROBE = datetime(2021, 11, 23, 17, 48, 39, tzinfo=UTC)
_YEAR_1980 = 315_532_800
_YEAR_2286 = 10**10


def check_time_format(time_format: str) -> None:
    """Refuses the slips with which strptime would read a wrong time and say nothing."""
    if time_format != EPOCH and (flaw := _flaw(time_format)):
        raise SpanwatchError(
            f"the time format {time_format!r} {flaw}; write it with strptime's codes, "
            f"such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %I:%M %p', or as '{EPOCH}'"
        )


def _flaw(time_format: str) -> str | None:
    if not re.search("%[YyGc]", time_format):
        return "has no year"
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


def parse_time(value: str | float, time_format: str | None = None) -> float:
    """Seconds since the epoch. A time that names no zone is in UTC."""
    if time_format and time_format != EPOCH:
        return _formatted(str(value).strip(), time_format)
    if isinstance(value, str):
        return _spelled(value.strip(), guarded=time_format is None)
    if time_format is None and 10**7 < value < 10**8 and _COMPACT_DATE.fullmatch(str(value)):
        raise _ambiguous()
    return _counted(value)


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def _spelled(text: str, guarded: bool) -> float:
    if _NUMBER.fullmatch(text) and not (guarded and _COMPACT_DATE.fullmatch(text)):
        count = float(text.replace(",", "."))
        if guarded and count < 10**8:  # More likely a year, or a spreadsheet's day number, than 1972.
            raise _ambiguous()
        return _counted(count)
    try:
        return _seconds(datetime.fromisoformat(text))
    except ValueError:
        pass
    try:
        return _seconds(datetime.fromisoformat(_tidied(text)))
    except ValueError:
        raise BadRecord(
            "bad_time",
            f"the time (shaped like {_shape(text)!r}) is not a valid ISO 8601 time or epoch number; give its "
            "spelling with --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %I:%M %p'",
        ) from None


def _tidied(text: str) -> str:
    """ISO 8601 from its near relatives, such as `2024/3/7 9:05 UTC`, which can mean only one thing."""
    text = re.sub(r" ?(UTC|GMT|Z)$", "+00:00", text.upper())
    match = _YEAR_FIRST.match(text)
    if match is None:
        return text
    year, month, day, hour = match.groups()
    return f"{year}-{month:0>2}-{day:0>2}" + (f"T{hour:0>2}" if hour else "") + text[match.end() :]


def _formatted(text: str, time_format: str) -> float:
    try:
        if _RFC_3339.fullmatch(text):  # What spanwatch itself sends.
            return _seconds(datetime.fromisoformat(text))
        moment = datetime.strptime(text, time_format)
        if "%Z" in time_format and not moment.tzinfo and not re.search("UTC|GMT", text.upper()):
            raise ValueError("strptime takes the name of this machine's zone, and then ignores it")
        return _seconds(moment)
    except (ValueError, re.error):
        message = f"the time (shaped like {_shape(text)!r}) does not fit the time format {time_format!r}"
        raise BadRecord("bad_time", message) from None


def _counted(count: float) -> float:
    if 0 <= count < _YEAR_2286:
        return float(count)
    for per_second in (10**3, 10**6, 10**9):
        if _YEAR_1980 * per_second <= count < _YEAR_2286 * per_second:
            return count / per_second
    raise BadRecord(
        "bad_time",
        "the time is out of range for seconds or milliseconds since 1970; "
        "if its digits spell a date, say so with --time-format, such as '%Y%m%d%H%M%S'",
    )


def _seconds(moment: datetime) -> float:
    if not 1000 <= moment.year < 9000:  # Years 1 and 9999 are how databases spell "unknown".
        raise ValueError("year out of range")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _ambiguous() -> BadRecord:
    return BadRecord(
        "bad_time",
        "the time is a number that may be a date or a spreadsheet's day count; write it in ISO 8601, "
        f"or give --time-format: '%Y%m%d' for a date, '{EPOCH}' for seconds since 1970",
    )


def _shape(text: str) -> str:
    """The value with its content hidden: a wrongly named field may hold anything."""
    return re.sub(r"[^9 /:.,+-]", "a", re.sub(r"\d", "9", text[:40]))
