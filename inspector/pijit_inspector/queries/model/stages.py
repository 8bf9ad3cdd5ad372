"""Each stage of a compile as linked lines of text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pijit.trace.events import Graph, Instruction, Line, Stage
from pijit_inspector.queries.model import cpu_facts, inferring, measured, texts
from pijit_inspector.queries.model.capture import Moment, events_of, last_step
from pijit_inspector.queries.model.schedule import extent, schedule_of
from pijit_inspector.queries.model.sites import sites_of
from pijit_inspector.queries.store.lazy import Lazy
from pijit_inspector.queries.store.notations import Notation, TextListing
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import MODEL_NOTE, ranges

BYTECODE, GUARDS, SCHEDULE, MEASURED = "bytecode", "guards", "schedule", "measured"
CPU_KERNELS = "cpu_kernels"
_PURPOSES = {
    BYTECODE: "the instructions that capture interpreted, with the functions that it inlined",
    GUARDS: "what must hold for a call to reuse this compile",
    MEASURED: "one real run on the CPU, by source line and by task",
    "captured": "as capture built it; @N is a node's step",
    "optimized": "the graph after the passes that every backend shares",
    "fused": "nodes grouped into kernels for the simulated NPU, within the control program",
    "tiled": "each kernel as one program over tiles, run once for each task",
    "memory": "where each value lives, in global and on-core memory",
    "encoded": "the records of the block of bytes that the simulator runs",
    SCHEDULE: f"when and where each task runs; {MODEL_NOTE}",
    "cpu_fused": "nodes grouped into kernels for this CPU",
    "cpu_tiled": "the tile programs for this CPU",
    "llvm": "the LLVM IR of the control program and the native kernels",
    "assembly": "the machine code that LLVM made of it",
    CPU_KERNELS: "how well each CPU kernel ran, and its instructions by line; K shows more",
}


def stages_of(trace: Trace, compile: int) -> list[str]:
    """Return the names of a compile's stages, in the order in which they are listed."""
    graph = trace.graph_of(compile)
    names = [stage.name for stage in graph.stages] if graph else []
    if trace.holds(Part.BYTECODE):
        names = [BYTECODE, GUARDS, *names]
    elif trace.compiles[compile].guards:
        names.append(GUARDS)
    if graph is None:
        return names
    if graph.tasks or trace.holds(Part.SIMULATION):
        names.insert(names.index("encoded") + 1 if "encoded" in names else len(names), SCHEDULE)
    if measured.latest(trace, graph.id):
        names.append(MEASURED)
    if graph.cpu_kernels:
        names.append(CPU_KERNELS)
    return names


def stage_names(trace: Trace) -> list[str]:
    return list(dict.fromkeys(name for each in trace.compiles for name in stages_of(trace, each)))


def stored_stage(trace: Trace, compile: int, name: str) -> Stage | None:
    """Find a stage by its name, or by that of pijit's stage which it stands for."""
    graph = trace.graph_of(compile)
    stages = graph.stages if graph else []
    standing_in = (each for each in reversed(stages) if name in each.role.split())
    return next((each for each in stages if each.name == name), None) or next(standing_in, None)


def notation_of(trace: Trace, compile: int, name: str) -> str:
    """Name the notation that a stage is written in. pijit's own has no name."""
    if trace.holds(Part.IR):
        return "llvm" if name == "llvm" else ""
    stage = stored_stage(trace, compile, name)
    return stage.notation if stage else ""


def purpose(trace: Trace, compile: int, name: str) -> str:
    """Say in a few words what a stage is or does."""
    stage = stored_stage(trace, compile, name)
    if stage and not trace.holds(Part.IR):
        return "this pass changed nothing" if stage.changes == 0 else stage.rule
    if name == SCHEDULE and (graph := trace.graph_of(compile)) and graph.clock:
        return graph.clock
    if stage is None or stage.rewrites is None:
        return _PURPOSES.get(name, "")
    return stage.rule if stage.rewrites else "this pass changed nothing"


def instruction_text(instruction: Instruction) -> str:
    return f"{instruction.offset:>4} {instruction.name:<16} {instruction.argument}".rstrip()


def visited(trace: Trace, compile: int) -> dict[int, dict[int, list[int]]]:
    """Map each code that capture entered to the steps at each of its offsets."""
    sites = sites_of(trace, compile)
    codes: dict[int, dict[int, list[int]]] = {trace.compiles[compile].code: {}}
    for (code, offset), own in sites.at_instruction.items():
        if steps := sites.steps(own):
            codes.setdefault(code, {})[offset] = steps
    return codes


def _bytecode_lines(trace: Trace, compile: int) -> Iterator[Line]:
    for number, steps in visited(trace, compile).items():
        code, last_line = trace.codes[number], None
        yield Line(f"# {code.name} ({trace.place(code.span)})")
        for instruction in code.instructions:
            line = instruction.span.line if instruction.span else last_line
            margin = (
                f"{'' if line == last_line else line:>4} {'>' if instruction.starts_block else ' '}"
            )
            yield Line(
                margin + instruction_text(instruction), tuple(steps.get(instruction.offset, ()))
            )
            last_line = line


