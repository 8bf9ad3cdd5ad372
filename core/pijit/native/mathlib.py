"""Math functions: vector code for the commonest, and the C library lane by lane for the rest.

LLVM would turn its own vector ``exp`` into one library call for each lane.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pijit.native.builder import Code, Index, Value, element_type


class _Format(NamedTuple):
    bits: type
    mantissa: int
    bias: int
    ln2: tuple[float, float]
    """Split so that an exponent times the first part is exact."""
    exp_range: tuple[float, float]
    """Beyond this, exp is 0 or infinite."""
    exp_degree: int
    log_terms: int


_FORMATS = {
    4: _Format(np.int32, 23, 127, (0.693145751953125, 1.428606820309417e-06), (-104, 89), 7, 4),
    8: _Format(
        np.int64, 52, 1023, (0.6931471803691238, 1.9082149292705877e-10), (-746, 710), 13, 10
    ),
}


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Coefficients from the constant term up."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.intrinsic("fmuladd", x, coefficient)
    return total


def _at_most(x: Value, bound: float) -> Value:
    return x.test("gt", bound).select(bound, x)  # A NaN passes through.


def _reduce_by_ln2(x: Value) -> tuple[Value, Value]:
    """An integer n and a small r such that x = n ln 2 + r."""
    form = _FORMATS[x.dtype.itemsize]
    # Adding 1.5 * 2**mantissa rounds to an integer, and leaves it in the low bits.
    shifter = x.like(1.5 * 2.0**form.mantissa)
    shifted = x.intrinsic("fmuladd", 1 / math.log(2), shifter)
    n = shifted - shifter
    rest = n.intrinsic("fmuladd", -form.ln2[1], n.intrinsic("fmuladd", -form.ln2[0], x))
    return shifted.reinterpret(form.bits) - shifter.reinterpret(form.bits), rest


def _power_of_two(n: Value, like: Value) -> Value:
    form = _FORMATS[like.dtype.itemsize]
    return ((n + form.bias) << form.mantissa).reinterpret(like.dtype)


def _exp_series(r: Value, first_term: int) -> Value:
    degree = _FORMATS[r.dtype.itemsize].exp_degree
    return _polynomial(r, [1 / math.factorial(k) for k in range(first_term, degree + 1)])


def exp(x: Value) -> Value:
    low, high = _FORMATS[x.dtype.itemsize].exp_range
    n, r = _reduce_by_ln2(_at_most(x.test("lt", low).select(low, x), high))
    half = n >> 1  # Scaling in two steps reaches the subnormals and infinity.
    return _exp_series(r, 0) * _power_of_two(half, x) * _power_of_two(n - half, x)


def tanh(x: Value) -> Value:
    """e / (e + 2) with e = expm1(2|x|), which loses nothing near zero."""
    magnitude = _at_most(x.intrinsic("fabs"), 20)
    n, r = _reduce_by_ln2(magnitude + magnitude)
    scale = _power_of_two(n, x)
    e = (r * r).intrinsic("fmuladd", _exp_series(r, 2), r).intrinsic("fmuladd", scale, scale - 1)
    return (e / (e + 2)).intrinsic("copysign", x)


def log(x: Value) -> Value:
    """k ln 2 + log(1 + f), with 1 + f near 1 and its logarithm from the series of atanh."""
    form = _FORMATS[x.dtype.itemsize]
    subnormal = x.test("lt", float(np.finfo(x.dtype).tiny))
    bits = subnormal.select(x * 2.0**form.mantissa, x).reinterpret(form.bits)
    exponent = (bits - x.like(math.sqrt(0.5)).reinterpret(form.bits)) >> form.mantissa
    f = (bits - (exponent << form.mantissa)).reinterpret(x.dtype) - 1
    if form.bits is np.int64:
        exponent = exponent.convert("trunc", np.dtype(np.int32))  # Converts in one instruction.
    k = exponent.convert("sitofp", x.dtype) - subnormal.select(x.like(form.mantissa), 0)
    s, half_square = f / (f + 2), f * f * 0.5
    series = s * s * _polynomial(s * s, [2 / (2 * i + 3) for i in range(form.log_terms)])
    small = s.intrinsic("fmuladd", half_square + series, k * form.ln2[1])
    result = k.intrinsic("fmuladd", form.ln2[0], f - (half_square - small))
    result = x.test("eq", 0).select(-math.inf, x.test("lt", 0).select(math.nan, result))
    return x.test("lt", math.inf).select(result, x)


def from_c_library(name: str) -> Callable[..., Value]:
    def call(*operands: Value) -> Value:
        x, element = operands[0], element_type(operands[0].dtype)
        symbol = name + "f" * (x.dtype.itemsize == 4)
        signature = f"{element} @{symbol}({', '.join([element] * len(operands))})"
        x.code.define(symbol, f"declare {signature} memory(none) nounwind")
        return _for_each_lane(symbol, operands)

    return call


_INTEGER_POWER = """define internal {0} @power.{0}({0} %base, {0} %exponent) nounwind {{
entry:
  br label %test
test:
  %result = phi {0} [1, %entry], [%next, %step]
  %factor = phi {0} [%base, %entry], [%square, %step]
  %bits = phi {0} [%exponent, %entry], [%rest, %step]
  %more = icmp ne {0} %bits, 0
  br i1 %more, label %step, label %done
step:
  %odd = trunc {0} %bits to i1
  %product = mul {0} %result, %factor
  %next = select i1 %odd, {0} %product, {0} %result
  %square = mul {0} %factor, %factor
  %rest = lshr {0} %bits, 1
  br label %test
done:
  ret {0} %result
}}"""


def power(base: Value, exponent: Value) -> Value:
    if base.dtype.kind == "f":
        return from_c_library("pow")(base, exponent)
    element = element_type(base.dtype)
    base.code.define(f"power.{element}", _INTEGER_POWER.format(element))
    return _for_each_lane(f"power.{element}", [base, exponent.test("lt", 0).select(0, exponent)])


def _for_each_lane(symbol: str, operands: Sequence[Value]) -> Value:
    x = operands[0]
    callee = f"{x.type} @{symbol}" if x.lanes == 1 else f"{x.type} @lanes.{symbol}.{x.lanes}"
    if x.lanes > 1 and callee not in x.code.definitions:
        code = Code(x.code.definitions)
        parameters = [Value(code, f"%x{n}", x.dtype, x.lanes) for n in range(len(operands))]

        def one_lane(lane: Index, result: Value | None) -> Value:
            assert result is not None
            return result.with_lane(
                lane, _for_each_lane(symbol, [p.lane(lane) for p in parameters])
            )

        code.statement(f"ret {code.loop(0, x.lanes, 1, one_lane, parameters[0])}")
        code.define(callee, code.function(f"internal {callee}({', '.join(map(str, parameters))})"))
    return x.emit(f"call {callee}({', '.join(map(str, operands))})")
