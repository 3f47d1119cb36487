"""numba's `njit` as all kernels use it: it says when it compiles, and works from a read-only install."""

import functools
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import xxhash
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

log = logging.getLogger(__name__)

Record = Any
"""An element of a structured array. Its fields are attributes inside a kernel."""
_ROOT = Path(__file__).parents[1]


class _CompileNotice(event.Listener):
    """Explains the first pause. numba sends this event only for a kernel that is not in its cache."""

    given = False
    outlook = "Later runs start at once."

    def on_start(self, compiling: event.Event) -> None:
        if not self.given and compiling.data["dispatcher"].py_func.__module__.startswith("spanwatch."):
            self.given = True
            log.warning("Compiling spanwatch for this machine, which may take a minute. %s", self.outlook)

    def on_end(self, compiling: event.Event) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)


def kernel(*, allocates: bool = False, inline: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """A cached kernel that releases the GIL.

    One that allocates nothing is compiled without reference counting, which would otherwise cost two atomic
    operations for each array at each call. An inline one is for other kernels alone, and compiles faster.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(
            nogil=True,
            error_model="numpy",
            _nrt=allocates,
            forceinline=inline,
            no_cpython_wrapper=inline,
            no_cfunc_wrapper=True,
        )(function)
        if not inline and compiled is not function:  # It is the function itself with NUMBA_DISABLE_JIT.
            try:
                compiled._cache = _Cache(function)
            except RuntimeError:  # Neither the install nor the user's cache folder can be written.
                _notice.outlook = "To do that only once, set NUMBA_CACHE_DIR to a folder that can be written."
        return compiled

    return decorate


def typed_once(kernel: Any) -> Callable[..., Any]:
    """For calls whose arguments always have the types of the first. Working those out can take a while."""
    compiled = kernel if numba.config.DISABLE_JIT else None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        compiled = compiled or kernel.compile(tuple(map(numba.typeof, arguments)))
        return compiled(*arguments)

    return call


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Loads a kernel without numba's compiler, whose imports take longer than a small job does."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        """Numba watches a kernel's own file alone. Ours call across files, so their imports count too."""
        return *super()._index_key(signature, codegen), source_digest(_ROOT, self._py_func.__module__)


@functools.cache
def source_digest(root: Path, module: str) -> str:
    """Changes with a module's source, and with that of every module of ours that it imports from."""
    source = root.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imports = re.findall(rb"^from (spanwatch\.(?:\w+\.\w+|jit|symbols|tokens)) import", source, re.MULTILINE)
    return xxhash.xxh3_64_hexdigest(
        source + "".join(source_digest(root, name.decode()) for name in imports).encode()
    )


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading `array[index]`, of a contiguous array. Any index is harmless."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view, byte, word = (
            context.make_array(array)(context, builder, arguments[0]),
            ir.IntType(8),
            ir.IntType(32),
        )
        at = context.cast(builder, arguments[1], index, types.intp)
        for size in cgutils.unpack_tuple(builder, view.shape)[1:]:
            at = builder.mul(at, size)
        address = builder.bitcast(builder.gep(view.data, [at]), byte.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [address, word(0), word(3), word(1)],
        )
        return context.get_dummy_value()

    return types.none(array, index), build
