"""The simulated schedule of one call of a graph, arranged for looking up by time."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from pijit.trace.events import Graph, Task
from pijit_inspector.queries.trace import Trace, remembered
from pijit_inspector.queries.wording import ranges


class Schedule:
    """Tasks are named by their place in ``tasks``. Those of one lane never overlap."""

    def __init__(self, graph: Graph, tasks: list[Task]) -> None:
        self.graph, self.tasks = graph, tasks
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
                self.by_kernel[task.kernel].append(number)
        self._ends = [[tasks[number].end for number in lane] for lane in self.lanes]

    def kernel_of(self, task: int) -> int:
        kernel = self.tasks[task].kernel
        assert kernel is not None, "a hub is never shown"
        return kernel

    def lane_of(self, task: int) -> int:
        lane = self.tasks[task].lane
        assert lane is not None, "a hub is never shown"
        return lane

    def task_during(self, lane: int, start: float, end: float) -> int | None:
        """The first task that a lane runs in that time."""
        place = bisect_right(self._ends[lane], start)
        found = self.lanes[lane][place : place + 1]
        return found[0] if found and self.tasks[found[0]].start < end else None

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
    def _predecessors(self) -> dict[int, list[int]]:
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
            for other in self.tasks[at].successors if direction > 0 else self._predecessors[at]:
                if other not in seen:
                    seen.add(other)
                    if self.tasks[other].kernel is None:
                        pending.append(other)
        return sorted(other for other in seen if self.tasks[other].kernel is not None)

    def extent(self, kernel: int) -> tuple[int, int]:
        tasks = [self.tasks[number] for number in self.by_kernel[kernel]]
        return (tasks[0].start, max(task.end for task in tasks)) if tasks else (0, 0)

    def cores(self, tasks: Iterable[int]) -> str:
        """For example ``AIC 0-3 and AIV 0``."""
        kinds: dict[str, list[int]] = defaultdict(list)
        for lane in sorted({self.lane_of(task) for task in tasks}):
            name = self.graph.lanes[lane]
            kind = name.rstrip("0123456789")
            kinds[kind.strip()] += [int(name[len(kind) :][:9])] if kind != name else []
        return " and ".join(f"{kind} {ranges(numbers)}".strip() for kind, numbers in kinds.items())


@remembered
def schedule_of(trace: Trace, graph: int) -> Schedule:
    record, tasks = trace.graphs[graph], trace.reader.items(Task, graph)
    trace.require("kernel", (task.kernel for task in tasks), range(len(record.kernels)))
    trace.require("lane", (task.lane for task in tasks), range(len(record.lanes)))
    trace.require("task", (n for task in tasks for n in task.successors), range(len(tasks)))
    if any((task.kernel is None) != (task.lane is None) for task in tasks):
        raise trace.reader.damaged("a task has only one of a kernel and a core")
    return Schedule(record, tasks)
