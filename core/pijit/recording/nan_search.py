"""Runs a graph under NumPy, on copies, to find what each op gives and where a NaN first appears."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pijit.capture.model.describe import class_name
from pijit.errors import CheckFailed, Exited, IRError
from pijit.ir import ops
from pijit.ir.arrays import copy_inputs
from pijit.ir.evaluator import EvaluatedFunction
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.types import Array
from pijit.recording.trips import FirstTrips, TripNumbers
from pijit.trace.events import NonFinite, Statistic, Values
from pijit.trace.writer import TraceWriter
from pijit.utils.environment import is_set
from pijit.utils.interrupts import raise_if_interrupt
from pijit.utils.muting import muted

MAX_WORK = 1 << 29
"""The budget of one call, in elements."""
LEAST_WORK = 2048
"""The least that an op counts as."""
NAN, INFINITY = "NaN", "infinity"
_TESTS = {NAN: np.isnan, INFINITY: np.isinf}
OUT_OF_BUDGET = "its budget ended"


class _StopEarly(BaseException):
    pass


def is_made(node: Node) -> bool:
    """Return whether all of a node's value is defined. A view may show what ``np.empty`` left."""
    passes_on = node.op.kind is OpKind.RESULT and node.inputs[0].regions
    return not (node.op.kind is OpKind.VIEW or node.op in (ops.EMPTY, ops.LOG) or passes_on)


def feeders(graph: Graph) -> dict[Node, list[Node]]:
    """Map each node to those whose values reach it directly, through loops and branches too."""
    found = {node: list(node.inputs) for node in graph.walk()}
    for node, results in graph.results().items():
        for region in node.regions:
            for place, result in enumerate(results):
                found[result] = [x for x in found[result] if x is not node]
                found[result] += [
                    *region.outputs[place : place + 1],
                    *region.inputs[place : place + 1],
                ]
            for carried, first, later in zip(
                region.inputs, node.inputs, region.outputs, strict=False
            ):
                found[carried] = [first, later]
    return found


class _Totals:
    """The running statistics of all that one node has given."""

    def __init__(self) -> None:
        self.count = self.nans = self.infinities = self.visits = 0
        self.low, self.high, self.mean = math.inf, -math.inf, 0.0

    def add(self, value: Array) -> None:
        real = np.abs(value) if value.dtype.kind == "c" else value
        finite = real if (usable := np.isfinite(value)).all() else real[usable]
        nans = 0 if finite is real else int(np.isnan(value).sum())
        before = self.count - self.nans - self.infinities
        self.count, self.visits = self.count + value.size, self.visits + 1
        self.nans, self.infinities = (
            self.nans + nans,
            self.infinities + value.size - finite.size - nans,
        )
        if finite.size:
            self.low, self.high = (
                min(self.low, float(finite.min())),
                max(self.high, float(finite.max())),
            )
            self.mean += (
                (float(finite.mean(dtype=float)) - self.mean) * finite.size / (before + finite.size)
            )

    def has(self, kind: str) -> bool:
        return bool(self.nans or (kind == INFINITY and self.infinities))

    def of(self, node: int) -> Statistic:
        known = (
            x if self.low <= self.high and math.isfinite(x) else None
            for x in (self.low, self.mean, self.high)
        )
        low, mean, high = known
        counts = (self.nans, self.infinities, self.visits)
        return Statistic(node, self.count, low, mean, high, *counts)


class SearchResult(NamedTuple):
    statistics: list[Statistic]
    firsts: list[NonFinite]
    why_unfinished: str
    last_trip: tuple[int, ...]


def search(graph: Graph, first_trips: FirstTrips, inputs: Sequence[Array]) -> SearchResult:
    """Evaluate one call, as far as the budget allows."""
    run, trips = EvaluatedFunction(graph).new_run(inputs), TripNumbers(graph, first_trips)
    collector, work = _NodeStatistics(graph), MAX_WORK
    outputs, why = dict[Node, Array](), ""

    def trip() -> tuple[int, ...]:
        return trips.of(run.trips.items())

    def counting(node: Node, value: Array) -> None:
        nonlocal work
        work -= LEAST_WORK if node.op.kind is OpKind.VIEW else max(value.size, LEAST_WORK)
        if work < 0:
            raise _StopEarly
        collector.observe(node, value, trip)

    run.observe, run.observe_operands = counting, collector.prepare
    try:
        with muted(), np.errstate(all="ignore"):  # The real call gives the warnings.
            for node, value in zip(graph.inputs, inputs, strict=True):
                collector.observe(node, value, trip)
            outputs = dict(zip(graph.outputs, run.region(graph, copy_inputs(inputs)), strict=True))
    except _StopEarly:
        why = OUT_OF_BUDGET
    except Exited:
        why = "the graph exits to Python"
    except CheckFailed:
        why = "a check failed"
    except MemoryError:
        why = "memory ran out"
    except IRError as error:
        why = f"the graph is not sound: {error}"
    except Exception as error:  # A fault in the search must not cost the rest of the trace.
        raise_if_interrupt(error)
        if is_set("PIJIT_STRICT"):
            raise
        why = f"a bug in pijit raised {class_name(type(error))}"
    statistics = [totals.of(node.id) for node, totals in collector.totals.items()]
    return SearchResult(statistics, list(collector.firsts(outputs)), why, trip() if why else ())


def searched(
    writer: TraceWriter,
    record: Values,
    graph: Graph,
    first_trips: FirstTrips,
    inputs: Sequence[Array],
) -> Values:
    """Return a kept call's record with what a search finds, and store its statistics."""
    found = search(graph, first_trips, inputs)
    return replace(
        record,
        statistics=writer.blob(found.statistics),
        firsts=found.firsts,
        is_cut=record.is_cut and bool(found.why_unfinished),
        why_unfinished=found.why_unfinished,
        last_trip=found.last_trip,
        is_deferred=False,
    )


