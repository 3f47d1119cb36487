"""JSON Lines: one record a line."""

from collections.abc import Iterator

from spanwatch.formats.items import Items, Request
from spanwatch.formats.stream import Source


def read(source: Source, request: Request) -> Iterator[Items]:
    return (Items(numbers, lines) for numbers, lines in source.filled_blocks())
