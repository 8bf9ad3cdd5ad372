"""Where the user is and has been: the selection, the history of jumps, and the breakpoints."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from pijit.trace.checkpoints import Visit
from pijit.trace.events import Argument
from pijit_inspector.queries.model import capture
from pijit_inspector.queries.navigation import breakpoints, selection
from pijit_inspector.queries.navigation.breakpoints import Breakpoint, Phase, Place
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace

MAX_HISTORY = 200
MOVES = {"s": capture.step, "n": capture.next_line, "r": capture.step_out}
_ENDS = (breakpoints.BEFORE_ALL, breakpoints.AFTER_ALL)
_REASONS = {
    "watch": "{0} has changed",
    "break": "Stopped at a graph break",
    "guard": "Stopped at a guard that failed",
}


class HistoryEntry(NamedTuple):
    view: str
    selection: Selection | None


class Arrival(NamedTuple):
    """Where a move ends, with the view to show and the reason to give."""

    selection: Selection
    view: str | None = None
    reason: str = ""
    turn: int | None = None


class Turn(NamedTuple):
    """One call's way through one compile."""

    compile: int
    call: int
    is_new: bool
    values: list[Argument]


class RunPlace(NamedTuple):
    """Where the Run view is: at a time, in the frame at a depth, which is at a visit."""

    time: int
    depth: int
    visit: Visit
    link: Selection | None
    """What the Run view has selected for that line."""

    def is_linked_to(self, chosen: Selection | None) -> bool:
        return self.link is not None and chosen is not None and chosen.at == self.link.at


class Navigator:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.selection = selection.of_compile(trace, 0) if trace.compiles else None
        self.stand = self.selection
        """Where the last step or jump ended. Looking around with the cursor leaves it there."""
        self.noted_line: tuple[int, int] | None = None
        """A file and line that the user chose without a selection, for the Run view to take up."""
        self.breakpoints: list[Breakpoint] = []
        self.turns: list[Turn] | None = None
        """Where a live program has paused. Without one, time goes through each compile once."""
        self.turn = 0
        self.run_place: RunPlace | None = None
        """The visit whose values the compiler's views show."""
        self._history: dict[int, list[HistoryEntry]] = {-1: [], 1: []}

    def remember(self, view: str) -> None:
        """Add the present place to the history. Call it just before a jump."""
        past, visit = self._history[-1], HistoryEntry(view, self.selection)
        if not past or past[-1] != visit:
            past.append(visit)
        del past[:-MAX_HISTORY]
        self._history[1].clear()

    def retrace(self, view: str, direction: int) -> HistoryEntry | None:
        """Go back through the history, or forward again."""
        if not self._history[direction]:
            return None
        self._history[-direction].append(HistoryEntry(view, self.selection))
        return self._history[direction].pop()

    def toggle(self, breakpoint: Breakpoint) -> bool:
        """Set or clear a breakpoint, and tell whether it is now set."""
        if breakpoint in self.breakpoints:
            self.breakpoints.remove(breakpoint)
            return False
        self.breakpoints.append(breakpoint)
        return True

    def _anchor(self, compile: int) -> int:
        """Return the turn that a compile stands for: the present one, or else its last."""
        turns = self.turns
        if turns is None:
            return compile
        if self.turn < len(turns) and turns[self.turn].compile == compile:
            return self.turn
        return next(
            (n for n in reversed(range(len(turns))) if turns[n].compile == compile), len(turns)
        )

    def turn_of(self, compile: int) -> Turn:
        """Return the call for which a compile is being shown."""
        record, place = self.trace.compiles[compile], self._anchor(compile)
        own = Turn(compile, record.call, True, record.arguments)
        return self.turns[place] if self.turns and place < len(self.turns) else own

    def _onward(self, compile: int, direction: int) -> Iterator[tuple[int, Turn]]:
        turns, count = self.turns, len(self.trace.compiles if self.turns is None else self.turns)
        for place in range(
            self._anchor(compile) + direction, count if direction > 0 else -1, direction
        ):
            yield place, self.turn_of(place) if turns is None else turns[place]

    def moved(self, key: str, direction: int) -> Arrival | None:
        """Return where one of ``MOVES`` leads, or None at either end of time."""
        if self.selection is None:
            return None
        trace, start = self.trace, self.selection.at
        if (at := MOVES[key](trace, start, direction)) != start:
            return Arrival(selection.of_step(trace, at))
        for place, turn in self._onward(start.compile, direction):
            near_end = capture.end_of(trace, turn.compile, -direction)
            return Arrival(selection.of_step(trace, near_end), turn=place)
        return None

    def _at_hit(self, hit: breakpoints.Hit, place: int) -> Arrival:
        chosen, view = breakpoints.destination(self.trace, hit)
        kind, subject, _ = hit.breakpoint
        reason = _REASONS.get(kind, "Stopped at {1}").format(subject, hit.breakpoint)
        if view == "capture" and breakpoints.is_in_branch(self.trace, chosen.at):
            reason += ", in a branch that the call may not take"
        return Arrival(chosen, view, reason, place)

    def within(
        self, place: int, turn: Turn, after: Place, wanted: list[Breakpoint], direction: int
    ) -> Arrival | None:
        """Find a turn's next breakpoint, or if none is set, where a new capture ends."""
        if wanted:
            met = wanted if turn.is_new else breakpoints.for_reuse(wanted)
            hit = breakpoints.hit_within(self.trace, turn.compile, after, met, direction)
            return hit and self._at_hit(hit, place)
        stop = selection.of_stop(self.trace, turn.compile)
        end = (Phase.CAPTURE, stop.at.step)
        is_ahead = end > after if direction > 0 else end < after
        return (
            Arrival(stop, turn=place) if is_ahead and (turn.is_new or after not in _ENDS) else None
        )

    def continued(self, direction: int, wanted: list[Breakpoint]) -> Arrival | None:
        """Run to the next breakpoint, through later turns if need be."""
        if (start := self.stand if wanted else self.selection) is None:
            return None
        after = (
            breakpoints.place_of(self.trace, start) if wanted else (Phase.CAPTURE, start.at.step)
        )
        own = (self._anchor(start.compile), self.turn_of(start.compile))
        for place, turn in chain([own], self._onward(start.compile, direction)):
            progress.report("Running", place, len(self.turns or self.trace.compiles))
            if found := self.within(place, turn, after, wanted, direction):
                return found
            after = breakpoints.BEFORE_ALL if direction > 0 else breakpoints.AFTER_ALL
        is_short_of_start = direction < 0 and not wanted and start.at.step > 0
        return (
            Arrival(selection.of_compile(self.trace, start.compile)) if is_short_of_start else None
        )
