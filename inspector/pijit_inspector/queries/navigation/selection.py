"""The one selection, and the links that lead from any part of it to all the others.

Capture steps join the stages: every node, kernel, record and task names the steps it came from. In
a compile without steps, the same numbers name its source locations (see ``model/locations.py``).
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from pijit.trace.events import Line
from pijit_inspector.queries.model import capture, texts
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.model.sites import sites_of
from pijit_inspector.queries.model.stages import listing, tile_op_lines
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered

SERVING_OP = re.compile("TILE_(COPY|MOVE|FILL)")
"""Moving data serves an operation, and says less about it than its own op does."""
_SHARED = re.compile(r"\s*%\d+ = (const|input) ")
"""One of these serves every line that needs it, so it does not tie its own line to a kernel."""
_NODE = re.compile(r"\s*(%\d+) = (\w+)")
_TASK = re.compile(r"task ([0-9]{1,18})")
NOWHERE = 0
"""In a compile without steps, the location of whatever names no source line."""


@dataclass(frozen=True)
class Selection:
    """What the user has chosen, in the terms of every stage."""

    at: Moment
    """The step that the debugger stands on."""
    steps: frozenset[int]
    """Every step that the chosen thing comes from."""
    kernels: frozenset[int]
    node: int | None = None
    task: int | None = None
    op: int | None = None
    """The place of one tile op in the program of the one kernel."""
    stage: str | None = None
    """Set by travel through the passes, as is ``rewrite``."""
    rewrite: int | None = None

    @property
    def compile(self) -> int:
        return self.at.compile

    def instructions(self, trace: Trace) -> set[tuple[int, int]]:
        return sites_of(trace, self.compile).instructions(self.steps)

    def lights(self, line: Line) -> bool:
        """Tell whether a line belongs to the selection, and so is highlighted."""
        if line.op and line.node == self.node:
            return True
        if line.steps:
            return not self.steps.isdisjoint((*line.steps, *line.callers))
        return line.kernel in self.kernels

    def best_line(self, lines: Sequence[Line]) -> int | None:
        """Return the row of a listing that says most exactly what is selected."""

        def closeness(index: int) -> tuple[bool, ...]:
            line = lines[index]
            is_node = self.node is not None and line.node == self.node
            is_copy = SERVING_OP.search(line.text) is not None
            is_own = line.kernel in self.kernels
            return is_node, is_own, line.steps == (self.at.step,), " = " in line.text, not is_copy

        lit = (index for index, line in enumerate(lines) if self.lights(line))
        return max(lit, key=closeness, default=None)


@remembered
def _kernels_by_step(trace: Trace, compile: int) -> dict[int, set[int]]:
    kernels = defaultdict(set)
    for line in listing(trace, compile, "fused"):
        for step in line.steps:
            if line.kernel is not None and not _SHARED.match(line.text):
                kernels[step].add(line.kernel)
    graph = trace.graph_of(compile)
    for number, kernel in enumerate(graph.kernels if graph else ()):
        if not trace.holds(Part.IR):  # No fused listing says which lines are the kernel's.
            for step in kernel.steps:
                kernels[step].add(number)
        elif kernel.node is not None and kernel.steps:
            kernels[kernel.steps[0]].add(number)
    return dict(kernels)


@remembered
def _nodes_by_step(trace: Trace, compile: int) -> dict[int, int]:
    """Map each step to the last node that it made, which is its result."""
    lines = listing(trace, compile, "captured")
    return {step: line.node for line in lines for step in line.steps if line.node is not None}


def of_steps(trace: Trace, compile: int, steps: Iterable[int], focus: int) -> Selection:
    """Select all that comes from those steps, standing on ``focus``."""
    chosen, by_step = frozenset(steps), _kernels_by_step(trace, compile)
    kernels = frozenset(kernel for step in by_step.keys() & chosen for kernel in by_step[step])
    at = Moment(compile, max(0, min(focus, capture.last_step(trace, compile))))
    return Selection(at, chosen, kernels, _nodes_by_step(trace, compile).get(focus))


def of_step(trace: Trace, at: Moment) -> Selection:
    return of_steps(trace, at.compile, [at.step], at.step)


def of_compile(trace: Trace, compile: int) -> Selection:
    return of_step(trace, Moment(compile, 0))


def of_stop(trace: Trace, compile: int) -> Selection:
    return of_step(trace, Moment(compile, capture.stop_step(trace, compile)))


def _compiles_with(trace: Trace, near: int, file: int, line: int) -> Iterable[int]:
    """List the compiles that may have reached a line, without reading any steps."""
    if trace.compiles[near].locations:
        yield near  # Searching a long log for the others takes seconds.
        naming = texts.compiles_by_line(trace).get((file, line), ())
        yield from (each for each in _by_distance(trace, near) if each in naming)
        return
    spans = (each.span for code in trace.codes.values() for each in code.instructions)
    if any(span and (span.file, span.line) == (file, line) for span in spans):
        yield from progress.one_by_one("Looking for that line", _by_distance(trace, near))


def _by_distance(trace: Trace, near: int) -> list[int]:
    here = trace.compiles[near]

    def distance(compile: int) -> tuple[bool, bool, int]:
        other = trace.compiles[compile]
        return other.function != here.function, other.call != here.call, abs(compile - near)

    return sorted(trace.compiles, key=distance)


def of_source_line(trace: Trace, near: Moment, file: int, line: int) -> Selection | None:
    """Select a line in the nearest compile that reached it, at its first array work."""
    for compile in _compiles_with(trace, near.compile, file, line):
        locations = locations_of(trace, compile)
        if own := locations.on((file, line)):
            kernels, nodes = _kernels_by_step(trace, compile), _nodes_by_step(trace, compile)
            ranked = chain(filter(kernels.__contains__, own), filter(nodes.__contains__, own), own)
            inlined = locations.called_from((file, line))
            return of_steps(trace, compile, chain(own, inlined), next(ranked))
    return None


def last_with_work(trace: Trace, compile: int, steps: Sequence[int]) -> int:
    """Return the last of some steps that leads to a kernel, or else to a node, or the first."""
    kernels, nodes = _kernels_by_step(trace, compile), _nodes_by_step(trace, compile)
    with_work = [x for x in steps if x in kernels] or [x for x in steps if x in nodes]
    return with_work[-1] if with_work else steps[0]


def of_instruction(trace: Trace, near: Moment, code: int, offset: int) -> Selection | None:
    """Select the nearest step at which this compile interpreted an instruction."""
    sites = sites_of(trace, near.compile)
    found = sites.around(sites.at_instruction.get((code, offset), ()), near.step)
    if not found:
        return None
    return of_step(trace, Moment(near.compile, min(found, key=lambda i: abs(i - near.step))))


def _task_named(trace: Trace, compile: int, line: Line) -> int | None:
    """Return the task that a line of a task graph names, unless that task has no time."""
    graph, match = trace.graph_of(compile), _TASK.fullmatch(line.name)
    return int(match[1]) if graph and match and int(match[1]) < graph.tasks else None


def of_line(trace: Trace, near: Moment, line: Line) -> Selection | None:
    """Select what a line of any stage's listing stands for."""
    if line.op and not line.steps:
        kernels = frozenset(() if line.kernel is None else [line.kernel])
        task = _task_named(trace, near.compile, line)
        return Selection(Moment(near.compile, NOWHERE), frozenset(), kernels, line.node, task)
    if not line.steps:
        return None if line.kernel is None else of_kernel(trace, near, line.kernel)
    focus = near.step if near.step in line.steps else line.steps[0]
    chosen = of_steps(trace, near.compile, line.steps, focus)
    kernels = chosen.kernels if line.kernel is None else frozenset([line.kernel])
    return replace(chosen, kernels=kernels, node=chosen.node if line.node is None else line.node)


