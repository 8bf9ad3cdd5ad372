"""Estimates how long plain Python takes for a graph's ops, from counts and sizes alone."""

from collections.abc import Callable, Iterable

from pijit.ir import ops
from pijit.ir.graph import Node, OpKind
from pijit.ir.symbolic import Dim

LONG = 200_000
"""Nanoseconds. Beside this much work, it costs little to prepare for an interrupt."""
_NUMBER_NANOSECONDS, _CALL_NANOSECONDS = 30, 500
_COMPUTING = (*ops.COMPUTING_KINDS, OpKind.MOVEMENT, OpKind.HOST)


def sizes_of(node: Node) -> list[Dim]:
    """Return the number of elements in a node's value and in each of its operands."""
    return [1 if each.root.type.is_log else each.type.size for each in (node, *node.inputs)]


def nanoseconds(node: Node, size_of: Callable[[Dim], int]) -> int:
    """Return the time of one op, without its regions, at a nanosecond for each element."""
    if node.op.kind not in _COMPUTING:
        return 0
    overhead = _NUMBER_NANOSECONDS if node.type.python else _CALL_NANOSECONDS
    return overhead + max(map(size_of, sizes_of(node)))


def trips_of(loop: Node, unknown: int) -> int:
    """Return the trips of a loop, or ``unknown`` if only the run can tell."""
    bounds = [loop.attrs.get(name) for name in ("start", "stop", "step")]
    known = [each for each in bounds if isinstance(each, int)]
    return len(range(*known)) if len(known) == len(bounds) else unknown


def _total(nodes: Iterable[Node], size_of: Callable[[Dim], int]) -> int:
    """Return the time of some ops with their regions, or anything from ``LONG`` up."""
    total = 0
    for node in nodes:
        inner = sum(_total(region.nodes, size_of) for region in node.regions)
        if node.op in ops.LOOPS:
            inner = (inner + _NUMBER_NANOSECONDS) * trips_of(node, unknown=LONG)
        total += nanoseconds(node, size_of) + inner
        if total >= LONG:
            break
    return total


def takes_long(nodes: Iterable[Node], size_of: Callable[[Dim], int]) -> bool:
    """Return whether some ops take ``LONG`` or more. Any loop may, unless its trips are known."""
    return _total(nodes, size_of) >= LONG


def may_take_long(nodes: Iterable[Node]) -> bool:
    """Return whether some ops take ``LONG`` or more with any of the sizes that they allow."""
    return takes_long(nodes, lambda size: size if isinstance(size, int) else LONG)
