"""A variable over the run: its range and mean at each visit, shrunk to the columns of a plot."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pijit_inspector.queries.arrays import scale
from pijit_inspector.queries.arrays.elements import Array, Floats
from pijit_inspector.queries.arrays.scale import Scale

DECADES_FOR_LOG = 3


class Point(NamedTuple):
    """The variable at one visit. For a scalar, ``low``, ``mean`` and ``high`` are equal."""

    visit: int
    low: float
    mean: float
    high: float
    nans: int = 0


class Columns(NamedTuple):
    """What each column of a plot covers. A number is NaN where there is nothing finite."""

    low: Floats
    lowest_mean: Floats
    highest_mean: Floats
    high: Floats
    has_nan: Array
    has_infinity: Array


class History:
    """Points in the order of their visits."""

    def __init__(self) -> None:
        self._points: Sequence[Point] = ()
        self._table = np.empty((0, len(Point._fields)))

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, number: int) -> Point:
        visit, low, mean, high, nans = self._table[number].tolist()
        return Point(int(visit), low, mean, high, int(nans))

    def update(self, points: Sequence[Point]) -> None:
        """Take these points, in any order. Of the same list again, only what was added is read."""
        known = len(self) if points is self._points and len(points) >= len(self) else 0
        self._points, self._table = points, self._table[:known]
        if added := points[known:]:
            self._table = np.concatenate([self._table, np.array(added, np.float64)])
            if (np.diff(self._table[:, 0]) < 0).any():
                self._table = self._table[np.argsort(self._table[:, 0], kind="stable")]

    def before(self, visit: float) -> int:
        """Count the points before a visit, which is the number of the first that is not."""
        return int(np.searchsorted(self._table[:, 0], visit))

    def nearest(self, visit: float) -> int:
        after = self.before(visit)
        around = {max(after - 1, 0), min(after, len(self) - 1)}
        return min(around, key=lambda number: (abs(self[number].visit - visit), number))

    def spoiled(self) -> Array:
        """Give the numbers of the points that have a NaN or an infinity."""
        return np.flatnonzero(~np.isfinite(self._table).all(axis=1) | (self._table[:, 4] > 0))

    def scale(self, first: int, end: int, is_log: bool | None = None) -> Scale:
        """Fit a scale to some points. Unless told, it is logarithmic if most would lie flat."""
        values = self._table[first:end, 1:4]
        if not (finite := values[np.isfinite(values)]).size:
            return Scale(0.0, 0.0)
        low, high = float(finite.min()), float(finite.max())
        if is_log is None:
            sizes = scale.sizes_of(np.where(np.isfinite(values), np.abs(values), 0).max(axis=1))
            usual = np.quantile(sizes, 0.4, method="lower") if sizes.size else 0
            is_log = bool(usual and usual < sizes.max() / 10**DECADES_FOR_LOG)
        return scale.logarithmic(low, high, finite) if is_log else Scale(low, high)

    def columns(self, edges: Sequence[float]) -> Columns:
        """Join the points from each edge up to the next into a column."""
        starts = np.searchsorted(self._table[:, 0], edges)
        table, is_used = self._table[starts[0] : starts[-1]], np.diff(starts) > 0
        values = table[:, 1:4]
        finite = np.where(np.isfinite(values), values, np.nan)
        is_infinite = np.logical_or.reduce(np.isinf(values), axis=1)
        # The mean of both infinities is NaN, though no element is.
        is_nan = (table[:, 4] > 0) | (np.isnan(values).any(axis=1) & ~is_infinite)

        def joined(join: np.ufunc, each: Array, nothing: float) -> Array:
            found = np.full(len(is_used), nothing, each.dtype)
            found[is_used] = join.reduceat(each, starts[:-1][is_used] - starts[0])
            return found

        return Columns(
            joined(np.fmin, np.fmin.reduce(finite, axis=1), np.nan),
            joined(np.fmin, finite[:, 1], np.nan),
            joined(np.fmax, finite[:, 1], np.nan),
            joined(np.fmax, np.fmax.reduce(finite, axis=1), np.nan),
            joined(np.logical_or, is_nan, False),
            joined(np.logical_or, is_infinite, False),
        )
