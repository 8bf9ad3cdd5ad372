"""Draws a histogram as bars, of which one is chosen."""

import math
from typing import Any

import numpy as np

from pijit_inspector.queries.arrays.histogram import Histogram
from pijit_inspector.queries.arrays.text import digits_between, level_text
from pijit_inspector.ui.charts.time_pane import LEVELS
from pijit_inspector.ui.widgets.text import Styled, StyledRun, of_cells, plain
from pijit_inspector.ui.widgets.theme import QUIET

_WIDEST_BAR = 8


def bar_width(found: Histogram, width: int) -> int:
    return max(min(width // len(found.counts), _WIDEST_BAR), 1)


def _ends(found: Histogram, first: int, last: int, dtype: np.dtype[Any]) -> list[str]:
    """Write where some bins start and end."""
    edges = found.edges.tolist()
    digits = digits_between(edges[0], edges[-1])
    return [level_text(x, dtype, digits) for x in (edges[first], edges[last + 1] - found.is_whole)]


def _bar(level: int, is_chosen: bool, width: int) -> StyledRun:
    glyph = LEVELS[max(0, min(level, len(LEVELS) - 1))]
    if is_chosen:
        return {LEVELS[0]: "┊", LEVELS[-1]: "▒"}.get(glyph, glyph) * width, "strong"
    return glyph * width, "blue"


def draw(
    found: Histogram, chosen: int, dtype: np.dtype[Any], width: int, height: int
) -> list[Styled]:
    """Draw the bars above their axis. A bin with anything in it has a bar, however low."""
    wide, tall, steps = bar_width(found, width), max(height - 1, 1), len(LEVELS) - 1
    heights = [math.ceil(count / max(*found.counts, 1) * tall * steps) for count in found.counts]
    lines = [
        of_cells(_bar(level - row * steps, n == chosen, wide) for n, level in enumerate(heights))
        for row in reversed(range(tall))
    ]
    low, high = _ends(found, 0, len(heights) - 1, dtype)
    return [*lines, plain((f"{low} {high.rjust(wide * len(heights) - len(low) - 1)}", QUIET))]


def describe(found: Histogram, chosen: int, dtype: np.dtype[Any]) -> str:
    """Say what a bin spans and holds. A sample gives only its share."""
    low, high = _ends(found, chosen, chosen, dtype)
    span = low if low == high else f"{low} … {high}"
    count = found.counts[chosen]
    share = f"{100 * count / max(sum(found.counts), 1):.3g}%"
    return f"{span}: {count:,} ({share})" if found.is_exact else f"{span}: about {share}"
