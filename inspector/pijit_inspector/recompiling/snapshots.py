"""Reads what ``dump`` wrote: as something to run, or as a trace of its own."""

import copy
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from pijit.backends.pipeline import compile_graph
from pijit.dispatch.options import Options
from pijit.errors import DeviceError, EncodingError, IRError, TraceError
from pijit.ir import printer
from pijit.ir.graph import Graph
from pijit.ir.parser import ParseError
from pijit.ir.serialize import graph_to_json
from pijit.ir.types import DTYPES, Array
from pijit.recording.graph_records import GraphRecords
from pijit.replay import reproduce
from pijit.simulator.controller import Tape
from pijit.targets import DEFAULT_DEVICE, Target, load_target
from pijit.trace import events
from pijit.trace.writer import TraceWriter
from pijit.utils.text import decode_text, why_not_text
from pijit_inspector.queries.store import privacy
from pijit_inspector.recompiling import ssa_files

INVALID_INPUT = (IRError, EncodingError, DeviceError)
"""What the compiler raises when it refuses a file's contents. Any other error is pijit's bug."""
MAX_BYTES = 1 << 30
MAX_GRAPHS = 100_000
_COMPUTED_STAGES = ("bytecode", "guards", "measured", "cpu_kernels", "schedule")


class StoredInput(Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]
    data: bytes


def stored_arrays(inputs: list[StoredInput]) -> dict[str, Array]:
    """Return the arrays under the names that ``np.savez`` would give them."""
    try:
        found = [
            np.frombuffer(each.data, DTYPES[each.dtype].newbyteorder("<")).reshape(each.shape)
            for each in inputs
        ]
    except (KeyError, ValueError) as error:
        raise IRError(f"a stored input is malformed: {error}") from None
    return {f"arr_{n}": each.astype(each.dtype.newbyteorder("=")) for n, each in enumerate(found)}


class DumpedGraph(Struct):
    """One graph of a snapshot, with what was recorded to run it again."""

    data: Any
    graph: int | None = None
    name: str = "graph"
    lines: list[str] | None = None
    replay: events.Replay | None = None
    inputs: list[StoredInput] | None = None

    def device(self) -> Target:
        if self.replay is None:
            return load_target(DEFAULT_DEVICE)
        try:
            return msgspec.convert(self.replay.device, Target)
        except msgspec.ValidationError as error:
            raise DeviceError(f"the recorded device is malformed: {error}") from None

    def arrays(self) -> dict[str, Array] | None:
        return None if self.inputs is None else stored_arrays(self.inputs)


class Snapshot(Struct):
    stage: str
    graphs: list[DumpedGraph]
    notice: str = ""
    """It is there if the snapshot holds data from a run."""


class _DumpedSchedule(Struct):
    """The fields that a dump of the schedule must have."""

    tasks: list[dict[str, Any]]
    cycles: int
    cut: bool


def _from_text(text: str) -> Snapshot:
    """Parse one graph as SSA, or several under the headings that ``dump`` gives them."""
    stage, graphs = ssa_files.read(text)
    dumped = [
        DumpedGraph(graph_to_json(graph), number, graph.name, replay=replay)
        for number, (graph, replay) in enumerate(graphs)
    ]
    notice = privacy.NOTICE if privacy.NOTICE in text else ""
    return Snapshot(stage, dumped, notice)


def read(path: str) -> Snapshot:
    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise TraceError(f"{path}: a snapshot may have at most {MAX_BYTES:,} bytes")
        text = decode_text(Path(path).read_bytes())
        if why := why_not_text(text):
            raise IRError(why)
        if text.lstrip().startswith("{"):
            found = msgspec.json.decode(text, type=Snapshot)
        else:
            found = _from_text(text)
    except OSError as error:
        raise TraceError(f"{path}: {(error.strerror or str(error)).lower()}") from None
    except RecursionError:
        raise TraceError(f"{path}: its values are nested too deeply for a snapshot") from None
    except (IRError, msgspec.MsgspecError) as error:
        if isinstance(error, ParseError) and error.line > 1:  # It began as a graph does.
            raise TraceError(f"{path}: {error!s:.500}") from None
        raise TraceError(
            f"{path}: it is not a pijit trace, nor a snapshot from dump ({error!s:.500})"
        ) from None
    if not found.graphs:
        raise TraceError(f"{path}: the snapshot holds no graph")
    if len(found.graphs) > MAX_GRAPHS:
        raise TraceError(f"{path}: a snapshot may have at most {MAX_GRAPHS:,} graphs")
    return found


