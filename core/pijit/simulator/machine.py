"""Computes an encoded function's values, one task at a time, in modelled memories."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pijit.encoding import memory
from pijit.encoding.decoder import decode
from pijit.encoding.instance import grid_symbols, instantiate
from pijit.fusion.kernels import Role
from pijit.ir import ops
from pijit.ir.symbolic import evaluate, static, static_all
from pijit.ir.types import Array
from pijit.simulator.scheduler import schedule
from pijit.targets import Target
from pijit.tiling import program as opcodes
from pijit.tiling.builder import capacity
from pijit.tiling.program import LogicalTensor, Memory, Operation, TileOp

POISON = 0xFF
"""Fresh on-core memory reads as NaN or -1, so that a use of unwritten data shows."""


class _BoundOperation:
    """An operation whose raw tensors have been given their memory."""

    def __init__(
        self, operation: Operation, buffers: Sequence[Array], local: dict[Memory, Array]
    ) -> None:
        self.program = operation.program
        self.raws: dict[int, Array] = {}
        for op in self.program.ops:
            for raw in (tensor.raw for tensor in (*op.operands, op.result) if tensor):
                if raw.memory is Memory.GM:
                    array = memory.view(raw, operation.operands[raw.address], buffers)
                else:
                    shape = static_all(raw.shape)
                    array = np.ndarray(shape, raw.dtype, local[raw.memory], raw.address)
                self.raws[raw.magic] = array

    def run_task(self, index: int) -> None:
        symbols = grid_symbols(self.program, index)
        position = loop_start = trips = 0
        while position < len(self.program.ops):
            op = self.program.ops[position]
            if op.opcode == opcodes.LOOP:
                loop_start, trips, symbols[opcodes.LOOP_INDEX] = position, static(op.scalar), 0
            elif op.opcode == opcodes.END_LOOP:
                symbols[opcodes.LOOP_INDEX] += 1
                if symbols[opcodes.LOOP_INDEX] < trips:
                    position = loop_start
            else:
                assert op.result is not None
                result, *operands = (
                    self._valid_part(t, symbols) for t in (op.result, *op.operands)
                )
                result[...] = _compute(op, result, operands, symbols)
            position += 1

    def _valid_part(self, tensor: LogicalTensor, symbols: dict[str, int]) -> Array:
        index: list[Any] = []
        for offset, valid in zip(tensor.offset, tensor.valid, strict=True):
            start = evaluate(offset, symbols)
            index.append(slice(start, start + evaluate(valid, symbols)))
        return self.raws[tensor.raw.magic][(*index, ...)]


def _compute(op: TileOp, result: Array, operands: list[Array], symbols: dict[str, int]) -> Any:
    match op.opcode:
        case opcodes.COPY_IN | opcodes.COPY_OUT | opcodes.MOVE | "cast":
            return operands[0]
        case opcodes.FILL:
            return np.frombuffer(op.value, result.dtype)[0]
        case opcodes.IOTA:
            return (np.arange(result.size) + evaluate(op.scalar, symbols)).reshape(result.shape)
        case opcodes.MATMUL_ADD:
            return result + operands[0] @ operands[1]
    definition = ops.OPS[op.opcode]
    assert definition.evaluate is not None
    if definition.combine is not None:
        return definition.evaluate(*operands, axes=(op.axis,), keepdims=True)
    return definition.evaluate(*operands)


class SimulatedFunction:
    """Works from the encoded bytes and the device description alone."""

    def __init__(self, encoded: bytes, target: Target) -> None:
        self.target = target
        self.function = decode(encoded)
        self.instance = instantiate(self.function)
        self.schedule = schedule(self.function, self.instance, target)

    def __call__(self, *inputs: Array) -> list[Array]:
        return self.run(inputs, self.schedule.order)

    def run(self, inputs: Sequence[Array], order: Sequence[int]) -> list[Array]:
        """Run the tasks in ``order``. None leaves anything on its core, so they share one."""
        buffers = [
            inputs[buffer.index] if buffer.role is Role.INPUT else memory.allocate(buffer)
            for buffer in self.function.buffers
        ]
        memories = list(Memory)[1:] if self.target.cube else [Memory.UB]
        local = {m: np.full(capacity(self.target, m), POISON, np.uint8) for m in memories}
        bound = [_BoundOperation(op, buffers, local) for op in self.function.operations]
        with np.errstate(all="ignore"):
            for task in order:
                bound[self.instance.operation[task]].run_task(int(self.instance.index[task]))
        return [buffers[index] for index in self.function.outputs]
