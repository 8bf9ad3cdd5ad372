"""Symbolic integers for sizes, offsets and indices.

An expression is kept as a sum of products, so equal polynomials compare equal. Arithmetic that
comes out constant gives a plain ``int``: a static shape is just the constant case.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from pijit.errors import IRError


@dataclass(frozen=True, slots=True)
class SymCall:
    """An operation that a polynomial cannot express."""

    function: str
    left: Dim
    right: Dim
    _text: str = field(init=False, repr=False, compare=False)
    """Factors are sorted by their text all the time."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "_text", f"{self.function}({self.left}, {self.right})")

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text


Factor: TypeAlias = str | SymCall
Product: TypeAlias = tuple[Factor, ...]

# NumPy's forms, so that one evaluation can serve a whole grid of tasks.
# ``wrap`` counts a negative index from the end.
FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "div": operator.floordiv,
    "mod": operator.mod,
    "min": np.minimum,
    "max": np.maximum,
    "wrap": lambda index, size: index + size * (index < 0),  # Branch-free, so it suits arrays too.
}
_FOR_INTEGERS = FUNCTIONS | {"min": min, "max": max}


class Sym(Struct, frozen=True, cache_hash=True):
    """A sum of products, each with a non-zero coefficient. Never constant."""

    terms: tuple[tuple[Product, int], ...]

    def __add__(self, other: Dim) -> Dim:
        return _sum(self, other) if isinstance(other, _INTEGERS) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        return _product(self, other) if isinstance(other, _INTEGERS) else NotImplemented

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


Dim: TypeAlias = int | Sym


_INTEGERS = (int, Sym, np.integer)
_REMEMBERED = 2048
"""Answers of each kind. Every stage asks about the same few expressions again and again."""


def _terms(value: Dim) -> tuple[tuple[Product, int], ...]:
    return value.terms if isinstance(value, Sym) else (((), value),)


def _collect(terms: Iterable[tuple[Product, int]]) -> Dim:
    """Add up like terms, and return the sum in its canonical form."""
    totals: dict[Product, int] = {}
    for factors, coefficient in terms:
        totals[factors] = totals.get(factors, 0) + coefficient
    kept = [term for term in totals.items() if term[1]]
    if not any(factors for factors, _ in kept):
        return totals.get((), 0)
    return Sym(tuple(sorted(kept, key=lambda term: (not term[0], [str(f) for f in term[0]]))))


@lru_cache(_REMEMBERED, typed=True)
def _sum(left: Sym, right: Dim) -> Dim:
    return _collect([*left.terms, *_terms(right)])


@lru_cache(_REMEMBERED, typed=True)
def _product(left: Sym, right: Dim) -> Dim:
    return _collect(
        (tuple(sorted(these + those, key=str)), a * b)
        for these, a in left.terms
        for those, b in _terms(right)
    )


def symbol(name: str) -> Sym:
    return Sym((((name,), 1),))


