"""A file or standard input, read as numbered lines."""

import codecs
import gzip
import io
import logging
import os
import re
import select
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, repeat
from typing import IO, Any

from spanwatch.errors import BadRecord, SpanwatchError, setting
from spanwatch.formats.items import BadLine, CsvLayout, each_or_reason, malformed
from spanwatch.parsing.json_object import utf8
from spanwatch.parsing.parser import MAX_RECORD_BYTES, too_large

CHUNK_BYTES = 2**18
MAX_HELD_BYTES = 2**30
_LONG_LINE = 256

FilePath = str | os.PathLike[str]
OnBad = Callable[[BadLine], None] | None

log = logging.getLogger("spanwatch")


class Source:
    """One input, as UTF-8 with no byte-order mark. Whatever has arrived is passed on without waiting."""

    def __init__(self, name: str, stream: io.BufferedIOBase, encoding: str | None, on_bad: OnBad) -> None:
        self.name = name
        self.on_bad = on_bad
        self.suffix = os.path.splitext(name.lower().removesuffix(".gz"))[1]
        self.encoding = encoding
        self.bytes_read = 0
        """How far the stored file has been read, before any decompression."""
        self.has_byte_order_mark = False
        self.csv_layout: CsvLayout | None = None
        """Set once the input's header has been read as CSV."""
        self._stream = stream
        self._remarks: list[str] = []
        self._left_out: dict[str, list[int]] = {}
        self._chunks = self._transcoded(encoding) if encoding else self._read()
        self.head = b""
        """The start of the input, through its first line that is not blank, or a chunk of that."""
        for chunk in self._chunks:
            self.has_byte_order_mark |= (self.head + chunk).startswith(codecs.BOM_UTF8)
            self.head = (self.head + chunk).removeprefix(codecs.BOM_UTF8)
            if b"\n" in self.head.lstrip() or len(self.head) >= CHUNK_BYTES:
                break
        if self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise SpanwatchError(
                f"{name} is UTF-16; save it as UTF-8, or set {setting('encoding')} to utf-16"
            )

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
                lines = _split_lines(b"".join([*pending, memoryview(chunk)[:end]]))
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

    def text_blocks(self) -> Iterator[tuple[Sequence[int], list[str]]]:
        """The same as text. A line that can't be that is refused, and the others stand without it."""
        for numbers, lines in self.filled_blocks():
            texts = line_texts(lines)
            start = 0
            for index in [index for index, text in enumerate(texts) if type(text) is not str]:
                yield numbers[start:index], texts[start:index]
                self.refuse(numbers[index], texts[index])
                start = index + 1
            yield numbers[start:], texts[start:]

    def texts(self) -> Iterator[tuple[int, str]]:
        """Runs of lines as one text each, for formats in which a bad line spoils those around it."""
        for first, lines in self.blocks():
            try:
                joined = _line_text(b"\n".join(lines))
            except BadRecord:
                texts = line_texts(lines)
                for index, text in enumerate(texts):
                    if type(text) is not str:
                        if index:
                            yield first, "\n".join(texts[:index])
                        raise self.bad(first + index, text) from None
                joined = "\n".join(texts)
            if lines:
                yield first, joined

    def sections(self, boundary: re.Pattern[str]) -> Iterator[list[tuple[int, str]]]:
        """Runs of records of several lines, each record after the number of its first line.

        `boundary` matches the line break before a record's first line, by looking ahead at that line.
        """
        pending: list[str] = []
        number, size = 1, 0
        for first, text in self.texts():
            *whole, last = boundary.split(text if first == 1 else "\n" + text)
            if whole:
                whole[0] = "".join([*pending, whole[0]])
                sections = []
                for section in whole:
                    sections.append((number, section))
                    number += section.count("\n") + 1
                yield sections
                pending, size = [], 0
            pending.append(last)
            size += len(last)
            if size > MAX_RECORD_BYTES:
                raise self.bad(number, too_large())
        yield [(number, "".join(pending))]

    def seekable_file(self) -> IO[bytes]:
        """For a format that is read from its end. A pipe or a compressed file is held in memory."""
        if isinstance(self._stream, io.BufferedReader) and self._stream.seekable():
            self._stream.seek(0)
            return self._stream
        held = io.BytesIO()
        for chunk in self.chunks():
            if held.write(chunk) and held.tell() > MAX_HELD_BYTES:
                raise SpanwatchError(f"{self.name} is over {MAX_HELD_BYTES:,} bytes; save it as a plain file")
        held.seek(0)
        return held

    def refuse(self, line: int, cause: BadRecord) -> None:
        """Raises the error, unless the caller has asked to be told of bad records and go on."""
        if self.on_bad is None:
            raise self.bad(line, cause)
        self.on_bad(self.bad(line, cause))

    def warn(self, message: str) -> None:
        """Keeps a remark for `report`."""
        self._remarks.append(message)

    def leave_out(self, line: int, why: str) -> None:
        """Counts a record or line that is sound but is not input, for `report`."""
        self._left_out.setdefault(why, [line, 0])[1] += 1

    def report(self) -> None:
        for why, (first, count) in self._left_out.items():
            which = f"line {first}" if count == 1 else f"{count:,} records, the first at line {first}"
            log.warning("%s: left out %s: %s", self.name, which, why)
        for remark in self._remarks:
            log.warning("%s: %s", self.name, remark)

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
            raise SpanwatchError(
                f"can't read {self.name} as {encoding}; check {setting('encoding')}"
            ) from None


def _split_lines(block: bytes) -> list[bytes]:
    if block.find(b"\n") < _LONG_LINE or b"\r" in block:
        return block.splitlines()
    # `splitlines` looks at one byte at a time. This reads JSON Lines of 800 bytes a tenth faster.
    return list(map(bytes.removesuffix, io.BytesIO(block), repeat(b"\n")))


def line_texts(lines: list[bytes]) -> list[Any]:
    """Each line as text, or the BadRecord that says why it is none."""
    with suppress(UnicodeDecodeError):
        if max(map(len, lines), default=0) <= MAX_RECORD_BYTES:
            return list(map(bytes.decode, lines))
    return each_or_reason(_line_text, lines)


def _line_text(line: bytes) -> str:
    if len(line) > MAX_RECORD_BYTES:
        raise too_large()
    return utf8(line)


@contextmanager
def opened(
    path: FilePath, encoding: str | None = None, on_bad: OnBad = None, quiet: bool = False
) -> Iterator[Source]:
    """Opens a file, a `.gz` file, or standard input for `-`. Unless `quiet`, what was left out is logged."""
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
        source = Source(name, stream, encoding, on_bad)
        yield source
        if not quiet:
            source.report()
