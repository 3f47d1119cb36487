"""A regular expression's named groups, as a text's first labels or as the parts of a document."""

import msgspec
import regex

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.formats.labeled import message
from spanwatch.formats.stream import LeftOut, malformed
from spanwatch.parsing import Fields, json_object
from spanwatch.parsing.parser import Parser

_TIMEOUT_SECONDS = 5


class Pattern:
    def __init__(self, expression: str, fields: Fields) -> None:
        try:
            self._regex = regex.compile(expression)
        except regex.error as error:
            raise SpanwatchError(f"--pattern is not a valid regular expression: {error}") from None
        if not self._regex.groupindex:
            raise SpanwatchError(r"--pattern has no named group; write one as (?P<port>\d+)")
        self._fields = fields
        self._parser = Parser(fields)

    def label(self, value: bytes) -> bytes:
        """A training record whose spans are the groups of every match in the record's text."""
        text = self._text(value)
        matches = self._matches(text)
        if not matches:
            raise LeftOut("--pattern does not match")
        marks = [
            (start, end, name)
            for match in matches
            for name in self._regex.groupindex
            for start, end in match.spans(name)
            if start < end
        ]
        return message(self._fields, text, marks)

    def split(self, value: bytes) -> bytes:
        """A document whose fields are the groups of the first match. With no `text` group, it is all text."""
        text = self._text(value)
        matches = self._matches(text)
        if not matches:
            raise malformed("--pattern does not match this line")
        groups = {name: found for name, found in matches[0].groupdict().items() if found is not None}
        return msgspec.json.encode({**json_object.members(value), **groups})

    def _text(self, value: bytes) -> str:
        text = self._parser.unlabeled(value).string
        if not isinstance(text, str):
            raise BadRecord("wrong_type", "--pattern needs a text, and the record has symbols")
        return text

    def _matches(self, text: str) -> "list[regex.Match[str]]":
        try:
            return list(self._regex.finditer(text, timeout=_TIMEOUT_SECONDS))
        except TimeoutError:
            raise malformed(f"--pattern took over {_TIMEOUT_SECONDS} s on this line; simplify it") from None
