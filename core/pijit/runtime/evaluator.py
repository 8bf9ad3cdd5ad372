"""The ``numpy`` backend: runs a graph one node at a time. It is the oracle for the others."""

from collections.abc import Sequence

import numpy as np

from pijit.ir import ops
from pijit.ir.graph import Graph, Kind, Node
from pijit.ir.types import Array, TensorType


class EvaluatedFunction:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        last_user: dict[Node, Node] = {}
        for node in graph.nodes:
            inner = [each for region in node.regions for each in region.walk()]
            results = [out for each in (node, *inner) for r in each.regions for out in r.outputs]
            last_user.update({x: node for each in (node, *inner) for x in each.inputs})
            last_user.update(dict.fromkeys(results, node))
            if node.op is ops.WRITE:
                last_user[node.inputs[0].root] = node
        self._freed_after: dict[Node, list[Node]] = {}
        for value in last_user.keys() - set(graph.outputs):
            self._freed_after.setdefault(last_user[value], []).append(value)

    def __call__(self, *inputs: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            return self._run(self.graph, dict(zip(self.graph.inputs, inputs, strict=True)))

    def _run(self, graph: Graph, values: dict[Node, Array]) -> list[Array]:
        for node in graph.nodes:
            operands = [values[operand] for operand in node.inputs]
            if node.op is ops.WRITE:
                operands[0][...] = operands[1]
                values[node] = values[node.inputs[0].root]
            elif node.op is ops.IF:
                (values[node],) = self._run(node.regions[0 if operands[0] else 1], values)
            else:
                values[node] = _evaluate(node, operands)
            for dead in self._freed_after.get(node, ()):
                values.pop(dead, None)
        return [values[output] for output in graph.outputs]


def _evaluate(node: Node, operands: Sequence[Array]) -> Array:
    assert node.op.evaluate is not None
    result = np.asarray(node.op.evaluate(*operands, **node.attrs))
    if node.op.kind is Kind.VIEW:
        return result
    if result.flags.owndata and TensorType.of(result).strides == node.type.strides:
        return result
    laid_out = node.type.allocate()
    laid_out[...] = result
    return laid_out
