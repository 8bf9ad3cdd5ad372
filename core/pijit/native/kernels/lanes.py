"""Chooses the axis that fills a kernel's vector lanes, and the short axes to unroll."""

import math
from collections.abc import Mapping, Sequence

from pijit.ir import ops, summation
from pijit.native.kernels import access
from pijit.native.kernels.terms import Axis, result_of, window_of
from pijit.program.tiles import COPY_IN, COPY_OUT, IOTA, TileOp

MAX_UNROLLED_SIZE = 8
MAX_UNROLLED_COST = 96
"""The limit on the cost of all the unrolled copies of ops, which bounds the time to compile."""
JAMMED_ROWS, SHORTEST_JAMMED_ROW = 4, 128
MAX_SCALAR_ELEMENTS = 4
"""So few elements cost more to get into a vector than to compute one by one."""
WAIT_FOR_TOTAL = 3
"""The cost of joining one element to a total that must first be finished."""


def _iotas(body: Sequence[TileOp]) -> set[int]:
    return {result_of(op).magic for op in body if op.opcode == IOTA}


def _cost_per_element(op: TileOp, axis: int, iotas: set[int], has_pairs: bool) -> float:
    """Return an op's cost for each element if it is strided along the axis, or else 0.

    ``has_pairs`` says that stores fill one another's gaps, as those of complex parts do.
    """
    if op.opcode == ops.GATHER.name:
        source, *places = op.operands
        moving = [(p, s) for p, s in zip(places, source.raw.strides, strict=True) if axis in p.axes]
        return 0 if all(p.magic in iotas and stride == 1 for p, stride in moving) else 2
    window = window_of(op)
    if window is None or (stride := window.raw.strides[axis]) in (0, 1):
        return 0
    is_filled = stride == -1 or any(stride == window.shape[a] for a in window.axes - {axis})
    is_filled |= has_pairs and stride == 2
    is_cheap = access.is_shuffled(stride, 1) and (is_filled or op.opcode != COPY_OUT)
    if is_cheap:
        return 0.4
    return 2 if op.opcode == COPY_OUT else 1.5


def _estimate(body: Sequence[TileOp], axis: int, size: int, per_register: int) -> float:
    """Estimate the number of instructions if ``axis`` is the one that fills the lanes."""
    steps, iotas, total = math.ceil(size / per_register), _iotas(body), 0.0
    has_pairs = any(op.opcode == COPY_OUT and op.scalar for op in body)
    for op in body:
        tensor = op.operands[0] if op.is_reduction else result_of(op)
        elements = math.prod(tensor.shape)
        if axis not in tensor.axes:
            total += elements * op.cost
        elif each := _cost_per_element(op, axis, iotas, has_pairs):
            total += elements * each
        else:
            pieces = (size % per_register).bit_count() if window_of(op) else 0
            total += elements / size * (steps * op.cost + pieces)
        if op.is_reduction and op.axis == axis and op.method == summation.SEQUENTIAL:
            total += elements * WAIT_FOR_TOTAL
        elif op.is_reduction and op.axis == axis:
            total += elements / size * (2 + 2 * math.log2(min(size, per_register)))
    return total


def vector_axis(
    body: Sequence[TileOp], axes: Mapping[int, Axis], register_bytes: int
) -> int | None:
    """Return the axis that is cheapest to vectorize, or None if the tile is too small."""
    if math.prod(axis.size for axis in axes.values()) <= MAX_SCALAR_ELEMENTS:
        return None
    itemsizes = sorted(result_of(op).raw.dtype.itemsize for op in body if result_of(op).axes)
    per_register = register_bytes // itemsizes[len(itemsizes) // 2]
    return min(axes, key=lambda a: (_estimate(body, a, axes[a].size, per_register), -a))


def jammed_axis(body: Sequence[TileOp], axes: Mapping[int, Axis], vector: int | None) -> int | None:
    """Return the axis to unroll and jam, if any: the rows of a matrix times a vector.

    Taking several rows together shares the vector's loads.
    """
    reductions = [op for op in body if op.is_reduction]
    if len(reductions) != 1 or reductions[0].axis != vector or len(axes) != 2:
        return None
    (rows,) = axes.keys() - {vector}
    loads = [result_of(op).axes for op in body if op.opcode == COPY_IN]
    stores = [result_of(op).axes for op in body if op.opcode == COPY_OUT]
    is_cheap = sum(op.cost for op in body) * JAMMED_ROWS <= MAX_UNROLLED_COST // 2
    is_large = axes[rows].size > MAX_UNROLLED_SIZE and axes[vector].size >= SHORTEST_JAMMED_ROW
    fits = {vector} in loads and all(each == {rows} for each in stores)
    return rows if is_cheap and is_large and fits else None


def _has_rows_apart(
    body: Sequence[TileOp], axes: Mapping[int, Axis], axis: int, vector: int | None
) -> bool:
    """Return whether an axis runs over long rows that share nothing, and are best taken in turn."""
    if vector is None or axis > vector or axes[vector].size < SHORTEST_JAMMED_ROW:
        return False
    spans = (result_of(op).axes for op in body)
    shares = any(vector in span and axis not in span for span in spans)
    return not shares and not any(op.is_reduction for op in body)


def unrolled_axes(
    body: Sequence[TileOp], axes: Mapping[int, Axis], vector: int | None
) -> frozenset[int]:
    """Return the short axes to unroll, so that values stay in registers and stores interleave."""
    chosen: set[int] = set()
    for number, axis in sorted(axes.items(), reverse=True):
        if number == vector or axis.valid != axis.size or axis.size > MAX_UNROLLED_SIZE:
            continue
        if _has_rows_apart(body, axes, number, vector):
            continue
        tried = chosen | {number}
        shares = [(op, result_of(op).axes & tried) for op in body]
        cost = sum(op.cost * math.prod(axes[a].size for a in own) for op, own in shares if own)
        if cost <= MAX_UNROLLED_COST:
            chosen = tried
    return frozenset(chosen)
