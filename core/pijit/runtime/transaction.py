"""Lets a graph fail as if it had never run.

When a check fails, the inputs are put back and plain Python runs the same instructions. So an
error, its traceback and the writes that come before it are all NumPy's own.
"""

from collections.abc import Callable

import numpy as np

from pijit.errors import CheckFailed
from pijit.ir import ops
from pijit.ir.graph import Graph, Kind, Node
from pijit.ir.types import Array


class Abandoned(BaseException):
    """A graph has failed and been undone. No handler of the program's may see this."""

    def __init__(self, failure: CheckFailed) -> None:
        self.failure = failure


def inputs_at_risk(graph: Graph) -> list[int]:
    """The inputs that may have been written by the time that something fails."""
    storages = graph.storages()
    written: set[Node] = set()
    at_risk: set[Node] = set()

    def visit(region: Graph) -> None:
        for node in region.nodes:
            if node.op in ops.FALLIBLE:
                at_risk.update(written)
            elif node.op.kind is Kind.WRITE:
                written.add(storages[node])
            elif node.op in ops.LOOPS:
                written.update(storages[operand] for operand in node.inputs)
            for inner in node.regions:
                visit(inner)

    visit(graph)
    return [index for index, node in enumerate(graph.inputs) if node in at_risk]


def undoable(graph: Graph, run: Callable[..., list[Array]]) -> Callable[..., list[Array]]:
    if not any(node.op in ops.FALLIBLE for node in graph.walk()):
        return run
    indices = inputs_at_risk(graph)

    def run_or_undo(*inputs: Array) -> list[Array]:
        saved = [inputs[index].copy("K") for index in indices]
        try:
            return run(*inputs)
        except CheckFailed as failure:
            for index, contents in zip(indices, saved, strict=True):
                np.copyto(inputs[index], contents)
            raise Abandoned(failure) from None

    return run_or_undo
