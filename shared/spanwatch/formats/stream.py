"""A file or standard input, read as numbered lines, and what a reader makes of it."""

import codecs
import gzip
import io
import logging
import os
import select
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Literal, NamedTuple

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.parsing import Fields
from spanwatch.parsing.json_object import utf8
from spanwatch.parsing.parser import MAX_RECORD_BYTES, too_large

CHUNK_BYTES = 2**18

FilePath = str | os.PathLike[str]
Kind = Literal["training", "unlabeled", "documents"]
Item = tuple[int, bytes | BadRecord]
"""A record as JSON, or the reason why it can't be one, with the line where it starts."""

log = logging.getLogger("spanwatch")


class BadLine(SpanwatchError, ValueError):
    """A record of a file can't be used."""

    def __init__(self, file: str, line: int, cause: BadRecord) -> None:
        super().__init__(file, line, cause)
        self.file, self.line, self.cause = file, line, cause

    def __str__(self) -> str:
        hint = "; save the file as UTF-8 or give --encoding" if self.cause.reason == "invalid_utf8" else ""
        return f"{self.file}, line {self.line}: {self.cause}{hint}"


class LeftOut(BadRecord):
    """A record is sound, but is no input: it was rejected in review, say. It is counted, and no error."""

    def __init__(self, why: str) -> None:
        super().__init__("left_out", why)


def malformed(message: str) -> BadRecord:
    return BadRecord("bad_format", message)


class Messages(NamedTuple):
    """Items that arrived together."""

    lines: Sequence[int]
    values: Sequence[bytes | BadRecord]


class Request(NamedTuple):
    """What a reader is asked for. Its messages use the names in `fields`."""

    kind: Kind
    fields: Fields
    needs_time: bool = False


class Source:
    """One input, as UTF-8 with no byte-order mark. Whatever has arrived is passed on without waiting."""

    def __init__(self, name: str, stream: io.BufferedIOBase, encoding: str | None = None) -> None:
        self.name = name
        self.suffix = os.path.splitext(name.lower().removesuffix(".gz"))[1]
        self.encoding = encoding
        self.bytes_read = 0
        """How far the stored file has been read, before any decompression."""
        self._stream = stream
        self._drained = False
        self._left_out: dict[str, list[int]] = {}
        self._chunks = self._transcoded(encoding) if encoding else self._read()
        self.head = b""
        """The start of the input, through its first line that is not blank, or a chunk of that."""
        for chunk in self._chunks:
            self.head = (self.head + chunk).removeprefix(codecs.BOM_UTF8)
            if b"\n" in self.head.lstrip() or len(self.head) >= CHUNK_BYTES:
                break
        if self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise SpanwatchError(f"{name} is UTF-16; save it as UTF-8 or give --encoding utf-16")

    def has_paused(self, seconds: float) -> bool:
        """Whether the input is a pipe or terminal on which nothing more arrives within this time."""
        try:
            return not select.select([self._stream], [], [], seconds)[0]
        except (OSError, TypeError, ValueError):  # It is no file of the system, or this is Windows.
            return False

    def chunks(self) -> Iterator[bytes]:
        return chain([self.head], self._chunks)

    def blocks(self) -> Iterator[tuple[int, list[bytes]]]:
        """Runs of whole lines without their endings, each run with the number of its first line."""
        pending: list[bytes] = []
        number, size, after_return = 1, 0, False
        for chunk in self.chunks():
            if after_return:
                chunk = chunk.removeprefix(b"\n")
            after_return = chunk.endswith(b"\r")
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if end:
                lines = b"".join([*pending, chunk[:end]]).splitlines()
                yield (number + 1, lines[1:]) if size > MAX_RECORD_BYTES else (number, lines)
                number, pending, size = number + len(lines), [], 0
            if size <= MAX_RECORD_BYTES:
                pending.append(chunk[end:])
                size += len(chunk) - end
                if size > MAX_RECORD_BYTES:  # Passed on to be refused at once; its rest is dropped.
                    yield number, [b"".join(pending)]
        if 0 < size <= MAX_RECORD_BYTES:
            yield number, [b"".join(pending)]

    def filled_blocks(self) -> Iterator[tuple[Sequence[int], list[bytes]]]:
        """Runs of the lines that are not blank, with their numbers."""
        for first, lines in self.blocks():
            if all(map(bytes.strip, lines)):
                yield range(first, first + len(lines)), lines
            else:
                numbers = [number for number, line in enumerate(lines, first) if line.strip()]
                yield numbers, [lines[number - first] for number in numbers]

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines of text, for formats in which a bad line spoils those around it."""
        for first, lines in self.blocks():
            last = first + len(lines) - 1
            for number, line in enumerate(lines, first):
                self._drained = number == last
                try:
                    if len(line) > MAX_RECORD_BYTES:
                        raise too_large()
                    text = utf8(line)
                except BadRecord as error:
                    raise self.bad(number, error) from None
                yield number, text

    def grouped(self, items: Iterable[Item]) -> Iterator[Messages]:
        """Gathers items until a chunk's worth has come, or the next one may have to wait for input."""
        lines, values, size = [], [], 0
        try:
            for line, value in items:
                lines.append(line)
                values.append(value)
                size += len(value) if isinstance(value, bytes) else 100
                if self._drained or size >= CHUNK_BYTES:
                    yield Messages(lines, values)
                    lines, values, size = [], [], 0
        except SpanwatchError:
            yield Messages(lines, values)
            raise
        yield Messages(lines, values)

    def leave_out(self, line: int, why: str) -> None:
        """Counts a record or line that is sound but is not input, for `report`."""
        self._left_out.setdefault(why, [line, 0])[1] += 1

    def report(self) -> None:
        for why, (first, count) in self._left_out.items():
            which = f"line {first}" if count == 1 else f"{count:,} records, the first at line {first}"
            log.warning("%s: left out %s: %s", self.name, which, why)

    def bad(self, line: int, cause: BadRecord | str) -> BadLine:
        return BadLine(self.name, line, malformed(cause) if isinstance(cause, str) else cause)

    def _read(self) -> Iterator[bytes]:
        try:
            stored = getattr(self._stream, "fileobj", None)
            while chunk := self._stream.read1(CHUNK_BYTES):
                self.bytes_read = (
                    stored.tell() if stored and stored.seekable() else self.bytes_read + len(chunk)
                )
                yield chunk
        except (OSError, EOFError, zlib.error) as error:
            raise SpanwatchError(f"can't read {self.name}: {error}") from None

    def _transcoded(self, encoding: str) -> Iterator[bytes]:
        try:
            for text in codecs.iterdecode(self._read(), encoding):
                yield text.encode()
        except (UnicodeError, LookupError):
            raise SpanwatchError(f"can't read {self.name} as {encoding}; check --encoding") from None


@contextmanager
def opened(path: FilePath, encoding: str | None = None) -> Iterator[Source]:
    """Opens a file, a `.gz` file, or standard input for `-`."""
    name = os.fspath(path)
    with ExitStack() as stack:
        stream: io.BufferedIOBase
        try:
            if name == "-":
                name, stream = "standard input", sys.stdin.buffer  # type: ignore[assignment]
            elif name.lower().endswith(".gz"):
                stream = stack.enter_context(gzip.open(name))
            else:
                stream = stack.enter_context(open(name, "rb"))
        except OSError as error:
            raise SpanwatchError(f"can't read {name}: {error.strerror}") from None
        source = Source(name, stream, encoding)
        yield source
        source.report()
