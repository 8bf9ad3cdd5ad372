"""Takes a frame on from a ``Handover``, to where compiled code can be entered again."""

import sys
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from pijit.capture.bytecode.assembler import bind_state, with_code
from pijit.capture.bytecode.decoder import decode
from pijit.capture.bytecode.flow import FlowGraph
from pijit.capture.bytecode.pausing import Paused, pausing_at
from pijit.capture.frame import ENTRY, FrameCode
from pijit.capture.model.breaks import Site
from pijit.capture.model.exits import take_over_iterators
from pijit.dispatch import pauses, stack
from pijit.dispatch.cache import ResumePoint
from pijit.dispatch.compiler import assembled
from pijit.dispatch.exits import Handover
from pijit.utils.interrupts import DeferredInterrupt

_LITTLE_PROGRESS = 3
"""Safepoints. A graph that reaches fewer before it fails was not worth entering."""
_TRIPS_OF_A_SHORT_LOOP = 16
"""Entering a loop takes a compile, which one that ends this soon is spared."""
_TRIPS_AFTER_LOSSES = 1_000_000
_MAX_COMPILES_OF_AN_ARM = 3
"""In one call. An arm that needs more, as for each length of a list, is left to Python."""


class Resumption(NamedTuple):
    """A frame before its instruction ``at``. ``step`` is code that must run on it first."""

    at: int
    state: list[Any]
    step: types.CodeType | None = None


class Returned(NamedTuple):
    """The result of a frame that plain Python has run to its end."""

    result: Any


def _flow(function: Any) -> FlowGraph:
    return decode(function.__code__).analysis(FlowGraph)


class Resumer:
    """Deals with the handovers of one running frame.

    ``finish_callee`` runs the frames that are left in a handover, and returns their result.
    """

    def __init__(
        self,
        code: FrameCode,
        function: types.FunctionType,
        arguments: tuple[Any, Any],
        finish_callee: Callable[[Handover], Any],
        note_fallback: Callable[[], None],
    ) -> None:
        self._code, self.function, self._arguments = code, function, arguments
        self._finish_callee, self._note_fallback = finish_callee, note_fallback
        self._setbacks = self._stretches = 0
        self.arm: Site | None = None
        """Where the loop last exited for an arm that it cannot hold."""
        self._known_entries: dict[int, int] = {}
        self._pause = DeferredInterrupt()
        """Holds signals from a pause of plain Python until the dispatcher has the state."""

    def release_signals(self) -> None:
        """Raise any interrupt that came while ``take`` was moving the frame's state."""
        self._pause.release_signals()
        if self._pause.interrupt is not None:
            raise self._pause.take_interrupt()

    def take(self, handover: Handover, at: int, state: list[Any]) -> Resumption | Returned:
        """Return where the frame stands once the handover has been dealt with."""
        self.arm = handover.point.site if handover.point and handover.point.why else None
        runs_plain = handover.plain_trips and self._is_for_plain_trips(handover, at)
        trips = handover.take_plain_trips() if runs_plain else 0
        if handover.frames:
            try:
                state.append(self._finish_callee(handover))
            except BaseException as error:
                return self._throw(at - 1, state, error)
        elif handover.is_interrupted():
            if handover.point and handover.point.raises_at is not None:
                at = handover.point.raises_at
            return self._throw(at, state, handover.watch.take_interrupt())
        elif pauses.current is not None and handover.point is not None:
            pauses.current.at_safepoint()
        if not trips:
            return Resumption(at, state)
        # Python runs more trips each time that the graph gets nowhere.
        is_setback = handover.failure is None or handover.watch.passed < _LITTLE_PROGRESS
        self._setbacks = self._setbacks + 1 if is_setback else 1
        return self.run_plain(at, state, min(trips << (self._setbacks - 1), sys.maxsize))

    def is_in_arm(self, at: int) -> bool:
        """Return whether the frame is between an arm's exit and the next trip."""
        if self.arm is None or not _flow(self.function).is_in_loop(at):
            return False
        return at not in _flow(self.function).loops

    def keeps_compiling(self, point: ResumePoint) -> bool:
        """Return whether this call has compiled a point of an arm too often."""
        added = len(point.entries) - self._known_entries.setdefault(point.index, len(point.entries))
        is_too_many = added >= _MAX_COMPILES_OF_AN_ARM and not point.is_closed
        return is_too_many and self.is_in_arm(point.index)

    def run_stretch(self, at: int, state: list[Any], is_losing: bool) -> Resumption | Returned:
        """Run what has no compiled code as plain Python, and for longer each time."""
        trips = (_TRIPS_AFTER_LOSSES if is_losing else _TRIPS_OF_A_SHORT_LOOP) << self._stretches
        self._stretches += 1
        return self.run_plain(at, state, min(trips, sys.maxsize))

    def run_plain(self, at: int, state: list[Any], trips: int) -> Resumption | Returned:
        """Run the frame as plain Python, until it has passed a loop's head ``trips`` times."""
        try:
            return self._run_to_pause(at, state, trips)
        except BaseException:
            self._pause.release_signals()
            raise

    def _is_for_plain_trips(self, handover: Handover, at: int) -> bool:
        """Return whether this frame is to run them: the innermost in a loop, or else the first."""
        if any(_flow(frame.function).is_in_loop(frame.at) for frame in handover.frames):
            return False
        return _flow(self.function).is_in_loop(at) or handover.failure is not None

    def _throw(self, at: int, state: list[Any], error: BaseException) -> Resumption:
        """Return the frame with the step that raises an error at one of its instructions."""
        stack.hide_dispatch(error)
        if at == ENTRY:
            raise error
        state.append(error)
        return Resumption(at, state, assembled(self._code.throw, at, state))

    def _run_to_pause(self, at: int, state: list[Any], trips: int) -> Resumption | Returned:
        self._note_fallback()
        code, function = self._code, self.function
        if code.has_loops:
            code = assembled(code.with_pauses, at)
        on_pause = self._pause.hold_signals
        if at == ENTRY:
            whole = pausing_at(code.decoded.code, trips, on_pause)
            ended = with_code(function, whole)(*self._arguments[0], **self._arguments[1])
        else:
            rest = pausing_at(assembled(code.rest, at, state), trips, on_pause)
            ended = bind_state(rest, function, state)()
        if type(ended) is not Paused:
            return Returned(ended)
        take_over_iterators(ended.stack)
        return Resumption(ended.index, ended.slots + ended.stack)
