"""Finds text in the source, the guards and the stages, each time with what it would select."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from pijit_inspector.queries.model import capture, stages, texts
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, source_lines
from pijit_inspector.queries.store.wording import counted

_NUMBERED = re.compile(r"(task|step) +([0-9][0-9,]{0,18})")
_POSITION = re.compile(r"(?:(.*):|line )?([1-9][0-9]{0,8})")
MOST_FILES = 3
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


def _at_line(trace: Trace, near: Moment, path: str, line: int) -> Iterator[Match]:
    """Yield a line of each file that ``path`` may mean. With no path, the selected is first."""
    select: Callable[[], Selection | None]
    span, asked = capture.span_at(trace, near), Breakpoint("line", path, line)
    files = [
        x for x in trace.captured_files() if x.path and (not path or asked.is_on(x.path, line))
    ]
    whole = [x for x in files if trace.has_whole_text(x.id)]
    files = [x for x in files if x not in whole or line <= len(source_lines(trace, x.id))]
    files.sort(key=lambda x: (x not in whole, span is None or x.id != span.file))
    for file in files[:MOST_FILES]:
        text = "".join(source_lines(trace, file.id)[line - 1 : line]).strip()
        text = f"{file.path.rpartition('/')[2]}:{line}  {text}"
        if trace.holds(Part.BYTECODE) or trace.lacks(Part.STAGES):
            select = partial(selection.of_source_line, trace, near, file.id, line)
            yield Match(f"line {line}", text, select, "capture")
        else:
            select = partial(selection.of_step, trace, near)
            yield Match("what became of it", text, select, f"ir:line {file.id} {line}")


def by_number(trace: Trace, near: Moment, wanted: str) -> Iterator[Match]:
    """Yield the source line, task or step that is asked for by number, which needs no search."""
    if position := _POSITION.fullmatch(wanted):
        yield from _at_line(trace, near, position[1] or "", int(position[2]))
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
        for stage in _worth_reading(trace, compile, wanted, compile == near.compile):
            yield from _in_stage(trace, at, stage, stage + suffix, wanted)
    # It may have a million lines, so nothing else waits for it.
    yield from _in_stage(trace, near, stages.SCHEDULE, stages.SCHEDULE, wanted)
    if not trace.holds(Part.STAGES):
        for other in compiles[1:]:
            at, title = Moment(other, 0), trace.occasion(other)
            yield from _in_stage(trace, at, stages.SCHEDULE, title, wanted)


def _worth_reading(trace: Trace, compile: int, wanted: str, is_near: bool) -> Iterator[str]:
    """Yield the stages to search: all of the selected compile's, and the first of another's.

    Idle passes are left out. A text is searched before it is parsed, which is far slower.
    """
    if trace.holds(Part.IR):
        yield from _STAGES if is_near else _STAGES[:1]
        return
    stored = {each.name: each for each in texts.stored_stages(trace, compile)}
    names = [each for each in stages.stages_of(trace, compile) if each != stages.SCHEDULE]
    for place, name in enumerate(names if is_near else names[:1]):
        stage = stored.get(name)
        if stage and stage.ops is not None:
            is_idle = stage.changes == 0 and place > 0
            if is_idle or find(wanted, trace.reader.blob(stage.listing, str)) < 0:
                continue
        yield name


def _in_stage(trace: Trace, at: Moment, stage: str, title: str, wanted: str) -> Iterator[Match]:
    lines = stages.listing(trace, at.compile, stage)
    for row, line in enumerate(progress.paced(f"Searching {title}", lines, len(lines))):
        if find(wanted, line.text) >= 0:
            select = partial(selection.of_row, trace, at, stage, row)
            yield Match(title, line.text, select, _view_of(trace, stage), row)
