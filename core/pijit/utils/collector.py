"""Keeps Python's garbage collector out of compiles, and out of the sampler's thread.

Both raise its one threshold, and they may overlap in any order, so both do it here.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator

from pijit.utils import locks

ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000
"""Few compiles make so many objects, and a limit keeps the garbage of the others bounded."""
_NEVER = (1 << 31) - 7


class _Threshold:
    """The program's threshold, and the reasons to raise it. Use it under ``locks.SHARED``."""

    def __init__(self) -> None:
        self.is_rare = self.is_paused = False
        self._usual = self._last_set = gc.get_threshold()[0]

    def apply(self) -> None:
        now = gc.get_threshold()[0]
        if now != self._last_set and now != _NEVER:  # The program has set its own.
            self._usual = now
        wanted = self._usual
        if self.is_paused:
            wanted = _NEVER
        elif self.is_rare and 0 < wanted < ALLOCATIONS_BETWEEN_COLLECTIONS:  # At 0 it is off.
            wanted = ALLOCATIONS_BETWEEN_COLLECTIONS
        self._last_set = wanted
        gc.set_threshold(wanted)


_threshold = _Threshold()


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Raise the collector's threshold within the block. Use it only under ``locks.COMPILER``.

    With a large library loaded, one full collection takes longer than most compiles.
    """
    was_rare = _threshold.is_rare
    try:
        with locks.SHARED:
            _threshold.is_rare = True
            _threshold.apply()
        yield
    finally:
        _threshold.is_rare = was_rare
        with locks.SHARED:
            _threshold.apply()


@contextlib.contextmanager
def making_lasting_objects() -> Iterator[None]:
    """Move what the block makes to the oldest generation, which spares two searches through it."""
    if is_usual := gc.isenabled() and gc.get_threshold()[0] > 0 and not gc.get_freeze_count():
        gc.collect(1)  # The program's young garbage should not be kept with it.
    with locks.COMPILER, rare_collections():
        yield
        if is_usual:
            gc.freeze()
            gc.unfreeze()


def _pause(is_paused: bool) -> None:
    locks.SHARED.acquire()  # A ``with`` allocates, which could start a collection.
    try:
        _threshold.is_paused = is_paused
        _threshold.apply()
    finally:
        locks.SHARED.release()


def without_collections(work: Callable[[], None]) -> None:
    """Call ``work`` while no collection starts. Only the sampler's thread may use this."""
    _pause(True)
    try:
        work()
    finally:
        _pause(False)
