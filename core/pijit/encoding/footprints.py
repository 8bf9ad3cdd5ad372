"""Finds the bytes that each task touches, and the pairs of tasks whose bytes overlap."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from pijit.ir.symbolic import evaluate, resolve
from pijit.ir.types import Array
from pijit.program.operations import Operation
from pijit.program.tiles import LOOP_INDEX, grid_name

PAIRS_PER_TASK = 4
"""With more edges than this for each task, a hub is cheaper."""
CANDIDATES_PER_PAIR = 16


class Footprint(Struct, frozen=True, eq=False, dict=True):
    """For each task of an operation, bounds on the bytes that it touches through one operand."""

    low: Array
    high: Array
    pitch: int = 0
    """The bytes from one row of a matrix to the next, or 0 if the bounds are all that is known."""
    width: Any = 0
    """The bytes from ``low`` that each task touches in every row."""

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The first byte that any task touches, and the byte after the last."""
        return (int(self.low.min()), int(self.high.max())) if len(self.low) else (0, 0)

    def is_apart_from(self, other: "Footprint") -> bool:
        return max(self.bounds[0], other.bounds[0]) >= min(self.bounds[1], other.bounds[1])


def grid_symbols(grid: tuple[int, ...], index: Any) -> dict[str, Any]:
    """Return the grid symbols' values for one task, or for an array of tasks."""
    symbols = {}
    for axis, count in reversed(list(enumerate(grid))):
        index, symbols[grid_name(axis)] = divmod(index, max(count, 1))
    return symbols


def footprint(
    operation: Operation, operand: int, count: int, symbols: Mapping[str, int]
) -> Footprint:
    """Return the footprint of an operation's first ``count`` tasks through one operand."""
    program = operation.program
    tensor = next(t for t, _ in program.global_tensors() if t.raw.address == operand)
    grid, trips = resolve((program.grid, program.trips), symbols)
    shape, strides = resolve((tensor.raw.shape, tensor.raw.strides), symbols)
    base, itemsize = resolve(operation.operands[operand].offset, symbols), tensor.raw.dtype.itemsize
    low = np.full(count, base)
    if 0 in shape:
        return Footprint(low, low)
    first_trip = {**symbols, **grid_symbols(grid, np.arange(count)), LOOP_INDEX: 0}
    last_trip = first_trip | {LOOP_INDEX: trips - 1}
    reaches = []
    for offset, valid, stride in zip(tensor.offset, tensor.valid, strides, strict=True):
        first = evaluate(offset, first_trip) * stride * itemsize
        last = (evaluate(offset, last_trip) + evaluate(valid, last_trip) - 1) * stride * itemsize
        low = low + np.minimum(first, last)
        reaches.append((abs(stride) * itemsize, abs(last - first)))
    high = low + itemsize + sum(reach for _, reach in reaches)
    if program.is_mirrored and count:  # A task may touch another's tile.
        return Footprint(np.full(count, low.min()), np.full(count, high.max()))
    moving = sorted((pair for pair in reaches if pair[0]), key=lambda pair: pair[0])
    if len(moving) < 2:
        return Footprint(low, high)
    pitch = int(np.gcd.reduce([stride for stride, _ in moving[1:]]))
    return Footprint(low, high, pitch, np.broadcast_to(moving[0][1] + itemsize, count))


def _candidate_pairs(earlier: Footprint, later: Footprint, most: int) -> tuple[Array, Array] | None:
    """Return the pairs of tasks that are near enough to compare, or None if over ``most``.

    The earlier tasks are put in a grid of cells by their first byte. A cell is as long as the
    longest of them, so a later task need only look in its own cells and in the one before.
    """
    origin, end = earlier.bounds
    size = max((earlier.high - earlier.low).max(), (end - origin) // len(earlier.low), 1)
    cells = (earlier.low - origin) // size
    table = np.concatenate([[0], np.cumsum(np.bincount(cells))])
    first = table.take((later.low - origin + 1) // size - 1, mode="clip")
    counts = np.maximum(table.take((later.high - 1 - origin) // size + 1, mode="clip") - first, 0)
    if (total := counts.sum()) > most:
        return None
    places = np.arange(total) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    return np.argsort(cells, kind="stable")[places], np.repeat(np.arange(len(counts)), counts)


def overlapping_tasks(earlier: Footprint, later: Footprint) -> tuple[Array, Array] | None:
    """Return the pairs of tasks that may touch the same bytes, or None if there are too many."""
    if earlier.is_apart_from(later):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    count, others = len(earlier.low), len(later.low)
    limit = PAIRS_PER_TASK * (count + others)
    if count * others <= limit:
        a, b = np.divmod(np.arange(count * others), others)
    elif near := _candidate_pairs(earlier, later, CANDIDATES_PER_PAIR * limit):
        a, b = near
    else:
        return None
    meets = np.maximum(earlier.low[a], later.low[b]) < np.minimum(earlier.high[a], later.high[b])
    pitch = earlier.pitch
    if pitch and pitch == later.pitch:
        ahead = (later.low[b] - earlier.low[a]) % pitch
        meets &= (ahead < earlier.width[a]) | (pitch - ahead < later.width[b])
    return (a[meets], b[meets]) if np.count_nonzero(meets) <= limit else None
