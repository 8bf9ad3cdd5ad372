"""LLVM IR for each elementwise op, with NumPy's answer in the edge cases."""

import operator
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pijit.ir import ops
from pijit.ir.types import BOOL, DTYPES, DType
from pijit.native import half, mathlib
from pijit.native.builder import Value
from pijit.native.half import HALF


def _extreme(relation: str, a: Value, b: Value) -> Value:
    keep = a.test(relation, b)
    return (keep | a.test("ne", a) if a.dtype.kind == "f" else keep).select(a, b)


def _absolute(x: Value) -> Value:
    if x.dtype.kind == "f":
        return x.intrinsic("fabs")
    return x.test("lt", 0).select(-x, x) if x.dtype.kind == "i" else x


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Division by zero gives 0, and the lowest value over -1 wraps. Both would trap."""
    by_zero = b.test("eq", 0)
    if a.dtype.kind == "u":
        safe = by_zero.select(1, b)
        return by_zero.select(0, a.binary("udiv", safe)), a.binary("urem", safe)
    by_minus_one = b.test("eq", -1)
    safe = (by_zero | by_minus_one).select(1, b)
    quotient, rest = a.binary("sdiv", safe), a.binary("srem", safe)
    rounded_up = rest.test("ne", 0) & (rest ^ safe).test("lt", 0)
    quotient = by_minus_one.select(-a, rounded_up.select(quotient - 1, quotient))
    return by_zero.select(0, quotient), rounded_up.select(rest + safe, rest)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    rest = mathlib.from_c_library("fmod")(a, b)
    exact = (a - rest) / b
    wrong_sign = rest.test("ne", 0) & (b.test("lt", 0) ^ rest.test("lt", 0))
    exact = wrong_sign.select(exact - 1, exact)
    floor = exact.intrinsic("floor")
    quotient = (exact - floor).test("gt", 0.5).select(floor + 1, floor)
    quotient = exact.test("eq", 0).select(a.like(0).intrinsic("copysign", a / b), quotient)
    adjusted = wrong_sign.select(rest + b, rest)
    remainder = rest.test("eq", 0).select(a.like(0).intrinsic("copysign", b), adjusted)
    return b.test("eq", 0).select(a / b, quotient), remainder


def _divmod(part: int, a: Value, b: Value) -> Value:
    return (_float_divmod if a.dtype.kind == "f" else _integer_divmod)(a, b)[part]


def _shift(left: bool, a: Value, count: Value) -> Value:
    """A count that is negative or too large shifts every bit out."""
    bits = 8 * a.dtype.itemsize
    in_range = count.reinterpret(f"u{a.dtype.itemsize}").test("lt", bits)
    emptied = a >> (bits - 1) if a.dtype.kind == "i" and not left else a.like(0)
    return in_range.select(a << count if left else a >> count, emptied)


def cast(x: Value, dtype: DType) -> Value:
    source = x.dtype
    if source == dtype:
        return x
    if source == HALF:
        return cast(half.widened(x), dtype)
    if dtype == HALF:
        return half.rounded(x if source.kind == "f" else cast(x, DTYPES["f32"]))
    if dtype == BOOL:
        return x.test("ne", 0)
    if dtype.kind == "f":
        if source.kind == "f":
            return x.convert("fpext" if dtype.itemsize > source.itemsize else "fptrunc", dtype)
        return x.convert("sitofp" if source.kind == "i" else "uitofp", dtype)
    if source.kind == "f":
        return _float_to_integer(x, dtype)
    if source == BOOL or dtype.itemsize > source.itemsize:
        return x.convert("sext" if source.kind == "i" else "zext", dtype)
    return x.convert("trunc" if dtype.itemsize < source.itemsize else "bitcast", dtype)


def _float_to_integer(x: Value, dtype: DType) -> Value:
    """C leaves values out of range undefined. These are the answers of NumPy on x86-64."""
    wide = DTYPES["i64" if dtype.itemsize == 8 else "i32"]
    limit = 2.0 ** (8 * wide.itemsize - 1)

    def signed(value: Value) -> Value:
        fits = value.test("ge", -limit) & value.test("lt", limit)
        return fits.select(value.convert("fptosi", wide), -int(limit))

    result = signed(x)
    if dtype.kind == "u" and dtype.itemsize == wide.itemsize:
        result = x.test("ge", limit).select(signed(x - limit) ^ -int(limit), result)
    return cast(result, dtype)


@cache
def _numpy_fuses(dtype: DType) -> tuple[bool, bool]:
    """For each product of a ``mul_add``, whether NumPy on this CPU leaves it unrounded."""
    assert ops.MUL_ADD.evaluate is not None
    x = np.full(64, 1 + np.finfo(dtype).eps, dtype)
    exact, rounded = (x, x), (-(x * x), np.ones_like(x))
    first, second = (ops.MUL_ADD.evaluate(*each) for each in (exact + rounded, rounded + exact))
    return bool(first[0]), bool(second[0])


def _mul_add(a: Value, b: Value, c: Value, d: Value) -> Value:
    first, second = _numpy_fuses(a.dtype)
    if first or second:
        return a.intrinsic("fma", b, c * d) if first else c.intrinsic("fma", d, a * b)
    return a * b + c * d


def _method(name: str, first: str) -> Callable[..., Value]:
    return lambda x, *rest: getattr(x, name)(first, *rest)


_C_NAMES = {
    **{name: name for name in ("exp2", "expm1", "log2", "log10", "log1p", "hypot")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "fmod", "cbrt")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}

EMITTERS: dict[str, Callable[..., Value]] = {
    "add": lambda a, b: a | b if a.dtype == BOOL else a + b,
    "mul": lambda a, b: a & b if a.dtype == BOOL else a * b,
    "sub": operator.sub,
    "div": operator.truediv,
    "neg": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "maximum": partial(_extreme, "gt"),
    "minimum": partial(_extreme, "lt"),
    "floordiv": partial(_divmod, 0),
    "mod": partial(_divmod, 1),
    "shl": partial(_shift, True),
    "shr": partial(_shift, False),
    "abs": _absolute,
    "where": Value.select,
    "copy": lambda x: x,
    "mul_add": _mul_add,
    "pow": mathlib.power,
    "exp": mathlib.exp,
    "log": mathlib.log,
    "tanh": mathlib.tanh,
    **{name: _method("test", name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{n: _method("intrinsic", n) for n in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **{name: mathlib.from_c_library(c_name) for name, c_name in _C_NAMES.items()},
}


def apply(name: str, *operands: Value) -> Value:
    """NumPy computes in float32 for float16, and rounds each result."""
    if operands[-1].dtype != HALF or name in ("where", "copy"):
        return EMITTERS[name](*operands)
    result = EMITTERS[name](*map(half.widened, operands))
    return result if result.dtype == BOOL else half.rounded(result)
