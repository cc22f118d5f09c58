"""A vector of 16 float32 for Numba, with `+ - * /`. LLVM lowers it to whatever the processor has."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANES = 16
_BYTES = 4 * LANES
_IR_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_IR_ZERO = ir.Constant(_IR_VECTOR, None)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _IR_VECTOR)


def vectors(*shape: int) -> NDArray[np.float32]:
    """Zeros of shape `[*shape, LANES]`, aligned so that no vector straddles a cache line."""
    size = math.prod(shape) * LANES
    padded = np.zeros(size + LANES, np.float32)
    start = -padded.ctypes.data % _BYTES // 4
    return padded[start : start + size].reshape(*shape, LANES)


def _holds_vectors(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, arguments: Any, step: int = LANES) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    steps = builder.bitcast(data, ir.ArrayType(ir.FloatType(), step).as_pointer())
    return builder.bitcast(builder.gep(steps, [index]), _IR_VECTOR.as_pointer())


def _accessors(step: int) -> tuple[Any, Any]:
    @intrinsic
    def read(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, signature, arguments, step), align=4, typ=_IR_VECTOR)

        return (_VECTOR(array, index), generate) if _holds_vectors(array) else None

    @intrinsic
    def write(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            builder.store(arguments[2], _address(context, builder, signature, arguments, step), align=4)

        return (types.void(array, index, _VECTOR), generate) if _holds_vectors(array) else None

    return read, write


#: `load(array, index)` and `store(array, index, value)` reach `array.reshape(-1, LANES)[index]`, unchecked.
#: The array is contiguous float32.
load, store = _accessors(LANES)
#: The same for `array.ravel()[index : index + LANES]`.
load_from, store_from = _accessors(1)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = context.cast(builder, arguments[0], signature.args[0], types.float32)
        first = builder.insert_element(_IR_ZERO, number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, _IR_ZERO, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))

    return _VECTOR(value), generate


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        return _VECTOR(_VECTOR, _VECTOR), lambda context, builder, signature, arguments: build(builder, *arguments)

    return operation


#: `above(a, floor)` is a where it exceeds the floor, else 0.
above = _lanewise(lambda builder, a, floor: builder.select(builder.fcmp_ordered(">", a, floor), a, _IR_ZERO))
#: `quotient(a, b)` is a / b where b is positive, else 0.
quotient = _lanewise(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, _IR_ZERO), builder.fdiv(a, b), _IR_ZERO)
)


@intrinsic
def where(_: Any, test: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `test` is positive, and `other` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", arguments[0], _IR_ZERO), *arguments[1:])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), generate


def _define(instruction: str, *symbols: Any) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))

    def implement(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return operation(a, b)

        return apply if a == b == _VECTOR else None

    for symbol in symbols:
        overload(symbol)(implement)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)


def _broadcast(symbol: Any) -> None:
    def implement(a: Any, b: Any) -> Any:
        def number_last(a: Any, b: Any) -> Any:
            return symbol(a, splat(b))

        def number_first(a: Any, b: Any) -> Any:
            return symbol(splat(a), b)

        if a == _VECTOR and isinstance(b, types.Number):
            return number_last
        return number_first if b == _VECTOR and isinstance(a, types.Number) else None

    overload(symbol)(implement)


# A number on either side stands for itself in every lane, so one formula serves numbers and vectors.
for _symbol in (operator.add, operator.sub, operator.mul, operator.truediv):
    _broadcast(_symbol)

_IR_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _constant(value: float) -> Any:
    return ir.Constant(_IR_VECTOR, [float(value)] * LANES)


@intrinsic
def root(_: Any, value: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{LANES}f32", _IR_VECTOR, arguments[0])

    return _VECTOR(_VECTOR), generate


@intrinsic
def decay(_: Any, depth: Any) -> Any:
    """`exp(-depth)` within 4e-6 of itself, for depths of zero or more. It stops at 2^-64, clear of slow subnormals."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power = builder.fmul(arguments[0], _constant(-1 / math.log(2)))
        power = builder.select(builder.fcmp_ordered(">", power, _constant(-64)), power, _constant(-64))
        whole = builder.fptosi(builder.fsub(power, _constant(0.5)), _IR_INTEGERS)
        rest = builder.fsub(power, builder.sitofp(whole, _IR_VECTOR))
        series = _constant(math.log(2) ** 6 / math.factorial(6))
        for order in reversed(range(6)):
            term = _constant(math.log(2) ** order / math.factorial(order))
            series = builder.fadd(builder.fmul(series, rest, flags=("contract",)), term, flags=("contract",))
        exponent = builder.shl(whole, ir.Constant(_IR_INTEGERS, [23] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(series, _IR_INTEGERS), exponent), _IR_VECTOR)

    return _VECTOR(_VECTOR), generate


def _shuffle(builder: Any, left: Any, right: Any, picks: Iterable[int]) -> Any:
    order = list(picks)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


@intrinsic
def lookup(_: Any, table: Any, start: Any, positions: Any) -> Any:
    """The four columns of `table.reshape(-1, 4)[start + int(positions)]`, as four vectors; unchecked.

    Fetching whole rows and transposing them costs about as much as gathering one column.
    """
    result = types.UniTuple(_VECTOR, 4)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = ir.VectorType(ir.FloatType(), 4)
        first = builder.bitcast(_address(context, builder, signature, arguments, 4), cgutils.voidptr_t)
        offsets = builder.shl(builder.fptosi(arguments[2], _IR_INTEGERS), ir.Constant(_IR_INTEGERS, [4] * LANES))
        pairs = builder.bitcast(offsets, ir.VectorType(ir.IntType(64), LANES // 2))
        rows = []
        for pair in (builder.extract_element(pairs, ir.IntType(32)(index)) for index in range(LANES // 2)):
            for offset in (builder.and_(pair, pair.type(2**32 - 1)), builder.lshr(pair, pair.type(32))):
                address = builder.bitcast(builder.gep(first, [offset]), row.as_pointer())
                rows.append(builder.load(address, align=4, typ=row))

        def joined(parts: list[Any]) -> Any:
            halves = [_shuffle(builder, parts[k], parts[k + 1], range(8)) for k in (0, 2)]
            return _shuffle(builder, halves[0], halves[1], range(LANES))

        def within_fours(left: Any, right: Any, picks: tuple[int, ...]) -> Any:
            return _shuffle(builder, left, right, (four + pick for four in range(0, LANES, 4) for pick in picks))

        a, b, c, d = (joined(rows[k::4]) for k in range(4))
        columns = [
            within_fours(within_fours(a, b, half), within_fours(c, d, half), column)
            for half in ((0, 16, 1, 17), (2, 18, 3, 19))
            for column in ((0, 1, 16, 17), (2, 3, 18, 19))
        ]
        return context.make_tuple(builder, result, columns)

    return (result(table, start, _VECTOR), generate) if _holds_vectors(table) else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching what `load(array, index)` will read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments), cgutils.voidptr_t)
        for_reading, into_every_cache, as_data = map(ir.IntType(32), (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_every_cache, as_data)

    return (types.void(array, index), generate) if _holds_vectors(array) else None
