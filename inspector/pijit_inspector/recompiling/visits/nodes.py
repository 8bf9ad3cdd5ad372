"""Computes one trip's worth of a graph from the values that are known, and keeps every version."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pijit.errors import CheckFailed, IRError
from pijit.ir import host, ops
from pijit.ir.arrays import bytes_of, copy_with_strides, strided_array
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.symbolic import name_of, resolve, symbols_in
from pijit.ir.types import NOTHING, Array, TensorType
from pijit.replay.allowed import allow
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.store import progress

MOST_BYTES = 256 << 20
"""Of the values that one stage computes and the replay has not seen."""
UNWRITTEN = 0xA5
"""The bytes of an ``empty`` array. An element that is all of these is taken to be unwritten."""
NOT_TAKEN = "it is in a branch that this visit did not take"
NO_TRIP = "its loop had no trip to make"
MAYBE_NOT_TAKEN = "it is not known which branch was taken"
NOT_RUN = (NOT_TAKEN, NO_TRIP, MAYBE_NOT_TAKEN)
NOT_SEEN = "no variable holds it in this trip or call"
NO_ROOM = "the values of this trip or call are too large to keep them all"
IS_A_LOG = "it is a log, whose items the Run view shows"
IS_UNWRITTEN = "not all of its elements have been written yet"
_FAILURES = (CheckFailed, IRError, ValueError, IndexError, ZeroDivisionError, OverflowError)


class Mismatch(Exception):
    """A node computes something else than the replay has seen."""


def agree(computed: Array, seen: Array) -> bool:
    """Tell whether two values differ by no more than rounding could make them."""
    if computed.shape != seen.shape:
        return False
    if (is_equal := bool((computed == seen).all())) or seen.dtype.kind not in "fc":
        return is_equal
    share = float(np.finfo(seen.dtype).eps) ** 0.6
    scale = float(np.abs(seen[np.isfinite(seen)]).max(initial=0))
    return bool(np.allclose(computed, seen, share, share * scale, equal_nan=True))


def short(line: str) -> str:
    """Drop the type from an array's line, and put its NaNs first, where they are not cut off."""
    kind, *parts = line.split("  ")
    return "  ".join(sorted(parts, key=lambda each: not each.endswith((" NaN", " inf")))) or kind


def _through(view: Node, storage: Array, symbols: Mapping[str, int]) -> Array:
    """Return a view's window on another copy of its storage."""
    chain = []
    while view.op.kind is OpKind.VIEW:
        chain.append(view)
        view = view.inputs[0]
    for each in reversed(chain):
        storage = _evaluate(each, [storage], symbols)
    return storage


def _evaluate(node: Node, operands: list[Array], symbols: Mapping[str, int]) -> Array:
    assert node.op.evaluate is not None
    attrs = node.attrs
    if node.op is not ops.CONST:
        attrs = {name: resolve(value, symbols) for name, value in attrs.items()}
    return np.asarray(node.op.evaluate(*operands, **attrs))


def is_like(node: Node, other: Node) -> bool:
    """Tell whether two stages' nodes of one number are one node. A pass may reuse a number."""
    facts = [(x.op, x.type, x.origin, repr(x.attrs)) for x in (node, other)]
    return facts[0] == facts[1]


class Context(NamedTuple):
    """What the stages of one visit share."""

    trips: Mapping[int, int | None]
    """The trip of some loops by their origins, or None if unknown. Any other is in its first."""
    why_unseen: str
    """Why the replay has no value for a node that cannot be computed, such as an input."""


