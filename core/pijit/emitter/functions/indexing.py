"""Basic, advanced and boolean indexing, read and written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct, field

from pijit.emitter.building.formulas import UINT64
from pijit.emitter.building.graph_builder import MAX_RANK, GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls.arguments import COMPUTED, SEQUENCES, as_dim, is_integer, leaves
from pijit.emitter.calls.operands import (
    as_assigned,
    as_tensor,
    flat,
    iota,
    is_array,
    permuted,
    reshaped,
    with_rank,
)
from pijit.emitter.calls.registry import NumPy
from pijit.ir import layout, ops, windows
from pijit.ir.symbolic import Dim, Sym, ceil_div, magnitude, product, symbols_in
from pijit.ir.types import BOOL, INT64, Shape

_WHOLE = slice(None)
_IN_BOUNDS = "an index is within its axis"


class _IndexArray(Struct, frozen=True):
    """An item of an index that is an array of integers, or a mask."""

    tensor: Tensor
    constant: Any = None
    """The sequence that it was made of, if the program spelled it out."""

    @property
    def is_mask(self) -> bool:
        return self.tensor.dtype == BOOL

    @property
    def span(self) -> int:
        return self.tensor.ndim if self.is_mask else 1


class IndexSelection(Struct):
    """What an index picks. The axes that ``arrays`` index come first in ``view``."""

    view: Tensor
    arrays: list[_IndexArray] = field(default_factory=list)
    place: int = 0
    """How many of the other axes precede those of the index arrays in the result."""
    is_element: bool = False
    is_copied: bool = False

    @property
    def rest(self) -> Shape:
        return self.view.shape[sum(each.span for each in self.arrays) :]

    @property
    def mask(self) -> Tensor | None:
        return self.arrays[0].tensor if len(self.arrays) == 1 and self.arrays[0].is_mask else None


def _read_item(emitter: GraphBuilder, item: Any) -> Any:
    if item is None or item is Ellipsis or type(item) is slice or is_integer(item):
        return item
    is_constant = type(item) in SEQUENCES and not any(isinstance(x, COMPUTED) for x in leaves(item))
    x = as_tensor(emitter, item)
    if is_constant and x.type.size == 0:
        x = emitter.constant(item, INT64)
    if x.dtype.kind not in "biu":
        raise Unsupported("an index must be made of integers or bools", invalid=True)
    return _IndexArray(x, item if is_constant else None)


def slice_range(emitter: GraphBuilder, item: slice, size: Dim, rank: int) -> tuple[Dim, Dim, Dim]:
    """Return the start, the step and the number of the positions that a slice picks."""
    if item.start is item.stop is item.step is None:
        return 0, 1, size
    sizes = emitter.sizes
    start, stop, step = (
        None if part is None else as_dim(emitter, part)
        for part in (item.start, item.stop, item.step)
    )
    # With other axes, or as a step of 1, a symbolic stride would leave the layout in doubt.
    if isinstance(step, Sym) and rank == 1 and sizes.decide(step - 2):
        first, _, span = slice_range(emitter, slice(start, stop), size, rank)
        return first, step, (span + step - 1) // step
    if isinstance(step, Sym) and not sizes.is_backed(step):
        raise Unsupported("a slice's step that the graph computes must be 2 or more, in a vector")
    if (step := 1 if step is None else sizes.pin(step)) == 0:
        raise Unsupported("the slice step is zero", invalid=True)
    if type(size) is int and not isinstance(start, Sym) and not isinstance(stop, Sym):
        picked = range(size)[start:stop:step]
        return picked.start if picked else 0, step if len(picked) > 1 else 1, len(picked)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: Dim | None, default: Dim) -> Dim:
        if bound is None:
            return default
        return min_size(emitter, max_size(emitter, sizes.wrap(bound, size), low), high)

    first, end = (low, high) if step > 0 else (high, low)
    first, end = clamped(start, first), clamped(stop, end)
    span = max_size(emitter, end - first if step > 0 else first - end, 0)
    return first, step, ceil_div(span, abs(step))


def min_size(emitter: GraphBuilder, left: Dim, right: Dim) -> Dim:
    """Return the smaller size. Between sizes of inputs a guard chooses, to keep it simple."""
    if emitter.sizes.is_backed(left - right) and not emitter.sizes.proves(left - right):
        return left if emitter.sizes.decide(right - left) else right
    return emitter.sizes.minimum(left, right)


def max_size(emitter: GraphBuilder, left: Dim, right: Dim) -> Dim:
    if emitter.sizes.is_backed(left - right) and not emitter.sizes.proves(right - left):
        return left if emitter.sizes.decide(left - right) else right
    return emitter.sizes.maximum(left, right)


def position(emitter: GraphBuilder, index: Dim, size: Dim) -> Dim:
    """Return an index counted from the start, and require that it is within the axis."""
    if type(index) is int and type(size) is int:
        if not -size <= index < size:
            raise Unsupported(f"index {index} is out of bounds for an axis of size {size}", True)
        return index % size
    index = emitter.sizes.wrap(index, size)
    emitter.require(index, _IN_BOUNDS)
    emitter.require(size - 1 - index, _IN_BOUNDS)
    return index


def select(emitter: GraphBuilder, x: Tensor, index: Any) -> IndexSelection:
    """Apply the basic part of an index as a view, and set aside its index arrays."""
    items = [_read_item(emitter, item) for item in (index if type(index) is tuple else (index,))]
    if len(items) > MAX_RANK:
        raise Unsupported(f"an index of more than {MAX_RANK} items is not compiled")
    ellipses = sum(item is Ellipsis for item in items)
    indexing = [item for item in items if item is not None and item is not Ellipsis]
    spare = x.ndim - sum(item.span if type(item) is _IndexArray else 1 for item in indexing)
    if ellipses > 1 or spare < 0:
        raise Unsupported("there are too many indices", invalid=True)
    ranges: list[tuple[Dim, Dim, Dim]] = []
    shape: list[Dim] = []
    arrays: list[_IndexArray] = []
    indexed_axes: list[int] = []
    advanced: list[tuple[int, int]] = []  # Each one's place among the items and among plain axes.
    for number, item in enumerate(items if ellipses else [*items, Ellipsis]):
        if item is None:
            shape.append(1)
        elif item is Ellipsis or type(item) is slice:
            for part in [_WHOLE] * spare if item is Ellipsis else [item]:
                ranges.append(slice_range(emitter, part, x.shape[len(ranges)], x.ndim))
                shape.append(ranges[-1][2])
        elif type(item) is _IndexArray:
            advanced.append((number, len(shape) - len(indexed_axes)))
            covered = x.shape[len(ranges) :][: item.span]
            ranges += [(0, 1, size) for size in covered]
            if not covered:  # One bool is a mask over a new axis.
                covered, item = (1,), _IndexArray(reshaped(emitter, item.tensor, (1,)))
            indexed_axes += range(len(shape), len(shape) + len(covered))
            shape += covered
            arrays.append(item)
        else:
            advanced.append((number, len(shape) - len(indexed_axes)))
            ranges.append((position(emitter, as_dim(emitter, item), x.shape[len(ranges)]), 1, 1))
    view = x
    if ranges != [(0, 1, size) for size in x.shape]:
        starts, steps, counts = zip(*ranges, strict=True)
        view = emitter.view(ops.SLICE, x, starts=starts, steps=steps, shape=counts)
    if view.shape != tuple(shape) or (view is x and not arrays):
        view = emitter.view(ops.RESHAPE, view, shape=tuple(shape))
    if not arrays:
        return IndexSelection(view, [], 0, not shape and not ellipses, any(map(is_array, items)))
    others = [axis for axis in range(len(shape)) if axis not in indexed_axes]
    is_adjacent = advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    view = permuted(emitter, view, [*indexed_axes, *others])
    if len(arrays) == 1 and arrays[0].is_mask:  # One mask gives one count, whatever it indexes.
        covered = arrays[0].tensor.shape
        view = emitter.conform(view, covered + view.shape[len(covered) :])
    return IndexSelection(view, arrays, advanced[0][1] if is_adjacent else 0)


def nonzero(emitter: GraphBuilder, mask: Tensor) -> list[Tensor]:
    """Return the positions of the true values along each axis, as columns of one matrix."""
    table = emitter.emit(ops.COMPRESS, mask, count=emitter.count(mask))
    return [get_item(emitter, table, (..., axis)) for axis in range(mask.ndim)]


def positions(emitter: GraphBuilder, index: Tensor, size: Dim, constant: Any = None) -> Tensor:
    """Return indices as int64, checked to be within an axis. Negative ones count from its end."""
    if constant is not None and index.dtype == INT64:
        values = np.array(constant, INT64)
        if values.size:
            emitter.require(size + int(values.min()), _IN_BOUNDS)
            emitter.require(size - 1 - int(values.max()), _IN_BOUNDS)
        return index
    if index.view is None and index.storage.latest.op is ops.IOTA and emitter.is_settled(index):
        emitter.require(size - index.shape[0], _IN_BOUNDS)
        return index
    xp, wide = NumPy(emitter), emitter.cast(index, INT64)
    # Moved up by the size, those below the range wrap around to lie above it.
    moved = emitter.cast(xp.add(wide, size), UINT64)
    limit = emitter.cast(emitter.tensor(2 * size, INT64), UINT64)
    emitter.check(xp.less(moved, limit), _IN_BOUNDS)
    return wide


def _coordinates(emitter: GraphBuilder, selection: IndexSelection) -> list[Tensor]:
    """Return one index tensor for each axis that arrays index."""
    found: list[Tensor] = []
    for each in selection.arrays:
        sizes = selection.view.shape[len(found) :][: each.span]
        if each.is_mask:
            found += nonzero(emitter, emitter.conform(each.tensor, sizes))
        else:
            found.append(positions(emitter, each.tensor, sizes[0], each.constant))
    return emitter.match_shapes(*found)


def with_whole_axes(emitter: GraphBuilder, leading: Sequence[Tensor], rest: Shape) -> list[Tensor]:
    """Extend the indices of the leading axes by every position along each of the others."""
    rank = max((index.ndim for index in leading), default=0) + len(rest)
    padded = [reshaped(emitter, index, index.shape + (1,) * len(rest)) for index in leading]
    return padded + [iota(emitter, n, axis, rank) for axis, n in enumerate(rest, rank - len(rest))]


def _index_order(selection: IndexSelection) -> list[int]:
    """Return the memory order of the axes of the broadcast index arrays."""
    types = [each.tensor.type for each in selection.arrays if not each.is_mask]
    return layout.iteration_order(types) if types else [0]


def result_rank(selection: IndexSelection) -> int:
    return len(_index_order(selection)) + len(selection.rest)


def _result_axes(selection: IndexSelection, rank: int) -> list[int]:
    """Return the permutation from a result whose indexed axes come first to NumPy's."""
    lead, place = rank - len(selection.rest), selection.place
    return [*range(lead, lead + place), *range(lead), *range(lead + place, rank)]


