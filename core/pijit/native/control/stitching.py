"""Joins several trips of a loop into one graph of tasks, with no barrier between them."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from pijit.ir.symbolic import static
from pijit.native.kernels.plan import work_of
from pijit.program import control
from pijit.program.cores import WORK_WORTH_SHARING, CoreKind
from pijit.program.dependencies import find_successors
from pijit.program.functions import DeviceFunction, make_function
from pijit.program.module import Module
from pijit.program.operations import Operation

MAX_OPERATIONS = 32
MAX_TASKS = 16_384
"""Both bound the time that finding the edges takes."""
TRIPS_IF_UNKNOWN = 8
"""A longer window gains little more, and would leave out more of a short loop."""


class TripWindow(NamedTuple):
    """Several trips as one function. After them, every slot holds the block it began with."""

    function: DeviceFunction
    trips: int
    first_trip: int
    """Those before it run one by one, since they still have memory to reserve."""


def fixed_trips(loop: control.Loop) -> int | None:
    """Return a loop's number of trips, if that is a constant."""
    distance = loop.stop - loop.start
    return max(-(-distance // loop.step), 0) if loop.symbol and isinstance(distance, int) else None


def _trip(module: Module, loop: control.Loop, holders: dict[int, int]) -> list[Operation]:
    """Return one trip's operations, and update ``holders``: whose block each slot has."""
    operations = []
    for step in loop.body:
        if isinstance(step, control.Swap):
            first, second = (holders.get(slot, slot) for slot in (step.first, step.second))
            holders[step.first], holders[step.second] = second, first
        elif isinstance(step, control.Run):
            for operation in module.functions[step.function].operations:
                moved = (replace(x, slot=holders.get(x.slot, x.slot)) for x in operation.operands)
                operations.append(replace(operation, operands=tuple(moved)))
    return operations


def _period(holders: dict[int, int]) -> int:
    """Return the number of trips after which the swaps bring every block back to its slot."""
    lengths = []
    for slot in holders:
        length, now = 1, holders[slot]
        while now != slot:
            length, now = length + 1, holders[now]
        lengths.append(length)
    return math.lcm(*lengths)


def _obstacle(module: Module, loop: control.Loop) -> str | None:
    """Return why the loop's structure rules stitching out, or None."""
    if loop.source or not loop.symbol:
        return "data decides after each trip whether it goes on"
    for step in loop.body:
        if isinstance(step, control.Run):
            function = module.functions[step.function]
            if function.symbols:
                return "a size or an offset is not a constant"
            if any(each.program.core is CoreKind.HOST for each in function.operations):
                return "it has a host op"
        elif isinstance(step, control.Reserve):
            if module.buffers[step.slot].is_zeroed:
                return "each trip takes a new array of zeros"
            if not isinstance(step.size, int):
                return "a size or an offset is not a constant"
        elif not isinstance(step, control.Swap):
            return "it has a check, a branch, a loop or a host op between its kernels"
    return None


def stitch(module: Module, loop: control.Loop) -> TripWindow | str:
    """Return a window of trips that can overlap, or why each trip must end before the next."""
    if obstacle := _obstacle(module, loop):
        return obstacle
    holders: dict[int, int] = {}
    programs = [operation.program for operation in _trip(module, loop, holders)]
    tasks = static(sum(program.tasks for program in programs))
    work = static(sum(map(work_of, programs)))
    if tasks <= len(programs) or work < WORK_WORTH_SHARING:
        return "a trip has too little work to share"
    period = _period(holders)
    reserves = any(isinstance(step, control.Reserve) for step in loop.body)
    first_trip = period if reserves else 0
    most = min(MAX_OPERATIONS // len(programs), MAX_TASKS // tasks)
    known = fixed_trips(loop)
    most = min(most, max(TRIPS_IF_UNKNOWN, period) if known is None else known - first_trip)
    if (trips := most - most % period) < 2:
        return "it has too few trips, or each has too many tasks"
    holders.clear()
    operations = [each for _ in range(trips) for each in _trip(module, loop, holders)]
    function = make_function(operations, find_successors(operations), module.buffers)
    return TripWindow(function, trips, first_trip)
