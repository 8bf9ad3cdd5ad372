"""The inspector's window. It holds the selection, and shows one view of it at a time."""

from typing import ClassVar

from rich.terminal_theme import TerminalTheme
from textual.app import App, ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.theme import Theme

from pijit.errors import TraceError
from pijit_inspector.queries import capture, selection
from pijit_inspector.queries.selection import Selection
from pijit_inspector.queries.trace import Trace
from pijit_inspector.views import bars
from pijit_inspector.views.base import View
from pijit_inspector.views.capture import CaptureView
from pijit_inspector.views.guards import GuardsView
from pijit_inspector.views.help import HelpScreen
from pijit_inspector.views.overview import Overview
from pijit_inspector.views.stages import EncodingView, IRView, MemoryView
from pijit_inspector.views.timeline import TimelineView
from pijit_inspector.widgets.bar import Bar

VIEWS = (Overview, CaptureView, GuardsView, IRView, MemoryView, EncodingView, TimelineView)
MOVES = {"s": capture.step, "n": capture.next_line, "r": capture.step_out, "c": capture.run_on}

_THEME = Theme(
    "pijit",
    primary="#6cb2f5",
    warning="#e8c070",
    foreground="#d5dae3",
    background="#14171e",
    panel="#1f2430",
)
_HUES = [
    (240, 120, 125),
    (140, 208, 140),
    (232, 192, 112),
    (108, 178, 245),
    (198, 150, 238),
    (98, 206, 210),
]
_PALETTE = TerminalTheme(
    (20, 23, 30),
    (213, 218, 227),
    [(20, 23, 30), *_HUES, (213, 218, 227)],
    [(134, 143, 162), *_HUES[:2], (255, 222, 130), *_HUES[3:], (255, 255, 255)],
)


class InspectorApp(App[None]):
    TITLE = "pijit-inspect"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = None
    ENABLE_COMMAND_PALETTE = False
    ALLOW_IN_MAXIMIZED_VIEW = "#top, #bottom"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *((str(digit), f"view({view.TITLE.lower()!r})") for digit, view in enumerate(VIEWS, 1)),
        *((key, f"travel({key!r}, 1)") for key in MOVES),
        *((key.upper(), f"travel({key!r}, -1)") for key in MOVES),
        ("left_square_bracket", "compile(-1)"),
        ("right_square_bracket", "compile(1)"),
        ("z", "maximise"),
        ("question_mark", "help"),
        ("q,ctrl+c", "quit"),
    ]

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        self.damage: TraceError | None = None
        """Why the app closed, if a part of the trace turned out to be unreadable."""
        self.selection: Selection | None = (
            selection.of_compile(trace, 0) if trace.compiles else None
        )
        self.views: list[View] = [view(trace) for view in VIEWS]
        self.current = self.views[0]
        self.crumbs: list[str] = []
        self.register_theme(_THEME)
        self.theme, self.ansi_theme_dark = _THEME.name, _PALETTE

    def compose(self) -> ComposeResult:
        with Container(id="top"):
            yield Bar("title", lambda width: bars.title(self.trace, self.selection, width))
            yield Bar("tabs", lambda width: bars.tabs(self.views, self.current, width))
        yield Container(id="views")
        with Container(id="bottom"):
            yield Bar("breadcrumb", lambda width: bars.breadcrumb(self.crumbs, width))
            yield Bar("keys", lambda width: bars.keys(self.current.KEYS, width))

    async def on_mount(self) -> None:
        await self.action_view("overview")

    def _handle_exception(self, error: Exception) -> None:
        """Parts of a trace are read on demand, so any handler may be the one that finds damage."""
        if isinstance(error, TraceError):
            self.damage = error
            self.exit()
        else:
            super()._handle_exception(error)

    def _select(self, chosen: Selection | None) -> None:
        self.selection = chosen
        self.crumbs = selection.breadcrumb(self.trace, chosen) if chosen else []
        self.current.show(chosen)
        self.screen_stack[0].query(Bar).refresh()

    async def on_view_selected(self, event: View.Selected) -> None:
        if event.selection is self.current.selection:  # A later key may have overtaken it.
            self._select(event.selection)
            if event.view:
                await self.action_view(event.view)

    async def action_view(self, name: str) -> None:
        """``ir:tiled`` also names the stage. A view is built when it is first shown."""
        name, _, stage = name.partition(":")
        view, screen = next(each for each in self.views if each.id == name), self.screen_stack[0]
        screen.minimize()
        self.current.leave()
        if not view.is_mounted:
            await screen.query_one("#views").mount(view)
        self.current = view
        for each in self.views:
            each.display = each is view
        if stage and isinstance(view, IRView):
            view.stage, view.selection = stage, None
        screen.set_focus(view.query_one(f"#{view.first_pane()}"))
        self._select(self.selection)

    def action_travel(self, key: str, direction: int) -> None:
        if self.selection:
            at = MOVES[key](self.trace, self.selection.at, direction)
            self._select(selection.of_step(self.trace, at))

    def action_compile(self, direction: int) -> None:
        if self.selection and self.selection.compile + direction in self.trace.compiles:
            self._select(selection.of_compile(self.trace, self.selection.compile + direction))

    def action_maximise(self) -> None:
        if self.screen.maximized:
            self.screen.minimize()
        elif self.focused:
            self.screen.maximize(self.focused, container=False)

    def action_help(self) -> None:
        self.current.leave()
        self.push_screen(HelpScreen())
