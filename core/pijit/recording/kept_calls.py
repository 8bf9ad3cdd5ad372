"""Chooses the calls of a graph whose inputs a trace keeps, and stores those within a budget.

A reader computes from them the tiles, each op's statistics, and the operands of a NaN.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from pijit.backends.transaction import NO_NODE
from pijit.errors import CheckFailed
from pijit.ir import draws, ops
from pijit.ir.graph import Graph
from pijit.ir.types import DTYPE_NAMES, Array
from pijit.passes.float_tests import NO_ERROR
from pijit.recording.nan_search import INFINITY, NAN, OUT_OF_BUDGET, searched
from pijit.recording.trips import FirstTrips
from pijit.trace import events
from pijit.trace.writer import TraceWriter

MOST_KEPT = 6
"""Of one graph's calls."""
MAX_INPUT_BYTES = 256 << 20
"""A reader takes no blob of twice this."""
MAX_WORK, WARY_WORK, LEAST_WORK = 1 << 28, 1 << 24, 1 << 15
"""Elements that wary runs test: in all, at first and after each flag, and at least in one."""


def little_endian(array: Array) -> bytes:
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def can_run_in_a_reader(graph: Graph) -> bool:
    """Return whether all of a graph's host ops are NumPy's own. A reader calls no others."""
    calls = (node.attrs["call"] for node in graph.walk() if node.op is ops.HOST)
    return all(each.startswith(("np.", "ndarray.")) or draws.is_draw(each) for each in calls)


def _worst(arrays: Sequence[Array]) -> str:
    """Return whether the arrays hold a NaN, or else an infinity. It is "" for neither."""
    spoiled = [x for x in arrays if x.dtype.kind in "fc" and not np.isfinite(x).all()]
    if any(np.isnan(each).any() for each in spoiled):
        return NAN
    return INFINITY if spoiled else ""


class Allowance:
    """The bytes that values may take. Equal inputs are stored, and charged, once."""

    def __init__(self, writer: TraceWriter, size: int) -> None:
        self._writer, self.size, self.used = writer, size, 0
        self._stored: set[str] = set()

    @property
    def left(self) -> int:
        return self.size - self.used

    def store(self, graph: Graph, arrays: Sequence[Array]) -> list[events.Input]:
        """Store a call's inputs, or only their types if they do not all fit."""
        fits = sum(each.nbytes for each in arrays) <= min(self.left, MAX_INPUT_BYTES)
        inputs = []
        for node, array in zip(graph.inputs, arrays, strict=True):
            data = self._writer.numbers(little_endian(array)) if fits else ""
            if data and data not in self._stored:
                self._stored.add(data)
                self.used += array.nbytes
            dtype = DTYPE_NAMES[array.dtype]
            inputs.append(events.Input(node.attrs["name"], dtype, array.shape, data))
        return inputs


class _Outcome(NamedTuple):
    """What sets a run apart from others. One call is kept for each."""

    errors: int = 0
    worst: str = ""
    failed_check: str = ""


_CLEAN = _Outcome()


class KeptCalls:
    """The ``RunKeeper`` of one graph. Unless it ``may_defer``, it searches each call at once."""

    def __init__(
        self,
        writer: TraceWriter,
        allowance: Allowance,
        graph: Graph,
        first_trips: FirstTrips,
        inputs: Sequence[Array],
        may_defer: bool,
    ) -> None:
        """Do the long work for the call that compiles the graph. ``begin`` adds its record."""
        self._writer, self._allowance, self._graph = writer, allowance, graph
        self._first_trips, self._may_defer = first_trips, may_defer
        self.is_wary, self.is_done = True, False
        self._work, self._wary_work, self._kept = MAX_WORK, WARY_WORK, 1
        self._seen, self._has_run = {_CLEAN}, False
        self.first = self._stored(0, 0, inputs)
        if not may_defer:
            self.first = self._searched(self.first, inputs)

    def _stored(self, graph: int, call: int, inputs: Sequence[Array]) -> events.Values:
        stored, nothing = self._allowance.store(self._graph, inputs), self._writer.blob([])
        record = events.Values(0, graph, call, stored, nothing, [], is_cut=False)
        if all(each.data for each in stored):
            return replace(record, is_deferred=True)
        return replace(record, why_unfinished=events.NO_ROOM)

    def _searched(self, record: events.Values, inputs: Sequence[Array]) -> events.Values:
        return searched(self._writer, record, self._graph, self._first_trips, inputs)

    def _add(self, record: events.Values) -> events.Values:
        self._writer.add(record := replace(record, id=self._writer.new_id(events.Values)))
        return record

    def begin(self, graph: int, call: int) -> None:
        self.first = self._add(replace(self.first, graph=graph, call=call))

    def _charge(self, errors: int, arrays: Sequence[Array]) -> None:
        work = max(sum(each.size for each in arrays), LEAST_WORK)
        self._work -= work
        self._wary_work = WARY_WORK if errors else self._wary_work - work
        self.is_wary = self._wary_work > 0

    def _answerable(self, record: events.Values, inputs: Sequence[Array]) -> events.Values:
        """Search a suspect call now, if a reader could not."""
        needs_search = record.why_unfinished == events.NO_ROOM or (
            record.is_deferred and not self._may_defer
        )
        return self._searched(record, inputs) if needs_search else record

    def hear(
        self, call: int, inputs: Sequence[Array], errors: int, ending: Sequence[Array] | CheckFailed
    ) -> bool:
        """Hear how a run has ended, and keep its call if that is news. Return whether it wrote."""
        if isinstance(ending, CheckFailed):
            if ending.node == NO_NODE and ending.that != NO_ERROR:  # Memory has run out.
                return False
            outcome = _Outcome(failed_check=ending.that)
            self._charge(errors, ())
        else:
            outcome = _Outcome(errors, _worst(outputs := [*map(np.asarray, ending)]))
            self._charge(errors, outputs)
        # Each time that Python takes over to give a warning, it may be of another line.
        is_news = outcome not in self._seen or outcome.failed_check == NO_ERROR
        is_first, self._has_run = not self._has_run and call == self.first.call, True
        self._seen.add(outcome)
        if is_first:
            self._judge_first(outcome, [*map(np.asarray, inputs)])
        elif is_news:
            self._keep(call, outcome, [*map(np.asarray, inputs)])
        self.is_done = outcome.worst == NAN
        if not self.is_done and (self._work < 0 or self._kept >= MOST_KEPT):
            self._give_up(call)
        return is_first or is_news or self.is_done

    def _judge_first(self, outcome: _Outcome, inputs: Sequence[Array]) -> None:
        record = self.first
        if outcome == _CLEAN and _worst(inputs) != NAN:
            record = replace(record, is_clean=True)
        elif record.is_deferred or record.why_unfinished == events.NO_ROOM:
            record = self._answerable(replace(record, is_cut=outcome.worst == NAN), inputs)
        self._writer.amend(record)

    def _keep(self, call: int, outcome: _Outcome, inputs: Sequence[Array]) -> None:
        record = replace(self._stored(self.first.graph, call, inputs), is_cut=outcome.worst == NAN)
        self._add(self._answerable(record, inputs))
        self._kept += 1

    def _give_up(self, call: int) -> None:
        self.is_done, nothing = True, self._writer.blob([])
        self._add(events.Values(0, self.first.graph, call, [], nothing, [], True, OUT_OF_BUDGET))
