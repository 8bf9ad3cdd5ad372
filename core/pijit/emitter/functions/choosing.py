"""Functions that pick elements by a condition or by position, and tests of closeness."""

import math
from typing import Any

import numpy as np

from pijit.emitter.building.formulas import Primitives
from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls.arguments import ABSENT, as_axis, as_choice, as_flag, as_int, as_shape
from pijit.emitter.calls.operands import (
    along_axis,
    apply_out,
    as_assigned,
    as_operands,
    as_target,
    as_tensor,
    common_dtype,
    empty,
    flat,
    in_order,
    iota,
    is_array,
    promote,
    python_item,
    weak_type,
    with_item,
)
from pijit.emitter.calls.registry import NumPy, implements
from pijit.emitter.functions import indexing
from pijit.ir import layout, ops
from pijit.ir.symbolic import Dim, product
from pijit.ir.types import BOOL, INT64


def _truth(emitter: GraphBuilder, value: Any) -> Tensor:
    return emitter.cast(as_tensor(emitter, value), BOOL)


@implements(np.nonzero, method="nonzero", sized_by_data=True)
def nonzero(emitter: GraphBuilder, a: Any) -> tuple[Tensor, ...]:
    if not (mask := _truth(emitter, a)).ndim:
        raise Unsupported("the operand has no axis", invalid=True)
    return tuple(indexing.nonzero(emitter, mask))


@implements(np.flatnonzero, sized_by_data=True)
def flatnonzero(emitter: GraphBuilder, a: Any) -> Tensor:
    return nonzero(emitter, flat(emitter, _truth(emitter, a)))[0]


@implements(np.argwhere, sized_by_data=True)
def argwhere(emitter: GraphBuilder, a: Any) -> Tensor:
    if not (mask := _truth(emitter, a)).ndim:
        return empty(emitter, (emitter.count(flat(emitter, mask)), 0), INT64)
    xp = NumPy(emitter)
    return xp.transpose(xp.stack(indexing.nonzero(emitter, mask)))


@implements(np.where)
def where(emitter: GraphBuilder, condition: Any, x: Any = ABSENT, y: Any = ABSENT, /) -> Any:
    if x is ABSENT:
        return nonzero(emitter, condition)
    return emitter.emit(
        ops.WHERE, _truth(emitter, condition), *promote(emitter, x, y), scalar=False
    )


