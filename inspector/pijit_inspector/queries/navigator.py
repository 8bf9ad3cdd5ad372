"""Where the user is and has been: the selection, the history of jumps, and the breakpoints."""

from typing import NamedTuple

from pijit_inspector.queries import breakpoints, capture, selection
from pijit_inspector.queries.breakpoints import Breakpoint
from pijit_inspector.queries.selection import Selection
from pijit_inspector.queries.trace import Trace

MAX_HISTORY = 200
MOVES = {"s": capture.step, "n": capture.next_line, "r": capture.step_out}
_REASONS = {
    "watch": "{0} has changed",
    "break": "Stopped at a graph break",
    "guard": "Stopped at a guard that failed",
}


class Visit(NamedTuple):
    view: str
    selection: Selection | None


class Arrival(NamedTuple):
    selection: Selection
    view: str | None = None
    reason: str = ""


class Navigator:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.selection = selection.of_compile(trace, 0) if trace.compiles else None
        self.stand = self.selection
        """Where the last step or jump ended. Looking around with the cursor leaves it there."""
        self.breakpoints: list[Breakpoint] = []
        self._history: dict[int, list[Visit]] = {-1: [], 1: []}

    def remember(self, view: str) -> None:
        """Call this just before a jump."""
        past, visit = self._history[-1], Visit(view, self.selection)
        past += [visit] * (past[-1:] != [visit])
        del past[:-MAX_HISTORY]
        self._history[1].clear()

    def retrace(self, view: str, direction: int) -> Visit | None:
        if not self._history[direction]:
            return None
        self._history[-direction].append(Visit(view, self.selection))
        return self._history[direction].pop()

    def toggle(self, breakpoint: Breakpoint) -> bool:
        """Says whether it is now set."""
        if breakpoint in self.breakpoints:
            self.breakpoints.remove(breakpoint)
            return False
        self.breakpoints.append(breakpoint)
        return True

    def moved(self, key: str, direction: int) -> Arrival | None:
        """None at either end of time."""
        if self.selection is None:
            return None
        at = MOVES[key](self.trace, self.selection.at, direction)
        return None if at == self.selection.at else Arrival(selection.of_step(self.trace, at))

    def arrival(self, hit: breakpoints.Hit | None) -> Arrival | None:
        if hit is None:
            return None
        chosen, view = breakpoints.destination(self.trace, hit)
        kind, subject, _ = hit.breakpoint
        reason = _REASONS.get(kind, "Stopped at {1}").format(subject, hit.breakpoint)
        return Arrival(chosen, view, reason)

    def continued(self, direction: int, wanted: list[Breakpoint]) -> Arrival | None:
        """To the next breakpoint. With none at all, to where a capture breaks or returns."""
        if self.stand is None or self.selection is None:
            return None
        if wanted:
            return self.arrival(breakpoints.next_hit(self.trace, self.stand, wanted, direction))
        at = capture.run_on(self.trace, self.selection.at, direction)
        return None if at == self.selection.at else Arrival(selection.of_step(self.trace, at))
