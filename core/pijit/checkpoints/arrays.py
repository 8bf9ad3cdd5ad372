"""Finds the block of memory behind an array, so that views of one block stay views of one block."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def root_of(array: Array) -> Array:
    """Return the outermost array whose memory an array views."""
    while True:
        base: Any = array.base
        if type(base).__name__ == "DummyArray":  # It stands between a strided view and its array.
            base = base.base
        if not isinstance(base, np.ndarray):
            return array
        array = base


def bytes_of(root: Array) -> Array | None:
    """Return the memory of an array as bytes, or None if it has gaps, repeats or objects."""
    by_stride = sorted(range(root.ndim), key=lambda axis: -root.strides[axis])
    ordered = np.asarray(root).transpose(by_stride)
    if not ordered.flags.c_contiguous or root.dtype.hasobject or not root.itemsize:
        return None
    return ordered.reshape(-1).view(np.uint8)
