"""Makes one input of arrays that overlap, so that the graph sees a write through each of them.

The input is a *block*: all the memory of the array that they are views of, as one axis. Each of
them becomes a view of the block, as if the function had made it, with a guard on where it starts.
"""

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pijit.capture.guards.memory_maps import bases_of
from pijit.emitter.building.graph_builder import GraphBuilder, Tensor
from pijit.ir import ops
from pijit.ir.layout import may_overlap_itself
from pijit.ir.symbolic import Dim
from pijit.ir.types import Array, DType, TensorType


def owner_of(array: Array) -> Array:
    """Return the last array in the chain of an array's bases."""
    owner: Array = [each for each in bases_of(array) if issubclass(type(each), np.ndarray)][-1]
    return owner


def block_of(array: Array, dtype: DType) -> Array | None:
    """Return all the memory that an array is a view of, or None if it has gaps or is read-only."""
    owner = np.asarray(owner_of(array))
    if not owner.flags.forc:
        owner = owner.transpose(np.argsort(owner.strides)[::-1])
    if not owner.flags.forc or not owner.flags.writeable or owner.dtype.hasobject:
        return None
    skipped = (array.ctypes.data - owner.ctypes.data) % dtype.itemsize
    return np.ndarray(max(owner.nbytes - skipped, 0) // dtype.itemsize, dtype, owner, skipped)


def start_in(block: Array, array: Array) -> int | None:
    """Return the index in a block of an array's lowest element, or None unless it lies within."""
    low, high = byte_bounds(array)
    first = block.ctypes.data
    index, rest = divmod(low - first, block.itemsize)
    return None if rest or index < 0 or high > first + block.nbytes else index


def can_join(block: Array, array: Array) -> bool:
    """Return whether a graph can take an array as a view of a block."""
    # A graph relies on a bool's byte being 0 or 1.
    is_alike = block.itemsize == array.itemsize and (block.dtype == bool) == (array.dtype == bool)
    return is_alike and array.size > 0 and start_in(block, array) is not None


def is_writable(array: Array) -> bool:
    """Return ``array.flags.writeable``, which itself warns of what ``broadcast_arrays`` gives."""
    return bool(array.flags.num & 0x400)  # NPY_ARRAY_WRITEABLE


def view_of(
    emitter: GraphBuilder, block: Tensor, start: Dim, type: TensorType, real: Array
) -> Tensor:
    """Return the view of a block that has this type, and whose lowest element is at ``start``."""
    signs = tuple(-1 if stride < 0 else 1 for stride in real.strides)
    steps = [stride * sign for stride, sign in zip(type.strides, signs, strict=True)]
    span = 1 + sum((size - 1) * step for size, step in zip(type.shape, steps, strict=True))
    x = emitter.view(ops.SLICE, block, starts=(start,), steps=(1,), shape=(span,))
    if x.dtype != type.dtype:
        x = emitter.view(ops.REINTERPRET, x, dtype=type.dtype)
    if steps != [1]:
        x = emitter.view(ops.WALK, x, moves=tuple((step,) for step in steps), shape=type.shape)
    if -1 in signs:
        ends = tuple(n - 1 if sign < 0 else 0 for n, sign in zip(type.shape, signs, strict=True))
        x = emitter.view(ops.SLICE, x, starts=ends, steps=signs, shape=type.shape)
    x.writable = is_writable(real)
    x.has_distinct_elements = not may_overlap_itself(TensorType.of(real))
    return x
