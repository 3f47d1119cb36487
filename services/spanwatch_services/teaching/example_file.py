"""The file of accepted examples: JSON Lines, as `train` reads it."""

import codecs
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from spanwatch.atomic_files import write_atomically
from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.picking.sampling import key_of
from spanwatch_services.errors import explaining_os_errors
from spanwatch_services.teaching.examples import Example


class Line(NamedTuple):
    number: int
    value: bytes  # Written back as it was read.
    key: str
    example: Example


class ExampleFile:
    """Each change replaces the whole file atomically, so a crash leaves no half line.

    What an editor or a second process writes in between is read first, and kept.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[Line] = []
        self._version: tuple[int, ...] | None = None

    def reload(self) -> bool:
        """Read the file if it has changed, and say so. If it is gone, the next write restores it."""
        try:
            with self.path.open("rb") as file:
                version = _version(os.fstat(file.fileno()))
                if version == self._version:
                    return False
                values = file.read().removeprefix(codecs.BOM_UTF8).splitlines()
        except FileNotFoundError:
            return False
        except OSError as error:
            raise SpanwatchError(f"can't read {self.path}: {error.strerror}") from None
        self.lines = [self._parse(number, value) for number, value in enumerate(values, 1) if value.strip()]
        self._version = version
        return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this from `reload` to `write`. The lock is on the folder, since the file gets replaced."""
        with explaining_os_errors(f"can't write {self.path}"):
            folder = os.open(self.path.resolve().parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)
                yield
                os.fsync(folder)
            finally:
                os.close(folder)

    def write(self, key: str, example: Example | None) -> None:
        """Drop the lines with this key, and add the example if there is one."""
        lines = [line for line in self.lines if line.key != key]
        if example:
            lines.append(Line(len(lines) + 1, example.encode(), key, example))
        write_atomically(self.path, b"".join(line.value + b"\n" for line in lines))
        self.lines, self._version = lines, _version(self.path.stat())

    def _parse(self, number: int, value: bytes) -> Line:
        try:
            example = Example.decode(value)
        except BadRecord as error:
            raise self.bad_line(number, error) from None
        return Line(number, value, key_of(example.record.string), example)

    def bad_line(self, number: int, error: BadRecord) -> SpanwatchError:
        advice = "examples are only added to JSON Lines of training records: mend it, or name another file"
        return SpanwatchError(f"{self.path}, line {number}: {error} ({advice})")


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns
