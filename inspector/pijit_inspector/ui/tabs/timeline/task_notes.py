"""A simulated task in words, and the scheduler's queues at one time."""

import math
from collections.abc import Iterator

from pijit.trace.task_index import kind_of
from pijit_inspector.queries.backend.programs import TaskProgram
from pijit_inspector.queries.model.schedule import Schedule, instant, lasting
from pijit_inspector.queries.model.timetable import MOST_NEIGHBOURS
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import abridged, clipped, counted, ranges
from pijit_inspector.ui.charts.pictures import PipeChart
from pijit_inspector.ui.panes.explanations import fact, quoted_steps
from pijit_inspector.ui.widgets.listing import ListRow
from pijit_inspector.ui.widgets.notes import Picture, Unbroken
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import HEADING, QUIET, kernel_colour

NEEDED, NEEDING = "<", ">"
_MOST_LISTED, _MOST_OPS = 40, 64


def _tasks(numbers: list[int]) -> str:
    if len(numbers) > MOST_NEIGHBOURS:
        return f"over {MOST_NEIGHBOURS:,} tasks"
    listed = abridged(ranges(numbers).split(", "), 3) if len(numbers) < 50 else ""
    if not listed or "more" in listed:
        return counted(len(numbers), "task") if numbers else "nothing"
    return f"{'tasks' if len(numbers) > 1 else 'task'} {listed}"


def _op_line(run: TaskProgram, place: int, is_chosen: bool) -> Styled:
    op, tensor = run.program.ops[place], run.program.by_magic.get(run.program.ops[place].result)
    line = plain("◆ " if is_chosen else "  ", (f"{op.opcode:<11}", "bold blue"))
    if tensor:
        shape = "×".join(map(str, run.sizes(tensor.dynvalidshape) or tensor.validshape))
        operands = ", ".join(map(run.program.name, op.operands))
        made = (f" {tensor.rawtensor.dtype} {shape}".rstrip(), "green")
        line = plain(
            line,
            (operands, "cyan"),
            " → ",
            (run.program.name(tensor.magic), "cyan"),
            made,
            fact(" in", tensor.memory),
        )
    return Unbroken(line)


def clock(schedule: Schedule, time: float, state: str) -> str:
    """Say where the playhead is. Beside a longer schedule, it may be past this one's end."""
    graph = schedule.graph
    end = instant(graph, graph.makespan)
    if time > schedule.length:
        return f"Ended at {end}"
    return f"{state} at {instant(graph, time)} of {end.removeprefix(graph.unit).strip()}"


def details(
    trace: Trace, schedule: Schedule, number: int, run: TaskProgram | None, op: int | None
) -> Iterator[Styled | Picture]:
    """Describe a task: its kernel, times, neighbours and source, and its pipes and tile ops."""
    task, kernel, graph = schedule.tasks[number], schedule.kernel_of(number), schedule.graph
    part = ""
    if graph.kernels[kernel].node is None and trace.holds(Part.SIMULATION):
        part = f", part {task.index + 1:,}"
        if not task.trip:
            part += f" of {math.prod(graph.kernels[kernel].grid):,}"
    name = (schedule.name(kernel), f"bold {kernel_colour(kernel)}")
    yield plain(name, f"{part}, on {schedule.core(number)}")
    traits = "".join(f" · {trait}" for trait in schedule.traits(number))
    when = f"{graph.unit}s {task.start:,} to {task.end:,}"
    if graph.unit == "ns":
        when = f"{lasting(graph, task.end - task.start)}, from {instant(graph, task.start)}"
    yield plain(when, (traits, QUIET))
    if waits := schedule.waits(number):
        yield fact("waited", ", then ".join(waits))
    before, after = (_tasks(schedule.neighbours(schedule.whole(number), way)) for way in (-1, 1))
    if schedule.has_dependencies:
        yield plain(fact(f"{NEEDED} needs", before), fact(f"  {NEEDING} needed by", after))
    elif task.successors or schedule.predecessors[number]:
        yield plain(fact(f"{NEEDED} flows from", before), fact(f"  {NEEDING} to", after))
    yield from (plain((line, QUIET)) for line in task.about)
    yield from quoted_steps(trace, graph.compile, graph.kernels[kernel].steps, 4)
    if run and run.task == number and run.stints:
        yield plain(("Pipes", HEADING), (f" over {max(x.end for x in run.stints):,} cycles", QUIET))
        yield PipeChart(run.stints, [each.opcode for each in run.program.ops], op)
    if run and run.task == number:
        yield plain(("Tiles", HEADING), ("  i and I choose one", QUIET))
        places = range(len(run.program.ops))
        shown = places[(op or 0) // _MOST_OPS * _MOST_OPS :][:_MOST_OPS]
        yield from (_op_line(run, place, place == op) for place in shown)
        if rest := len(places) - len(shown):
            yield plain((f"  and {rest:,} more, which i and I reach", QUIET))


def queue_rows(
    schedule: Schedule, time: float, chosen: int | None
) -> list[tuple[ListRow, int | None]]:
    """List the ready queues and the blocked tasks, each row with the task that it leads to."""
    rows: list[tuple[ListRow, int | None]] = []
    waiting = None
    if chosen is not None and schedule.readies[chosen] <= time < schedule.starts[chosen]:
        waiting = kind_of(schedule.graph.lanes[schedule.lane_of(chosen)])
    for kind, (length, first) in schedule.queues(time, _MOST_LISTED).items():
        text = plain(
            (f"{clipped(kind, 5):<5} ", "bold"),
            (f"{length:>3,} ready ", QUIET),
            " ".join(map(str, first)),
            " …" if len(first) < length else "",
        )
        rows.append((ListRow(text, kind == waiting), next(iter(first), None)))
    blocked = schedule.blocked(time, _MOST_LISTED + 1)
    for task, left, total in blocked[:_MOST_LISTED]:
        kernel = schedule.kernel_of(task)
        name = (f"{schedule.name(kernel, short=True):<4}", kernel_colour(kernel))
        waits = f"waits for {left} of {total}" if left else "waits to be started"
        rows.append(
            (ListRow(plain(f"{task:>5} ", name, (f" {waits}", QUIET)), task == chosen), task)
        )
    if len(blocked) > _MOST_LISTED:
        rows.append((ListRow(plain(("    … and later tasks", QUIET))), None))
    return rows
