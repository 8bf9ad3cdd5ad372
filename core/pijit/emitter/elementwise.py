"""Ufuncs and operators, with NumPy 2's dtype rules."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from pijit.emitter.core import Emitter, LateScalar, Tensor, Unsupported
from pijit.emitter.registry import FUNCTIONS, implements
from pijit.ir import ops
from pijit.ir.types import BOOL, FLOAT64, DType, is_supported

OPERATORS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.matmul: np.matmul,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
}


def _call(emitter: Emitter, name: str, *operands: Any) -> Tensor:
    """A primitive on operands of one dtype. A Python number takes that dtype."""
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Tensor))
    return emitter.emit(ops.OPS[name], *(emitter.tensor(operand, dtype) for operand in operands))


def _same(emitter: Emitter, x: Tensor) -> Tensor:
    return emitter.emit(ops.COPY, x)


def _truth(emitter: Emitter, name: str, *operands: Tensor) -> Tensor:
    return _call(emitter, name, *(emitter.cast(operand, BOOL) for operand in operands))


def _sign(emitter: Emitter, x: Tensor) -> Tensor:
    above, below = (emitter.cast(_call(emitter, test, x, 0), x.dtype) for test in ("gt", "lt"))
    sign = _call(emitter, "sub", above, below)
    return emitter.emit(ops.WHERE, _call(emitter, "ne", x, x), x, sign)


def _is_finite(emitter: Emitter, x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        return _call(emitter, "eq", x, x)
    return _call(emitter, "lt", _call(emitter, "abs", x), math.inf)


def _is_infinite(emitter: Emitter, x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        return _call(emitter, "ne", x, x)
    return _call(emitter, "eq", _call(emitter, "abs", x), math.inf)


def _scale(numerator: float, denominator: float) -> Callable[[Emitter, Tensor], Tensor]:
    def scale(emitter: Emitter, x: Tensor) -> Tensor:
        return _call(emitter, "mul", x, x.dtype.type(numerator) / x.dtype.type(denominator))

    return scale


def _rounding(name: str) -> Callable[[Emitter, Tensor], Tensor]:
    return lambda emitter, x: _call(emitter, name, x) if x.dtype.kind == "f" else _same(emitter, x)


# Each takes operands that are already in the dtypes of NumPy's loop.
_DECOMPOSED: dict[np.ufunc, Callable[..., Tensor]] = {
    np.positive: _same,
    np.square: lambda emitter, x: _call(emitter, "mul", x, x),
    np.reciprocal: lambda emitter, x: _call(emitter, "div", 1, x),
    np.fabs: lambda emitter, x: _call(emitter, "abs", x),
    np.sign: _sign,
    np.isnan: lambda emitter, x: _call(emitter, "ne", x, x),
    np.isfinite: _is_finite,
    np.isinf: _is_infinite,
    np.logical_and: lambda emitter, x, y: _truth(emitter, "and", x, y),
    np.logical_or: lambda emitter, x, y: _truth(emitter, "or", x, y),
    np.logical_xor: lambda emitter, x, y: _truth(emitter, "xor", x, y),
    np.logical_not: lambda emitter, x: _truth(emitter, "not", x),
    np.radians: _scale(math.pi, 180),
    np.deg2rad: _scale(math.pi, 180),
    np.degrees: _scale(180, math.pi),
    np.rad2deg: _scale(180, math.pi),
    np.floor: _rounding("floor"),
    np.ceil: _rounding("ceil"),
    np.trunc: _rounding("trunc"),
    np.matmul: lambda emitter, x, y: emitter.emit(ops.MATMUL, x, y),
}


def weak_type(operand: Any) -> type | None:
    """``int`` or ``float`` for a Python number, which adapts to the other operands' dtype."""
    kind = operand.type if type(operand) is LateScalar else type(operand)
    return kind if kind is float or kind is int else None


def _strengthen(emitter: Emitter, operands: tuple[Any, ...]) -> list[Any]:
    return [item if weak_type(item) else emitter.tensor(item) for item in operands]


@lru_cache(1024, typed=True)
def _loop_dtypes(ufunc: np.ufunc, *signature: Any) -> tuple[DType, ...]:
    """The dtypes to which NumPy casts the operands."""
    try:
        dtypes = ufunc.resolve_dtypes(signature)
    except TypeError as error:
        raise Unsupported(str(error), invalid=True) from None
    if not all(map(is_supported, dtypes)):
        raise Unsupported(f"{ufunc.__name__} works in {dtypes[0]} here, which graphs do not hold")
    return dtypes[:-1]


def apply_ufunc(emitter: Emitter, ufunc: np.ufunc, *inputs: Any, out: Any = None) -> Tensor:
    operands = _strengthen(emitter, inputs)
    if all(map(weak_type, operands)):
        operands = [emitter.tensor(operand) for operand in operands]
    if out is not None and not isinstance(out, Tensor):
        raise Unsupported("out must be an array")
    signature = tuple(weak_type(operand) or operand.dtype for operand in operands)
    loop = _loop_dtypes(ufunc, *signature, out and out.dtype)
    if ufunc is np.power:
        result = _power(emitter, emitter.tensor(operands[0], loop[0]), inputs[1], operands[1])
    else:
        tensors = [emitter.tensor(*pair) for pair in zip(operands, loop, strict=True)]
        decompose = _DECOMPOSED.get(ufunc)
        result = (
            decompose(emitter, *tensors) if decompose else emitter.emit(ops.UFUNCS[ufunc], *tensors)
        )
    if out is None:
        return result
    if result.ndim > out.ndim or (ufunc is np.matmul and result.shape != out.shape):
        raise Unsupported("the result does not fit out")
    emitter.write(out, result)
    return out


