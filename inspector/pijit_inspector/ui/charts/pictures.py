"""Small drawings for a pane of notes: a tensor's window, a heat map, and a task's pipes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from pijit.trace.events import Stint
from pijit_inspector.queries.backend.programs import Number, Numbers
from pijit_inspector.queries.backend.windows import TileWindow
from pijit_inspector.queries.store.wording import clipped
from pijit_inspector.ui.charts import heat
from pijit_inspector.ui.widgets.text import Styled, StyledRun, cells_of, joined, of_cells, plain
from pijit_inspector.ui.widgets.theme import BAD, QUIET, WARNING

VALID = ("█", "blue")
RAGGED = ("▒", WARNING)
SHARED = ("▓", "magenta on_blue")
OTHER = ("░", "magenta on_bar")
MAX_WINDOW_ROWS = 12
MAX_HEAT_ROWS = 16
MAX_NUMBERS = 8192


def _cuts(low: int, high: int, marks: set[int], room: int) -> list[int]:
    """Return the first element of each cell. Every mark starts a cell, so no thin part is lost."""
    edges = sorted({low, high, *(mark for mark in marks if low < mark < high)})
    scale = max(room - len(edges) + 1, 0) / max(high - low, 1)
    firsts: list[int] = []
    for start, end in pairwise(edges):
        cells = 1 + int((end - start) * scale)
        firsts += [start + (end - start) * n // cells for n in range(cells)]
    return firsts


class _Zone(NamedTuple):
    """What a row or a column of the picture runs through."""

    is_valid: bool
    is_in_window: bool
    is_in_raw: bool
    is_odd: bool
    others: frozenset[int]


@lru_cache(256)
def _crossing(row: _Zone, column: _Zone) -> StyledRun:
    is_shared = not row.others.isdisjoint(column.others)
    if row.is_valid and column.is_valid:
        return SHARED if is_shared else VALID
    if row.is_in_window and column.is_in_window:
        return RAGGED
    if is_shared:
        return OTHER
    if row.is_in_raw and column.is_in_raw:
        return "·", "faint on_bar" if row.is_odd == column.is_odd else "faint on_cursor"
    return " ", ""


@dataclass(frozen=True)
class WindowPicture:
    """Two axes of the raw tensor, chequered by tiles of this one's shape."""

    window: TileWindow
    others: Sequence[TileWindow]

    def _axes(self) -> list[int]:
        """Choose the two axes to draw, preferring those that the window covers only in part."""
        window = self.window
        long = [axis for axis, size in enumerate(window.raw) if max(size, window.shape[axis]) > 1]
        long.sort(
            key=lambda axis: (window.valid[axis] < max(window.raw[axis], window.shape[axis]), axis)
        )
        return sorted(long[-2:])

    def _zone(self, axis: int, index: int) -> _Zone:
        def holds(window: TileWindow, sizes: list[int]) -> bool:
            return 0 <= index - window.offset[axis] < sizes[axis]

        own = self.window
        others = frozenset(n for n, each in enumerate(self.others) if holds(each, each.valid))
        is_odd = bool(index // max(own.shape[axis], 1) % 2)
        return _Zone(
            holds(own, own.valid), holds(own, own.shape), 0 <= index < own.raw[axis], is_odd, others
        )

    def _firsts(self, axis: int, room: int) -> list[int]:
        own, windows = self.window, (self.window, *self.others)
        marks = {w.offset[axis] + size for w in windows for size in (0, w.valid[axis])}
        marks |= {0, own.raw[axis], own.offset[axis] + own.shape[axis]}
        low, high = min(marks), max(marks)
        return _cuts(low, high, marks, min(room, 3 * (high - low)))

    def __call__(self, width: int, height: int) -> Iterator[Styled]:
        if not (axes := self._axes()):
            return
        columns = self._firsts(axes[-1], min(width - 7, 64))
        tall = max(4, min(height - 3, MAX_WINDOW_ROWS, self.window.raw[axes[0]]))
        rows = self._firsts(axes[0], tall) if axes[1:] else [0]
        ruler, seen = [(" ", QUIET)] * len(columns), set()
        for at, first in reversed(list(enumerate(columns))):
            if first in (0, self.window.offset[axes[-1]]) and columns.index(first) == at:
                ruler[at : at + len(str(first)) + 2] = cells_of(f"╷{first} ", QUIET)
        name = f" axis {axes[-1]}" if width > len(ruler) + 14 else ""
        yield plain(" " * 6, of_cells(ruler), (name, QUIET))
        zones = [self._zone(axes[-1], column) for column in columns]
        everywhere = _Zone(True, True, True, False, frozenset(range(len(self.others))))
        for at, row in enumerate(rows):
            crossed = self._zone(axes[0], row) if axes[1:] else everywhere
            cells = [_crossing(crossed, zone) for zone in zones]
            is_named = (
                axes[1:] and row in (0, self.window.offset[axes[0]]) and rows.index(row) == at
            )
            seen.update(cells)
            yield plain((f"{row if is_named else '':>5} ", QUIET), of_cells(cells))
        names = {VALID: "valid", RAGGED: "past the edge", SHARED: "overlap", OTHER: "other window"}
        keys = (plain(cell, (f" {name}", QUIET)) for cell, name in names.items() if cell in seen)
        yield from joined("  ", keys).wrap(width)


def _magnitude(value: Number) -> float:
    return math.hypot(value.real, value.imag) if isinstance(value, complex) else float(value)


@dataclass(frozen=True)
class HeatMap:
    """A tile's numbers as colours. A cell is marked if any of its numbers is not finite."""

    numbers: Numbers
    has_colour: bool

    def __call__(self, width: int, height: int) -> Iterator[Styled]:
        rows = [[_magnitude(value) for value in row] for row in self.numbers.rows]
        finite = [value for row in rows for value in row if math.isfinite(value)]
        low, high = min(finite, default=0), max(finite, default=0)
        per_line = heat.values_per_cell(self.has_colour)
        tall = min(len(rows), per_line * max(2, min(height - 4, MAX_HEAT_ROWS)))
        wide = min(width, max(len(rows[0]), min(4 * len(rows[0]), 32)))

        def share(y: int, x: int) -> float | None:
            first = x * len(rows[0]) // wide
            columns = slice(first, max((x + 1) * len(rows[0]) // wide, first + 1))
            band = rows[y * len(rows) // tall : (y + 1) * len(rows) // tall]
            values = [value for row in band for value in row[columns]]
            mean = sum(value / len(values) for value in values)
            if not all(map(math.isfinite, values)):
                return None
            return min(max((mean / 2 - low / 2) / (high / 2 - low / 2 or 1), 0), 1)

        def cell(y: int, x: int) -> StyledRun:
            shares = [share(row, x) for row in range(y, min(y + per_line, tall))]
            known = [each for each in shares if each is not None]
            if len(known) < len(shares):
                return "!", heat.NOT_FINITE
            return heat.cell(known, self.has_colour)

        yield from (of_cells(cell(y, x) for x in range(wide)) for y in range(0, tall, per_line))
        scale = heat.legend(self.has_colour)
        odd = len(rows) * len(rows[0]) - len(finite)
        warning = (f"  ! {odd:,} not finite" if odd else "", BAD)
        yield plain((f"{low:.4g} ", QUIET), scale, (f" {high:.4g}", QUIET), warning)


def number_rows(numbers: Numbers) -> Iterator[Styled]:
    most = max(MAX_NUMBERS // len(numbers.rows[0]), 1)
    spec = ".4g" if numbers.dtype[0] in "fc" else ""
    texts = [[format(value, spec) for value in row[:MAX_NUMBERS]] for row in numbers.rows[:most]]
    width = max(len(text) for row in texts for text in row)
    for index, row in enumerate(texts):
        yield plain((f"{index:>3} ", QUIET), " ".join(text.rjust(width) for text in row))
    if len(numbers.rows[0]) > MAX_NUMBERS:
        yield plain((f"… {len(numbers.rows[0]) - MAX_NUMBERS:,} more columns", QUIET))
    if len(numbers.rows) > most:
        yield plain((f"… {len(numbers.rows) - most:,} more rows", QUIET))


@dataclass(frozen=True)
class PipeChart:
    """A lane for each pipe of the core, over the cycles of one task."""

    stints: Sequence[Stint]
    opcodes: Sequence[str]
    chosen: int | None

    def __call__(self, width: int, height: int) -> Iterator[Styled]:
        columns, length = max(width - 9, 1), max(max(each.end for each in self.stints), 1)
        lanes = {stint.pipe: [("·", "faint")] * columns for stint in self.stints}
        ordered = sorted(enumerate(self.stints), key=lambda each: each[1].op == self.chosen)
        for number, stint in ordered:
            left = max(0, min(stint.start * columns // length, columns - 1))
            size = min(max(stint.end * columns // length - left, 1), columns - left)
            name = self.opcodes[stint.op] if 0 <= stint.op < len(self.opcodes) else ""
            hue = ("cyan", "blue")[number % 2]
            is_chosen = stint.op == self.chosen
            style = "page on_strong" if is_chosen else f"{hue} on_{hue} pale"
            text = f"{'◆' if is_chosen else '▏'}{name.replace(stint.pipe, '')}"
            lanes[stint.pipe][left : left + size] = cells_of(clipped(text, size).ljust(size), style)
        for pipe, cells in lanes.items():
            yield plain((f"{pipe.replace('_', ' '):<9}", QUIET), of_cells(cells))
