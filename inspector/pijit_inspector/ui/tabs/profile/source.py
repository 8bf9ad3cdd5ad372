"""The source around the profile's selected line, with each line's time and memory."""

from collections.abc import Callable

from pijit_inspector.queries.diagnostics import profile_report as report
from pijit_inspector.queries.model import profile
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.store.trace import Trace, source_lines
from pijit_inspector.ui.charts import time_bars
from pijit_inspector.ui.panes.explanations import marked_source
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import QUIET


class ProfiledSource(Listing):
    """Any file that the profile has seen, whether or not capture has."""

    def __init__(self, trace: Trace, moved: Callable[[SourceLine, bool], None]) -> None:
        super().__init__("source", lambda index, chosen: moved((self._file, index + 1), chosen))
        self._trace, self._file = trace, 0

    @property
    def place(self) -> SourceLine | None:
        return None if self.cursor is None else (self._file, self.cursor + 1)

    def draw(self, at: SourceLine | None) -> None:
        if at is None:
            self.show_nothing("Source", "No time was sampled in your code.")
            return
        trace, (file, line) = self._trace, at
        self._file, count = file, len(source_lines(trace, file))

        def row(index: int) -> ListRow:
            number = (f" {index + 1:>{len(str(count))}} ", QUIET)
            margin = plain(time_bars.margin(trace, file, index + 1), number)
            return ListRow(marked_source(trace, file, index + 1, None), margin=margin)

        tallies = profile.of_trace(trace).lines.get(at)
        self.show(
            f"Source · {trace.files[file].path}",
            count,
            row,
            line - 1,
            empty="Python had no text for this file when it was recorded.",
            note=report.breakdown(tallies.whole) if tallies else "no sample fell on this line",
        )
