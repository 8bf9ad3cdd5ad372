"""The cycle model: latency plus bytes over bandwidth, and operations over throughput."""

from typing import Any

import numpy as np

from pijit.encoding.instance import grid_symbols, task_count
from pijit.ir import ops
from pijit.ir.symbolic import evaluate, product, static
from pijit.ir.types import Array
from pijit.targets.target import Cycles
from pijit.tiling import program as opcodes
from pijit.tiling.program import LogicalTensor, TileOp, TileProgram


def _elements(tensor: LogicalTensor, symbols: dict[str, Any]) -> Any:
    return evaluate(product(tensor.valid), symbols)


def _op_cycles(op: TileOp, symbols: dict[str, Any], model: Cycles) -> Any:
    assert op.result is not None
    work = max(t.raw.dtype.itemsize for t in (op.result, *op.operands))
    is_reduction = op.opcode in ops.OPS and ops.OPS[op.opcode].combine is not None
    work = work * _elements(op.operands[0] if is_reduction else op.result, symbols)
    latency, rate = model.issue, model.vector_bytes_per_cycle
    if op.opcode in (opcodes.COPY_IN, opcodes.COPY_OUT):
        latency, rate = model.global_latency, model.global_bytes_per_cycle
    elif op.opcode == opcodes.MOVE:
        rate = model.local_bytes_per_cycle
    elif op.opcode == opcodes.MATMUL_ADD:
        work = _elements(op.result, symbols) * evaluate(op.operands[0].valid[-1], symbols)
        rate = model.cube_macs_per_cycle
    elif op.opcode in ops.OPS:
        work = work * ops.OPS[op.opcode].cost
    return latency + -(-work // rate)


def task_cycles(program: TileProgram, model: Cycles) -> Array:
    """How long each task of the grid takes. A core runs its ops one after another."""
    count = task_count(program)
    symbols = grid_symbols(program, np.arange(count))
    total = np.full(count, model.dispatch)
    trips = 0
    for op in program.ops:
        if op.opcode in (opcodes.LOOP, opcodes.END_LOOP):
            trips = static(op.scalar)
        elif trips:  # Only the last trip can be ragged.
            total += (trips - 1) * _op_cycles(op, symbols | {opcodes.LOOP_INDEX: 0}, model)
            total += _op_cycles(op, symbols | {opcodes.LOOP_INDEX: trips - 1}, model)
        else:
            total += _op_cycles(op, symbols, model)
    return total
