"""Decides how a tile program becomes loops: its sweeps, its vector axis and what it keeps."""

import math
from dataclasses import dataclass

from pijit.ir.symbolic import Dim, product
from pijit.tiling.program import COPIES, COPY_IN, COPY_OUT, ORDERED, TileOp, TileProgram
from pijit.tiling.tensors import LogicalTensor

REGISTERS_PER_VALUE = 4
"""Vectors wider than a register give the CPU independent work to overlap."""
WORTH_KEEPING = 3
"""An op that costs this much is saved for later sweeps, where a cheaper one is computed again."""
MAX_KEPT_ELEMENTS = 1 << 16


def result_of(op: TileOp) -> LogicalTensor:
    assert op.result is not None
    return op.result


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


def _windows(program: TileProgram) -> list[LogicalTensor]:
    loaded = [op.operands[0] for op in program.ops if op.opcode == COPY_IN]
    return loaded + [result_of(op) for op in program.ops if op.opcode == COPY_OUT]


def work_of(program: TileProgram) -> Dim:
    """Roughly, the element operations of all the tasks together."""
    if program.ops[0].opcode in ORDERED:
        return 8 * product(program.ops[0].operands[-1].valid)
    results = [(op.result, op.cost + (op.opcode in COPIES)) for op in program.ops if op.result]
    extents, tile = list(program.grid), 1
    for axis in range(len(extents)):
        size = max(result.shape[axis] for result, _ in results)
        known = (window.raw.shape[axis] for window in _windows(program) if axis in window.axes)
        extents[axis], tile = next(known, size * extents[axis]), tile * size
    return product(extents) * -(-sum(math.prod(r.shape) * cost for r, cost in results) // tile)


def _sinks(program: TileProgram) -> list[list[TileOp]]:
    """Reductions in order, then stores by shape. The last store may be in place, so stays last."""
    stores: dict[frozenset[int], list[TileOp]] = {}
    for op in program.ops:
        if op.opcode == COPY_OUT:
            stores[result_of(op).axes] = [*stores.pop(result_of(op).axes, []), op]
    return [[op] for op in program.ops if op.is_reduction] + list(stores.values())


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
        done.update(result_of(op).magic for op in body if op.cost >= WORTH_KEEPING)
        done.update(result_of(op).magic for op in sinks)
    return sweeps, kept


def _estimate(program: TileProgram, axis: int, extent: int, lanes: int, per_register: int) -> float:
    """A rough count of instructions if ``axis`` is the one that fills the lanes."""
    tail = extent % lanes
    share = ((extent - tail) / min(lanes, per_register) + tail) / extent
    total = 0.0
    for op in program.ops:
        tensor = op.operands[0] if op.is_reduction or op.opcode == COPY_IN else result_of(op)
        strided = op.opcode in (COPY_IN, COPY_OUT) and tensor.raw.strides[axis] not in (0, 1)
        each = 2 if strided else share if axis in tensor.axes else 1
        total += math.prod(tensor.shape) * op.cost * each
        if op.is_reduction and op.axis == axis:
            total += math.prod(result_of(op).shape) * 2 * math.log2(lanes)
    return total


def plan(program: TileProgram, register_bytes: int) -> Plan:
    results = [result_of(op) for op in program.ops]
    outer = frozenset.intersection(*(result_of(sinks[0]).axes for sinks in _sinks(program)))
    sweeps, kept = _sweeps(program, outer)
    per_register = register_bytes // max(4, *(tensor.raw.dtype.itemsize for tensor in results))
    kept_elements = sum(math.prod(t.shape[a] for a in t.axes - outer) for t in kept.values())
    windows = _windows(program)
    choices: list[tuple[float, int, int]] = []
    for axis in frozenset[int]().union(*(tensor.axes for tensor in results)):
        extent = max(tensor.shape[axis] for tensor in results)
        widest = min(extent, per_register * REGISTERS_PER_VALUE)
        if any(not isinstance(window.raw.shape[axis], int) for window in windows):
            widest = min(widest, per_register * 2)  # It may be short, and the rest goes singly.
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
