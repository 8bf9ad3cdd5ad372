"""Compiles a graph that was built by hand, and calls it."""

from __future__ import annotations

import marshal
import os
import pickle
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from pijit.backends.transaction import NO_NODE, Abandoned
from pijit.dispatch import observer
from pijit.dispatch import options as global_options
from pijit.dispatch.copies import MAX_SHARED
from pijit.dispatch.floats.spoiling import WaryRuns
from pijit.dispatch.options import Options
from pijit.emitter import Emitter, Tensor, Unsupported
from pijit.emitter.builder import EmitSite
from pijit.emitter.calls.arguments import leaves, map_leaves
from pijit.errors import CheckFailed
from pijit.ir import ops
from pijit.ir.graph import Graph, Node
from pijit.ir.printer import format_graph
from pijit.ir.serialize import graph_from_json, graph_to_json
from pijit.ir.symbolic import Sym, name_of
from pijit.ir.types import PYTHON_DTYPES, Array, TensorType
from pijit.utils import locks


def _own_result(emitter: Emitter, output: Any, taken: Sequence[Tensor]) -> Tensor:
    """Return an output as a storage of its own, copying it if need be, as a graph requires."""
    if type(output) in (*PYTHON_DTYPES, Sym):
        return emitter.emit(ops.COPY, emitter.tensor(output), python=True)
    x = output if isinstance(output, Tensor) else emitter.tensor(output)
    is_new = x.view is None and emitter.read(x) and x.storage.first.op not in (ops.INPUT, ops.CONST)
    if is_new and all(x.storage is not other.storage for other in taken):
        return x
    return emitter.emit(ops.COPY, x, scalar=x.type.scalar, python=x.type.python)


