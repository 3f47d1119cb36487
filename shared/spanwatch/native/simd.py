"""SIMD vectors as values in kernels. numba vectorizes long loops, but not a few steps in a row.

A vector has 4, 8 or 16 lanes, and takes `+`, `-`, `*` and `/` with another vector or with a number on the
right. `load4(array, i)` reads elements `4 * i` to `4 * i + 3` of a contiguous array of any shape; the other
loads and stores count in their own widths. All is portable LLVM, with no instruction of one processor.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from spanwatch.native.memory import aligned_zeros

_INT32 = ir.IntType(32)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), 4), ir.VectorType(_INT32, 4)


class _Vector(types.Type):
    def __init__(self, number: Any, width: int) -> None:
        super().__init__(f"Vector({number}, {width})")
        self.number, self.width = number, width


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.number].get_value_type(), kind.width))


_FLOAT4, _FLOAT8 = _Vector(types.float32, 4), _Vector(types.float32, 8)


def aligned(values: np.ndarray) -> np.ndarray:
    """A copy from which no vector is loaded across two cache lines."""
    copy = aligned_zeros(values.size, values.dtype).reshape(values.shape)
    copy[:] = values
    return copy


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int) -> Any:
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, builder.sdiv(array.nitems, index.type(width)))
    vector = ir.VectorType(context.get_value_type(kind.dtype), width)
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [index])


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT32, len(order))(order))


def _broadcast(context: Any, builder: Any, kind: Any, value: Any, vector: _Vector) -> Any:
    """A vector as it is, or a number in every lane of one."""
    if isinstance(kind, _Vector):
        return value
    single = context.cast(builder, value, kind, vector.number)
    values = builder.insert_element(context.get_value_type(vector)(ir.Undefined), single, _INT32(0))
    return _shuffle(builder, values, values, [0] * vector.width)


def _access(width: int) -> tuple[Any, Any]:
    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        """The vector at `index` of a contiguous array. Four float64 are read as float32."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = builder.load(
                _pointer(context, builder, array, arguments[0], arguments[1], width), align=1
            )
            return builder.fptrunc(value, context.get_value_type(vector)) if narrowed else value

        narrowed = array.dtype == types.float64 and width == 4
        vector = _Vector(types.float32 if narrowed else array.dtype, width)
        return vector(array, types.intp), build

    @intrinsic
    def store(_: Any, array: Any, index: Any, value: Any) -> Any:
        """Write a vector, or one number in every lane, at `index` of a contiguous array."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = _broadcast(context, builder, value, arguments[2], _Vector(array.dtype, width))
            builder.store(
                values, _pointer(context, builder, array, arguments[0], arguments[1], width), align=1
            )
            return context.get_dummy_value()

        return types.none(array, types.intp, value), build

    return load, store


load4, store4 = _access(4)
load8, store8 = _access(8)
load16, store16 = _access(16)


@intrinsic
def splat8(_: Any, number: Any) -> Any:
    """One number in all eight lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, number, arguments[0], signature.return_type)

    return _Vector(number, 8)(number), build


@intrinsic
def to_float(_: Any, integers: Any) -> Any:
    """A vector of signed integers as float32."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(signature.return_type))

    return _Vector(types.float32, integers.width)(integers), build


@intrinsic
def gather_transposed(_: Any, array: Any, indexes: Any) -> Any:
    """`load4` at eight unsigned `indexes`, transposed into four vectors of eight."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, fours = context.make_array(indexes)(context, builder, arguments[1]).data, []
        for i in range(8):
            index = builder.zext(builder.load(builder.gep(numbers, [_INT32(i)])), cgutils.intp_t)
            fours.append(builder.load(_pointer(context, builder, array, arguments[0], index, 4), align=4))
        pairs = [_shuffle(builder, fours[i], fours[i + 4], list(range(8))) for i in range(4)]
        columns = []
        for weave in ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]):
            left, right = (_shuffle(builder, pairs[i], pairs[i + 1], weave) for i in (0, 2))
            for join in ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]):
                columns.append(_shuffle(builder, left, right, join))
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_FLOAT8, 4)(array, indexes), build


@intrinsic
def unchecked_slice(_: Any, array: Any, start: Any, size: Any) -> Any:
    """`array[start : start + size]` of a flat, contiguous array that is long enough. A slice would check."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        if context.enable_boundscheck:
            last = builder.sub(builder.add(*arguments[1:]), cgutils.intp_t(1))
            cgutils.do_boundscheck(context, builder, last, view.nitems)
        view.data, view.nitems = builder.gep(view.data, [arguments[1]]), arguments[2]
        view.shape = cgutils.pack_array(builder, [arguments[2]])
        return impl_ret_borrowed(context, builder, array, view._getvalue())

    return array(array, types.intp, types.intp), build


def _halves(order: list[int]) -> Any:
    @intrinsic
    def halves(_: Any, left: Any, right: Any) -> Any:
        """A half of one vector of eight, and then a half of another."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _shuffle(builder, arguments[0], arguments[1], order)

        return left(left, right), build

    return halves


first_halves, second_halves = _halves([0, 1, 2, 3, 8, 9, 10, 11]), _halves([4, 5, 6, 7, 12, 13, 14, 15])


