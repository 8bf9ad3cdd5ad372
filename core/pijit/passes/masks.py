"""Turns an elementwise update through a mask, ``a[m] = f(a[m])``, into a select.

A *packed* value holds only the elements that the mask picks. Each gets a *twin* of full shape.

``f`` is then computed everywhere, which needs no count, no packing and no unpacking. What did
those is left for ``remove_dead_code``. A mask is often there to keep an op from failing, as in
``a[a > 0] = 1 / a[a > 0]``. So such an op gets 1 for what is not picked, and raises no flag.

Other threads may be writing the other elements of the caller's arrays. So those get a masked write,
and only the graph's own arrays are stored whole.
"""

import math
from collections.abc import Iterable

import numpy as np

from pijit.ir import float_errors, ops
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.types import TensorType
from pijit.ir.windows import window
from pijit.passes.driver import Rewrite, Rewriter, apply_rule

COSTLY = 12
"""The cost of a math function."""


def _original(mask: Node) -> Node:
    while mask.op in (ops.COPY, ops.CONFORM):
        mask = mask.inputs[0]
    return mask


def _packed_sources(place: Node, positions: dict[Node, int]) -> dict[Node, int] | None:
    """Map the packed values that a ``place`` stores to the positions of their last uses.

    Return None unless all are elementwise functions of what one mask picks, in one region.
    """
    target, value, mask = place.inputs
    rank = target.type.rank - mask.type.rank + 1
    last_use: dict[Node, int] = {}
    pending = [(value, place)]
    while pending:
        node, user = pending.pop()
        if node.type.rank < rank or node.type.shape[0] == 1:
            continue  # It is the same for every element that is picked.
        is_new = node not in last_use
        last_use[node] = max(last_use.get(node, 0), positions[user])
        if node not in positions:
            return None
        if node.op is ops.COMPRESS:
            if len(node.inputs) == 1:
                return None
            own = node.inputs[1]
            if _original(own) is not _original(mask) or own.type.shape != mask.type.shape:
                return None
        elif ops.is_plain_write(node):  # As in ``a[m] += 1``.
            whole, update = node.inputs
            is_whole = window(whole) == window(node) and update.type.shape == node.type.shape
            if not is_whole or update.op.kind is not OpKind.ELEMENTWISE:
                return None
            if is_new:
                pending.append((update, node))
        elif node.op.kind is OpKind.ELEMENTWISE or node.op is ops.CONFORM:
            # A view is read by whatever uses it, and a new value where it is computed.
            is_view = node.op is ops.CONFORM
            pending += [(x, user if is_view else node) for x in node.inputs if is_new or is_view]
        else:
            return None
    return last_use


def _is_profitable(place: Node, packed: Iterable[Node]) -> bool:
    """Return whether a select pays even if few elements are picked.

    It does not for a costly ``f``, or if it reads a whole array only to store a constant through a
    mask that is already in memory.
    """
    costs = [node.op.cost for node in packed]
    return max(costs) < COSTLY if costs else place.inputs[2].root.op is not ops.INPUT


def _has_a_domain(node: Node) -> bool:
    """Return whether an op fails for ordinary values of its last operand, but not for 1."""
    errors = float_errors.of_node(node) & (float_errors.DIVIDE | float_errors.INVALID)
    return bool(errors) and node.op not in (ops.ADD, ops.SUB, ops.MUL, ops.MUL_ADD)


def _spread(mask: Node, rank: int, rewriter: Rewriter) -> Node:
    """Return a mask of an array's first axes as one that broadcasts against the array."""
    extra = (1,) * (rank - mask.type.rank)
    return rewriter.emit(ops.RESHAPE, mask, shape=mask.type.shape + extra) if extra else mask


def _shared_storages(graph: Graph, storages: dict[Node, Node]) -> set[Node]:
    """Return the graph's inputs, and the storages that a loop may swap with one of them."""
    swaps = [
        {storages[before], storages[after]}
        for loop in graph.walk()
        if loop.op in ops.LOOPS
        for before, after in zip(loop.inputs, loop.regions[0].outputs, strict=True)
    ]
    shared = set(graph.inputs)
    while reached := [pair for pair in swaps if pair & shared and pair - shared]:
        shared.update(*reached)
    return shared


