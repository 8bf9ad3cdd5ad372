"""Joins regions to the graph as branches and loops.

Writes to storage from outside a region need no mention: they are found and passed through.
"""

from collections.abc import Mapping, Sequence

from pijit.emitter.building.graph_builder import GraphBuilder
from pijit.emitter.building.tensor import Region, Storage, Tensor
from pijit.ir import ops
from pijit.ir.graph import Attrs, Graph, Node, OpDef
from pijit.ir.symbolic import Dim, name_of, symbols_in
from pijit.ir.types import BOOL, NOTHING, TensorType

RegionOutput = Tensor | None
"""A value that a region returns, or None for one that will not be looked at."""


def is_whole(x: Tensor) -> bool:
    """Return whether a tensor is all of a storage that may be written."""
    return x.view is None and x.storage.first.op is not ops.CONST


def _new_value(emitter: GraphBuilder, value: RegionOutput, type: TensorType) -> Node:
    if value is None:
        return emitter.append(ops.EMPTY, (), {"dtype": type.dtype, "shape": type.shape}, type)
    return emitter.append(ops.COPY, [emitter.read(emitter.conform(value, type.shape))], {}, type)


def _yield(
    emitter: GraphBuilder, values: Sequence[RegionOutput], types: Sequence[TensorType]
) -> list[Node]:
    """Return a region's outputs: the storage that is its own, and a copy of any other."""
    outputs: list[Node] = []
    for value, type in zip(values, types, strict=True):
        is_own = value is not None and is_whole(value) and value.storage.region is emitter.region
        node = emitter.read(value) if value is not None and is_own else None
        if node is None or node in outputs or node.type != type:
            node = _new_value(emitter, value, type)
        outputs.append(node)
    return outputs


def _attach(
    emitter: GraphBuilder,
    op: OpDef,
    operands: Sequence[Node],
    attrs: Attrs,
    regions: Mapping[Region, Graph],
    written: Sequence[Storage],
) -> list[Tensor]:
    """Append an op with its regions, and return its results.

    The last results become the new versions of ``written``, and are not returned.
    """
    owner = emitter.append(op, operands, attrs, NOTHING)
    owner.regions = tuple(regions.values())
    results = [
        emitter.append(ops.RESULT, [owner], {"index": index}, output.type)
        for index, output in enumerate(owner.regions[0].outputs)
    ]
    count = len(results) - len(written)
    for storage, version in zip(written, results[count:], strict=True):
        emitter.advance(storage, version)
    for side, region in enumerate(regions):
        region.owner = owner, side
        emitter.retire(region.retired)
    return [emitter.owning(result) for result in results[:count]]


def branch(
    emitter: GraphBuilder,
    condition: Tensor,
    arms: Sequence[Region],
    values: Sequence[Sequence[RegionOutput]],
    types: Sequence[TensorType],
) -> list[Tensor]:
    """Append an ``if``, and return its results. ``values`` has each arm's, of these ``types``."""
    written = list({storage: None for arm in arms for storage in arm.other_versions})
    graphs = {}
    for name, arm, given in zip(("then", "else"), arms, values, strict=True):
        with emitter.inside(arm):
            outputs = [*_yield(emitter, given, types), *(storage.latest for storage in written)]
        graphs[arm] = Graph(name, (), tuple(arm.nodes), tuple(outputs))
    return _attach(emitter, ops.IF, [emitter.read(condition)], {}, graphs, written)


class LoopBuilder:
    """Builds a ``for`` over the range with these ``bounds``, or without them a ``while``.

    Emit the body inside ``body``, from the tensors that ``carry`` gives, and then ``close``.
    """

    def __init__(self, emitter: GraphBuilder, bounds: tuple[Dim, Dim, int] | None = None) -> None:
        self.emitter = emitter
        self.body = Region(emitter.region, is_loop=True)
        self.carried: list[Tensor] = []
        self.index: Dim = 0
        self._attrs: Attrs = {}
        if bounds is not None:
            start, stop, step = bounds
            low, high = (start, stop - 1) if step > 0 else (stop + 1, start)
            self.index = emitter.sizes.new("i", low, high)
            self.body.trips = emitter.sizes.trip_count(start, stop, step)
            self.body.symbols |= symbols_in(self.index)
            symbol = name_of(self.index)
            self._attrs = {"symbol": symbol, "start": start, "stop": stop, "step": step}

    def carry(self, type: TensorType) -> Tensor:
        """Add a value that passes from trip to trip, and return it as the body sees it."""
        node = self.emitter.node(ops.CARRIED, (), {}, type)
        self.carried.append(Tensor(type, Storage(node, node, self.body)))
        return self.carried[-1]

    def close(
        self,
        initial: Sequence[RegionOutput],
        following: Sequence[RegionOutput],
        goes_on: tuple[Tensor, Tensor] | None = None,
        exchange: Mapping[Storage, Storage] | None = None,
    ) -> list[Tensor]:
        """Append the loop, and return the carried values after the last trip.

        ``goes_on`` says whether there is a first trip, and from within a trip whether there is
        another. At the end of a trip, each key of ``exchange`` takes its value's memory.
        """
        emitter, exchange, attrs = self.emitter, exchange or {}, self._attrs
        self.body.runs_to_end = goes_on is None
        if goes_on is not None:
            self.carry(TensorType(BOOL, (), (), scalar=True))
            self.carried.insert(0, self.carried.pop())
            initial, following = [goes_on[0], *initial], [goes_on[1], *following]
            if attrs:
                attrs = {**attrs, "breaks": True}
        types = [each.type for each in self.carried]
        written = list({*self.body.other_versions, *exchange})
        written.sort(key=lambda storage: storage.first.id)
        operands = [_new_value(emitter, *pair) for pair in zip(initial, types, strict=True)]
        operands += [storage.latest for storage in written]
        inner = {s.latest: emitter.node(ops.CARRIED, (), {}, s.first.type) for s in written}
        with emitter.inside(self.body):
            outputs = _yield(emitter, following, types)
            outputs += [exchange.get(storage, storage).latest for storage in written]
        inputs = (*(each.storage.first for each in self.carried), *inner.values())
        body = _rebound(Graph("body", inputs, tuple(self.body.nodes), tuple(outputs)), inner)
        op = ops.FOR if attrs else ops.WHILE
        results = _attach(emitter, op, operands, attrs, {self.body: body}, written)
        return results if goes_on is None else results[1:]


def _rebound(graph: Graph, inner: Mapping[Node, Node]) -> Graph:
    """Point a finished body's uses of outer storage at the carried inputs in ``inner``."""

    def lookup(nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple([inner.get(node, node) for node in nodes])

    if not inner:
        return graph
    for node in graph.nodes:
        node.rebind(lookup(node.inputs))
        node.regions = tuple(_rebound(region, inner) for region in node.regions)
    return Graph(graph.name, graph.inputs, graph.nodes, lookup(graph.outputs))


def exchange_now(emitter: GraphBuilder, exchange: Mapping[Storage, Storage]) -> None:
    """Swap the memory of storages. Only a loop can, so this emits one of a single trip."""
    LoopBuilder(emitter, (0, 1, 1)).close([], [], exchange=exchange)
