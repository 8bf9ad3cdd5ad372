"""A flame graph of the user's calls, with callers above and each function's own lines below it."""

from collections.abc import Callable, Iterable

from pijit_inspector.queries.diagnostics import profile_report as report
from pijit_inspector.queries.model import profile
from pijit_inspector.queries.model.profile import CallNode, FlameBox
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import duration
from pijit_inspector.ui.charts.time_bars import COLOURS
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, plain

LEAST_COLUMNS = 40
"""A key may come before the pane has a size."""


class FlameGraph(Pane):
    """A box's width is its share of the time. ``moved`` hears of the line of the selected box."""

    def __init__(self, trace: Trace, moved: Callable[[SourceLine], None]) -> None:
        super().__init__("flame")
        self._trace, self._moved, self.title = trace, moved, "Flame graph"
        self.empty = "No time was sampled in your code."
        self._root: tuple[profile.CallKey, ...] = ()
        self._selected: tuple[profile.CallKey, ...] = ()
        """Each is the path to a node, which stays valid while the trace grows."""

    def _node(self, path: Iterable[profile.CallKey]) -> CallNode:
        node = profile.of_trace(self._trace).tree
        for key in path:
            node = node.callees[key]
        return node

    def _boxes(self) -> list[FlameBox]:
        narrowest = 1 / max(self.inner_size[0], LEAST_COLUMNS)
        boxes = profile.flame(self._node(self._root), self._root, narrowest)
        if self._root:
            return boxes
        return [box._replace(depth=box.depth - 1) for box in boxes[1:]]  # The run needs no box.

    def _current(self, boxes: list[FlameBox]) -> FlameBox:
        return next((box for box in boxes if box.path == self._selected), boxes[0])

    def _line(self, box: FlameBox) -> SourceLine:
        scope, line = box.path[-1]
        span = self._trace.scopes[scope].span
        return span.file, span.line if line is None else line

    def _label(self, box: FlameBox) -> str:
        scope, line = box.path[-1]
        if line is None:
            return self._trace.scopes[scope].name
        return f"{line}: {report.text_of(self._trace, self._line(box))}"

    def _columns(self, box: FlameBox) -> range:
        width = self.inner_size[0]
        return range(round(box.start * width), round((box.start + box.width) * width))

    def row_count(self) -> int:
        return max((box.depth + 1 for box in self._boxes()), default=0)

    def picture(self, width: int, height: int) -> list[Styled]:
        if boxes := self._boxes():
            box = self._current(boxes)
            share = report.percent(profile.of_trace(self._trace).share(box.spent.seconds))
            self.note = f"{duration(box.spent.seconds)}, {share} of the run · {self._label(box)}"
        return super().picture(width, height)

    def rows(self, first: int, count: int) -> list[Styled]:
        boxes, drawn = self._boxes(), [Styled()] * count
        current = self._current(boxes) if boxes and self.is_active else None
        for box in boxes:
            if 0 <= (row := box.depth - first) < count and (columns := self._columns(box)):
                shade = "half" if box.path[-1][1] is None else "pale"
                colour = COLOURS[box.spent.chief_activity]
                style = f"bold page on_{colour}" if box is current else f"{shade} on_{colour}"
                mark = "◆" if box is current else "▏"
                label = plain(mark, self._label(box)).crop(0, len(columns)).fit(len(columns))
                drawn[row] = plain(drawn[row].fit(columns.start), label.under(style))
        return drawn

    def _select(self, box: FlameBox | None) -> None:
        if box is not None:
            self._selected = box.path
            self.top = min(max(self.top, box.depth + 1 - self.inner_size[1]), box.depth)
            self._moved(self._line(box))
            self.repaint()

    def _move_down(self, direction: int) -> None:
        if not (boxes := self._boxes()):
            return
        path = self._current(boxes).path
        if direction > 0:
            self._select(next((box for box in boxes if box.path[:-1] == path), None))
            return
        if path == self._root:
            self._root = path[:-1]
        self._select(next((box for box in self._boxes() if box.path == path[:-1]), None))

    def _move_across(self, direction: int) -> None:
        if boxes := self._boxes():
            current = self._current(boxes)
            row = [box for box in boxes if box.depth == current.depth]
            self._select(row[(row.index(current) + direction) % len(row)])

    def _zoom(self) -> None:
        if boxes := self._boxes():
            self._selected = self._current(boxes).path
            self._root, self.top = () if self._root == self._selected else self._selected, 0
            self.repaint()

    def clicked(self, x: int, row: int, times: int) -> None:
        hit = (box for box in self._boxes() if box.depth == row and x in self._columns(box))
        self._select(next(hit, None))
        if times > 1:
            self._zoom()

    def commands(self) -> Iterable[Command]:
        yield two_way("down j", "up k", "To a {callee|caller}", self._move_down, "call")
        yield two_way("right", "left", "To the {next|previous} box", self._move_across, "box")
        yield Command("enter", "Zoom to the box, or out again", self._zoom, "zoom")
