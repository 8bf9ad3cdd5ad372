"""Makes a module's kernels note which elements of an input they write, so that undoing is exact.

An input's *dirty map* is a workspace in the input's own layout, with a byte for each element. Each
store to the input gets a twin, with the same mask or indices, that sets those bytes.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pijit.ir.symbolic import Dim, call, static_all, symbols_in
from pijit.ir.types import DType, TensorType
from pijit.native.control.reserving import swap_groups
from pijit.program import control
from pijit.program.buffers import Buffer, Role
from pijit.program.control import Operand, Step
from pijit.program.functions import DeviceFunction, make_function
from pijit.program.module import Module
from pijit.program.operations import Operation
from pijit.program.tensors import LogicalTensor, MemorySpace, RawTensor
from pijit.program.tiles import COPY_IN, COPY_OUT, FILL, TileOp, TileProgram

NO_NODE = -1
_SPARSEST = 8
"""A view that has at least one element in so many is saved by pages, gaps and all."""
_ONES = b"\x01" * 8


class DirtyMap(NamedTuple):
    """Where a slot's dirty map is."""

    slot: int
    unit: int
    """The bytes that each of its bytes stands for: an element, or a part of a complex one."""
    origin: Dim
    """The place of the first element, which is not the lowest if a stride is negative."""


def unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


def _span_if_short(type: TensorType) -> int | None:
    """Return the bytes that a view with gaps reaches over, if it is known to fill many of them."""
    if symbols_in((type.shape, type.strides)) or min(strides := static_all(type.strides)) < 0:
        return None
    shape = static_all(type.shape)
    elements = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    return elements * type.dtype.itemsize if elements <= _SPARSEST * math.prod(shape) else None


