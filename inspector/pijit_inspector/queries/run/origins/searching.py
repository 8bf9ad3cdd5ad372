"""Finds the stretch in which a value was last set, without taping all the run since then."""

import ast
from collections import Counter
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from pijit.checkpoints.scopes import Scope
from pijit.checkpoints.sources import first_statement
from pijit.interpreter.machine import Machine
from pijit.interpreter.replay import Test
from pijit_inspector.queries.run.origins import paths
from pijit_inspector.queries.run.origins.memory import Write, address_of, root_of
from pijit_inspector.queries.run.origins.notes import Notes
from pijit_inspector.queries.run.origins.records import Index, Path, is_same
from pijit_inspector.queries.run.origins.watching import Point, StoreWatcher
from pijit_inspector.queries.run.recalling import is_left_out
from pijit_inspector.queries.run.timeline import Start, Timeline, Unreachable

THOROUGH_BYTES = 8 << 20
"""Until its tapes come to this, a search passes over nothing that it is not sure of."""
_VISITS_TO_CLEAR = 4
"""Arrays that take turns in a variable may meet a line's store only at every second or third."""
_JUMPS = (ast.Pass, ast.Break, ast.Continue)


class Lead(NamedTuple):
    """The ways to a number at some time: each a path, and an index if that leads to an array."""

    ways: list[tuple[Path, Index | None]]
    value: Any
    shape: Index = ()
    """That of the first way's array, if its elements lie in order."""


def value_at(held: Any, index: Index | None) -> Any:
    """Return the number that a way leads to, given what its path does."""
    if index is None:
        return held
    fits = isinstance(held, np.ndarray) and held.ndim == len(index)
    fits = fits and all(at < size for at, size in zip(index, held.shape, strict=True))
    return held[index] if fits else paths.MISSING


def _is_distinctive(number: Any) -> bool:
    """Tell whether a number has so many digits that it would not come back by chance."""
    is_float = isinstance(number, float | np.floating) and np.isfinite(number)
    return bool(is_float and type(number)(f"{number:.4g}") != number)


