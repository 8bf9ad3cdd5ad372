"""Runs one task of a kernel on a simulated core, with a visit's operands in its memory."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from pijit.errors import SimulationError
from pijit.fusion.kernels import FusedGraph, FusedKernel
from pijit.fusion.workspaces import fuse
from pijit.ir.arrays import copy_with_strides
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.symbolic import product, resolve, symbols_in
from pijit.ir.types import DTYPE_NAMES, Array
from pijit.program.operations import Operation
from pijit.program.tensors import LogicalTensor, MemorySpace
from pijit.program.tiles import LOOP_INDEX, TileProgram, grid_name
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
    NOT_RUN,
    NodeValues,
)

_OTHER_RELEASE = "this release does not fuse the graph as the trace says"


def _numbers(cells: Array, times: int) -> Numbers:
    width = next((size for size in reversed(cells.shape) if size > 1), 1)
    rows = cells.reshape(-1, width).tolist()
    return Numbers(DTYPE_NAMES[cells.dtype], cells.shape, rows, (), times)


def _needs(name: str) -> str:
    return f"it needs {name}, which is not known"


def _unknown_ops(
    operation: Operation, lacking: dict[int, str], symbols: Mapping[str, int]
) -> dict[int, str]:
    """Say why each op cannot run that needs a symbol or a slot that is lacking, or such an op."""
    program, why_not = operation.program, dict[int, str]()
    known = {*symbols, LOOP_INDEX, *map(grid_name, range(len(program.grid)))}
    unknown = {(MemorySpace.GM, slot): why for slot, why in lacking.items()}

    def home(tensor: LogicalTensor) -> tuple[MemorySpace, int]:
        raw = tensor.raw
        is_global = raw.memory is MemorySpace.GM
        return raw.memory, operation.operands[raw.address].slot if is_global else raw.magic

    for place, op in enumerate(program.ops):
        windows = (x.raw.address for x in op.tensors if x.raw.memory is MemorySpace.GM)
        starts = tuple(operation.operands[each].offset for each in windows)
        sizes = tuple((x.offset, x.valid, x.raw.shape, x.raw.strides) for x in op.tensors)
        whys = [unknown[home(each)] for each in op.tensors if home(each) in unknown]
        whys += map(_needs, sorted(symbols_in((op.scalar, starts, sizes)) - known))
        if whys and op.result:
            why_not[place] = unknown[home(op.result)] = whys[0]
    return why_not


class TaskTiles(NamedTuple):
    """What one task computed."""

    by_op: dict[int, Results]
    why_not: dict[int, str]
    """For each op that could not run."""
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

    def _memory(self, values: NodeValues, kernel: FusedKernel, node: Node) -> Array | str:
        """Return a slot's contents, or why they are unknown. What the kernel writes is a copy."""
        own = [member.node for member in kernel.members]
        if node.type.is_log:
            return IS_A_LOG
        if node in own:
            if missing := symbols_in(node.type.shape) - values.symbols.keys():
                return _needs(min(missing))
            size = resolve(node.type.size, values.symbols) * node.type.dtype.itemsize
            return np.full(size, POISON, np.uint8) if size <= MOST_BYTES else NO_ROOM
        if (array := values.arrays.get(node.id)) is None:
            return NO_ROOM if values.why_not.get(node.id) == NO_ROOM else _needs(f"%{node.id}")
        is_written = any(x.op.kind is OpKind.WRITE and x.inputs[0].root is node for x in own)
        return copy_with_strides(array) if is_written else array

    def run(self, values: NodeValues, number: int, index: int) -> TaskTiles:
        """Run the task at an index of a kernel's grid, without the ops that lack an operand."""
        kernel, operation, symbols = self._kernels[number], self.operations[number], values.symbols
        for member in kernel.members:
            if (why := values.why_not.get(member.node.id)) in NOT_RUN:
                raise QueryError(why)
        versions, slots = self._versions(kernel), {each.slot for each in operation.operands}
        if not versions.keys() >= slots:
            raise QueryError(_OTHER_RELEASE)
        contents = {slot: self._memory(values, kernel, versions[slot]) for slot in slots}
        lacking = {slot: each for slot, each in contents.items() if isinstance(each, str)}
        blocks = {
            slot: MemoryBlock(str(self._fused.buffers[slot]), each, each.nbytes)
            for slot, each in contents.items()
            if not isinstance(each, str)
        }
        why_not, whole = _unknown_ops(operation, lacking, symbols), operation.program
        places = [place for place in range(len(whole.ops)) if place not in why_not]
        program = TileProgram(whole.core, whole.grid, tuple(whole.ops[each] for each in places))
        probe = Probe(self._target, MOST_BYTES)
        try:
            if index >= resolve(product(program.grid), symbols):
                raise QueryError("the kernel had fewer tasks then")
            with np.errstate(all="ignore"):
                probe.run(replace(operation, program=program), index, blocks, symbols)
        except KeyError as missing:
            raise QueryError(_needs(missing.args[0])) from None
        except (*INVALID_INPUT, Overflow, SimulationError, ValueError) as error:
            raise QueryError(f"the task fails on this visit's operands: {error}") from None
        if probe.room < 0:
            raise QueryError(NO_ROOM)
        by_op = {places[op]: results for (_, op), results in probe.tiles.get(0, {}).items()}
        is_first_trip = kernel.members[0].node.id in values.in_first_trip
        return TaskTiles(by_op, why_not, symbols, is_first_trip)
