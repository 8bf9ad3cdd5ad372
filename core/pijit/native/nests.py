"""The loops of one task of a vector kernel, as its plan lays them out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pijit.ir import ops
from pijit.ir.symbolic import Dim
from pijit.ir.types import INT64
from pijit.native import access
from pijit.native.builder import Index, Value
from pijit.native.elementwise import apply, cast
from pijit.native.indices import Indices
from pijit.native.plan import BAND, Plan, Sweep
from pijit.native.reducer import Reducer, Span
from pijit.native.terms import Term, window_of
from pijit.tiling.program import COPY_IN, COPY_OUT, FILL, IOTA, LOOP_INDEX, TileOp
from pijit.tiling.tensors import Memory

SCRATCH_ALIGNMENT = 64


class Cells(NamedTuple):
    """A tile in memory: its first element, and the bytes from one to the next along each axis."""

    pointer: str
    strides: Mapping[int, Index]


def windows_of(
    body: Sequence[TileOp], pointers: Sequence[str], indices: Indices
) -> dict[int, Cells]:
    """By magic, where this task's windows on global memory lie."""
    windows = {}
    for tensor in (x for op in body for x in op.tensors if x.raw.memory is Memory.GM):
        strides = [stride * tensor.raw.dtype.itemsize for stride in tensor.raw.strides]
        start = sum(a * b for a, b in zip(tensor.offset, strides, strict=True))
        corner = indices.code.offset(pointers[tensor.raw.address], indices(start))
        windows[tensor.magic] = Cells(corner, {a: indices(strides[a]) for a in tensor.axes})
    return windows


@dataclass(frozen=True)
class _Scope:
    """A place in a loop nest: the loops that enclose it, and the terms' values there."""

    indices: dict[int, Index] = field(default_factory=dict)
    lanes: int = 1
    count: int = 1
    """The lanes that hold elements. At a ragged end the others repeat the last."""
    values: dict[Term, Value] = field(default_factory=dict)


def _is_multiple(dim: Dim, factor: int) -> bool:
    if isinstance(dim, int):
        return dim % factor == 0
    return all(coefficient % factor == 0 for _, coefficient in dim.terms)


