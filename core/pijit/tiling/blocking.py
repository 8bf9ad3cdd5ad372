"""Chooses the tiles of a matrix product for threads with caches.

Each task packs its own operands, so tiles are as large as they can be while there are enough of
them to share. They depend on shapes alone.
"""

import math
from collections.abc import Sequence

from pijit.fusion.costs import estimate
from pijit.fusion.kernels import is_fixed
from pijit.fusion.products import SHORTEST_PART, is_mirrored, streams_right
from pijit.ir.graph import Node
from pijit.ir.symbolic import Dim, ceil_div, static
from pijit.targets import Target
from pijit.tiling.builder import at_most

WANTED_TASKS = 8
SMALLEST_TASK = 1 << 18
"""Multiplications."""
ROW_UNIT, DEPTH_UNIT, COLUMN_BYTES = 6, 8, 64
"""Tiles of such multiples leave the micro-kernel's blocks whole."""
FEWEST_ROWS, FEWEST_COLUMNS = 128, 64
"""Below these, packing takes more than a few hundredths of the time."""
SHALLOW = 32
"""Wide blocks of this depth come from memory in long runs, and the next fits in the cache too."""
SYMBOLIC_ROWS = 144
"""With more, a product of modest size would be one task."""


def _even_part(extent: Dim, most: int, unit: int) -> int:
    """Return the size, in whole units, of equal tiles that are about ``most`` at the largest."""
    if most < unit:
        return at_most(extent, most)
    if not is_fixed(extent):
        return most - most % unit
    size = -(-static(extent) // -(-static(extent) // most))
    return at_most(extent, size + -size % unit)


def _tasks(shape: Sequence[Dim], m: int, n: int) -> int:
    """Estimate the tasks of a product in tiles of ``m`` by ``n``."""
    counts = map(ceil_div, shape[-2:], (m, n))
    return estimate(*shape[:-2], *(count if isinstance(count, int) else 2 for count in counts))


def _square_tile(shape: Sequence[Dim], side: int, depth: int, column_unit: int) -> int:
    """Return the side of a mirrored product's tiles, nearly half of whose tasks are idle."""
    unit = math.lcm(ROW_UNIT, column_unit)
    if not is_fixed(shape[-1]):
        return _even_part(shape[-1], min(side, SYMBOLIC_ROWS), unit)
    while True:
        side = _even_part(shape[-1], side, unit)
        is_small = side <= 2 * unit or side * side * depth < 2 * SMALLEST_TASK
        if is_small or _tasks(shape, side, side) >= 2 * WANTED_TASKS:
            return side
        side = -(-side // 2)


def _rectangular_tile(
    shape: Sequence[Dim], m: int, n: int, depth: int, column_unit: int
) -> tuple[int, int]:
    """Return a tile's rows and columns, halved from ``m`` by ``n`` until there are enough tasks."""
    rows, columns = shape[-2:]
    if not is_fixed(rows):
        m = min(m, SYMBOLIC_ROWS)
    if not is_fixed(columns):
        n = -(-n // 2)
    while True:
        m, n = _even_part(rows, m, ROW_UNIT), _even_part(columns, n, column_unit)
        if _tasks(shape, m, n) >= WANTED_TASKS or m * n * depth < 2 * SMALLEST_TASK:
            return m, n
        has_columns = is_fixed(columns) and n > FEWEST_COLUMNS
        if is_fixed(rows) and m > (max(n, FEWEST_ROWS) if has_columns else FEWEST_ROWS // 4):
            m = -(-m // 2)
        elif has_columns:
            n = -(-n // 2)
        else:
            return m, n


def product_tile(target: Target, node: Node, bounds: Sequence[int]) -> tuple[list[int], int]:
    """Return the tile's size along each axis of the product, and the depth to take at a time."""
    shape, itemsize = node.type.shape, node.type.dtype.itemsize
    depth = node.inputs[0].type.shape[-1]
    m, n, unit = bounds[0], max(bounds[2] * 4 // itemsize, 1), COLUMN_BYTES // itemsize
    deepest = bounds[1]
    # In a longer product, the sum of so many blocks would be less accurate than BLAS's.
    if streams_right(node) and estimate(depth) < 2 * SHORTEST_PART:
        n, deepest = 2 * n, min(deepest, SHALLOW)
    if is_mirrored(target, node):
        m = n = _square_tile(shape, n, estimate(depth), unit)
        room = 1
    else:
        m, n = _rectangular_tile(shape, m, n, estimate(depth), unit)
        room = min(SMALLEST_TASK // (estimate(depth) or 1), bounds[0] * bounds[2]) // (m * n)
    batch: list[int] = []
    for length in reversed(shape[:-2]):
        batch.insert(0, at_most(length, max(room, 1)))
        room //= batch[0]
    return [*batch, m, n], _even_part(depth, deepest, DEPTH_UNIT)
