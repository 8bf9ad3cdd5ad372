"""Assembles a tile program, and places its tiles in the core's memories."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pijit.fusion.kernels import Core
from pijit.ir.graph import Node
from pijit.ir.symbolic import Dim, call, ceil_div, static_all
from pijit.ir.types import DType, TensorType
from pijit.targets import Target
from pijit.tiling.program import (
    END_LOOP,
    LOOP,
    LogicalTensor,
    Memory,
    Operand,
    RawTensor,
    TileOp,
    TileProgram,
)


class DoesNotFit(Exception):
    """The tiles that are live together overflow one of the core's memories."""


@dataclass(frozen=True)
class Cut:
    """An axis of ``extent`` elements in tiles of ``size``. ``index`` says which tile."""

    extent: int
    size: int
    index: Dim = 0

    @property
    def count(self) -> Dim:
        return ceil_div(self.extent, self.size)

    @property
    def start(self) -> Dim:
        return 0 if self.size >= self.extent else self.index * self.size

    @property
    def valid(self) -> Dim:
        if self.extent % self.size == 0:
            return self.size
        return call("min", self.size, self.extent - self.start)


UNIT = Cut(1, 1)


class Placement(NamedTuple):
    """A tile's bytes in its memory, and the ops between which it is live."""

    memory: Memory
    start: int
    end: int
    first_op: int
    last_op: int


class BuiltProgram(NamedTuple):
    program: TileProgram
    operands: tuple[Operand, ...]
    origins: tuple[Node, ...]
    """The graph node of each op."""
    placements: dict[int, Placement]
    """By the tile's magic."""


def capacity(target: Target, memory: Memory) -> int:
    size: int = getattr(target.vector if memory is Memory.UB else target.cube, memory.name.lower())
    return size


def _alignment(target: Target, memory: Memory) -> int:
    if target.cube is None or memory in (Memory.UB, Memory.L1):
        return target.vector.alignment
    return target.cube.alignment


class ProgramBuilder:
    def __init__(self, target: Target, core: Core) -> None:
        self.target = target
        self.core = core
        self.ops: list[TileOp] = []
        self.origins: list[Node] = []
        self.operands: list[Operand] = []
        self._magics = 0

    def _tensor(
        self, type: TensorType, memory: Memory, address: int, cuts: Sequence[Cut]
    ) -> LogicalTensor:
        magic, self._magics = self._magics, self._magics + 1
        return LogicalTensor(
            magic,
            RawTensor(magic, type.dtype, type.shape, type.strides, memory, address),
            tuple(cut.start if memory is Memory.GM else 0 for cut in cuts),
            tuple(cut.size for cut in cuts),
            tuple(cut.valid for cut in cuts),
        )

    def window(
        self, dtype: DType, operand: Operand, strides: Sequence[Dim], cuts: Sequence[Cut]
    ) -> LogicalTensor:
        """This task's part of a tensor in global memory."""
        self.operands.append(operand)
        type = TensorType(dtype, tuple(cut.extent for cut in cuts), tuple(strides))
        return self._tensor(type, Memory.GM, len(self.operands) - 1, cuts)

    def tile(self, dtype: DType, memory: Memory, cuts: Sequence[Cut]) -> LogicalTensor:
        return self._tensor(TensorType.dense(dtype, [cut.size for cut in cuts]), memory, 0, cuts)

    def emit(
        self, origin: Node, opcode: str, result: Any, *operands: LogicalTensor, **attrs: Any
    ) -> Any:
        self.ops.append(TileOp(opcode, result, operands, **attrs))
        self.origins.append(origin)
        return result

    def finish(self, grid: Sequence[Dim]) -> BuiltProgram:
        placements = self._allocate()

        def placed(tensor: Any) -> Any:
            if tensor is None or tensor.raw.memory is Memory.GM:
                return tensor
            return replace(tensor, raw=replace(tensor.raw, address=placements[tensor.magic].start))

        ops = tuple(
            replace(op, result=placed(op.result), operands=tuple(map(placed, op.operands)))
            for op in self.ops
        )
        program = TileProgram(self.core, tuple(grid), ops)
        return BuiltProgram(program, tuple(self.operands), tuple(self.origins), placements)

    def _lives(self) -> dict[LogicalTensor, list[int]]:
        lives: dict[LogicalTensor, list[int]] = {}
        loop_start = 0
        for index, op in enumerate(self.ops):
            for tensor in (*op.operands, op.result):
                if tensor is not None and tensor.raw.memory is not Memory.GM:
                    lives.setdefault(tensor, [index, index])[1] = index
            if op.opcode == LOOP:
                loop_start = index
            elif op.opcode == END_LOOP:  # What a loop takes from outside must last for all trips.
                for life in lives.values():
                    if life[0] < loop_start < life[1]:
                        life[1] = index
        return lives

    def _allocate(self) -> dict[int, Placement]:
        """First fit, in order of birth."""
        placements: dict[int, Placement] = {}
        live: list[Placement] = []
        for tensor, (first, last) in self._lives().items():
            memory, alignment = tensor.raw.memory, _alignment(self.target, tensor.raw.memory)
            size = math.prod(static_all(tensor.raw.shape)) * tensor.raw.dtype.itemsize
            size = -(-size // alignment) * alignment
            live = sorted((p for p in live if p.last_op >= first), key=lambda p: p.start)
            start = 0
            for other in live:
                if other.memory is memory and other.start < start + size:
                    start = max(start, other.end)
            if start + size > capacity(self.target, memory):
                raise DoesNotFit(f"{memory.value} holds {capacity(self.target, memory)} bytes")
            placements[tensor.magic] = Placement(memory, start, start + size, first, last)
            live.append(placements[tensor.magic])
        return placements
