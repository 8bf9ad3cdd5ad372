"""Runs work on a thread when only its newest request matters, such as refining a picture."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from pijit_inspector.queries.store import progress

T = TypeVar("T")
InBackground = Callable[[Callable[[], Any], Callable[[Any], None]], None]


class _Superseded(BaseException):
    pass


class LatestJob:
    """Holds no keys, and runs beside the interface, so its work must share nothing that changes.

    Work that is cancelled stops at its next report of progress, and its result is dropped.
    """

    def __init__(self, in_background: InBackground) -> None:
        self._in_background, self._cancelled = in_background, threading.Event()

    def start(self, work: Callable[[], T], done: Callable[[T], object]) -> None:
        """Start ``work`` in place of any other, and pass its result to ``done``."""
        self.cancel()
        self._cancelled = cancelled = threading.Event()

        def check(what: str, done: int, total: int) -> None:
            if cancelled.is_set():
                raise _Superseded

        def run() -> list[T]:
            try:
                with progress.reported_to(check):
                    return [work()]
            except _Superseded:
                return []

        def finish(results: list[T]) -> None:
            if not cancelled.is_set():
                done(results[0])

        self._in_background(run, finish)

    def cancel(self) -> None:
        self._cancelled.set()
