"""One line of the frame around the views, with parts that can be clicked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual import events

from pijit_inspector.ui.widgets.canvas import Canvas
from pijit_inspector.ui.widgets.text import Styled, plain


class BarItem(NamedTuple):
    """A stretch of a bar's text, and what a click on it does."""

    text: Styled
    click: Callable[[float], object] | None = None
    """It is given how far along the item the click was, from 0 to 1."""


def width_of(pieces: Sequence[BarItem]) -> int:
    return sum(piece.text.width for piece in pieces)


def justified(
    left: Sequence[BarItem], rights: Sequence[Sequence[BarItem]], width: int
) -> list[BarItem]:
    """Add the first of ``rights`` that fits to ``left``, at the right edge."""
    spare = width - width_of(left)
    right = next((each for each in rights if width_of(each) < spare), ())
    return [*left, BarItem(plain(" " * (spare - width_of(right)))), *right]


class StatusBar(Canvas):
    """One line. ``draw`` is given the width, so that it can leave out what does not fit."""

    def __init__(
        self, name: str, draw: Callable[[int], Sequence[BarItem]], style: str = ""
    ) -> None:
        super().__init__(name)
        self._draw, self._style = draw, style

    def wrapped(self, width: int) -> list[Styled]:
        line = plain(*(piece.text for piece in self._draw(width)))
        return list(line.wrap(width)) if line.width > width else [line]

    def picture(self, width: int, height: int) -> list[Styled]:
        """Draw one line, or more if it has been given the rows for a long message."""
        if height == 1:
            lines = [plain(*(piece.text for piece in self._draw(width)))]
        else:
            lines = [*self.wrapped(width), *[Styled()] * height][:height]
        return [line.fit(width).under(self._style) for line in lines]

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for text, click in self._draw(self.outer_size.width):
            if 0 <= x < text.width and click:
                click(x / max(text.width - 1, 1))
            x -= text.width
