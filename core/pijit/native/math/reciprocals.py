"""Divides vectors of integers by one number, with a multiplication and shifts.

This is Granlund and Montgomery's method. For N bits and a divisor d of at most 2**l, the *magic*
number is ``2**N * (2**l - d) // d + 1``. Vectors of bytes are multiplied in 16 bits anyway, so
their number is ``65535 // d``, whose product with the dividend plus 1 needs no shifts.
"""

from collections.abc import Sequence

import numpy as np

from pijit.ir.types import BOOL, DType
from pijit.native.llvm.builder import Index, LLVMValue, vector_type

_SHORT, _WORD = np.dtype(np.uint16), np.dtype(np.uint64)
_LOW_HALF = 0xFFFF_FFFF


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def magic_dtype(dtype: DType) -> DType:
    return _SHORT if dtype.itemsize == 1 else dtype


def _size_of(divisor: LLVMValue) -> LLVMValue:
    """Return a divisor's magnitude, unsigned, with 1 for 0."""
    if divisor.dtype.kind == "i":
        divisor = divisor.test("lt", 0).select(-divisor, divisor)
    return divisor.test("eq", 0).select(1, divisor).reinterpret(_unsigned(divisor.dtype))


def bits_of(divisor: LLVMValue) -> LLVMValue:
    """Return the least l for which a scalar divisor's magnitude is at most 2**l."""
    size = _size_of(divisor)
    zeros = (size - 1).intrinsic("ctlz", size.code.constant(False, BOOL))
    return (size.like(8 * size.dtype.itemsize) - zeros).reinterpret(divisor.dtype)


def magic_of(divisor: LLVMValue) -> LLVMValue:
    """Return a scalar divisor's magic number."""
    code, width = divisor.code, 8 * divisor.dtype.itemsize
    if width == 8:
        return code.constant(0xFFFF, _SHORT).binary(
            "udiv", _size_of(divisor).convert("zext", _SHORT)
        )
    if divisor.literal:
        known = abs(int(divisor.literal)) or 1
        magic = (((1 << (known - 1).bit_length()) - known) << width) // known + 1
        return code.constant(magic, _unsigned(divisor.dtype)).reinterpret(divisor.dtype)
    size = _size_of(divisor)
    bits = bits_of(divisor).reinterpret(size.dtype)
    excess = bits.test("eq", width).select(0, size.like(1) << (bits & width - 1)) - size
    if width < 64:
        quotient = (excess.convert("zext", _WORD) << width).binary(
            "udiv", size.convert("zext", _WORD)
        )
        return (quotient + 1).convert("trunc", divisor.dtype)

    def next_bit(_: Index, so_far: Sequence[LLVMValue]) -> list[LLVMValue]:
        rest, quotient = so_far
        fits = rest.test("ge", size - rest)  # Twice the rest may not fit a word.
        return [
            fits.select(rest + rest - size, rest + rest),
            quotient + quotient + fits.convert("zext", _WORD),
        ]

    # Dividing 128 bits would need a function of the C compiler's library.
    return (code.fold(0, width, 1, next_bit, [excess, size.like(0)])[1] + 1).reinterpret(
        divisor.dtype
    )


def _high_product(a: LLVMValue, b: LLVMValue) -> LLVMValue:
    """Return the upper half of an unsigned product. No CPU has that for vectors of 64 bits."""
    if (size := a.dtype.itemsize) < 8:
        wide = np.dtype(f"u{2 * size}")
        return (a.convert("zext", wide) * b.convert("zext", wide) >> 8 * size).convert(
            "trunc", a.dtype
        )
    (a_low, a_high), (b_low, b_high) = ((x & _LOW_HALF, x >> 32) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    carry = a_low * b_high + (middle & _LOW_HALF) >> 32
    return a_high * b_high + (middle >> 32) + carry


def _quotient_of_bytes(a: LLVMValue, magic: LLVMValue) -> LLVMValue:
    """Divide unsigned bytes as the two halves of 16-bit lanes, which takes no shuffle."""
    code, lanes = a.code, a.lanes // 2
    pairs = code.value(f"bitcast {a} to {vector_type(_SHORT, lanes)}", _SHORT, lanes)
    low, high = (_high_product(x + 1, magic.widen(lanes)) for x in (pairs & 0xFF, pairs >> 8))
    return code.value(f"bitcast {low | high << 8} to {a.type}", a.dtype, a.lanes)


def quotient(a: LLVMValue, b: LLVMValue, magic: LLVMValue, bits: LLVMValue) -> LLVMValue:
    """Floor-divide a vector by a scalar, given its magic number and bits. By 0 gives anything."""
    unsigned, flips = _unsigned(a.dtype), a.like(0)
    if a.dtype.kind == "i":
        # Below zero, the floor is the complement of the quotient of |a| - 1.
        sign = b >> 8 * a.dtype.itemsize - 1
        negates = a.test("lt", (-sign).widen(a.lanes)).convert("sext", a.dtype)
        sign = sign.widen(a.lanes)
        a, flips = (a + sign) ^ negates, negates ^ sign
    if a.dtype.itemsize == 1:
        return _quotient_of_bytes(a, magic) ^ flips
    first = bits.test("ne", 0).convert("zext", a.dtype)
    magic, first, second = (
        x.reinterpret(unsigned).widen(a.lanes) for x in (magic, first, bits - first)
    )
    high = _high_product(top := a.reinterpret(unsigned), magic)
    return (high + (top - high >> first) >> second).reinterpret(a.dtype) ^ flips
