"""A regular expression's named groups, as a text's first labels or as the parts of a document."""

from collections.abc import Iterator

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
        groups = self._groups(self._text(value))
        if groups is None:
            raise malformed(f"{_PATTERN} does not match this line")
        return self._parser.members(value) | groups

    def log_entries(self, source: Source) -> Iterator[Items]:
        """The documents of a plain log. A line that does not match continues the text of the one before."""
        groups_of: dict[
            str, Row | BadRecord | None
        ] = {}  # Of the lines at hand, so that each is matched once.

        def continuations(previous: str | None, lines: list[str]) -> list[int]:
            found = each_or_reason(self._groups, lines)
            groups_of.clear()
            groups_of.update(zip(lines, found, strict=True))
            return [index for index, groups in enumerate(found) if groups is None]

        def document(entry: str) -> Row | BadRecord:
            first, newline, rest = entry.partition("\n")
            groups = groups_of.get(first) or self._groups(first)
            if not isinstance(groups, dict):
                return groups or malformed(f"{_PATTERN} does not match this line, and no entry is open")
            row = {name: first} | groups
            if newline:
                row[name] += newline + rest
            return row

        name, entries, lines = self._fields.text, 0, 0
        for numbers, texts in join_entries(source.text_blocks(), continuations, source.has_paused):
            values = each_or_reason(document, texts)
            entries += len(texts)
            lines += "\n".join(texts).count("\n") + bool(texts)
            yield Items(numbers, values)
        if lines > entries:
            source.warn(
                f"{lines - entries:,} lines that {_PATTERN} does not match were joined to the entry above"
            )

    def _text(self, value: Value) -> str:
        text = value.get(self._fields.text) if type(value) is dict else None
        string = text if type(text) is str else self._parser.unlabeled(value).string
        if not isinstance(string, str):
            raise BadRecord("wrong_type", f"{_PATTERN} needs a text, and the record has symbols")
        return string

    def _groups(self, text: str) -> Row | None:
        """A pattern is written for a line as a terminal shows it, unless it matches the color codes too."""
        try:
            match = self._regex.search(text, timeout=_TIMEOUT_SECONDS)
            if "\x1b" in text:
                match = self._regex.search(_COLOR_CODE.sub("", text), timeout=_TIMEOUT_SECONDS) or match
        except TimeoutError:
            raise _too_slow() from None
        if match is None:
            return None
        groups = match.groupdict()
        return (
            {name: part for name, part in groups.items() if part is not None}
            if None in groups.values()
            else groups
        )


def _too_slow() -> BadRecord:
    return malformed(f"{_PATTERN} took over {_TIMEOUT_SECONDS} s on this line; simplify it")
