"""Emits the loops of one task of a vector kernel, as its plan lays them out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial, reduce

from msgspec.structs import replace

from pijit.ir import ops, summation
from pijit.ir.symbolic import Dim
from pijit.native.kernels.elements import LoopScope, TermEmitter
from pijit.native.kernels.microkernel import prefetch
from pijit.native.kernels.pairwise import BufferedSums, PairwiseSum
from pijit.native.kernels.plan import BAND, Sweep
from pijit.native.kernels.reducer import AxisSpan, Reducer
from pijit.native.kernels.terms import Term, result_of
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.llvm.linking import CACHE_LINE
from pijit.native.math.elementwise import apply
from pijit.program.tiles import COPY_IN, COPY_OUT

BYTES_AHEAD = 2048
_Step = Callable[[Index, AxisSpan], list[LLVMValue]]
"""Emits one trip along a reduced axis, and returns each reduction's operand."""


def _combiner(term: Term) -> str:
    combine = ops.OPS[term.op.opcode].combine
    assert combine is not None
    return combine.name


def _is_multiple(dim: Dim, factor: int) -> bool:
    if isinstance(dim, int):
        return dim % factor == 0
    return all(coefficient % factor == 0 for _, coefficient in dim.terms)


class LoopNestEmitter(TermEmitter):
    """The emitter of a task's loop nests."""

    def _at(self, *terms: Term) -> AbstractContextManager[None]:
        """Mark what is emitted inside as the work of the terms' op, if they all have the same."""
        is_one = all(term.op is terms[0].op for term in terms)
        return (
            self.code.at_tile(result_of(terms[0].op).magic) if is_one else self.code.serving(None)
        )

    def _advance(self, sweep: Sweep, scope: LoopScope, recalls: bool = True) -> None:
        """Emit each term as soon as its axes have loops, which hoists it out of the deeper ones."""
        for term in sweep.body:
            if term in scope.values or not term.axes <= scope.indices.keys():
                continue
            if term in sweep.saved:
                if recalls and term in self.slots:
                    scope.values[term] = self._load_kept(term, scope)
            elif not term.is_sink and all(x in scope.values for x in term.operands):
                with self._at(term):
                    self._define(term, self._compute(term, scope), scope)

    def _spans(self, axis: int, start: Index, stop: Index) -> list[AxisSpan]:
        """Return an axis's loops: whole vectors, and then its ragged end."""
        plan, lanes = self.plan, self.plan.lanes
        if axis != plan.vector_axis or lanes == 1:
            return [AxisSpan(start, stop, 1, 1)]
        size, valid, last, total = plan.axes[axis]
        total = None if isinstance(last, int) else total
        only_last_is_ragged = valid == last or size % lanes == 0
        if only_last_is_ragged and _is_multiple(total or last, lanes):
            return [AxisSpan(0, stop, lanes, lanes)]
        spans = [AxisSpan(0, whole := self.code.round_down(stop, lanes), lanes, lanes)]
        if only_last_is_ragged and isinstance(last, int):
            spans.append(AxisSpan(whole, stop, rest := last % lanes, 1 << (rest - 1).bit_length()))
            return spans[1:] if whole == 0 else spans
        for narrow in dict.fromkeys([min(plan.per_register, max(lanes // 4, 4), lanes), 1]):
            if narrow < lanes:
                spans.append(
                    AxisSpan(spans[-1].stop, self.code.round_down(stop, narrow), narrow, narrow)
                )
        return spans

    def _enter(self, scope: LoopScope, axis: int, index: Index, span: AxisSpan) -> LoopScope:
        """Return the scope inside one more loop."""
        inner = replace(scope, indices=scope.indices | {axis: index}, values=dict(scope.values))
        is_vector = axis == self.plan.vector_axis
        return replace(inner, lanes=span.lanes, count=span.step) if is_vector else inner

    def _nest(
        self,
        axes: Sequence[int],
        scope: LoopScope,
        prepare: Callable[[LoopScope], None],
        finish: Callable[[LoopScope], None],
    ) -> None:
        """Emit loops over ``axes``, with ``prepare`` at each level and ``finish`` innermost."""
        prepare(scope)
        if not axes:
            finish(scope)
            return
        for span in self._spans(axes[0], 0, self.extents[axes[0]]):

            def body(index: Index, span: AxisSpan = span) -> None:
                self._nest(axes[1:], self._enter(scope, axes[0], index, span), prepare, finish)

            self.code.repeat(span.start, span.stop, span.step, body)

    def _prefetch(self, term: Term, scope: LoopScope) -> None:
        """Ask for the elements that a load or a store will take some rows later."""
        pointer, count, _ = self._place(term, scope)
        plan, size = self.plan, term.dtype.itemsize
        assert plan.vector_axis is not None
        rows = -(-BYTES_AHEAD // (plan.axes[plan.vector_axis].size * size))
        later = self.code.offset(pointer, self.index(term.stride(plan.outer[-1]) * size * rows))
        for start in range(0, count * size, CACHE_LINE):
            prefetch(self.code, self.code.offset(later, start))

    def _store_all(self, sweep: Sweep, scope: LoopScope) -> None:
        for term in sweep.ahead if scope.lanes == self.plan.lanes else ():
            self._prefetch(term, scope)
        for sink in sweep.sinks:
            if sink.opcode == COPY_OUT:
                with self._at(sink):
                    self._store(sink, scope)

    def _reduce(self, sweep: Sweep, scope: LoopScope, start: Index, stop: Index) -> None:
        """Emit a sweep's reductions over the part of their axis from ``start`` to ``stop``."""
        axis, terms = sweep.along, [term for term in sweep.sinks if term.along is not None]
        assert axis is not None

        def step(index: Index, span: AxisSpan) -> list[LLVMValue]:
            self._advance(sweep, inner := self._enter(scope, axis, index, span))
            self._store_all(sweep, inner)
            return [inner.values[term.operands[0]] for term in terms]

        is_alone = len(sweep.sinks) == 1 and not any(
            term in self.slots and axis in term.axes for term in set(sweep.body) - sweep.saved
        )
        spans, lanes = self._spans(axis, start, stop), self._lanes(terms[0], scope)
        if terms[0].method == summation.SEQUENTIAL:
            totals = self._in_sequence(terms, scope, spans, step)
        elif terms[0].method != summation.UNORDERED:
            totals = self._pairwise(terms, scope, spans, step, is_alone)
        else:
            length = BAND if sweep.is_banded else self.plan.axes[axis].size
            reducer = Reducer(self.plan, self.index, terms, spans, length, lanes, step, is_alone)
            totals = [
                self._joined_after_first(
                    start, _combiner(term), partial(self._load_kept, term, scope), value
                )
                for term, value in zip(terms, reducer.run(stop), strict=True)
            ]
        for term, total in zip(terms, totals, strict=True):
            self._define(term, total, scope)

    def _in_sequence(
        self, terms: Sequence[Term], scope: LoopScope, spans: Sequence[AxisSpan], step: _Step
    ) -> list[LLVMValue]:
        """Emit reductions that take one element after another. A later band carries on."""
        code, lanes = self.code, self._lanes(terms[0], scope)
        across = terms[0].along == self.plan.vector_axis
        totals = [
            code.constant(ops.identity(ops.OPS[term.opcode], term.dtype), term.dtype, lanes)
            for term in terms
        ]
        if spans[0].start != 0 and not across:
            is_later = code.integer(spans[0].start).test("gt", 0)
            totals = code.when_all(
                is_later, lambda: [self._load_kept(term, scope) for term in terms], totals
            )

        def trip(span: AxisSpan, index: Index, so_far: Sequence[LLVMValue]) -> list[LLVMValue]:
            results = []
            for term, total, value in zip(terms, so_far, step(index, span), strict=True):
                items = (
                    [value.lane(n) for n in range(span.step)] if across else [value.widen(lanes)]
                )
                results.append(reduce(partial(apply, _combiner(term)), items, total))
            return results

        for span in spans:
            totals = code.fold(span.start, span.stop, span.step, partial(trip, span), totals)
        return totals

    def _pairwise(
        self,
        terms: Sequence[Term],
        scope: LoopScope,
        spans: Sequence[AxisSpan],
        step: _Step,
        is_alone: bool,
    ) -> list[LLVMValue]:
        """Emit pairwise sums. With ``is_alone``, the loop has one sum to make and nothing else."""
        code, axis, lanes = self.code, terms[0].along, self._lanes(terms[0], scope)
        assert axis is not None
        across, count, operand = (
            axis == self.plan.vector_axis,
            self.extents[axis],
            terms[0].operands[0],
        )
        sums = [PairwiseSum(code, x.dtype, lanes, summation.TOTALS[x.method]) for x in terms]

        def fill(base: Index, bounds: tuple[Index, Index] | None) -> None:
            def trip(span: AxisSpan, index: Index) -> None:
                values = [x.widen(span.lanes if across else lanes) for x in step(index, span)]
                buffered.put(code.subtract(index, base), values)

            for span in spans:
                start, stop = span.start, span.stop
                if bounds:
                    start = code.integer(start).intrinsic("smax", code.integer(bounds[0])).name
                    stop = code.least(stop, bounds[1])
                code.repeat(start, stop, span.step, partial(trip, span))

        if is_alone and lanes == 1 and operand.opcode == COPY_IN and operand.stride(axis) == 1:
            totals = [sums[0].of(self._place(operand, scope)[0], count)]
        else:
            most, width = self.plan.axes[axis].size, self.plan.lanes if across else 1
            buffered = BufferedSums(sums, most, width, self._scratch_bytes)
            totals = buffered.run(count, fill)
        return [total + 0.0 for total in totals]  # NumPy starts from 0.0, so no sum is -0.0.

    def _sweep(self, sweep: Sweep, scope: LoopScope) -> None:
        def nest(finish: Callable[[LoopScope], None], within: LoopScope = scope) -> None:
            self._nest(sweep.order, within, lambda inner: self._advance(sweep, inner), finish)

        def reduce_at(inner: LoopScope, start: Index, stop: Index) -> None:
            with self._at(*(term for term in sweep.sinks if term.along is not None)):
                self._reduce(sweep, inner, start, stop)

        if sweep.along is None:
            nest(lambda inner: self._store_all(sweep, inner))
            return
        extent = self.extents[sweep.along]
        if not sweep.is_banded:
            nest(lambda inner: reduce_at(inner, 0, extent))
            return

        def band(start: Index) -> None:
            stop = self.code.least(self.code.add(start, BAND), extent)
            within = replace(scope, values=dict(scope.values))
            nest(lambda inner: reduce_at(inner, start, stop), within)

        self._advance(sweep, scope)
        self.code.repeat(0, self.code.integer(extent).intrinsic("smax", 1).name, BAND, band)

    def generate(self) -> int:
        """Emit all the loops, and return the bytes of scratch memory that they need."""
        plan, top = self.plan, LoopScope()
        self.code.statement(f"; {plan}")
        for sweep in plan.staging:
            self._sweep(sweep, top)

        def hoist(scope: LoopScope) -> None:
            for sweep in plan.sweeps:
                self._advance(sweep, scope, recalls=False)

        def run_sweeps(scope: LoopScope) -> None:
            for sweep in plan.sweeps:
                self._sweep(sweep, scope)

        self._nest(plan.outer, top, hoist, run_sweeps)
        return self.scratch_size
