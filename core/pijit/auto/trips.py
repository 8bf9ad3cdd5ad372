"""Runs a ``for`` loop in stretches, with a checkpoint between them and no Python code inside."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import chain, compress, islice, repeat
from operator import length_hint
from typing import Any

from pijit.auto.peeking import is_builtin_iterable, promised_length


class TripGate:
    """One run of a ``for``. ``holder`` has the one reference to the iterator at a checkpoint."""

    def __init__(self, region: Any, iterable: Any, cells: Any) -> None:
        self._region, self._cells = region, cells
        self.remaining = promised_length(iterable)
        if region.estimate is None:
            region.remaining = max((self.remaining or 0) - 1, 0)
        region.knows_its_end = self.remaining is not None
        # A chain calls the program's ``__iter__`` once, and from the program's own frame.
        self.holder = [iter(iterable) if is_builtin_iterable(iterable) else chain(iterable)]
        self._unused: Iterator[bool] | None = None
        """Has an item for each trip that the current stretch has not yet run."""
        self._size = 0

    @property
    def is_at_start(self) -> bool:
        return self._unused is None

    def items(self) -> Iterator[Any]:
        return chain.from_iterable(iter(self._next_stretch, None))

    def _next_stretch(self) -> Iterator[Any] | None:
        region = self._region
        if self._unused is not None:
            if length_hint(self._unused):  # The iterator has ended, and must not be asked again.
                region.remaining = 0
                return None
            if self.remaining is not None:
                self.remaining = max(self.remaining - self._size, 0)
        is_due = not self.is_at_start or (region.compiled_runs and region.allowance is not None)
        if is_due and not region.monitor.check(region, sys._getframe(1), self._cells, self):
            return None
        if not region.is_counting:
            self._unused = repeat(True, 1)
            return self.holder[0]
        self._size = max(region.due - region.count, 1)
        self._unused = repeat(True, self._size)
        return islice(compress(compress(self.holder[0], self._unused), region.ticks), self._size)
