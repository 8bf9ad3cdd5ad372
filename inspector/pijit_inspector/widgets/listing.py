"""A list of any length with a cursor. Only the rows on screen are ever built."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from pijit_inspector.widgets.paint import QUIET, plain

GUTTER = 2
CONTEXT_ROWS = 2


class Row(NamedTuple):
    text: Text
    lit: bool = False
    """Whether it is a relative of the selection."""
    mark: Text | None = None
    """One character for the gutter."""
    margin: Text | None = None
    """What stays in place when the text is scrolled sideways."""


class Listing(ScrollView, can_focus=True):
    """The gutter repeats what the colours say, so that it works without them."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"listing--cursor", "listing--lit"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", "end(-1)"),
        Binding("end", "end(1)"),
        Binding("left", "shift(-1)"),
        Binding("right", "shift(1)"),
        Binding("enter", "choose"),
    ]

    @dataclass
    class Moved(Message):
        """The user put the cursor on a row, and with ``chosen`` pressed enter there."""

        listing: "Listing"
        index: int
        chosen: bool

        @property
        def control(self) -> "Listing":
            return self.listing

    def __init__(self, id: str) -> None:
        super().__init__(id=id, classes="pane")
        self.count = 0
        self.cursor: int | None = None
        self.row: Callable[[int], Row] = lambda _: Row(Text())
        self.empty = ""
        self._chosen_shift: int | None = 0
        self._backgrounds = (Style(), Style(), Style())
        self._strips: LRUCache[Hashable, Strip] = LRUCache(512)
        self._keep_visible = (0, 0)

    def show(
        self,
        title: str,
        count: int,
        row: Callable[[int], Row],
        cursor: int | None = None,
        *,
        empty: str = "",
        note: str = "",
        columns: tuple[int, int] | None = None,
    ) -> None:
        """``empty`` says why there are no rows, and ``columns`` are scrolled into view."""
        self.border_title, self.border_subtitle = plain(title), plain(note) if note else None
        self.count, self.row, self.empty = count, row, empty
        self.cursor = cursor if cursor is not None and 0 <= cursor < count else None
        if columns is not None:
            self._keep_visible, self._chosen_shift = columns, None
        self.virtual_size = Size(0, count)
        self._reveal_cursor()
        self.call_after_refresh(self._reveal_cursor)  # How far it can scroll is known only then.
        self.refresh()

    def on_resize(self) -> None:
        self._reveal_cursor()

    def _room(self) -> int:
        return max(self.size.width - self.show_vertical_scrollbar - GUTTER, 1)

    @property
    def _shift(self) -> int:
        """How far it is scrolled sideways: as the user left it, or just enough for ``columns``."""
        if self._chosen_shift is not None:
            return self._chosen_shift
        start, end = self._keep_visible
        return max(0, min(start, end + 1 - self._room()))

    def _reveal_cursor(self) -> None:
        height, top = self.size.height, self.scroll_offset.y
        if self.cursor is None or not height:
            return
        margin = min(CONTEXT_ROWS, (height - 1) // 2)
        if not top - 1 <= self.cursor <= top + height:
            top = self.cursor - height // 2
        top = max(min(top, self.cursor - margin), self.cursor + margin + 1 - height)
        if max(top, 0) != self.scroll_offset.y:
            self.scroll_to(y=max(top, 0), animate=False, immediate=True, force=True)

    def move_to(self, index: int, chosen: bool = False) -> None:
        if self.count:
            self.cursor = max(0, min(index, self.count - 1))
            self._reveal_cursor()
            self.refresh()
            self.post_message(self.Moved(self, self.cursor, chosen))

    def action_move(self, rows: int) -> None:
        self.move_to(self.scroll_offset.y if self.cursor is None else self.cursor + rows)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 1, 1))

    def action_end(self, direction: int) -> None:
        self.move_to(self.count if direction > 0 else 0)

    def action_choose(self) -> None:
        self.move_to(self.cursor or 0, chosen=True)

    def action_shift(self, direction: int) -> None:
        top = self.scroll_offset.y
        visible = range(top, min(top + self.size.height, self.count))
        rows = map(self.row, visible)
        widest = max((row.text.cell_len + len(row.margin or "") for row in rows), default=0)
        self._chosen_shift = max(0, min(self._shift + direction * 12, widest - self._room()))
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := self.scroll_offset.y + offset.y) < self.count:
            self.move_to(index, chosen=event.chain > 1)

    def _strip(self, text: Text) -> Strip:
        return Strip(text.render(self.app.console))

    def _empty_line(self, y: int) -> Strip:
        lines = plain((self.empty, f"italic {QUIET}")).wrap(self.app.console, self._room())
        return self._strip(plain(" ", lines[y] if y < len(lines) else ""))

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual works styles out afresh each time they are read, so once a frame is enough."""
        lit, cursor = (self.get_component_rich_style(f"listing--{n}") for n in ("lit", "cursor"))
        self._backgrounds = (self.rich_style, lit, cursor)
        return super().render_lines(crop)

    def _paint(self, row: Row, is_cursor: bool, room: int) -> Strip:
        mark = row.mark or plain(("┃" if row.lit else " ", "blue"))
        gutter = self._strip(plain(("▶" if is_cursor else " ", "bold"), mark))
        body = self._strip(row.margin or Text()) + self._strip(row.text).crop(self._shift)
        if body.cell_length > room:
            body = body.crop(0, room - 1) + Strip([Segment("…")])
        return (gutter + body).adjust_cell_length(room + GUTTER)

    def render_line(self, y: int) -> Strip:
        index, room = self.scroll_offset.y + y, self._room()
        if index >= self.count:
            line = Strip([]) if self.count else self._empty_line(y)
            return line.adjust_cell_length(room + GUTTER).apply_style(self._backgrounds[0])
        row, is_cursor = self.row(index), index == self.cursor
        style = self._backgrounds[2 if is_cursor else row.lit]
        texts = [
            (text.plain, *text.spans) if text else () for text in (row.text, row.mark, row.margin)
        ]
        key = (*texts, row.lit, is_cursor, style, room, self._shift)
        if (strip := self._strips.get(key)) is None:
            self._strips[key] = strip = self._paint(row, is_cursor, room).apply_style(style)
        return strip
