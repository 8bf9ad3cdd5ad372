"""Steps through the run, forwards and backwards: by line, over calls, by trip and by call.

Each move returns the time to go to, or None if there is none that way. A direction is 1 or -1.
"""

import ast
import itertools
from collections.abc import Collection, Iterable
from typing import Any

from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import first_statement
from pijit.interpreter.frames import Frame
from pijit.interpreter.machine import Machine
from pijit.interpreter.replay import Test
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.timeline import Timeline, Unreachable


def search(
    timeline: Timeline,
    time: int,
    direction: int,
    test: Test,
    lines: Collection[int] | None = None,
    limit: int | None = None,
    keeps: bool = True,
) -> int | None:
    """Return the nearest time past one, and short of ``limit``, at which a test holds.

    It can hold only on ``lines``, which are places in a count. It ``keeps`` snapshots, unless the
    test might change a value.
    """
    if direction > 0:
        for stretch in timeline.stretches(time + 1, limit or timeline.end, lines):
            if found := timeline.scan(*stretch, test, keeps=keeps):
                return found.machine.time
        return None
    hits: list[int] = []

    def note(machine: Machine) -> None:
        if test(machine):
            hits.append(machine.time)

    for window in reversed(timeline.windows(limit or 0, time, lines)):
        timeline.scan(*window, note, keeps=keeps)
        if hits:
            return hits[-1]
    return None


def _search_from(cursor: Cursor, direction: int, test: Test, lines: Collection[int]) -> int | None:
    """Search from a cursor. Forwards its scout goes first, as that needs no new replay."""
    timeline, scout, time = cursor.timeline, cursor.scout, cursor.time
    end = timeline.end_of(timeline.start_before(time))
    if scout and direction > 0 and timeline.windows(time + 1, end, lines):
        scout.seek(time)
        reached = scout.run_until(end, test)
        if time < scout.time < end:
            return scout.time
        time = max(reached - 1, time)
    return search(timeline, time, direction, test, lines)


def lines_of(timeline: Timeline, frames: Iterable[Frame]) -> set[int]:
    """Return the places in a count of all the lines of some frames' code."""
    own = ((x.source.file, n) for x in frames for n, scope in x.source.starts if scope is x.scope)
    return {timeline.program.index[line] for line in own if line in timeline.program.index}


def step(cursor: Cursor, direction: int) -> int | None:
    """Go to the next visit of any line."""
    time, timeline = cursor.time + direction, cursor.timeline
    return time if 0 <= time < timeline.end else None


def _at_most_deep(cursor: Cursor, direction: int, depth: int) -> int | None:
    lines = lines_of(cursor.timeline, cursor.machine.frames[:depth])
    return _search_from(cursor, direction, lambda at: len(at.frames) <= depth, lines)


def next_line(cursor: Cursor, direction: int, depth: int = -1) -> int | None:
    """Go to the next line of a frame or of its callers, over any calls."""
    return _at_most_deep(cursor, direction, depth % len(cursor.frames) + 1)


def to_caller(cursor: Cursor, direction: int, depth: int = -1) -> int | None:
    """Go to the caller's next line, or backwards to the line that made the call."""
    outer = depth % len(cursor.frames)
    return _at_most_deep(cursor, direction, outer) if outer else None


def _stack(machine: Machine) -> list[Any]:
    return [frame.statement for frame in machine.frames]


def loop_of(machine: Machine, is_outermost: bool) -> tuple[int, ast.For | ast.While] | None:
    """Return a loop that a machine is in, in any frame, with that frame's depth."""
    found = []
    for depth, frame in enumerate(machine.frames):
        own = [frame.statement] if isinstance(frame.statement, ast.For | ast.While) else []
        found += [(depth, loop) for loop in frame.source.loops_around(frame.statement) + own]
    return (found[0] if is_outermost else found[-1]) if found else None


def trip_number(machine: Machine) -> int | None:
    """Return the trip of the outermost running loop, from 0, counted over all of its runs."""
    if (found := loop_of(machine, is_outermost=True)) is None:
        return None
    frame, first = machine.frames[found[0]], first_statement(found[1].body)
    if first is None or isinstance(first, ast.For | ast.While) or first.lineno == found[1].lineno:
        return None  # Its visits do not count the trips.
    if (index := machine.program.index.get((frame.source.file, first.lineno))) is None:
        return None
    is_ahead = frame is machine.frames[-1] and frame.statement in (first, found[1])
    return machine.counts[index] - (not is_ahead)


