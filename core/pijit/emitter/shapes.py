"""Indexing, and the functions that rearrange an array without computing."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from pijit.emitter.core import Emitter, Tensor, Unsupported
from pijit.emitter.registry import (
    ATTRIBUTES,
    as_axes,
    as_axis,
    as_int,
    as_ints,
    as_shape,
    implements,
)
from pijit.ir import ops

ATTRIBUTES.update(
    shape=lambda _, x: x.shape,
    dtype=lambda _, x: x.dtype,
    ndim=lambda _, x: x.ndim,
    size=lambda _, x: x.type.size,
    itemsize=lambda _, x: x.dtype.itemsize,
    nbytes=lambda _, x: x.type.size * x.dtype.itemsize,
)
implements(np.shape)(lambda emitter, a: emitter.tensor(a).shape)
implements(np.ndim)(lambda emitter, a: emitter.tensor(a).ndim)
implements(np.size)(lambda emitter, a: emitter.tensor(a).type.size)


def as_array(value: Any) -> Tensor:
    if not isinstance(value, Tensor) or value.type.scalar:
        raise Unsupported("the operand is not an array")
    return value


def _select(emitter: Emitter, x: Tensor, index: Any) -> tuple[Tensor, bool]:
    """The view that a basic index selects, and whether NumPy would give a scalar for it."""
    items = list(index) if type(index) is tuple else [index]
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    spare = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if len(ellipses) > 1 or spare < 0:
        raise Unsupported("there are too many indices", invalid=True)
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * spare
    ranges: list[range] = []
    shape: list[int] = []
    for item in items:
        if item is None:
            shape.append(1)
            continue
        ranges.append(_positions(item, x.shape[len(ranges)]))
        if type(item) is slice:
            shape.append(len(ranges[-1]))
    view = x
    if not all(shape):
        raise Unsupported("graphs do not hold empty arrays")
    if ranges != [range(size) for size in x.shape]:
        starts = tuple(r.start for r in ranges)
        steps = tuple(r.step if len(r) > 1 else 1 for r in ranges)
        view = emitter.view(ops.SLICE, x, starts=starts, steps=steps, shape=tuple(map(len, ranges)))
    if view is x or view.shape != tuple(shape):
        view = emitter.reshape(view, shape)
    return view, not shape and not ellipses


def _positions(item: Any, size: int) -> range:
    if type(item) is slice:
        parts = [None if p is None else as_int(p) for p in (item.start, item.stop, item.step)]
        if parts[2] == 0:
            raise Unsupported("the slice step is zero", invalid=True)
        return range(size)[slice(*parts)]
    if isinstance(item, Tensor | list | tuple | bool):
        raise Unsupported("indexing with arrays, lists or masks is not compiled")
    position = as_int(item)
    if not -size <= position < size:
        raise Unsupported(
            f"index {position} is out of bounds for an axis of size {size}", invalid=True
        )
    return range(position % size, position % size + 1)


def get_item(emitter: Emitter, x: Tensor, index: Any) -> Tensor:
    view, is_scalar = _select(emitter, as_array(x), index)
    return emitter.emit(ops.COPY, view) if is_scalar else view


def set_item(emitter: Emitter, x: Tensor, index: Any, value: Any) -> None:
    view, is_scalar = _select(emitter, as_array(x), index)
    if not isinstance(value, Tensor):
        if type(value) in (list, tuple, range) or isinstance(value, np.generic):
            value = emitter.tensor(value)
            if not np.can_cast(value.dtype, x.dtype) or value.ndim > view.ndim:
                raise Unsupported("NumPy checks each value that it assigns here")
        else:
            value = emitter.tensor(value, x.dtype)
    elif is_scalar and value.ndim:
        raise Unsupported("an array is assigned to one element")
    elif not value.ndim and x.dtype.kind in "iu" and not np.can_cast(value.dtype, x.dtype):
        raise Unsupported("NumPy checks the range of a scalar assigned to an integer array")
    # ``a[i] += b`` ends by assigning the updated view to itself.
    if not (x.writable and _same_view(value, view)):
        emitter.write(view, value)


def _same_view(left: Tensor, right: Tensor) -> bool:
    while left.view and right.view and left.view[1:] == right.view[1:]:
        left, right = left.view[0], right.view[0]
    return left is right and left.storage.is_written


def _reshape(emitter: Emitter, x: Tensor, shape: Any) -> Tensor:
    sizes = list(as_ints(shape))
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = math.prod(x.shape) // -math.prod(sizes)
    return emitter.reshape(x, as_shape(sizes))


@implements(np.reshape)
def reshape(emitter: Emitter, a: Any, /, shape: Any) -> Tensor:
    return _reshape(emitter, as_array(a), shape)


@implements(method="reshape")
def reshape_method(emitter: Emitter, a: Tensor, first: Any, /, *rest: Any) -> Tensor:
    return _reshape(emitter, as_array(a), (first, *rest) if rest else first)


@implements(method="flatten")
def flatten(emitter: Emitter, a: Tensor, /) -> Tensor:
    a = emitter.tensor(a)
    flat = emitter.emit(ops.EMPTY, dtype=a.dtype, shape=(a.type.size,))
    emitter.write(emitter.reshape(flat, a.shape), a)
    return flat


@implements(np.ravel, method="ravel")
def ravel(emitter: Emitter, a: Any, /) -> Tensor:
    x = as_array(a)
    return emitter.reshape(x, (x.type.size,)) if x.type.is_c_contiguous else flatten(emitter, x)


@implements(np.transpose, attribute="T")
def transpose(emitter: Emitter, a: Any, axes: Any = None) -> Tensor:
    x = as_array(a)
    order = tuple(range(x.ndim))[::-1] if axes is None else as_axes(as_ints(axes), x.ndim)
    return emitter.view(ops.TRANSPOSE, x, axes=order)


@implements(method="transpose")
def transpose_method(emitter: Emitter, a: Tensor, /, *axes: Any) -> Tensor:
    return transpose(emitter, a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(emitter: Emitter, a: Any, axis1: Any, axis2: Any, /) -> Tensor:
    order = list(range(as_array(a).ndim))
    first, second = as_axis(axis1, a.ndim), as_axis(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(emitter, a, order)


implements(attribute="mT")(lambda emitter, a: swapaxes(emitter, a, -1, -2))


@implements(np.expand_dims)
def expand_dims(emitter: Emitter, a: Any, axis: Any) -> Tensor:
    added = as_ints(axis)
    rank = as_array(a).ndim + len(added)
    new_axes, sizes = as_axes(added, rank), iter(a.shape)
    return emitter.reshape(a, [1 if index in new_axes else next(sizes) for index in range(rank)])


@implements(np.squeeze, method="squeeze")
def squeeze(emitter: Emitter, a: Any, axis: Any = None) -> Tensor:
    x = as_array(a)
    dropped = [index for index in as_axes(axis, x.ndim) if axis is not None or x.shape[index] == 1]
    if not dropped:
        return x
    return emitter.reshape(x, [size for index, size in enumerate(x.shape) if index not in dropped])


@implements(np.broadcast_to)
def broadcast_to(emitter: Emitter, array: Any, shape: Any) -> Tensor:
    return emitter.view(ops.BROADCAST, as_array(array), shape=as_shape(shape))


@implements(np.split)
def split(emitter: Emitter, ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tensor]:
    axis = as_axis(axis, as_array(ary).ndim)
    length = ary.shape[axis]
    if type(indices_or_sections) in (list, tuple):
        edges = [0, *as_ints(indices_or_sections), length]
    else:
        sections = as_int(indices_or_sections)
        if sections <= 0 or length % sections:
            raise Unsupported("the split is not an equal division", invalid=True)
        edges = list(range(0, length + 1, length // sections))
    lead = (slice(None),) * axis
    return [get_item(emitter, ary, (*lead, slice(*edge))) for edge in pairwise(edges)]


@implements(np.concatenate)
def concatenate(emitter: Emitter, arrays: Any, /, axis: Any = 0) -> Tensor:
    if type(arrays) not in (list, tuple) or not arrays:
        raise Unsupported("concatenate needs a list or tuple of arrays")
    parts = [as_array(part) for part in arrays]
    axis = as_axis(axis, parts[0].ndim)
    if len({(p.ndim, p.shape[:axis], p.shape[axis + 1 :]) for p in parts}) != 1:
        raise Unsupported("the arrays' shapes do not match", invalid=True)
    if not all(_in_c_order(part) for part in parts):
        raise Unsupported("concatenate is compiled for arrays in C order")
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    dtype = np.result_type(*(part.dtype for part in parts))
    joined = emitter.emit(ops.EMPTY, dtype=dtype, shape=tuple(shape))
    start = 0
    for part in parts:
        band = slice(start, start := start + part.shape[axis])
        emitter.write(get_item(emitter, joined, (slice(None),) * axis + (band,)), part)
    return joined


def _in_c_order(x: Tensor) -> bool:
    strides = [abs(s) for s, n in zip(x.type.byte_strides, x.shape, strict=True) if n > 1]
    return strides == sorted(strides, reverse=True)


@implements(np.stack)
def stack(emitter: Emitter, arrays: Any, axis: Any = 0) -> Tensor:
    if type(arrays) not in (list, tuple) or len({as_array(part).shape for part in arrays}) != 1:
        raise Unsupported("stack needs a list or tuple of arrays of one shape")
    return concatenate(emitter, [expand_dims(emitter, a, as_int(axis)) for a in arrays], axis)
