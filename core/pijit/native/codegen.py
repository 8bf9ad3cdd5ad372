"""Turns a vector tile program into one LLVM function that runs any task of its grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pijit.ir import ops
from pijit.ir.symbolic import Dim, Factor, static, static_all
from pijit.ir.types import INT64
from pijit.native.builder import Code, Index, Value
from pijit.native.elementwise import EMITTERS, cast, identity
from pijit.native.plan import Sweep, is_reduction, plan, result_of
from pijit.tiling.program import COPY_IN, FILL, IOTA, LogicalTensor, TileOp, TileProgram, grid_name

PARAMETERS = "ptr %buffers, ptr %operands, i64 %task, ptr %scratch"
"""The buffers' addresses, a buffer and a byte offset for each operand, and the task's index."""
SCRATCH_ALIGNMENT = 64


class NativeKernel(NamedTuple):
    text: str
    scratch_size: int


@dataclass(frozen=True)
class _Scope:
    """A place in a loop nest: the loops that enclose it, and the tiles' values there."""

    indices: dict[int, Index] = field(default_factory=dict)
    lanes: int = 1
    values: dict[int, Value] = field(default_factory=dict)


def _is_multiple(dim: Dim, factor: int) -> bool:
    if isinstance(dim, int):
        return dim % factor == 0
    return all(
        coefficient % factor == 0
        or any(
            not isinstance(part, str)
            and part.function in ("min", "max")
            and _is_multiple(part.left, factor)
            and _is_multiple(part.right, factor)
            for part in parts
        )
        for parts, coefficient in dim.terms
    )


