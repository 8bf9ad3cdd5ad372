"""One line of the frame around the views."""

from collections.abc import Callable

from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget


class Bar(Widget):
    """``draw`` is given the width, so that it can leave out what does not fit."""

    ALLOW_SELECT = False

    def __init__(self, id: str, draw: Callable[[int], Text]) -> None:
        super().__init__(id=id)
        self._draw = draw

    def render_line(self, y: int) -> Strip:
        width = self.size.width
        text = self._draw(width)
        text.truncate(width, overflow="ellipsis", pad=True)
        return Strip(text.render(self.app.console)).apply_style(self.rich_style)
