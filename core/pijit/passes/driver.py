"""Applies a rule to each node in turn. The driver, not the rule, keeps origins and the record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, Final, Literal, NamedTuple

from msgspec import Struct

from pijit.ir import ops
from pijit.ir.graph import NO_ORIGIN, Attrs, Graph, Node, OpDef, OpKind
from pijit.ir.types import TensorType


class Verdict(Enum):
    """What a rule returns in place of a node."""

    REMOVE = "remove"


REMOVE: Final = Verdict.REMOVE


class Rewrite(NamedTuple):
    """A record that ``node`` gave way to ``replacement``, or was removed if that is None."""

    node: Node
    replacement: Node | None


class PassResult(NamedTuple):
    """The graph after a pass, with what the pass changed and its one-line description."""

    name: str
    graph: Graph
    rewrites: list[Rewrite]
    rule: str = ""


def _written_and_returned(graph: Graph) -> tuple[set[int], set[int]]:
    """Return the ids of the storage versions that are written, and of those that are returned."""
    kinds = OpKind.WRITE, OpKind.CONTROL, OpKind.HOST
    acting = [node for node in graph.walk() if node.op.kind in kinds]
    regions = [graph, *(region for node in acting for region in node.regions)]
    written = [version for node in acting for version in ops.consumed(node)]
    returned = [node.root for region in regions for node in region.outputs]
    return _with_host_ops(written), _with_host_ops(returned)


def _with_host_ops(versions: list[Node]) -> set[int]:
    """Return the ids of some versions, and of the host ops whose results they are."""
    owners = (each.inputs[0] for each in versions if each.op is ops.RESULT)
    return {each.id for each in versions} | {each.id for each in owners if each.op is ops.HOST}


class Rewriter:
    """What a rule may use: facts about the graph, a memo, and a way to add nodes."""

    def __init__(self, graph: Graph) -> None:
        self._written, self._returned = _written_and_returned(graph)
        self.memo: dict[Any, Node] = {}
        """A rule may add to it, but not change what is there."""
        self.rewrites: list[Rewrite] = []
        self.loop_depth = 0
        self._current: dict[Node, Node] = {}
        self._nodes: list[Node] = []
        self._origin = NO_ORIGIN
        self._next_id = max([node.id for node in graph.walk()], default=-1) + 1

    def is_written(self, node: Node) -> bool:
        return node.root.id in self._written

    def is_pinned(self, node: Node) -> bool:
        """Return whether the node's storage is written or returned, and so cannot be shared."""
        return self.is_written(node) or node.root.id in self._returned

    def emit(self, op: OpDef, *inputs: Node, type: TensorType | None = None, **attrs: Any) -> Node:
        """Make a node and add it to the current region. Its type is inferred unless given."""
        if type is None:
            assert op.infer is not None
            type = op.infer([operand.type for operand in inputs], attrs)
        self.keep(node := self.make(op, inputs, attrs, type))
        return node

    def make(self, op: OpDef, inputs: tuple[Node, ...], attrs: Attrs, type: TensorType) -> Node:
        """Return a new node that is in no region yet."""
        self._next_id += 1
        return Node(self._next_id - 1, op, inputs, attrs, type, self._origin)

    def emit_copy(self, node: Node, regions: Sequence[Graph]) -> Node:
        """Add a copy of a node with a new id and these regions, and return it."""
        copy = self.make(node.op, node.inputs, node.attrs, node.type)
        copy.regions = tuple(regions)
        self.keep(copy)
        return copy

    def keep(self, node: Node) -> None:
        """Put a node in the region that is being rewritten."""
        self._nodes.append(node)

    def rewrite(self, graph: Graph, rule: Rule) -> Graph:
        """Apply a rule to each node of a region, inner regions first, and return the new region."""
        outer_nodes, self._nodes = self._nodes, []
        replaced = self._current.keys()
        for original in graph.nodes:
            is_affected = original.regions or not replaced.isdisjoint(original.inputs)
            node = self._updated(original, rule) if is_affected else original
            self._origin = node.origin
            replacement = rule(node, self)
            if replacement is None:
                self._nodes.append(node)
                if is_affected:
                    self._current[original] = node
            elif replacement is REMOVE:
                self.rewrites.append(Rewrite(node, None))
            else:
                self.rewrites.append(Rewrite(node, replacement))
                self._current[original] = replacement
                for marked in (self._written, self._returned):
                    if node.id in marked:
                        marked.add(replacement.id)
        nodes, self._nodes = self._nodes, outer_nodes
        return Graph(graph.name, graph.inputs, tuple(nodes), self._lookup(graph.outputs))

    def _lookup(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(map(self._current.get, nodes, nodes))

    def _updated(self, node: Node, rule: Rule) -> Node:
        """Return a node with its operands replaced and its regions rewritten."""
        inputs = self._lookup(node.inputs)
        regions = []
        outer_depth = self.loop_depth
        if node.op in ops.LOOPS:
            self.loop_depth += 1
        for region in node.regions:
            known = len(self.memo)
            regions.append(self.rewrite(region, rule))
            while len(self.memo) > known:  # What a region defines is not visible after it.
                self.memo.popitem()
        self.loop_depth = outer_depth
        return Node(node.id, node.op, inputs, node.attrs, node.type, node.origin, tuple(regions))


Rule = Callable[[Node, Rewriter], Node | Literal[Verdict.REMOVE] | None]


def apply_rule(graph: Graph, rule: Rule) -> tuple[Graph, list[Rewrite]]:
    """Rewrite a graph. A rule returns a node's replacement, ``REMOVE``, or None to keep it."""
    rewriter = Rewriter(graph)
    return rewriter.rewrite(graph, rule), rewriter.rewrites


class Pass(Struct, frozen=True):
    """A named transformation of a graph."""

    name: str
    apply: Callable[[Graph], tuple[Graph, list[Rewrite]]]
    rule: Rule | None = None

    @property
    def purpose(self) -> str:
        """The first line of its function's docstring."""
        function: Any = self.rule or self.apply
        return (getattr(function, "func", function).__doc__ or "").partition("\n")[0]

    @staticmethod
    def of_rule(name: str, rule: Rule) -> Pass:
        return Pass(name, lambda graph: apply_rule(graph, rule), rule)


def run_passes(graph: Graph, passes: Sequence[Pass]) -> list[PassResult]:
    """Run the passes in order, and return the result of each."""
    results = []
    for step in passes:
        graph, rewrites = step.apply(graph)
        results.append(PassResult(step.name, graph, rewrites, step.purpose))
    return results
