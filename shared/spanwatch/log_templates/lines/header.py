"""Find the header of a plain line: its time, level and source, and where its message starts."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from spanwatch.log_levels import LETTERS, LEVELS
from spanwatch.log_templates.lines.english import FUNCTION_WORDS
from spanwatch.log_templates.lines.layout import Layout, Range, Value
from spanwatch.log_templates.lines.levels import REDIS_SIGNS, SYSLOG_SEVERITIES
from spanwatch.log_templates.lines.placeholders import ANY_PLACEHOLDER, BEFORE_CLOCK, PLACEHOLDER, TYPE_OF

_MAX_HEADER_LENGTH = 400
_MAX_FIELDS = 14
_NUMBER, _EPOCH, _SYSLOG_TIME = PLACEHOLDER["number"], PLACEHOLDER["epoch"], PLACEHOLDER["syslog_time"]
_DATETIME, _DATE, _CLOCK = PLACEHOLDER["datetime"], PLACEHOLDER["date"], PLACEHOLDER["time"]

_BRACKETS = r"\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]"
# A bracketed group is one field, unless it holds the time and more.
_FIELD = re.compile(rf"\[{_DATETIME}:?(?= )|{_BRACKETS}:?|(?:{_BRACKETS}|[^\s|])++")
# A table's row, with its key first.
_NUMBERED = re.compile(rf"{_NUMBER} (?:[^\s:]+ ){{1,4}}({_EPOCH}) (?=\S+ \S)")
# Any other header has no two plain words in a row.
_BEGINNING = re.compile(rf"[\s|]*+(?:(?>{_FIELD.pattern})[\s|]*+){{0,{_MAX_FIELDS}}}?[A-Za-z]++ [a-z]++ ")
_INNER_HEADER = re.compile(rf"\[?[IWEF]?[{_DATETIME}{_SYSLOG_TIME}{_CLOCK}]|\[?(?:{'|'.join(LEVELS)})\b")
_MARKS = rf"[^\w{ANY_PLACEHOLDER}]*"
_TIME = re.compile(rf"(?:{_MARKS}|[IWEF]|<\d+>)([{_DATETIME}{_SYSLOG_TIME}{_DATE}{_CLOCK}{_EPOCH}]){_MARKS}")
_DATE_AND_CLOCK = re.compile(f"{_DATE}(?:{BEFORE_CLOCK}){_CLOCK}")
_VALUE = re.compile(f"[{ANY_PLACEHOLDER}]")
_PRIORITY = re.compile(r"<([0-9]{1,3})>")
_LEVEL_WORD = re.compile(r"[\[<(]?\s*(?:\w+[:.])?([A-Za-z]+)(?:/[\w-]+)?\s*[\]>)]?[:,]?")
_LEADING_LEVEL = re.compile(r"([A-Za-z]+):")
_PYTHON_DEFAULT = re.compile(r"\s*(DEBUG|INFO|WARNING|ERROR|CRITICAL):([^\s:]+):")
_REDIS = re.compile(rf"{_NUMBER}:[MSCX] ({_DATETIME}) ([-.*#]) ")
_RFC_5424 = re.compile(rf"<\d+>1 ({_DATETIME}) (\S+) (\S+) \S+ \S+ (?:-|(?:{_BRACKETS})+) ?")
_NAME = re.compile(rf"[A-Za-z_{ANY_PLACEHOLDER}](?:[\w.$/@{ANY_PLACEHOLDER}-]|::)*")
_SOURCE = re.compile(rf"{_NAME.pattern}(?:[\[(].*[\])]|(?::[\w<>{ANY_PLACEHOLDER}]+)+)?:?")
_CODE_NAME = re.compile(rf"[a-z][A-Z]|[A-Z]{{2}}[a-z]|\w[._/:$-]+\w|[\[(]|[{ANY_PLACEHOLDER}]")
_EXCEPTION = re.compile(r"(?:Exception|Error):?$")
_DOTTED = re.compile(r"[a-z]\w*(?:\.[\w$]+)+")
_JAVA_CLASS = re.compile(r"(?:com|org|net|io)(?:\.[\w$]+){2,}")
_CALLER = re.compile(rf"(?:[\w/.-]+\.[a-z]+|[{PLACEHOLDER['path']}{PLACEHOLDER['id']}]):{_NUMBER}[\]:]?")
_FILLER = re.compile(rf"[-:]+|[{_NUMBER}{_EPOCH}#:*]+|stdout|stderr")
_SYSTEM_PROGRAMS = ("kernel:", "sudo:", "su:", "systemd:")


class _Field(NamedTuple):
    text: str
    start: int
    end: int

    @property
    def is_bracketed(self) -> bool:
        return self.text[0] == "[" and self.text.endswith(("]", "]:"))

    @property
    def is_prose(self) -> bool:
        return self.text.rstrip(",.:").isalpha() and not self.text.isupper()


def read_header(shape: str, layout: Layout) -> None:
    """Move the start of the layout's message past a header, if it has one, and note what that says."""
    start, end = layout.message
    if start and not _INNER_HEADER.match(shape, start, end):
        return
    limit = min(end, start + _MAX_HEADER_LENGTH)
    if start == 0 and (row := _NUMBERED.match(shape, 0, limit)):
        layout.time, layout.message = Range(*row.span(1)), Range(row.end(), end)
        _add_values(shape, Range(0, row.end()), layout)
        return
    beginning = _RFC_5424.match(shape, start, limit) or _BEGINNING.match(shape, start, limit)
    header = _header(beginning[0] if beginning else shape[start:limit])
    if header is None:
        return
    layout.message = Range(start + header.message.start, end)
    layout.level = header.level or layout.level
    if header.time and not layout.time:
        layout.time = Range(start + header.time.start, start + header.time.end)
    if header.stream:
        layout.stream = Range(start + header.stream.start, start + header.stream.end)
    layout.values += [Value(start + first, start + last, *rest) for first, last, *rest in header.values]