def _nodes(region: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for node in (*region["inputs"], *region["nodes"]):
        yield node
        yield from (inner for each in node["regions"] for inner in _nodes(each))


def _as_its_own_source(graph: Graph) -> tuple[Graph, list[str]]:
    """Return the graph and its listing, with each node's own line as its origin.

    A snapshot has no Python source, so the listing takes its place.
    """
    lines = list(printer.lines(graph))
    rows = {node.id: row for row, (_, node) in enumerate(lines) if node}
    data = copy.deepcopy(graph_to_json(graph))
    for node in _nodes(data):
        node["origin"] = rows[node["id"]]
    renumbered = reproduce.graph_of("captured", data)
    assert renumbered is not None
    return renumbered, [re.sub(r" @\d+$", "", text) for text, _ in lines]


class _Converter:
    """Writes each graph of a snapshot as the records of one compile."""

    def __init__(self, writer: TraceWriter, stage: str, name: str) -> None:
        self.writer, self.stage, self.name = writer, stage, name

    def _listing_only(self, number: int, dumped: DumpedGraph, lines: list[str]) -> int:
        """Record a stage that cannot be compiled again, and return its graph's number."""
        writer = self.writer
        data = dumped.data if isinstance(dumped.data, dict) else {}
        name = f"{self.stage} snapshot" if self.stage in _COMPUTED_STAGES else self.stage
        stage = events.Stage(
            name, writer.blob([events.Line(x) for x in lines]), writer.blob(dumped.data)
        )
        operations = data.get("operations", []) if self.stage == "tiled" else []
        count = len(msgspec.convert(operations, list[Any]))
        kernels, id = [events.Kernel("", [], [], [])] * count, writer.new_id(events.Graph)
        record = events.Graph(
            id, number, dumped.name, 0, 0, {}, [stage], "", [], kernels, 0, False, 0
        )
        if self.stage == "schedule":
            schedule = msgspec.convert(data, _DumpedSchedule)
            fields = events.Task.__struct_fields__
            rows = [
                [task[key] for key in fields if key in task and key not in ("profile", "values")]
                for task in schedule.tasks
            ]
            tasks = msgspec.convert(rows, list[events.Task])
            writer.extend(id, tasks)
            given = {key: data.get(key) for key in ("device", "lanes", "kernels", "simulation")}
            totals: dict[str, Any] = {
                "makespan": schedule.cycles,
                "tasks_cut": schedule.cut,
                "stages": [],
            }
            totals["tasks"] = sum(task.lane is not None for task in tasks)
            record = msgspec.convert(msgspec.to_builtins(record) | given | totals, events.Graph)
        return writer.add(record)

    def _add_source(self, number: int, dumped: DumpedGraph, lines: list[str], steps: int) -> None:
        writer, top = self.writer, events.Span(number, 1, 1)
        writer.add(events.SourceFile(number, f"{self.name} ({self.stage})", "\n".join(lines)))
        spans = (events.Span(number, row + 1, row + 1) for row in range(steps))
        instructions = [
            events.Instruction(row, "NODE", "", span, False) for row, span in enumerate(spans)
        ]
        writer.add(events.Code(number, dumped.name, top, [], instructions))
        writer.add(events.Function(number, dumped.name, number, "no"))
        writer.extend(number, [events.Step(number, row, (), (), (), row) for row in range(steps)])
        writer.extend(-1, [events.Call(number, 1, "compile", (number,))])

    def add(self, number: int, dumped: DumpedGraph) -> None:
        try:
            graph = reproduce.graph_of(self.stage, dumped.data)
        except IRError:
            if dumped.lines is None:
                raise
            graph = None  # A host op that may not run can still be read.
        if graph:
            graph, lines = _as_its_own_source(graph)
            npu = dumped.device()
            replay = dumped.replay
            options = Options(False, None, "numpy", npu, npu)
            tape = Tape(replay.symbols, replay.reads) if replay else None
            records = GraphRecords(self.writer, False)
            studied = records.study(compile_graph(graph, "numpy"), options, (), tape)
            made = records.add(number, studied)
        else:
            if self.stage == "schedule":
                lines = [f"# the schedule of {dumped.name}"]
            elif dumped.lines:
                lines = dumped.lines
            else:
                lines = msgspec.json.format(msgspec.json.encode(dumped.data)).decode().split("\n")
            made = self._listing_only(number, dumped, lines)
        steps = len(lines) if graph else 0
        self._add_source(number, dumped, lines, steps)
        self.writer.add(
            events.Compile(
                number, number, 1, number, None, None, steps, False, 0.0, [], [], None, made, "", []
            )
        )


def convert(path: str, out: str) -> None:
    """Write a snapshot as a trace. A graph goes through the later stages; the rest is kept."""
    snapshot, writer = read(path), TraceWriter(out, {"source": "pijit"})
    if snapshot.notice or any(each.inputs for each in snapshot.graphs):
        writer.set_meta("values", "yes")
    converter = _Converter(writer, snapshot.stage, Path(path).name)
    try:
        for number, dumped in enumerate(snapshot.graphs):
            converter.add(number, dumped)
    except (*INVALID_INPUT, msgspec.MsgspecError) as error:
        writer.close(complete=False)
        raise TraceError(f"{path}: the snapshot cannot be used: {error!s:.500}") from None
    writer.close(complete=True)