class HandmadeFunction:
    """A compiled hand-built graph. It takes an array for each input, in order or by name."""

    def __init__(self, emitter: Emitter, outputs: Any, options: Options) -> None:
        if emitter.region is not emitter.top:
            raise Unsupported("a graph cannot be compiled from inside a branch or a loop")
        results: list[Tensor] = []
        for output in leaves(outputs):
            if output is not None:
                results.append(_own_result(emitter, output, results))
        graph = emitter.finish([result.storage for result in results])
        self.name, self.root, self.options = emitter.name, emitter.code, options
        self.steps = list(emitter.steps)
        self._kinds = [(result.type.python, result.type.scalar) for result in results]
        self._nest = map_leaves(lambda output: output is not None, outputs)
        self._compile(graph)

    def _compile(self, graph: Graph) -> None:
        with locks.COMPILER:
            self.graph = self.options.make_backend().compile(graph)
        self._run_warily = WaryRuns(self.graph.captured).around(self.graph.transaction, True)
        returned = {graph.storages()[output] for output in graph.outputs}
        self._written = [n for n, node in enumerate(graph.inputs) if node in returned]

    def __reduce__(self) -> Any:
        """Pickle the graph, which is compiled again where it arrives."""
        code = marshal.dumps((self.root, [tuple(step) for step in self.steps]))
        plain = {name: vars(self)[name] for name in ("name", "options", "_kinds", "_nest")}
        return _unpickled, (pickle.dumps((plain, code, graph_to_json(self.graph.captured))),)

    def __str__(self) -> str:
        return format_graph(self.graph.optimized)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._arguments(args, kwargs)
        inputs = self._laid_out(given)
        run = self.graph.transaction
        if watching := observer.for_new_call():
            watching.handmade_called(self, self.graph, self.steps, inputs)
            run = self._run_warily
        try:
            outputs = run(*inputs)
        except Abandoned as stop:
            raise self._explained(stop.failure) from stop.failure.__cause__
        for index in self._written:
            if inputs[index] is not given[index]:
                given[index][...] = inputs[index]
        values = (_as_object(out, *kind) for kind, out in zip(self._kinds, outputs, strict=False))
        return map_leaves(lambda is_value: next(values) if is_value else None, self._nest)

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Array]:
        nodes = self.graph.captured.inputs
        names = [node.attrs["name"] for node in nodes]
        if len(args) > len(names) or kwargs.keys() != set(names[len(args) :]):
            found = ", ".join([f"{len(args)} by position", *kwargs])
            raise TypeError(f"{self.name} takes ({', '.join(names)}), but got {found}")
        values = [*args, *(kwargs[name] for name in names[len(args) :])]
        sizes: dict[str, int] = {}
        arrays = [self._checked(*pair, sizes) for pair in zip(nodes, values, strict=True)]
        for index in self._written:
            if arrays[index] is not values[index] or not arrays[index].flags.writeable:
                raise ValueError(f"{self.name} writes to {names[index]}, which is read-only")
        for pair in product(self._written, range(len(arrays))):
            if pair[0] != pair[1] and np.may_share_memory(arrays[pair[0]], arrays[pair[1]]):
                both = " and ".join(names[n] for n in sorted(pair))
                raise ValueError(f"{self.name} writes to one of {both}, which may share memory")
        return arrays

    def _checked(self, node: Node, value: Any, sizes: dict[str, int]) -> Array:
        """Return an argument as an array of its input's type, and add its symbolic ``sizes``."""
        wanted = node.type
        if type(value) in PYTHON_DTYPES and np.result_type(value, wanted.dtype) == wanted.dtype:
            value = np.array(value, wanted.dtype)
        expected = f"{self.name}: {node.attrs['name']} must be {wanted}"
        if type(value) is not np.ndarray and not isinstance(value, np.generic):
            raise TypeError(f"{expected}, not a {type(value).__name__}")
        if value.dtype != wanted.dtype:
            raise TypeError(f"{expected}, but its dtype is {value.dtype}")
        known = "".join(f", with {name}={size}" for name, size in sizes.items())
        for dim, size in zip(wanted.shape, value.shape, strict=False):
            if name := name_of(dim):
                sizes.setdefault(name, size)
        if value.ndim != wanted.rank or value.shape != wanted.at(sizes).shape:
            raise ValueError(f"{expected}{known}, but its shape is {value.shape}")
        return np.asarray(value)

    def _laid_out(self, arrays: Sequence[Array]) -> list[Array]:
        """Return each array, or a copy if it does not lie in memory as the graph expects."""
        sizes = {
            name: size
            for node, array in zip(self.graph.captured.inputs, arrays, strict=True)
            for dim, size in zip(node.type.shape, array.shape, strict=True)
            if (name := name_of(dim))
        }
        found = []
        for node, array in zip(self.graph.captured.inputs, arrays, strict=True):
            wanted = node.type.at(sizes)
            if array.flags.aligned and TensorType.of(array).strides == wanted.strides:
                found.append(array)
            elif wanted.is_dense:
                found.append(wanted.allocate())
                found[-1][...] = array
            else:
                raise ValueError(
                    f"{self.name}: {node.attrs['name']} must have the strides of {wanted}"
                )
        return found

    def _explained(self, failure: CheckFailed) -> Exception:
        """Return the error for a failed check, since there is no Python to repeat the call."""
        if failure.node == NO_NODE:
            return MemoryError(f"{self.name} needs that {failure.that}, which is not so here")
        origins = {node.id: node.origin for node in self.graph.optimized.walk()}
        code, offset = self.steps[origins[failure.node]].frames[-1]
        line = next(line for start, end, line in code.co_lines() if start <= offset < end)
        place = f"{code.co_filename}:{line}"
        return ValueError(f"{self.name} needs that {failure.that} ({place}), which is not so here")


def _as_object(array: Array, is_python: bool, is_scalar: bool) -> Any:
    if is_python:
        return array.item()
    return array[()] if is_scalar else array


@lru_cache(MAX_SHARED)
def _unpickled(data: bytes) -> HandmadeFunction:
    observer.start_from_environment()
    made, (plain, code, graph) = object.__new__(HandmadeFunction), pickle.loads(data)
    vars(made).update(plain)
    made.root, steps = marshal.loads(code)
    made.steps = [EmitSite(*step) for step in steps]
    made._compile(graph_from_json(graph))
    return made


def compile(
    emitter: Emitter,
    outputs: Any,
    backend: str = "native",
    device: str | os.PathLike[str] | None = None,
    tiles: Any = None,
) -> HandmadeFunction:
    """Return a function that computes ``outputs``: tensors and sizes, in tuples and lists."""
    if not isinstance(emitter, Emitter):
        raise TypeError(f"compile takes a pijit.emitter.Emitter, not a {type(emitter).__name__}")
    options = Options.checked(True, None, global_options.forced_backend or backend, device, tiles)
    return HandmadeFunction(emitter, outputs, options)
