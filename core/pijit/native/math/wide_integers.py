"""Converts between vectors of int64 and float64, for which AVX2 has no instruction."""

from pijit.ir.types import FLOAT64, INT64
from pijit.native.llvm.builder import LLVMValue

SHIFTER = 1.5 * 2.0**52
"""Its last places hold an integer of up to 51 bits."""
LARGEST_SHIFTED = 2.0**51


def to_integer(x: LLVMValue) -> LLVMValue:
    """Convert whole floats that are smaller than ``LARGEST_SHIFTED``."""
    return (x + SHIFTER).reinterpret(INT64) - x.like(SHIFTER).reinterpret(INT64)


def to_float(x: LLVMValue) -> LLVMValue:
    """Convert any int64. Each half goes in the last places of a float, and only the sum rounds."""
    word = x.reinterpret("u8")

    def inside(half: LLVMValue, power: float) -> LLVMValue:
        bits = x.code.constant(power, FLOAT64, x.lanes).reinterpret(word.dtype)
        return (half | bits).reinterpret(FLOAT64)

    high, low = inside(word >> 32 ^ 1 << 31, 2.0**84), inside(word & 0xFFFF_FFFF, 2.0**52)
    return high - (2.0**84 + 2.0**63 + 2.0**52) + low
