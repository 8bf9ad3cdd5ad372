"""Decides who computes a matrix product: the cube cores, the host, or a multiply and a sum."""

import numpy as np

from pijit.fusion import costs
from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.ir.symbolic import Sym
from pijit.ir.types import DTYPE_NAMES, NOTHING
from pijit.passes.driver import Rewriter, Rule
from pijit.targets import Target

SMALL_PRODUCT = 1 << 13
"""Multiplications. Below this, calling NumPy takes longer than a plain loop's whole product."""
LARGE_PRODUCT = 1 << 19
"""From here on BLAS is so much faster that even a loop calls out to it."""


def stays_on_host(target: Target, node: Node, rewriter: Rewriter) -> bool:
    """Whether the node is a product of matrices that BLAS does better than our own code."""
    if node.op is not ops.MATMUL or node.op.name not in target.host_ops:
        return False
    left, right = (operand.type.shape for operand in node.inputs)
    if node.type.dtype.kind not in "fc" or min(len(left), len(right)) < 2:
        return False
    sizes = (*left[-2:], right[-1])
    if 1 in sizes:
        return False
    if rewriter.loop_depth:
        return costs.estimate(*sizes) >= LARGE_PRODUCT
    return costs.estimate(*node.type.shape, left[-1]) >= SMALL_PRODUCT


def expand_matmul(target: Target, node: Node, rewriter: Rewriter) -> Node | None:
    if node.op is not ops.MATMUL or (
        target.cube and DTYPE_NAMES[node.type.dtype] in target.cube.dtypes
    ):
        return None
    if not stays_on_host(target, node, rewriter):
        return _multiply_and_sum(node, rewriter)
    work = node.type.size * node.inputs[0].type.shape[-1]
    if not rewriter.loop_depth or not isinstance(work, Sym) or node.type.dtype.kind == "c":
        return None
    return _by_size(node, work, rewriter)


def _by_size(node: Node, work: Sym, rewriter: Rewriter) -> Node:
    """Either choice could be twenty times slower on every trip, so it waits for the sizes."""

    def arm(name: str, rule: Rule) -> Graph:
        return rewriter.rewrite(Graph(name, (), (node,), (node,)), rule)

    limit = rewriter.emit(ops.CONST, **ops.const_attrs(np.array(LARGE_PRODUCT, np.int64)))
    is_large = rewriter.emit(ops.OPS["ge"], rewriter.emit(ops.SCALAR, value=work), limit)
    choice = rewriter.emit(ops.IF, is_large, type=NOTHING)
    choice.regions = (arm("large", lambda *_: None), arm("small", _multiply_and_sum))
    return rewriter.emit(ops.RESULT, choice, type=node.type, index=0)


def _multiply_and_sum(node: Node, rewriter: Rewriter) -> Node:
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
