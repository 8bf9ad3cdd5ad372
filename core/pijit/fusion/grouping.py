"""Decides which nodes share a kernel.

Nodes are placed from the last to the first, so each one knows who needs it. It joins the earliest
kernel that does, if it fits; or the front kernel, if it has that kernel's shape; or else it starts
a new kernel at the front.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from pijit.errors import IRError
from pijit.fusion import axes as axis_maps
from pijit.fusion.axes import AxisMap
from pijit.fusion.kernels import Core, Kernel, Member
from pijit.ir import ops
from pijit.ir.graph import Graph, Kind, Node
from pijit.ir.symbolic import static, static_all
from pijit.ir.windows import window
from pijit.targets import Target

MAX_MEMBERS = 256
CHEAP_TO_REPEAT = 1
"""An op that costs more than this is computed once, not once for each tile that shares it."""


@dataclass(eq=False)
class _Group:
    """A kernel that is still taking members. A higher ``rank`` runs earlier."""

    rank: int
    kernel: Kernel
    seed: Member | None = None
    live: set[tuple[Node, AxisMap]] = field(default_factory=set)
    most_live: int = 0
    itemsize: int = 1
    largest: int = 0
    fastest_axis: int | None = None


class _Use(NamedTuple):
    group: _Group
    axes: AxisMap | None
    """None if the group must fetch the value from memory."""
    why_fetched: str = ""


def is_generated(node: Node) -> bool:
    """Whether each kernel that needs the value makes it for itself."""
    return node.op is ops.IOTA or (node.op is ops.CONST and node.type.size == 1)


def _shape_of(node: Node) -> tuple[int, ...]:
    return static_all((node.inputs[0] if node.op is ops.WRITE else node).type.shape)


def _operands(node: Node) -> tuple[Node, ...]:
    return node.inputs[1:] if node.op is ops.WRITE else node.inputs


class _Planner:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.target = target
        self.outputs = set(graph.outputs)
        self.groups: list[_Group] = []
        self.uses: dict[Node, list[_Use]] = defaultdict(list)
        self.overwriters: dict[Node, tuple[_Group, Member]] = {}
        self.refusals: dict[Node, str] = {}

    def place(self, node: Node) -> None:
        uses = self.uses.pop(node, [])
        if node.op.kind is Kind.CONTROL:
            raise IRError(f"%{node.id}: only the numpy backend runs {node.op.name!r}")
        if node.op.kind is Kind.VIEW or node.op in (ops.CONST, ops.EMPTY):
            return
        if not uses and node not in self.outputs:
            return
        first = max((use.group for use in uses), key=lambda group: group.rank, default=None)
        if first is not None:
            refusal = self._join_consumer(node, first, uses)
            if refusal is None:
                return
            self.refusals[node] = refusal
        if not self.groups or first is self.groups[-1] or not self._join_front(node):
            self._start_group(node)

    def _join_consumer(self, node: Node, group: _Group, uses: list[_Use]) -> str | None:
        here = [use for use in uses if use.group is group]
        if node.op is ops.WRITE:
            return "what it writes is read back from memory"
        if node.op is ops.MATMUL:
            return "a matrix product is a kernel of its own"
        if "chunk" in node.attrs:
            return "its partial results come from many tasks"
        if fetched := next((use for use in here if use.axes is None), None):
            return fetched.why_fetched
        if len({use.axes for use in here}) > 1:
            return "its consumers read it along different axes"
        stored = len(here) < len(uses) or node in self.outputs
        return self._try_join(group, node, here[0].axes or (), stored)

    def _join_front(self, node: Node) -> bool:
        group = self.groups[-1]
        assert group.seed is not None
        pointwise = (Kind.ELEMENTWISE, Kind.WRITE)
        if node.op.kind not in pointwise or group.seed.node.op.kind not in pointwise:
            return False
        if _shape_of(node) != _shape_of(group.seed.node):
            return False
        return self._try_join(group, node, group.seed.axes, stored=True) is None

    def _start_group(self, node: Node) -> None:
        if node.op is ops.MATMUL:
            core = Core.HOST if node.op.name in self.target.host_ops else Core.CUBE
            group = _Group(len(self.groups), Kernel(core, [], frozenset()))
            group.seed = Member(node, (), (), stored=True)
            group.kernel.members.append(group.seed)
            for operand in node.inputs:
                why = "a matrix product reads its operands from memory"
                self.uses[operand.root].append(_Use(group, None, why))
        else:
            chunked = "chunk" in node.attrs
            shape = _shape_of(node.inputs[0] if chunked else node)
            extents = [size for size in shape if size != 1]
            numbers = iter(range(len(extents)))
            axes = tuple(None if size == 1 else next(numbers) for size in shape)
            group = _Group(len(self.groups), Kernel(Core.VECTOR, extents, axis_maps.used(axes)))
            group.seed = self._member(group, node, axes, stored=True)
            self._add(group, group.seed)
        self.groups.append(group)

    def _member(self, group: _Group, node: Node, axes: AxisMap, stored: bool) -> Member:
        if node.op.kind is not Kind.REDUCTION:
            operands = tuple(axis_maps.align(axes, x.type.shape) for x in _operands(node))
            return Member(node, axes, operands, stored)
        along = self._axis_to_reduce(group, node, axes)
        return Member(node, axes, (axis_maps.reduced_operand(node, axes, along),), stored, along)

    def _axis_to_reduce(self, group: _Group, node: Node, axes: AxisMap) -> int | None:
        """An axis that the kernel has already lets the operand be shared with its other users."""
        (axis,), (operand,) = node.attrs["axes"], node.inputs
        length, extents = static(operand.type.shape[axis]), group.kernel.extents
        if "chunk" in node.attrs:
            return axes[int(axis)]
        if length == 1:
            return None
        free = [a for a, size in enumerate(extents) if size == length and a not in axes]
        for candidate in free:
            if (operand, axis_maps.reduced_operand(node, axes, candidate)) in group.live:
                return candidate
        return free[-1] if free else len(extents)

    def _try_join(self, group: _Group, node: Node, axes: AxisMap, stored: bool) -> str | None:
        if len(group.kernel.members) >= MAX_MEMBERS:
            return f"the kernel has reached {MAX_MEMBERS} ops"
        member = self._member(group, node, axes, stored)
        refusal = self._check_order(group, member) or self._check_room(group, member)
        if refusal is None:
            self._add(group, member)
        return refusal

    def _check_order(self, group: _Group, member: Member) -> str | None:
        """A read must precede the write that ends its storage's version."""
        for operand, axes in zip(_operands(member.node), member.operands, strict=True):
            if operand.root not in self.overwriters:
                continue
            writer_group, write = self.overwriters[operand.root]
            in_place = (window(operand), axes) == (window(write.node.inputs[0]), write.axes)
            if writer_group.rank > group.rank or (writer_group is group and not in_place):
                return f"it reads %{operand.id}, which %{write.node.id} overwrites"
        return None

    def _check_room(self, group: _Group, member: Member) -> str | None:
        assert group.seed is not None
        grid, extents = _grid_with(group.kernel, member), _extents_with(group.kernel, member)
        if "chunk" in group.seed.node.attrs and group.seed.along is not None:
            if group.seed.along not in grid:
                return "it needs the whole of an axis that is reduced in chunks"
            extents[group.seed.along] = group.seed.node.attrs["chunk"]
            grid -= {group.seed.along}
        elements = math.prod(size for axis, size in enumerate(extents) if axis not in grid)
        if group.fastest_axis in grid:
            elements *= min(extents[group.fastest_axis], self.target.vector.row_elements)
        values = (member.node, *member.node.inputs)
        itemsize = max(group.itemsize, *(value.type.dtype.itemsize for value in values))
        live = max(group.most_live, len(group.live) + len(member.operands)) + 1
        # Half the memory is held back for alignment and fragmentation.
        if (
            2 * live * max(elements * itemsize, self.target.vector.alignment)
            > self.target.vector.ub
        ):
            return f"{live} tiles of {elements} elements would not fit in a core's memory"
        return None

    def _add(self, group: _Group, member: Member) -> None:
        node, kernel = member.node, group.kernel
        kernel.grid, kernel.extents = _grid_with(kernel, member), _extents_with(kernel, member)
        kernel.members.append(member)
        for operand, axes in zip(_operands(node), member.operands, strict=True):
            root_axes = axis_maps.through_views(operand, axes)
            self._note_layout(group, operand, axes)
            if root_axes is not None and is_generated(operand.root):
                continue
            group.live.add((operand, axes) if root_axes is None else (operand.root, root_axes))
            why = "its consumer reads a slice or a reshape of it"
            self.uses[operand.root].append(_Use(group, root_axes, why))
        group.most_live = max(group.most_live, len(group.live) + len(member.operands))
        group.live.discard((node, member.axes))
        if node.op is ops.WRITE:
            group.live.add((node, member.axes))  # Its tile is held until all reads are done.
            self.overwriters[node.inputs[0].root] = (group, member)
            self.uses[node.inputs[0].root].append(_Use(group, None, "it is updated in place"))
        self._note_layout(group, node.inputs[0] if node.op is ops.WRITE else node, member.axes)

    @staticmethod
    def _note_layout(group: _Group, value: Node, axes: AxisMap) -> None:
        group.itemsize = max(group.itemsize, value.type.dtype.itemsize)
        strides = static_all(value.type.strides)
        moving = [(abs(stride), axis) for stride, axis in zip(strides, axes, strict=True) if stride]
        if moving and static(value.type.size) > group.largest:
            group.largest, group.fastest_axis = static(value.type.size), min(moving)[1]


def _grid_with(kernel: Kernel, member: Member) -> frozenset[int]:
    node = member.node
    if member.stored or node.op.kind is Kind.REDUCTION or node.op.cost > CHEAP_TO_REPEAT:
        return kernel.grid & axis_maps.used(member.axes)
    return kernel.grid


def _extents_with(kernel: Kernel, member: Member) -> list[int]:
    if member.along != len(kernel.extents):
        return list(kernel.extents)
    (axis,) = member.node.attrs["axes"]
    return [*kernel.extents, static(member.node.inputs[0].type.shape[axis])]


def group_nodes(graph: Graph, target: Target) -> tuple[list[Kernel], dict[Node, str]]:
    """The kernels in the order in which they run, and the reason for each refusal."""
    planner = _Planner(graph, target)
    for node in reversed(graph.nodes):
        planner.place(node)
    kernels = [group.kernel for group in reversed(planner.groups)]
    for index, kernel in enumerate(kernels):
        kernel.id = index
        kernel.members.reverse()
    return kernels, planner.refusals
