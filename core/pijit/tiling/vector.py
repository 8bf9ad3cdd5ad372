"""Tile programs for vector cores: fused elementwise ops and reductions."""

import math
from collections.abc import Iterable

import numpy as np

from pijit.fusion.axes import AxisMap, through_views
from pijit.fusion.grouping import is_generated
from pijit.fusion.kernels import Core, FusedGraph, Kernel, Member
from pijit.ir import layout, ops
from pijit.ir.graph import Kind, Node
from pijit.ir.symbolic import Dim, static
from pijit.ir.types import BOOL, TensorType
from pijit.ir.windows import window
from pijit.targets import Target
from pijit.tiling.builder import UNIT, BuiltProgram, Cut, DoesNotFit, ProgramBuilder
from pijit.tiling.program import (
    COPY_IN,
    COPY_OUT,
    FILL,
    IOTA,
    LogicalTensor,
    Memory,
    Operand,
    grid_index,
)


def _stored_view(member: Member) -> Node:
    return member.node.inputs[0] if member.node.op is ops.WRITE else member.node


def _operands(member: Member) -> Iterable[tuple[Node, AxisMap]]:
    skipped = member.node.op is ops.WRITE
    return zip(member.node.inputs[skipped:], member.operands, strict=True)


def _strides(kernel: Kernel, value: Node, axes: AxisMap) -> tuple[Dim, ...]:
    by_axis = dict(zip(axes, value.type.strides, strict=True))
    return tuple(by_axis.get(axis, 0) for axis in range(len(kernel.extents)))


def _axis_groups(kernel: Kernel, target: Target) -> list[list[int]]:
    """The program's axes, slowest first. Each is one kernel axis, or several short ones merged."""
    computed = {member.node for member in kernel.members}
    values = [(_stored_view(m), m.axes) for m in kernel.members if m.stored]
    values += [
        (x, axes) for m in kernel.members for x, axes in _operands(m) if x.root not in computed
    ]
    strides = [_strides(kernel, value, axes) for value, axes in values]
    order = layout.iteration_order([TensorType(BOOL, tuple(kernel.extents), s) for s in strides])
    can_merge = not target.vector.tile and not any(
        node.op is ops.IOTA or node.op.kind is Kind.REDUCTION
        for node in computed | {value.root for value, _ in values}
    )
    groups: list[list[int]] = []
    for axis in reversed(order):
        run = math.prod(kernel.extents[a] for a in groups[0]) if groups else 0
        if (
            can_merge
            and 0 < run < target.vector.row_elements
            and (axis in kernel.grid) == (groups[0][0] in kernel.grid)
            and all(s[axis] == s[groups[0][-1]] * run for s in strides)
        ):
            groups[0].insert(0, axis)
        else:
            groups.insert(0, [axis])
    return groups


