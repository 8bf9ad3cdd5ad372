"""Lays out the browser's inside: a heat map, numbers, both, or a histogram, above a legend."""

from collections.abc import Sequence
from typing import NamedTuple

from pijit_inspector.queries.arrays import elements, text
from pijit_inspector.queries.arrays.scale import Scale
from pijit_inspector.queries.arrays.viewport import Viewport
from pijit_inspector.ui.charts import array_histogram, array_map, heat
from pijit_inspector.ui.charts.array_map import MapAxis
from pijit_inspector.ui.charts.array_table import ArrayTable
from pijit_inspector.ui.panes.arrays.subject import Subject
from pijit_inspector.ui.widgets.text import Styled, joined, of_cells, plain
from pijit_inspector.ui.widgets.theme import BAD, QUIET, WARNING

BOTH, MAP, NUMBERS, HISTOGRAM = MODES = ("both", "map", "numbers", "histogram")
_MAP_SHARE = 0.45
_LIST_WIDTH = 24
_MOST_BINS = 64


class Room(NamedTuple):
    width: int
    height: int
    has_colour: bool


def first_that_fits(choices: Sequence[Styled], width: int) -> Styled:
    return next((each for each in choices if each.width <= width), choices[-1])


class Outlook:
    """How one array is looked at. It outlives the array's values, from one visit to the next."""

    def __init__(self, place: Viewport, mode: str) -> None:
        self.place, self.mode, self.table = place, mode, ArrayTable()
        self.is_log = False
        self.is_local = False
        """Whether the map's scale is that of its window, and not of the whole array."""
        self.bin: int | None = None
        """The chosen bar of the histogram. None for the one that holds the cursor's element."""
        self._bins = self._bar_width = 1
        self._drawn_bin = 0

    def mode_for(self, subject: Subject) -> str:
        source = subject.source
        return self.mode if elements.is_numeric(source.dtype) and source.size > 1 else NUMBERS

    def map_axes(self, room: Room) -> list[MapAxis]:
        rows, columns = self.place.window
        wide = room.width if self.mode == MAP else max(int(room.width * _MAP_SHARE), 1)
        if self.place.axes[0] is None:
            wide = max(wide, room.width - _LIST_WIDTH)
        tall = max(room.height - 1, 1) * heat.values_per_cell(room.has_colour)
        return [MapAxis(rows, tall), MapAxis(columns, wide)]

    def table_start(self, subject: Subject, room: Room) -> int:
        """Give the column at which the map ends and the numbers start."""
        mode = self.mode_for(subject)
        if mode == BOTH:
            return self.map_axes(room)[1].dots + 1
        return room.width if mode == MAP else 0

    def _value(self, subject: Subject) -> float:
        return elements.as_float(elements.element(subject.source, self.place.index))

    def _legend(self, subject: Subject, key: Styled, is_exact: bool, width: int) -> Styled:
        """Add to the key what is known of the whole array, as far as there is room."""
        known = subject.summary
        state = plain(("" if is_exact and known.is_exact else "sampled", WARNING))
        trouble = plain((known.trouble_text, BAD))
        digits = text.digits_between(*known.limits)
        mean = "" if known.mean is None else f"mean {text.number_text(known.mean, digits)}"
        choices = [
            joined(gap, (part for part in parts if part.text))
            for gap, parts in (
                ("  ", (key, plain((mean, QUIET)), trouble, state)),
                (" ", (key, trouble, state)),
                (" ", (plain("~").under(WARNING) if state.text else state, key, trouble)),
            )
        ]
        return first_that_fits(choices, width)

    def _key(self, subject: Subject, scale: Scale, bar: Styled) -> Styled:
        dtype, digits = subject.summary.dtype, text.digits_between(scale.low, scale.high)
        if subject.summary.low is None:
            return Styled()
        low, high = (text.level_text(x, dtype, digits) for x in (scale.low, scale.high))
        key = plain("|z| " if dtype.kind == "c" else "", f"{low} ", bar, f" {high}")
        return plain(key, " log" if scale.unit else "", " in view" if self.is_local else "").under(
            QUIET
        )

    def _map(self, subject: Subject, room: Room) -> tuple[list[Styled], Styled]:
        axes, cursor = self.map_axes(room), self.place.cursor
        grid = subject.grid(self.place, [axis.groups for axis in axes])
        part = grid if self.is_local else None
        if len(axes[0].span) == 1:
            scale, bar = subject.scale(self.is_log, False, part), plain("…")
            tall = max(room.height - 1, 1)
            cells = array_map.row_plot(grid, axes[1], cursor[1], self._value(subject), scale, tall)
        else:
            looks = room.has_colour, subject.is_signed
            scale, bar = subject.scale(self.is_log, subject.is_signed, part), heat.legend(*looks)
            cells = array_map.heat_map(grid, axes, cursor, scale, *looks)
        legend = self._legend(subject, self._key(subject, scale, bar), grid.is_exact, room.width)
        return [of_cells(row) for row in cells], legend

    def _histogram(self, subject: Subject, room: Room) -> list[Styled]:
        bins = room.width // -(-room.width // _MOST_BINS)
        found = subject.histogram(subject.scale(self.is_log), bins)
        self._bins, self._bar_width = (
            len(found.counts),
            array_histogram.bar_width(found, room.width),
        )
        chosen = found.bin_of(self._value(subject)) if self.bin is None else self.bin
        self._drawn_bin = chosen = min(chosen, self._bins - 1)
        dtype = subject.summary.dtype
        key = plain(array_histogram.describe(found, chosen, dtype), (" log" * self.is_log, QUIET))
        bars = array_histogram.draw(found, chosen, dtype, room.width, max(room.height - 1, 1))
        return [*bars, self._legend(subject, key, found.is_exact, room.width)]

    def step_bin(self, direction: int) -> None:
        here = self._drawn_bin if self.bin is None else min(self.bin, self._bins - 1)
        self.bin = max(0, min(here + direction, self._bins - 1))

    def click_bin(self, x: int) -> None:
        self.bin = min(x // self._bar_width, self._bins - 1)

    def draw(self, subject: Subject, room: Room) -> list[Styled]:
        mode, known, tall = self.mode_for(subject), subject.summary, max(room.height - 1, 1)
        if mode == HISTOGRAM:
            return self._histogram(subject, room)
        left: list[Styled] = []
        if mode == NUMBERS:
            legend = self._legend(subject, plain((known.range_text, QUIET)), True, room.width)
        else:
            left, legend = self._map(subject, room)
        start, right = self.table_start(subject, room), list[Styled]()
        if mode != MAP:
            right = self.table.draw(subject.source, known, self.place, room.width - start, tall)
        left, right = (side + [Styled()] * (tall - len(side)) for side in (left, right))
        return [*(plain(a.fit(start), b) for a, b in zip(left, right, strict=True)), legend]
