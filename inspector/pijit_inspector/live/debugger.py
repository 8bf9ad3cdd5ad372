"""Gives a live program its orders, and decides at each pause whether the user wants to stop."""

import contextlib
import os
import pickle
import re
import signal
from time import monotonic
from typing import Any

import numpy as np
from msgspec.structs import replace

from pijit.trace.checkpoints import Visit
from pijit_inspector.live import messages
from pijit_inspector.live.goals import Aim
from pijit_inspector.live.messages import AtCompile, AtVisit, Order, Report, Wanted
from pijit_inspector.live.program import Debuggee
from pijit_inspector.queries.diagnostics.why import position
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.breakpoints import BEFORE_ALL, Breakpoint
from pijit_inspector.queries.navigation.navigator import Arrival, Navigator, Turn
from pijit_inspector.queries.run import stops
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import QueryError

_SCALARS = (np.generic, bool, int, float, complex, str, bytes, type(None))


def _is_plain_data(value: Any) -> bool:
    """Tell whether a replay's value is the same kind of object as the program's own."""
    if type(value) in (list, tuple):
        return all(map(_is_plain_data, value))
    if type(value) is dict:
        return _is_plain_data([*value, *value.values()])
    return not value.dtype.hasobject if type(value) is np.ndarray else isinstance(value, _SCALARS)


