"""Finds where the value of an expression changes, forwards or backwards."""

from typing import Any, NamedTuple

from pijit.checkpoints.scopes import Scope
from pijit.interpreter.machine import Machine
from pijit.interpreter.placeholders import Placeholder
from pijit_inspector.queries.run.comparing import imprint
from pijit_inspector.queries.run.cursor import Cursor, Hit, scope_of
from pijit_inspector.queries.run.describing import brief
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression


class _Sighting(NamedTuple):
    time: int
    imprint: Any
    text: str


class _Change(NamedTuple):
    old: _Sighting | None
    new: _Sighting
    line: int = 0
    """That which made it, if that is known."""


def _sighting(time: int, value: Any) -> _Sighting | None:
    return None if type(value) is Placeholder else _Sighting(time, imprint(value), brief(value))


class Watch:
    """An expression in the innermost running frame of a function, or in a module.

    Where it has no value, as between two calls, it counts as keeping the one that it last had.
    """

    def __init__(self, cursor: Cursor, file: int, scope: Scope, expression: Expression) -> None:
        self._cursor, self._timeline = cursor, cursor.timeline
        self._file, self._scope, self._expression = file, scope, expression

    def _depth_in(self, machine: Machine) -> int | None:
        depths = reversed(range(len(machine.frames)))
        return next((n for n in depths if machine.frames[n].scope is self._scope), None)

    def _seen_in(self, machine: Machine) -> _Sighting | None:
        if (depth := self._depth_in(machine)) is not None:
            variables = scope_of(machine.frames[depth])
        elif self._scope.parent is None and self._file in machine.modules:
            variables = machine.modules[self._file].globals
        else:
            return None
        try:
            return _sighting(machine.time, self._expression.value(machine, variables))
        except EvaluationError:
            return None

    def _seen_now(self) -> _Sighting | None:
        """Return its value at the cursor, which may have to be recalled."""
        own = self._cursor.twin()
        own.seek(self._cursor.time)
        if (depth := self._depth_in(own.machine)) is None:
            return self._seen_in(own.machine)
        try:
            return _sighting(own.time, own.evaluate(self._expression, depth))
        except EvaluationError:
            return None

    def _scan(
        self, first: int, end: int, last: _Sighting | None, stops: bool
    ) -> tuple[list[_Change], _Sighting | None]:
        """Return the latest change in a stretch, if there is one, and the last value seen.

        It ``stops`` at the first change. One from no value at all counts.
        """
        changes, lines = list[_Change](), list[int]()

        def note(machine: Machine) -> bool:
            nonlocal last
            if now := self._seen_in(machine):
                # A checkpoint has the run's own bits, from which a replay up to it may differ.
                if machine.time > first and (last is None or last.imprint != now.imprint):
                    line = lines[: len(machine.frames)][-1] if lines else 0
                    changes[:] = [_Change(last, now, line)]
                last = now
            lines[:] = (frame.statement.lineno for frame in machine.frames)
            return stops and bool(changes)

        until = min(end + 1, self._timeline.end)
        self._timeline.scan(first, until, note, keeps=not self._expression.has_calls)
        return changes, last

    def _words(self, change: _Change, changes: str, becomes: str) -> str:
        old, new, _ = change
        if old is None:
            return f"{self._expression.text} {becomes} {new.text}"
        values = "" if old.text == new.text else f" from {old.text} to {new.text}"
        return f"{self._expression.text} {changes}{values}"

    def next_change(self, limit: int) -> Hit | None:
        """Return the visit after the statement that next changes it."""
        last = self._seen_now()
        for first, end in self._timeline.stretches(self._cursor.time, limit, None):
            changes, last = self._scan(first, end, last, stops=True)
            for each in changes:
                where = f" at line {each.line}" if each.line else ""
                return Hit(each.new.time, self._words(each, "changed", "became") + where)
        return None

    def last_change(self, limit: int) -> Hit | None:
        """Return the visit of the statement that last changed it."""
        found: _Change | None = None
        for first, end in reversed(self._timeline.windows(limit, self._cursor.time, None)):
            changes, last = self._scan(first, end, None, stops=False)
            if found and last and last.imprint != found.new.imprint:
                found = found._replace(old=last)
                break
            # A value's first sight in a window is a change only if an earlier window differs.
            found = changes[0] if changes else None if last else found
            if found and found.old:
                break
        if found is None or (found.old is None and limit):
            return None
        return Hit(found.new.time - 1, self._words(found, "is about to change", "is about to be"))
