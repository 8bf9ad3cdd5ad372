"""Ties the origin's pane to the rest of the Run view: what `o` starts from, and where it leads."""

import contextlib
from collections.abc import Iterator
from typing import Any, Protocol

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression
from pijit_inspector.queries.run.origins.following import Place
from pijit_inspector.queries.run.origins.tree import is_at_first_nan
from pijit_inspector.ui.tabs.run.browsing import RunBrowser
from pijit_inspector.ui.tabs.run.origin import OriginPane
from pijit_inspector.ui.tabs.run.source import RunSource
from pijit_inspector.ui.tabs.run.state import RunState
from pijit_inspector.ui.tabs.run.variables import VariableList
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.pane import Pane


class Panes(Protocol):
    """The Run view, as its origin sees it."""

    state: RunState
    source: RunSource
    variables: VariableList
    browser: RunBrowser
    active: Any
    opened: Pane | None
    beside: Pane | None

    def open_pane(self, pane: Pane) -> None: ...


class OriginKeys:
    def __init__(self, view: Panes) -> None:
        self._view, self._state, self._host = view, view.state, view.state.host
        self.pane = OriginPane(view.state, self._look_at, self._browse)
        self._browsed = ""
        """The element that the pane last took the browser to."""

    def _show(self) -> None:
        self._view.beside = self.pane
        self._view.open_pane(self.pane)

    def _look_at(self, visit: Visit | None) -> None:
        if visit is not None:
            self._view.source.look_at(visit.file, visit.line)
        self._host.redraw()

    def _browse(self, place: Place) -> None:
        view, state = self._view, self._state

        def find() -> Any:
            with contextlib.suppress(EvaluationError):
                return state.evaluate(Expression(place.name))
            return None

        def show(value: Any) -> None:
            if value is None:
                return
            if place.name not in state.scene.variables:
                view.variables.answer = {place.name: value}
            view.variables.select(place.name)
            view.variables.draw()
            view.browser.browse(view.variables.selected)
            with contextlib.suppress(ValueError):  # A store that is yet to run may reshape it.
                view.browser.go_to(place.at)
            self._browsed = view.browser.element
            view.open_pane(view.browser)

        state.run(find, show)

    def _origin(self) -> None:
        view, entry = self._view, self._view.variables.selected
        element = view.browser.element or (entry.path if entry else "")
        is_chosen = view.active is view.browser or (
            view.active is view.variables and entry is not None and element == entry.path
        )
        is_followed = view.active is view.browser and element == self._browsed
        if view.active is self.pane or (is_followed and view.beside is self.pane):
            self._show()
            self.pane.follow()
        elif is_at_first_nan(self._state.cursor) and not is_chosen:
            self.pane.ask(None, self._show)
        elif element:
            self._browsed = ""
            self.pane.ask(element, self._show)
        else:
            self._host.show_message("Select a variable first, or evaluate something with p.")

    def _back(self) -> None:
        if self._view.active is self.pane:
            self.pane.retreat()
        elif self.pane.root is not None:
            self._show()
        else:
            self._host.show_message("No origin has been opened. Press o on a number.")

    def commands(self) -> Iterator[Command]:
        title = "Where the number, or the first NaN, came from; then on to its likely cause"
        back = Command("O", "Back to the origin, or a step back in it", self._back)
        yield Command("o", title, self._origin, "origin", back)