class Search:
    """Goes back in time for one number.

    It passes over visits if none of their lines can set the number. For a variable that
    holds a number, the source says which lines can. For anything else, a line is cleared once
    tapes have seen it leave the number alone, and the number must be the same before and after.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._visits, self._statements = Counter[int](), set[ast.stmt]()
        """What has been seen to leave the number alone."""
        self._taped = 0
        self._keys: dict[tuple[int, Any], list[str | None]] = {}
        """Where each store to the number's array went, by line and node. None if it may vary."""
        self.has_assumed = False
        """Whether it has passed over visits that could have set the number to the same value."""

    def clear(self, notes: Notes, before: list[int], after: list[int]) -> None:
        """Note that the visits between two counts, which were taped, left the number alone."""
        self._visits.update({n: last - before[n] for n, last in enumerate(after)})
        self._statements |= notes.statements
        self._taped += notes.size

    def distrust(self) -> None:
        """Note that the number has moved, so that the lines which have run can set it."""
        self._visits.clear()
        self._statements.clear()

    def _cleared(self) -> set[int]:
        if self._taped < THOROUGH_BYTES:
            return set()
        program = self._timeline.program
        found = {place for place, count in self._visits.items() if count >= _VISITS_TO_CLEAR}
        for file in {program.lines[place][0] for place in found}:
            source = program.source(file)
            for each in source.statements.values():  # A visit of `if x: y` may not run all of it.
                is_guarded = not source.starts_line(each) and not isinstance(each, _JUMPS)
                if is_guarded and each not in self._statements:
                    found.discard(program.index.get((file, each.lineno), -1))
        return found

    def missed_by(self, write: Write) -> None:
        """Note a store to another part of the number's array."""
        visit, parts = write.by.moment.visit, write.key if type(write.key) is tuple else [write.key]
        place = self._timeline.program.index.get((visit.file, visit.line), -1)
        is_basic = all(isinstance(each, slice | int | EllipsisType | None) for each in parts)
        offset = address_of(write.array) - address_of(root_of(write.array))
        keys = self._keys.setdefault((place, write.by.node), [])
        keys.append(f"{offset} {write.key}" if is_basic else None)

    def _roaming(self, lead: Lead) -> tuple[set[int], bool]:
        """Say what may have put a plain number back where it was, as its stores go anywhere.

        Return the lines that do so in calls, and whether any assignment to an item does.
        """
        path, index = lead.ways[0]
        if _is_distinctive(lead.value):
            return set(), False
        if index is None:
            return set(), not isinstance(path[-1], str)
        roaming = [x for x, keys in self._keys.items() if None in keys or _varies(keys)]
        in_calls = {line for line, node in roaming if not _is_item_store(node)}
        return in_calls, any(_is_item_store(node) for _, node in roaming)

    def _binders(self, lead: Lead) -> set[int] | None:
        """Return the only lines that can set a number, if it is a variable's own value."""
        program, (path, index) = self._timeline.program, lead.ways[0]
        root: Any = path[0]
        if index is None and len(path) == 2 and len(program.files) == 1 and root in program.files:
            lines = program.source(root).module.locals.get(str(path[1]), [])
            places = {program.index.get((root, line), -1) for line in lines}
            return None if -1 in places or not places else places
        is_local = len(path) == 3 and path[1] == paths.VARIABLES and isinstance(root, tuple)
        if index is not None or not is_local or not isinstance(scope := root[1], Scope):
            return None
        file = next(x for x in program.files if scope in program.source(x).scopes.values())
        first = first_statement(scope.node.body)
        if scope.parent is None or scope.is_generator or first is None:
            return None
        lines = [*scope.locals.get(str(path[2]), ()), first.lineno]
        places = {program.index.get((file, line), -1) for line in lines}
        return None if -1 in places else places

    def earliest(self, lead: Lead, at: Point, is_dead: bool) -> Point:
        """Return the earliest point since which a number has not been set, as far as is seen.

        ``is_dead`` says that checkpoints leave its variable out.
        """
        timeline, binders = self._timeline, self._binders(lead)
        every = set(range(len(at.counts)))
        in_calls, is_watched = self._roaming(lead)
        suspects = (every - self._cleared()) | in_calls if binders is None else binders

        def holds(machine: Machine) -> bool:
            path, index = lead.ways[0]
            held = paths.holder_at(paths.roots_of(machine), path)[1]
            lines = ((x.source.file, x.statement.lineno) for x in machine.frames[:-1])
            if binders and not binders.isdisjoint(map(timeline.program.index.get, lines)):
                return False
            return is_dead if is_left_out(held) else is_same(value_at(held, index), lead.value)

        found = self._earliest(at, suspects, holds) if suspects != every else at
        if is_watched and binders is None:
            found = self._after_last_store(lead, found, at, holds)
        self.has_assumed |= binders is None and found.time < at.time
        return found

    def _earliest(self, at: Point, suspects: set[int], holds: Test) -> Point:
        timeline, last = self._timeline, at.counts

        def is_quiet(counts: list[int]) -> bool:
            return all(counts[each] == last[each] for each in suspects)

        while at.time > timeline.starts[0].time:
            start = timeline.starts[timeline.start_before(at.time - 1)]
            if is_quiet(start.counts) and self._holds_at(start, holds):
                at = Point(start.time, start.counts)
                continue
            kept = timeline.snapshots.before(start.checkpoint.id, at.time - 1)
            is_near = kept is not None and not is_quiet(kept.snapshot.counts)
            replay = timeline.begin(start, at.time - 1 if is_near else start.time)
            if timeline.advance(replay, at.time, lambda x: is_quiet(x.counts) and holds(x)):
                at = Point(replay.machine.time, replay.machine.counts[:])
            replay.close()
            break
        return at

    def _after_last_store(self, lead: Lead, since: Point, until: Point, holds: Test) -> Point:
        """Return the point after the last store between two that may have set a number."""
        timeline, (path, index) = self._timeline, lead.ways[0]
        for first, last in reversed(timeline.windows(since.time, until.time, None)):
            watcher = StoreWatcher(lead.value, path[-1], index, lead.shape)
            try:
                if not timeline.replay_at(first, watcher).advance(last):
                    return until
                if (found := watcher.latest) and found.time > first:
                    replay = timeline.replay_at(found.time)
                    return found if holds(replay.machine) else until
            except Unreachable:
                return until
        return since

    def _holds_at(self, start: Start, holds: Test) -> bool:
        replay = self._timeline.begin(start)
        found = not replay.why_ended and bool(holds(replay.machine))
        replay.close()
        return found


def _is_item_store(node: Any) -> bool:
    return isinstance(node.target if isinstance(node, ast.AugAssign) else node, ast.Subscript)


def _varies(keys: list[str | None]) -> bool:
    """Tell whether a line's stores may go to several places. One store does not show that."""
    return len(keys) < 2 or len(set(keys)) > 1
