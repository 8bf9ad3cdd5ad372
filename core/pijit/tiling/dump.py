"""Prints a tiled module, and its use of memory, for dumps and the inspector."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pijit.fusion.dump import Lines, control_lines, place
from pijit.fusion.kernels import FusedGraph
from pijit.ir.serialize import value_to_json
from pijit.ir.symbolic import static
from pijit.program import tiles
from pijit.program.buffers import Role
from pijit.program.cores import CoreKind, capacity
from pijit.program.functions import DeviceFunction
from pijit.program.module import Module
from pijit.program.operations import Operation
from pijit.program.tensors import TILE_PREFIX, LogicalTensor, MemorySpace
from pijit.program.tiles import TileOp
from pijit.targets import Target
from pijit.tiling.builder import BuiltProgram
from pijit.tiling.tiler import Tiling


def _op_text(op: TileOp, operation: Operation, module: Module) -> str:
    """Return an op's line. A tensor is spelled in full in global memory, or if a copy moves it."""

    def name(tensor: LogicalTensor, in_full: bool) -> str:
        if tensor.raw.memory is not MemorySpace.GM:
            return tensor.ssa(operation.kernel) if in_full else tensor.name
        operand = operation.operands[tensor.raw.address]
        return f"{place(operand, module.buffers)} {tensor.ssa(operation.kernel)}"

    if op.result is None:
        return f"for {tiles.LOOP_INDEX} in {op.scalar} {{" if op.opcode == tiles.LOOP else "}"
    details = [name(operand, operand.has_conflict) for operand in op.operands]
    if op.opcode == tiles.FILL:
        details.append(str(np.frombuffer(op.value, op.result.raw.dtype)[0]))
    if op.opcode == tiles.IOTA:
        details.append(f"from={op.scalar}")
    if op.is_reduction or op.opcode == "scan" or (op.opcode == tiles.IOTA and op.result.axes):
        details.append(f"axis={op.axis}")
    if op.combine:
        details.append(f"combine={op.combine}")
    work = f"TILE_{op.opcode.upper()} {', '.join(details)}"
    raw = op.result.raw
    address = "" if raw.memory is MemorySpace.GM else f" {raw.memory.value}+{raw.address}"
    return f"{name(op.result, False)} = {work} : {op.result.type}{address}"


def _summary(number: int, function: DeviceFunction, module: Module) -> Iterator[str]:
    """Yield the comment lines that head a function: its ends, its slots and its needs."""
    operations = function.operations
    consumers = {edge.consumer for each in operations for edge in each.successors}
    first = [each for index, each in enumerate(operations) if index not in consumers]
    counts = []
    for core in CoreKind:
        if tasks := sum(each.program.tasks for each in first if each.program.core is core):
            counts.append(f"{tasks} {core.value}")
    starts = ", ".join(str(each.kernel) for each in first)
    ends = ", ".join(str(each.kernel) for each in operations if not each.successors)
    yield (
        f"# function {number}: starts at kernel {starts} with "
        f"{' and '.join(counts) or 'no'} tasks, ends at kernel {ends}"
    )
    buffers = (module.buffers[slot] for slot in function.slots)
    workspace_bytes = sum(static(each.size) for each in buffers if each.role is Role.WORKSPACE)
    given = dict.fromkeys(str(module.buffers[cast.slot]) for cast in function.incasts)
    made = dict.fromkeys(f"{module.buffers[c.slot]} ({c.cover.value})" for c in function.outcasts)
    yield f"#   incasts {', '.join(given) or 'none'}; outcasts {', '.join(made) or 'none'}"
    yield (
        f"#   can use {function.most_cube_cores} cube and {function.most_vector_cores} vector "
        f"cores; {workspace_bytes} bytes of fixed workspace"
    )


