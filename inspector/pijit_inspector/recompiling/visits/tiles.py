"""Runs one task of a kernel on a simulated core, with a visit's operands in its memory."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from pijit.errors import SimulationError
from pijit.fusion.kernels import FusedGraph, FusedKernel
from pijit.fusion.workspaces import fuse
from pijit.ir.arrays import copy_with_strides
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.symbolic import product, resolve
from pijit.ir.types import DTYPE_NAMES, Array
from pijit.program.operations import Operation
from pijit.simulator.core import POISON, Overflow
from pijit.simulator.launches import MemoryBlock
from pijit.simulator.probe import Probe, Results
from pijit.targets import Target
from pijit.tiling.serialize import tiled_from_json
from pijit.trace.events import Replay
from pijit_inspector.queries.backend.programs import Numbers
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.recompiling.snapshots import INVALID_INPUT
from pijit_inspector.recompiling.visits.nodes import (
    IS_A_LOG,
    MOST_BYTES,
    NO_ROOM,
    NO_TRIP,
    NOT_TAKEN,
    NodeValues,
)

_OTHER_RELEASE = "this release does not fuse the graph as the trace says"


def _numbers(cells: Array, times: int) -> Numbers:
    width = next((size for size in reversed(cells.shape) if size > 1), 1)
    rows = cells.reshape(-1, width).tolist()
    return Numbers(DTYPE_NAMES[cells.dtype], cells.shape, rows, (), times)


class TaskTiles(NamedTuple):
    """What one task computed."""

    by_op: dict[int, Results]
    symbols: dict[str, int]
    is_first_trip: bool
    """Whether the kernel is in a loop that is not around the visit."""

    def numbers(self, op: int) -> list[Numbers]:
        """Return what an op gave the first time that it ran, and the last if that is another."""
        if (results := self.by_op.get(op)) is None:
            return []
        return [_numbers(each.cells, results.times) for each in results.kept if each.cells.size]


class Kernels:
    """The tile programs of a compile. It raises ``QueryError`` if they cannot be run."""

    def __init__(self, graph: Graph, fused: Any, tiled: Any, replay: Replay) -> None:
        try:
            self._target = msgspec.convert(replay.device, Target)
            self._fused: FusedGraph = fuse(graph, self._target)  # A trace lacks the values' slots.
            module = tiled_from_json(tiled)
        except (*INVALID_INPUT, msgspec.ValidationError) as error:
            raise QueryError(f"its tile programs cannot be run: {error}") from None
        self._kernels = self._fused.kernels
        members = [[member.node.id for member in each.members] for each in self._kernels]
        names = [list(map(str, each.buffers)) for each in (self._fused, module)]
        if members != [each["nodes"] for each in fused["kernels"]] or names[0] != names[1]:
            raise QueryError(_OTHER_RELEASE)
        self.operations: dict[int, Operation] = {
            each.kernel: each for function in module.functions for each in function.operations
        }

    def _versions(self, kernel: FusedKernel) -> dict[int, Node]:
        """Return the value that each of a kernel's slots holds before it, or else is to hold."""
        homes, own = self._fused.homes, {member.node for member in kernel.members}
        versions = {homes[x.node]: x.node for x in reversed(kernel.members) if x.node in homes}
        for member in kernel.members:
            roots = (each.root for each in member.node.inputs)
            versions |= {homes[x]: x for x in roots if x not in own and x in homes}
        return versions

    def _memory(self, values: NodeValues, kernel: FusedKernel, node: Node) -> Array:
        """Return a slot's contents. What the kernel writes to is a copy."""
        own = [member.node for member in kernel.members]
        if node.type.is_log:
            raise QueryError(f"the kernel needs %{node.id}, and {IS_A_LOG}")
        if node in own:
            type = node.type.at(values.symbols)
            size = resolve(type.size, {}) * type.dtype.itemsize
            if size > MOST_BYTES:
                raise QueryError(NO_ROOM)
            return np.full(size, POISON, np.uint8)
        if (array := values.arrays.get(node.id)) is None:
            why = values.why_not.get(node.id, "it has no value")
            raise QueryError(f"the kernel needs %{node.id}, and {why}")
        is_written = any(x.op.kind is OpKind.WRITE and x.inputs[0].root is node for x in own)
        return copy_with_strides(array) if is_written else array

    def run(self, values: NodeValues, number: int, index: int) -> TaskTiles:
        """Run the task at an index of a kernel's grid."""
        kernel, operation, symbols = self._kernels[number], self.operations[number], values.symbols
        for member in kernel.members:
            if (why := values.why_not.get(member.node.id)) in (NOT_TAKEN, NO_TRIP):
                raise QueryError(why)
        versions, probe = self._versions(kernel), Probe(self._target, MOST_BYTES)
        if not versions.keys() >= {each.slot for each in operation.operands}:
            raise QueryError(_OTHER_RELEASE)
        try:
            if index >= resolve(product(operation.program.grid), symbols):
                raise QueryError("the kernel had fewer tasks then")
            blocks = {}
            for slot in {each.slot for each in operation.operands}:
                array = self._memory(values, kernel, versions[slot])
                blocks[slot] = MemoryBlock(str(self._fused.buffers[slot]), array, array.nbytes)
            with np.errstate(all="ignore"):
                probe.run(operation, index, blocks, symbols)
        except KeyError as missing:
            raise QueryError(f"the kernel needs {missing.args[0]}, which is not known") from None
        except (*INVALID_INPUT, Overflow, SimulationError, ValueError) as error:
            raise QueryError(f"the task fails on this visit's operands: {error}") from None
        if probe.room < 0:
            raise QueryError(NO_ROOM)
        by_op = {op: results for (_, op), results in probe.tiles.get(0, {}).items()}
        return TaskTiles(by_op, symbols, kernel.members[0].node.id in values.in_first_trip)
