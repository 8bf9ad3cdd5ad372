"""Routes each key to an open dialog, the view, the active pane, or the commands that all share."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from textual.events import Paste

from pijit_inspector.queries.navigation import search
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.ui.shell import bars, dialogs, help, saving
from pijit_inspector.ui.shell.window import ScreenLayout
from pijit_inspector.ui.view import Content, ViewHost, content_of
from pijit_inspector.ui.widgets.bar import BarItem
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.runner import Keystroke

if TYPE_CHECKING:
    from pijit_inspector.queries.diagnostics.causes import Answer

_HINTING_AT_EDITS = ("profile", "overview", "guards", "diff")
_THROUGH_HELP = frozenset("q0123456789/:")
"""These keys close the help and act. Others that it does not use only close it."""


def _first_for_each_key(commands: Iterable[Command]) -> list[Command]:
    found: dict[str, Command] = {}
    for each in commands:
        found.setdefault(each.key, each)
    return list(found.values())


def _command_for(commands: Iterable[Command], key: str) -> Command | None:
    return next((way for each in commands for way in each.both if key in way.keys.split()), None)


class Keyboard:
    """Finds the command for a key and runs it, and holds the commands that work in any view.

    Textual's bindings are not used, because they are resolved after the key has crossed several
    queues. A key must act before the next is read, which may be meant for the dialog that it opens.
    """

    def __init__(
        self,
        host: ViewHost,
        window: ScreenLayout,
        shared: Iterable[Command],
        quit: Callable[[], None],
        is_in_browser: bool,
    ) -> None:
        self.host, self.window, self._is_in_browser = host, window, is_in_browser
        self._over_help = [
            Command("y", "Copy as text or SSA", partial(self._copy, False), "copy"),
            Command("Y", "Copy as JSON", partial(self._copy, True)),
            Command("e ctrl+s", "Save as text, SSA or JSON", self._save, "save"),
            Command("D", "Define the notation and terms on screen", self._show_legend, "define"),
        ]
        """These also work while the help, or another page, lies over the view."""
        self._always_hinted = [
            *self._over_help,
            Command("/", "Search", self._search, "search"),
            Command(
                ": ctrl+p",
                "All commands",
                lambda: dialogs.palette(host, self.commands()),
                "commands",
            ),
            Command("w", "Why: explain the selection", self._show_answers, "why"),
            Command("? f1", "Keys and terms", self._show_help, "help"),
            Command("q ctrl+q ctrl+c", "Quit", quit, "quit"),
        ]
        self._shared = [*shared, *self._pane_commands(), *self._always_hinted]

    def _pane_commands(self) -> Iterator[Command]:
        yield two_way("tab", "shift+tab", "{Next|Previous} pane", self.window.cycle)
        yield Command("z", "Maximise or restore the pane", self.window.toggle_maximised)

    def _local_commands(self) -> list[Command]:
        """List the commands of the view and of its active pane."""
        pane = self.window.active
        of_view = () if pane is self.window.output else self.window.view.commands()
        return _first_for_each_key([*of_view, *pane.commands()])

    def commands(self) -> list[Command]:
        """List every command that works now. For one key the view's wins, and then the pane's."""
        return _first_for_each_key([*self._local_commands(), *self._shared])

    def press(self, key: Keystroke) -> None:
        window = self.window
        if window.picker.is_active:
            window.picker.press(key)
            return
        if not window.help.is_active and window.view.takes(key):
            return
        if isinstance(key, Paste):  # Outside a dialog, pasted text must not run commands.
            return
        is_running = self.host.debugger is not None and self.host.debugger.state == "running"
        if key == "ctrl+c" and self._is_in_browser and not is_running:
            key = "y"
        if window.help.is_active:
            if own := _command_for([*window.help.commands(), *self._over_help], key):
                own.run()
                return
            window.help.is_active = False
            if key not in _THROUGH_HELP:
                return
        if key == "escape":
            window.is_maximised = False
        if command := _command_for(self.commands(), key):
            command.run()

    def bottom_line(self, width: int, has_goal: bool) -> list[BarItem]:
        """Draw the hints. Stepping leads in Capture; elsewhere ``c`` shows once it has a goal."""
        own = self._local_commands()
        free = {"s", "n", "r", "c"} - {each.key for each in own}
        stepping = [each for each in self._shared if each.key in free]
        if self.window.view.name == "capture" and self.window.view.trace.holds(Part.BYTECODE):
            own = stepping + own
        elif has_goal:
            own = [each for each in stepping if each.key == "c"] + own
        if self.window.view.name in _HINTING_AT_EDITS and self.window.view.trace.holds(
            Part.BYTECODE
        ):
            own += [each for each in self._shared if each.key in ("ctrl+e", "ctrl+r")]
        always = [x for x in self._always_hinted if x.key not in {each.key for each in own}]
        return bars.keys(own, always, self.host.press, width)

    def _show_help(self) -> None:
        window, own = self.window, self._local_commands()
        window.view.leave()
        window.help.is_active, window.help.data = True, None
        sections = {f"In {window.view.TITLE}": own, "Everywhere": self.commands()[len(own) :]}
        note = "D defines what is on screen · ↑↓ scroll · esc close"
        window.help.show("Keys and terms", [help.page(sections)], note=note)

    def _show_legend(self) -> None:
        from pijit_inspector.ui.shell import legend

        window = self.window
        window.view.leave()
        window.help.is_active = True

        def fill() -> None:
            others = [] if window.is_maximised else window.panes
            legend.show(window.help, window.active, others, window.view.trace.holds(Part.IR))

        def refill() -> None:
            if window.help.is_active and window.help.title == legend.TITLE:
                fill()
                window.board.rearrange()

        fill()
        # After keys that were typed ahead, the panes are not yet on the screen.
        window.board.call_after_refresh(window.board.when_placed, refill)

    def _show_answers(self) -> None:
        from pijit_inspector.ui.shell import answers

        window = self.window
        window.view.leave()

        def show(found: "list[Answer]") -> None:
            window.help.is_active = True
            answers.show(window.help, window.view.trace, found)

        self.host.runner.start(window.view.answers, show)

    def _search(self) -> None:
        dialogs.search_for(self.host, self.window.active, self._go_to_match)

    def _go_to_match(self, match: search.Match) -> None:
        def go(found: Selection | None) -> None:
            if found is None:
                self.host.show_message(f"Capture has not been at {match.where}.")
                return
            self.host.jump(found, match.view)
            if match.row is not None:
                self.window.view.reveal(match.row)

        self.host.runner.start(match.select, go)

    def _content(self) -> Content:
        """Return what the user is looking at: the page of answers, or else the active pane's."""
        window = self.window
        if window.help.is_active:
            return content_of(window.help)
        return window.view.content(window.active)

    def _copy(self, is_json: bool) -> None:
        saving.copy(self.host, self._content(), is_json)

    def _save(self) -> None:
        saving.ask(self.host, self._content())
