"""One open trace with all that the user has done in it. The app can move from one to another."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pijit_inspector.queries.navigation.navigator import Navigator
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import opened
from pijit_inspector.ui.shell.place import Place, PlaceHost
from pijit_inspector.ui.view import View


@dataclass
class Desk:
    name: str
    navigator: Navigator
    views: dict[str, View] = field(default_factory=dict)
    """Those that have been made so far."""
    other: Trace | None = None
    """The trace that it is compared with."""
    files: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """What closes its trace, unless that is the one that the app was given."""

    @staticmethod
    def of_path(name: str, path: str, simulates: bool = False, source: str | None = None) -> "Desk":
        with contextlib.ExitStack() as files:
            trace = files.enter_context(opened(path, simulates, source))
            return Desk(name, Navigator(trace), files=files.pop_all())

    @property
    def trace(self) -> Trace:
        return self.navigator.trace

    def close_views(self) -> None:
        for view in self.views.values():
            view.close()

    def close(self) -> None:
        self.close_views()
        self.files.close()


class DeskHost(PlaceHost, Protocol):
    """The app, as whatever changes its trace sees it."""

    desk: Desk
    has_pressed: bool
    """Whether the user has pressed any key yet."""

    def move_to(self, desk: Desk, place: Place | None) -> None:
        """Show another trace, at the place that is most like this one."""

    def run_in_terminal(self, command: Sequence[str]) -> str:
        """Give the terminal to a program until it ends. Return why it could not run, or ""."""
