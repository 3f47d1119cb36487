"""Plain text: each line that is not blank is a record."""

from collections.abc import Iterator

import msgspec

from spanwatch.errors import BadRecord
from spanwatch.formats.stream import Messages, Request, Source
from spanwatch.parsing.json_object import utf8


def read(source: Source, request: Request) -> Iterator[Messages]:
    name, encode = request.fields.text, msgspec.json.encode

    def message(line: bytes) -> bytes | BadRecord:
        try:
            return encode({name: utf8(line)})
        except BadRecord as error:
            return error

    for numbers, lines in source.filled_blocks():
        yield Messages(numbers, list(map(message, lines)))
