"""Finds the nearest visit of a line at which a condition holds."""

from functools import partial
from typing import Any

import numpy as np

from pijit.interpreter.machine import Machine
from pijit_inspector.queries.run import moves
from pijit_inspector.queries.run.cursor import Cursor, Hit, scope_of
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression
from pijit_inspector.queries.run.recalling import is_left_out


class Condition:
    """``index`` is the line's place in a count, and ``number`` a visit of it, or 0 for any."""

    def __init__(self, cursor: Cursor, index: int, number: int, text: str) -> None:
        self._cursor, self._timeline = cursor, cursor.timeline
        self._index, self._number, self._expression = index, number, Expression(text)
        self._recalled: dict[tuple[int, int], dict[str, Any]] = {}
        """The numbers that a checkpoint left out of a frame, by its place and the frame's depth."""
        self._failed: set[int] = set()

    def _key(self, machine: Machine) -> tuple[int, int]:
        return self._timeline.start_before(machine.time), len(machine.frames)

    def _may_hold(self, machine: Machine) -> bool:
        visit = machine.counts[self._index] + 1
        if machine.index != self._index or self._number not in (0, visit):
            return False
        variables, known = scope_of(machine.frames[-1]), self._recalled.get(self._key(machine), {})
        lacking = {name: x for name, x in known.items() if is_left_out(variables.get(name))}
        try:
            return self._expression.holds(machine, {**variables, **lacking})
        except EvaluationError:
            self._failed.add(machine.time)
            return True

    def _holds_once_recalled(self, time: int) -> bool:
        """Test a visit at which the replay lacked a value. It may raise ``EvaluationError``."""
        own = self._cursor.twin()
        own.seek(time)
        variables = scope_of(own.machine.frames[-1])
        lacking = [name for name in self._expression.names if is_left_out(variables.get(name))]
        found = own.recalled_for(self._expression)
        self._recalled.setdefault(self._key(own.machine), {}).update(
            (name, found[name])
            for name in lacking
            if isinstance(found.get(name), np.generic | int | float | complex | str)
        )
        return self._expression.holds(own.machine, found)

    def nearest(self, direction: int, limit: int | None, reason: str) -> Hit | None:
        """Return the nearest visit at which it holds, or cannot be worked out."""
        keeps, lines = not self._expression.has_calls, {self._index}
        search = partial(moves.search, self._timeline, lines=lines, limit=limit, keeps=keeps)
        time = search(self._cursor.time, direction, self._may_hold)
        while time is not None:
            try:
                if time not in self._failed or self._holds_once_recalled(time):
                    return Hit(time, reason)
            except EvaluationError as error:
                return Hit(time, f"The condition failed: {error}")
            self._failed.clear()
            time = search(time, direction, self._may_hold)
        return None
