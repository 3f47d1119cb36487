"""The kinds of value in a log line, and the character that stands for each in the line's shape.

A line's shape is its text with each value replaced by one placeholder. Lines of one shape have the same
header and template, so the rules, which are plain Python, run once for a shape, not for each line.
"""

from typing import NamedTuple

from spanwatch.recognizers import Kind, kinds
from spanwatch.recognizers.kinds import CLOCK, DECIMAL, MONTH_NAME, TIME_UNIT, WEEKDAY, any_of

# Characters for private use. The same characters in a line are values of the type "text".
FIRST_PLACEHOLDER = 0xE000
_TYPES = (
    *("number", "duration", "size", "datetime", "date", "time", "ip", "host", "mac", "url", "email", "path"),
    *("uuid", "hex", "version", "token", "id", "word", "text"),
)
_SPELLINGS = {"epoch": "number", "syslog_time": "datetime"}  # Told apart only to find the header.
PLACEHOLDER = {name: chr(FIRST_PLACEHOLDER + index) for index, name in enumerate([*_TYPES, *_SPELLINGS])}
TYPE_OF = {character: _SPELLINGS.get(name, name) for name, character in PLACEHOLDER.items()}
ANY_PLACEHOLDER = f"{min(TYPE_OF)}-{max(TYPE_OF)}"  # For a character class.

# The keys of a JSON or logfmt line, the likeliest first.
MESSAGE_KEYS = (
    "msg",
    "message",
    "MESSAGE",
    "Message",
    "@m",
    "@mt",
    "@message",
    "log",
    "event",
    "text",
    "body",
)
LEVEL_KEYS = (
    "level",
    "severity",
    "lvl",
    "levelname",
    "log.level",
    "loglevel",
    "Level",
    "LogLevel",
    "@l",
    "PRIORITY",
)

BEFORE_CLOCK = r" - | *[|\t] *|\] ?\[|  +"  # What stands between a date and a clock that are two fields.

WHOLE = 1_000


class LogKind(NamedTuple):
    kind: Kind
    kept: int = 0  # How many of a match's first characters stay in the shape. With WHOLE, it is no value.


def _keys(names: tuple[str, ...]) -> str:
    return any_of(*(name.replace(".", r"\.") for name in names))


_JOINER = r"(?:[-+]{1,3}|[./\\@$~])"
_REST = rf"\w*(?:{_JOINER}\w+)*"
_HEAD = rf"(?:\w+{_JOINER})*"
_ID = any_of(
    rf"\d{_REST}",  # 5f3a, 1/10
    rf"{_HEAD}\w+{any_of(_JOINER, '_', '_-')}\d{_REST}",  # worker-7, blk_-12
    rf"{_HEAD}\w*\d{any_of(r'[0-9][0-9]', r'[a-zA-Z]+[0-9]+[a-zA-Z]+[0-9]')}{_REST}",  # node123, x7k2p9
    r"[a-z]+\d\d(?:-\w+)*",  # web01
    r"[a-f]+\d+[a-f][a-f\d]+|[a-f]{2,}\d+[a-f]+\d*",  # Short hexadecimal.
    rf"{_HEAD}\w+@\w{_REST}",
)
_SYSLOG_TIME = rf"{MONTH_NAME}  ?\d\d? \d\d:\d\d:\d\d(?:\.\d+)?"
_OTHER_DATETIME = any_of(
    rf"(?:\d\d[-./][0-3]\d|\d{{8}})[- ]{CLOCK}",  # Android's 03-17 16:13:38.811, with no year.
    r"\d{8}[- ]\d\d?:\d\d?:\d\d?(?:[:.,]\d{1,9})?",
    r"\d\d[01]\d[0-3]\d [0-2]\d[0-5]\d[0-5]\d",
    r"\d{4}-\d\d-\d\d[-_T]\d\d[-.]\d\d[-.]\d\d(?:\.\d{1,9})?",
    rf"{WEEKDAY}{MONTH_NAME}  ?\d\d? {CLOCK}(?: [A-Z]{{3,4}})? \d{{4}}",
)

LOG_KINDS = (
    # What says how to read the line stays in its shape.
    LogKind(Kind("text", rf'"{_keys(MESSAGE_KEYS)}" ?:|{_keys(MESSAGE_KEYS)}=\w*'), WHOLE),
    LogKind(Kind("text", rf'"{_keys(LEVEL_KEYS)}" ?: ?"?\w+|{_keys(LEVEL_KEYS[:3])}="?\w+'), WHOLE),
    LogKind(Kind("text", r"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)/[\w-]+"), WHOLE),  # Celery's level.
    LogKind(Kind("text", r"<\d{1,3}>1"), WHOLE),  # Syslog's priority, and with its older form the time.
    *(LogKind(Kind("syslog_time", rf"<\d{{{digits}}}>{_SYSLOG_TIME}"), digits + 2) for digits in (1, 2, 3)),
    LogKind(Kind("datetime", rf"[IWEF][01]\d[0-3]\d {CLOCK}"), 1),  # The level and time of glog and klog.
    LogKind(Kind("ip", f"/{kinds.IP.pattern}"), 1),  # As Java writes it.
    LogKind(Kind("syslog_time", _SYSLOG_TIME)),
    LogKind(Kind("epoch", r"[12]\d{9}(?:\.\d+|\d{3})?")),
    *map(LogKind, (kinds.URL, kinds.EMAIL, kinds.UUID, kinds.MAC, kinds.IP, kinds.DATETIME)),
    LogKind(Kind("datetime", _OTHER_DATETIME)),
    *map(LogKind, (kinds.DATE, kinds.TIME, kinds.TOKEN)),
    # A unit that is a word of its own stays in the template, as in "served in <*> ms".
    LogKind(Kind("size", rf"{DECIMAL}(?: ?(?i:[kmgtp]i?b)| ?B|[KMGT]i?)")),
    LogKind(Kind("duration", rf"(?:\d+[dhm])*{DECIMAL}{TIME_UNIT}")),
    *map(LogKind, (kinds.PATH, kinds.HOST, kinds.VERSION, kinds.NUMBER, kinds.HEX)),
    LogKind(Kind("path", r"[\w.-]+(?:/[\w.@-]*\w){2,}/?")),
    LogKind(Kind("path", rf"""{kinds.PATH.pattern}\?[^\s"']*[\w=]""")),
    LogKind(Kind("version", r"HTTP/\d(?:\.\d)?")),
    LogKind(Kind("id", _ID)),
    # The pseudonyms of masked text, such as <email_kqzvbhtrmwpa>.
    *(LogKind(Kind(type, f"<{type}_[a-z]{{12}}>")) for type in ("ip", "email", "mac")),
    LogKind(Kind("id", r"<[\w.-]+_[a-z]{12}>")),
)
