"""Attributes, and the functions that give another view of an array."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pijit.emitter.arguments import (
    COMPUTED,
    SEQUENCES,
    as_axes,
    as_axis,
    as_choice,
    as_dim,
    as_dims,
    as_dtype,
    as_flag,
    as_int,
    as_ints,
    as_shape,
    is_short_vector,
)
from pijit.emitter.core import Emitter
from pijit.emitter.indexing import get_item, larger, smaller
from pijit.emitter.operands import (
    as_array,
    as_python,
    as_tensor,
    empty,
    is_contiguous,
    permuted,
    reshaped,
    weak_type,
    window,
    with_item,
)
from pijit.emitter.registry import ATTRIBUTES, NumPy, implements
from pijit.emitter.tensor import Tensor, Unsupported
from pijit.ir import layout, ops
from pijit.ir.symbolic import Dim, exact_quotient, product
from pijit.ir.types import DType, Shape

ATTRIBUTES.update(
    shape=lambda _, x: x.shape,
    dtype=lambda _, x: x.dtype,
    ndim=lambda _, x: x.ndim,
    size=lambda _, x: x.type.size,
    itemsize=lambda _, x: x.dtype.itemsize,
    nbytes=lambda _, x: x.type.size * x.dtype.itemsize,
    device=lambda _, x: "cpu",
)
_describes = partial(implements, pure=False)
_describes(np.shape)(lambda emitter, a: as_tensor(emitter, a).shape)
_describes(np.ndim)(lambda emitter, a: as_tensor(emitter, a).ndim)
_describes(np.iscomplexobj)(lambda emitter, x: as_tensor(emitter, x).dtype.kind == "c")
_describes(np.isrealobj)(lambda emitter, x: as_tensor(emitter, x).dtype.kind != "c")


@_describes(np.size)
def size(emitter: Emitter, a: Any, axis: Any = None) -> Dim:
    x = as_tensor(emitter, a)
    return x.type.size if axis is None else x.shape[as_axis(axis, x.ndim)]


@_describes(np.broadcast_shapes)
def broadcast_shapes(emitter: Emitter, *args: Any) -> Shape:
    shapes = [as_shape(emitter, shape) for shape in args]
    result = emitter.broadcast_shapes([(), *shapes])
    for shape in shapes:
        emitter.fit(emitter.view(ops.BROADCAST, emitter.constant(0), shape=shape), result)
    return result


@_describes(np.result_type)
def result_type(emitter: Emitter, first: Any, /, *rest: Any) -> DType:
    def stand_in(value: Any) -> Any:
        if weak := weak_type(value):
            return weak(0)
        is_value = isinstance(value, (*COMPUTED, bool, np.generic))
        return emitter.tensor(value).dtype if is_value else as_dtype(value)

    if not rest and weak_type(first) is int:
        raise Unsupported("the dtype of a lone Python int depends on its value")
    return np.result_type(*map(stand_in, (first, *rest)))


@_describes(np.isscalar)
def isscalar(emitter: Emitter, element: Any) -> bool:
    if isinstance(element, Tensor):
        return element.type.scalar
    return isinstance(element, COMPUTED) or np.isscalar(element)


@_describes(attribute="strides")
def strides(emitter: Emitter, x: Tensor) -> Shape:
    if not all(emitter.sizes.decide(size - 2) for size in x.shape):
        raise Unsupported("graphs do not keep the stride of an axis that has no second element")
    return tuple(stride * x.dtype.itemsize for stride in x.type.strides)


@_describes(method="item")
def item(emitter: Emitter, a: Tensor, /, *index: Any) -> Tensor:
    where = as_dims(emitter, index[0] if len(index) == 1 else index)
    if not index:
        emitter.require_equal(a.type.size, 1, "the array has one element")
        where = (0,) * a.ndim
    elif len(where) == 1:
        a = reshaped(emitter, a, (a.type.size,))
    if len(where) != a.ndim:
        raise Unsupported("each axis needs one index", invalid=True)
    return as_python(emitter, get_item(emitter, a, where))


def _viewed(emitter: Emitter, a: Any) -> Tensor:
    """A NumPy scalar answers some of these functions itself, with a scalar."""
    if isinstance(a, np.generic) or (isinstance(a, Tensor) and a.type.scalar):
        raise Unsupported("the operand is a scalar")
    return as_array(emitter, a)


def completed(emitter: Emitter, sizes: Shape, total: Dim) -> Shape:
    """A shape in which one size may be left to work out."""
    unknown = [axis for axis, size in enumerate(sizes) if emitter.sizes.decide(size) is False]
    if not unknown:
        return as_shape(emitter, sizes)
    emitter.require_equal(sizes[axis := unknown[0]], -1, "the size to work out is -1")
    known = product(as_shape(emitter, with_item(sizes, axis, 1)))
    emitter.require(known - 1, "the other sizes are not 0")
    missing = exact_quotient(total, known)
    return with_item(sizes, axis, total // known if missing is None else missing)


def _reversed_axes(emitter: Emitter, x: Tensor) -> Tensor:
    return permuted(emitter, x, range(x.ndim)[::-1])


def _is_column_major(emitter: Emitter, x: Tensor, order: Any, choices: str) -> bool:
    if as_choice("C" if order is None else order, *choices) == "A":
        return not is_contiguous(emitter, x) and is_contiguous(emitter, x, "F")
    return bool(order == "F")


@implements(np.reshape)
def reshape(emitter: Emitter, a: Any, /, shape: Any, order: Any = "C") -> Tensor:
    x = as_array(emitter, a) if as_dims(emitter, shape) else _viewed(emitter, a)
    sizes = completed(emitter, as_dims(emitter, shape), x.type.size)
    if _is_column_major(emitter, x, order, "CFA"):
        return _reversed_axes(emitter, emitter.reshape(_reversed_axes(emitter, x), sizes[::-1]))
    return emitter.reshape(x, sizes)


@implements(method="reshape")
def reshape_method(
    emitter: Emitter, a: Tensor, first: Any, /, *rest: Any, order: Any = "C"
) -> Tensor:
    return reshape(emitter, a, (first, *rest) if rest else first, order)


def _in_walking_order(emitter: Emitter, x: Tensor, order: Any) -> Tensor:
    if order != "K":
        return _reversed_axes(emitter, x) if _is_column_major(emitter, x, order, "CFA") else x
    if any(n != 1 and stride == 0 for n, stride in zip(x.shape, x.type.strides, strict=True)):
        raise Unsupported("a broadcast array has no plain memory order")
    return permuted(emitter, x, layout.copy_order(x.type, "K"))


@implements(method="flatten")
def flatten(emitter: Emitter, a: Tensor, /, order: Any = "C") -> Tensor:
    x = _in_walking_order(emitter, a, order)
    result = empty(emitter, (x.type.size,), x.dtype)
    emitter.write(reshaped(emitter, result, x.shape), x)
    return result


@implements(np.ravel, method="ravel")
def ravel(emitter: Emitter, a: Any, order: Any = "C") -> Tensor:
    x = _in_walking_order(emitter, as_array(emitter, a), order)
    return emitter.reshape(x, (x.type.size,)) if is_contiguous(emitter, x) else flatten(emitter, x)


@implements(np.transpose)
def transpose(emitter: Emitter, a: Any, axes: Any = None) -> Tensor:
    x = _viewed(emitter, a)
    order = tuple(range(x.ndim))[::-1] if axes is None else as_axes(as_ints(axes), x.ndim)
    return emitter.view(ops.TRANSPOSE, x, axes=order)


@implements(method="transpose")
def transpose_method(emitter: Emitter, a: Tensor, /, *axes: Any) -> Tensor:
    return transpose(emitter, a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(emitter: Emitter, a: Any, axis1: Any, axis2: Any) -> Tensor:
    order = list(range((x := _viewed(emitter, a)).ndim))
    first, second = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    order[first], order[second] = second, first
    return transpose(emitter, x, order)


implements(attribute="T")(lambda emitter, a: a if a.type.scalar else transpose(emitter, a))
implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")(
    lambda emitter, a, /: swapaxes(emitter, a, -1, -2)
)


@implements(np.moveaxis)
def moveaxis(emitter: Emitter, a: Any, source: Any, destination: Any) -> Tensor:
    x = _viewed(emitter, a)
    moved, places = (as_axes(as_ints(axes), x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise Unsupported("each axis needs one destination", invalid=True)
    staying, chosen = (
        (n for n in range(x.ndim) if n not in moved),
        dict(zip(places, moved, strict=True)),
    )
    return transpose(
        emitter, x, [chosen[n] if n in chosen else next(staying) for n in range(x.ndim)]
    )


@implements(np.rollaxis)
def rollaxis(emitter: Emitter, a: Any, axis: Any, start: Any = 0) -> Tensor:
    x = _viewed(emitter, a)
    axis, before = (
        as_axis(axis, x.ndim),
        x.ndim if as_int(start) == x.ndim else as_axis(start, x.ndim),
    )
    return moveaxis(emitter, x, axis, before - (axis < before))


@implements(np.expand_dims)
def expand_dims(emitter: Emitter, a: Any, axis: Any) -> Tensor:
    x, added = as_array(emitter, a), as_ints(axis)
    new_axes, sizes = as_axes(added, rank := x.ndim + len(added)), iter(x.shape)
    return emitter.reshape(x, [1 if index in new_axes else next(sizes) for index in range(rank)])


@implements(np.squeeze, method="squeeze")
def squeeze(emitter: Emitter, a: Any, axis: Any = None) -> Tensor:
    x = _viewed(emitter, a)
    dropped = list(as_axes(axis, x.ndim))
    if axis is None:
        answers = [emitter.sizes.equal(size, 1) for size in x.shape]
        if None in answers:
            raise Unsupported("the rank of the result depends on sizes that the graph computes")
        dropped = [index for index in dropped if answers[index]]
    if not dropped:
        return x
    x = emitter.conform(x, tuple(1 if index in dropped else n for index, n in enumerate(x.shape)))
    return emitter.reshape(x, [size for index, size in enumerate(x.shape) if index not in dropped])


def at_least(rank: int, emitter: Emitter, a: Any) -> Tensor:
    if (x := as_array(emitter, a)).ndim >= rank:
        return x
    trailing = (1,) * (rank == 3)
    return emitter.reshape(x, ((1,) * rank + x.shape + trailing)[-rank:])


def _each_at_least(rank: int, emitter: Emitter, *arrays: Any) -> Any:
    results = tuple(at_least(rank, emitter, a) for a in arrays)
    return results[0] if len(results) == 1 else results


for _rank in (1, 2, 3):
    implements(getattr(np, f"atleast_{_rank}d"))(partial(_each_at_least, _rank))


@implements(np.broadcast_to)
def broadcast_to(emitter: Emitter, array: Any, shape: Any) -> Tensor:
    sizes = as_shape(emitter, shape)
    return emitter.view(ops.BROADCAST, emitter.fit(as_array(emitter, array), sizes), shape=sizes)


@implements(np.flip)
def flip(emitter: Emitter, m: Any, axis: Any = None) -> Tensor:
    x = as_array(emitter, m)
    axes = as_axes(None if axis is None else as_ints(axis), x.ndim)
    return get_item(
        emitter, x, tuple(slice(None, None, -1 if n in axes else None) for n in range(x.ndim))
    )


implements(np.flipud)(lambda emitter, m: flip(emitter, m, 0))
implements(np.fliplr)(lambda emitter, m: flip(emitter, m, 1))


@implements(np.rot90)
def rot90(emitter: Emitter, m: Any, k: Any = 1, axes: Any = (0, 1)) -> Tensor:
    x, turns = as_array(emitter, m), as_int(k) % 4
    if len(plane := as_axes(as_ints(axes), x.ndim)) != 2:
        raise Unsupported("a plane has two axes", invalid=True)
    x = flip(emitter, x, [(), plane[1:], plane, plane[:1]][turns])
    return swapaxes(emitter, x, *plane) if turns % 2 else x


def read_only(view: Tensor) -> Tensor:
    view.writable = False
    return view


def _unit(rank: int, *axes: int) -> tuple[int, ...]:
    return tuple(int(axis in axes) for axis in range(rank))


def diagonal_view(emitter: Emitter, x: Tensor, offset: Dim, first: int, second: int) -> Tensor:
    """A diagonal that can be written, as the last axis."""
    starts: list[Dim] = [0] * x.ndim
    starts[first] = smaller(emitter, larger(emitter, -offset, 0), x.shape[first])
    starts[second] = smaller(emitter, larger(emitter, offset, 0), x.shape[second])
    count = smaller(emitter, *(x.shape[axis] - starts[axis] for axis in (first, second)))
    x = window(emitter, x, starts, with_item(with_item(x.shape, first, count), second, count))
    others = [axis for axis in range(x.ndim) if axis not in (first, second)]
    moves = (*(_unit(x.ndim, axis) for axis in others), _unit(x.ndim, first, second))
    return emitter.view(ops.WALK, x, moves=moves, shape=(*(x.shape[a] for a in others), count))


@implements(np.diagonal, method="diagonal")
def diagonal(emitter: Emitter, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Tensor:
    x = as_array(emitter, a)
    return read_only(
        diagonal_view(emitter, x, as_dim(emitter, offset), *as_axes((axis1, axis2), x.ndim))
    )


@implements(np.trace, method="trace")
def trace(
    emitter: Emitter,
    a: Any,
    offset: Any = 0,
    axis1: Any = 0,
    axis2: Any = 1,
    dtype: Any = None,
    out: Any = None,
) -> Tensor:
    return NumPy(emitter).sum(diagonal(emitter, a, offset, axis1, axis2), -1, dtype, out)


implements(np.linalg.diagonal)(
    lambda emitter, x, /, *, offset=0: diagonal(emitter, x, offset, -2, -1)
)
implements(np.linalg.trace)(
    lambda emitter, x, /, *, offset=0, dtype=None: trace(emitter, x, offset, -2, -1, dtype)
)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(emitter: Emitter, x: Any, window_shape: Any, axis: Any = None) -> Tensor:
    x, widths = as_array(emitter, x), as_shape(emitter, window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(each, x.ndim) for each in as_ints(axis)]
    if len(axes) != len(widths):
        raise Unsupported("each axis needs one width", invalid=True)
    shape = list(x.shape)
    for each, width in zip(axes, widths, strict=True):
        emitter.require(shape[each] - width, "a window fits in its axis")
        shape[each] -= width - 1
    moves = tuple(_unit(x.ndim, each) for each in (*range(x.ndim), *axes))
    return read_only(emitter.view(ops.WALK, x, moves=moves, shape=(*shape, *widths)))


@implements(np.lib.stride_tricks.as_strided, pure=False)
def as_strided(
    emitter: Emitter, x: Any, shape: Any, strides: Any, *, writeable: Any = True
) -> Tensor:
    """Only where each stride steps along one of the operand's axes, and stays within it."""
    x, sizes = (
        as_array(emitter, x),
        as_shape(emitter, tuple(shape) if type(shape) is list else shape),
    )
    steps = as_dims(emitter, strides)
    if len(steps) != len(sizes) or type(shape) not in SEQUENCES or type(strides) not in SEQUENCES:
        raise Unsupported("each axis needs one stride", invalid=True)
    moves = tuple(_move(x, stride) for stride in steps)
    for axis, size in enumerate(x.shape):
        reach = sum(move[axis] * (count - 1) for move, count in zip(moves, sizes, strict=True))
        emitter.require(size - 1 - reach, "the view stays within each axis", invalid=False)
    view = emitter.view(ops.WALK, x, moves=moves, shape=sizes)
    return view if as_flag(writeable) else read_only(view)


