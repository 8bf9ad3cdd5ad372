"""Notes how data steers a call, so that a reader can simulate the call without the data."""

import contextlib
from collections.abc import Sequence

from pijit.errors import CheckFailed, Exited
from pijit.ir import listening, ops, signature
from pijit.ir.arrays import copy_with_strides
from pijit.ir.evaluator import EvaluatedFunction, Evaluation
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.symbolic import resolve
from pijit.ir.types import Array
from pijit.simulator.controller import OutOfBudget, Tape
from pijit.utils.muting import muted

FIRST_BUDGET, LEAST_BUDGET = 50_000_000, 5_000_000
"""Elements, at about a nanosecond each. Each graph that uses up its budget halves the next's."""
ELEMENTS_OF_A_NODE, COST_OF_A_HOST_OP = 10_000, 8
"""What evaluating any node costs, and what each element of a host op does."""


def _steers(node: Node) -> bool:
    if node.op in ops.LOOPS:
        return ops.is_conditional_loop(node)
    return node.op is ops.IF or bool(node.symbols_defined)


class _TapedRun(Evaluation):
    """An evaluation that keeps a tape, and stops after ``last`` or when its budget is spent."""

    def __init__(self, graph: Graph, tape: Tape, last: Node, budget: int) -> None:
        super().__init__(EvaluatedFunction(graph), dict(tape.symbols), None)
        self.tape, self.budget, self.observe_operands = tape, budget, self._charge
        self._unneeded = set(graph.nodes[graph.nodes.index(last) + 1 :])

    def steer(self, node: Node, value: int) -> int:
        self.tape.reads.setdefault(node.id, []).append(value)
        return value

    def _charge(self, node: Node, operands: list[Array]) -> None:
        self.budget -= ELEMENTS_OF_A_NODE
        if node.op.kind is not OpKind.VIEW and not node.regions and node.op not in ops.EXITS:
            own = 0 if node.type.is_log else resolve(node.type.size, self.symbols)
            cost = COST_OF_A_HOST_OP if node.op.kind is OpKind.HOST else node.op.cost
            self.budget -= max([own, *(each.size for each in operands)]) * cost
        if self.budget < 0 or node in self._unneeded:
            raise OutOfBudget


class Tapes:
    """Makes the tapes of one recording's graphs."""

    def __init__(self) -> None:
        self._budget = FIRST_BUDGET

    def of(self, graph: Graph, inputs: Sequence[Array]) -> Tape:
        """Evaluate a call on copies, as far as data steers it and the budget allows."""
        origins = signature.input_symbols([node.type for node in graph.inputs])
        tape = Tape(signature.bind(origins, inputs))
        steering = [node for node in graph.nodes if any(map(_steers, node.with_contents()))]
        left = self._budget - sum(each.size for each in inputs)
        if steering and left > 0:
            run = _TapedRun(graph, tape, steering[-1], left)
            ending = contextlib.suppress(OutOfBudget, CheckFailed, Exited)
            with muted(), listening.evaluating(), ending:  # The real call gives the warnings.
                run.inputs = list(map(copy_with_strides, inputs))
                run.region(graph, run.inputs)
            if run.budget < 0:
                self._budget = max(self._budget // 2, LEAST_BUDGET)
        return tape
