"""Breakpoints on the run, and the search for the nearest one that is hit."""

import ast
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import first_statement
from pijit.interpreter.machine import Machine
from pijit.interpreter.placeholders import Placeholder
from pijit.trace import checkpoints as rows
from pijit.trace.checkpoints import Mark, Visit
from pijit_inspector.queries.run import moves
from pijit_inspector.queries.run.cursor import Cursor, scope_of
from pijit_inspector.queries.run.describing import brief
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression
from pijit_inspector.queries.run.timeline import Timeline, Unreachable
from pijit_inspector.queries.store.trace import QueryError

FORMS = "14, 14 if t == 50, 14 visit 300, call 615, watch u[3, 4], nan, warning, exception"
EVENTS = (rows.NAN, rows.WARNING, rows.EXCEPTION)
_NUMBER = r"([0-9][0-9,_]{0,23})"
_LINE = re.compile(rf"((?:.+?:)?[0-9]{{1,9}})(?:,?\s+visit\s+{_NUMBER})?(?:,?\s+if\s+(.+))?")
_CALL = re.compile(rf"call\s+(?:([\w.<>]+)\s+)?{_NUMBER}")
_ABSENT: Any = object()


class Stop(NamedTuple):
    """A breakpoint. Its kind is ``line``, ``call``, ``watch``, or one of ``EVENTS``."""

    kind: str
    file: int = -1
    line: int = 0
    """For a call or a watch, that of the ``def``, or 0 for the module."""
    number: int = 0
    """The visit or the call, or 0 for any."""
    expression: str = ""
    """A line's condition, or what is watched."""

    def text(self, timeline: Timeline) -> str:
        if self.kind == "line":
            visit = f" visit {self.number}" if self.number else ""
            condition = f" if {self.expression}" if self.expression else ""
            return f"{timeline.place(self.file, self.line)}{visit}{condition}"
        if self.kind == "call":
            return f"call {_scope(timeline, self).qualname} {self.number}"
        return f"watch {self.expression}" if self.kind == "watch" else self.kind


class Hit(NamedTuple):
    time: int
    reason: str


def _scope(timeline: Timeline, stop: Stop) -> Scope:
    scopes = timeline.program.source(stop.file).functions.values()
    return next(x for x in scopes if x.place[0] == stop.line and not isinstance(x.node, ast.Lambda))


def _count(text: str | None) -> int:
    number = int(re.sub("[,_]", "", text or "0"))
    if text and not number:
        raise QueryError("visits and calls count from 1")
    return number


def _function(cursor: Cursor, name: str | None, depth: int) -> tuple[int, Scope]:
    frame, program = cursor.machine.frames[depth], cursor.timeline.program
    if name is None and frame.scope.parent:
        return frame.source.file, frame.scope
    every = ((file, x) for file in program.files for x in program.source(file).functions.values())
    named = [x for x in every if x[1].parent and not isinstance(x[1].node, ast.Lambda)]
    found = [x for x in named if name in (x[1].name, x[1].qualname)] if name else named
    if len(found) != 1:
        known = ", ".join(x[1].qualname for x in (found or named)[:8]) or "the program has none"
        raise QueryError(f"name one function, as in `call NAME 615`: {known}")
    return found[0]


def parse(
    text: str, cursor: Cursor, position: Callable[[str], tuple[int, int]], depth: int = -1
) -> Stop:
    """Read a breakpoint, or raise ``QueryError``. ``position`` reads ``LINE`` or ``PATH:LINE``."""
    text = text.strip()
    if text.lower() in EVENTS:
        return Stop(text.lower())
    if match := _CALL.fullmatch(text):
        file, scope = _function(cursor, match[1], depth)
        return Stop("call", file, scope.place[0], _count(match[2]))
    if match := re.fullmatch(r"watch\s+(.+)", text):
        frame, watched = cursor.machine.frames[depth], Expression(match[1])
        is_local = not watched.names.isdisjoint([*frame.scope.locals, *frame.scope.free])
        return Stop("watch", frame.source.file, frame.scope.place[0] * is_local, 0, watched.text)
    if match := _LINE.fullmatch(text):
        file, line = position(match[1])
        condition = Expression(match[3]).text if match[3] else ""
        return Stop("line", file, cursor.timeline.line_at(file, line), _count(match[2]), condition)
    raise QueryError(f"write a breakpoint as one of: {FORMS}")