class _Generator:
    def __init__(self, program: TileProgram, code: Code, register_bytes: int) -> None:
        self.program, self.code = program, code
        self.plan = plan(program, register_bytes)
        self.symbols: dict[str, Index] = {}
        rest = "%task"
        for axis, count in reversed(list(enumerate(static_all(program.grid)))):
            if count > 1:
                self.symbols[grid_name(axis)] = code.register(f"urem i64 {rest}, {count}")
                rest = code.register(f"udiv i64 {rest}, {count}")
        self.valid = {a: result_of(op).valid[a] for op in program.ops for a in result_of(op).axes}
        self.extents = {axis: self._index(valid) for axis, valid in self.valid.items()}
        self.corners = {t.magic: self._corner(t) for t, _ in program.global_tensors()}
        self.scratch_size = 0
        self.slots = {magic: self._reserve(tensor) for magic, tensor in self.plan.kept.items()}

    def _index(self, dim: Dim) -> Index:
        if isinstance(dim, int):
            return dim
        total: Index = 0
        for factors, coefficient in dim.terms:
            term: Index = coefficient
            for factor in factors:
                term = self.code.scale(self._factor(factor), term)
            total = self.code.add(total, term)
        return total

    def _factor(self, factor: Factor) -> Index:
        if isinstance(factor, str):
            return self.symbols[factor]
        left, right = self._index(factor.left), self._index(factor.right)
        relation = {"min": "slt", "max": "sgt"}[factor.function]
        test = self.code.register(f"icmp {relation} i64 {left}, {right}")
        return self.code.register(f"select i1 {test}, i64 {left}, i64 {right}")

    def _corner(self, tensor: LogicalTensor) -> str:
        """The address of the first element of this task's window."""
        code, raw = self.code, tensor.raw
        buffer, offset = (
            code.register(f"load i64, ptr {code.offset('%operands', 16 * raw.address + word)}")
            for word in (0, 8)
        )
        base = code.register(f"load ptr, ptr {code.offset('%buffers', code.scale(buffer, 8))}")
        elements: Dim = sum(start * s for start, s in zip(tensor.offset, raw.strides, strict=True))
        return code.offset(base, code.add(offset, self._index(elements * raw.dtype.itemsize)))

    def _reserve(self, tensor: LogicalTensor) -> tuple[str, dict[int, int]]:
        """Scratch memory for a kept tile: its address, and its inner axes' strides in bytes."""
        vector_axis, outer = self.plan.vector_axis, self.plan.outer
        size = tensor.raw.dtype.itemsize * (self.plan.lanes if vector_axis in outer else 1)
        strides = {}
        for axis in sorted(tensor.axes - set(outer), key=lambda a: (a != vector_axis, -a)):
            strides[axis], size = size, size * tensor.shape[axis]
        address = self.code.offset("%scratch", self.scratch_size)
        self.scratch_size += math.ceil(size / SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        return address, strides

    def _lanes(self, tensor: LogicalTensor, scope: _Scope) -> int:
        return scope.lanes if self.plan.vector_axis in tensor.axes else 1

    def _address(self, tensor: LogicalTensor, scope: _Scope) -> tuple[str, int]:
        """Where the current element lies, and the byte stride from one lane to the next."""
        itemsize = tensor.raw.dtype.itemsize
        if tensor.magic in self.slots:
            pointer, strides = self.slots[tensor.magic]
        else:
            pointer = self.corners[tensor.magic]
            strides = {a: static(tensor.raw.strides[a]) * itemsize for a in tensor.axes}
        for axis, index in scope.indices.items():
            pointer = self.code.offset(pointer, self.code.scale(index, strides.get(axis, 0)))
        vector_axis = self.plan.vector_axis
        return pointer, itemsize if vector_axis is None else strides.get(vector_axis, itemsize)

    def _load(self, tensor: LogicalTensor, scope: _Scope) -> Value:
        pointer, stride = self._address(tensor, scope)
        return self.code.load(pointer, tensor.raw.dtype, self._lanes(tensor, scope), stride)

    def _store(self, tensor: LogicalTensor, value: Value, scope: _Scope) -> None:
        pointer, stride = self._address(tensor, scope)
        self.code.store(pointer, value.widen(self._lanes(tensor, scope)), stride)

    def _compute(self, op: TileOp, scope: _Scope) -> Value:
        result = result_of(op)
        lanes = self._lanes(result, scope)
        if op.opcode == COPY_IN:
            return self._load(op.operands[0], scope)
        if op.opcode == FILL:
            return self.code.constant(
                np.frombuffer(op.value, result.raw.dtype)[0], result.raw.dtype
            )
        if op.opcode == IOTA:
            first = self.code.add(self._index(op.scalar), scope.indices.get(op.axis, 0))
            start = self.code.value(f"bitcast i64 {first} to <1 x i64>", INT64, 1).widen(lanes)
            steps = f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>"
            return start + Value(self.code, steps, INT64, lanes)
        operands = [scope.values[operand.magic].widen(lanes) for operand in op.operands]
        if op.opcode == ops.CAST.name:
            return cast(operands[0], result.raw.dtype)
        return EMITTERS[op.opcode](*operands)

    def _advance(self, body: Sequence[TileOp], scope: _Scope, saved: set[int]) -> None:
        """Emit each op as soon as its axes have loops, which hoists it out of the deeper ones."""
        for op in body:
            result = result_of(op)
            if result.magic in scope.values or not result.axes <= scope.indices.keys():
                continue
            if result.magic in saved:
                scope.values[result.magic] = self._load(result, scope)
            elif op.opcode == COPY_IN or (
                not is_reduction(op) and all(x.magic in scope.values for x in op.operands)
            ):
                self._define(result, self._compute(op, scope), scope)

    def _define(self, tensor: LogicalTensor, value: Value, scope: _Scope) -> None:
        scope.values[tensor.magic] = value
        if tensor.magic in self.slots:
            self._store(tensor, value, scope)

    def _spans(self, axis: int) -> list[tuple[Index, Index, int]]:
        """The start, stop and step of an axis's loops: whole vectors, then the rest singly."""
        extent, lanes = self.extents[axis], self.plan.lanes
        if axis != self.plan.vector_axis:
            return [(0, extent, 1)]
        if _is_multiple(self.valid[axis], lanes):
            return [(0, extent, lanes)]
        whole: Index = (
            extent & -lanes
            if isinstance(extent, int)
            else self.code.register(f"and i64 {extent}, {-lanes}")
        )
        return [(0, whole, lanes), (whole, extent, 1)]

    def _enter(self, scope: _Scope, axis: int, index: Index, step: int) -> _Scope:
        lanes = step if axis == self.plan.vector_axis else scope.lanes
        return replace(
            scope, indices=scope.indices | {axis: index}, lanes=lanes, values=dict(scope.values)
        )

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
        for start, stop, step in self._spans(axes[0]):

            def body(index: Index, _: object, step: int = step) -> None:
                self._nest(axes[1:], self._enter(scope, axes[0], index, step), prepare, finish)

            self.code.loop(start, stop, step, body)

    def _reduce(self, op: TileOp, scope: _Scope, prepare: Callable[[_Scope], None]) -> None:
        reduction, (operand,), result = ops.OPS[op.opcode], op.operands, result_of(op)
        assert reduction.combine is not None
        combine, dtype = EMITTERS[reduction.combine.name], result.raw.dtype
        across_lanes = op.axis == self.plan.vector_axis
        total: Value | None = self.code.constant(identity(reduction, dtype), dtype)
        for start, stop, step in self._spans(op.axis):

            def body(index: Index, partial: Value | None, step: int = step) -> Value:
                assert partial is not None
                inner = self._enter(scope, op.axis, index, step)
                prepare(inner)
                return combine(partial, inner.values[operand.magic].widen(partial.lanes))

            assert total is not None
            lanes = step if across_lanes else self._lanes(result, scope)
            total = self.code.loop(start, stop, step, body, total.widen(lanes))
            while across_lanes and total is not None and (half := total.lanes // 2):
                low, high = list(range(half)), list(range(half, 2 * half))
                total = combine(total.shuffle(low), total.shuffle(high))
        assert total is not None
        self._define(result, total, scope)

    def _sweep(self, sweep: Sweep, scope: _Scope, saved: set[int]) -> None:
        def prepare(inner: _Scope) -> None:
            self._advance(sweep.body, inner, saved)

        def finish(inner: _Scope) -> None:
            for sink in sweep.sinks:
                if is_reduction(sink):
                    self._reduce(sink, inner, prepare)
                else:
                    self._store(result_of(sink), inner.values[sink.operands[0].magic], inner)

        axes = result_of(sweep.sinks[0]).axes - set(self.plan.outer)
        self._nest(
            sorted(axes, key=lambda a: (a == self.plan.vector_axis, a)), scope, prepare, finish
        )
        saved.update(self.slots.keys() & {result_of(op).magic for op in sweep.body + sweep.sinks})

    def generate(self) -> None:
        needed = {result_of(op).magic: op for sweep in self.plan.sweeps for op in sweep.body}
        shared = [needed[magic] for magic in sorted(needed)]

        def run_sweeps(scope: _Scope) -> None:
            saved: set[int] = set()
            for sweep in self.plan.sweeps:
                self._sweep(sweep, scope, saved)

        self._nest(self.plan.outer, _Scope(), lambda s: self._advance(shared, s, set()), run_sweeps)
        self.code.statement("ret void")


def generate_kernel(
    program: TileProgram, name: str, definitions: dict[str, str], register_bytes: int
) -> NativeKernel:
    code = Code(definitions)
    generator = _Generator(program, code, register_bytes)
    generator.generate()
    return NativeKernel(code.function(f"void @{name}({PARAMETERS})"), generator.scratch_size)
