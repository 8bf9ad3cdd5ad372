"""The one selection, and the links that lead from any part of it to all the others.

Capture steps join the stages: every node, kernel, record and task names the steps it came from.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pijit.trace.events import Line
from pijit_inspector.queries import capture
from pijit_inspector.queries.capture import Moment
from pijit_inspector.queries.schedule import schedule_of
from pijit_inspector.queries.stages import listing
from pijit_inspector.queries.trace import Trace, remembered
from pijit_inspector.queries.wording import abridged, counted, ranges


@dataclass(frozen=True)
class Selection:
    at: Moment
    """The step that the debugger stands on."""
    steps: frozenset[int]
    """Every step that the chosen thing comes from."""
    kernels: frozenset[int]
    node: int | None = None
    task: int | None = None

    @property
    def compile(self) -> int:
        return self.at.compile

    def lights(self, line: Line) -> bool:
        if line.steps:
            return not self.steps.isdisjoint(line.steps)
        return line.kernel in self.kernels

    def best_line(self, lines: list[Line]) -> int | None:
        """The line of a listing that says most exactly what is selected."""

        def closeness(index: int) -> tuple[bool, ...]:
            line = lines[index]
            is_node = self.node is not None and line.node == self.node
            return is_node, line.kernel in self.kernels, line.steps == (self.at.step,)

        lit = (index for index, line in enumerate(lines) if self.lights(line))
        return max(lit, key=closeness, default=None)


@remembered
def _kernels_by_step(trace: Trace, compile: int) -> dict[int, set[int]]:
    kernels = defaultdict(set)
    for line in listing(trace, compile, "fused"):
        for step in line.steps:
            if line.kernel is not None:
                kernels[step].add(line.kernel)
    graph = trace.graph_of(compile)
    for number, kernel in enumerate(graph.kernels if graph else ()):
        for step in kernel.steps[:1] if kernel.node is not None else ():
            kernels[step].add(number)
    return dict(kernels)


@remembered
def _nodes_by_step(trace: Trace, compile: int) -> dict[int, int]:
    """The last node that each step made, which is its result."""
    lines = listing(trace, compile, "captured")
    return {step: line.node for line in lines for step in line.steps if line.node is not None}


def _of_steps(trace: Trace, compile: int, steps: Iterable[int], focus: int) -> Selection:
    chosen, by_step = frozenset(steps), _kernels_by_step(trace, compile)
    kernels = frozenset(kernel for step in chosen for kernel in by_step.get(step, ()))
    at = Moment(compile, max(0, min(focus, capture.last_step(trace, compile))))
    return Selection(at, chosen, kernels, _nodes_by_step(trace, compile).get(focus))


def of_step(trace: Trace, at: Moment) -> Selection:
    return _of_steps(trace, at.compile, [at.step], at.step)


def of_compile(trace: Trace, compile: int) -> Selection:
    return of_step(trace, Moment(compile, 0))


def of_stop(trace: Trace, compile: int) -> Selection:
    return of_step(trace, Moment(compile, capture.stop_step(trace, compile)))


def of_source_line(trace: Trace, near: Moment, file: int, line: int) -> Selection | None:
    """In the nearest compile that reached the line. It stands on the line's first array work."""
    function, call = trace.compiles[near.compile].function, trace.compiles[near.compile].call
    by_distance = sorted(
        trace.compiles.values(),
        key=lambda each: (
            each.function != function,
            each.call != call,
            abs(each.id - near.compile),
        ),
    )
    is_code = any(
        each.span and (each.span.file, each.span.line) == (file, line)
        for code in trace.codes.values()
        for each in code.instructions
    )
    for compile in (each.id for each in by_distance if is_code):
        steps = capture.steps_by_line(trace, compile).get((file, line), [])
        spans = ((step, capture.span_at(trace, Moment(compile, step))) for step in steps)
        if own := [step for step, at in spans if at and (at.file, at.line) == (file, line)]:
            nodes = _nodes_by_step(trace, compile)
            return _of_steps(trace, compile, steps, next((s for s in own if s in nodes), own[0]))
    return None


