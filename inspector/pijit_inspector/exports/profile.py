"""A trace's profile as plain text and as HTML, for a notebook. The HTML has no script."""

import os
from itertools import groupby
from typing import NamedTuple

from pijit.trace.events import ACTIVITIES
from pijit_inspector.exports.templates import TEMPLATES
from pijit_inspector.queries.diagnostics import profile_report as report
from pijit_inspector.queries.diagnostics import summary
from pijit_inspector.queries.model import profile
from pijit_inspector.queries.model.profile import Spent
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import duration, printable, round_step

TIMELINE_COLUMNS = 200
_MOST_TICKS, _LAST_TICK = 8, 0.93
"""A tick further along the axis than that would have no room for its label."""
COLOURS = dict(
    zip(ACTIVITIES, ("#4c94dc", "#a674d4", "#5aac62", "#3aaab0", "#d0a040", "#8a93a6"), strict=True)
)


class _Piece(NamedTuple):
    """A part of a bar, with its width in percent."""

    colour: str
    width: float


def _bar(spent: Spent, longest: float) -> list[_Piece]:
    parts = report.activities(spent)
    return [_Piece(COLOURS[name], round(100 * seconds / longest, 2)) for name, seconds, _ in parts]


def _timeline(trace: Trace) -> list[_Piece]:
    columns = profile.timeline(trace, TIMELINE_COLUMNS)
    runs = groupby(max(each, key=each.__getitem__) for each in columns if each)
    return [_Piece(COLOURS[name], 100 * len([*run]) / TIMELINE_COLUMNS) for name, run in runs]


def _ticks(seconds: float) -> list[tuple[float, str]]:
    """Return the marks of the run's time axis, each with its place in percent."""
    length = round(seconds * 1e9)
    ticks = range(0, round(length * _LAST_TICK), round_step(length / _MOST_TICKS))
    return [(round(100 * x / length, 2), duration(x / 1e9) if x else "0") for x in ticks]


def fields(trace: Trace) -> dict[str, object]:
    """Return what ``profile.html.jinja`` shows."""
    found, lines = profile.of_trace(trace), report.chief_lines(trace)
    longest = max((spent.seconds for _, spent in lines), default=1.0)
    return {
        "absent": profile.why_absent(trace),
        "headline": report.headline(trace),
        "incomplete": summary.incomplete(trace),
        "timeline": _timeline(trace),
        "ticks": _ticks(found.total.seconds),
        "activities": [
            (COLOURS[name], name, duration(seconds), detail)
            for name, seconds, detail in report.activities(found.total)
        ],
        "lines": [
            (
                _bar(spent, longest),
                *(report.percent(found.share(spent.seconds)), report.amount(spent)),
                *(report.allocated(spent), report.kind(spent)),
                *(report.place(trace, line), report.text_of(trace, line)),
            )
            for line, spent in lines
        ],
        "functions": [
            (row.name, duration(row.whole.seconds), report.calls_text(row), row.verdict)
            for row in report.chief_functions(trace)
        ],
        "notes": [report.ABOUT_BYTES, report.ABOUT_ESTIMATES],
    }


def html(trace: Trace) -> str:
    """Return the profile as one element, which carries its own style."""
    return TEMPLATES.get_template("profile.html.jinja").render(fields(trace))


def render(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Return the profile of a trace file as text and as HTML. Both say so if it has none."""
    with Trace(path) as trace:
        why = profile.why_absent(trace)
        # A notebook's trace is a temporary file, whose name would mean nothing.
        trace.path = "Profile"
        lines = [why] if why else report.text_lines(trace)
        return "\n".join(map(printable, lines)), html(trace)
