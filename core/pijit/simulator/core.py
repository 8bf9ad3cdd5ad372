"""Computes the values of one task, in a core's modelled memories."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pijit.encoding import memory
from pijit.encoding.footprints import grid_symbols
from pijit.errors import SimulationError
from pijit.ir import ops
from pijit.ir.evaluator import WriteCallback
from pijit.ir.symbolic import Dim, resolve, static_all
from pijit.ir.types import Array, DType
from pijit.program import tiles
from pijit.program.cores import capacity
from pijit.program.operations import Operation
from pijit.program.tensors import FRACTAL_ROW_BYTES, LogicalTensor, MemorySpace, TileFormat
from pijit.program.tiles import TileOp
from pijit.simulator.arithmetic import evaluate_wrapping
from pijit.simulator.checker import RaceChecker
from pijit.simulator.launches import MemoryBlock
from pijit.targets import Target

POISON = 0xFF
"""Fresh memory reads as NaN or -1, so that a use of unwritten data shows."""


class Overflow(Exception):
    """Raised when an access leaves its buffer. Whoever knows the task adds its name."""


class _TileView(NamedTuple):
    """A window on global memory, with its offset in bytes from the operand's start."""

    dtype: DType
    shape: tuple[Dim, ...]
    strides: tuple[Dim, ...]
    offset: Dim


class SimulatedCore:
    """An interpreter of tile programs. Tasks leave nothing on a core, so one serves for all."""

    def __init__(self, target: Target, checker: RaceChecker | None) -> None:
        self.target, self.checker = target, checker
        self.before_write: WriteCallback | None = None
        self._memories: dict[MemorySpace, Array] = {}
        self._tiles: dict[int, Array] = {}
        self._windows: dict[int, _TileView] = {}

    def run(
        self,
        operation: Operation,
        index: int,
        blocks: Mapping[int, MemoryBlock] | list[MemoryBlock],
        symbols: Mapping[str, int],
    ) -> None:
        """Run task ``index`` of an operation on the given blocks of global memory."""
        program = operation.program
        self._operands, self._blocks = operation.operands, blocks
        at = self._symbols = {**symbols, **grid_symbols(resolve(program.grid, symbols), index)}
        position = loop_start = trips = 0
        while position < len(program.ops):
            op = program.ops[position]
            if op.opcode == tiles.LOOP:
                loop_start, trips, at[tiles.LOOP_INDEX] = position, resolve(op.scalar, at), 0
                while not trips and program.ops[position].opcode != tiles.END_LOOP:
                    position += 1
            elif op.opcode == tiles.END_LOOP:
                at[tiles.LOOP_INDEX] += 1
                if at[tiles.LOOP_INDEX] < trips:
                    position = loop_start
            else:
                self._execute(op)
            position += 1

    def _execute(self, op: TileOp) -> None:
        assert op.result is not None
        operands = [self._array_of(operand, False) for operand in op.operands]
        result = self._array_of(op.result, True)
        if not result.size:
            return
        if self.before_write and op.opcode in (tiles.COPY_OUT, "scatter", "place"):
            self.before_write(ops.OPS.get(op.opcode, ops.WRITE), result, operands[1:])
        if op.opcode in ("scatter", "place"):
            attrs = {"combine": op.combine} if op.combine else {}
            _evaluate(op.opcode, result, *operands, **attrs)
            return
        if op.is_masked_store:
            _evaluate(ops.WRITE.name, result, *operands)
            return
        result[...] = _compute(op, result, operands, self._symbols)
        if op.result.raw.format is TileFormat.NZ:
            self._store_fractals(op.result, result)

    def _array_of(self, tensor: LogicalTensor, writes: bool) -> Array:
        """Return the valid part of a tensor: a view, or a copy if it is in the NZ format."""
        if tensor.raw.memory is MemorySpace.GM:
            return self._in_global_memory(tensor, writes)
        tile = self._tile(tensor)
        if tensor.raw.format is TileFormat.NZ:
            tile = tile.reshape(static_all(tensor.raw.shape), copy=True)
        elif tensor.valid == tensor.shape:
            return tile
        return tile[tuple(map(slice, resolve(tensor.valid, self._symbols)))]

    def _store_fractals(self, tensor: LogicalTensor, values: Array) -> None:
        whole = np.zeros(static_all(tensor.raw.shape), values.dtype)
        whole[tuple(map(slice, values.shape))] = values
        tile = self._tile(tensor)
        tile[...] = whole.reshape(tile.shape)

    def _tile(self, tensor: LogicalTensor) -> Array:
        """Return a view of a tile's bytes in the core's memory."""
        raw = tensor.raw
        if (tile := self._tiles.get(id(raw))) is not None:
            return tile
        size = capacity(self.target, raw.memory)
        if not 0 <= raw.address <= size - raw.size():
            raise Overflow(f"{tensor.name} ends beyond the {size} bytes of {raw.memory.value}")
        if raw.memory not in self._memories:
            self._memories[raw.memory] = np.full(size, POISON, np.uint8)
        tile = np.ndarray(static_all(raw.shape), raw.dtype, self._memories[raw.memory], raw.address)
        if raw.format is TileFormat.NZ:  # Seen as rows, strips, and columns within a strip.
            strip = FRACTAL_ROW_BYTES // raw.dtype.itemsize
            tile = tile.reshape(-1, tile.shape[-2], strip).transpose(1, 0, 2)
        self._tiles[id(raw)] = tile
        return tile

    def _in_global_memory(self, tensor: LogicalTensor, writes: bool) -> Array:
        raw = tensor.raw
        if (window := self._windows.get(id(tensor))) is None:
            start = sum(a * b for a, b in zip(tensor.offset, raw.strides, strict=True))
            window = _TileView(raw.dtype, tensor.valid, raw.strides, start * raw.dtype.itemsize)
            self._windows[id(tensor)] = window
        operand, symbols = self._operands[raw.address], self._symbols
        block = self._blocks[operand.slot]
        offset = resolve(operand.offset, symbols) + resolve(window.offset, symbols)
        try:
            cells = memory.view(window, offset, block.array, symbols)
        except (ValueError, TypeError):
            where = f"{block.name}, which has {block.array.nbytes} bytes"
            raise Overflow(f"{tensor.name} from byte {offset} leaves {where}") from None
        if self.checker:
            self.checker.access(block, cells, operand.group, writes)
        return cells


