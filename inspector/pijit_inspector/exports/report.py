"""One HTML page to attach to a bug. It has no script, and loads nothing.

This module gathers plain text. All the markup is in ``report.html.jinja``, which escapes it.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pijit.trace.events import Compile, Graph, Line
from pijit_inspector.exports import profile
from pijit_inspector.exports.templates import TEMPLATES
from pijit_inspector.queries.diagnostics import compile_time, gaps, summary, why
from pijit_inspector.queries.model import first_errors, measured, stages
from pijit_inspector.queries.model.schedule import Schedule, extent, schedule_of
from pijit_inspector.queries.model.timetable import TaskBar
from pijit_inspector.queries.store import privacy
from pijit_inspector.queries.store.trace import Trace, source_line, source_lines
from pijit_inspector.queries.store.wording import (
    MODEL_NOTE,
    abridged,
    clipped,
    counted,
    nanoseconds,
    round_step,
)

MAX_LINES = 2_000
MAX_COMPILES = 50
MAX_LEGEND = 24
_MOST_TICKS, _LAST_TICK = 10, 0.93
CHART_WIDTH, LANE_HEIGHT, HUES = 900, 18, 6
MAX_LABEL, CHARACTER_WIDTH = 40, 7
_STAGES = ("guards", "captured", "optimized", "fused", "tiled", "memory")


class _SvgBar(NamedTuple):
    x: int
    width: int
    hue: int
    title: str
    label: str
    """Its kernel's short name, if there is room."""


class _SvgChart(NamedTuple):
    width: int
    lanes: list[tuple[str, list[_SvgBar]]]
    unit: str
    ticks: list[tuple[int, str]]
    legend: list[tuple[int, str]]
    """The hue and the description of each kernel, up to ``MAX_LEGEND``."""
    unlisted: int


class _CompileSection(NamedTuple):
    title: str
    about: list[str]
    chart: _SvgChart | None
    listings: dict[str, Sequence[Line]]


def _kernel_text(schedule: Schedule, kernel: int) -> str:
    ops = abridged(schedule.graph.kernels[kernel].ops, 8)
    return f"{schedule.name(kernel)}: {ops}" if ops else schedule.name(kernel)


def _bars(schedule: Schedule, lane: int, x: int) -> Iterator[_SvgBar]:
    """Yield a bar for each run of columns that show one task, so that their number has a bound."""
    edges = [n * schedule.length / CHART_WIDTH for n in range(CHART_WIDTH + 1)]
    columns = schedule.bars(lane, edges)
    if len(schedule.lanes[lane]) > CHART_WIDTH // 4:
        # Tasks too narrow to tell apart merge into their kernel.
        columns = [bar and TaskBar(0, 0, bar.kernel) for bar in columns]
    for bar, run in groupby(columns):
        width = len(list(run))
        if bar is not None:
            title, name = _kernel_text(schedule, bar.kernel), schedule.name(bar.kernel, True)
            label = name if (len(name) + 1) * CHARACTER_WIDTH <= width else ""
            yield _SvgBar(x, max(width - 1, 1), bar.kernel % HUES, title, label)
        x += width


