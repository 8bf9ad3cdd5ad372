"""Tensor types: a dtype, a shape, a memory layout, and what kind of scalar a value is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr
from numpy.typing import NDArray

from pijit.ir.symbolic import Dim, product, resolve, static_all

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[Dim, ...]

DTYPES: dict[str, DType] = {
    "bool": np.dtype(np.bool_),
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"c{bits}": np.dtype(f"complex{bits}") for bits in (64, 128)},
}
DTYPE_NAMES: dict[DType, str] = {dtype: name for name, dtype in DTYPES.items()}
_SCALAR_TYPES = {dtype.type for dtype in DTYPES.values()}
UNBOUNDED = 2**48
"""The length in the type of a ``log``, which has only the memory that it has grown to."""
BOOL, INT64, FLOAT64 = DTYPES["bool"], DTYPES["i64"], DTYPES["f64"]
PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: DTYPES["c128"]}
_PYTHON_CLASSES = {dtype: cls for cls, dtype in PYTHON_DTYPES.items()}


def is_supported(dtype: DType) -> bool:
    """Return whether graphs can hold ``dtype``. Equality would let ``longlong`` pass for int64."""
    return dtype.type in _SCALAR_TYPES and dtype.isnative and dtype.metadata is None


@lru_cache(4096)
def _dense_strides(shape: Shape, order: tuple[int, ...] | None) -> Shape:
    strides: list[Dim] = [0] * len(shape)
    step: Dim = 0 if 0 in shape else 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = 0 if shape[axis] == 1 else step
        step = step * shape[axis]
    return tuple(strides)


@lru_cache(4096)
def _is_dense(shape: Shape, strides: Shape) -> bool:
    remaining = [pair for pair in zip(shape, strides, strict=True) if pair[0] != 1]
    step: Dim = 1
    while axis := next((pair for pair in remaining if pair[1] == step), None):
        remaining.remove(axis)
        step = step * axis[0]
    return not remaining or 0 in shape


class TensorType(Struct, frozen=True, cache_hash=True):
    """The type of a value in a graph.

    Strides count elements. Those that mean nothing are 0, so that equal layouts are equal.
    """

    dtype: DType
    shape: Shape
    strides: Shape
    scalar: bool = False
    python: bool = False
    """Whether the scalar is a Python number, which adapts to the dtype of what it meets."""

    def __post_init__(self) -> None:
        if 0 in self.shape:
            force_setattr(self, "strides", (0,) * len(self.shape))
        elif 1 in self.shape:
            pairs = zip(self.shape, self.strides, strict=True)
            force_setattr(self, "strides", tuple(0 if n == 1 else s for n, s in pairs))

    @staticmethod
    def dense(dtype: DType, shape: Sequence[Dim], order: Sequence[int] | None = None) -> TensorType:
        """Return a type with no gaps, whose axes lie in memory in ``order``, slowest first."""
        shape = tuple(shape)
        return TensorType(dtype, shape, _dense_strides(shape, None if order is None else (*order,)))

    @staticmethod
    def of(value: Array | np.generic) -> TensorType:
        strides = tuple(stride // value.itemsize for stride in value.strides)
        return TensorType(value.dtype, value.shape, strides, isinstance(value, np.generic))

    @staticmethod
    def of_python(cls: type) -> TensorType:
        return TensorType(PYTHON_DTYPES[cls], (), (), scalar=True, python=True)

    @property
    def cls(self) -> type:
        """The class of the object that a program would hold."""
        if self.python:
            return _PYTHON_CLASSES[self.dtype]
        return self.dtype.type if self.scalar else np.ndarray

    def at(self, symbols: Mapping[str, int]) -> TensorType:
        """Return the type with its symbols replaced by these values."""
        shape, strides = resolve((self.shape, self.strides), symbols)
        return TensorType(self.dtype, shape, strides, self.scalar, self.python)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def is_log(self) -> bool:
        return self.shape == (UNBOUNDED,) and self.strides == (1,)

    @property
    def is_c_contiguous(self) -> bool:
        return self.strides == _dense_strides(self.shape, None)

    @property
    def is_f_contiguous(self) -> bool:
        order = range(self.rank)[::-1]
        return self.strides == TensorType.dense(self.dtype, self.shape, order).strides

    @property
    def is_dense(self) -> bool:
        return _is_dense(self.shape, self.strides)

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.dtype.itemsize for stride in static_all(self.strides))

    def value_of(self, array: Array) -> Any:
        """Return an array of this type as the object that a program would hold."""
        if self.python:
            return array.item()
        return array[()] if self.scalar else array

    def allocate(self) -> Array:
        """Return a new, unfilled array of this type, which must be dense."""
        shape = static_all(self.shape)
        if self.is_c_contiguous:
            return np.empty(shape, self.dtype)
        return np.ndarray(shape, self.dtype, strides=self.byte_strides)

    def __str__(self) -> str:
        if self.python:
            return f"py.{self.cls.__name__}"
        if self == NOTHING:
            return "none"
        text = DTYPE_NAMES[self.dtype]
        if self.is_log:
            return f"{text}[*]"
        if not self.scalar:
            text += f"[{','.join(map(str, self.shape))}]"
        if not self.is_c_contiguous:
            text += f"{{{','.join(map(str, self.strides))}}}"
        return text


NOTHING = TensorType(np.dtype(np.void), (), ())
"""The type of a node that acts, or whose results are picked out by the nodes after it."""
