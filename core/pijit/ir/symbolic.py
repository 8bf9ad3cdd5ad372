"""Symbolic integers for sizes, offsets and indices.

An expression is kept as a sum of products, so equal polynomials compare equal. Arithmetic that
comes out constant gives a plain ``int``: a static shape is just the constant case.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pijit.errors import IRError

Dim: TypeAlias = "int | Sym"


@dataclass(frozen=True, slots=True)
class Call:
    """An operation that a polynomial cannot express."""

    function: str
    left: Dim
    right: Dim

    def __str__(self) -> str:
        return f"{self.function}({self.left}, {self.right})"


Factor: TypeAlias = str | Call
Product: TypeAlias = tuple[Factor, ...]

# NumPy's forms, so that one evaluation can serve a whole grid of tasks.
FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": np.minimum,
    "max": np.maximum,
}


@dataclass(frozen=True, slots=True)
class Sym:
    """A sum of products, each with a non-zero coefficient. Never constant."""

    terms: tuple[tuple[Product, int], ...]

    def __add__(self, other: Dim) -> Dim:
        return _collect([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _collect(
            (tuple(sorted(left + right, key=str)), a * b)
            for left, a in self.terms
            for right, b in _terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return call("div", self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return call("div", other, self)

    def __mod__(self, other: Dim) -> Dim:
        return call("mod", self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return call("mod", other, self)

    def __str__(self) -> str:
        text = ""
        for factors, coefficient in sorted(self.terms, key=lambda term: term[1] < 0):
            parts = [str(factor) for factor in factors]
            if abs(coefficient) != 1 or not parts:
                parts.insert(0, str(abs(coefficient)))
            text += ("-" if coefficient < 0 else "+") + "*".join(parts)
        return text.removeprefix("+")

    __repr__ = __str__


def _terms(value: Dim) -> tuple[tuple[Product, int], ...]:
    return value.terms if isinstance(value, Sym) else (((), value),)


def _collect(terms: Iterable[tuple[Product, int]]) -> Dim:
    totals: dict[Product, int] = {}
    for factors, coefficient in terms:
        totals[factors] = totals.get(factors, 0) + coefficient
    kept = [term for term in totals.items() if term[1]]
    if not any(factors for factors, _ in kept):
        return totals.get((), 0)
    return Sym(tuple(sorted(kept, key=lambda term: (not term[0], [str(f) for f in term[0]]))))


def symbol(name: str) -> Sym:
    return Sym((((name,), 1),))


def call(function: str, left: Dim, right: Dim) -> Dim:
    """Apply one of ``FUNCTIONS``, simplifying where the answer is the same for all values."""
    if isinstance(left, int) and isinstance(right, int):
        return int(FUNCTIONS[function](left, right))
    if function in ("min", "max"):
        if isinstance(gap := left - right, int):
            return left if (gap <= 0) == (function == "min") else right
    elif isinstance(right, int) and right and all(c % right == 0 for _, c in _terms(left)):
        return 0 if function == "mod" else _collect((f, c // right) for f, c in _terms(left))
    return Sym((((Call(function, left, right),), 1),))


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def ceil_div(size: Dim, part: int) -> Dim:
    return (size + (part - 1)) // part


def static(dim: Dim) -> int:
    """The value of a size at a place that cannot work without it."""
    if isinstance(dim, Sym):
        raise IRError(f"a constant size is needed here, not {dim}")
    return dim


def static_all(dims: Iterable[Dim]) -> tuple[int, ...]:
    return tuple(static(dim) for dim in dims)


def evaluate(dim: Dim, values: Mapping[str, Any]) -> Any:
    """The value of ``dim``. Symbols may stand for integers or for integer arrays."""
    if isinstance(dim, int):
        return dim
    return sum(
        math.prod((_evaluate_factor(factor, values) for factor in factors), start=coefficient)
        for factors, coefficient in dim.terms
    )


def _evaluate_factor(factor: Factor, values: Mapping[str, Any]) -> Any:
    if isinstance(factor, str):
        return values[factor]
    return FUNCTIONS[factor.function](evaluate(factor.left, values), evaluate(factor.right, values))


_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


def from_syntax(tree: ast.expr) -> Dim:
    """Read the printed form back from its syntax tree. Nothing is executed."""
    match tree:
        case ast.Constant(value=int(value)):
            return value
        case ast.Name(id=name):
            return symbol(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -from_syntax(operand)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            result: Dim = _OPERATORS[type(op)](from_syntax(left), from_syntax(right))
            return result
        case ast.Call(func=ast.Name(id=name), args=[left, right]) if name in FUNCTIONS:
            return call(name, from_syntax(left), from_syntax(right))
    raise IRError(f"not an integer expression: {ast.unparse(tree)}")
