"""Moves costly work that is the same on every trip out of its loop."""

from functools import partial

from msgspec.structs import replace

from pijit.ir import ops
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.signature import input_symbols
from pijit.passes.driver import Rewrite, Rewriter, apply_rule

_SOURCES = (ops.CONST, ops.IOTA, ops.SCALAR)
MAX_FLAGS = 64


def may_read_a_flag(node: Node) -> bool:
    """Return whether a node reads a few elements of an input, which another thread may set.

    A loop must then read them again in each trip.
    """
    for operand in node.inputs if node.op.kind is not OpKind.VIEW else ():
        first, size = operand.root, operand.type.size
        while first.op.kind is OpKind.WRITE:
            first = first.inputs[0].root
        is_array = first.op is ops.INPUT and not first.type.scalar
        if is_array and isinstance(size, int) and size <= MAX_FLAGS:
            return True
    return False


def _invariants(body: Graph, symbols: set[str], rewriter: Rewriter) -> list[Node]:
    """Return the loop-invariant nodes that are safe to compute even if the loop makes no trip.

    That leaves out a gather, which a check keeps in bounds, and any size that the call does not
    supply or that the body has to test first.
    """
    varying, found, results = {*body.inputs, *body.nodes}, [], body.results()
    for node in body.nodes:
        if node.op is ops.ASSUME:
            symbols = symbols - node.symbols_used
        makes_value = node.op.kind in ops.COMPUTING_KINDS or node.op in _SOURCES
        is_movable = node.op.kind is OpKind.VIEW or (makes_value and not rewriter.is_pinned(node))
        values = results.get(node, [node])
        if node.op is ops.HOST:  # If it fails, Python finds out whether the loop gets that far.
            is_movable = not node.symbols_defined and not any(map(rewriter.is_pinned, values))
        elif node.op is ops.RESULT:
            is_movable = node.inputs[0].op is ops.HOST
        is_flag = any(each.type.size == 1 for each in values) and may_read_a_flag(node)
        if not is_movable or is_flag or not varying.isdisjoint(node.inputs):
            continue
        if all(each.symbols_used <= symbols for each in (node, *node.inputs, *values)):
            varying.remove(node)
            found.append(node)
    return found


def _is_costly(node: Node) -> bool:
    """Return whether a node is worth hoisting. A cheap one is better fused with its consumer."""
    if node.op is ops.RESULT:
        return True
    is_heavy = node.op.kind in (OpKind.REDUCTION, OpKind.CONTRACTION) or node.op.cost > 1
    return is_heavy and any(operand.type.size != 1 for operand in node.inputs)


def _hoist(symbols: set[str], loop: Node, rewriter: Rewriter) -> Node | None:
    """Move a loop's costly invariants, and what they need, ahead of it."""
    if loop.op not in ops.LOOPS:
        return None
    (body,), moved = loop.regions, list[Node]()
    needed: set[Node] = set()
    for node in reversed(_invariants(body, symbols, rewriter)):
        if node in needed or _is_costly(node):
            needed.update((node, *node.inputs))
            moved.append(node)
    if not moved:
        return None
    for node in reversed(moved):
        rewriter.keep(node)
    remaining = tuple(node for node in body.nodes if node not in needed)
    return rewriter.emit_copy(loop, [replace(body, nodes=remaining)])


def hoist_invariants(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Do costly work once before a loop, if it is the same on every trip."""
    if not any(node.op in ops.LOOPS for node in graph.walk()):
        return graph, []
    symbols = set(input_symbols([node.type for node in graph.inputs]))
    return apply_rule(graph, partial(_hoist, symbols))