def _move(x: Tensor, stride: Dim) -> tuple[int, ...]:
    counts = [exact_quotient(stride, own * x.dtype.itemsize) for own in x.type.strides]
    options = [(n, axis) for axis, n in enumerate(counts) if isinstance(n, int) and n >= 0]
    if not options:
        raise Unsupported("a stride does not step along one of the operand's axes")
    count, axis = min(options)
    return tuple(count * unit for unit in _unit(x.ndim, axis))


@implements(method="view")
def view(emitter: Emitter, a: Tensor, /, dtype: Any = ...) -> Tensor:
    x = _viewed(emitter, a)
    if dtype is ... or (wanted := as_dtype(dtype)) == x.dtype:
        return emitter.reshape(x, x.shape)
    if wanted.itemsize != x.dtype.itemsize or wanted.kind == "b":
        raise Unsupported("a view is compiled for a dtype of the same size, other than bool")
    return emitter.view(ops.REINTERPRET, x, dtype=wanted)


def _part(op: Any, emitter: Emitter, val: Any) -> Tensor:
    if not isinstance(val, Tensor) or val.type.python:
        raise Unsupported("the operand is not an array or a NumPy scalar")
    if val.dtype.kind == "c":
        part = emitter.view(op, val)
        return emitter.emit(ops.COPY, part) if val.type.scalar else part
    if op is ops.REAL:
        return val
    zero = emitter.constant(0, val.dtype)
    if val.type.scalar:
        return emitter.emit(ops.COPY, zero)
    zeros = emitter.fill(val.shape, zero, layout.copy_order(val.type, "A"))
    return read_only(emitter.reshape(zeros, zeros.shape))


