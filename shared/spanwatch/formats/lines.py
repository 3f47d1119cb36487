"""Plain text: each line that is not blank is a record."""

from collections.abc import Iterator

from spanwatch.formats.items import Items, Request
from spanwatch.formats.stream import Source, line_texts


def read(source: Source, request: Request) -> Iterator[Items]:
    name = request.fields.text
    for numbers, lines in source.filled_blocks():
        texts = line_texts(lines)
        yield Items(numbers, [{name: text} if type(text) is str else text for text in texts])
