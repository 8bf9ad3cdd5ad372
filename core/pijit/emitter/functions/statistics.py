"""Averages, variances, counts and norms."""

import math
from functools import partial
from typing import Any

import numpy as np

from pijit.emitter.building import reshaping
from pijit.emitter.building.formulas import FLOAT32
from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls import hosting
from pijit.emitter.calls.arguments import (
    as_axes,
    as_axis,
    as_constant,
    as_dim,
    as_dtype,
    as_flag,
    as_int,
    as_size,
)
from pijit.emitter.calls.operands import (
    apply_out,
    as_target,
    as_tensor,
    broadcast,
    inexact_dtype,
    slice_axis,
)
from pijit.emitter.calls.registry import NumPy, implements
from pijit.emitter.functions.elementwise import as_mask
from pijit.emitter.functions.indexing import max_size
from pijit.emitter.functions.reductions import reduce, sum_of_products
from pijit.ir import layout, ops
from pijit.ir.symbolic import Dim, product
from pijit.ir.types import BOOL, FLOAT64, INT64, DType, TensorType

EXACT_IN_FLOAT32 = MOST_BINS = 1 << 24


def _average_dtype(x: Tensor, dtype: Any) -> DType:
    if (wanted := as_dtype(dtype, inexact_dtype(x.dtype))).kind not in "fc":
        raise Unsupported("an average is compiled for inexact dtypes")
    return wanted


def _require_dtype(out: Any, running: DType) -> None:
    target = out[0] if type(out) is tuple and out else out
    if target is not None and as_target(target).dtype != running:
        raise Unsupported("NumPy sums and divides in the dtype of out")


def _divided(emitter: GraphBuilder, total: Tensor, count: Any, most: Dim) -> Tensor:
    """Divide by a count of at most ``most``. The quotient may be wider than the total.

    NumPy divides in double precision. If a float32 holds the count, rounding that quotient gives
    just what a division in float32 does.
    """
    wide = np.result_type(total.dtype, INT64)
    if total.dtype == FLOAT32 and emitter.sizes.proves(EXACT_IN_FLOAT32 - most):
        wide = FLOAT32
    operands = emitter.cast(total, wide), emitter.tensor(count, wide)
    return emitter.emit(ops.DIV, *operands, order=_order_of(total))


def _average(
    emitter: GraphBuilder,
    x: Tensor,
    axis: Any,
    dtype: DType,
    keepdims: Any,
    where: Any,
    ddof: Dim = 0,
    counted: Tensor | None = None,
) -> Tensor:
    """Divide a sum by its count less ``ddof``. An empty one is left to NumPy, which warns.

    Only the true values of ``counted`` or ``where`` count. The result may be wider than ``dtype``.
    """
    xp, that, axes = NumPy(emitter), "there is something to average", as_axes(axis, x.ndim)
    most = product(x.shape[each] for each in axes) - ddof
    count: Any = most
    if (mask := counted or as_mask(emitter, where)) is None:
        emitter.require(count - 1, that, invalid=False)
    else:
        count = xp.subtract(
            xp.sum(broadcast(emitter, mask, x.shape), axis, keepdims=keepdims), ddof
        )
        emitter.check(xp.greater(count, 0), that)
    total = reduce(np.add, emitter, x, axes, dtype, keepdims=keepdims, where=where)
    return _divided(emitter, total, count, most)


def _order_of(x: Tensor) -> list[int]:
    return layout.copy_order(x.type, "K")


