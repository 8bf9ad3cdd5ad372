"""Decides which nodes share a kernel.

Nodes are placed from the last to the first, so each one knows who needs it. It joins the earliest
kernel of its segment that does, if it fits; or the front kernel, if it has that kernel's shape; or
else it starts a new kernel at the front.
"""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct, field

from pijit.fusion import axes as axis_maps
from pijit.fusion import costs, disjoint, sums
from pijit.fusion.axes import AxisMap
from pijit.fusion.kernels import FusedKernel, Member, is_fixed, is_generated, values_read
from pijit.fusion.products import why_on_host
from pijit.fusion.segments import Outline, Segment
from pijit.ir import ops
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.symbolic import Dim, magnitude
from pijit.ir.types import Shape
from pijit.ir.windows import window
from pijit.program.cores import CoreKind, has_unified_cores, holds_tiles
from pijit.targets import Target

MAX_MEMBERS = 256
CHEAP_TO_REPEAT = 1
"""An op that costs more than this is computed once, not once for each tile that shares it."""


class _Group(Struct, eq=False):
    """A kernel that is still taking members. A higher ``rank`` runs earlier."""

    rank: int
    kernel: FusedKernel
    live: set[tuple[Node, AxisMap]] = field(default_factory=set)
    """The tiles that the members so far need, and that none of them makes."""
    most_live: int = 0
    itemsize: int = 1
    largest: int = 0
    """The elements of the largest operand, whose layout decides ``fastest_axis``."""
    fastest_axis: int | None = None

    @property
    def seed(self) -> Member:
        """The member that started the kernel, which is its last to run."""
        return self.kernel.members[0]


class _Consumer(NamedTuple):
    """One use of a value: by which kernel, and along which axes."""

    group: _Group | None
    """None for the control program."""
    axes: AxisMap | None = None
    """None if the value must be fetched from memory."""
    why_fetched: str = ""
    view: Node | None = None
    """What a kernel reads of the value."""


def _shape_of(node: Node) -> Shape:
    return (node.inputs[0] if node.op is ops.WRITE else node).type.shape


def _goes_in_chunks(node: Node) -> bool:
    """Return whether the node is a reduction that takes its axis a chunk at a time."""
    if node.op.kind is not OpKind.REDUCTION:
        return False
    return "chunk" in node.attrs or not is_fixed(node.inputs[0].type.shape[node.attrs["axes"][0]])


