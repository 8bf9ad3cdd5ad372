"""Rewrites complex arithmetic as arithmetic on real and imaginary parts.

Each complex result is also written to memory, part by part. Where nothing reads that copy, dead
code removal drops it, and a chain of complex ops fuses like any other.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pijit.fusion.products import is_shallow
from pijit.ir import ops, summation
from pijit.ir.graph import Graph, Node, OpDef, OpKind
from pijit.ir.symbolic import static
from pijit.ir.types import BOOL, DType
from pijit.passes.driver import Rewrite, Rewriter, apply_rule
from pijit.passes.liveness import remove_dead_code

_Pair = tuple[Node, Node]
_PARTS = (ops.REAL, ops.IMAG)
_PARTWISE = ("add", "sub", "neg", "where", "reduce_sum", "gather", "compress", "scan")
_COMPUTING = (OpKind.ELEMENTWISE, OpKind.REDUCTION, OpKind.CONTRACTION, OpKind.MOVEMENT)


def _is_complex(node: Node) -> bool:
    return node.type.dtype.kind == "c"


class _ComplexSplitter:
    """The rewrite rule. It leaves alone each node for which ``stays_whole`` is true."""

    def __init__(self, stays_whole: Callable[[Node], object]) -> None:
        self.stays_whole = stays_whole
        self.pairs: dict[Node, _Pair] = {}

    def __call__(self, node: Node, rewriter: Rewriter) -> Node | None:
        self.rewriter = rewriter
        if node.op.kind is OpKind.WRITE and node.op is not ops.GROW and _is_complex(node.inputs[0]):
            return self._write(node)
        if node.op.kind not in _COMPUTING or self.stays_whole(node):
            return None
        if not any(map(_is_complex, (node, *node.inputs))):
            inputs = tuple(map(self._bypass, node.inputs))
            if inputs == node.inputs:
                return None
            return rewriter.emit(node.op, *inputs, type=node.type, **node.attrs)
        if not _is_complex(node):
            return rewriter.emit(ops.COPY, self._real_result(node), type=node.type)
        pair = self._complex_result(node)
        shape, dtype = node.type.shape, node.type.dtype
        stored = rewriter.emit(ops.EMPTY, type=node.type, dtype=dtype, shape=shape)
        for view, part in zip(_PARTS, pair, strict=True):
            stored = rewriter.emit(ops.WRITE, rewriter.emit(view, stored), part, type=node.type)
        self.pairs[stored] = pair
        return stored

    def _op(self, name: str, *operands: Node) -> Node:
        return self.rewriter.emit(ops.OPS[name], *operands)

    def _number(self, value: float, dtype: DType) -> Node:
        return self.rewriter.emit(ops.CONST, **ops.const_attrs(np.array(value, dtype)))

    def _bypass(self, value: Node) -> Node:
        """Return a part of a complex result directly if it is at hand, to skip memory."""
        if value.op in _PARTS and value.inputs[0] in self.pairs:
            return self.pairs[value.inputs[0]][_PARTS.index(value.op)]
        return value

    def _part(self, value: Node, index: int) -> Node:
        """Return the real (0) or imaginary (1) part of a complex value, or a real one whole."""
        if not _is_complex(value):
            return self._bypass(value)
        if value in self.pairs:
            return self.pairs[value][index]
        if value.op is ops.CONST and not value.type.shape:
            return self._number(value.attrs["value"][index], ops.part_dtype(value.type.dtype))
        if value.op in (ops.BROADCAST, ops.CONFORM) and value.inputs[0] in self.pairs:
            return self.rewriter.emit(value.op, self.pairs[value.inputs[0]][index], **value.attrs)
        return self.rewriter.emit(_PARTS[index], value)

    def _parts(self, node: Node) -> list[Node]:
        return [self._part(operand, index) for operand in node.inputs for index in (0, 1)]

    def _write(self, node: Node) -> Node:
        version = node.inputs[0].root
        for index, view in enumerate(_PARTS):
            target = self.rewriter.emit(view, self._same_view(node.inputs[0], version))
            rest = [self._part(operand, index) for operand in node.inputs[1:]]
            version = self.rewriter.emit(node.op, target, *rest, type=node.type, **node.attrs)
        return version

    def _same_view(self, view: Node, version: Node) -> Node:
        """Return the same chain of views, taken of another version of the storage."""
        if view.op.kind is not OpKind.VIEW:
            return version
        return self.rewriter.emit(view.op, self._same_view(view.inputs[0], version), **view.attrs)

    def _real_result(self, node: Node) -> Node:
        """Rewrite an op that takes complex operands and gives a real or boolean result."""
        parts, op = self._parts(node), self._op
        if node.op.name == "abs":
            return self._magnitude(*(op("abs", part) for part in parts))
        if node.op is not ops.CAST:
            a, b, c, d = parts
            join = "and" if node.op.name == "eq" else "or"
            return op(join, op(node.op.name, a, c), op(node.op.name, b, d))
        real, imag = (self._cast(part, node.type.dtype) for part in parts)
        return op("or", real, imag) if node.type.dtype == BOOL else real

    def _magnitude(self, a: Node, b: Node) -> Node:
        """Emit |a + bi| as NumPy does: the larger part times the root of 1 + their ratio²."""
        op = self._op
        zero, one, infinity = (self._number(x, a.type.dtype) for x in (0, 1, np.inf))
        large, small = op("maximum", a, b), op("minimum", a, b)
        ratio = op("div", small, op("where", op("eq", large, zero), one, large))
        size = op("mul", op("sqrt", op("mul_add", ratio, ratio, one, one)), large)
        return op("where", op("or", op("eq", a, infinity), op("eq", b, infinity)), infinity, size)

    def _cast(self, value: Node, dtype: DType) -> Node:
        """Emit a cast or a copy, so that a later write to the operand cannot change the result."""
        if value.type.dtype == dtype:
            return self._op("copy", value)
        return self.rewriter.emit(ops.CAST, value, dtype=dtype)

    def _apply(self, op: OpDef, node: Node, index: int) -> Node:
        attrs = node.attrs
        if ops.has_fixed_order(node):
            attrs = {"method": summation.COMPLEX_PART, **attrs}
        return self.rewriter.emit(op, *(self._part(x, index) for x in node.inputs), **attrs)

    def _complex_result(self, node: Node) -> _Pair:
        op, dtype = self._op, ops.part_dtype(node.type.dtype)
        if node.op.name in _PARTWISE:
            return self._apply(node.op, node, 0), self._apply(node.op, node, 1)
        if node.op in (ops.COPY, ops.CAST, ops.COMPLEX):
            if _is_complex(node.inputs[0]):
                parts = self._parts(node)
            else:
                parts = [*map(self._bypass, node.inputs), self._number(0, dtype)][:2]
            spread = (self.rewriter.emit(ops.BROADCAST, x, shape=node.type.shape) for x in parts)
            real, imag = (self._cast(part, dtype) for part in spread)
            return real, imag
        a, b, c, d = self._parts(node)
        if node.op is ops.MUL:
            return op("mul_add", a, c, op("neg", b), d), op("mul_add", a, d, b, c)
        if node.op is ops.DIV:
            return self._divide(a, b, c, d)
        assert node.op is ops.MATMUL
        times = self._written_out if is_shallow(node) else partial(op, "matmul")
        return op("sub", times(a, c), times(b, d)), op("add", times(a, d), times(b, c))

    def _written_out(self, left: Node, right: Node) -> Node:
        """Emit a product as a sum of columns times rows, so that all four share one kernel."""

        def line(x: Node, axis: int, place: int) -> Node:
            starts, shape = [0] * x.type.rank, list(x.type.shape)
            starts[axis], shape[axis] = place, 1
            attrs = {"starts": tuple(starts), "steps": (1,) * len(shape), "shape": tuple(shape)}
            return self.rewriter.emit(ops.SLICE, x, type=None, **attrs)

        total = self._number(0, left.type.dtype)
        for k in range(static(left.type.shape[-1])):
            total = self._op("add", total, self._op("mul", line(left, -1, k), line(right, -2, k)))
        return total

    def _divide(self, a: Node, b: Node, c: Node, d: Node) -> _Pair:
        """Emit (a + bi) / (c + di) by Smith's method, rounded step by step as NumPy does it."""
        op, dtype = self._op, a.type.dtype
        size = op("abs", c)
        is_wide = op("ge", size, op("abs", d))
        large, small = op("where", is_wide, c, d), op("where", is_wide, d, c)
        has_nan = op("or", op("ne", c, c), op("ne", d, d))  # NumPy's comparison then reports it.
        ratio = op("invalid_where", has_nan, op("div", small, large))
        scale = op("div", self._number(1, dtype), op("add", large, op("mul", small, ratio)))
        a_ratio, b_ratio = op("mul", a, ratio), op("mul", b, ratio)
        real = op("where", is_wide, op("add", a, b_ratio), op("add", a_ratio, b))
        imag = op("where", is_wide, op("sub", b, a_ratio), op("sub", b_ratio, a))
        by_zero = op("and", is_wide, op("eq", size, self._number(0, dtype)))
        return (
            op("where", by_zero, op("div", a, size), op("mul", real, scale)),
            op("where", by_zero, op("div", b, size), op("mul", imag, scale)),
        )


def split_complex(
    stays_whole: Callable[[Node], object], graph: Graph
) -> tuple[Graph, list[Rewrite]]:
    """Compute with complex numbers as real and imaginary parts, rounded as NumPy rounds them."""
    if not any(map(_is_complex, graph.walk())):
        return graph, []
    graph, rewrites = apply_rule(graph, _ComplexSplitter(stays_whole))
    return (remove_dead_code(graph)[0] if rewrites else graph), rewrites
