"""Compiles a recorded graph again for another device or tile shape, and schedules the same call."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import msgspec
from msgspec.structs import replace

from pijit.backends.pipeline import lower
from pijit.backends.protocol import Stopwatch
from pijit.errors import DeviceError, IRError
from pijit.ir.graph import Graph, OpKind
from pijit.ir.serialize import graph_from_json
from pijit.ir.verifier import verify
from pijit.passes.driver import PassResult, run_passes
from pijit.passes.simplify import PASSES
from pijit.program.cores import CoreKind
from pijit.recording.timeline import MAX_TASKS, SimulatedTimeline, of_report
from pijit.replay.allowed import allow
from pijit.replay.reproduce import remaining_passes
from pijit.simulator.controller import Budget, Tape
from pijit.simulator.machine import SimulatedFunction
from pijit.simulator.roofline import Amounts, done_in
from pijit.targets import Target, load_target, with_tiles
from pijit.trace.events import Replay

MAX_INSTANCES = 20_000
MAX_SERIAL_STEPS = 200_000
MAX_CORES = 4096
_ROWS, _COLUMNS = (4, 16, 64, 256), (64, 256, 1024)
_CUBE_SIDES = (16, 32, 64, 128)


def changed(
    recorded: Target,
    device: str | None,
    vector_cores: int | None,
    cube_cores: int | None,
    tiles: Any,
    fuses: bool,
    stitches: bool,
) -> Target:
    """Return the recorded target with these changes. None or true leaves a setting as it was."""
    target = recorded
    if device is not None:
        target = with_tiles(load_target(device), recorded.vector.tile or None)
    if target.cycles is None or target.host_ops:
        raise DeviceError(f"{target.name} is not a simulated device")
    for count in (vector_cores, cube_cores):
        if count is not None and not 0 < count <= MAX_CORES:
            raise DeviceError(f"a device has 1 to {MAX_CORES} cores of a kind, not {count}")
    if vector_cores:
        target = replace(target, vector=replace(target.vector, cores=vector_cores))
    if cube_cores and target.cube:
        target = replace(target, cube=replace(target.cube, cores=cube_cores))
    in_flight = target.instances_in_flight if stitches else 1
    target = replace(target, instances_in_flight=in_flight, fuses=target.fuses and fuses)
    return with_tiles(target, tiles)


def checked_graph(data: Any) -> Graph:
    """Read a stage's JSON. Raise ``IRError`` unless it is sound, and its host ops are allowed."""
    graph = graph_from_json(data)
    verify(graph)
    allow(node.attrs["call"] for node in graph.walk() if node.op.kind is OpKind.HOST)
    return graph


def passes_after(graph: Graph, stage: str, without: str | None) -> list[PassResult]:
    """Run the shared passes that follow a stage, but for one, or raise ``IRError``."""
    names = [each.name for each in PASSES]
    if without not in (None, *names):
        raise IRError(f"no pass {without!r} can be turned off: choose from {', '.join(names)}")
    results = run_passes(graph, [each for each in remaining_passes(stage) if each.name != without])
    verify(results[-1].graph if results else graph)
    return results


class RecordedGraph:
    """A trace's graph, to compile again. It raises ``IRError`` or ``DeviceError`` if it cannot."""

    def __init__(self, optimized: Any, replay: Replay | None) -> None:
        if replay is None:
            raise DeviceError("its schedule depends on inputs that the file lacks: record it again")
        self.graph = checked_graph(optimized)
        self.tape = Tape(replay.symbols, replay.reads)
        try:
            self.target = msgspec.convert(replay.device, Target)
            self.cpu: Target | None = msgspec.convert(replay.cpu, Target | None)
        except msgspec.ValidationError as error:
            raise DeviceError(f"the recorded device is malformed: {error}") from None

    def schedule(self, target: Target) -> tuple[SimulatedTimeline, Amounts]:
        """Simulate the recorded call, and add up what it computes and moves."""
        npu = lower(self.graph, target, Stopwatch())
        machine = SimulatedFunction(npu.encoded, npu.target)
        budget = Budget(MAX_TASKS, MAX_INSTANCES, MAX_SERIAL_STEPS)
        report = machine.simulate(values=False, budget=budget, tape=self.tape)
        return of_report(npu, machine, report), done_in(report)

    def tile_shapes(self, target: Target) -> Iterator[Any]:
        """Yield values of the ``tiles`` option to try, for the kinds of core the graph uses."""
        kernels = lower(self.graph, target, Stopwatch()).fused.kernels
        cores = {kernel.core for kernel in kernels}
        if CoreKind.VECTOR in cores:
            has_rows = any(len(kernel.extents) > 1 for kernel in kernels)
            yield from product(_ROWS, _COLUMNS) if has_rows else ((4**n,) for n in range(3, 8))
        if cores & {CoreKind.CUBE, CoreKind.WRAP}:
            yield from ({"cube": (side, 64, side)} for side in _CUBE_SIDES)
