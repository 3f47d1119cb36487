"""numba's `njit` as all kernels use it: it says when it compiles, and works from a read-only install."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic

from spanwatch.native.compiler import Callee, Entry
from spanwatch.native.kernel_cache import KernelCache
from spanwatch.native.progress import CompileProgress

Record = Any
"""An element of a structured array. Its fields are attributes inside a kernel."""

event.register("numba:compile", CompileProgress())


def kernel(*, allocates: bool = False, inline: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """A cached kernel that releases the GIL.

    One that allocates nothing is compiled without reference counting, which would otherwise cost two atomic
    operations for each array at each call. An inline one is for other kernels alone, and compiles faster.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        options = {"nopython": True, "error_model": "numpy", "_nrt": allocates, "no_cfunc_wrapper": True}
        if inline:
            return Callee(function, forceinline=True, **options)
        entry = Entry(function, **options)
        entry._cache = KernelCache(function)
        return entry

    return decorate


def typed_once(kernel: Any) -> Callable[..., Any]:
    """Skips numba's dispatch, for a kernel whose arguments always have the types of its first call.

    That saves over a quarter of the time to label one string. Arguments of other types would be misread
    in silence, so with NUMBA_BOUNDSCHECK=1, as in the tests, every call is checked.
    """
    compiled = signature = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled, signature
        if compiled is None:
            signature = _types_of(arguments)
            compiled = kernel.compile(signature)
        elif numba.config.BOUNDSCHECK and _types_of(arguments) != signature:
            raise TypeError(f"{kernel.__name__} was compiled for {signature}, not {_types_of(arguments)}")
        return compiled(*arguments)

    return call


def _types_of(arguments: tuple[Any, ...]) -> tuple[types.Type, ...]:
    return tuple(map(numba.typeof, arguments))


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading `array[index]`, of a contiguous array. Any index is harmless."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        byte, word = ir.IntType(8), ir.IntType(32)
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
