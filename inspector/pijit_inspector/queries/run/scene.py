"""All that is shown of one frame at one visit, gathered so that drawing it needs no replay."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pijit.checkpoints.sources import first_line_of
from pijit.interpreter.frames import Frame
from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.run import describing, linking, moves
from pijit_inspector.queries.run.comparing import differs
from pijit_inspector.queries.run.cursor import Cursor, FrameView
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression
from pijit_inspector.queries.run.timeline import last_own_line
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace

Values = dict[str, Any]


@dataclass
class Scene:
    """Its values are the cursor's own, so they hold only until that cursor moves."""

    cursor: Cursor
    depth: int
    """The place of its frame among the cursor's."""
    visit: Visit
    """The frame's own. A caller's is under way."""
    lines: range
    """Those of the frame's statement."""
    trip: int | None
    variables: Values
    globals: Values
    """Those that no variable of the frame hides."""
    pinned: Values
    """The value of each pinned expression, or its ``EvaluationError``."""
    used: list[str]
    """The names in the statement, with those that it reads first."""
    link: Selection | None
    """The same line in the compiler's views."""
    changed: set[str] = field(default_factory=set)

    @property
    def frame(self) -> FrameView:
        return self.cursor.frames[self.depth]

    @property
    def values(self) -> Values:
        return self.globals | self.variables | self.pinned


def _lines_of(frame: Frame) -> range:
    return range(first_line_of(frame.statement), last_own_line(frame.statement) + 1)


def _names_in(frame: Frame) -> list[str]:
    lines = _lines_of(frame)
    names = [x for x in ast.walk(frame.statement) if isinstance(x, ast.Name) and x.lineno in lines]
    names.sort(key=lambda x: (isinstance(x.ctx, ast.Store), x.lineno, x.col_offset))
    return list(dict.fromkeys(each.id for each in names))


def only_data(values: Values) -> Values:
    return {name: value for name, value in values.items() if describing.is_data(value)}


def named_in(cursor: Cursor, depth: int) -> tuple[Values, Values]:
    """Return a frame's variables, and the globals that they do not hide."""
    own = cursor.variables(depth)
    outer = {name: value for name, value in cursor.globals(depth).items() if name not in own}
    return only_data(own), only_data(outer)


def _pinned_value(cursor: Cursor, expression: Expression, depth: int) -> Any:
    try:
        return cursor.evaluate(expression, depth)
    except EvaluationError as error:
        return error


def link_at(trace: Trace, cursor: Cursor, depth: int) -> Selection | None:
    """Select a frame's statement in the compiler's terms, if capture has been on it."""
    frames = cursor.machine.frames[: depth + 1]
    return linking.selection_at(trace, tuple((x.source.file, _lines_of(x)) for x in frames))


def scene_at(trace: Trace, cursor: Cursor, depth: int, pinned: Iterable[Expression]) -> Scene:
    """Gather what there is to show of one of a cursor's frames."""
    depth %= len(cursor.frames)
    watched = {each.text: _pinned_value(cursor, each, depth) for each in pinned}
    cursor.recall_known(depth)
    machine = cursor.machine
    frames = machine.frames[: depth + 1]
    return Scene(
        cursor,
        depth,
        cursor.visit_of(depth),
        _lines_of(frames[-1]),
        moves.trip_number(machine),
        *named_in(cursor, depth),
        watched,
        _names_in(frames[-1]),
        link_at(trace, cursor, depth),
    )


def changes_since(before: Scene, now: Scene) -> set[str]:
    """Name the values that are new or different, if the earlier place was in the same function."""
    cursor, depth = before.cursor, now.depth
    if cursor.time == now.cursor.time:
        return before.changed if before.depth == depth else set()
    if depth >= len(cursor.frames) or cursor.frames[depth][:2] != now.frame[:2]:
        return set()
    old = cursor.globals(depth) | cursor.variables(depth) | before.pinned
    compared = progress.one_by_one("Comparing", list(now.values.items()))
    return {name for name, value in compared if name not in old or differs(old[name], value)}
