"""The source around the selection. Moving its cursor selects a line."""

from collections.abc import Iterable
from functools import partial

from pijit.trace.events import Span
from pijit_inspector.queries.model import capture
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import source_lines
from pijit_inspector.ui.charts import time_bars
from pijit_inspector.ui.panes.explanations import marked_source
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.listing import BREAKPOINT, Listing, ListRow
from pijit_inspector.ui.widgets.text import StyledRun, plain
from pijit_inspector.ui.widgets.theme import QUIET, WARNING

BREAKS_GRAPH, CONTINUES_HERE = ("◇", f"bold {WARNING}"), ("▷", "bold blue")


class SourcePane(Listing):
    """The file that the selection is in. Enter on a line goes to the view ``leads_to``."""

    def __init__(self, view: View, leads_to: str = "capture") -> None:
        super().__init__("source", self._moved)
        self.view, self._leads_to, self._file = view, leads_to, 0
        self.tints: dict[tuple[int, int], str] = {}
        """A hue for some lines, by their file and number."""
        self.gutter_clicked = lambda row: view.host.toggle_breakpoint(self._breakpoint(row))

    @property
    def place(self) -> tuple[int, int] | None:
        """The file and the line that the cursor is on."""
        return None if self.cursor is None else (self._file, self.cursor + 1)

    def _span_columns(self, span: Span, margin: int) -> tuple[int, int]:
        """Return the columns of a span's first line, for scrolling it into view."""
        lines = source_lines(self.view.trace, span.file)
        if span.column is None or not 0 < span.line <= len(lines):
            return 0, 0
        line = lines[span.line - 1]
        end = span.end_column if span.end_line == span.line else None
        return len(line[: span.column].expandtabs(4)), len(line[:end].expandtabs(4)) + margin

    def _marks(self, chosen: Selection, cursor: int) -> dict[int, StyledRun]:
        """Return the gutter's marks by line: the break, where stepping continues, breakpoints."""
        trace, stand = self.view.trace, self.view.host.navigator.stand
        stop, marks = trace.compiles[chosen.compile].stop, {}
        standing = capture.span_at(trace, stand.at) if stand else None
        if stop and stop.counted and stop.stack[-1][1].file == self._file:
            marks[stop.stack[-1][1].line] = BREAKS_GRAPH
        if standing and standing.file == self._file and standing.line != cursor:
            marks[standing.line] = CONTINUES_HERE
        path = trace.files[self._file].path
        lines = (each.number for each in self.view.breakpoints if each.is_on(path, each.number))
        return marks | dict.fromkeys(lines, BREAKPOINT)

    def draw(self) -> None:
        trace, chosen = self.view.trace, self.view.selection
        if chosen is None:
            self.show_nothing("Source", self.view.why_no_graph())
            return
        compile = trace.compiles[chosen.compile]
        span = capture.span_at(trace, chosen.at) or trace.codes[compile.code].span
        is_own = (
            self.view.moving_pane is self and self.cursor is not None and span.file == self._file
        )
        line = (self.cursor or 0) + 1 if is_own else span.line
        self._file, count = span.file, len(source_lines(trace, span.file))
        reached, digits = locations_of(trace, compile.id).lines, len(str(count))
        lit, marks = selection.lines_of(trace, chosen), self._marks(chosen, line)

        def row(index: int) -> ListRow:
            number = (f"{index + 1:>{digits}} ", "" if (span.file, index + 1) in reached else QUIET)
            text = marked_source(trace, span.file, index + 1, span)
            if (
                not trace.has_whole_text(span.file)
                and not text.text
                and (span.file, index + 1) in reached
            ):
                text = plain(("(named in the dump, but not quoted)", QUIET))
            margin = plain(time_bars.margin(trace, span.file, index + 1), number)
            here = span.file, index + 1
            return ListRow(
                text, here in lit, marks.get(index + 1), margin, self.tints.get(here, "")
            )

        if not trace.files[span.file].path:
            self.show_nothing("Source", "The dump names no source line for this.")
            return
        note = ""
        if not trace.has_whole_text(span.file):
            note = "only what the dump quotes"
        elif line != span.line:
            has_steps = trace.holds(Part.BYTECODE)
            note = "capture has not been on this line" if has_steps else "no op has this line"
        self.show(
            f"Source · {trace.files[span.file].path}",
            count,
            row,
            line - 1,
            empty="Python had no text for this file when it was recorded.",
            note=note,
            columns=self._span_columns(span, row(0).margin.width) if line == span.line else (0, 0),
        )

    def _moved(self, index: int, activated: bool) -> None:
        if current := self.view.selection:
            self.view.host.runner.start(
                partial(
                    selection.of_source_line, self.view.trace, current.at, self._file, index + 1
                ),
                partial(self.view.follow, self, view=self._leads_to if activated else None),
            )

    def _breakpoint(self, row: int) -> Breakpoint:
        return Breakpoint("line", self.view.trace.files[self._file].path, row + 1)

    def commands(self) -> Iterable[Command]:
        yield from super().commands()
        if self.cursor is not None:
            host, here = self.view.host, self._breakpoint(self.cursor)
            yield Command(
                "b", "Breakpoint on this line", lambda: host.toggle_breakpoint(here), "breakpoint"
            )
            yield two_way(
                "u", "U", "Run to this line", lambda way: host.run_to(here, way), "to cursor"
            )
