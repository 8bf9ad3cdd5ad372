"""Adds counters to a graph. They are its last outputs, and the last operands of each exit.

A counter is an ``i64`` that passes through loops and branches as any value does. So a run that
fails has counted nothing, and no executor needs to know of them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pijit.ir import ops
from pijit.ir.graph import NO_ORIGIN, Graph, Node, OpDef
from pijit.ir.symbolic import Dim, call, ceil_div, symbol
from pijit.ir.types import INT64, TensorType

_COUNT = TensorType.dense(INT64, ())


class Anchor(NamedTuple):
    """A place in a graph: "before" or "after" a node, or at the start of one of its regions."""

    node: int | None
    """None is the graph itself."""
    side: str | int


class Increment(NamedTuple):
    """Adds 1 to a counter if each of the ``tests`` has its value, or with none adds ``amount``."""

    counter: int
    tests: tuple[tuple[int, bool], ...] = ()
    amount: Dim = 1


Increments = Mapping[Anchor, Sequence[Increment]]


def trips_of(loop: Node) -> Dim:
    """Return how many trips a ``for`` has if it does not break."""
    start, stop, step = (loop.attrs[name] for name in ("start", "stop", "step"))
    return ceil_div(call("max", stop - start if step > 0 else start - stop, 0), abs(step))


def _trips_left(loop: Node) -> Dim:
    """Return how many trips of a ``for`` follow the one that is running."""
    index, stop, step = symbol(loop.attrs["symbol"]), loop.attrs["stop"], loop.attrs["step"]
    distance: Dim = (stop - index if step > 0 else index - stop) - 1
    return distance // int(abs(step))


class _Builder:
    def __init__(
        self, graph: Graph, increments: Increments, count: int, whole: Sequence[int]
    ) -> None:
        self._increments, self._whole = increments, whole
        self._by_id = {node.id: node for node in graph.walk()}
        """The latest form of each of the graph's nodes."""
        self._next_id = max(self._by_id, default=-1) + 1
        self._result_counts = {node.id: len(x) for node, x in graph.results().items()}
        self._origin = graph.nodes[0].origin if graph.nodes else NO_ORIGIN
        self._left: list[Dim] = []
        self._nodes: list[Node] = []
        self._counts = {n: self._emit(ops.COPY, self._number(0)) for n in range(count)}

    def _make(self, op: OpDef, *inputs: Node, type: TensorType = _COUNT, **attrs: Any) -> Node:
        self._next_id += 1
        return Node(self._next_id - 1, op, inputs, attrs, type, self._origin)

    def _emit(self, op: OpDef, *inputs: Node, type: TensorType = _COUNT, **attrs: Any) -> Node:
        self._nodes.append(self._make(op, *inputs, type=type, **attrs))
        return self._nodes[-1]

    def _number(self, value: Dim) -> Node:
        if isinstance(value, int):
            return self._emit(ops.CONST, **ops.const_attrs(np.array(value, INT64)))
        return self._emit(ops.SCALAR, value=value)

    def _as_count(self, test: int, holds: bool) -> Node:
        value = self._emit(ops.CAST, self._by_id[test], dtype=INT64)
        return value if holds else self._emit(ops.SUB, self._number(1), value)

    def _add_at(self, anchor: Anchor) -> None:
        for counter, tests, amount in self._increments.get(anchor, ()):
            added = self._as_count(*tests[0]) if tests else self._number(amount)
            for test in tests[1:]:
                added = self._emit(ops.MUL, added, self._as_count(*test))
            self._counts[counter] = self._emit(ops.ADD, self._counts[counter], added)

    def _changed_in(self, owner: Node) -> list[int]:
        """Return the counters that a node's regions add to."""
        inside = {node.id for node in owner.with_contents()}
        anchors = (x for x in self._increments if x.node in inside)
        within = (x for x in anchors if x.node != owner.id or isinstance(x.side, int))
        return sorted({each.counter for anchor in within for each in self._increments[anchor]})

    def _latest(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(self._by_id[node.id] for node in nodes)

    def _copies(self, counters: Sequence[int]) -> tuple[Node, ...]:
        return tuple(self._emit(ops.COPY, self._counts[counter]) for counter in counters)

    def region(self, graph: Graph, start: Anchor, given: Sequence[int]) -> Graph:
        """Return a region that also gives some counters."""
        self._add_at(start)
        at = 0
        while at < len(graph.nodes):
            node = graph.nodes[at]
            results = graph.nodes[at + 1 : at + 1 + self._result_counts.get(node.id, 0)]
            self._origin, at = node.origin, at + 1 + len(results)
            self._add_at(Anchor(node.id, "before"))
            self._add(node, results)
            for each in (node, *results):
                self._add_at(Anchor(each.id, "after"))
        outputs = self._latest(graph.outputs) + self._copies(given)
        return Graph(graph.name, graph.inputs, tuple(self._nodes), outputs)

    def _inner(self, owner: Node, side: int, changed: Sequence[int]) -> Graph:
        outer = self._nodes, self._counts, self._left
        carried = {x: self._make(ops.CARRIED) for x in changed if owner.op in ops.LOOPS}
        self._nodes, self._counts = [], self._counts | carried
        self._left = self._left + ([_trips_left(owner)] if owner.id in self._whole else [])
        made = self.region(owner.regions[side], Anchor(owner.id, side), changed)
        (self._nodes, self._counts, self._left), self._origin = outer, owner.origin
        return Graph(made.name, (*made.inputs, *carried.values()), made.nodes, made.outputs)

    def _keep(self, old: Node, inputs: tuple[Node, ...], attrs: Any, regions: Any = ()) -> Node:
        node = self._by_id[old.id] = Node(
            old.id, old.op, inputs, attrs, old.type, old.origin, regions
        )
        self._nodes.append(node)
        return node

    def _add(self, node: Node, results: Sequence[Node]) -> None:
        inputs, attrs = self._latest(node.inputs), node.attrs
        changed = self._changed_in(node) if node.regions else []
        regions = tuple(self._inner(node, side, changed) for side in range(len(node.regions)))
        if node.op in ops.LOOPS:
            inputs += self._copies(changed)
        elif node.op in ops.EXITS:
            inputs += tuple(self._counts.values())
            attrs = {**attrs, "integers": (*attrs["integers"], *self._left)}
        owner = self._keep(node, inputs, attrs, regions)
        for each in results:
            self._keep(each, (owner,), each.attrs)
        for index, counter in enumerate(changed, len(results)):
            self._counts[counter] = self._emit(ops.RESULT, owner, index=index)


def add_counters(graph: Graph, increments: Increments, count: int, whole: Sequence[int]) -> Graph:
    """Return a graph with ``count`` counters, which start at 0.

    ``whole`` has the loops whose trips are all counted as they start. The last integers of an exit
    are the trips that are left of those around it, outermost first.
    """
    if not count and not whole:
        return graph
    return _Builder(graph, increments, count, whole).region(graph, Anchor(None, 0), range(count))
