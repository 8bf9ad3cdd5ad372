"""What one simulated call shows: its tasks, its critical path, and how busy the device was."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from pijit.encoding.instance import HUB
from pijit.ir.types import Array
from pijit.simulator.controller import Tape
from pijit.simulator.launches import Block, Launch, Timing
from pijit.tiling.program import Cover


class Task(NamedTuple):
    launch: Launch
    place: int
    """Among the tasks of its launch."""
    timing: Timing | None
    """None for a dead-end hub that nothing ever reported to."""

    @property
    def number(self) -> int:
        return self.launch.first + self.place

    @property
    def is_hub(self) -> bool:
        return self.launch.template.operation[self.place] == HUB

    @property
    def kernel(self) -> int | None:
        """None for a hub, a serial task, or a task of the control processor."""
        function, operation = self.launch.function, self.launch.template.operation[self.place]
        return None if function is None or self.is_hub else function.operations[operation].kernel

    @property
    def successors(self) -> list[int]:
        launch, template = self.launch, self.launch.template
        own = (*template.released_early.get(self.place, ()), *template.successors[self.place])
        seams = ((later, waiters.get(self.place, ())) for later, waiters in launch.stitched)
        stitched = (later.first + task for later, tasks in seams for task in tasks)
        return sorted([*(launch.first + task for task in own), *stitched])


@dataclass
class Life:
    """One value's stay in a workspace."""

    buffer: str
    start: int
    end: int
    size: int
    slot: int
    task: int
    """The first task that touches it."""


@dataclass(frozen=True)
class Report:
    """Times are cycles of the model."""

    lanes: list[str]
    launches: list[Launch]
    makespan: int
    workspace_bytes: int
    """What the workspaces had grown to by the end."""
    outputs: list[Array] | None
    stop: Exception | None
    """The failed check or the spent budget that cut the call short."""
    tape: Tape | None = None

    def tasks(self) -> Iterator[Task]:
        for launch in self.launches:
            for place in range(launch.size):
                yield Task(launch, place, launch.timing(place))

    def task(self, number: int) -> Task:
        launch = self.launches[bisect_right(self.launches, number, key=lambda x: x.first) - 1]
        return Task(launch, number - launch.first, launch.timing(number - launch.first))

    @cached_property
    def work(self) -> list[Timing]:
        """Of the tasks that are not hubs."""
        timings = (launch.timing(n) for launch in self.launches for n in range(launch.size))
        return [timing for timing in timings if timing and timing.lane is not None]

    def stitches(self) -> int:
        """The number of edges between instances."""
        seams = (waiters for launch in self.launches for _, waiters in launch.stitched)
        return sum(len(tasks) for waiters in seams for tasks in waiters.values())

    def utilisation(self) -> dict[str, float]:
        """For each lane, the share of the makespan in which it held a task."""
        busy: Counter[int | None] = Counter()
        for timing in self.work:
            busy[timing.lane] += timing.end - timing.start
            if timing.cube:
                busy[timing.cube[0]] += timing.cube[1] - timing.start
        return {name: busy[lane] / (self.makespan or 1) for lane, name in enumerate(self.lanes)}

    def critical_path(self) -> list[int]:
        """Back from the last task to end, each time to whatever let the task start."""
        ends = (task for task in self.tasks() if task.timing and not task.is_hub)
        number = next((t.number for t in ends if t.timing and t.timing.end == self.makespan), None)
        path = []
        while number is not None and (timing := (task := self.task(number)).timing):
            path += [] if task.is_hub else [number]
            number = timing.released_by if timing.queued_behind is None else timing.queued_behind
        return path[::-1]

    @cached_property
    def lives(self) -> list[Life]:
        lives: list[Life] = []
        latest: dict[Block, tuple[int, Life]] = {}
        for launch in self.launches:
            for use in launch.uses if launch.function else ():
                if not (block := launch.blocks[use.slot]).is_workspace:
                    continue
                timings = list(filter(None, map(launch.timing, use.tasks.tolist())))
                start, end = min(t.start for t in timings), max(t.end for t in timings)
                size, (group, life) = use.footprint.bounds[1], latest.get(block, (None, None))
                is_replaced = life and use.cover is Cover.EXCLUSIVE and size >= life.size
                if life is None or group != use.group or is_replaced:
                    if life:  # The new value takes over the bytes while the old one is read.
                        start = min(max(start, life.end), end)
                    task = launch.first + int(use.tasks[0])
                    lives.append(life := Life(block.name, start, end, size, use.slot, task))
                    latest[block] = use.group, life
                life.end, life.size = max(life.end, end), max(life.size, size)
        return lives

    def memory_over_time(self) -> list[tuple[int, int]]:
        """Each time at which the bytes of live values in workspaces change, with the new total."""
        changes: Counter[int] = Counter()
        for life in self.lives:
            changes[life.start] += life.size
            changes[life.end] -= life.size
        times = sorted(time for time, change in changes.items() if change)
        return list(zip(times, accumulate(changes[time] for time in times), strict=True))
