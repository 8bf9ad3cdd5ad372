"""A pane of a few wrapped lines."""

from collections.abc import Iterable

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from pijit_inspector.widgets.paint import plain


class Notes(VerticalScroll):
    ALLOW_MAXIMIZE = True

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="pane")
        self._body = Static(markup=False)

    def compose(self) -> ComposeResult:
        yield self._body

    def show(self, title: str, lines: Iterable[Text]) -> None:
        self.border_title = plain(title)
        self._body.update(Group(*lines))
        self.scroll_home(animate=False)
