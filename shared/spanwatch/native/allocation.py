"""One-dimensional arrays for kernels with `allocates=True`.

numba compiles `np.empty` and `np.zeros` afresh for each dtype and each way of calling them, which came to a
seventh of the detector's compile time. These two write a few instructions into their caller instead.
"""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

_ALIGNMENT = 32  # As numba's own arrays have.


@intrinsic
def empty(_: Any, length: Any, dtype: Any) -> Any:
    """`np.empty(length, dtype)`. The length must not be negative."""
    return _allocation(length, dtype, is_zeroed=False)


@intrinsic
def zeros(_: Any, length: Any, dtype: Any) -> Any:
    """`np.zeros(length, dtype)`. The length must not be negative."""
    return _allocation(length, dtype, is_zeroed=True)


def _allocation(length: Any, dtype: Any, is_zeroed: bool) -> Any:
    array_type = types.Array(dtype.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item_type = context.get_data_type(array_type.dtype)
        item_size = context.get_constant(types.intp, context.get_abi_sizeof(item_type))
        size = builder.mul(arguments[0], item_size)
        memory = context.nrt.meminfo_alloc_aligned(builder, size, _ALIGNMENT)
        data = context.nrt.meminfo_data(builder, memory)
        if is_zeroed:
            cgutils.memset(builder, data, size, 0)
        array = context.make_array(array_type)(context, builder)
        items = builder.bitcast(data, item_type.as_pointer())
        context.populate_array(
            array, data=items, shape=[arguments[0]], strides=[item_size], itemsize=item_size, meminfo=memory
        )
        return array._getvalue()

    return array_type(types.intp, dtype), build
