"""A vector of 16 float32 for Numba, with `+ - * /`. LLVM lowers it to whatever the processor has."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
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


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _IR_VECTOR.as_pointer()), [index])


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array.reshape(-1, LANES)[index]` of a contiguous float32 array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_IR_VECTOR)

    return (_VECTOR(array, index), generate) if _holds_vectors(array) else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array.reshape(-1, LANES)[index] = value`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.void(array, index, _VECTOR), generate) if _holds_vectors(array) else None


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
