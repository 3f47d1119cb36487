"""Time zones by name, abbreviation or offset."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from spanwatch.errors import BadRecord, SpanwatchError, setting

_BY_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT ART BRT",
    -2.5: "NDT",
    0: "Z UT UTC GMT WET",
    1: "BST CET MEZ WAT WEST",
    2: "CAT CEST EET MESZ SAST",
    3: "EAT EEST IDT MSK",
    5: "PKT",
    7: "ICT WIB",
    8: "AWST HKT MYT PHT SGT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS = {name: hours for hours, names in _BY_HOURS.items() for name in names.split()}
_REGIONS = {"ET": "America/New_York", "CT": "America/Chicago", "PT": "America/Los_Angeles"}
_AMBIGUOUS = {
    "AST": "America/Halifax or Asia/Riyadh",
    "CST": "America/Chicago or Asia/Shanghai",
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
}

OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])(\d\d?)(?::?([0-5]\d))?(?![\d/.:-])", re.IGNORECASE)
ZONE_NAME = re.compile(
    r"\b[A-Z][a-z]{2,}/[A-Z][A-Za-z_/-]+|\bUS/[A-Z][a-z]+|\bEtc/UTC"
    rf"|(?<![A-Za-z])(?i:{'|'.join([*_HOURS, *_REGIONS, *_AMBIGUOUS])})\b"
)


@lru_cache(maxsize=64)
def default_zone(name: str) -> tzinfo:
    """The zone that the setting `timezone` names."""
    offset = OFFSET.fullmatch(name)
    zone = fixed_zone(offset) if offset else _zone(name)
    if zone is None:
        raise SpanwatchError(
            f"{setting('timezone')} takes a name like Europe/Berlin or an offset like +01:00, not {name!r}"
        )
    return zone


def fixed_zone(offset: re.Match[str]) -> tzinfo | None:
    """For a match of OFFSET. `GMT+1` is east of Greenwich, as people and browsers mean it."""
    sign, hours, minutes = offset.groups(0)
    shift = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-shift if sign == "-" else shift) if int(hours) < 24 else None


def named_zone(name: str, moment: datetime, default: tzinfo) -> tzinfo:
    """The zone that a time names. An abbreviation that the default zone uses in that year means that zone."""
    for month in (1, 7):
        local = datetime(moment.year, month, 1, tzinfo=default)
        if local.tzname() == name.upper():
            return timezone(local.utcoffset() or timedelta())
    if zones := _AMBIGUOUS.get(name.upper()):
        raise BadRecord("bad_time", f"{name} names several zones; set {setting('timezone')} to {zones}")
    if zone := _HOURS.get(name.upper()):
        return timezone(timedelta(hours=zone))
    if found := _zone(name):
        return found
    raise ValueError("unknown zone")


def _zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(_REGIONS.get(name.upper(), name))
    except (LookupError, ValueError, OSError):
        hours = _HOURS.get(name.upper())
        return None if hours is None else timezone(timedelta(hours=hours))
