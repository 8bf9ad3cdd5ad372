"""Keeps the editor's breakpoints, and turns them into stops on the run."""

import itertools
import operator
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pijit.trace import checkpoints as rows
from pijit_inspector.dap.arguments import LineBreakpoint, Source
from pijit_inspector.dap.sources import Sources
from pijit_inspector.dap.wire import Json
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.run.timeline import Timeline
from pijit_inspector.queries.store.trace import QueryError

UNCAUGHT = "uncaught"
FILTERS = [
    {"filter": UNCAUGHT, "label": "Uncaught exception", "default": True},
    {"filter": rows.EXCEPTION, "label": "Raised exceptions", "default": False},
    {"filter": rows.NAN, "label": "First NaN", "default": True},
    {"filter": rows.WARNING, "label": "Warnings", "default": False},
]
_COUNT = re.compile(r"\s*(==|>=|<=|>|<|%|)\s*([1-9][0-9]{0,17})\s*")
_TESTS: dict[str, Callable[[int, int], bool]] = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "%": lambda visit, number: visit % number == 0,
}


class _OnLine(NamedTuple):
    stop: Stop
    test: str = ""
    """A key of ``_TESTS``, if the stop's number is not simply its visit."""

    def next_stop(self, cursor: Cursor, direction: int) -> Stop | None:
        """Return the stop at the nearest visit that its count accepts."""
        if not self.test:
            return self.stop
        stop, timeline, machine = self.stop, cursor.timeline, cursor.machine
        index = timeline.program.index[stop.file, stop.line]
        done, accepts = machine.counts[index], _TESTS[self.test]
        later = range(done + 1 + (machine.index == index), timeline.totals[index] + 1)
        visits = later if direction > 0 else range(done, 0, -1)
        found = next((each for each in visits if accepts(each, stop.number)), None)
        return None if found is None else stop._replace(number=found)


def _on_line(timeline: Timeline, file: int, line: int, asked: LineBreakpoint) -> _OnLine:
    condition = Expression(text).text if (text := (asked.condition or "").strip()) else ""
    stop = Stop("line", file, timeline.line_at(file, line), 0, condition)
    if not (asked.hit_condition or "").strip():
        return _OnLine(stop)
    if (count := _COUNT.fullmatch(asked.hit_condition or "")) is None:
        raise QueryError("write a hit count from 1, as 300, >= 300, < 5 or % 100")
    if count[1] in _TESTS and condition:
        raise QueryError("beside a condition, a hit count must be one number")
    return _OnLine(stop._replace(number=int(count[2])), count[1] * (count[1] in _TESTS))


class Breakpoints:
    """Those on lines can be set before there is a trace, and are placed once there is one."""

    def __init__(self, first_line: int) -> None:
        self._shift, self._ids = 1 - first_line, itertools.count(1)
        self._asked: dict[tuple[str, int], dict[int, LineBreakpoint]] = {}
        self._placed: dict[int, _OnLine] = {}
        self._run: tuple[Timeline, Sources] | None = None
        self.watches: list[Stop] = []
        self.filters = {str(each["filter"]) for each in FILTERS if each["default"]}

    def _place(self, source: Source, id: int, asked: LineBreakpoint) -> Json:
        if self._run is None:
            why = "the script is still being recorded"
            return {"id": id, "verified": False, "reason": "pending", "message": why}
        timeline, sources = self._run
        try:
            placed = _on_line(timeline, sources.file_of(source), asked.line + self._shift, asked)
        except QueryError as error:
            return {"id": id, "verified": False, "reason": "failed", "message": str(error)}
        self._placed[id] = placed
        return {"id": id, "verified": True, "line": placed.stop.line - self._shift}

    def set_in(self, source: Source, asked: list[LineBreakpoint]) -> list[Json]:
        """Replace one file's breakpoints, and describe each."""
        key = source.path, source.source_reference
        for id in self._asked.get(key, ()):
            self._placed.pop(id, None)
        self._asked[key] = {next(self._ids): each for each in asked}
        return [self._place(source, *each) for each in self._asked[key].items()]

    def place_all(self, timeline: Timeline, sources: Sources) -> list[Json]:
        """Place those that have been set so far, and describe each again."""
        self._run = timeline, sources
        every = self._asked.items()
        return [self._place(Source(*key), *each) for key, own in every for each in own.items()]

    def stops(self, cursor: Cursor, direction: int) -> Iterator[tuple[Stop, int | None]]:
        """Yield what a move from the cursor may stop at, with the id of any that is on a line."""
        for id, placed in self._placed.items():
            if stop := placed.next_stop(cursor, direction):
                yield stop, id
        yield from ((each, None) for each in self.watches)
        yield from ((Stop(kind), None) for kind in sorted(self.filters - {UNCAUGHT}))

    def at_start(self, cursor: Cursor) -> int | None:
        """Return the id of a breakpoint on the run's first visit, which no search looks at."""
        for id, (stop, test) in self._placed.items():
            is_counted = _TESTS[test](1, stop.number) if test else stop.number <= 1
            if (stop.file, stop.line) == (cursor.visit.file, cursor.visit.line) and is_counted:
                try:
                    if Expression(stop.expression or "1").holds(cursor.machine, cursor.globals()):
                        return id
                except QueryError:  # As anywhere, a condition that fails stops.
                    return id
        return None