class _MaskRewrites:
    """The ids of the ``place`` nodes to rewrite, and of the packed values that get a twin."""

    def __init__(self, graph: Graph) -> None:
        self.places: set[int] = set()
        self.packed: set[int] = set()
        self.overwritten: set[int] = set()
        """Those whose source is written before its last use, so that the twin must be a copy."""
        self.twins: dict[int, Node] = {}
        self.guarded: dict[int, int] = {}
        """For each packed op that has a domain, an earlier ``compress`` whose mask it can read."""
        self._masks: dict[int, Node] = {}
        for region in graph.with_regions():
            if any(node.op is ops.PLACE for node in region.nodes):
                self._add(region)
        self.shared: set[int] = set()
        """The nodes that may live in the caller's memory."""
        if self.places:
            storages = graph.storages()
            shared = _shared_storages(graph, storages)
            self.shared = {node.id for node, storage in storages.items() if storage in shared}

    def _add(self, region: Graph) -> None:
        """Plan one region's rewrites. ``ends`` has where each storage version is overwritten."""
        positions = {node: position for position, node in enumerate(region.nodes)}
        ends: dict[Node, int] = {}
        for node, position in positions.items():
            for each in node.with_contents():
                if each.op.kind is OpKind.WRITE:
                    ends.setdefault(each.inputs[0].root, position)
                elif each.op in ops.LOOPS:
                    ends.update({x: ends.get(x, position) for x in each.inputs})
            if node.op is ops.IF:
                outputs = (output for arm in node.regions for output in arm.outputs)
                ends.update({x: ends.get(x, position) for x in outputs})
        for place in region.nodes:
            if place.op is not ops.PLACE or (found := _packed_sources(place, positions)) is None:
                continue
            if not _is_profitable(place, found):
                continue
            self.places.add(place.id)
            for node, last_use in found.items():
                self.packed.add(node.id)
                if node.op is ops.COMPRESS and ends.get(node.inputs[0].root, last_use) < last_use:
                    self.overwritten.add(node.id)
            for node in filter(_has_a_domain, found):
                first = min((x for x in found if x.op is ops.COMPRESS), key=positions.__getitem__)
                if ends.get(first.inputs[1].root, math.inf) > positions[node]:
                    self.guarded[node.id] = first.id

    def rule(self, node: Node, rewriter: Rewriter) -> Node | None:
        if node.id in self.packed:
            self.twins[node.id] = self._twin(node, rewriter)
        if node.id not in self.places:
            return None
        target, value, mask = node.inputs
        mask = _spread(mask, target.type.rank, rewriter)
        value = self.twins.get(value.id, value)
        if node.id not in self.shared:
            chosen = rewriter.emit(ops.WHERE, mask, value, target)
            return rewriter.emit(ops.WRITE, target, chosen, type=node.type)
        if value.root is target.root:
            value = rewriter.emit(ops.COPY, value)
        return rewriter.emit(ops.WRITE, target, value, mask, type=node.type)

    def _twin(self, node: Node, rewriter: Rewriter) -> Node:
        """Emit a packed value's twin right beside it, so that both see the same storage."""
        if node.op is ops.COMPRESS:
            source, self._masks[node.id] = node.inputs
            return rewriter.emit(ops.COPY, source) if node.id in self.overwritten else source
        if node.op is ops.WRITE:
            return self.twins[node.inputs[1].id]
        if node.op is ops.CONFORM:
            twin, rest = self.twins[node.inputs[0].id], node.type.shape[1:]
            shape = twin.type.shape[: twin.type.rank - len(rest)] + rest
            return rewriter.emit(ops.CONFORM, twin, shape=shape)
        operands = [self.twins.get(operand.id, operand) for operand in node.inputs]
        if node.id in self.guarded and node.inputs[-1].id in self.twins:
            last = operands[-1]
            mask = _spread(self._masks[self.guarded[node.id]], last.type.rank, rewriter)
            type = TensorType(last.type.dtype, (), (), scalar=True)
            one = rewriter.emit(ops.CONST, type=type, **ops.const_attrs(np.ones((), type.dtype)))
            operands[-1] = rewriter.emit(ops.WHERE, mask, last, one)
        return rewriter.emit(node.op, *operands, **node.attrs)


def select_masked(graph: Graph) -> tuple[Graph, list[Rewrite]]:
    """Compute an update through a mask everywhere, and keep it only where the mask is true."""
    plan = _MaskRewrites(graph)
    return apply_rule(graph, plan.rule) if plan.places else (graph, [])
