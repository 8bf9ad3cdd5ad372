"""Plots columns of numbers against a scale: the mean as a line, and the range as a band."""

import math
from itertools import pairwise

import numpy as np

from pijit_inspector.queries.arrays.history import Columns
from pijit_inspector.queries.arrays.scale import Scale
from pijit_inspector.queries.arrays.sparkline import INFINITY, NAN
from pijit_inspector.queries.arrays.text import digits_between, number_text
from pijit_inspector.ui.charts.heat import NOT_FINITE
from pijit_inspector.ui.widgets.text import StyledRun

BLANK, BAND = (" ", ""), ("░", "dim blue on_blue pale")
_HALVES = " ▄▀█"
_ROWS_PER_LABEL = 4


def plot(columns: Columns, scale: Scale, height: int) -> list[list[StyledRun]]:
    """Draw the cells, top row first. NaNs and infinities are marked in the top row.

    The ends of the scale are in the middle of the top and the bottom row, like their labels.
    """
    cells = [[BLANK] * len(columns.low) for _ in range(height)]
    halves = np.floor(scale.shares(np.array(columns[:4])) * (2 * height - 2) + 1 - 1e-9)
    for x, (low, lowest_mean, highest_mean, high) in enumerate(halves.T.tolist()):
        if not math.isnan(low):
            for row in range(int(low) // 2, int(high) // 2 + 1):
                line = [lowest_mean <= 2 * row + half <= highest_mean for half in (0, 1)]
                glyph = _HALVES[line[0] + 2 * line[1]]
                is_wide = low < lowest_mean or high > highest_mean
                style = "blue on_blue pale" if is_wide else "blue"
                cells[-1 - row][x] = (glyph, style) if any(line) else BAND
        if columns.has_nan[x] or columns.has_infinity[x]:
            cells[0][x] = NAN if columns.has_nan[x] else INFINITY, NOT_FINITE
    return cells


def join_points(cells: list[list[StyledRun]]) -> None:
    """Lead the eye from each mean to the next, across the columns that have nothing."""
    used = [x for x, column in enumerate(zip(*cells, strict=True)) if set(column) != {BLANK}]
    for left, right in pairwise(used):
        for row in cells:
            if row[left][0] in _HALVES[1:]:
                row[left + 1 : right] = [("·", "blue")] * (right - left - 1)


def labels(scale: Scale, height: int) -> list[str]:
    """Give each row's label, top row first. Most are empty."""
    texts, digits = [""] * height, digits_between(scale.low, scale.high)
    if scale.low == scale.high or height == 1:
        texts[height // 2] = number_text(scale.high, digits)
        return texts
    steps = max((height - 1) // _ROWS_PER_LABEL, 1)
    for step in range(steps + 1):
        row = round(step / steps * (height - 1))
        texts[row] = number_text(scale.level(1 - row / (height - 1)), digits)
    return texts


def mark_column(cells: list[list[StyledRun]], x: int, line: StyledRun) -> None:
    """Draw a vertical line behind what is plotted."""
    for row in cells:
        if row[x] in (BLANK, BAND):
            row[x] = line


def mark_value(cells: list[list[StyledRun]], x: int, scale: Scale, value: float) -> None:
    """Draw the cursor on a value. One that is not finite keeps its mark."""
    mark_column(cells, x, ("┊", "quiet"))
    if math.isfinite(value):
        share = float(scale.shares(np.array([value]))[0])
        row = -1 - math.floor(share * (2 * len(cells) - 2) + 1 - 1e-9) // 2
        if cells[row][x][1] != NOT_FINITE:
            cells[row][x] = "◆", "bold strong"
