"""Builds tile programs for vector cores: elementwise ops, gathers, reductions and epilogues."""

import math
from typing import Any

import numpy as np

from pijit.fusion import costs
from pijit.fusion.axes import AxisMap, through_views
from pijit.fusion.kernels import FusedGraph, FusedKernel, Member, is_fixed, is_generated
from pijit.ir import ops, summation
from pijit.ir.graph import Node, OpKind
from pijit.ir.symbolic import call, product, static, symbol
from pijit.ir.windows import window
from pijit.program.cores import CoreKind
from pijit.program.tensors import LogicalTensor, MemorySpace
from pijit.program.tiles import END_LOOP, FILL, IOTA, LOOP, LOOP_INDEX, MOVE, grid_index
from pijit.targets import Target
from pijit.tiling import blocking, matmul, notes, sharing
from pijit.tiling.builder import (
    UNIT,
    BuiltProgram,
    DoesNotFit,
    ProgramBuilder,
    SubtreeAxis,
    TiledAxis,
    at_most,
)
from pijit.tiling.merging import axis_groups, continued_reductions, strides_in


def reduction_attrs(node: Node, axis: int) -> dict[str, Any]:
    """Return the fields of a reduction's tile op."""
    method = node.attrs.get("method", summation.PAIRWISE)
    if method == summation.UNORDERED or node.attrs.get("of_product"):
        return {"axis": axis, "scalar": 1}
    return {"axis": axis, "combine": method}


