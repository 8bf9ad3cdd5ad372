"""A list of any length with a cursor."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.text import Styled, StyledRun, plain
from pijit_inspector.ui.widgets.theme import BAD, GOOD, WARNING

GUTTER = 2
CONTEXT_ROWS = 2
CUT_COLUMNS = 8
"""To lose fewer than these from the end of a span is better than to scroll every line."""
NEW, CHANGED, GONE = ("+", f"bold {GOOD}"), ("*", f"bold {WARNING}"), ("-", f"bold {BAD}")
BREAKPOINT = ("●", BAD)


class ListRow(NamedTuple):
    text: Styled
    lit: bool = False
    """Whether it is a relative of the selection."""
    mark: StyledRun | None = None
    """One character for the gutter."""
    margin: Styled = Styled()
    """What stays in place when the text is scrolled sideways."""
    tint: str = ""
    """A hue for its background, which it shares with the rows that belong with it."""


class Listing(Pane):
    """A pane of rows with a cursor. The gutter repeats the colours, so it works without them.

    ``moved`` is called with each row that the user goes to, and whether they activated it by enter
    or a double click.
    """

    def __init__(self, name: str, moved: Callable[[int, bool], object] | None = None) -> None:
        super().__init__(name)
        self.moved = moved
        self.gutter_clicked: Callable[[int], object] | None = None
        """It is called with the row of a click in the gutter."""
        self.count = 0
        self.cursor: int | None = None
        self.row: Callable[[int], ListRow] = lambda _: ListRow(Styled())
        self._columns: tuple[int, int] | None = None
        self._follows_cursor = True

    def show(
        self,
        title: str | Styled,
        count: int,
        row: Callable[[int], ListRow],
        cursor: int | None = None,
        *,
        empty: str = "",
        note: str | Styled = "",
        columns: tuple[int, int] | None = None,
    ) -> None:
        """Show ``count`` rows, which ``row`` builds as they are needed.

        ``empty`` says why there are none, and ``columns`` are scrolled into view.
        """
        self.title, self.note, self.empty = title, note, empty
        self.count, self.row = count, row
        self.cursor = (
            min(cursor, count - 1) if count and cursor is not None and cursor >= 0 else None
        )
        self._columns, self._follows_cursor = columns, True
        self.repaint()

    def show_rows(
        self,
        title: str | Styled,
        rows: Sequence[ListRow],
        cursor: int | None = None,
        *,
        empty: str = "",
        note: str | Styled = "",
    ) -> None:
        self.show(title, len(rows), rows.__getitem__, cursor, empty=empty, note=note)

    def show_nothing(self, title: str, why: str) -> None:
        self.show_rows(title, (), empty=why)

    def picture(self, width: int, height: int) -> list[Styled]:
        if self._columns:
            start, end = self._columns
            overflow = end + 1 + GUTTER - self.inner_size[0]
            is_seen = start < self.inner_size[0] // 2 and overflow < CUT_COLUMNS
            self.first_column = 0 if is_seen else max(0, min(start, overflow))
        if self._follows_cursor and self.cursor is not None:
            tall, cursor = self.inner_size[1], self.cursor
            margin = min(CONTEXT_ROWS, (tall - 1) // 2)
            if not self.top - 1 <= cursor <= self.top + tall:
                self.top = cursor - tall // 2
            self.top = max(min(self.top, cursor - margin), cursor + margin + 1 - tall)
        return super().picture(width, height)

    def row_count(self) -> int:
        return self.count

    def _paint(self, index: int, width: int, cursor_style: str) -> Styled:
        row, is_cursor = self.row(index), index == self.cursor
        mark = row.mark or ("┃" if row.lit else " ", "blue")
        text = row.text.crop(self.first_column, width) if self.first_column else row.text
        line = Styled([("▶" if is_cursor else " ", "bold"), mark, *row.margin, *text]).fit(width)
        if row.tint and self.palette.colours:
            shade = "half bold" if is_cursor else "half" if row.lit else "pale"
            return line.under(f"on_{row.tint} {shade}")
        if is_cursor:
            return line.under(cursor_style)
        return line.under("on_lit") if row.lit else line

    def rows(self, first: int, count: int) -> list[Styled]:
        width = self.inner_size[0]
        cursor_style = "on_focus" if self.is_active else "on_cursor"
        return [self._paint(index, width, cursor_style) for index in range(first, first + count)]

    def lines(self) -> Iterable[str]:
        return (self.row(index).text.text for index in range(self.count))

    def widest(self) -> int:
        rows = map(self.row, range(self.top, min(self.top + self.inner_size[1], self.count)))
        return GUTTER + max((plain(row.margin, row.text).width for row in rows), default=0)

    def scroll_rows(self, rows: int) -> None:
        self._follows_cursor = False
        super().scroll_rows(rows)

    def scroll_sideways(self, direction: int) -> None:
        self._columns = None
        super().scroll_sideways(direction)

    def move_to(self, index: int, activated: bool = False) -> None:
        if self.count:
            self.cursor, self._follows_cursor = max(0, min(index, self.count - 1)), True
            if self.moved:
                self.moved(self.cursor, activated)
            self.repaint()

    def choose(self) -> None:
        """Activate the row under the cursor, as enter does."""
        self.move_to(self.cursor or 0, activated=True)

    def reveal(self, row: int) -> None:
        self.move_to(row)

    def move(self, rows: int) -> None:
        self.move_to(self.top if self.cursor is None else self.cursor + rows)

    def clicked(self, x: int, row: int, times: int) -> None:
        if x < GUTTER and self.gutter_clicked:
            self.gutter_clicked(row)
        else:
            self.move_to(row, activated=times > 1)

    def commands(self) -> Iterable[Command]:
        yield two_way("down j", "up k", "Move {down|up}", self.move)
        yield from self._paging(
            lambda way: self.move(way * self.page), lambda way: self.move_to(way * self.count)
        )
        yield Command("enter", "Follow the row", self.choose)
