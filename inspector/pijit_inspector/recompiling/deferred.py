"""Makes the NPU's stages and schedule for the graphs whose recording left that for later."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from pijit.trace.events import Graph, Replay, Simulation
from pijit.trace.reader import TraceReader
from pijit.trace.writer import TraceWriter
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace


class Job(NamedTuple):
    """All that simulating one graph needs of its trace."""

    record: Graph
    optimized: Any
    replay: Replay


def jobs(trace: Trace) -> list[Job]:
    found = []
    for record in trace.deferred:
        if (stage := stages.stored_stage(trace, record.compile, "optimized")) is None:
            raise trace.reader.damaged(f"graph {record.id} has no optimized stage")
        blobs = trace.reader.blob(stage.data), trace.reader.blob(record.replay, Replay)
        found.append(Job(record, *blobs))
    return found


def _add(writer: TraceWriter, job: Job) -> None:
    from pijit.backends.pipeline import lower
    from pijit.backends.protocol import Stopwatch
    from pijit.recording.graph_records import GraphRecords
    from pijit.replay.whatif import RecordedGraph
    from pijit_inspector.recompiling.snapshots import INVALID_INPUT

    try:
        recorded = RecordedGraph(job.optimized, job.replay)
        npu = lower(recorded.graph, recorded.target, Stopwatch())
        cpu = lower(recorded.graph, recorded.cpu, Stopwatch()) if recorded.cpu else None
        GraphRecords(writer, values=False).add_deferred(job.record, job.replay, npu, cpu)
    except INVALID_INPUT as error:
        failure = Simulation(f"it could not be simulated: {error}")
        writer.add(replace(job.record, simulation=failure, is_deferred=False))


def simulated(todo: list[Job]) -> TraceReader:
    """Return what ``Trace.supplement`` takes. It uses no open trace, so any thread may call it."""
    # The reader keeps the file open, so it can lose its name at once and nothing is left behind.
    with tempfile.TemporaryDirectory(prefix="pijit-", ignore_cleanup_errors=True) as folder:
        writer = TraceWriter(Path(folder) / "simulated.pijit", {"source": "pijit"})
        try:
            writer.hurry()
            for job in progress.one_by_one("Simulating the graphs on the NPU", todo):
                _add(writer, job)
            writer.close(complete=True)
        finally:
            writer.abandon()
        return TraceReader(writer.path)
