"""Starts and ends recordings: of a block, of a whole process, and of its children."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import json
import operator
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from pijit.dispatch import observer, options
from pijit.errors import TraceError, warn_and_go_on
from pijit.recording import destinations
from pijit.trace.folders import workers_folder
from pijit.trace.format import DEFAULT_BUDGET
from pijit.utils import locks
from pijit.utils.interrupts import import_whole

if TYPE_CHECKING:
    from pijit.recording.recorder import DebugListener, Recorder


class RunSettings(NamedTuple):
    """What a recorded process hands down to its children."""

    trace: str
    """Its ``PIJIT_TRACE``. A child that is given another starts a run of its own."""
    folder: str
    """Where they record. It is empty if they do not."""
    values: bool = False
    backend: str | None = None
    budget: int = DEFAULT_BUDGET


current: Recorder | None = None
_OWNER = "PIJIT_TRACE_OWNER"
"""The variable that holds the ``RunSettings``."""
_open: list[Recorder] = []
_run: RunSettings | None = None
_is_waiting = False
"""Whether this is a worker that has not yet started to record."""
_has_handed_down = False


def _update() -> None:
    """Make the newest open recording the observer. A worker starts its own at its first call."""
    global current
    current = _open[-1] if _open else None
    observer.install(current, _start_worker if _is_waiting else None)
    locks.RECORDERS[:] = [each.lock for each in _open]


def _refresh_tap() -> None:
    import_whole("pijit.recording.error_tap")
    from pijit.recording import error_tap

    error_tap.refresh()


class _Recording:
    """One recording's lock and recorder. Threads may end theirs in any order."""

    def __init__(self) -> None:
        self.lock = destinations.TraceLock()
        self._recorder: Recorder | None = None
        self._process = os.getpid()

    def open(
        self,
        path: str | os.PathLike[str],
        values: bool,
        listener: DebugListener | None = None,
        eager: bool = False,
        budget: int = DEFAULT_BUDGET,
    ) -> None:
        with locks.COMPILER:
            import_whole("pijit.recording.recorder")
            from pijit.recording.recorder import Recorder

            self._recorder = Recorder(path, values, listener, eager=eager, budget=budget)
            _open.append(self._recorder)
            _update()
            _refresh_tap()
            self._recorder.profiler.start()

    def end(self, error: BaseException | None) -> None:
        with locks.COMPILER:
            if self._recorder and self._recorder in _open:  # In a forked child it is not.
                _open.remove(self._recorder)
                _update()
                _refresh_tap()
                self._recorder.close(error)
        self.release()

    def release(self) -> None:
        """Let go of whatever is still held, wherever an interrupt cut the start or the end."""
        with locks.COMPILER:
            if (recorder := self._recorder) and os.getpid() == self._process:
                if recorder in _open:
                    _open.remove(recorder)
                _update()
                with recorder.lock:
                    recorder.detach()
                    recorder.writer.abandon()
        self.lock.release()


def _around_block(start: Callable[[_Recording], None]) -> Iterator[None]:
    """Start a recording, yield, and end it.

    It is one generator, as an interrupt between two nested managers would skip the inner's end.
    """
    recording = _Recording()
    ending: BaseException | None = None
    try:
        start(recording)
        yield
    except BaseException as error:
        ending = error
        raise
    finally:
        try:
            recording.end(ending)
        except BaseException:
            recording.release()
            raise
        finally:
            del ending


@contextlib.contextmanager
def recording_to(
    path: str | os.PathLike[str],
    values: bool = False,
    listener: DebugListener | None = None,
    budget: int = DEFAULT_BUDGET,
) -> Iterator[None]:
    """Record a block, or raise ``TraceError`` if the trace cannot be started."""

    def start(recording: _Recording) -> None:
        recording.lock.take(path)
        recording.open(path, values, listener, budget=budget)

    yield from _around_block(start)


def _checked_budget(budget: object) -> int:
    if budget is None:
        return DEFAULT_BUDGET
    if isinstance(budget, bool) or not isinstance(budget, SupportsIndex):
        raise TypeError(f"budget must be a whole number of bytes, not {type(budget).__name__}")
    if (size := operator.index(budget)) < 0:
        raise ValueError(f"budget must not be negative, but it is {size}")
    return size


