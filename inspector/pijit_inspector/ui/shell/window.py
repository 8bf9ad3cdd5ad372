"""What is on the screen: the bars, one view's panes, and whatever lies over them."""

from collections.abc import Callable, Sequence

from textual.geometry import Region, Size
from textual.widget import Widget

from pijit_inspector.ui.view import View
from pijit_inspector.ui.widgets.bar import StatusBar
from pijit_inspector.ui.widgets.board import Area, Board, FixedSize, down, place
from pijit_inspector.ui.widgets.notes import Notes
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.picker import Picker

PICKER_SIZE = Size(110, 20)
HELP_WIDTH = 190
_ROOM_FOR_OUTPUT = 30
_MOST_MESSAGE_ROWS = 4
_GLIMPSE = 3


def largest_picker(screen: Size) -> Size:
    wide = max(min(screen.width - 4, PICKER_SIZE.width), 1)
    return Size(wide, max(min(screen.height - 8, PICKER_SIZE.height), 4))


class ScreenLayout:
    """Places the bars, panes and dialogs, and knows which pane takes the keys.

    ``changed`` is called when another pane takes them.
    """

    def __init__(self, view: View, bars: Sequence[StatusBar], changed: Callable[[], None]) -> None:
        self.view, self.bars, self._changed = view, bars, changed
        self.board = Board(self._plan)
        self.picker = Picker(changed, view.host.runner)
        self.help = Notes("help")
        self.program_output: Pane | None = None
        """A pane under every view. A low screen has it only if it is urgent, but the views other
        than Run keep its last line."""
        self.output: Pane | None = None
        """The same, while it is shown."""
        self.has_urgent_output = False
        self._wants_output: bool | None = None
        self.is_maximised = self._is_in_output = False
        self.panes: list[Pane] = []

    @property
    def active(self) -> Pane:
        return self.output if self.output and self._is_in_output else self.view.active

    def activate(self, pane: Pane) -> None:
        self._is_in_output = pane is self.output
        if not self._is_in_output:
            self.view.active = pane

    def show(self, view: View) -> None:
        self.view, self.is_maximised, self._is_in_output = view, False, False

    def toggle_maximised(self) -> None:
        self.is_maximised = not self.is_maximised

    def toggle_output(self) -> None:
        is_glimpse = self.output is not None and self.output.outer_size.height == _GLIMPSE
        self._wants_output = self.output is None or is_glimpse

    def cycle(self, direction: int) -> None:
        """Give the keys to the next pane, or to the previous one."""
        if self.active in self.panes:
            self.activate(self.panes[(self.panes.index(self.active) + direction) % len(self.panes)])
            self._changed()

    def _pane_clicked(self, pane: Pane) -> None:
        if pane is not self.active or self.picker.is_active or self.help.is_active:
            self.help.is_active = False
            self.picker.close()
            self.activate(pane)
            self._changed()

    def _arrange_panes(self, width: int, height: int) -> Area:
        """Return the area between the bars, and mark which of its panes is active."""
        is_wanted = height >= _ROOM_FOR_OUTPUT or self.has_urgent_output or self._wants_output
        has_printed = self.program_output is not None and self.program_output.row_count() > 0
        is_glimpsed = has_printed and self.view.name != "run"
        is_shown = (is_wanted or is_glimpsed) and self._wants_output is not False
        self.output = self.program_output if is_shown else None
        rows = max(4, height // 6) if is_wanted else _GLIMPSE
        tall = FixedSize(rows if self.output else 0)
        area = down(self.view.arrange(width, height - tall), self.output and (self.output, tall))
        everything = place(area, Region(0, 0, 10_000, 10_000))
        self.panes = [pane for pane, _ in everything if isinstance(pane, Pane)]
        if self.view.active not in self.panes:
            self.view.active = self.panes[0]
        for pane in self.panes:
            is_active = pane is self.active and not (self.picker.is_active or self.help.is_active)
            if is_active != pane.is_active:
                pane.is_active = is_active
                pane.repaint()
            pane.mouse_pressed = self._pane_clicked
        return self.active if self.is_maximised else area

    def _plan(self, size: Size) -> dict[Widget, Region]:
        """Give each visible widget its region on a screen of this size."""
        width, height = size
        lines = [(bar, FixedSize(1)) for bar in self.bars]
        whole = down(
            *lines[:2], self._arrange_panes(width, max(height - len(lines), 0)), *lines[2:]
        )
        regions: dict[Widget, Region] = dict(place(whole, size.region))
        if self.view.host.message and self.bars[-1] in regions:
            del regions[self.bars[-1]]  # The last is topmost.
            # A long message lies over what is above it, so that no pane moves.
            tall = min(len(self.bars[-1].wrapped(width)), _MOST_MESSAGE_ROWS, height)
            regions[self.bars[-1]] = Region(0, height - tall, width, tall)
        if self.help.is_active:
            wide = min(width, HELP_WIDTH)
            if self.help.is_prose:
                wide = min(wide, PICKER_SIZE.width)
            tall = max(min(height - 2, self.help.height_at(wide)), 1)
            top = 2 if tall < height - 2 else 1
            regions[self.help] = Region((width - wide) // 2, top, wide, tall)
        if self.picker.is_active:
            wide, tall = largest_picker(size)
            tall = min(tall, max(self.picker.count, 2) + 3)
            regions[self.picker] = Region((width - wide) // 2, 2, wide, tall)
            regions[self.picker.field] = self.picker.field_region(regions[self.picker])
        return regions
