"""Spares a branch the copy of an array that one of its arms leaves as it is."""

from msgspec.structs import replace

from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.passes.driver import Rewrite, Rewriter, apply_rule


def _touched(node: Node) -> set[Node]:
    """Return the versions that a node uses, with those that its regions use or return."""
    inner = node.with_contents()
    returned = (output for each in inner for region in each.regions for output in region.outputs)
    return {x.root for x in (*(operand for each in inner for operand in each.inputs), *returned)}


def _is_written(version: Node, branch: Node) -> bool:
    return any(version in ops.consumed(each) for each in branch.with_contents())


def _find(graph: Graph, storages: dict[Node, Node], found: dict[int, dict[int, int]]) -> None:
    """Add to ``found``, by branch id, each result that can stay in place and its copying arm."""
    own, needed = {*graph.inputs, *graph.nodes}, {output.root for output in graph.outputs}
    for node in reversed(graph.nodes):
        arms = node.regions if node.op is ops.IF else ()
        for side, arm in enumerate(arms):
            for index, output in enumerate(arm.outputs):
                if output.op is not ops.COPY or not output.type.shape or output not in arm.nodes:
                    continue
                (source,) = output.inputs
                is_spare = source in own and source is source.root and source not in needed
                is_ours = storages[source].op not in (ops.INPUT, ops.CONST)
                fits = source.type == output.type and index not in found.get(node.id, ())
                if is_spare and is_ours and fits and not _is_written(source, node):
                    found.setdefault(node.id, {})[index] = side
                    needed.add(source)
        for region in node.regions:
            _find(region, storages, found)
        needed |= _touched(node)


def update_in_place(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Let a branch overwrite an array that is not needed again, as in ``if c: a = a + 1``."""
    found: dict[int, dict[int, int]] = {}
    if any(node.op is ops.IF for node in graph.walk()):
        _find(graph, graph.storages(), found)
    if not found:
        return graph, []

    def rule(node: Node, rewriter: Rewriter) -> Node | None:
        if node.id not in found:
            return None
        nodes = [list(arm.nodes) for arm in node.regions]
        outputs = [list(arm.outputs) for arm in node.regions]
        for index, side in found[node.id].items():
            home = outputs[side][index] = outputs[side][index].inputs[0]
            write = rewriter.make(ops.WRITE, (home, outputs[1 - side][index]), {}, home.type)
            nodes[1 - side].append(write)
            outputs[1 - side][index] = write
        arms = zip(node.regions, nodes, outputs, strict=True)
        regions = [replace(arm, nodes=tuple(n), outputs=tuple(o)) for arm, n, o in arms]
        return rewriter.emit_copy(node, regions)

    return apply_rule(graph, rule)
