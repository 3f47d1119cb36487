"""Message formats: from a message's bytes to what the parser reads, and from our output to bytes."""

import codecs
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from spanwatch.errors import BadRecord
from spanwatch.parsing import json_object

Row = dict[str, Any]
"""A record's fields as Python values, by name. Nested records are rows too."""

Value = bytes | Row | BadRecord | None
"""What the parser reads: JSON, a row, the reason why a message is neither, or None for a tombstone."""


class Codec(Protocol):
    """One message format. It judges the format alone: the parser finds and checks the fields."""

    def decode(self, messages: Sequence[bytes | None]) -> Sequence[Value]:
        """One value for each message. An exception is about the whole input, such as an outage."""

    def encode(self, records: Iterable[bytes]) -> Iterable[bytes]:
        """One message for each output record, which comes as a JSON object."""


class JsonCodec:
    """The parser reads JSON itself, so that fields which it does not need pass through to the byte."""

    def decode(self, messages: Sequence[bytes | None]) -> Sequence[Value]:
        return messages

    def encode(self, records: Iterable[bytes]) -> Iterable[bytes]:
        return records


class RawTextCodec(JsonCodec):
    """Each whole message is the text. Output has several fields, and is JSON."""

    def __init__(self, text_field: str = "text") -> None:
        self._text_field = text_field

    def decode(self, messages: Sequence[bytes | None]) -> Sequence[Value]:
        return [_as_text(message, self._text_field) for message in messages]


def _as_text(message: bytes | None, field: str) -> Value:
    if message is None:
        return None
    try:
        json_object.check_unframed(message)
        return {field: _readable(message).removeprefix("\ufeff")}
    except BadRecord as error:
        return error


def _readable(message: bytes) -> str:
    """A stray byte becomes U+FFFD. A message with many is binary, or is in another encoding."""
    try:
        return json_object.utf8(message)
    except BadRecord:
        text = message.decode(errors="replace")
        is_wide = message.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if is_wide or text.count("\ufffd") > max(2, len(text) // 4):
            raise
        return text
