"""Emits each term at one place of a loop nest, and finds its elements in memory."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from pijit.ir import ops
from pijit.ir.symbolic import Dim, Sym, static
from pijit.ir.types import DTYPES, INT64, DType
from pijit.native.kernels import access
from pijit.native.kernels.plan import LoopPlan
from pijit.native.kernels.terms import POSITION_TEST, RehearsedStore, Term, result_of, window_of
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue
from pijit.native.math import flags
from pijit.native.math.elementwise import apply, cast
from pijit.native.math.indices import IndexEmitter
from pijit.program.tensors import MemorySpace
from pijit.program.tiles import (
    COPY_IN,
    FILL,
    IOTA,
    LOOP_INDEX,
    TileOp,
    is_tiling_symbol,
    marked_pair,
)

SCRATCH_ALIGNMENT = 64
_INT32 = DTYPES["i32"]


class TileMemory(NamedTuple):
    """A tile in memory: its first element, and the bytes from one to the next along each axis."""

    pointer: str
    strides: Mapping[int, Index]


def windows_of(
    body: Sequence[TileOp], pointers: Sequence[str], indices: IndexEmitter
) -> dict[int, TileMemory]:
    """Return where this task's windows on global memory lie, by their magics."""
    windows = {}
    used = [(x, marked_pair(op)) for op in body for x in op.tensors]
    for tensor, pair in (each for each in used if each[0].raw.memory is MemorySpace.GM):
        size = tensor.raw.dtype.itemsize
        strides = [stride * size for stride in tensor.raw.strides]
        operand, place = pair or (tensor.raw.address, 0)  # A pair shares one address.
        start = sum(a * b for a, b in zip(tensor.offset, strides, strict=True))
        corner = indices.code.offset(pointers[operand], indices(start))
        corner = indices.code.offset(corner, place * size)
        windows[tensor.magic] = TileMemory(corner, {a: indices(strides[a]) for a in tensor.axes})
    return windows


def moved(
    code: FunctionBuilder,
    body: Sequence[TileOp],
    windows: Mapping[int, TileMemory],
    starts: Mapping[int, Index],
) -> dict[int, TileMemory]:
    """Return the windows, with those that ``body`` loads and stores advanced to ``starts``."""
    result = dict(windows)
    for magic in (window.magic for op in body if (window := window_of(op))):
        pointer, strides = windows[magic]
        for axis, start in starts.items():
            pointer = code.offset(pointer, code.scale(start, strides.get(axis, 0)))
        result[magic] = TileMemory(pointer, strides)
    return result


class LoopScope(Struct, frozen=True):
    """A place in a loop nest: the loops that enclose it, and the terms' values there."""

    indices: dict[int, Index] = field(default_factory=dict)
    lanes: int = 1
    count: int = 1
    """The lanes that hold elements. At a ragged end the others repeat the last."""
    values: dict[Term, LLVMValue] = field(default_factory=dict)


