"""Moves checks ahead of large gathers, which can share a kernel if no check stands between them.

Checks keep their order, and pass only nodes that have no effect.
"""

from collections import Counter

from msgspec.structs import replace

from pijit.ir import ops
from pijit.ir.graph import Graph, Node, OpKind
from pijit.passes.driver import Rewrite, Rewriter, apply_rule

LARGE = 1024
"""Elements."""
MOST_HELD = 2
"""The arrays of indices that moved checks may leave for the gathers, to bound the memory."""
_LONGEST_RUN = 256
_PURE = (OpKind.SOURCE, OpKind.ELEMENTWISE, OpKind.REDUCTION, OpKind.VIEW)


def _is_large(node: Node) -> bool:
    return not isinstance(node.type.size, int) or node.type.size >= LARGE


def _is_large_gather(node: Node) -> bool:
    return node.op is ops.GATHER and _is_large(node)


def _needed_by(check: Node, run: list[Node]) -> list[Node]:
    needed = set(check.inputs)
    for node in reversed(run):
        if node in needed:
            needed.update(node.inputs)
    return [*(node for node in run if node in needed), check]


def _held(moved: list[Node], readers: Counter[Node]) -> int:
    """Return how many large arrays some nodes make for others than themselves."""
    inside = Counter(x for node in moved for x in node.inputs)
    roots = {node.root for node in moved if readers[node] > inside[node]}
    return sum(x in moved and x.op.kind is not OpKind.SOURCE and _is_large(x) for x in roots)


def _reordered(region: Graph) -> Graph:
    """Return a region with its own checks moved, or itself if none is."""
    if sum(map(_is_large_gather, region.nodes)) < 2:
        return region
    readers = Counter(x for node in region.walk() for x in node.inputs)
    readers.update(x for each in region.with_regions() for x in each.outputs)
    settled: list[Node] = []
    run: list[Node] = []  # A gather, and the pure nodes that follow it.
    held = 0
    for node in region.nodes:
        if _is_large_gather(node) or (run and node.op.kind in _PURE and len(run) < _LONGEST_RUN):
            run.append(node)
            continue
        if run and node.op is ops.CHECK:
            moved = _needed_by(node, run)
            held += _held(moved, readers)
            if held <= MOST_HELD and not any(map(_is_large_gather, moved)):
                settled += moved
                run = [each for each in run if each not in moved]
                continue
        settled += [*run, node]
        run, held = [], 0
    nodes = (*settled, *run)
    return region if nodes == region.nodes else replace(region, nodes=nodes)


def check_before_gathering(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Move checks ahead of the gathers that they do not need."""
    if sum(map(_is_large_gather, graph.walk())) < 2:
        return graph, []
    reordered = _reordered(graph)
    places = {node: place for place, node in enumerate(graph.nodes)}
    early = {
        node.id
        for place, node in enumerate(reordered.nodes)
        if node.op is ops.CHECK and place != places[node]
    }

    def renew(node: Node, rewriter: Rewriter) -> Node | None:
        """Replace a check that has moved, or what holds one, so that the move is recorded."""
        regions = tuple(map(_reordered, node.regions))
        is_changed = node.id in early or regions != node.regions
        return rewriter.emit_copy(node, regions) if is_changed else None

    return apply_rule(reordered, renew)
