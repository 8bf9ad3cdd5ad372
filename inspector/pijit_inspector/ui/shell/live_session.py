"""Connects the app to a live program: to its output, its pauses and its end."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic
from typing import TYPE_CHECKING

from pijit_inspector.live.debugger import Debugger
from pijit_inspector.live.messages import Answer, AtVisit, Notice
from pijit_inspector.live.program import Debuggee
from pijit_inspector.queries.navigation.navigator import Arrival
from pijit_inspector.ui.shell.output import OutputPane
from pijit_inspector.ui.shell.window import ScreenLayout
from pijit_inspector.ui.view import ViewHost
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.runner import Keystroke
from pijit_inspector.ui.widgets.text import StyledRun
from pijit_inspector.ui.widgets.theme import BAD, GOOD, QUIET, WARNING

if TYPE_CHECKING:
    from pijit_inspector.ui.tabs.run.view import RunView

_COLOURS = {"paused": WARNING, "running": GOOD, "ended": QUIET}
HOLDING_SECONDS = 1.0
"""For this long after the program goes on, keys wait for its next pause, so that none is lost."""


class LiveSession:
    """``arrive`` shows a pause at a compile, and ``run_view`` gives the Run view."""

    def __init__(
        self,
        host: ViewHost,
        program: Debuggee,
        arrive: Callable[[Arrival], None],
        run_view: Callable[[], "RunView"],
    ) -> None:
        self.host, self.program, self._arrive, self._run_view = host, program, arrive, run_view
        self.debugger, self.output = Debugger(program, host.navigator), OutputPane(host, program)
        self._held: deque[Keystroke] = deque()

    @property
    def state(self) -> StyledRun:
        return self.debugger.state, f"bold {_COLOURS.get(self.debugger.state, BAD)}"

    def listen(self, queue: Callable[[Callable[[], None]], object]) -> None:
        """Watch the program's output and pauses.

        ``queue`` runs a function in turn with the keys. Nothing more is read until it has.
        """
        loop, program = asyncio.get_running_loop(), self.program

        def watch(descriptor: int, read: Callable[[], bool]) -> None:
            def ready() -> None:
                loop.remove_reader(descriptor)
                queue(handle)

            def handle() -> None:
                if read():
                    loop.add_reader(descriptor, ready)

            loop.add_reader(descriptor, ready)

        watch(program.terminal, self._read_output)
        watch(program.channel.fileno(), self._read_report)

    def _read_output(self) -> bool:
        is_open = self.program.read_output()
        self.output.draw()
        return is_open

    def _read_report(self) -> bool:
        if (report := self.program.read_report()) is None:
            return False
        shown = self.debugger.hear(report)
        if isinstance(shown, Arrival):
            self._arrive(shown)
        elif isinstance(shown, AtVisit):
            self._run_view().present.show(shown)
        elif isinstance(shown, Answer):
            self._run_view().present.hear(shown)
        elif isinstance(shown, Notice):
            self._run_view().present.tell(shown.text)
        self.release_keys()
        return True

    @property
    def _is_about_to_pause(self) -> bool:
        is_recent = monotonic() - self.debugger.released_at < HOLDING_SECONDS
        return is_recent and self.debugger.state == "running"

    def holds(self, key: Keystroke) -> bool:
        """Put a key off if the program has only just gone on. Return whether it has to wait."""
        is_urgent = key in ("ctrl+c", "ctrl+q") or (key == "q" and not self._held)
        if is_urgent and self.debugger.is_evaluating and key == "ctrl+c":
            self.debugger.interrupt()
            return True
        if self._is_about_to_pause and (not is_urgent or self.debugger.is_evaluating):
            self._held.append(key)
            return True
        return False

    def release_keys(self) -> None:
        while self._held and not self._is_about_to_pause:
            self.host.press(self._held.popleft())

    def has_just_ended(self) -> bool:
        """Return True once when the program has ended."""
        return self.program.status is None and self.program.has_ended()

    def follow(self, window: ScreenLayout, has_ended: bool) -> None:
        """Keep up with the program, once the trace has been read as far as it goes."""
        self.debugger.follow()
        is_busy = self.debugger.state != "paused" and not self._is_about_to_pause
        if is_busy != window.has_urgent_output:
            window.has_urgent_output = is_busy
            window.board.rearrange()
        if has_ended:
            words = f"The program has {self.debugger.state}"
            if window.view.name == "run":
                self._run_view().present.show_end(words)
            self.host.show_message(f"{words}. You can still look back; q quits.")
        self.release_keys()

    def _interrupt(self) -> None:
        if self.debugger.state == "running":
            self._held.clear()
            self.debugger.interrupt()
            self.host.show_message("It will pause at its next line. Press q to end it now.")
        else:
            self.host.show_message("The program is not running. Press q to quit.")

    def commands(self, window: ScreenLayout) -> Iterator[Command]:
        yield Command("ctrl+c", "Pause the program", self._interrupt)
        yield Command("ctrl+o o", "Show or hide the program's output", window.toggle_output)
        yield Command("i", "Type a line for the program to read", self.output.ask_for_line)
