"""The inspector. It holds the selection, shows one view of it at a time, and routes the keys."""

import asyncio
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from textual import events
from textual.app import App, ComposeResult

from pijit.errors import TraceError
from pijit.trace.events import Argument
from pijit_inspector.live.debugger import Debugger
from pijit_inspector.live.program import Program
from pijit_inspector.queries import search, selection
from pijit_inspector.queries.breadcrumb import Crumb, breadcrumb
from pijit_inspector.queries.breakpoints import Breakpoint
from pijit_inspector.queries.navigator import Arrival, Navigator
from pijit_inspector.queries.selection import Selection
from pijit_inspector.queries.trace import Trace
from pijit_inspector.queries.wording import counted
from pijit_inspector.views import bars, dialogs, help
from pijit_inspector.views.base import View
from pijit_inspector.views.capture import CaptureView
from pijit_inspector.views.encoding import EncodingView
from pijit_inspector.views.guards import GuardsView
from pijit_inspector.views.ir import IRView
from pijit_inspector.views.memory import MemoryView
from pijit_inspector.views.output import OutputPane
from pijit_inspector.views.overview import Overview
from pijit_inspector.views.timeline import TimelineView
from pijit_inspector.views.travel import Travel
from pijit_inspector.views.window import Window
from pijit_inspector.widgets import theme
from pijit_inspector.widgets.bar import Bar, Piece
from pijit_inspector.widgets.commands import Command, two_way
from pijit_inspector.widgets.picker import Offer
from pijit_inspector.widgets.text import Run, plain

VIEWS = (Overview, CaptureView, GuardsView, IRView, MemoryView, EncodingView, TimelineView)
FOLLOW_SECONDS = 0.25
_STATES = {"paused": theme.WARNING, "running": theme.GOOD, "ended": theme.QUIET}


