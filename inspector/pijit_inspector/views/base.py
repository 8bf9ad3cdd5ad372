"""What every view is: panes that draw the shared selection and ask for a new one."""

from dataclasses import dataclass
from typing import ClassVar

from textual.containers import Container
from textual.message import Message

from pijit_inspector.queries.selection import Selection
from pijit_inspector.queries.summary import NOTHING_JITTED
from pijit_inspector.queries.trace import Trace

Keys = tuple[tuple[str, str], ...]
STEP_KEYS = (("s", "step"), ("n", "next"), ("r", "return"), ("c", "continue"), ("shift", "back"))


class View(Container):
    TITLE: ClassVar[str]
    KEYS: ClassVar[Keys]
    """For the bottom line, most useful first."""

    @dataclass
    class Selected(Message):
        """Views never call one another: the app passes the selection on."""

        selection: Selection
        view: str | None

    def __init__(self, trace: Trace) -> None:
        super().__init__(id=self.TITLE.lower())
        self.trace = trace
        self.selection: Selection | None = None
        """None only if nothing was compiled."""

    def show(self, selection: Selection | None) -> None:
        """A selection that this view made is already drawn, with the cursor left as it was."""
        if selection is None or selection is not self.selection:
            self.selection = selection
            self.draw()

    def announce(self, selection: Selection | None, view: str | None = None) -> bool:
        """Make a selection if there is one, and go to another view if one is named."""
        if selection is not None:
            self.selection = selection
            self.post_message(self.Selected(selection, view))
        return selection is not None

    def select(self, selection: Selection | None, view: str | None = None) -> None:
        if self.announce(selection, view):
            self.draw()

    def draw(self) -> None:
        raise NotImplementedError

    def first_pane(self) -> str:
        """The id of the pane that takes the keys when the view opens."""
        raise NotImplementedError

    def leave(self) -> None:
        """Another view is about to take the screen."""

    def why_no_graph(self) -> str:
        if not self.trace.functions:
            return NOTHING_JITTED
        if self.selection is None:
            return "Nothing was compiled: every call ran as plain Python. The overview says why."
        title = self.trace.title(self.selection.compile)
        advice = "Press [ or ] for another compile."
        return f"{title} has no graph, since it computes no array that is used. {advice}"