class TermEmitter:
    """The emitter of single terms: their loads, their arithmetic and their stores.

    ``windows`` go by magic. ``starts`` say where they begin, if not at the tile's corner.
    """

    def __init__(
        self,
        plan: LoopPlan,
        indices: IndexEmitter,
        windows: Mapping[int, TileMemory],
        extents: Mapping[int, Index],
        scratch: str,
        starts: Mapping[int, Index] | None = None,
    ) -> None:
        self.plan, self.index, self.code = plan, indices, indices.code
        self.windows, self.extents, self.starts = windows, extents, starts or {}
        self.scratch, self.scratch_size = scratch, 0
        self.slots = {term: self._reserve(term) for term in plan.kept}

    def _reserve(self, term: Term) -> TileMemory:
        """Return new scratch memory for a kept term. Its rows are padded to whole vectors."""
        plan, size = self.plan, term.dtype.itemsize
        is_staged = any(term in sweep.sinks for sweep in plan.staging)
        inner = term.axes if is_staged else term.axes - set(plan.outer)
        strides: dict[int, Index] = {}
        if plan.vector_axis in term.axes - inner:
            size *= plan.lanes
        for axis in sorted(inner, key=lambda a: (a != plan.vector_axis, -a)):
            length, unit = plan.axes[axis].size, plan.lanes if axis == plan.vector_axis else 1
            strides[axis], size = size, size * (length + -length % unit)
        return TileMemory(self._scratch_bytes(size), strides)

    def _scratch_bytes(self, size: int) -> str:
        """Return the address of so many new bytes of scratch memory."""
        address = self.code.offset(self.scratch, self.scratch_size)
        self.scratch_size += math.ceil(size / SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        return address

    def _lanes(self, term: Term, scope: LoopScope) -> int:
        return scope.lanes if self.plan.vector_axis in term.axes else 1

    def _address(self, cells: TileMemory, scope: LoopScope) -> str:
        pointer = cells.pointer
        for axis, index in scope.indices.items():
            pointer = self.code.offset(pointer, self.code.scale(index, cells.strides.get(axis, 0)))
        return pointer

    def _place(self, term: Term, scope: LoopScope) -> tuple[str, int, Index]:
        """Return a load's or a store's address, its number of elements and their byte stride."""
        window, vector = window_of(term.op), self.plan.vector_axis
        assert window is not None
        cells, shift = self.windows[window.magic], self.index(term.shift * term.dtype.itemsize)
        pointer = self.code.offset(self._address(cells, scope), shift)
        if vector in term.axes:
            return pointer, scope.count, cells.strides[vector]
        return pointer, 1, 0

    def _load(self, term: Term, scope: LoopScope) -> LLVMValue:
        pointer, count, stride = self._place(term, scope)
        lanes, pair = self._lanes(term, scope), marked_pair(term.op)
        if pair and count == lanes and access.is_paired(stride, term.dtype, count):
            is_mixed = self.plan.mixes_lanes
            return access.load_of_pair(self.code, pointer, term.dtype, count, pair[1], is_mixed)
        return access.load(self.code, pointer, term.dtype, count, stride, lanes)

    def _load_kept(self, term: Term, scope: LoopScope) -> LLVMValue:
        """Load a kept term from scratch memory."""
        pointer, lanes = self._address(self.slots[term], scope), self._lanes(term, scope)
        return self.code.load(pointer, term.dtype, lanes, term.dtype.itemsize)

    def _define(self, term: Term, value: LLVMValue, scope: LoopScope) -> None:
        """Record a term's value, and store it in scratch memory if it is kept."""
        scope.values[term] = value
        if term in self.slots:
            pointer = self._address(self.slots[term], scope)
            self.code.store(pointer, value.widen(self._lanes(term, scope)), term.dtype.itemsize)

    def _joined_after_first(
        self, trip: Index, combine: str, old: Callable[[], LLVMValue], new: LLVMValue
    ) -> LLVMValue:
        """Return ``new`` in trip 0, and in later trips its combination with ``old()``."""
        if trip == 0:
            return new
        is_later = self.code.integer(trip).test("gt", 0)
        return self.code.when(is_later, lambda: apply(combine, old(), new), new) or new

    def _store(self, term: Term, scope: LoopScope) -> None:
        parts = [scope.values[operand].widen(self._lanes(term, scope)) for operand in term.operands]
        is_rehearsed = isinstance(term.op, RehearsedStore)
        for operand, part in zip(term.operands, parts, strict=True):
            # In a loop, LLVM would compute only the last of the values that go to one place.
            if is_rehearsed or (operand.can_raise and self.code.kept_bits):
                flags.keep(part)
        if is_rehearsed:
            return
        if combine := term.op.combine:
            trip = self.index.symbols[LOOP_INDEX]
            parts = [
                self._joined_after_first(trip, combine, lambda: self._load(term, scope), *parts)
            ]
        pointer, count, stride = self._place(term, scope)
        if parts[0].literal and parts[0].type in ("float", "double"):
            parts[0] = flags.opaque(parts[0])  # Or LLVM may fold a loop that starts from it.
        if term.op.is_masked_store:
            access.store_masked(pointer, parts[0], parts[1], count, stride)
        else:
            access.store(pointer, parts, count, stride, self.plan.mixes_lanes)

    def _first_position(self, term: Term, scope: LoopScope) -> Index:
        """Return the value in an iota's first lane."""
        first = self.index(term.op.scalar + term.shift)
        for axis in result_of(term.op).axes:
            place = self.code.add(scope.indices.get(axis, 0), self.starts.get(axis, 0))
            first = self.code.add(first, place)
        return first

    def _gather(self, term: Term, scope: LoopScope) -> LLVMValue:
        """Emit a gather. An index that counts along the lanes makes it a strided load."""
        code, source, lanes = self.code, term.op.operands[0], self._lanes(term, scope)
        pointer, offsets = self.windows[source.magic].pointer, None
        step: Dim = 0
        wrapped = None
        for place, size, stride in zip(
            term.operands, source.raw.shape, source.raw.strides, strict=True
        ):
            stride, index = stride * term.dtype.itemsize, scope.values[place]
            counts = place.opcode == IOTA and self.plan.vector_axis in place.axes
            if counts and _may_be_negative(place) and self._is_run(term, size, stride, scope):
                wrapped = self._first_position(place, scope), static(size)
                continue
            if counts and not _may_be_negative(place):
                first = self._first_position(place, scope)
                pointer = code.offset(pointer, code.scale(first, self.index(stride)))
                step += stride
                continue
            length, apart = (code.integer(self.index(n)).widen(index.lanes) for n in (size, stride))
            offset = index.test("lt", 0).select(index + length, index) * apart
            if offset.lanes == 1:
                pointer = code.offset(pointer, offset.name)
            else:
                offsets = offsets + offset if offsets else offset
        if wrapped:
            first, size = wrapped
            return access.load_wrapping(code, pointer, term.dtype, first, size, scope.count, lanes)
        if offsets is None:
            count = 1 if step == 0 else scope.count
            return access.load(code, pointer, term.dtype, count, self.index(step), lanes)
        if step != 0:
            offsets += self._lane_numbers(scope) * code.integer(self.index(step)).widen(lanes)
        return access.gather(pointer, offsets, term.dtype)

    def _is_run(self, gather: Term, size: Dim, stride: Dim, scope: LoopScope) -> bool:
        """Return whether a gather moves along one axis alone, of a vector or more with no gaps."""
        moving = sum(self.plan.vector_axis in place.axes for place in gather.operands)
        is_long = isinstance(size, int) and size >= scope.count
        return moving == 1 and is_long and stride == gather.dtype.itemsize

    def _lane_numbers(self, scope: LoopScope, dtype: DType = INT64) -> LLVMValue:
        if scope.lanes == 1:
            return self.code.constant(0, dtype)
        numbers = (f"i{8 * dtype.itemsize} {min(n, scope.count - 1)}" for n in range(scope.lanes))
        return LLVMValue(self.code, f"<{', '.join(numbers)}>", dtype, scope.lanes)

    def _compute(self, term: Term, scope: LoopScope) -> LLVMValue:
        lanes = self._lanes(term, scope)
        if term.opcode == COPY_IN:
            return self._load(term, scope)
        if term.opcode == FILL:
            return self.code.constant(np.frombuffer(term.op.value, term.dtype)[0], term.dtype)
        if term.opcode == IOTA:
            first = self.code.integer(self._first_position(term, scope)).widen(lanes)
            return first if lanes == 1 else first + self._lane_numbers(scope)
        if term.opcode == POSITION_TEST:
            first = self.code.integer(self._first_position(term, scope))
            other = scope.values[term.operands[0]].intrinsic("smax", first - 1)
            lane = (other.intrinsic("smin", first + lanes) - first).convert("trunc", _INT32)
            return self._lane_numbers(scope, _INT32).test(term.relation, lane.widen(lanes))
        if term.opcode == ops.GATHER.name:
            return self._gather(term, scope)
        operands = [scope.values[operand].widen(lanes) for operand in term.operands]
        if term.may_fuse:
            product = operands[0] * operands[1]
            self.code.factors[product.name] = operands[0], operands[1]
            return product
        if term.opcode == ops.CAST.name:
            return cast(operands[0], term.dtype)
        if term.opcode == ops.WHERE.name:
            return _select(term, *operands)
        return apply(term.opcode, *operands)


def _may_be_negative(iota: Term) -> bool:
    """Return whether an iota may start below 0. One that has only a tile's place in it cannot."""
    first = iota.op.scalar
    if not isinstance(first, Sym):
        return first < 0
    return not all(
        count >= 0 and all(isinstance(x, str) and is_tiling_symbol(x) for x in factors)
        for factors, count in first.terms
    )


def _select(term: Term, test: LLVMValue, *choices: LLVMValue) -> LLVMValue:
    """Emit a ``where``, whose choices must raise their flags in the lanes not chosen too."""
    for operand, choice in zip(term.operands[1:], choices, strict=True):
        if operand.can_raise:
            flags.keep(choice)
    result = test.select(*choices)
    # LLVM would turn ``a / where(b == 0, 1, b)`` into a choice between ``a`` and ``a / b``.
    is_float = term.dtype.kind == "f" and term.dtype.itemsize > 2
    has_constant = any(choice.literal for choice in choices)
    return flags.opaque(result) if is_float and has_constant and term.axes else result
