"""Assembles a tile program, and places its tiles in the core's memories."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pijit.fusion.kernels import is_fixed
from pijit.ir.graph import Node
from pijit.ir.summation import part_bounds
from pijit.ir.symbolic import Dim, ceil_div, static
from pijit.ir.types import DType, TensorType
from pijit.program.control import Operand
from pijit.program.cores import CoreKind, capacity, holds_tiles, runs_simd_loops
from pijit.program.tensors import (
    LogicalTensor,
    MemorySpace,
    RawTensor,
    TileFormat,
    padded,
    valid_part,
)
from pijit.program.tiles import (
    COPY_IN,
    COPY_OUT,
    MOVE,
    TileOp,
    TileProgram,
    pair_mark,
    tile_lifetimes,
)
from pijit.targets import Target


class DoesNotFit(Exception):
    """Raised when the tiles that are live together overflow one of the core's memories."""


class TiledAxis(Struct, frozen=True):
    """An axis of ``extent`` elements in tiles of ``size``. ``index`` says which tile."""

    extent: Dim
    size: int
    index: Dim = 0

    @property
    def count(self) -> Dim:
        return ceil_div(self.extent, self.size)

    @property
    def start(self) -> Dim:
        return 0 if self.count == 1 else self.index * self.size

    @property
    def is_even(self) -> bool:
        return self.size == 1 or (is_fixed(self.extent) and self.extent % self.size == 0)

    @property
    def valid(self) -> Dim:
        return self.size if self.is_even else valid_part(self.extent, self.start, self.size)


class SubtreeAxis(TiledAxis, frozen=True):
    """An axis whose tiles are the subtrees of a pairwise sum. Any of them may be under ``size``."""

    parts: int = 1
    totals: int = 1

    @property
    def count(self) -> Dim:
        return self.parts

    @property
    def start(self) -> Dim:
        return part_bounds(static(self.extent), self.parts, self.totals, self.index)[0]

    @property
    def valid(self) -> Dim:
        return part_bounds(static(self.extent), self.parts, self.totals, self.index)[1]


UNIT = TiledAxis(1, 1)


def at_most(extent: Dim, size: int) -> int:
    """Return a tile size, cut down to the axis's extent if that is known and not 0."""
    return min(extent, size) if isinstance(extent, int) and extent else size


class Placement(NamedTuple):
    """A tile's bytes in its memory, and the ops between which it is live."""

    memory: MemorySpace
    start: int
    end: int
    first_op: int
    last_op: int


class BuiltProgram(NamedTuple):
    """A tile program, with its operands and what dumps and the inspector tell about it."""

    program: TileProgram
    operands: tuple[Operand, ...]
    origins: tuple[Node, ...]
    """The graph node of each op."""
    placements: dict[int, Placement]
    """By the tile's magic."""
    note: str = ""
    """Why its tile has its shape."""


def alignment(target: Target, memory: MemorySpace) -> int:
    if target.cube is None or memory in (MemorySpace.UB, MemorySpace.L1):
        return target.vector.alignment
    return target.cube.alignment