@implements(np.select)
def select(emitter: GraphBuilder, condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    are_lists = {type(condlist), type(choicelist)} <= {list, tuple}
    if not are_lists or len(condlist) != len(choicelist) or not condlist:
        raise Unsupported("select is compiled for two lists of one length")
    tests = [as_tensor(emitter, test) for test in condlist]
    if any(test.dtype != BOOL for test in tests):
        raise Unsupported("each condition must be made of bools", invalid=True)
    result, *choices = promote(emitter, default, *choicelist)
    if result.dtype.kind == "u" and any(weak_type(choice) for choice in choicelist):
        raise Unsupported("NumPy takes a Python int among the choices as an int64")
    for test, choice in zip(tests[::-1], choices[::-1], strict=True):
        result = emitter.emit(ops.WHERE, test, choice, result)
    return emitter.copy(result, "C")


@implements(method="clip")
def clip_method(
    emitter: GraphBuilder, a: Any, /, min: Any = None, max: Any = None, out: Any = None
) -> Tensor:
    xp, x, low, high = NumPy(emitter), as_tensor(emitter, a), min, max
    if x.dtype.kind in "iu":  # A Python int beyond the dtype is no bound at all.
        low = None if type(low) is int and low <= np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(x.dtype).max else high
    if low is None or high is None:
        if low is high:
            return xp.positive(x, out=out)
        return xp.minimum(x, high, out=out) if low is None else xp.maximum(x, low, out=out)
    operands = x, low, high = promote(emitter, x, low, high)
    if x.dtype.kind == "c":
        raise Unsupported("complex numbers have no primitive order")
    # A value that equals its bound keeps its own sign of zero, unless the bounds are arrays.
    p = Primitives(emitter)
    if x.dtype != np.float16 and low.type.size == high.type.size == 1:
        result = p("minimum", high, p("maximum", low, x))
    else:
        result = p("minimum", p("maximum", x, low), high)
    order = layout.iteration_order([each.type for each in operands])
    return apply_out(emitter, in_order(emitter, result, order), out)


@implements(np.clip)
def clip(
    emitter: GraphBuilder,
    a: Any,
    a_min: Any = ABSENT,
    a_max: Any = ABSENT,
    out: Any = None,
    *,
    min: Any = ABSENT,
    max: Any = ABSENT,
) -> Tensor:
    if a_min is a_max is ABSENT:
        a_min, a_max = (None if bound is ABSENT else bound for bound in (min, max))
    elif a_min is ABSENT or a_max is ABSENT or not min is max is ABSENT:
        raise Unsupported("the bounds are given in two ways, or only one is", invalid=True)
    return clip_method(emitter, a, a_min, a_max, out)


@implements(np.round, np.around, method="round")
def round_(emitter: GraphBuilder, a: Any, decimals: Any = 0, out: Any = None) -> Tensor:
    xp, x, digits = NumPy(emitter), as_tensor(emitter, a), as_int(decimals)
    if (
        x.dtype.kind != "f"
        or abs(digits) > 22
        or (out is not None and as_target(out).dtype != x.dtype)
    ):
        raise Unsupported("rounding is compiled for floats, to at most 22 places")
    if not digits:
        return apply_out(emitter, xp.rint(x), out)
    there, back = (xp.multiply, xp.divide) if digits > 0 else (xp.divide, xp.multiply)
    result = back(xp.rint(there(x, 10.0 ** abs(digits))), 10.0 ** abs(digits))
    return apply_out(emitter, in_order(emitter, result, layout.copy_order(x.type, "A")), out)


@implements(np.nan_to_num)
def nan_to_num(
    emitter: GraphBuilder, x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    xp, x = NumPy(emitter), as_tensor(emitter, x)
    if x.dtype.kind != "f" or not all(
        v is None or weak_type(v) in (int, float) for v in (nan, posinf, neginf)
    ):
        raise Unsupported("nan_to_num is compiled for floats and Python numbers")
    largest, result = float(np.finfo(x.dtype).max), x
    for sign, value in ((1, posinf), (-1, neginf)):
        result = xp.where(
            xp.equal(x, sign * math.inf), sign * largest if value is None else value, result
        )
    return in_order(emitter, xp.where(xp.isnan(x), nan, result), layout.copy_order(x.type, "K"))


@implements(np.angle)
def angle(emitter: GraphBuilder, z: Any, deg: Any = False) -> Tensor:
    xp, x = NumPy(emitter), as_tensor(emitter, z)
    turn = xp.arctan2(xp.imag(x), xp.real(x)) if x.dtype.kind == "c" else xp.arctan2(0, x)
    return xp.multiply(turn, 180 / math.pi) if as_flag(deg) else turn


def _taken_positions(emitter: GraphBuilder, indices: Any, size: Dim, mode: Any) -> Tensor:
    """Return indices as int64, and check, wrap or clip them as ``mode`` says."""
    xp, index = NumPy(emitter), as_tensor(emitter, indices)
    if index.dtype.kind not in "iu" or not np.can_cast(index.dtype, INT64):
        raise Unsupported("positions are compiled for integers that fit an int64")
    if as_choice(mode, "raise", "wrap", "clip") == "raise":
        return indexing.positions(emitter, index, size)
    emitter.require(size - 1, "the axis is not empty", invalid=False)
    index = emitter.cast(index, INT64)
    if mode == "wrap":
        return xp.remainder(index, size)
    return xp.minimum(xp.maximum(index, 0), size - 1)


@implements(np.take, method="take")
def take(
    emitter: GraphBuilder,
    a: Any,
    indices: Any,
    axis: Any = None,
    out: Any = None,
    mode: Any = "raise",
) -> Tensor:
    x, axis = along_axis(emitter, as_tensor(emitter, a), axis)
    index = _taken_positions(emitter, indices, x.shape[axis], mode)
    rank = x.ndim - 1 + index.ndim
    before = [iota(emitter, size, place, rank) for place, size in enumerate(x.shape[:axis])]
    after = indexing.with_whole_axes(emitter, [index], x.shape[axis + 1 :])
    return apply_out(emitter, emitter.emit(ops.GATHER, x, *before, *after), out)


@implements(np.put, method="put", pure=False)
def put(emitter: GraphBuilder, a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    xp, x = NumPy(emitter), as_target(a)
    index = flat(emitter, _taken_positions(emitter, ind, x.type.size, mode))
    value = flat(emitter, as_assigned(emitter, v, x.dtype))
    if not x.ndim or any(is_array(each) and each.storage is x.storage for each in (ind, v)):
        raise Unsupported("put is compiled for an array that lies apart from its other operands")
    if value.shape not in ((1,), index.shape):
        emitter.require(value.shape[0] - 1, "there is something to put", invalid=False)
        value = emitter.emit(
            ops.GATHER, value, xp.remainder(iota(emitter, index.shape[0]), value.shape[0])
        )
    emitter.scatter(x, value, _unravelled(emitter, index, x.shape))


def _unravelled(emitter: GraphBuilder, index: Tensor, shape: tuple[Dim, ...]) -> list[Tensor]:
    xp = NumPy(emitter)
    found: list[Tensor] = []
    for size in shape[:0:-1]:
        found.insert(0, xp.remainder(index, size))
        index = xp.floor_divide(index, size)
    return [index, *found]


@implements(np.unravel_index)
def unravel_index(emitter: GraphBuilder, indices: Any, shape: Any) -> tuple[Tensor, ...]:
    xp, index, sizes = NumPy(emitter), as_tensor(emitter, indices), as_shape(emitter, shape)
    if index.ndim or index.dtype != INT64 or not sizes:
        raise Unsupported("unravel_index is compiled for one int64")
    emitter.check(
        xp.logical_and(xp.greater_equal(index, 0), xp.less(index, product(sizes))),
        "an index is within the array",
    )
    return tuple(emitter.emit(ops.COPY, each) for each in _unravelled(emitter, index, sizes))


def _indices_along_axis(
    emitter: GraphBuilder, x: Tensor, indices: Any, axis: Any
) -> tuple[Tensor, ...]:
    axis = as_axis(axis, x.ndim)
    if not is_array(indices) or indices.dtype.kind not in "iu" or indices.ndim != x.ndim:
        raise Unsupported("the indices must be integers with the array's rank", invalid=True)
    return with_item(
        [iota(emitter, n, place, x.ndim) for place, n in enumerate(x.shape)], axis, indices
    )


@implements(np.take_along_axis)
def take_along_axis(emitter: GraphBuilder, arr: Any, indices: Any, axis: Any = -1) -> Tensor:
    x = as_target(arr)
    if axis is None:
        x, axis = flat(emitter, x), 0
    return indexing.get_item(emitter, x, _indices_along_axis(emitter, x, indices, axis))


@implements(np.put_along_axis, pure=False)
def put_along_axis(emitter: GraphBuilder, arr: Any, indices: Any, values: Any, axis: Any) -> None:
    indexing.set_item(
        emitter, as_target(arr), _indices_along_axis(emitter, arr, indices, axis), values
    )


@implements(np.putmask, pure=False)
def putmask(emitter: GraphBuilder, a: Any, /, mask: Any, values: Any) -> None:
    x, chosen = as_target(a), _truth(emitter, mask)
    if is_array(values) and not np.can_cast(values.dtype, x.dtype):
        raise Unsupported(f"{values.dtype} cannot be cast to {x.dtype}", invalid=True)
    value = as_assigned(emitter, values, x.dtype)
    if chosen.ndim != x.ndim or value.ndim not in (0, x.ndim):
        raise Unsupported("putmask is compiled for operands of one shape")
    value = emitter.conform(value, x.shape[: value.ndim])
    emitter.write_where(x, value, emitter.conform(chosen, x.shape))


@implements(np.place, pure=False)
def place(emitter: GraphBuilder, arr: Any, mask: Any, vals: Any) -> None:
    xp, x, chosen = NumPy(emitter), as_target(arr), _truth(emitter, mask)
    if is_array(vals) and not np.can_cast(vals.dtype, x.dtype):
        raise Unsupported(f"{vals.dtype} cannot be cast to {x.dtype}", invalid=True)
    values = flat(emitter, as_assigned(emitter, vals, x.dtype))
    is_shared = any(is_array(each) and each.storage is x.storage for each in (mask, vals))
    if not x.ndim or chosen.ndim != x.ndim or is_shared:
        raise Unsupported("place is compiled for a mask of the array's shape, and operands apart")
    if values.shape != (1,):
        emitter.require(values.shape[0] - 1, "there is something to place", invalid=False)
        turns = xp.remainder(iota(emitter, emitter.count(chosen)), values.shape[0])
        values = emitter.emit(ops.GATHER, values, turns)
    emitter.place(x, values, chosen)


@implements(np.compress, sized_by_data=True)
def compress(emitter: GraphBuilder, condition: Any, a: Any, axis: Any = None) -> Tensor:
    if (mask := _truth(emitter, condition)).ndim != 1:
        raise Unsupported("the condition must be a vector", invalid=True)
    return take(emitter, a, flatnonzero(emitter, mask), axis)


implements(method="compress", sized_by_data=True)(
    lambda emitter, a, /, condition, axis=None: compress(emitter, condition, a, axis)
)
implements(np.extract, sized_by_data=True)(
    lambda emitter, condition, arr: take(emitter, arr, flatnonzero(emitter, condition))
)


@implements(np.isclose)
def isclose(
    emitter: GraphBuilder,
    a: Any,
    b: Any,
    rtol: Any = 1e-05,
    atol: Any = 1e-08,
    equal_nan: Any = False,
) -> Tensor:
    xp, (x, y, *tolerances) = NumPy(emitter), as_operands(emitter, [a, b, rtol, atol])
    for tolerance in tolerances:  # NumPy warns of any other.
        if type(tolerance) not in (int, float) or not abs(tolerance) < 2**63:
            emitter.check(xp.isfinite(tolerance), "a tolerance is finite")
    rtol, atol = tolerances
    if not weak_type(y):
        y = emitter.cast(y, common_dtype([y, 1.0]))
        bound = xp.add(atol, xp.multiply(rtol, xp.absolute(y)))
    elif all(map(weak_type, tolerances)) and weak_type(y) is not complex:
        y = python_item(emitter, emitter.tensor(y, np.dtype(float)))
        bound = python_item(emitter, xp.add(atol, xp.multiply(rtol, xp.absolute(y))))
    else:
        raise Unsupported("this mix of Python numbers and arrays is not compiled")
    is_near = xp.less_equal(xp.absolute(xp.subtract(x, y)), bound)
    result = xp.bitwise_or(xp.bitwise_and(is_near, xp.isfinite(y)), xp.equal(x, y))
    if as_flag(equal_nan):
        return xp.bitwise_or(result, xp.bitwise_and(xp.isnan(x), xp.isnan(y)))
    return result


@implements(np.allclose)
def allclose(emitter: GraphBuilder, *args: Any, **kwargs: Any) -> Tensor:
    xp = NumPy(emitter)
    return python_item(emitter, xp.all(xp.isclose(*args, **kwargs)))


@implements(np.array_equal)
def array_equal(emitter: GraphBuilder, a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    xp, x, y = NumPy(emitter), as_tensor(emitter, a1), as_tensor(emitter, a2)
    if x.ndim != y.ndim:
        return False
    answers = [emitter.sizes.equal(*pair) for pair in zip(x.shape, y.shape, strict=True)]
    if False in answers:
        return False
    if None in answers:
        raise Unsupported("whether the shapes are equal depends on sizes that the graph computes")
    same = xp.equal(x, y)
    if as_flag(equal_nan):
        same = xp.bitwise_or(same, xp.bitwise_and(xp.isnan(x), xp.isnan(y)))
    return python_item(emitter, xp.all(same))
