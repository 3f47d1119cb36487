"""JSON Lines: one record a line."""

from collections.abc import Iterator

from spanwatch.formats.stream import Messages, Request, Source


def read(source: Source, request: Request) -> Iterator[Messages]:
    return (Messages(numbers, lines) for numbers, lines in source.filled_blocks())
