"""Turns what a program passes as data into tensors, with NumPy's rules for dtypes."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from msgspec.structs import replace

from pijit.emitter.building.graph_builder import MAX_CONSTANT_SIZE, GraphBuilder
from pijit.emitter.building.tensor import LateScalar, Tensor, Unsupported
from pijit.emitter.calls.arguments import COMPUTED, SEQUENCES, as_axis, leaves
from pijit.ir import layout, ops
from pijit.ir.symbolic import Dim, Sym, symbols_in
from pijit.ir.types import FLOAT64, PYTHON_DTYPES, DType, Shape, TensorType

MAX_COMPUTED_ITEMS = 256


def weak_type(operand: Any) -> type | None:
    """Return the class of a weakly typed operand, or None.

    A Python int, float or complex is weak: it adapts to the dtype of the other operands.
    """
    kind = type(operand)
    if kind is Tensor:
        if not operand.type.python:
            return None
        kind = operand.type.cls
    elif kind is LateScalar:
        kind = operand.type
    elif kind is Sym:
        return int
    return kind if kind is float or kind is int or kind is complex else None


def is_array(value: Any) -> bool:
    return isinstance(value, Tensor) and not value.type.scalar


def as_tensor(emitter: GraphBuilder, value: Any) -> Tensor:
    """Emit ``np.asarray(value)``, for a result that is only read."""
    if type(value) in (list, tuple) and _holds_computed(value):
        return _assemble(emitter, value, None)
    return emitter.tensor(value)


def as_array(emitter: GraphBuilder, value: Any) -> Tensor:
    """Emit ``np.asarray(value)``, for a result that may also be written, viewed or returned."""
    x = as_tensor(emitter, value)
    return emitter.copy(x) if x.type.scalar or x.storage.first.op is ops.CONST else x


def as_target(value: Any) -> Tensor:
    if not isinstance(value, Tensor) or value.type.scalar:
        raise Unsupported("what is written to must be an array")
    return value


def _holds_computed(value: Any) -> bool:
    return any(isinstance(item, COMPUTED) for item in leaves(value))


def _assemble(emitter: GraphBuilder, nest: Any, dtype: DType | None) -> Tensor:
    """Build a new array from nested lists that hold computed values."""
    parts: list[tuple[tuple[int, ...], Any]] = []

    def shape_of(item: Any, place: tuple[int, ...]) -> Shape:
        if type(item) not in SEQUENCES or not _holds_computed(item):
            x = item if weak_type(item) or isinstance(item, Tensor) else emitter.tensor(item)
            parts.append((place, item if dtype is not None else emitter.tensor(x)))
            return x.shape if isinstance(x, Tensor) else ()
        first, *others = (shape_of(each, (*place, index)) for index, each in enumerate(item))
        if any(len(other) != len(first) for other in others):
            raise Unsupported("the nested sequences differ in depth", invalid=True)
        for other in others:
            for sizes in zip(first, other, strict=True):
                emitter.require_equal(*sizes, "nested sequences have one length")
        return (len(item), *first)

    if sum(isinstance(item, COMPUTED) for item in leaves(nest)) > MAX_COMPUTED_ITEMS:
        raise Unsupported(f"the sequence holds more than {MAX_COMPUTED_ITEMS} computed values")
    shape = shape_of(nest, ())
    dtype = dtype or reduce(np.promote_types, [part.dtype for _, part in parts])
    result = empty(emitter, shape, dtype)
    for place, part in parts:
        rest, depth = shape[len(place) :], len(place)
        starts, sizes = (*place, *[0] * len(rest)), (*[1] * depth, *rest)
        emitter.write(
            slice_block(emitter, result, starts, sizes), as_assigned(emitter, part, dtype)
        )
    return result


def checked_cast(emitter: GraphBuilder, x: Tensor, dtype: DType) -> Tensor:
    """Cast, but refuse a cast that NumPy warns of."""
    require_quiet_cast(x.dtype, dtype)
    return emitter.cast(x, dtype)


def require_quiet_cast(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "bc":
        raise Unsupported("NumPy warns that this cast discards the imaginary part")


def as_assigned(emitter: GraphBuilder, value: Any, dtype: DType) -> Tensor:
    """Convert a value as an array of ``dtype`` stores it. Arrays are cast, but scalars must fit."""
    if isinstance(value, Tensor) and not value.type.python:
        narrows = value.type.scalar and not np.can_cast(value.dtype, dtype)
        is_checked = dtype.kind == "i" or (dtype.kind == "u" and value.dtype.kind == "f")
        if narrows and is_checked and value.dtype.kind != "c":
            emitter.check_fits(value, dtype)
        return checked_cast(emitter, value, dtype)
    if isinstance(value, COMPUTED):
        return emitter.tensor(value, dtype)
    if type(value) in PYTHON_DTYPES:
        return emitter.constant(value, dtype)
    if _holds_computed(value):
        return _assemble(emitter, value, dtype)
    for item in leaves(value):
        if isinstance(item, np.generic):
            require_quiet_cast(item.dtype, dtype)
        elif type(item) not in PYTHON_DTYPES and not _is_short_range(item):
            raise Unsupported(f"a {type(item).__name__} cannot be part of a constant")
    if isinstance(value, np.generic):
        emitter.constant([value], dtype)  # Only as an item of a list is a NumPy scalar checked.
    return emitter.constant(value, dtype)


def _is_short_range(value: Any) -> bool:
    return type(value) is range and not value[MAX_CONSTANT_SIZE:]


def as_operands(emitter: GraphBuilder, operands: Sequence[Any]) -> list[Any]:
    """Convert the operands to tensors, except for weakly typed numbers."""
    return [item if weak_type(item) else as_tensor(emitter, item) for item in operands]


def common_dtype(operands: Sequence[Any]) -> DType:
    return np.result_type(*(weak(0) if (weak := weak_type(x)) else x.dtype for x in operands))


def promote(emitter: GraphBuilder, *inputs: Any) -> list[Tensor]:
    """Convert the operands to their common dtype."""
    operands = as_operands(emitter, inputs)
    dtype = common_dtype(operands)
    return [emitter.tensor(operand, dtype) for operand in operands]


def promote_arrays(emitter: GraphBuilder, *inputs: Any) -> list[Tensor]:
    """Promote operands that a function first makes arrays of, so that none is weak."""
    return promote(emitter, *(as_tensor(emitter, item) for item in inputs))


def inexact_dtype(dtype: DType) -> DType:
    """Return the dtype in which NumPy averages values of ``dtype``."""
    return dtype if dtype.kind in "fc" else FLOAT64


def python_item(emitter: GraphBuilder, x: Tensor) -> Tensor:
    """Emit ``x.item()``, for rank 0."""
    dtype = PYTHON_DTYPES[type(x.dtype.type(0).item())]
    if x.dtype.kind == "u":
        emitter.check_fits(x, dtype)
    return emitter.emit(ops.COPY, emitter.cast(x, dtype), python=True)


# Building blocks of decompositions


def empty(
    emitter: GraphBuilder, shape: Shape, dtype: DType, order: Sequence[int] | None = None
) -> Tensor:
    return emitter.emit(ops.EMPTY, order=order, scalar=False, dtype=dtype, shape=shape)


def iota(emitter: GraphBuilder, size: Dim, axis: int = 0, rank: int = 1) -> Tensor:
    """Return the positions along one of ``rank`` axes."""
    positions = emitter.emit(ops.IOTA, shape=(size,))
    return reshaped(emitter, positions, (*[1] * axis, size, *[1] * (rank - axis - 1)))


def slice_block(
    emitter: GraphBuilder, x: Tensor, starts: Sequence[Dim], shape: Sequence[Dim]
) -> Tensor:
    """Return a view of the block of ``shape`` at ``starts``, which is known to be in bounds."""
    return emitter.view(ops.SLICE, x, starts=tuple(starts), steps=(1,) * x.ndim, shape=tuple(shape))


def slice_axis(emitter: GraphBuilder, x: Tensor, axis: int, start: Dim, count: Dim) -> Tensor:
    """Return a view of ``count`` positions along one axis, which are known to be in bounds."""
    starts = with_item((0,) * x.ndim, axis, start)
    return slice_block(emitter, x, starts, with_item(x.shape, axis, count))


def with_item(items: Sequence[Any], index: int, item: Any) -> tuple[Any, ...]:
    return (*items[:index], item, *items[index + 1 :])


def permuted(emitter: GraphBuilder, x: Tensor, axes: Sequence[int]) -> Tensor:
    is_same = list(axes) == list(range(x.ndim))
    return x if is_same else emitter.view(ops.TRANSPOSE, x, axes=tuple(axes))


def reshaped(emitter: GraphBuilder, x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """Reshape a value that is only read, so that it is no matter whether it is copied."""
    if x.shape == (shape := tuple(shape)):
        return x
    if layout.reshaped_strides(x.type, shape) is None:
        x = emitter.copy(x, "C")
    return emitter.view(ops.RESHAPE, x, shape=shape)


def flat(emitter: GraphBuilder, x: Tensor) -> Tensor:
    return reshaped(emitter, x, (x.type.size,))


def along_axis(emitter: GraphBuilder, x: Tensor, axis: Any) -> tuple[Tensor, int]:
    """Return an operand and its axis, for a function that flattens it if the axis is None."""
    if axis is None or not x.ndim:
        x = flat(emitter, x)
    return x, as_axis(0 if axis is None else axis, x.ndim)


def with_rank(emitter: GraphBuilder, x: Tensor, rank: int) -> Tensor:
    """Add axes of size 1 in front, up to ``rank``."""
    return reshaped(emitter, x, (1,) * (rank - x.ndim) + x.shape)


def broadcast(emitter: GraphBuilder, x: Tensor, shape: Shape) -> Tensor:
    if x.shape == shape:
        return x
    return emitter.view(ops.BROADCAST, emitter.fit(x, shape), shape=shape)


def in_order(emitter: GraphBuilder, x: Tensor, order: Sequence[int]) -> Tensor:
    """Return a value that was just computed as a result whose axes lie in ``order`` in memory."""
    wanted = replace(TensorType.dense(x.dtype, x.shape, order), scalar=not x.ndim)
    if x.view is None and x.type == wanted and x.storage.first.op is not ops.CONST:
        return x
    return emitter.emit(ops.COPY, x, order=order)


def is_contiguous(emitter: GraphBuilder, x: Tensor, order: str = "C") -> bool:
    """Return NumPy's contiguity flag, for where it chooses between a view and a copy."""
    if x.type.is_c_contiguous if order == "C" else x.type.is_f_contiguous:
        return True
    if not symbols_in((x.shape, x.type.strides)):
        return False
    axes = list(zip(x.shape, x.type.strides, strict=True))
    step: Dim = 1
    answers = [emitter.sizes.decide(size - 1) for size in x.shape]
    if False in answers:
        return True
    for size, stride in axes[::-1] if order == "C" else axes:
        is_unit = emitter.sizes.equal(size, 1)
        follows = is_unit or emitter.sizes.equal(stride, step)
        if follows is False and is_unit is False and None not in answers:
            return False
        if not follows:
            raise Unsupported("whether this array is contiguous depends on computed sizes")
        step = step * size
    raise Unsupported("this array is contiguous for some sizes and not for others")


def apply_out(emitter: GraphBuilder, result: Tensor, out: Any) -> Tensor:
    """Return the result, or write it to ``out``, which needs its shape and a like dtype."""
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    if out is None:
        return result
    target = as_target(out)
    if target.dtype != result.dtype and not target.dtype.kind == result.dtype.kind == "f":
        raise Unsupported("out has another dtype than the result")
    emitter.write(target, emitter.conform(result, target.shape))
    return target