def get_item(emitter: GraphBuilder, x: Tensor, index: Any) -> Tensor:
    """Emit ``x[index]``: a view, a copy or a scalar, as in NumPy."""
    if x.type.scalar:
        x = emitter.copy(x)
    selection = select(emitter, x, index)
    view = selection.view
    if not selection.arrays:
        if selection.is_element:
            return emitter.emit(ops.COPY, view)
        return emitter.copy(view) if selection.is_copied else view
    order, rest = _index_order(selection), selection.rest
    if order != sorted(order) and not emitter.sizes.equal(product(rest), 1):
        order.sort()  # Only where each index picks one element does the result lie as they do.
    strides = view.type.strides[view.ndim - len(rest) :]
    by_stride = sorted(range(len(rest)), key=lambda axis: magnitude(strides[axis]), reverse=True)
    order += [len(order) + axis for axis in by_stride]
    if (mask := selection.mask) is not None:
        result = emitter.emit(ops.COMPRESS, view, mask, order=order, count=emitter.count(mask))
    else:
        indices = with_whole_axes(emitter, _coordinates(emitter, selection), rest)
        result = emitter.emit(ops.GATHER, view, *indices, order=order)
    return permuted(emitter, result, _result_axes(selection, result.ndim))


def set_item(emitter: GraphBuilder, x: Tensor, index: Any, value: Any) -> None:
    """Emit ``x[index] = value``."""
    if x.type.scalar:
        raise Unsupported("a scalar cannot be assigned to", invalid=True)
    selection = select(emitter, x, index)
    stored = as_assigned(emitter, value, x.dtype)
    if selection.arrays:
        is_all_masked = selection.mask is not None and selection.view.ndim - x.ndim in (0, 1)
        if is_all_masked and not selection.rest:
            _require_plain_masked_store(x, selection.arrays[0].tensor, stored)
        store(emitter, selection, stored)
    elif stored.ndim > selection.view.ndim and (selection.is_element or not is_array(value)):
        raise Unsupported("the value has more axes than its target")
    # ``a[i] += b`` ends by assigning the updated view to itself.
    elif not (x.writable and x.storage.is_written and _same_view(stored, selection.view)):
        assign(emitter, selection.view, stored, value if is_array(value) else stored)


