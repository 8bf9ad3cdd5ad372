"""Decides, at each pause of a live program, whether the user wants to stop there."""

from pijit_inspector.live.messages import Pause
from pijit_inspector.live.program import Program
from pijit_inspector.queries import breakpoints, selection
from pijit_inspector.queries.breakpoints import BEFORE_ALL, Breakpoint
from pijit_inspector.queries.navigator import Arrival, Navigator


class Debugger:
    def __init__(self, program: Program, navigator: Navigator) -> None:
        self.program, self.navigator, self.trace = program, navigator, navigator.trace
        self.visits: dict[int, Pause] = {}
        """For each compile, the last call that the user stopped in, or else the first."""
        self._is_stepping = True
        self._until: list[Breakpoint] = []
        self._skipped: set[int] = set()

    @property
    def state(self) -> str:
        if (status := self.program.status) is not None:
            return f"ended with status {status}" if status else "ended"
        return "paused" if self.program.pause else "running"

    def run(self, is_stepping: bool, until: list[Breakpoint]) -> None:
        """Let it go on: to the next jitted frame, or to a breakpoint."""
        self._is_stepping, self._until = is_stepping, until
        self.reconsider(releases=self.program.pause is not None)

    def reconsider(self, releases: bool = False) -> None:
        """What could be skipped may now have a breakpoint."""
        self._skipped.clear()
        self.program.order(frozenset(), releases)

    def interrupt(self) -> None:
        self._is_stepping = True
        self.reconsider()

    def _arrival(self, pause: Pause) -> Arrival | None:
        trace, wanted = self.trace, [*self.navigator.breakpoints, *self._until]
        if self._is_stepping:
            how = "compiled" if pause.is_new else "reused"
            reason = f"Paused before call {pause.call} runs {trace.title(pause.compile)} ({how})"
            reason += ". Press v for its arguments." * (len(self.visits) == 1 and pause.is_new)
            return Arrival(selection.of_compile(trace, pause.compile), "capture", reason)
        if not wanted:
            end = Arrival(selection.of_stop(trace, pause.compile), "capture")
            return end if pause.is_new else None
        wanted = wanted if pause.is_new else breakpoints.for_reuse(wanted)
        return self.navigator.arrival(
            breakpoints.hit_within(trace, pause.compile, BEFORE_ALL, wanted)
        )

    def paused(self, pause: Pause) -> Arrival | None:
        """Where to stop. If nowhere, the program has been let go again."""
        self.trace.catch_up()
        self.trace.require("compile", [pause.compile], self.trace.compiles)
        self.trace.latest = pause.compile
        self.visits.setdefault(pause.compile, pause)
        if arrival := self._arrival(pause):
            self.visits[pause.compile] = pause
            return arrival
        self._skipped.add(pause.compile)
        self.program.order(frozenset(self._skipped), releases=True)
        return None
