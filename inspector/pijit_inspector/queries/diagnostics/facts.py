"""What a diff compares of a trace. Paths, and line and node numbers, are left out."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pijit.trace.events import Compile, Graph, Span, Stage
from pijit_inspector.queries.backend import memory
from pijit_inspector.queries.model import capture, findings, stages
from pijit_inspector.queries.model.calls import outcomes_of
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.schedule import extent, schedule_of
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, source_line, stops
from pijit_inspector.queries.store.wording import counted

_NAMED_PLACE = re.compile(r"\bline \d+|\b0x[0-9a-f]{6,}|\b\d{12,}\b")


class ComparedFact(NamedTuple):
    text: str
    at: Moment | None = None
    stage: str = ""
    """For an op, the stage that has it, and its node there."""
    node: int | None = None


Facts = dict[tuple[str, str], list[ComparedFact]]


def _quoted(trace: Trace, span: Span) -> str:
    return source_line(trace, span).partition("  #")[0].expandtabs().strip()


def subjects(trace: Trace, renamed: dict[str, str]) -> Iterator[tuple[str, Compile]]:
    """Yield each compile with a name that an edit elsewhere in the program leaves alone."""
    resumes: dict[tuple[str, str], list[int | None]] = {}
    seen: Counter[str] = Counter()
    for compile in trace.compiles.values():
        function, code = trace.functions[compile.function].name, trace.codes[compile.code].name
        function, code = renamed.get(function, function), renamed.get(code, code)
        points = resumes.setdefault((function, code), [None])
        if compile.resume_offset not in points:
            points.append(compile.resume_offset)
        name = function if code == function else f"{function} > {code}"
        if compile.resume_offset is not None:
            name += f" after break {points.index(compile.resume_offset)}"
        seen[name] += 1
        yield (name if seen[name] == 1 else f"{name}, compile {seen[name]}"), compile


def _of_graph(trace: Trace, graph: Graph) -> Iterator[tuple[str, ComparedFact]]:
    compile = graph.compile
    for kernel in graph.kernels:
        ops = ", ".join(op for op in kernel.ops if op != "const")
        at = Moment(compile, kernel.steps[0]) if kernel.steps else None
        grid = "×".join(map(str, kernel.grid))
        yield "kernels", ComparedFact(f"{kernel.core} [{grid}] {ops}", at)
    if graph.simulation:
        yield "memory", ComparedFact(f"workspaces {graph.simulation.workspace_bytes:,} bytes")
    for name, program in memory.hungriest(trace, compile).items():
        yield "memory", ComparedFact(f"{name} {memory.highest(program, name):,} bytes")
    cut = " (cut short)" if graph.tasks_cut else ""
    cycles, tasks = counted(graph.makespan, "cycle"), counted(graph.tasks, "task")
    yield "makespan", ComparedFact(f"{cycles}, {tasks} on {graph.device}{cut}")


def last_graph(trace: Trace, compile: int) -> Stage | None:
    """Return the stage that stands for the optimized graph, or else for the captured."""
    found = (stages.stored_stage(trace, compile, role) for role in ("optimized", "captured"))
    return next(filter(None, found), None)


def _of_dumped_graph(trace: Trace, graph: Graph) -> Iterator[tuple[str, ComparedFact]]:
    compile, schedule = graph.compile, schedule_of(trace, graph.id)
    for name, program in memory.hungriest(trace, compile).items():
        yield "memory", ComparedFact(f"{name} {memory.highest(program, name):,} bytes")
    if graph.seconds:  # Its slices time the compiler, and depend on what was cached.
        return
    for kernel in sorted(range(len(graph.kernels)), key=schedule.name):
        tasks = f": {counted(len(schedule.by_kernel[kernel]), 'task')}" if graph.tasks else ""
        yield "kernels", ComparedFact(schedule.name(kernel) + tasks)
    if graph.tasks:
        yield "makespan", ComparedFact(extent(graph))


def _of_compile(trace: Trace, compile: Compile) -> Iterator[tuple[str, ComparedFact]]:
    start = Moment(compile.id, 0)
    yield "calls", ComparedFact("recompiled" if compile.failed is not None else "compiled", start)
    for stop in (each for each in stops(compile) if each.counted):
        at = Moment(compile.id, capture.stop_step(trace, compile.id))
        yield "breaks", ComparedFact(f"{stop.reason} at: {_quoted(trace, stop.stack[-1][1])}", at)
    for declined in compile.declined:
        why = _NAMED_PLACE.sub("…", declined.message)
        yield "breaks", ComparedFact(f"{declined.what} not in the graph: {why}", start)
    guards = (each for each in capture.events_of(trace, compile.id) if each.kind == "guard")
    for each in sorted(guards, key=lambda guard: guard.text):
        at = Moment(compile.id, each.step)
        yield "guards", ComparedFact(_NAMED_PLACE.sub("…", each.text), at)
    if graph := trace.graph_of(compile.id):
        if trace.holds(Part.IR):
            yield from _of_graph(trace, graph)
        else:
            yield from _of_dumped_graph(trace, graph)


def facts_of(trace: Trace, renamed: dict[str, str]) -> Facts:
    """Return all that a diff compares, by its section and subject."""
    facts: Facts = {}
    if trace.holds(Part.CALLS):
        for function in trace.functions.values():
            outcomes = sorted(outcomes_of(trace)[function.id].items())
            calls = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes)
            fact = ComparedFact(f"{calls} on {function.backend}")
            subject = f"calls of {renamed.get(function.name, function.name)}"
            facts.setdefault(("calls", subject), []).append(fact)
    for each in findings.fallbacks(trace):
        fact = ComparedFact(f"fallback ({each.reason}) at: {_quoted(trace, each.span)}")
        name = trace.functions[each.function].name
        facts.setdefault(("breaks", renamed.get(name, name)), []).append(fact)
    for subject, compile in subjects(trace, renamed):
        for section, fact in _of_compile(trace, compile):
            facts.setdefault((section, subject), []).append(fact)
    return facts
