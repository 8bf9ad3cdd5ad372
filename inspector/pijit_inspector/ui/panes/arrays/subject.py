"""What is known about the array on show. Each answer comes at once, and is then made exact."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Generic, TypeVar

import numpy as np

from pijit_inspector.queries.arrays import elements
from pijit_inspector.queries.arrays.elements import Change, Floats, Source
from pijit_inspector.queries.arrays.grid import Grid, exact_grid, quick_grid
from pijit_inspector.queries.arrays.histogram import Histogram, exact_histogram, quick_histogram
from pijit_inspector.queries.arrays.scale import Scale, logarithmic
from pijit_inspector.queries.arrays.summary import Summary, exact_summary, quick_summary
from pijit_inspector.queries.arrays.viewport import Viewport
from pijit_inspector.ui.widgets.latest import InBackground, LatestJob

T = TypeVar("T", Summary, Grid, Histogram)


class _Refined(Generic[T]):
    """The answer to the last question asked. ``changed`` is called when the exact one has come."""

    def __init__(self, in_background: InBackground, changed: Callable[[], None]) -> None:
        self._job, self._changed = LatestJob(in_background), changed
        self._question: Hashable = None
        self._answer: T | None = None

    def get(self, question: Hashable, quick: Callable[[], T], exact: Callable[[], T]) -> T:
        if self._answer is None or question != self._question:
            self._job.cancel()
            self._question, self._answer = question, quick()
            if not self._answer.is_exact:
                self._job.start(exact, self.settle)
        return self._answer

    def settle(self, answer: T) -> None:
        self._job.cancel()
        self._answer = answer
        self._changed()

    def pause(self) -> None:
        """Stop refining. Asking again starts it anew."""
        self._job.cancel()
        if self._answer is not None and not self._answer.is_exact:
            self._answer = None


class Subject:
    """An array, or its change. ``changed`` is called whenever a better answer has come."""

    def __init__(
        self, source: Source, in_background: InBackground, changed: Callable[[], None]
    ) -> None:
        self.source, self.is_change = source, isinstance(source, Change)
        self._summary = _Refined[Summary](in_background, changed)
        self._grid = _Refined[Grid](in_background, changed)
        self._histogram = _Refined[Histogram](in_background, changed)

    @property
    def summary(self) -> Summary:
        ways = (quick_summary, exact_summary)
        return self._summary.get(None, *(partial(way, self.source) for way in ways))

    def settle(self, exact: Summary) -> None:
        """Take an exact summary that was made elsewhere."""
        self._summary.settle(exact)

    @cached_property
    def _sample(self) -> Floats:
        return elements.as_floats(elements.sample(self.source))

    @property
    def is_signed(self) -> bool:
        """Whether its scale has zero in the middle."""
        return self.is_change and self.source.dtype.kind in "fm"

    def scale(self, is_log: bool, is_centred: bool = False, part: Grid | None = None) -> Scale:
        """Give the scale of the whole array, or of a part that has something finite."""
        low, high = self.summary.limits
        if part is not None and np.isfinite(part.low).any():
            low, high = float(np.nanmin(part.low)), float(np.nanmax(part.high))
        if is_centred:
            high = max(-low, high)
            low = 0 - high
        return logarithmic(low, high, self._sample) if is_log else Scale(low, high)

    def grid(self, place: Viewport, cells: Sequence[int]) -> Grid:
        plane = place.plane(self.source, place.window)
        question = (*place.parts(place.window), *place.axes, *cells)
        ways = (quick_grid, exact_grid)
        return self._grid.get(question, *(partial(way, plane, *cells) for way in ways))

    def histogram(self, scale: Scale, bins: int) -> Histogram:
        """Count the elements. The count is made exact only once the range is."""
        ways = (quick_histogram, exact_histogram)
        quick, exact = (partial(way, self.source, scale, bins) for way in ways)
        return (
            self._histogram.get((scale, bins), quick, exact) if self.summary.is_exact else quick()
        )

    def pause(self) -> None:
        for each in (self._summary, self._grid, self._histogram):
            each.pause()
