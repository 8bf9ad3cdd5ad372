"""Functions that put a new array together from others: joins, repeats, rolls and padding."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pijit.emitter.building import reshaping
from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.sizes import LARGEST_SYMBOL
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls.arguments import (
    SEQUENCES,
    as_axes,
    as_axis,
    as_choice,
    as_dims,
    as_dtype,
    as_flag,
    as_ints,
    as_shape,
    as_size,
    is_integer,
)
from pijit.emitter.calls.operands import (
    along_axis,
    as_array,
    as_assigned,
    as_operands,
    as_target,
    as_tensor,
    broadcast,
    common_dtype,
    empty,
    flat,
    iota,
    reshaped,
    slice_axis,
    slice_block,
    weak_type,
    with_item,
    with_rank,
)
from pijit.emitter.calls.registry import NumPy, implements
from pijit.emitter.calls.versions import leave_if_it_warns
from pijit.emitter.functions.shapes import at_least, expand_dims
from pijit.ir import layout, ops
from pijit.ir.symbolic import Dim, magnitude
from pijit.ir.types import INT64, DType

LONG_ROW = 64


def _sequence(arrays: Any) -> Sequence[Any]:
    if type(arrays) not in (list, tuple) or not arrays:
        raise Unsupported("joining is compiled for a list or a tuple of arrays")
    items: Sequence[Any] = arrays
    return items


def _joined_order(parts: Sequence[Tensor]) -> list[int]:
    """Return the axes by falling stride. Where the parts disagree or have no say, C order stays."""
    order: list[int] = []
    for axis in range(parts[0].ndim):
        place = len(order)
        for index, other in reversed(list(enumerate(order))):
            voters = [x.type for x in parts if x.shape[axis] != 1 and x.shape[other] != 1]
            votes = [magnitude(t.strides[axis]) > magnitude(t.strides[other]) for t in voters]
            if not all(votes):
                break
            if votes:
                place = index
        order.insert(place, axis)
    return order


def _with_unit_axis(emitter: GraphBuilder, x: Tensor, axis: int) -> Tensor:
    """Spell a length of 1 as a constant, since such a part has no say in the memory order."""
    is_unit = emitter.sizes.equal(x.shape[axis], 1)
    return emitter.conform(x, with_item(x.shape, axis, 1)) if is_unit else x


def _joined_dtype(given: Sequence[Any], dtype: Any, out: Any) -> DType:
    if dtype is None and out is None:
        return common_dtype(given)
    if dtype is not None and out is not None:
        raise Unsupported("dtype and out exclude each other", invalid=True)
    wanted = as_dtype(dtype) if out is None else as_target(out).dtype
    if not all(isinstance(x, Tensor) and np.can_cast(x.dtype, wanted, "same_kind") for x in given):
        raise Unsupported("the parts are not all of the result's kind")
    return wanted


@implements(np.concatenate)
def concatenate(
    emitter: GraphBuilder, arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None
) -> Tensor:
    given = as_operands(emitter, _sequence(arrays))
    dtype = _joined_dtype(given, dtype, out)
    parts = [x if isinstance(x, Tensor) and x.ndim else emitter.tensor(x, dtype) for x in given]
    if axis is None:
        parts, axis = [flat(emitter, part) for part in parts], 0
    axis = as_axis(axis, parts[0].ndim)
    if any(part.ndim != parts[0].ndim for part in parts):
        raise Unsupported("the arrays differ in rank", invalid=True)
    shape = with_item(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    parts = [emitter.conform(part, with_item(shape, axis, part.shape[axis])) for part in parts]
    if any(_joined_order([part]) != list(range(part.ndim)) for part in parts):
        parts = [_with_unit_axis(emitter, part, axis) for part in parts]
    if out is None:
        out = joined = empty(emitter, shape, dtype, _joined_order(parts))
    elif any(part.storage is out.storage for part in parts):
        raise Unsupported("out shares memory with one of the parts")
    else:
        joined = emitter.conform(out, shape)
    start: Dim = 0
    for part in parts:
        emitter.write(slice_axis(emitter, joined, axis, start, part.shape[axis]), part)
        start += part.shape[axis]
    return as_target(out)


@implements(np.stack)
def stack(
    emitter: GraphBuilder, arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None
) -> Tensor:
    parts = [as_tensor(emitter, part) for part in _sequence(arrays)]
    axis = as_axis(axis, parts[0].ndim + 1)
    parts = [expand_dims(emitter, emitter.conform(part, parts[0].shape), axis) for part in parts]
    return concatenate(emitter, parts, axis, out, dtype=dtype)


def _stack_along(
    rank: int, axis: int, emitter: GraphBuilder, tup: Any, *, dtype: Any = None
) -> Tensor:
    parts = [at_least(rank, emitter, part) for part in _sequence(tup)]
    return concatenate(emitter, parts, min(axis, parts[0].ndim - 1), dtype=dtype)


implements(np.hstack)(partial(_stack_along, 1, 1))
implements(np.vstack)(partial(_stack_along, 2, 0))
implements(np.dstack)(partial(_stack_along, 3, 2))


@implements(np.column_stack)
def column_stack(emitter: GraphBuilder, tup: Any) -> Tensor:
    parts = [as_tensor(emitter, part) for part in _sequence(tup)]
    columns = [x if x.ndim > 1 else reshaped(emitter, x, (x.type.size, 1)) for x in parts]
    return concatenate(emitter, columns, 1)


@implements(np.append)
def append(emitter: GraphBuilder, arr: Any, values: Any, axis: Any = None) -> Tensor:
    parts = [as_tensor(emitter, arr), values if axis is not None else as_tensor(emitter, values)]
    future = [x if weak_type(x) else part for x, part in zip((arr, values), parts, strict=True)]
    if axis is None and common_dtype(future) != common_dtype(parts):
        leave_if_it_warns((2, 6), "a Python number that changes the dtype of the array")
    return concatenate(emitter, parts, axis)


def _repeated(
    emitter: GraphBuilder, x: Tensor, outer: Sequence[Dim], inner: Sequence[Dim]
) -> Tensor:
    """Repeat each axis ``outer`` times over, and each of its elements ``inner`` times in a row."""
    triples = list(zip(outer, x.shape, inner, strict=True))
    result = empty(emitter, tuple(a * n * b for a, n, b in triples), x.dtype)
    kept = [(size, place == 1) for each in triples for place, size in enumerate(each) if size != 1]
    source = reshaped(emitter, x, [size if is_own else 1 for size, is_own in kept])
    emitter.write(reshaped(emitter, result, [size for size, _ in kept]), source)
    return result


def run_numbers(emitter: GraphBuilder, counts: Tensor) -> Tensor:
    """Return each position along ``counts``, as many times as its count says."""
    xp = NumPy(emitter)
    is_count = xp.logical_and(xp.greater_equal(counts, 0), xp.less_equal(counts, LARGEST_SYMBOL))
    emitter.check(is_count, "a count is not negative, and below 2**31")
    emitter.require(total := emitter.extract(xp.sum(counts)), "a sum of counts is not negative")
    runs_ended = emitter.fill((total + 1,), emitter.constant(0, INT64))
    emitter.scatter(runs_ended, emitter.constant(1, INT64), [xp.cumsum(counts)], "add")
    return xp.cumsum(slice_axis(emitter, runs_ended, 0, 0, total))


@implements(np.repeat, method="repeat", sized_by_data=True)
def repeat(emitter: GraphBuilder, a: Any, repeats: Any, axis: Any = None) -> Tensor:
    x, axis = along_axis(emitter, as_tensor(emitter, a), axis)
    if not is_integer(repeats):
        length, counts = x.shape[axis], as_tensor(emitter, repeats)
        if counts.ndim != 1 or not np.can_cast(counts.dtype, INT64):
            raise Unsupported("repeat is compiled for one count, or a vector of them")
        counts = broadcast(emitter, emitter.cast(counts, INT64), (length,))
        return NumPy(emitter).take(x, run_numbers(emitter, counts), axis)
    ones = (1,) * x.ndim
    return _repeated(emitter, x, ones, with_item(ones, axis, as_size(emitter, repeats)))


@implements(np.tile)
def tile(emitter: GraphBuilder, A: Any, reps: Any) -> Tensor:
    counts = as_shape(emitter, reps)
    x = with_rank(emitter, as_tensor(emitter, A), len(counts))
    if not x.type.is_c_contiguous and False not in [emitter.sizes.equal(n, 1) for n in counts]:
        return emitter.copy(x)
    return _repeated(emitter, x, (1,) * (x.ndim - len(counts)) + counts, (1,) * x.ndim)


def _has_long_rows(x: Tensor, order: Sequence[int]) -> bool:
    """Return whether an array lies in runs of many vectors, few of which a roll would cut."""
    length, is_run = x.shape[order[-1]], x.type.strides[order[-1]] == 1
    return is_run and isinstance(length, int) and length >= LONG_ROW and x.dtype.kind != "c"


def _counting(emitter: GraphBuilder, shape: Sequence[Dim], axis: int, start: Dim) -> Tensor:
    """Return the indices along an axis from ``start`` on, where those below 0 wrap around."""
    attrs: dict[str, Any] = {} if start == 0 else {"start": start}
    numbers = emitter.emit(ops.IOTA, shape=(shape[axis],), **attrs)
    return reshaped(emitter, numbers, with_item((1,) * len(shape), axis, shape[axis]))


@implements(np.roll)
def roll(emitter: GraphBuilder, a: Any, shift: Any, axis: Any = None) -> Tensor:
    x, shifts = as_tensor(emitter, a), as_dims(emitter, shift)
    if axis is None:
        return reshaping.reshape(emitter, roll(emitter, flat(emitter, x), shifts, 0), x.shape)
    axes = [as_axis(each, x.ndim) for each in as_ints(axis)]
    count = max(len(axes), len(shifts))
    if {len(axes), len(shifts)} - {1, count} or not count:
        raise Unsupported("the shifts and the axes do not pair up")
    totals: dict[int, Dim] = {}
    for index in range(count):
        each = axes[index % len(axes)]
        totals[each] = totals.get(each, 0) + shifts[index % len(shifts)]
    # Along each axis, where each piece goes, where it comes from, and its length.
    pieces: list[list[tuple[Dim, Dim, Dim]]] = [[(0, 0, size)] for size in x.shape]
    for each, total in totals.items():
        size = x.shape[each]
        if isinstance(total, int) and emitter.sizes.decide(size - abs(total)):
            moved = total if total >= 0 else total + size
        else:
            moved = total % emitter.sizes.maximum(size, 1)
        pieces[each] = [(moved, 0, size - moved), (0, size - moved, moved)]
    order = layout.copy_order(x.type, "K")
    if _has_long_rows(x, order):  # A gather fuses with what uses it, and so needs no copy.
        starts = [-each[0][0] for each in pieces]
        indices = [_counting(emitter, x.shape, *each) for each in enumerate(starts)]
        return emitter.emit(ops.GATHER, x, *indices, order=order)
    if len(totals) > 2:  # The blocks double with each axis.
        *most, last = totals
        rolled = roll(emitter, x, [totals[each] for each in most], most)
        return roll(emitter, rolled, totals[last], last)
    rolled = empty(emitter, x.shape, x.dtype, order)
    for block in itertools.product(*pieces):
        to, source, shape = zip(*block, strict=True)
        emitter.write(
            slice_block(emitter, rolled, to, shape), slice_block(emitter, x, source, shape)
        )
    return rolled


def _shift_spectrum(sign: int, emitter: GraphBuilder, x: Any, axes: Any = None) -> Tensor:
    x = as_tensor(emitter, x)
    chosen = as_axes(None if axes is None else as_ints(axes), x.ndim)
    return roll(emitter, x, [sign * (x.shape[axis] // 2) for axis in chosen], chosen)


implements(np.fft.fftshift)(partial(_shift_spectrum, 1))
implements(np.fft.ifftshift)(partial(_shift_spectrum, -1))


def _pairs(value: Any, rank: int) -> list[Sequence[Any]]:
    """Expand any of ``pad``'s short forms to a value for before and one for after each axis."""
    rows = value if type(value) in SEQUENCES else [value]
    if not all(type(row) in SEQUENCES for row in rows):
        rows = [rows]
    is_plain = all(type(item) not in SEQUENCES for row in rows for item in row)
    if not is_plain or len(rows) not in (1, rank) or {len(row) for row in rows} not in ({1}, {2}):
        raise Unsupported("this form of padding is not compiled")
    return [(row[0], row[-1]) for row in (rows if len(rows) == rank else list(rows) * rank)]