@lru_cache(4096)
def _header(shape: str) -> Layout | None:
    """Of the beginning of a line, which many shapes share."""
    layout = Layout(Range(0, len(shape)))
    if match := _PYTHON_DEFAULT.match(shape):
        layout.level, layout.stream, end = match[1], Range(*match.span(2)), match.end()
    elif match := _REDIS.match(shape):
        layout.time, layout.level, end = Range(*match.span(1)), REDIS_SIGNS[match[2]], match.end()
    elif match := _RFC_5424.match(shape):
        layout.time, layout.stream, end = Range(*match.span(1)), Range(*match.span(3)), match.end()
        layout.values.append(Value(*match.span(2), "host", "host"))
    else:
        fields = [_Field(each[0], *each.span()) for each in islice(_FIELD.finditer(shape), _MAX_FIELDS)]
        count = _HeaderFields(shape, fields, layout).count()
        if not count:
            return None
        end = fields[count].start if count < len(fields) else fields[-1].end

    layout.message = Range(end, len(shape))
    if not layout.level and (match := _PRIORITY.match(shape)):
        layout.level = SYSLOG_SEVERITIES[int(match[1]) % 8]
    if not layout.level and (match := _LEADING_LEVEL.match(shape, end)):
        layout.level = LEVELS.get(match[1].upper(), "")  # As in "sshd[7]: error: ...".
    _add_values(shape, Range(0, end), layout)
    return layout


