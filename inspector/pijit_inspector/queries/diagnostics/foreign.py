"""What can be said of another tool's dump, from no more than it holds."""

from collections import Counter
from collections.abc import Iterator
from operator import itemgetter

from pijit.trace.events import Compile, Graph, Pass, Span
from pijit_inspector.queries.backend import slices
from pijit_inspector.queries.diagnostics.causes import Answer
from pijit_inspector.queries.model import findings, stages, texts
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.model.schedule import extent, lasting, schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import NOWHERE, Selection
from pijit_inspector.queries.passes import fate, runs
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import abridged, counted, duration

MOST_NAMED = 8
NOT_LINKED = "The dump links no operation to this line."


def _pipeline_line(trace: Trace, graph: Graph) -> str:
    """Sum up a function, as in ``graph 0 · 57 → 62 operations · 31 of 80 stages change it``."""
    last = stages.stored_stage(trace, graph.compile, "optimized")
    if len(graph.stages) == 1 or last is None:
        return f"graph {graph.id} · {counted(graph.operations, 'operation')}"
    changed = sum(bool(each.changes) for each in graph.stages)
    sizes = f"{graph.operations:,} → {counted(last.ops or 0, 'operation')}"
    return f"graph {graph.id} · {sizes} · changed in {changed:,} of {len(graph.stages):,} stages"


def compile_line(trace: Trace, compile: Compile) -> str:
    graph = trace.graph_of(compile.id)
    parts = [findings.ending(trace, compile)] if compile.stop else []
    if graph and runs.is_log(trace):
        return _pipeline_line(trace, graph)
    if graph and (graph.stages or graph.tasks):
        parts.append(f"graph {graph.id}")
        if graph.operations:
            parts.append(counted(graph.operations, "operation"))
        if graph.stages:
            parts.append(counted(len(stages.stages_of(trace, compile.id)), "stage"))
        if graph.tasks and not graph.seconds:
            parts.append(extent(graph))
    if graph and graph.seconds:
        parts.append(f"compiled in {duration(sum(graph.seconds.values()))}")
    return " · ".join(parts) or "nothing more is known"


def fate_lines(trace: Trace, chosen: Selection) -> list[str]:
    """Say what each stage made of the selected source lines."""
    found = fate.of_locations(trace, chosen.compile, chosen.steps - {NOWHERE})
    return fate.told(trace, chosen.compile, found) or [NOT_LINKED]


def fates(trace: Trace, file: int, line: int) -> list[Answer]:
    """Say what became of a line in each function of a log that has it, survivors first."""
    compiles = texts.compiles_by_line(trace).get((file, line), [])
    answers: list[tuple[bool, Answer]] = []
    for compile in compiles[:MOST_NAMED]:
        own = locations_of(trace, compile).on((file, line))
        found = fate.of_locations(trace, compile, frozenset(own))
        if lines := fate.told(trace, compile, found):
            where = f" in {trace.title(compile)} (graph {compile})" if len(trace.graphs) > 1 else ""
            at, spans = Moment(compile, own[0]), [Span(file, line, line)]
            answer = Answer("fate", f"What became of it{where}?", lines, at, spans, [], fate=found)
            answers.append((bool(found.end), answer))
    listed = [answer for _, answer in sorted(answers, key=itemgetter(0))]
    if rest := compiles[MOST_NAMED:]:
        names = [abridged((f"{trace.title(x)} (graph {x})" for x in rest), MOST_NAMED)]
        listed.append(Answer("fate", "Which other functions have it?", names, None, [], []))
    return listed


def why_unlinked(trace: Trace) -> list[str]:
    """Say that no op has a line, and how the dump could have missed one."""
    if not runs.is_log(trace):
        return [NOT_LINKED]
    lines = [NOT_LINKED, *trace.origin.notes]
    firsts = (each.stages[0] for each in trace.graphs.values() if each.stages[0].ops)
    passes = {each.name for each in trace.reader.items(Pass) if each.changed is None}
    if names := abridged(dict.fromkeys(x.name for x in firsts if x.name in passes), 3):
        lines.append(f"The dump lacks what {names} was given, so that may have removed its work.")
    if any(x.notation == "llvm" and not x.table for g in trace.graphs.values() for x in g.stages):
        lines.append("Only its whole modules name their source lines; the rest are inferred.")
    return lines


def slice_answers(trace: Trace, chosen: Selection) -> list[Answer]:
    """Describe the selected slice. If a dump has only times, some slice is always selected."""
    if trace.holds(Part.SIMULATION):
        return []
    graph = trace.graph_of(chosen.compile)
    task = selection.shown_task(trace, chosen) if trace.lacks(Part.STAGES) else chosen.task
    if graph is None or task is None:
        return []
    schedule = schedule_of(trace, graph.id)
    question = f"Where does the time of {schedule.name(schedule.kernel_of(task))} go?"
    return [Answer("slice", question, list(slices.described(schedule, task)), chosen.at, [], [])]


def _time_answer(trace: Trace, graph: Graph) -> Answer:
    schedule, spent = schedule_of(trace, graph.id), Counter[int]()
    path = schedule.summary.critical_path
    for number in path:
        spent[schedule.kernel_of(number)] += schedule.ends[number] - schedule.starts[number]
    if not path:
        spent.update(dict(enumerate(schedule.times_by_kernel())))
    lines = ["along the critical path:" if path else "by name, with what each slice encloses:"]
    for kernel, time in spent.most_common(MOST_NAMED):
        lines.append(f"{lasting(graph, time):>14}  {schedule.name(kernel)}")
    if path:
        idle = lasting(graph, max(graph.makespan - spent.total(), 0))
        lines.append(f"{idle:>14}  between its {counted(len(path), 'task')}")
    at = Moment(graph.compile, NOWHERE)
    return Answer("time", "Where does the time go?", lines, at, [], [], 0.0, extent(graph))


def time_answers(trace: Trace) -> Iterator[Answer]:
    """Say where each timeline's time goes, unless it times the compiler itself."""
    if trace.holds(Part.SIMULATION):
        return
    for graph in trace.graphs.values():
        if graph.tasks and not graph.seconds:
            yield _time_answer(trace, graph)
