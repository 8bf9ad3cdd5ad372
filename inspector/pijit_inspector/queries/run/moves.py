"""Steps through the run, forwards and backwards: by line, over calls, by trip and by call.

Each move returns the time to go to, or None if there is none that way. A direction is 1 or -1.
"""

import ast
from collections.abc import Collection, Iterable
from typing import Any

from pijit.checkpoints.sources import first_statement
from pijit.interpreter.frames import Frame
from pijit.interpreter.machine import Machine
from pijit.interpreter.replay import Test
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.timeline import Timeline


def search(
    timeline: Timeline,
    time: int,
    direction: int,
    test: Test,
    lines: Collection[int] | None = None,
    limit: int | None = None,
) -> int | None:
    """Return the nearest time past one, and short of ``limit``, at which a test holds.

    It can hold only on ``lines``, which are places in a count.
    """
    if direction > 0:
        for stretch in timeline.stretches(time + 1, limit or timeline.end, lines):
            if found := timeline.scan(*stretch, test):
                return found.machine.time
        return None
    hits: list[int] = []

    def note(machine: Machine) -> None:
        if test(machine):
            hits.append(machine.time)

    for window in reversed(timeline.windows(limit or 0, time, lines)):
        timeline.scan(*window, note)
        if hits:
            return hits[-1]
    return None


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
    return search(
        cursor.timeline, cursor.time, direction, lambda at: len(at.frames) <= depth, lines
    )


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
    index = machine.program.index.get((frame.source.file, first.lineno if first else 0))
    if index is None or isinstance(first, ast.For | ast.While) or first.lineno == found[1].lineno:  # type: ignore[union-attr]
        return None
    is_ahead = frame is machine.frames[-1] and frame.statement in (first, found[1])
    return machine.counts[index] - (not is_ahead)


def trip(cursor: Cursor, direction: int) -> int | None:
    """Go to the same place in the next trip of the innermost loop, or else to that trip's start."""
    timeline, here = cursor.timeline, _stack(cursor.machine)
    if (found := loop_of(cursor.machine, is_outermost=False)) is None:
        return None
    (depth, loop), lines = found, lines_of(timeline, cursor.machine.frames[: found[0] + 1])
    head = [*here[:depth], loop]

    def next_head(time: int, way: int) -> int | None:
        return search(
            timeline,
            time,
            way,
            lambda at: at.frames[-1].statement is loop and _stack(at) == head,
            lines,
        )

    if here == head:
        return next_head(cursor.time, direction)
    begin = next_head(cursor.time, direction)
    if begin is not None and direction < 0:
        begin = next_head(begin, -1)
    if begin is None:
        return None
    lines = lines_of(timeline, cursor.machine.frames)
    same = search(
        timeline, begin, 1, lambda at: _stack(at) in (here, head) or len(at.frames) <= depth, lines
    )
    if same is not None and _stack(timeline.replay_at(same).machine) == here:
        return same
    return begin + 1 if begin + 1 < timeline.end else None


def is_entry(machine: Machine) -> bool:
    """Tell whether a machine is before the first line of a call."""
    frame = machine.frames[-1]
    is_first = frame.statement is first_statement(frame.scope.node.body)
    return is_first and frame.phase == "start" and frame.entered == machine.time


def call(cursor: Cursor, direction: int, depth: int = -1) -> int | None:
    """Go to the start of the next call of a frame's function, or of the one before this."""
    frame, timeline = cursor.machine.frames[depth], cursor.timeline
    scope, lines = frame.scope, lines_of(timeline, [frame])
    is_at_entry = frame is cursor.machine.frames[-1] and is_entry(cursor.machine)

    def entry(time: int) -> int | None:
        return search(
            timeline,
            time,
            direction,
            lambda at: at.frames[-1].scope is scope and is_entry(at),
            lines,
        )

    found = entry(cursor.time) if scope.parent else None
    return entry(found) if found is not None and direction < 0 and not is_at_entry else found