def _extent(operand: Array) -> str:
    if not operand.size:
        return "an empty array"
    if operand.size == 1:
        return str(operand.ravel()[0])
    totals = _Totals()
    totals.add(operand)
    parts = [f"{totals.low:.6g} to {totals.high:.6g}"] if totals.low <= totals.high else []
    if totals.nans or totals.infinities:
        parts.append(f"{totals.nans + totals.infinities:,} not finite")
    return " with ".join(parts)


def _name(node: Node) -> str:
    if node.op is ops.INPUT:
        return f"input {node.attrs['name']}"
    if node.op is ops.RESULT:
        call: str = node.inputs[0].attrs["call"]
        return call.partition("(")[0]
    return node.op.name


def _combines(node: Node) -> bool:
    """Return whether a node is a write that does arithmetic, as ``np.add.at`` does."""
    return node.op is ops.SCATTER and bool(node.attrs.get("combine"))


class _NodeStatistics:
    """Sees each value of one run, and notes where NaNs and infinities are born."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.totals = graph, dict[Node, _Totals]()
        self._births: dict[tuple[Node, str], NonFinite] = {}
        self._operands: list[Array] = []
        """Of the node that is running. A host op's serve for its results, which follow it."""

    def prepare(self, node: Node, operands: list[Array]) -> None:
        self._operands = [operands[0].copy(), *operands[1:]] if _combines(node) else operands

    def observe(self, node: Node, value: Array, trip: Callable[[], tuple[int, ...]]) -> None:
        if not is_made(node):
            return
        totals = self.totals.setdefault(node, _Totals())
        before = {NAN: totals.nans, INFINITY: totals.infinities}
        totals.add(value)
        for kind, count in ((NAN, totals.nans), (INFINITY, totals.infinities)):
            is_new = count > before[kind] and (node, kind) not in self._births
            if is_new and (index := self._birthplace(node, kind, value)) is not None:
                shown = [
                    str(np.broadcast_to(operand, value.shape)[index])
                    if node.op.kind is OpKind.ELEMENTWISE
                    else _extent(operand)
                    for operand in self._operands
                ]
                found = (index, str(value[index]), shown, totals.visits - 1, False, trip())
                self._births[node, kind] = NonFinite(
                    kind, node.id, _name(node), node.origin, *found
                )

    def _birthplace(self, node: Node, kind: str, value: Array) -> tuple[int, ...] | None:
        """Return the first element that is a NaN, or an infinity, while no operand of it is."""
        if node.op is ops.CONST or (kind == INFINITY and node.op is ops.INPUT):
            return None  # What the program wrote out is meant, and so is a given infinity.
        if node.op.kind is OpKind.WRITE and not _combines(node):
            return None
        fresh = _TESTS[kind](value)
        for place, operand in enumerate(self._operands):
            is_pointwise = node.op.kind is OpKind.ELEMENTWISE or (_combines(node) and not place)
            had = _TESTS[kind](operand)
            fresh = fresh & ~(had if is_pointwise else had.any())
        if not fresh.any():
            return None
        return tuple(map(int, np.unravel_index(int(np.argmax(fresh)), value.shape)))

    def _may_hold(self, node: Node, kind: str) -> bool:
        """Return whether a node may hold that kind. An infinity may have become a NaN."""
        totals = self.totals.get(node)
        return totals is None or node.op.kind is OpKind.WRITE or totals.has(kind)

    def _masks_out(self, write: Node, value: Node, kind: str) -> bool:
        """Return whether a node is a masked write that stored none of that kind from ``value``."""
        if write.op is not ops.WRITE or ops.is_plain_write(write) or value is not write.inputs[1]:
            return False
        return write in self.totals and not self.totals[write].has(kind)

    def _holders(self, start: list[Node], links: dict[Node, list[Node]], kind: str) -> set[Node]:
        """Return the nodes that ``links`` lead to, through those that may hold that kind."""
        found, pending = set[Node](), list(start)
        while pending:
            if (node := pending.pop()) not in found and self._may_hold(node, kind):
                found.add(node)
                for other in links.get(node, ()):
                    if not (
                        self._masks_out(node, other, kind) or self._masks_out(other, node, kind)
                    ):
                        pending.append(other)
        return found

    def _is_internal(self, node: Node, kind: str, users: dict[Node, list[Node]]) -> bool:
        """Return whether a value stays among the nodes of one decomposed NumPy call."""
        holders = self._holders([node], users, kind)
        return node.op is not ops.INPUT and all(
            users[each] and all(user.origin == node.origin for user in users[each])
            for each in holders
        )

    def firsts(self, outputs: dict[Node, Array]) -> Iterator[NonFinite]:
        """Yield the first NaN and infinity that lead to a result, or else the first of all."""
        if not self._births:
            return
        sources, users = feeders(self.graph), defaultdict[Node, list[Node]](list)
        for node, feeding in sources.items():
            for source in feeding:
                users[source].append(node)
        chosen: dict[tuple[Node, str], bool] = {}
        for kind in _TESTS:
            spoiled = [
                node
                for node, value in outputs.items()
                if np.isnan(value).any() or _TESTS[kind](value).any()
            ]
            reached = self._holders(spoiled, sources, kind)
            born = [node for node, each in self._births if each == kind]
            candidates = chain(
                (node for node in born if node in reached),
                (node for node in born if not self._is_internal(node, kind, users)),
            )
            if first := next(candidates, None):
                chosen[first, kind] = first in reached
        for key, birth in self._births.items():
            if key in chosen:
                yield replace(birth, reaches_result=chosen[key])
