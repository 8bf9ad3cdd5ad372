"""What fusion weighs: room on a core, the length of chunks, and the price of a wrap."""

from pijit.ir import layout
from pijit.ir.graph import Node
from pijit.ir.symbolic import Dim
from pijit.ir.types import TensorType
from pijit.targets import Target

TYPICAL_SIZE = 256
"""What a symbolic size counts as, where a choice needs a number."""


def estimate(*sizes: Dim) -> int:
    total = 1
    for size in sizes:
        total *= size if isinstance(size, int) else TYPICAL_SIZE
    return total


def longest_chunk(target: Target, source: TensorType, axis: int) -> int:
    """A slow axis gets shorter chunks, which leaves room in the tile for whole rows."""
    order = layout.iteration_order([source])
    row = estimate(*(source.shape[faster] for faster in order[order.index(axis) + 1 :]))
    return max(target.longest_reduction // min(row or 1, target.vector.row_elements), 16)


def streamed_chunk(target: Target, source: TensorType, axis: int) -> int:
    """The axis may turn out short, so a task that has other rows to take leaves room for them."""
    longest = longest_chunk(target, source, axis)
    has_rows = any(size != 1 for other, size in enumerate(source.shape) if other != axis)
    return min(longest, max(8 * target.vector.row_elements, 16)) if has_rows else longest


def why_no_wrap(target: Target, product: Node) -> str | None:
    """A wrap saves a trip through global memory, but its vector core idles during the product."""
    cube, cycles = target.cube, target.cycles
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