def _padded_positions(emitter: GraphBuilder, mode: str, places: Tensor, size: Dim) -> Tensor:
    """Return where each place, which may lie outside the axis, takes its value from."""
    xp = NumPy(emitter)
    if mode == "edge":
        return xp.minimum(xp.maximum(places, 0), size - 1)
    if mode == "wrap":
        return xp.remainder(places, size)
    period = 2 * size if mode == "symmetric" else emitter.sizes.maximum(2 * size - 2, 1)
    phase = xp.remainder(places, period)
    return xp.minimum(phase, xp.subtract(period - 1 if mode == "symmetric" else period, phase))


@implements(np.pad)
def pad(
    emitter: GraphBuilder, array: Any, pad_width: Any, mode: Any = "constant", **options: Any
) -> Tensor:
    x = as_tensor(emitter, array)
    mode = as_choice(mode, "constant", "edge", "wrap", "reflect", "symmetric")
    if not x.ndim or options.keys() - ({"constant_values"} if mode == "constant" else set()):
        raise Unsupported("this form of padding is not compiled")
    widths = [as_shape(emitter, pair) for pair in _pairs(pad_width, x.ndim)]
    if any(isinstance(n, np.unsignedinteger) for pair in _pairs(pad_width, x.ndim) for n in pair):
        raise Unsupported("the widths must be signed")
    shape = tuple(before + n + after for n, (before, after) in zip(x.shape, widths, strict=True))
    order = layout.copy_order(x.type, "A")
    if mode != "constant":
        indices = []
        for axis, size in enumerate(x.shape):
            emitter.require(size - 1, "there is something to extend", invalid=False)
            places = NumPy(emitter).subtract(
                iota(emitter, shape[axis], axis, x.ndim), widths[axis][0]
            )
            indices.append(_padded_positions(emitter, mode, places, size))
        return emitter.emit(ops.GATHER, x, *indices, order=order)
    values = _pairs(options.get("constant_values", 0), x.ndim)
    if len({id(value) for pair in values for value in pair}) > 1 and x.dtype.kind not in "fc":
        raise Unsupported("different constants are compiled for inexact arrays")
    result = empty(emitter, shape, x.dtype, order)
    starts, sizes = [before for before, _ in widths], list(x.shape)
    emitter.write(slice_block(emitter, result, starts, sizes), x)
    for axis, (size, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        for start, count, value in zip(
            (0, before + size), (before, after), values[axis], strict=True
        ):
            if (filler := as_tensor(emitter, value)).ndim:
                raise Unsupported("each constant must be one number")
            side = slice_block(
                emitter, result, with_item(starts, axis, start), with_item(sizes, axis, count)
            )
            emitter.write(
                side, as_assigned(emitter, value, x.dtype) if filler.dtype != x.dtype else filler
            )
        starts[axis], sizes[axis] = 0, shape[axis]
    return result


@implements(np.meshgrid)
def meshgrid(
    emitter: GraphBuilder, *xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy"
) -> tuple[Tensor, ...]:
    if not as_flag(copy) or not xi:
        raise Unsupported("meshgrid is compiled where it copies")
    axes = list(range(len(xi)))
    if as_choice(indexing, "xy", "ij") == "xy":
        axes[:2] = axes[:2][::-1]
    vectors = [as_tensor(emitter, x) for x in xi]
    grids = [
        reshaped(emitter, x, with_item((1,) * len(xi), axis, x.type.size))
        for x, axis in zip(vectors, axes, strict=True)
    ]
    shape = layout.broadcast_shapes([grid.shape for grid in grids])
    return tuple(emitter.fill(grid.shape if as_flag(sparse) else shape, grid) for grid in grids)


@implements(np.ix_)
def ix_(emitter: GraphBuilder, *args: Any) -> tuple[Tensor, ...]:
    vectors = [as_array(emitter, x) for x in args]
    if any(x.ndim != 1 or x.dtype.kind == "b" or x.type.size == 0 for x in vectors):
        raise Unsupported("ix_ is compiled for vectors of positions")
    ones = (1,) * len(vectors)
    return tuple(
        reshaping.reshape(emitter, x, with_item(ones, n, x.type.size))
        for n, x in enumerate(vectors)
    )