def _chart(schedule: Schedule) -> _SvgChart:
    names = [clipped(name, MAX_LABEL) for name in schedule.graph.lanes]
    margin = (max(map(len, ["cycle", *names])) + 2) * CHARACTER_WIDTH
    lanes = [(name, list(_bars(schedule, lane, margin))) for lane, name in enumerate(names)]
    is_timed, length = schedule.graph.unit == "ns", schedule.length
    ticks = [
        (margin + x * CHART_WIDTH // length, nanoseconds(x) if is_timed and x else f"{x:,}")
        for x in range(0, math.ceil(length * _LAST_TICK), round_step(length / _MOST_TICKS))
    ]
    drawn = {bar.title: bar.hue for _, bars in lanes for bar in bars}
    texts = (_kernel_text(schedule, kernel) for kernel in range(len(schedule.graph.kernels)))
    legend = [(drawn[text], text) for text in dict.fromkeys(texts) if text in drawn]
    unit, unlisted = "time" if is_timed else schedule.graph.unit, len(legend[MAX_LEGEND:])
    return _SvgChart(margin + CHART_WIDTH, lanes, unit, ticks, legend[:MAX_LEGEND], unlisted)


def _caption(graph: Graph) -> str:
    """Say what the chart's width stands for, and where its times come from."""
    if graph.clock:
        text = f"{extent(graph)}; {graph.clock}."
    else:
        text = f"One call, simulated: {extent(graph)}; {MODEL_NOTE}."
    if graph.tasks_cut:
        text += " These are only its first tasks."
    return text


def _real_run(trace: Trace, graph: Graph) -> Iterator[str]:
    """Describe the graph's latest timed run, if it has one."""
    if record := measured.latest(trace, graph.id):
        threads = counted(record.threads, "thread")
        if idle := measured.schedule(trace, record.id).summary.utilisation.count(0):
            threads = f"{record.threads - idle} of {threads}"
        took = f"{nanoseconds(record.total)} on {threads}"
        if measured.is_first(trace, record):
            took += ", with its set-up"
        yield f"One real run on the CPU, in call {record.call}: {took}."


def _section(trace: Trace, compile: Compile) -> _CompileSection:
    about = [summary.compile_line(trace, compile.id), *compile.notes]
    chart = None
    if graph := trace.graph_of(compile.id):
        about += _real_run(trace, graph)
        if graph.tasks:
            about.append(_caption(graph))
            chart = _chart(schedule_of(trace, graph.id))
    title = f"{trace.title(compile.id)}, {trace.occasion(compile.id)}"
    listings = {stage: stages.listing(trace, compile.id, stage) for stage in _STAGES}
    return _CompileSection(title, about, chart, listings)


def _sources(trace: Trace) -> Iterator[tuple[int, str, list[tuple[int, str]]]]:
    """Yield each named file's number and path, and the lines that the trace has of it."""
    named = {each.span.file for each in first_errors.of_trace(trace)}
    for number in sorted({*(each.id for each in trace.captured_files()), *named}):
        file = trace.files[number]
        if file.path:
            is_whole = trace.has_whole_text(file.id)
            numbered = enumerate(source_lines(trace, file.id), 1)
            yield file.id, file.path, [(n, text) for n, text in numbered if text or is_whole]


def lines(trace: Trace) -> list[str]:
    answers, meta, spent = why.by_cost(trace), trace.reader.meta, compile_time.of_trace(trace)
    versions = ", ".join(f"{tool} {meta[tool]}" for tool in ("python", "numpy") if tool in meta)
    page = TEMPLATES.get_template("report.html.jinja").render(
        profile.fields(trace),
        firsts=[(each.first, each.lines) for each in answers if each.first],
        name=Path(trace.path).name,
        notice=privacy.NOTICE if privacy.holds_values(trace) else "",
        totals=summary.headline(trace, "functions", "calls", "compiles", "recompiles", "breaks"),
        about=[versions, summary.incomplete(trace), *summary.origin_lines(trace)],
        gaps=gaps.of_trace(trace),
        gaps_title=gaps.TITLE,
        answers=[each for each in answers if not each.first],
        all_well=why.all_well(trace),
        place=trace.place,
        quote=lambda span: source_line(trace, span).strip(),
        compile_time=compile_time.sentence(spent) if spent else "",
        compiles=[_section(trace, each) for each in list(trace.compiles.values())[:MAX_COMPILES]],
        compile_count=len(trace.compiles),
        sources=_sources(trace),
        marked={(span.file, span.line) for each in answers for span in each.spans[:1]},
        lane_height=LANE_HEIGHT,
        max_lines=MAX_LINES,
    )
    return page.split("\n")