implements(np.real, attribute="real")(partial(_part, ops.REAL))
implements(np.imag, attribute="imag")(partial(_part, ops.IMAG))


def _conjugate(emitter: Emitter, a: Tensor, /) -> Tensor:
    return NumPy(emitter).conjugate(a) if a.dtype.kind == "c" else a


implements(method="conj")(implements(method="conjugate")(_conjugate))


def _pieces(emitter: Emitter, x: Tensor, axis: int, edges: Sequence[Any]) -> list[Tensor]:
    return [get_item(emitter, x, (*[slice(None)] * axis, slice(*edge))) for edge in pairwise(edges)]


def _split(
    evenly: bool, emitter: Emitter, ary: Any, indices_or_sections: Any, axis: Any = 0
) -> list[Tensor]:
    x = _viewed(emitter, ary)
    length = x.shape[axis := as_axis(axis, x.ndim)]
    if type(indices_or_sections) in SEQUENCES or is_short_vector(indices_or_sections):
        return _pieces(emitter, x, axis, [0, *as_dims(emitter, indices_or_sections), length])
    if (count := as_int(indices_or_sections)) <= 0:
        raise Unsupported("the number of sections must be positive", invalid=True)
    each, extra = length // count, length % count
    if evenly:
        emitter.require_equal(extra, 0, "the split is an equal division")
        starts, sizes = (
            (with_item((0,) * x.ndim, axis, n * each) for n in range(count)),
            with_item(x.shape, axis, each),
        )
        return [window(emitter, x, start, sizes) for start in starts]
    edges = [n * each + emitter.sizes.minimum(n, extra) for n in range(count + 1)]
    return _pieces(emitter, x, axis, edges)


def _split_along(least_rank: int, axis: int) -> Callable[..., list[Tensor]]:
    def lower(emitter: Emitter, ary: Any, indices_or_sections: Any) -> list[Tensor]:
        if (x := _viewed(emitter, ary)).ndim < least_rank:
            raise Unsupported("the array has too few axes", invalid=True)
        return _split(True, emitter, x, indices_or_sections, min(axis, x.ndim - 1))

    return lower


implements(np.split)(partial(_split, True))
implements(np.array_split)(partial(_split, False))
implements(np.hsplit)(_split_along(1, 1))
implements(np.vsplit)(_split_along(2, 0))
implements(np.dsplit)(_split_along(3, 2))


@implements(np.unstack)
def unstack(emitter: Emitter, x: Any, /, *, axis: Any = 0) -> tuple[Tensor, ...]:
    rows = moveaxis(emitter, x, as_int(axis), 0)
    return tuple(get_item(emitter, rows, n) for n in range(emitter.sizes.pin(rows.shape[0])))
