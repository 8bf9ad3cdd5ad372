"""An op's history, from which each event can be visited."""

from collections.abc import Callable, Iterable

from pijit.trace.events import Line
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.passes import history
from pijit_inspector.queries.passes.history import Event
from pijit_inspector.ui.tabs.ir import node_notes
from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import BAD, GOOD, QUIET, WARNING

_COLOURS = {history.MADE: GOOD, history.REMOVED: BAD, history.FIRST: QUIET}
_INFERRED = "~ is inferred, by matching ops' text and operands"


class HistoryPane(Listing):
    """Each event has two rows. ``go`` is given the compile, stage and line of the chosen one."""

    def __init__(self, view: View, go: Callable[[int, str, Line], None]) -> None:
        super().__init__("history", self._moved)
        self.view, self._go, self._compile = view, go, 0
        self._events: list[Event] = []

    def open(self, compile: int, stage: str, name: str, events: list[Event]) -> None:
        """List the events, with the cursor on the last that is no later than a stage."""
        self._compile, self._events = compile, events
        order = {x: place for place, x in enumerate(stages.stages_of(self.view.trace, compile))}
        past = sum(order.get(each.stage, 0) <= order.get(stage, 0) for each in events)
        note = _INFERRED if any(each.is_inferred for each in events) else ""
        self.show(f"History of {name}", 2 * len(events), self._row, 2 * max(past - 1, 0), note=note)

    def _row(self, index: int) -> ListRow:
        event = self._events[index // 2]
        if index % 2:
            notation = stages.notation_of(self.view.trace, self._compile, event.stage)
            text = node_notes.unindented(node_notes.highlighted(event.line, notation))
            return ListRow(plain("  ", text))
        verb = (event.verb, f"bold {_COLOURS.get(event.verb, WARNING)}")
        text = plain((event.stage, "bold"), ": ", verb, f", {event.note}" if event.note else "")
        return ListRow(text, mark=("~", QUIET) if event.is_inferred else None)

    def move(self, rows: int) -> None:
        super().move(2 * rows if abs(rows) == 1 else rows)

    def _moved(self, index: int, activated: bool) -> None:
        self.cursor, event = index - index % 2, self._events[index // 2]
        if activated:
            self._go(self._compile, event.stage, event.line)

    def commands(self) -> Iterable[Command]:
        yield Command("enter", "Go to this stage and op", self.choose, "go there")
        yield from super().commands()
