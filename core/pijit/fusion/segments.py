"""Cuts each region into straight segments, within which nodes may be fused and reordered.

To keep segments long, an ``assume`` moves to the start of its segment and a ``check`` to the end.
"""

from typing import TypeAlias

from msgspec import Struct, field

from pijit.fusion.kernels import FusedKernel, is_generated
from pijit.ir import ops
from pijit.ir.graph import Graph, Node, OpKind


class Segment(Struct, eq=False):
    """A straight run of nodes with no control flow, and the kernels that they become."""

    nodes: list[Node]
    kernels: list[FusedKernel] = field(default_factory=list)


Outline: TypeAlias = dict[Graph, list[Segment | Node]]
"""For the graph and each of its regions, the segments and control nodes in order."""

_INDEXED = (ops.GATHER, ops.SCATTER, ops.COMPRESS, ops.PLACE)
_SIZED_VIEWS = (ops.SLICE, ops.RESHAPE, ops.CONFORM, ops.WALK, ops.BROADCAST)
_SIZED = (*_SIZED_VIEWS, ops.EMPTY, ops.ZEROS, ops.IOTA)


def _stands_alone(nodes: list[Node], start: int) -> bool:
    """Return whether the nodes from ``start`` on could be fused with none of those before."""
    earlier = {node for node in nodes[:start] if not is_generated(node)}
    return not any(x.root in earlier for node in nodes[start:] for x in node.inputs)


class _Segmenter:
    """The outline so far. ``visible`` has the storages whose writes the caller may see."""

    def __init__(self, graph: Graph) -> None:
        self.outline: Outline = {}
        self.storage_of = graph.storages()
        # A loop may leave an input's memory in anything that it carries.
        carried = (x for node in graph.walk() if node.op in ops.LOOPS for x in node.inputs)
        self.visible = {*graph.inputs, *(self.storage_of[x] for x in carried)}

    def _must_follow(self, node: Node, checks: list[Node], in_loop: bool) -> bool:
        """Return whether the checks may be what keeps the node in bounds or its write unseen."""
        if node.op in _INDEXED or (node.op in _SIZED and node.symbols_used):
            return True
        if node.op is not ops.WRITE:
            return False
        is_visible = not in_loop and self.storage_of[node] in self.visible
        return is_visible or any(check.inputs[0].root is node.inputs[0].root for check in checks)

    def cut(self, region: Graph, in_loop: bool) -> None:
        """Add a region and those inside it to the outline."""
        items = self.outline[region] = []
        nodes: list[Node] = []
        checks: list[Node] = []
        checked = 0  # How many of the nodes come before the last check.

        def close() -> None:
            items.extend([Segment(nodes[:]), *checks])
            del nodes[:], checks[:]

        for node in region.nodes:
            if node.op is ops.ASSUME:
                items.append(node)
            elif node.op is ops.CHECK:
                checks.append(node)
                checked = len(nodes)
            elif node.op.kind in (OpKind.CONTROL, OpKind.HOST) or node.op is ops.GROW:
                close()
                items.append(node)
                for inner in node.regions:
                    self.cut(inner, in_loop or node.op in ops.LOOPS)
            elif node.op is not ops.RESULT:
                if checks and self._must_follow(node, checks, in_loop):
                    # What only this node may need goes with it, or ``x += 1`` would need a copy.
                    later = nodes[checked:] if _stands_alone(nodes, checked) else []
                    del nodes[len(nodes) - len(later) :]
                    close()
                    nodes += later
                nodes.append(node)
        close()


def outline(graph: Graph) -> Outline:
    """Return the segments and control nodes of the graph and of each of its regions."""
    segmenter = _Segmenter(graph)
    segmenter.cut(graph, in_loop=False)
    return segmenter.outline
