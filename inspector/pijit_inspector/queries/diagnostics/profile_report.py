"""The profile as JSON and as text."""

import textwrap
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from pijit.trace.events import ACTIVITIES, COMPILING, LIBRARY, RECORDING, Span
from pijit_inspector.queries.diagnostics import summary, verdicts
from pijit_inspector.queries.diagnostics.verdicts import FunctionProfile
from pijit_inspector.queries.model import profile, visits
from pijit_inspector.queries.model.profile import Spent
from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.store.trace import QueryError, Trace, source_line
from pijit_inspector.queries.store.wording import byte_size, clipped, counted, duration

WIDTH = 80
MOST_LINES, MOST_FUNCTIONS, MOST_LIBRARIES = 12, 8, 3
LEAST_SHARE = 0.005
LEAST_ASIDE = 0.02
JSON_COLUMNS = 100
LETTERS = dict(zip(ACTIVITIES, "pl#dcr", strict=True))
"""How text draws each activity."""
OUTSIDE = "outside your code"
ABOUT_BYTES = "Arrays: the bytes that NumPy allocated on the line in all, temporaries included."
ABOUT_ESTIMATES = "~ marks a share of a fused kernel's time, by the line's estimated work."


def percent(share: float) -> str:
    return "<1%" if 0 < share < LEAST_SHARE else f"{share:.0%}"


def amount(spent: Spent) -> str:
    """Give a sampled time, with no more digits than it has."""
    seconds = spent.seconds
    text = f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else duration(max(seconds, 1))
    return f"~{text}" if spent.is_estimate else text


def allocated(spent: Spent) -> str:
    return byte_size(spent.bytes) if spent.bytes else ""


def kind(spent: Spent) -> str:
    """Name what most of some time went to: an activity, or a library."""
    activity = spent.chief_activity
    return spent.libraries.most_common(1)[0][0] if activity == LIBRARY else activity


def file_name(trace: Trace, file: int) -> str:
    return PureWindowsPath(trace.files[file].path).name  # It takes both kinds of separator.


def place(trace: Trace, line: SourceLine) -> str:
    return f"{file_name(trace, line[0])}:{line[1]}"


def text_of(trace: Trace, line: SourceLine) -> str:
    return source_line(trace, Span(line[0], line[1], line[1])).expandtabs().strip()


def headline(trace: Trace) -> str:
    found = profile.of_trace(trace)
    what = f"in {counted(len(trace.workers), 'process', 'processes')}" if trace.workers else ""
    length = f"{duration(found.total.seconds)} {what or 'of wall time'}"
    return f"{length} · {counted(found.samples, 'sample')}"


def activities(spent: Spent) -> list[tuple[str, float, str]]:
    """Return each activity that took time, with its seconds and, for libraries, their names."""
    names = ", ".join(name for name, _ in spent.libraries.most_common(MOST_LIBRARIES))
    found = ((each, spent.of(each), names if each == LIBRARY else "") for each in ACTIVITIES)
    return [each for each in found if each[1]]


def visits_text(trace: Trace, line: SourceLine) -> str:
    """Give a line's visits, or nothing if they are not known."""
    return "" if (count := visits.of_line(trace, line)) is None else f"{count:,}"


def calls_text(row: FunctionProfile) -> str:
    return "" if row.calls is None else counted(row.calls, "trip" if row.is_loop else "call")


def counts(row: FunctionProfile) -> str:
    """Give a function's calls, its time of compiling and its arrays, where it has any."""
    compiling = f"{duration(row.compile_seconds)} to compile" if row.compile_seconds else ""
    arrays = f"{allocated(row.whole)} of arrays" if row.whole.bytes else ""
    return " · ".join(filter(None, (calls_text(row), compiling, arrays)))


def breakdown(spent: Spent) -> str:
    """Give the time of each activity, with the libraries by name, the longest first."""
    parts = {name: seconds for name, seconds, _ in activities(spent) if name != LIBRARY}
    parts |= {name: x / 1e9 for name, x in spent.libraries.most_common(MOST_LIBRARIES) if x}
    words = [f"{name} {duration(parts[name])}" for name in sorted(parts, key=lambda x: -parts[x])]
    return " · ".join([*words, f"{allocated(spent)} of arrays"] if spent.bytes else words)


def chief_lines(trace: Trace) -> list[tuple[SourceLine, Spent]]:
    found = profile.of_trace(trace)
    lines = profile.hot_lines(trace)[:MOST_LINES]
    return [each for each in lines if found.share(each[1].seconds) >= LEAST_SHARE]


def chief_functions(trace: Trace) -> list[FunctionProfile]:
    """Return the few functions to list: those that pijit tried first, and then the longest."""
    rows, found = verdicts.of_trace(trace), profile.of_trace(trace)
    notable = [x for x in rows if x.jitted or found.share(x.whole.seconds) >= LEAST_SHARE]
    chosen = sorted(notable, key=lambda each: not each.compiles)[:MOST_FUNCTIONS]
    return sorted(chosen, key=lambda each: -each.whole.seconds)


def _insist(trace: Trace) -> None:
    if why := profile.why_absent(trace):
        raise QueryError(f"{trace.path}: {why}")