@intrinsic
def no_unrolling(_: Any) -> Any:
    """Say that the calling kernel's loops make few turns. Unrolling them costs more than it saves."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("noinline")  # Or its loops would be unrolled in its caller.
        return context.get_dummy_value()

    return types.none(), build


def _call(builder: Any, name: str, *values: Any, fastmath: tuple[str, ...] = ()) -> Any:
    """An intrinsic of LLVM whose arguments and result have one type: float32, or a vector of floats."""
    kind = values[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else "f32"
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values, fastmath=fastmath)


def _extreme(builder: Any, left: Any, right: Any, which: str = "max") -> Any:
    """Not a comparison and a choice, which LLVM may turn into a masked store. Those are slow on AMD."""
    return _call(builder, f"{which}num", left, right, fastmath=("nnan", "nsz"))


def _comparison(which: str) -> Any:
    @intrinsic
    def compare(_: Any, left: Any, right: Any) -> Any:
        """Of vectors or numbers. One instruction, where `max` and `min` also look for NaN."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            other = _broadcast(context, builder, right, arguments[1], left) if is_vector else arguments[1]
            return _extreme(builder, arguments[0], other, which)

        is_vector = isinstance(left, _Vector)
        return (left(left, right) if is_vector else types.float32(types.float32, types.float32)), build

    return compare


maximum, minimum = _comparison("max"), _comparison("min")


@intrinsic
def where_at_least(_: Any, values: Any, bound: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `values >= bound`, and `otherwise` in the rest. These may be numbers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = values, values, chosen, chosen
        a, b, *choices = map(partial(_broadcast, context, builder), signature.args, arguments, vectors)
        return builder.select(builder.fcmp_ordered(">=", a, b), *choices)

    chosen = otherwise if isinstance(otherwise, _Vector) else values
    return chosen(values, bound, then, otherwise), build


@intrinsic
def select(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other`, with no branch: for a condition that can't be predicted."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return chosen(types.boolean, chosen, chosen), build


@intrinsic
def bits_at_least(_: Any, values: Any, bound: Any) -> Any:
    """Bit i is set if `values[i] >= bound`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered(
            ">=", arguments[0], _broadcast(context, builder, bound, arguments[1], values)
        )
        return builder.zext(builder.bitcast(flags, ir.IntType(values.width)), ir.IntType(64))

    return types.uint64(values, bound), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set. There must be one."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.uint64(types.uint64), build


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def reduce(_: Any, values: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value, half = arguments[0], values.width
            while half := half // 2:
                halves = (_shuffle(builder, value, value, [*range(at, at + half)]) for at in (0, half))
                value = combine(builder, *halves)
            return builder.extract_element(value, _INT32(0))

        return values.number(values), build

    return reduce


reduce_sum, reduce_max = _reduction(ir.IRBuilder.fadd), _reduction(_extreme)


def _multiply_add(builder: Any, left: Any, right: Any, more: Any) -> Any:
    """Asked for by name: left to fuse what it likes, LLVM rounds differently in a fresh and a cached kernel.

    It is fused only on processors that can, so the last bits of a result depend on the type of processor.
    """
    return _call(builder, "fmuladd", left, right, more)


@intrinsic
def multiply_add(_: Any, values: Any, factor: Any, more: Any) -> Any:
    """`values * factor + more`, in one instruction. The last two may be numbers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = map(partial(_broadcast, context, builder, vector=values), signature.args, arguments)
        return _multiply_add(builder, *vectors)

    return values(values, factor, more), build


def _polynomial(builder: Any, value: Any, coefficients: list[float]) -> Any:
    """Highest power first."""
    result = _FLOATS(coefficients[:1] * 4)
    for coefficient in coefficients[1:]:
        result = _multiply_add(builder, result, value, _FLOATS([coefficient] * 4))
    return result


@intrinsic
def log(_: Any, value: Any) -> Any:
    """The logarithm of four positive floats, or of one in all lanes: within 0.0002, and exact at 1.

    A float's bits, read as an integer, are nearly its logarithm; a polynomial in the mantissa mends the rest.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(_broadcast(context, builder, value, arguments[0], _FLOAT4), _INTEGERS)
        rough = builder.sitofp(builder.sub(bits, _INTEGERS([0x3F800000] * 4)), _FLOATS)
        mantissa = builder.sitofp(builder.and_(bits, _INTEGERS([0x7FFFFF] * 4)), _FLOATS)
        bend = builder.fmul(mantissa, builder.fsub(_FLOATS([2.0**23] * 4), mantissa))
        factor = _polynomial(builder, mantissa, [0.05570 * 2.0**-92, -0.16422 * 2.0**-69, 0.30373 * 2.0**-46])
        return _multiply_add(builder, bend, factor, builder.fmul(rough, _FLOATS([0.69314718 * 2.0**-23] * 4)))

    return _FLOAT4(value), build


@intrinsic
def exp(_: Any, value: Any) -> Any:
    """Of four floats between -80 and 80, to five digits.

    The nearest power of two goes straight into the bits.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        exponent = builder.fptosi(_polynomial(builder, arguments[0], [1.44269504, 127.5]), _INTEGERS)
        twos = builder.sitofp(builder.sub(exponent, _INTEGERS([127] * 4)), _FLOATS)
        rest = _multiply_add(builder, twos, _FLOATS([-0.69314718] * 4), arguments[0])
        series = _polynomial(builder, rest, [1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0])
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, _INTEGERS([23] * 4)), _FLOATS))

    return _FLOAT4(_FLOAT4), build


def _arithmetic(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """A vector with another, or with a number on the right."""

    @type_callable(operation)
    def typer(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Vector) else None

    @lower_builtin(operation, _Vector, types.Any)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        name = f"f{instruction}" if isinstance(left.number, types.Float) else instruction
        return getattr(builder, name)(arguments[0], _broadcast(context, builder, right, arguments[1], left))


_arithmetic(operator.add, "add")
_arithmetic(operator.sub, "sub")
_arithmetic(operator.mul, "mul")
_arithmetic(operator.truediv, "div")
