"""Which part of an array is looked at: two axes, a window on each, and a cursor."""

import math
import re
from collections.abc import Sequence

import numpy as np

from pijit_inspector.queries.arrays import elements
from pijit_inspector.queries.arrays.elements import Array, Index, Source
from pijit_inspector.queries.store.wording import clipped, counted

CELLS_FOR_ONE = 4
"""Zooming in stops when an element is so many cells across."""
_INTEGER = r"\s*[-+]?\d{1,19}\s*"


def _inside(at: int, axis: int, size: int) -> int:
    if not -size <= at < size:
        raise ValueError(
            f"Index {at} is outside axis {axis}, which has {counted(size, 'element')}."
        )
    return at % size


def _part(text: str, axis: int, size: int) -> int | range:
    if re.fullmatch(_INTEGER, text):
        return _inside(int(text), axis, size)
    if not re.fullmatch(rf"({_INTEGER}|\s*)(:({_INTEGER}|\s*)){{1,2}}", text):
        raise ValueError(f"'{clipped(text.strip(), 20)}' is no integer, and no slice such as 2:8.")
    bounds = slice(*(int(each) if each.strip() else None for each in text.split(":")))
    if bounds.step not in (None, 1):
        raise ValueError("A slice cannot have a step here. Zoom out instead.")
    if not (chosen := range(size)[bounds]):
        raise ValueError(f"{text.strip()} takes nothing from axis {axis}, of length {size:,}.")
    return chosen


def parse_index(typed: str, shape: Index) -> list[int | range]:
    """Read an index such as ``p[3, :, 100:112]`` as NumPy would, or raise a ``ValueError``."""
    inner = typed.rpartition("[")[2].strip().removesuffix("]").strip().strip("()").removesuffix(",")
    parts = [each.strip() for each in inner.split(",")] if inner else []
    at = parts.index("...") if "..." in parts else len(parts)
    before, after = parts[:at], parts[at + 1 :]
    if (missing := len(shape) - len(before) - len(after)) < 0:
        given = counted(len(before) + len(after), "index", "indices")
        raise ValueError(
            f"That is {given}, and the array has {counted(len(shape), 'axis', 'axes')}."
        )
    whole = [*before, *[":"] * missing, *after]
    return [_part(part, axis, shape[axis]) for axis, part in enumerate(whole)]


