"""The base class of a view, and what a view may ask of the app.

A view is one tab: some panes that draw the shared selection, and ask for a new one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from pijit_inspector.queries.backend import dumps, reloading
from pijit_inspector.queries.backend.changes import WhatIfChange
from pijit_inspector.queries.diagnostics.summary import NOTHING_JITTED
from pijit_inspector.queries.model import capture, stages
from pijit_inspector.queries.navigation.breadcrumb import Crumb
from pijit_inspector.queries.navigation.breakpoints import Breakpoint
from pijit_inspector.queries.navigation.navigator import Navigator
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.ui.widgets.board import Area
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.outbox import Outbox
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.picker import ItemSource
from pijit_inspector.ui.widgets.runner import JobRunner, Keystroke
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import Palette

if TYPE_CHECKING:
    from pijit_inspector.live.debugger import Debugger
    from pijit_inspector.queries.diagnostics.causes import Answer
    from pijit_inspector.recompiling.whatif import WhatIfResult

T = TypeVar("T")
_NOT_SSA = ("memory", "encoded", "assembly")
WIDE = 130
"""From this many columns, a view shows all its panes at once."""


class Content(NamedTuple):
    """What copying and saving take. ``stem`` and ``suffix`` make the name to offer for its file."""

    title: str
    stem: str
    suffix: str
    length: int
    lines: Callable[[], Iterable[str]]
    data: Callable[[], Any] | None
    """Its JSON, if there is more to say than the lines."""
    file_lines: Callable[[], Iterable[str]] | None = None
    """What a text file gets instead, if it needs more than the lines in order to load again."""


def content_of(pane: Pane) -> Content:
    title, name = plain(pane.title).text or str(pane.name), str(pane.name)
    if isinstance(pane, Notes):
        lines = pane.unwrapped()
        return Content(title, name, ".txt", len(lines), lambda: lines, pane.data)
    return Content(title, name, ".txt", pane.row_count(), pane.lines, pane.data)


class ShownWhatIf(Protocol):
    """The what-if whose trace the app is showing. With none, it has no baseline."""

    baseline: "WhatIfResult | None"
    outcome: "WhatIfResult | None"
    swept: "list[WhatIfResult]"

    @property
    def change(self) -> WhatIfChange: ...

    def ask(self) -> None: ...

    def start(self, graph: int, change: WhatIfChange) -> None: ...


class ViewHost(Protocol):
    """The app, as its views see it. Views never call one another: it passes the selection on."""

    palette: Palette
    runner: JobRunner
    outbox: Outbox
    message: str
    """What the bottom line says in place of the keys, if anything."""

    @property
    def navigator(self) -> Navigator: ...

    @property
    def traces(self) -> list[Trace]:
        """The open trace, and the one that it is compared with, if any."""

    @property
    def what_ifs(self) -> ShownWhatIf: ...

    @property
    def debugger(self) -> "Debugger | None":
        """That of the live program which is writing the trace, if there is one."""

    def select(self, selection: Selection | None) -> None:
        """Change the selection, but not the place from which stepping continues."""

    def seek(self, selection: Selection | None) -> None:
        """Change the selection, and make stepping continue from there."""

    def jump(self, selection: Selection | None, view: str | None = None) -> None:
        """Seek, so that the user can go back. ``view`` is an address, such as ``ir:tiled``."""

    def redraw(self) -> None: ...

    def press(self, key: Keystroke) -> None: ...

    def show_message(self, message: str) -> None:
        """Show a message on the bottom line until the next key."""

    def open_picker(self, title: str, prompt: str, offer: ItemSource, nothing: str) -> None:
        """Ask a question. ``prompt`` fills the empty field, and ``nothing`` an empty list."""

    def in_background(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        """Run ``work`` on a thread, and pass its result to ``done`` in turn with the keys."""

    @property
    def picker_room(self) -> tuple[int, int]:
        """The columns and the rows of items that a picker can show at once."""

    def quit_for(self, words: list[str]) -> None:
        """Close the app, and then run this command of ``pijit-inspect``."""

    def toggle_breakpoint(self, breakpoint: Breakpoint) -> None: ...

    def run_to(self, breakpoint: Breakpoint, direction: int) -> None:
        """Continue forwards or backwards until this breakpoint, or another, is hit."""


class View(ABC):
    """One tab. A subclass sets ``TITLE`` and ``active``, and provides ``arrange`` and ``draw``."""

    TITLE: str
    NEEDS: Part | None = None
    """The part of a trace without which the view has nothing to show."""
    active: Pane
    """The pane that takes the keys."""

    def __init__(self, host: ViewHost) -> None:
        self.host, self.trace = host, host.navigator.trace
        self.name = self.TITLE.lower()
        self.moving_pane: Pane | None = None
        """The pane whose cursor is changing the selection right now. It keeps its cursor."""

    @property
    def selection(self) -> Selection | None:
        """The shared selection, or None if nothing was compiled."""
        return self.host.navigator.selection

    @property
    def breakpoints(self) -> Sequence[Breakpoint]:
        return self.host.navigator.breakpoints

    @property
    def address(self) -> str:
        """The text that ``jump`` takes to come back here."""
        return self.name

    @abstractmethod
    def arrange(self, width: int, height: int) -> Area:
        """Return the panes to show at this size."""

    @abstractmethod
    def draw(self) -> None:
        """Fill the panes for the present selection."""

    def commands(self) -> Iterable[Command]:
        """List the view's keys. Those with a hint go on the bottom line, in this order."""
        return ()

    def enter(self, detail: str) -> None:  # noqa: B027
        """Prepare to be shown. ``detail`` is what followed the colon in the address."""

    def leave(self) -> None:  # noqa: B027
        """Stop any animation, since something else is about to take the screen."""

    def close(self) -> None:  # noqa: B027
        """Stop any work in the background, since the app is ending."""

    def takes(self, key: Keystroke) -> bool:
        """Act on a key before any command can, as a text field does. Return whether it has."""
        return False

    def answers(self) -> "list[Answer]":
        """Explain the selection, for the page that ``w`` shows."""
        from pijit_inspector.queries.diagnostics import why

        if self.selection:
            return why.of_selection(self.trace, self.selection)
        return why.by_cost(self.trace)

    def source_line(self) -> tuple[int, int] | None:
        """Return the file and the line that the user is at, for the editor."""
        pane = getattr(self, "source", None)
        span = self.selection and capture.span_at(self.trace, self.selection.at)
        return (pane and pane.place) or ((span.file, span.line) if span else None)

    def crumbs(self, crumbs: list[Crumb]) -> list[Crumb]:
        """Adapt the breadcrumb to what this view shows."""
        return crumbs

    def stage_json(self, stage: str) -> object:
        """Return a stage of the selected compile for saving, or None if it has no such stage."""
        chosen = self.selection
        if chosen and stage in stages.stages_of(self.trace, chosen.compile):
            return dumps.stage_data(self.trace, chosen.compile, stage)
        return None

    def reveal(self, row: int) -> None:  # noqa: B027
        """Show the row that a search has found, in the stage that the address named."""

    def content(self, pane: Pane) -> Content:
        """Return what to copy or save. A pane that only chooses stands for what it has chosen."""
        return content_of(pane)

    def stage_content(self, stage: str, otherwise: Pane) -> Content:
        """Return a stage of the selected compile as ``dump`` gives it, if it has that stage."""
        trace, chosen = self.trace, self.selection
        if chosen is None or stage not in stages.stages_of(trace, chosen.compile):
            return content_of(otherwise)
        lines = stages.listing(trace, chosen.compile, stage)
        is_stored = stages.stored_stage(trace, chosen.compile, stage) is not None
        graph = trace.compiles[chosen.compile].graph
        is_derived = stage in reloading.DERIVED_STAGES and graph is not None
        return Content(
            f"stage {stage} of {trace.title(chosen.compile)}",
            stage.replace("/", "_"),
            ".ssa" if is_stored and stage not in _NOT_SSA else ".txt",
            len(lines),
            lambda: (line.text for line in lines),
            lambda: dumps.json_of(trace, stage, [chosen.compile]),
            (lambda: dumps.dump_lines(trace, stage, graph, True)) if is_derived else None,
        )

    def follow(self, pane: Pane, found: Selection | None, view: str | None = None) -> None:
        """Select what a pane's cursor has moved to, and jump to ``view`` if one is given."""
        self.moving_pane = pane
        try:
            self.host.select(found)
            if view and found:
                self.host.jump(found, view)
        finally:
            self.moving_pane = None

    def why_no_graph(self) -> str:
        """Say why the selection has no graph, for an empty pane."""
        if not self.trace.functions:
            return NOTHING_JITTED if self.trace.is_complete else "No jitted function has run yet."
        if self.selection is None:
            return "Nothing was compiled: every call ran as plain Python. The overview says why."
        title = self.trace.title(self.selection.compile)
        if not self.trace.holds(Part.IR):
            return "The dump holds none for this compile. Press [ or ] for another."
        advice = "Press [ or ] for another compile."
        return f"{title} has no graph, since it computes no array that is used. {advice}"
