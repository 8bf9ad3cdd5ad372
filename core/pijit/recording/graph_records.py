"""Puts one compiled graph in a trace: its stages, its simulated call, and its tiles' values."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import to_builtins
from msgspec.structs import replace

from pijit.backends.pipeline import lower
from pijit.backends.protocol import CompiledGraph, Lowering, Stopwatch
from pijit.dispatch.options import Options
from pijit.ir import ops
from pijit.ir.types import DTYPE_NAMES, Array
from pijit.recording.kept_calls import Allowance, KeptCalls, can_run_in_a_reader, little_endian
from pijit.recording.listings import (
    StageListing,
    cpu_listings,
    cpu_tiles_listing,
    graph_listings,
    npu_listings,
)
from pijit.recording.tapes import Tapes
from pijit.recording.timeline import SimulatedTimeline, probe_values, short_timeline, timeline
from pijit.recording.trips import FirstTrips, TripNumbers
from pijit.simulator.controller import Budget, Tape
from pijit.simulator.probe import Results
from pijit.targets import Target
from pijit.trace import events
from pijit.trace.writer import TraceWriter

if TYPE_CHECKING:
    from pijit.native.executor import NativeFunction

VALUE_BYTES_PER_GRAPH = 16 << 20
NODES_AT_ONCE, TASKS_AT_ONCE, INSTANCES_AT_ONCE, TILE_OPS_AT_ONCE = 150, 2000, 200, 1000
"""What one recording lowers and simulates for the NPU while its program waits: about 0.2 s."""
NOT_YET_SIMULATED = "it is simulated when the trace is opened, and that has not finished"


class OnNpu(NamedTuple):
    """A graph's stages and schedule on the simulated NPU. A deferred one has only a tape."""

    stages: list[events.Stage]
    schedule: SimulatedTimeline
    is_deferred: bool = False


class PreparedGraph(NamedTuple):
    """A graph whose blobs are stored, and which has no id yet."""

    graph: CompiledGraph
    target: Target
    stages: list[events.Stage]
    on_npu: OnNpu
    first_trips: FirstTrips
    kept: KeptCalls | None
    cpu_kernels: str


