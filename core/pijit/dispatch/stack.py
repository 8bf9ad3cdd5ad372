"""Keeps pijit's own frames from counting against the program: tracebacks, warnings, recursion."""

import ctypes
import operator
import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from pijit.utils.recursion import add_recursion_headroom

T = TypeVar("T")

COMPILER_FRAMES = 1000
FRAMES_PER_CALL = 2
"""The frames that the dispatcher adds to each level of a recursion."""
SHALLOW = 16
"""Nested calls up to this depth are not worth making up for."""

_HIDDEN_MODULES = (
    "pijit.dispatch.jit",
    "pijit.dispatch.dispatcher",
    "pijit.dispatch.compiler",
    "pijit.dispatch.exits",
    "pijit.dispatch.nesting",
    "pijit.dispatch.regions.promoting",
    "pijit.dispatch.resuming",
    "pijit.dispatch.root",
    "pijit.auto.adopting",
    "pijit.auto.monitor",
    "pijit.auto.regions",
    __name__,
)


def with_recursion_headroom(function: Callable[..., T], *args: Any) -> T:
    """Call a part of the compiler, however near the program is to the recursion limit."""
    add_recursion_headroom(COMPILER_FRAMES)
    try:
        return function(*args)
    finally:
        add_recursion_headroom(-COMPILER_FRAMES)


def set_handled_exception(error: BaseException | None) -> None:
    """Set what ``sys.exception()`` returns."""
    ctypes.pythonapi.PyErr_SetHandledException(ctypes.py_object(error))


def _is_hidden(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") in _HIDDEN_MODULES


def warn(message: Any, category: Any = None, stacklevel: int = 1, *rest: Any, **more: Any) -> None:
    """Call ``warnings.warn``, with a ``stacklevel`` that counts only the program's frames."""
    frame: FrameType | None = sys._getframe()
    level, remaining = 0, max(operator.index(stacklevel), 1)
    while frame is not None and remaining:
        if not _is_hidden(frame):
            remaining -= 1
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, level + remaining, *rest, **more)


def hide_dispatch(error: BaseException) -> None:
    """Drop the leading frames of pijit's, so that the traceback is the plain function's."""
    entry = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while entry is not None and _is_hidden(entry.tb_frame):
        entry = entry.tb_next
    BaseException.with_traceback(error, entry)
