"""Simulates one call of a graph, and puts its schedule in the form that a trace stores."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pijit.backends.protocol import Lowering
from pijit.errors import CheckFailed
from pijit.ir import ops
from pijit.ir.graph import NO_ORIGIN, Node
from pijit.ir.symbolic import resolve
from pijit.ir.types import Array
from pijit.program import control
from pijit.program.cores import CoreKind, capacity
from pijit.program.module import Module
from pijit.program.tensors import MemorySpace
from pijit.recording.trips import FirstTrips, TripNumbers
from pijit.simulator.controller import Budget, OutOfBudget, Tape
from pijit.simulator.machine import SimulatedFunction
from pijit.simulator.probe import Probe, Results
from pijit.simulator.report import BufferLife, Report, SimulatedTask, bytes_in_use
from pijit.trace import events
from pijit.utils.muting import muted

MAX_TASKS = 1_000_000
MAX_TASKS_IN_LOOPS = 20_000
MAX_INSTANCES = 1_000
MAX_TILE_OPS = 40_000


class SimulatedTimeline(NamedTuple):
    lanes: list[str]
    kernels: list[events.Kernel]
    tasks: list[events.Task]
    makespan: int
    summary: events.Simulation
    profiles: Sequence[events.Profile] = ()
    instances: Sequence[events.Instance] = ()
    lives: Sequence[events.Life] = ()
    tape: Tape | None = None


def origins(nodes: Sequence[Node]) -> list[int]:
    """Return the steps that made the nodes. Constants are left out, as other lines share them."""
    working = [node for node in nodes if node.op is not ops.CONST] or nodes
    return [step for step in dict.fromkeys(node.origin for node in working) if step != NO_ORIGIN]


def _kernels(npu: Lowering, report: Report) -> tuple[list[events.Kernel], dict[int, int]]:
    """List the kernels, and then each control step with a task. Also number the latter by node."""
    grids = {
        operation.kernel: list(resolve(operation.program.grid, launch.symbols))
        for launch in reversed(report.launches)
        for operation in (launch.function.operations if launch.function else ())
    }
    kernels = [
        events.Kernel(
            kernel.core.value,
            [member.node.op.name for member in kernel.members],
            origins([member.node for member in kernel.members]),
            grids.get(kernel.id, []),
        )
        for kernel in npu.fused.kernels
    ]
    nodes = {node.id: node for node in npu.fused.graph.walk()}
    steps = list(control.walk(npu.tiling.module.steps))
    serial = {step.node: step for step in steps if isinstance(step, control.Loop) and step.serial}
    numbers = {}
    for node in dict.fromkeys(each.node for each in report.launches if each.function is None):
        inner = control.walk(serial[node].body) if node in serial else ()
        runs = (npu.fused.segments[s.function] for s in inner if isinstance(s, control.Run))
        inside = [kernel.id for segment in runs for kernel in segment]
        core, op = CoreKind.VECTOR.value if node in serial else "AICPU", nodes[node].op.name
        detail = nodes[node].attrs.get("call", "").partition("(")[0]
        made = [*origins([nodes[node]]), *(s for each in inside for s in kernels[each].steps)]
        numbers[node] = len(kernels)
        names = [f"serial {op}" if node in serial else f"{op} {detail}".strip()]
        kernels.append(events.Kernel(core, names, list(dict.fromkeys(made)), [], node, inside))
    return kernels, numbers


def _record(
    task: SimulatedTask, kernel: int | None, profile: int | None, trips: TripNumbers
) -> events.Task:
    launch, place, timing = task
    index, trip = int(launch.template.instance.index[place]), trips.of(launch.trip)
    is_silent = bool(launch.tails[place] or launch.dead_ends[place])
    if timing is None:
        return events.Task(None, index, None, 0, 0, 0, task.successors, trip, is_silent=True)
    ready, start, end, cause, released_by, lane, queued_behind, stall, _ = timing
    waits = (cause, released_by, queued_behind, stall)
    return events.Task(
        kernel,
        index,
        lane,
        ready,
        start,
        end,
        task.successors,
        trip,
        *waits,
        is_silent,
        None,
        profile,
    )


class _Profiles:
    """Numbers the distinct costs of tasks."""

    def __init__(self) -> None:
        self.records: list[events.Profile] = []
        self._numbers: dict[int, int] = {}

    def of(self, task: SimulatedTask) -> int | None:
        if task.is_hub or not (stints := task.launch.template.costs[task.place].stints):
            return None
        if id(stints) not in self._numbers:
            self._numbers[id(stints)] = len(self.records)
            self.records.append(events.Profile([events.Stint(*each) for each in stints]))
        return self._numbers[id(stints)]


def _instances(module: Module, report: Report, trips: TripNumbers) -> list[events.Instance]:
    numbers = {id(function): number for number, function in enumerate(module.functions)}
    return [
        events.Instance(
            numbers.get(id(launch.function)),
            launch.first,
            launch.size,
            {name: int(value) for name, value in launch.symbols.items() if name},
            trips.of(launch.trip),
        )
        for launch in report.launches
    ]


def _lives(npu: Lowering, report: Report) -> tuple[list[events.Life], list[tuple[int, int]]]:
    """Return each value's stay in a workspace, and the bytes in use over time."""
    fused = npu.fused
    tenants = {(x.slot, fused.groups[x.storage]): x.storage for x in fused.tenancies}
    lives: list[BufferLife] = []
    records = []
    for life in report.lives:
        node = tenants.get((life.slot, life.group))
        if node and not node.type.is_log and isinstance(count := node.type.size, int):
            life = dataclasses.replace(life, size=count * node.type.dtype.itemsize)
        lives.append(life)
        name = node.id if node else None
        records.append(events.Life(life.buffer, life.start, life.end, life.size, life.task, name))
    return records, bytes_in_use(lives)


