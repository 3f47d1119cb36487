"""A time as logs, spreadsheets and people write it, taken apart. Nothing is guessed here.

Each function raises ValueError for a text that it can't account for in full.
"""

import re
from datetime import datetime, time, tzinfo
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from spanwatch.parsing.time_zones import OFFSET, ZONE_NAME, fixed_zone

CLOCK = re.compile(r"(?<!\d)(\d\d?):([0-5]?\d)(?::([0-5]?\d|60)(?:[.,](\d+)|:(\d{1,3}))?)?(?![\d:])")
"""Hour, minute, second, and either a decimal fraction or milliseconds."""

ANY_YEAR = 2000  # Stands in where no year is written. It is a leap year, so every day is in it.

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {"sept": 9} | {
    spelling: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
}
_FILLER = re.compile(
    r"(mon|tue|tues|wed|wednes|thu|thur|thurs|fri|sat|satur|sun)(day)?|at|of|on|t|st|nd|rd|th|[年月日년월일]"
)
_HALF_DAY = re.compile(r"\s*([ap])\.? ?m\b\.?", re.IGNORECASE)
_DOTTED_CLOCK = re.compile(r"(.*\d{4}.*?[ T-]\d\d?)\.(\d\d)(?:\.(\d\d(?:\.\d+)?))?")
_COMPACT = re.compile(r"(\d{6}) (\d\d)(\d\d)(\d\d)")  # As Hadoop writes it.
_TOKEN = re.compile(r"[0-9]+|[^\W0-9_]+")


class Order(Enum):
    """How a date of numbers alone is to be read."""

    DAY_FIRST = "day"
    MONTH_FIRST = "month"
    YEAR_FIRST = "year"


class Date(NamedTuple):
    year: int | None
    month: int
    day: int

    def exists(self) -> bool:
        try:
            datetime(self.year or ANY_YEAR, self.month, self.day)
        except (ValueError, OverflowError):
            return False
        return True


class WrittenTime(NamedTuple):
    dates: dict[Order | None, Date]
    """Each way to read the date. The one key is None if the spelling leaves no choice."""
    clock: time
    zone: tzinfo | str | None
    """An offset, or a name, which may need the default zone to be understood."""


def taken_apart(text: str) -> WrittenTime:
    if compact := _COMPACT.fullmatch(text):
        text = "20{} {}:{}:{}".format(*compact.groups())
    if dotted := _DOTTED_CLOCK.fullmatch(text):
        text = ":".join(filter(None, dotted.groups())) if ":" not in text else text
    found = CLOCK.search(text)
    if found is None:
        return WrittenTime(_dates(text), time(), None)
    hour, after = int(found[1]), text[found.end() :]
    if half := _HALF_DAY.match(after):
        if hour > 12:
            raise ValueError("a 12-hour clock")
        hour, after = hour % 12 + (12 if half[1] in "pP" else 0), after[half.end() :]
    zone, after = _zone(after.strip())
    minute, second = divmod(min(seconds_past_hour(found), 3599.999999), 60)
    clock = time(hour, int(minute), int(second), min(round(second % 1 * 1e6), 999_999))
    return WrittenTime(_dates(f"{text[: found.start()]} {after}"), clock, zone)


def seconds_past_hour(clock: re.Match[str]) -> float:
    """For a match of CLOCK."""
    _, minute, second, fraction, milliseconds = clock.groups()
    seconds = 60 * int(minute) + int(second or 0)
    if fraction:
        return seconds + float("." + fraction[:6])
    return seconds + int(milliseconds) / 1000 if milliseconds else seconds


