"""The Textual app. It holds the selection, and shows one view of it at a time."""

import asyncio
import contextlib
import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from textual import events
from textual.app import App, ComposeResult, SuspendNotSupported

from pijit.trace.reader import TraceReader
from pijit_inspector.live.recordings import WATCH_SECONDS, Rerun
from pijit_inspector.queries.backend.prefetch import read_ahead
from pijit_inspector.queries.navigation import landing, selection
from pijit_inspector.queries.navigation.breadcrumb import Crumb, breadcrumb
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.navigator import Arrival, Navigator
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.run.presence import has_run
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import finish_deferred, opened
from pijit_inspector.ui import tabs
from pijit_inspector.ui.shell import bars, dialogs, editors, place
from pijit_inspector.ui.shell.desk import Desk
from pijit_inspector.ui.shell.edit_loop import EditLoop
from pijit_inspector.ui.shell.keyboard import Keyboard
from pijit_inspector.ui.shell.stepping import Stepper
from pijit_inspector.ui.shell.what_ifs import WhatIfs
from pijit_inspector.ui.shell.window import ScreenLayout, largest_picker
from pijit_inspector.ui.view import WIDE, View
from pijit_inspector.ui.widgets import highlight, theme
from pijit_inspector.ui.widgets.bar import BarItem, StatusBar
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.outbox import Outbox
from pijit_inspector.ui.widgets.picker import ItemSource
from pijit_inspector.ui.widgets.runner import JobRunner, Keystroke
from pijit_inspector.ui.widgets.text import StyledRun, plain

if TYPE_CHECKING:
    from pijit_inspector.live.debugger import Debugger
    from pijit_inspector.live.program import Debuggee
    from pijit_inspector.ui.shell.live_session import LiveSession
    from pijit_inspector.ui.shell.page import Page
    from pijit_inspector.ui.tabs.diff import DiffView
    from pijit_inspector.ui.tabs.run.view import RunView

T = TypeVar("T")
FOLLOW_SECONDS = 0.25
GROWING_SECONDS = 3
PAUSE_SECONDS = 0.002


def _first_view(trace: Trace) -> str:
    """Name the view to open with: the run, the profile, or the IR or timeline of a dump."""
    if has_run(trace):
        return "run"
    if trace.intervals:
        return "profile"
    if trace.holds(Part.STAGES) and not any(map(trace.holds, (Part.BREAKS, Part.TASKS))):
        return f"ir:{landing.START}"
    return "timeline" if trace.holds(Part.TASKS) and not trace.holds(Part.GRAPHS) else "overview"


