"""The commands that move the selection through time, in a trace or in a live program."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from pijit_inspector.queries.navigation import breakpoints, selection
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.navigator import Arrival, Navigator
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.ui.shell import dialogs
from pijit_inspector.ui.view import ViewHost
from pijit_inspector.ui.widgets.commands import Command, two_way

if TYPE_CHECKING:
    from pijit_inspector.live.debugger import Debugger


class Stepper:
    """Steps, continues and sets breakpoints. ``arrive`` is given each place where it stops."""

    def __init__(self, host: ViewHost, arrive: Callable[[Arrival], None]) -> None:
        self.host, self._arrive = host, arrive

    @property
    def navigator(self) -> Navigator:
        return self.host.navigator

    @property
    def trace(self) -> Trace:
        return self.host.navigator.trace

    @property
    def debugger(self) -> "Debugger | None":
        return self.host.debugger

    def _can_release(self, direction: int) -> bool:
        """Return whether a live program could run on in this direction."""
        return direction > 0 and self.debugger is not None and self.debugger.program.status is None

    def _go(self, found: Arrival | None, direction: int, until: list[Breakpoint] | None) -> None:
        """Go to what was found. With nothing found, let a live program run on, or say why not.

        It runs to the breakpoints and ``until``, or for one step if that is None.
        """
        if found:
            self._arrive(found)
        elif self.debugger and self._can_release(direction):
            self.debugger.run(until is None, until or [])
            self.host.show_message("Running. Press ctrl+c to pause.")
        elif until or (until is not None and self.navigator.breakpoints):
            way = "after" if direction > 0 else "before"
            other = "C looks back" if direction > 0 else "c looks ahead"
            self.host.show_message(
                f"Nothing stops it {way} this point. {other}, and B lists the breakpoints."
            )
        else:
            self.host.show_message(
                f"This is the {'end' if direction > 0 else 'start'} of the trace."
            )

    def step(self, key: str, direction: int) -> None:
        if why := self.navigator.trace.lacks(Part.BYTECODE):
            self.host.show_message(why)
        else:
            self.host.runner.start(
                partial(self.navigator.moved, key, direction),
                lambda found: self._go(found, direction, None),
            )

    def run(self, direction: int, until: Breakpoint | None = None) -> None:
        """Continue to the next breakpoint in this direction, counting ``until`` as one."""
        extra = [until] if until else []

        def look() -> tuple[Arrival | None, bool]:
            found = self.navigator.continued(direction, self.navigator.breakpoints + extra)
            return found, not (found or until is None or breakpoints.ever_hits(self.trace, until))

        def go(outcome: tuple[Arrival | None, bool]) -> None:
            found, is_never_met = outcome
            if is_never_met and not self._can_release(direction):
                self.host.show_message("Capture never comes to that line.")
            else:
                self._go(found, direction, extra)

        self.host.runner.start(look, go)

    def compile(self, direction: int) -> None:
        """Go to the next or the previous compile."""
        trace, chosen = self.navigator.trace, self.navigator.selection
        if chosen and chosen.compile + direction in trace.compiles:
            self.host.jump(selection.of_compile(trace, chosen.compile + direction))
        else:
            self.host.show_message(
                f"There is no {'later' if direction > 0 else 'earlier'} compile."
            )

    def toggle_breakpoint(self, breakpoint: Breakpoint) -> None:
        is_set = self.navigator.toggle(breakpoint)
        if self.debugger:
            self.debugger.reconsider()
        self.host.redraw()
        if not is_set:
            self.host.show_message(f"Cleared {breakpoint}.")
            return

        def advise(is_met: bool) -> None:
            so_far = "" if self.trace.is_complete else " so far"
            advice = f"Nothing that was captured{so_far} matches it."
            if is_met:
                advice = "Press c to run to it, or C backwards."
            self.host.show_message(f"Set {breakpoint}. {advice}")

        self.host.runner.start(partial(breakpoints.ever_hits, self.trace, breakpoint), advise)

    def commands(self) -> Iterator[Command]:
        yield two_way("s", "S", "Step one instruction", partial(self.step, "s"), "step")
        yield two_way("n", "N", "Next line", partial(self.step, "n"), "next")
        yield two_way("r", "R", "Return to the caller", partial(self.step, "r"), "return")
        yield two_way(
            "c", "C", "Continue to a breakpoint, or with none to a break", self.run, "continue"
        )
        yield Command(
            "B",
            "List, set and clear breakpoints and watches",
            partial(dialogs.edit_breakpoints, self.host),
        )
        yield two_way("]", "[", "{Next|Previous} compile", self.compile)
