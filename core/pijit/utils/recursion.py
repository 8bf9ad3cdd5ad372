"""Gives pijit's own work room beyond the recursion limit."""

import sys

from pijit.utils import locks


def add_recursion_headroom(frames: int) -> None:
    """Move the recursion limit. Changes add up, so threads may overlap."""
    with locks.SHARED:
        try:  # noqa: SIM105 (a context manager would need the very frames that are short)
            sys.setrecursionlimit(sys.getrecursionlimit() + frames)
        except (RecursionError, ValueError):
            pass
