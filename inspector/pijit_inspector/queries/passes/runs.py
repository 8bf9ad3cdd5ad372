"""The passes that ran, and the number of operations along the way."""

from collections.abc import Iterator
from typing import Any

from pijit.trace.events import Pass, Stage
from pijit_inspector.queries.model import stages, texts
from pijit_inspector.queries.model.described import is_graph_stage
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered


def has_changed(stage: Stage) -> bool | None:
    """Tell whether a pass changed its graph. It is None for a stage that is no pass, or unknown."""
    if stage.rewrites is not None:
        return bool(stage.rewrites)
    return None if stage.changes is None else stage.changes > 0


def is_log(trace: Trace) -> bool:
    """Tell whether a trace is of SSA text, which has a compile for each function."""
    return bool(trace.graphs) and any(x.ops is not None for x in trace.graphs[0].stages[:1])


def _of_stages(trace: Trace) -> Iterator[dict[str, Any]]:
    for graph in trace.graphs.values():
        function = trace.title(graph.compile)
        for stage in graph.stages:
            if stage.rewrites is not None or stage.previous:
                yield {"name": stage.name, "function": function, "changed": has_changed(stage)}


def as_json(trace: Trace) -> list[dict[str, Any]]:
    """List the passes in the order in which they ran."""
    if not is_log(trace):
        return list(_of_stages(trace))
    return [
        {
            "name": x.name,
            "function": x.function,
            "changed": x.changed,
            "title": x.title,
            "ops": x.ops,
        }
        for x in trace.reader.items(Pass)
    ]


def tally(trace: Trace) -> str:
    """Count a log's passes, as in ``252 passes: 44 changed something, 207 nothing, 1 unknown``."""
    changed = [each.changed for each in trace.reader.items(Pass)]
    if not changed:
        return ""
    text = f"{len(changed):,} {'pass' if len(changed) == 1 else 'passes'}: "
    text += f"{changed.count(True):,} changed something and {changed.count(False):,} did not"
    return text + (f"; of {n:,} the dump cannot tell" if (n := changed.count(None)) else "")


def _count(trace: Trace, compile: int, stage: Stage) -> int | None:
    if stage.ops is not None:
        return None if stage.is_part else stage.ops
    if trace.holds(Part.IR) and not is_graph_stage(trace, compile, stage.name):
        return None
    lines = stages.listing(trace, compile, stage.name)
    if trace.holds(Part.IR):
        return sum(line.node is not None and " = " in line.text for line in lines)
    return sum(bool(line.op) for line in lines) or None


@remembered
def op_counts(trace: Trace, compile: int) -> dict[str, int]:
    """Count the operations of each stage that is a whole graph."""
    counts, by_listing = {}, dict[str, int | None]()
    for stage in progress.one_by_one("Counting operations", texts.stored_stages(trace, compile)):
        if stage.listing not in by_listing:
            by_listing[stage.listing] = _count(trace, compile, stage)
        if (count := by_listing[stage.listing]) is not None:
            counts[stage.name] = count
    return counts
