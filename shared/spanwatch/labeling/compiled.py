"""How the labeling kernels are compiled and cached."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numba.core.caching import FunctionCache

from spanwatch.jit import njit

Record = Any
"""An element of a structured array. Its fields are attributes inside a kernel."""
_CACHE_LINE = 64
_ROOT = Path(__file__).parents[2]


def kernel(*, allocates: bool = False, inline: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """A cached kernel that releases the GIL.

    One that allocates nothing is compiled without reference counting, which would otherwise cost two atomic
    operations for each array at each call. An inline one is for other kernels alone, and compiles faster.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        options = {
            "_nrt": allocates,
            "forceinline": inline,
            "no_cpython_wrapper": inline,
            "no_cfunc_wrapper": True,
        }
        return njit(cache=not inline and _Cache, nogil=True, error_model="numpy", **options)(function)

    return decorate


def aligned_zeros(size: int, dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line. numpy makes it, and not a kernel, because it asks for huge pages."""
    memory = np.zeros(size * dtype.itemsize + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][: size * dtype.itemsize].view(dtype)


class _Cache(FunctionCache):
    """Numba watches a kernel's own file alone. Ours call across files, so their imports count too."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        return *super()._index_key(signature, codegen), source_digest(_ROOT, self._py_func.__module__)


@functools.cache
def source_digest(root: Path, module: str) -> str:
    """Changes with a module's source, and with that of every module of ours that it imports from."""
    source = root.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imports = re.findall(rb"^from (spanwatch\.(?:labeling\.\w+|tokens)) import", source, re.MULTILINE)
    return xxhash.xxh3_64_hexdigest(
        source + "".join(source_digest(root, name.decode()) for name in imports).encode()
    )