class InspectorApp(App[None]):
    TITLE = "pijit-inspect"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, trace: Trace, program: Program | None = None, name: str = "") -> None:
        self.palette = theme.chosen_by(os.environ)
        super().__init__(ansi_color=True)
        self.trace, self.navigator = trace, Navigator(trace)
        self.debugger = Debugger(program, self.navigator) if program else None
        self.damage: TraceError | None = None
        """Why the app closed, if a part of the trace turned out to be unreadable."""
        self.views: list[View] = [view(self) for view in VIEWS]
        self.moves = Travel(self, self.debugger, self._arrive)
        self.output = OutputPane(self, program) if program else None
        self.message, self._crumbs = "", list[Crumb]()
        title = name or Path(trace.path).name
        lines = [
            Bar("title", lambda width: bars.title(self, title, self._state(), width), "on_bar"),
            Bar("tabs", lambda width: bars.tabs(self, self.views, self.current, width)),
            Bar("breadcrumb", lambda width: bars.breadcrumb(self, self._crumbs, width)),
            Bar("keys", self._bottom_line, "on_bar"),
        ]
        self.window = Window(self.views[1 if program else 0], lines, self.redraw)
        self.window.output = self.output

    @property
    def current(self) -> View:
        return self.window.view

    def compose(self) -> ComposeResult:
        yield self.window.board

    def on_mount(self) -> None:
        loop = asyncio.get_running_loop()
        if not self.is_headless:
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                loop.add_signal_handler(number, partial(self.exit, return_code=128 + number))
        if self.debugger:
            program = self.debugger.program
            self._watch(program.terminal, program.read_output, self._printed)
            self._watch(program.channel.fileno(), program.read_pause, self._paused)
        if self.debugger or not self.trace.is_complete:
            self.set_interval(FOLLOW_SECONDS, self.follow)
        self.redraw()

    def _handle_exception(self, error: Exception) -> None:
        """Parts of a trace are read on demand, so any handler may be the one that finds damage."""
        if isinstance(error, TraceError):
            self.damage = error
            self.exit()
        else:
            super()._handle_exception(error)

    # What views ask of their host.

    def redraw(self) -> None:
        chosen = self.navigator.selection
        self._crumbs = breadcrumb(self.trace, chosen) if chosen else []
        self.current.draw()
        if self.output:
            self.output.draw()
        self._refresh_frame()

    def _refresh_frame(self) -> None:
        self.window.board.rearrange()
        for bar in self.window.bars:
            bar.repaint()

    def glance(self, selection: Selection | None) -> None:
        self.navigator.selection = selection or self.navigator.selection
        self.redraw()

    def travel(self, selection: Selection | None) -> None:
        self.navigator.stand = selection or self.navigator.stand
        self.glance(selection)

    def jump(self, selection: Selection | None, view: str | None = None) -> None:
        self.navigator.remember(self.current.address)
        self._visit(selection, view)

    def _visit(self, chosen: Selection | None, address: str | None) -> None:
        name, _, detail = (address or self.current.name).partition(":")
        view = next(each for each in self.views if each.name == name)
        self.navigator.selection = selection.for_stage(chosen or self.navigator.selection, detail)
        self.navigator.stand = chosen or self.navigator.stand
        if view is not self.current:
            self.current.leave()
            self.window.show(view)
        view.enter(detail)
        self.redraw()

    def tell(self, message: str) -> None:
        self.message = message
        self._refresh_frame()

    def ask(self, title: str, prompt: str, offer: Offer, nothing: str, typed: str = "") -> None:
        self.current.leave()
        self.window.help.is_active = False
        self.window.picker.open(title, prompt, offer, nothing, typed)
        self._refresh_frame()

    def toggle(self, breakpoint: Breakpoint) -> None:
        self.moves.toggle(breakpoint)

    def run_to(self, breakpoint: Breakpoint, direction: int) -> None:
        self.moves.run(direction, breakpoint)

    def real_values(self, compile: int) -> tuple[int, Sequence[Argument]]:
        if self.debugger and (visit := self.debugger.visits.get(compile)):
            return visit.call, visit.values
        return self.trace.compiles[compile].call, self.trace.compiles[compile].arguments

    def _arrive(self, arrival: Arrival) -> None:
        self.message = arrival.reason
        if arrival.view:
            self.jump(arrival.selection, arrival.view)
        else:
            self.travel(arrival.selection)

    # A trace that grows, and a live program.

    def _watch(self, descriptor: int, read: Callable[[], bool], then: Callable[[], None]) -> None:
        """Reads in turn with the keys, and not again until the last read has been dealt with."""
        loop = asyncio.get_running_loop()

        def ready() -> None:
            loop.remove_reader(descriptor)
            self.call_later(handle)

        def handle() -> None:
            if read():
                loop.add_reader(descriptor, ready)
                then()

        loop.add_reader(descriptor, ready)

    def _printed(self) -> None:
        if self.output:
            self.output.draw()

    def _paused(self) -> None:
        debugger = self.debugger
        if debugger and (pause := debugger.program.pause) and (arrival := debugger.paused(pause)):
            self._arrive(arrival)

    def follow(self) -> None:
        program = self.debugger and self.debugger.program
        if has_ended := bool(program and program.status is None and program.has_ended()):
            self.trace.latest = None
            self.message = f"The program has {self._state()[0]}. You can still look back; q quits."
        if self.trace.catch_up() or has_ended:
            if self.navigator.selection is None and self.trace.compiles:
                self.navigator.selection = self.navigator.stand = selection.of_compile(
                    self.trace, 0
                )
            self.redraw()

    def _state(self) -> Run:
        if self.debugger:
            return self.debugger.state, f"bold {_STATES.get(self.debugger.state, theme.BAD)}"
        return "" if self.trace.is_complete else "unfinished, following", theme.WARNING

    def _interrupt(self) -> None:
        if self.debugger and self.debugger.state == "running":
            self.debugger.interrupt()
            self.tell("It will pause at its next jitted call. Press q to end it now.")
        else:
            self.tell("The program is not running. Press q to quit.")

    # Keys.

    def _retrace(self, direction: int) -> None:
        if visit := self.navigator.retrace(self.current.address, direction):
            self._visit(visit.selection, visit.view)
        else:
            self.tell(f"There is no jump to go {'forward' if direction > 0 else 'back'} to.")

    def _go_to_match(self, match: search.Match) -> None:
        if (found := match.select()) is None:
            self.tell(f"Capture has not been at {match.where}.")
            return
        self.jump(found, match.view)
        if match.row is not None and isinstance(self.current, IRView):
            self.current.reveal(match.row)

    def _copy(self) -> None:
        self.copy_to_clipboard(text := dialogs.pane_text(self.window.active))
        self.tell(f"Sent {counted(len(text.splitlines()), 'line')} to the terminal's clipboard.")

    def _save(self) -> None:
        pane, view = self.window.active, self.current
        if isinstance(view, IRView) and pane is view.lines:
            view.show_plain()
            dialogs.save(self, pane, view.stage, ".ssa")
        else:
            dialogs.save(self, pane, str(pane.name), ".txt")

    def _change_window(self, change: Callable[[Window], object]) -> None:
        change(self.window)
        self.redraw()

    def _flip_theme(self) -> None:
        if self.palette.colours:
            self.palette = theme.LIGHT if self.palette is theme.DARK else theme.DARK
            self.window.board.refresh_all()
        else:
            self.tell("NO_COLOR is set, so there is no theme.")

    def _show_help(self) -> None:
        self.current.leave()
        self.window.help.is_active = True
        title = f"In {self.current.TITLE}"
        page = help.page(
            {title: self._own_commands(), "Everywhere": self._unshadowed(self._shared_commands())}
        )
        self.window.help.show("Keys and terms", [page], note="↑↓ scroll · esc close")
        self._refresh_frame()

    def _shared_commands(self) -> Iterator[Command]:
        window, change = self.window, self._change_window
        for digit, view in enumerate(self.views, 1):
            yield Command(str(digit), f"Show {view.TITLE}", partial(self.jump, None, view.name))
        yield from self.moves.commands(with_hints=isinstance(self.current, CaptureView))
        yield two_way(
            "> alt+right",
            "< alt+left backspace",
            "Go {forward|back} along the jumps",
            self._retrace,
        )
        yield two_way(
            "tab",
            "shift+tab",
            "{Next|Previous} pane",
            lambda way: change(lambda _: window.cycle(way)),
        )
        yield Command("z", "Maximise or restore the pane", partial(change, Window.flip_size))
        yield Command("y", "Copy the pane", self._copy)
        yield Command("e ctrl+s", "Save the pane as SSA, text or JSON", self._save)
        yield Command("ctrl+t", "Switch between the dark and the light theme", self._flip_theme)
        if output := self.output:
            yield Command("ctrl+c", "Pause the program", self._interrupt)
            yield Command(
                "o",
                "Show or hide the program's output",
                partial(change, lambda _: window.flip_output(output)),
            )
            yield Command("i", "Type a line for the program to read", output.ask_for_line)
        yield from self._ever_shown()

    def _ever_shown(self) -> Iterator[Command]:
        yield Command(
            "/",
            "Search",
            lambda: dialogs.search_for(self, self.window.active, self._go_to_match),
            "search",
        )
        yield Command(
            ": ctrl+p", "All commands", lambda: dialogs.palette(self, self.commands()), "commands"
        )
        yield Command("? f1", "Keys and terms", self._show_help, "help")
        yield Command("q ctrl+q ctrl+c", "Quit", self.exit, "quit")

    def _own_commands(self) -> list[Command]:
        pane = self.window.active
        listed = [*(() if pane is self.output else self.current.commands()), *pane.commands()]
        return [x for n, x in enumerate(listed) if all(x.key != y.key for y in listed[:n])]

    def _unshadowed(self, shared: Iterator[Command]) -> list[Command]:
        taken = {each.key for each in self._own_commands()}
        return [each for each in shared if each.key not in taken]

    def commands(self) -> list[Command]:
        """Of several for one key, the view's counts, and then the pane's."""
        return self._own_commands() + self._unshadowed(self._shared_commands())

    def _bottom_line(self, width: int) -> list[Piece]:
        if self.message:
            return [Piece(plain((f" {self.message}", f"bold {theme.WARNING}")))]
        always = list(self._ever_shown())
        own = [each for each in self.commands() if each.key not in {x.key for x in always}]
        own.sort(
            key=lambda each: (
                each.key not in ("s", "n", "r", "c") or not isinstance(self.current, CaptureView)
            )
        )
        return bars.keys(own, always if width >= 110 else always[-2:], width)

    def press(self, key: str) -> None:
        window, commands = self.window, self.commands()
        if window.picker.is_active:
            window.picker.press(key)
            self._refresh_frame()
            return
        if window.help.is_active:
            commands = list(window.help.commands())
            window.help.is_active = any(
                key in x.keys.split() for each in commands for x in each.both
            )
            commands += [each for each in self.commands() if each.key in "q1234567/:"]
        elif key == "escape":
            window.is_maximised = False
        self.message = ""
        run = next((x.run for each in commands for x in each.both if key in x.keys.split()), None)
        if run:
            run()
        self._refresh_frame()

    async def on_event(self, event: events.Event) -> None:
        """Keys are dealt with here, in order. Passed to widgets, type-ahead would overtake them."""
        if isinstance(event, events.Key):
            is_typed = event.is_printable and event.key != "space" and "+" not in event.key
            self.press(event.character if is_typed and event.character else event.key)
        elif isinstance(event, events.Paste) and not event.is_forwarded:
            if self.window.picker.is_active:
                self.window.picker.type(event.text)
                self._refresh_frame()
        else:
            if (
                isinstance(event, events.MouseDown)
                and self.message
                and event.y < self.size.height - 1
            ):
                self.tell("")
            await super().on_event(event)

    def on_resize(self) -> None:
        self.call_next(self._refresh_frame)
