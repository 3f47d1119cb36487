"""A regular expression's named groups, as a text's first labels or as the parts of a document."""

from collections.abc import Iterator
from typing import Any

import regex

from spanwatch.errors import BadRecord, SpanwatchError, setting
from spanwatch.formats.entries import join_entries
from spanwatch.formats.items import Items, LeftOut, each_or_reason, malformed
from spanwatch.formats.labeled.offsets import ordered
from spanwatch.formats.stream import Source
from spanwatch.parsing import Fields
from spanwatch.parsing.codecs import Row, Value
from spanwatch.parsing.parser import Parser
from spanwatch.records import Span, TrainingRecord

_TIMEOUT_SECONDS = 5
_COLOR_CODE = regex.compile(r"\x1b\[[0-9;]*[mK]")
_PATTERN = setting("pattern")


class Pattern:
    def __init__(self, expression: str, fields: Fields) -> None:
        try:
            self._regex = regex.compile(expression)
        except regex.error as error:
            raise SpanwatchError(f"{_PATTERN} is not a valid regular expression: {error}") from None
        if not self._regex.groupindex:
            raise SpanwatchError(rf"{_PATTERN} has no named group; write one as (?P<port>\d+)")
        self._numbers = list(self._regex.groupindex.items())
        self._fields = fields
        self._parser = Parser(fields)

    def label(self, value: Value) -> TrainingRecord:
        """A training record whose spans are the groups of every match in the record's text."""
        text = self._text(value)
        try:
            matches = list(self._regex.finditer(text, timeout=_TIMEOUT_SECONDS))
        except TimeoutError:
            raise _too_slow() from None
        if not matches:
            raise LeftOut(f"{_PATTERN} does not match")
        spans = [
            Span(start, end, name)
            for match in matches
            for name in self._regex.groupindex
            for start, end in match.spans(name)
            if start < end
        ]
        return TrainingRecord(text, ordered(spans))

    def split(self, value: Value) -> Row:
        """A document whose fields are the groups of the first match. With no `text` group, it is all text."""
        groups = self.groups(self._text(value))
        if groups is None:
            raise malformed(f"{_PATTERN} does not match this line")
        return self._parser.members(value) | groups

    def _text(self, value: Value) -> str:
        text = value.get(self._fields.text) if type(value) is dict else None
        string = text if type(text) is str else self._parser.unlabeled(value).string
        if not isinstance(string, str):
            raise BadRecord("wrong_type", f"{_PATTERN} needs a text, and the record has symbols")
        return string

    def groups(self, text: str) -> Row | None:
        """Those that took part in the first match. Color codes are passed over, unless only they match."""
        try:
            match = self._regex.search(text, timeout=_TIMEOUT_SECONDS)
            if "\x1b" in text:
                match = self._regex.search(_COLOR_CODE.sub("", text), timeout=_TIMEOUT_SECONDS) or match
        except TimeoutError:
            raise _too_slow() from None
        if match is None:
            return None
        groups = {}  # `groupdict` takes twice as long.
        for name, number in self._numbers:
            if (part := match[number]) is not None:
                groups[name] = part
        return groups


class LogEntries:
    """The documents of a plain log. A line that does not match continues the text of the one before."""

    def __init__(self, pattern: Pattern, text_field: str) -> None:
        self._pattern, self._text_field = pattern, text_field
        self._groups_by_line: dict[str, Any] = {}  # Of the lines at hand, so that each is matched once.
        self._last_groups: Row | None = None
        self._joined = 0

    def read(self, source: Source) -> Iterator[Items]:
        for numbers, entries in join_entries(source.text_blocks(), self._continuations, source.has_paused):
            yield Items(numbers, each_or_reason(self._document, entries))
        if self._joined:
            source.warn(
                f"{self._joined:,} lines that {_PATTERN} does not match were joined to the entry above"
            )

    def _continuations(self, previous: str | None, lines: list[str]) -> list[int]:
        found = each_or_reason(self._pattern.groups, lines)
        self._groups_by_line = dict(zip(lines, found, strict=True))
        return [index for index, groups in enumerate(found) if groups is None]

    def _document(self, entry: str) -> Row:
        first, newline, rest = entry.partition("\n")
        groups = self._groups_by_line.get(first) or self._pattern.groups(first)
        if isinstance(groups, BadRecord):
            raise groups
        if groups is None:  # The rest of an entry that a pause or its length has cut in two.
            if self._last_groups is None:
                raise malformed(f"{_PATTERN} does not match this line, nor one above it")
            return self._last_groups | {self._text_field: entry}
        self._last_groups = groups
        if not newline and self._text_field in groups:
            return groups
        self._joined += entry.count("\n")
        return groups | {self._text_field: groups.get(self._text_field, first) + newline + rest}


def _too_slow() -> BadRecord:
    return malformed(f"{_PATTERN} took over {_TIMEOUT_SECONDS} s on this line; simplify it")
