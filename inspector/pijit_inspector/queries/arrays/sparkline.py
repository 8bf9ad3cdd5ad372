"""Draws a list of floats as one short line of bars."""

from collections.abc import Sequence

import numpy as np

from pijit_inspector.queries.arrays.grid import exact_grid
from pijit_inspector.queries.arrays.scale import Scale

NAN, INFINITY = "!", "∞"
_BARS = "▁▂▃▄▅▆▇█"


def sparkline(values: Sequence[float], width: int) -> str:
    """Give a character for each value, or ``width`` of them if there are more values.

    Of the values that share a character, a NaN wins, then an infinity, and then a spike.
    """
    if not len(values) or width < 1:
        return ""
    grid = exact_grid(np.array([values], np.float64), 1, width)
    heights = grid.extreme[0]
    scale = Scale(float(np.fmin.reduce(heights)), float(np.fmax.reduce(heights)))
    bars = (_BARS[round(x * (len(_BARS) - 1))] for x in np.nan_to_num(scale.shares(heights)))
    return "".join(
        NAN if has_nan else INFINITY if has_infinity else bar
        for bar, has_nan, has_infinity in zip(
            bars, grid.has_nan[0], grid.has_infinity[0], strict=True
        )
    )