def _schedule_lines(trace: Trace, graph: Graph) -> Sequence[Line]:
    """Return a heading, and then a line for each task in the order of their numbers."""
    schedule = schedule_of(trace, graph.id)
    heading = [f"{extent(graph)}; {graph.clock or MODEL_NOTE}"]
    if graph.tasks_cut:
        why = f": {schedule.summary.why_cut}" if schedule.summary.why_cut else ""
        heading.append(f"only the first {len(schedule.order):,} tasks were recorded{why}")
    heading += schedule.totals()

    def line(row: int) -> Line:
        if (number := row - len(heading)) < 0:
            return Line(f"# {heading[row]}")
        task, where = schedule.tasks[number], "hub"
        if task.lane is not None and task.kernel is not None:
            part = f"[{task.index}]" if trace.holds(Part.SIMULATION) else ""
            where = f"{schedule.name(task.kernel)}{part} on {graph.lanes[task.lane]}"
        text = f"task {number} = {where} ready={task.ready} start={task.start} end={task.end}"
        text += f" -> {ranges(task.successors)}" if task.successors else ""
        waits = [f"waited {' and '.join(phrases)}"] if (phrases := schedule.waits(number)) else []
        if notes := schedule.traits(number) + waits + list(task.about):
            text += f"  # {'; '.join(notes)}"
        steps = () if task.kernel is None else graph.kernels[task.kernel].steps
        return Line(text, tuple(steps), None, task.kernel)

    return Lazy(len(heading) + len(schedule.tasks), line)


def row_of_task(trace: Trace, graph: Graph, task: int) -> int:
    tasks = schedule_of(trace, graph.id).tasks
    return len(listing(trace, graph.compile, SCHEDULE)) - len(tasks) + task


def _guard_lines(trace: Trace, compile: int) -> Iterator[Line]:
    for event in events_of(trace, compile):
        if event.kind == "guard":
            yield Line(f"{event.text}  # {trace.place(event.span)}", (event.step,))


def _measured_lines(trace: Trace, measurement: int) -> list[Line]:
    record, schedule = trace.measurements[measurement], measured.schedule(trace, measurement)
    lines = [Line(f"# {measured.totals(trace, record)}")]
    for each in measured.by_line(trace, measurement):
        place = f"{trace.files[each.file].path}:{each.line}"
        lines.append(Line(f"# {place}: {each.amount}, {each.share:.0%} of the tasks' time"))
    if record.tasks_cut:
        lines.append(Line(f"# only the first {len(schedule.tasks):,} tasks are listed"))
    for number in schedule.order:
        task, kernel = schedule.tasks[number], schedule.kernel_of(number)
        text = f"{schedule.name(kernel)}[{task.index}] on thread {task.lane}"
        lines.append(
            Line(f"{text} start={task.start} end={task.end}", (*record.kernels[kernel].steps,))
        )
    return lines


@remembered
def listing(trace: Trace, compile: int, name: str) -> Sequence[Line]:
    """Return the lines of a stage, which are none if the compile has no such stage."""
    graph = trace.graph_of(compile)
    if name == MEASURED:
        record = graph and measured.latest(trace, graph.id)
        return _measured_lines(trace, record.id) if record else []
    if name == CPU_KERNELS:
        return list(cpu_facts.listing(trace, compile))
    if name == GUARDS:
        return list(_guard_lines(trace, compile))
    if name == BYTECODE:
        return list(_bytecode_lines(trace, compile)) if trace.holds(Part.BYTECODE) else []
    stage = stored_stage(trace, compile, name)
    if graph is None or stage is None:
        return _schedule_lines(trace, graph) if graph and name == SCHEDULE else []
    if stage.notation:
        return inferring.linked(trace, compile, texts.place_of(trace, compile, stage))
    lines: list[Line] | str = trace.reader.blob(stage.listing, list[Line] | str)
    if isinstance(lines, str):
        return Notation().lines(TextListing(lines))
    trace.require("kernel", (line.kernel for line in lines), range(len(graph.kernels)))
    return lines


@remembered
def tile_op_lines(trace: Trace, compile: int) -> dict[tuple[int, int], int]:
    """Map each kernel and place in its program to the row of the ``tiled`` listing."""
    found: dict[tuple[int, int], int] = {}
    counts: Counter[int] = Counter()
    for index, line in enumerate(listing(trace, compile, "tiled")):
        is_op = line.node is not None and not line.text.lstrip().startswith(("#", "kernel "))
        if is_op and line.kernel is not None:
            found[line.kernel, counts[line.kernel]] = index
            counts[line.kernel] += 1
    return found


@remembered
def _first_shown(trace: Trace, compile: int) -> list[tuple[int, Line]]:
    """Return each line inside the captured graph, with the step from which it is there.

    A region opens with its first node. It closes, and its results follow, with its last.
    """
    lines = listing(trace, compile, "captured")[1:-2]
    steps: list[int] = []
    opened: list[int] = []
    closed_at = 0
    for index, line in enumerate(lines):
        step = min(line.steps, default=0)
        if line.node is None and line.text.endswith("{"):
            opened.append(index)
        elif line.node is None and opened:
            first, inside = opened[-1], steps[opened[-1] + 1 :]
            steps[first] = max(min(inside, default=0), *steps[:first][-1:], 0)
            step = closed_at = max(steps[first:])
            opened = opened[:-1] if line.text.endswith("}") else opened
        elif " = result " in line.text:
            step = max(step, closed_at)
        steps.append(step)
    return list(zip(steps, lines, strict=True))


def built_by(trace: Trace, at: Moment) -> list[Line]:
    """Return the captured nodes up to and including one step's. The last step has them all."""
    is_last = at.step >= last_step(trace, at.compile)
    return [line for step, line in _first_shown(trace, at.compile) if is_last or step <= at.step]
