"""Gives a buffer to each storage that crosses a kernel's edge, and so completes fusion."""

from collections import Counter

from pijit.fusion.axes import through_views
from pijit.fusion.grouping import group_nodes, is_generated
from pijit.fusion.kernels import Buffer, Core, FusedGraph, Kernel, Role, Tenancy
from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.ir.symbolic import static
from pijit.targets import Target


def _bytes(node: Node) -> int:
    return static(node.type.size) * node.type.dtype.itemsize


def _values_in_memory(kernel: Kernel) -> list[Node]:
    """What the kernel reads from global memory or stores there."""
    computed = {member.node for member in kernel.members}
    values = [member.node for member in kernel.members if member.stored]
    for member in kernel.members:
        if kernel.core is not Core.VECTOR:
            values += member.node.inputs
        for operand, axes in zip(member.node.inputs[::-1], member.operands[::-1], strict=False):
            made_here = is_generated(operand.root) and through_views(operand, axes) is not None
            if operand.root not in computed and not made_here:
                values.append(operand)
    return values


class _Buffers:
    def __init__(self) -> None:
        self.all: list[Buffer] = []
        self.counts: Counter[Role] = Counter()
        self.free: list[int] = []

    def add(self, role: Role, node: Node) -> int:
        data = b""
        if role is Role.CONSTANT:
            assert node.op.evaluate is not None
            array = node.type.allocate()
            array[...] = node.op.evaluate(**node.attrs)
            data = array.ravel("K").tobytes()
        type = None if role is Role.WORKSPACE else node.type
        self.all.append(Buffer(role, self.counts[role], _bytes(node), type, data))
        self.counts[role] += 1
        return len(self.all) - 1

    def workspace_for(self, node: Node) -> int:
        """The free workspace closest in size, grown if it must be, or else a new one."""
        if not self.free:
            return self.add(Role.WORKSPACE, node)
        chosen = min(self.free, key=lambda index: abs(self.all[index].size - _bytes(node)))
        self.free.remove(chosen)
        old = self.all[chosen]
        self.all[chosen] = Buffer(Role.WORKSPACE, old.index, max(old.size, _bytes(node)))
        return chosen


def fuse(graph: Graph, target: Target) -> FusedGraph:
    """Fuse a graph that the target's legalizing passes have been through."""
    kernels, refusals = group_nodes(graph, target)
    storage_of = graph.storages()
    buffers = _Buffers()
    homes = {node: buffers.add(Role.INPUT, node) for node in graph.inputs}
    for output in graph.outputs:
        if storage_of[output] not in homes:
            homes[storage_of[output]] = buffers.add(Role.OUTPUT, storage_of[output])
    touched = [dict.fromkeys(storage_of[v] for v in _values_in_memory(k)) for k in kernels]
    users_left = Counter(storage for storages in touched for storage in storages)
    first_use: dict[Node, int] = {}
    tenancies = []
    for index, storages in enumerate(touched):
        for storage in storages:
            first_use.setdefault(storage, index)
            if storage.op is ops.CONST and storage not in homes:
                homes[storage] = buffers.add(Role.CONSTANT, storage)
            elif storage not in homes:
                homes[storage] = buffers.workspace_for(storage)
        # Freeing comes last, so that no kernel writes over a workspace that it is still reading.
        for storage in storages:
            users_left[storage] -= 1
            if not users_left[storage]:
                tenancies.append(Tenancy(storage, homes[storage], first_use[storage], index))
                if buffers.all[homes[storage]].role is Role.WORKSPACE:
                    buffers.free.append(homes[storage])
    located = {node: homes[first] for node, first in storage_of.items() if first in homes}
    return FusedGraph(graph, kernels, refusals, buffers.all, located, tenancies)
