"""The arithmetic of a mixed-radix Fourier transform, rounded step by step as NumPy's is.

All of it is the forward transform. The inverse is the same with the two parts exchanged.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from msgspec import Struct

from pijit.ir.types import Array
from pijit.native.llvm.builder import LLVMValue

_PI = 4 * np.arctan(np.longdouble(1))
_ODD_RADICES = (3, 5, 7, 11)


class Complex(Struct, frozen=True):
    """One point of each of several rows."""

    real: LLVMValue
    imag: LLVMValue

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, factor: LLVMValue | float) -> "Complex":
        return Complex(self.real * factor, self.imag * factor)

    def turned_back(self, root: "Complex") -> "Complex":
        """Return this times the conjugate of a root of unity."""
        (a, b), (c, s) = (self.real, self.imag), (root.real, root.imag)
        return Complex(a * c + b * s, b * c - a * s)

    def turned_by_eighths(self, count: int) -> "Complex":
        """Return this turned clockwise by up to three eighths of a turn."""
        a, b = self.real, self.imag
        if count % 2 == 0:
            return Complex(b, -a) if count else self
        return (Complex(a + b, b - a) if count == 1 else Complex(b - a, -a - b)) * math.sqrt(0.5)


def radices(n: int) -> list[int] | None:
    """Return the radix of each pass in NumPy's order, or None if ``n`` has a large prime factor."""
    eights, rest = divmod((n & -n).bit_length() - 1, 3)
    found = [[], [2], [4]][rest] + [8] * eights
    if rest == 2:
        found.reverse()
    n //= n & -n
    for prime in _ODD_RADICES:
        while n % prime == 0:
            found.append(prime)
            n //= prime
    return found if n == 1 else None


def _root(k: int, n: int) -> complex:
    """Return the kth of n roots of unity in the upper half, from an angle of at most 45 degrees."""
    if 2 * k >= n:
        return complex(-1.0, -0.0)
    is_obtuse, eighths = divmod(8 * k, 2 * n)
    angle = min(eighths, 2 * n - eighths) * float(_PI / 4 / n)
    x, y = math.cos(angle), math.sin(angle)
    if eighths >= n:
        x, y = y, x
    return complex(-y, x) if is_obtuse else complex(x, y)


def roots_of_unity(n: int) -> Array:
    """Return the n roots. Each is a product of a coarse root and a fine one, as NumPy's are."""
    count = n // 2 + 1
    width = 1 << max(1, ((count - 1).bit_length() + 1) // 2)
    fine = np.array([_root(k, n) for k in range(width)])
    coarse = np.array([_root(k, n) for k in range(0, count, width)])[:, None]
    upper = np.empty((len(coarse), width), complex)
    upper.real = fine.real * coarse.real - fine.imag * coarse.imag
    upper.imag = fine.real * coarse.imag + fine.imag * coarse.real
    half = upper.ravel()[:count]
    return np.concatenate([half, half[1 : (n + 1) // 2][::-1].conj()])


def butterfly(points: Sequence[Complex], is_exchanged: bool) -> list[Complex]:
    """Emit the transform of 2, 4, 8 or an odd number of points."""
    count = len(points)
    if count % 2:
        return _odd_butterfly(points, is_exchanged) if count > 1 else list(points)
    evens, odds = butterfly(points[::2], is_exchanged), butterfly(points[1::2], is_exchanged)
    pairs = [(evens[k], odd.turned_by_eighths(8 * k // count)) for k, odd in enumerate(odds)]
    return [even + odd for even, odd in pairs] + [even - odd for even, odd in pairs]


def _odd_butterfly(points: Sequence[Complex], is_exchanged: bool) -> list[Complex]:
    """``is_exchanged`` moves a negation to the other part, which can change the sign of a zero."""
    count, first = len(points), points[0]
    half = range(1, count // 2 + 1)
    sums = {k: points[k] + points[-k] for k in half}
    differences = {k: points[k] - points[-k] for k in half}
    results = [reduce(add, sums.values(), first)] * count
    for u in half:
        angles: dict[int, Any] = {k: 2 * _PI * (u * k % count) / count for k in half}
        even = reduce(add, (sums[k] * float(np.cos(angles[k])) for k in half), first)
        sign = 1 if is_exchanged else -1
        odd = reduce(add, (differences[k] * (sign * float(np.sin(angles[k]))) for k in half))
        odd = Complex(odd.imag, -odd.real) if is_exchanged else Complex(-odd.imag, odd.real)
        results[u], results[-u] = even + odd, even - odd
    return results
