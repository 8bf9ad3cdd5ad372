"""Keeps Python's garbage collector from searching the program's heap during a compile."""

import contextlib
import gc
from collections.abc import Iterator

ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000
"""Few compiles make so many objects, and a limit keeps the garbage of the others bounded."""


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """Raise the collector's threshold within the block. Use it only under ``locks.COMPILER``.

    With a large library loaded, one full collection takes longer than most compiles.
    """
    usual = gc.get_threshold()[0]
    try:
        if 0 < usual < ALLOCATIONS_BETWEEN_COLLECTIONS:  # At 0 the collector is off.
            gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
        yield
    finally:
        if gc.get_threshold()[0] == ALLOCATIONS_BETWEEN_COLLECTIONS:  # Or the program has set it.
            gc.set_threshold(usual)
