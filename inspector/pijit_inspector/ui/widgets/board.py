"""Shares the screen among panes, by a tree of splits that a view builds for the present size."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from textual.geometry import NULL_OFFSET, NULL_SPACING, Region, Size
from textual.layout import DockArrangeResult, WidgetPlacement
from textual.widget import Widget

from pijit_inspector.ui.widgets.canvas import Canvas

_SECONDS_BETWEEN_LOOKS = 0.02


class FixedSize(int):
    """A fixed size, where a plain number is a share of what is left."""


class Split(NamedTuple):
    """Areas side by side or one above another, each with its size."""

    is_across: bool
    parts: list[tuple["Area", float]]


Area: TypeAlias = Widget | Split
Part: TypeAlias = Area | tuple[Area, float] | None


def _split(is_across: bool, parts: tuple[Part, ...]) -> Split:
    sized = [(x, 1.0) if isinstance(x, Widget | Split) else x for x in parts if x is not None]
    return Split(is_across, sized)


def across(*parts: Part) -> Split:
    """Put the parts side by side. Each is an area, an area with its size, or None to skip."""
    return _split(True, parts)


def down(*parts: Part) -> Split:
    """Put the parts one above another. They are given as to ``across``."""
    return _split(False, parts)


def place(area: Area, region: Region) -> Iterator[tuple[Widget, Region]]:
    """Yield each widget of the area with the part of ``region`` that it gets."""
    if isinstance(area, Widget):
        yield area, region
        return
    length = region.width if area.is_across else region.height
    sizes = [size for _, size in area.parts]
    spare = max(length - sum(size for size in sizes if isinstance(size, FixedSize)), 0)
    shares = sum(size for size in sizes if not isinstance(size, FixedSize))
    wishes = (size if isinstance(size, FixedSize) else spare * size / shares for size in sizes)
    start = 0
    for (part, _), wish in zip(area.parts, accumulate(wishes), strict=True):
        end = min(round(wish), length)
        if end > start and area.is_across:
            yield from place(part, Region(region.x + start, region.y, end - start, region.height))
        elif end > start:
            yield from place(part, Region(region.x, region.y + start, region.width, end - start))
        start = end


class Board(Widget):
    """The widget that holds all others. ``plan`` gives their regions, the topmost last."""

    DEFAULT_CSS = "Board { width: 100%; height: 100%; overflow: hidden hidden; }"

    def __init__(self, plan: Callable[[Size], dict[Widget, Region]]) -> None:
        super().__init__()
        self._plan = plan
        self._placed: list[tuple[Widget, Region]] = []

    def rearrange(self) -> None:
        """Place the widgets again, and mount any that is needed for the first time."""
        planned = self._plan(self.app.size)
        if fresh := [widget for widget in planned if widget.parent is None]:
            self.mount(*fresh)
        if list(planned.items()) != self._placed:
            self._placed = list(planned.items())
            self.refresh(layout=True)

    def when_placed(self, work: Callable[[], None]) -> None:
        """Do something once every widget has its size, which a new one gets some frames later."""
        if all(widget.outer_size == region.size for widget, region in self._placed):
            work()
        else:
            self.set_timer(_SECONDS_BETWEEN_LOOKS, partial(self.when_placed, work))

    def refresh_all(self) -> None:
        for widget, _ in self._placed:
            if isinstance(widget, Canvas):
                widget.repaint()
            widget.refresh()

    def arrange(self, size: Size, optimal: bool = False) -> DockArrangeResult:
        placements = [
            WidgetPlacement(region, NULL_OFFSET, NULL_SPACING, widget, order)
            for order, (widget, region) in enumerate(self._placed)
        ]
        return DockArrangeResult(placements, {widget for widget, _ in self._placed}, NULL_SPACING)
