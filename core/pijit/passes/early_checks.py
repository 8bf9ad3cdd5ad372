"""Moves checks ahead of writes to inputs, which then need not be saved in case a check fails."""

from dataclasses import replace

from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.passes.driver import Rewrite, Rewriter, apply_rule
from pijit.passes.loop_bounds import hoist_assumptions


def _with_contents(node: Node) -> list[Node]:
    return [node, *(inner for region in node.regions for inner in region.walk())]


def _consumed(node: Node) -> list[Node]:
    return [version for each in _with_contents(node) for version in ops.consumed(each)]


def _needed_by(last: Node, earlier: list[Node]) -> list[Node]:
    """The node, with those of the earlier ones that it depends on, in order."""
    found: list[Node] = []
    values, symbols = {last}, set[str]()
    for node in (last, *reversed(earlier)):
        if node in values or not symbols.isdisjoint(node.symbols_defined):
            found.append(node)
            for each in _with_contents(node):
                values.update(each.inputs, *(region.outputs for region in each.regions))
                symbols |= each.symbols_used
    # The results of a branch stay right behind it.
    moved = set(found)
    return [
        n for n in (*earlier, last) if n in moved or (n.op is ops.RESULT and n.inputs[0] in moved)
    ]


def _reordered(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    storages, inputs = graph.storages(), set(graph.inputs)
    settled: list[Node] = []
    pending: list[Node] = []  # What follows the last node that can fail.
    early, writes_input = set(), False
    for node in graph.nodes:
        if node.op is ops.RESULT and node.inputs[0] not in pending:
            settled.append(node)
        elif not any(each.op in ops.FALLIBLE for each in _with_contents(node)):
            pending.append(node)
            writes_input |= not inputs.isdisjoint(storages[each] for each in _consumed(node))
        elif writes_input and not any(map(_consumed, moved := _needed_by(node, pending))):
            settled += moved
            pending = [each for each in pending if each not in moved]
            early.add(node.id)
        else:
            settled += [*pending, node]
            pending, writes_input = [], False

    def renew(node: Node, rewriter: Rewriter) -> Node | None:
        """A node that has moved is recorded as replaced."""
        if node.id not in early:
            return None
        made = rewriter.make(node.op, node.inputs, node.attrs, node.type)
        rewriter.keep(new := replace(made, regions=node.regions))
        return new

    return apply_rule(replace(graph, nodes=(*settled, *pending)), renew) if early else (graph, [])


def check_before_writing(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Bounds checks leave counted loops, and checks go ahead of writes that they do not need."""
    if not any(node.op in ops.FALLIBLE for node in graph.walk()):
        return graph, []
    graph, hoisted = hoist_assumptions(graph)
    graph, moved = _reordered(graph)
    return graph, hoisted + moved