def _run_lines(trace: Trace) -> Iterator[str]:
    found = profile.of_trace(trace)
    yield f"{trace.path}: {headline(trace)}"
    yield from filter(None, [summary.incomplete(trace)])
    columns = profile.timeline(trace, WIDTH - 4)
    drawn = (LETTERS[max(each, key=each.__getitem__)] if each else " " for each in columns)
    yield from ("", f"  [{''.join(drawn)}]")
    for name, seconds, detail in activities(found.total):
        share = percent(found.share(seconds))
        yield f"  {LETTERS[name]} {name:<9} {duration(seconds):>9} {share:>4}  {detail}".rstrip()
    if (aside := profile.aside_seconds(trace)) >= LEAST_ASIDE:
        yield f"  Before and after the program, recording took {duration(aside)} more."


def _line_lines(trace: Trace) -> Iterator[str]:
    found, lines = profile.of_trace(trace), chief_lines(trace)
    places = [place(trace, line) for line, _ in lines]
    width = max(map(len, places), default=0)
    room = max((len(visits_text(trace, line)) for line, _ in lines), default=0)
    room, title = (max(room, len("visits")) + 1, "visits") if room else (0, "")
    yield from (
        "",
        f"{'Lines':<8}{'time':>8}{title:>{room}} {'arrays':>9}  mostly",
    )
    for where, (line, spent) in zip(places, lines, strict=True):
        figures = f"{percent(found.share(spent.seconds)):>5} {amount(spent):>10}"
        figures += visits_text(trace, line).rjust(room)
        text = f"{clipped(kind(spent), 10):<10} {where:<{width}}  {text_of(trace, line)}"
        yield clipped(f"{figures} {allocated(spent):>9}  {text}", WIDTH + 20).rstrip()
    rest = profile.hot_lines(trace)[len(lines) :]
    more = f"in {counted(len(rest), 'more line')}"
    others = {more: sum(x.seconds for _, x in rest), OUTSIDE: found.outside.seconds}
    for name, seconds in others.items():
        if seconds:
            figures = f"{percent(found.share(seconds)):>5} {duration(seconds):>10}"
            yield f"{figures} {'':>{9 + room}}  {name}"
    if any(spent.bytes for _, spent in lines):
        yield ABOUT_BYTES
    if any(spent.is_estimate for _, spent in lines):
        yield ABOUT_ESTIMATES


def _function_lines(trace: Trace) -> Iterator[str]:
    found, rows = profile.of_trace(trace), chief_functions(trace)
    yield from ("", "Functions, with what they call")
    for row in rows:
        figures = f"{percent(found.share(row.whole.seconds)):>5} {duration(row.whole.seconds):>10}"
        name = f"{row.name} ({place(trace, (row.span.file, row.span.line))})"
        yield " · ".join(filter(None, (f"{figures}  {name}", calls_text(row))))
        yield from (" " * 8 + line for line in textwrap.wrap(row.verdict, WIDTH - 8))
    if rest := len(verdicts.of_trace(trace)) - len(rows):
        yield f"  and {rest:,} more, which --json lists"


def text_lines(trace: Trace) -> list[str]:
    """Return the profile as text, or raise ``QueryError`` if the trace has none."""
    _insist(trace)
    if not profile.hot_lines(trace):
        return [f"{trace.path}: {headline(trace)}", "No sample fell in your code."]
    return [*_run_lines(trace), *_line_lines(trace), *_function_lines(trace)]


def _spent_json(spent: Spent) -> dict[str, Any]:
    return {
        "activities": {name: seconds for name, seconds, _ in activities(spent)},
        "libraries": {name: x / 1e9 for name, x in spent.libraries.most_common()},
        "bytes": spent.bytes,
    }


def _line_json(file: str, line: int, spent: Spent, count: int | None) -> dict[str, Any]:
    head = {"file": file, "line": line, "seconds": spent.seconds, "compiled": spent.is_compiled}
    return head | {"estimated": spent.is_estimate, "visits": count} | _spent_json(spent)


def _function_json(trace: Trace, row: FunctionProfile) -> dict[str, Any]:
    return {
        "name": row.name,
        "file": trace.files[row.span.file].path,
        "line": row.span.line,
        "calls": row.calls,
        "seconds": row.whole.seconds,
        "compile_seconds": row.compile_seconds,
        "verdict": row.verdict,
        "gain": row.gain and row.gain.ratio,
        "gain_is": row.gain and row.gain.basis,
        "paid_from": row.paid_from if row.lost_seconds <= 0 else None,
        **_spent_json(row.whole),
    }


def as_json(trace: Trace) -> dict[str, Any]:
    """Return the whole profile, or raise ``QueryError`` if the trace has none."""
    _insist(trace)
    found = profile.of_trace(trace)
    hot = profile.hot_lines(trace)
    lines = [
        _line_json(trace.files[x[0]].path, x[1], spent, visits.of_line(trace, x))
        for x, spent in hot
    ]
    if found.outside.seconds:
        lines.append(_line_json("", 0, found.outside, None))
    stacks = (
        {
            "frames": [
                [trace.scopes[x].name, line] for x, line in profile.frames(trace, each.stack)
            ],
            "activity": each.activity,
            "seconds": each.nanoseconds / 1e9,
        }
        for each in profile.costs(trace)
        if each.nanoseconds
    )
    return {
        "seconds": found.total.seconds,
        "compile_seconds": found.total.of(COMPILING),
        "library_seconds": found.total.of(LIBRARY),
        "recording_seconds": found.total.of(RECORDING),
        "seconds_before_and_after": profile.aside_seconds(trace),
        "samples": found.samples,
        **_spent_json(found.total),
        "lines": lines,
        "functions": [_function_json(trace, row) for row in verdicts.of_trace(trace)],
        "timeline": profile.timeline(trace, JSON_COLUMNS),
        "stacks": list(stacks),
    }
