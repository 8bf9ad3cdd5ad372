"""A pane that plots a variable over the run, with a cursor on one of its visits."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pijit_inspector.queries.arrays.history import History, Point
from pijit_inspector.queries.arrays.text import digits_between, number_text
from pijit_inspector.ui.charts import bands
from pijit_inspector.ui.charts.time_pane import TimePane, labelled
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import BAD, QUIET, WARNING

_LABEL_WIDTH = 9
_NOW = ("│", WARNING)


def _described(point: Point) -> Styled:
    visit, low, mean, high, nans = point
    if low == high or (math.isnan(low) and math.isnan(high)):
        values = repr(mean).removesuffix(".0")
    else:
        digits = digits_between(low, high) if math.isfinite(high - low) else 4
        values = "{} … {}, mean {}".format(*(number_text(x, digits) for x in (low, high, mean)))
    return plain(f"visit {visit:,}: ", (f"{nans:,} NaN, " if nans else "", BAD), (values, "text"))


class HistoryPlot(TimePane):
    """``chosen`` is given the point on which the user presses enter or clicks twice."""

    def __init__(self, name: str, chosen: Callable[[Point], object]) -> None:
        super().__init__(name)
        self._chosen, self._history, self._variable = chosen, History(), ""
        self._visit: int | None = None
        self._cursor_visit: float = 0
        self._is_log: bool | None = None
        """None leaves the choice to the values in view."""
        self.margin, self.empty = _LABEL_WIDTH, "No values to plot."
        self.data = self._data
        self.aside = ""
        """Words to follow the title."""

    def show(self, name: str, points: Sequence[Point], visit: int | None, last: int = 0) -> None:
        """Plot the points, and mark the present visit. Call it again when the list has grown.

        The axis reaches to the ``last`` visit at least. The zoom stays while the name does, and the
        cursor moves when the present visit does.
        """
        is_new = name != self._variable
        is_whole = is_new or self.span >= self.length
        self._history.update(points)
        self.length = max(self._history[-1].visit if points else 0, visit or 0, last) + 1
        self.set_window(*((0, math.inf) if is_whole else (self.left, self.span)))
        if is_new:
            self._is_log, self._cursor_visit = None, 0
        if visit is None:
            self.time = -1
        elif is_new or visit != self._visit:
            self._cursor_visit = visit
            self.seek(visit)
        self._variable, self._visit, self.title = name, visit, name
        self.repaint()

    @property
    def point(self) -> Point | None:
        """The point under the cursor."""
        history = self._history
        return history[history.nearest(self._cursor_visit)] if len(history) else None

    def _data(self) -> list[dict[str, Any]]:
        points = (self._history[n]._asdict() for n in range(len(self._history)))
        return [{k: v if math.isfinite(v) else str(v) for k, v in x.items()} for x in points]

    def row_count(self) -> int:
        return self.inner_size[1] if len(self._history) else 0

    def _in_view(self) -> tuple[int, int]:
        return self._history.before(self.left), self._history.before(self.left + self.span)

    def rows(self, first: int, count: int) -> list[Styled]:
        if (point := self.point) is None:
            self.note = ""
            return []
        height = max(self.inner_size[1] - 1, 1)
        scale = self._history.scale(*self._in_view(), self._is_log)
        labels = bands.labels(scale, height)
        self.margin = max(_LABEL_WIDTH, *(len(label) + 1 for label in labels))
        # An edge is a hair early, so that a visit on it is in the column that ``column`` gives.
        edges = [self.time_at(x - 1e-9) for x in range(self.columns + 1)]
        cells = bands.plot(self._history.columns(edges), scale, height)
        bands.join_points(cells)
        if 0 <= (x := self.column(self.time)) < self.columns:
            bands.mark_column(cells, x, _NOW)
        if 0 <= (x := self.column(point.visit)) < self.columns:
            bands.mark_value(cells, x, scale, point.mean)
        asides = "log scale" if scale.unit else "", self.aside
        self.title = plain(self._variable, *((f" · {x}", QUIET) for x in asides if x))
        self.note = _described(point)
        sides = (f"{label:>{self.margin - 1}}{'┤' if label else '│'}" for label in labels)
        lines = [
            labelled((s, QUIET), row, self.margin) for s, row in zip(sides, cells, strict=True)
        ]
        return [*lines, self.axis("visit")][first : first + count]

    def _go_to(self, number: int) -> None:
        self._cursor_visit = visit = self._history[
            max(0, min(number, len(self._history) - 1))
        ].visit
        if not self.left <= visit < self.left + self.span:
            self.set_window(visit - self.span / 2, self.span)
        self.repaint()

    def _move(self, direction: int, columns: float) -> None:
        """Move the cursor by some columns, and by one point at least."""
        history = self._history
        here = history.nearest(self._cursor_visit)
        there = history.nearest(
            history[here].visit + direction * columns * self.span / self.columns
        )
        self._go_to(there if there != here else here + direction)

    def _to_spoiled(self) -> None:
        """Go to the start of the next stretch with NaNs or infinities, or round to the first."""
        spoiled = set(self._history.spoiled().tolist())
        here = self._history.nearest(self._cursor_visit)
        if starts := sorted(number for number in spoiled if number - 1 not in spoiled):
            self._go_to(next((number for number in starts if number > here), starts[0]))

    def _toggle_log(self) -> None:
        self._is_log = not self._history.scale(*self._in_view(), self._is_log).unit
        self.repaint()

    def _choose(self) -> None:
        if point := self.point:
            self._chosen(point)

    def zoom(self, direction: int, about: float | None = None) -> None:
        point = self.point
        super().zoom(direction, point.visit if about is None and point else about)

    def clicked(self, x: int, row: int, times: int) -> None:
        """Move to the column's first NaN or infinity, or else to the nearest point."""
        if x < self.margin:
            return
        history, column = self._history, x - self.margin
        first, end = (history.before(self.time_at(column + n - 1e-9)) for n in (0, 1))
        spoiled = [number for number in history.spoiled().tolist() if first <= number < end]
        self._go_to(spoiled[0] if spoiled else history.nearest(self.time_at(column + 0.5)))
        if times > 1:
            self._choose()

    def commands(self) -> Iterable[Command]:
        if not len(self._history):
            return
        yield Command("enter", "Go to this visit", self._choose, "go")
        yield two_way("right", "left", "A column {right|left}", lambda way: self._move(way, 1))
        yield two_way(".", ",", "{Next|Previous} point", lambda way: self._move(way, 0), "point")
        yield two_way(
            "pagedown shift+right",
            "pageup shift+left",
            "A quarter of the plot {right|left}",
            lambda way: self._move(way, self.columns / 4),
        )
        last = len(self._history)
        yield two_way("end", "home", "The {last|first} point", lambda way: self._go_to(way * last))
        yield two_way("+ =", "- _", "Zoom {in|out}", self.zoom, "zoom")
        yield Command("f", "Fit the whole run", self.fit, "fit")
        yield Command("l", "Switch between a linear and a log scale", self._toggle_log, "log")
        if self._history.spoiled().size:
            yield Command("!", "Where NaNs or infinities next begin", self._to_spoiled, "NaN")