class _VectorLowering:
    """The lowering of one kernel, which can be built again with smaller tiles.

    ``groups`` lists the kernel axes behind each program axis. ``free`` has the program axes that
    may be cut at will. A tile's *span* is the set of program axes that it varies along.
    """

    def __init__(
        self, fused: FusedGraph, kernel: FusedKernel, target: Target, groups: list[list[int]]
    ) -> None:
        self.fused, self.kernel, self.target, self.groups = fused, kernel, target, groups
        self.position = {axis: index for index, group in enumerate(groups) for axis in group}
        self.extents = [product(kernel.extents[axis] for axis in group) for group in groups]
        along, self.continued = kernel.members[-1].along, continued_reductions(kernel)
        self.chunked = self.position[along] if kernel.chunk and along is not None else None
        self.free = [
            index
            for index, group in enumerate(groups)
            if group[0] in kernel.grid and index != self.chunked
        ]

    def _widening(self) -> int:
        """Return how many times the usual length a tile's rows should have.

        A lone reduction keeps no rows, and caches serve it best if it reads long ones.
        """
        members = self.kernel.members
        reductions = [member for member in members if member.node.op.kind is OpKind.REDUCTION]
        is_lone = self.target.has_caches and reductions == members[-1:]
        if is_lone and self.kernel.is_streamed:  # The columns are then all that tasks can share.
            return costs.WIDE_ROWS // 4
        return costs.WIDE_ROWS if is_lone else 1

    def first_sizes(self) -> list[int]:
        """Return the tile to try first: grown along the grid's axes, fastest first."""
        sizes = []
        for index, extent in enumerate(self.extents):
            if index == self.chunked:
                sizes.append(self.kernel.chunk)
            else:
                sizes.append(1 if index in self.free else static(extent))
        vector = self.target.vector
        bounds = dict(zip(range(len(sizes))[::-1], vector.tile[::-1], strict=False))
        for index in reversed(self.free):
            room, extent = max(vector.tile_elements // math.prod(sizes), 1), self.extents[index]
            is_fastest = index == len(sizes) - 1
            if not is_fixed(extent) and index != self.free[0]:
                # The axis may turn out short, so the slower ones get a share of the tile.
                room = min(room, 4 * vector.row_elements) if is_fastest else math.isqrt(room)
            if is_fastest:
                room = max(room, vector.row_elements * self._widening())
            if not is_fixed(extent) or room < costs.estimate(extent):
                room = 1 << (room.bit_length() - 1)
            sizes[index] = at_most(extent, bounds.get(index, 1) if bounds else room)
        return sizes

    def explained(
        self, built: BuiltProgram, sizes: list[int], halvings: int, is_evened: bool
    ) -> BuiltProgram:
        """Return the program with a note on why its tile has its shape."""
        vector = self.target.vector
        if built.program.tasks == 1 == built.program.trips:
            return notes.noted(built, sizes, "the whole array fits in one tile")
        grown = f"grown towards the device's {vector.tile_elements} elements a tile"
        first = "set by the tiles option" if vector.tile else grown
        first = "cut into equal tasks for threads to share" if is_evened else first
        reasons = [first if self.free else "", notes.halved(halvings, "UB")]
        reduced = {self.position[m.along] for m in self.kernel.members if m.along is not None}
        for axis in range(len(sizes)):
            if axis == self.chunked and (parts := self.kernel.members[-1].node.attrs.get("parts")):
                reasons.append(f"axis {axis} is cut into {parts} subtrees of NumPy's pairwise sum")
            elif axis == self.chunked:
                reasons.append(f"axis {axis} is reduced in chunks of {sizes[axis]}")
            elif axis not in self.free:
                why = "it is reduced" if axis in reduced else "a value is shared along it"
                reasons.append(f"axis {axis} is whole because {why}")
        return notes.noted(built, sizes, *reasons)

    def build(self, sizes: list[int], depth: int = 0) -> BuiltProgram:
        """Return the program for a tile size. A wrap's product takes ``depth`` of K at a time."""
        self.builder, self.depth = ProgramBuilder(self.target, self.kernel.core), depth
        streamed = self.chunked if self.kernel.is_streamed else None
        self.cuts = [
            TiledAxis(extent, size, symbol(LOOP_INDEX) if index == streamed else grid_index(index))
            for index, (extent, size) in enumerate(zip(self.extents, sizes, strict=True))
        ]
        self.tiles: dict[object, LogicalTensor] = {}
        self.masks: dict[Node, LogicalTensor] = {}
        self.spans: dict[int, frozenset[int]] = {}
        self.reduced: dict[Node, set[int]] = {}
        last = self.kernel.members[-1].node
        if self.chunked is not None and "parts" in last.attrs:
            cut, totals = self.cuts[self.chunked], summation.TOTALS[last.attrs.get("method", "")]
            if cut.size * last.attrs["parts"] != cut.extent:
                tree = last.attrs["parts"], totals
                self.cuts[self.chunked] = SubtreeAxis(cut.extent, cut.size, cut.index, *tree)
        if streamed is not None:  # An empty axis still takes a trip, which stores the identity.
            self.builder.emit(last, LOOP, None, scalar=call("max", self.cuts[streamed].count, 1))
        writes = []
        for member in sorted(self.kernel.members, key=lambda m: m.node.op is not ops.MATMUL):
            tile = self.tiles[member.node] = self._compute(member)
            if member.node.op is ops.WRITE:
                writes.append((member, tile))
            elif member.stored:
                self._store(member, tile)
        for member, tile in writes:  # In-place stores wait until everything has been read.
            self._store(member, tile)
        if streamed is not None:
            self.builder.emit(last, END_LOOP, None)
        return self.builder.finish(
            [1 if i == streamed else c.count for i, c in enumerate(self.cuts)]
        )

    def _positions(self, axes: AxisMap) -> frozenset[int]:
        return frozenset(self.position[axis] for axis in axes if axis is not None)

    def _cuts(self, span: frozenset[int]) -> list[TiledAxis]:
        return [cut if index in span else UNIT for index, cut in enumerate(self.cuts)]

    def _emit(
        self,
        node: Node,
        opcode: str,
        span: frozenset[int],
        *operands: LogicalTensor,
        **attrs: object,
    ) -> LogicalTensor:
        """Emit an op whose result varies along the program axes in ``span``."""
        dtype = operands[0].raw.dtype if opcode == ops.COPY.name else node.type.dtype
        tile = self.builder.tile(dtype, MemorySpace.UB, self._cuts(span))
        self.spans[tile.magic] = span
        self.builder.emit(node, opcode, tile, *operands, **attrs)
        return tile

    def _window(self, value: Node, axes: AxisMap, cuts: list[TiledAxis]) -> LogicalTensor:
        strides = strides_in(self.kernel, value, axes)
        merged = [strides[group[-1]] for group in self.groups]
        return self.builder.window(value.type.dtype, self.fused.operand(value), merged, cuts)

    def _generate(self, node: Node, axes: AxisMap) -> LogicalTensor:
        """Emit a constant or an iota, which needs no load."""
        span = self._positions(axes)
        if node.op is ops.SCALAR:
            return self._emit(node, IOTA, span, scalar=node.attrs["value"])
        if node.op is ops.IOTA and span:
            (axis,) = span
            first = self.cuts[axis].start + node.attrs.get("start", 0)
            return self._emit(node, IOTA, span, axis=axis, scalar=first)
        if node.op is ops.IOTA and "start" in node.attrs:
            return self._emit(node, IOTA, span, scalar=node.attrs["start"])
        value = np.array(node.attrs.get("value", 0), node.type.dtype).tobytes()
        return self._emit(node, FILL, span, value=value)

    def _operand(self, value: Node, axes: AxisMap | None) -> LogicalTensor:
        """Return an operand's tile, loading it once, or without ``axes`` its global tensor."""
        if axes is None:
            return self.builder.whole(self.fused.operand(value), value.type)
        is_beside_write = value.root.op is ops.WRITE  # The write's tile holds other cells.
        if value.root in self.tiles and not is_generated(value.root) and not is_beside_write:
            return self.tiles[value.root]
        root_axes = through_views(value, axes)
        if root_axes is not None and is_generated(value.root):
            return self._generate(value.root, root_axes)
        strides = strides_in(self.kernel, value, axes)
        key = (value.root, window(value).offset, value.type.dtype, strides)
        if key not in self.tiles:
            # Along a streamed axis there may be nothing at all to read, even at stride 0.
            kept = {self.chunked} if self.kernel.is_streamed else set()
            moving = tuple(axis for axis, stride in enumerate(strides) if stride != 0)
            span = self._positions(moving) | (self._positions(axes) & kept)
            source = self._window(value, axes, self._cuts(span))
            self.tiles[key] = self.builder.resolve(value, source.wanted_in(MemorySpace.UB))
            self.spans[self.tiles[key].magic] = span
        return self.tiles[key]

    def _spread(self, node: Node, tile: LogicalTensor, span: frozenset[int]) -> LogicalTensor:
        """Repeat a tile along the axes of ``span`` that it lacks."""
        if span <= self.spans[tile.magic]:
            return tile
        return self._emit(node, ops.COPY.name, span | self.spans[tile.magic], tile)

    def _multiply(self, member: Member) -> LogicalTensor:
        cuts = [UNIT if axis is None else self.cuts[self.position[axis]] for axis in member.axes]
        total = matmul.multiply(self.builder, self.fused, member.node, cuts, self.depth)
        span = self._positions(member.axes)
        return self._emit(member.node, MOVE, span, total.wanted_in(MemorySpace.UB))

    def _compute(self, member: Member) -> LogicalTensor:
        """Emit one member, and return the tile of its result."""
        node = member.node
        if is_generated(node):
            return self._generate(node, member.axes)
        if node.op is ops.MATMUL:
            return self._multiply(member)
        first_new = len(self.builder.ops)
        operands = [self._operand(value, axes) for value, axes in member.reads()]
        # A load is the work of the op that needs it, not of the input that it reads.
        self.builder.origins[first_new:] = [node] * (len(self.builder.ops) - first_new)
        span = frozenset[int]().union(*(self.spans.get(x.magic, ()) for x in operands))
        if node.op is ops.WRITE and not ops.is_plain_write(node):
            self.masks[node] = operands[1]
        if node.op in (ops.WRITE, ops.COPY):
            return operands[0]
        if node.op is ops.GATHER and self.kernel.is_streamed:  # No indices means no valid one.
            span |= self._positions(member.axes)
        if node.op.kind is not OpKind.REDUCTION:
            return self._emit(node, node.op.name, span, *operands)
        if member.along is not None:
            axis, source = self.position[member.along], node.inputs[0].root
            earlier = self.reduced[source] if source in self.continued else set()
            self.reduced[node] = earlier | {axis}
            if axis in earlier:
                return operands[0]  # A reduction before it took the whole of their merged axis.
            operand = self._spread(node, operands[0], frozenset([axis]))
            attrs = reduction_attrs(node, axis)
            return self._emit(node, node.op.name, span - {axis}, operand, **attrs)
        if node.op is not ops.REDUCE_SUM:
            return operands[0]
        # A sum of one element still starts from zero, which turns -0.0 into 0.0.
        zero = self._emit(node, FILL, frozenset(), value=bytes(node.type.dtype.itemsize))
        return self._emit(node, ops.ADD.name, span, zero, operands[0])

    def _store(self, member: Member, tile: LogicalTensor) -> None:
        node, span, combine = member.node, self._positions(member.axes), ""
        cuts = self._cuts(span)
        if self.chunked is not None and member is self.kernel.members[-1]:
            assert node.op.combine is not None
            if self.kernel.is_streamed:
                combine = node.op.combine.name
            else:
                span -= {self.chunked}
                whole = self.cuts[self.chunked]
                cuts[self.chunked] = TiledAxis(whole.count, 1, whole.index)
        tile = self._spread(node, tile, span)
        target = self._window(member.target, member.axes, cuts)
        self.builder.assemble(node, tile, target, combine, self.masks.get(node))


def _tile_wrap(fused: FusedGraph, kernel: FusedKernel, target: Target) -> BuiltProgram:
    """Return the program of a product with its epilogue, which takes its axes and its tile."""
    node, axes = next(member[:2] for member in kernel.members if member.node.op is ops.MATMUL)
    lowering = _VectorLowering(fused, kernel, target, [[axis] for axis in axes if axis is not None])

    def build(sizes: list[int]) -> BuiltProgram:
        whole, depth = matmul.result_tile(node, sizes), sizes[1]
        if target.has_caches:
            whole, depth = blocking.product_tile(target, node, sizes)
        tile = [size for size, axis in zip(whole, axes, strict=True) if axis is not None]
        return lowering.build(list(map(at_most, lowering.extents, tile)), depth)

    return matmul.with_cube_sizes(target, build)


def tile_vector_kernel(
    fused: FusedGraph, kernel: FusedKernel, target: Target, tasks: int
) -> BuiltProgram:
    """Return a kernel's program, halving its tile until it fits. Threads could share ``tasks``."""
    if kernel.core is CoreKind.WRAP:
        return _tile_wrap(fused, kernel, target)
    lowering = _VectorLowering(fused, kernel, target, axis_groups(kernel, target))
    sizes, halvings = lowering.first_sizes(), 0
    grown = sizes
    if target.has_caches and not target.vector.tile:
        sizes = sharing.evened(lowering.extents, grown, lowering.free, tasks)
    while True:
        try:
            return lowering.explained(lowering.build(sizes), sizes, halvings, sizes != grown)
        except DoesNotFit:
            slowest = next((index for index in lowering.free if sizes[index] > 1), None)
            if slowest is None:
                raise
            sizes[slowest], halvings = (sizes[slowest] + 1) // 2, halvings + 1
