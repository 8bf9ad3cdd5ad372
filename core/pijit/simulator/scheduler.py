"""The discrete-event loop. It is deterministic: each ready task goes to the lowest free core."""

import itertools
import random
from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush

from pijit.errors import DeviceError, SimulationError
from pijit.fusion.kernels import Core
from pijit.simulator import stitching
from pijit.simulator.checker import Checker
from pijit.simulator.launches import Cause, Launch, Timing
from pijit.targets import Target

_FINISH, _COPY_OUT, _CUBE_FREE = range(3)
_Ready = tuple[Launch, int, int, Cause, int | None]


def lanes_of(target: Target) -> list[tuple[Core, str]]:
    counts = {Core.CUBE: target.cube.cores if target.cube else 0, Core.VECTOR: target.vector.cores}
    cores = [(core, f"{core.value} {n}") for core, count in counts.items() for n in range(count)]
    return [*cores, (Core.HOST, "AICPU")]


class Scheduler:
    """With a ``seed``, tasks take random times and leave the queues in a random order."""

    def __init__(self, target: Target, checker: Checker | None, seed: int | None) -> None:
        if target.cycles is None:
            raise DeviceError(f"{target.name} has no [cycles] table, so it cannot be simulated")
        self.target, self.model, self.checker = target, target.cycles, checker
        self.random = None if seed is None else random.Random(seed)
        lanes = lanes_of(target)
        free = {core: [i for i, lane in enumerate(lanes) if lane[0] is core] for core in Core}
        self.free_cubes, free[Core.WRAP] = free[Core.CUBE], free[Core.VECTOR]
        self.free_by_lane = [free[core] for core, _ in lanes]
        order = (Core.WRAP, Core.CUBE, Core.VECTOR, Core.HOST)
        self.pools: list[tuple[deque[_Ready], list[int], bool]] = [
            (deque(), free[core], core is Core.WRAP) for core in order
        ]
        # By identity, since hashing an enum is a call in Python.
        self.queues = {id(core): pool[0] for core, pool in zip(order, self.pools, strict=True)}
        self.last_on = [(0, 0)] * len(lanes)
        """For each lane, when its latest task lets go of it, and that task."""
        self.events: list[tuple[int, int, int, Launch, int]] = []
        self.serials = itertools.count()
        self.in_flight: deque[Launch] = deque()
        self.now = self.bus_free = self.tasks = 0
        self.last_to_end: int | None = None

    def run(self, launches: Iterator[Launch]) -> None:
        events, cause = self.events, self._admit(launches, Cause.NOTHING)
        while True:
            self._dispatch()
            if not events:
                break
            now = self.now = events[0][0]
            while events and events[0][0] == now:
                _, _, kind, launch, task = heappop(events)
                if kind == _FINISH:
                    self._finish(launch, task)
                    if not launch.unfinished and cause is not None:
                        self.last_to_end = launch.first + task
                        cause = self._admit(launches, cause)
                elif kind == _COPY_OUT:
                    for successor in launch.template.released_early[task]:
                        self._count_down(launch, successor, Cause.COPY_OUT, launch.first + task)
                else:
                    heappush(self.free_cubes, task)
        if stuck := [each for each in self.in_flight if each.unfinished]:
            raise SimulationError(_deadlock(stuck[0]))

    def _admit(self, launches: Iterator[Launch], cause: Cause) -> Cause | None:
        """Start instances in order. Gives what holds the next one back, or None after the last."""
        flying = self.in_flight
        while True:
            while flying and not flying[0].unfinished:
                flying.popleft()
            if flying and flying[-1].function is None and flying[-1].unfinished:
                return Cause.CONTROL
            if len(flying) >= self.target.instances_in_flight:
                return Cause.WINDOW
            if (launch := next(launches, None)) is None:
                return None
            launch.first, self.tasks = self.tasks, self.tasks + len(launch.waiting)
            flying.append(launch)
            if self.checker:
                self.checker.admit(launch)
            stitching.stitch(launch, self._resolve)
            for task in [task for task, count in enumerate(launch.waiting) if not count]:
                self._release(launch, task, cause, self.last_to_end)

    def _release(self, launch: Launch, task: int, cause: Cause, by: int | None) -> None:
        if core := launch.template.core[task]:
            self.queues[id(core)].append((launch, task, self.now, cause, by))
            return
        launch.timings[task] = Timing(self.now, self.now, self.now, cause, by)
        launch.done[task] = 1
        if not launch.dead_ends[task]:
            self._resolve(launch, task)

    def _count_down(self, launch: Launch, task: int, cause: Cause, by: int) -> None:
        if self.checker:
            self.checker.order(by, launch.first + task)
        launch.waiting[task] -= 1
        if not launch.waiting[task]:
            self._release(launch, task, cause, by)

    def _resolve(self, launch: Launch, task: int) -> None:
        number = launch.first + task
        for successor in launch.template.successors[task]:
            self._count_down(launch, successor, Cause.DATA, number)
        for later, successor in launch.stitched.get(task, ()):
            self._count_down(later, successor, Cause.STITCH, number)

    def _finish(self, launch: Launch, task: int) -> None:
        lane: int = launch.timings[task][5]  # type: ignore[index, assignment]
        heappush(self.free_by_lane[lane], lane)
        launch.done[task] = 1
        launch.unfinished -= 1
        if self.checker:
            self.checker.finish(launch.first + task)
        if not launch.tails[task]:
            self._resolve(launch, task)

    def _dispatch(self) -> None:
        for queue, free, is_wrap in self.pools:
            while queue and free and (self.free_cubes or not is_wrap):
                if self.random:
                    queue.rotate(self.random.randrange(len(queue)))
                self._start(*queue.popleft(), heappop(free), is_wrap)

    def _start(
        self,
        launch: Launch,
        task: int,
        ready: int,
        cause: Cause,
        by: int | None,
        lane: int,
        is_wrap: bool,
    ) -> None:
        model, now, number = self.model, self.now, launch.first + task
        cost = launch.template.costs[task]
        if launch.perform:
            if self.checker:
                self.checker.begin(launch, task)
            cost = launch.perform(launch, task) or cost
        cycles, traffic, stored_early, cube_done = cost
        begin, stall = now + model.dispatch, 0
        if traffic and (rate := model.shared_bytes_per_cycle):
            self.bus_free = max(self.bus_free, begin) - (-traffic // rate)
            stall = max(self.bus_free - begin - cycles, 0)
        if self.random:
            stall = self.random.randrange(1 << self.random.randrange(16))
        begin += stall
        end = begin + cycles + (0 if launch.tails[task] else model.resolve)
        behind, self.last_on[lane], cube = self.last_on[lane], (end, number), None
        if is_wrap:
            cube = heappop(self.free_cubes), begin + cube_done
            behind, self.last_on[cube[0]] = max(behind, self.last_on[cube[0]]), (cube[1], number)
            heappush(self.events, (cube[1], next(self.serials), _CUBE_FREE, launch, cube[0]))
        if task in launch.template.released_early:
            heappush(
                self.events, (begin + stored_early, next(self.serials), _COPY_OUT, launch, task)
            )
        blocker = behind[1] if ready < now else None
        launch.timings[task] = Timing(ready, now, end, cause, by, lane, blocker, stall, cube)
        heappush(self.events, (end, next(self.serials), _FINISH, launch, task))


def _deadlock(launch: Launch) -> str:
    work = range(len(launch.template.costs))
    stuck = [task for task in work if not launch.done[task]]
    others = f", and {len(stuck) - 1} more of its instance never start" * (len(stuck) > 1)
    waiting = launch.waiting[stuck[0]]
    return f"deadlock: {launch.name(stuck[0])} waits for {waiting} that never report{others}"