class _HeaderFields:
    """Walks over the fields at the start of a line: the time, then the level, then the source.

    Each step takes the index of the first field that is not yet in the header, and returns the next such.
    """

    def __init__(self, shape: str, fields: list[_Field], layout: Layout) -> None:
        self._shape, self._fields, self._layout = shape, fields, layout
        self._level = ""
        self._level_is_letter = False
        self._is_syslog = False

    def count(self) -> int:
        after_time = self._time()
        at = self._level_field(after_time)
        if not at:
            return 0
        after_pipes = self._piped(at)
        at = self._source(after_pipes) if self._level else self._program(after_pipes)
        self._layout.level = self._level
        return at

    def _time(self) -> int:
        fields, times = self._fields, list[Range]()
        at = 0
        for index, field in enumerate(fields):
            if index >= (at + 4 if times else 6) or self._is_sentence(fields[at:index]):
                break
            match = _TIME.fullmatch(field.text)
            if match and (match[1] != _EPOCH or (index < 2 and not fields[0].is_prose)):
                times.append(Range(field.start + match.start(1), field.start + match.end(1)))
                self._is_syslog = match[1] == _SYSLOG_TIME
                self._level = LETTERS.get(field.text[0], self._level)
                at = index + 1
            elif times and (field.text.endswith(":") or self._level or self._level_of(field, False)):
                break
        dated = [time for time in times if self._shape[time.start] not in (_DATE, _CLOCK)]
        if dated:
            self._layout.time = dated[0]
        elif times and self._shape[times[0].start] == _DATE:
            with_clock = _DATE_AND_CLOCK.match(self._shape, times[0].start)
            self._layout.time = Range(*with_clock.span()) if with_clock else times[0]
        return at

    @staticmethod
    def _is_sentence(fields: list[_Field]) -> bool:
        prose = [field.text for field in fields if field.is_prose]
        return len(prose) > 1 or (len(prose) == 1 and prose[0] in FUNCTION_WORDS)

    def _level_field(self, after_time: int) -> int:
        fields = self._fields
        for field in fields[:after_time]:
            self._level = self._level or self._level_of(field, False)
        if self._level:
            self._note_names(fields[:after_time])
            return after_time
        for index in range(after_time, min(after_time + (5 if after_time else 2), len(fields))):
            field, skipped = fields[index], fields[after_time:index]
            if self._is_sentence(skipped) or (skipped and not after_time and not skipped[0].is_bracketed):
                break
            self._level = self._level_of(field, after_time > 0 and not skipped)
            is_android = after_time and len(skipped) == 2 and all(each.text == _NUMBER for each in skipped)
            if is_android and field.text in LETTERS:
                self._level, self._level_is_letter = LETTERS[field.text], True
            if self._level:
                self._note_names(skipped)
                return index + 1
            if field.text.endswith(":") and not field.is_bracketed and _NAME.match(field.text):
                break
        return after_time

    def _level_of(self, field: _Field, follows_time: bool) -> str:
        """A level is in upper case or in brackets. Straight after the time, it may be set off by blanks."""
        match = _LEVEL_WORD.fullmatch(field.text)
        if not match:
            return ""
        word = match[1]
        is_set_off = (
            self._shape.startswith(("  ", "\t", "|", " |", " ["), field.end) or word.lower() == "info"
        )
        if word.isupper() or field.is_bracketed or (follows_time and is_set_off):
            return LEVELS.get(word.upper(), "")
        return ""

    def _piped(self, at: int) -> int:
        """Fields that have `|` on both sides."""
        fields, first = self._fields, at
        while at < len(fields) - 1 and self._pipe_before(at) and self._pipe_before(at + 1):
            at += 1
        self._note_names(fields[first:at])
        return at

    def _pipe_before(self, index: int) -> bool:
        return "|" in self._shape[self._fields[index - 1].end : self._fields[index].start]

    def _source(self, at: int) -> int:
        """After a level: brackets, numbers and dashes, and then a logger's name."""
        fields, first = self._fields, at
        if self._level_is_letter:  # Android's tag may have blanks.
            for index in range(at, min(at + 3, len(fields))):
                if fields[index].text.endswith(":"):
                    self._set_stream(fields[at])
                    return index + 1
        at = self._skip_filler(at)
        if at + 1 >= len(fields) or _LEADING_LEVEL.fullmatch(fields[first - 1].text):
            return at
        field, following = fields[at], fields[at + 1]
        name = field.text if "[" in field.text else field.text.removesuffix("]")
        if not _SOURCE.fullmatch(name) or _EXCEPTION.search(name):
            return at
        is_code = bool(_CODE_NAME.search(name)) and not _VALUE.fullmatch(name.removesuffix(":"))
        if following.text in ("-", ":") and (is_code or name.islower() or not field.is_prose):
            self._set_stream(field)
            return at + 2
        if field.text.endswith(":"):
            is_source = is_code or (at == first and name.islower())
        else:
            is_column = self._shape.startswith(("   ", "\t"), field.end) and at == first
            is_logger = _JAVA_CLASS.fullmatch(name) or (_DOTTED.fullmatch(name) and following.is_bracketed)
            is_source = bool(is_column or is_logger or name != field.text or _CALLER.fullmatch(name))
        if not is_source:
            return at
        self._set_stream(field)
        if _CALLER.fullmatch(following.text):
            return at + 2
        return at + 1 + (following.is_bracketed and not field.text.endswith((":", "]")))

    def _skip_filler(self, at: int) -> int:
        """A bare number belongs to the header only if a bracket, a dash or a logger's name follows."""
        fields, end = self._fields, at
        for index in range(at, len(fields) - 1):
            field = fields[index]
            if not (field.is_bracketed or _FILLER.fullmatch(field.text)):
                is_name = _CODE_NAME.search(field.text) and _SOURCE.fullmatch(field.text.removesuffix("]"))
                return index if is_name and field.text.endswith((":", "]")) else end
            if field.text != _NUMBER:
                end = index + 1
            if field.is_bracketed:
                self._note_names([field])
        return end

    def _program(self, at: int) -> int:
        """With no level: syslog's `host program[pid]:`, a name with a colon, or brackets."""
        fields = self._fields
        for index in range(at, min(at + (5 if self._is_syslog else 2), len(fields))):
            field = fields[index]
            if field.text.endswith(":") and not field.is_bracketed and not fields[at].is_bracketed:
                if self._is_program(field, host=fields[at] if index > at else None):
                    if index > at:
                        self._set_host(fields[at])
                    self._set_stream(fields[min(at + 1, index)])
                    return index + 1
                break
        if self._is_syslog and at + 1 < len(fields):
            self._set_host(fields[at])
            return at + 1
        if at + 2 < len(fields) and fields[at + 1].text == "-" and not fields[at].is_prose:
            self._set_stream(fields[at])
            return at + 2
        if [field.text for field in fields[at : at + 2]] in (["stdout", "F"], ["stderr", "F"]):  # Kubernetes.
            return at + 2
        return self._skip_filler(at)

    def _is_program(self, field: _Field, host: _Field | None) -> bool:
        """Whether a field that ends in a colon names a program, and is no prose like `connect failed:`."""
        if self._is_syslog:
            return True
        if host:
            return (
                field.text.endswith("]:")
                or field.text in _SYSTEM_PROGRAMS
                or bool(_CODE_NAME.search(host.text))
            )
        name = field.text
        return bool(_SOURCE.fullmatch(name) and _CODE_NAME.search(name) and not _EXCEPTION.search(name))

    def _note_names(self, fields: list[_Field]) -> None:
        """The last plain name is the stream, unless a logger's name follows."""
        for field in fields:
            inside = field.text.strip("[]: ")
            if _NAME.fullmatch(inside) and not _VALUE.search(inside) and inside.upper() not in LEVELS:
                self._set_stream(field)

    def _set_stream(self, field: _Field) -> None:
        if match := _NAME.search(self._shape, field.start, field.end):
            self._layout.stream = Range(*match.span())

    def _set_host(self, field: _Field) -> None:
        self._layout.values.append(Value(field.start, field.end, "host", "host"))


def _add_values(shape: str, header: Range, layout: Layout) -> None:
    """The header's values are spans too, so a header that was cut too long loses nothing."""
    taken = [each for each in (layout.time, layout.stream, *layout.values) if each]
    for match in _VALUE.finditer(shape, *header):
        at, type = match.start(), TYPE_OF[match[0]]
        if type in ("datetime", "date") or any(each.start <= at < each.end for each in taken):
            continue
        if type == "number" and shape[at - 1 : at + 3] == f"[{match[0]}]:":
            label = "pid"
        else:
            label = type if type in ("ip", "host", "email") else "header"
        layout.values.append(Value(at, at + 1, label, type))