class _Search:
    """Looks for each kind of stop, no further than the nearest hit so far."""

    def __init__(self, cursor: Cursor, direction: int) -> None:
        self.cursor, self.timeline, self.direction = cursor, cursor.timeline, direction
        self.hit: Hit | None = None
        self._counts = cursor.machine.counts[:]

    def offer(self, time: int | None, reason: str) -> None:
        distance = -1 if time is None else (time - self.cursor.time) * self.direction
        if (
            time is not None
            and distance > 0
            and (not self.hit or distance < abs(self.hit.time - self.cursor.time))
        ):
            self.hit = Hit(time, reason)

    def _is_ahead(self, visit: Visit) -> bool:
        index = self.timeline.program.index.get((visit.file, visit.line))
        if index is None or visit == self.cursor.visit:
            return False
        return (visit.number > self._counts[index]) == (self.direction > 0)

    def offer_visit(self, visit: Visit, reason: str) -> bool:
        if not self._is_ahead(visit) or not 0 < visit.number <= self.timeline.visits_of(
            visit.file, visit.line
        ):
            return False
        try:
            self.offer(self.timeline.find(visit).machine.time, reason)
        except Unreachable as error:
            if error.nearest is None or not self._is_ahead(error.nearest):
                return False
            near = self.timeline.find(error.nearest).machine.time
            self.offer(near, f"{error.why}. This is the nearest visit that it can")
        return True

    def _scanned(self, test: Callable[[Machine], bool], lines: set[int] | None) -> int | None:
        limit = self.hit.time if self.hit else None
        return moves.search(self.timeline, self.cursor.time, self.direction, test, lines, limit)

    def line(self, stop: Stop) -> None:
        index, reason = (
            self.timeline.program.index[stop.file, stop.line],
            f"Breakpoint {stop.text(self.timeline)}",
        )
        if not stop.expression:
            is_here = self.cursor.machine.index == index
            following = self._counts[index] + (1 + is_here if self.direction > 0 else 0)
            self.offer_visit(Visit(stop.file, stop.line, stop.number or following), reason)
            return
        condition, errors = Expression(f"bool({stop.expression}\n)"), dict[int, str]()

        def holds(machine: Machine) -> bool:
            if machine.index != index or stop.number not in (0, machine.counts[index] + 1):
                return False
            try:
                return bool(condition.value(machine, scope_of(machine.frames[-1])))
            except EvaluationError as error:
                errors[machine.time] = f"The condition failed: {error}"
                return not error.is_unknown

        time = self._scanned(holds, {index})
        self.offer(time, errors.get(time or -1, reason))

    def call(self, stop: Stop) -> None:
        timeline, scope = self.timeline, _scope(self.timeline, stop)
        first, reason = (
            first_statement(scope.node.body),
            f"Call {stop.number:,} of {scope.name}",
        )
        if first and not isinstance(first, ast.For | ast.While) and first.lineno != stop.line:
            self.offer_visit(Visit(stop.file, first.lineno, stop.number), reason)
            return
        calls = iter(range(1, stop.number + 1))

        def is_the_one(at: Machine) -> bool:
            return (
                at.frames[-1].scope is scope and moves.is_entry(at) and next(calls) == stop.number
            )

        index = timeline.program.index.get((stop.file, first.lineno if first else 0))
        self.offer(
            moves.search(timeline, -1, 1, is_the_one, {index} if index is not None else None),
            reason,
        )

    def event(self, stop: Stop) -> None:
        self.mark(each for each in self.timeline.marks if each.kind == stop.kind)

    def mark(self, marks: Iterable[Mark]) -> None:
        for mark in sorted(marks, key=lambda each: each.time * self.direction):
            if self.offer_visit(mark.visit, sentence(mark)):
                return

    def watch(self, stop: Stop) -> None:
        """Stop after the statement that changes it, or going backwards before that statement."""
        scope, watched, changes = (
            _scope(self.timeline, stop),
            Expression(stop.expression),
            list[Hit](),
        )
        timeline, is_forward = self.timeline, self.direction > 0
        last: list[Any] = []

        def changed(machine: Machine) -> bool:
            now = _watched_value(machine, scope, stop.file, watched)
            if (
                last
                and last[0] is not _ABSENT
                and now is not _ABSENT
                and not _is_same(last[0], now)
            ):
                words = f"{watched.text} {'changed' if is_forward else 'is about to change'}"
                where = f" at line {last[1]}" if is_forward else ""
                reason = f"{words} from {brief(last[0])} to {brief(now)}{where}"
                changes.append(Hit(machine.time - (not is_forward), reason))
            last[:] = now, machine.visit.line
            return is_forward and bool(changes)

        limit = self.hit.time if self.hit else timeline.end if is_forward else 0
        parts = (
            timeline.stretches(self.cursor.time, limit, None)
            if is_forward
            else timeline.windows(limit, self.cursor.time, None)[::-1]
        )
        for first, end in parts:
            last.clear()
            timeline.scan(first, min(end + 1, timeline.end), changed)
            if changes:
                self.offer(*changes[-1])
                return


def sentence(mark: Mark) -> str:
    return mark.text[:1].upper() + mark.text[1:]


def _watched_value(machine: Machine, scope: Scope, file: int, watched: Expression) -> Any:
    frame = next((each for each in reversed(machine.frames) if each.scope is scope), None)
    if frame is None and (scope.parent or file not in machine.modules):
        return _ABSENT
    try:
        found = watched.value(machine, scope_of(frame) if frame else machine.modules[file].globals)
    except EvaluationError:
        return _ABSENT
    if type(found) is Placeholder:
        return _ABSENT
    return found.copy() if type(found) in (np.ndarray, list, dict, set) else found


def _is_same(old: Any, new: Any) -> bool:
    if old is new:
        return True
    if isinstance(old, np.ndarray | np.generic) and isinstance(new, np.ndarray | np.generic):
        return old.shape == new.shape and old.tobytes() == new.tobytes()
    if type(old) is list and type(new) is list:
        return len(old) == len(new) and all(map(_is_same, old[::-1][:64], new[::-1]))
    is_plain = type(old) in (int, float, complex, str, bool) and type(new) in (
        int,
        float,
        complex,
        str,
        bool,
    )
    return is_plain and (old == new or (old != old and new != new))


def next_mark(cursor: Cursor, direction: int) -> Hit | None:
    """Return the nearest mark of any kind, or None."""
    search = _Search(cursor, direction)
    search.mark(cursor.timeline.marks)
    return search.hit


def continued(cursor: Cursor, stops: Iterable[Stop], direction: int) -> Hit | None:
    """Return the nearest hit of any breakpoint, or None. It does not move the cursor."""
    search = _Search(cursor, direction)
    is_slow = lambda stop: stop.kind == "watch" or bool(stop.expression)  # noqa: E731
    for stop in sorted(stops, key=is_slow):  # The quick ones bound the search for the others.
        getattr(search, "event" if stop.kind in EVENTS else stop.kind)(stop)
    return search.hit
