"""Finds the first stage, and the op, at which a graph stops giving what it gave as captured."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pijit.backends.pipeline import lower
from pijit.backends.protocol import CompiledGraph, Executable, Lowering, Stopwatch
from pijit.encoding.decoder import decode
from pijit.errors import CheckFailed, EncodingError, IRError
from pijit.ir import ops
from pijit.ir.arrays import copy_inputs
from pijit.ir.evaluator import EvaluatedFunction
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.types import Array
from pijit.passes.driver import PassResult
from pijit.passes.liveness import remove_dead_code
from pijit.recording.nan_search import is_made
from pijit.replay.comparing import Mismatch, mismatch, precision, rounding_noise
from pijit.simulator.controller import Budget, OutOfBudget
from pijit.simulator.machine import SimulatedFunction
from pijit.targets import Target
from pijit.utils import llvm

MAX_TILE_OPS = 200_000
MAX_KEPT_BYTES = 1 << 30
MAX_PROBES = 64


class StageDivergence(NamedTuple):
    """The stage and the node at which a graph first goes wrong, and how."""

    stage: str
    node: Node
    mismatch: Mismatch


class _Fault(NamedTuple):
    """A wrong output: its position, and how it differs."""

    output: int
    mismatch: Mismatch


class _Reference:
    """A graph's outputs under NumPy, to compare other runs with."""

    def __init__(self, graph: Graph, inputs: Sequence[Array]) -> None:
        self.graph, self.inputs = graph, inputs
        self.outputs = EvaluatedFunction(graph)(*copy_inputs(inputs))
        self.eps = precision(node.type.dtype for node in graph.walk() if is_made(node))
        self._noise: list[Array] = []

    def fault(self, run: Executable) -> _Fault | None:
        """Run on copies of the inputs, and return the first wrong output, or None."""
        try:
            outputs = run(*copy_inputs(self.inputs))
        except (CheckFailed, EncodingError, IndexError) as error:
            return _Fault(0, Mismatch(None, "a result", f"an error: {error}"))
        for place, pair in enumerate(zip(self.outputs, map(np.asarray, outputs), strict=True)):
            if mismatch(*pair, self.eps):
                self._noise = self._noise or rounding_noise(self.graph, self.inputs, self.outputs)
                if found := mismatch(*pair, self.eps, self._noise[place]):
                    return _Fault(place, found)
        return None


class _FirstMismatch(BaseException):
    """Stops an evaluation at the first node that is wrong."""


def _locate_in_pass(before: _Reference, result: PassResult) -> tuple[Node, Mismatch] | None:
    """Return the first node whose value after a pass is not that of the node it stands for."""
    kept: dict[tuple[int, int], Array] = {}
    visits: Counter[int] = Counter()
    room = MAX_KEPT_BYTES

    def keep(node: Node, value: Array) -> None:
        nonlocal room
        visits[node.id] += 1
        if (is_made(node) or is_made(node.root)) and (room := room - value.nbytes - 200) > 0:
            kept[node.id, visits[node.id]] = value.copy()

    replaced: dict[int, list[Node]] = {}
    for old, new in result.rewrites:
        if new is not None:
            replaced.setdefault(new.id, []).append(old)

    def check(node: Node, value: Array) -> None:
        visits[node.id] += 1
        for original in (node, *replaced.get(node.id, ())):
            expected = kept.get((original.id, visits[node.id]))
            if expected is None or expected.shape != value.shape:
                continue
            is_defined = original.root.op is not ops.WRITE or original.op is ops.WRITE
            if is_defined and (found := mismatch(expected, value, before.eps)):
                raise _FirstMismatch(original, found)

    EvaluatedFunction(before.graph)(*copy_inputs(before.inputs), observe=keep)
    visits.clear()
    try:
        given = copy_inputs(before.inputs)
        for node, value in zip(result.graph.inputs, given, strict=True):
            check(node, value)
        EvaluatedFunction(result.graph)(*given, observe=check)
    except _FirstMismatch as found:
        return found.args[0], found.args[1]
    except (CheckFailed, IndexError):
        pass
    return None


def _up_to(graph: Graph, node: Node) -> Graph:
    """Return a graph whose outputs are this node, and the inputs that are written by then."""
    end = graph.nodes.index(node) + 1
    while end < len(graph.nodes) and graph.nodes[end].op is ops.RESULT:
        end += 1
    storages = graph.storages()
    versions = (each for each in graph.nodes[:end] if each.op.kind in (OpKind.WRITE, OpKind.RESULT))
    written = {storages[x]: x for x in versions if storages[x] in graph.inputs}
    others = [version for storage, version in written.items() if storage is not storages[node]]
    return remove_dead_code(Graph(graph.name, graph.inputs, graph.nodes[:end], (node, *others)))[0]


