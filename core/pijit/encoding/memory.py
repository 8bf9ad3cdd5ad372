"""Global memory for one run of an encoded function, as NumPy arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pijit.fusion.kernels import Buffer, Role
from pijit.ir.symbolic import static, static_all
from pijit.ir.types import Array
from pijit.tiling.program import Operand, RawTensor


def allocate(buffer: Buffer) -> Array:
    """The memory of any buffer but an input."""
    if buffer.role is Role.CONSTANT:
        return np.frombuffer(buffer.data, np.uint8).copy()
    return np.empty(buffer.size, np.uint8) if buffer.type is None else buffer.type.allocate()


def view(raw: RawTensor, operand: Operand, buffers: Sequence[Array]) -> Array:
    """A global raw tensor. NumPy refuses one that reaches outside its buffer."""
    memory, origin = _bytes_of(buffers[operand.buffer])
    strides = [stride * raw.dtype.itemsize for stride in static_all(raw.strides)]
    offset = origin + static(operand.offset)
    return np.ndarray(static_all(raw.shape), raw.dtype, memory, offset, strides)


def _bytes_of(array: Array) -> tuple[Array, int]:
    """All the bytes that an array spans, and where its first element lies among them."""
    if array.flags.c_contiguous:
        return array, 0
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    lowest = array[tuple(slice(-1, None) if reach < 0 else slice(1) for reach in reaches)]
    span = sum(map(abs, reaches)) // array.itemsize + 1
    return as_strided(lowest, (span,), (array.itemsize,)), -sum(min(r, 0) for r in reaches)
