"""The profile's two lists: its lines, and its functions with their verdicts."""

from collections.abc import Callable

from pijit.trace.events import Span
from pijit_inspector.queries.diagnostics import profile_report as report
from pijit_inspector.queries.diagnostics import verdicts
from pijit_inspector.queries.diagnostics.verdicts import FunctionProfile
from pijit_inspector.queries.model import profile
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import clipped
from pijit_inspector.ui.charts import time_bars
from pijit_inspector.ui.panes.explanations import marked_source
from pijit_inspector.ui.widgets.listing import GUTTER, Listing, ListRow
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import GOOD, QUIET, WARNING

BAR_WIDTH, LONGEST_PLACE, LONGEST_NAME = 5, 20, 24
Moved = Callable[[SourceLine, bool], None]
"""Hears of the line that the cursor has gone to, and whether enter chose it."""


class LineList(Listing):
    """The lines by their own time. One in the hottest line's file is named by its number alone."""

    def __init__(self, trace: Trace, moved: Moved) -> None:
        super().__init__("lines", lambda n, chosen: moved(profile.hot_lines(trace)[n][0], chosen))
        self._trace = trace

    def draw(self) -> None:
        trace = self._trace
        found, lines = profile.of_trace(trace), profile.hot_lines(trace)
        home = lines[0][0][0] if lines else None
        places = [
            str(line[1]) if line[0] == home else clipped(report.place(trace, line), LONGEST_PLACE)
            for line, _ in lines
        ]

        counts = [(x := report.visits_text(trace, line)) and f"{x}×" for line, _ in lines]
        room = max((len(each) + 1 for each in counts if each), default=0)

        def row(index: int) -> ListRow:
            line, spent = lines[index]
            text = marked_source(trace, *line, Span(0, 0, 0))
            margin = plain(
                (f"{report.percent(found.share(spent.seconds)):>4} ", "bold"),
                time_bars.time_bar(spent, time_bars.longest_line(trace), BAR_WIDTH),
                f"{report.amount(spent):>8}",
                counts[index].rjust(room),
                (f"{report.allocated(spent):>9} ", QUIET),
                (f"{clipped(report.kind(spent), 9):<9} ", time_bars.COLOURS[spent.chief_activity]),
                (f"{places[index]:>3} ", QUIET),
            )
            return ListRow(text.part(len(text.text) - len(text.text.lstrip())), margin=margin)

        cursor = min(self.cursor or 0, len(lines) - 1)
        name = "" if home is None else f" of {report.file_name(trace, home)}"
        self.show(
            f"Lines{name} · own time{' · visits' if room else ''} · arrays allocated",
            len(lines),
            row,
            cursor,
            empty="No time was sampled in your code.",
            note=report.breakdown(lines[cursor][1]) if lines else "",
        )


def _short_name(row: FunctionProfile) -> str:
    """Cut a name from its start, since a method's or a loop's ends with what tells it apart."""
    return clipped(row.name[::-1], LONGEST_NAME)[::-1]


def _verdict(row: FunctionProfile) -> Styled:
    if row.gain:
        return plain((row.verdict, WARNING if row.lost_seconds > 0 else GOOD))
    return plain((row.verdict, "" if row.jitted or row.decisions else QUIET))


class FunctionList(Listing):
    """The functions by their time with what they call. The selected one's verdict is unfolded."""

    def __init__(self, trace: Trace, moved: Moved) -> None:
        super().__init__("functions", self._moved)
        self._trace, self._tell = trace, moved
        rows = verdicts.of_trace(trace)
        self._selected = next((n for n, row in enumerate(rows) if row.gain), 0)
        self._unfolded: list[Styled] = []

    @property
    def selected(self) -> FunctionProfile | None:
        rows = verdicts.of_trace(self._trace)
        return rows[min(self._selected, len(rows) - 1)] if rows else None

    def _moved(self, index: int, chosen: bool) -> None:
        if index > self._selected:  # The rows of the unfolded verdict are passed over.
            index = max(index - len(self._unfolded), self._selected + 1)
        self._selected = min(index, len(verdicts.of_trace(self._trace)) - 1)
        if row := self.selected:
            self._tell((row.span.file, row.span.line), chosen)

    def picture(self, width: int, height: int) -> list[Styled]:
        if row := self.selected:
            room = self.inner_size[0] - GUTTER - 1
            self._unfolded = list(plain(" " * 5, _verdict(row)).wrap(room))
            self.count = len(verdicts.of_trace(self._trace)) + len(self._unfolded)
            if self._follows_cursor:
                end = self._selected + 1 + len(self._unfolded)
                self.top = min(max(self.top, end - self.inner_size[1]), self._selected)
                self._follows_cursor = False
        return super().picture(width, height)

    def draw(self) -> None:
        found, rows = profile.of_trace(self._trace), verdicts.of_trace(self._trace)
        width = min(max((len(each.name) for each in rows), default=0), LONGEST_NAME)

        def row(index: int) -> ListRow:
            if 0 < (below := index - self._selected) <= len(self._unfolded):
                return ListRow(self._unfolded[below - 1])
            own = rows[index - len(self._unfolded) if below > 0 else index]
            margin = plain(
                (f"{report.percent(found.share(own.whole.seconds)):>4} ", "bold"),
                time_bars.time_bar(own.whole, found.total.seconds, BAR_WIDTH),
                f"{report.amount(own.whole).lstrip('~'):>8} ",
                (f"{_short_name(own):<{width}} ", "bold"),
            )
            return ListRow(_verdict(own) if below else plain(report.counts(own)), margin=margin)

        count = len(rows) + len(self._unfolded)
        title = "Functions · time with what they call · verdict"
        self.show(title, count, row, self._selected, empty="No function of yours was seen to run.")