class Nest:
    """``windows`` go by magic. ``starts`` say where they begin, if not at the tile's corner."""

    def __init__(
        self,
        plan: Plan,
        indices: Indices,
        windows: Mapping[int, Cells],
        extents: Mapping[int, Index],
        scratch: str,
        starts: Mapping[int, Index] | None = None,
    ) -> None:
        self.plan, self.index, self.code = plan, indices, indices.code
        self.windows, self.extents, self.starts = windows, extents, starts or {}
        self.scratch, self.scratch_size = scratch, 0
        self.slots = {term: self._reserve(term) for term in plan.kept}

    def _reserve(self, term: Term) -> Cells:
        """Scratch memory for a kept term. Its rows are padded to whole vectors."""
        plan, size = self.plan, term.dtype.itemsize
        is_staged = any(term in sweep.sinks for sweep in plan.staging)
        inner = term.axes - set(() if is_staged else plan.outer)
        strides: dict[int, Index] = {}
        if plan.vector_axis in term.axes - inner:
            size *= plan.lanes
        for axis in sorted(inner, key=lambda a: (a != plan.vector_axis, -a)):
            length, unit = plan.axes[axis].size, plan.lanes if axis == plan.vector_axis else 1
            strides[axis], size = size, size * (length + -length % unit)
        address = self.code.offset(self.scratch, self.scratch_size)
        self.scratch_size += math.ceil(size / SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        return Cells(address, strides)

    def _lanes(self, term: Term, scope: _Scope) -> int:
        return scope.lanes if self.plan.vector_axis in term.axes else 1

    def _address(self, cells: Cells, scope: _Scope) -> str:
        pointer = cells.pointer
        for axis, index in scope.indices.items():
            pointer = self.code.offset(pointer, self.code.scale(index, cells.strides.get(axis, 0)))
        return pointer

    def _place(self, term: Term, scope: _Scope) -> tuple[str, int, Index]:
        """Of a load or a store: the address, the number of elements and the bytes between them."""
        window, vector = window_of(term.op), self.plan.vector_axis
        assert window is not None
        cells, shift = self.windows[window.magic], self.index(term.shift * term.dtype.itemsize)
        pointer = self.code.offset(self._address(cells, scope), shift)
        return (
            (pointer, scope.count, cells.strides[vector])
            if vector in term.axes
            else (pointer, 1, 0)
        )

    def _load(self, term: Term, scope: _Scope) -> Value:
        pointer, count, stride = self._place(term, scope)
        return access.load(self.code, pointer, term.dtype, count, stride, self._lanes(term, scope))

    def _recall(self, term: Term, scope: _Scope) -> Value:
        pointer, lanes = self._address(self.slots[term], scope), self._lanes(term, scope)
        return self.code.load(pointer, term.dtype, lanes, term.dtype.itemsize)

    def _define(self, term: Term, value: Value, scope: _Scope) -> None:
        scope.values[term] = value
        if term in self.slots:
            pointer = self._address(self.slots[term], scope)
            self.code.store(pointer, value.widen(self._lanes(term, scope)), term.dtype.itemsize)

    def _joined_after_first(
        self, trip: Index, combine: str, old: Callable[[], Value], new: Value
    ) -> Value:
        if trip == 0:
            return new
        is_later = self.code.integer(trip).test("gt", 0)
        return self.code.when(is_later, lambda: apply(combine, old(), new), new) or new

    def _store(self, term: Term, scope: _Scope) -> None:
        parts = [scope.values[operand].widen(self._lanes(term, scope)) for operand in term.operands]
        if combine := term.op.combine:
            trip = self.index.symbols[LOOP_INDEX]
            parts = [
                self._joined_after_first(trip, combine, lambda: self._load(term, scope), *parts)
            ]
        pointer, count, stride = self._place(term, scope)
        access.store(pointer, parts, count, stride)

    def _first_position(self, term: Term, scope: _Scope) -> Index:
        """Of an iota, in its first lane."""
        first = self.index(term.op.scalar + term.shift)
        for axis in term.axes:
            first = self.code.add(
                first, self.code.add(scope.indices[axis], self.starts.get(axis, 0))
            )
        return first

    def _gather(self, term: Term, scope: _Scope) -> Value:
        """An index that counts along the lanes makes a strided load, and not a gather."""
        code, source, lanes = self.code, term.op.operands[0], self._lanes(term, scope)
        pointer, offsets = self.windows[source.magic].pointer, None
        step: Dim = 0
        for place, size, stride in zip(
            term.operands, source.raw.shape, source.raw.strides, strict=True
        ):
            stride, index = stride * term.dtype.itemsize, scope.values[place]
            if place.opcode == IOTA and self.plan.vector_axis in place.axes:
                first = self._first_position(place, scope)
                pointer, step = (
                    code.offset(pointer, code.scale(first, self.index(stride))),
                    step + stride,
                )
                continue
            length, apart = (code.integer(self.index(n)).widen(index.lanes) for n in (size, stride))
            offset = index.test("lt", 0).select(index + length, index) * apart
            if offset.lanes == 1:
                pointer = code.offset(pointer, offset.name)
            else:
                offsets = offsets + offset if offsets else offset
        if offsets is None:
            count = 1 if step == 0 else scope.count
            return access.load(code, pointer, term.dtype, count, self.index(step), lanes)
        if step != 0:
            offsets += self._lane_numbers(scope) * code.integer(self.index(step)).widen(lanes)
        return access.gather(pointer, offsets, term.dtype)

    def _lane_numbers(self, scope: _Scope) -> Value:
        numbers = (f"i64 {min(lane, scope.count - 1)}" for lane in range(scope.lanes))
        return Value(self.code, f"<{', '.join(numbers)}>", INT64, scope.lanes)

    def _compute(self, term: Term, scope: _Scope) -> Value:
        lanes = self._lanes(term, scope)
        if term.opcode == COPY_IN:
            return self._load(term, scope)
        if term.opcode == FILL:
            return self.code.constant(np.frombuffer(term.op.value, term.dtype)[0], term.dtype)
        if term.opcode == IOTA:
            first = self.code.integer(self._first_position(term, scope)).widen(lanes)
            return first if lanes == 1 else first + self._lane_numbers(scope)
        if term.opcode == ops.GATHER.name:
            return self._gather(term, scope)
        operands = [scope.values[operand].widen(lanes) for operand in term.operands]
        if term.opcode == ops.CAST.name:
            return cast(operands[0], term.dtype)
        return apply(term.opcode, *operands)

    def _advance(self, sweep: Sweep, scope: _Scope, recalls: bool = True) -> None:
        """Emit each term as soon as its axes have loops, which hoists it out of the deeper ones."""
        for term in sweep.body:
            if term in scope.values or not term.axes <= scope.indices.keys():
                continue
            if term in sweep.saved:
                if recalls and term in self.slots:
                    scope.values[term] = self._recall(term, scope)
            elif not term.is_sink and all(x in scope.values for x in term.operands):
                self._define(term, self._compute(term, scope), scope)

    def _spans(self, axis: int, start: Index, stop: Index) -> list[Span]:
        """An axis's loops: whole vectors, and then its ragged end."""
        plan, lanes = self.plan, self.plan.lanes
        if axis != plan.vector_axis or lanes == 1:
            return [Span(start, stop, 1, 1)]
        size, valid, last, total = plan.axes[axis]
        total = None if isinstance(last, int) else total
        only_last_is_ragged = valid == last or size % lanes == 0
        if only_last_is_ragged and _is_multiple(total or last, lanes):
            return [Span(0, stop, lanes, lanes)]
        spans = [Span(0, whole := self.code.round_down(stop, lanes), lanes, lanes)]
        if only_last_is_ragged and isinstance(last, int):
            spans.append(Span(whole, stop, rest := last % lanes, 1 << (rest - 1).bit_length()))
            return spans[whole == 0 :]
        for narrow in dict.fromkeys([min(plan.per_register, max(lanes // 4, 4), lanes), 1]):
            if narrow < lanes:
                spans.append(
                    Span(spans[-1].stop, self.code.round_down(stop, narrow), narrow, narrow)
                )
        return spans

    def _enter(self, scope: _Scope, axis: int, index: Index, span: Span) -> _Scope:
        inner = replace(scope, indices=scope.indices | {axis: index}, values=dict(scope.values))
        is_vector = axis == self.plan.vector_axis
        return replace(inner, lanes=span.lanes, count=span.step) if is_vector else inner

    def _nest(
        self,
        axes: Sequence[int],
        scope: _Scope,
        prepare: Callable[[_Scope], None],
        finish: Callable[[_Scope], None],
    ) -> None:
        prepare(scope)
        if not axes:
            finish(scope)
            return
        for span in self._spans(axes[0], 0, self.extents[axes[0]]):

            def body(index: Index, span: Span = span) -> None:
                self._nest(axes[1:], self._enter(scope, axes[0], index, span), prepare, finish)

            self.code.repeat(span.start, span.stop, span.step, body)

    def _store_all(self, sweep: Sweep, scope: _Scope) -> None:
        for sink in sweep.sinks:
            if sink.opcode == COPY_OUT:
                self._store(sink, scope)

    def _reduce(self, sweep: Sweep, scope: _Scope, start: Index, stop: Index) -> None:
        axis, terms = sweep.along, [term for term in sweep.sinks if term.along is not None]
        assert axis is not None

        def step(index: Index, span: Span) -> list[Value]:
            self._advance(sweep, inner := self._enter(scope, axis, index, span))
            self._store_all(sweep, inner)
            return [inner.values[term.operands[0]] for term in terms]

        is_alone = len(sweep.sinks) == 1 and not any(
            term in self.slots and axis in term.axes for term in set(sweep.body) - sweep.saved
        )
        length = BAND if sweep.is_banded else self.plan.axes[axis].size
        spans, lanes = self._spans(axis, start, stop), self._lanes(terms[0], scope)
        reducer = Reducer(self.plan, self.index, terms, spans, length, lanes, step, is_alone)
        for term, value in zip(terms, reducer.run(stop), strict=True):
            combine = ops.OPS[term.op.opcode].combine
            assert combine is not None
            recall = lambda term=term: self._recall(term, scope)  # noqa: E731
            self._define(term, self._joined_after_first(start, combine.name, recall, value), scope)

    def _sweep(self, sweep: Sweep, scope: _Scope) -> None:
        def nest(finish: Callable[[_Scope], None], within: _Scope = scope) -> None:
            self._nest(sweep.order, within, lambda inner: self._advance(sweep, inner), finish)

        if sweep.along is None:
            nest(lambda inner: self._store_all(sweep, inner))
            return
        extent = self.extents[sweep.along]
        if not sweep.is_banded:
            nest(lambda inner: self._reduce(sweep, inner, 0, extent))
            return

        def band(start: Index) -> None:
            stop = self.code.least(self.code.add(start, BAND), extent)
            within = replace(scope, values=dict(scope.values))
            nest(lambda inner: self._reduce(sweep, inner, start, stop), within)

        self._advance(sweep, scope)
        self.code.repeat(0, self.code.integer(extent).intrinsic("smax", 1).name, BAND, band)

    def generate(self) -> int:
        """Gives the bytes of scratch memory that the loops need."""
        plan, top = self.plan, _Scope()
        for sweep in plan.staging:
            self._sweep(sweep, top)

        def hoist(scope: _Scope) -> None:
            for sweep in plan.sweeps:
                self._advance(sweep, scope, recalls=False)

        def run_sweeps(scope: _Scope) -> None:
            for sweep in plan.sweeps:
                self._sweep(sweep, scope)

        self._nest(plan.outer, top, hoist, run_sweeps)
        return self.scratch_size
