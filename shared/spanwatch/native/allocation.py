"""New arrays for kernels with `allocates=True`.

numba compiles `np.empty` and `np.zeros` afresh for each dtype and each way of calling them, which came to a
seventh of the detector's compile time. These two write a few instructions into their caller instead.
"""

from typing import Any

from numba.core import cgutils, types
from numba.core.types.containers import BaseTuple, UniTuple
from numba.extending import intrinsic

_ALIGNMENT = 32  # As numba's own arrays have.


@intrinsic
def empty(_: Any, shape: Any, dtype: Any) -> Any:
    """`np.empty(shape, dtype)`. No length may be negative."""
    return _allocation(shape, dtype, is_zeroed=False)


@intrinsic
def zeros(_: Any, shape: Any, dtype: Any) -> Any:
    """`np.zeros(shape, dtype)`. No length may be negative."""
    return _allocation(shape, dtype, is_zeroed=True)


def _allocation(shape: Any, dtype: Any, is_zeroed: bool) -> Any:
    is_tuple = isinstance(shape, BaseTuple)
    dimensions = len(shape) if is_tuple else 1
    array_type = types.Array(dtype.dtype, dimensions, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item_type = context.get_data_type(array_type.dtype)
        item_size = context.get_constant(types.intp, context.get_abi_sizeof(item_type))
        lengths = cgutils.unpack_tuple(builder, arguments[0]) if is_tuple else [arguments[0]]
        size, strides = item_size, []
        for length in reversed(lengths):
            strides.append(size)
            size = builder.mul(size, length)
        memory = context.nrt.meminfo_alloc_aligned(builder, size, _ALIGNMENT)
        data = context.nrt.meminfo_data(builder, memory)
        if is_zeroed:
            cgutils.memset(builder, data, size, 0)
        array = context.make_array(array_type)(context, builder)
        items = builder.bitcast(data, item_type.as_pointer())
        context.populate_array(
            array, data=items, shape=lengths, strides=strides[::-1], itemsize=item_size, meminfo=memory
        )
        return array._getvalue()

    return array_type(UniTuple(types.intp, dimensions) if is_tuple else types.intp, dtype), build