class _TwinWriter:
    """The ops and operands of one operation, to which twins are added."""

    def __init__(self, operation: Operation, ones: int) -> None:
        self.ops, self.operands = list(operation.program.ops), list(operation.operands)
        self._ones = ones
        self._magic = max(max(x.magic, x.raw.magic) for op in self.ops for x in op.tensors)

    def _renamed(self, tensor: LogicalTensor, raw: RawTensor) -> LogicalTensor:
        self._magic += 1
        return replace(tensor, magic=self._magic, raw=replace(raw, magic=self._magic))

    def _bound(self, tensor: LogicalTensor, dtype: DType, operand: Operand) -> LogicalTensor:
        """Return a window like ``tensor``, on a new operand."""
        self.operands.append(operand)
        raw = replace(tensor.raw, dtype=dtype, address=len(self.operands) - 1)
        return self._renamed(tensor, raw)

    def _number(
        self, opcode: str, window: LogicalTensor, *operands: LogicalTensor, value: bytes = b""
    ) -> LogicalTensor:
        """Add an op whose result is a tile of one element, with the window's dtype and rank."""
        shape = (1,) * len(window.shape)
        raw = RawTensor(0, window.raw.dtype, shape, shape, MemorySpace.UB, 0)
        tile = self._renamed(LogicalTensor.whole(raw), raw)
        self.ops.append(TileOp(opcode, tile, operands, value=value))
        return tile

    def add_twin(self, op: TileOp, dirty: DirtyMap) -> None:
        assert op.result is not None
        raw, places = op.result.raw, op.operands[1:]
        dtype, target = unsigned(raw.dtype.itemsize // dirty.unit), self.operands[raw.address]
        offset = dirty.origin + target.offset // dirty.unit
        window = self._bound(op.result, dtype, Operand(dirty.slot, offset, target.group))
        if op.opcode == COPY_OUT:
            ones = self._number(FILL, window, value=_ONES[: dtype.itemsize])
            if not window.axes:  # A CPU starts a load early, but waits for a store that misses.
                source = self._bound(window, dtype, self.operands[window.raw.address])
                ones = self._number("or", window, ones, self._number(COPY_IN, window, source))
        else:  # An ordered op takes all its operands from global memory.
            number = LogicalTensor.whole(RawTensor(0, dtype, (), (), MemorySpace.GM, 0))
            ones = self._bound(number, dtype, Operand(self._ones, 0, target.group))
            places = tuple(
                self._bound(each, each.raw.dtype, self.operands[each.raw.address])
                for each in places
            )
        self.ops.append(TileOp(op.opcode, window, (ones, *places), scalar=op.scalar))


class DirtyTracking:
    """A ``module`` whose ``functions`` keep dirty maps of the ``inputs``."""

    def __init__(self, module: Module, inputs: Collection[int], functions: Collection[int]) -> None:
        self.module, self._buffers = module, list(module.buffers)
        self.maps: dict[int, DirtyMap] = {}
        """By slot. A map follows its block through swaps, so each slot that it visits has one."""
        self.copies: dict[int, int] = {}
        """For each input that is sparse or swapped, the workspace in which it is saved whole."""
        self.spans: dict[int, Dim] = {}
        """For each of the others, the bytes from its first element to the end of its last."""
        self.reserves: list[control.Reserve] = []
        """The steps that must run before a journal is opened."""
        if not inputs:
            return
        groups = swap_groups(module)
        for slot in sorted(inputs):
            buffer = module.buffers[slot]
            assert buffer.type is not None
            if slot not in self.maps:
                self._add_maps(groups[slot], buffer.type)
            span = buffer.size if buffer.type.is_dense else _span_if_short(buffer.type)
            if len(groups[slot]) > 1 or span is None:
                self.copies[slot] = self._workspace(buffer.size)
            else:
                self.spans[slot] = span
        self._ones, type = len(self._buffers), TensorType.dense(unsigned(1), (len(_ONES),))
        self._buffers.append(Buffer(Role.CONSTANT, self._ones, len(_ONES), type, _ONES))
        self._programs: dict[TileProgram, TileProgram] = {}
        tracked = list(module.functions)
        for number in functions:
            tracked[number] = self._function(tracked[number])
        steps = self._with_swaps(module.steps)
        self.module = replace(
            module, buffers=tuple(self._buffers), functions=tuple(tracked), steps=steps
        )

    def _workspace(self, size: Dim) -> int:
        slot = len(self._buffers)
        if isinstance(size, int):  # LLVM is then told that it overlaps nothing.
            self._buffers.append(Buffer(Role.WORKSPACE, slot, size))
            return slot
        self._buffers.append(Buffer(Role.WORKSPACE, slot, 0, late=True))
        self.reserves.append(control.Reserve(NO_NODE, slot, size))
        return slot

    def _add_maps(self, slots: Collection[int], type: TensorType) -> None:
        sizes = [
            tensor.raw.dtype.itemsize
            for function in self.module.functions
            for operation in function.operations
            for tensor, is_written in operation.program.global_tensors()
            if is_written and operation.operands[tensor.raw.address].slot in slots
        ]
        unit = min([type.dtype.itemsize, len(_ONES), *sizes])
        parts = type.dtype.itemsize // unit
        origin: Dim = 0
        elements = type.size
        if not type.is_dense:
            reaches = [(n - 1) * stride for n, stride in zip(type.shape, type.strides, strict=True)]
            origin = -sum(call("min", each, 0) for each in reaches)
            elements = origin + sum(call("max", each, 0) for each in reaches) + 1
        for slot in sorted(slots):
            self.maps[slot] = DirtyMap(self._workspace(elements * parts), unit, origin * parts)

    def _function(self, function: DeviceFunction) -> DeviceFunction:
        operations = list(map(self._operation, function.operations))
        return make_function(operations, [each.successors for each in operations], self._buffers)

    def _operation(self, operation: Operation) -> Operation:
        writer = _TwinWriter(operation, self._ones)
        for op in operation.program.ops:
            if op.result is None or op.result.raw.memory is not MemorySpace.GM:
                continue
            if dirty := self.maps.get(operation.operands[op.result.raw.address].slot):
                writer.add_twin(op, dirty)
        if len(writer.ops) == len(operation.program.ops):
            return operation
        program = replace(operation.program, ops=tuple(writer.ops))
        program = self._programs.setdefault(program, program)  # Equal programs share their code.
        return replace(operation, program=program, operands=tuple(writer.operands))

    def _with_swaps(self, steps: Sequence[Step]) -> tuple[Step, ...]:
        """Return the steps, with a swap of the dirty maps beside each swap of tracked slots."""
        result: list[Step] = []
        for step in steps:
            if isinstance(step, control.Loop):
                step = replace(step, body=self._with_swaps(step.body))
            elif isinstance(step, control.Branch):
                then, otherwise = self._with_swaps(step.then), self._with_swaps(step.otherwise)
                step = replace(step, then=then, otherwise=otherwise)
            elif isinstance(step, control.Swap) and step.first in self.maps:
                first, second = self.maps[step.first], self.maps[step.second]
                result.append(control.Swap(step.node, first.slot, second.slot))
            result.append(step)
        return tuple(result)