def _power(emitter: Emitter, base: Tensor, given: Any, exponent: Any) -> Tensor:
    """NumPy's loop turns a few scalar exponents into exact operations, and so must we."""
    constant = type(given) in (bool, int, float) or isinstance(given, np.generic)
    exponent = emitter.tensor(exponent, base.dtype)
    if base.dtype.kind != "f":
        if not constant or given < 0:
            raise Unsupported("an integer power needs a constant exponent that is not negative")
        return _integer_power(emitter, base, int(given))
    exact: dict[float, Callable[[], Tensor]] = {
        2: lambda: _call(emitter, "mul", base, base),
        0.5: lambda: _call(emitter, "sqrt", base),
        -1: lambda: _call(emitter, "div", 1, base),
    }
    if constant and given in exact:
        return exact[given]()
    result = _call(emitter, "pow", base, exponent)
    if not constant and not any(exponent.type.strides):
        # Of the exact forms, only the square root differs from pow by more than rounding.
        result = emitter.emit(ops.WHERE, _call(emitter, "eq", exponent, 0.5), exact[0.5](), result)
    return result


def _integer_power(emitter: Emitter, base: Tensor, exponent: int) -> Tensor:
    if exponent == 0:
        return emitter.cast(_call(emitter, "eq", base, base), base.dtype)
    result = _same(emitter, base)
    for bit in bin(exponent)[3:]:
        result = _call(emitter, "mul", result, result)
        if bit == "1":
            result = _call(emitter, "mul", result, base)
    return result


def apply_operator(emitter: Emitter, function: Any, operands: list[Any], in_place: bool) -> Tensor:
    """A Python operator with at least one tensor among its operands."""
    has_array = any(isinstance(item, Tensor) and not item.type.scalar for item in operands)
    left, right = operands[0], operands[-1]
    in_place = in_place and isinstance(left, Tensor) and not left.type.scalar
    if not has_array and any(type(item) in (list, tuple, range) for item in operands):
        raise Unsupported("a NumPy scalar may repeat a sequence instead of multiplying it")
    ufunc = OPERATORS[function]
    if ufunc is np.power and not has_array:
        base, exponent = promote(emitter, left, right)
        if base.dtype.kind == "f":
            return _call(emitter, "pow", base, exponent)  # Scalars take no shortcuts.
    if ufunc is np.power and isinstance(left, Tensor) and left.dtype == BOOL:
        raise Unsupported("the dtype of a power of bools depends on the exponent")
    return apply_ufunc(emitter, ufunc, *operands, out=left if in_place else None)


def promote(emitter: Emitter, *inputs: Any) -> list[Tensor]:
    """The operands in their common dtype."""
    operands = _strengthen(emitter, inputs)
    dtype: DType = np.result_type(*(w(0) if (w := weak_type(x)) else x.dtype for x in operands))
    return [emitter.tensor(operand, dtype) for operand in operands]


def _ufunc_lowering(ufunc: np.ufunc) -> Callable[..., Tensor]:
    def lower(emitter: Emitter, /, *operands: Any, out: Any = None) -> Tensor:
        if len(operands) == ufunc.nin + 1 and out is None:
            operands, out = operands[:-1], operands[-1]
        if len(operands) != ufunc.nin:
            raise Unsupported(f"{ufunc.__name__} takes {ufunc.nin} operands")
        return apply_ufunc(emitter, ufunc, *operands, out=out)

    return lower


FUNCTIONS.update({ufunc: _ufunc_lowering(ufunc) for ufunc in [*ops.UFUNCS, *_DECOMPOSED]})


@implements(np.where)
def where(emitter: Emitter, condition: Any, x: Any, y: Any, /) -> Tensor:
    test = emitter.cast(emitter.tensor(condition), BOOL)
    return emitter.emit(ops.WHERE, test, *promote(emitter, x, y), scalar=False)


@implements(np.clip, method="clip")
def clip(emitter: Emitter, a: Any, low: Any, high: Any, /) -> Tensor:
    x = emitter.tensor(a)
    if low is None and high is None:
        raise Unsupported("clip has no bound")
    if low is None or high is None:
        ufunc = np.minimum if low is None else np.maximum
        return apply_ufunc(emitter, ufunc, x, high if low is None else low)
    x, low, high = promote(emitter, x, low, high)
    # A value that equals its bound keeps its own sign of zero, unless the bounds are arrays.
    if low.type.size == high.type.size == 1:
        return _call(emitter, "minimum", high, _call(emitter, "maximum", low, x))
    return _call(emitter, "minimum", _call(emitter, "maximum", x, low), high)


@implements(np.dot, method="dot")
def dot(emitter: Emitter, a: Any, b: Any, /) -> Tensor:
    left, right = emitter.tensor(a), emitter.tensor(b)
    if not {left.ndim, right.ndim} <= {1, 2}:
        raise Unsupported("dot is compiled for vectors and matrices")
    return apply_ufunc(emitter, np.matmul, left, right)


def float_dtype(dtype: DType) -> DType:
    """The dtype in which NumPy averages values of ``dtype``."""
    return dtype if dtype.kind == "f" else FLOAT64
