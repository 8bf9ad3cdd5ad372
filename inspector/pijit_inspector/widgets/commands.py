"""What a key does. The bottom line, the help and the palette are all made from these."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

_SHOWN = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "esc", "pagedown": "pgdn"}


class Command(NamedTuple):
    keys: str
    """Any of these, of which the first is shown. Empty if only the palette has it."""
    title: str
    run: Callable[[], object]
    hint: str = ""
    """A word for the bottom line."""
    opposite: "Command | None" = None

    @property
    def key(self) -> str:
        first = self.keys.partition(" ")[0]
        return _SHOWN.get(first, first)

    @property
    def label(self) -> str:
        """Lower case first, and otherwise as on the keyboard."""
        if self.opposite is None:
            return self.key
        pair = (self.key, self.opposite.key)
        return " ".join(pair if self.key.lower() == self.opposite.key.lower() else pair[::-1])

    @property
    def both(self) -> list["Command"]:
        return [self, self.opposite] if self.opposite else [self]


def two_way(
    forward: str, back: str, title: str, run: Callable[[int], object], hint: str = ""
) -> Command:
    """``title`` may name both ways, as in ``Zoom {in|out}``."""
    before, _, rest = title.partition("{")
    choices, _, after = rest.partition("}")
    titles = [f"{before}{word}{after}" for word in choices.split("|")]
    if not rest:
        titles = [title, f"{title}, backwards"]
    opposite = Command(back, titles[1], partial(run, -1))
    return Command(forward, titles[0], partial(run, 1), hint, opposite)