def of_kernel(trace: Trace, near: Moment, kernel: int) -> Selection:
    graph = trace.graph_of(near.compile)
    assert graph is not None
    steps = tuple(graph.kernels[kernel].steps)
    if not steps:
        steps = (near.step if trace.holds(Part.BYTECODE) else NOWHERE,)
    chosen = of_line(trace, near, Line("", steps, None, kernel))
    assert chosen is not None
    return chosen


def of_task(trace: Trace, near: Moment, task: int) -> Selection:
    graph = trace.graph_of(near.compile)
    assert graph is not None
    schedule = schedule_of(trace, graph.id)
    found = replace(of_kernel(trace, near, schedule.kernel_of(task)), task=task)
    return found if trace.holds(Part.IR) else replace(found, node=schedule.tasks[task].node)


def of_node(trace: Trace, near: Moment, node: int) -> Selection | None:
    """Select a node in whichever stage has it. Passes keep a node's number."""
    line = _line_of_node(trace, near.compile, node)
    return of_line(trace, near, line) if line else None


def _line_of_node(trace: Trace, compile: int, node: int) -> Line | None:
    graph = trace.graph_of(compile)
    stages = graph.stages if graph else []
    names = ["captured", "fused", *(each.name for each in stages if each.rewrites)]
    if not trace.holds(Part.IR):  # The number of a node that was parsed from text gives its stage.
        parsed = [each for each in stages[node // texts.NODES_PER_STAGE :][:1] if each.notation]
        names = [each.name for each in parsed or reversed(stages) if parsed or not each.notation]
    found = (_lines_by_node(trace, compile, name).get(node) for name in names)
    return next(filter(None, found), None)


def of_tile_op(trace: Trace, near: Selection, kernel: int, op: int) -> Selection:
    """Select one op of a kernel. The selected task stays if it runs that kernel."""
    lines = listing(trace, near.compile, "tiled")
    index = tile_op_lines(trace, near.compile).get((kernel, op))
    found = None if index is None else of_line(trace, near.at, lines[index])
    return replace(keeping_task(trace, near, found or of_kernel(trace, near.at, kernel)), op=op)


def of_row(trace: Trace, near: Moment, stage: str, row: int) -> Selection:
    """Select a row of a stage's listing, with the tile op or the task that it is."""
    line = listing(trace, near.compile, stage)[row]
    found = of_line(trace, near, line) or of_step(trace, near)
    if stage == "tiled":
        ops = (op for (_, op), index in tile_op_lines(trace, near.compile).items() if index == row)
        return replace(found, op=next(ops, None))
    if stage == "schedule" and line.kernel is not None:
        return replace(found, task=int(line.text.split()[1]))
    return found


def keeping_task(trace: Trace, old: Selection, new: Selection) -> Selection:
    """Carry the old selection's task over to the new one, if it runs one of its kernels."""
    graph = trace.graph_of(old.compile)
    if graph is None or old.task is None or new.task is not None or old.compile != new.compile:
        return new
    is_related = not new.kernels.isdisjoint(schedule_of(trace, graph.id).kernels_of(old.task))
    return replace(new, task=old.task) if is_related else new


def for_stage(selection: Selection | None, stage: str) -> Selection | None:
    """Drop the stage that stepping through the passes reached, if another is asked for."""
    if selection is None or selection.stage is None or stage in ("", selection.stage):
        return selection
    return replace(selection, stage=None, rewrite=None)


def lines_of(trace: Trace, selection: Selection) -> set[tuple[int, int]]:
    """Return the file and line of each step of a selection."""
    return locations_of(trace, selection.compile).lines_of(selection.steps)


def in_task(trace: Trace, selection: Selection, task: int) -> Selection:
    """Select the same thing in another task, or the task itself if it has no part in it."""
    graph = trace.graph_of(selection.compile)
    assert graph is not None
    if selection.kernels.isdisjoint(schedule_of(trace, graph.id).kernels_of(task)):
        return of_task(trace, selection.at, task)
    return replace(selection, task=task, stage=None, rewrite=None)


def shown_task(trace: Trace, selection: Selection) -> int | None:
    """Return the selected task, or the first that the selection leads to, or the very first."""
    graph = trace.graph_of(selection.compile)
    if graph is None or selection.task is not None:
        return selection.task
    schedule = schedule_of(trace, graph.id)
    if selection.node is not None and not trace.holds(Part.SIMULATION):
        called = schedule.first_called_by(selection.node)
        if called is not None and schedule.kernel_of(called) in selection.kernels:
            return called
    firsts = (task for k in sorted(selection.kernels) for task in schedule.by_kernel[k][:1])
    return next(chain(firsts, schedule.order[:1]), None)


def shown_op(trace: Trace, selection: Selection, kernel: int) -> int | None:
    """Return the tile op of a kernel that says most exactly what is selected."""
    if selection.op is not None and kernel in selection.kernels:
        return selection.op
    return selection.best_line(_tile_programs(trace, selection.compile).get(kernel, ()))


@remembered
def _tile_programs(trace: Trace, compile: int) -> dict[int, list[Line]]:
    """Map each kernel to the lines of its ops."""
    lines, programs = listing(trace, compile, "tiled"), dict[int, list[Line]]()
    for (kernel, _), row in tile_op_lines(trace, compile).items():
        programs.setdefault(kernel, []).append(lines[row])
    return programs


@remembered
def _lines_by_node(trace: Trace, compile: int, stage: str) -> dict[int, Line]:
    lines = listing(trace, compile, stage)
    return {
        line.node: line
        for line in lines
        if line.node is not None and (line.op or _NODE.match(line.text))
    }


def node_name(trace: Trace, compile: int, node: int) -> str:
    """Name a node, as in ``%4 sub``."""
    if not trace.holds(Part.IR) and (found := _line_of_node(trace, compile, node)):
        return f"{found.name} {found.op}".strip()
    for stage in ("captured", "fused", "optimized"):
        line = _lines_by_node(trace, compile, stage).get(node)
        if line and (match := _NODE.match(line.text)):
            return f"{match[1]} {match[2]}"
    return f"%{node}"
