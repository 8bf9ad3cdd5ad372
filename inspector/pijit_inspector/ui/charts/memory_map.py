"""Address against time: a rectangle for each value, for as long as it holds its bytes."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable
from itertools import groupby, pairwise

from pijit_inspector.queries.backend.memory import Allocation, Chart
from pijit_inspector.queries.store.wording import byte_size, clipped
from pijit_inspector.ui.charts.time_pane import LABEL_WIDTH, TimePane, labelled
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.text import Styled, StyledRun, cells_of
from pijit_inspector.ui.widgets.theme import HUES, QUIET, WARNING

_OTHER_ROWS = 2


def _address_labels(chart: Chart, rows_at: dict[int, int]) -> dict[int, StyledRun]:
    """Give each edge's offset in its buffer. A buffer's name starts it, and its size ends it."""
    starts = sorted(chart.floors) or [0]
    labels: dict[int, StyledRun] = {}
    for edge, row in reversed(rows_at.items()):
        labels[row] = f"{edge - starts[bisect_right(starts, edge) - 1]:>11,} ", QUIET
    for start, end in pairwise([*starts, chart.size]):
        last = rows_at.get(end, 0) - 1
        if last not in labels:
            labels[last] = f"{f'to {end - start:,}':>11} ", QUIET
    return labels | {rows_at.get(low, -1): (f" {name}", "") for low, name in chart.floors.items()}


class MemoryMap(TimePane):
    """A chart with low addresses at the top. ``moved`` is called with each block chosen."""

    def __init__(self, name: str, moved: Callable[[Allocation, bool], object]) -> None:
        super().__init__(name)
        self.moved = moved
        self.chart: Chart | None = None
        self.cursor: int | None = None
        self.lit: Collection[int] = ()
        self.hues: list[str] = []
        self._live: list[tuple[int, int]] = []
        self._owners: list[list[int | None]] = []

    def use(self, chart: Chart | None, by_kernel: bool = False) -> None:
        if chart != self.chart:
            self.chart, self.cursor = chart, None
            self._live = chart.live() if chart else []
            self.reset_axis(chart.length if chart else 1)
        blocks = enumerate(chart.blocks if chart else ())
        self.hues = [HUES[(each.kernel if by_kernel else n) % len(HUES)] for n, each in blocks]

    def row_count(self) -> int:
        return max(self.inner_size[1], _OTHER_ROWS + 1) if self.chart else 0

    def _rows_at(self, chart: Chart) -> dict[int, int]:
        """Map each address at which a block starts or ends to a row. A small block gets one too."""
        room = self.row_count() - _OTHER_ROWS
        edges = sorted({0, *(edge for each in chart.blocks for edge in (each.low, each.high))})
        least = 1 if len(edges) - 1 <= room else 0
        scale = (room - least * (len(edges) - 1)) / max(edges[-1], 1)
        return {edge: round(edge * scale) + least * n for n, edge in enumerate(edges)}

    def _fill(self, chart: Chart, rows_at: dict[int, int]) -> list[list[StyledRun]]:
        """Draw the blocks, and note which block owns each cell."""
        height, width = self.row_count() - _OTHER_ROWS, self.columns
        grid = [[(" ", "")] * width for _ in range(height)]
        self._owners = [[None] * width for _ in range(height)]
        last = [] if self.cursor is None else [self.cursor]
        for number in (*range(len(chart.blocks)), *last):
            block = chart.blocks[number]
            if block.end <= self.left or block.start >= self.left + self.span:
                continue
            left = max(self.column(block.start), 0)
            right = self.column(block.end)
            if block.end >= self.length:
                right += 1
            right = min(max(right, left + 1), width)
            top = max(min(rows_at[block.low], height - 1), 0)
            for y in range(top, min(max(rows_at[block.high], top + 1), height)):
                self._owners[y][left:right] = [number] * (right - left)
        # Blocks overlap, so a label is fitted to what is left in view of its block.
        named: set[int] = set()
        for y, owners in enumerate(self._owners):
            left = 0
            for owner, cells in groupby(owners[:width]):
                right = left + len(list(cells))
                if owner is not None:
                    name = "" if owner in named else chart.blocks[owner].name
                    named.add(owner)
                    grid[y][left:right] = self._block_cells(owner, name, right - left)
                left = right
        return grid

    def _block_cells(self, number: int, name: str, width: int) -> list[StyledRun]:
        is_strong, hue = number == self.cursor or number in self.lit, self.hues[number]
        style = f"strong on_{hue} half" if is_strong else f"{hue} on_{hue} pale"
        style = f"bold page on_{hue}" if number == self.cursor else style
        mark = "◆" if number == self.cursor else "▏"
        label = clipped(f"{mark}{name}", width) + " " if name else "▏"
        filler = " " if self.palette.colours or is_strong else "░"
        return cells_of(label.ljust(width, filler)[:width], style)

    def _most_between(self, start: float, end: float) -> int:
        first = bisect_right(self._live, start, key=lambda change: change[0])
        last = bisect_left(self._live, end, key=lambda change: change[0])
        return max((size for _, size in self._live[max(first - 1, 0) : last]), default=0)

    def rows(self, first: int, count: int) -> list[Styled]:
        if (chart := self.chart) is None:
            return []
        rows_at = self._rows_at(chart)
        when, peak = max(self._live, key=lambda x: x[1], default=(0, 0))
        labels = _address_labels(chart, rows_at)
        grid, levels = self._fill(chart, rows_at), self.levels(self._most_between, peak)
        note, at = f"▲ peak {byte_size(peak)}", self.column(when)
        if 0 <= at < len(levels):
            note = note if at + len(note) <= len(levels) else note[0]
            levels[at : at + len(note)] = cells_of(note, f"reverse {WARNING}")
        lines = [
            self.axis(f"↓byte →{chart.unit}"),
            *(labelled(labels.get(y, ("", "")), cells) for y, cells in enumerate(grid)),
            labelled((" in use", QUIET), levels),
        ]
        return lines[first : first + count]

    def clicked(self, x: int, row: int, times: int) -> None:
        owners = self._owners[row - 1] if 0 < row <= len(self._owners) else []
        if 0 <= x - LABEL_WIDTH < len(owners) and (number := owners[x - LABEL_WIDTH]) is not None:
            self._go(number, times > 1)

    def _go(self, number: int, activated: bool = False) -> None:
        if self.chart and self.chart.blocks:
            self.cursor = max(0, min(number, len(self.chart.blocks) - 1))
            self.moved(self.chart.blocks[self.cursor], activated)

    def move(self, direction: int) -> None:
        self._go(0 if self.cursor is None else self.cursor + direction)

    def commands(self) -> Iterable[Command]:
        yield two_way("down j", "up k", "{Next|Previous} value", self.move, "value")
        yield Command("enter", "See what makes it", lambda: self._go(self.cursor or 0, True))
        yield from super().commands()
