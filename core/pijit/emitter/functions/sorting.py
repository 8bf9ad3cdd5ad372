"""Sorts, as host ops whose types need no trial, and what is made of a sort or a partition."""

import math
from functools import partial
from typing import Any

import numpy as np

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls import hosting
from pijit.emitter.calls.arguments import as_axis, as_choice, as_flag
from pijit.emitter.calls.operands import flat, in_order, reshaped, slice_axis, with_item
from pijit.emitter.calls.registry import NumPy, implements
from pijit.emitter.calls.versions import RELEASE
from pijit.ir import layout
from pijit.ir.types import FLOAT64, INT64, TensorType

LONGEST_SORTED = 4096
"""NumPy may only partition or hash, which a sort keeps up with while a row is short."""
MOST_QUANTILES = 8
LAST_TO_SORT_FLOATS = (2, 5)
"""The newest release whose ``np.unique`` is known to sort floats, and not to hash them."""


def _along(emitter: GraphBuilder, a: Any, axis: Any) -> tuple[Tensor, int]:
    if not isinstance(a, Tensor) or not a.ndim:
        raise Unsupported("what is sorted must be an array with an axis")
    return (flat(emitter, a), 0) if axis is None else (a, as_axis(axis, a.ndim))


def _sort(
    name: str,
    emitter: GraphBuilder,
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    *,
    stable: Any = None,
) -> Tensor:
    x, axis = _along(emitter, a, axis)
    options = {"axis": axis} if x.ndim > 1 else {}
    if stable is not None and kind is not None:
        raise Unsupported("kind and stable exclude each other")
    if kind is not None or (stable is not None and as_flag(stable)):
        options["kind"] = as_choice(
            "stable" if kind is None else kind, "quicksort", "stable", "mergesort"
        )
    return _host_op(emitter, name, x, options)


def _host_op(
    emitter: GraphBuilder, name: str, x: Tensor, options: dict[str, Any], why: str = ""
) -> Tensor:
    type = TensorType.dense(INT64, x.shape)
    if name != "argsort":
        type = TensorType.dense(x.dtype, x.shape, layout.copy_order(x.type, "K"))
    return hosting.call_typed(emitter, f"np.{name}", getattr(np, name), [x], [type], options, why)[
        0
    ]


implements(np.sort)(partial(_sort, "sort"))
implements(np.argsort, method="argsort")(partial(_sort, "argsort"))


@implements(np.median)
def median(emitter: GraphBuilder, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
    xp, (x, along) = NumPy(emitter), _along(emitter, a, axis)
    n = x.shape[along]
    if x.dtype.kind not in "iuf" or not isinstance(n, int) or not 0 < n <= LONGEST_SORTED:
        raise Unsupported("a median is compiled for real rows of a fixed, modest length")
    if as_flag(keepdims) and x.ndim == 1:
        raise Unsupported("NumPy gives a view of a scalar")
    ordered = _host_op(emitter, "sort", x, {"axis": along}, "np.median is the middle of a sort")
    result = xp.mean(slice_axis(emitter, ordered, along, (n - 1) // 2, 2 - n % 2), along)
    if x.dtype.kind == "f":  # A NaN sorts last.
        last = reshaped(emitter, slice_axis(emitter, ordered, along, n - 1, 1), result.shape)
        chosen = xp.where(xp.isnan(last), last, result)
        result = in_order(emitter, chosen, layout.copy_order(result.type, "K"))
    return reshaped(emitter, result, with_item(x.shape, along, 1)) if as_flag(keepdims) else result


def _neighbours(place: float, n: int) -> tuple[int, int]:
    """Return the indices between which NumPy interpolates, for a place among sorted numbers."""
    return (-1, -1) if place >= n - 1 else (math.floor(place), math.floor(place) + 1)


def _quantile(scale: int, emitter: GraphBuilder, a: Any, q: Any, axis: Any = None) -> Tensor:
    """Emit NumPy's own partition and interpolation, so that even a zero has its sign."""
    xp, (x, along) = NumPy(emitter), _along(emitter, a, axis)
    n, is_many = x.shape[along], type(q) in (list, tuple)
    wanted = q if is_many else [q]
    kinds = (float,) if scale == 1 else (int, float)  # A whole quantile is not interpolated.
    if not all(type(each) in kinds and 0 <= each <= scale for each in wanted):
        raise Unsupported("a quantile is compiled for constant fractions")
    if x.dtype != FLOAT64 or not isinstance(n, int) or not n:
        raise Unsupported("a quantile is compiled for float64 rows of a fixed length")
    if not 0 < len(wanted) <= (MOST_QUANTILES if x.ndim == 1 else not is_many):
        raise Unsupported("several quantiles are compiled for one row, and if they are few")
    places = [(n - 1) * (each / scale) for each in wanted]
    kth = tuple(sorted({0, -1, *(index for at in places for index in _neighbours(at, n))}))
    why = "a quantile lies between two elements of a partition"
    parted = _host_op(emitter, "partition", x, {"kth": kth, "axis": along}, why)
    shape = (*x.shape[:along], *x.shape[along + 1 :])

    def element(index: int) -> Tensor:
        return reshaped(emitter, slice_axis(emitter, parted, along, index % n, 1), shape)

    def interpolated(place: float) -> Tensor:
        below, above = _neighbours(place, n)
        low, high, last, weight = element(below), element(above), element(-1), place - below
        gap = xp.subtract(high, low)
        between = xp.add(low, xp.multiply(gap, weight))
        if weight >= 0.5:  # NumPy computes both forms, so each must stay to give its warning.
            from_above = xp.subtract(high, xp.multiply(gap, 1 - weight))
            between = xp.where(xp.isnan(gap), between, from_above)
        return xp.where(xp.isnan(last), last, between)

    if is_many:
        return xp.stack(list(map(interpolated, places)))
    result = interpolated(places[0])
    return in_order(emitter, result, tuple(range(result.ndim))) if shape else xp.positive(result)


implements(np.percentile)(partial(_quantile, 100))
implements(np.quantile)(partial(_quantile, 1))


@implements(np.unique, sized_by_data=True)
def unique(emitter: GraphBuilder, ar: Any) -> Tensor:
    xp, (x, _) = NumPy(emitter), _along(emitter, ar, None)
    (n,) = x.shape
    # Were NumPy to hash floats, it might keep another of 0.0 and -0.0.
    kinds = "biuf" if RELEASE <= LAST_TO_SORT_FLOATS else "biu"
    if x.dtype.kind not in kinds or not isinstance(n, int) or not 1 < n <= LONGEST_SORTED:
        raise Unsupported("np.unique is compiled for real arrays of a fixed, modest size")
    ordered = _host_op(emitter, "sort", x, {}, "np.unique drops the repeats of a sort")
    earlier, later = (slice_axis(emitter, ordered, 0, start, n - 1) for start in (0, 1))
    is_new = xp.not_equal(later, earlier)
    if x.dtype.kind == "f":  # NaNs sort last, and count as one.
        is_new = xp.logical_and(is_new, xp.equal(earlier, earlier))
    return xp.extract(xp.concatenate([xp.ones(1, bool), is_new]), ordered)