class _FusionPlanner:
    """The state of grouping.

    Its ``_join`` and ``_check`` methods return the reason for a refusal, or None if there is none.
    """

    def __init__(self, outline: Outline, target: Target) -> None:
        self.outline, self.target = outline, target
        self.groups: list[_Group] = []
        self.first_rank = 0
        """Groups from this rank on are in the segment being placed."""
        self.boundary: Node | None = None
        self.uses: dict[Node, list[_Consumer]] = defaultdict(list)
        self.overwriters: dict[Node, tuple[_Group, list[Member]]] = {}
        """For a version, the kernel that ends it, and all that kernel's writes to its storage."""
        self.refusals: dict[Node, dict[FusedKernel, str]] = {}

    def place_region(self, region: Graph) -> None:
        for output in region.outputs:
            self.uses[output].append(_Consumer(None))
        for item in reversed(self.outline[region]):
            if isinstance(item, Segment):
                self.first_rank = len(self.groups)
                for node in reversed(item.nodes):
                    self._place(node)
                item.kernels = [group.kernel for group in self.groups[self.first_rank :]][::-1]
                continue
            for inner in item.regions:
                self.place_region(inner)
            for operand in item.inputs:
                self.uses[operand.root].append(_Consumer(None))
            self.boundary = item

    def _place(self, node: Node) -> None:
        uses = self.uses.pop(node, [])
        needs_no_kernel = node.op in (ops.CONST, ops.EMPTY, ops.ZEROS, ops.LOG)
        if not uses or node.op.kind is OpKind.VIEW or needs_no_kernel:
            return
        consumers = sorted({use.group for use in uses if use.group}, key=lambda group: -group.rank)
        first = consumers[0] if consumers else None
        refusal = self._join_consumer(node, first, uses) if first else None
        apart = {group.kernel: "an earlier kernel needs it too" for group in consumers[1:]}
        if first and refusal:
            self.refusals[node] = {first.kernel: refusal, **apart}
        elif apart:
            self.refusals[node] = apart
        if first and not refusal:
            return
        has_front = len(self.groups) > self.first_rank and first is not self.groups[-1]
        if not (has_front and self.target.fuses and self._join_front(node)):
            self._start_group(node)

    def _join_consumer(self, node: Node, group: _Group, uses: list[_Consumer]) -> str | None:
        """Add a node to the earliest kernel that uses it, or return why it cannot join."""
        here = [use for use in uses if use.group is group]
        if not self.target.fuses:
            return "fusion is turned off"
        if group.rank < self.first_rank and self.boundary:
            return f"%{self.boundary.id} {self.boundary.op.name} comes before its consumer"
        if node.op.kind is OpKind.WRITE:
            return self._join_next_write(node, group, here)
        if sums.is_one_task(self.target, node):
            return f"a {node.op.name} takes its elements in order, in a kernel of its own"
        if _goes_in_chunks(node):
            if "chunk" in node.attrs:
                return "its partial results come from many tasks"
            return "it is accumulated along an axis whose length is not known yet"
        if fetched := next((use for use in here if use.axes is None), None):
            return fetched.why_fetched
        if len({use.axes for use in here}) > 1:
            return "its consumers read it along different axes"
        axes = here[0].axes or ()
        if node.op is ops.MATMUL and (refusal := self._check_wrap(group.kernel, node, axes)):
            return refusal
        return self._try_join(group, node, axes, stored=len(here) < len(uses))

    def _join_next_write(self, node: Node, group: _Group, uses: list[_Consumer]) -> str | None:
        """Add a write to the kernel of the next one, if they have one shape and are disjoint."""
        writer_group, writes = self.overwriters.get(node, (None, []))
        beside = [x for x in uses if x.view and disjoint.are_apart(x.view, node.inputs[0])]
        if writer_group is not group or len(uses) - len(beside) > 1:
            return "what it writes is read back from memory"
        later = writes[0].node
        if {node.op, later.op} != {ops.WRITE} or _shape_of(node) != _shape_of(later):
            return "the next write to its storage has another shape"
        if not all(disjoint.are_apart(node.inputs[0], write.target) for write in writes):
            return "the next write to its storage may cover the same cells"
        if (refusal := self._try_join(group, node, writes[0].axes, stored=True)) is None:
            self.uses[node.inputs[0].root] += beside  # They read what the write before has left.
        return refusal

    def _check_wrap(self, kernel: FusedKernel, node: Node, axes: AxisMap) -> str | None:
        """Return why a kernel cannot be the epilogue of a matrix product, or None if it can."""
        if why_on_host(self.target, node):
            return "this matrix product is left to NumPy"
        if kernel.core is CoreKind.WRAP:
            return "its consumer already follows another matrix product"
        every_axis = frozenset(range(len(kernel.extents)))
        reduces = any(member.along is not None for member in kernel.members)
        if reduces or not kernel.grid == axis_maps.used(axes) == every_axis:
            return "its consumer needs more than one tile of the product at a time"
        return costs.why_no_wrap(self.target, node)

    def _join_front(self, node: Node) -> bool:
        """Try to add an unrelated node to the front kernel, and return whether it joined."""
        group = self.groups[-1]
        pair = (node, group.seed.node)
        if not all(x.op.kind is OpKind.ELEMENTWISE or x.op is ops.WRITE for x in pair):
            return False
        if _shape_of(node) != _shape_of(group.seed.node):
            return False
        return self._try_join(group, node, group.seed.axes, stored=True) is None

    def _start_group(self, node: Node) -> None:
        """Start a kernel at the front, whose core and axes come from this node."""
        group = _Group(len(self.groups), FusedKernel(CoreKind.VECTOR, [], frozenset()))
        self.groups.append(group)
        kernel, chunked = group.kernel, _goes_in_chunks(node)
        if node.op is ops.MATMUL:
            kernel.why_on_host = why_on_host(self.target, node) or ""
            compiled = CoreKind.WRAP if has_unified_cores(self.target) else CoreKind.CUBE
            kernel.core = CoreKind.HOST if kernel.why_on_host else compiled
        if kernel.core in (CoreKind.CUBE, CoreKind.HOST) or sums.is_one_task(self.target, node):
            operands = (None,) * len(values_read(node))
            self._add(group, Member(node, (), operands, stored=True))
            return
        shape = node.inputs[0].type.shape if chunked else _shape_of(node)
        kernel.extents = [size for size in shape if size != 1]
        numbers = iter(range(len(kernel.extents)))
        axes = tuple(None if size == 1 else next(numbers) for size in shape)
        kernel.grid = axis_maps.used(axes)
        if not chunked:
            self._add(group, self._member(group, node, axes, stored=True))
            return
        (axis,), own = node.attrs["axes"], axes
        if "chunk" not in node.attrs:
            kept = (None,) if node.attrs["keepdims"] else ()
            own = (*axes[:axis], *kept, *axes[axis + 1 :])
        source = node.inputs[0].type
        kernel.chunk = node.attrs.get("chunk") or costs.streamed_chunk(self.target, source, axis)
        self._add(group, Member(node, own, (axes,), True, axes[axis]))
        kernel.grid = axis_maps.used(axes)

    def _member(self, group: _Group, node: Node, axes: AxisMap, stored: bool) -> Member:
        """Return the node as a member of the group, with the axes of its operands worked out."""
        if node.op is ops.MATMUL:
            return Member(node, axes, (None, None), stored)
        if node.op.kind is OpKind.REDUCTION:
            along = self._axis_to_reduce(group, node, axes)
            operand = axis_maps.reduced_operand(node, axes, along)
            return Member(node, axes, (operand,), stored, along)
        operands: list[AxisMap | None] = []
        tiles = values_read(node)
        if node.op is ops.GATHER:  # Its source stays in global memory.
            operands, tiles = [None], tiles[1:]
        operands += [axis_maps.align(axes, tile.type.shape) for tile in tiles]
        return Member(node, axes, tuple(operands), stored)

    def _axis_to_reduce(self, group: _Group, node: Node, axes: AxisMap) -> int | None:
        """Return the kernel's axis for a reduction to remove, which may be a new one.

        An axis that the kernel has already lets the operand be shared with its other users.
        """
        (axis,), (operand,) = node.attrs["axes"], node.inputs
        length, extents = operand.type.shape[axis], group.kernel.extents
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
        refusal = refusal or costs.why_no_shared_lanes(self.target, group.kernel, member)
        if refusal is None:
            self._add(group, member)
            if node.op is ops.MATMUL:
                group.kernel.core = CoreKind.WRAP
        return refusal

    def _check_order(self, group: _Group, member: Member) -> str | None:
        """Return a refusal if the member would read a storage after the write that replaces it."""
        for operand, axes in member.reads():
            if operand.root not in self.overwriters:
                continue
            writer_group, writes = self.overwriters[operand.root]
            if writer_group.rank < group.rank:
                continue
            for write in writes:
                in_place = (window(operand), axes) == (window(write.target), write.axes)
                is_safe = in_place or disjoint.are_apart(operand, write.target)
                if writer_group is not group or not is_safe:
                    return f"it reads %{operand.id}, which %{write.node.id} overwrites"
        return None

    def _check_room(self, group: _Group, member: Member) -> str | None:
        """Return a refusal if one task of the kernel would grow too large with the member."""
        kernel, vector = group.kernel, self.target.vector
        grid, extents = _grid_with(kernel, member), _extents_with(kernel, member)
        reduces = member.along is not None
        if kernel.core is CoreKind.WRAP and (reduces or grid != kernel.grid):
            return "its consumer works on one tile of a matrix product at a time"
        is_unchanged = not reduces and grid == kernel.grid
        if kernel.chunk and group.seed.along is not None:
            if group.seed.along not in grid:
                return "it needs the whole of an axis that is reduced in chunks"
            is_streamed = "chunk" not in group.seed.node.attrs
            if reduces and is_streamed and ops.has_fixed_order(group.seed.node):
                return "its consumer adds in NumPy's order along an axis of unknown length"
            extents[group.seed.along] = kernel.chunk
            grid -= {group.seed.along}
        if not holds_tiles(self.target) and is_unchanged:
            return None
        whole = [size for axis, size in enumerate(extents) if axis not in grid]
        if not all(map(is_fixed, whole)):
            return "each task would need the whole of an axis whose length is not known yet"
        elements = costs.estimate(*whole)
        if group.fastest_axis in grid:
            elements *= min(costs.estimate(extents[group.fastest_axis]), vector.row_elements)
        if not holds_tiles(self.target):
            if kernel.grid and not grid and not kernel.chunk and costs.is_worth_sharing(kernel):
                return "its consumer would then be one task, which threads could not share"
            is_large = elements > self.target.longest_task
            return f"one task would have to take {elements} elements" if is_large else None
        values = (member.node, *member.node.inputs)
        itemsize = max(group.itemsize, *(value.type.dtype.itemsize for value in values))
        live = max(group.most_live, len(group.live) + len(member.operands)) + 1
        # Half the memory is held back for alignment and fragmentation.
        if 2 * live * max(elements * itemsize, vector.alignment) > vector.ub:
            return f"{live} tiles of {elements} elements would not fit in a core's memory"
        return None

    def _add(self, group: _Group, member: Member) -> None:
        node, kernel = member.node, group.kernel
        kernel.grid, kernel.extents = _grid_with(kernel, member), _extents_with(kernel, member)
        kernel.members.append(member)
        for operand, axes in member.reads():
            if axes is None:
                name = "matrix product" if node.op is ops.MATMUL else node.op.name
                why = f"a {name} reads it from memory"
                self.uses[operand.root].append(_Consumer(group, None, why))
                continue
            root_axes = axis_maps.through_views(operand, axes)
            self._note_layout(group, operand, axes)
            if root_axes is not None and is_generated(operand.root):
                continue
            group.live.add((operand, axes) if root_axes is None else (operand.root, root_axes))
            why = "its consumer reads a slice or a reshape of it"
            self.uses[operand.root].append(_Consumer(group, root_axes, why, operand))
        group.most_live = max(group.most_live, len(group.live) + len(member.operands))
        group.live.discard((node, member.axes))
        if node.op.kind is OpKind.WRITE:
            group.live.add((node, member.axes))  # Its tile is held until all reads are done.
            next_group, later = self.overwriters.get(node, (None, []))
            writes = [member, *later] if next_group is group else [member]
            self.overwriters[node.inputs[0].root] = group, writes
            self.uses[node.inputs[0].root].append(_Consumer(group, None, "it is updated in place"))

    @staticmethod
    def _note_layout(group: _Group, value: Node, axes: AxisMap) -> None:
        group.itemsize = max(group.itemsize, value.type.dtype.itemsize)
        pairs = zip(value.type.strides, axes, strict=True)
        moving = [(magnitude(stride), axis) for stride, axis in pairs if stride != 0]
        if moving and (size := costs.estimate(*value.type.shape)) > group.largest:
            group.largest, group.fastest_axis = size, min(moving)[1]


def _grid_with(kernel: FusedKernel, member: Member) -> frozenset[int]:
    """Return the axes that may still be cut into tiles once the member has joined."""
    node = member.node
    if member.stored or node.op.kind is OpKind.REDUCTION or node.op.cost > CHEAP_TO_REPEAT:
        return kernel.grid & axis_maps.used(member.axes)
    return kernel.grid


def _extents_with(kernel: FusedKernel, member: Member) -> list[Dim]:
    """Return the kernel's extents, with one more if the member reduces a new axis."""
    if member.along != len(kernel.extents):
        return list(kernel.extents)
    (axis,) = member.node.attrs["axes"]
    return [*kernel.extents, member.node.inputs[0].type.shape[axis]]


def group_nodes(
    graph: Graph, outline: Outline, target: Target
) -> dict[Node, dict[FusedKernel, str]]:
    """Fill in each segment's kernels, and return the reason for each refusal to fuse."""
    planner = _FusionPlanner(outline, target)
    planner.place_region(graph)
    for group in planner.groups:
        group.kernel.members.reverse()
    return planner.refusals
