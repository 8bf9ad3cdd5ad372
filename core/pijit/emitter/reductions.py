"""Reductions, and the statistics and arg-reductions that are made of them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.emitter.core import Emitter, Tensor, Unsupported
from pijit.emitter.elementwise import apply_ufunc, float_dtype
from pijit.emitter.registry import as_axes, as_axis, as_dtype, as_flag, as_int, implements
from pijit.ir import ops
from pijit.ir.graph import OpDef
from pijit.ir.types import BOOL, DType


def _reduce(emitter: Emitter, op: OpDef, x: Tensor, axis: Any, keepdims: Any) -> Tensor:
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    if not axes:
        raise Unsupported("the reduction has no axis")
    return emitter.emit(op, x, axes=axes, keepdims=as_flag(keepdims))


def _accumulation(op: OpDef) -> Callable[..., Tensor]:
    def lower(
        emitter: Emitter, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
    ) -> Tensor:
        x = emitter.tensor(a)
        widened: DType = np.zeros(1, x.dtype).sum().dtype
        x = emitter.cast(x, widened if dtype is None else as_dtype(dtype))
        return _reduce(emitter, op, x, axis, keepdims)

    return lower


def _extreme(op: OpDef, dtype: DType | None = None) -> Callable[..., Tensor]:
    def lower(emitter: Emitter, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
        x = emitter.tensor(a)
        return _reduce(emitter, op, x if dtype is None else emitter.cast(x, dtype), axis, keepdims)

    return lower


implements(np.sum, method="sum")(_accumulation(ops.REDUCE_SUM))
implements(np.prod, method="prod")(_accumulation(ops.REDUCE_PROD))
implements(np.max, np.amax, method="max")(_extreme(ops.REDUCE_MAX))
implements(np.min, np.amin, method="min")(_extreme(ops.REDUCE_MIN))
implements(np.any, method="any")(_extreme(ops.REDUCE_MAX, BOOL))
implements(np.all, method="all")(_extreme(ops.REDUCE_MIN, BOOL))


def _average(emitter: Emitter, x: Tensor, axis: Any, keepdims: Any, ddof: int = 0) -> Tensor:
    count = math.prod(x.shape[index] for index in as_axes(axis, x.ndim)) - ddof
    if count <= 0:
        raise Unsupported("there are no degrees of freedom")
    total = _reduce(emitter, ops.REDUCE_SUM, x, axis, keepdims)
    return apply_ufunc(emitter, np.divide, total, count)


def _as_float(emitter: Emitter, a: Any) -> Tensor:
    x = emitter.tensor(a)
    return emitter.cast(x, float_dtype(x.dtype))


@implements(np.mean, method="mean")
def mean(emitter: Emitter, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
    return _average(emitter, _as_float(emitter, a), axis, keepdims)


@implements(np.var, method="var")
def var(
    emitter: Emitter, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False
) -> Tensor:
    x = _as_float(emitter, a)
    deviation = emitter.emit(ops.SUB, x, _average(emitter, x, axis, True))
    squares = emitter.emit(ops.MUL, deviation, deviation)
    return _average(emitter, squares, axis, keepdims, as_int(ddof))


@implements(np.std, method="std")
def std(
    emitter: Emitter, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False
) -> Tensor:
    return apply_ufunc(emitter, np.sqrt, var(emitter, a, axis, ddof=ddof, keepdims=keepdims))


def _arg_extreme(op: OpDef) -> Callable[..., Tensor]:
    def lower(emitter: Emitter, a: Any, axis: Any = None, *, keepdims: Any = False) -> Tensor:
        """The lowest position that holds the extreme, or a NaN, which then is the extreme."""
        x = emitter.tensor(a)
        if axis is None:
            if keepdims is not False:
                raise Unsupported("keepdims needs an axis")
            x, axis = emitter.reshape(x, (x.type.size,)), 0
        axis = as_axis(axis, x.ndim)
        length = x.shape[axis]
        found = apply_ufunc(emitter, np.equal, x, _reduce(emitter, op, x, axis, True))
        if x.dtype.kind == "f":
            found = apply_ufunc(emitter, np.bitwise_or, found, apply_ufunc(emitter, np.isnan, x))
        positions = emitter.emit(ops.IOTA, shape=(length,))
        positions = emitter.reshape(positions, (length,) + (1,) * (x.ndim - axis - 1))
        missing = emitter.constant(length, positions.dtype)
        # NumPy returns positions in C order whatever the operand's layout.
        candidates = emitter.emit(ops.WHERE, found, positions, missing, order=range(x.ndim))
        return _reduce(emitter, ops.REDUCE_MIN, candidates, axis, keepdims)

    return lower


implements(np.argmax, method="argmax")(_arg_extreme(ops.REDUCE_MAX))
implements(np.argmin, method="argmin")(_arg_extreme(ops.REDUCE_MIN))
