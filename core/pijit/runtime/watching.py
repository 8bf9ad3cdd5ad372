"""Runs a graph under NumPy, on copies, to find what each op gives and where a NaN first appears."""

import math
import types
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from pijit.capture.prelude import Prelude
from pijit.errors import CheckFailed
from pijit.ir import ops
from pijit.ir.graph import Graph, Kind, Node
from pijit.ir.types import Array
from pijit.muting import muted
from pijit.runtime.evaluator import EvaluatedFunction, Observer
from pijit.simulator.machine import copied
from pijit.trace.events import NonFinite, Statistic

MAX_WORK = 1 << 29
"""For each graph over all its calls, in elements. An op counts as at least ``LEAST_WORK``."""
LEAST_WORK = 2048
NAN, INFINITY = "NaN", "infinity"
_TESTS = {NAN: np.isnan, INFINITY: np.isinf}
Fetcher = Callable[[types.FunctionType, list[Any]], Sequence[Array] | None]


class _Stop(BaseException):
    pass


def input_fetcher(prelude: Prelude) -> Fetcher:
    """Gives the graph's inputs if the guards hold. It stops there, before the first effect."""

    def stop(*inputs: Array) -> None:
        raise _Stop(inputs)

    run = prelude.link(stop, None)

    def fetch(function: types.FunctionType, state: list[Any]) -> Sequence[Array] | None:
        try:
            run(function, list(state))
        except _Stop as stopped:
            return [np.asarray(each) for each in stopped.args[0]]
        return None

    return fetch


def copies(inputs: Sequence[Array]) -> list[Array]:
    return [copied(np.asarray(each)) for each in inputs]


def is_made(node: Node) -> bool:
    """Whether all of a node's value is defined. A view may show what ``np.empty`` left there."""
    passes_on = node.op.kind is Kind.RESULT and node.inputs[0].regions
    return not (node.op.kind is Kind.VIEW or node.op is ops.EMPTY or passes_on)


def feeders(graph: Graph) -> dict[Node, list[Node]]:
    """For each node, those whose values reach it directly, through loops and branches too."""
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

    def of(self, node: int) -> Statistic:
        known = (
            x if self.low <= self.high and math.isfinite(x) else None
            for x in (self.low, self.mean, self.high)
        )
        low, mean, high = known
        return Statistic(node, self.count, low, mean, high, self.nans, self.infinities)


class Seen(NamedTuple):
    statistics: list[Statistic]
    firsts: list[NonFinite]
    is_cut: bool


class Watch:
    def __init__(self, graph: Graph) -> None:
        self.graph, self._function = graph, EvaluatedFunction(graph)
        self._work, self._is_first = MAX_WORK, True

    def _run(self, inputs: Sequence[Array], observe: Observer | None) -> set[Node] | None:
        """The outputs that are not all finite. None if the budget ended first."""

        def counting(node: Node, value: Array) -> None:
            self._work -= max(value.size * (node.op.kind is not Kind.VIEW), LEAST_WORK)
            if self._work < 0:
                raise _Stop
            if observe:
                observe(node, value)

        try:
            with muted():  # The real call gives a host op's warnings.
                outputs = self._function(*copies(inputs), observe=counting)
        except _Stop:
            return None
        except (CheckFailed, MemoryError):
            return set()
        pairs = zip(self.graph.outputs, outputs, strict=True)
        return {node for node, value in pairs if not np.isfinite(value).all()}

    def look(self, inputs: Sequence[Array]) -> Seen | None:
        """None for a later call whose results are all finite."""
        is_first, self._is_first = self._is_first, False
        if not is_first and self._run(inputs, None) == set():
            return None
        self._work = max(self._work, MAX_WORK // 8) if self._work >= 0 else -1
        study = _Study(self.graph)
        with np.errstate(all="ignore"):
            for node, value in zip(self.graph.inputs, inputs, strict=True):
                study.observe(node, value)
        spoiled = self._run(inputs, study.observe)
        statistics = [totals.of(node.id) for node, totals in study.totals.items()]
        firsts = list(study.firsts(spoiled or set()))
        is_news = is_first or spoiled is None or any(each.reaches_result for each in firsts)
        return Seen(statistics, firsts, spoiled is None) if is_news else None


class _Study:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.totals = graph, dict[Node, _Totals]()
        self._latest: dict[Node, Array] = {}
        self._births: dict[tuple[Node, str], NonFinite] = {}
        self._users = Counter(operand for node in graph.walk() for operand in node.inputs)

    def observe(self, node: Node, value: Array) -> None:
        if is_made(node):
            totals = self.totals.setdefault(node, _Totals())
            before = {NAN: totals.nans, INFINITY: totals.infinities}
            totals.add(value)
            for kind, count in ((NAN, totals.nans), (INFINITY, totals.infinities)):
                if count > before[kind] and (node, kind) not in self._births:
                    self._note(node, kind, value, totals.visits - 1)
        self._latest[node] = value
        for operand in node.inputs:
            self._users[operand] -= 1
            if not self._users[operand] and node in self._top:
                self._latest.pop(operand, None)

    @cached_property
    def _top(self) -> set[Node]:
        """Outside loops, a value can be let go after its last use."""
        return set(self.graph.nodes)

    def _note(self, node: Node, kind: str, value: Array, visit: int) -> None:
        """A birth is an element that is of that kind while no operand of it is."""
        sources = node.inputs[0].inputs if node.op is ops.RESULT else node.inputs
        operands, fresh = [self._latest.get(each) for each in sources], _TESTS[kind](value)
        is_pointwise = node.op.kind is Kind.ELEMENTWISE
        if node.op is ops.CONST or node.op.kind is Kind.WRITE or (kind == INFINITY and not sources):
            return  # An infinity that the program wrote out or was given is meant.
        for operand in (each for each in operands if each is not None):
            had = _TESTS[kind](operand)
            fresh = fresh & ~(had if is_pointwise else had.any())
        if not fresh.any():
            return
        index = tuple(map(int, np.unravel_index(int(np.argmax(fresh)), value.shape)))
        shown = [
            str(np.broadcast_to(operand, value.shape)[index])
            if is_pointwise and operand is not None
            else self._range(source)
            for source, operand in zip(sources, operands, strict=True)
        ]
        name = (
            node.inputs[0].attrs["call"].partition("(")[0]
            if node.op is ops.RESULT
            else node.op.name
        )
        name = f"input {node.attrs['name']}" if node.op is ops.INPUT else name
        found = (index, str(value[index]), shown, visit, False)
        self._births[node, kind] = NonFinite(kind, node.id, name, node.origin, *found)

    def _range(self, node: Node) -> str:
        totals = self.totals.get(node.root)
        return f"{totals.low:.6g} to {totals.high:.6g}" if totals else str(node.type)

    def firsts(self, spoiled: set[Node]) -> Iterator[NonFinite]:
        """For each kind, the earliest that leads to a result, or else the earliest of all."""
        sources, reached, pending = feeders(self.graph), set[Node](), list(spoiled)
        while pending:
            totals = self.totals.get(node := pending.pop())
            is_clean = totals and not (totals.nans or totals.infinities)
            if node not in reached and not (is_clean and node.op.kind is not Kind.WRITE):
                reached.add(node)
                pending += sources[node]
        chosen: dict[str, NonFinite] = {}
        for (node, kind), birth in sorted(
            self._births.items(), key=lambda x: x[0][0] not in reached
        ):
            chosen.setdefault(kind, replace(birth, reaches_result=node in reached))
        order = list(self._births.values())
        yield from sorted(
            chosen.values(), key=lambda x: order.index(replace(x, reaches_result=False))
        )
