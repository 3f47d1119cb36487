"""The entries of log files."""

import os
from collections.abc import Callable, Iterable, Iterator

from spanwatch.errors import BadRecord
from spanwatch.formats import BadLine, FileBatch
from spanwatch.formats.entries import NumberedTexts, join_entries
from spanwatch.formats.stream import Source, opened
from spanwatch.log_templates.lines.traces import continuations
from spanwatch.parsing.json_object import utf8


def read_entries(
    paths: Iterable[str | os.PathLike[str]],
    encoding: str | None = None,
    on_bad: Callable[[BadLine], None] | None = None,
) -> Iterator[FileBatch]:
    """Batches whose records are entries: a line that is not blank, with the lines that continue it."""
    earlier_bytes = 0
    for path in paths:
        with opened(path, encoding) as source:
            for numbers, entries in join_entries(_texts(source, on_bad), continuations, source.has_paused):
                if entries:
                    yield FileBatch(source.name, numbers, entries, earlier_bytes + source.bytes_read)
            earlier_bytes += source.bytes_read


def _texts(source: Source, on_bad: Callable[[BadLine], None] | None) -> Iterator[NumberedTexts]:
    for numbers, lines in source.filled_blocks():
        kept, texts = [], []
        for number, line in zip(numbers, lines, strict=True):
            try:
                texts.append(utf8(line))
                kept.append(number)
            except BadRecord as error:
                if on_bad is None:
                    raise source.bad(number, error) from None
                on_bad(source.bad(number, error))
        yield kept, texts
