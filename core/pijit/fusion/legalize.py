"""Passes that reshape a graph until each node fits in one task of the target."""

from functools import partial

from pijit.fusion import cache_passes, costs, storage_swaps, sums
from pijit.fusion.complex import split_complex
from pijit.fusion.products import expand_matmul, why_on_host
from pijit.fusion.renaming import unify_sizes
from pijit.fusion.views import push_views
from pijit.ir import layout, ops, summation
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.symbolic import Sym
from pijit.ir.types import DTYPES
from pijit.passes.driver import Pass, Rewrite, Rewriter, apply_rule
from pijit.program.cores import holds_tiles
from pijit.targets import Target

FEW_RESULTS = 64
"""A reduction with no more results than this has too few rows to share among the cores."""


def widen_half(node: Node, rewriter: Rewriter) -> Node | None:
    """Sums of float16 are accumulated in float32, as NumPy's are along a row."""
    if node.attrs.get("method") == summation.SEQUENTIAL:
        return None
    if (
        node.op.kind not in (OpKind.REDUCTION, OpKind.CONTRACTION)
        or node.type.dtype != DTYPES["f16"]
    ):
        return None
    wide = [rewriter.emit(ops.CAST, operand, dtype=DTYPES["f32"]) for operand in node.inputs]
    result = rewriter.emit(node.op, *wide, **node.attrs)
    return rewriter.emit(ops.CAST, result, type=node.type, dtype=node.type.dtype)


def split_reductions(target: Target, node: Node, rewriter: Rewriter) -> Node | None:
    """Reduce one axis at a time, fastest first, and a long axis in chunks that are combined."""
    if node.op.kind is not OpKind.REDUCTION or "chunk" in node.attrs:
        return None
    (value,), axes, keepdims = node.inputs, node.attrs["axes"], node.attrs["keepdims"]
    if not axes:
        value = rewriter.emit(ops.BROADCAST, value, shape=(1, *value.type.shape))
        return rewriter.emit(node.op, value, type=node.type, axes=(0,), keepdims=False)
    is_ordered, marks = ops.has_fixed_order(node), ops.order_attrs(node)
    if len(axes) == 1:
        if not (chunk := _chunk_size(target, value, axes[0], rewriter)):
            return None
        if is_ordered:
            return sums.in_subtrees(target, node, chunk, rewriter)
    pending = [axis for axis in layout.iteration_order([value.type]) if axis in axes]
    while True:
        axis = pending.pop()
        while not is_ordered and (chunk := _chunk_size(target, value, axis, rewriter)):
            value = rewriter.emit(node.op, value, axes=(axis,), keepdims=True, **marks, chunk=chunk)
            if isinstance(value.type.shape[axis], Sym):
                break
        type = None if pending else node.type
        value = rewriter.emit(node.op, value, type=type, axes=(axis,), keepdims=keepdims, **marks)
        if not pending:
            return value
        if not keepdims:
            pending = [other - 1 if other > axis else other for other in pending]


def _chunk_size(target: Target, value: Node, axis: int, rewriter: Rewriter) -> int | None:
    """Return the length of the chunks to split a reduced axis into, or None to leave it whole.

    A symbolic axis can be streamed by one task, so it is split only to give cores work.
    """
    if not holds_tiles(target) and isinstance(value.type.shape[axis], int):
        return costs.shared_chunk(target, value, axis)
    shape, limit = value.type.shape, costs.longest_chunk(target, value.type, axis)
    if isinstance(length := shape[axis], int):
        return limit if length > limit else None
    results = costs.estimate(*shape[:axis], *shape[axis + 1 :])
    return limit if results <= FEW_RESULTS and not rewriter.loop_depth else None


def copy_out_scalars(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Return a copy of a scalar that a region gives, so that the original can be a register."""
    storage_of = graph.storages()
    if any(node.type.size == 1 for node in storage_swaps.carried_inputs(graph, storage_of)):
        return graph, []  # The caller may be owed that very input.
    given = {output.id for output in graph.outputs if storage_of[output].op is not ops.INPUT}

    def copy(node: Node, rewriter: Rewriter) -> Node | None:
        if node.op is not ops.RESULT or node.id not in given or node.type.size != 1:
            return None
        result = rewriter.emit(ops.RESULT, *node.inputs, type=node.type, **node.attrs)
        return rewriter.emit(ops.COPY, result, type=node.type)

    has_regions = any(node.regions for node in graph.nodes)
    return apply_rule(graph, copy) if has_regions else (graph, [])


def _stays_complex(target: Target, node: Node) -> bool:
    """Return whether an op takes complex numbers whole. One that only moves them can, on a CPU."""
    only_moves = node.op is ops.COMPRESS and node.type.dtype.kind == "c"
    return (only_moves and target.has_caches) or bool(why_on_host(target, node))


def legalizing_passes(target: Target) -> tuple[Pass, ...]:
    """Return the passes that must run, in order, before a graph is fused for the target."""
    for_caches = []
    if target.has_caches:
        for_caches = [
            Pass("unify_sizes", unify_sizes),
            Pass("narrow_searches", cache_passes.narrow_searches),
            Pass("repeat_cheap_ops", cache_passes.repeat_cheap_ops),
            Pass("replace_updates", cache_passes.replace_updates),
            Pass("copy_small_sources", cache_passes.copy_small_sources),
            Pass("flatten_reductions", cache_passes.flatten_reductions),
        ]
    return (
        Pass("split_complex", partial(split_complex, partial(_stays_complex, target))),
        Pass.of_rule("widen_half", widen_half),
        *for_caches,
        Pass("push_views", push_views),
        Pass.of_rule("expand_matmul", partial(expand_matmul, target)),
        Pass.of_rule("split_reductions", partial(split_reductions, target)),
        Pass("copy_out_scalars", copy_out_scalars),
    )
