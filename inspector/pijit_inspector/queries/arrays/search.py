"""Finds the next NaN or infinity in an array, in C order. ``summary`` has the extremes."""

from collections.abc import Callable

import numpy as np

from pijit_inspector.queries.arrays import elements
from pijit_inspector.queries.arrays.elements import Array, Index, Source


def _next(source: Source, after: Index | None, test: Callable[[Array], Array]) -> Index | None:
    if source.dtype.kind not in "fcmM":
        return None
    start = 0 if after is None else elements.position_of(after, source.shape) + 1
    for position, block in elements.blocks(source, "Searching the array", start):
        if (found := test(block)).any():
            return elements.index_of(position + int(found.argmax()), source.shape)
    return None


def next_nan(source: Source, after: Index | None = None) -> Index | None:
    """Find the first NaN or NaT, or the first that comes after an index."""
    return _next(source, after, np.isnan)


def next_infinity(source: Source, after: Index | None = None) -> Index | None:
    """Find the first infinity, or the first that comes after an index."""
    return _next(source, after, lambda block: np.isinf(elements.ordered(block)))
