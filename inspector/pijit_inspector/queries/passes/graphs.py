"""A stage as a networkx graph of its ops."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pijit.trace.events import Line
from pijit_inspector.queries.backend import drawings, dumps
from pijit_inspector.queries.model import described, stages
from pijit_inspector.queries.model.capture import Moment, span_at
from pijit_inspector.queries.store.trace import QueryError, Trace

if TYPE_CHECKING:
    import networkx


def _ops(trace: Trace, compile: int, stage: str) -> Iterator[Line]:
    """Yield a line for each op. pijit's graphs are read from their JSON, which is exact."""
    if not (described.is_graph_stage(trace, compile, stage) or stage in ("fused", "cpu_fused")):
        yield from (x for x in described.described(trace, compile, stage) if x.op and not x.kind)
        return
    listed = {line.node: line for line in reversed(stages.listing(trace, compile, stage))}
    for node in drawings.dataflow(trace, compile, stage)[0].values():
        line, inputs = listed.get(node.id, Line("")), tuple(node.inputs)
        yield Line(line.text, line.steps, node.id, None, node.op, f"%{node.id}", node.type, inputs)


def of_stage(trace: Trace, number: int, stage: str) -> "networkx.DiGraph[int]":
    """Return one stage of a graph, with an edge from each op to each that uses its value."""
    import networkx

    (compile,) = dumps.chosen_compiles(trace, stage, number)
    ops = list(_ops(trace, compile, stage))
    stored = stages.stored_stage(trace, compile, stage)
    if not ops and not (stored and stored.ops == 0):
        raise QueryError(f"{trace.path}: the stage {stage!r} is no graph")
    graph: networkx.DiGraph[int] = networkx.DiGraph(name=trace.title(compile), stage=stage)
    for line in ops:
        span = span_at(trace, Moment(compile, line.steps[0])) if line.steps else None
        graph.add_node(
            line.node or 0,
            op=line.op,
            type=line.type or None,
            file=span and trace.files[span.file].path,
            line=span and span.line,
            name=line.name,
            text=line.text.strip(),
        )
    graph.add_edges_from((x, line.node or 0) for line in ops for x in line.inputs if x in graph)
    return graph
