"""Symbolic expressions as int64 code that wraps and never traps."""

from __future__ import annotations

from collections.abc import Mapping

from pijit.ir.symbolic import Dim, Factor
from pijit.native.builder import Code, Index
from pijit.native.elementwise import apply

_OPS = {"div": "floordiv", "mod": "mod", "min": "minimum", "max": "maximum"}


def _wrapped(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


class Indices:
    """Called with an expression, it emits the code for it where ``symbols`` are in scope."""

    def __init__(self, code: Code, symbols: Mapping[str, Index]) -> None:
        self.code, self.symbols = code, dict(symbols)

    def with_symbols(self, more: Mapping[str, Index]) -> Indices:
        return Indices(self.code, {**self.symbols, **more})

    def __call__(self, dim: Dim) -> Index:
        if isinstance(dim, int):
            return _wrapped(dim)
        total: Index = 0
        for factors, coefficient in dim.terms:
            term: Index = _wrapped(coefficient)
            for factor in factors:
                term = self.code.scale(self._factor(factor), term)
            total = self.code.add(total, term)
        return total

    def _factor(self, factor: Factor) -> Index:
        if isinstance(factor, str):
            return self.symbols[factor]
        function, divisor = factor.function, factor.right
        left, right = (self.code.integer(self(side)) for side in (factor.left, factor.right))
        if function == "wrap":
            return left.test("lt", 0).select(left + right, left).name
        is_shift = isinstance(divisor, int) and 0 < divisor < 1 << 63 and divisor.bit_count() == 1
        if is_shift and isinstance(divisor, int) and function in ("div", "mod"):
            return (
                left >> divisor.bit_length() - 1 if function == "div" else left & divisor - 1
            ).name
        return apply(_OPS[function], left, right).name
