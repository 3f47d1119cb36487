"""Arrays that grow, in memory or as files."""

import mmap
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from spanwatch.errors import SpanwatchError

_HUGE_PAGE = 2 << 20
_GENEROUS_BYTES = 16 << 20


def allocate(length: int, dtype: DTypeLike, directory: Path | None) -> np.ndarray:
    """Zeros. With a directory they map a file that has no name, so that not even a crash leaves it behind."""
    if directory is None:
        return _in_memory(length, dtype)
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            if hasattr(os, "posix_fallocate"):  # A full disk is then an error here, not a SIGBUS later.
                os.posix_fallocate(file.fileno(), 0, length * np.dtype(dtype).itemsize)
            return np.memmap(file, dtype, "w+", shape=length).view(np.ndarray)
    except OSError as error:
        raise SpanwatchError(f"can't keep the tree in {directory}: {error.strerror}") from None


def _in_memory(length: int, dtype: DTypeLike) -> np.ndarray:
    """A large array is all huge pages. numpy asks for them too, but leaves both ends to slow small ones."""
    size = length * np.dtype(dtype).itemsize
    if size < 2 * _HUGE_PAGE or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.zeros(length, dtype)
    pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(OSError):  # The system has none.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype, length, -np.frombuffer(pages, np.uint8).ctypes.data % _HUGE_PAGE)


class Column:
    """The first `size` items of `data` are in use. The rest are zeros that take no memory until written."""

    def __init__(self, dtype: DTypeLike, directory: Path | None = None) -> None:
        self.data = allocate(64, dtype, directory)
        self.size = 0
        self._directory = directory

    @property
    def used(self) -> np.ndarray:
        return self.data[: self.size]

    def reserve(self, length: int) -> np.ndarray:
        """Make `data` at least this long, and return it."""
        if length > len(self.data):
            # Fresh pages cost more than copying into them does, and untouched ones cost nothing.
            is_cheap = self._directory is None and length * self.data.itemsize < _GENEROUS_BYTES
            self.data = self._copy((8 if is_cheap else 2) * length)
        return self.data

    def resize(self, size: int) -> np.ndarray:
        if size > len(self.data):
            self.reserve(size)
        self.size = size
        return self.data

    def extend(self, values: np.ndarray) -> None:
        start = self.size
        self.resize(start + len(values))[start : self.size] = values

    def append(self, value: float) -> None:
        self.resize(self.size + 1)[self.size - 1] = value

    def __deepcopy__(self, memo: dict) -> "Column":
        twin = Column(self.data.dtype, self._directory)
        twin.data, twin.size = self._copy(len(self.data)), self.size
        return twin

    def _copy(self, length: int) -> np.ndarray:
        data = allocate(length, self.data.dtype, self._directory)
        data[: self.size].view(np.uint8)[:] = self.used.view(np.uint8)  # Records copy slowly as such.
        return data


def nbytes_of(columns: Iterable[Column]) -> int:
    return sum([column.size * column.data.itemsize for column in columns])
