"""Bounds a jitted function's compiles, and its dispatch, by the work that they save.

All of it is estimated from counts and sizes, in nanoseconds, so each run makes the same choices.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pijit.auto import costs
from pijit.backends.protocol import Backend
from pijit.capture.frame import ENTRY, Capture
from pijit.dispatch.cache import CacheEntry, ResumePoint
from pijit.ir import ops, work
from pijit.ir.graph import Graph
from pijit.ir.routines.forms import routine_of_node

REASON = "not-worth-it"
OVERSPENT = (
    "its compiles have cost more than they have saved so far, so this runs as plain Python "
    "until it has been needed often enough. Hint: keep the inputs' dtypes and ranks the same"
)
HOST_OPS_IN_A_LOOP = (
    "its loop is mostly host ops on small arrays, which plain Python runs faster. "
    "Hint: stack the small arrays, and make one call for all of them"
)
LOOP_AROUND_A_BREAK = (
    "each trip breaks, and does too little in between to make up for that, so Python runs the "
    "loop. Hint: move the break out of the loop, or into a branch that is rarely taken"
)
SHORT_CALLS = (
    "each call does too little between its breaks and host ops to gain, so it runs as plain "
    "Python. Hint: jit its caller instead, or give each call more work"
)
LONG_CAPTURE = "reading its code would take longer than compiling it can save"
FREE = 1_000_000_000
"""What a jitted function may spend on compiles before they have saved anything."""
TOLERATED_LOSS = 3_000_000
"""Dispatch may lose this much before plain Python takes over."""
_FREE_COMPILES = 2
"""At a function's start or a loop's head. The second is the one whose sizes may change."""
_TIMES_THE_LARGEST = 3
_LEAST_MISSED = 20_000
"""What a refused compile is taken to have missed, if no earlier one says more."""
_STEP, _GUARD, _ENTRY = 12, 25, 700
_ROUTINE = 1000
"""What a host op saves at the least, if it needs no Python."""
_UNKNOWN_TRIPS = 1000
_LARGE_ARRAY = 4096
_FIRST_REST, _LONGEST_REST = 20_000, 5_000_000
"""In calls."""


class Declined(Exception):
    """Raised by ``Budget.admit``: the capture is dropped, for the reason given."""


def compile_cost(captured: Capture) -> int:
    graph = captured.prelude.graph
    return costs.CAPTURE + (costs.GRAPH + costs.NODE * sum(1 for _ in graph.walk()) if graph else 0)


def _saving(graph: Graph, unknown_size: int, is_repeated: bool = False) -> int:
    total, results = 0, graph.results() if any(x.op is ops.HOST for x in graph.nodes) else {}
    own = {*graph.inputs, *graph.nodes} if results else set()
    for node in graph.nodes:
        if node.op is ops.HOST:
            is_hoisted = is_repeated and own.isdisjoint(each.root for each in node.inputs)
            is_quick = routine_of_node(node, results) or (is_hoisted and not node.symbols_defined)
            total += _ROUTINE if is_quick else -costs.HOST_OP
        elif node.op in ops.LOOPS:
            trip = _saving(node.regions[0], unknown_size, is_repeated=True)
            total += work.trips_of(node, _UNKNOWN_TRIPS) * trip
        elif node.regions:
            total += max(_saving(region, unknown_size) for region in node.regions)
        else:
            total += work.nanoseconds(node, lambda n: n if isinstance(n, int) else unknown_size)
    return total


def gain_of(captured: Capture) -> int:
    """Return what one run of an entry saves over plain Python. A loss is negative."""
    graph = captured.prelude.graph
    largest = max((each.size for each in captured.examples), default=1)
    gain = _STEP * captured.steps - _ENTRY - _GUARD * len(captured.guards.guards)
    gain += _saving(graph, largest) if graph else 0
    if captured.stop is not None:
        return gain - costs.BREAK
    has_host_op = graph is not None and any(node.op is ops.HOST for node in graph.walk())
    return gain if has_host_op else max(gain, 0)  # The user asked for that much.


def _has_changing_sizes(graph: Graph | None) -> bool:
    nodes = (x for x in graph.walk() if x.op.kind in ops.COMPUTING_KINDS) if graph else ()
    return any(not isinstance(size, int) for node in nodes for size in work.sizes_of(node))


class Budget:
    """The account of one jitted function, with the callees that break inside it."""

    most_steps: int | None = None
    """How many instructions one capture may trace."""

    def __init__(self, allowance: float = FREE) -> None:
        self.allowance, self._spent, self._largest = allowance, 0, 0
        self.balance = 0
        """What the entries that end at a break, or that lose, have saved in all."""
        self._best_balance = self._quick_gain = self._missed = 0
        self._rest, self._sizes_change = _FIRST_REST, False

    def allows(self, point: ResumePoint, calls: int) -> bool:
        """Return whether to compile here now. Each refusal brings a later compile nearer."""
        if len(point.entries) < _FREE_COMPILES and (point.index == ENTRY or point.is_loop_head):
            return True
        if self.left(calls) + max(_TIMES_THE_LARGEST * self._largest - self.allowance, 0) >= 0:
            return True
        self._missed += max([_LEAST_MISSED, *(entry.gain for entry in point.entries)])
        return False

    def admit(self, captured: Capture) -> int:
        """Charge a capture that is about to be compiled, and return the gain of each run."""
        cost, gain = compile_cost(captured), gain_of(captured)
        self._spent, self._largest = self._spent + cost, max(self._largest, cost)
        self._sizes_change |= _has_changing_sizes(captured.prelude.graph)
        if captured.stop is None:
            self._quick_gain = max(self._quick_gain, gain)
        return gain

    def backend_for(self, usual: Backend, graph: Graph) -> Backend:
        """Return the backend that is to compile a graph which has been admitted."""
        return usual

    def note_entry(self, entry: CacheEntry) -> None:
        """Hear of a new entry."""

    def note_long_capture(self) -> None:
        """Note that a capture has gone past ``most_steps``."""

    def left(self, calls: int) -> float:
        """Return what may still be spent, after this many calls."""
        saved = max(self.balance, 0) + calls * self._quick_gain + self._missed
        return self.allowance + saved - self._spent

    def may_be_wrong(self, values: Iterable[Any]) -> bool:
        """Return whether sizes may have grown past those that the gains were estimated for."""
        arrays = (each for each in values if type(each) is np.ndarray)
        return self._sizes_change and any(each.size >= _LARGE_ARRAY for each in arrays)

    def calls_to_rest(self, args: Iterable[Any]) -> int:
        """After a call, return how many of the next had better run as plain Python."""
        self._best_balance = max(self._best_balance, self.balance)
        if self.balance > self._best_balance // 2 - TOLERATED_LOSS:
            return 0
        self.balance = self._best_balance = 0
        if self.may_be_wrong(args):
            return 0
        rest, self._rest = self._rest, min(4 * self._rest, _LONGEST_REST)
        return rest


class Unlimited(Budget):
    """Lets all be compiled, whatever it gains, as ``fullgraph`` and ``explain`` need."""

    def allows(self, point: ResumePoint, calls: int) -> bool:
        return True

    def admit(self, captured: Capture) -> int:
        return 0