def _evaluate(name: str, *operands: Array, **attrs: Any) -> Any:
    evaluate = ops.OPS[name].evaluate
    if evaluate is None:
        raise SimulationError(f"no core can run {name!r}")
    try:
        return evaluate(*operands, **attrs)
    except IndexError as error:
        raise Overflow(f"in a {name}, {error}") from None


def _compute(op: TileOp, result: Array, operands: list[Array], symbols: dict[str, int]) -> Any:
    """Return the values of an op's result. ``result`` has those that it holds now."""
    match op.opcode:
        case tiles.COPY_OUT if op.combine and symbols[tiles.LOOP_INDEX]:
            return _evaluate(op.combine, result, operands[0])
        case tiles.COPY_IN | tiles.COPY_OUT | "cast":
            return operands[0]
        case tiles.MOVE:
            return operands[0].reshape(result.shape)
        case tiles.FILL:
            return np.frombuffer(op.value, result.dtype)[0]
        case tiles.IOTA:
            first = evaluate_wrapping(op.scalar, symbols)
            return (np.arange(result.size) + first).reshape(result.shape)
        case tiles.MATMUL_ADD:
            return result + operands[0] @ operands[1]
        case "scan":
            return _evaluate(op.opcode, *operands, axis=op.axis, combine=op.combine)
        case "compress":
            return _evaluate(op.opcode, *operands, count=len(result))
    if not op.is_reduction:
        return _evaluate(op.opcode, *operands)
    total = _evaluate(op.opcode, *operands, axes=(op.axis,), keepdims=True, method=op.method)
    return total.reshape(result.shape)
