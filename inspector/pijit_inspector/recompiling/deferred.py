"""Makes what a recording left for later: the NPU's side of graphs, and the values of kept calls."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from pijit.trace.events import Graph, Replay, Simulation, Values
from pijit.trace.reader import TraceReader
from pijit.trace.writer import TraceWriter
from pijit_inspector.queries.model import stages, values
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace

if TYPE_CHECKING:
    from pijit.ir.graph import Graph as IRGraph
    from pijit.ir.types import Array
    from pijit.recording.graph_records import GraphRecords

TILE_BYTES = 64 << 20
"""Of all the graphs that are simulated together."""


class KeptCall(NamedTuple):
    record: Values
    cells: list[bytes]
    """Of each input."""


class Job(NamedTuple):
    """All that simulating one graph, or searching one call, needs of its trace."""

    record: Graph | Values
    graph: Any
    """As it was optimized, or for a search as it was captured."""
    replay: Replay | None
    call: KeptCall | None


def _job(trace: Trace, record: Graph | Values, name: str, call: Values | None) -> Job:
    graph = record if isinstance(record, Graph) else trace.graphs[record.graph]
    if (stage := stages.stored_stage(trace, graph.compile, name)) is None:
        raise trace.reader.damaged(f"graph {graph.id} has no {name} stage")
    blob = trace.reader.blob
    kept = KeptCall(call, [blob(each.data, bytes) for each in call.inputs]) if call else None
    return Job(record, blob(stage.data), blob(graph.replay, Replay) if graph.replay else None, kept)


def _first_call(trace: Trace, graph: Graph) -> Values | None:
    first = next((each for each in trace.values.values() if each.graph == graph.id), None)
    return first if first and values.has_inputs(first) else None


def next_jobs(trace: Trace) -> list[Job]:
    """Return the most urgent work: suspect calls, or else graphs, or else the other calls."""
    suspects = [each for each in trace.unsearched if not each.is_clean]
    if trace.deferred and not suspects:
        return [_job(trace, x, "optimized", _first_call(trace, x)) for x in trace.deferred]
    return [_job(trace, each, "captured", each) for each in suspects or trace.unsearched]


def _inputs(graph: IRGraph, call: KeptCall) -> Sequence[Array]:
    """Return a call's arrays, laid out as the graph expects, or raise ``IRError``."""
    from pijit.replay.reproduce import fitted
    from pijit_inspector.recompiling.snapshots import StoredInput, stored_arrays

    pairs = zip(call.record.inputs, call.cells, strict=True)
    given = stored_arrays([StoredInput(x.name, x.dtype, x.shape, cells) for x, cells in pairs])
    return fitted({f"%{node.id}": node.type for node in graph.inputs}, given)


def _simulate(records: GraphRecords, record: Graph, job: Job) -> None:
    from pijit.backends.pipeline import lower
    from pijit.backends.protocol import Stopwatch
    from pijit.replay.whatif import RecordedGraph
    from pijit_inspector.recompiling.snapshots import INVALID_INPUT

    try:
        recorded = RecordedGraph(job.graph, job.replay)
        assert job.replay is not None
        npu = lower(recorded.graph, recorded.target, Stopwatch())
        cpu = lower(recorded.graph, recorded.cpu, Stopwatch()) if recorded.cpu else None
        inputs = _inputs(recorded.graph, job.call) if job.call else None
        records.add_deferred(record, job.replay, npu, cpu, inputs)
    except INVALID_INPUT as error:
        failure = replace(
            record.simulation or Simulation(), why_cut=f"it could not be simulated: {error}"
        )
        records.writer.add(replace(record, simulation=failure, is_deferred=False))


def _search(writer: TraceWriter, call: KeptCall, job: Job) -> None:
    from pijit.recording.nan_search import searched
    from pijit.replay.whatif import checked_graph
    from pijit_inspector.recompiling.snapshots import INVALID_INPUT

    first_trips = job.replay.first_trips if job.replay else {}
    try:
        graph = checked_graph(job.graph)
        writer.add(searched(writer, call.record, graph, first_trips, _inputs(graph, call)))
    except INVALID_INPUT as error:
        why = f"it could not be run: {error}"
        writer.add(replace(call.record, why_unfinished=why, is_deferred=False, is_clean=False))


def done(todo: list[Job]) -> TraceReader:
    """Return what ``Trace.supplement`` takes. It uses no open trace, so any thread may call it."""
    from pijit.recording.graph_records import GraphRecords

    is_search = isinstance(todo[0].record, Values)
    title = "Computing the kept calls" if is_search else "Simulating the graphs on the NPU"
    # The reader keeps the file open, so it can lose its name at once and nothing is left behind.
    with tempfile.TemporaryDirectory(prefix="pijit-", ignore_cleanup_errors=True) as folder:
        writer = TraceWriter(Path(folder) / "simulated.pijit", {"source": "pijit"})
        try:
            writer.hurry()
            records = GraphRecords(writer, values=False, room=TILE_BYTES)
            for job in progress.one_by_one(title, todo):
                if isinstance(job.record, Graph):
                    _simulate(records, job.record, job)
                elif job.call:
                    _search(writer, job.call, job)
            writer.close(complete=True)
        finally:
            writer.abandon()
        return TraceReader(writer.path)
