"""Decides who computes a matrix product: the cube cores, the host, or a multiply and a sum."""

import os

from pijit.fusion import costs
from pijit.fusion.kernels import is_fixed
from pijit.ir import ops
from pijit.ir.graph import Node
from pijit.ir.symbolic import Dim, call
from pijit.ir.types import DTYPE_NAMES, TensorType
from pijit.ir.windows import window
from pijit.passes.driver import Rewriter
from pijit.program.cores import has_unified_cores
from pijit.targets import Target

NO_COST_RULE = "PIJIT_NO_COST_RULE"
"""The environment variable that keeps every op that can be compiled away from the host."""
LARGE_COMPLEX_PRODUCT = 1 << 18
"""Multiplications in one matrix. Below this, waking BLAS's threads costs more than they gain."""
SMALLEST_MIRRORED = 40
"""With fewer rows or less depth, mirroring a symmetric result costs more than it saves."""
TINY_PRODUCT = 128
"""Multiplications in one matrix, up to which packing it would take longer than plain loops."""
NARROW_PRODUCT = 4
"""With no more depth and columns than this, the vectors are better filled across the rows."""
FEW_LINES = 12
"""Fewer rows or columns than this leave much of the matrix kernel's registers idle."""
FEW_ROWS, MANY_COLUMNS, LARGE_OPERAND = 32, 512, 1 << 19
WANTED_PARTS = 16
SHORTEST_PART = 1024


def _sizes(node: Node) -> tuple[Dim, Dim, Dim]:
    """Return the rows, the depth and the columns of one matrix of a product."""
    left, right = (operand.type.shape for operand in node.inputs)
    return left[-2] if len(left) > 1 else 1, left[-1], right[-1] if len(right) > 1 else 1


def is_mirrored(target: Target, node: Node) -> bool:
    """Return whether a product is a matrix times its transpose, and worth computing half of."""
    left, right = node.inputs
    offset, dtype, shape, strides = window(left)
    mirrored = (offset, dtype, *((*dims[:-2], *dims[:-3:-1]) for dims in (shape, strides)))
    rows, depth, _ = map(costs.estimate, _sizes(node))
    is_large = has_unified_cores(target) and min(rows, depth) >= SMALLEST_MIRRORED
    return is_large and left.root is right.root and mirrored == window(right)


def is_shallow(node: Node) -> bool:
    """Return whether a product of matrices has so few terms that they are best written out."""
    depth, are_matrices = _sizes(node)[1], all(each.type.rank > 1 for each in node.inputs)
    return are_matrices and isinstance(depth, int) and 0 < depth <= NARROW_PRODUCT


def streams_right(node: Node) -> bool:
    """Return whether a product has so few rows that its time goes on reading its right operand."""
    (rows, _, columns), right = map(costs.estimate, _sizes(node)), node.inputs[1].type
    is_large = columns >= MANY_COLUMNS and costs.estimate(*right.shape) >= LARGE_OPERAND
    return rows <= FEW_ROWS and is_large and right.strides[-1] == 1 and is_fixed(right.shape[-2])


def why_on_host(target: Target, node: Node) -> str | None:
    """Apply the cost rule: return why NumPy should run this node, or None to compile it."""
    if node.op is not ops.MATMUL or node.op.name not in target.host_ops:
        return None
    if os.environ.get(NO_COST_RULE, "").lower() not in ("", "0", "false", "no"):
        return None
    if node.type.dtype.kind != "c" or costs.estimate(*_sizes(node)) < LARGE_COMPLEX_PRODUCT:
        return None
    if is_shallow(node):
        return None
    return "BLAS multiplies complex matrices in one pass, where compiled code takes four"


def expand_matmul(target: Target, node: Node, rewriter: Rewriter) -> Node | None:
    """Turn a product that suits no matrix kernel into a multiply and a sum, and cut a deep one."""
    if node.op is not ops.MATMUL or why_on_host(target, node):
        return None
    if target.cube is None or DTYPE_NAMES[node.type.dtype] not in target.cube.dtypes:
        return _multiply_and_sum(node, rewriter)
    if not has_unified_cores(target):  # A cube core takes every shape well.
        return None
    if turned := _along_batch(node, rewriter):
        return turned
    rows, depth, columns = sizes = _sizes(node)
    is_narrow = max(map(costs.estimate, (depth, columns))) <= NARROW_PRODUCT
    if 1 in sizes or is_narrow or costs.estimate(rows, depth, columns) <= TINY_PRODUCT:
        return _multiply_and_sum(node, rewriter)
    return _in_parts(target, node, rewriter)