class Viewport:
    """A place in an array that is not empty. The window always holds the cursor.

    Pairs are of the axis that runs down and the one that runs across. An array of fewer than two
    axes has None for those that it lacks, which count as of length 1.
    """

    def __init__(self, shape: Index) -> None:
        self.shape, self._cursor = shape, [0] * len(shape)
        self._spans = [range(size) for size in shape]
        by_use = sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, axis))
        self.axes: Sequence[int | None] = [None, None, *sorted(by_use[-2:])][-2:]

    @property
    def index(self) -> Index:
        return tuple(self._cursor)

    @property
    def others(self) -> list[int]:
        """The axes that are not shown, and have more than one slice."""
        return [n for n, size in enumerate(self.shape) if n not in self.axes and size > 1]

    @property
    def sizes(self) -> list[int]:
        return [1 if axis is None else self.shape[axis] for axis in self.axes]

    @property
    def cursor(self) -> list[int]:
        return [0 if axis is None else self._cursor[axis] for axis in self.axes]

    @property
    def window(self) -> list[range]:
        return [range(1) if axis is None else self._spans[axis] for axis in self.axes]

    def plane(self, source: Source, window: Sequence[range]) -> Source:
        """Give a window of the shown slice, with two axes."""
        key: list[int | slice] = list(self._cursor)
        shown = [axis for axis in self.axes if axis is not None]
        for axis, span in zip(self.axes, window, strict=True):
            if axis is not None:
                key[axis] = slice(span.start, span.stop)

        def pick(array: Array) -> Array:
            part = np.atleast_2d(array[(*key, ...)])
            return part if shown == sorted(shown) else part.T

        return elements.viewed(source, pick)

    def parts(self, window: Sequence[range]) -> list[str]:
        """Write each axis's part of the index that gives this window."""
        spans = dict(zip(self.axes, window, strict=True))
        return [
            f"{spans[axis].start}:{spans[axis].stop}" if axis in spans else str(at)
            for axis, at in enumerate(self._cursor)
        ]

    def _place(self, axis: int, start: int, length: int) -> None:
        """Put an axis's window as near to ``start`` as the array and the cursor allow."""
        at = self._cursor[axis]
        start = max(min(start, at, self.shape[axis] - length), at - length + 1, 0)
        self._spans[axis] = range(start, start + length)

    def go_to(self, index: Sequence[int]) -> None:
        """Move the cursor, and centre the window on it if it has left. Raise if it is outside."""
        if len(index) != len(self.shape):
            raise ValueError(f"The array has {counted(len(self.shape), 'axis', 'axes')}.")
        self._cursor = [_inside(int(at), n, self.shape[n]) for n, at in enumerate(index)]
        for axis, (at, span) in enumerate(zip(self._cursor, self._spans, strict=True)):
            if at not in span:
                self._place(axis, at - len(span) // 2, len(span))

    def step(self, axis: int | None, distance: int, pans: bool = False) -> None:
        """Move the cursor along an axis. The window follows, or if it ``pans`` moves as far."""
        if axis is not None:
            self._cursor[axis] = max(0, min(self._cursor[axis] + distance, self.shape[axis] - 1))
            span = self._spans[axis]
            self._place(axis, span.start + (distance if pans else 0), len(span))

    def put(self, cursor: Sequence[int]) -> None:
        """Move the cursor to a row and a column of the shown slice."""
        for axis, old, new in zip(self.axes, self.cursor, cursor, strict=True):
            self.step(axis, new - old)

    def slide(self, axis: int | None, distance: int) -> None:
        """Move the window along an axis. The cursor moves only to stay inside it."""
        if axis is not None:
            length = len(self._spans[axis])
            start = max(0, min(self._spans[axis].start + distance, self.shape[axis] - length))
            self._spans[axis] = range(start, start + length)
            self._cursor[axis] = max(start, min(self._cursor[axis], start + length - 1))

    def zoom(self, direction: int, room: Sequence[int]) -> None:
        """Zoom in or out about the cursor, for a picture of ``room`` cells.

        The axis with more elements to a cell is zoomed in first, so that cells become square.
        """
        density = max(len(span) / cells for span, cells in zip(self.window, room, strict=True))
        density = max(density / 2**direction, 1 / CELLS_FOR_ONE)
        for axis, span, cells in zip(self.axes, self.window, room, strict=True):
            if axis is not None:
                wanted = math.ceil(density * cells)
                length = min(wanted, len(span)) if direction > 0 else max(wanted, len(span))
                length, at = min(length, self.shape[axis]), self._cursor[axis]
                self._place(axis, at - int((at - span.start + 0.5) / len(span) * length), length)

    def fit(self) -> None:
        self._spans = [range(size) for size in self.shape]

    def select(self, parts: Sequence[int | range]) -> None:
        """Show what ``parse_index`` gave: its last two slices, or with none that element."""
        sliced = {axis: part for axis, part in enumerate(parts) if isinstance(part, range)}
        index = [
            max(part.start, min(at, part.stop - 1)) if isinstance(part, range) else part
            for at, part in zip(self._cursor, parts, strict=True)
        ]
        self.go_to(index)
        for axis, part in sliced.items():
            self._spans[axis] = part
        if len(sliced) > 1:
            self.axes = list(sliced)[-2:]
        elif sliced and len(self.shape) > 1:
            (across,) = sliced
            down = next(axis for axis in self.axes if axis is not None and axis != across)
            self.axes, self._spans[down] = [down, across], range(index[down], index[down] + 1)
            if down > across:
                self.axes = [across, down]