def _require_plain_masked_store(x: Tensor, mask: Tensor, value: Tensor) -> None:
    if value.ndim > 1:
        raise Unsupported("a value that is assigned through a mask has at most one axis")
    shifts_mask = mask.storage is x.storage and not _same_view(mask, x)
    if shifts_mask or (value.ndim and value.storage is x.storage):
        raise Unsupported("NumPy reads the mask and the value while it overwrites them")


def store(
    emitter: GraphBuilder, selection: IndexSelection, value: Tensor, combine: str = ""
) -> None:
    """Write through index arrays. ``combine`` names the op that joins old and new values."""
    order, rank = _index_order(selection), result_rank(selection)
    value = emitter.drop_leading_axes(value, rank)
    if value.ndim and selection.place:
        shown = _result_axes(selection, rank)
        value = permuted(emitter, with_rank(emitter, value, rank), np.argsort(shown).tolist())
    if (mask := selection.mask) is not None and not combine:
        emitter.place(selection.view, value, mask)
        return
    if value.ndim and not combine and not _is_walked_forwards(emitter, selection, order):
        raise Unsupported("which of two equal indices wins depends on how they lie in memory")
    emitter.scatter(selection.view, value, _coordinates(emitter, selection), combine)


def _is_walked_forwards(emitter: GraphBuilder, selection: IndexSelection, order: list[int]) -> bool:
    """Return whether NumPy visits the indices in C order, so that the last of equals wins."""
    types = [each.tensor.type for each in selection.arrays]
    if len(types) == len(order) == 1:
        return True
    rising = [all(emitter.sizes.decide(stride) for stride in t.strides) for t in types]
    return order == sorted(order) and (any(rising) if len(order) == 1 else all(rising))


