"""Functions that make new arrays, copy them or change their dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.emitter.core import Emitter, LateScalar, Tensor, Unsupported
from pijit.emitter.registry import as_dtype, as_flag, as_int, as_shape, implements
from pijit.emitter.shapes import as_array
from pijit.ir import layout, ops
from pijit.ir.types import DTYPES, FLOAT64, INT64, DType


def _dtype_or(dtype: Any, default: DType) -> DType:
    return default if dtype is None else as_dtype(dtype)


def _new(emitter: Emitter, shape: Any, dtype: DType, value: Any, order: Any = None) -> Tensor:
    if value is None:
        return emitter.emit(ops.EMPTY, order=order, scalar=False, dtype=dtype, shape=shape)
    return emitter.fill(shape, emitter.tensor(value, dtype), order)


def _filled(value: int | None) -> Callable[..., Tensor]:
    def lower(emitter: Emitter, shape: Any, dtype: Any = None) -> Tensor:
        return _new(emitter, as_shape(shape), _dtype_or(dtype, FLOAT64), value)

    return lower


def _like(emitter: Emitter, a: Any, value: Any, dtype: Any) -> Tensor:
    model = emitter.tensor(a).type
    order = layout.copy_order(model, "K")
    return _new(emitter, model.shape, _dtype_or(dtype, model.dtype), value, order)


implements(np.empty)(_filled(None))
implements(np.zeros)(_filled(0))
implements(np.ones)(_filled(1))
implements(np.empty_like)(lambda emitter, a, /, dtype=None: _like(emitter, a, None, dtype))
implements(np.zeros_like)(lambda emitter, a, dtype=None: _like(emitter, a, 0, dtype))
implements(np.ones_like)(lambda emitter, a, dtype=None: _like(emitter, a, 1, dtype))


def _fill_value(emitter: Emitter, value: Any, dtype: DType | None) -> Tensor:
    """A Python int must fit the dtype, while anything else is cast without a check."""
    is_int = type(value) is int or (isinstance(value, LateScalar) and value.type is int)
    return emitter.tensor(value, dtype if is_int else None)


@implements(np.full)
def full(emitter: Emitter, shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    value = _fill_value(emitter, fill_value, None if dtype is None else as_dtype(dtype))
    return _new(emitter, as_shape(shape), _dtype_or(dtype, value.dtype), value)


@implements(np.full_like)
def full_like(emitter: Emitter, a: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    value = _fill_value(emitter, fill_value, _dtype_or(dtype, as_array(a).dtype))
    return _like(emitter, a, value, dtype)


@implements(np.arange)
def arange(emitter: Emitter, first: Any, /, *rest: Any, dtype: Any = None) -> Tensor:
    bounds = [first, *rest]
    if len(bounds) > 3 or any(type(b) is not int or abs(b) >= 2**24 for b in bounds):
        raise Unsupported("arange is compiled for constant integers below 2**24")
    if bounds[2:] == [0]:
        raise Unsupported("the step is zero")
    values, result_dtype = range(*map(as_int, bounds)), _dtype_or(dtype, INT64)
    if result_dtype.itemsize < 4 or (result_dtype.kind == "u" and min(bounds) < 0):
        raise Unsupported(f"arange may overflow {result_dtype}")
    result = emitter.emit(ops.IOTA, shape=(len(values),))
    if values.step != 1:
        result = emitter.emit(ops.MUL, result, emitter.constant(values.step, INT64))
    if values.start != 0:
        result = emitter.emit(ops.ADD, result, emitter.constant(values.start, INT64))
    return emitter.cast(result, result_dtype)


@implements(np.array)
def array(emitter: Emitter, object: Any, dtype: Any = None) -> Tensor:
    wanted = None if dtype is None else as_dtype(dtype)
    if isinstance(object, Tensor):
        _check_scalar_cast(object, wanted)
        return emitter.copy(object, dtype=wanted)
    source = emitter.tensor(object, wanted if isinstance(object, LateScalar) else None)
    if wanted is not None and wanted != source.dtype:
        source = emitter.constant(object, wanted)  # Converts each number as NumPy does.
    return emitter.copy(source)


def _check_scalar_cast(x: Tensor, dtype: DType | None) -> None:
    narrows = dtype is not None and dtype.kind in "iu" and not np.can_cast(x.dtype, dtype)
    if x.type.scalar and narrows:
        raise Unsupported("NumPy may check the range of a scalar that becomes an integer")


@implements(np.asarray, np.asanyarray)
def asarray(emitter: Emitter, a: Any, dtype: Any = None) -> Tensor:
    if isinstance(a, Tensor) and not a.type.scalar and _dtype_or(dtype, a.dtype) == a.dtype:
        return a
    return array(emitter, a, dtype)


@implements(np.ascontiguousarray)
def ascontiguousarray(emitter: Emitter, a: Any) -> Tensor:
    if not as_array(a).ndim:
        raise Unsupported("the operand has no axis")
    return as_array(a) if a.type.is_c_contiguous else emitter.copy(a, "C")


implements(np.copy)(lambda emitter, a, order="K": emitter.copy(as_array(a), order))
implements(method="copy")(lambda emitter, a, /, order="C": emitter.copy(as_array(a), order))


@implements(method="astype")
def astype(emitter: Emitter, a: Tensor, /, dtype: Any, *, copy: Any = True) -> Tensor:
    a, wanted = emitter.tensor(a), as_dtype(dtype)
    if a.type.scalar:
        return (
            emitter.emit(ops.CAST, a, dtype=wanted)
            if wanted != a.dtype
            else emitter.emit(ops.COPY, a)
        )
    return a if wanted == a.dtype and not as_flag(copy) else emitter.copy(a, dtype=wanted)


@implements(method="fill")
def fill(emitter: Emitter, a: Tensor, value: Any, /) -> None:
    if type(value) not in (bool, int, float) and not isinstance(value, LateScalar):
        raise Unsupported("fill is compiled for Python numbers")
    emitter.write(as_array(a), emitter.tensor(value, a.dtype))


def _scalar_type(dtype: DType) -> Callable[..., Tensor]:
    def lower(emitter: Emitter, value: Any, /) -> Tensor:
        if isinstance(value, LateScalar):
            return value.bind(dtype)
        if not isinstance(value, Tensor) or not value.type.scalar:
            raise Unsupported(f"{dtype}() is compiled for scalars")
        _check_scalar_cast(value, dtype)
        return emitter.cast(value, dtype)

    return lower


for _dtype in DTYPES.values():
    implements(_dtype.type)(_scalar_type(_dtype))
