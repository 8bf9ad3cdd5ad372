"""A tiled function, and its use of memory, as text and as JSON."""

from typing import Any

import numpy as np

from pijit.fusion.dump import Lines
from pijit.fusion.kernels import FusedGraph
from pijit.ir import ops
from pijit.ir.serialize import value_to_json
from pijit.ir.types import DTYPE_NAMES
from pijit.targets import Target
from pijit.tiling import program as opcodes
from pijit.tiling.builder import BuiltProgram, capacity
from pijit.tiling.program import LogicalTensor, Memory, TiledFunction, TileOp
from pijit.tiling.tiler import Tiling


def _type(tensor: LogicalTensor) -> str:
    """The tile's shape, and after a slash its valid shape where an edge is ragged."""
    dtype = DTYPE_NAMES[tensor.raw.dtype]
    shapes = (tensor.shape, tensor.valid) if tensor.valid != tensor.shape else (tensor.shape,)
    return f"<{' / '.join('x'.join([*map(str, shape), dtype]) for shape in shapes)}>"


def _name(tensor: LogicalTensor, built: BuiltProgram, function: TiledFunction) -> str:
    if tensor.raw.memory is not Memory.GM:
        return f"%{tensor.magic}"
    operand = built.operands[tensor.raw.address]
    start = f"+{operand.offset}".replace("+-", "-") if operand.offset else ""
    return f"{function.buffers[operand.buffer]}{start}({', '.join(map(str, tensor.offset))})"


def _op_text(op: TileOp, built: BuiltProgram, function: TiledFunction) -> str:
    if op.result is None:
        return f"for {opcodes.LOOP_INDEX} in {op.scalar} {{" if op.opcode == opcodes.LOOP else "}"
    details = [_name(operand, built, function) for operand in op.operands]
    if op.opcode == opcodes.FILL:
        details.append(str(np.frombuffer(op.value, op.result.raw.dtype)[0]))
    if op.opcode == opcodes.IOTA:
        details.append(f"from={op.scalar}")
    if op.opcode == opcodes.IOTA or (op.opcode in ops.OPS and ops.OPS[op.opcode].combine):
        details.append(f"axis={op.axis}")
    raw = op.result.raw
    place = raw.memory.value + ("" if raw.memory is Memory.GM else f"+{raw.address}")
    result = _name(op.result, built, function)
    return f"{result} = TILE_{op.opcode.upper()} {', '.join(details)} : {_type(op.result)} {place}"


def tiled_lines(tiling: Tiling) -> Lines:
    function = tiling.function
    waits: dict[int, dict[str, None]] = {}
    for edge in function.edges:
        waits.setdefault(edge.consumer, {})[f"kernel {edge.producer} ({edge.hazard.value})"] = None
    for kernel, built in enumerate(tiling.programs):
        program = built.program
        grid = ", ".join(
            f"{opcodes.grid_name(a)} in {n}" for a, n in enumerate(program.grid) if n != 1
        )
        origins = tuple(dict.fromkeys(built.origins))
        yield (
            f"kernel {kernel} on {program.core.value} for {grid or 'one task'} {{",
            origins,
            kernel,
        )
        if kernel in waits:
            yield f"  # after {', '.join(waits[kernel])}", (), kernel
        depth = 1
        for op, origin in zip(program.ops, built.origins, strict=True):
            depth -= op.opcode == opcodes.END_LOOP
            yield "  " * depth + _op_text(op, built, function), (origin,), kernel
            depth += op.opcode == opcodes.LOOP
        yield "}", (), kernel


def _tensor_to_json(tensor: LogicalTensor, built: BuiltProgram) -> dict[str, Any]:
    raw, placement = tensor.raw, built.placements.get(tensor.magic)
    result = {
        "magic": tensor.magic,
        "rawtensor": {
            "rawmagic": raw.magic,
            "dtype": DTYPE_NAMES[raw.dtype],
            "rawshape": value_to_json(raw.shape),
            "strides": value_to_json(raw.strides),
        },
        "shape": tensor.shape,
        "dynoffset": value_to_json(tensor.offset),
        "dynvalidshape": value_to_json(tensor.valid),
        "memory": raw.memory.value,
    }
    if placement is None:
        operand = built.operands[raw.address]
        return result | {"buffer": operand.buffer, "byte_offset": value_to_json(operand.offset)}
    return result | {"mem_range": placement[1:3], "life_range": placement[3:]}


def _program_to_json(kernel: int, built: BuiltProgram) -> dict[str, Any]:
    program = built.program
    tensors = {t.magic: t for op in program.ops for t in (*op.operands, op.result) if t}
    return {
        "kernel": kernel,
        "core": program.core.value,
        "grid": value_to_json(program.grid),
        "tensors": [_tensor_to_json(tensor, built) for tensor in tensors.values()],
        "ops": [
            {
                "opcode": op.opcode,
                "result": op.result.magic if op.result else None,
                "operands": [operand.magic for operand in op.operands],
                "axis": op.axis,
                "scalar": value_to_json(op.scalar),
                "value": op.value.hex(),
                "node": origin.id,
            }
            for op, origin in zip(program.ops, built.origins, strict=True)
        ],
    }


def tiled_to_json(tiling: Tiling) -> dict[str, Any]:
    function = tiling.function
    return {
        "name": function.name,
        "buffers": [{"name": str(buffer), "size": buffer.size} for buffer in function.buffers],
        "outputs": function.outputs,
        "operations": [_program_to_json(*pair) for pair in enumerate(tiling.programs)],
        "edges": [
            {"producer": edge.producer, "consumer": edge.consumer, "hazard": edge.hazard.value}
            for edge in function.edges
        ],
    }


def _peaks(built: BuiltProgram) -> dict[Memory, int]:
    peaks: dict[Memory, int] = {}
    for placement in built.placements.values():
        peaks[placement.memory] = max(peaks.get(placement.memory, 0), placement.end)
    return peaks


def memory_lines(fused: FusedGraph, tiling: Tiling, target: Target) -> Lines:
    yield "# Global memory: each buffer, and the values that it holds in turn", (), None
    for index, buffer in enumerate(fused.buffers):
        yield f"{buffer}: {buffer.size} bytes", (), None
        for storage, _, first, last in (each for each in fused.tenancies if each.buffer == index):
            during = f"kernel {first}" if first == last else f"kernels {first} to {last}"
            yield (
                f"  %{storage.id} {storage.op.name} : {storage.type}  in {during}",
                (storage,),
                first,
            )
    yield "", (), None
    yield "# On-core memory: each tile's bytes, and the ops between which it is live", (), None
    for kernel, built in enumerate(tiling.programs):
        usage = (f"{m.value} {peak} of {capacity(target, m)}" for m, peak in _peaks(built).items())
        yield (
            f"kernel {kernel}: {', '.join(usage)} bytes",
            tuple(dict.fromkeys(built.origins)),
            kernel,
        )
        for magic, (memory, start, end, first, last) in built.placements.items():
            text = (
                f"  {f'%{magic}':<5}{memory.value:<4}{start:>7} to {end:<7} ops {first} to {last}"
            )
            yield text, (built.origins[first],), kernel


def memory_to_json(fused: FusedGraph, tiling: Tiling) -> dict[str, Any]:
    return {
        "buffers": [{"name": str(buffer), "size": buffer.size} for buffer in fused.buffers],
        "values": [
            {"node": storage.id, "buffer": buffer, "first_kernel": first, "last_kernel": last}
            for storage, buffer, first, last in fused.tenancies
        ],
        "peaks": [
            {m.value: peak for m, peak in _peaks(built).items()} for built in tiling.programs
        ],
    }
