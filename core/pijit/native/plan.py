"""Decides how a tile program becomes loops: its sweeps, its vector axis and what it keeps."""

import math
from dataclasses import dataclass

from pijit.ir import ops
from pijit.tiling.program import COPY_IN, COPY_OUT, LogicalTensor, TileOp, TileProgram

REGISTERS_PER_VALUE = 4
"""Vectors wider than a register give the CPU independent work to overlap."""
WORTH_KEEPING = 3
"""An op that costs this much is saved for later sweeps, where a cheaper one is computed again."""
MAX_KEPT_ELEMENTS = 1 << 16


def result_of(op: TileOp) -> LogicalTensor:
    assert op.result is not None
    return op.result


def is_reduction(op: TileOp) -> bool:
    return op.opcode in ops.OPS and ops.OPS[op.opcode].combine is not None


def _cost(op: TileOp) -> int:
    return ops.OPS[op.opcode].cost if op.opcode in ops.OPS else 1


@dataclass(frozen=True)
class Sweep:
    """One loop nest: a reduction, or stores of one shape, with the ops that feed them."""

    sinks: list[TileOp]
    body: list[TileOp]


@dataclass(frozen=True)
class Plan:
    outer: list[int]
    """The axes that every sweep shares. Their loops enclose all the sweeps."""
    sweeps: list[Sweep]
    kept: dict[int, LogicalTensor]
    """By magic, the tiles that go through scratch memory from one sweep to a later one."""
    vector_axis: int | None
    lanes: int


def _sinks(program: TileProgram) -> list[list[TileOp]]:
    """Reductions in order, then stores by shape. The last store may be in place, so stays last."""
    stores: dict[frozenset[int], list[TileOp]] = {}
    for op in program.ops:
        if op.opcode == COPY_OUT:
            stores[result_of(op).axes] = [*stores.pop(result_of(op).axes, []), op]
    return [[op] for op in program.ops if is_reduction(op)] + list(stores.values())


def _sweeps(
    program: TileProgram, outer: frozenset[int]
) -> tuple[list[Sweep], dict[int, LogicalTensor]]:
    done: set[int] = set()
    kept = {}
    sweeps = []
    for sinks in _sinks(program):
        needed = {operand.magic for sink in sinks for operand in sink.operands}
        body = []
        for op in reversed(program.ops):
            result = result_of(op)
            if result.magic not in needed:
                continue
            body.append(op)
            if result.magic not in done:
                needed.update(operand.magic for operand in op.operands)
            elif not result.axes <= outer:
                kept[result.magic] = result
        sweeps.append(Sweep(sinks, body[::-1]))
        done.update(result_of(op).magic for op in body if _cost(op) >= WORTH_KEEPING)
        done.update(result_of(op).magic for op in sinks)
    return sweeps, kept


def _estimate(program: TileProgram, axis: int, extent: int, lanes: int, per_register: int) -> float:
    """A rough count of instructions if ``axis`` is the one that fills the lanes."""
    tail = extent % lanes
    share = ((extent - tail) / min(lanes, per_register) + tail) / extent
    total = 0.0
    for op in program.ops:
        tensor = op.operands[0] if is_reduction(op) or op.opcode == COPY_IN else result_of(op)
        strided = op.opcode in (COPY_IN, COPY_OUT) and tensor.raw.strides[axis] not in (0, 1)
        each = 2 if strided else share if axis in tensor.axes else 1
        total += math.prod(tensor.shape) * _cost(op) * each
        if is_reduction(op) and op.axis == axis:
            total += math.prod(result_of(op).shape) * 2 * math.log2(lanes)
    return total


def plan(program: TileProgram, register_bytes: int) -> Plan:
    results = [result_of(op) for op in program.ops]
    outer = frozenset.intersection(*(result_of(sinks[0]).axes for sinks in _sinks(program)))
    sweeps, kept = _sweeps(program, outer)
    per_register = register_bytes // max(4, *(tensor.raw.dtype.itemsize for tensor in results))
    kept_elements = sum(math.prod(t.shape[a] for a in t.axes - outer) for t in kept.values())
    choices: list[tuple[float, int, int]] = []
    for axis in frozenset[int]().union(*(tensor.axes for tensor in results)):
        extent = max(tensor.shape[axis] for tensor in results)
        widest = min(extent, per_register * REGISTERS_PER_VALUE)
        if axis in outer:  # Scratch memory then holds a whole vector for each element.
            widest = min(widest, max(MAX_KEPT_ELEMENTS // (kept_elements or 1), 1))
        for lanes in (1 << power for power in range(widest.bit_length())):
            choices.append((_estimate(program, axis, extent, lanes, per_register), -axis, -lanes))
    if not choices:
        return Plan([], sweeps, kept, None, 1)
    # Among the choices that are nearly the best, the widest overlaps the most work.
    best = min(choices)
    lanes = max(-c[2] for c in choices if c[1] == best[1] and c[0] <= 1.2 * best[0])
    order = sorted(outer, key=lambda axis: (axis == -best[1], axis))
    return Plan(order, sweeps, kept, -best[1], lanes)
