"""A pane with time running from left to right, which zooms and pans."""

import math
from collections.abc import Callable, Iterable

from pijit_inspector.queries.store.wording import round_step
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, StyledRun, cells_of, of_cells, plain
from pijit_inspector.ui.widgets.theme import QUIET

LABEL_WIDTH = 13
LEVELS = " ▁▂▃▄▅▆▇█"
PLAYHEAD = "bold strong"
_COLUMNS_PER_TICK = 12


def labelled(label: StyledRun, cells: Iterable[StyledRun], width: int = LABEL_WIDTH) -> Styled:
    return plain(plain(label).fit(width), of_cells(cells))


class TimePane(Pane):
    """Shows ``span`` of its ``length`` from ``left``. The playhead is at ``time``."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.length, self.margin = 1, LABEL_WIDTH
        self.left, self.span, self.time = 0.0, 1.0, 0.0
        self.linked_pane: TimePane | None = None
        """Another pane that zooms and pans with this one."""
        self.format_tick: Callable[[int], str] = "{:,}".format

    @property
    def columns(self) -> int:
        return max(self.inner_size[0] - self.margin, 1)

    def column(self, time: float) -> int:
        column = math.floor((time - self.left) / self.span * self.columns)
        return column - 1 if time == self.left + self.span else column

    def time_at(self, column: float) -> float:
        return self.left + column * self.span / self.columns

    def set_window(self, left: float, span: float) -> None:
        self.span = min(max(span, self.columns / 4), self.length)
        self.left = max(0, min(left, self.length - self.span))

    def _moved_window(self) -> None:
        self.repaint()
        if self.linked_pane:
            self.linked_pane.left, self.linked_pane.span = self.left, self.span
            self.linked_pane.repaint()

    def reset_axis(self, length: int) -> None:
        self.length = max(length, 1)
        self.set_window(0, math.inf)

    def seek(self, time: float) -> None:
        self.time = time
        if not self.left <= time < self.left + self.span:
            self.set_window(time - self.span / 4, self.span)

    def zoom(self, direction: int, about: float | None = None) -> None:
        """Zoom in or out, keeping the time ``about``, or else the playhead, in its place."""
        anchor = self.time if about is None else about
        share = (anchor - self.left) / self.span
        if not 0 <= share <= 1:
            anchor, share = self.left + self.span / 2, 0.5
        self.set_window(self.left, self.span / 2**direction)
        self.set_window(anchor - share * self.span, self.span)
        self._moved_window()

    def fit(self) -> None:
        self.set_window(0, math.inf)
        self._moved_window()

    def frame(self, start: float, end: float) -> None:
        self.set_window(start - (end - start) / 2, (end - start) * 2)
        self._moved_window()

    def scroll_sideways(self, direction: int) -> None:
        self.set_window(self.left + direction * self.span / 4, self.span)
        self._moved_window()

    def wheel(self, direction: int, x: int) -> None:
        if x < self.margin:
            super().wheel(direction, x)
        else:
            self.zoom(-direction, self.time_at(x - self.margin))

    def dragged(self, columns: int, rows: int) -> None:
        self.set_window(self.time_at(-columns), self.span)
        self._moved_window()

    def axis(self, unit: str) -> Styled:
        cells = [(" ", QUIET)] * self.columns
        step = round_step(self.span / self.columns * _COLUMNS_PER_TICK)
        for tick in range(math.ceil(self.left / step) * step, int(self.left + self.span), step):
            label, column = f"╷{self.format_tick(tick)}", self.column(tick)
            if column >= 0 and column + len(label) <= len(cells):
                cells[column : column + len(label)] = cells_of(label, QUIET)
        if self.left > 0:
            cells[0] = ("«", PLAYHEAD)
        if self.length - self.left - self.span >= 1:
            cells[-1] = ("»", PLAYHEAD)
        if 0 <= (playhead := self.column(self.time)) < len(cells):
            cells[playhead] = ("▼", PLAYHEAD)
        return labelled((f" {unit}", QUIET), cells, self.margin)

    def levels(self, most_between: Callable[[float, float], int], peak: int) -> list[StyledRun]:
        """Draw a row of bars, each as high as the most that its column's time holds."""
        amounts = (most_between(*map(self.time_at, (n, n + 1))) for n in range(self.columns))
        shares = (min(max(amount, 0) / max(peak, 1), 1) for amount in amounts)
        return [(LEVELS[math.ceil(share * (len(LEVELS) - 1))], QUIET) for share in shares]

    def commands(self) -> Iterable[Command]:
        yield two_way("+ =", "- _", "Zoom {in|out}", self.zoom, "zoom")
        yield two_way("right", "left", "Pan {right|left}", self.scroll_sideways, "pan")
        yield Command("f", "Fit the whole time", self.fit, "fit")
