"""Converts a tiled module to JSON and back. Tensors use the keys of tile frameworks' dumps."""

from typing import Any

from pijit.errors import IRError
from pijit.fusion.dump import steps_to_json
from pijit.ir.parser import parse_type
from pijit.ir.serialize import value_from_json, value_to_json
from pijit.ir.types import DTYPE_NAMES, DTYPES
from pijit.program import control
from pijit.program.buffers import Buffer, Role
from pijit.program.cores import CoreKind
from pijit.program.functions import make_function
from pijit.program.module import Module
from pijit.program.operations import Edge, Hazard, Operation
from pijit.program.tensors import (
    TILE_PREFIX,
    LogicalTensor,
    MemorySpace,
    RawTensor,
    TileFormat,
    padded,
)
from pijit.program.tiles import TileOp, TileProgram
from pijit.tiling.builder import BuiltProgram
from pijit.tiling.tiler import Tiling

_Json = dict[str, Any]
_RECORDS = {
    kind.__name__: kind for kind in (*control.Step.__args__, control.Operand, control.Argument)
}


def _tensor_to_json(tensor: LogicalTensor, built: BuiltProgram) -> _Json:
    raw = tensor.raw
    result = {
        "magic": tensor.magic,
        "rawtensor": {
            "rawmagic": raw.magic,
            "dtype": DTYPE_NAMES[raw.dtype],
            "rawshape": value_to_json(raw.shape),
            "strides": value_to_json(raw.strides),
            "format": raw.format.value,
        },
        "offset": [start if isinstance(start, int) else 0 for start in tensor.offset],
        "shape": list(padded(tensor.shape, raw.dtype, raw.format)),
        "validshape": list(tensor.shape),
        "dynoffset": value_to_json(tensor.offset),
        "dynvalidshape": value_to_json(tensor.valid),
        "memory": raw.memory.value,
        "mem_type": {"asis": raw.memory.value, "tobe": tensor.to_be.value},
    }
    if placement := built.placements.get(raw.magic):
        return result | {"mem_range": list(placement[1:3]), "life_range": list(placement[3:])}
    operand = built.operands[raw.address]
    place = {"buffer": operand.slot, "byte_offset": value_to_json(operand.offset)}
    return result | place | {"mem_id": raw.address, "alias_group": operand.group}


def _operation_to_json(operation: Operation, built: BuiltProgram) -> _Json:
    program = operation.program
    tensors = {tensor.magic: tensor for op in program.ops for tensor in op.tensors}
    return {
        "kernel": operation.kernel,
        "core": program.core.value,
        "grid": value_to_json(program.grid),
        "note": built.note,
        "prefix": TILE_PREFIX,
        "tensors": [_tensor_to_json(tensor, built) for tensor in tensors.values()],
        "ops": [
            {
                "opcode": op.opcode,
                "result": op.result.magic if op.result else None,
                "operands": [operand.magic for operand in op.operands],
                "tobe": [operand.to_be.value for operand in op.operands],
                "axis": op.axis,
                "scalar": value_to_json(op.scalar),
                "value": op.value.hex(),
                "combine": op.combine,
                "node": origin.id,
            }
            for op, origin in zip(program.ops, built.origins, strict=True)
        ],
    }


def tiled_to_json(tiling: Tiling) -> _Json:
    module = tiling.module
    return {
        "name": module.name,
        "buffers": [
            {
                "name": str(buffer),
                "role": buffer.role.value,
                "index": buffer.index,
                "size": value_to_json(buffer.size),
                "type": buffer.type and str(buffer.type),
                "data": buffer.data.hex(),
                "late": buffer.late,
            }
            for buffer in module.buffers
        ],
        "outputs": list(module.outputs),
        "operations": [_operation_to_json(o, tiling.programs[o.kernel]) for o in module.operations],
        "edges": [
            {
                "producer": operation.kernel,
                "producer_operand": edge.producer_operand,
                "consumer": function.operations[edge.consumer].kernel,
                "consumer_operand": edge.consumer_operand,
                "hazard": edge.hazard.value,
                "on_copy_out": edge.on_copy_out,
            }
            for function in module.functions
            for operation in function.operations
            for edge in operation.successors
        ],
        "functions": [
            [each.kernel for each in function.operations] for function in module.functions
        ],
        "undefined": list(module.undefined),
        "control": steps_to_json(module.steps),
    }


