"""What a backend is: something that turns a captured graph into a ``CompiledGraph``."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from msgspec import Struct, field

from pijit.capture.codegen.shortcuts import MakeTest
from pijit.fusion.kernels import FusedGraph
from pijit.ir import ops
from pijit.ir.graph import Graph
from pijit.ir.listening import Listener
from pijit.ir.types import Array
from pijit.passes.driver import PassResult
from pijit.program.cores import CoreKind
from pijit.targets import Target
from pijit.tiling.tiler import Tiling

if TYPE_CHECKING:
    from pijit.native.executor import NativeFunction  # Importing it would load LLVM.

T = TypeVar("T")
Executable = Callable[..., list[Array]]
"""Takes a graph's inputs, and returns its outputs."""


class Stopwatch(Struct):
    """The time that each stage has taken."""

    seconds: dict[str, float] = field(default_factory=dict)

    def time(self, stage: str, function: Callable[..., T], *args: Any) -> T:
        """Call a function, and add its time to the stage's."""
        start = time.perf_counter()
        result = function(*args)
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start
        return result


class Lowering(Struct, frozen=True):
    """What each stage from fusion to encoding made of one graph, for one target."""

    target: Target
    passes: list[PassResult]
    fused: FusedGraph
    tiling: Tiling
    encoded: bytes


class CompiledGraph(Struct, frozen=True):
    """A graph that is ready to run, with the stages that it went through."""

    captured: Graph
    passes: list[PassResult]
    clock: Stopwatch
    run: Executable
    """Runs the graph. If a check fails it raises ``CheckFailed``, and earlier writes remain."""
    transaction: Executable
    """Runs it for a caller that has checked each input's type, or raises ``Abandoned``."""
    lowering: Lowering | None = None
    native: NativeFunction | None = None
    """The machine code, which a recording lists and times."""
    make_shortcut: MakeTest | None = None
    """Compiles a group of guards into one test."""

    @property
    def optimized(self) -> Graph:
        return self.passes[-1].graph

    @property
    def host_ops(self) -> int:
        """The number of ops that are left to NumPy."""
        kernels = self.lowering.fused.kernels if self.lowering else []
        calls = sum(node.op is ops.HOST for node in self.optimized.walk())
        calls += self.native.draws_in_python if self.native else 0
        return calls + sum(kernel.core is CoreKind.HOST for kernel in kernels)


class Backend(Protocol):
    def compile(
        self, graph: Graph, is_recorded: bool = False, listener: Listener | None = None
    ) -> CompiledGraph:
        """Compile a graph. ``is_recorded`` says that a listing of each stage will be asked for.

        ``listener`` hears of the floating-point errors in each ``transaction``.
        """