def _why_cut(stop: Exception | None) -> str:
    if isinstance(stop, CheckFailed):
        return f"the call stops here: {stop}"
    if stop is None:
        return ""
    size = f" of {stop}" if stop.args else ""
    return f"the rest of the call is past the recording's budget{size}"


def _simulate(
    machine: SimulatedFunction,
    inputs: Sequence[Array],
    probe: Probe | None,
    tape: Tape | None = None,
    budget: Budget | None = None,
) -> Report:
    steps = list(control.walk(machine.module.steps))
    has_loops = any(isinstance(step, control.Loop) for step in steps)
    most_tasks = MAX_TASKS_IN_LOOPS if has_loops else MAX_TASKS
    budget = budget or Budget(most_tasks, MAX_INSTANCES, MAX_TILE_OPS)
    with muted():  # The real call gives a host op's warnings.
        return machine.simulate(
            inputs, values=probe is not None, budget=budget, probe=probe, tape=tape
        )


def probe_values(
    npu: Lowering, inputs: Sequence[Array], room: int
) -> dict[int, dict[tuple[int, int], Results]]:
    """Return each task's tiles, from a run of its own, whose budget cannot cut the schedule."""
    probe = Probe(npu.target, room)
    if room > 0 and len(inputs) == len(npu.fused.graph.inputs):
        _simulate(SimulatedFunction(npu.encoded, npu.target), inputs, probe)
    return probe.tiles


def timeline(
    npu: Lowering,
    inputs: Sequence[Array],
    tape: Tape | None = None,
    first_trips: FirstTrips | None = None,
) -> SimulatedTimeline:
    """Simulate one call. The inputs are not changed, and are needed only if data steers it."""
    machine = SimulatedFunction(npu.encoded, npu.target)
    if machine.needs_inputs and tape is None and len(inputs) != len(npu.fused.graph.inputs):
        report = Report([], [], 0, 0, None, None)
        summary = events.Simulation("the schedule depends on inputs that were not at hand")
        return SimulatedTimeline([], _kernels(npu, report)[0], [], 0, summary)
    return of_report(npu, machine, _simulate(machine, inputs, None, tape), first_trips)


def short_timeline(
    npu: Lowering, inputs: Sequence[Array], first_trips: FirstTrips, budget: Budget
) -> SimulatedTimeline | None:
    """Simulate one call and charge the budget, or return None if that runs out."""
    machine = SimulatedFunction(npu.encoded, npu.target)
    report = _simulate(machine, inputs, None, budget=budget)
    is_cut = isinstance(report.stop, OutOfBudget)
    return None if is_cut else of_report(npu, machine, report, first_trips)


def of_report(
    npu: Lowering, machine: SimulatedFunction, report: Report, first_trips: FirstTrips | None = None
) -> SimulatedTimeline:
    trips = TripNumbers(npu.fused.graph, first_trips or {})
    lives, memory = _lives(npu, report)
    kernels, numbers = _kernels(npu, report)
    tasks, cube_parts, profiles = [], [], _Profiles()
    for task in report.tasks():
        kernel = numbers.get(task.launch.node, task.kernel)
        tasks.append(record := _record(task, kernel, profiles.of(task), trips))
        if task.timing and task.timing.cube:
            lane, end = task.timing.cube
            times = (record.ready, record.start, end)
            part = events.Task(record.kernel, record.index, lane, *times, [], record.trip)
            cube_parts.append(replace(part, wrap=task.number))
    uses_aicpu = any(kernel.core == "AICPU" for kernel in kernels)
    lanes = report.lanes if uses_aicpu else report.lanes[:-1]
    shares = report.utilisation()
    summary = events.Simulation(
        _why_cut(report.stop),
        [round(shares[lane], 4) for lane in lanes],
        report.critical_path(),
        memory,
        report.workspace_bytes,
        sum(launch.function is not None for launch in report.launches),
        report.stitches(),
        npu.target.cycles.dispatch if npu.target.cycles else 0,
        {each.value: size for each in MemorySpace if (size := capacity(npu.target, each))},
    )
    details = (profiles.records, _instances(machine.module, report, trips), lives)
    return SimulatedTimeline(
        lanes, kernels, tasks + cube_parts, report.makespan, summary, *details, report.tape
    )
