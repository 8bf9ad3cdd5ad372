"""Starts and stops recording. While ``current`` is None, recording costs nothing."""

from __future__ import annotations

import atexit
import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pijit.errors import PijitWarning, TraceError

if TYPE_CHECKING:
    from pijit.runtime.cache import Entry
    from pijit.runtime.recorder import Listener, Recorder

current: Recorder | None = None
_OWNER = "PIJIT_TRACE_OWNER"
"""Marks the ``PIJIT_TRACE`` that a process has taken, so that its children do not overwrite it."""
_inherited: list[object] = []


@contextlib.contextmanager
def recording_to(
    path: str | os.PathLike[str], values: bool = False, listener: Listener | None = None
) -> Iterator[None]:
    """Raises ``TraceError`` if the trace cannot be started. An inner recording takes over."""
    from pijit.runtime.recorder import Recorder

    global current
    recorder, outer = Recorder(path, values, listener), current
    current = recorder
    try:
        yield
    finally:
        if current is recorder:  # It is not in a forked child.
            current = outer
            recorder.close()


@contextlib.contextmanager
def record(path: str | os.PathLike[str], values: bool = False) -> Iterator[None]:
    """Record the jitted calls of a block. If that fails, it warns and the block runs anyway."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(recording_to(path, values))
        except TraceError as error:
            warnings.warn(f"pijit is not recording: {error}", PijitWarning, stacklevel=3)
        yield


def trail() -> list[Entry | None] | None:
    return current.trail() if current else None


def start_from_environment() -> None:
    path = os.environ.get("PIJIT_TRACE")
    if path and os.environ.get(_OWNER) != path:
        os.environ[_OWNER] = path
        stack = contextlib.ExitStack()
        stack.enter_context(record(path))
        atexit.register(stack.close)


def _stop_in_child() -> None:
    """A connection to SQLite must be neither used nor closed across a fork."""
    global current
    _inherited.append(current)
    current = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_in_child)
