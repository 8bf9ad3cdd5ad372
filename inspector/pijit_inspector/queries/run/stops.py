"""Breakpoints on the run, and the search for the nearest one that is hit."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import first_statement
from pijit.trace import checkpoints as rows
from pijit.trace.checkpoints import Mark, Visit
from pijit_inspector.queries.run import moves
from pijit_inspector.queries.run.conditions import Condition
from pijit_inspector.queries.run.cursor import Cursor, Hit
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.run.timeline import Timeline, Unreachable
from pijit_inspector.queries.run.watching import Watch
from pijit_inspector.queries.store.trace import QueryError, Trace

FORMS = "14, 14 if t == 50, 14 visit 300, call 615, watch u[3, 4], nan, warning, exception"
EVENTS = (rows.NAN, rows.WARNING, rows.EXCEPTION)
_NUMBER = r"([0-9][0-9,_]{0,23})"
_LINE = re.compile(rf"((?:.+?:)?[0-9]{{1,9}})(?:,?\s+visit\s+{_NUMBER})?(?:,?\s+if\s+(.+))?")
_CALL = re.compile(rf"call\s+(?:([\w.<>]+)\s+)?{_NUMBER}")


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
        """Write it as it could be typed."""
        if self.kind == "line":
            visit = f" visit {self.number}" if self.number else ""
            condition = f" if {self.expression}" if self.expression else ""
            return f"{timeline.place(self.file, self.line)}{visit}{condition}"
        if self.kind == "call":
            return f"call {_scope(timeline, self).qualname} {self.number}"
        return f"watch {self.expression}" if self.kind == "watch" else self.kind


def _scope(timeline: Timeline, stop: Stop) -> Scope:
    scopes = timeline.program.source(stop.file).functions.values()
    return next(x for x in scopes if x.place[0] == stop.line and not isinstance(x.node, ast.Lambda))


def fitted(timeline: Timeline, stop: Stop) -> Stop:
    """Adapt a breakpoint of another recording to this one, or raise ``QueryError``."""
    if stop.kind == "line":
        return stop._replace(line=timeline.line_at(stop.file, stop.line))
    if stop.file in timeline.program.files:
        with contextlib.suppress(StopIteration):
            _scope(timeline, stop)
            return stop
    raise QueryError(f"no function starts at {timeline.place(stop.file, stop.line)}")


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


def watching(cursor: Cursor, text: str, depth: int = -1) -> Stop:
    """Return a watch on an expression as a frame sees it, or raise ``QueryError``."""
    frame, watched = cursor.machine.frames[depth], Expression(text)
    is_local = not watched.names.isdisjoint([*frame.scope.locals, *frame.scope.free])
    known = {*frame.scope.locals, *frame.scope.free, *frame.source.module.locals}
    if watched.names.isdisjoint([*known, *frame.globals]):
        raise QueryError(f"{watched.text} names no variable of {frame.scope.name}")
    return Stop("watch", frame.source.file, frame.scope.place[0] * is_local, 0, watched.text)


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
        return watching(cursor, match[1], depth)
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
        """Keep a hit if it is ahead, and nearer than any so far."""
        if time is None or (time - self.cursor.time) * self.direction <= 0:
            return
        if self.hit is None or (time - self.hit.time) * self.direction < 0:
            self.hit = Hit(time, reason)

    def _is_ahead(self, visit: Visit) -> bool:
        index = self.timeline.program.index.get((visit.file, visit.line))
        if index is None or visit == self.cursor.visit:
            return False
        return (visit.number > self._counts[index]) == (self.direction > 0)

    def offer_visit(self, visit: Visit, reason: str) -> bool:
        total = self.timeline.visits_of(visit.file, visit.line)
        if not (self._is_ahead(visit) and 0 < visit.number <= total):
            return False
        try:
            self.offer(self.timeline.find(visit).machine.time, reason)
        except Unreachable as error:
            if error.nearest is None or not self._is_ahead(error.nearest):
                return False
            near = self.timeline.find(error.nearest).machine.time
            self.offer(near, f"{error.why}. This is the nearest visit that it can")
        return True

    @property
    def _limit(self) -> int | None:
        return self.hit.time if self.hit else None

    def line(self, stop: Stop) -> None:
        index = self.timeline.program.index[stop.file, stop.line]
        reason = f"Breakpoint {stop.text(self.timeline)}"
        if stop.expression:
            condition = Condition(self.cursor, index, stop.number, stop.expression)
            if hit := condition.nearest(self.direction, self._limit, reason):
                self.offer(*hit)
            return
        is_here = self.cursor.machine.index == index
        following = self._counts[index] + (1 + is_here if self.direction > 0 else 0)
        self.offer_visit(Visit(stop.file, stop.line, stop.number or following), reason)

    def call(self, stop: Stop) -> None:
        scope = _scope(self.timeline, stop)
        first, reason = first_statement(scope.node.body), f"Call {stop.number:,} of {scope.name}"
        if first and not isinstance(first, ast.For | ast.While) and first.lineno != stop.line:
            self.offer_visit(Visit(stop.file, first.lineno, stop.number), reason)
        else:
            self.offer(moves.numbered_call(self.timeline, stop.file, scope, stop.number), reason)

    def event(self, stop: Stop) -> None:
        self.mark(each for each in self.timeline.marks if each.kind == stop.kind)

    def mark(self, marks: Iterable[Mark]) -> None:
        for mark in sorted(marks, key=lambda each: each.time * self.direction):
            if self.offer_visit(mark.visit, sentence(mark)):
                return

    def watch(self, stop: Stop) -> None:
        scope = _scope(self.timeline, stop)
        watch = Watch(self.cursor, stop.file, scope, Expression(stop.expression))
        if self.direction > 0:
            hit = watch.next_change(self._limit or self.timeline.end)
        else:
            hit = watch.last_change(self._limit or 0)
        if hit:
            self.offer(*hit)


def sentence(mark: Mark) -> str:
    return mark.text[:1].upper() + mark.text[1:]


def next_mark(cursor: Cursor, direction: int) -> Hit | None:
    """Return the nearest mark of any kind, or None."""
    search = _Search(cursor, direction)
    search.mark(cursor.timeline.marks)
    return search.hit


def uncaught(trace: Trace, timeline: Timeline) -> Mark | None:
    """Return where the exception that ended the run was raised, if one did."""
    name = trace.reader.meta.get("ended_by")
    raised = (each for each in reversed(timeline.marks) if each.kind == rows.EXCEPTION)
    return next((each for each in raised if each.text.partition(":")[0] == name), None)


def nearest(
    cursor: Cursor, stops: Iterable[Stop], direction: int, limit: Hit | None = None
) -> tuple[Hit, Stop] | None:
    """Return the nearest hit short of a limit, with its breakpoint. It does not move the cursor."""
    search, found = _Search(cursor, direction), None
    search.hit = limit
    # Those with no expression are quick, and bound the search for the others.
    for stop in sorted(stops, key=lambda each: bool(each.expression)):
        before = search.hit
        getattr(search, "event" if stop.kind in EVENTS else stop.kind)(stop)
        if search.hit and search.hit is not before:
            found = search.hit, stop
    return found


def continued(cursor: Cursor, stops: Iterable[Stop], direction: int) -> Hit | None:
    """Return the nearest hit of any breakpoint, or None."""
    found = nearest(cursor, stops, direction)
    return found[0] if found else None