def _along_batch(node: Node, rewriter: Rewriter) -> Node | None:
    """Exchange a few rows or columns with a longer batch axis that the other operand lacks.

    A stack of vectors times one matrix then becomes a product of two matrices.
    """
    rank, (rows, depth, columns) = node.type.rank, map(costs.estimate, _sizes(node))
    if rank < 3 or min(x.type.rank for x in node.inputs) < 2 or depth <= NARROW_PRODUCT:
        return None
    for side, (count, across) in enumerate([(rows, columns), (columns, rows)]):
        own, other = node.inputs[side], node.inputs[1 - side]
        lengths = (1,) * (rank - other.type.rank) + other.type.shape
        lacked = [axis for axis in range(rank - 2) if lengths[axis] == 1]
        if own.type.rank < rank or not lacked or count >= FEW_LINES or across <= NARROW_PRODUCT:
            continue
        longest = max(reversed(lacked), key=lambda axis: costs.estimate(own.type.shape[axis]))
        if costs.estimate(own.type.shape[longest]) < FEW_LINES:
            continue
        axes, line = list(range(rank)), rank - 2 + side
        axes[longest], axes[line] = line, longest
        operands = list(node.inputs)
        operands[side] = rewriter.emit(ops.TRANSPOSE, own, axes=tuple(axes))
        back = rewriter.emit(ops.TRANSPOSE, rewriter.emit(ops.MATMUL, *operands), axes=tuple(axes))
        return rewriter.emit(ops.COPY, back, type=node.type)
    return None


def _in_parts(target: Target, node: Node, rewriter: Rewriter) -> Node | None:
    """Cut the depth of a deep product with a small result into a batch, to get more tasks."""
    (left, right), (rows, depth, columns) = node.inputs, _sizes(node)
    is_small = (
        isinstance(node.type.size, int) and node.type.size <= target.vector.tile_elements // 2
    )
    if not (is_small or streams_right(node)) or node.type.rank > 2:
        return None
    parts = call("min", depth // SHORTEST_PART, WANTED_PARTS)
    if parts in (0, 1) or (rewriter.loop_depth and not isinstance(depth, int)):
        return None
    emit, length = rewriter.emit, depth // call("max", parts, 1)

    def operands(start: Dim, count: Dim) -> tuple[Node, Node]:
        return (
            emit(ops.SLICE, left, starts=(0, start), steps=(1, 1), shape=(rows, count)),
            emit(ops.SLICE, right, starts=(start, 0), steps=(1, 1), shape=(count, columns)),
        )

    a, b = operands(0, parts * length)
    a = emit(ops.TRANSPOSE, emit(ops.RESHAPE, a, shape=(rows, parts, length)), axes=(1, 0, 2))
    products = emit(ops.MATMUL, a, emit(ops.RESHAPE, b, shape=(parts, length, columns)))
    if (rest := depth - parts * length) == 0:
        return _sum_of_terms(products, 0, rewriter, node.type)
    total = _sum_of_terms(products, 0, rewriter, None)
    return emit(ops.ADD, total, emit(ops.MATMUL, *operands(parts * length, rest)), type=node.type)


def _multiply_and_sum(node: Node, rewriter: Rewriter) -> Node:
    """Emit a product as a broadcast multiply and a sum."""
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
    return _sum_of_terms(terms, terms.type.rank - 1, rewriter, node.type)


def _sum_of_terms(terms: Node, axis: int, rewriter: Rewriter, type: TensorType | None) -> Node:
    """Emit a product's sum, which may be taken in any order."""
    marks = {"of_product": True} if terms.type.dtype.kind == "f" else {}
    return rewriter.emit(ops.REDUCE_SUM, terms, type=type, axes=(axis,), keepdims=False, **marks)
