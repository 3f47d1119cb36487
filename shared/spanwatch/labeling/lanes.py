"""Four floats as one value, for kernels. Numba vectorizes long loops, but not four steps in a row.

A token's lane says where in its segment it stands. Counts, corrections and scores all come by lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FIRST, MIDDLE, LAST, ONLY = range(4)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), 4), ir.VectorType(ir.IntType(32), 4)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS)


_LANES = _Lanes()


def _pointer(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, ir.VectorType(context.get_value_type(kind.dtype), 4).as_pointer())


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    single = context.cast(builder, value, kind, types.float32)
    lanes = builder.insert_element(_FLOATS(ir.Undefined), single, ir.IntType(32)(0))
    return builder.shuffle_vector(lanes, lanes, _INTEGERS([0] * 4))


@intrinsic
def load(_: Any, array: Any) -> Any:
    """The first four of a contiguous array of float32 or float64."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_pointer(context, builder, array, arguments[0]), align=4)
        return value if array.dtype == types.float32 else builder.fptrunc(value, _FLOATS)

    return _LANES(array), build


@intrinsic
def store(_: Any, array: Any, value: Any) -> Any:
    """Write lanes, or one number four times, over the first four of a contiguous array of float32."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _spread(context, builder, value, arguments[1])
        builder.store(lanes, _pointer(context, builder, array, arguments[0]), align=4)
        return context.get_dummy_value()

    return types.none(array, value), build


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = arguments[0]
        for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
            value = builder.fadd(value, builder.shuffle_vector(value, value, _INTEGERS(order)))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(lanes), build


@intrinsic
def log(_: Any, value: Any) -> Any:
    """Within 0.006 of the logarithm of positive lanes or one positive number, and exact at 1.

    A float's bits, read as an integer, are nearly its logarithm; a parabola in the mantissa mends the rest.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(_spread(context, builder, value, arguments[0]), _INTEGERS)
        rough = builder.sitofp(builder.sub(bits, _INTEGERS([0x3F800000] * 4)), _FLOATS)
        mantissa = builder.sitofp(builder.and_(bits, _INTEGERS([0x7FFFFF] * 4)), _FLOATS)
        parabola = builder.fmul(mantissa, builder.fsub(_FLOATS([2.0**23] * 4), mantissa))
        return builder.fadd(
            builder.fmul(rough, _FLOATS([0.69314718 * 2.0**-23] * 4)),
            builder.fmul(parabola, _FLOATS([0.2401 * 2.0**-46] * 4)),
        )

    return _LANES(value), build


def _arithmetic(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Lanes with lanes, or with a number on the right."""

    @type_callable(operation)
    def typer(_: Any) -> Any:
        return lambda left, right: _LANES if left == _LANES else None

    @lower_builtin(operation, _Lanes, types.Any)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(
            arguments[0], _spread(context, builder, signature.args[1], arguments[1])
        )


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