def _locate_on_backend(
    reference: _Reference, fault: _Fault, build: Callable[[Graph], Executable]
) -> tuple[Node, Mismatch]:
    """Walk back from a wrong output to the node that is wrong although its operands are right."""
    graph, top = reference.graph, set(reference.graph.nodes)
    node, found, tried = graph.outputs[fault.output], fault.mismatch, set[Node]()
    pending = [each.root for each in node.inputs]
    while pending and len(tried) < MAX_PROBES:
        if (operand := pending.pop(0)) in tried or operand not in top:
            continue
        tried.add(operand)
        if operand.regions or operand.op.kind is OpKind.HOST:
            pending += [each.root for each in operand.inputs]
        elif operand.op.kind is not OpKind.SOURCE:
            try:
                part = _up_to(graph, operand)
                wrong = _Reference(part, reference.inputs).fault(build(part))
            except (IRError, OutOfBudget):
                continue
            if wrong and wrong.output == 0:
                node, found, pending = operand, wrong.mismatch, [x.root for x in operand.inputs]
    return node, found


def _simulated(lowering: Lowering) -> Executable:
    machine = SimulatedFunction(lowering.encoded, lowering.target)

    def run(*inputs: Array) -> list[Array]:
        report = machine.simulate(inputs, budget=Budget(tile_ops=MAX_TILE_OPS), keeps_tasks=False)
        if report.stop or report.outputs is None:
            raise report.stop or OutOfBudget
        return report.outputs

    return run


def _native(lowering: Lowering) -> Executable:
    from pijit.native.executor import NativeFunction  # Only this backend needs LLVM.

    return NativeFunction(lowering.encoded)


class DivergenceSearch:
    """Compares graphs stage by stage. ``checked`` and ``skipped`` gather the stages of them all."""

    def __init__(self, npu: Target, cpu: Target) -> None:
        self._backends = [("sim", npu, _simulated), ("native", cpu, _native)]
        self.checked: dict[str, None] = {}
        self.skipped: dict[str, str] = {}
        if lack := llvm.why_unavailable():
            self.skipped[self._backends.pop()[0]] = lack

    def _passes(
        self, start: _Reference, results: Sequence[PassResult]
    ) -> Iterator[StageDivergence]:
        graph = start.graph
        for result in results:
            if result.rewrites and (fault := start.fault(EvaluatedFunction(result.graph))):
                located = _locate_in_pass(_Reference(graph, start.inputs), result)
                yield StageDivergence(
                    result.name, *located or (graph.outputs[fault.output], fault.mismatch)
                )
            self.checked[result.name], graph = None, result.graph

    def divergences(
        self, compiled: CompiledGraph, inputs: Sequence[Array]
    ) -> Iterator[StageDivergence]:
        """Yield divergences, of which only the first counts. Bad inputs raise ``CheckFailed``."""
        captured = _Reference(compiled.captured, inputs)
        if not captured.outputs:
            return
        yield from self._passes(captured, compiled.passes)
        reference = _Reference(compiled.optimized, inputs)
        for name, target, execute in self._backends:
            lowering = lower(reference.graph, target, Stopwatch())
            yield from self._passes(reference, lowering.passes)
            try:
                fault = reference.fault(partial(_built_and_run, execute, lowering))
            except OutOfBudget:
                self.skipped[name] = f"it takes more than {MAX_TILE_OPS:,} tile ops"
                continue
            if fault:
                located = _locate_on_backend(reference, fault, partial(_lowered, execute, target))
                yield StageDivergence(_stage_at_fault(name, lowering), *located)
            self.checked[name] = None


def _built_and_run(
    execute: Callable[[Lowering], Executable], lowering: Lowering, *inputs: Array
) -> list[Array]:
    return execute(lowering)(*inputs)


def _lowered(execute: Callable[[Lowering], Executable], target: Target, graph: Graph) -> Executable:
    return partial(_built_and_run, execute, lower(graph, target, Stopwatch()))


def _stage_at_fault(backend: str, lowering: Lowering) -> str:
    """Name the stage to blame. The simulator runs tile programs as they stand, so never it."""
    try:
        is_faithful = decode(lowering.encoded) == lowering.tiling.module
    except EncodingError:
        is_faithful = True
    if not is_faithful:
        return "encoded"
    return "tiled" if backend == "sim" else backend