class GraphRecords:
    """Writes ``Graph`` records. With ``values``, it has ``room`` bytes for inputs and tiles.

    If it ``may_defer``, it leaves the NPU's side of all but a few small graphs to the reader.
    """

    def __init__(
        self, writer: TraceWriter, values: bool, may_defer: bool = False, room: int = 0
    ) -> None:
        self.writer, self.values, self._may_defer = writer, values, may_defer
        self._nodes_left, self._tapes = NODES_AT_ONCE, Tapes()
        self._allowance = Budget(TASKS_AT_ONCE, INSTANCES_AT_ONCE, TILE_OPS_AT_ONCE)
        self.clock = Stopwatch()
        """Where the time of recording graphs has gone."""
        self.room, self._last = Allowance(writer, room), ("", "")

    def _tiles(
        self, key: tuple[int, int], results: Results, trips: TripNumbers
    ) -> Iterator[events.Tile]:
        for trip, cells in results.kept:
            self.room.used += cells.nbytes
            (kernel, op), dtype = key, DTYPE_NAMES[cells.dtype]
            data = self.writer.blob(little_endian(cells))
            yield events.Tile(kernel, op, dtype, cells.shape, data, trips.of(trip), results.times)

    def _add_values(
        self,
        npu: Lowering,
        inputs: Sequence[Array],
        schedule: SimulatedTimeline,
        trips: TripNumbers,
    ) -> None:
        room = min(self.room.left, VALUE_BYTES_PER_GRAPH)
        for task, by_op in probe_values(npu, inputs, room).items():
            if task < len(schedule.tasks):
                tiles = [x for key, each in by_op.items() for x in self._tiles(key, each, trips)]
                schedule.tasks[task] = replace(schedule.tasks[task], values=self.writer.blob(tiles))

    def store(self, listings: Iterable[StageListing]) -> list[events.Stage]:
        """Store the blobs of some stages."""
        stages = []
        for name, lines, data, rewrites, rule in listings:
            if lines is not None:  # Otherwise it is as the stage before it.
                self._last = self.writer.blob(lines), self.writer.blob(data)
            stages.append(events.Stage(name, *self._last, rewrites, rule))
        return stages

    def _on_npu(self, npu: Lowering, schedule: SimulatedTimeline) -> OnNpu:
        return OnNpu(self.clock.time("NPU listings", self.store, npu_listings(npu)), schedule)

    def _lower(self, graph: CompiledGraph, options: Options) -> Lowering:
        if graph.lowering and options.backend == "sim":
            return graph.lowering
        return self.clock.time("NPU stages", lower, graph.optimized, options.npu, Stopwatch())

    def _simulated(
        self,
        graph: CompiledGraph,
        options: Options,
        inputs: Sequence[Array],
        tape: Tape | None,
        first_trips: FirstTrips,
    ) -> OnNpu:
        npu = self._lower(graph, options)
        schedule = self.clock.time("schedule", timeline, npu, inputs, tape, first_trips)
        if self.values:
            self._add_values(npu, inputs, schedule, TripNumbers(npu.fused.graph, first_trips))
        return self._on_npu(npu, schedule)

    def _simulated_if_short(
        self,
        graph: CompiledGraph,
        options: Options,
        inputs: Sequence[Array],
        first_trips: FirstTrips,
    ) -> OnNpu:
        """Simulate a graph while the trace's small allowance lasts, or else keep only its tape."""
        nodes = sum(1 for _ in graph.optimized.walk())
        if nodes <= self._nodes_left and not self.values:  # A reader makes the tiles with the rest.
            self._nodes_left -= nodes
            npu = self._lower(graph, options)
            arguments = npu, inputs, first_trips, self._allowance
            if schedule := self.clock.time("schedule", short_timeline, *arguments):
                return self._on_npu(npu, schedule)
            self._nodes_left = 0
        tape = self.clock.time("schedule", self._tapes.of, graph.optimized, inputs)
        summary = events.Simulation(NOT_YET_SIMULATED)
        return OnNpu([], SimulatedTimeline([], [], [], 0, summary, tape=tape), is_deferred=True)

    def study(
        self,
        graph: CompiledGraph,
        options: Options,
        inputs: Sequence[Array],
        tape: Tape | None = None,
        first_trips: FirstTrips | None = None,
    ) -> PreparedGraph:
        """Store a graph's listings, and simulate one call on the NPU, whichever backend runs it."""
        clock, first_trips = self.clock, first_trips or {}
        shared = graph_listings(graph.captured, graph.passes)
        stages = clock.time("graph listings", self.store, shared)
        has_inputs = len(inputs) == len(graph.optimized.inputs)
        may_defer, kept = self._may_defer, None
        if self.values and has_inputs:
            may_defer &= can_run_in_a_reader(graph.captured)
            call = graph.captured, first_trips, inputs, may_defer
            kept = clock.time("values", KeptCalls, self.writer, self.room, *call)
        if may_defer and has_inputs and options.backend != "sim":
            on_npu = self._simulated_if_short(graph, options, inputs, first_trips)
        else:
            on_npu = self._simulated(graph, options, inputs, tape, first_trips)
        stages += on_npu.stages
        cpu, native, cpu_kernels = graph.lowering, graph.native, ""
        if cpu is not None and native is not None:
            listings = cpu_listings(cpu, native, has_tiles=not on_npu.is_deferred)
            stages += clock.time("CPU listings", self.store, listings)
            code, cpu_kernels = clock.time("assembly", self._machine_code, cpu, native)
            stages += code
        return PreparedGraph(graph, options.npu, stages, on_npu, first_trips, kept, cpu_kernels)

    def _machine_code(
        self, cpu: Lowering, native: "NativeFunction"
    ) -> tuple[list[events.Stage], str]:
        """Store the listings of a graph's code, and return them with the blob of its kernels."""
        from pijit.recording.cpu_kernels import CpuCode  # It loads LLVM, which a reader may lack.

        code = CpuCode(cpu, native)
        return self.store(code.listings()), self.writer.blob(code.kernels)

    def _with_schedule(
        self, record: events.Graph, schedule: SimulatedTimeline, has_values: bool
    ) -> events.Graph:
        """Store a schedule's lists, and return its graph's record with its totals."""
        for items in (schedule.tasks, schedule.profiles, schedule.instances, schedule.lives):
            self.writer.extend(record.id, items)
        return replace(
            record,
            lanes=schedule.lanes,
            kernels=schedule.kernels,
            tasks=sum(task.lane is not None for task in schedule.tasks),
            tasks_cut=bool(schedule.summary.why_cut),
            makespan=schedule.makespan,
            simulation=replace(schedule.summary, has_values=has_values),
        )

    def add(self, compile: int, prepared: PreparedGraph) -> int:
        """Add a graph's record and its lists, and return its id."""
        writer, (graph, target, stages, on_npu, first_trips, *_) = self.writer, prepared
        number, replay = writer.new_id(events.Graph), ""
        if tape := on_npu.schedule.tape:
            made = events.Replay(to_builtins(target), tape.symbols, tape.reads, {**first_trips})
            if on_npu.is_deferred and graph.lowering and graph.native:
                cpu = to_builtins(graph.lowering.target)
                made = replace(made, cpu=cpu, loop_notes=graph.native.loop_notes)
            replay = writer.blob(made)
        record = events.Graph(
            id=number,
            compile=compile,
            name=graph.captured.name,
            operations=sum(node.op is not ops.INPUT for node in graph.captured.walk()),
            host_ops=graph.host_ops,
            seconds=graph.clock.seconds,
            stages=stages,
            device=target.name,
            lanes=[],
            kernels=[],
            tasks=0,
            tasks_cut=False,
            makespan=0,
            code_was_cached=graph.native is not None and graph.native.was_cached,
            replay=replay,
            is_deferred=on_npu.is_deferred,
            cpu_kernels=prepared.cpu_kernels,
        )
        return writer.add(self._with_schedule(record, on_npu.schedule, self.values))

    def add_deferred(
        self,
        record: events.Graph,
        replay: events.Replay,
        npu: Lowering,
        cpu: Lowering | None,
        inputs: Sequence[Array] | None,
    ) -> None:
        """Add the record of a graph that was deferred, as its recording would have made it."""
        stages, tape = [], Tape(replay.symbols, replay.reads)
        schedule = timeline(npu, (), tape, replay.first_trips)
        if inputs is not None:
            trips = TripNumbers(npu.fused.graph, replay.first_trips)
            self._add_values(npu, inputs, schedule, trips)
        for stage in record.stages:
            stages.append(stage)
            if stage.name == "optimized":
                self._last = stage.listing, stage.data
                stages += self._on_npu(npu, schedule).stages
            elif stage.name == "cpu_fused" and cpu:
                stages += self.store([cpu_tiles_listing(cpu, replay.loop_notes)])
        whole = replace(record, stages=stages, is_deferred=False)
        has_values = record.simulation is not None and record.simulation.has_values
        self.writer.add(self._with_schedule(whole, schedule, has_values))
