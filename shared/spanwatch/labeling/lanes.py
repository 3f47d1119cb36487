"""Four floats as one value, for kernels. Numba vectorizes long loops, but not four steps in a row.

A token's lane says where in its segment it stands. Counts, corrections and scores all come by lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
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


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array, group = context.make_array(kind)(context, builder, arguments[0]), arguments[1]
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, group, builder.sdiv(array.nitems, group.type(4)))
    return builder.gep(
        builder.bitcast(array.data, ir.VectorType(context.get_value_type(kind.dtype), 4).as_pointer()),
        [group],
    )


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    single = context.cast(builder, value, kind, types.float32)
    lanes = builder.insert_element(_FLOATS(ir.Undefined), single, ir.IntType(32)(0))
    return builder.shuffle_vector(lanes, lanes, _INTEGERS([0] * 4))


@intrinsic
def load(_: Any, array: Any, group: Any) -> Any:
    """A group of four from a contiguous array of float32 or float64, whatever its shape."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_pointer(context, builder, signature, arguments), align=4)
        return value if array.dtype == types.float32 else builder.fptrunc(value, _FLOATS)

    return _LANES(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, group: Any, value: Any) -> Any:
    """Write lanes, or one number four times, over a group of four in a contiguous array of float32."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _spread(context, builder, value, arguments[2])
        builder.store(lanes, _pointer(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, value), build


@intrinsic
def short_loops(_: Any) -> Any:
    """Say that the calling kernel's loops make few turns. Unrolling them costs more than it saves."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), build


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """Of two lanes or two numbers. One instruction, where `max` also looks for NaN."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    kind = _LANES if left == _LANES else types.float32
    return kind(kind, kind), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading `array[index]`. An index out of range does no harm."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view, byte, word = (
            context.make_array(array)(context, builder, arguments[0]),
            ir.IntType(8),
            ir.IntType(32),
        )
        offset = builder.mul(
            context.cast(builder, arguments[1], index, types.intp), builder.extract_value(view.strides, 0)
        )
        address = builder.gep(builder.bitcast(view.data, byte.as_pointer()), [offset])
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [address, word(0), word(3), word(1)],
        )
        return context.get_dummy_value()

    return types.none(array, index), build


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
    """Within 0.0002 of the logarithm of positive lanes or one positive number, and exact at 1.

    A float's bits, read as an integer, are nearly its logarithm; a polynomial in the mantissa mends the rest.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(_spread(context, builder, value, arguments[0]), _INTEGERS)
        rough = builder.sitofp(builder.sub(bits, _INTEGERS([0x3F800000] * 4)), _FLOATS)
        mantissa = builder.sitofp(builder.and_(bits, _INTEGERS([0x7FFFFF] * 4)), _FLOATS)
        bend = builder.fmul(mantissa, builder.fsub(_FLOATS([2.0**23] * 4), mantissa))
        factor = _FLOATS([0.05570 * 2.0**-92] * 4)
        for coefficient in (-0.16422 * 2.0**-69, 0.30373 * 2.0**-46):
            factor = builder.fadd(builder.fmul(factor, mantissa), _FLOATS([coefficient] * 4))
        return builder.fadd(
            builder.fmul(rough, _FLOATS([0.69314718 * 2.0**-23] * 4)), builder.fmul(bend, factor)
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
