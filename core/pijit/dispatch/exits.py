"""Runs an entry whose graph has exits, and works out how Python is to carry on after one."""

import types
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

from pijit.backends.transaction import Abandoned
from pijit.capture.codegen.prelude import MISS, Left
from pijit.capture.frame import Capture
from pijit.capture.model import traps
from pijit.capture.model.exits import ExitPoint
from pijit.dispatch import pauses
from pijit.errors import CheckFailed
from pijit.ir import exits, ops, work
from pijit.ir.exits import WATCH, Watch
from pijit.ir.graph import Graph

IN_PYTHON = "in-python"
"""The cause of an exit that is taken whenever it is reached."""
PLAIN_NANOSECONDS = 3_000_000
"""After a failure, Python runs for about this long before it enters the loop again."""
_EXIT_NANOSECONDS = 70_000
EXITS_ON_TRIAL = 64
"""After this many, a loop whose exits cost more than its trips save is left to Python."""
_PLAIN_TRIPS_INSTEAD_OF_EXITS = 100_000


class ResumedFrame(NamedTuple):
    """A frame that an exit has rebuilt, before its instruction ``at``."""

    function: types.FunctionType
    at: int
    state: list[Any]
    varying: tuple[str, ...] = ()
    """The variables that the graph computed, which are not worth a compile for each value."""


class Handover(BaseException):
    """A graph has given control back part of the way through. Only the dispatcher catches this.

    ``frames`` are the frame that was entered and those inlined into it. With none, that frame is
    still as it was.
    """

    def __init__(self, frames: list[ResumedFrame], watch: Watch) -> None:
        self.frames, self.watch = frames, watch
        self.point: ExitPoint | None = None
        self.failure: CheckFailed | None = None
        """What the graph could not get past, which plain Python is to run."""
        self.plain_trips = 0
        """How many trips Python is to run before it enters the loop again."""

    def take_plain_trips(self) -> int:
        trips, self.plain_trips = self.plain_trips, 0
        return trips

    def is_interrupted(self) -> bool:
        """Let signal handlers raise again, and return whether one has meanwhile."""
        self.watch.release_signals()
        return self.watch.interrupt is not None

    @property
    def cause(self) -> tuple[str, str]:
        """Why the exit was taken: a stable code, and words."""
        if self.failure is not None and self.failure.that == traps.NO_STOP:
            return pauses.REASON, pauses.MESSAGE
        if self.failure is not None:
            return "failed-check", f"a later trip failed the check that {self.failure.that}"
        if self.point is not None and self.point.why:
            return IN_PYTHON, self.point.why
        if self.watch.is_pausing:
            return pauses.REASON, pauses.MESSAGE
        if self.watch.interrupt is not None:
            return "interrupt", "a signal handler raised an exception"
        return "changed", "a signal handler or another thread changed what the loop reads"


class Repacking:
    """Counts the items of lists that one frame packs, as each exit makes it pack them again."""

    FREE_ITEMS = 1 << 20

    def __init__(self) -> None:
        self._packed = self._gain = 0

    def is_too_costly(self, handover: Handover) -> bool:
        """Count one more exit, and return whether plain Python should run the rest of the frame."""
        if handover.watch.is_pausing:
            return False
        packed, gain = handover.watch.packing
        self._packed, self._gain = self._packed + packed, max(self._gain, gain)
        return self._packed > self._gain + self.FREE_ITEMS


def _is_same_input(old: Any, new: Any) -> bool:
    """Return whether an input is unchanged. The guards make new arrays of numbers and lists."""
    return old is new or (old.shape == new.shape and old.tobytes() == new.tobytes())


def _is_always_stoppable(graph: Graph) -> bool:
    loops = (node for node in graph.walk() if node.op is ops.WHILE)
    return all(any(x.op is ops.SAFEPOINT for x in loop.regions[0].nodes) for loop in loops)


