"""Passes that reshape a graph until each node fits in one task of the target."""

from functools import partial

from pijit.ir import layout, ops
from pijit.ir.graph import Kind, Node
from pijit.ir.symbolic import static
from pijit.ir.types import DTYPE_NAMES, TensorType
from pijit.passes.driver import Pass, Rewriter
from pijit.targets import Target


def expand_matmul(target: Target, node: Node, rewriter: Rewriter) -> Node | None:
    """A product in a dtype that the cube cores lack becomes a multiply and a sum."""
    if node.op is not ops.MATMUL or node.op.name in target.host_ops:
        return None
    if target.cube and DTYPE_NAMES[node.type.dtype] in target.cube.dtypes:
        return None
    left, right = node.inputs
    if right.type.rank > 1:
        *batch, depth, columns = range(right.type.rank)
        right = rewriter.emit(ops.TRANSPOSE, right, axes=(*batch, columns, depth))
        if left.type.rank > 1:
            rows, columns_first = left.type.shape, right.type.shape
            left = rewriter.emit(ops.RESHAPE, left, shape=(*rows[:-1], 1, rows[-1]))
            shape = (*columns_first[:-2], 1, *columns_first[-2:])
            right = rewriter.emit(ops.RESHAPE, right, shape=shape)
    terms = rewriter.emit(ops.MUL, left, right)
    axes = (terms.type.rank - 1,)
    return rewriter.emit(ops.REDUCE_SUM, terms, type=node.type, axes=axes, keepdims=False)


def split_reductions(target: Target, node: Node, rewriter: Rewriter) -> Node | None:
    """Reduce one axis at a time, fastest first, and a long axis in chunks that are combined."""
    if node.op.kind is not Kind.REDUCTION or "chunk" in node.attrs:
        return None
    (value,), axes, keepdims = node.inputs, node.attrs["axes"], node.attrs["keepdims"]
    if len(axes) == 1 and not _chunk_size(target, value.type, axes[0]):
        return None
    pending = [axis for axis in layout.iteration_order([value.type]) if axis in axes]
    while True:
        axis = pending.pop()
        while chunk := _chunk_size(target, value.type, axis):
            value = rewriter.emit(node.op, value, axes=(axis,), keepdims=True, chunk=chunk)
        type = None if pending else node.type
        value = rewriter.emit(node.op, value, type=type, axes=(axis,), keepdims=keepdims)
        if not pending:
            return value
        if not keepdims:
            pending = [other - (other > axis) for other in pending]


def _chunk_size(target: Target, source: TensorType, axis: int) -> int | None:
    """A slow axis gets shorter chunks, which leaves room in the tile for whole rows."""
    order = layout.iteration_order([source])
    row = 1
    for faster in order[order.index(axis) + 1 :]:
        row *= static(source.shape[faster])
    limit = max(target.longest_reduction // min(row, target.vector.row_elements), 16)
    return limit if static(source.shape[axis]) > limit else None


def legalizing_passes(target: Target) -> tuple[Pass, ...]:
    return (
        Pass.of_rule("expand_matmul", partial(expand_matmul, target)),
        Pass.of_rule("split_reductions", partial(split_reductions, target)),
    )
