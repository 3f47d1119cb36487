"""Lines whose fields are named: JSON, logfmt, and a web server's access log."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spanwatch.log_templates.lines.layout import Layout, Range, Value
from spanwatch.log_templates.lines.levels import level_of_field
from spanwatch.log_templates.lines.placeholders import (
    ANY_PLACEHOLDER,
    LEVEL_KEYS,
    MESSAGE_KEYS,
    PLACEHOLDER,
    TYPE_OF,
)

_TIME_KEYS = (
    *("time", "timestamp", "ts", "@timestamp", "@t", "t", "asctime", "datetime", "date", "Timestamp", "Time"),
    *("__REALTIME_TIMESTAMP", "t.$date"),
)
_STREAM_KEYS = (
    *("service", "service.name", "app", "component", "logger", "logger_name", "name", "module", "source"),
    *("kubernetes.container_name", "kubernetes.container.name", "k8s.container.name", "container_name"),
    *("CONTAINER_NAME", "SYSLOG_IDENTIFIER", "SourceContext", "stream"),
)
_MAX_KEY_LENGTH = 100


class _Syntax(NamedTuple):
    json_token: re.Pattern[str]
    pair: re.Pattern[str]


def _syntax(string: str) -> _Syntax:
    return _Syntax(
        re.compile(rf'{string}(\s*:)?|([{{}}])|\\[rn]|([^\s,:"{{}}\[\]]+)'),
        re.compile(rf'\s*([\w.@-]+)=(?:{string}|([^\s"]*?(?={_LINE_END}$)|[^\s"]*))'),
    )


_LINE_END = r"(?:\\r)?\\n"  # Docker keeps it at the end of its `log`.
_REST = re.compile(rf"\s*(?:{_LINE_END})?")
# A line that was cut short is still read, which a JSON decoder would refuse.
_PLAIN = _syntax(r'"((?:[^"\\]|\\.)*+)"?')
_ESCAPED = _syntax(r'\\"((?:[^\\]|\\\\\\.|\\[^"])*+)(?:\\")?')  # Inside a JSON string.
_JSON_START = re.compile(r'\s*\{\s*\\?"')
_ACCESS = re.compile(
    rf"(?:(?P<host>{PLACEHOLDER['host']})(?::\S)? )??"
    rf"(?P<ip>[^\s{{]\S*) \S+ (?P<user>\S+) \[(?P<time>{PLACEHOLDER['datetime']})\] "
    r'\\?"(?:(?P<method>[A-Z]+) (?P<path>[^\s"]+)[^"]*|[^"]*)" (?P<status>\S) (?P<bytes>\S)'
    r'(?: \\?"(?P<referrer>[^"]*?)\\?" \\?"(?P<user_agent>[^"]*?)\\?")?'
)
_VALUE = re.compile(f"[{ANY_PLACEHOLDER}]")
_SLOT = PLACEHOLDER["text"]

FieldRanges = dict[str, Range]
"""Where each key's value is, without its quotes. The keys of nested objects are joined with dots."""


def read_fields(shape: str, layout: Layout) -> bool:
    """If the layout's message is JSON or logfmt, narrow it to its message field, and note the others.

    With no message field it stays whole: the keys are then the template, and the values its slots.
    """
    syntax = _ESCAPED if layout.is_escaped else _PLAIN
    if _JSON_START.match(shape, *layout.message):
        fields = dict(_json_fields(shape, layout.message, syntax))
    elif not (fields := _logfmt_fields(shape, layout.message, syntax)):
        return False

    if level := _take(fields, LEVEL_KEYS):
        layout.level = level_of_field(shape[level.start : level.end]) or layout.level
    layout.time = _take(fields, _TIME_KEYS) or layout.time
    layout.stream = _take(fields, _STREAM_KEYS) or layout.stream
    message = _take(fields, MESSAGE_KEYS)
    if message:
        layout.message, layout.is_escaped = message, True
        layout.values += [_value(shape, key, at) for key, at in fields.items() if at.start < at.end]
    return True


def read_access_line(shape: str, layout: Layout) -> bool:
    """Read a line in the Common or Combined Log Format. Its template is the method, with slots."""
    match = _ACCESS.match(shape, *layout.message)
    if not match:
        return False
    layout.time = Range(*match.span("time"))
    for name, text in match.groupdict().items():
        if name not in ("time", "method") and text and text != "-":
            value = _value(shape, name, Range(*match.span(name)))
            layout.values.append(value._replace(type="id") if name == "status" else value)
    for rest in _VALUE.finditer(shape, match.end(), layout.message.end):
        layout.values.append(Value(*rest.span(), TYPE_OF[rest[0]], TYPE_OF[rest[0]]))
    layout.message = Range(0, 0)
    layout.stand_in = (
        f'"{match["method"]} {_SLOT}" {_SLOT} {_SLOT}' if match["method"] else f'"{_SLOT}" {_SLOT} {_SLOT}'
    )
    return True


def _json_fields(shape: str, where: Range, syntax: _Syntax) -> Iterator[tuple[str, Range]]:
    """Of an array, the last item is given."""
    parents: list[str] = []
    key = ""
    for token in syntax.json_token.finditer(shape, *where):
        string, colon, brace, bare = token.groups()
        if colon:
            key = _VALUE.sub("*", string[:_MAX_KEY_LENGTH])
        elif brace == "{":
            parents.append(key)
        elif brace:
            key = parents.pop() if parents else ""
        elif string is not None or bare:
            name = ".".join([*parents[1:4], key])
            yield name, Range(*token.span(1 if string is not None else 4))


def _logfmt_fields(shape: str, where: Range, syntax: _Syntax) -> FieldRanges:
    """Empty, unless the whole range is pairs."""
    fields, at = {}, where.start
    while pair := syntax.pair.match(shape, at, where.end):
        fields[pair[1][:_MAX_KEY_LENGTH]] = Range(*pair.span(2 if pair[2] is not None else 3))
        at = pair.end()
    return fields if len(fields) > 1 and _REST.fullmatch(shape, at, where.end) else {}


def _take(fields: FieldRanges, keys: tuple[str, ...]) -> Range | None:
    for key in keys:
        if (where := fields.get(key)) and where.start < where.end:
            return fields.pop(key)
    return None


def _value(shape: str, label: str, where: Range) -> Value:
    return Value(*where, label or "value", TYPE_OF.get(shape[where.start : where.end], "text"))
