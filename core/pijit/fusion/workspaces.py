"""Gives a slot to each storage that crosses a kernel's edge, and writes the control program."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from pijit.fusion import storage_swaps
from pijit.fusion.axes import through_views
from pijit.fusion.grouping import group_nodes
from pijit.fusion.kernels import FusedGraph, FusedKernel, LiveRange, is_generated
from pijit.fusion.segments import Segment, outline
from pijit.fusion.storage_swaps import StorageSwap
from pijit.ir import draws, ops
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.routines.forms import routine_of_node
from pijit.ir.signature import input_symbols
from pijit.ir.symbolic import Dim, static, symbols_in
from pijit.program import control
from pijit.program.buffers import ZEROED, Buffer, Role
from pijit.program.control import Argument, Step
from pijit.targets import Target

_Item = FusedKernel | Node | StorageSwap
WORTH_SAVING = 1 << 18
"""Bytes. A smaller workspace is better kept, since it is aligned and stays in the cache."""
MOST_COPIED = 1024
"""Elements. To copy a host op's result of this size is quicker than to give a slot its memory."""


def _bytes(node: Node) -> Dim:
    return 0 if node.op is ops.LOG else node.type.size * node.type.dtype.itemsize


def _values_in_memory(kernel: FusedKernel) -> list[Node]:
    """Return the values that a kernel reads from global memory or stores there."""
    computed = {member.node for member in kernel.members}
    values = [member.node for member in kernel.members if member.stored]
    for operand, axes in (read for member in kernel.members for read in member.reads()):
        is_tile = axes is not None and through_views(operand, axes) is not None
        if not is_tile or not (operand.root in computed or is_generated(operand.root)):
            values.append(operand)
    return values


def _constant_data(node: Node) -> bytes:
    assert node.op.evaluate is not None
    array = node.type.allocate()
    array[...] = node.op.evaluate(**node.attrs)
    return array.ravel("K").tobytes()


def _with_safepoint(loop: control.Loop) -> control.Loop:
    """Take a safepoint out of the start of a loop's body, so that it does not part the trips."""
    for position, step in enumerate(loop.body):
        if isinstance(step, control.Exit) and step.is_safepoint:
            return replace(
                loop, body=loop.body[:position] + loop.body[position + 1 :], safepoint=step
            )
        if not isinstance(step, control.Assume):
            break
    return loop


class _SlotAllocator:
    """The buffers so far, and the workspaces among them that are free for reuse."""

    def __init__(self, reuses: bool) -> None:
        self.reuses = reuses
        self.buffers: list[Buffer] = []
        self.counts: Counter[Role] = Counter()
        self.free: list[int] = []

    def add(self, role: Role, node: Node, late: bool = False) -> int:
        data = _constant_data(node) if role is Role.CONSTANT else b""
        if node.op is ops.ZEROS:
            data = ZEROED
        type = None if role is Role.WORKSPACE else node.type
        size = 0 if late else _bytes(node)
        self.buffers.append(Buffer(role, self.counts[role], size, type, data, late))
        self.counts[role] += 1
        return len(self.buffers) - 1

    def workspace_for(self, node: Node, late: bool) -> int:
        """Return the free workspace closest in size, grown if it must be, or else a new one."""
        size = 0 if late else static(_bytes(node))
        fitting = [slot for slot in self.free if self.buffers[slot].late == late]
        if not fitting:
            return self.add(Role.WORKSPACE, node, late)
        slot = min(fitting, key=lambda slot: abs(static(self.buffers[slot].size) - size))
        self.free.remove(slot)
        old = self.buffers[slot]
        self.buffers[slot] = replace(old, size=max(static(old.size), size))
        return slot

    def take_over_workspace(self, output: int) -> int:
        """Move an output that nothing has used to the largest free workspace that fits in it.

        That workspace's earlier values then live in the output's memory, and need none of their
        own. Return the output's slot.
        """
        buffers, room = self.buffers, self.buffers[output].size
        if buffers[output].late or buffers[output].is_zeroed or not isinstance(room, int):
            return output
        sizes = {slot: static(buffers[slot].size) for slot in self.free if not buffers[slot].late}
        fitting = [slot for slot, size in sizes.items() if WORTH_SAVING <= size <= room]
        if not fitting:
            return output
        slot = max(fitting, key=sizes.__getitem__)
        buffers[slot], buffers[output] = buffers[output], replace(buffers[slot], size=0)
        self.free[self.free.index(slot)] = output
        return slot

    def release(self, slot: int) -> None:
        if self.reuses and self.buffers[slot].role is Role.WORKSPACE:
            self.free.append(slot)


