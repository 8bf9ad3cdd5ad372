"""Checks that a graph is well formed and well typed."""

from pijit.errors import IRError
from pijit.ir import layout, ops
from pijit.ir.graph import Graph, Kind, Node
from pijit.ir.printer import format_node
from pijit.ir.types import BOOL


def verify(graph: Graph) -> None:
    """Raise ``IRError``, quoting the first node that is wrong."""
    ids = [node.id for node in graph.walk()]
    if len(set(ids)) != len(ids):
        raise IRError(f"two nodes of {graph.name!r} have one id")
    _verify_region(graph, set(), set())
    storages = graph.storages()
    returned = [storages[node] for node in graph.outputs]
    if len(set(returned)) != len(returned) or any(n.op.kind is Kind.VIEW for n in graph.outputs):
        raise IRError("each output must be the whole of a storage of its own")
    written = [storages[node] for node in graph.walk() if node.op is ops.WRITE]
    if any(storage.op is ops.CONST for storage in returned + written):
        raise IRError("a constant must be copied before it is written or returned")


def _verify_region(graph: Graph, defined: set[Node], overwritten: set[Node]) -> None:
    for node in graph.inputs + graph.nodes:
        try:
            for operand in node.inputs:
                _verify_use(operand, defined, overwritten)
            for region in node.regions:
                _verify_region(region, set(defined), overwritten)
            _verify_type(node)
        except IRError as error:
            raise IRError(f"{format_node(node)}: {error}") from None
        defined.add(node)
        if node.op is ops.WRITE:
            overwritten.add(node.inputs[0].root)
    for output in graph.outputs:
        _verify_use(output, defined, overwritten)


def _verify_use(value: Node, defined: set[Node], overwritten: set[Node]) -> None:
    if value not in defined:
        raise IRError(f"%{value.id} is not defined here")
    if value.root in overwritten:
        raise IRError(f"%{value.id} is used after its storage was written")


def _verify_type(node: Node) -> None:
    op, declared = node.op, node.type
    if len(node.inputs) != op.arity:
        raise IRError(f"{op.name} takes {op.arity} operands")
    if missing := [name for name in op.attrs if name not in node.attrs]:
        raise IRError(f"{op.name} needs the attribute {missing[0]}")
    if op is ops.WRITE:
        _verify_write(node)
    elif op is ops.IF:
        _verify_if(node)
    elif op.infer is not None:
        inferred = op.infer([operand.type for operand in node.inputs], node.attrs)
        # A new array may have any dense layout, while a view's follows from its operand.
        laid_out = declared == inferred if op.kind is Kind.VIEW else declared.is_dense
        if (declared.dtype, declared.shape) != (inferred.dtype, inferred.shape) or not laid_out:
            raise IRError(f"the type should be {inferred}")


def _verify_write(node: Node) -> None:
    target, value = (operand.type for operand in node.inputs)
    root = node.inputs[0].root
    if value.dtype != target.dtype:
        raise IRError("the value's dtype is not the target's")
    if layout.broadcast_shapes([target.shape, value.shape]) != target.shape:
        raise IRError("the value does not fit the target")
    if node.inputs[1].root is root:
        raise IRError("the value lives in the storage being written, so it needs a copy")
    if node.type != root.type:
        raise IRError(f"the type should be {root.type}")


def _verify_if(node: Node) -> None:
    condition = node.inputs[0].type
    if condition.dtype != BOOL or condition.shape:
        raise IRError("the condition must be one bool")
    if [[value.type for value in arm.outputs] for arm in node.regions] != [[node.type]] * 2:
        raise IRError(f"two arms must each return one {node.type}")
