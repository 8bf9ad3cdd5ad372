"""Sorts, as host ops whose types need no trial, and the median, which is made of a sort."""

from functools import partial
from typing import Any

import numpy as np

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls import hosting
from pijit.emitter.calls.arguments import as_axis, as_choice, as_flag
from pijit.emitter.calls.operands import flat, in_order, reshaped, slice_axis, with_item
from pijit.emitter.calls.registry import NumPy, implements
from pijit.ir import layout
from pijit.ir.types import INT64, TensorType

LONGEST_SORTED_FOR_A_MEDIAN = 4096
"""NumPy only partitions, which a sort keeps up with while a row is short."""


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
    if name == "sort":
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
    if (
        x.dtype.kind not in "iuf"
        or not isinstance(n, int)
        or not 0 < n <= LONGEST_SORTED_FOR_A_MEDIAN
    ):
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
