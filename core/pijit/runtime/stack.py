"""Keeps pijit's own frames from counting against the program: in tracebacks, and in recursion."""

import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

COMPILER_FRAMES = 1000
FRAMES_PER_CALL = 2
"""What the dispatcher adds to each level of a recursion."""
SHALLOW = 16
"""Nested calls up to this depth are not worth making up for."""

_HIDDEN_MODULES = (
    "pijit.runtime.jit",
    "pijit.runtime.dispatch",
    "pijit.runtime.compiler",
    "pijit.runtime.nesting",
    __name__,
)
_lock = threading.RLock()


def add_room(frames: int) -> None:
    """Move the recursion limit. Changes add up, so threads may overlap."""
    with _lock:
        try:  # noqa: SIM105 (a context manager would need the very frames that are short)
            sys.setrecursionlimit(sys.getrecursionlimit() + frames)
        except (RecursionError, ValueError):
            pass


def with_room(function: Callable[..., T], *args: Any) -> T:
    """Run the compiler, however near the program is to the recursion limit."""
    add_room(COMPILER_FRAMES)
    try:
        return function(*args)
    finally:
        add_room(-COMPILER_FRAMES)


def set_handled_exception(error: BaseException | None) -> None:
    ctypes.pythonapi.PyErr_SetHandledException(ctypes.py_object(error))


def hide_dispatch(error: BaseException) -> None:
    """Drop the leading frames of pijit's, so that the traceback is the plain function's."""
    entry = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while entry is not None and entry.tb_frame.f_globals.get("__name__") in _HIDDEN_MODULES:
        entry = entry.tb_next
    BaseException.with_traceback(error, entry)
