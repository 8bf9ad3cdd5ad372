"""The array browser, on the selected variable."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.arrays.elements import Array, Index
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.run.evaluating import Expression
from pijit_inspector.queries.run.recalling import is_left_out
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.panes.arrays.browser import ArrayBrowser
from pijit_inspector.ui.tabs.run.state import RunState
from pijit_inspector.ui.tabs.run.variables import Entry


class RunBrowser(ArrayBrowser):
    """Its change is that since the last visit of the selected frame's line."""

    def __init__(self, state: RunState, chosen: Callable[[Index], object]) -> None:
        super().__init__("browser", state.host, chosen)
        self._state, self.companions = state, self._other_arrays
        self._shown: tuple[str, Any] = "", None

    @property
    def element(self) -> str:
        """An expression for the element under the cursor, or "" if there is none."""
        if not self.variable or self.index is None:
            return ""
        index = ", ".join(map(str, self.index))
        return f"{self.variable}[{index}]" if index else self._shown[0]

    def _other_arrays(self) -> dict[str, Array]:
        arrays = {k: describing.as_array(v) for k, v in self._state.scene.variables.items()}
        return {k: v for k, v in arrays.items() if v is not None and not v.dtype.hasobject}

    def _at_last_visit(self, path: str) -> Array | None:
        visit, own = self._state.scene.visit, self._state.cursor.twin()
        if visit.number < 2:
            return None
        try:
            own.seek_visit(Visit(visit.file, visit.line, visit.number - 1))
            return describing.as_array(own.evaluate(Expression(path)))
        except QueryError:
            return None

    def browse(self, entry: Entry | None) -> None:
        """Show a row's value, or say why it cannot be shown."""
        if entry is None:
            self._shown = "", None
            self.show_nothing("Select a variable to see its elements.", "Array")
            return
        is_same = entry.path == self._shown[0] and entry.value is self._shown[1]
        self._shown = entry.path, entry.value
        array = self.array if is_same and self.variable else describing.as_array(entry.value)
        if array is not None:
            name, earlier = (
                describing.as_operand(entry.path),
                partial(self._at_last_visit, entry.path),
            )
            self.show(name, array, earlier, (self._state.cursor.time, self._state.depth))
        elif is_left_out(entry.value):
            self.show_nothing("The checkpoint left it out, so it has to be recalled.", entry.path)
        else:
            self.show_nothing(f"It is not an array: {describing.brief(entry.value)}", entry.path)
