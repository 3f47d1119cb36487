"""Several numbers as one value, for kernels. Numba vectorizes long loops, but not a few steps in a row.

A token's lane says where in its segment it stands. Counts, corrections and scores all come by lane, in fours.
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

FIRST, MIDDLE, LAST, ONLY = range(4)
_WORD = ir.IntType(32)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), 4), ir.VectorType(_WORD, 4)


class _Vector(types.Type):
    def __init__(self, number: Any, width: int) -> None:
        super().__init__(f"Vector({number}, {width})")
        self.number, self.width = number, width


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.number].get_value_type(), kind.width))


_LANES, _EIGHT = _Vector(types.float32, 4), _Vector(types.float32, 8)


def aligned(values: np.ndarray) -> np.ndarray:
    """A copy from which no vector is loaded across two cache lines."""
    copy = aligned_zeros(values.size, values.dtype).reshape(values.shape)
    copy[:] = values
    return copy


def _pointer(context: Any, builder: Any, kind: Any, array: Any, group: Any, width: int) -> Any:
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, group, builder.sdiv(array.nitems, group.type(width)))
    vector = ir.VectorType(context.get_value_type(kind.dtype), width)
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [group])


def _shuffle(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_WORD, len(order))(order))


def _spread(context: Any, builder: Any, kind: Any, value: Any, vector: _Vector) -> Any:
    """A vector as it is, or a number in every place of one."""
    if isinstance(kind, _Vector):
        return value
    single = context.cast(builder, value, kind, vector.number)
    values = builder.insert_element(context.get_value_type(vector)(ir.Undefined), single, _WORD(0))
    return _shuffle(builder, values, values, [0] * vector.width)


def _access(width: int) -> tuple[Any, Any]:
    @intrinsic
    def load(_: Any, array: Any, group: Any) -> Any:
        """A group from a contiguous array, whatever its shape. Lanes of float64 are read as float32."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = builder.load(
                _pointer(context, builder, array, arguments[0], arguments[1], width), align=1
            )
            return builder.fptrunc(value, context.get_value_type(vector)) if narrowed else value

        narrowed = array.dtype == types.float64 and width == 4
        vector = _Vector(types.float32 if narrowed else array.dtype, width)
        return vector(array, types.intp), build

    @intrinsic
    def store(_: Any, array: Any, group: Any, value: Any) -> Any:
        """Write a vector, or one number in every place, over a group of a contiguous array."""

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = _spread(context, builder, value, arguments[2], _Vector(array.dtype, width))
            builder.store(
                values, _pointer(context, builder, array, arguments[0], arguments[1], width), align=1
            )
            return context.get_dummy_value()

        return types.none(array, types.intp, value), build

    return load, store


(load, store), (load8, store8), (load16, store16) = map(_access, (4, 8, 16))


@intrinsic
def eight(_: Any, number: Any) -> Any:
    """One number eight times."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, number, arguments[0], signature.return_type)

    return _Vector(number, 8)(number), build


@intrinsic
def floats(_: Any, integers: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(signature.return_type))

    return _Vector(types.float32, integers.width)(integers), build


@intrinsic
def by_lane(_: Any, array: Any, groups: Any) -> Any:
    """The groups of four floats that eight unsigned numbers name, as one vector of eight for each lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers, fours = context.make_array(groups)(context, builder, arguments[1]).data, []
        for i in range(8):
            group = builder.zext(builder.load(builder.gep(numbers, [_WORD(i)])), cgutils.intp_t)
            fours.append(builder.load(_pointer(context, builder, array, arguments[0], group, 4), align=4))
        pairs = [_shuffle(builder, fours[i], fours[i + 4], list(range(8))) for i in range(4)]
        lanes = []
        for weave in ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]):
            left, right = (_shuffle(builder, pairs[i], pairs[i + 1], weave) for i in (0, 2))
            for join in ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]):
                lanes.append(_shuffle(builder, left, right, join))
        return context.make_tuple(builder, signature.return_type, lanes)

    return types.UniTuple(_EIGHT, 4)(array, groups), build


@intrinsic
def stretch(_: Any, array: Any, start: Any, size: Any) -> Any:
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
def short_loops(_: Any) -> Any:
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
            other = _spread(context, builder, right, arguments[1], left) if is_vector else arguments[1]
            return _extreme(builder, arguments[0], other, which)

        is_vector = isinstance(left, _Vector)
        return (left(left, right) if is_vector else types.float32(types.float32, types.float32)), build

    return compare