def _steps_from_json(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(_steps_from_json, data))
    if not isinstance(data, dict) or "kind" not in data:
        return value_from_json(data)
    if data["kind"] == "Type":
        return parse_type(data["text"])
    fields = {name: _steps_from_json(value) for name, value in data.items() if name != "kind"}
    return _RECORDS[data["kind"]](**fields)


def _tensor_from_json(data: _Json) -> LogicalTensor:
    raw, memory = data["rawtensor"], MemorySpace(data["mem_type"]["asis"])
    shape, strides = value_from_json(raw["rawshape"]), value_from_json(raw["strides"])
    address = data["mem_id"] if memory is MemorySpace.GM else data["mem_range"][0]
    dtype, format = DTYPES[raw["dtype"]], TileFormat(raw["format"])
    return LogicalTensor(
        data["magic"],
        RawTensor(raw["rawmagic"], dtype, shape, strides, memory, address, format),
        *(value_from_json(data[key]) for key in ("dynoffset", "validshape", "dynvalidshape")),
        memory,  # type: ignore[call-arg]
    )


def _operation_from_json(data: _Json) -> Operation:
    tensors = {each["magic"]: _tensor_from_json(each) for each in data["tensors"]}
    ops = tuple(
        TileOp(
            op["opcode"],
            None if op["result"] is None else tensors[op["result"]],
            tuple(
                tensors[magic].wanted_in(MemorySpace(memory))
                for magic, memory in zip(op["operands"], op["tobe"], strict=True)
            ),
            op["axis"],
            value_from_json(op["scalar"]),
            bytes.fromhex(op["value"]),
            op["combine"],
        )
        for op in data["ops"]
    )
    in_memory = sorted((t for t in data["tensors"] if "mem_id" in t), key=lambda t: t["mem_id"])
    operands = tuple(
        control.Operand(each["buffer"], value_from_json(each["byte_offset"]), each["alias_group"])
        for each in in_memory
    )
    program = TileProgram(CoreKind(data["core"]), value_from_json(data["grid"]), ops)
    return Operation(data["kernel"], program, operands)


def _module_from_json(data: _Json) -> Module:
    buffers = tuple(
        Buffer(
            Role(each["role"]),
            each["index"],
            value_from_json(each["size"]),
            each["type"] and parse_type(each["type"]),
            bytes.fromhex(each["data"]),
            each["late"],
        )
        for each in data["buffers"]
    )
    operations = {each["kernel"]: _operation_from_json(each) for each in data["operations"]}
    places = {kernel: i for kernels in data["functions"] for i, kernel in enumerate(kernels)}
    successors: dict[int, list[Edge]] = {kernel: [] for kernel in operations}
    for edge in data["edges"]:
        ends = (edge["producer_operand"], places[edge["consumer"]], edge["consumer_operand"])
        successors[edge["producer"]].append(
            Edge(*ends, Hazard(edge["hazard"]), edge["on_copy_out"])
        )
    functions = tuple(
        make_function([operations[k] for k in kernels], [successors[k] for k in kernels], buffers)
        for kernels in data["functions"]
    )
    steps = _steps_from_json(data["control"])
    return Module(
        data["name"], buffers, tuple(data["outputs"]), functions, steps, tuple(data["undefined"])
    )


def tiled_from_json(data: _Json) -> Module:
    """Return the module that ``tiled_to_json`` wrote, or raise ``IRError``."""
    try:
        return _module_from_json(data)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise IRError(f"not a tiled module: missing or malformed {error}") from None
