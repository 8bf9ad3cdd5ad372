"""Decides, at each visit that plain Python makes, whether the program pauses there.

It also sets the traps by which compiled code leaves those visits to plain Python.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import cached_property
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from pijit.auto import visits
from pijit.auto.visits import Hook, Line
from pijit.capture.bytecode.instructions import NULL
from pijit.capture.model import traps
from pijit.capture.model.traps import Trap, Traps
from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import first_line_of, first_statement
from pijit.recording.values.keeper import Keeper
from pijit.recording.values.modules import UsersModule
from pijit.recording.values.stacks import users_frames
from pijit.trace.checkpoints import Mark, Visit
from pijit.utils.muting import muted
from pijit_inspector.live.messages import Breakpoint, Goal, Order, Place
from pijit_inspector.live.process.conditions import LineCondition, Watch
from pijit_inspector.live.process.frames import RealFrames, failure
from pijit_inspector.queries.run.describing import brief

Recall = Callable[["Arrival", int, list[str]], dict[str, Any]]


class Arrival:
    """A visit that plain Python has counted, and is about to make in a frame."""

    def __init__(self, keeper: Keeper, line: Line, frame: FrameType, place: Place, recall: Recall):
        self.line, self.frame, self.visit = line, frame, Visit(*place, line.visits)
        self._modules, self._recall = keeper.modules, recall

    @cached_property
    def real(self) -> RealFrames:
        frames = users_frames(self.frame, self._modules.source_of, self.visit.line) or []
        return RealFrames(frames, self._modules, lambda *which: self._recall(self, *which))


class _LineStop(NamedTuple):
    trap: Trap
    reason: str
    is_call: bool = False
    """Whether its line counts a function's calls, so that the stop is at the next visit."""


