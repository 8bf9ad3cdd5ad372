"""Moves a cursor as an editor asks, and says why it stopped."""

from collections.abc import Callable
from typing import NamedTuple

from pijit.trace import checkpoints as rows
from pijit_inspector.dap.breakpoints import UNCAUGHT, Breakpoints
from pijit_inspector.queries.run import stops
from pijit_inspector.queries.run.cursor import Cursor, Hit, nearest_time
from pijit_inspector.queries.run.stops import Stop
from pijit_inspector.queries.run.timeline import Unreachable, timeline_of
from pijit_inspector.queries.store.trace import Trace

Move = Callable[[Cursor, int], int | None]
"""Gives the time of a step in a direction."""
_ENDS = {
    1: "The run's last visit. Step back from here, or continue to end",
    -1: "The run's first visit",
}


class Halt(NamedTuple):
    """Why the cursor is where it is. ``reason`` is the protocol's word."""

    reason: str
    text: str = ""
    breakpoint: int | None = None


class Traveller:
    def __init__(self, trace: Trace, breakpoints: Breakpoints) -> None:
        self.cursor, self._breakpoints = Cursor(timeline_of(trace)), breakpoints
        self._uncaught = stops.uncaught(trace, self.cursor.timeline)
        self.cursor.seek_near(0)
        self._is_at_end = False

    def _seek(self, time: int, direction: int, halt: Halt) -> Halt:
        cursor, before = self.cursor, self.cursor.time
        try:
            cursor.seek(time)
        except Unreachable as error:
            cursor.seek(nearest_time(cursor.timeline, time, direction))
            return Halt("pause", f"The trace cannot give that visit: {error.why}")
        if cursor.timeline.has_gap_between(before, time):
            text = f"{halt.text or 'Stopped'}, past visits that the trace cannot give"
            return halt._replace(text=text)
        return halt

    def _nearest(self, direction: int, limit: Hit | None) -> tuple[int, Halt] | None:
        ids, fatal = dict(self._breakpoints.stops(self.cursor, direction)), None
        if (mark := self._uncaught) and UNCAUGHT in self._breakpoints.filters:
            fatal = Stop("line", mark.visit.file, mark.visit.line, mark.visit.number)
        wanted = [*([fatal] if fatal else []), *ids]
        if (found := stops.nearest(self.cursor, wanted, direction, limit)) is None:
            return None
        hit, stop = found
        if mark and stop == fatal:
            return hit.time, Halt("exception", stops.sentence(mark))
        reason = {"line": "breakpoint", "watch": "data breakpoint"}.get(stop.kind, "exception")
        return hit.time, Halt(reason, hit.reason, ids[stop])

    def start(self, stops_on_entry: bool) -> Halt | None:
        if (id := self._breakpoints.at_start(self.cursor)) is not None:
            return Halt("breakpoint", "", id)
        return Halt("entry") if stops_on_entry else self.go(None, 1)

    def to_interruption(self) -> Halt:
        """Go to where a recording was paused."""
        timeline = self.cursor.timeline
        self.cursor.seek_near(timeline.end - 1)
        self._is_at_end = True
        return Halt("pause", "The script was ended here, as by Ctrl-C")

    def go(self, move: Move | None, direction: int) -> Halt | None:
        """Step, or with no move continue. Return None if that has gone past the run's end."""
        cursor, was_at_end = self.cursor, self._is_at_end
        time = move(cursor, direction) if move else None
        limit = None if time is None else Hit(time + direction, "")
        found = self._nearest(direction, limit) or (None if time is None else (time, Halt("step")))
        self._is_at_end = found is None and direction > 0
        if found:
            return self._seek(found[0], direction, found[1])
        if was_at_end and direction > 0:
            return None
        end = nearest_time(cursor.timeline, cursor.timeline.end - 1 if direction > 0 else 0)
        return self._seek(
            end, direction, Halt("pause" if direction > 0 else "entry", _ENDS[direction])
        )

    @property
    def trouble(self) -> rows.Mark | None:
        """The exception, NaN or warning of the present visit."""
        marks = (x for x in self.cursor.timeline.marks if x.visit == self.cursor.visit)
        own = [each for each in marks if each.kind in stops.EVENTS]
        return min(own, key=lambda each: each.kind != rows.EXCEPTION, default=None)

    @property
    def is_fatal(self) -> bool:
        return self._uncaught is not None and self._uncaught.visit == self.cursor.visit
