"""A pane of sentences, which wrap, and of pictures, which do not."""

from collections.abc import Callable, Iterable

from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, plain

_USUAL_SIZE = (78, 20)


class Unbroken(Styled):
    """A line that is cut at the edge of its pane."""

    __slots__ = ()


Picture = Callable[[int, int], Iterable[Styled]]
"""Draws itself for a width, and for the height that the lines before it have left."""


class Notes(Pane):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._parts: list[Styled | Picture] = []
        self._laid_out: tuple[tuple[int, int], list[Styled]] | None = None

    def show(
        self,
        title: str | Styled,
        parts: Iterable[Styled | Picture],
        empty: str = "",
        note: str = "",
    ) -> None:
        self.title, self.empty, self.note, listed = title, empty, note, list(parts)
        if listed != self._parts:
            self._parts, self._laid_out, self.top, self.first_column = listed, None, 0, 0
        self.repaint()

    @property
    def is_prose(self) -> bool:
        return all(isinstance(part, Styled) for part in self._parts)

    def height_at(self, width: int) -> int:
        """Return the height that would show everything at this width, with the frame."""
        rows = len(self._layout(width - 2, 0)) if self._parts else 2
        return rows + 2

    def _layout(self, width: int, height: int) -> list[Styled]:
        if self._laid_out is None or self._laid_out[0] != (width, height):
            lines: list[Styled] = []
            for part in self._parts:
                if not isinstance(part, Styled):
                    lines += part(max(width - 2, 1), height - len(lines))
                else:
                    lines += [part] if isinstance(part, Unbroken) else part.wrap(width - 2)
            self._laid_out = (width, height), lines
        return self._laid_out[1]

    def row_count(self) -> int:
        return len(self._layout(*self.inner_size))

    def rows(self, first: int, count: int) -> list[Styled]:
        shown = self._layout(*self.inner_size)[first : first + count]
        return [plain(" ", line.crop(self.first_column, self.inner_size[0])) for line in shown]

    def lines(self) -> Iterable[str]:
        return [line.text.rstrip() for line in self._layout(*self.inner_size)]

    def unwrapped(self) -> list[str]:
        """Give the text with each sentence on one line, and each picture as wide as on screen."""
        width, height = self.inner_size if self.is_on_screen else _USUAL_SIZE
        drawn = (
            [x] if isinstance(x, Styled) else x(max(width - 2, 1), height) for x in self._parts
        )
        return [line.text.rstrip() for lines in drawn for line in lines]

    def widest(self) -> int:
        return 1 + max((line.width for line in self._layout(*self.inner_size)), default=0)