class WatchedEntry:
    """Runs an entry's prelude under a ``Watch``. It raises ``Handover`` if an exit is taken."""

    def __init__(self, run: Callable[..., Any], capture: Capture, make_shortcut: Any) -> None:
        assert capture.prelude.graph is not None
        self._run, self._capture, self._make_shortcut = run, capture, make_shortcut
        self._graph, self._points = capture.prelude.graph, capture.prelude.exits
        self._defers = _is_always_stoppable(self._graph)
        loops = [node for node in self._graph.walk() if node.op in ops.LOOPS]
        self._has_inner_loops = any(x.op in ops.LOOPS for y in loops for x in y.regions[0].walk())
        self._exits = self._trips = 0

    @cached_property
    def _fetch_inputs(self) -> Callable[..., Any]:
        fetch: Callable[..., Any] = self._capture.prelude.link_guards(self._make_shortcut)
        return fetch

    def _has_changed(self, function: types.FunctionType, state: Any, watch: Watch) -> bool:
        inputs = self._fetch_inputs(function, state)
        return inputs is MISS or not all(map(_is_same_input, watch.inputs, inputs))

    def _is_throwable(self, number: int) -> bool:
        return self._points[number].is_throwable

    def run(self, function: types.FunctionType, state: Any) -> Any:
        """Run the entry. As ``__call__``, it would lose its result to a signal as it returned."""
        watch = Watch(partial(self._has_changed, function, state), self._is_throwable, self._defers)
        try:
            result = self._run_watched(function, state, watch)
        except Handover:
            raise
        except BaseException:
            watch.release_signals()
            raise
        watch.release_signals()
        if watch.interrupt is None:
            return result
        if result is not MISS:
            if self._capture.stop is not None:
                raise Handover([ResumedFrame(function, self._capture.stop_index, result)], watch)
            if type(state) is list:  # The frame has returned, so its handlers must not run again.
                state.clear()
        raise watch.take_interrupt()

    def _run_watched(self, function: types.FunctionType, state: Any, watch: Watch) -> Any:
        outer, failure, asks_early = WATCH.get(), None, False
        if (pauser := pauses.current) is not None:
            watch.safepoints_to_wait = lambda n, passed: pauser.safepoints_to_wait(
                self._points[n], passed
            )
            asks_early = pauser.asks_early
        try:
            if asks_early:
                exits.RERUNS[0] += 1
            WATCH.set(watch)
            try:
                result = self._run(function, state, watch)
            except Abandoned as abandoned:
                failure = abandoned.failure
            if failure is not None:
                result = self._repeat(function, state, watch)
            if type(result) is Left or (failure is not None and result is MISS):
                raise self._handover(function, result, watch, failure)
            return result
        finally:
            if asks_early:
                exits.RERUNS[0] -= 1
            WATCH.set(outer)

    def _repeat(self, function: types.FunctionType, state: Any, watch: Watch) -> Any:
        """Run a graph that has failed and been undone again, up to its last safepoint."""
        if not watch.passed:
            return MISS
        watch.stop_at = watch.passed
        exits.RERUNS[0] += 1
        try:
            return self._run(function, state, watch)
        except Abandoned:
            return MISS
        finally:
            exits.RERUNS[0] -= 1

    def _handover(
        self, function: types.FunctionType, left: Any, watch: Watch, failure: CheckFailed | None
    ) -> Handover:
        handover = Handover([], watch)
        if left is not MISS:
            handover.frames = [ResumedFrame(*fields) for fields in left.frames]
            handover.point = self._points[left.number]
        handover.failure = failure
        if failure is not None:
            handover.plain_trips = max(PLAIN_NANOSECONDS // self._trip_time(watch), 1)
        elif handover.point and handover.point.why and self._exits_too_often(watch):
            handover.plain_trips = _PLAIN_TRIPS_INSTEAD_OF_EXITS
        return handover

    def _trip_time(self, watch: Watch) -> int:
        """Return about how long plain Python takes for one visit to each of the graph's ops."""
        known, unknown = self._plain_time
        return known + unknown * max((each.size for each in watch.inputs), default=1) + 1

    @cached_property
    def _plain_time(self) -> tuple[int, int]:
        """The time of the ops whose sizes are known, and the number of the other ops."""
        known = unknown = 0
        for node in self._graph.walk():
            time = work.nanoseconds(node, lambda size: size if isinstance(size, int) else 0)
            known += time
            if time and not all(isinstance(size, int) for size in work.sizes_of(node)):
                unknown += 1
        return known, unknown

    def _exits_too_often(self, watch: Watch) -> bool:
        """Count an exit, and return whether plain Python would be faster than taking them."""
        self._exits, self._trips = self._exits + 1, self._trips + watch.passed
        if self._exits < EXITS_ON_TRIAL or self._has_inner_loops:
            return False
        exits, trips, self._exits, self._trips = self._exits, self._trips, 0, 0
        return trips * self._trip_time(watch) < exits * _EXIT_NANOSECONDS