larger, smaller = _comparison("max"), _comparison("min")


@intrinsic
def where_reaching(_: Any, values: Any, bar: Any, reaching: Any, short: Any) -> Any:
    """`reaching` in the places where `values >= bar`, and `short` in the others. These may be numbers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = values, values, chosen, chosen
        a, b, *choices = map(partial(_spread, context, builder), signature.args, arguments, vectors)
        return builder.select(builder.fcmp_ordered(">=", a, b), *choices)

    chosen = short if isinstance(short, _Vector) else values
    return chosen(values, bar, reaching, short), build


@intrinsic
def either(_: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """`chosen if condition else other`, with no branch: for a condition that can't be predicted."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return chosen(types.boolean, chosen, chosen), build


@intrinsic
def bits_reaching(_: Any, values: Any, bar: Any) -> Any:
    """Bit i is set if `values[i] >= bar`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.fcmp_ordered(">=", arguments[0], _spread(context, builder, bar, arguments[1], values))
        return builder.zext(builder.bitcast(flags, ir.IntType(values.width)), ir.IntType(64))

    return types.uint64(values, bar), build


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
            return builder.extract_element(value, _WORD(0))

        return values.number(values), build

    return reduce


total, largest = _reduction(ir.IRBuilder.fadd), _reduction(_extreme)


def _multiply_add(builder: Any, left: Any, right: Any, more: Any) -> Any:
    """Asked for by name. Left to fuse what it likes, LLVM rounds one way in a fresh kernel and another in a
    cached one, and the same records then give two models."""
    return _call(builder, "fmuladd", left, right, more)


@intrinsic
def multiply_add(_: Any, values: Any, factor: Any, more: Any) -> Any:
    """`values * factor + more`, in one instruction. The last two may be numbers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        spread = map(partial(_spread, context, builder, vector=values), signature.args, arguments)
        return _multiply_add(builder, *spread)

    return values(values, factor, more), build


def _polynomial(builder: Any, value: Any, coefficients: list[float]) -> Any:
    """Highest power first."""
    result = _FLOATS(coefficients[:1] * 4)
    for coefficient in coefficients[1:]:
        result = _multiply_add(builder, result, value, _FLOATS([coefficient] * 4))
    return result


@intrinsic
def log(_: Any, value: Any) -> Any:
    """Within 0.0002 of the logarithm of positive lanes or one positive number, and exact at 1.

    A float's bits, read as an integer, are nearly its logarithm; a polynomial in the mantissa mends the rest.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(_spread(context, builder, value, arguments[0], _LANES), _INTEGERS)
        rough = builder.sitofp(builder.sub(bits, _INTEGERS([0x3F800000] * 4)), _FLOATS)
        mantissa = builder.sitofp(builder.and_(bits, _INTEGERS([0x7FFFFF] * 4)), _FLOATS)
        bend = builder.fmul(mantissa, builder.fsub(_FLOATS([2.0**23] * 4), mantissa))
        factor = _polynomial(builder, mantissa, [0.05570 * 2.0**-92, -0.16422 * 2.0**-69, 0.30373 * 2.0**-46])
        return _multiply_add(builder, bend, factor, builder.fmul(rough, _FLOATS([0.69314718 * 2.0**-23] * 4)))

    return _LANES(value), build


@intrinsic
def exp(_: Any, value: Any) -> Any:
    """Of lanes between -80 and 80, to five digits. The nearest power of two goes straight into the bits."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        exponent = builder.fptosi(_polynomial(builder, arguments[0], [1.44269504, 127.5]), _INTEGERS)
        twos = builder.sitofp(builder.sub(exponent, _INTEGERS([127] * 4)), _FLOATS)
        rest = _multiply_add(builder, twos, _FLOATS([-0.69314718] * 4), arguments[0])
        series = _polynomial(builder, rest, [1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0])
        return builder.fmul(series, builder.bitcast(builder.shl(exponent, _INTEGERS([23] * 4)), _FLOATS))

    return _LANES(_LANES), build


def _arithmetic(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """A vector with another, or with a number on the right."""

    @type_callable(operation)
    def typer(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, _Vector) else None

    @lower_builtin(operation, _Vector, types.Any)
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        name = f"f{instruction}" if isinstance(left.number, types.Float) else instruction
        return getattr(builder, name)(arguments[0], _spread(context, builder, right, arguments[1], left))


_arithmetic(operator.add, "add")
_arithmetic(operator.sub, "sub")
_arithmetic(operator.mul, "mul")
_arithmetic(operator.truediv, "div")
