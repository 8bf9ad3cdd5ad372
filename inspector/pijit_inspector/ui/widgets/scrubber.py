"""One line that spans a run, with the present moment and what happened when."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from textual import events

from pijit_inspector.ui.widgets.canvas import Canvas
from pijit_inspector.ui.widgets.text import Styled, StyledRun, of_cells, plain
from pijit_inspector.ui.widgets.theme import BAD, QUIET, WARNING

MarkKind = Literal["nan", "exception", "warning", "exit", "output"]
MARKS: dict[MarkKind, StyledRun] = {
    "nan": ("!", f"bold {BAD}"),
    "exception": ("×", f"bold {BAD}"),
    "warning": ("▲", WARNING),
    "exit": ("◇", "magenta"),
    "output": ("○", "cyan"),
}
"""Of the kinds that share a cell, the first here is drawn."""
POSITION, PAST, FUTURE, GAP = ("●", "bold strong"), ("━", "blue"), ("━", "faint"), ("┄", QUIET)


class Mark(NamedTuple):
    time: int
    kind: MarkKind


class Scrubber(Canvas):
    """``chosen`` is given the time that is clicked or dragged to. It must then call ``show``."""

    def __init__(self, name: str, chosen: Callable[[int], object]) -> None:
        super().__init__(name)
        self._chosen = chosen
        self._label, self._label_width = Styled(), 0
        self.time = self.end = 0
        self._marks: dict[MarkKind, list[int]] = {}
        self._gaps: list[tuple[int, int]] = []
        self._dragged_column: int | None = None

    def set_run(
        self, end: int, marks: Iterable[Mark] = (), gaps: Iterable[tuple[int, int]] = ()
    ) -> None:
        """Span the times from 0 to ``end``. A gap runs from its first time up to its second."""
        self.end, self._gaps = max(end, 0), list(gaps)
        self._marks = {kind: [] for kind in MARKS}
        for time, kind in sorted(marks):
            self._marks[kind].append(time)
        self.repaint()

    def show(self, label: str | Styled, time: int) -> None:
        self._label, self.time = plain(label), time
        if self._dragged_column is None:  # The track must not move under the mouse.
            self._label_width = max(self._label_width, self._label.width)
        self.repaint()

    def _track(self, width: int) -> range:
        """Return the columns of the track. The label takes at most three fifths of the line."""
        left = min(self._label_width + 2 if self._label_width else 1, width * 3 // 5)
        return range(left, max(width - 1, left + 1))

    def _cell(self, time: int, cells: int) -> int:
        time = max(0, min(time, self.end))
        return (2 * time * (cells - 1) + self.end) // (2 * self.end) if self.end else 0

    def _first_time(self, cell: int, cells: int) -> int:
        """Return the first time that is drawn in this cell or a later one."""
        if cell == 0 or cell >= cells or not self.end:
            return self.end + 1 if cell else 0
        return -(-(2 * cell - 1) * self.end // (2 * (cells - 1)))

    def _mark(self, cell: int, cells: int) -> Mark | None:
        start, stop = self._first_time(cell, cells), self._first_time(cell + 1, cells)
        for kind, times in self._marks.items():
            at = bisect_left(times, start)
            if at < len(times) and times[at] < stop:
                return Mark(times[at], kind)
        return None

    def picture(self, width: int, height: int) -> list[Styled]:
        track = self._track(width)
        count = len(track)
        here = self._cell(self.time, count)
        cells = [PAST] * here + [FUTURE] * (count - here)
        for start, stop in self._gaps:
            if start < stop and start <= self.end:
                first, last = self._cell(start, count), self._cell(stop - 1, count)
                cells[first : last + 1] = [GAP] * (last + 1 - first)
        cells[here] = POSITION
        for cell in range(count):
            if mark := self._mark(cell, count):
                glyph, style = MARKS[mark.kind]
                cells[cell] = glyph, f"{style} reverse" if cell == here else style
        label = plain(" ", self._label).fit(max(track.start - 1, 0))
        return [plain(label, " ", of_cells(cells), " ").crop(0, width).fit(width)] * height

    def time_at(self, x: int) -> int:
        """Give the time of the mark that is drawn in a column, or else the column's own."""
        track = self._track(self.outer_size.width)
        cell, last = max(0, min(x - track.start, len(track) - 1)), max(len(track) - 1, 1)
        mark = self._mark(cell, len(track))
        return mark.time if mark else (2 * cell * self.end + last) // (2 * last)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.y:  # A release was missed, so the mouse is still captured.
            self.on_mouse_up()
        elif event.x >= self._track(self.outer_size.width).start - 1:
            self._dragged_column = event.x
            self.capture_mouse()
            self._chosen(self.time_at(event.x))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragged_column is None:
            return
        if not event.button:  # It was released outside the terminal.
            self.on_mouse_up()
            return
        before, self._dragged_column = self.time_at(self._dragged_column), event.x
        if (time := self.time_at(event.x)) != before:
            self._chosen(time)

    def on_mouse_up(self) -> None:
        self._dragged_column = None
        self.release_mouse()
        self.show(self._label, self.time)
