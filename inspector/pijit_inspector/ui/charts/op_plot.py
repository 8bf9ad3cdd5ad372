"""The number of ops along a pipeline, as bars with the current stage marked."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, of_cells, plain
from pijit_inspector.ui.widgets.theme import QUIET, WARNING

WIDEST_BAR = 3
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def _columns(count: int, width: int) -> list[range]:
    """Share out the stages among some columns. With few stages, each has several."""
    width = count * min(width // count, WIDEST_BAR) or width
    starts = [column * count // width for column in range(width + 1)]
    return [range(a, max(b, a + 1)) for a, b in pairwise(starts)]


def bars(counts: Sequence[int], current: int, width: int, height: int) -> list[Styled]:
    """Draw the counts from a base of zero. A column that covers several shows the largest."""
    columns, most = _columns(len(counts), width), max(*counts, 1)
    values = [counts[current] if current in x else max(counts[x.start : x.stop]) for x in columns]
    levels = [-(-value * height * 8 // most) for value in values]
    styles = [f"{WARNING} underline" if current in each else "blue" for each in columns]
    return [
        of_cells(
            (_EIGHTHS[max(0, min(level - 8 * y, 8))], style.removesuffix(" underline" if y else ""))
            for level, style in zip(levels, styles, strict=True)
        )
        for y in reversed(range(height))
    ]


def sparkline(counts: Sequence[int], current: int, width: int) -> Styled:
    """Draw the counts in one row. It starts from the least, or small changes would not show."""
    least, most = min(counts), max(counts)
    lifted = [7 * (each - least) + (most - least or 1) for each in counts]
    return bars(lifted, current, width, 1)[0]


class OpPlot(Pane):
    """A pane of those bars. ``moved`` is called with the place of a stage that is clicked."""

    def __init__(self, name: str, moved: Callable[[int], object]) -> None:
        super().__init__(name)
        self.moved = moved
        self._counts: Sequence[int] = ()
        self._current = -1

    def show(self, counts: Sequence[int], current: int, empty: str) -> None:
        """Show the counts. ``current`` is -1 at a stage that has none."""
        self._counts, self._current, self.empty = counts, current, empty
        self.title = f"Ops · {counts[current]:,} here" if current >= 0 else "Ops"
        self.note = f"{counts[0]:,} → {counts[-1]:,}, most {max(counts):,}" if counts else ""
        self.repaint()

    def row_count(self) -> int:
        return self.inner_size[1] if self._counts else 0

    def rows(self, first: int, count: int) -> list[Styled]:
        if not self._counts:
            return []
        width, height = self.inner_size
        columns = _columns(len(self._counts), width)
        axis = "".join("▲" if self._current in each else "─" for each in columns)
        marked = of_cells((each, WARNING if each == "▲" else QUIET) for each in axis)
        drawn = bars(self._counts, self._current, width, height - 1)
        return [*drawn, plain(marked)][first : first + count]

    def clicked(self, x: int, row: int, times: int) -> None:
        columns = _columns(len(self._counts), self.inner_size[0])
        if x < len(columns):
            self.moved(columns[x].start)
