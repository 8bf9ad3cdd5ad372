"""Runs a graph op by op while that is cheaper than compiling it, and as native code after that.

``explain`` and ``verify`` make one call, so most of their graphs would never repay a compile.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from pijit.backends.pipeline import NumPyBackend, make_backend
from pijit.backends.protocol import CompiledGraph, Executable
from pijit.backends.transaction import CompilerError, has_check, undoable, written_inputs
from pijit.ir import ops
from pijit.ir.arrays import copy_inputs
from pijit.ir.evaluator import EvaluatedFunction
from pijit.ir.graph import Graph, Node
from pijit.ir.listening import Listener
from pijit.ir.types import Array
from pijit.utils import llvm, locks
from pijit.utils.environment import is_set
from pijit.utils.interrupts import raise_if_interrupt

MAX_EVALUATED_OPS = 10_000
"""This many ops of one graph take about as long as a small native compile."""
BYTES_PER_OP = 1 << 16
"""Copying this much takes about as long as evaluating one small op."""


class _OutOfOps(BaseException):
    pass


class _Meter:
    """Counts the ops that are evaluated. One visit to each node is free, as capture made it."""

    def __init__(self, graph: Graph, most_ops: int) -> None:
        self.left = most_ops + sum(1 for _ in graph.walk())

    def __call__(self, node: Node, value: Array) -> None:
        self.left -= 1
        if self.left < 0:
            raise _OutOfOps


def is_short(graph: Graph, inputs: Sequence[Array], most_ops: int) -> bool:
    """Return whether a run on copies of the inputs ends within ``most_ops``."""
    if not any(node.op in (ops.FOR, ops.WHILE) for node in graph.walk()):
        return True
    try:
        EvaluatedFunction(graph)(*copy_inputs(inputs), observe=_Meter(graph, most_ops))
    except _OutOfOps:
        return False
    return True


class TieredFunction:
    """Runs a graph or raises ``Abandoned``. It evaluates ``most_ops`` in all, and then compiles."""

    def __init__(self, graph: Graph, most_ops: int, listener: Listener | None = None) -> None:
        self._graph, self._meter, self._listener = graph, _Meter(graph, most_ops), listener
        self._function = EvaluatedFunction(graph)
        metered = partial(self._function, observe=self._meter)
        self._evaluate = undoable(graph, metered, listener, _OutOfOps)
        self._written, _ = written_inputs(graph, has_check)
        self._compiled: Executable | None = None

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def compile(self) -> Executable:
        if self._compiled is None:
            try:
                with locks.COMPILER:
                    backend = make_backend("native")
                    self._compiled = backend.compile(self._graph, False, self._listener).transaction
            except Exception as error:
                raise_if_interrupt(error)
                if is_set("PIJIT_STRICT") and not llvm.why_unavailable():
                    raise CompilerError(error) from None
                self._compiled = undoable(self._graph, self._function, self._listener)
        return self._compiled

    def __call__(self, *inputs: Array) -> list[Array]:
        if self._compiled is None and self._meter.left > 0:
            with suppress(_OutOfOps):
                outputs = self._evaluate(*inputs)
                self._meter.left -= sum(inputs[i].nbytes for i in self._written) // BYTES_PER_OP
                return outputs
        return self.compile()(*inputs)


class TieredBackend:
    """Makes native code only for a graph that turns out to run long."""

    def compile(
        self, graph: Graph, is_recorded: bool = False, listener: Listener | None = None
    ) -> CompiledGraph:
        compiled = NumPyBackend().compile(graph)
        tiered = TieredFunction(compiled.optimized, MAX_EVALUATED_OPS, listener)
        return replace(compiled, transaction=tiered)
