"""The heuristics of fusion: the length of a reduction's chunks, and when fusing does not pay."""

import math

from pijit.fusion.kernels import FusedKernel, Member
from pijit.ir import layout
from pijit.ir.graph import Node, OpKind
from pijit.ir.symbolic import Dim
from pijit.ir.types import TensorType
from pijit.program.cores import WORK_WORTH_SHARING, has_unified_cores, runs_simd_loops
from pijit.targets import Target

TYPICAL_SIZE = 256
"""What a symbolic size counts as, where a choice needs a number."""
SHORT_ROWS, MANY_ROWS = range(9, 65), 512
"""Shorter rows are written out, with the lanes across them, and longer ones outweigh a function."""
MATRIX_SIZE, MATRIX_ROW, LIKE_SIZES = 1024, 16, 8
"""The elements and the row from which a reduction needs the lanes, unless another's operand is so
many times larger."""
MATH_FUNCTION = 12
"""The cost of an op such as ``exp``."""
WANTED_TASKS = 64
LONGEST_CHUNK = 1 << 16
WIDE_ROWS = 8
"""With caches, a reduction down the columns takes rows of this many times the usual length."""


def estimate(*sizes: Dim) -> int:
    """Return the product of sizes, with ``TYPICAL_SIZE`` for each symbolic one."""
    return math.prod(size if isinstance(size, int) else TYPICAL_SIZE for size in sizes)


def is_worth_sharing(kernel: FusedKernel) -> bool:
    """Return whether the members so far have enough arithmetic for two threads."""
    work = sum(each.node.op.cost * estimate(*each.target.type.shape) for each in kernel.members)
    return work >= WORK_WORTH_SHARING


def longest_chunk(target: Target, source: TensorType, axis: int) -> int:
    """Return the most elements of an axis that one task can reduce.

    A slow axis gets shorter chunks, which leaves room in the tile for whole rows.
    """
    order = layout.iteration_order([source])
    row = estimate(*(source.shape[faster] for faster in order[order.index(axis) + 1 :]))
    return max(target.longest_reduction // min(row or 1, target.vector.row_elements), 16)


def shared_chunk(target: Target, value: Node, axis: int) -> int | None:
    """Return the chunk length that gives the threads enough work, or None to leave the axis whole.

    This is for cores that hold no tiles, where any length fits. The number of partial results is
    bounded, or at least tiny beside the operand.
    """
    shape, vector = value.type.shape, target.vector
    order = layout.iteration_order([value.type])
    length = estimate(shape[axis])
    row = estimate(*(shape[faster] for faster in order[order.index(axis) + 1 :]))
    earlier = _reduced_into(value)
    shortest = max(2 * vector.tile_elements // (earlier * min(row or 1, vector.row_elements)), 16)
    if length <= shortest or not value.type.size:
        return None
    if earlier > 1:  # Longer chunks would leave no room for the reduction before this one.
        return shortest if earlier <= vector.row_elements else None
    tasks = -(-estimate(*shape) // (length * min(row or 1, WIDE_ROWS * vector.row_elements)))
    if tasks * 4 >= WANTED_TASKS:
        return None
    chunk = max(min(length * tasks // WANTED_TASKS, LONGEST_CHUNK), shortest // 2)
    if (count := -(-length // chunk)) < WANTED_TASKS // 4:  # A few are best made equal.
        chunk = -(-length // (1 << (count - 1).bit_length()))
    return chunk + -chunk % (8 if row >= vector.row_elements else 64)


def _reduced_into(value: Node) -> int:
    """Return how many elements each element of a value was reduced from, or 1."""
    count = 1
    while value.op.kind is OpKind.REDUCTION and "chunk" not in value.attrs:
        count *= estimate(*(value.inputs[0].type.shape[axis] for axis in value.attrs["axes"])) or 1
        value = value.inputs[0]
    return count


def streamed_chunk(target: Target, source: TensorType, axis: int) -> int:
    """Return the chunk length for an axis that one task reduces in a loop.

    The axis may turn out short, so a task that has other rows to take leaves room for them.
    """
    longest = longest_chunk(target, source, axis)
    has_rows = any(size != 1 for other, size in enumerate(source.shape) if other != axis)
    return min(longest, max(8 * target.vector.row_elements, 16)) if has_rows else longest


def _wanted_lanes(member: Member) -> tuple[int | None, int]:
    """Return the kernel's axis along which a reduction's operand lies in memory, and its size.

    The axis is None if the operand is too small, or its rows too short, for that to matter.
    """
    source, axes = member.node.inputs[0].type, member.operands[0]
    size = estimate(*source.shape)
    if size < MATRIX_SIZE or axes is None:
        return None, size
    fastest = layout.copy_order(source, "K")[::-1]
    axis = next(axis for axis in fastest if source.shape[axis] != 1)
    return axes[axis] if estimate(source.shape[axis]) >= MATRIX_ROW else None, size


def _rival_for_lanes(kernel: FusedKernel, member: Member) -> Member | None:
    """Return a reduction of like size whose operand lies along another axis of the kernel."""
    axis, size = _wanted_lanes(member)
    for other in kernel.members if axis is not None else ():
        if other.along is not None:
            its_axis, its_size = _wanted_lanes(other)
            is_alike = max(size, its_size) < LIKE_SIZES * min(size, its_size)
            if is_alike and its_axis not in (None, axis):
                return other
    return None


def why_no_shared_lanes(target: Target, kernel: FusedKernel, member: Member) -> str | None:
    """Return why a reduction is better kept out of the kernel, if it is.

    A kernel fills its vectors along one axis, and computes whatever lacks that axis singly.
    """
    if not runs_simd_loops(target) or member.along is None:
        return None
    if rival := _rival_for_lanes(kernel, member):
        return f"its rows lie along another axis than those of %{rival.node.id}"
    length = estimate(member.node.inputs[0].type.shape[member.node.attrs["axes"][0]])
    if length not in SHORT_ROWS or estimate(*member.node.type.shape) < MANY_ROWS:
        return None
    costly = [other for other in kernel.members if other.node.op.cost >= MATH_FUNCTION]
    if not costly or any(member.along in other.axes for other in costly):
        return None
    return f"its rows are short, so {costly[0].node.op.name} is faster on many results at a time"


def why_no_wrap(target: Target, product: Node) -> str | None:
    """Return why a matrix product should not be fused with its epilogue, or None if it should.

    A wrap saves a trip through global memory, but its vector core idles during the product.
    """
    cube, cycles = target.cube, target.cycles
    if has_unified_cores(target):
        return None
    if cube is None or cycles is None:
        return "a matrix product is a kernel of its own"
    m, k, n = cube.tile
    depth, itemsize = estimate(product.inputs[0].type.shape[-1]), product.type.dtype.itemsize

    def transfer(elements: int) -> int:
        return cycles.global_latency + elements * itemsize // cycles.global_bytes_per_cycle

    trip = max(transfer(m * k) + transfer(k * n), m * k * n // cycles.cube_macs_per_cycle)
    idle, saved = trip * depth // k, cycles.dispatch + 2 * transfer(m * n)
    if idle * cube.cores <= saved * target.vector.cores:
        return None
    return f"a vector core would idle for {idle} cycles of each product, to save {saved}"
