"""A deterministic discrete-event schedule: each ready task goes to the lowest free core."""

import heapq
from collections import deque
from dataclasses import dataclass

from pijit.encoding.instance import HUB, Instance
from pijit.errors import DeviceError, EncodingError
from pijit.fusion.kernels import Core
from pijit.simulator.costs import task_cycles
from pijit.targets import Target
from pijit.tiling.program import TiledFunction

NO_LANE = -1


@dataclass(frozen=True)
class Schedule:
    """The lists after ``order`` have one entry for each task of the instance."""

    lanes: list[str]
    order: list[int]
    """The tasks with work, in the order in which they start."""
    lane: list[int]
    ready: list[int]
    start: list[int]
    end: list[int]

    @property
    def makespan(self) -> int:
        return max(self.end, default=0)


def schedule(function: TiledFunction, instance: Instance, target: Target) -> Schedule:
    if target.cycles is None:
        raise DeviceError(f"{target.name} has no [cycles] table, so it cannot be simulated")
    counts = {Core.CUBE: target.cube.cores if target.cube else 0, Core.VECTOR: target.vector.cores}
    lanes = [(core, number) for core, count in counts.items() for number in range(count)]
    free = {core: [i for i, lane in enumerate(lanes) if lane[0] is core] for core in counts}
    queues: dict[Core, deque[int]] = {core: deque() for core in counts}
    cycles = [task_cycles(op.program, target.cycles).tolist() for op in function.operations]
    cores = [operation.program.core for operation in function.operations]
    if missing := next((core for core in cores if not counts.get(core)), None):
        raise DeviceError(f"{target.name} has no {missing.value} core")
    operation, index = instance.operation.tolist(), instance.index.tolist()
    waiting, first = instance.predecessor_counts.tolist(), instance.successor_starts.tolist()
    successors = instance.successors.tolist()
    names = [f"{core.value} {number}" for core, number in lanes]
    result = Schedule(names, [], *([value] * len(waiting) for value in (NO_LANE, 0, 0, 0)))
    running: list[tuple[int, int]] = []

    def release(task: int, now: int) -> None:
        result.ready[task] = now
        if operation[task] == HUB:
            result.start[task] = result.end[task] = now
            heapq.heappush(running, (now, task))
        else:
            queues[cores[operation[task]]].append(task)

    def finish(task: int, now: int) -> None:
        if operation[task] != HUB:
            heapq.heappush(free[cores[operation[task]]], result.lane[task])
        for successor in successors[first[task] : first[task + 1]]:
            waiting[successor] -= 1
            if not waiting[successor]:
                release(successor, now)

    now = 0
    for task in [task for task, count in enumerate(waiting) if not count]:
        release(task, now)
    while True:
        for core, queue in queues.items():
            while queue and free[core]:
                task = queue.popleft()
                result.order.append(task)
                result.lane[task], result.start[task] = heapq.heappop(free[core]), now
                result.end[task] = now + cycles[operation[task]][index[task]]
                heapq.heappush(running, (result.end[task], task))
        if not running:
            break
        now = running[0][0]
        while running and running[0][0] == now:
            finish(heapq.heappop(running)[1], now)
    if any(waiting):
        raise EncodingError(f"deadlock: {sum(map(bool, waiting))} tasks never become ready")
    return result
