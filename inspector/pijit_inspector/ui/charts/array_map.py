"""Draws a window of an array as a heat map, or a window of one row as a plot."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pijit_inspector.queries.arrays.elements import Array
from pijit_inspector.queries.arrays.grid import Grid, cell_starts
from pijit_inspector.queries.arrays.history import Columns
from pijit_inspector.queries.arrays.scale import Scale
from pijit_inspector.queries.arrays.sparkline import INFINITY, NAN
from pijit_inspector.queries.arrays.viewport import CELLS_FOR_ONE
from pijit_inspector.ui.charts import bands, heat
from pijit_inspector.ui.widgets.text import StyledRun

Cells = list[list[StyledRun]]


@dataclass(frozen=True)
class MapAxis:
    """Spreads the elements of ``span`` over at most ``room`` dots. A cell is one or two dots."""

    span: range
    room: int

    @property
    def groups(self) -> int:
        """Into how many groups the elements are joined."""
        return min(len(self.span), self.room)

    @property
    def dots(self) -> int:
        return min(self.room, 2 * CELLS_FOR_ONE * len(self.span))

    def groups_of_dots(self) -> Array:
        return np.arange(self.dots) * self.groups // self.dots

    def dot(self, element: int) -> int:
        """Give the middle one of the dots that draw an element."""
        starts = cell_starts(len(self.span), self.groups).tolist()
        group = bisect_right(starts, element - self.span.start) - 1
        first, end = (-(-each * self.dots // self.groups) for each in (group, group + 1))
        return (first + end - 1) // 2

    def elements(self, first: int, count: int = 1) -> range:
        """Give the elements that some dots draw. Past the picture they are those of its edge."""
        low, high = (
            min(max(dot, 0), self.dots - 1) * self.groups // self.dots
            for dot in (first, first + count - 1)
        )
        start, stop = (group * len(self.span) // self.groups for group in (low, high + 1))
        return self.span[start:stop]


def heat_map(
    grid: Grid,
    axes: Sequence[MapAxis],
    cursor: Sequence[int],
    scale: Scale,
    has_colour: bool,
    is_signed: bool,
) -> Cells:
    spread = np.ix_(*(axis.groups_of_dots() for axis in axes))
    shares = np.nan_to_num(scale.shares(grid.extreme))[spread].tolist()
    has_nan, has_infinity = grid.has_nan[spread], grid.has_infinity[spread]
    tall = heat.values_per_cell(has_colour)
    cells = [
        [heat.cell(pair, has_colour, is_signed) for pair in zip(*shares[y : y + tall], strict=True)]
        for y in range(0, len(shares), tall)
    ]
    for found, glyph in ((has_infinity, INFINITY), (has_nan, NAN)):
        for y, x in np.argwhere(found).tolist():
            cells[y // tall][x] = glyph, heat.NOT_FINITE
    y, x = axes[0].dot(cursor[0]) // tall, axes[1].dot(cursor[1])
    glyph = cells[y][x][0] if cells[y][x][1] == heat.NOT_FINITE else "◆"
    cells[y][x] = glyph, "bold page on_strong underline" if glyph != "◆" else "page on_strong"
    return cells


def row_plot(
    grid: Grid, axis: MapAxis, cursor: int, value: float, scale: Scale, tall: int
) -> Cells:
    parts = (grid.low, grid.mean, grid.mean, grid.high, grid.has_nan, grid.has_infinity)
    spread = axis.groups_of_dots()
    cells = bands.plot(Columns(*(part[0, spread] for part in parts)), scale, tall)
    bands.mark_value(cells, axis.dot(cursor), scale, value)
    return cells
