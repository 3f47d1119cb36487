"""Any number of documents, in any order, sorted into frames without holding them all in memory."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from operator import attrgetter
from typing import IO

import msgspec

from spanwatch.errors import SpanwatchError
from spanwatch.events.frames.frame import in_frames
from spanwatch.events.options import Options
from spanwatch.records import Document

HELD_BYTES = 64 << 20  # Roughly. Past this, documents wait on disk.
_DOCUMENT_BYTES = 250  # Beside its text.

# A line of the file holds some documents of one frame, after the offset of that frame's line before it.
_decode = msgspec.json.Decoder(tuple[int | None, list[Document]]).decode
_text = attrgetter("text")


def spooled_frames(
    batches: Iterable[Sequence[Document]], options: Options
) -> Iterator[tuple[int, list[Document]]]:
    """As `in_frames`, once all are read. The file has no name, and is in `options.directory` if any."""
    held: list[Document] = []
    last_lines: dict[int, int] = {}  # By the start of their frame.
    size, file = 0, None
    with ExitStack() as stack:
        for batch in batches:
            held += batch
            size += sum(map(len, map(_text, batch))) + _DOCUMENT_BYTES * len(batch)
            if size > HELD_BYTES:
                try:
                    file = file or stack.enter_context(tempfile.TemporaryFile(dir=options.directory))
                    _write(file, in_frames(held, options), last_lines)
                except OSError as error:
                    with suppress(OSError):  # Closing tries the write again.
                        stack.close()
                    folder = options.directory or "the temporary folder (TMPDIR)"
                    raise SpanwatchError(f"can't sort the input in {folder}: {error.strerror}") from None
                held, size = [], 0
        frames = dict(in_frames(held, options))
        del held
        for start in sorted({*frames, *last_lines}):
            documents, offset = frames.pop(start, []), last_lines.get(start)
            while file and offset is not None:
                file.seek(offset)
                offset, more = _decode(file.readline())
                documents += more
            yield start, documents


def _write(file: IO[bytes], frames: Iterable[tuple[int, list[Document]]], last_lines: dict[int, int]) -> None:
    for start, documents in frames:
        before, last_lines[start] = last_lines.get(start), file.tell()
        file.write(msgspec.json.encode((before, documents)) + b"\n")
    file.flush()