class InspectorApp(App[None]):
    """The inspector on one trace. It is the ``ViewHost`` of its views.

    ``program`` is the live script that is writing the trace, ``other`` a trace to compare it
    with, and ``start`` the place to open at. With a ``page``, it draws in a browser.
    """

    TITLE = "pijit-inspect"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self,
        trace: Trace,
        program: "Debuggee | None" = None,
        name: str = "",
        other: Trace | None = None,
        start: place.Place | None = None,
        page: "Page | None" = None,
        rerun: "Rerun | None" = None,
    ) -> None:
        self.palette = theme.palette_for(os.environ)
        super().__init__(page.driver_for(self.show_message) if page else None, ansi_color=True)
        self._page, self.outbox = page, page or Outbox(self.copy_to_clipboard, self.show_message)

        self.desk = Desk(name or Path(trace.path).name, Navigator(trace))
        self.runner = JobRunner(self._later, self.press, self._refresh_frame)
        self._tab_keys = {title: tabs.key_of(number) for number, title in enumerate(tabs.titles())}
        self._other, self.has_pressed = other, False
        self.live: LiveSession | None = None
        if program:
            from pijit_inspector.ui.shell import live_session

            self.live = live_session.LiveSession(self, program, self._arrive, self.run_view)
        self.failure: Exception | None = None
        """The error that closed the app, to report once the terminal is restored."""
        self.next_command: list[str] = []
        """What the user has agreed to run once the app has closed."""
        self.heading_for, self._compared = start, contextlib.ExitStack()
        self.what_ifs = WhatIfs(self)
        self.loop = EditLoop(self, rerun, self.what_ifs.leave)
        self.stepper = Stepper(self, self._arrive)
        self._is_handling_key, self._prefetched, self._grown_at = False, -1, float("-inf")
        self._is_simulating = False
        self.message, self._crumbs = "", list[Crumb]()
        lines = [
            StatusBar("title", self._title_line, "on_bar"),
            StatusBar("tabs", self._tab_line),
            StatusBar("breadcrumb", self._breadcrumb),
            StatusBar("keys", self._bottom_line, "on_bar"),
        ]
        first, _, detail = ("run" if program else _first_view(trace)).partition(":")
        self.window = ScreenLayout(self._view(first), lines, self.redraw)
        if detail:
            self.current.enter(detail)
        self.window.program_output = self.live.output if self.live else None
        self.keyboard = Keyboard(self, self.window, self._commands(), self.exit, page is not None)

    @property
    def navigator(self) -> Navigator:
        return self.desk.navigator

    @property
    def trace(self) -> Trace:
        return self.desk.trace

    @property
    def traces(self) -> list[Trace]:
        return [self.trace, self.desk.other] if self.desk.other else [self.trace]

    @property
    def views(self) -> dict[str, View]:
        return self.desk.views

    @property
    def titles(self) -> list[str]:
        return [each for each in self._tab_keys if each != "Diff" or self.desk.other]

    @property
    def current(self) -> View:
        return self.window.view

    @property
    def debugger(self) -> "Debugger | None":
        return self.live.debugger if self.live and not self.what_ifs.outcome else None

    def run_view(self) -> "RunView":
        return cast("RunView", self._view("run"))

    @property
    def _tabs(self) -> list[tuple[str, str]]:
        return [(self._tab_keys[title], title) for title in self.titles]

    def _view(self, name: str) -> View:
        """Return the view of this name, which is created when first needed."""
        if name not in self.views:
            self.views[name] = tabs.make(name, self)
        return self.views[name]

    def compose(self) -> ComposeResult:
        yield self.window.board

    def on_mount(self) -> None:
        loop = asyncio.get_running_loop()
        if not self.is_headless and sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                loop.add_signal_handler(number, partial(self.exit, return_code=128 + number))
        if self.live:
            self.live.listen(self.call_later)
        if self.live and self._page:
            self._page.send("live")
        if self.trace.is_preview:
            self.loop.read_the_rest()
        elif self.live or not self.trace.is_complete:
            self.set_interval(FOLLOW_SECONDS, self.follow)
        if self.loop.watches:
            self.set_interval(WATCH_SECONDS, self.loop.watch)
        if self._other:
            self.compare(self._other)
        if self.heading_for:
            place.restore(self, self.heading_for)
        self.redraw()
        self.call_after_refresh(self._simulate_deferred)

    def on_unmount(self) -> None:
        self.runner.stop()
        self.loop.stop()
        self.desk.close_views()
        self._compared.close()

    def _handle_exception(self, error: Exception) -> None:
        """Keep the error and close. Any handler may raise one, as a trace is read on demand.

        Textual has no public hook for this. Its own report prints locals, and so the trace's data.
        """
        self.failure = self.failure or error
        self.exit()

    # What views ask of their host.

    def redraw(self) -> None:
        chosen = self.navigator.selection
        self._crumbs = breadcrumb(self.trace, chosen) if chosen else []
        self.current.draw()
        if self.live:
            self.live.output.draw()
        if chosen and chosen.compile != self._prefetched:
            self._prefetched = chosen.compile
            self.call_after_refresh(
                self._prefetch, self.desk, chosen.compile, self._prefetch_steps(chosen.compile)
            )
        self._refresh_frame()

    def _prefetch_steps(self, compile: int) -> Iterator[object]:
        """Load what the next keys are likely to need, yielding after each piece."""
        yield highlight.source_file("pass")[0]
        yield from (self._view(title.lower()) for title in self.titles if title != "Run")
        yield from read_ahead(self.trace, compile)
        if "networkx" not in sys.modules:  # Drawings need it, and it is too slow for one piece.
            self.in_background(partial(importlib.import_module, "networkx"), lambda _: None)

    def _prefetch(self, desk: Desk, compile: int, pieces: Iterator[object]) -> None:
        """Load one piece and schedule the next, so that a key never waits for more than one."""
        is_wanted = desk is self.desk and compile == self._prefetched
        if is_wanted and next(pieces, StopIteration) is not StopIteration:
            self._later(partial(self._prefetch, desk, compile, pieces))

    def _later(self, work: Callable[[], None]) -> None:
        self.set_timer(PAUSE_SECONDS, work)

    def _refresh_frame(self) -> None:
        """Place the panes and draw the bars again. A key does this once, at its end."""
        if not self._is_handling_key:
            self.window.board.rearrange()
            for bar in self.window.bars:
                bar.repaint()

    def select(self, selection: Selection | None) -> None:
        self.navigator.selection = selection or self.navigator.selection
        self.navigator.noted_line = None
        self.redraw()

    def seek(self, selection: Selection | None) -> None:
        self.navigator.stand = selection or self.navigator.stand
        self.select(selection)

    def jump(self, selection: Selection | None, view: str | None = None) -> None:
        self.navigator.remember(self.current.address)
        self.visit(selection, view)

    def visit(self, chosen: Selection | None, address: str | None) -> None:
        """Show the selection in the view that ``address`` names, or else in this one."""
        name, _, detail = (address or self.current.name).partition(":")
        view = self._view(name)
        self.navigator.selection = selection.for_stage(chosen or self.navigator.selection, detail)
        self.navigator.stand = chosen or self.navigator.stand
        if view is not self.current:
            self.current.leave()
            self.window.show(view)
            self.call_after_refresh(self._simulate_deferred)
        view.enter(detail)
        self.redraw()

    def show_message(self, message: str) -> None:
        self.message = message
        self._refresh_frame()

    def open_picker(self, title: str, prompt: str, offer: ItemSource, nothing: str) -> None:
        self.current.leave()
        self.window.help.is_active = False
        self.window.picker.open(title, prompt, offer, nothing)
        self._refresh_frame()

    def in_background(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        """Run the work on a daemon thread, since quitting would wait for a Textual worker."""
        loop = asyncio.get_running_loop()

        def run() -> None:
            future: Future[T] = Future()
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            with contextlib.suppress(RuntimeError):  # The app has closed.
                loop.call_soon_threadsafe(self.call_later, lambda: done(future.result()))

        threading.Thread(target=run, daemon=True).start()

    @property
    def picker_room(self) -> tuple[int, int]:
        wide, tall = largest_picker(self.size)
        return max(wide - 6, 1), tall - 3

    def quit_for(self, words: list[str]) -> None:
        self.next_command = words
        self.exit()

    def toggle_breakpoint(self, breakpoint: Breakpoint) -> None:
        self.stepper.toggle_breakpoint(breakpoint)

    def run_to(self, breakpoint: Breakpoint, direction: int) -> None:
        self.stepper.run(direction, breakpoint)

    def _arrive(self, arrival: Arrival) -> None:
        """Go to where a step or a run has stopped, and say why it did."""
        self.message = arrival.reason
        self.navigator.selection = self.navigator.selection or arrival.selection
        if arrival.turn is not None:
            self.navigator.turn = arrival.turn
        if arrival.view:
            self.jump(arrival.selection, arrival.view)
        else:
            self.seek(arrival.selection)

    def _retrace(self, direction: int) -> None:
        """Go back or forward along the jumps made so far."""
        if visit := self.navigator.retrace(self.current.address, direction):
            self.visit(visit.selection, visit.view)
        else:
            self.show_message(
                f"There is no jump to go {'forward' if direction > 0 else 'back'} to."
            )

    def move_to(self, desk: Desk, start: place.Place | None) -> None:
        self.runner.stop()
        self.current.leave()
        self.window.help.is_active = False
        self.desk, self._prefetched, self._is_simulating = desk, -1, False
        first, _, detail = _first_view(desk.trace).partition(":")
        self.window.show(self._view(first))
        if start:
            place.restore(self, start)
        elif detail:
            self.current.enter(detail)
        self.redraw()
        self.call_after_refresh(self._simulate_deferred)

    def run_in_terminal(self, command: Sequence[str]) -> str:
        try:
            with self.suspend():
                return editors.run(command)
        except SuspendNotSupported:
            return "An editor needs a terminal. Edit the file elsewhere, and press ctrl+r."

    def compare(self, other: Trace, is_earlier: bool = False) -> None:
        self.desk.other = other
        cast("DiffView", self._view("diff")).compare(other, is_earlier)
        self.jump(None, "diff")

    def compare_with(self, path: str) -> None:
        self.compare(self._compared.enter_context(opened(path)))

    def _show_diff(self) -> None:
        if self.desk.other and self.current.name != "diff":
            self.jump(None, "diff")
        elif self.what_ifs.recorded and not self.desk.other:
            finish_deferred(self.what_ifs.recorded)
            self.compare(self.what_ifs.recorded, is_earlier=True)
        elif self.loop.earlier and not self.desk.other:
            self.loop.compare()
        else:
            dialogs.choose_trace(self, self.compare_with)

    def _toggle_theme(self) -> None:
        if self.palette.colours:
            self.palette = theme.LIGHT if self.palette is theme.DARK else theme.DARK
            self.window.board.refresh_all()
        else:
            self.show_message("NO_COLOR is set, so there is no theme.")

    def _commands(self) -> Iterator[Command]:
        for key, title in self._tabs:
            yield Command(key, f"Show {title}", partial(self.jump, None, title.lower()))
        yield Command(self._tab_keys["Diff"], "Compare with another trace", self._show_diff)
        yield from self.stepper.commands()
        yield from self.loop.commands()
        yield from self.what_ifs.commands()
        back = "< alt+left backspace"
        yield two_way("> alt+right", back, "Go {forward|back} along the jumps", self._retrace)
        yield Command("ctrl+t", "Switch between the dark and the light theme", self._toggle_theme)
        if self.live:
            yield from self.live.commands(self.window)

    def _redraw_unasked(self) -> None:
        """Draw again, and leave the cursor where the user has put it."""
        view = self.current
        view.moving_pane = view.active
        self.redraw()
        view.moving_pane = None

    def follow(self) -> None:
        """Show what has been added to a trace that is still being written."""
        if self.what_ifs.outcome:
            return
        has_ended = self.live is not None and self.live.has_just_ended()
        if has_grown := self.trace.catch_up():
            self._grown_at = time.monotonic()
        self.window.bars[0].repaint()
        if self.navigator.selection is None and self.trace.compiles:
            has_grown, first = True, selection.of_compile(self.trace, 0)
            self.navigator.selection = self.navigator.stand = first
        if self.live:
            self.live.follow(self.window, has_ended)
        if has_grown or has_ended:
            self._redraw_unasked()
        self._simulate_deferred()

    def _simulate_deferred(self) -> None:
        """Have a thread make the stages and values that the recording left out, and show them.

        That waits while the Run view shows, since it needs neither and its replays would be slowed.
        So would a live program that is running.
        """
        if self.current.name == "run" or (self.debugger and self.debugger.state == "running"):
            return
        if self._is_simulating or not (self.trace.deferred or self.trace.unsearched):
            return
        from pijit_inspector.recompiling import deferred

        def show(made: TraceReader) -> None:
            if desk is not self.desk:  # It is made again if the user comes back.
                made.close()
                return
            self.trace.supplement(made)
            self._is_simulating, navigator = False, self.navigator
            if chosen := navigator.selection:  # It now has kernels and tasks.
                whole = selection.of_steps(self.trace, chosen.compile, chosen.steps, chosen.at.step)
                navigator.selection = replace(chosen, kernels=whole.kernels)
            self._redraw_unasked()
            self._simulate_deferred()

        self._is_simulating, desk = True, self.desk
        self.in_background(partial(deferred.done, deferred.next_jobs(self.trace)), show)
        self._refresh_frame()

    def _state(self) -> StyledRun:
        """Return the word for the title bar that tells whether the trace is whole."""
        if self.what_ifs.outcome:
            return f"what if: {self.what_ifs.change} · esc returns", f"bold {theme.WARNING}"
        if self.loop.doing:
            return self.loop.doing, theme.WARNING
        if self.live:
            return self.live.state
        if self.trace.origin.why_incomplete:
            return "incomplete", theme.WARNING
        if self.trace.is_complete:
            idle = "watching" if self.loop.watches else ""
            return "simulating the NPU" if self._is_simulating else idle, theme.WARNING
        is_growing = time.monotonic() - self._grown_at < GROWING_SECONDS
        return "growing" if is_growing else "unfinished", theme.WARNING

    def _title_line(self, width: int) -> list[BarItem]:
        return bars.title(self, self.desk.name, self._state(), width, self.current)

    def _tab_line(self, width: int) -> list[BarItem]:
        """Draw the tabs. A narrow screen has none for the kernels, or for a run that is lacking."""
        extras = {"Kernels"} if has_run(self.trace) else {"Kernels", "Run"}
        hidden = tabs.empty_for(self.trace) | (extras if width < WIDE else set())
        hidden -= {self.current.TITLE}
        shown = [(key, title) for key, title in self._tabs if title not in hidden]
        return bars.tabs(self, shown, self.current, width)

    def _breadcrumb(self, width: int) -> list[BarItem]:
        return bars.breadcrumb(self, self.current.crumbs(self._crumbs), width)

    def _bottom_line(self, width: int) -> list[BarItem]:
        is_waiting = self.runner.state and not self.window.picker.is_active
        if message := f"{self.runner.state} · esc cancels" if is_waiting else self.message:
            return [BarItem(plain((f" {message}", f"bold {theme.WARNING}")))]
        return self.keyboard.bottom_line(width, bool(self.navigator.breakpoints or self.live))

    def press(self, key: Keystroke) -> None:
        """Act on a key, or queue it behind the job that is running."""
        self.message, self._is_handling_key, self.has_pressed = "", True, True
        try:
            if self.live and self.live.holds(key):
                pass
            elif not self.runner.takes(key):
                self.heading_for = None
                self.keyboard.press(key)
            elif not self.runner.state:
                self.message = "Cancelled."
        finally:
            self._is_handling_key = False
        self._refresh_frame()

    async def on_event(self, event: events.Event) -> None:
        """Handle keys and pastes here, in order. Among widgets, one could overtake another."""
        if isinstance(event, events.Key):
            is_typed = event.is_printable and event.key != "space" and "+" not in event.key[1:]
            self.press(event.character if is_typed and event.character else event.key)
        elif isinstance(event, events.Paste):
            self.press(event)
        else:
            if isinstance(event, events.MouseUp) and not event.is_forwarded and self.message:
                self.show_message("")
            await super().on_event(event)

    def on_resize(self) -> None:
        self.call_next(self._refresh_frame)
