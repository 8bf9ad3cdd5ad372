"""Draws the elements around an array's cursor as a table of numbers."""

import numpy as np

from pijit_inspector.queries.arrays import elements, text
from pijit_inspector.queries.arrays.elements import Source
from pijit_inspector.queries.arrays.summary import Summary
from pijit_inspector.queries.arrays.viewport import Viewport
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import BAD, QUIET

_WIDEST = 30
_NARROWEST = 4


def _following(shown: range, at: int, room: int, size: int) -> range:
    """Scroll as little as shows ``at``, or after a jump put it in the middle."""
    room, start = min(max(room, 1), size), shown.start
    if not start - 1 <= at <= start + room:
        start = at - room // 2
    start = max(min(start, at, size - room), at - room + 1, 0)
    return range(start, start + room)


def _right_aligned(words: str, width: int) -> Styled:
    line = plain(words)
    return plain(" " * (width - line.width), line).fit(width)


class ArrayTable:
    """Keeps its own place, and follows the cursor. An array of one axis is listed downwards."""

    def __init__(self) -> None:
        self.window = [range(0), range(0)]
        """The rows and the columns of the slice that were last drawn."""
        self._is_list, self._margin, self._cell_width = False, 0, _NARROWEST

    def draw(
        self, source: Source, summary: Summary, place: Viewport, width: int, height: int
    ) -> list[Styled]:
        self._is_list = place.axes[0] is None
        order = slice(None, None, -1 if self._is_list else 1)
        (row, column), (tall, wide) = place.cursor[order], place.sizes[order]
        rows, columns = self.window[order]
        has_heading = not self._is_list and height > 1
        rows = _following(rows, row, height - has_heading, tall)
        self._margin = len(str(tall - 1))
        room, digits = max(width - self._margin, 2), text.digits_between(*summary.limits)
        while True:  # The cells only ever widen, so that the columns keep still.
            shown = _following(columns, column, room // (self._cell_width + 1), wide)
            self.window = [rows, shown][order]
            block = elements.read(place.plane(source, self.window))
            block = block.T if self._is_list else block
            texts = [[text.short_text(value, digits) for value in line] for line in block]
            widest = max(len(str(shown[-1])), *(plain(x).width for line in texts for x in line))
            if (needed := min(widest, _WIDEST if wide > 1 else room)) <= self._cell_width:
                break
            self._cell_width = needed
        size = min(self._cell_width, room - 1)
        is_fine = np.isfinite(block) if elements.is_numeric(block.dtype) else None

        def cell(y: int, x: int) -> Styled:
            style = "" if is_fine is None or is_fine[y, x] else f"bold {BAD}"
            words = _right_aligned(texts[y][x], size)
            if (rows[y], shown[x]) == (row, column):
                return plain("▶", words).under(f"bold strong {style} on_focus")
            return plain(" ", words.under(style))

        def label(number: int, own: int, width: int) -> Styled:
            return plain((f"{number:>{width}}", "bold blue" if number == own else QUIET))

        heading = plain(" " * self._margin, *(label(n, column, size + 1) for n in shown))
        body = [
            plain(label(n, row, self._margin), *(cell(y, x) for x in range(len(shown))))
            for y, n in enumerate(rows)
        ]
        return [heading, *body] if has_heading else body

    def cursor_at(self, x: int, y: int) -> list[int] | None:
        """Give the row and the column of the slice that were drawn in a cell, if any."""
        rows, columns = self.window
        if self._is_list:
            return [0, columns[y]] if y < len(columns) else None
        row, column = y - 1, (x - self._margin) // (self._cell_width + 1)
        if 0 <= row < len(rows) and 0 <= column < len(columns):
            return [rows[row], columns[column]]
        return None
