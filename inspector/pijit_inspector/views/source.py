"""The source around the selection. Moving its cursor selects a line."""

from pijit.trace.events import Span
from pijit_inspector.queries import capture, selection
from pijit_inspector.queries.capture import Moment
from pijit_inspector.queries.trace import source_lines
from pijit_inspector.views.base import View
from pijit_inspector.views.explanations import marked_source
from pijit_inspector.widgets.listing import Listing, Row
from pijit_inspector.widgets.paint import QUIET, WARNING, plain


class SourcePane(Listing):
    def __init__(self, view: View) -> None:
        super().__init__("source")
        self.view = view
        self._file = 0

    def _columns(self, span: Span, margin: int) -> tuple[int, int]:
        lines = source_lines(self.view.trace, span.file)
        if span.column is None or not 0 < span.line <= len(lines):
            return 0, 0
        line = lines[span.line - 1]
        end = span.end_column if span.end_line == span.line else None
        return len(line[: span.column].expandtabs(4)), len(line[:end].expandtabs(4)) + margin

    def draw(self) -> None:
        trace, chosen = self.view.trace, self.view.selection
        if chosen is None:
            self.show("Source", 0, self.row, empty=self.view.why_no_graph())
            return
        compile = trace.compiles[chosen.compile]
        span = capture.span_at(trace, chosen.at) or trace.codes[compile.code].span
        self._file, count = span.file, len(source_lines(trace, span.file))
        reached, digits = capture.steps_by_line(trace, compile.id), len(str(count))
        spans = (capture.span_at(trace, Moment(compile.id, step)) for step in chosen.steps)
        lit = {each.line for each in spans if each and each.file == span.file}
        stop = compile.stop.stack[-1][1] if compile.stop and compile.stop.counted else None

        def row(index: int) -> Row:
            line = index + 1
            number = (f"{line:>{digits}} ", "" if (span.file, line) in reached else QUIET)
            breaks = stop is not None and (stop.file, stop.line) == (span.file, line)
            text = marked_source(trace, span.file, line, span)
            return Row(text, line in lit, plain(("●", WARNING)) if breaks else None, plain(number))

        self.show(
            f"Source · {trace.files[span.file].path}",
            count,
            row,
            span.line - 1,
            empty="Python had no text for this file when it was recorded.",
            columns=self._columns(span, digits + 1),
        )

    def on_listing_moved(self, event: Listing.Moved) -> None:
        if (near := self.view.selection) and event.index == self.cursor:
            found = selection.of_source_line(self.view.trace, near.at, self._file, event.index + 1)
            self.view.select(found, "ir" if event.chosen else None)
