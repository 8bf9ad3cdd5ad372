"""The IR's data structures: op definitions, nodes and graphs.

A node that is not a view owns storage. A view is a window on its operand's storage, and
``write`` stores through a window and yields the next version of that storage. A version is never
used after it has been written, so every write happens in place.

An op with regions, and a host op, has no value itself: one ``result`` node follows it for each of
its results. ``ops`` describes how storage passes through regions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, TypeAlias

from msgspec import Struct

from pijit.ir.symbolic import Dim, symbols_in
from pijit.ir.types import Array, TensorType

Attrs: TypeAlias = Mapping[str, Any]
NO_ORIGIN = -1
ANY_NUMBER = -1


class OpKind(Enum):
    """The families of ops. Most stages treat all the ops of a family alike."""

    SOURCE = "source"
    ELEMENTWISE = "elementwise"
    REDUCTION = "reduction"
    CONTRACTION = "contraction"
    MOVEMENT = "movement"
    VIEW = "view"
    WRITE = "write"
    CONTROL = "control"
    HOST = "host"
    RESULT = "result"


_VIEW = OpKind.VIEW
"""Looked up once, since a member of an enum is slow to look up."""


class OpDef(Struct, frozen=True, eq=False):
    """Everything that the stages need to know about an op, declared once."""

    name: str
    kind: OpKind
    arity: int
    infer: Callable[[Sequence[TensorType], Attrs], TensorType] | None = None
    """None where the type comes from elsewhere: an input, a write, a region."""
    evaluate: Callable[..., Array] | None = None
    """NumPy's answer, given the operands and then the attributes as keywords."""
    attrs: tuple[str, ...] = ()
    cost: int = 1
    """The work per element, relative to an addition."""
    combine: OpDef | None = None
    """For a reduction, the elementwise op that joins two partial results."""

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False, slots=True)  # Never changed, but a frozen class is slow to make.
class Node:
    """One operation and its result. Passes keep ``id``; ``origin`` is the capture step."""

    id: int
    op: OpDef
    inputs: tuple[Node, ...]
    attrs: Attrs
    type: TensorType
    origin: int = NO_ORIGIN
    regions: tuple[Graph, ...] = ()
    _root: Node | None = field(default=None, init=False)
    offset: Dim | None = field(default=None, init=False)
    """Cached by ``windows``. Like ``_root``, it spares each use a walk down a chain of views."""
    box: dict[int, tuple[Dim, Dim]] | None = field(default=None, init=False)
    """Cached by fusion, for the same reason."""

    def rebind(self, inputs: tuple[Node, ...]) -> None:
        """Replace the operands. Only a region's builder may, for each of its nodes in order."""
        self.inputs, self._root, self.offset, self.box = inputs, None, None, None

    @property
    def root(self) -> Node:
        """The version of the storage that this value lives in."""
        if self.op.kind is not _VIEW:
            return self
        if self._root is None:
            chain, node = [], self
            while node.op.kind is _VIEW and node._root is None:
                chain.append(node)
                node = node.inputs[0]
            for view in chain:
                view._root = node._root or node
        assert self._root is not None
        return self._root

    @property
    def symbols_used(self) -> set[str]:
        attrs = () if self.op.name == "const" else self.attrs.values()
        return symbols_in((*attrs, *self.type.shape, *self.type.strides))

    @property
    def symbols_defined(self) -> tuple[str, ...]:
        """The new symbols: a loop's hold in its body, and any other to the end of the region."""
        return (self.attrs["symbol"],) if "symbol" in self.attrs else self.attrs.get("symbols", ())

    @property
    def advanced(self) -> tuple[Node, ...]:
        """The states that a draw writes. Its first results are their next versions."""
        return self.inputs[: self.attrs.get("advances", 0)]

    def __repr__(self) -> str:
        return f"%{self.id} {self.op.name}"

    def with_contents(self) -> list[Node]:
        """Return this node, followed by every node inside its regions."""
        return [self, *(inner for region in self.regions for inner in region.walk())]


class Graph(Struct, frozen=True, eq=False, dict=True):
    """A function or a region. A region's nodes may use the values that precede its owner."""

    name: str
    inputs: tuple[Node, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Node, ...]

    def walk(self) -> Iterator[Node]:
        """Yield every node in program order, with inputs and the contents of regions."""
        return iter(self._in_order)

    @cached_property
    def _in_order(self) -> list[Node]:
        nodes = list(self.inputs)
        for node in self.nodes:
            for region in node.regions:
                nodes += region.walk()
            nodes.append(node)
        return nodes

    def with_regions(self) -> list[Graph]:
        """Return this graph, followed by every region inside it at any depth."""
        return [self, *(region for node in self.walk() for region in node.regions)]

    def storages(self) -> dict[Node, Node]:
        """Map each node to the first version of the storage that it lives in.

        What a loop carries counts as the storage that it started in, though trips may exchange
        those. A result that each arm of an ``if`` makes for itself is a storage of its own.
        """
        first = {node: node for node in self.inputs}
        _find_storages(self, first)
        return first

    def results(self) -> dict[Node, list[Node]]:
        """Map each node that has results to its ``result`` nodes, in order."""
        found: dict[Node, list[Node]] = {}
        for node in self.walk():
            if node.op.kind is OpKind.RESULT and node.inputs:
                found.setdefault(node.inputs[0], []).append(node)
        return found


def _find_storages(graph: Graph, first: dict[Node, Node]) -> None:
    for node in graph.nodes:
        for region in node.regions:
            first.update(zip(region.inputs, (first[x] for x in node.inputs), strict=False))
            _find_storages(region, first)
        first[node] = first[node.inputs[0]] if node.op.kind in (OpKind.VIEW, OpKind.WRITE) else node
        if node.op.kind is OpKind.RESULT and (regions := node.inputs[0].regions):
            index = node.attrs["index"]
            if len(regions) == 1:
                first[node] = first[node.inputs[0].inputs[index]]
            elif (shared := first[regions[0].outputs[index]]) is first[regions[1].outputs[index]]:
                first[node] = shared
        elif node.op.kind is OpKind.RESULT and node.attrs["index"] < len(node.inputs[0].advanced):
            first[node] = first[node.inputs[0].advanced[node.attrs["index"]]]
