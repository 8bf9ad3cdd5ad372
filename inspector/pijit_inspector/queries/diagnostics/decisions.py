"""Why the back end did as it did: host ops, fusion, tile shapes, copies, waits and bottlenecks."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from pijit.trace.events import Graph, Int
from pijit.trace.hints import Hint
from pijit_inspector.queries.backend import programs, windows
from pijit_inspector.queries.backend.programs import TaskProgram
from pijit_inspector.queries.diagnostics import repeats
from pijit_inspector.queries.diagnostics.causes import Answer
from pijit_inspector.queries.model import calls, capture, measured, stages
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.schedule import instant, schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breakpoints import op_name
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import abridged, counted, nanoseconds

_MEMORY_PIPES = ("copy_in", "copy_out", "move")


class _FusionRefusal(Struct):
    node: Int
    reason: str
    kernel: Int | None = None
    """The kernel that it was kept out of."""


class _KernelDecision(Struct):
    id: Int
    nodes: list[Int] = []
    why_on_host: str | None = None


class _FusionDecisions(Struct):
    kernels: list[_KernelDecision] = []
    refusals: list[_FusionRefusal] = []


@remembered
def _fused(trace: Trace, compile: int, name: str) -> _FusionDecisions:
    stage = stages.stored_stage(trace, compile, name)
    if stage is None:
        return _FusionDecisions()
    found: _FusionDecisions = trace.reader.blob(stage.data, _FusionDecisions)
    return found


def _about(
    trace: Trace,
    at: Moment,
    kind: str,
    question: str,
    *lines: str,
    hint: str = "",
    subject: str = "",
) -> Answer:
    """Make an answer about the source line of a step."""
    span = capture.span_at(trace, at)
    spans, hints = [span] if span else [], [hint] if hint else []
    return Answer(kind, question, list(lines), at, spans, hints, subject=subject)


def host_ops(trace: Trace, graph: Graph) -> Iterator[Answer]:
    """Explain each op left to NumPy, with its time in the latest timed run of its graph."""
    if not trace.holds(Part.IR):
        return
    record, compile = measured.latest(trace, graph.id), graph.compile
    runs = calls.count_through(trace, [compile])
    spent = zip(record.kernels, record.spent, strict=False) if record else ()
    by_step: Counter[int] = Counter()
    for kernel, ns in spent:
        if kernel.steps:
            by_step[kernel.steps[0]] += ns
    named = ((x.steps[:1], name) for x in (record.kernels if record else ()) for name in x.ops)
    routines = {(*steps, name) for steps, name in named if name.startswith("routine ")}
    ruled = {n: x.why_on_host for x in _fused(trace, compile, "cpu_fused").kernels for n in x.nodes}
    for line in stages.listing(trace, compile, "optimized"):
        why = ruled.get(-1 if line.node is None else line.node)
        if line.steps and (why or op_name(line.text) == "host"):
            name = line.text.partition("call=")[2][1:].partition("(")[0] or op_name(line.text)
            if stated := re.search(r"why=(['\"])(.*?)\1", line.text):
                why = stated[2]
            if (line.steps[0], f"routine {name}") in routines:
                why = ", and ".join(filter(None, [why, "native code runs it with no Python"]))
            why = why or "pijit has no code of its own for it, or for this form of the call"
            answer = _about(
                trace,
                Moment(compile, line.steps[0]),
                "host op",
                f"Why is {name} left to NumPy?",
                f"{name}: {why}",
                "it stays in the graph, but nothing fuses across it",
                subject=f"%{line.node}",
            )
            took, cost = by_step[line.steps[0]], ""
            if record and took:
                cost = (
                    f"{nanoseconds(took)} in one timed run, in call {record.call}; "
                    f"{counted(runs, 'call')} ran its graph"
                )
            yield answer._replace(seconds=took / 1e9, cost=cost)


def _unfused(trace: Trace, chosen: Selection) -> Iterator[Answer]:
    """Explain why the selected nodes were not fused with their neighbours."""
    compile, fused = chosen.compile, _fused(trace, chosen.compile, "fused")
    lines = stages.listing(trace, compile, "fused")
    own = {line.node for line in lines if chosen.lights(line)}
    members: dict[int | None, list[int]] = {each.id: each.nodes for each in fused.kernels}
    texts = {line.node: line.text for line in reversed(lines)}
    for each in sorted(fused.refusals, key=lambda refusal: refusal.node):
        inside = members.get(each.kernel, ())
        if each.node not in own and own.isdisjoint(inside):
            continue
        users = (
            n for n in inside if f"%{each.node}" in texts.get(n, "").replace(",", " ").split()[2:]
        )
        user = next(users, None)
        if each.node in own or (user is not None and user in own):
            other = f"kernel {each.kernel}"
            if user is not None:
                other = selection.node_name(trace, compile, user)
            name = selection.node_name(trace, compile, each.node)
            question, subject = f"Why are {name} and {other} not fused?", f"{name} with {other}"
            yield _about(trace, chosen.at, "not fused", question, each.reason, subject=subject)


def _copy(trace: Trace, chosen: Selection, run: TaskProgram) -> Iterator[Answer]:
    """Explain the selected copy, or else all copies that the selected node causes."""
    program, lines = run.program, []
    for place, op in enumerate(program.ops):
        is_wanted = place == chosen.op if chosen.op is not None else op.node == chosen.node
        source, target = (
            program.by_magic.get(each) for each in (next(iter(op.operands), None), op.result)
        )
        if not (is_wanted and source and target and op.opcode in _MEMORY_PIPES):
            continue
        named = (each for each in (source, target) if each.buffer is not None)
        buffer = next(
            (programs.tiled(trace, chosen.compile).buffers[x.buffer or 0].name for x in named), ""
        )
        if target.memory == windows.GLOBAL:
            is_shared = buffer.startswith(("workspace", "scalar"))
            reason = "something after this kernel reads it" if is_shared else "the caller gets it"
            name = program.name(source.magic)
            lines.append(f"{name} goes from {source.memory} to {buffer}, since {reason}")
        else:
            user = next(
                (each.opcode for each in program.ops if op.result in each.operands), "the core"
            )
            origin = buffer or source.memory
            user = "the way to the cube" if user == "move" else user
            name = program.name(target.magic)
            lines.append(f"{name} comes from {origin}, since {user} needs it in {target.memory}")
    if lines:
        question = (
            f"Why {'this copy' if len(lines) == 1 else 'these copies'} in kernel {program.kernel}?"
        )
        yield _about(trace, chosen.at, "copy", question, *lines, subject=f"kernel {program.kernel}")


def _bottleneck(trace: Trace, chosen: Selection, run: TaskProgram) -> Iterator[Answer]:
    """Say whether moving data or computing takes more of a task's cycles."""
    busy: Counter[str] = Counter()
    for stint in run.stints:
        busy[stint.pipe] += stint.end - stint.start
    if not busy:
        return
    schedule, kernel = schedule_of(trace, run.graph), run.program.kernel
    moving = sum(cycles for pipe, cycles in busy.items() if pipe in _MEMORY_PIPES)
    computing = busy.total() - moving
    is_memory = moving > computing
    pipes = ", ".join(f"{pipe.replace('_', ' ')} {cycles:,}" for pipe, cycles in busy.most_common())
    lines = [
        f"{'memory' if is_memory else 'compute'}, in the model: "
        f"{moving:,} cycles move data and {computing:,} compute"
    ]
    lines += [f"by pipe, in task {run.task}: {pipes}"]
    if stall := schedule.stall_of(kernel):
        lines.append(f"its tasks also wait {counted(stall, 'cycle')} for the shared bandwidth")
    is_tiled = any(size != 1 for size in run.program.grid)
    hint = Hint.SWEEP.value if is_memory and is_tiled and trace.holds(Part.REPLAY) else ""
    yield _about(
        trace,
        chosen.at,
        "bound",
        f"Is {schedule.name(kernel)} bound by memory or by compute?",
        *lines,
        hint=hint,
        subject=schedule.name(kernel),
    )


