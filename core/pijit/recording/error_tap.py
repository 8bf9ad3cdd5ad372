"""Hears of NaNs and overflows in plain NumPy, whatever the program does with their warnings.

NumPy is told to *log* those errors to a ``_Tap``, which notes each and then does what the program
asked for. ``np.errstate``, ``np.seterr`` and ``np.geterr`` all go through two functions of NumPy's.
Those are replaced, so that the program sets and sees only its own modes.
"""

import sys
from _warnings import warn  # The program may replace ``warnings.warn``, which NumPy does not use.
from contextvars import copy_context
from types import FrameType
from typing import Any

import numpy as np

from pijit.auto import visits
from pijit.capture.bytecode.instructions import Position
from pijit.capture.model.breaks import Site
from pijit.dispatch import observer
from pijit.dispatch.floats.firsts import SOUGHT, is_birth
from pijit.dispatch.observer import FirstError
from pijit.ir.float_errors import KEYWORDS, error_named_in
from pijit.utils.origins import is_users_file, package_of, runs_statements

_CONFIG: Any = np._core._ufunc_config  # type: ignore[attr-defined]
_STATE, _make_state = _CONFIG._extobj_contextvar, _CONFIG._make_extobj
_read_state = _CONFIG._get_extobj_dict
_OWN_HANDLING = frozenset(("call", "log", "print"))
_RUNS_THE_PROGRAM = ("pijit.dispatch.", "pijit.auto.")


class _Tap:
    """Takes NumPy's log. ``own`` has the program's settings, and ``hushed`` a library's errors."""

    def __init__(self, own: dict[str, Any], hushed: frozenset[str]) -> None:
        self.own, self.hushed = own, hushed

    def write(self, line: str) -> None:
        text = line.removeprefix("Warning: ").rstrip()
        error = error_named_in(text)
        if error & _wanted():
            _report(error, text.partition(" encountered in ")[2], sys._getframe(1))
        else:
            _STATE.set(_tapped(self.own, self.hushed))
        mode = self.own[KEYWORDS[error]]
        try:
            if mode == "warn":
                warn(text, RuntimeWarning, 2)
            elif mode == "raise":
                raise FloatingPointError(text)
        except BaseException as raised:  # A bare ``raise`` does not add this frame again.
            raised.__traceback__ = raised.__traceback__ and raised.__traceback__.tb_next
            raise


def _wanted() -> int:
    return observer.current.wanted_errors if observer.current else 0


def _is_alone_in(file: str, own: FrameType) -> bool:
    """Return whether no other thread is running a file, and so adding to its visits."""
    threads = [[*_outwards(top)] for top in sys._current_frames().values()]
    return not any(own not in x and file in (y.f_code.co_filename for y in x) for x in threads)


def _outwards(frame: FrameType | None) -> Any:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _report(error: int, operation: str, innermost: FrameType) -> None:
    """Tell the recording of an error, at the user's line, unless it comes from pijit's own work."""
    library = ""
    for frame in _outwards(innermost) if is_birth(error, operation) else ():
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        if module.startswith("pijit."):
            if not module.startswith(_RUNS_THE_PROGRAM):
                return
        elif not is_users_file(code.co_filename):
            library = package_of(frame.f_globals)
        elif runs_statements(code) and (watching := observer.current):
            file, line = code.co_filename, frame.f_lineno or code.co_firstlineno
            visit = visits.count(file, line) if _is_alone_in(file, frame) else None
            site = Site(file, code.co_qualname, Position(line, line, None, None))
            watching.first_error(FirstError(error, site, visit, False, operation, library))
            return


def _tapped(own: dict[str, Any], hushed: frozenset[str]) -> object:
    """Return NumPy's state for the program's settings, with a tap on each error that is wanted."""
    if not _wanted() or not _OWN_HANDLING.isdisjoint(own[x] for x in KEYWORDS.values()):
        return _make_state(**own)
    keywords = {KEYWORDS[error] for error in SOUGHT if error & _wanted()} - hushed
    return _make_state(**own | dict.fromkeys(keywords, "log") | {"call": _Tap(own, hushed)})


def _settings() -> tuple[dict[str, Any], frozenset[str]]:
    found = _read_state()
    tap = found["call"]
    return (dict(tap.own), tap.hushed) if type(tap) is _Tap else (found, frozenset())


def _own_settings() -> dict[str, Any]:
    return _settings()[0]


def _is_for_the_user(setter: FrameType) -> bool:
    """Return whether the user's code is setting modes, given the frame of NumPy's that does."""
    if setter.f_code.co_name == "inner":  # An ``errstate`` is a function's decorator.
        code = getattr(setter.f_locals.get("func"), "__code__", None)
    else:
        code = setter.f_back and setter.f_back.f_code
    return code is None or is_users_file(code.co_filename)


def _changed_state(**given: Any) -> object:
    """Return the state with some settings changed, as NumPy's ``_make_extobj`` does."""
    own, hushed = _settings()
    changes = {name: x for name, x in given.items() if x is not None or name == "call"}
    named = {x for x in KEYWORDS.values() if x in changes or "all" in changes}
    state = _make_state(**{name: x for name, x in own.items() if name not in named} | changes)
    if not _wanted():
        return state
    context, setter = copy_context(), sys._getframe(1)
    context.run(_STATE.set, state)
    own, hushed = context.run(_read_state), hushed - named
    if _is_for_the_user(setter):
        _note_own_handling(own)
    else:  # A library expects the errors that it hides. With ``seterr`` it may be restoring modes.
        kept = ("warn", "ignore") if setter.f_code.co_name == "seterr" else ("warn",)
        hushed |= {name for name in named if own[name] not in kept}
    return _tapped(own, hushed)


def _note_own_handling(own: dict[str, Any]) -> None:
    if observer.current and not _OWN_HANDLING.isdisjoint(own[x] for x in KEYWORDS.values()):
        observer.current.errors_missed("while np.errstate had the mode 'call', 'log' or 'print'")


def refresh() -> None:
    """Tap this thread's errors as far as the current recording, if there is one, wants them."""
    # They stay replaced, as an ``errstate`` that is still open may bring a tap back.
    _CONFIG._make_extobj, _CONFIG._get_extobj_dict = _changed_state, _own_settings
    own, hushed = _settings()
    _note_own_handling(own)
    _STATE.set(_tapped(own, hushed))