class Debugger:
    """``stops`` are the breakpoints on the run. The navigator has those on the compiles."""

    def __init__(self, program: Debuggee, navigator: Navigator) -> None:
        self.program, self.navigator, self.trace = program, navigator, navigator.trace
        self.stops: list[Stop] = []
        self.is_evaluating = False
        self.released_at = monotonic()
        """When the user last had the program go on, or evaluate something."""
        self._turns: list[Turn] = []
        navigator.turns = self._turns
        self._aim = Aim()
        self._steps_captures = self._ends_at_captures = False
        self._until: list[Breakpoint] = []
        self._skipped: set[int] = set()

    @property
    def state(self) -> str:
        if (status := self.program.status) is not None:
            if status - 128 in {*signal.Signals} and self.program.was_killed:
                return f"ended by {signal.Signals(status - 128).name}"
            return f"ended with status {status}" if status else "ended"
        return "paused" if self.program.pause and not self.is_evaluating else "running"

    @property
    def present(self) -> Visit | None:
        """The visit at which the program waits with real frames, if it does."""
        pause = self.program.pause
        return pause.visit if isinstance(pause, AtVisit) and pause.has_frames else None

    # Orders

    def go_on(self, aim: Aim) -> None:
        """Let the program run to an aim or a breakpoint."""
        self._aim, self._until = aim, []
        self._steps_captures = self._ends_at_captures = False
        self._release()

    def run(self, is_stepping: bool, until: list[Breakpoint]) -> None:
        """Let the program go on: to its next jitted frame if stepping, or else to a breakpoint."""
        self._aim, self._until = Aim(), until
        self._steps_captures, self._ends_at_captures = is_stepping, not self.stops
        self._release()

    def _release(self) -> None:
        self._skipped.clear()
        self.released_at = monotonic()
        self._order(releases=self.program.pause is not None)

    def reconsider(self) -> None:
        """Tell a running program of the breakpoints as they are now."""
        self._skipped.clear()
        if self.program.pause is None:
            self._order(releases=False)

    @property
    def _wants_compiles(self) -> bool:
        has_breakpoints = bool(self.navigator.breakpoints or self._until)
        return self._steps_captures or self._ends_at_captures or has_breakpoints

    def _order(self, releases: bool) -> None:
        aim, breakpoints = self._aim, []
        for stop in [*self.stops, *aim.stops]:
            breakpoints.append(messages.Breakpoint(*stop, stop.text(timeline_of(self.trace))))
        skipped = frozenset(self._skipped) if self._wants_compiles else None
        parts = aim.goals, aim.is_step, aim.at_modules
        self.program.send(Order(tuple(breakpoints), *parts, skipped, releases))

    def interrupt(self) -> None:
        """Make the program pause at its next line, or give up what it is evaluating."""
        self.program.send(messages.Interrupt())

    def evaluate(self, text: str, depth: int = -1) -> None:
        """Have the program run some Python at the ``present``. An ``Answer`` will come."""
        self.is_evaluating, self.released_at = True, monotonic()
        self.program.send(messages.Evaluate(text, depth))

    # Reports

    def hear(self, report: Report) -> Arrival | Report | None:
        """Deal with what the program has said, and return what the user is to be shown of it."""
        self.trace.catch_up()
        if isinstance(report, AtCompile):
            return self._at_compile(report)
        if isinstance(report, Wanted):
            self.program.send(messages.Recalled(pickle.dumps(self._recalled(report))))
            return None
        if isinstance(report, AtVisit):
            self._add_turns(len(self.trace.compiles))
            text, self.program.first_stop = self.program.first_stop, None
            return self._run_to_first(text, report) if text and not report.reason else report
        self.is_evaluating &= not isinstance(report, messages.Answer)
        return report

    def _run_to_first(self, text: str, pause: AtVisit) -> AtVisit | None:
        """Run on to the breakpoint of ``--to``, or first to the module that it is in."""
        cursor = Cursor(timeline_of(self.trace))
        paths = [self.trace.files[each].path for each in cursor.timeline.program.files]
        if named := re.match(r"\s*(.+?\.pyw?):[0-9]", text):
            wanted = Breakpoint("line", os.path.normpath(named[1]))
            if not any(wanted.is_on(path, 0) for path in paths):
                self.program.first_stop = text
                self.go_on(Aim(at_modules=True))
                return None

        def place(where: str) -> tuple[int, int]:
            return (
                (pause.visit.file, int(where)) if where.isdigit() else position(self.trace, where)
            )

        try:
            cursor.seek_visit(pause.visit)
            stop = stops.parse(text, cursor, place)
        except QueryError as error:
            return replace(pause, reason=f"It cannot run to {text}: {error}")
        if stop in (Stop("line", pause.visit.file, pause.visit.line, n) for n in (0, 1)):
            return pause
        self.go_on(Aim(stops=(stop,)))
        return None

    def _recalled(self, wanted: Wanted) -> dict[str, Any]:
        cursor, found = Cursor(timeline_of(self.trace)), {}
        with contextlib.suppress(QueryError):
            cursor.seek_visit(wanted.visit)
            if -wanted.depth <= len(cursor.frames):
                cursor.recall(wanted.depth, wanted.names)
                found = cursor.variables(wanted.depth)
        return {x: found[x] for x in wanted.names if x in found and _is_plain_data(found[x])}

    def follow(self) -> None:
        """Take note of the compiles that the program has made without a pause."""
        if self.program.status is not None or not self._wants_compiles:
            self._add_turns(len(self.trace.compiles))

    def _add_turns(self, end: int) -> None:
        for number in range(max((x.compile + 1 for x in self._turns), default=0), end):
            record = self.trace.compiles[number]
            self._turns.append(Turn(number, record.call, True, record.arguments))

    def _arrival(self, place: int, turn: Turn) -> Arrival | None:
        trace, wanted = self.trace, [*self.navigator.breakpoints, *self._until]
        if self._steps_captures:
            how = "compiled" if turn.is_new else "reused"
            reason = f"Paused before call {turn.call} runs {trace.title(turn.compile)} ({how})"
            return Arrival(selection.of_compile(trace, turn.compile), "capture", reason, place)
        found = self._wants_compiles and self.navigator.within(place, turn, BEFORE_ALL, wanted, 1)
        return found._replace(view=found.view or "capture") if found else None

    def _at_compile(self, pause: AtCompile) -> Arrival | None:
        """Return where to stop for this pause, or let the program go on and return None."""
        self.trace.require("compile", [pause.compile], self.trace.compiles)
        self._add_turns(pause.compile if pause.is_new else len(self.trace.compiles))
        turn = Turn(pause.compile, pause.call, pause.is_new, pause.values)
        self._turns.append(turn)
        if arrival := self._arrival(len(self._turns) - 1, turn):
            return arrival
        self._skipped.add(pause.compile)
        self._order(releases=True)
        return None
