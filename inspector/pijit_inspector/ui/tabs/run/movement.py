"""The keys that move through the run."""

from collections.abc import Callable, Iterator
from functools import partial

from pijit.trace import checkpoints as rows
from pijit.trace.checkpoints import Visit
from pijit_inspector.live import goals
from pijit_inspector.queries.run import moves, stops
from pijit_inspector.queries.run.cursor import Cursor, Hit, nearest_time
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.run.timeline import Timeline, Unreachable
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.ui.tabs.run.present import Present
from pijit_inspector.ui.tabs.run.state import RunState, Target
from pijit_inspector.ui.widgets.commands import Command, two_way

Move = Callable[[Cursor, int], Target | None]
"""Looks from a cursor in a direction."""
Onward = Callable[[Cursor, int], goals.Aim | None]
"""Says where the same move ends in a live program's future, given the selected frame."""
_ENDS = {1: "This is the last visit of the run", -1: "This is the first visit of the run"}
_WAYS = {1: "later", -1: "earlier"}


def _at_mark(timeline: Timeline, mark: rows.Mark) -> Hit:
    return Hit(timeline.find(mark.visit).machine.time, stops.sentence(mark))


def _end(cursor: Cursor, direction: int) -> Hit:
    """Return the first or the last visit that the trace can give."""
    last = cursor.timeline.end - 1 if direction > 0 else 0
    time = nearest_time(cursor.timeline, last)
    return Hit(time, _ENDS[direction] + ("" if time == last else " that the trace can give"))


def opening(trace: Trace, cursor: Cursor) -> Hit:
    """Return where a trace opens: at the exception that ended it, its first NaN, or its start."""
    timeline = cursor.timeline
    ended = stops.uncaught(trace, timeline)
    nans = [each for each in timeline.marks if each.kind == rows.NAN]
    for mark in [ended, *nans] if ended else nans:
        try:
            return _at_mark(timeline, mark)
        except Unreachable:
            why = f"{stops.sentence(mark)}: {timeline.place(mark.visit.file, mark.visit.line)}"
            time = nearest_time(timeline, mark.time)
            return Hit(time, f"The trace cannot give the visit, and this one is near. {why}")
    return _end(cursor, -1)


def near(trace: Trace, visit: Visit | None, cursor: Cursor) -> Hit:
    """Return a visit of another recording, or else the nearest that this one has."""
    timeline = cursor.timeline
    if visit is None:
        return opening(trace, cursor)
    try:
        line = timeline.line_at(visit.file, visit.line)
        found = timeline.find(Visit(visit.file, line, visit.number))
    except QueryError as error:
        if not (isinstance(error, Unreachable) and error.nearest):
            return opening(trace, cursor)
        time = timeline.find(error.nearest).machine.time
        return Hit(time, f"This is the nearest to visit {visit.number:,}")
    return Hit(found.machine.time, "")


