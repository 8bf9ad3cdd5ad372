"""The passes that every graph goes through. None of them changes a result."""

import numpy as np

from pijit.ir import ops
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.printer import format_attrs
from pijit.ir.windows import window
from pijit.passes.branches import flatten_branches, remove_passed_checks
from pijit.passes.driver import Pass, Rewrite, Rewriter, apply_rule
from pijit.passes.early_checks import check_before_writing
from pijit.passes.hoisting import hoist_invariants, may_read_a_flag
from pijit.passes.liveness import remove_dead_code
from pijit.passes.masks import select_masked
from pijit.passes.ranges import prove_checks
from pijit.passes.reuse import update_in_place
from pijit.passes.zeros import allocate_zeros

MAX_FOLDED_SIZE = 64


def fold_constants(node: Node, rewriter: Rewriter) -> Node | None:
    """Compute small results of constants now."""
    if zeros := allocate_zeros(node, rewriter):
        return zeros
    size = node.type.size
    if (
        node.op.kind not in ops.COMPUTING_KINDS
        or not isinstance(size, int)
        or size > MAX_FOLDED_SIZE
    ):
        return None
    if ops.is_math_function(
        node
    ):  # A backend's own may round otherwise, and must agree with itself.
        return None
    if rewriter.is_pinned(node) or any(operand.op is not ops.CONST for operand in node.inputs):
        return None
    assert node.op.evaluate is not None and ops.CONST.evaluate is not None
    operands = [ops.CONST.evaluate(**operand.attrs) for operand in node.inputs]
    with np.errstate(all="ignore"):
        value = np.asarray(node.op.evaluate(*operands, **node.attrs))
    return rewriter.emit(ops.CONST, type=node.type, **ops.const_attrs(value))


def forward_writes(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Compute from the value just written to a window, instead of reading the window back."""
    # A stencil needs the write to have ended anyway, so forwarding would store the value twice.
    stencilled = {node.root.id for node in graph.walk() if _is_shifted_from_write(node)}

    def forward(node: Node, rewriter: Rewriter) -> Node | None:
        if node.op.kind not in ops.COMPUTING_KINDS:
            return None
        inputs = tuple(
            x if x.root.id in stencilled else _value_written_to(x, rewriter) or x
            for x in node.inputs
        )
        if inputs == node.inputs:
            return None
        return rewriter.emit(node.op, *inputs, type=node.type, **node.attrs)

    return apply_rule(graph, forward)


def _is_shifted_from_write(view: Node) -> bool:
    """Return whether a slice covers part of the one just written, and some of its neighbours."""
    if view.op is not ops.SLICE or view.inputs[0].op is not ops.WRITE:
        return False
    target = view.root.inputs[0]
    if target.op is not ops.SLICE or target.inputs[0] is not target.root:
        return False
    shifts = [a - b for a, b in zip(view.attrs["starts"], target.attrs["starts"], strict=True)]
    return any(shift != 0 for shift in shifts) and all(
        isinstance(shift, int) and (not isinstance(size, int) or abs(shift) < size)
        for shift, size in zip(shifts, target.type.shape, strict=True)
    )


def _value_written_to(view: Node, rewriter: Rewriter) -> Node | None:
    if not ops.is_plain_write(view.root):
        return None
    target, value = view.root.inputs
    unchanging = value.op.kind in ops.COMPUTING_KINDS and not rewriter.is_written(value)
    same = window(target) == window(view) and value.type.shape == view.type.shape
    return value if unchanging and same else None


def share_subexpressions(node: Node, rewriter: Rewriter) -> Node | None:
    """Use an earlier node that computes the same thing."""
    owner = node.inputs[0] if node.op is ops.RESULT else node
    if owner.op.kind is OpKind.WRITE or owner.op is ops.DRAW or owner.regions:
        return None
    if node.op.kind is not OpKind.VIEW and rewriter.is_pinned(node):
        return None
    # Attributes are compared as text, which tells 0.0 from -0.0 and makes NaN equal itself.
    depth = rewriter.loop_depth if rewriter.loop_depth and may_read_a_flag(node) else 0
    key = (node.op, node.inputs, format_attrs(node.attrs), node.type, depth)
    earlier = rewriter.memo.setdefault(key, node)
    return None if earlier is node else earlier


def remove_overwritten(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Drop a write that nothing reads before the same window is written again."""
    read = {node.root.id for node in graph.outputs}
    covered = set[int]()
    for node in graph.walk():
        read.update(output.root.id for region in node.regions for output in region.outputs)
        if ops.is_plain_write(node):
            target, value = node.inputs
            read.add(value.root.id)
            earlier = target.root
            covers = earlier.op is ops.WRITE and window(earlier.inputs[0]) == window(target)
            # Each arm of a branch builds on the same write, and all of them must cover it.
            if covers:
                covered.add(earlier.id)
            else:
                read.add(earlier.id)
        elif node.op.kind is not OpKind.VIEW:
            read.update(operand.root.id for operand in node.inputs)
    dead = covered - read
    return apply_rule(graph, lambda node, _: node.inputs[0].root if node.id in dead else None)


PASSES = (
    Pass.of_rule("fold_constants", fold_constants),
    Pass.of_rule("remove_passed_checks", remove_passed_checks),
    Pass.of_rule("flatten_branches", flatten_branches),
    Pass("forward_writes", forward_writes),
    Pass("remove_overwritten", remove_overwritten),
    Pass.of_rule("share_subexpressions", share_subexpressions),
    Pass("prove_checks", prove_checks),
    Pass("select_masked", select_masked),
    Pass("hoist_invariants", hoist_invariants),
    Pass("update_in_place", update_in_place),
    Pass("remove_dead_code", remove_dead_code),
    Pass("check_before_writing", check_before_writing),
)
