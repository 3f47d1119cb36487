"""Memory for kernels' arrays, with few page faults and cache misses."""

import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


def aligned_zeros(length: int, dtype: DTypeLike) -> np.ndarray:
    """An array that starts on a cache line. A large one is all huge pages, which take no memory until used.

    numpy asks for huge pages too, but leaves both ends of an array to slow small ones.
    """
    size = length * np.dtype(dtype).itemsize
    if size < 2 * _HUGE_PAGE or not hasattr(mmap, "MADV_HUGEPAGE"):
        memory, unit = np.zeros(size + _CACHE_LINE, np.uint8), _CACHE_LINE
    else:
        pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE)
        with suppress(OSError):  # The system has none.
            pages.madvise(mmap.MADV_HUGEPAGE)
        memory, unit = np.frombuffer(pages, np.uint8), _HUGE_PAGE
    return np.frombuffer(memory, dtype, length, -memory.ctypes.data % unit)