def call(function: str, left: Dim, right: Dim) -> Dim:
    """Apply one of ``FUNCTIONS``, simplifying where the answer is the same for all values."""
    if isinstance(left, int) and isinstance(right, int):
        return int(_FOR_INTEGERS[function](left, right))
    if function in ("min", "max"):
        if isinstance(gap := left - right, int):
            return left if (gap <= 0) == (function == "min") else right
        left, right = sorted((left, right), key=lambda dim: (isinstance(dim, Sym), str(dim)))
    elif function == "wrap":
        if isinstance(left, int):
            return left + right if left < 0 else left
    elif (quotient := exact_quotient(left, right)) is not None:
        return 0 if function == "mod" else quotient
    elif isinstance(right, int) and right:
        whole = _collect((f, c // right) for f, c in _terms(left) if f and c % right == 0)
        if whole != 0:
            rest = call(function, left - whole * right, right)
            return rest + whole if function == "div" else rest
    return Sym((((SymCall(function, left, right),), 1),))


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """Return the polynomial ``dividend / divisor``, or None if there is none."""

    def leading(dim: Dim) -> tuple[Product, int]:
        return min(_terms(dim), key=lambda term: (-len(term[0]), [str(f) for f in term[0]]))

    if divisor == 0:
        return None
    quotient: Dim = 0
    factors, coefficient = leading(divisor)
    for _ in range(MAX_TERMS):
        if dividend == 0:
            return quotient
        if len(_terms(dividend)) > MAX_TERMS:
            break
        remaining, count = leading(dividend)
        for factor in factors:
            if factor not in remaining:
                return None
            place = remaining.index(factor)
            remaining = remaining[:place] + remaining[place + 1 :]
        if count % coefficient:
            return None
        term = _collect([(remaining, count // coefficient)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return None


@lru_cache(_REMEMBERED, typed=True)
def split(dim: Dim, factor: Factor) -> tuple[Dim, Dim]:
    """Return ``a`` and ``b``, where ``dim`` is ``a * factor + b`` and ``b`` lacks the factor."""
    having = [
        (f[: f.index(factor)] + f[f.index(factor) + 1 :], c) for f, c in _terms(dim) if factor in f
    ]
    return _collect(having), _collect(term for term in _terms(dim) if factor not in term[0])


def constant_term(dim: Dim) -> int:
    factors, coefficient = _terms(dim)[-1]  # It is sorted last.
    return 0 if factors else coefficient


def magnitude(stride: Dim) -> tuple[int, int]:
    """Return a sort key for strides. A product of more sizes is larger, whatever their values."""
    return max((len(factors), abs(coefficient)) for factors, coefficient in _terms(stride))


def symbols_in(value: object) -> set[str]:
    """Return the names of the symbols in an expression, or in a tuple of anything."""
    names: set[str] = set()
    pending = [value]
    for item in pending:  # It grows on the way.
        if type(item) is int:
            continue
        if type(item) is Sym:
            names |= _names_in(item)
        elif isinstance(item, tuple):
            pending += item
    return names


@lru_cache(_REMEMBERED)
def _names_in(dim: Sym) -> frozenset[str]:
    names: set[str] = set()
    for factors, _ in dim.terms:
        for factor in factors:
            if isinstance(factor, str):
                names.add(factor)
            else:
                names |= symbols_in((factor.left, factor.right))
    return frozenset(names)


def name_of(dim: Dim) -> str | None:
    """Return the symbol's name if the expression is one symbol and nothing else, or None."""
    match _terms(dim):
        case (((str(name),), 1),):
            return name
    return None


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """Replace some of the symbols."""

    def replaced(factor: Factor) -> Dim:
        if isinstance(factor, str):
            return values.get(factor, symbol(factor))
        return call(factor.function, *(substitute(x, values) for x in (factor.left, factor.right)))

    if isinstance(dim, int):
        return dim
    return sum(product(map(replaced, factors)) * coefficient for factors, coefficient in dim.terms)


def to_python(dim: Dim, spell: Callable[[str], str]) -> str:
    """Return the expression as Python source. ``spell`` gives the code for a symbol."""

    def of(factor: Factor) -> str:
        if isinstance(factor, str):
            return spell(factor)
        sides = (to_python(side, spell) for side in (factor.left, factor.right))
        return _SPELLINGS[factor.function].format(*sides)

    parts = [
        " * ".join(map(of, factors) if count == 1 and factors else [str(count), *map(of, factors)])
        for factors, count in _terms(dim)
    ]
    text = " + ".join(parts).replace("+ -1 * ", "- ").replace("+ -", "- ")
    return text if name_of(dim) or isinstance(dim, int) else f"({text})"


_SPELLINGS = {
    "div": "({} // {})",
    "mod": "({} % {})",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "wrap": "({0} + {1} * ({0} < 0))",
}


@lru_cache(4096)
def _evaluator(dim: Sym) -> Callable[[Mapping[str, int]], int]:
    # Names go in as quoted keys, so nothing that a file holds is ever run.
    text = to_python(dim, lambda name: f"values[{name!r}]")
    return eval(f"lambda values: {text}", {"__builtins__": {"min": min, "max": max}})  # type: ignore[no-any-return]


def resolve(value: Any, values: Mapping[str, int]) -> Any:
    """Evaluate an expression, or each one in a tuple. Return any other value unchanged."""
    if type(value) is Sym:
        return _evaluator(value)(values)
    return tuple([resolve(item, values) for item in value]) if type(value) is tuple else value


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def ceil_div(size: Dim, part: int) -> Dim:
    return (size + (part - 1)) // part


def static(dim: Dim) -> int:
    """Return a size that must be a constant, or raise ``IRError``."""
    if isinstance(dim, Sym):
        raise IRError(f"a constant size is needed here, not {dim}")
    return dim


def static_all(dims: Iterable[Dim]) -> tuple[int, ...]:
    return tuple(static(dim) for dim in dims)


def evaluate(dim: Dim, values: Mapping[str, Any]) -> Any:
    """Return the value of ``dim``, where symbols may stand for integers or for integer arrays."""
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


MAX_TERMS = 256
MAX_FACTORS = 64
MAX_EXPRESSION_LENGTH = 10_000
MAX_EXPRESSION_DEPTH = 50
"""These bound what a file can ask for, as a short product of sums has a vast expansion."""
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def _depth(dim: Dim) -> int:
    calls = (f for factors, _ in _terms(dim) for f in factors if isinstance(f, SymCall))
    return max((1 + max(_depth(each.left), _depth(each.right)) for each in calls), default=0)


def combine(function: str, left: Dim, right: Dim) -> Dim:
    """Apply an operator or one of ``FUNCTIONS`` to operands from a file, within the limits."""
    if function in ("div", "mod") and right == 0:
        raise IRError("an expression divides by zero")
    if function != "*" or len(_terms(left)) * len(_terms(right)) <= 4 * MAX_TERMS:
        arithmetic = _ARITHMETIC.get(function)
        result: Dim = arithmetic(left, right) if arithmetic else call(function, left, right)
        terms = _terms(result)
        if (
            len(terms) <= MAX_TERMS
            and all(len(f) <= MAX_FACTORS and c.bit_length() <= 256 for f, c in terms)
            and len(str(result)) <= MAX_EXPRESSION_LENGTH
            and (arithmetic or _depth(result) <= MAX_EXPRESSION_DEPTH)
        ):
            return result
    raise IRError(
        f"an expression may have at most {MAX_TERMS} terms, {MAX_EXPRESSION_LENGTH:,} characters "
        f"and {MAX_EXPRESSION_DEPTH} levels"
    )


def from_syntax(tree: ast.expr, room: int = MAX_TERMS + MAX_FACTORS) -> Dim:
    """Read the printed form back from its syntax tree. Nothing is executed."""
    if not room:
        raise IRError(f"an expression may have at most {MAX_TERMS} terms")
    match tree:
        case ast.Constant(value=int(value)):
            return int(value)
        case ast.Name(id=name):
            return symbol(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -from_syntax(operand, room - 1)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            function = _OPERATORS[type(op)]
        case ast.Call(func=ast.Name(id=function), args=[left, right]) if function in FUNCTIONS:
            pass
        case _:
            raise IRError(f"not an integer expression: a {type(tree).__name__} is in it")
    return combine(function, from_syntax(left, room - 1), from_syntax(right, room - 1))
