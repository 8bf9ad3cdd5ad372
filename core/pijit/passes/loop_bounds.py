"""Tests an index at a loop's first and last trips, before it starts, instead of in each trip.

A loop that nothing ends early would meet the failure anyway, and it can now be vectorized.
"""

import math
from dataclasses import replace

from msgspec import structs

from pijit.emitter.building.sizes import LARGEST_SYMBOL
from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.ir.symbolic import Dim, SymCall, call, split, substitute, symbols_in
from pijit.ir.types import NOTHING
from pijit.passes.driver import Rewrite, Rewriter, apply_rule


def _calls(dim: Dim, function: str) -> list[SymCall]:
    if isinstance(dim, int):
        return []
    factors = (each for term, _ in dim.terms for each in term)
    return [each for each in factors if isinstance(each, SymCall) and each.function == function]


def _unwrapped(dim: Dim) -> Dim:
    """Restate a bound on an index that may count from the end as a bound on the index itself."""
    for wrap in _calls(dim, "wrap"):
        if split(dim, wrap) == (1, 0):
            return wrap.left + wrap.right
        if split(dim, wrap) == (-1, wrap.right - 1):
            return wrap.right - 1 - wrap.left
    return dim


def _is_monotone(dim: Dim, symbol: str) -> bool:
    for larger in (each for each in _calls(dim, "max") if split(dim, each) == (1, 0)):
        varying = [side for side in (larger.left, larger.right) if symbol in symbols_in(side)]
        return len(varying) < 2 and all(_is_monotone(side, symbol) for side in varying)
    return symbol not in symbols_in(split(dim, symbol))


class _Hoister:
    """Replaces each ``assume`` that is monotone in a loop's index by tests before the loop."""

    def __init__(self, graph: Graph) -> None:
        self.loops = {n.attrs["symbol"]: n.attrs for n in graph.walk() if n.op is ops.FOR}

    def _magnitude(self, dim: Dim) -> int:
        """Return a bound on the magnitude of an expression, and of each of its parts."""
        if isinstance(dim, int):
            return abs(dim)
        return sum(abs(n) * math.prod(map(self._factor_magnitude, term)) for term, n in dim.terms)

    def _factor_magnitude(self, factor: str | SymCall) -> int:
        if isinstance(factor, SymCall):
            sides = self._magnitude(factor.left), self._magnitude(factor.right)
            return max(sum(sides) if factor.function == "wrap" else max(sides), 1)
        if loop := self.loops.get(factor):
            return max(self._magnitude(loop["start"]), self._magnitude(loop["stop"]), 1)
        return LARGEST_SYMBOL

    def _at_ends(self, loop: Node, value: Dim) -> list[Dim] | None:
        """Return values that are all at least 0 exactly if ``value`` is in every trip, or None."""
        symbol, start, stop, step = (loop.attrs[k] for k in ("symbol", "start", "stop", "step"))
        value = _unwrapped(value)
        if not _is_monotone(value, symbol):
            return None
        distance = stop - start if step > 0 else start - stop
        last = start + call("div", distance - 1, abs(step)) * step
        ends = [call("max", -distance, substitute(value, {symbol: at})) for at in (start, last)]
        if any(self._magnitude(end) >= 1 << 63 for end in ends):
            return None
        return [end for end in dict.fromkeys(ends) if not (isinstance(end, int) and end >= 0)]

    def rule(self, node: Node, rewriter: Rewriter) -> Node | None:
        if node.op is not ops.FOR or ops.is_conditional_loop(node):
            return None
        (body,), kept = node.regions, []
        inner = {name for each in body.nodes for name in each.symbols_defined}
        for each in body.nodes:
            is_known = each.op is ops.ASSUME and inner.isdisjoint(each.symbols_used)
            ends = self._at_ends(node, each.attrs["at_least_zero"]) if is_known else None
            if ends is None:
                kept.append(each)
                continue
            rewriter.rewrites.append(Rewrite(each, None))
            for end in ends:
                made = rewriter.make(ops.ASSUME, (), {**each.attrs, "at_least_zero": end}, NOTHING)
                rewriter.keep(replace(made, origin=each.origin))
        if len(kept) == len(body.nodes):
            return None
        return rewriter.emit_copy(node, [structs.replace(body, nodes=tuple(kept))])


def hoist_assumptions(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    return apply_rule(graph, _Hoister(graph).rule)