def _wait(trace: Trace, graph: Graph, chosen: Selection) -> Iterator[Answer]:
    """Say what the selected task waited for."""
    schedule = schedule_of(trace, graph.id)
    if (task := selection.shown_task(trace, chosen)) is None or not chosen.kernels:
        return
    if not schedule.has_dependencies:
        return
    lines = [f"it waited {phrase}" for phrase in schedule.waits(schedule.whole(task))]
    if (other := schedule.held_up_by(task)) is not None:
        kernel = schedule.kernel_of(other)
        name, end = schedule.name(kernel), instant(graph, schedule.tasks[other].end)
        if ops := abridged(graph.kernels[kernel].ops, 4):
            name += f" ({ops})"
        lines.append(f"task {other} is of {name}, and ends at {end}")
    if not lines and trace.holds(Part.SIMULATION):
        lines.append("nothing: it was ready, and a core was free")
    elif not lines:
        lines.append("no other task")
    if schedule.is_critical(task):
        lines.append("it is on the critical path")
    yield _about(trace, chosen.at, "wait", f"What did task {task} wait for?", *lines)


def _decisions(trace: Trace, chosen: Selection) -> Iterator[Answer]:
    if (graph := trace.graph_of(chosen.compile)) is None:
        return
    yield from (x for x in host_ops(trace, graph) if x.at and x.at.step in chosen.steps)
    if chosen.task is not None:
        yield from _wait(trace, graph, chosen)
    yield from _unfused(trace, chosen)
    for kernel in progress.one_by_one("Reading the kernels", sorted(chosen.kernels)):
        if run := programs.run_of(trace, chosen, kernel):
            if run.program.note:
                question = f"Why does kernel {kernel} have this tile shape?"
                yield _about(
                    trace, chosen.at, "tile", question, run.program.note, subject=f"kernel {kernel}"
                )
            yield from _copy(trace, chosen, run)
            yield from _bottleneck(trace, chosen, run)
    if chosen.task is None:
        yield from _wait(trace, graph, chosen)


def of_selection(trace: Trace, chosen: Selection) -> list[Answer]:
    return repeats.grouped(_decisions(trace, chosen))
