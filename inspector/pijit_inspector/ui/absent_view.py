"""Stands in for a view whose data another tool's files do not hold, and says so."""

from collections.abc import Iterator

from pijit_inspector.queries.diagnostics import foreign
from pijit_inspector.queries.model import capture
from pijit_inspector.queries.store.trace import stops
from pijit_inspector.ui.panes import explanations
from pijit_inspector.ui.panes.source import SourcePane
from pijit_inspector.ui.view import View, ViewHost
from pijit_inspector.ui.widgets.board import Area, down
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import QUIET


class AbsentView(View):
    """Says why a view is empty. In place of Capture, it also shows the lines that are named."""

    def __init__(self, host: ViewHost, title: str, why: str) -> None:
        self.TITLE = title
        super().__init__(host)
        self.why, self.notes, self.source = why, Notes("absent"), SourcePane(self, "ir")
        is_named = any(file.path for file in self.trace.files.values())
        self.active = self.source if self.name == "capture" and is_named else self.notes
        self._has_source = self.active is self.source

    def arrange(self, width: int, height: int) -> Area:
        return down((self.source, 3), (self.notes, 2)) if self._has_source else self.notes

    def _of_line(self) -> Iterator[Styled]:
        """Describe the selected line: its graph breaks, or else what became of it."""
        if (chosen := self.selection) is None:
            return
        span = capture.span_at(self.trace, chosen.at)
        met = {
            x.message: x
            for x in stops(self.trace.compiles[chosen.compile])
            if x.stack[-1][1] == span
        }
        for stop in met.values():
            yield from explanations.break_lines(self.trace, stop, with_source=False)
        if not met:
            yield from map(plain, foreign.fate_lines(self.trace, chosen))

    def draw(self) -> None:
        if self._has_source:
            self.source.draw()
            self.notes.show("This line", [*self._of_line(), plain((self.why, QUIET))])
        else:
            self.notes.show(self.TITLE, (), empty=self.why)
