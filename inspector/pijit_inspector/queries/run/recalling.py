"""Finds the values of variables that a checkpoint left out, as nothing was to read them."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import first_statement
from pijit.interpreter.frames import Frame
from pijit.interpreter.placeholders import Placeholder
from pijit_inspector.queries.run.timeline import Playback, Timeline

UNBOUND: Any = object()
"""What is found for a variable that turns out to have no value."""


def is_left_out(value: Any) -> bool:
    return type(value) is Placeholder and not value.is_object and "checkpoint" in value.why


def _is_alone(variables: dict[str, Any], name: str) -> bool:
    """Tell whether nothing but a variable can change its value."""
    if not isinstance(variables[name], np.ndarray):
        return isinstance(variables[name], np.generic | int | float | complex | str | None)
    holder = [variables[name]]
    most = sys.getrefcount([object()][0]) + 2
    while isinstance(holder[0], np.ndarray):
        if sys.getrefcount(holder[0]) > most:
            return False
        holder[0] = holder[0].base
    return True


class Recaller:
    """Replays from the checkpoint before a variable was last assigned."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._settled: dict[tuple[int, Scope, str], Any] = {}
        """By the checkpoint before its assignment, each value that nothing changes afterwards."""
        self._used: dict[Scope, dict[str, set[int]]] = {}

    def _uses(self, frame: Frame) -> dict[str, set[int]]:
        """Return, by name, the lines of the statements in a frame's code that read it."""
        if frame.scope not in self._used:
            source, found = frame.source, defaultdict[str, set[int]](set)
            for node in (x for x in ast.walk(frame.scope.node) if isinstance(x, ast.Name)):
                if source.owners[statement := source.statement_of(node)] is frame.scope:
                    found[node.id].add(statement.lineno)
            self._used[frame.scope] = found
        return self._used[frame.scope]

    def _assigned_after(self, frame: Frame, name: str, latest: int) -> int:
        """Return the place of the last checkpoint before ``latest`` that an assignment follows.

        The start of a call counts as one, since it leaves no variable as it was. So does any use
        of the variable, which may change its array in place.
        """
        timeline, scope = self._timeline, frame.scope
        first = first_statement(scope.node.body)
        lines = [*scope.locals.get(name, []), first.lineno if first else 0]
        lines += self._uses(frame).get(name, ())
        places = [timeline.program.index.get((frame.source.file, line)) for line in lines]
        now = timeline.starts[latest].counts
        for place in range(latest - 1, 0, -1):
            counts = timeline.starts[place].counts
            if any(each is not None and counts[each] != now[each] for each in places):
                return place
        return 0

    def settled(self, replay: Playback, depth: int, names: Iterable[str]) -> dict[str, Any]:
        """Return those of some variables that have been found before, and need no replay."""
        frame, latest = replay.machine.frames[depth], self._timeline.starts.index(replay.start)
        keys = ((self._assigned_after(frame, x, latest), frame.scope, x) for x in names)
        return {key[2]: self._settled[key] for key in keys if key in self._settled}

    def values(
        self, replay: Playback, depth: int, names: Iterable[str], is_thorough: bool
    ) -> dict[str, Any]:
        """Return what can be found of some variables of a frame, or with depth -1 of its globals.

        Unless it ``is_thorough``, no replay runs for longer than from one checkpoint to the next.
        """
        timeline, frame = self._timeline, replay.machine.frames[depth]
        latest, by_start = timeline.starts.index(replay.start), defaultdict[int, list[str]](list)
        for name in names if latest else ():
            by_start[self._assigned_after(frame, name, latest)].append(name)
        found: dict[str, Any] = {}
        for place, wanted in by_start.items():
            if place < latest - 1:
                self._settle(place, frame, depth, wanted)
                found |= {
                    x: self._settled[key]
                    for x in wanted
                    if (key := (place, frame.scope, x)) in self._settled
                }
            for earlier in dict.fromkeys([place, max(place - 1, 0), 0]):
                wanted = [name for name in wanted if name not in found]
                if wanted and (is_thorough or earlier == latest - 1):
                    there = self._variables(earlier, replay.machine.time, frame, depth)
                    known = {x: there.get(x, UNBOUND) for x in wanted} if there is not None else {}
                    found |= {x: value for x, value in known.items() if not is_left_out(value)}
        return found

    def _variables(self, place: int, time: int, like: Frame, depth: int) -> dict[str, Any] | None:
        replay = self._timeline.begin(self._timeline.starts[place], time)
        frames = replay.machine.frames if self._timeline.advance(replay, time) else []
        return (
            frames[depth].named()
            if depth < len(frames) and frames[depth].scope is like.scope
            else None
        )

    def _settle(self, place: int, like: Frame, depth: int, names: list[str]) -> None:
        """Keep the variables that are final by the checkpoint after their assignment."""
        timeline, scope = self._timeline, like.scope
        if all((place, scope, name) in self._settled for name in names):
            return
        replay = timeline.begin(timeline.starts[place], time := timeline.end_of(place))
        frames = replay.machine.frames if timeline.advance(replay, time) else []
        if depth < len(frames) and (frame := frames[depth]).scope is scope:
            frame.result, is_under_way = None, depth + 1 < len(frames)
            for name in names:
                is_pending = is_under_way and frame.statement.lineno in scope.locals.get(name, ())
                if name in frame.variables and not is_pending and _is_alone(frame.variables, name):
                    self._settled[place, scope, name] = frame.variables[name]
