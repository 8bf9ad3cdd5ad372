"""Expands operations and their edges into tasks with predecessor counts and successor lists."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from pijit.ir.symbolic import evaluate, static, static_all
from pijit.ir.types import Array
from pijit.tiling.program import (
    LOOP,
    LOOP_INDEX,
    Edge,
    Hazard,
    Operation,
    TiledFunction,
    TileProgram,
    grid_name,
)

HUB = -1
"""The operation of a task with no work, which turns P×S edges into P+S."""
EDGES_PER_TASK_BEFORE_HUB = 4


@dataclass(frozen=True)
class Instance:
    """One entry for each task. Hubs come last."""

    operation: Array
    index: Array
    """The task's place in its operation's grid, in C order."""
    predecessor_counts: Array
    successor_starts: Array
    successors: Array


def task_count(program: TileProgram) -> int:
    return math.prod(static_all(program.grid))


def grid_symbols(program: TileProgram, index: Any) -> dict[str, Any]:
    """The grid symbols' values for one task, or for an array of tasks."""
    symbols = {}
    for axis, count in reversed(list(enumerate(static_all(program.grid)))):
        index, symbols[grid_name(axis)] = divmod(index, count)
    return symbols


def _byte_ranges(operation: Operation, operand: int) -> tuple[Array, Array]:
    """For each task, the bounds of the bytes that it touches through one operand."""
    program = operation.program
    tensor = next(t for t, _ in program.global_tensors() if t.raw.address == operand)
    symbols = grid_symbols(program, np.arange(task_count(program)))
    trips = max((static(op.scalar) for op in program.ops if op.opcode == LOOP), default=1)
    low = np.zeros(task_count(program), np.int64)
    high = low + 1
    for offset, valid, stride in zip(tensor.offset, tensor.valid, tensor.raw.strides, strict=True):
        first = evaluate(offset * stride, symbols | {LOOP_INDEX: 0})
        last = evaluate((offset + valid - 1) * stride, symbols | {LOOP_INDEX: trips - 1})
        low, high = low + np.minimum(first, last), high + np.maximum(first, last)
    base, itemsize = static(operation.operands[operand].offset), tensor.raw.dtype.itemsize
    return base + low * itemsize, base + high * itemsize


def _overlaps(function: TiledFunction, edge: Edge, limit: int) -> tuple[Array, Array] | None:
    """The pairs of tasks whose bytes may overlap, or None if there are more than ``limit``."""
    low, high = _byte_ranges(function.operations[edge.producer], edge.producer_operand)
    later_low, later_high = _byte_ranges(function.operations[edge.consumer], edge.consumer_operand)
    order = np.argsort(low, kind="stable")
    first = np.searchsorted(np.maximum.accumulate(high[order]), later_low, "right")
    counts = np.maximum(np.searchsorted(low[order], later_high, "left") - first, 0)
    if counts.sum() > limit:
        return None
    places = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    return order[places], np.repeat(np.arange(len(counts)), counts)


def instantiate(function: TiledFunction, operations: range | None = None) -> Instance:
    """The tasks of a run of operations. Edges that leave the run are the caller's concern."""
    chosen = range(len(function.operations)) if operations is None else operations
    counts = [task_count(function.operations[index].program) for index in chosen]
    starts = np.cumsum([0, *counts])
    tasks = {index: np.arange(starts[i], starts[i + 1]) for i, index in enumerate(chosen)}
    between: dict[tuple[int, int], list[Edge]] = defaultdict(list)
    for edge in function.edges:
        if edge.producer in chosen and edge.consumer in chosen:
            between[edge.producer, edge.consumer].append(edge)
    total = int(starts[-1])
    sources, targets = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for (producer, consumer), edges in between.items():
        before, after = tasks[producer], tasks[consumer]
        limit = EDGES_PER_TASK_BEFORE_HUB * (len(before) + len(after))
        found = [
            None if e.hazard is Hazard.BARRIER else _overlaps(function, e, limit) for e in edges
        ]
        if None in found:
            sources += [before, np.full(len(after), total)]
            targets += [np.full(len(before), total), after]
            total += 1
        else:
            sources += [before[pairs[0]] for pairs in found if pairs]
            targets += [after[pairs[1]] for pairs in found if pairs]
    links = np.sort(np.concatenate(sources) * total + np.concatenate(targets))
    source, target = np.divmod(links[np.diff(links, prepend=-1) != 0], max(total, 1))
    hubs = total - int(starts[-1])
    return Instance(
        operation=np.repeat([*chosen, HUB], [*counts, hubs]),
        index=np.concatenate([np.arange(count) for count in (*counts, hubs)]),
        predecessor_counts=np.bincount(target, minlength=total),
        successor_starts=np.searchsorted(source, np.arange(total + 1)),
        successors=target,
    )
