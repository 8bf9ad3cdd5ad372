"""Cuts a kernel of modest size into a few equal tasks, so that threads can share it evenly."""

import math
from collections.abc import Sequence

from pijit.fusion.kernels import FusedKernel
from pijit.ir.graph import OpKind
from pijit.ir.symbolic import Dim, product, static
from pijit.ir.windows import window
from pijit.program.cores import WORK_WORTH_SHARING, access_cost

TASK_WORK = 200_000
"""Beside this much, the start of a task does not show."""
LEAST_HALVED = 30_000
"""Among kernels that are shared, even one this small is halved, so that its data stays put."""
MOST_TASKS = 16
"""With so many, one short task leaves no thread idle for long."""
WIDEST_VECTOR = 64


def work_of(kernel: FusedKernel) -> int:
    """Estimate a kernel's element operations. It is 0 if they depend on a symbol."""
    made = {member.node for member in kernel.members}
    reads = (x for member in kernel.members for x, _ in member.reads() if x.root not in made)
    stores = [member.target for member in kernel.members if member.stored]
    accessed = [*{(x.root, window(x)): x for x in reads}.values(), *stores]
    total = sum(x.type.size * access_cost(x.type.strides, x.type.dtype.itemsize) for x in accessed)
    for member in kernel.members:
        node = member.node
        taken = node.inputs[0] if node.op.kind is OpKind.REDUCTION else member.target
        total += node.op.cost * taken.type.size
    return total if isinstance(total, int) else 0


def wanted_tasks(segment: Sequence[FusedKernel]) -> dict[FusedKernel, int]:
    """Return how many tasks each kernel of a straight run is worth."""
    works = {kernel: work_of(kernel) for kernel in segment}
    if sum(works.values()) < WORK_WORTH_SHARING:
        return dict.fromkeys(segment, 1)
    return {
        kernel: min(max(work // TASK_WORK, 2), MOST_TASKS // 2) if work >= LEAST_HALVED else 1
        for kernel, work in works.items()
    }


def evened(extents: Sequence[Dim], sizes: list[int], free: Sequence[int], wanted: int) -> list[int]:
    """Return the tile's sizes, with a ``free`` axis cut again to give 2, 4, 8 or 16 like tasks."""
    if not isinstance(elements := product(extents), int) or not elements:
        return sizes
    lengths = list(map(static, extents))
    counts = [-(-length // size) for length, size in zip(lengths, sizes, strict=True)]
    tasks = math.prod(counts)
    goal = max(1 << (tasks - 1).bit_length(), 1 << wanted.bit_length() - 1)
    if tasks >= MOST_TASKS or goal == 1:
        return sizes
    for axis in free:
        size = -(-lengths[axis] // -(-goal * counts[axis] // tasks))
        is_fastest = axis == len(sizes) - 1
        # Any axis may come to fill the lanes, so a tile keeps to whole vectors where it can.
        unit = WIDEST_VECTOR if is_fastest else min(1 << (size // 16).bit_length(), WIDEST_VECTOR)
        if sizes[axis] > 1 and (size >= 2 * WIDEST_VECTOR or not is_fastest):
            return [*sizes[:axis], min(size + -size % unit, sizes[axis]), *sizes[axis + 1 :]]
    return sizes