@implements(np.mean, method="mean")
def mean(
    emitter: GraphBuilder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Tensor:
    x = as_tensor(emitter, a)
    wanted = _average_dtype(x, dtype)
    running = FLOAT32 if dtype is None and wanted == np.float16 else wanted
    _require_dtype(out, running)
    result = _average(emitter, x, axis, running, keepdims, where)
    if running != wanted and not result.ndim:  # NumPy rounds a scalar once, and an array twice.
        result = emitter.cast(result, wanted)
    else:
        result = emitter.cast(emitter.cast(result, running), wanted)
    return apply_out(emitter, result, out)


def _squared_magnitude(emitter: GraphBuilder, x: Tensor) -> Tensor:
    xp = NumPy(emitter)
    if x.dtype.kind != "c":
        return emitter.emit(ops.MUL, x, x)
    return xp.add(xp.square(xp.real(x)), xp.square(xp.imag(x)))


def _variance(
    root: bool,
    emitter: GraphBuilder,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Tensor:
    """Emit ``var``, or with ``root`` its square root, ``std``."""
    x = as_tensor(emitter, a)
    wanted = _average_dtype(x, dtype)
    if dtype is not None and (wanted.kind == "c" or not np.can_cast(x.dtype, wanted)):
        raise Unsupported("dtype is compiled where it widens to a real dtype")
    centre = emitter.cast(_average(emitter, x, axis, wanted, True, where), wanted)
    squares = _squared_magnitude(emitter, NumPy(emitter).subtract(x, centre))
    _require_dtype(out, squares.dtype)
    spread = _average(emitter, squares, axis, squares.dtype, keepdims, where, as_dim(emitter, ddof))
    result = emitter.cast(spread, squares.dtype)
    return apply_out(emitter, NumPy(emitter).sqrt(result) if root else result, out)


implements(np.var, method="var")(partial(_variance, False))
implements(np.std, method="std")(partial(_variance, True))


@implements(np.average)
def average(
    emitter: GraphBuilder, a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False
) -> Tensor:
    xp, x = NumPy(emitter), as_tensor(emitter, a)
    if weights is None:
        emitter.require(x.type.size - 1, "there is something to average", invalid=False)
        return mean(emitter, x, axis, keepdims=keepdims)
    w = as_tensor(emitter, weights)
    if w.ndim == 1 < x.ndim and axis is not None:
        index = as_axis(axis, x.ndim)
        w = emitter.conform(w, (x.shape[index],))
        w = reshaping.reshape(
            emitter, w, [w.shape[0] if each == index else 1 for each in range(x.ndim)]
        )
    elif w.ndim == x.ndim:
        w = emitter.conform(w, x.shape)
    else:
        raise Unsupported("weights are compiled for one axis or for all")
    dtype = np.result_type(inexact_dtype(x.dtype), w.dtype)
    scale = xp.sum(w, axis, dtype, keepdims=keepdims)
    emitter.check(xp.not_equal(scale, 0), "the weights do not sum to zero")
    return xp.divide(xp.sum(xp.multiply(x, w, dtype=dtype), axis, keepdims=keepdims), scale)


@implements(np.cov)
def cov(
    emitter: GraphBuilder, m: Any, *, rowvar: Any = True, bias: Any = False, ddof: Any = None
) -> Tensor:
    xp, x = NumPy(emitter), as_tensor(emitter, m)
    if x.ndim != 2 or x.dtype.kind == "c":
        raise Unsupported("a covariance is compiled for one real matrix")
    x = emitter.copy(emitter.cast(x, FLOAT64))
    x = x if as_flag(rowvar) else xp.transpose(x)
    freedom = x.shape[1] - (int(not as_flag(bias)) if ddof is None else as_int(ddof))
    emitter.require(x.shape[0] - 2, "there are several variables", invalid=False)
    emitter.require(freedom - 1, "there is a degree of freedom", invalid=False)
    centred = xp.subtract(x, mean(emitter, x, 1, keepdims=True))
    scale = xp.divide(1, emitter.tensor(freedom, FLOAT64))
    return xp.multiply(xp.dot(centred, xp.transpose(centred)), scale)


@implements(np.corrcoef)
def corrcoef(emitter: GraphBuilder, x: Any, *, rowvar: Any = True) -> Tensor:
    xp, c = NumPy(emitter), cov(emitter, x, rowvar=rowvar)
    spread = xp.sqrt(xp.diagonal(c))
    return xp.clip(xp.divide(xp.divide(c, xp.expand_dims(spread, 1)), spread), -1, 1)


@implements(np.ptp)
def ptp(emitter: GraphBuilder, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
    xp = NumPy(emitter)
    return xp.subtract(xp.max(a, axis, keepdims=keepdims), xp.min(a, axis, keepdims=keepdims))


@implements(np.count_nonzero)
def count_nonzero(
    emitter: GraphBuilder, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Tensor:
    return NumPy(emitter).sum(emitter.cast(as_tensor(emitter, a), BOOL), axis, keepdims=keepdims)


def _without_nans(emitter: GraphBuilder, x: Tensor, neutral: int) -> Tensor:
    cleaned = (NumPy(emitter).isnan(x), emitter.constant(neutral, x.dtype), x)
    return emitter.emit(ops.WHERE, *cleaned, order=_order_of(x))


def _skipping_nan(
    name: str, neutral: int, emitter: GraphBuilder, a: Any, *args: Any, **more: Any
) -> Any:
    x = as_tensor(emitter, a)
    if x.dtype.kind in "fc":
        x = _without_nans(emitter, x, neutral)
    return getattr(NumPy(emitter), name)(x, *args, **more)


for _name, _neutral in (("sum", 0), ("prod", 1), ("cumsum", 0), ("cumprod", 1)):
    implements(getattr(np, f"nan{_name}"))(partial(_skipping_nan, _name, _neutral))


def _of_numbers(emitter: GraphBuilder, a: Any) -> tuple[Tensor, Any]:
    """Return the operand with zeros for its NaNs, and a mask of its other elements."""
    if (x := as_tensor(emitter, a)).dtype not in (FLOAT32, FLOAT64) or not x.ndim:
        raise Unsupported("NaNs are skipped in arrays of float32 or float64")
    return _without_nans(emitter, x, 0), NumPy(emitter).equal(x, x)


@implements(np.nanmean)
def nanmean(emitter: GraphBuilder, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
    x, numbers = _of_numbers(emitter, a)
    result = _average(emitter, x, axis, x.dtype, keepdims, True, counted=numbers)
    return emitter.cast(result, x.dtype)


def _nan_variance(
    root: bool,
    emitter: GraphBuilder,
    a: Any,
    axis: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Tensor:
    x, numbers = _of_numbers(emitter, a)
    centre = emitter.cast(_average(emitter, x, axis, x.dtype, True, True, counted=numbers), x.dtype)
    choices = numbers, emitter.emit(ops.SUB, x, centre), emitter.constant(0, x.dtype)
    squares = _squared_magnitude(emitter, emitter.emit(ops.WHERE, *choices, order=_order_of(x)))
    lost = as_dim(emitter, ddof)
    spread = _average(emitter, squares, axis, x.dtype, keepdims, True, lost, numbers)
    result = emitter.cast(spread, x.dtype)
    return NumPy(emitter).sqrt(result) if root else result


implements(np.nanvar)(partial(_nan_variance, False))
implements(np.nanstd)(partial(_nan_variance, True))


@implements(np.bincount, sized_by_data=True)
def bincount(emitter: GraphBuilder, x: Any, /, weights: Any = None, minlength: Any = 0) -> Tensor:
    xp, bins = NumPy(emitter), as_tensor(emitter, x)
    if bins.ndim != 1 or not np.can_cast(bins.dtype, INT64):
        raise Unsupported("the operand must be a vector of integers")
    bins, added = emitter.cast(bins, INT64), emitter.constant(1, INT64)
    if weights is not None:
        added = emitter.conform(as_tensor(emitter, weights), bins.shape)
        if not np.can_cast(added.dtype, FLOAT64):
            raise Unsupported("the weights must be real", invalid=True)
        emitter.require(bins.shape[0] - 1, "weights are given for something", invalid=False)
        added = emitter.cast(added, FLOAT64)
    emitter.check(xp.greater_equal(bins, 0), "no bin is negative")
    highest = emitter.extract(xp.max(bins, initial=-1))
    size = emitter.sizes.maximum(highest + 1, as_size(emitter, minlength))
    counts = emitter.fill((size,), emitter.constant(0, added.dtype))
    emitter.scatter(counts, added, [bins], "add")
    return counts


@implements(np.histogram, sized_by_data=True)
def histogram(
    emitter: GraphBuilder, a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None
) -> tuple[Tensor, ...]:
    """Emit the host op for equal bins, whose types need no trial."""
    x, options = as_tensor(emitter, a), {"bins": bins}
    has_plain_range = type(range) in (tuple, list) and {*map(type, range)} <= {int, float}
    if type(bins) is not int or not 0 < bins < MOST_BINS or not (range is None or has_plain_range):
        raise Unsupported("the bins and the range are not constants")
    if x.dtype.kind not in "iuf" or not x.ndim:
        raise Unsupported("the values are not an array of real numbers")
    if range is not None:
        options["range"] = range
    if weights is not None:
        options["weights"] = as_tensor(emitter, weights)
    counts = TensorType.dense(INT64 if weights is None else options["weights"].dtype, (bins,))
    edges = TensorType.dense(inexact_dtype(x.dtype), (bins + 1,))
    types = counts, edges
    return tuple(hosting.call_typed(emitter, "np.histogram", np.histogram, [x], types, options))


@implements(np.diff)
def diff(emitter: GraphBuilder, a: Any, n: Any = 1, axis: Any = -1) -> Any:
    if (times := as_int(n)) == 0:
        return a  # NumPy gives back the very object, and not an array of it.
    if not 0 < times <= 16:
        raise Unsupported("differences are compiled up to the 16th")
    xp, x = NumPy(emitter), as_tensor(emitter, a)
    axis = as_axis(axis, x.ndim)
    for _ in range(times):
        count = max_size(emitter, x.shape[axis] - 1, 0)
        later, earlier = (
            slice_axis(emitter, x, axis, at, count) for at in (x.shape[axis] - count, 0)
        )
        x = (xp.not_equal if x.dtype == BOOL else xp.subtract)(later, earlier)
    return x


@implements(np.linalg.norm)
def norm(
    emitter: GraphBuilder, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Tensor:
    xp, x, ord = NumPy(emitter), as_tensor(emitter, x), as_constant(ord)
    x = emitter.cast(x, inexact_dtype(x.dtype))
    axes, keepdims = as_axes(axis, x.ndim), as_flag(keepdims)
    is_number = type(ord) in (int, float)
    is_plain = ord is None and (axis is None or len(axes) in (1, 2))
    if x.dtype == np.float16 or not (is_number or ord is None or ord == "fro"):
        raise Unsupported("this norm is not compiled")
    if is_plain or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        squares = _squared_magnitude(emitter, x)
        if axis is None:
            return xp.sqrt(sum_of_products(emitter, squares, axes, keepdims))
        return xp.sqrt(xp.sum(squares, axes, keepdims=keepdims))
    sizes = xp.absolute(x)
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        sizes = xp.sum(sizes, axes[0] if ord in (1, -1) else axes[1], keepdims=True)
        ord = math.copysign(math.inf, ord)
    elif len(axes) != 1 or not is_number:
        raise Unsupported("this norm is not compiled")
    if ord == math.inf:
        return xp.max(sizes, axes, keepdims=keepdims, initial=0)
    if ord == -math.inf:
        return xp.min(sizes, axes, keepdims=keepdims)
    if ord == 0:
        return xp.sum(xp.not_equal(x, 0), axes, sizes.dtype, keepdims=keepdims)
    if ord == 1:
        return xp.sum(sizes, axes, keepdims=keepdims)
    total = xp.sum(xp.power(sizes, ord), axes, keepdims=keepdims)
    return xp.power(total, np.reciprocal(ord, dtype=total.dtype))
