"""Plots an expression at every visit of a line, as the run is replayed in the background."""

import time
from functools import partial

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.arrays.history import Point
from pijit_inspector.queries.run import history
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.charts.history_plot import HistoryPlot
from pijit_inspector.ui.tabs.run.movement import Mover
from pijit_inspector.ui.widgets.latest import LatestJob

REDRAW_SECONDS = 0.2


class RunPlot(HistoryPlot):
    """It stays on its line while the user moves, and choosing a point goes to that visit."""

    def __init__(self, mover: Mover) -> None:
        super().__init__("history", lambda point: mover.to_visit(Visit(*self._line, point.visit)))
        self._state = mover.state
        self._collecting = LatestJob(mover.host.in_background)
        self._ticking = LatestJob(mover.host.in_background)
        self._line, self._text, self._points = (0, 0), "", list[Point]()
        self.is_busy = False

    def start(self, expression: Expression) -> None:
        """Plot an expression on the selected frame's line, or raise ``QueryError``."""
        timeline, line = self._state.timeline, self._state.scene.frame[1:]
        if line not in timeline.program.index:
            raise QueryError(f"the visits of {timeline.place(*line)} were not counted")
        if (line, expression.text) == (self._line, self._text):
            return
        points = list[Point]()
        self._line, self._text, self._points, self.is_busy = line, expression.text, points, True
        self.empty, self.note = "Replaying the run…", ""

        def collect() -> str:
            try:
                history.collect(timeline, *line, expression, points)
            except QueryError as error:
                return f"{error}."
            return ""

        def finish(problem: str) -> None:
            self.empty, self.is_busy = problem, False
            self.draw()
            self._state.host.redraw()

        self._collecting.start(collect, finish)
        self._tick()

    def _tick(self, _: None = None) -> None:
        if self.is_busy:
            self._redraw()
            self._ticking.start(partial(time.sleep, REDRAW_SECONDS), self._tick)

    def _redraw(self) -> None:
        """Draw it, and with its first points the bottom line, which then has its keys."""
        was_empty = self.point is None
        self.draw()
        if was_empty and self.point is not None:
            self._state.host.redraw()

    def stop(self) -> None:
        """Stop a plot that is not whole yet, and forget it."""
        if self.is_busy:
            self._collecting.cancel()
            self._text, self.is_busy = "", False

    def draw(self) -> None:
        timeline, visit = self._state.timeline, self._state.scene.visit
        index, total = timeline.program.index.get(self._line), timeline.visits_of(*self._line)
        now = 0 if index is None else self._state.cursor.machine.counts[index]
        if (visit.file, visit.line) == self._line:
            now = visit.number
        name = f"{self._text} before line {self._line[1]}"
        self.show(name, self._points, max(now, 1), total)
        done = self._points[-1].visit if self._points else 0
        self.aside = f"replaying, {done * 100 // max(total, 1)}%" if self.is_busy else ""
        self.repaint()
