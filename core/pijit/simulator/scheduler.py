"""The discrete-event loop. It is deterministic: each ready task goes to the lowest free core."""

import random
from collections import deque
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

from pijit.encoding.instance import HUB
from pijit.errors import SimulationError
from pijit.program.cores import CoreKind
from pijit.simulator import stitching
from pijit.simulator.checker import RaceChecker
from pijit.simulator.launches import (
    CONTROL,
    COPY_OUT,
    DATA,
    QUEUES,
    STITCH,
    WINDOW,
    Launch,
    TaskTiming,
)
from pijit.targets import Target

_COPY_OUT, _CUBE_FREE = -1, -2
"""Kinds of event. Any other kind is a lane, whose task ends."""
_Ready = tuple[Launch, int, int, str, int | None]
"""A launch, its task, when that became ready, why, and the task that released it."""


def lanes_of(target: Target) -> list[tuple[CoreKind, str]]:
    """Return the kind and the name of each of the target's cores."""
    counts = {
        CoreKind.CUBE: target.cube.cores if target.cube else 0,
        CoreKind.VECTOR: target.vector.cores,
    }
    cores = [(core, f"{core.value} {n}") for core, count in counts.items() for n in range(count)]
    return [*cores, (CoreKind.HOST, "AICPU")]


class Scheduler:
    """A queue of events, and for each kind of core a queue of ready tasks.

    With a ``seed``, tasks take random times and leave the queues in a random order.
    """

    def __init__(self, target: Target, checker: RaceChecker | None, seed: int | None) -> None:
        model = target.cycles
        assert model is not None
        self.target, self.checker = target, checker
        self.prices = model.dispatch, model.resolve, model.shared_bytes_per_cycle
        self.random = None if seed is None else random.Random(seed)
        lanes = lanes_of(target)
        free = {core: [i for i, lane in enumerate(lanes) if lane[0] is core] for core in CoreKind}
        self.free_cubes, free[CoreKind.WRAP] = free[CoreKind.CUBE], free[CoreKind.VECTOR]
        self.free_by_lane = [free[core] for core, _ in lanes]
        self.queues: list[deque[_Ready]] = [deque() for _ in QUEUES]
        self.pools = [
            (queue, free[core], core is CoreKind.WRAP)
            for core, queue in zip(QUEUES, self.queues, strict=True)
        ]
        self.last_on = [(0, 0)] * len(lanes)
        """For each lane, when its latest task lets go of it, and that task."""
        self.events: list[tuple[int, int, int, Launch, int]] = []
        """The time, the task's number, the kind, the launch, and the task or else the lane."""
        self.in_flight: deque[Launch] = deque()
        self.now = self.bus_free = self.tasks = 0
        self.last_to_end: int | None = None

    def run(self, launches: Iterator[Launch]) -> None:
        """Run all the launches to their end, or raise ``SimulationError`` on a deadlock."""
        events, cause = self.events, self._admit(launches, "")
        while True:
            for queue, free, is_wrap in self.pools:
                if queue and free:
                    self._dispatch(queue, free, is_wrap)
            if not events:
                break
            now = self.now = events[0][0]
            while events and events[0][0] == now:
                _, number, kind, launch, task = heappop(events)
                if kind == _COPY_OUT:
                    early = launch.template.released_early[task]
                    self._count_down(launch, early, COPY_OUT, number)
                    continue
                if kind == _CUBE_FREE:
                    heappush(self.free_cubes, task)
                    continue
                heappush(self.free_by_lane[kind], kind)
                launch.done[task] = 1
                launch.unfinished -= 1
                if self.checker:
                    self.checker.finish(number)
                if not launch.tails[task]:
                    self._resolve(launch, task)
                if not launch.unfinished and cause is not None:
                    self.last_to_end = number
                    cause = self._admit(launches, cause)
        if stuck := [each for each in self.in_flight if each.unfinished]:
            raise SimulationError(_deadlock(stuck[0]))

    def _admit(self, launches: Iterator[Launch], cause: str) -> str | None:
        """Start instances in order. Return what holds the next one back, or None after the last."""
        flying = self.in_flight
        while True:
            while flying and not flying[0].unfinished:
                flying.popleft()
            if flying and flying[-1].function is None and flying[-1].unfinished:
                return CONTROL
            if len(flying) >= self.target.instances_in_flight:
                return WINDOW
            if (launch := next(launches, None)) is None:
                return None
            launch.first, self.tasks = self.tasks, self.tasks + launch.size
            flying.append(launch)
            if self.checker:
                self.checker.admit(launch)
            stitching.stitch(launch, self._report)
            for task in [task for task, count in enumerate(launch.waiting) if not count]:
                self._release(launch, task, cause, self.last_to_end)

    def _release(self, launch: Launch, task: int, cause: str, by: int | None) -> None:
        """Queue a task whose predecessors have all ended. A hub ends at once."""
        if (queue := launch.template.queue[task]) != HUB:
            self.queues[queue].append((launch, task, self.now, cause, by))
            return
        launch.times[task] = TaskTiming(self.now, self.now, self.now, cause, by)
        launch.done[task] = 1
        if not launch.dead_ends[task]:
            self._resolve(launch, task)

    def _count_down(self, launch: Launch, tasks: Sequence[int], cause: str, by: int) -> None:
        """Tell ``tasks`` that their predecessor ``by`` is done, and release those now ready."""
        waiting, queues = launch.waiting, launch.template.queue
        if self.checker:
            self.checker.order(by, (launch.first + task for task in tasks))
        for task in tasks:
            waiting[task] = left = waiting[task] - 1
            if not left and (queue := queues[task]) != HUB:  # The commonest case, without a call.
                self.queues[queue].append((launch, task, self.now, cause, by))
            elif not left:
                self._release(launch, task, cause, by)

    def _report(self, launch: Launch, task: int) -> None:
        """Tell a task's successors in its own instance that it has ended."""
        self._count_down(launch, launch.template.successors[task], DATA, launch.first + task)

    def _resolve(self, launch: Launch, task: int) -> None:
        """Tell all of a task's successors that it has ended, those in later instances too."""
        number = launch.first + task
        self._count_down(launch, launch.template.successors[task], DATA, number)
        for later, waiters in launch.stitched:
            if task in waiters:
                self._count_down(later, waiters[task], STITCH, number)

    def _dispatch(self, queue: deque[_Ready], free: list[int], is_wrap: bool) -> None:
        """Start tasks for as long as there are cores for them."""
        now, last_on, (dispatch, resolve, bandwidth) = self.now, self.last_on, self.prices
        while queue and free and (not is_wrap or self.free_cubes):
            if self.random:
                queue.rotate(self.random.randrange(len(queue)))
            launch, task, ready, cause, by = queue.popleft()
            template, number, lane = launch.template, launch.first + task, heappop(free)
            cost = template.costs[task]
            if launch.perform:
                if self.checker:
                    self.checker.begin(launch, task)
                cost = launch.perform(launch, task) or cost
            cycles, traffic, stored_early, cube_done = cost[:4]
            begin, stall = now + dispatch, 0
            if traffic and bandwidth:  # Transfers take turns, in the order of their tasks' starts.
                turn = self.bus_free if self.bus_free > begin else begin
                self.bus_free = moved = turn - (-traffic // bandwidth)
                stall = moved - begin - cycles if moved > begin + cycles else 0
            if self.random:
                stall = self.random.randrange(1 << self.random.randrange(16))
            begin += stall
            end = begin + cycles + (0 if launch.tails[task] else resolve)
            behind, last_on[lane], cube = last_on[lane], (end, number), None
            if is_wrap:
                cube = heappop(self.free_cubes), begin + cube_done
                behind, last_on[cube[0]] = max(behind, last_on[cube[0]]), (cube[1], number)
                heappush(self.events, (cube[1], number, _CUBE_FREE, launch, cube[0]))
            if task in template.released_early:
                heappush(self.events, (begin + stored_early, number, _COPY_OUT, launch, task))
            launch.times[task] = (
                ready,
                now,
                end,
                cause,
                by,
                lane,
                behind[1] if ready < now else None,
                stall,
                cube,
            )
            heappush(self.events, (end, number, lane, launch, task))


def _deadlock(launch: Launch) -> str:
    work = range(len(launch.template.costs))
    stuck = [task for task in work if not launch.done[task]]
    waiting = launch.waiting[stuck[0]]
    message = f"deadlock: {launch.name(stuck[0])} waits for {waiting} that never report"
    if len(stuck) > 1:
        message += f", and {len(stuck) - 1} more of its instance never start"
    return message
