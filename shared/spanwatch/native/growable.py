"""Arrays that grow, in memory or as files."""

import os
import tempfile
from operator import attrgetter, mul
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from spanwatch.errors import SpanwatchError
from spanwatch.native.memory import aligned_zeros

_SMALL_BYTES, _LARGE_BYTES = 256 << 10, 256 << 20
_size, _itemsize = attrgetter("size"), attrgetter("itemsize")


def allocate(length: int, dtype: DTypeLike, directory: Path | None) -> np.ndarray:
    """Zeros. With a directory they map a file that has no name, so that not even a crash leaves it behind."""
    if directory is None:
        return aligned_zeros(length, dtype)
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            if hasattr(os, "posix_fallocate"):  # A full disk is then an error here, not a SIGBUS later.
                os.posix_fallocate(file.fileno(), 0, length * np.dtype(dtype).itemsize)
            return np.memmap(file, dtype, "w+", shape=length).view(np.ndarray)
    except OSError as error:
        raise SpanwatchError(f"can't keep the tree in {directory}: {error.strerror}") from None


class GrowableArray:
    """The first `size` items of `data` are in use. The rest are zeros that take no memory until written."""

    def __init__(self, dtype: DTypeLike, directory: Path | None = None) -> None:
        self.data = np.zeros(64, dtype)
        self.size, self.itemsize = 0, self.data.itemsize
        self._directory = directory

    @property
    def used(self) -> np.ndarray:
        return self.data[: self.size]

    def reserve(self, length: int) -> np.ndarray:
        """Make `data` at least this long, and return it."""
        if length > len(self.data):
            # A copy needs fresh pages, which are slow. Untouched ones are free, unless they are a file's.
            size, room = length * self.itemsize, 2 * length
            if self._directory is None:
                generous = (
                    min(8 * size, _SMALL_BYTES) if size < _SMALL_BYTES else min(64 * size, _LARGE_BYTES)
                )
                room = max(room, generous // self.itemsize)
            self.data = self._copy(room)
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

    def __deepcopy__(self, memo: dict) -> "GrowableArray":
        copy = GrowableArray(self.data.dtype, self._directory)
        copy.data, copy.size = self._copy(len(self.data)), self.size
        return copy

    def _copy(self, length: int) -> np.ndarray:
        data = allocate(length, self.data.dtype, self._directory)
        data[: self.size].view(np.uint8)[:] = self.used.view(np.uint8)  # Records copy slowly as such.
        return data


def nbytes_of(arrays: list[GrowableArray]) -> int:
    return sum(map(mul, map(_size, arrays), map(_itemsize, arrays)))
