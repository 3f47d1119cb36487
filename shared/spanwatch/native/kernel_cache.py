"""numba's cache of compiled kernels, made to notice an edit to any file that a kernel imports from."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_ROOT = Path(__file__).parents[2]

# Imports at the top level of a file. A kernel sees its callees and constants only as globals.
_FROM_IMPORT = re.compile(r"^from (spanwatch[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_PLAIN_IMPORT = re.compile(r"^import (spanwatch\.[\w.]+)", re.MULTILINE)

# Were numba to rename one of these, our override would never be called, and stale code would run.
for _method in ("load_overload", "_load_overload", "_index_key", "_guard_against_spurious_io_errors"):
    if not hasattr(FunctionCache, _method):
        raise ImportError(f"spanwatch can't use numba {numba.__version__}, whose cache has no {_method}")


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba ignores an index of another version before it unpickles the types in it. An index that earlier
        # source wrote may name a class that no longer exists, so the source counts as part of the version.
        self._cache_file._version += f"+{source_digest(function.__module__)}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Loads a kernel without importing numba's compiler, which saves a third of a warm start."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        """numba's own key misses whether bounds are checked."""
        return *super()._index_key(signature, codegen), bool(numba.config.BOUNDSCHECK)


@functools.cache
def source_digest(module: str) -> str:
    """A hash of a module's source and that of every module of ours that it imports, however indirectly."""
    found, pending = {module}, [module]
    while pending:
        new = _imports(pending.pop()) - found
        found |= new
        pending += new
    return xxhash.xxh3_64_hexdigest("\0".join(map(_source, sorted(found))).encode())


@functools.cache
def _imports(module: str) -> frozenset[str]:
    source = _source(module)
    imported = set(_PLAIN_IMPORT.findall(source))
    for parent, names in _FROM_IMPORT.findall(source):
        for name in re.findall(r"(\w+)(?: as \w+)?", names):
            submodule = f"{parent}.{name}"
            imported.add(submodule if _path(parent).name == "__init__.py" and _source(submodule) else parent)
    return frozenset(imported)


@functools.cache
def _source(module: str) -> str:
    """Empty if there is no such module."""
    path = _path(module)
    return path.read_text("utf-8") if path.exists() else ""


@functools.cache
def _path(module: str) -> Path:
    stem = _ROOT.joinpath(*module.split("."))
    return stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
