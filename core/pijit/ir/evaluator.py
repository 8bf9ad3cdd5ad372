"""The ``numpy`` backend: runs a graph one node at a time. It is the oracle for the others."""

import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pijit.errors import CheckFailed, Exited
from pijit.ir import exits, host, listening, ops, signature
from pijit.ir.graph import Graph, Node, OpDef, OpKind
from pijit.ir.symbolic import resolve
from pijit.ir.types import Array

ValueCallback = Callable[[Node, Array], None]
"""Sees each value as it is made. For a write that is the window that it has filled."""
OperandCallback = Callable[[Node, list[Array]], None]
"""Sees a node's operands just before it runs."""
WriteCallback = Callable[[OpDef, Array, Sequence[Array]], None]
"""Sees a write just before it happens: its op, its window, and any mask or indices."""


class Evaluation:
    """The values and symbols of one call. A node with results holds a list of them."""

    def __init__(
        self, function: "EvaluatedFunction", symbols: dict[str, int], observe: ValueCallback | None
    ) -> None:
        self.function, self.symbols, self.observe = function, symbols, observe
        self.values: dict[Node, Array] = {}
        self.results: dict[Node, list[Array]] = {}
        self.observe_operands: OperandCallback | None = None
        self.before_write: WriteCallback | None = None
        self.safepoints: exits.SafepointCounter | None = None
        self.inputs: Sequence[Array] = ()
        self.trips: dict[int, int] = {}
        """By the id of each loop that is running, outermost first, the number of its trip."""

    def region(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        """Run a graph or a region, and return its outputs."""
        values, freed_after = self.values, self.function.freed_after
        values.update(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            if self.observe_operands and node.op is not ops.RESULT:
                self.observe_operands(node, [values[x] for x in node.inputs])
            if node.op is ops.RESULT:
                values[node] = self.results[node.inputs[0]].pop(0)
            elif act := _ACTIONS.get(node.op):
                self.results[node] = act(self, node, [values[x] for x in node.inputs]) or []
            else:
                values[node] = self.compute(node, [values[x] for x in node.inputs])
            if self.observe and node in values:
                shown = node.inputs[0] if node.op.kind is OpKind.WRITE else node
                if not shown.type.is_log:
                    self.observe(node, values[shown])
            for dead in freed_after.get(node, ()):
                values.pop(dead, None)
        return [values[output] for output in graph.outputs]

    def compute(self, node: Node, operands: list[Array]) -> Array:
        """Return the value of a node that is one NumPy call, in the layout of its type."""
        assert node.op.evaluate is not None
        attrs, type = node.attrs, node.type
        if is_symbolic := node in self.function.symbolic:
            attrs = {name: resolve(value, self.symbols) for name, value in attrs.items()}
        if self.before_write and node.op.kind is OpKind.WRITE:
            self.before_write(node.op, operands[0], operands[2:])
        result = node.op.evaluate(*operands, **attrs)
        if node.op.kind is OpKind.WRITE:
            return self.values[node.inputs[0].root]
        if node.op.kind is OpKind.VIEW or not type.shape:
            return np.asarray(result)
        return host.laid_out(result, type.at(self.symbols) if is_symbolic else type)

    def steer(self, node: Node, value: int) -> int:
        """Pass on a number from the data that decides a path or a size. A subclass may note it."""
        return value

    def extract(self, node: Node, operands: list[Array]) -> None:
        self.symbols[node.attrs["symbol"]] = self.steer(node, int(operands[0]))

    def check(self, node: Node, operands: list[Array]) -> None:
        holds = operands[0] if operands else resolve(node.attrs["at_least_zero"], self.symbols) >= 0
        if not holds:
            raise CheckFailed(node.attrs["that"], node.id)

    def new_log(self, node: Node, operands: list[Array]) -> None:
        self.values[node] = np.zeros(0, node.type.dtype)

    def grow(self, node: Node, operands: list[Array]) -> None:
        (log,), size = operands, resolve(node.attrs["size"], self.symbols)
        if size > len(log):
            log = np.concatenate([log, np.zeros(max(size - len(log), len(log)), log.dtype)])
        self.values[node] = log

    def exit(self, node: Node, operands: list[Array]) -> None:
        values = exits.handed_over(zip(operands, operands, strict=True), self.inputs)
        integers = resolve(node.attrs["integers"], self.symbols)
        raise Exited(node.id, node.attrs["number"], values, integers)

    def safepoint(self, node: Node, operands: list[Array]) -> None:
        if self.safepoints and self.safepoints.should_exit(node.attrs["number"]):
            self.exit(node, operands)

    def branch(self, node: Node, operands: list[Array]) -> list[Array]:
        return self.region(node.regions[0 if self.steer(node, int(bool(operands[0]))) else 1], ())

    def loop(self, node: Node, carried: list[Array]) -> list[Array]:
        trips: Iterable[int] = itertools.count()
        if node.op is ops.FOR:
            trips = range(
                *(resolve(node.attrs[k], self.symbols) for k in ("start", "stop", "step"))
            )
        is_conditional, names = ops.is_conditional_loop(node), node.symbols_defined
        for trip, index in enumerate(trips):
            if is_conditional and not self.steer(node, int(bool(carried[0]))):
                break
            self.symbols.update(dict.fromkeys(names, index))
            self.trips[node.id] = trip
            carried = self.region(node.regions[0], carried)
        self.trips.pop(node.id, None)
        return carried

    def call(self, node: Node, operands: list[Array]) -> list[Array]:
        states = operands[: len(node.advanced)]
        types = [result.type for result in self.function.results.get(node, ())][len(states) :]
        call, defined = node.attrs["call"], node.symbols_defined
        results = host.run(node.id, call, operands, types, defined, self.symbols)
        for name in defined:
            self.steer(node, self.symbols[name])
        return states + results


_ACTIONS: dict[object, Callable[[Evaluation, Node, list[Array]], list[Array] | None]] = {
    ops.EXTRACT: Evaluation.extract,
    ops.CHECK: Evaluation.check,
    ops.ASSUME: Evaluation.check,
    ops.LOG: Evaluation.new_log,
    ops.GROW: Evaluation.grow,
    ops.EXIT: Evaluation.exit,
    ops.SAFEPOINT: Evaluation.safepoint,
    ops.IF: Evaluation.branch,
    ops.FOR: Evaluation.loop,
    ops.WHILE: Evaluation.loop,
    ops.HOST: Evaluation.call,
    ops.DRAW: Evaluation.call,
}


class EvaluatedFunction:
    """A graph as a callable that NumPy evaluates. It frees each value after its last use."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.results = graph.results()
        self.symbolic = {node for node in graph.walk() if node.symbols_used}
        self.freed_after: dict[Node, list[Node]] = {}
        self._origins = signature.input_symbols([node.type for node in graph.inputs])
        self._has_exits = any(node.op in ops.EXITS for node in graph.walk())
        self._plan_frees(graph)

    def _plan_frees(self, graph: Graph) -> set[Node]:
        """Note where each of a region's values is last used, and return those from outside it."""
        last_user: dict[Node, Node] = {}
        for node in graph.nodes:
            used = [*node.inputs, *(x for region in node.regions for x in self._plan_frees(region))]
            if node.op.kind is OpKind.WRITE:
                used.append(node.inputs[0].root)
            last_user.update(dict.fromkeys(used, node))
        own = {*graph.inputs, *graph.nodes}
        for value in (last_user.keys() & own) - set(graph.outputs):
            self.freed_after.setdefault(last_user[value], []).append(value)
        return {*last_user, *graph.outputs} - own

    def new_run(self, inputs: Sequence[Array], observe: ValueCallback | None = None) -> Evaluation:
        return Evaluation(self, signature.bind(self._origins, inputs), observe)

    def __call__(
        self,
        *inputs: Array,
        observe: ValueCallback | None = None,
        before_write: WriteCallback | None = None,
    ) -> list[Array]:
        run = self.new_run(inputs, observe)
        run.before_write, run.inputs = before_write, inputs
        if self._has_exits:
            run.safepoints = exits.SafepointCounter.for_call()
        with listening.evaluating():
            return run.region(self.graph, inputs)
