"""LLVM IR for each elementwise op, with NumPy's answer in the edge cases."""

import math
import operator
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pijit.ir import ops
from pijit.ir.float_errors import INVALID, castable_range
from pijit.ir.types import BOOL, DTYPES, FLOAT64, INT64, DType
from pijit.native.llvm import features, registers
from pijit.native.llvm.builder import LLVMValue, vector_type
from pijit.native.math import division, flags, functions, half, reciprocals, wide_integers
from pijit.native.math.calls import from_c_library, if_unlikely, in_any_lane
from pijit.native.math.half import HALF


def _extreme(relation: str, a: LLVMValue, b: LLVMValue) -> LLVMValue:
    if a.dtype.kind == "f" and b.literal and not math.isnan(functions.literal_value(b)):
        return flags.compare("ge" if relation == "gt" else "le", b, a).select(b, a)
    keep = flags.compare(relation, a, b)
    return (keep | a.test("ne", a) if a.dtype.kind == "f" else keep).select(a, b)


def _absolute(x: LLVMValue) -> LLVMValue:
    if x.dtype.kind == "f":
        return x.intrinsic("fabs")
    return x.test("lt", 0).select(-x, x) if x.dtype.kind == "i" else x


def _shift(left: bool, a: LLVMValue, count: LLVMValue) -> LLVMValue:
    """Shift left or right. A count that is negative or too large shifts every bit out."""
    bits = 8 * a.dtype.itemsize
    in_range = count.reinterpret(f"u{a.dtype.itemsize}").test("lt", bits)
    emptied = a >> (bits - 1) if a.dtype.kind == "i" and not left else a.like(0)
    return in_range.select(a << count if left else a >> count, emptied)


def _lacks_wide_conversions(x: LLVMValue) -> bool:
    """Return whether the CPU would convert between int64 and float64 a lane at a time."""
    return x.lanes > 1 and registers.host().size == 32


def cast(x: LLVMValue, dtype: DType) -> LLVMValue:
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
        if (source, dtype) == (INT64, FLOAT64) and _lacks_wide_conversions(x):
            return wide_integers.to_float(x)
        return x.convert("sitofp" if source.kind == "i" else "uitofp", dtype)
    if (source, dtype) == (FLOAT64, INT64) and _lacks_wide_conversions(x):
        is_hard = ~x.intrinsic("fabs").test("lt", wide_integers.LARGEST_SHIFTED)
        usual = wide_integers.to_integer(x.intrinsic("trunc"))
        return if_unlikely(in_any_lane(is_hard), lambda: _float_to_integer(x, dtype), usual)
    if source.kind == "f":
        return _float_to_integer(x, dtype)
    if source == BOOL or dtype.itemsize > source.itemsize:
        return x.convert("sext" if source.kind == "i" else "zext", dtype)
    return x.convert("trunc" if dtype.itemsize < source.itemsize else "bitcast", dtype)


def _saturated(x: LLVMValue, dtype: DType) -> LLVMValue:
    """Convert as Arm's instructions do: to the nearest integer that fits, and a NaN to 0."""
    lanes = "" if x.lanes == 1 else f"v{x.lanes}"
    name = "fptoui" if dtype.kind == "u" else "fptosi"
    types = f"{lanes}i{8 * dtype.itemsize}.{lanes}f{8 * x.dtype.itemsize}"
    callee = f"{vector_type(dtype, x.lanes)} @llvm.{name}.sat.{types}"
    x.code.define(callee, f"declare {callee}({x.type})")
    return x.emit(f"call {callee}({x})", dtype)


def _float_to_integer(x: LLVMValue, dtype: DType) -> LLVMValue:
    """Convert as NumPy does on this CPU, also out of range, where C leaves it undefined."""
    wide = DTYPES["i64" if dtype.itemsize == 8 else "i32"]
    limit = 2.0 ** (8 * wide.itemsize - 1)

    def signed(value: LLVMValue) -> LLVMValue:
        fits = value.intrinsic("fabs").test("lt", limit)
        return fits.select(value, -limit).convert("fptosi", wide)

    low, high = castable_range(dtype)
    flags.raise_where(~(x.test("gt", low) & x.test("lt", high)), INVALID)
    if features.is_arm():
        return cast(_saturated(x, dtype if dtype.itemsize == wide.itemsize else wide), dtype)
    result = signed(x)
    if dtype.kind == "u" and dtype.itemsize == wide.itemsize:
        result = x.test("ge", limit).select(signed(x - limit) ^ -int(limit), result)
    return cast(result, dtype)


@cache
def _numpy_fuses(dtype: DType) -> tuple[bool, bool]:
    """Return, for each product of a ``mul_add``, whether NumPy here leaves it unrounded."""
    assert ops.MUL_ADD.evaluate is not None
    x = np.full(64, 1 + np.finfo(dtype).eps, dtype)
    exact, rounded = (x, x), (-(x * x), np.ones_like(x))
    first, second = (ops.MUL_ADD.evaluate(*each) for each in (exact + rounded, rounded + exact))
    return bool(first[0]), bool(second[0])


def _mul_add(a: LLVMValue, b: LLVMValue, c: LLVMValue, d: LLVMValue) -> LLVMValue:
    first, second = _numpy_fuses(a.dtype)
    if first or second:
        return a.intrinsic("fma", b, c * d) if first else c.intrinsic("fma", d, a * b)
    return a * b + c * d


def _method(name: str, first: str) -> Callable[..., LLVMValue]:
    return lambda x, *rest: getattr(x, name)(first, *rest)


EMITTERS: dict[str, Callable[..., LLVMValue]] = {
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
    "floordiv": division.floor_divide,
    "mod": division.remainder,
    "divisor_magic": reciprocals.magic_of,
    "divisor_bits": reciprocals.bits_of,
    "shl": partial(_shift, True),
    "shr": partial(_shift, False),
    "abs": _absolute,
    "popcount": _method("intrinsic", "ctpop"),
    "where": LLVMValue.select,
    "copy": lambda x: x,
    "mul_add": _mul_add,
    "pow": functions.power,
    **functions.FUNCTIONS,
    **flags.EMITTERS,
    **{name: partial(flags.compare, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{n: _method("intrinsic", n) for n in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
}
"""Any other op calls the C library's function of its name, lane by lane."""


def apply(name: str, *operands: LLVMValue) -> LLVMValue:
    """Emit an elementwise op. Like NumPy, it computes float16 in float32 and rounds the result."""
    emit = EMITTERS.get(name) or partial(from_c_library, name)
    if operands[-1].dtype != HALF or name in ("where", "invalid_where", "copy"):
        return emit(*operands)
    result = emit(*map(half.widened, operands))
    return result if result.dtype == BOOL else half.rounded(result)
