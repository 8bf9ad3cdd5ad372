"""Long work says how far it is, and at those points can be paused or cancelled."""

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")
ITEMS_BETWEEN_REPORTS = 128
_SECONDS_BETWEEN_REPORTS = 0.01
Listener = Callable[[str, int, int], None]
"""Hears what is being done, how much of it is done, and how much there is."""
_listener: contextvars.ContextVar[Listener | None] = contextvars.ContextVar(
    "listener", default=None
)


class _Cancelled(BaseException):
    pass


class PausableJob(Generic[T]):
    """Work that goes on only within ``advance``.

    It has a thread so that it can stop at any depth, but it takes turns with its caller and never
    runs beside it. So queries need no locks.
    """

    def __init__(self, work: Callable[[], T]) -> None:
        self.state = ""
        """What it last reported."""
        self.outcome: Future[T] = Future()
        self._own_turn, self._callers_turn = threading.Semaphore(0), threading.Semaphore(0)
        self._deadline, self._is_cancelled = 0.0, False
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._run, work), daemon=True).start()

    def _run(self, work: Callable[[], T]) -> None:
        _listener.set(self.report)
        try:
            self._wait()
            self.outcome.set_result(work())
        except _Cancelled:
            self.outcome.cancel()
        except BaseException as error:
            self.outcome.set_exception(error)
        finally:
            self._callers_turn.release()

    def _wait(self) -> None:
        self._own_turn.acquire()
        if self._is_cancelled:
            raise _Cancelled

    def report(self, what: str, done: int, total: int) -> None:
        if time.monotonic() >= self._deadline:
            self.state = f"{what} · {done * 100 // max(total, 1)}%"
            self._callers_turn.release()
            self._wait()

    def advance(self, seconds: float) -> bool:
        """Run until the first report after that time, and tell whether the work has ended."""
        if not self.outcome.done():
            self._deadline = time.monotonic() + seconds
            self._own_turn.release()
            self._callers_turn.acquire()
        return self.outcome.done()

    def cancel(self) -> None:
        self._is_cancelled = True
        self.advance(0)


@contextlib.contextmanager
def reported_to(listener: Listener) -> Iterator[None]:
    """Send the reports of the work inside the block to a listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(what: str, done: int, total: int) -> None:
    """Tell the listener, if there is one, how far the work is."""
    if listener := _listener.get():
        listener(what, done, total)


def awaited(what: str, work: Callable[[], T]) -> T:
    """Do work that cannot report on a thread. If the wait is cancelled, its result is dropped."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([outcome], _SECONDS_BETWEEN_REPORTS).done:
        report(what, 0, 1)
    return outcome.result()


def paced(what: str, items: Iterable[T], total: int) -> Iterator[T]:
    """Yield many items that each take little time, reporting now and then."""
    for done, item in enumerate(items, 1):
        if not done % ITEMS_BETWEEN_REPORTS:
            report(what, done, total)
        yield item


def one_by_one(what: str, items: Sequence[T]) -> Iterator[T]:
    """Yield items that may each take long, reporting before each."""
    for done, item in enumerate(items):
        report(what, done, len(items))
        yield item
