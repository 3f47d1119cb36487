"""The entries of log files."""

import os
from collections.abc import Callable, Iterable, Iterator

from spanwatch.errors import SpanwatchError
from spanwatch.formats import BadLine, FileBatch
from spanwatch.formats.entries import NumberedTexts, join_entries
from spanwatch.formats.stream import opened
from spanwatch.log_templates.lines.traces import continuations

_GATHERED_CHARACTERS = 200_000


def read_entries(
    paths: Iterable[str | os.PathLike[str]],
    encoding: str | None = None,
    on_bad: Callable[[BadLine], None] | None = None,
) -> Iterator[FileBatch]:
    """Batches whose records are entries: a line that is not blank, with the lines that continue it."""
    earlier_bytes = 0
    for path in paths:
        with opened(path, encoding, on_bad) as source:
            runs = join_entries(source.text_blocks(), continuations, source.has_paused)
            for numbers, entries in _gathered(runs) if os.path.isfile(path) else runs:
                if entries:
                    yield FileBatch(source.name, numbers, entries, earlier_bytes + source.bytes_read)
            earlier_bytes += source.bytes_read


def _gathered(runs: Iterator[NumberedTexts]) -> Iterator[NumberedTexts]:
    """Joins short runs, so that a small file is learned all at once, with its last entry."""
    numbers: list[int] = []
    entries: list[str] = []
    size = 0
    try:
        for more_numbers, more in runs:
            if size >= _GATHERED_CHARACTERS:
                yield numbers, entries
                numbers, entries, size = [], [], 0
            numbers += more_numbers
            entries += more
            size += sum(map(len, more))
    except SpanwatchError:
        yield numbers, entries
        raise
    yield numbers, entries
