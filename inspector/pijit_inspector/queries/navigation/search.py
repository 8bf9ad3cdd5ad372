"""Finds text in the source, the guards and the stages, each time with what it would select."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from pijit_inspector.queries.model import capture, stages
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, source_lines
from pijit_inspector.queries.store.wording import counted

_NUMBERED = re.compile(r"(task|step) +([0-9][0-9,]{0,18})")
_STAGES = ("captured", "optimized", "fused", "tiled", "memory", "encoded", "bytecode")


class Match(NamedTuple):
    where: str
    text: str
    select: Callable[[], Selection | None]
    view: str
    row: int | None = None
    """In a stage's listing."""


def find(wanted: str, text: str) -> int:
    """Return where the text has what is wanted, or -1. Case counts only with a capital."""
    return (text if wanted != wanted.lower() else text.lower()).find(wanted)


def _view_of(trace: Trace, stage: str) -> str:
    return "timeline" if trace.lacks(Part.STAGES) else f"ir:{stage}"


def by_number(trace: Trace, near: Moment, wanted: str) -> Iterator[Match]:
    """Yield the task or step that is asked for by its number, which needs no search."""
    if (match := _NUMBERED.fullmatch(wanted)) is None:
        return
    number, graph = int(match[2].replace(",", "")), trace.graph_of(near.compile)
    if match[1] == "step":
        if trace.holds(Part.BYTECODE) and number <= capture.last_step(trace, near.compile):
            select = partial(selection.of_step, trace, Moment(near.compile, number))
            yield Match("go there", wanted, select, "capture")
    elif graph and number < graph.tasks and not schedule_of(trace, graph.id).is_hub(number):
        yield Match("go there", wanted, partial(selection.of_task, trace, near, number), "timeline")


def _slice_names(trace: Trace, near: Moment, wanted: str) -> Iterator[Match]:
    """Yield the first slice of each matching name. Names are far fewer than slices."""
    graph = trace.graph_of(near.compile)
    for number, kernel in enumerate(graph.kernels if graph else ()):
        if graph and kernel.name and find(wanted, kernel.name) >= 0:
            own = schedule_of(trace, graph.id).by_kernel[number]
            for task in own[:1]:
                select = partial(selection.of_task, trace, near, task)
                yield Match(
                    f"first of {counted(len(own), 'task')}", kernel.name, select, "timeline"
                )


def matches(trace: Trace, near: Moment, wanted: str) -> Iterator[Match]:
    """Yield the matches as they are found, those of the selected compile first."""
    select: Callable[[], Selection | None]
    for stage in stages.stages_of(trace, near.compile):
        if find(wanted, stage) >= 0:
            select = partial(selection.of_step, trace, near)
            yield Match("a stage", stage, select, _view_of(trace, stage))
    yield from _slice_names(trace, near, wanted)
    for file in trace.captured_files():
        for number, text in enumerate(source_lines(trace, file.id), 1):
            if find(wanted, text) >= 0:
                select = partial(selection.of_source_line, trace, near, file.id, number)
                yield Match(f"{file.path}:{number}", text, select, "capture")
    compiles = sorted(trace.compiles, key=lambda number: number != near.compile)
    for compile in progress.one_by_one("Searching the compiles", compiles):
        at = near if compile == near.compile else Moment(compile, 0)
        suffix = "" if compile == near.compile else f" of compile {compile + 1}"
        for event in capture.events_of(trace, compile):
            if find(wanted, event.text) >= 0:
                select = partial(selection.of_step, trace, Moment(compile, event.step))
                yield Match(event.kind + suffix, event.text, select, "capture")
        names = _STAGES if trace.holds(Part.IR) else stages.stages_of(trace, compile)
        names = [name for name in names if name != stages.SCHEDULE]
        for stage in names if compile == near.compile else names[:1]:
            yield from _in_stage(trace, at, stage, stage + suffix, wanted)
    # It may have a million lines, so nothing else waits for it.
    yield from _in_stage(trace, near, stages.SCHEDULE, stages.SCHEDULE, wanted)
    if not trace.holds(Part.STAGES):
        for other in compiles[1:]:
            at, title = Moment(other, 0), trace.occasion(other)
            yield from _in_stage(trace, at, stages.SCHEDULE, title, wanted)


def _in_stage(trace: Trace, at: Moment, stage: str, title: str, wanted: str) -> Iterator[Match]:
    lines = stages.listing(trace, at.compile, stage)
    for row, line in enumerate(progress.paced(f"Searching {title}", lines, len(lines))):
        if find(wanted, line.text) >= 0:
            select = partial(selection.of_row, trace, at, stage, row)
            yield Match(title, line.text, select, _view_of(trace, stage), row)
