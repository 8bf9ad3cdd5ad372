"""The array browser, on the selected node's value at the Run view's visit."""

from collections.abc import Iterable

from pijit_inspector.ui.panes.arrays.browser import ArrayBrowser
from pijit_inspector.ui.panes.visits import AtVisit
from pijit_inspector.ui.view import ViewHost
from pijit_inspector.ui.widgets.commands import Command


class NodeBrowser(ArrayBrowser):
    def __init__(self, host: ViewHost) -> None:
        super().__init__("browser", host, lambda _: None)

    def commands(self) -> Iterable[Command]:
        """Leave out the keys that need a variable of the run."""
        return (each for each in super().commands() if each.key not in ("enter", "d", "D"))

    def browse(self, visit: AtVisit | None, stage: str, node: int | None) -> None:
        values = visit.nodes(stage) if visit else None
        if visit is None or values is None or node is None:
            self.show_nothing("Move the cursor to a node of a graph.", "Array")
        elif isinstance(values, str):
            self.show_nothing(visit.why_none(values), f"%{node}")
        elif (array := values.shown(node)) is None:
            why = values.why_not.get(node, "it has none")
            self.show_nothing(f"It has no value at {visit.name()}: {why}.", f"%{node}")
        else:
            self.show(f"%{node}'s window" if node in values.why_not else f"%{node}", array)
