"""Ties the graph's backed symbols to the sizes and dynamic ints that a call supplies.

A symbol is *backed* if its value is known before the graph runs, so that a guard can test it.
"""

from collections.abc import Callable
from typing import Any

from pijit.capture.guards.heap import GuardedHeap
from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.model.sources import Source
from pijit.emitter.building.graph_builder import GraphBuilder, Tensor
from pijit.emitter.building.scalars import MAX_SYMBOLIC_LENGTH
from pijit.emitter.building.sizes import LARGEST_SYMBOL
from pijit.ir.symbolic import Dim, Sym, name_of, symbols_in, to_python
from pijit.ir.types import INT64, DType


class Symbols:
    """Converts between symbolic sizes, abstract values and sources."""

    def __init__(
        self,
        emitter: GraphBuilder,
        heap: GuardedHeap,
        scalar_input: Callable[[v.DynamicScalar, DType], Tensor],
    ) -> None:
        self.emitter, self._heap, self._scalar_input = emitter, heap, scalar_input
        self._sources: dict[str, Source] = {}
        self._dims: dict[Source, Dim] = {}
        self.formulas: dict[Source, tuple[Any, v.Value, v.Value]] = {}
        """How a changing int was computed, which keeps ``n - 1`` related to ``n``."""
        emitter.sizes.guard = self.guard

    def _define(self, size: Sym, source: Source, least: int) -> Sym:
        heap = self._heap
        self._sources[str(name_of(size))], self._dims[source] = source, size
        low = "-2**31 <" if least == -LARGEST_SYMBOL else f"{least} <="
        label = f"{low} {source.label} < 2**31"
        heap.guard(heap.guards.derive(f"({low} {{}} < 2**31)", source, label=label), s.IS, True)
        return size

    def of_input(self, source: Source, hint: int) -> Sym:
        """Return a new symbol for an input's size or stride. 0 and 1 are special, so get none."""
        return self._define(self.emitter.sizes.new("s", 2, hint=hint), source, 2)

    def of_view(self, source: Source, hint: int, least: int = 2) -> Sym:
        """Return a new symbol for a size of a view that is no input. It needs one of its own."""
        number = self._scalar_input(v.DynamicScalar(hint, source, is_changing=True), INT64)
        return self._define(self.emitter.input_size(number, hint, least), source, least)

    def dim_of(self, value: v.Value) -> Dim:
        """Return an int as a size. One that has not been seen to change is taken as a constant."""
        if isinstance(value, v.Const):
            return int(value.value)
        assert isinstance(value, v.DynamicScalar)
        if value.source not in self._dims:
            self._dims[value.source] = self._new_dim(value)
        return self._dims[value.source]

    def _new_dim(self, value: v.DynamicScalar) -> Dim:
        if formula := self.formulas.get(value.source):
            function, left, right = formula
            dim: Dim = function(self.dim_of(left), self.dim_of(right))
            fits = max(map(abs, self.emitter.sizes.interval(dim))) < 2**62
            if fits and len(str(dim)) <= MAX_SYMBOLIC_LENGTH:
                return dim
        is_worth_it = value.is_changing and self._heap.dynamism.has_symbols
        if not is_worth_it or abs(value.example) > LARGEST_SYMBOL:
            return int(self._heap.specialize(value))
        size = self.emitter.input_size(self._scalar_input(value, INT64), value.example)
        return self._define(size, value.source, -LARGEST_SYMBOL)

    def source_of(self, dim: Dim) -> Source:
        guards = self._heap.guards
        if isinstance(dim, int):
            return guards.constant(dim)
        if name := name_of(dim):
            return self._sources[name]
        names = sorted(symbols_in(dim))
        template = to_python(dim, lambda name: f"{{{names.index(name)}}}")
        parents = [self._sources[name] for name in names]
        label = template[1:-1].format(*(parent.label for parent in parents))
        return guards.derive(template, *parents, label=label)

    def value_of(self, dim: Dim) -> v.Value:
        if isinstance(dim, int):
            return v.Const(dim)
        if not self.emitter.sizes.is_backed(dim):
            return v.GraphNumber(dim)
        self._dims[source := self.source_of(dim)] = dim
        return v.DynamicScalar(self.emitter.sizes.hint(dim), source, is_changing=True)

    def guard(self, dim: Dim, relation: str) -> None:
        """Guard that ``dim`` stands in this relation to 0."""
        if isinstance(dim, int):
            return
        if relation != ">=" and dim.terms[0][1] < 0:  # One spelling, so that it is guarded once.
            dim = -dim
        assert isinstance(dim, Sym)
        gains: Dim = sum(Sym((t,)) if t[0] else t[1] for t in dim.terms if t[1] > 0)
        left, right = self.source_of(gains), self.source_of(gains - dim)
        if left.is_constant:
            left, right, relation = right, left, relation.replace(">", "<")
        heap, label = self._heap, f"{left.label} {relation} {right.label}"
        if relation == "==" and right.is_constant:
            heap.guard(left, s.SAME_SCALAR, right)
            return
        test = heap.guards.derive(f"({{}} {relation} {{}})", left, right, label=label)
        heap.guard(test, s.IS, True)
