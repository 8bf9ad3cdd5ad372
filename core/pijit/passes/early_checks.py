"""Moves checks ahead of writes to inputs, which then need not be saved in case a check fails."""

from msgspec.structs import replace

from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.passes.driver import Rewrite, Rewriter, apply_rule
from pijit.passes.gather_checks import check_before_gathering
from pijit.passes.loop_bounds import hoist_assumptions


def _consumed(node: Node) -> list[Node]:
    return [version for each in node.with_contents() for version in ops.consumed(each)]


def _needed_by(last: Node, earlier: list[Node]) -> list[Node]:
    """Return ``last`` and the earlier nodes that it depends on, in order."""
    found: list[Node] = []
    values, symbols = {last}, set[str]()
    for node in (last, *reversed(earlier)):
        if node in values or not symbols.isdisjoint(node.symbols_defined):
            found.append(node)
            for each in node.with_contents():
                values.update(each.inputs, *(region.outputs for region in each.regions))
                symbols |= each.symbols_used
    # The results of a branch stay right behind it.
    moved = set(found)
    return [
        n for n in (*earlier, last) if n in moved or (n.op is ops.RESULT and n.inputs[0] in moved)
    ]


def _reordered(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Move each check, with what it needs, ahead of the writes to inputs that precede it."""
    storages, inputs = graph.storages(), set(graph.inputs)
    settled: list[Node] = []
    pending: list[Node] = []  # What follows the last node that can fail.
    early, writes_input = set(), False
    for node in graph.nodes:
        if node.op is ops.RESULT and node.inputs[0] not in pending:
            settled.append(node)
        elif not any(each.op in ops.FALLIBLE for each in node.with_contents()):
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
        """Replace a node that has moved by its copy, so that the move is recorded."""
        return rewriter.emit_copy(node, node.regions) if node.id in early else None

    return apply_rule(replace(graph, nodes=(*settled, *pending)), renew) if early else (graph, [])


def check_before_writing(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Move bounds checks out of counted loops, and checks ahead of writes and gathers."""
    if not any(node.op in ops.FALLIBLE for node in graph.walk()):
        return graph, []
    graph, hoisted = hoist_assumptions(graph)
    graph, moved = _reordered(graph)
    graph, grouped = check_before_gathering(graph)
    return graph, hoisted + moved + grouped
