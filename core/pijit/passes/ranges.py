"""Drops the checks that the range of an integer settles, as for ``table[x % len(table)]``.

A check ends a fused kernel, and makes the call save what it overwrites in its arguments before it.
"""

from typing import Literal

import numpy as np

from pijit.emitter.building.sizes import LARGEST_SYMBOL, Sizes
from pijit.emitter.building.tensor import Region
from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.ir.signature import input_symbols
from pijit.ir.symbolic import Dim
from pijit.ir.types import DType
from pijit.passes.driver import REMOVE, Rewrite, Rewriter, Verdict, apply_rule

Range = tuple[Dim, Dim]
"""The least and the greatest value that an element can have. A bool is 0 or 1."""
MAX_DEPTH = 12
_MOVING_VALUES = ("gather", "slice", "transpose", "broadcast", "reshape", "conform")
_KEEPING_VALUES = ("copy", "cast", *_MOVING_VALUES)
_STRICTNESS = {"lt": 1, "le": 0, "gt": 1, "ge": 0}


def _limits(dtype: DType) -> Range:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _is_argmax(node: Node) -> bool:
    """Return whether a minimum finds the first position of a line's extreme, or of a NaN."""
    if (choice := node.inputs[0]).op is not ops.WHERE or len(node.attrs["axes"]) != 1:
        return False
    found = choice.inputs[0]
    equal, *others = found.inputs if found.op is ops.OR else (found,)
    if equal.op.name != "eq" or equal.type.shape != choice.type.shape:
        return False
    x, extreme = equal.inputs
    finds_nan = any(each.op.name == "ne" and each.inputs == (x, x) for each in others)
    return (
        extreme.op in (ops.REDUCE_MAX, ops.REDUCE_MIN)
        and (extreme.inputs, extreme.attrs) == ((x,), {**node.attrs, "keepdims": True})
        and (finds_nan or x.type.dtype.kind != "f")
    )


class _Ranges:
    """A value-range analysis of a graph's integers and bools."""

    def __init__(self, graph: Graph) -> None:
        top = Region()
        self.sizes, self.known = Sizes(lambda: top), dict[Node, Range]()
        self.narrowed: set[str] = set()
        """The symbols that are read from data and have less than the range of their dtype."""
        for name, origin in input_symbols([node.type for node in graph.inputs]).items():
            self.sizes.declare(name, -LARGEST_SYMBOL if origin.is_stride else 0)
        self._declare(graph)

    def _declare(self, region: Graph) -> None:
        for node in region.nodes:
            bounds = widest = _limits(np.dtype(np.int64))
            if node.op is ops.FOR:
                start, stop = node.attrs["start"], node.attrs["stop"]
                bounds = (start, stop - 1) if node.attrs["step"] > 0 else (stop + 1, start)
            elif node.op is ops.EXTRACT and (bounds := self.of(node.inputs[0])) != widest:
                self.narrowed.update(node.symbols_defined)
            for name in node.symbols_defined:
                self.sizes.declare(name, *bounds)
            for inner in node.regions:
                self._declare(inner)

    def of(self, node: Node, depth: int = MAX_DEPTH) -> Range:
        """Return a node's range, which is its dtype's if the value may have wrapped around."""
        if node not in self.known:
            lowest, highest = _limits(node.type.dtype)
            found = self._derived(node, depth - 1) if depth else None
            fits = found and all(map(self.sizes.proves, (found[0] - lowest, highest - found[1])))
            self.known[node] = found if found and fits else (lowest, highest)
        return self.known[node]

    def _least(self, a: Dim, b: Dim) -> Dim | None:
        if self.sizes.proves(b - a):
            return a
        return b if self.sizes.proves(a - b) else None

    def _greatest(self, a: Dim, b: Dim) -> Dim | None:
        return None if (least := self._least(-a, -b)) is None else -least

    def _derived(self, node: Node, depth: int) -> Range | None:
        """Return the range that a node's operands imply, ignoring overflow, or None."""
        name, operands = node.op.name.removeprefix("checked_"), node.inputs
        if any(each.type.dtype.kind not in "biu" for each in operands):
            return None
        if node.op is ops.CONST and (values := np.array(node.attrs["value"], object)).size:
            return int(values.min()), int(values.max())
        if node.op is ops.SCALAR:
            return node.attrs["value"], node.attrs["value"]
        if node.op is ops.IOTA:
            start = node.attrs.get("start", 0)
            return start, start + node.type.shape[0] - 1
        if node.op is ops.COMPRESS and len(operands) == 1:
            return (0, operands[0].type.shape[0] - 1) if operands[0].type.rank == 1 else None
        if name in _KEEPING_VALUES or node.op is ops.COMPRESS:
            return self.of(operands[0], depth)
        if node.op is ops.REDUCE_MIN:
            return self._of_least(node, depth)
        if node.op is ops.WHERE:
            (a, b), (c, d) = (self.of(each, depth) for each in operands[1:])
            low, high = self._least(a, c), self._greatest(b, d)
            return None if low is None or high is None else (low, high)
        if node.op.arity == 2 and node.op in (*ops.UFUNCS.values(), *ops.CHECKED.values()):
            return self._of_pair(name, *(self.of(each, depth) for each in operands))
        return None

    def _of_least(self, node: Node, depth: int) -> Range | None:
        (source,) = node.inputs
        if node.type.dtype.kind == "b":
            return self.of(source, depth)[0], 1
        if not (self.sizes.proves(source.type.size - 1) and _is_argmax(node)):
            return None
        # Each line holds a position, so the filler can lower the result but never raise it.
        (low, high), (filler, _) = (self.of(each, depth) for each in source.inputs[1:])
        return None if (least := self._least(low, filler)) is None else (least, high)

    def _of_pair(self, name: str, left: Range, right: Range) -> Range | None:
        (a, b), (c, d), proves = left, right, self.sizes.proves
        match name:
            case "lt" | "le" | "gt" | "ge":
                gap = c - b if name in ("lt", "le") else a - d
                return int(proves(gap - _STRICTNESS[name])), 1
            case "add":
                return a + c, b + d
            case "sub":
                return a - d, b - c
            case "mul" if proves(a) and proves(c):
                return a * c, b * d
            case "mod" if proves(c - 1):
                return 0, d - 1
            case "floordiv" | "shr" if isinstance(c, int) and c == d and 0 < c < 1 << 31:
                divisor = c if name == "floordiv" else 1 << min(c, 64)
                return a // divisor, b // divisor
            case "and" if proves(a) or proves(c):
                return int(left == right == (1, 1)), d if proves(c) else b
            case "minimum" if (low := self._least(a, c)) is not None:
                return low, b if proves(d - b) else d
            case "maximum" if (high := self._greatest(b, d)) is not None:
                return a if proves(a - c) else c, high
        return None

    def rule(self, node: Node, _: Rewriter) -> Literal[Verdict.REMOVE] | None:
        if node.op is ops.CHECK:
            return REMOVE if self.of(node.inputs[0])[0] == 1 else None
        if node.op is ops.ASSUME and not self.narrowed.isdisjoint(node.symbols_used):
            return REMOVE if self.sizes.proves(node.attrs["at_least_zero"]) else None
        return None


def prove_checks(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Drop a check that cannot fail, given the range of values that its integers can have."""
    nodes = list(graph.walk())
    names = [name for node in nodes for name in node.symbols_defined]
    is_ambiguous = len(set(names)) < len(names)  # Two regions of a graph from text may share one.
    if is_ambiguous or not any(node.op in (ops.CHECK, ops.ASSUME) for node in nodes):
        return graph, []
    return apply_rule(graph, _Ranges(graph).rule)
