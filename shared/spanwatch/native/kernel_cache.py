"""numba's cache of compiled kernels, made to notice an edit to any file that a kernel imports from."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile, InTreeCacheLocator
from numba.core.runtime import rtsys

from spanwatch.native.portable import portable_cpus

_ROOT = Path(__file__).parents[2]

# Imports at the top level of a file. A kernel sees its callees and constants only as globals.
_FROM_IMPORT = re.compile(r"^from (spanwatch[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_PLAIN_IMPORT = re.compile(r"^import (spanwatch\.[\w.]+)", re.MULTILINE)

# Were numba to rename one of these, our override would never be called, and stale code would run.
for _method in ("load_overload", "_load_overload", "_index_key"):
    if not hasattr(FunctionCache, _method):
        raise ImportError(f"spanwatch can't use numba {numba.__version__}, whose cache has no {_method}")


class _InPackage(InTreeCacheLocator):
    """The package's own `__pycache__`, whether or not it can be written."""

    def ensure_cache_path(self) -> None:
        pass


class _Storage(CompileResultCacheImpl):
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _InPackage)


class KernelCache(FunctionCache):
    """A kernel's code for this machine, in the first writable folder, or else its portable code."""

    _impl_class = _Storage

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.is_writable = not isinstance(self._impl.locator, _InPackage)
        # numba ignores an index of another version before it unpickles the types in it. An index that earlier
        # source wrote may name a class that no longer exists, so the source counts as part of the version.
        self._cache_file._version += f"+{source_digest(function.__module__)}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Loads a kernel without importing numba's compiler, which saves a third of a warm start."""
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context) or self._load_portable(signature, context)
        except OSError:  # A cache that can't be read is as good as an empty one.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self.is_writable:
            super().save_overload(signature, compiled)

    def _load_portable(self, signature: Any, context: Any) -> Any:
        """What `spanwatch compile --portable` left in the package, if this machine can run it."""
        locator = _InPackage(self._py_func, self._py_func.__code__.co_filename)
        index = IndexDataCacheFile(
            locator.get_cache_path(), self._impl.filename_base, locator.get_source_stamp()
        )
        index._version = self._cache_file._version
        signature, (triple, _, _), *others = self._index_key(signature, context.codegen())
        for cpu in portable_cpus():
            if stored := index.load((signature, (triple, cpu, ""), *others)):
                return self._impl.rebuild(context, stored)
        return None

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
