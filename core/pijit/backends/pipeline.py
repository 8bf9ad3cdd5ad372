"""The three backends, and the stages that they share."""

from functools import cache, partial

from msgspec import Struct

from pijit.backends.generator_states import undoing_draws
from pijit.backends.protocol import Backend, CompiledGraph, Lowering, Stopwatch
from pijit.backends.transaction import (
    Abandoned,
    abandon_if_failed,
    abandoning,
    has_check,
    unbounded_nodes,
    undoable,
    written_inputs,
)
from pijit.encoding.encoder import encode
from pijit.errors import DeviceError
from pijit.fusion.legalize import legalizing_passes
from pijit.fusion.renaming import free_tiling_symbols
from pijit.fusion.workspaces import fuse
from pijit.ir.evaluator import EvaluatedFunction
from pijit.ir.graph import Graph
from pijit.ir.listening import Listener
from pijit.ir.verifier import verify
from pijit.passes.driver import PassResult, run_passes
from pijit.passes.simplify import PASSES
from pijit.targets import DEFAULT_DEVICE, Target, load_target
from pijit.tiling.tiler import tile
from pijit.utils import llvm
from pijit.utils.allocator import keep_freed_memory
from pijit.utils.interrupts import import_whole

BACKENDS = ("native", "sim", "numpy")


def optimize(graph: Graph, clock: Stopwatch) -> list[PassResult]:
    """Run the passes that every backend shares."""
    clock.time("passes", verify, graph)
    passes = clock.time("passes", run_passes, graph, PASSES)
    clock.time("passes", verify, passes[-1].graph)
    return passes


def lower(graph: Graph, target: Target, clock: Stopwatch) -> Lowering:
    """Fuse, tile and encode an optimized graph for a target."""
    passes = clock.time("fusion", run_passes, graph, legalizing_passes(target))
    if any(result.rewrites for result in passes):
        clock.time("fusion", verify, passes[-1].graph)
    fused = clock.time("fusion", fuse, free_tiling_symbols(passes[-1].graph), target)
    tiling = clock.time("tiling", tile, fused, target)
    return Lowering(target, passes, fused, tiling, clock.time("encoding", encode, tiling.module))


class NumPyBackend:
    """Evaluates the optimized graph op by op."""

    def compile(
        self, graph: Graph, is_recorded: bool = False, listener: Listener | None = None
    ) -> CompiledGraph:
        clock = Stopwatch()
        passes = optimize(graph, clock)
        run = EvaluatedFunction(passes[-1].graph)
        return CompiledGraph(graph, passes, clock, run, undoable(passes[-1].graph, run, listener))


class SimulatorBackend(Struct, frozen=True):
    """Runs the encoded program on a modelled NPU."""

    target: Target

    def compile(
        self, graph: Graph, is_recorded: bool = False, listener: Listener | None = None
    ) -> CompiledGraph:
        from pijit.simulator.machine import SimulatedFunction  # Most programs never need it.

        clock = Stopwatch()
        passes = optimize(graph, clock)
        lowering = lower(passes[-1].graph, self.target, clock)
        run = clock.time("scheduling", SimulatedFunction, lowering.encoded, self.target)
        return CompiledGraph(
            graph, passes, clock, run, undoable(passes[-1].graph, run, listener), lowering
        )


@cache
def _load_native() -> None:
    """Import what only the native backend needs, while LLVM compiles the runtime."""
    if lack := llvm.why_unavailable():
        raise DeviceError(f"{lack}; the backends sim and numpy need none")
    import_whole("pijit.native.runtime.pool")
    import_whole("pijit.native.runtime.calls")
    from pijit.native.runtime import calls, pool

    pool.runtime_library()
    calls.library()
    import_whole("pijit.native.executor")


class NativeBackend(Struct, frozen=True):
    """Compiles the encoded program to machine code for this CPU."""

    target: Target
    is_hasty: bool = False
    """Whether its graphs are expected to run for less time than optimizing their loops takes."""

    def compile(
        self, graph: Graph, is_recorded: bool = False, listener: Listener | None = None
    ) -> CompiledGraph:
        _load_native()
        from pijit.native.executor import NativeFunction

        keep_freed_memory()  # A graph's results are made together, and often freed together.
        clock = Stopwatch()
        passes = optimize(graph, clock)
        optimized = passes[-1].graph
        lowering = lower(optimized, self.target, clock)
        _, at_risk = written_inputs(optimized, has_check)
        unbounded = unbounded_nodes(lowering.fused.graph)
        how = at_risk, is_recorded, unbounded, listener, self.is_hasty
        run = clock.time("codegen", partial(NativeFunction, is_fresh=True), lowering.encoded, *how)
        transaction = run.quickest(abandon_if_failed) or abandoning(run)
        transaction = undoing_draws(optimized, transaction, Abandoned)
        return CompiledGraph(
            graph, passes, clock, run, transaction, lowering, run, run.make_shortcut
        )


def make_backend(name: str, target: Target | None = None) -> Backend:
    """Return one of ``BACKENDS``. ``target`` is a CPU for "native", and an NPU for "sim"."""
    if name == "native":
        return NativeBackend(target or load_target("cpu"))
    if name == "sim":
        return SimulatorBackend(target or load_target(DEFAULT_DEVICE))
    return NumPyBackend()


def compile_graph(graph: Graph, backend: str, target: Target | None = None) -> CompiledGraph:
    """Compile a graph with the backend of that name."""
    return make_backend(backend, target).compile(graph)
