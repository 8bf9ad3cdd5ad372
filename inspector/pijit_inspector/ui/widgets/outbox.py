"""Where copied text and saved files go: the terminal's clipboard, and this machine's disk."""

import os
from collections.abc import Callable

from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import WARNING


class Outbox:
    """``what`` names the content, for the message that says what became of it."""

    def __init__(self, to_terminal: Callable[[str], None], tell: Callable[[str], None]) -> None:
        self._to_terminal, self._tell = to_terminal, tell

    def copy(self, text: str, what: str) -> None:
        self._to_terminal(text)
        self._tell(f"Sent {what} to the terminal's clipboard.")

    def exists(self, name: str) -> bool:
        return os.path.lexists(os.path.expanduser(name))

    def offer(self, name: str) -> Styled:
        """Say what saving under a name would do."""
        return plain(("Overwrite ", f"bold {WARNING}") if self.exists(name) else "Save to ", name)

    def save(self, name: str, what: str, write: Callable[[str], object]) -> str:
        """Have ``write`` fill the file at a path, and return the message."""
        path, verb = os.path.expanduser(name), "over" if self.exists(name) else "to"
        write(path)
        return f"Saved {verb} {os.path.abspath(path)}: {what}."
