"""Each stage as JSON, and what ``dump`` writes."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from pijit.trace.events import Instance, Life, Line, Measurement, Task
from pijit_inspector.queries.backend import reloading
from pijit_inspector.queries.model import cpu_facts, cpu_kernels, measured, values
from pijit_inspector.queries.model.capture import Moment, events_of, span_at
from pijit_inspector.queries.model.findings import misses
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.model.stages import (
    BYTECODE,
    CPU_KERNELS,
    GUARDS,
    MEASURED,
    SCHEDULE,
    listing,
    stage_names,
    stages_of,
    stored_stage,
    visited,
)
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.stage_shapes import stored_data, stored_replay
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.queries.store.wording import MODEL_NOTE, abridged, ranges


def _bytecode_json(trace: Trace, compile: int) -> Iterator[dict[str, Any]]:
    for number, steps in visited(trace, compile).items():
        code = trace.codes[number]
        instructions = [
            {
                "offset": each.offset,
                "name": each.name,
                "argument": each.argument,
                "line": each.span.line if each.span else None,
                "starts_block": each.starts_block,
                "steps": steps.get(each.offset, []),
            }
            for each in code.instructions
        ]
        path = trace.files[code.span.file].path
        yield {"name": code.name, "file": path, "instructions": instructions}


def _guards_json(trace: Trace, compile: int) -> dict[str, Any]:
    guards = (event for event in events_of(trace, compile) if event.kind == "guard")
    return {
        "guards": [{"guard": each.text, "at": trace.place(each.span)} for each in guards],
        "misses": [
            {
                "guard": each.guard,
                "expected": each.expected,
                "actual": each.actual,
                "of": miss.compile,
            }
            for miss in misses(trace.compiles[compile])
            for each in miss.failed
        ],
    }


def _measured_json(trace: Trace, record: Measurement) -> dict[str, Any]:
    tasks = measured.schedule(trace, record.id).tasks
    return {
        "call": record.call,
        "threads": record.threads,
        "nanoseconds": record.total,
        "task_nanoseconds": measured.task_time(record),
        "is_first_run": measured.is_first(trace, record),
        "cut": record.tasks_cut,
        "lines": [
            {
                "file": trace.files[each.file].path,
                "line": each.line,
                "nanoseconds": round(each.nanoseconds),
                "is_estimate": each.is_estimate,
            }
            for each in measured.by_line(trace, record.id)
        ],
        "kernels": msgspec.to_builtins(record.kernels),
        "tasks": [
            {"kernel": x.kernel, "index": x.index, "thread": x.lane, "start": x.start, "end": x.end}
            for x in tasks
        ],
    }


def _nodes_json(trace: Trace, compile: int, name: str) -> dict[str, Any]:
    ops = {x.node: x for x in listing(trace, compile, name) if x.op and not x.kind}

    def of(line: Line) -> dict[str, Any]:
        span = span_at(trace, Moment(compile, line.steps[0])) if line.steps else None
        return {
            "id": line.node,
            "name": line.name,
            "op": line.op,
            "type": line.type or None,
            "inputs": [each for each in line.inputs if each in ops],
            "file": span and trace.files[span.file].path,
            "line": span and span.line,
            **({"inferred": True} if line.is_inferred else {}),
        }

    return {"nodes": [of(x) for x in listing(trace, compile, name) if x.op and not x.kind]}


def _task_json(trace: Trace, task: Task) -> dict[str, Any]:
    unused = ("node", "about") if trace.holds(Part.SIMULATION) else ()
    return {key: value for key, value in msgspec.structs.asdict(task).items() if key not in unused}


def stage_data(trace: Trace, compile: int, name: str) -> Any:
    """Return the JSON of one stage of a compile."""
    if stage := stored_stage(trace, compile, name):
        return stored_data(trace, stage) if stage.data else _nodes_json(trace, compile, name)
    graph = trace.graph_of(compile)
    if name == GUARDS:
        return _guards_json(trace, compile)
    if name == CPU_KERNELS:
        return cpu_facts.to_json(trace, compile)
    if name == MEASURED and graph and (record := measured.latest(trace, graph.id)):
        return _measured_json(trace, record)
    if graph is None or name == BYTECODE:
        return {"functions": list(_bytecode_json(trace, compile))}
    tasks = schedule_of(trace, graph.id).tasks
    return {
        "device": graph.device,
        "note": graph.clock or MODEL_NOTE,
        "cycles": graph.makespan if graph.unit == "cycle" else None,
        "makespan": graph.makespan,
        "unit": graph.unit,
        "cut": graph.tasks_cut,
        "lanes": graph.lanes,
        "simulation": msgspec.to_builtins(graph.simulation),
        "kernels": msgspec.to_builtins(graph.kernels),
        "tasks": [_task_json(trace, task) for task in tasks],
        "instances": [msgspec.structs.asdict(x) for x in trace.reader.items(Instance, graph.id)],
        "lives": [msgspec.structs.asdict(x) for x in trace.reader.items(Life, graph.id)],
    }


def chosen_compiles(trace: Trace, stage: str, graph: int | None) -> list[int]:
    """Return the compiles that a dump covers, or raise ``QueryError`` if there are none."""
    compiles, owner = list(trace.compiles), "the trace" if trace.holds(Part.IR) else "it"
    if not compiles:
        raise QueryError(f"{trace.path}: nothing was compiled, so there is no stage {stage!r}")
    if graph is not None:
        if graph not in trace.graphs:
            known = f"choose from {ranges(trace.graphs)}" if trace.graphs else "it has no graphs"
            raise QueryError(f"{trace.path}: there is no graph {graph}: {known}")
        compiles, owner = [trace.graphs[graph].compile], f"graph {graph}"
    if chosen := [
        each
        for each in compiles
        if stage in stages_of(trace, each) or stored_stage(trace, each, stage)
    ]:
        return chosen
    if stage == CPU_KERNELS and (owners := list(filter(trace.graph_of, compiles))):
        raise QueryError(f"{trace.path}: {cpu_kernels.why_none(trace, owners[0])}")
    names = abridged(stage_names(trace) if graph is None else stages_of(trace, compiles[0]), 100)
    raise QueryError(f"{trace.path}: {owner} has no stage {stage!r}: choose from {names or 'none'}")


def dump_lines(trace: Trace, stage: str, graph: int | None, is_for_file: bool = False) -> list[str]:
    """Return a stage of each graph under a heading. ``is_for_file`` adds what loading it needs."""
    lines = []
    for compile in chosen_compiles(trace, stage, graph):
        record = trace.compiles[compile]
        name = "no graph" if record.graph is None else f"graph {record.graph}"
        when = trace.occasion(compile)
        if stage in (MEASURED, CPU_KERNELS):  # Its run may be of another call.
            when = f"compiled in {when}"
        lines += ["", f"# {name}: {trace.title(compile)}, {when}, stage {stage}"]
        lines += [line.text for line in listing(trace, compile, stage)]
        lines += reloading.comment_for(trace, compile, stage) if is_for_file else ()
    return lines[1:]


def _for_reopening(trace: Trace, compile: int, stage: str) -> dict[str, Any]:
    """Return the extra keys with which a snapshot opens and runs by itself."""
    graph, extra = trace.graph_of(compile), dict[str, Any]()
    if stage != SCHEDULE:
        extra["lines"] = [line.text for line in listing(trace, compile, stage)]
    if graph and graph.replay:
        extra["replay"] = stored_replay(trace, graph.replay)
    record = (
        values.latest(trace, graph.id) if graph and stored_stage(trace, compile, stage) else None
    )
    if record:
        extra["inputs_call"] = record.call
        extra["inputs"] = [
            msgspec.structs.asdict(each) | {"data": trace.reader.blob(each.data, str)}
            for each in record.inputs
        ]
    return extra


def dump_json(trace: Trace, stage: str, graph: int | None) -> dict[str, Any]:
    return json_of(trace, stage, chosen_compiles(trace, stage, graph))


def json_of(trace: Trace, stage: str, compiles: Iterable[int]) -> dict[str, Any]:
    graphs = [
        {
            "graph": trace.compiles[compile].graph,
            "name": trace.title(compile),
            "data": stage_data(trace, compile, stage),
            **_for_reopening(trace, compile, stage),
        }
        for compile in compiles
    ]
    return {
        "stage": stage,
        **({} if trace.holds(Part.IR) else {"source": trace.source}),
        **({} if trace.is_complete else {"complete": False}),
        "graphs": graphs,
    }
