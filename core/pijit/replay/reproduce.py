"""Runs a snapshot of one stage through the rest of the pipeline, with no source."""

import base64
import math
import struct
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pijit.backends.pipeline import lower
from pijit.backends.protocol import Executable, Stopwatch
from pijit.encoding.decoder import decode
from pijit.encoding.encoder import encode
from pijit.errors import IRError
from pijit.ir import draws, generators, ops, signature
from pijit.ir.arrays import strided_array
from pijit.ir.graph import Graph, OpKind
from pijit.ir.serialize import graph_from_json
from pijit.ir.symbolic import name_of, static_all, symbols_in
from pijit.ir.types import Array, TensorType
from pijit.ir.verifier import verify
from pijit.passes.driver import Pass, run_passes
from pijit.passes.simplify import PASSES
from pijit.program import control
from pijit.program.buffers import Role
from pijit.replay.allowed import allow
from pijit.replay.rehearsal import rehearse, run_checked
from pijit.simulator.machine import SimulatedFunction
from pijit.targets import Target, load_target
from pijit.tiling.serialize import tiled_from_json
from pijit.utils import llvm

MADE_UP_SIZE = 8
MAX_MADE_UP_BYTES = 4 << 30
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, struct.error)
_LEGALIZED = ("fused", "cpu_fused")
_TILED = ("tiled", "encoded", "cpu_tiled")


class RunnableStage(NamedTuple):
    """A loaded snapshot: how to run it, on which backend, and its inputs by name."""

    run: Executable
    backend: str
    inputs: dict[str, TensorType]
    seeded: dict[str, Array]
    """For each input that is a random generator's state, one that a seed gives."""


def _seeded_states(call: str) -> list[Array]:
    """Return a state for each operand that a call advances. Made-up words might never mix."""
    if not draws.is_draw(call):
        return []
    draw = draws.parse_call(call)
    return [x.copy() for x in generators.new_generator(draw.bit_generator, draw.is_legacy)[1]]


def graph_of(stage: str, data: Any) -> Graph | None:
    """Load and verify a stage's graph, and allow its host ops. Return None if it is no graph."""
    data = data.get("graph", data) if stage in _LEGALIZED and isinstance(data, dict) else data
    if not (isinstance(data, dict) and "nodes" in data):
        return None
    graph = graph_from_json(data)
    verify(graph)
    allow(node.attrs["call"] for node in graph.walk() if node.op.kind is OpKind.HOST)
    return graph


def remaining_passes(stage: str) -> Sequence[Pass]:
    names = ["captured", *(each.name for each in PASSES)]
    return PASSES[names.index(stage) :] if stage in names else ()


def _native(graph: Graph, encoded: bytes) -> Executable:
    from pijit.native.executor import NativeFunction  # Only this backend needs LLVM.

    def run(*inputs: Array) -> list[Array]:
        rehearse(graph, inputs)
        return NativeFunction(encoded)(*inputs)

    return run


def _from_graph(graph: Graph, stage: str, backend: str, npu: Target) -> RunnableStage:
    """Run the passes that follow the stage, and compile the graph for a backend."""
    passes = run_passes(graph, remaining_passes(stage))
    graph = passes[-1].graph if passes else graph
    run: Executable = partial(run_checked, graph)
    if backend != "numpy":
        target = npu if backend == "sim" else load_target("cpu")
        encoded = lower(graph, target, Stopwatch()).encoded
        run = SimulatedFunction(encoded, npu) if backend == "sim" else _native(graph, encoded)
    names = [str(node.attrs["name"]) for node in graph.inputs]
    names = names if len(set(names)) == len(names) else [f"input{n}" for n in range(len(names))]
    name_of_input, storages = dict(zip(graph.inputs, names, strict=True)), graph.storages()
    seeded = {
        name_of_input.get(storages[operand], ""): state
        for node in graph.walk()
        if node.op is ops.DRAW
        for operand, state in zip(node.inputs, _seeded_states(node.attrs["call"]), strict=False)
    }
    return RunnableStage(run, backend, {name_of_input[x]: x.type for x in graph.inputs}, seeded)