class _TripFinder:
    """Is shown visits in the order of travel, and finds its place in the next trip that has any."""

    def __init__(self, machine: Machine, depth: int, loop: ast.For | ast.While, way: int) -> None:
        self._here, self._depth, self._way = _stack(machine), depth, way
        self._head = [*self._here[:depth], loop]
        self._body = {node for statement in loop.body for node in ast.walk(statement)}
        self._has_passed_head = self._here == self._head
        self._same: int | None = None
        self._first: int | None = None

    @property
    def found(self) -> int | None:
        return self._first if self._same is None else self._same

    def is_done(self, time: int, stack: list[Any]) -> bool:
        if stack == self._head:
            self._same = time if stack == self._here else self._same
            self._has_passed_head = True
            return self.found is not None
        depth = self._depth
        is_inside = len(stack) > depth and stack[depth] in self._body
        if self._has_passed_head and is_inside and stack[:depth] == self._head[:depth]:
            self._same = time if stack == self._here else self._same
            self._first = time if self._first is None or self._way < 0 else self._first
        return self._way > 0 and self._same is not None


def trip(cursor: Cursor, direction: int) -> int | None:
    """Go to the same place in the next trip of the innermost loop, or else to that trip's start."""
    timeline, machine = cursor.timeline, cursor.machine
    if (found := loop_of(machine, is_outermost=False)) is None:
        return None
    finder = _TripFinder(machine, *found, direction)
    lines = lines_of(timeline, machine.frames[found[0] :])
    if direction > 0:
        _search_from(cursor, 1, lambda at: finder.is_done(at.time, _stack(at)), lines)
        return finder.found
    seen: list[tuple[int, list[Any]]] = []
    for window in reversed(timeline.windows(0, cursor.time, lines)):
        timeline.scan(*window, lambda at: seen.append((at.time, _stack(at))))
        while seen:
            if finder.is_done(*seen.pop()):
                return finder.found
    return finder.found


def is_entry(machine: Machine) -> bool:
    """Tell whether a machine is before the first line of a call."""
    frame = machine.frames[-1]
    is_first = frame.statement is first_statement(frame.scope.node.body)
    return is_first and frame.phase == "start" and frame.entered == machine.time


def _is_surely_entry(timeline: Timeline, machine: Machine) -> bool:
    """Tell the same of a machine that may have just been restored.

    If its function starts with ``while``, any trip of that looks like the start of a call.
    """
    if not (is_entry(machine) and isinstance(machine.frames[-1].statement, ast.While)):
        return is_entry(machine)
    try:
        earlier = timeline.replay_at(machine.time - 1)
    except Unreachable:
        return False
    return earlier.advance(machine.time) and is_entry(earlier.machine)


def _entering(timeline: Timeline, file: int, scope: Scope) -> tuple[Test, set[int]]:
    """Return a test for the start of a call of a function, and the line on which it can hold."""
    first = first_statement(scope.node.body)
    index = timeline.program.index.get((file, first.lineno if first else 0))
    last: Machine | None = None

    def test(machine: Machine) -> bool:
        nonlocal last
        is_fresh, last = machine is not last, machine
        if machine.frames[-1].scope is not scope or not is_entry(machine):
            return False
        return not is_fresh or _is_surely_entry(timeline, machine)

    return test, set() if index is None else {index}


def call(cursor: Cursor, direction: int, depth: int = -1) -> int | None:
    """Go to the start of the next call of a frame's function, or of the one before this."""
    machine, timeline = cursor.machine, cursor.timeline
    frame = machine.frames[depth]
    if frame.scope.parent is None:
        return None
    test, lines = _entering(timeline, frame.source.file, frame.scope)
    found = search(timeline, cursor.time, direction, test, lines)
    is_at_entry = frame is machine.frames[-1] and _is_surely_entry(timeline, machine)
    if found is None or direction > 0 or is_at_entry:
        return found
    return search(timeline, found, direction, test, lines)


def numbered_call(timeline: Timeline, file: int, scope: Scope, number: int) -> int | None:
    """Return the start of a function's nth call, by counting from the start of the run."""
    (is_call, lines), calls = _entering(timeline, file, scope), itertools.count(1)
    return search(timeline, -1, 1, lambda at: is_call(at) and next(calls) == number, lines)
