"""Writes a what-if as a whole trace: the recorded capture, with each graph compiled anew.

Its graphs are written as deferred, with the changed device in their ``Replay``. So whatever opens
it makes the NPU's stages and schedules, as for any large recording. The profile, the real runs and
the values are not the what-if's, and are left out.
"""

import os

from msgspec import to_builtins
from msgspec.structs import replace

from pijit.recording.graph_records import GraphRecords
from pijit.trace.events import Graph, Replay, Stage, Step
from pijit.trace.format import NO_OWNER
from pijit.trace.writer import TraceWriter
from pijit_inspector.queries.backend.changes import WhatIfChange, recorded
from pijit_inspector.queries.store import privacy, progress
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.recompiling.whatif import Experiment


def _copy_capture(trace: Trace, writer: TraceWriter) -> None:
    kinds = (trace.files, trace.codes, trace.functions, trace.compiles, trace.fallbacks)
    for records in (*kinds, trace.exits, trace.workers):
        for record in records.values():
            writer.add(record)
    for compile in progress.one_by_one("Copying the capture", list(trace.compiles)):
        writer.extend(compile, trace.reader.items(Step, compile))
    writer.extend(NO_OWNER, list(trace.calls))


def _recorded_stages(trace: Trace, graph: Graph, writer: TraceWriter) -> list[Stage]:
    """Copy the stages that no device has a part in."""
    stages = graph.stages[: [each.name for each in graph.stages].index("optimized") + 1]
    for blob in {name for each in stages for name in (each.listing, each.data)}:
        writer.blob(trace.reader.blob(blob))
    return stages


def _add_graph(trace: Trace, graph: Graph, change: WhatIfChange, records: GraphRecords) -> None:
    writer, given, replay = records.writer, recorded(trace, graph.id), ""
    stages, device = _recorded_stages(trace, graph, writer), graph.device
    if given.replay:
        experiment = Experiment(given)
        target = experiment.target(change)
        if listings := experiment.listings(change):
            stages = records.store(listings)
        made = Replay(to_builtins(target), given.replay.symbols, given.replay.reads)
        replay, device = (
            writer.blob(replace(made, first_trips=given.replay.first_trips)),
            target.name,
        )
    whole = Graph(
        graph.id, graph.compile, graph.name, graph.operations, graph.host_ops, graph.seconds,
        stages, device, [], [], 0, False, 0, replay=replay, is_deferred=True,
    )  # fmt: skip
    writer.add(whole)


def write(
    trace: Trace, change: WhatIfChange, path: str | os.PathLike[str], only: int | None = None
) -> None:
    """Write the trace that a change would have given, to every graph or ``only`` to one."""
    meta = {"source": "pijit", "what_if": str(change)}
    writer = TraceWriter(path, meta | ({"values": "yes"} if privacy.holds_values(trace) else {}))
    try:
        _copy_capture(trace, writer)
        records = GraphRecords(writer, values=False)
        for graph in progress.one_by_one("Changing the graphs", list(trace.graphs.values())):
            _add_graph(
                trace, graph, change if only in (None, graph.id) else WhatIfChange(), records
            )
        writer.close(complete=True)
    finally:
        writer.abandon()