def by_format(text: str, time_format: str) -> WrittenTime:
    """strptime, but for two gaps: it knows no zone but the machine's, and without a year no 29 February."""
    name = ZONE_NAME.search(text) if "%Z" in time_format else None
    if name:
        time_format = time_format.replace("%Z", name[0])
    elif "%Z" in time_format:
        raise ValueError("unknown zone")
    if has_year(time_format):
        moment = datetime.strptime(text, time_format)
        date = Date(moment.year, moment.month, moment.day)
    else:
        moment = datetime.strptime(f"{ANY_YEAR} {text}", f"%Y {time_format}")
        date = Date(None, moment.month, moment.day)
    return WrittenTime({None: date}, moment.time(), moment.tzinfo or (name[0] if name else None))


def has_year(time_format: str) -> bool:
    return re.search("%[YyGc]", time_format) is not None


def _zone(after: str) -> tuple[tzinfo | str | None, str]:
    """The zone that follows a clock, and the rest. A name beside an offset says the same again."""
    after = after.lstrip("([")
    if offset := OFFSET.match(after):
        zone = fixed_zone(offset)
        if zone is None:
            raise ValueError("offset out of range")
        return zone, re.sub(r"^ ?(\([^()]*\)|\[[^\[\]]*\]|[A-Z]{3,4}$)", "", after[offset.end() :])
    name = ZONE_NAME.match(after)
    return (name[0], after[name.end() :]) if name else (None, after)


@lru_cache(maxsize=16)  # A log names the same day in each of its hours.
def _dates(text: str) -> dict[Order | None, Date]:
    tokens = _TOKEN.findall(text.lower())
    numbers = [token for token in tokens if token[0] in "0123456789"]
    words = [token for token in tokens if token not in numbers and not _FILLER.fullmatch(token)]
    if ":" in text.strip(" :])") or len(words) > 1 or (words and words[0] not in _MONTHS):
        raise ValueError("unknown words")
    dates = {None: _named_date(_MONTHS[words[0]], numbers)} if words else _numeric_dates(numbers, text)
    existing: dict[Order | None, Date] = {order: date for order, date in dates.items() if date.exists()}
    if not existing:
        raise ValueError("no such day")
    return existing


def _named_date(month: int, numbers: list[str]) -> Date:
    match [len(number) for number in numbers]:
        case [1 | 2]:
            return Date(None, month, int(numbers[0]))
        case [4, 1 | 2]:
            return Date(int(numbers[0]), month, int(numbers[1]))
        case [1 | 2, 2 | 4]:
            return Date(_year(numbers[1]), month, int(numbers[0]))
    raise ValueError("no date")


def _numeric_dates(numbers: list[str], text: str) -> dict[Order | None, Date]:
    lengths = [len(number) for number in numbers]
    values = [int(number) for number in numbers]
    match lengths:
        case [8]:
            return {None: Date(values[0] // 10_000, values[0] // 100 % 100, values[0] % 100)}
        case [4] if text.endswith(" "):  # glog's `0307 09:05:00`. With no clock it is more likely a year.
            return {None: Date(None, *divmod(values[0], 100))}
        case [2, 2] if "-" in text and text.endswith(" "):  # Android's `03-07 09:05:00`.
            return {None: Date(None, *values)}
        case [4, 1 | 2, 1 | 2]:
            return {None: Date(*values)}
        case [1 | 2, 1 | 2] if text.endswith(" "):
            year = None
        case [1 | 2, 1 | 2, 2 | 4]:
            year = _year(numbers[2])
        case _:
            raise ValueError("no date")
    dates: dict[Order | None, Date] = {
        Order.DAY_FIRST: Date(year, values[1], values[0]),
        Order.MONTH_FIRST: Date(year, values[0], values[1]),
    }
    if lengths == [2, 2, 2] and "." not in text:  # As Spark writes it.
        dates[Order.YEAR_FIRST] = Date(_year(numbers[0]), values[1], values[2])
    return dates


def _year(digits: str) -> int:
    """Two digits are 1969 to 2068, as for strptime."""
    year = int(digits)
    if len(digits) > 2:
        return year
    return year + (1900 if year >= 69 else 2000)