class _Allocator:
    """A walk over the kernels in order, which assigns slots and writes the steps.

    A region's own storages are freed after their last consumer. A whole loop is one consumer.
    """

    def __init__(self, graph: Graph, target: Target) -> None:
        self.outline = outline(graph)
        refusals = group_nodes(graph, self.outline, target)
        self.storage_of, self.results = graph.storages(), graph.results()
        self.swaps = storage_swaps.swaps_by_region(graph, self.storage_of)
        self.swapped = storage_swaps.alias_groups(self.swaps)
        storage_swaps.refuse_dropped_inputs(graph, self.swapped)
        self.visible = {*graph.inputs, *(self.storage_of[output] for output in graph.outputs)}
        # Zeros are new in each call, as outputs are.
        self.visible.update(node for node in graph.walk() if node.op is ops.ZEROS)
        self.known = set(input_symbols([node.type for node in graph.inputs]))
        self.slots = _SlotAllocator(target.reuses_workspaces)
        self.fused = FusedGraph(graph, [], (), refusals, self.slots.buffers, {}, {}, [])
        self.kernel_count, self.is_native = 0, target.has_caches
        self.values_of: dict[Node, list[Node]] = {}
        for value, storage in self.storage_of.items():
            self.values_of.setdefault(storage, []).append(value)
        self._touched: dict[_Item, list[Node]] = {}

    def allocate(self) -> FusedGraph:
        graph = self.fused.graph
        for node in graph.inputs:
            self._assign_slot(node, self.slots.add(Role.INPUT, node))
        outputs = [self.storage_of[output] for output in graph.outputs]
        for storage in outputs:  # Numbered as they are returned, whatever makes them first.
            if storage not in self.fused.homes:
                self._assign_slot(storage, self._slot_for(storage))
        return replace(self.fused, steps=self._region(graph, outputs))

    def _assign_slot(self, storage: Node, slot: int) -> None:
        """Make a slot the home of a storage, with all its versions and views."""
        group = self.swapped.get(storage, [storage])[0].id
        for value in self.values_of[storage]:
            self.fused.homes[value], self.fused.groups[value] = slot, group

    def _is_brought(self, storage: Node) -> bool:
        """Return whether a storage gets its memory from the host op or the branch that makes it."""
        if storage.op is not ops.RESULT:
            return False
        (owner,), size = storage.inputs, storage.type.size
        if owner.op is ops.DRAW:
            return isinstance(size, int) and size > draws.MOST_DRAWN_SINGLY
        if owner.op is not ops.HOST or not self.is_native or owner.symbols_defined:
            return True
        is_copied = isinstance(size, int) and size <= MOST_COPIED
        return not is_copied and not routine_of_node(owner, self.results)

    def _slot_for(self, storage: Node) -> int:
        if storage.op is ops.CONST:
            return self.slots.add(Role.CONSTANT, storage)
        late = storage in self.swapped or storage.op is ops.LOG or self._is_brought(storage)
        if storage.op is ops.ZEROS and storage not in self.fused.graph.nodes:
            late = True  # Its region may run many times, or never.
        symbols = symbols_in((storage.type.shape, storage.type.strides))
        if not self.visible.isdisjoint(self.swapped.get(storage, [storage])):
            return self.slots.add(Role.OUTPUT, storage, late or not symbols <= self.known)
        if storage.type.size == 1:
            return self.slots.add(Role.SCALAR, storage)
        return self.slots.workspace_for(storage, late or bool(symbols))

    def _items(self, region: Graph) -> Iterator[_Item]:
        for item in self.outline[region]:
            yield from item.kernels if isinstance(item, Segment) else [item]
        yield from self.swaps.get(region, ())

    def _storages(self, item: _Item) -> list[Node]:
        """Return the storages that a kernel, a control node or a swap touches."""
        if item not in self._touched:
            if isinstance(item, Node):
                values = [*item.inputs, *self.results.get(item, ())]
                for inner in (inner for region in item.regions for inner in self._items(region)):
                    values += self._storages(inner)
            elif isinstance(item, FusedKernel):
                values = _values_in_memory(item)
            else:
                values = [item.first, item.second]
            self._touched[item] = list(dict.fromkeys(self.storage_of[v] for v in values))
        return self._touched[item]

    def _region(self, region: Graph, kept: list[Node]) -> tuple[Step, ...]:
        """Return a region's steps. The storages in ``kept`` get memory even if unused."""
        own = {*region.nodes, *(node for node in region.inputs if node.op is ops.INPUT)}
        users = Counter(s for item in self._items(region) for s in self._storages(item) if s in own)
        born: dict[Node, int] = {}
        steps: list[Step] = []

        def open_slots(storages: list[Node]) -> None:
            for storage in storages:
                if storage in own and storage not in born:
                    born[storage] = self.kernel_count
                    steps.extend(self._open(storage))

        def close_slots(storages: list[Node]) -> None:
            """Free what has no more users. No kernel may reuse a workspace that it still reads."""
            for storage in filter(own.__contains__, storages):
                users[storage] -= 1
                if not users[storage]:
                    slot, last = self.fused.homes[storage], self.kernel_count - 1
                    self.fused.tenancies.append(LiveRange(storage, slot, born[storage], last))
                    self.slots.release(slot)

        for part in (*self.outline[region], *self.swaps.get(region, ())):
            for item in part.kernels if isinstance(part, Segment) else [part]:
                open_slots(self._storages(item))
                if isinstance(item, FusedKernel):
                    item.id, self.kernel_count = self.kernel_count, self.kernel_count + 1
                else:
                    steps.append(self._step(item))
                close_slots(self._storages(item))
            if isinstance(part, Segment) and part.kernels:
                steps.append(control.Run(len(self.fused.segments)))
                self.fused.segments.append(part.kernels)
        open_slots(kept)
        return tuple(steps)

    def _open(self, storage: Node) -> Iterator[Step]:
        """Give a storage its slot, and yield a ``Reserve`` if its memory comes at run time."""
        if storage not in self.fused.homes:
            self._assign_slot(storage, self._slot_for(storage))
        elif (
            self.is_native
            and self.slots.buffers[home := self.fused.homes[storage]].role is Role.OUTPUT
        ):
            self._assign_slot(storage, self.slots.take_over_workspace(home))
        slot = self.fused.homes[storage]
        if self.slots.buffers[slot].late and not self._is_brought(storage):
            yield control.Reserve(storage.id, slot, _bytes(storage))

    def _step(self, node: Node | StorageSwap) -> Step:
        """Return the step for a swap or a control node, allocating its regions on the way."""
        fused = self.fused
        if isinstance(node, StorageSwap):
            return control.Swap(node.owner.id, fused.homes[node.first], fused.homes[node.second])
        attrs, blocks = node.attrs, [self._region(region, []) for region in node.regions]
        if node.op is ops.ASSUME:
            return control.Assume(node.id, attrs["at_least_zero"], attrs["that"])
        if node.op is ops.GROW:
            size = attrs["size"] * node.type.dtype.itemsize
            return control.Reserve(node.id, fused.homes[node], size)
        if node.op.kind is OpKind.HOST:
            arguments, results = (
                tuple(Argument(fused.operand(value), value.type) for value in values)
                for values in (node.inputs, self.results.get(node, [])[len(node.advanced) :])
            )
            return control.HostCall(
                node.id, attrs["call"], arguments, results, node.symbols_defined
            )
        if node.op in ops.EXITS:
            arguments = tuple(Argument(fused.operand(value), value.type) for value in node.inputs)
            is_safepoint = node.op is ops.SAFEPOINT
            return control.Exit(
                node.id, attrs["number"], arguments, attrs["integers"], is_safepoint
            )
        if node.op in ops.LOOPS:
            source = fused.operand(node.inputs[0]) if ops.is_conditional_loop(node) else None
            start, stop, step = attrs.get("start", 0), attrs.get("stop", 0), attrs.get("step", 1)
            symbol = attrs.get("symbol", "")
            return _with_safepoint(
                control.Loop(node.id, symbol, start, stop, step, source, blocks[0])
            )
        source = fused.operand(node.inputs[0])
        if node.op is ops.IF:
            return control.Branch(node.id, source, *blocks)
        if node.op is ops.CHECK:
            return control.Check(node.id, source, attrs["that"])
        return control.Extract(node.id, source, attrs["symbol"])


def fuse(graph: Graph, target: Target) -> FusedGraph:
    """Fuse a graph that the target's legalizing passes have been through."""
    return _Allocator(graph, target).allocate()
