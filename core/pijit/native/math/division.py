"""Floored quotients and remainders, with NumPy's answers in the edge cases."""

import numpy as np

from pijit.ir.float_errors import DIVIDE, OVERFLOW
from pijit.ir.types import FLOAT64
from pijit.native.llvm.builder import LLVMValue
from pijit.native.math import flags, functions, reciprocals
from pijit.native.math.calls import if_unlikely, in_any_lane, shared
from pijit.native.math.wide_integers import SHIFTER, to_integer

_Result = tuple[LLVMValue, LLVMValue]


def _by_constant(a: LLVMValue, divisor: int) -> _Result:
    """Divide by a positive constant, which LLVM turns into a multiplication."""
    if divisor.bit_count() == 1:
        return a >> divisor.bit_length() - 1, a & divisor - 1
    if a.dtype.kind == "u":
        quotient = a.binary("udiv", divisor)
    else:  # Inverting the bits of a negative number, before and after, rounds down.
        sign = a >> 8 * a.dtype.itemsize - 1
        quotient = (a ^ sign).binary("udiv", divisor) ^ sign
    return quotient, a - quotient * divisor


def _by_instruction(a: LLVMValue, b: LLVMValue) -> _Result:
    """Divide scalars without trapping: by zero gives 0, and the lowest value by -1 wraps."""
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


def _floored(a: LLVMValue, b: LLVMValue) -> LLVMValue:
    """Floor-divide whole floats with a bit to spare, which never round past an integer."""
    return b.test("eq", 0).select(0, (a / b).intrinsic("floor"))


def _narrow_quotient(a: LLVMValue, b: LLVMValue) -> LLVMValue:
    size, opcode = a.dtype.itemsize, "sitofp" if a.dtype.kind == "i" else "uitofp"
    floats = (each.convert(opcode, np.dtype("f8" if size == 4 else "f4")) for each in (a, b))
    quotient = _floored(*floats)
    whole = to_integer(quotient) if size == 4 else quotient.convert("fptosi", np.dtype("i4"))
    return whole.convert("trunc", a.dtype)


def _long_division(a: LLVMValue, b: LLVMValue) -> LLVMValue:
    """Divide unsigned numbers, in two digits of 32 bits that floats guess a little too low."""
    divisor = b.convert("uitofp", FLOAT64)
    inverse, quotient = divisor.like(1 - 2.0**-50) / divisor, a.like(0)
    for shift in (32, 0):
        guess = (a.convert("uitofp", FLOAT64) * (inverse * 2.0**-shift)).intrinsic("floor")
        digit = to_integer(guess).reinterpret(a.dtype) << shift
        quotient, a = quotient + digit, a - digit * b
    return a.test("ge", b).select(quotient + 1, quotient)


def _large_quotient(a: LLVMValue, b: LLVMValue) -> LLVMValue:
    if a.dtype.kind == "u":
        return b.test("eq", 0).select(0, _long_division(a, b))
    # Below zero, the floor is the complement of the quotient of |a| - 1.
    is_negative = (a ^ b).test("lt", 0) & a.test("ne", 0)
    top, bottom = (each.test("lt", 0).select(-each, each).reinterpret("u8") for each in (a, b))
    size = _long_division(is_negative.select(top - 1, top), bottom).reinterpret(a.dtype)
    return b.test("eq", 0).select(0, is_negative.select(~size, size))


def _wide_quotient(a: LLVMValue, b: LLVMValue) -> LLVMValue:
    shifter = a.code.constant(SHIFTER, FLOAT64, a.lanes).reinterpret(a.dtype)
    floats = ((each + shifter).reinterpret(FLOAT64) - SHIFTER for each in (a, b))
    quotient = to_integer(_floored(*floats)).reinterpret(a.dtype)
    lowest = 1 << 50 if a.dtype.kind == "i" else 0
    is_large = (((a + lowest) | (b + lowest)).reinterpret("u8") >> 51).test("ne", 0)
    return if_unlikely(in_any_lane(is_large), lambda: _large_quotient(a, b), quotient)


def _of_integers(a: LLVMValue, b: LLVMValue, *prepared: LLVMValue) -> _Result:
    """Return quotient and remainder. No CPU divides integer vectors, so those use floats.

    They multiply instead if they have a divisor's magic number and bits, as ``prepared``.
    """
    divisor = int(b.literal or 0)
    has_wide_lanes = a.lanes > 1 and a.dtype.itemsize == 8 and divisor.bit_count() > 1
    if divisor > 0 and not (prepared and has_wide_lanes):
        return _by_constant(a, divisor)
    if not divisor:
        flags.raise_where((b.lane(0) if prepared else b).test("eq", 0), DIVIDE)
    if prepared and a.lanes > 1:
        quotient = reciprocals.quotient(a, *(x.lane(0) for x in (b, *prepared)))
        kept = b.lane(0).test("ne", 0).convert("sext", a.dtype).widen(a.lanes)
        return quotient & kept, a - quotient * b & kept
    if a.lanes == 1:
        return _by_instruction(a, b)
    is_wide = a.dtype.itemsize == 8
    quotient = shared("quotient", _wide_quotient, a, b) if is_wide else _narrow_quotient(a, b)
    return quotient, b.test("eq", 0).select(0, a - quotient * b)


def _of_floats(a: LLVMValue, b: LLVMValue) -> _Result:
    rest = functions.FUNCTIONS["fmod"](a, b)
    exact = (a - rest) / b
    wrong_sign = rest.test("ne", 0) & (b.test("lt", 0) ^ rest.test("lt", 0))
    exact = wrong_sign.select(exact - 1, exact)
    floor = exact.intrinsic("floor")
    quotient = (exact - floor).test("gt", 0.5).select(floor + 1, floor)
    plain = flags.opaque(a / b)
    quotient = exact.test("eq", 0).select(a.like(0).intrinsic("copysign", plain), quotient)
    adjusted = wrong_sign.select(rest + b, rest)
    remainder = rest.test("eq", 0).select(a.like(0).intrinsic("copysign", b), adjusted)
    return b.test("eq", 0).select(plain, quotient), remainder


def _divmod(a: LLVMValue, b: LLVMValue, *prepared: LLVMValue) -> _Result:
    return _of_floats(a, b) if a.dtype.kind == "f" else _of_integers(a, b, *prepared)


def floor_divide(a: LLVMValue, b: LLVMValue, *prepared: LLVMValue) -> LLVMValue:
    def flag_overflow() -> None:
        flags.raise_where(a.test("eq", np.iinfo(a.dtype).min) & b.test("eq", -1), OVERFLOW)

    if a.dtype.kind == "i" and int(b.literal or -1) == -1:
        if prepared:
            a.code.when(b.lane(0).test("eq", -1), flag_overflow)
        else:
            flag_overflow()
    return _divmod(a, b, *prepared)[0]


def remainder(a: LLVMValue, b: LLVMValue, *prepared: LLVMValue) -> LLVMValue:
    return _divmod(a, b, *prepared)[1]