def _from_tiles(stage: str, data: Any, backend: str | None, npu: Target) -> RunnableStage:
    """Load tile programs for the simulator only, since machine code does not check accesses."""
    if stage == "cpu_tiled" or backend not in (None, "sim"):
        raise IRError(
            f"the {stage} stage runs only as NPU tiles on sim; for another backend, dump optimized"
        )
    try:
        is_encoded = stage == "encoded"
        encoded = base64.b64decode(data["base64"]) if is_encoded else encode(tiled_from_json(data))
    except IRError:
        raise
    except _MALFORMED as error:
        # The encoder's schema is what finds a field of the wrong kind.
        raise IRError(f"the snapshot holds no valid {stage} module: {error!s:.80}") from None
    module = decode(encoded)
    calls = [each for each in control.walk(module.steps) if isinstance(each, control.HostCall)]
    allow(each.call for each in calls)
    seeded = {
        str(module.buffers[argument.operand.slot]): state
        for each in calls
        for argument, state in zip(each.arguments, _seeded_states(each.call), strict=False)
    }
    inputs = {str(x): x.type for x in module.buffers if x.role is Role.INPUT and x.type}
    return RunnableStage(SimulatedFunction(encoded, npu), "sim", inputs, seeded)


def load(stage: str, data: Any, backend: str | None, npu: Target) -> RunnableStage:
    """Make a snapshot's stage runnable on a backend, or raise ``IRError`` to say why not."""
    if graph := graph_of(stage, data):
        lack = llvm.why_unavailable()
        if lack and backend == "native":
            raise IRError(f"{lack}; the backends sim and numpy need none")
        usual = "sim" if stage == "tiled" or lack else "native"
        return _from_graph(graph, stage, backend or usual, npu)
    if stage not in _TILED:
        raise IRError(
            f"the stage {stage} cannot run: dump captured, a "
            "pass, optimized, fused, tiled or encoded"
        )
    return _from_tiles(stage, data, backend, npu)


def _pitch(name: str, types: Sequence[TensorType], arrays: Sequence[Array]) -> int:
    """Return a value for a symbolic stride that steps over the faster axes, and leaves a gap."""
    spans = (
        math.prod(
            size
            for size, stride in zip(array.shape, type.strides, strict=True)
            if stride != 0 and name not in symbols_in(stride)
        )
        for type, array in zip(types, arrays, strict=True)
        if name in symbols_in(type.strides)
    )
    return max(spans) + 1


def fitted(inputs: Mapping[str, TensorType], given: Mapping[str, Array]) -> list[Array]:
    """Check the given arrays and lay them out as inputs: by name, or ``np.savez``'s in order."""
    by_place = [f"arr_{place}" for place in range(len(inputs))]
    keys = by_place if set(given) == set(by_place) else list(inputs)
    if missing := [key for key in keys if key not in given]:
        raise IRError(
            f"the inputs lack {missing[0]!r}: the graph takes {', '.join(inputs)}, or arr_0 onwards"
        )
    arrays = [given[key] for key in keys]
    for (name, type), array in zip(inputs.items(), arrays, strict=True):
        if (array.dtype, array.ndim) != (type.dtype, type.rank):
            raise IRError(
                f"{name} must be {type}, but it is {array.dtype} with shape {array.shape}"
            )
    origins = signature.input_symbols(list(inputs.values()))
    symbols = signature.bind(origins, [np.ascontiguousarray(x).reshape(x.shape) for x in arrays])
    pitches = (name for name, origin in origins.items() if origin.is_stride)
    symbols |= {name: _pitch(name, list(inputs.values()), arrays) for name in pitches}
    for (name, type), array in zip(inputs.items(), arrays, strict=True):
        is_symbolic = [name_of(dim) is not None for dim in type.shape]
        if array.shape != type.at(symbols).shape:
            raise IRError(f"{name} must be {type}, but its shape is {array.shape}")
        if any(size < 2 for size, varies in zip(array.shape, is_symbolic, strict=True) if varies):
            raise IRError(f"{name} must be {type}, whose symbolic sizes are at least 2")
    return [
        strided_array(type.at(symbols), array)
        for array, type in zip(arrays, inputs.values(), strict=True)
    ]


def made_up(inputs: Mapping[str, TensorType], sizes: Mapping[str, int]) -> dict[str, Array]:
    """Make up seeded inputs: from 0.5 to 1.5 if inexact, and otherwise 0 and 1."""
    rng, arrays, room = np.random.default_rng(0), {}, MAX_MADE_UP_BYTES
    for name, type in inputs.items():
        symbols = {
            each: sizes.get(each, MADE_UP_SIZE) for each in symbols_in((type.shape, type.strides))
        }
        shape = static_all(type.at(symbols).shape)
        if (room := room - math.prod(shape) * type.dtype.itemsize) < 0:
            raise IRError(f"inputs are made up only up to {MAX_MADE_UP_BYTES:,} bytes: give yours")
        arrays[name] = np.asarray(rng.random(shape) + 0.5).astype(type.dtype)
        if type.dtype.kind == "b":
            arrays[name] = np.asarray(rng.random(arrays[name].shape) < 0.5)
    return arrays
