"""Where the run's time went: over time, by line, by function and by call."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from pijit_inspector.queries.diagnostics import profile_report as report
from pijit_inspector.queries.diagnostics import summary
from pijit_inspector.queries.model import first_errors, profile
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breadcrumb import Crumb
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.ui.charts.flame import FlameGraph
from pijit_inspector.ui.charts.time_bars import RunTimeline
from pijit_inspector.ui.tabs.profile.lists import FunctionList, LineList
from pijit_inspector.ui.tabs.profile.source import ProfiledSource
from pijit_inspector.ui.view import WIDE, View, ViewHost
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane

if TYPE_CHECKING:
    from pijit_inspector.queries.diagnostics.causes import Answer

TALL = 30
"""From this many rows, the timeline has an axis and the flame graph is always shown."""


class ProfileView(View):
    TITLE = "Profile"

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.run, self.flame = Notes("run"), FlameGraph(self.trace, self._go_to)
        self.lines = LineList(self.trace, self._list_moved)
        self.functions = FunctionList(self.trace, self._list_moved)
        self.source = ProfiledSource(self.trace, self._source_moved)
        for pane in (self.run, self.lines, self.functions, self.flame):
            pane.data = partial(report.as_json, self.trace)
        self.active = self.lines
        self._lower: Pane = self.functions
        """The one of the other panes that a small screen has room for."""
        self._chosen_line: SourceLine | None = None

    @property
    def _line(self) -> SourceLine | None:
        return self._chosen_line or next((line for line, _ in profile.hot_lines(self.trace)), None)

    def arrange(self, width: int, height: int) -> Area:
        if profile.why_absent(self.trace):
            return self.run
        is_tall = height >= TALL
        run = (self.run, FixedSize(6 if is_tall else 4))
        rows = min(max(self.flame.row_count(), 2) + 2, height // 4)
        flame = (self.flame, FixedSize(rows)) if is_tall else None
        lower = self.functions if is_tall and self._lower is self.flame else self._lower
        if width < WIDE:
            return down(run, self.lines, lower, flame)
        beside = self.flame if lower is self.flame else self.source
        return down(run, across((down(self.lines, self.functions), 4), (beside, 3)), flame)

    def draw(self) -> None:
        if why := profile.why_absent(self.trace):
            self.run.data = None
            self.run.show("Profile", (), empty=why)
            return
        timeline = RunTimeline(self.trace, bool(self.host.palette.colours))
        title = f"The run · {report.headline(self.trace)}"
        self.run.show(title, [timeline], note=summary.incomplete(self.trace) or self._alarm())
        self.lines.draw()
        self.functions.draw()
        self.source.draw(self._line)
        self.flame.repaint()

    def _alarm(self) -> str:
        """Name the first NaN or overflow, since a trace opens here and not on its findings."""
        trace = self.trace
        for each in (x for x in first_errors.of_trace(trace) if not x.is_harmless):
            place = report.place(trace, (each.span.file, each.span.line))
            return f"{place}: {first_errors.message(trace, each)}"
        return ""

    def _show(self, pane: Pane) -> None:
        self._lower = self.active = pane
        self.host.redraw()

    def commands(self) -> Iterable[Command]:
        if profile.why_absent(self.trace):
            return
        if self.active is self.source:
            yield Command("enter", "See how the line was captured", self.source.choose, "capture")
        elif isinstance(pane := self.active, LineList | FunctionList):
            yield Command("enter", "Show it in the source", pane.choose, "source")
        yield Command("f", "Go to the flame graph", partial(self._show, self.flame), "flame")
        yield Command("v", "Go to the functions", partial(self._show, self.functions), "verdicts")

    def crumbs(self, crumbs: list[Crumb]) -> list[Crumb]:
        """Name the calls through which the selected line took the most time."""
        frames = profile.hottest_path(self.trace, self._line) if self._line else []
        return [Crumb(f"{self.trace.scopes[x].name}:{line}", self.name) for x, line in frames]

    def answers(self) -> "list[Answer]":
        from pijit_inspector.queries.diagnostics import why

        return why.of_line(self.trace, *self._line) if self._line else why.of_trace(self.trace)

    def _go_to(self, line: SourceLine) -> None:
        self._chosen_line = self.host.navigator.noted_line = line
        self.host.redraw()

    def _list_moved(self, line: SourceLine, is_chosen: bool) -> None:
        if is_chosen:
            self._lower = self.active = self.source
        self._go_to(line)

    def _source_moved(self, line: SourceLine, is_chosen: bool) -> None:
        def arrive(found: Selection | None) -> None:
            if found:
                self.host.jump(found, "capture")
            else:
                self.host.show_message("Capture has not been on this line.")

        self._go_to(line)
        if is_chosen and (near := self.selection):
            find = partial(selection.of_source_line, self.trace, near.at, *line)
            self.host.runner.start(find, arrive)
        elif is_chosen:
            arrive(None)