class NodeValues:
    """The values of one stage. ``seen`` has those that are known, and they are checked.

    An ``earlier`` stage's values are used again where nothing has changed.
    """

    def __init__(
        self,
        graph: Graph,
        seen: Mapping[int, Array],
        symbols: Mapping[str, int],
        context: Context,
        earlier: "NodeValues | None" = None,
    ) -> None:
        self.graph, self.symbols = graph, dict(symbols)
        self._seen, self._earlier = seen, earlier
        self._trips, self._why_unseen = context
        self.nodes = {node.id: node for node in graph.walk()}
        self.arrays: dict[int, Array] = {}
        """Laid out as their types say. Those in ``why_not`` are not to be shown."""
        self.why_not: dict[int, str] = {}
        self.in_first_trip: set[int] = set()
        """The nodes in a loop that is not around the visit."""
        self._summaries: dict[int, str] = {}
        self._results: dict[Node, list[Array | None]] = {}
        self._types, self._storages = graph.results(), graph.storages()
        self._room, self._done = MOST_BYTES, 0
        for id, array in seen.items():
            self._bind(self.nodes[id].type, array)
        with np.errstate(all="ignore"):
            for node in graph.inputs:
                self._settle(node, None)
            self._region(graph)

    def value(self, id: int) -> Array | None:
        return None if id in self.why_not else self.arrays.get(id)

    def shown(self, id: int) -> Array | None:
        """Return a node's value, or of a write that leaves elements unwritten, its own window."""
        if self.why_not.get(id) != IS_UNWRITTEN or self.nodes[id].op.kind is not OpKind.WRITE:
            return self.value(id)
        window = _through(self.nodes[id].inputs[0], self.arrays[id], self.symbols)
        return None if self._is_unwritten(self.nodes[id], window) else window

    def summary(self, id: int) -> str:
        """Describe a node's value in a line, without its type, or return "" if it has none."""
        if id not in self._summaries and (array := self.shown(id)) is not None:
            text = short(describing.one_line(array if array.ndim else array[()]))
            self._summaries[id] = f"wrote {text}" if id in self.why_not else text
        return self._summaries.get(id, "")

    def _bind(self, type: TensorType, array: Array) -> None:
        real = (*array.shape, *(stride // array.itemsize for stride in array.strides))
        for dim, size in zip((*type.shape, *type.strides), real, strict=True):
            if name := name_of(dim):
                self.symbols.setdefault(name, size)

    def _region(self, graph: Graph) -> None:
        for node in graph.nodes:
            self._done += 1
            progress.report("Computing the nodes", self._done, len(self.nodes))
            if node.op is ops.IF:
                self._branch(node)
            elif node.op in ops.LOOPS:
                self._loop(node)
            elif node.op is ops.EXTRACT:
                if (number := self.value(node.inputs[0].id)) is not None:
                    self.symbols[node.attrs["symbol"]] = int(number)
            elif node.op.kind is OpKind.HOST:
                self._call(node)
            elif node.op is ops.RESULT:
                results = dict(enumerate(self._results.get(node.inputs[0], ())))
                self._settle(node, results.get(node.attrs["index"]))
            elif node.type != NOTHING:
                self._compute(node)

    def _skip(self, region: Graph, why: str) -> None:
        self.why_not |= dict.fromkeys((node.id for node in region.walk()), why)

    def _branch(self, node: Node) -> None:
        if (holds := self.value(node.inputs[0].id)) is not None:
            taken = node.regions[not holds]
        else:  # The replay has seen only the arm that it took.
            seen = (x for x in node.regions if any(y.id in self._seen for y in x.walk()))
            taken = next(seen, None)  # type: ignore[assignment]
        for region in node.regions:
            if region is not taken:
                self._skip(region, NOT_TAKEN if taken else MAYBE_NOT_TAKEN)
        if taken:
            self._region(taken)
            self._results[node] = [self.arrays.get(each.id) for each in taken.outputs]

    def _loop(self, node: Node) -> None:
        (body,), trip = node.regions, self._trips.get(node.origin, 0)
        first = [self.arrays.get(each.id) if trip == 0 else None for each in node.inputs]
        bounds = [node.attrs.get(each) for each in ("start", "stop", "step")]
        has_trip = not (ops.is_conditional_loop(node) and first[0] is not None and not first[0])
        if node.op is ops.FOR and trip is not None and self._knows(tuple(bounds)):
            indexes = range(*resolve(tuple(bounds), self.symbols))[trip:]
            has_trip &= bool(indexes)
            if indexes and self.symbols.setdefault(node.attrs["symbol"], indexes[0]) != indexes[0]:
                raise Mismatch(node)
        if not has_trip:
            self._skip(body, NO_TRIP)
            return
        if node.origin not in self._trips:
            self.in_first_trip.update(each.id for each in body.walk())
        for carried, value in zip(body.inputs, first, strict=True):
            self._settle(carried, value)
        self._region(body)

    def _knows(self, dims: tuple[Any, ...]) -> bool:
        return symbols_in(dims) <= self.symbols.keys()

    def _call(self, node: Node) -> None:
        """Run a host op, if it is a pure one of NumPy's and there is a need."""
        results, operands = self._types.get(node, []), [self.value(x.id) for x in node.inputs]
        known = [each for each in operands if each is not None]
        if node.op is ops.DRAW or len(known) < len(operands):
            return
        if self._earlier and all(each.id in self._seen for each in results):
            return
        try:
            allow([call := node.attrs["call"]])
            types, defined = [each.type for each in results], node.symbols_defined
            self._results[node] = [*host.run(node.id, call, known, types, defined, self.symbols)]
        except (*_FAILURES, KeyError):
            return

    def _why_not(self, node: Node) -> str:
        """Say why a node cannot be computed, or return "" if it can."""
        if node.type.is_log or node.root.type.is_log:
            return IS_A_LOG
        for place, each in enumerate(node.inputs):
            is_window = place == 0 and node.op.kind in (OpKind.VIEW, OpKind.WRITE)
            if each.id not in self.arrays or (each.id in self.why_not and not is_window):
                why = self.why_not.get(each.id, "")
                is_passed_on = why == NO_ROOM or why.startswith("it needs")
                return why if is_passed_on else f"it needs %{each.id}, which is not known"
        if missing := node.symbols_used - self.symbols.keys():
            return f"it needs {min(missing)}, which is not known"
        return ""

    def _as_before(self, node: Node) -> Array | None:
        """Return an earlier stage's value of the same node, if it had the very same operands."""
        earlier = self._earlier
        old = earlier.nodes.get(node.id) if earlier else None
        if not (earlier and old and is_like(node, old) and len(old.inputs) == len(node.inputs)):
            return None
        pairs = zip(node.inputs, old.inputs, strict=True)
        is_same = all(self.arrays[x.id] is earlier.arrays.get(y.id) for x, y in pairs)
        return earlier.arrays.get(node.id) if is_same else None

    def _compute(self, node: Node) -> None:
        if why := self._why_not(node):
            self._settle(node, None, why)
            return
        if (value := self._as_before(node)) is not None:
            self._keep(node, value)
            return
        type = node.type.at(self.symbols)
        size = 0 if node.op.kind is OpKind.VIEW else resolve(type.size, {}) * type.dtype.itemsize
        if size > (MOST_BYTES if node.id in self._seen else self._room):
            self._settle(node, None, NO_ROOM)
            return
        self._room -= 0 if node.id in self._seen else size
        try:
            value = self._result(node, type)
        except _FAILURES as error:
            self._settle(node, None, f"it fails on this visit's operands: {error}")
        else:
            self._settle(node, value)

    def _result(self, node: Node, type: TensorType) -> Array:
        operands = [self.arrays[each.id] for each in node.inputs]
        if node.op.kind is OpKind.WRITE:
            storage = copy_with_strides(self.arrays[node.inputs[0].root.id])
            window = _through(node.inputs[0], storage, self.symbols)
            _evaluate(node, [window, *operands[1:]], self.symbols)
            return storage
        value = _evaluate(node, operands, self.symbols)
        if node.op.kind is OpKind.VIEW:
            return value
        value = host.laid_out(value, type)
        if node.op is ops.EMPTY and value.size:
            bytes_of(value)[0].reshape(-1).view(np.uint8).fill(UNWRITTEN)
        return value

    def _is_unwritten(self, node: Node, value: Array) -> bool:
        first = self._storages[node]
        is_from_an_arm = first.op is ops.RESULT and first.inputs[0].op is ops.IF
        if first.op is not ops.EMPTY and not is_from_an_arm:
            return False
        size = min(value.itemsize, 8)
        pattern = np.full(size, UNWRITTEN, np.uint8).view(f"u{size}")
        return bool(
            ((value.real if value.itemsize > 8 else value).view(f"u{size}") == pattern).any()
        )

    def _keep(self, node: Node, value: Array) -> None:
        self.arrays[node.id] = value
        if self._is_unwritten(node, value):
            self.why_not[node.id] = IS_UNWRITTEN

    def _settle(self, node: Node, computed: Array | None, why_not: str = "") -> None:
        """Give a node its value. What the replay has seen has the bits that the Run view shows."""
        seen = None if node.op is ops.EMPTY else self._seen.get(node.id)
        if computed is not None and (seen is None or self._is_unwritten(node, computed)):
            self._keep(node, computed)
        elif seen is None or not self._knows((*node.type.shape, *node.type.strides)):
            self.why_not[node.id] = IS_A_LOG if node.type.is_log else why_not or self._why_unseen
        elif (computed is not None and not agree(computed, seen)) or (
            type := node.type.at(self.symbols)
        ).shape != seen.shape:
            raise Mismatch(node)
        else:
            is_laid_out = TensorType.of(seen).strides == type.strides
            self.arrays[node.id] = seen if is_laid_out else strided_array(type, seen)
