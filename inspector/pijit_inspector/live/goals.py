"""Says where a move past the present ends. Each is like one of ``queries.run.moves``."""

from collections.abc import Iterable
from typing import NamedTuple

from pijit.interpreter.frames import Frame
from pijit_inspector.live.messages import Goal, Place
from pijit_inspector.queries.run import moves
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.stops import Stop


class Aim(NamedTuple):
    """Where a live program is to pause, besides at the user's breakpoints."""

    goals: tuple[Goal, ...] = ()
    stops: tuple[Stop, ...] = ()
    is_step: bool = False
    at_modules: bool = False


def _lines(cursor: Cursor, frames: Iterable[Frame]) -> frozenset[Place]:
    lines = cursor.timeline.program.lines
    return frozenset(lines[each] for each in moves.lines_of(cursor.timeline, frames))


def _at_most_deep(cursor: Cursor, count: int) -> Aim | None:
    return Aim((Goal(_lines(cursor, cursor.machine.frames[:count]), count),)) if count else None


def step(cursor: Cursor, depth: int = -1) -> Aim | None:
    return Aim(is_step=True)


def next_line(cursor: Cursor, depth: int = -1) -> Aim | None:
    return _at_most_deep(cursor, depth % len(cursor.frames) + 1)


def to_caller(cursor: Cursor, depth: int = -1) -> Aim | None:
    return _at_most_deep(cursor, depth % len(cursor.frames))


def call(cursor: Cursor, depth: int = -1) -> Aim | None:
    frame = cursor.machine.frames[depth]
    stop = Stop("call", frame.source.file, frame.scope.place[0])
    return Aim(stops=(stop,)) if frame.scope.parent else None


def trip(cursor: Cursor, depth: int = -1) -> Aim | None:
    """Aim for the loop's head, and then for the same place. Either ends where the loop does."""
    machine, timeline = cursor.machine, cursor.timeline
    if (found := moves.loop_of(machine, is_outermost=False)) is None:
        return None
    count, loop = found[0] + 1, found[1]
    head = machine.frames[found[0]].source.file, loop.lineno
    body = {(head[0], n) for n in range(loop.lineno + 1, (loop.body[-1].end_lineno or 0) + 1)}
    outside = _lines(cursor, machine.frames[:count]) - body
    here = tuple((each.file, each.line) for each in cursor.frames)
    if here[-1] == head or head not in timeline.program.index:
        return Aim((Goal(outside, count),))
    is_in_next_trip = timeline.visits_of(*head) > machine.counts[timeline.program.index[head]]
    return Aim((Goal(outside, count, onward=head), Goal(outside, count, here))[is_in_next_trip:])
