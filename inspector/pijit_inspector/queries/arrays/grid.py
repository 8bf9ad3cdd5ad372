"""Shrinks a 2-D slice to a grid of cells, in which a lone NaN or spike still shows."""

from itertools import product
from typing import NamedTuple

import numpy as np

from pijit_inspector.queries.arrays import elements
from pijit_inspector.queries.arrays.elements import BLOCK, Array, Change, Floats, Source
from pijit_inspector.queries.store import progress

_SAMPLES_ACROSS = 2
_LOW_BIAS = 1.25
"""A cell shows its minimum only if that stands out by this factor, so a slope is not speckled."""


class Grid(NamedTuple):
    """What each cell holds. ``low``, ``mean`` and ``high`` are NaN if nothing in it is finite."""

    low: Floats
    mean: Floats
    high: Floats
    has_nan: Array
    has_infinity: Array
    is_exact: bool

    @property
    def extreme(self) -> Floats:
        """The element that stands for each cell: the one furthest from the cell's mean."""
        with np.errstate(all="ignore"):
            is_low = self.mean - self.low > _LOW_BIAS * (self.high - self.mean)
        return np.where(is_low, self.low, self.high)


def cell_starts(length: int, cells: int) -> Array:
    """Give the first element of each cell, and then ``length``. No cell is empty."""
    cells = min(cells, length)
    return np.array([n * length // cells for n in range(cells + 1)])


def _overlap(starts: Array, first: int, count: int) -> tuple[slice, Array]:
    """Give the cells that some elements fall in, and where among these elements each starts."""
    low, high = np.searchsorted(starts, [first, first + count - 1], side="right")
    return slice(low - 1, high), np.maximum(starts[low - 1 : high] - first, 0)


def _reduced(join: np.ufunc, values: Array, rows: Array, columns: Array) -> Array:
    if len(rows) == 1:  # This is much the quickest way through a block of whole rows.
        values = join.reduce(values, axis=0, keepdims=True)
        return join.reduceat(values, columns, axis=1)
    return join.reduceat(join.reduceat(values, columns, axis=1), rows, axis=0)


def _grid(plane: Source, rows: Array, columns: Array, is_exact: bool) -> Grid:
    shape, (height, width) = (len(rows) - 1, len(columns) - 1), plane.shape
    low, high = np.full(shape, np.nan), np.full(shape, np.nan)
    total, count = np.zeros(shape), np.outer(np.diff(rows), np.diff(columns)).astype(np.float64)
    has_nan, has_infinity = np.zeros(shape, bool), np.zeros(shape, bool)
    wide = min(width, BLOCK)
    tall = BLOCK // wide
    for top, left in product(range(0, height, tall), range(0, width, wide)):
        progress.report("Drawing the array", top * width + left, plane.size)
        key = slice(top, top + tall), slice(left, left + wide)
        values = summed = elements.as_floats(elements.read(plane, key))
        down, ys = _overlap(rows, top, values.shape[0])
        across, xs = _overlap(columns, left, values.shape[1])
        cells = down, across
        if not (is_finite := np.isfinite(values)).all():
            has_nan[cells] |= _reduced(np.logical_or, np.isnan(values), ys, xs)
            has_infinity[cells] |= _reduced(np.logical_or, np.isinf(values), ys, xs)
            count[cells] -= _reduced(np.add, (~is_finite).astype(np.float64), ys, xs)
            values, summed = np.where(is_finite, values, np.nan), np.where(is_finite, values, 0)
        low[cells] = np.fmin(low[cells], _reduced(np.fmin, values, ys, xs))
        high[cells] = np.fmax(high[cells], _reduced(np.fmax, values, ys, xs))
        total[cells] += _reduced(np.add, summed, ys, xs)
    mean = np.fmin(np.fmax(total / count, low), high)  # A sum may have overflowed.
    return Grid(low, mean, high, has_nan, has_infinity, is_exact)


def exact_grid(plane: Source, rows: int, columns: int) -> Grid:
    """Read every element of a numeric plane that is not empty, into at most so many cells.

    It reports its progress, and so can be cancelled.
    """
    height, width = plane.shape
    down, across = map(abs, (plane.now if isinstance(plane, Change) else plane).strides)
    if down < across and min(height, width) > 1:  # Reading in memory's order is much quicker.
        turned = exact_grid(elements.viewed(plane, np.transpose), columns, rows)
        low, mean, high, has_nan, has_infinity, _ = turned
        return Grid(low.T, mean.T, high.T, has_nan.T, has_infinity.T, True)
    with np.errstate(all="ignore"):
        return _grid(plane, cell_starts(height, rows), cell_starts(width, columns), True)


def _sampled(length: int, cells: int) -> tuple[Array, Array]:
    """Choose a few elements in each cell, and give where among them each cell starts."""
    starts = cell_starts(length, cells)
    within = np.diff(starts)[:, None] * np.arange(_SAMPLES_ACROSS) // _SAMPLES_ACROSS
    return (starts[:-1, None] + within).ravel(), np.arange(len(starts)) * _SAMPLES_ACROSS


def quick_grid(plane: Source, rows: int, columns: int) -> Grid:
    """Answer in a time that depends only on the cells: for a large plane, from a few of each."""
    if plane.size <= BLOCK:
        return exact_grid(plane, rows, columns)
    (ys, down), (xs, across) = _sampled(plane.shape[0], rows), _sampled(plane.shape[1], columns)
    with np.errstate(all="ignore"):
        return _grid(elements.read(plane, np.ix_(ys, xs)), down, across, False)
