"""Ignores the warnings of one thread. ``warnings.catch_warnings`` would ignore every thread's."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any


class _InThisThread:
    """Stands where a filter has the pattern of its message."""

    pattern = ".*"

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()
        self.seen: list[str] = []

    def match(self, text: str) -> bool:
        if is_own := self.thread == threading.get_ident():
            self.seen.append(text)
        return is_own


@contextlib.contextmanager
def muted() -> Iterator[list[str]]:
    """Gives the messages that were ignored."""
    module: Any = warnings
    filters, own = getattr(module, "_get_filters", lambda: module.filters)(), _InThisThread()
    filters.insert(0, entry := ("ignore", own, Warning, None, 0))
    module._filters_mutated()  # Or one that was shown once would not reach the filters.
    try:
        yield own.seen
    finally:
        own.thread = None  # Another thread may have copied the list.
        with contextlib.suppress(ValueError):
            filters.remove(entry)