class Mover:
    """Makes the moves. ``_move`` is where one that finds no place in its direction ends."""

    def __init__(self, state: RunState, present: Present) -> None:
        self.state, self.host, self._present = state, state.host, present

    def _move(
        self,
        move: Move,
        nothing: str,
        direction: int,
        is_jump: bool = False,
        onward: Onward | None = None,
    ) -> None:
        """Make a move, or say ``nothing``, in which ``{}`` stands for later or earlier."""

        def nowhere() -> None:
            goes_on = onward and direction > 0 and self._present.can_go_on
            aim = onward(self.state.cursor, self.state.depth) if onward and goes_on else None
            if aim is None:
                self.host.show_message(nothing.format(_WAYS[direction]))
            else:
                self._present.go_on(aim)

        self.state.go(lambda cursor: move(cursor, direction), nowhere, is_jump=is_jump)

    @property
    def has_future(self) -> bool:
        return self._present.can_go_on

    def _in_frame(self, move: Callable[[Cursor, int, int], int | None]) -> Move:
        return lambda cursor, direction: move(cursor, direction, self.state.depth)

    def run_on(self, direction: int, until: Stop | None = None) -> None:
        """Continue to a breakpoint or ``until``. With neither, to the next trouble or the end."""
        wanted = [*self.state.stops, *([until] if until else [])]

        def find(cursor: Cursor, direction: int) -> Hit | None:
            if wanted:
                return stops.continued(cursor, wanted, direction)
            hit = stops.continued(cursor, map(Stop, stops.EVENTS), direction)
            if hit is None and direction > 0 and self._present.can_go_on:
                return None
            hit = hit or _end(cursor, direction)
            return None if hit.time == cursor.time else hit

        other = "C looks back" if direction > 0 else "c looks ahead"
        nothing = f"Nothing {{}} stops it. {other}, and B lists the breakpoints."
        if until:
            nothing = f"Line {until.line} has no {{}} visit."
        nothing = nothing if wanted else f"{_ENDS[direction]}."
        extra = [until] if until else [] if wanted else list(map(Stop, stops.EVENTS))
        self._move(find, nothing, direction, True, lambda *_: goals.Aim(stops=tuple(extra)))

    def to_visit(self, visit: Visit) -> None:
        is_ahead = self.state.is_ready and visit.number > self.state.timeline.visits_of(
            visit.file, visit.line
        )
        if is_ahead and self._present.can_go_on:
            stop = Stop("line", visit.file, visit.line, visit.number)
            self._present.go_on(goals.Aim(stops=(stop,)))
        else:
            self.state.go(lambda _: visit, is_jump=True)

    def to_time(self, time: int) -> None:
        """Go to the mark at a time, or else as near to that time as the trace allows."""

        def find(cursor: Cursor) -> Target:
            timeline = cursor.timeline
            if mark := next((each for each in timeline.marks if each.time == time), None):
                return _at_mark(timeline, mark)
            wanted = min(time, timeline.end - 1)
            near = nearest_time(timeline, wanted)
            return near if near == wanted else Hit(near, "The nearest visit that the trace has")

        self.state.go(find)

    def select_frame(self, direction: int) -> None:
        depth = self.state.depth + direction
        if 0 <= depth < len(self.state.cursor.frames):
            self.state.stay(depth)
        else:
            self.host.show_message(f"This is the {'inner' if depth > 0 else 'outer'}most frame.")

    def commands(self) -> Iterator[Command]:
        def moving(
            move: Move, nothing: str, onward: Onward | None = None, is_jump: bool = False
        ) -> Callable[[int], None]:
            return partial(self._move, move, nothing, is_jump=is_jump, onward=onward)

        no_visit = "The run has no {} visit."
        yield two_way(
            "s", "S", "Step, into calls", moving(moves.step, no_visit, goals.step), "step"
        )
        over = moving(self._in_frame(moves.next_line), no_visit, goals.next_line)
        yield two_way("n", "N", "Next line, over calls", over, "next")
        title = "Continue to a breakpoint, or with none to a NaN, warning or exception"
        yield two_way("c", "C", title, self.run_on, "continue")
        trip = moving(moves.trip, "There is no {} trip of a loop around this line.", goals.trip)
        yield two_way("t", "T", "{Next|Previous} trip of the loop", trip, "trip")
        out = moving(self._in_frame(moves.to_caller), "No caller has any {} line.", goals.to_caller)
        yield two_way("r", "R", "Return to the caller", out)
        call = moving(
            self._in_frame(moves.call), "There is no {} call of this function.", goals.call
        )
        yield two_way("g", "G", "{Next|Previous} call of this function", call)
        mark = moving(stops.next_mark, "There is no {} mark.", is_jump=True)
        yield two_way("]", "[", "{Next|Previous} mark: a NaN, warning, exit or output", mark)
        yield two_way("$", "^", "To the run's {end|start}", moving(_end, "", is_jump=True))
        yield two_way(")", "(", "Select the {callee's|caller's} frame", self.select_frame)
