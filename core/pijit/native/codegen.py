"""Turns a vector tile program into LLVM IR that runs any task of its grid."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pijit.ir import ops
from pijit.ir.symbolic import Dim
from pijit.ir.types import INT64
from pijit.native import llvm
from pijit.native.builder import Code, Index, Value
from pijit.native.elementwise import apply, cast
from pijit.native.indices import Indices
from pijit.native.ordered import byte_offset, emit_ordered
from pijit.native.plan import Sweep, plan, result_of
from pijit.tiling.program import (
    COPY_IN,
    FILL,
    IOTA,
    LOOP,
    LOOP_INDEX,
    ORDERED,
    TileOp,
    TileProgram,
    grid_name,
)
from pijit.tiling.tensors import LogicalTensor

PARAMETERS = "ptr noalias %arguments, i64 %task, ptr %scratch"
"""The arguments are each operand's address, and then the value of each of the program's symbols."""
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
    def __init__(
        self, program: TileProgram, pointers: Sequence[str], indices: Indices, scratch: str
    ) -> None:
        self.program, self.code, self.index, self.scratch = program, indices.code, indices, scratch
        self.plan = plan(program, llvm.register_bytes())
        self.valid = {a: result_of(op).valid[a] for op in program.ops for a in result_of(op).axes}
        self.extents = {axis: indices(valid) for axis, valid in self.valid.items()}
        self.corners: dict[int, str] = {}
        self.strides: dict[int, dict[int, Index]] = {}
        for tensor, _ in program.global_tensors():
            raw = tensor.raw
            strides = [stride * raw.dtype.itemsize for stride in raw.strides]
            start = sum(a * b for a, b in zip(tensor.offset, strides, strict=True))
            self.corners[tensor.magic] = self.code.offset(pointers[raw.address], indices(start))
            self.strides[tensor.magic] = {axis: indices(strides[axis]) for axis in tensor.axes}
        self.scratch_size = 0
        self.slots = {magic: self._reserve(tensor) for magic, tensor in self.plan.kept.items()}

    def _reserve(self, tensor: LogicalTensor) -> tuple[str, dict[int, Index]]:
        """Scratch memory for a kept tile: its address, and its inner axes' strides in bytes."""
        vector_axis, outer = self.plan.vector_axis, self.plan.outer
        size = tensor.raw.dtype.itemsize * (self.plan.lanes if vector_axis in outer else 1)
        strides: dict[int, Index] = {}
        for axis in sorted(tensor.axes - set(outer), key=lambda a: (a != vector_axis, -a)):
            strides[axis], size = size, size * tensor.shape[axis]
        address = self.code.offset(self.scratch, self.scratch_size)
        self.scratch_size += math.ceil(size / SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        return address, strides

    def _lanes(self, tensor: LogicalTensor, scope: _Scope) -> int:
        return scope.lanes if self.plan.vector_axis in tensor.axes else 1

    def _address(self, tensor: LogicalTensor, scope: _Scope) -> tuple[str, Index]:
        """Where the current element lies, and the byte stride from one lane to the next."""
        itemsize = tensor.raw.dtype.itemsize
        if tensor.magic in self.slots:
            pointer, strides = self.slots[tensor.magic]
        else:
            pointer, strides = self.corners[tensor.magic], self.strides[tensor.magic]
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

    def _copy_out(self, op: TileOp, scope: _Scope) -> None:
        window = result_of(op)
        value = scope.values[op.operands[0].magic].widen(self._lanes(window, scope))
        if op.combine:
            is_later = self.code.integer(self.index.symbols[LOOP_INDEX]).test("gt", 0)
            new = value
            value = (
                self.code.when(
                    is_later, lambda: apply(op.combine, self._load(window, scope), new), new
                )
                or new
            )
        self._store(window, value, scope)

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
            along = scope.indices[op.axis] if result.axes else 0
            start = self.code.integer(self.code.add(self.index(op.scalar), along)).widen(lanes)
            steps = f"<{', '.join(f'i64 {lane}' for lane in range(lanes))}>"
            return start if lanes == 1 else start + Value(self.code, steps, INT64, lanes)
        if op.opcode == ops.GATHER.name:
            source, *places = op.operands
            indices = [scope.values[place.magic].widen(lanes) for place in places]
            offsets = byte_offset(source, indices, self.index)
            each = [offsets.lane(lane).name for lane in range(lanes)]
            return self.code.load_each(each, self.corners[source.magic], result.raw.dtype)
        operands = [scope.values[operand.magic].widen(lanes) for operand in op.operands]
        if op.opcode == ops.CAST.name:
            return cast(operands[0], result.raw.dtype)
        return apply(op.opcode, *operands)

    def _advance(self, body: Sequence[TileOp], scope: _Scope, saved: set[int]) -> None:
        """Emit each op as soon as its axes have loops, which hoists it out of the deeper ones."""
        for op in body:
            result = result_of(op)
            if result.magic in scope.values or not result.axes <= scope.indices.keys():
                continue
            if result.magic in saved:
                scope.values[result.magic] = self._load(result, scope)
            elif not op.is_reduction and all(
                x.magic in scope.values or x.magic in self.corners for x in op.operands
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
        combine, dtype = partial(apply, reduction.combine.name), result.raw.dtype
        across_lanes = op.axis == self.plan.vector_axis
        total: Value | None = self.code.constant(ops.identity(reduction, dtype), dtype)
        for start, stop, step in self._spans(op.axis):

            def body(index: Index, so_far: Value | None, step: int = step) -> Value:
                assert so_far is not None
                inner = self._enter(scope, op.axis, index, step)
                prepare(inner)
                return combine(so_far, inner.values[operand.magic].widen(so_far.lanes))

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
                if sink.is_reduction:
                    self._reduce(sink, inner, prepare)
                else:
                    self._copy_out(sink, inner)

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


def emit_task(
    program: TileProgram, pointers: Sequence[str], indices: Indices, task: Index, scratch: str
) -> int:
    """Code for one task, given each operand's address. Gives the bytes of scratch that it needs."""
    code, first = indices.code, program.ops[0]
    if first.opcode in ORDERED:
        emit_ordered(first, pointers, indices)
        return 0
    places: dict[str, Index] = {grid_name(axis): 0 for axis in range(len(program.grid))}
    cut = [axis for axis, count in enumerate(program.grid) if count not in (0, 1)]
    for axis in reversed(cut[1:]):
        count = indices(program.grid[axis])
        places[grid_name(axis)] = code.register(f"urem i64 {task}, {count}")
        task = code.register(f"udiv i64 {task}, {count}")
    places.update({grid_name(axis): task for axis in cut[:1]})
    body = replace(program, ops=program.ops[1:-1]) if first.opcode == LOOP else program
    sizes = [0]

    def trip(index: Index, _: object) -> None:
        inner = indices.with_symbols(places | {LOOP_INDEX: index})
        generator = _Generator(body, pointers, inner, scratch)
        generator.generate()
        sizes.append(generator.scratch_size)

    code.loop(0, indices(program.trips), 1, trip)
    return max(sizes)


def generate_kernel(program: TileProgram, name: str, definitions: dict[str, str]) -> NativeKernel:
    code = Code(definitions)
    count = sum(1 for _ in program.global_tensors())
    pointers = [code.word("%arguments", number, "ptr") for number in range(count)]
    symbols = {s: code.word("%arguments", n) for n, s in enumerate(program.symbols(), count)}
    scratch_size = emit_task(program, pointers, Indices(code, symbols), "%task", "%scratch")
    code.statement("ret void")
    return NativeKernel(code.function(f"void @{name}({PARAMETERS})"), scratch_size)
