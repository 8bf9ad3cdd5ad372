"""Draws where a run's time went: as a bar beside a line, and as the whole run from start to end."""

from collections.abc import Iterator
from itertools import accumulate

from pijit.trace.events import ACTIVITIES
from pijit_inspector.queries.diagnostics import profile_report as report
from pijit_inspector.queries.model import profile
from pijit_inspector.queries.model.profile import Spent
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import bar, duration
from pijit_inspector.ui.widgets.text import Styled, StyledRun, joined, of_cells, plain, spread
from pijit_inspector.ui.widgets.theme import QUIET

COLOURS = dict(zip(ACTIVITIES, ("blue", "magenta", "green", "cyan", "yellow", QUIET), strict=True))
MARGIN_BAR = 4


def _activity_at(shares: dict[str, float], point: float) -> str:
    """Return the activity that lies at a point from 0 to 1, when they are laid end to end."""
    names = [name for name in ACTIVITIES if shares.get(name)]
    ends = accumulate(shares[name] for name in names)
    return next((name for name, end in zip(names, ends, strict=True) if point < end), names[-1])


def time_bar(spent: Spent, longest: float, width: int) -> Styled:
    """Draw some time against the longest, in the colours of its activities."""
    if not spent.seconds:
        return plain(" " * width)
    glyphs = bar(spent.seconds / longest, width).rstrip() or "▏"
    shares = {name: spent.of(name) / spent.seconds for name in ACTIVITIES}
    points = ((place + 0.5) / len(glyphs) for place in range(len(glyphs)))
    cells = zip(glyphs, (COLOURS[_activity_at(shares, point)] for point in points), strict=True)
    return of_cells(cells).fit(width)


@remembered
def longest_line(trace: Trace) -> float:
    return max((spent.seconds for _, spent in profile.hot_lines(trace)), default=0.0)


def margin(trace: Trace, file: int, line: int) -> Styled:
    """Draw a line's share of the run with all that it calls, and a bar of its own time.

    The share is faint if most of it is in other lines. A trace with no profile has no margin.
    """
    if not trace.intervals:
        return Styled()
    found = profile.of_trace(trace)
    if (tallies := found.lines.get((file, line))) is None or not tallies.whole.seconds:
        return plain(" " * (MARGIN_BAR + 5))
    own, whole = tallies
    share = found.share(whole.seconds)
    style = "bold" if own.seconds >= whole.seconds / 2 and share >= report.LEAST_SHARE else QUIET
    figure = (f"{report.percent(share):>4} ", style)
    return plain(figure, time_bar(own, longest_line(trace), MARGIN_BAR))


class RunTimeline:
    """The run over wall time, and a legend. Each column stacks the activities of its stretch."""

    def __init__(self, trace: Trace, has_colours: bool) -> None:
        self._trace, self._has_colours = trace, has_colours

    def _cell(self, shares: dict[str, float], row: int, rows: int) -> StyledRun:
        if not shares:
            return " ", ""
        lower, upper = (_activity_at(shares, (row + half) / rows) for half in (0.25, 0.75))
        if not self._has_colours:
            return report.LETTERS[lower], ""
        return "▄", f"{COLOURS[lower]} on_{COLOURS[upper]}"

    def _legends(self) -> Iterator[Styled]:
        """Yield the legend in ever shorter forms."""
        found = profile.of_trace(self._trace)
        for has_times, has_libraries in ((True, True), (True, False), (False, False)):
            entries = []
            for name, seconds, libraries in report.activities(found.total):
                share = found.share(seconds)
                key = "■" if self._has_colours else report.LETTERS[name]
                figure = duration(seconds) if has_times else report.percent(share)
                detail = (f" ({libraries})" if has_libraries and libraries else "", QUIET)
                if has_times or share >= report.LEAST_SHARE:
                    entries.append(
                        plain((key, COLOURS[name]), f" {name} ", (figure, "bold"), detail)
                    )
            yield joined("  ", entries)
        yield joined(" ", (plain(each.part(0, 1), each.part(2)) for each in entries))

    def __call__(self, width: int, height: int) -> Iterator[Styled]:
        columns, has_axis = profile.timeline(self._trace, width), height > 2
        rows = max(height - 1 - has_axis, 1)
        for row in reversed(range(rows)):
            yield of_cells(self._cell(shares, row, rows) for shares in columns)
        if has_axis:
            length = profile.wall_nanoseconds(self._trace) / 1e9
            ticks = (f"╵{duration(length * n / 4) if n else 0}".ljust(width // 4) for n in range(4))
            end = plain((f"{duration(length)}╵", QUIET))
            yield spread(plain(("".join(ticks).rstrip(), QUIET)), [end], width)
        legends = list(self._legends())
        yield next((each for each in legends if each.width <= width), legends[-1])