class _Lowering:
    def __init__(
        self, fused: FusedGraph, kernel: Kernel, target: Target, groups: list[list[int]]
    ) -> None:
        self.fused, self.kernel, self.target, self.groups = fused, kernel, target, groups
        self.position = {axis: index for index, group in enumerate(groups) for axis in group}
        self.extents = [math.prod(kernel.extents[axis] for axis in group) for group in groups]
        seed = kernel.members[-1]
        self.chunk: int = seed.node.attrs.get("chunk", 0)
        self.chunked = self.position[seed.along] if self.chunk and seed.along is not None else None
        self.free = [
            index
            for index, group in enumerate(groups)
            if group[0] in kernel.grid and index != self.chunked
        ]

    def first_sizes(self) -> list[int]:
        """Grow the tile along the grid's axes, fastest first, until it is large enough."""
        sizes = [1 if index in self.free else extent for index, extent in enumerate(self.extents)]
        if self.chunked is not None:
            sizes[self.chunked] = self.chunk
        vector = self.target.vector
        bounds = dict(zip(range(len(sizes))[::-1], vector.tile[::-1], strict=False))
        for index in reversed(self.free):
            room = max(vector.tile_elements // math.prod(sizes), 1)
            if index == len(sizes) - 1:
                room = max(room, vector.row_elements)
            room = 1 << (room.bit_length() - 1) if room < self.extents[index] else room
            sizes[index] = min(self.extents[index], bounds.get(index, 1) if bounds else room)
        return sizes

    def build(self, sizes: list[int]) -> BuiltProgram:
        self.builder = ProgramBuilder(self.target, Core.VECTOR)
        self.cuts = [
            Cut(extent, size, grid_index(index))
            for index, (extent, size) in enumerate(zip(self.extents, sizes, strict=True))
        ]
        self.tiles: dict[object, LogicalTensor] = {}
        self.spans: dict[int, frozenset[int]] = {}
        writes = []
        for member in self.kernel.members:
            tile = self.tiles[member.node] = self._compute(member)
            if member.node.op is ops.WRITE:
                writes.append((member, tile))
            elif member.stored:
                self._store(member, tile)
        for member, tile in writes:  # In-place stores wait until everything has been read.
            self._store(member, tile)
        return self.builder.finish([cut.count for cut in self.cuts])

    def _positions(self, axes: AxisMap) -> frozenset[int]:
        return frozenset(self.position[axis] for axis in axes if axis is not None)

    def _cuts(self, span: frozenset[int]) -> list[Cut]:
        return [cut if index in span else UNIT for index, cut in enumerate(self.cuts)]

    def _emit(
        self,
        node: Node,
        opcode: str,
        span: frozenset[int],
        *operands: LogicalTensor,
        **attrs: object,
    ) -> LogicalTensor:
        """An op whose result varies along the program axes in ``span``."""
        tile = self.builder.tile(node.type.dtype, Memory.UB, self._cuts(span))
        self.spans[tile.magic] = span
        self.builder.emit(node, opcode, tile, *operands, **attrs)
        return tile

    def _window(self, value: Node, axes: AxisMap, cuts: list[Cut]) -> LogicalTensor:
        strides = _strides(self.kernel, value, axes)
        offset = window(value).offset
        operand = Operand(self.fused.homes[value], offset)
        merged = [strides[group[-1]] for group in self.groups]
        return self.builder.window(value.type.dtype, operand, merged, cuts)

    def _generate(self, node: Node, axes: AxisMap) -> LogicalTensor:
        span = self._positions(axes)
        if node.op is ops.IOTA and span:
            (axis,) = span
            return self._emit(node, IOTA, span, axis=axis, scalar=self.cuts[axis].start)
        value = np.array(node.attrs.get("value", 0), node.type.dtype).tobytes()
        return self._emit(node, FILL, span, value=value)

    def _operand(self, value: Node, axes: AxisMap) -> LogicalTensor:
        if value.root in self.tiles and not is_generated(value.root):
            return self.tiles[value.root]
        root_axes = through_views(value, axes)
        if root_axes is not None and is_generated(value.root):
            return self._generate(value.root, root_axes)
        key = (value.root, window(value).offset, _strides(self.kernel, value, axes))
        if key not in self.tiles:
            moving = zip(axes, value.type.strides, strict=True)
            span = self._positions(tuple(axis for axis, stride in moving if stride != 0))
            source = self._window(value, axes, self._cuts(span))
            self.tiles[key] = self._emit(value, COPY_IN, span, source)
        return self.tiles[key]

    def _spread(self, node: Node, tile: LogicalTensor, span: frozenset[int]) -> LogicalTensor:
        """Repeat a tile along the axes of ``span`` that it lacks."""
        if span <= self.spans[tile.magic]:
            return tile
        return self._emit(node, ops.COPY.name, span | self.spans[tile.magic], tile)

    def _compute(self, member: Member) -> LogicalTensor:
        node = member.node
        if node.op is ops.IOTA:
            return self._generate(node, member.axes)
        first_new = len(self.builder.ops)
        operands = [self._operand(value, axes) for value, axes in _operands(member)]
        # A load is the work of the op that needs it, not of the input that it reads.
        self.builder.origins[first_new:] = [node] * (len(self.builder.ops) - first_new)
        span = frozenset[int]().union(*(self.spans[operand.magic] for operand in operands))
        if node.op in (ops.WRITE, ops.COPY):
            return operands[0]
        if node.op.kind is not Kind.REDUCTION:
            return self._emit(node, node.op.name, span, *operands)
        if member.along is not None:
            axis = self.position[member.along]
            operand = self._spread(node, operands[0], frozenset([axis]))
            return self._emit(node, node.op.name, span - {axis}, operand, axis=axis)
        if node.op is not ops.REDUCE_SUM:
            return operands[0]
        # A sum of one element still starts from zero, which turns -0.0 into 0.0.
        zero = self._emit(node, FILL, frozenset(), value=bytes(node.type.dtype.itemsize))
        return self._emit(node, ops.ADD.name, span, zero, operands[0])

    def _store(self, member: Member, tile: LogicalTensor) -> None:
        span = self._positions(member.axes)
        cuts = self._cuts(span)
        if "chunk" in member.node.attrs and self.chunked is not None:
            span -= {self.chunked}
            whole = self.cuts[self.chunked]
            cuts[self.chunked] = Cut(static(whole.count), 1, whole.index)
        target = self._window(_stored_view(member), member.axes, cuts)
        self.builder.emit(member.node, COPY_OUT, target, self._spread(member.node, tile, span))


def tile_vector_kernel(fused: FusedGraph, kernel: Kernel, target: Target) -> BuiltProgram:
    lowering = _Lowering(fused, kernel, target, _axis_groups(kernel, target))
    sizes = lowering.first_sizes()
    while True:
        try:
            return lowering.build(sizes)
        except DoesNotFit:
            slowest = next((index for index in lowering.free if sizes[index] > 1), None)
            if slowest is None:
                raise
            sizes[slowest] = (sizes[slowest] + 1) // 2
