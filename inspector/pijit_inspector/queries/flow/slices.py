"""A value's slice: the ops that it is computed from, or those that are computed from it."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pijit.trace.events import BLOCK, FUNCTION, Line
from pijit_inspector.queries.backend import drawings
from pijit_inspector.queries.model import described, stages
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered

if TYPE_CHECKING:
    import networkx

LIMITS = "through values, not memory or branches"
_Edge = tuple[int, int]


def _edges(lines: Sequence[Line]) -> Iterator[_Edge]:
    """Yield an edge from each value to its users.

    An op with a region also takes what the region yields, which is any op in it that names no
    value. An op that calls a function of the same listing takes that function's last op.
    """
    ops = [(each.node, each) for each in lines if each.node is not None and each.kind != BLOCK]
    around: list[tuple[int, Line]] = []
    last_of: dict[int, int] = {}
    calls: list[_Edge] = []
    for node, line in ops:
        while around and around[-1][1].depth >= line.depth:
            around.pop()
        yield from ((each, node) for each in line.inputs)
        calls += [(x, node) for x in line.inputs if all(x != outer for outer, _ in around)]
        if around and around[-1][1].kind == FUNCTION:
            last_of[around[-1][0]] = node
        if not line.name and line.kind != FUNCTION:
            owners = [outer for outer, each in around if not each.kind]
            yield from ((node, owner) for owner in owners[-1:])
        around.append((node, line))
    yield from ((last_of[callee], node) for callee, node in calls if callee in last_of)


def _is_own_graph(trace: Trace, compile: int, stage: str) -> bool:
    is_fused = trace.holds(Part.IR) and stage.endswith("fused")
    return is_fused or described.is_graph_stage(trace, compile, stage)


@remembered
def _values(trace: Trace, compile: int, stage: str) -> "networkx.DiGraph[int]":
    import networkx

    graph: networkx.DiGraph[int] = networkx.DiGraph()
    if _is_own_graph(trace, compile, stage):  # Its JSON is exact, where its text is for reading.
        nodes = drawings.dataflow(trace, compile, stage)[0]
        graph.add_nodes_from(nodes)
        graph.add_edges_from((each, node.id) for node in nodes.values() for each in node.inputs)
    elif lines := lines_of(trace, compile, stage):
        graph.add_nodes_from(each.node for each in lines if each.node is not None)
        graph.add_edges_from(_edges(lines))
    return graph


def lines_of(trace: Trace, compile: int, stage: str) -> Sequence[Line]:
    """Return a stage's rows with the nodes that slices name, or none if it has no values."""
    if trace.holds(Part.IR) and stage == "llvm":
        return described.described(trace, compile, stage)
    if trace.holds(Part.IR) and not _is_own_graph(trace, compile, stage):
        return ()
    return () if stage == stages.SCHEDULE else stages.listing(trace, compile, stage)


def of_row(trace: Trace, compile: int, stage: str, row: int, is_forward: bool) -> list[int]:
    """List the rows of a stage that are in the slice of one. There are none if it is no op."""
    import networkx

    lines, graph = lines_of(trace, compile, stage), _values(trace, compile, stage)
    if row >= len(lines) or (node := lines[row].node) is None or node not in graph:
        return []
    reached = {node, *(networkx.descendants if is_forward else networkx.ancestors)(graph, node)}
    return [place for place, line in enumerate(lines) if line.node in reached]