def _same_view(left: Tensor, right: Tensor) -> bool:
    while left.view and right.view and left.view[1:] == right.view[1:]:
        left, right = left.view[0], right.view[0]
    return left is right


def assign(
    emitter: GraphBuilder, target: Tensor, value: Tensor, source: Tensor, mask: Tensor | None = None
) -> None:
    """Do ``target[...] = value`` where ``mask`` allows. ``source`` is the value before any cast."""
    if target.ndim == 1 and source.ndim and source.storage is target.storage:
        _require_no_overtaking(emitter, target, flat(emitter, source))
    if mask is None:
        emitter.write(target, value)
    else:
        emitter.write_where(target, value, mask)


def _require_no_overtaking(emitter: GraphBuilder, target: Tensor, source: Tensor) -> None:
    """Refuse an overlapping copy that rereads what it wrote. NumPy has no buffer for one axis."""
    into, out_of = (windows.window(emitter.read(x)) for x in (target, source))
    start, first, count = into.offset, out_of.offset, target.shape[0]
    step, pace = (each.strides[0] * each.dtype.itemsize for each in (into, out_of))
    if step == pace or step == 0 or pace == 0:
        return
    rising = [emitter.sizes.decide(stride) for stride in (step, pace)]
    if None in rising:
        raise Unsupported("the direction of an overlapping copy is not known")
    if rising[0] != rising[1]:
        return
    if not rising[0]:
        start, first = start + (count - 1) * step, first + (count - 1) * pace
        step, pace = -step, -pace
    is_static = not symbols_in((start - first, step, pace, count))
    xp: Any = np if is_static else NumPy(emitter)
    written = xp.arange(count)
    distance = xp.add(xp.multiply(written, step), start - first)
    read = xp.floor_divide(distance, pace)
    is_read = xp.logical_and(xp.greater_equal(read, 0), xp.less(read, count))
    is_hit = xp.logical_and(is_read, xp.equal(xp.multiply(read, pace), distance))
    backwards = xp.logical_and(xp.greater(start - first, 0), xp.less(start - first, count * pace))
    is_later = xp.where(backwards, xp.less(read, written), xp.greater(read, written))
    is_safe = xp.logical_not(xp.logical_and(is_hit, is_later))
    if not is_static:
        emitter.check(is_safe, "an overlapping copy does not reread what it wrote")
    elif not is_safe.all():
        raise Unsupported("NumPy rereads what it has written in this overlapping copy")
