"""The entries of log files."""

import os
from collections.abc import Callable, Iterable, Iterator

from spanwatch.formats import BadLine, FileBatch
from spanwatch.formats.entries import join_entries
from spanwatch.formats.stream import opened
from spanwatch.log_templates.lines.traces import continuations


def read_entries(
    paths: Iterable[str | os.PathLike[str]],
    encoding: str | None = None,
    on_bad: Callable[[BadLine], None] | None = None,
) -> Iterator[FileBatch]:
    """Batches whose records are entries: a line that is not blank, with the lines that continue it."""
    earlier_bytes = 0
    for path in paths:
        with opened(path, encoding, on_bad) as source:
            for numbers, entries in join_entries(source.text_blocks(), continuations, source.has_paused):
                if entries:
                    yield FileBatch(source.name, numbers, entries, earlier_bytes + source.bytes_read)
            earlier_bytes += source.bytes_read