class Stopper:
    """Follows one ``Order`` at a time. ``hook`` is to hear the visits that it must look at."""

    def __init__(self, keeper: Keeper, hook: Hook, tell: Callable[[str], None]) -> None:
        self._keeper, self._modules, self._hook, self._tell = keeper, keeper.modules, hook, tell
        self._stops: list[_LineStop] = []
        self._watches: list[Watch] = []
        self._goals: list[Goal] = []
        self._events: set[str] = set()
        self._conditions: dict[tuple[type, Scope, str], Any] = {}
        self.is_everywhere = False
        self._last = 0, 0
        """The line and the time of the latest visit at which the watches were looked at."""
        self.next_reason: str | None = ""
        """If it is not None, the program pauses at its next visit, for this reason."""
        self.mark: Mark | None = None
        """An event that is wanted, and has not been shown yet."""
        keeper.marks.on_mark = self._hear

    def _module(self, file: int) -> UsersModule:
        return next(each for each in self._modules.by_path.values() if each.file == file)

    def _line(self, place: Place) -> Line:
        return self._module(place[0]).lines[place[1]]

    def _condition(self, kind: type[LineCondition], stop: Breakpoint, scope: Scope) -> Any:
        """Return the same object for the same condition, so that its compiles are used again."""
        if (key := (kind, scope, stop.expression)) not in self._conditions:
            parts = self._module(stop.file), scope, self._modules, self._tell
            self._conditions[key] = kind(stop.expression, *parts)
        return self._conditions[key]

    def _function(self, stop: Breakpoint) -> Scope:
        scopes = self._module(stop.file).source.functions.values()
        return next(x for x in scopes if x.place[0] == stop.line and x.name != "<lambda>")

    def _add_call(self, stop: Breakpoint) -> None:
        module, scope = self._module(stop.file), self._function(stop)
        if (line := module.counted.calls.get(first_line_of(scope.node))) is None:
            self._tell(f"The calls of {scope.name} are not counted, so {stop.text} cannot stop.")
            return
        first = first_statement(scope.node.body)
        is_apart = first is None or line is not module.lines[first.lineno]
        reason = f"Call {stop.number:,} of {scope.name}" if stop.number else ""
        self._stops.append(_LineStop(Trap(line, stop.number), reason, is_apart))

    def _add_line(self, stop: Breakpoint) -> None:
        condition, starts = None, self._module(stop.file).source.starts
        if stop.expression:
            scope = next(scope for number, scope in starts if number == stop.line)
            condition = self._condition(LineCondition, stop, scope)
        trap = Trap(self._line((stop.file, stop.line)), stop.number, condition)
        self._stops.append(_LineStop(trap, f"Breakpoint {stop.text}"))

    def follow(self, order: Order, at: Arrival | None) -> None:
        """Take a new order. ``at`` is the visit that the program goes on from, if it is at one."""
        self._stops, self._watches, self._events = [], [], set()
        self._goals, self.next_reason = list(order.goals), "" if order.is_step else None
        for stop in order.breakpoints:
            if stop.kind == "line":
                self._add_line(stop)
            elif stop.kind == "call":
                self._add_call(stop)
            elif stop.kind == "watch":
                self._watches.append(self._condition(Watch, stop, self._function(stop)))
            else:
                self._events.add(stop.kind)
        for watch in self._watches:
            watch.last, watch.is_running = NULL, True
            if at is not None:
                self._has_changed(watch, at)
        self._last = (at.visit.line, self._modules.time()) if at else (0, 0)
        self.arm()
        if self._watches and at is None:  # They have yet to be given their values.
            self.look_everywhere()

    # Hooks and traps

    def _all_lines(self) -> list[Line]:
        modules = list(self._modules.by_path.values())
        return [line for each in modules for line in each.counted.lines.values()]

    def _lines_of(self, goal: Goal) -> set[Line]:
        return {self._line(place) for place in (*goal.lines, *goal.same[-1:])}

    def look_everywhere(self) -> None:
        """Have plain Python make the next visit, and tell the hook. Any thread may call this."""
        traps.armed = Traps(traps.armed.traps if traps.armed else frozenset(), None)
        for line in self._all_lines():
            line.watch(self._hook)
        self.is_everywhere = True

    def arm(self) -> None:
        """Set the hooks and the traps for what is wanted now."""
        self.is_everywhere = False
        visits.settle_all()
        ahead = (
            x for x in self._stops if x.trap.line and not 0 < x.trap.visit <= x.trap.line.visits
        )
        self._stops = list(ahead)
        wanted = {stop.trap for stop in self._stops}
        wanted |= {Trap(None, 0, x, (x.is_running, x.is_numeric)) for x in self._watches}
        near = frozenset(self._lines_of(self._goals[0]) if self._goals else ())
        is_opaque = any(x.last is not NULL and not x.is_numeric for x in self._watches)
        is_next = self.next_reason is not None
        armed = Traps(frozenset(wanted), None if is_next or is_opaque else near)
        if not traps.armed or (traps.armed.traps, traps.armed.plain) != (armed.traps, armed.plain):
            traps.armed = armed
        heard = near | {trap.line for trap in wanted}
        for line in self._all_lines():
            (line.watch if is_next or None in heard or line in heard else line.unwatch)(self._hook)

    def _hear(self, mark: Mark) -> None:
        if mark.kind in self._events and self.mark is None:
            self.mark = mark
            self.look_everywhere()

    # Deciding

    def _space(self, condition: LineCondition, at: Arrival) -> dict[str, Any] | None:
        """Return the globals in which to evaluate it, or None if its function is not running."""
        self._modules.loaded()
        module = {"np": np} | condition.module.globals
        if (found := condition.quick_values(at.frame)) is not None:
            return module | found
        frames = at.real.frames
        for depth in range(-1, -len(frames) - 1, -1):
            if frames[depth].scope is condition.scope:
                return at.real.space(depth, condition.names, restores=True)
        return None if condition.scope.parent else module

    def _value(self, condition: LineCondition, space: dict[str, Any] | None) -> Any:
        """Evaluate an expression. It may raise anything."""
        with contextlib.ExitStack() as quiet:
            if condition.has_calls:
                quiet.enter_context(self._keeper.set_aside())
                quiet.callback(setattr, traps, "armed", traps.armed)
                traps.armed = Traps(plain=None)
            with np.errstate(all="ignore"), muted():
                value = eval(condition.expression, space or {})
                return value if isinstance(condition, Watch) else bool(value)

    def _has_changed(self, watch: Watch, at: Arrival) -> str | None:
        old, value, space = watch.last, NULL, self._space(watch, at)
        before = watch.is_running, watch.is_numeric, old is NULL
        watch.is_running, watch.globals = space is not None, watch.module.globals
        with contextlib.suppress(Exception):  # It has no value here.
            value = self._value(watch, space) if watch.is_running else NULL
        has_changed = watch.look(value)
        if watch.last is not NULL and not watch.is_numeric:
            watch.note_uncompiled("it is not a number or an array")
        if before != (watch.is_running, watch.is_numeric, watch.last is NULL):
            self.arm()
        if not has_changed:
            return None
        line, time = self._last
        where = f" at line {line}" if self._modules.time() == time + 1 else ""
        return f"{watch.text} changed from {brief(old)} to {brief(value)}{where}"

    def _at_stops(self, at: Arrival) -> Iterator[str]:
        for trap, reason, is_call in self._stops:
            if trap.line is not at.line or trap.visit not in (0, at.visit.number):
                continue
            try:
                condition: Any = trap.condition
                is_hit = condition is None or self._value(condition, self._space(condition, at))
            except Exception as error:
                is_hit, reason = True, f"The condition failed: {failure(error)}"
            if is_hit and is_call:
                self.next_reason = reason
                self.arm()
            elif is_hit:
                yield reason

    def _is_at_goal(self, at: Arrival) -> bool:
        place = at.visit.file, at.visit.line
        if not self._goals or place not in (goal := self._goals[0]).lines | {*goal.same[-1:]}:
            return False
        callers = ((x.source.file, x.statement.lineno) for x in at.real.frames[:-1])
        if (*callers, place) == goal.same:
            return True
        if place not in goal.lines or len(at.real.frames) > goal.frames:
            return False
        if place == goal.onward:
            del self._goals[0]
            self.arm()
        return place != goal.onward

    def _is_past(self, mark: Mark) -> bool:
        """Tell whether an event has happened. A graph finds its first NaN ahead of the run."""
        line = self._line((mark.visit.file, mark.visit.line))
        if line.visits < mark.visit.number:
            self._stops.append(_LineStop(Trap(line, mark.visit.number), sentence(mark)))
            self.mark = None
            self.arm()
        return self.mark is not None

    def reason(self, at: Arrival) -> str | None:
        """Return why the program pauses at a visit, or None if it does not."""
        reasons = [] if self.next_reason is None else [self.next_reason]
        reasons += self._at_stops(at)
        if at.visit.line < 0:
            return None
        reasons += filter(None, (self._has_changed(each, at) for each in self._watches))
        if self._watches:
            self._last = at.visit.line, self._modules.time()
        if self._is_at_goal(at):
            reasons.append("")
        if self.mark is not None and self._is_past(self.mark):
            reasons.insert(0, sentence(self.mark))
        return max(reasons, key=bool, default=None)


def sentence(mark: Mark) -> str:
    return mark.text[:1].upper() + mark.text[1:]
