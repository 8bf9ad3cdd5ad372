"""A graph's real run on the CPU: its tasks by thread, and its time by source line."""

from collections import Counter, defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from pijit.trace.events import Measurement, Simulation, Task
from pijit_inspector.queries import capture
from pijit_inspector.queries.capture import Moment
from pijit_inspector.queries.schedule import Schedule, checked_schedule
from pijit_inspector.queries.trace import Trace, remembered

MAX_THREADS = 4096


class LineTime(NamedTuple):
    file: int
    line: int
    nanoseconds: float
    share: float


@remembered
def _by_graph(trace: Trace) -> dict[int, list[Measurement]]:
    found: dict[int, list[Measurement]] = {}
    for record in trace.measurements.values():
        found.setdefault(record.graph, []).append(record)
    return found


def latest(trace: Trace, graph: int) -> Measurement | None:
    return runs[-1] if (runs := _by_graph(trace).get(graph)) else None


def is_first(trace: Trace, record: Measurement) -> bool:
    """A graph's first run also gets its memory and starts the threads."""
    return _by_graph(trace)[record.graph][0].id == record.id


@remembered
def schedule(trace: Trace, measurement: int) -> Schedule:
    record = trace.measurements[measurement]
    tasks: list[Task] = trace.reader.blob(record.tasks, list[Task])
    busy: Counter[int | None] = Counter()
    for task in tasks:
        busy[task.lane] += task.end - task.start
    threads = range(min(record.threads, MAX_THREADS))
    shares = [] if record.tasks_cut else [busy[n] / max(record.total, 1) for n in threads]
    graph = replace(
        trace.graphs[record.graph],
        lanes=[f"CPU {thread}" for thread in threads],
        kernels=record.kernels,
        makespan=record.total,
        simulation=Simulation(utilisation=shares),
    )
    return checked_schedule(trace, graph, tasks)


@remembered
def by_line(trace: Trace, measurement: int) -> list[LineTime]:
    """Longest first. Fused ops cannot be timed apart, so they share by their estimated work."""
    record, totals = trace.measurements[measurement], defaultdict[tuple[int, int], float](float)
    compile = trace.graphs[record.graph].compile
    for kernel, spent in zip(record.kernels, record.spent, strict=False):
        has_work = len(kernel.work) == len(kernel.steps) and max(kernel.work, default=0) > 0
        weights = kernel.work if has_work else [1.0] * len(kernel.steps)
        spans = (capture.span_at(trace, Moment(compile, step)) for step in kernel.steps)
        parts = [(x, work) for x, work in zip(spans, weights, strict=True) if x and work > 0]
        all_work = sum(work for _, work in parts)
        for span, work in parts if spent else ():
            totals[span.file, span.line] += spent * work / all_work
    whole = sum(totals.values()) or 1
    times = (LineTime(*line, spent, spent / whole) for line, spent in totals.items())
    return sorted(times, key=lambda each: -each.nanoseconds)
