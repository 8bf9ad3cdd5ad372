"""The simulated schedule of one call of a graph, arranged for looking up by time."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise

from pijit.trace.events import Graph, Simulation, Task
from pijit_inspector.queries.trace import Trace, remembered
from pijit_inspector.queries.wording import abridged, counted, nanoseconds, ranges

_CAUSES = {
    "data": "for {}",
    "copy-out": "for a copy-out of {}, but not for its end",
    "stitch": "for {}, which it is stitched to",
    "control": "for the control program, which needed {}",
    "window": "until {} ended an instance and made room for its own",
}


def kind_of(lane: str) -> str:
    return lane.rstrip("0123456789 ")


def lasting(graph: Graph, time: float) -> str:
    return nanoseconds(time) if graph.unit == "ns" else counted(int(time), graph.unit)


def instant(graph: Graph, time: float) -> str:
    return nanoseconds(time) if graph.unit == "ns" else f"{graph.unit} {int(time):,}"


def extent(graph: Graph) -> str:
    """For example ``96 tasks in 4,100 cycles on npu-small``."""
    where = f" on {graph.device}" * bool(graph.device)
    return f"{counted(graph.tasks, 'task')} in {lasting(graph, graph.makespan)}{where}"


class Schedule:
    """Tasks are named by their place in ``tasks``. Those of one lane never overlap."""

    def __init__(self, graph: Graph, tasks: list[Task]) -> None:
        self.graph, self.tasks = graph, tasks
        self.summary = graph.simulation or Simulation()
        self.critical = frozenset(self.summary.critical_path)
        self.length = max(graph.makespan, 1)
        self.lanes: list[list[int]] = [[] for _ in graph.lanes]
        self.by_kernel: list[list[int]] = [[] for _ in graph.kernels]
        self.order: list[int] = []
        """The tasks that do work, by their start."""
        for number in sorted(range(len(tasks)), key=lambda number: tasks[number].start):
            task = tasks[number]
            if task.lane is not None and task.kernel is not None:
                self.order.append(number)
                self.lanes[task.lane].append(number)
                for kernel in (task.kernel, *graph.kernels[task.kernel].inside):
                    self.by_kernel[kernel].append(number)
        self._ends = [[tasks[number].end for number in lane] for lane in self.lanes]

    def kernel_of(self, task: int) -> int:
        kernel = self.tasks[task].kernel
        assert kernel is not None, "a hub is never shown"
        return kernel

    def whole(self, task: int) -> int:
        """The cube part of a wrap has its edges, pipes and tiles with the vector part."""
        wrap = self.tasks[task].wrap
        return task if wrap is None else wrap

    def kernels_of(self, task: int) -> list[int]:
        """A serial task runs more than its own."""
        kernel = self.kernel_of(task)
        return [kernel, *self.graph.kernels[kernel].inside]

    def name(self, kernel: int, short: bool = False) -> str:
        """A step of the control program goes by its node."""
        record = self.graph.kernels[kernel]
        if record.name:
            return record.name
        if record.node is None:
            return f"k{kernel}" if short else f"kernel {kernel}"
        return f"%{record.node}" if short else f"%{record.node} {' '.join(record.ops)}"

    def held_up_by(self, number: int) -> int | None:
        """The task whose progress let this one start, seen through hubs."""
        task = self.tasks[self.whole(number)]
        return (
            self.through_hubs(task.released_by)
            if task.queued_behind is None
            else task.queued_behind
        )

    def through_hubs(self, number: int | None) -> int | None:
        seen = set()
        while number is not None and self.tasks[number].kernel is None and number not in seen:
            seen.add(number)
            number = self.tasks[number].released_by
        return None if number in seen else number

    def waits(self, number: int) -> list[str]:
        """Why a task did not run sooner, in order. Each phrase follows the word "waited"."""
        task, phrases = self.tasks[number], []
        if (by := self.through_hubs(task.released_by)) is not None and task.cause in _CAUSES:
            through = " through a hub" * (by != task.released_by)
            phrases.append(_CAUSES[task.cause].format(f"task {by}{through}"))
        if task.start > task.ready and self.graph.clock:
            phrases.append(f"{lasting(self.graph, task.start - task.ready)} more to be started")
        elif task.start > task.ready:
            holder = "" if task.queued_behind is None else f" that task {task.queued_behind} had"
            phrases.append(f"{lasting(self.graph, task.start - task.ready)} for a core{holder}")
        if task.stall:
            phrases.append(f"{counted(task.stall, 'cycle')} for the shared bandwidth")
        return phrases

    def traits(self, number: int) -> list[str]:
        task = self.tasks[number]
        traits = [f"trip {'.'.join(map(str, task.trip))}"] * bool(task.trip)
        if task.is_silent:
            traits.append("dead end" if task.kernel is None else "tail")
        if task.wrap is not None:
            traits.append(f"in a wrap with task {task.wrap}")
        if task.kernel is not None and (inside := self.graph.kernels[task.kernel].inside):
            traits.append(f"runs kernel{'s' * (len(inside) > 1)} {ranges(inside)}")
        return traits + ["critical"] * (number in self.critical)

    @cached_property
    def trips(self) -> list[int]:
        """The first task to start in each trip of a loop."""
        firsts: list[int] = []
        latest: tuple[int, ...] = ()
        for number, task in enumerate(self.tasks):
            if task.lane is None or task.wrap is not None:
                continue
            if task.trip and task.trip != latest:
                firsts.append(number)
            elif task.trip and task.start < self.tasks[firsts[-1]].start:
                firsts[-1] = number
            latest = task.trip
        return sorted(firsts, key=lambda number: self.tasks[number].start)

    def most_memory(self, start: float, end: float) -> int:
        """The most bytes that live values take in workspaces during that time."""
        changes = self.summary.memory
        first = bisect_right(changes, start, key=lambda change: change[0])
        last = bisect_left(changes, end, key=lambda change: change[0])
        return max((size for _, size in changes[max(first - 1, 0) : last]), default=0)

    def stitching(self) -> str:
        instances, stitches = self.summary.instances, self.summary.stitches
        return f"{counted(instances, 'instance')}, {stitches:,} stitches" if instances else ""

    def totals(self) -> list[str]:
        """What the call showed as a whole. Empty for a trace from before these were recorded."""
        summary, path = self.summary, self.summary.critical_path
        if not summary.utilisation:
            return []
        shares: dict[str, list[float]] = defaultdict(list)
        for lane, share in zip(self.graph.lanes, summary.utilisation, strict=False):
            shares[kind_of(lane)].append(share)
        busy = ", ".join(f"{kind} {sum(each) / len(each):.0%}" for kind, each in shares.items())
        live = self.most_memory(0, float("inf"))
        held = f"workspaces: {summary.workspace_bytes:,} bytes, of which at most {live:,} are live"
        lines = [f"busy: {busy}", f"critical path: {counted(len(path), 'task')}", self.stitching()]
        return [*filter(None, lines), *[held] * (not self.graph.clock)]

    def lane_of(self, task: int) -> int:
        lane = self.tasks[task].lane
        assert lane is not None, "a hub is never shown"
        return lane

    def task_during(self, lane: int, start: float, end: float) -> int | None:
        """The first task that a lane runs in that time."""
        place = bisect_right(self._ends[lane], start)
        found = self.lanes[lane][place : place + 1]
        return found[0] if found and self.tasks[found[0]].start < end else None

    def tasks_between(self, lane: int, edges: list[float]) -> list[int | None]:
        """``task_during`` for each stretch between two edges."""
        return [self.task_during(lane, start, end) for start, end in pairwise(edges)]

    def nearest(self, lane: int, time: float) -> int | None:
        place = bisect_right(self._ends[lane], time)
        return min(
            self.lanes[lane][max(place - 1, 0) : place + 1],
            key=lambda task: max(self.tasks[task].start - time, time - self.tasks[task].end + 1),
            default=None,
        )

    @cached_property
    def events(self) -> list[tuple[int, bool, int]]:
        """Each time at which a task ends or starts: the time, whether it starts, and the task."""
        ends = [(self.tasks[task].end, False, task) for task in self.order]
        return sorted(ends + [(self.tasks[task].start, True, task) for task in self.order])

    def along(self, task: int, direction: int) -> int | None:
        """The next task on the same core."""
        lane = self.lanes[self.lane_of(task)]
        place = lane.index(task) + direction
        return lane[place] if 0 <= place < len(lane) else None

    def outermost(self, task: int, direction: int) -> int:
        """The last task of the same kernel, or the first."""
        return self.by_kernel[self.kernel_of(task)][-(direction > 0)]

    def next_trip(self, time: float, direction: int) -> int | None:
        ahead = (n for n in self.trips[::direction] if (self.tasks[n].start - time) * direction > 0)
        return next(ahead, None)

    def next_event(self, time: float, direction: int) -> tuple[int, int] | None:
        """The next time at which anything happens, and a task that starts or else ends then."""
        events = self.events
        if direction > 0:
            place = bisect_right(events, time, key=lambda event: event[0])
        else:
            place = bisect_left(events, time, key=lambda event: event[0]) - 1
        if not 0 <= place < len(events):
            return None
        when = events[place][0]
        first_start = bisect_left(events, (when, True, 0))
        starts = first_start < len(events) and events[first_start][0] == when
        return when, events[first_start if starts else first_start - 1][2]

    def progress(self, time: float) -> tuple[int, int, int]:
        """How many tasks are done, running and yet to start."""
        done = sum(bisect_right(ends, time) for ends in self._ends)
        started = bisect_right(self.order, time, key=lambda task: self.tasks[task].start)
        return done, started - done, len(self.order) - started

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for number, task in enumerate(self.tasks):
            for successor in task.successors:
                found[successor].append(number)
        return found

    def neighbours(self, task: int, direction: int) -> list[int]:
        """The tasks that wait for this one, or backwards those it waits for, seen through hubs."""
        seen, pending = set(), [task]
        while pending:
            at = pending.pop()
            for other in self.tasks[at].successors if direction > 0 else self.predecessors[at]:
                if other not in seen:
                    seen.add(other)
                    if self.tasks[other].kernel is None:
                        pending.append(other)
        return sorted(other for other in seen if self.tasks[other].kernel is not None)

    def queues(self, time: float) -> dict[str, list[int]]:
        """For each kind of core, the tasks that are ready at that time and have not started."""
        queues: dict[str, list[int]] = {kind_of(lane): [] for lane in self.graph.lanes}
        for number in sorted(self._pending(time), key=lambda number: self.tasks[number].ready):
            if self.tasks[number].ready <= time:
                queues[kind_of(self.graph.lanes[self.lane_of(number)])].append(number)
        return queues

    def _pending(self, time: float) -> list[int]:
        """Those that are yet to start, as far ahead as any task has had to queue."""
        first, last = (
            bisect_right(self.order, limit, key=lambda task: self.tasks[task].start)
            for limit in (time, time + self._longest_wait)
        )
        return [number for number in self.order[first:last] if self.tasks[number].wrap is None]

    @cached_property
    def _longest_wait(self) -> int:
        return max((self.tasks[n].start - self.tasks[n].ready for n in self.order), default=0)

    def blocked(self, time: float, most: int) -> list[tuple[int, int, int]]:
        """The next tasks that are not ready, each with its unfinished and all its predecessors."""
        first = bisect_right(self.by_readiness, time, key=lambda task: self.tasks[task].ready)
        found = []
        for number in self.by_readiness[first : first + most]:
            before = self.predecessors[number]
            found.append((number, sum(self.tasks[n].end > time for n in before), len(before)))
        return found

    @cached_property
    def by_readiness(self) -> list[int]:
        whole = (number for number in self.order if self.tasks[number].wrap is None)
        return sorted(whole, key=lambda number: self.tasks[number].ready)

    @cached_property
    def ranks(self) -> dict[int, int]:
        """Each task's place in ``order``."""
        return {number: rank for rank, number in enumerate(self.order)}

    def cores(self, tasks: Iterable[int]) -> str:
        """For example ``AIC 0-3 and AIV 0``."""
        kinds: dict[str, list[int]] = defaultdict(list)
        lanes = sorted({self.lane_of(task) for task in tasks})
        if self.graph.clock and not self.summary.utilisation:  # Threads, whose names are free text.
            return abridged((self.graph.lanes[lane] for lane in lanes), 2)
        for lane in lanes:
            name = self.graph.lanes[lane]
            kind = name.rstrip("0123456789")
            kinds[kind.strip()] += [int(name[len(kind) :][:9])] if kind != name else []
        return " and ".join(f"{kind} {ranges(numbers)}".strip() for kind, numbers in kinds.items())


@remembered
def schedule_of(trace: Trace, graph: int) -> Schedule:
    return checked_schedule(trace, trace.graphs[graph], trace.reader.items(Task, graph))


def checked_schedule(trace: Trace, record: Graph, tasks: list[Task]) -> Schedule:
    trace.require("kernel", (task.kernel for task in tasks), range(len(record.kernels)))
    trace.require("lane", (task.lane for task in tasks), range(len(record.lanes)))
    trace.require("task", (n for task in tasks for n in task.successors), range(len(tasks)))
    named = (n for task in tasks for n in (task.released_by, task.queued_behind, task.wrap))
    trace.require("task", named, range(len(tasks)))
    path = record.simulation.critical_path if record.simulation else ()
    trace.require("task", path, range(len(tasks)))
    inside = (kernel for each in record.kernels for kernel in each.inside)
    trace.require("kernel", inside, range(len(record.kernels)))
    if any((task.kernel is None) != (task.lane is None) for task in tasks):
        raise trace.reader.damaged("a task has only one of a kernel and a core")
    return Schedule(record, tasks)