def of_instruction(trace: Trace, near: Moment, code: int, offset: int) -> Selection | None:
    """The nearest time that this compile interpreted the instruction."""
    steps = enumerate(capture.steps_of(trace, near.compile))
    found = [index for index, step in steps if (step.code, step.offset) == (code, offset)]
    if not found:
        return None
    return of_step(trace, Moment(near.compile, min(found, key=lambda i: abs(i - near.step))))


def of_line(trace: Trace, near: Moment, line: Line) -> Selection | None:
    """What a line of any stage's listing stands for."""
    if not line.steps:
        return None if line.kernel is None else of_kernel(trace, near, line.kernel)
    focus = near.step if near.step in line.steps else line.steps[0]
    chosen = _of_steps(trace, near.compile, line.steps, focus)
    kernels = chosen.kernels if line.kernel is None else frozenset([line.kernel])
    return replace(chosen, kernels=kernels, node=chosen.node if line.node is None else line.node)


def of_kernel(trace: Trace, near: Moment, kernel: int) -> Selection:
    graph = trace.graph_of(near.compile)
    assert graph is not None
    steps = tuple(graph.kernels[kernel].steps) or (near.step,)
    chosen = of_line(trace, near, Line("", steps, None, kernel))
    assert chosen is not None
    return chosen


def of_task(trace: Trace, near: Moment, task: int) -> Selection:
    graph = trace.graph_of(near.compile)
    assert graph is not None
    kernel = schedule_of(trace, graph.id).kernel_of(task)
    return replace(of_kernel(trace, near, kernel), task=task)


def _node_crumb(trace: Trace, selection: Selection) -> list[str]:
    for stage in ("captured", "fused", "optimized"):
        for line in listing(trace, selection.compile, stage):
            if line.node == selection.node and (match := re.match(r"\s*(%\d+) = (\w+)", line.text)):
                return [f"{match[1]} {match[2]}"]
    return []


def fate(trace: Trace, compile: int, node: int) -> str | None:
    """What a pass did to a node that reaches no kernel."""
    graph = trace.graph_of(compile)
    for stage in graph.stages if graph else ():
        for old, new in stage.rewrites or ():
            if old == node:
                return f"removed by {stage.name}" if new is None else f"%{new} after {stage.name}"
    return None


def breadcrumb(trace: Trace, selection: Selection) -> list[str]:
    """From the source line down to the simulated tasks, as far as the selection leads."""
    crumbs, compile = [], selection.compile
    if step := capture.step_at(trace, selection.at):
        crumbs.append(f"line {trace.span(step.code, step.offset).line}")
        crumbs.append(trace.instruction(step.code, step.offset).name)
    if selection.node is not None:
        crumbs += _node_crumb(trace, selection)
        if not selection.kernels and (outcome := fate(trace, compile, selection.node)):
            crumbs.append(outcome)
    graph = trace.graph_of(compile)
    if graph is None or not selection.kernels:
        return crumbs
    if real := [kernel for kernel in selection.kernels if graph.kernels[kernel].node is None]:
        crumbs.append(f"kernel{'s' * (len(real) > 1)} {ranges(real)}")
    tile_ops = [
        match[0]
        for line in listing(trace, compile, "tiled")
        if line.node == selection.node is not None and line.kernel in selection.kernels
        if (match := re.search(r"TILE_\w+", line.text))
    ]
    # Moving data serves the operation, so it is named only when there is nothing else.
    working = [op for op in tile_ops if not re.match("TILE_(COPY|MOVE|FILL)", op)] or tile_ops
    crumbs += [abridged(dict.fromkeys(working), 2)] if working else []
    schedule = schedule_of(trace, graph.id)
    if selection.task is not None:
        return [*crumbs, f"task {selection.task} on {schedule.cores([selection.task])}"]
    tasks = {task for kernel in selection.kernels for task in schedule.by_kernel[kernel]}
    return (
        [*crumbs, f"{counted(len(tasks), 'task')} on {schedule.cores(tasks)}"] if tasks else crumbs
    )
