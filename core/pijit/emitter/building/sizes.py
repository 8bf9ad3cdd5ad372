"""Proves comparisons between symbolic sizes, or guards them.

A *backed* symbol has a value on the call that is being compiled, so any question about it can be
answered for that call and guarded. The others, a loop's index or a number read from data, have
only bounds.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pijit.emitter.building.tensor import Region, Unsupported
from pijit.ir.symbolic import (
    Dim,
    Factor,
    Sym,
    SymCall,
    call,
    ceil_div,
    constant_term,
    name_of,
    resolve,
    split,
    symbol,
    symbols_in,
)

LARGEST_SYMBOL = 2**31 - 1
"""Sizes and loop bounds stay within this, so that the product of two fits in an int64."""
MAX_PROOF_STEPS = 200
LONG_EXPRESSION, MAX_EXPRESSION = 40, 1500
"""Lengths of an expression's text."""


class _Symbol(NamedTuple):
    """A symbol's bounds, as expressions and as constants, and its place in order of declaration."""

    low: Dim
    high: Dim
    order: int
    """Bounds mention only earlier symbols."""
    interval: tuple[int, int]


class Sizes:
    """The symbols of one graph, with their bounds. Dynamo's counterpart is ``ShapeEnv``."""

    def __init__(self, region: Callable[[], Region]) -> None:
        self.hints: dict[str, int] = {}
        """The values of the backed symbols."""
        self.guard: Callable[[Dim, str], None] = lambda dim, relation: None
        """Called for each fact taken from the hints: ``dim`` is ``>=``, ``==`` or ``!=`` 0."""
        self._region = region
        self._symbols: dict[str, _Symbol] = {}
        self._counts: Counter[str] = Counter()
        self._intervals: dict[Sym | SymCall, tuple[int, int]] = {}
        self._orders: dict[Factor, tuple[bool, int, int]] = {}
        self._steps_left = 0

    def new(
        self, prefix: str, low: Dim = 0, high: Dim = LARGEST_SYMBOL, hint: int | None = None
    ) -> Sym:
        while (name := f"{prefix}{self._counts[prefix]}") in self._symbols:
            self._counts[prefix] += 1
        return self.declare(name, low, high, hint)

    def declare(
        self, name: str, low: Dim = 0, high: Dim = LARGEST_SYMBOL, hint: int | None = None
    ) -> Sym:
        interval = (self.interval(low)[0], self.interval(high)[1])
        self._symbols.setdefault(name, _Symbol(low, high, len(self._symbols), interval))
        if hint is not None:
            self.hints[name] = hint
        return symbol(name)

    def is_backed(self, dim: Dim) -> bool:
        return symbols_in(dim) <= self.hints.keys()

    def hint(self, dim: Dim) -> int:
        value: int = resolve(dim, self.hints)
        return value

    def example(self, dim: Dim, spare: int = 3) -> int:
        """Return a possible value, taking each unbacked symbol ``spare`` above its least."""
        values = dict(self.hints)
        for name, (low, high, _, _) in self._symbols.items():
            if name not in values:
                values[name] = min(max(resolve(low, values), 0) + spare, resolve(high, values))
        value: int = resolve(dim, values)
        return value

    def pin(self, dim: Dim) -> int:
        """Return the value on this call, and guard it: the graph is for that value alone."""
        if isinstance(dim, int):
            return dim
        if not self.is_backed(dim):
            raise Unsupported("a constant is needed here, not a number that the graph computes")
        self.guard(dim - self.hint(dim), "==")
        return self.hint(dim)

    def learn(self, dim: Dim) -> None:
        """Note that ``dim >= 0`` from here to the end of the region."""
        if isinstance(dim, Sym):
            facts, offset = self._region().facts, constant_term(dim)
            facts[dim - offset] = max(-offset, facts.get(dim - offset, -offset))

    def proves(self, dim: Dim) -> bool:
        """Return whether ``dim >= 0`` for certain. It may add a guard, unless all is backed."""
        if isinstance(dim, int):
            return dim >= 0
        self._steps_left = MAX_PROOF_STEPS
        if self._prove(dim, None):
            return True
        if not self.hints or self.is_backed(dim):
            return False
        needed: list[Dim] = []
        self._steps_left = MAX_PROOF_STEPS
        if not self._prove(dim, needed):
            return False
        for each in needed:
            self.guard(each, ">=")
        return True

    def decide(self, dim: Dim) -> bool | None:
        """Return whether ``dim >= 0``, guarded if need be. None means that only a run can tell."""
        if self.proves(dim):
            return True
        if self.proves(-dim - 1):
            return False
        if not self.is_backed(dim):
            return None
        holds = self.hint(dim) >= 0
        self.guard(dim if holds else -dim - 1, ">=")
        return holds

    def equal(self, left: Dim, right: Dim) -> bool | None:
        if isinstance(gap := left - right, int):
            return gap == 0
        if self.proves(gap - 1) or self.proves(-gap - 1):
            return False
        if self.is_backed(gap):
            self.guard(gap, "!=" if self.hint(gap) else "==")
            return not self.hint(gap)
        return True if self.proves(gap) and self.proves(-gap) else None

    def minimum(self, left: Dim, right: Dim) -> Dim:
        if self.proves(right - left):
            return left
        return right if self.proves(left - right) else self._min_or_max("min", left, right)

    def maximum(self, left: Dim, right: Dim) -> Dim:
        if self.proves(left - right):
            return left
        return right if self.proves(right - left) else self._min_or_max("max", left, right)

    def _min_or_max(self, function: str, left: Dim, right: Dim) -> Dim:
        """Return a min or a max. Slices of slices double its length, so a long one is guarded."""
        length = len(f"{left}{right}")
        if length > LONG_EXPRESSION and self.is_backed(left - right):
            return left if self.decide(right - left) == (function == "min") else right
        if length > MAX_EXPRESSION:
            raise Unsupported("a size is too complicated to follow")
        return call(function, left, right)

    def wrap(self, index: Dim, size: Dim) -> Dim:
        """Return an index counted from the start, where a negative one counts from the end."""
        from_start = self.decide(index)
        if from_start is None:
            return call("wrap", index, size)
        return index if from_start else index + size

    def trip_count(self, start: Dim, stop: Dim, step: int) -> Dim:
        """Return the length of a range."""
        span = stop - start if step > 0 else start - stop
        return ceil_div(self.maximum(span, 0), abs(step))

    def at_most(self, dim: Dim, without: set[str]) -> Dim | None:
        """Return an upper bound that does not mention these symbols, or None if there is none."""
        while (name := name_of(dim)) in without:
            dim = self._symbols[str(name)].high
        return None if without & symbols_in(dim) else dim

    def interval(self, dim: Dim) -> tuple[int, int]:
        """Return constant bounds, by interval arithmetic."""
        if isinstance(dim, int):
            return dim, dim
        if dim not in self._intervals:
            self._intervals[dim] = self._sum_interval(dim)
        return self._intervals[dim]

    def _sum_interval(self, dim: Sym) -> tuple[int, int]:
        low = high = 0
        for factors, coefficient in dim.terms:
            ends = (coefficient, coefficient)
            for factor in factors:
                ends = _hull(a * b for a in ends for b in self._factor_interval(factor))
            low, high = low + ends[0], high + ends[1]
        return low, high

    def _factor_interval(self, factor: Factor) -> tuple[int, int]:
        if isinstance(factor, str):
            return self._symbols[factor].interval
        if factor not in self._intervals:
            self._intervals[factor] = self._call_interval(factor)
        return self._intervals[factor]

    def _call_interval(self, factor: SymCall) -> tuple[int, int]:
        (a, b), (c, d) = self.interval(factor.left), self.interval(factor.right)
        match factor.function:
            case "min":
                return min(a, c), min(b, d)
            case "max":
                return max(a, c), max(b, d)
            case "mod":
                return min(c + 1, 0), max(d - 1, 0)
            case "div" if c > 0:
                return _hull(x // y for x in (a, b) for y in (c, d))
            case "div":
                return -max(abs(a), abs(b)), max(abs(a), abs(b))
        return min(a + c, 0), max(b, d)

    def _is_known(self, dim: Dim) -> bool:
        if self.interval(dim)[0] >= 0:
            return True
        region: Region | None = self._region()
        offset = constant_term(dim)
        while region is not None:
            if region.facts and region.facts.get(dim - offset, -offset - 1) + offset >= 0:
                return True
            region = region.parent
        return False

    def _elimination_order(self, factor: Factor) -> tuple[bool, int, int]:
        """Return a sort key under which proofs remove unbacked and newer factors first."""
        if factor not in self._orders:
            names = {factor} if isinstance(factor, str) else symbols_in((factor.left, factor.right))
            newest = max(self._symbols[name].order for name in names)
            self._orders[factor] = (not names <= self.hints.keys(), newest, len(str(factor)))
        return self._orders[factor]

    def _prove(self, dim: Dim, guards: list[Dim] | None) -> bool:
        """Replace the newest factor by its worst case, until none is left."""
        if isinstance(dim, int):
            return dim >= 0
        self._steps_left -= 1
        if self._steps_left < 0:
            return False
        if self._is_known(dim):
            return True
        if guards is not None and self.is_backed(dim):
            if self.hint(dim) >= 0 and not self._prove(dim, None):
                guards.append(dim)
            return self.hint(dim) >= 0
        factor = max(
            (each for factors, _ in dim.terms for each in factors), key=self._elimination_order
        )
        slope, rest = split(dim, factor)
        if split(slope, factor)[0] != 0:
            return False
        rising = self._prove(slope, None)
        if not rising and not self._prove(-slope, None):
            return False

        def holds_at(worst: Dim) -> bool:
            return self._prove(slope * worst + rest, guards)

        if isinstance(factor, str):
            return holds_at(self._symbols[factor].low if rising else self._symbols[factor].high)
        left, right = factor.left, factor.right
        if factor.function in ("min", "max"):
            sides = map(holds_at, (left, right))
            return all(sides) if rising == (factor.function == "min") else any(sides)
        if factor.function == "mod":
            return self._prove(right - 1, guards) and holds_at(0 if rising else right - 1)
        if factor.function == "div" and isinstance(right, int) and right > 0:
            scaled = left - (right - 1) if rising else left
            return self._prove(slope * scaled + rest * right + (right - 1), guards)
        if factor.function != "wrap" or not holds_at(left):
            return False
        return self._prove(left, None) or holds_at(left + right)


def _hull(values: Iterable[int]) -> tuple[int, int]:
    ordered = sorted(values)
    return ordered[0], ordered[-1]