class ProgramBuilder:
    """A tile program under construction."""

    def __init__(self, target: Target, core: CoreKind) -> None:
        self.target = target
        self.core = core
        self.ops: list[TileOp] = []
        self.origins: list[Node] = []
        self.operands: list[Operand] = []
        self._magics = 0

    def _magic(self) -> int:
        self._magics += 1
        return self._magics - 1

    def whole(self, operand: Operand, type: TensorType) -> LogicalTensor:
        """Add an operand, and return all of its tensor in global memory."""
        self.operands.append(operand)
        address = len(self.operands) - 1
        raw = RawTensor(
            self._magic(), type.dtype, type.shape, type.strides, MemorySpace.GM, address
        )
        return LogicalTensor.whole(raw)

    def window(
        self, dtype: DType, operand: Operand, strides: Sequence[Dim], cuts: Sequence[TiledAxis]
    ) -> LogicalTensor:
        """Add an operand, and return this task's part of its tensor in global memory."""
        whole = self.whole(operand, TensorType(dtype, tuple(c.extent for c in cuts), (*strides,)))
        even = [axis for axis, cut in enumerate(cuts) if cut.is_even]
        part = whole.view(self._magic(), [c.size for c in cuts], [c.start for c in cuts], even)
        return replace(part, valid=tuple(cut.valid for cut in cuts))

    def _on_core(self, dtype: DType, memory: MemorySpace, shape: Sequence[int]) -> RawTensor:
        format = TileFormat.ND if memory is MemorySpace.UB else TileFormat.NZ
        type = TensorType.dense(dtype, padded(shape, dtype, format))
        return RawTensor(self._magic(), dtype, type.shape, type.strides, memory, 0, format)

    def tile(self, dtype: DType, memory: MemorySpace, cuts: Sequence[TiledAxis]) -> LogicalTensor:
        """Return a new tile in one of the core's memories. ``finish`` gives it its address."""
        shape, valid = tuple(cut.size for cut in cuts), tuple(cut.valid for cut in cuts)
        raw = self._on_core(dtype, memory, shape)
        return LogicalTensor(raw.magic, raw, (0,) * len(cuts), shape, valid, memory)

    def emit(
        self, origin: Node, opcode: str, result: Any, *operands: LogicalTensor, **attrs: Any
    ) -> Any:
        self.ops.append(TileOp(opcode, result, operands, **attrs))
        self.origins.append(origin)
        return result

    def resolve(self, origin: Node, tensor: LogicalTensor) -> LogicalTensor:
        """Emit the copies that bring a tensor to where it is wanted. L0 is fed through L1."""
        while tensor.has_conflict:
            is_global, goal = tensor.raw.memory is MemorySpace.GM, tensor.to_be
            hop = (
                MemorySpace.L1 if is_global and goal in (MemorySpace.L0A, MemorySpace.L0B) else goal
            )
            copy = tensor.clone(self._on_core(tensor.raw.dtype, hop, tensor.shape))
            pair = self._pair_with_earlier_load(tensor) if is_global else 0
            self.emit(origin, COPY_IN if is_global else MOVE, copy, tensor, scalar=pair)
            tensor = copy.wanted_in(goal)
        return tensor

    def assemble(
        self,
        origin: Node,
        tile: LogicalTensor,
        window: LogicalTensor,
        combine: str = "",
        mask: LogicalTensor | None = None,
    ) -> None:
        """Emit the copy of a tile out to its window on global memory, where a ``mask`` is true."""
        if mask is not None:
            self.emit(origin, COPY_OUT, window, tile.wanted_in(MemorySpace.GM), mask)
            return
        follows = runs_simd_loops(self.target) and self._follows_last_store(window)
        source = tile.wanted_in(MemorySpace.GM)
        self.emit(origin, COPY_OUT, window, source, combine=combine, scalar=int(follows))

    def _follows_last_store(self, window: LogicalTensor) -> bool:
        """Return whether a window is that of the last store, moved on by one element.

        So it is for the imaginary parts of complex numbers, which can be stored with the real ones.
        """
        last = next((op.result for op in reversed(self.ops) if op.opcode == COPY_OUT), None)
        return last is not None and self._is_next_to(last, window)

    def _is_next_to(self, lower: LogicalTensor, upper: LogicalTensor) -> bool:
        """Return whether a window on global memory is another one, moved on by one element."""
        if not lower.has_type_of(upper) or lower.raw.strides != upper.raw.strides:
            return False
        before, own = (self.operands[tensor.raw.address] for tensor in (lower, upper))
        moved = replace(before, offset=before.offset + upper.raw.dtype.itemsize)
        return (moved, lower.offset) == (own, upper.offset)

    def _pair_with_earlier_load(self, window: LogicalTensor) -> int:
        """Mark a load whose elements lie between a window's, and return the window's own mark.

        The two parts of complex numbers can then share the same loads of whole vectors.
        """
        if 2 not in window.raw.strides or not runs_simd_loops(self.target):
            return 0
        for number, op in enumerate(self.ops):
            if op.opcode != COPY_IN or op.scalar:
                continue
            for place, pair in enumerate([(window, op.operands[0]), (op.operands[0], window)]):
                if self._is_next_to(*pair):
                    self.ops[number] = replace(op, scalar=pair_mark(pair[0], 1 - place))
                    return pair_mark(pair[0], place)
        return 0

    def finish(self, grid: Sequence[Dim]) -> BuiltProgram:
        """Place the tiles and return the program, or raise ``DoesNotFit``."""
        placements, raws = self._allocate()

        def placed(tensor: Any) -> Any:
            if tensor is None or tensor.raw.memory is MemorySpace.GM:
                return tensor
            return replace(tensor, raw=raws[tensor.raw.magic])

        ops = tuple(
            replace(op, result=placed(op.result), operands=tuple(map(placed, op.operands)))
            for op in self.ops
        )
        program = TileProgram(self.core, tuple(grid), ops)
        return BuiltProgram(program, tuple(self.operands), tuple(self.origins), placements)

    def _allocate(self) -> tuple[dict[int, Placement], dict[int, RawTensor]]:
        """Give each tile an address, by first fit in order of first use."""
        placements: dict[int, Placement] = {}
        raws = {}
        live: list[Placement] = []
        for tensor, first, last in tile_lifetimes(self.ops):
            memory = tensor.raw.memory
            size = tensor.raw.size(alignment(self.target, memory))
            live = sorted((p for p in live if p.last_op >= first), key=lambda p: p.start)
            start = 0
            for other in live:
                if other.memory is memory and other.start < start + size:
                    start = max(start, other.end)
            if holds_tiles(self.target) and start + size > capacity(self.target, memory):
                raise DoesNotFit(f"{memory.value} holds {capacity(self.target, memory)} bytes")
            placements[tensor.magic] = Placement(memory, start, start + size, first, last)
            raws[tensor.magic] = replace(tensor.raw, address=start)
            live.append(placements[tensor.magic])
        return placements, raws