@contextlib.contextmanager
def record(
    path: str | os.PathLike[str], values: bool = False, budget: int | None = None
) -> Iterator[None]:
    """Record the jitted calls of a block. If that fails, it warns and the block runs anyway.

    ``budget`` is the bytes that values may take, and implies ``values``.
    """
    values, room = values or budget is not None, _checked_budget(budget)

    def start(recording: _Recording) -> None:
        try:
            try:
                recording.lock.take(path)
                recording.open(path, values, budget=room)
            except destinations.TraceInUse as taken:
                own = destinations.new_file_in(workers_folder(path))
                recording.open(own, values, budget=room)
                warn_and_go_on(f"pijit is recording to {own} instead of {taken}", 5)
        except TraceError as error:
            recording.release()
            warn_and_go_on(f"pijit is not recording: {error}", 5)

    yield from _around_block(start)


@contextlib.contextmanager
def _recording_as_worker(path: Path, run: RunSettings) -> Iterator[None]:
    def start(recording: _Recording) -> None:
        recording.open(path, run.values, eager=True, budget=run.budget)

    yield from _around_block(start)


def _start_worker() -> None:
    """Start a worker's recording. It waits for a jitted call, so an idle worker leaves no file."""
    global _is_waiting
    with locks.COMPILER:
        if not (_is_waiting and _run):  # Another thread was first.
            return
        try:
            own = destinations.new_file_in(Path(_run.folder))
            _until_exit(_recording_as_worker(own, _run))
        except TraceError as error:
            warn_and_go_on(f"pijit is not recording: {error}", 4)
        finally:
            _is_waiting = False
            _update()


def _until_exit(recording: contextlib.AbstractContextManager[None]) -> None:
    """Keep a recording open until the process ends."""
    stack = contextlib.ExitStack()
    stack.enter_context(recording)

    def end(error: BaseException | None) -> None:
        traceback = error.__traceback__ if error else None  # It says which line raised.
        stack.__exit__(type(error) if error else None, error, traceback)

    atexit.register(lambda: end(_uncaught()))
    if destinations.is_pool_worker():  # It ends with os._exit, after exit handlers of its own.
        from multiprocessing.util import Finalize

        Finalize(None, lambda: end(sys.exception()), exitpriority=-1000)


def _uncaught() -> BaseException | None:
    """Return the exception that is ending the program, if one is."""
    # A prompt and pytest also keep their last error, though they have gone on from it.
    has_gone_on = hasattr(sys, "ps1") or "_pytest.runner" in sys.modules
    return None if has_gone_on else getattr(sys, "last_value", None)


def _hand_down(run: RunSettings, is_worker: bool) -> None:
    """Leave the run's settings in the environment, for this process's children."""
    global _run, _is_waiting, _has_handed_down
    _has_handed_down = True
    os.environ["PIJIT_TRACE"], os.environ[_OWNER] = run.trace, json.dumps(run)
    with locks.COMPILER:
        _run = run if run.folder else None
        _is_waiting = is_worker and _run is not None
        _update()


def record_process(
    path: str,
    values: bool = False,
    listener: DebugListener | None = None,
    budget: int = DEFAULT_BUDGET,
) -> None:
    """Record until the process ends, and have its children do so. It may raise ``TraceError``."""
    folder = workers_folder(destinations.absolute(path))
    earlier = destinations.workers_in(folder)
    _until_exit(recording_to(path, values, listener, budget))
    destinations.remove_workers(earlier)
    run = RunSettings(path, str(folder), values, options.forced_backend, budget)
    _hand_down(run, is_worker=False)


def _inherited_run(path: str) -> RunSettings | None:
    try:
        run = RunSettings(*json.loads(os.environ[_OWNER]))
    except (KeyError, ValueError, TypeError):
        return None
    return run if run.trace == path else None


def start_from_environment() -> None:
    """Record as ``PIJIT_TRACE`` asks: as the first process of a run, or as one of its workers."""
    path = os.environ.get("PIJIT_TRACE")
    if not path or _has_handed_down:
        return
    trace = destinations.absolute(path)
    if run := _inherited_run(path):
        options.forced_backend = run.backend
        _hand_down(run, is_worker=True)
        return
    if destinations.is_folder(path):
        _hand_down(RunSettings(path, str(trace)), is_worker=True)
        return
    try:
        if destinations.is_pool_worker():  # Its parent has not used pijit yet.
            raise destinations.TraceInUse(path)
        record_process(path)
    except destinations.TraceInUse:
        _hand_down(RunSettings(path, str(workers_folder(trace))), is_worker=True)
    except TraceError as error:
        _hand_down(RunSettings(path, ""), is_worker=False)
        warn_and_go_on(f"pijit is not recording: {error}", 2)


def _restart_in_child() -> None:
    """Drop the parent's recordings. SQLite's connections must not even be closed after a fork."""
    global _is_waiting
    for recorder in _open:
        recorder.detach()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(recorder))
    _open.clear()
    _is_waiting = _run is not None
    _update()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_in_child)