def _waits(function: DeviceFunction) -> dict[int, dict[str, None]]:
    """Return, for each operation that has predecessors, what it waits for in words."""
    waits: dict[int, dict[str, None]] = {}
    for operation in function.operations:
        for edge in operation.successors:
            how = edge.hazard.value
            if edge.on_copy_out:
                how += ", resolved on copy-out"
            waits.setdefault(edge.consumer, {})[f"kernel {operation.kernel} ({how})"] = None
    return waits


def tiled_lines(fused: FusedGraph, tiling: Tiling) -> Lines:
    """Yield the control program, with each function's tile programs in place."""
    module = tiling.module

    def function_lines(number: int) -> Lines:
        function = module.functions[number]
        yield from ((text, (), None) for text in _summary(number, function, module))
        waits = _waits(function)
        for index, operation in enumerate(function.operations):
            kernel, program = operation.kernel, operation.program
            origins = tiling.programs[kernel].origins
            axes = (f"{tiles.grid_name(a)} in {n}" for a, n in enumerate(program.grid) if n != 1)
            heading = f"kernel {kernel} on {program.core.value} for {', '.join(axes) or 'one task'}"
            yield heading + " {", tuple(dict.fromkeys(origins)), kernel
            if note := tiling.programs[kernel].note:
                yield f"  # {note}", (), kernel
            if index in waits:
                yield f"  # after {', '.join(waits[index])}", (), kernel
            depth = 1
            for op, origin in zip(program.ops, origins, strict=True):
                if op.opcode == tiles.END_LOOP:
                    depth -= 1
                yield "  " * depth + _op_text(op, operation, module), (origin,), kernel
                if op.opcode == tiles.LOOP:
                    depth += 1
            yield "}", (), kernel

    return control_lines(fused, module.steps, function_lines)


def _peaks(built: BuiltProgram) -> dict[MemorySpace, int]:
    """Return the most bytes that a program uses in each of a core's memories."""
    peaks: dict[MemorySpace, int] = {}
    for placement in built.placements.values():
        peaks[placement.memory] = max(peaks.get(placement.memory, 0), placement.end)
    return peaks


def memory_lines(fused: FusedGraph, tiling: Tiling, target: Target) -> Lines:
    """Yield the listing of global memory by slot, and of on-core memory by kernel."""
    yield "# Global memory: each slot, and the values that it holds in turn", (), None
    for index, buffer in enumerate(fused.buffers):
        size = "given its memory at run time" if buffer.late else f"{buffer.size} bytes"
        yield f"{buffer}: {size}", (), None
        for storage, _, first, last in (each for each in fused.tenancies if each.slot == index):
            during = f"kernel {first}" if first == last else f"kernels {first} to {last}"
            during = during if first <= last else "the control program"
            text = f"  %{storage.id} {storage.op.name} : {storage.type}  in {during}"
            yield text, (storage,), first if first <= last else None
    yield "", (), None
    yield "# On-core memory: each tile's bytes, and the ops between which it is live", (), None
    for kernel, built in enumerate(tiling.programs):
        usage = [
            f"{m.value} {peak} of {capacity(target, m)} bytes" for m, peak in _peaks(built).items()
        ]
        text = f"kernel {kernel}: {', '.join(usage) or 'works in global memory'}"
        yield text, tuple(dict.fromkeys(built.origins)), kernel
        for magic, (memory, start, end, first, last) in built.placements.items():
            name = f"{TILE_PREFIX}{magic}"
            text = f"  {name:<6}{memory.value:<4}{start:>7} to {end:<7} ops {first} to {last}"
            yield text, (built.origins[first],), kernel


def memory_to_json(fused: FusedGraph, tiling: Tiling) -> dict[str, Any]:
    return {
        "buffers": [{"name": str(b), "size": value_to_json(b.size)} for b in fused.buffers],
        "values": [
            {"node": storage.id, "buffer": slot, "first_kernel": first, "last_kernel": last}
            for storage, slot, first, last in fused.tenancies
        ],
        "peaks": [
            {m.value: peak for m, peak in _peaks(built).items()} for built in tiling.programs
        ],
    }
