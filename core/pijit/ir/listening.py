"""How an executor tells its caller of floating-point errors, and of the warnings of host ops.

Compiled code never warns. It tells a ``Listener``, which fails the run if the program would notice.
"""

import sys
from collections.abc import Callable, Mapping
from contextvars import Context, ContextVar, copy_context
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pijit.ir import float_errors
from pijit.utils.muting import MutedWarning, call_muted, mute_context, muted

T = TypeVar("T")
Modes = Mapping[int, str]
"""For each error, what ``np.errstate`` says to do: "ignore", "warn", "raise" and so on."""

# NumPy keeps its error state in one object, which makes the usual case an identity test.
_ERROR_STATE = getattr(np._core.umath, "_extobj_contextvar", None)  # type: ignore[attr-defined]
error_state: Callable[[], object] = _ERROR_STATE.get if _ERROR_STATE else object
_latest_modes: list[tuple[object, Modes]] = [(None, {})]


def current_modes() -> Modes:
    """Return the modes in force. They are the same object for as long as nothing changes them."""
    state, modes = _latest_modes[0]
    if state is not error_state():
        given: Any = np.geterr()
        modes = {error: given[keyword] for error, keyword in float_errors.KEYWORDS.items()}
        _latest_modes[0] = error_state(), modes
    return modes


class Message(NamedTuple):
    """A warning that a call of NumPy gives."""

    text: str
    category: type[Warning]
    error: int
    """The floating-point error that it reports, or 0 for a warning from NumPy's Python code."""
    module: str | None
    """The module that it is charged to, or None if that is the call's own line."""
    line: int = 0
    """Its line in ``module``, if that is known."""


class Listener(Protocol):
    """Hears what happens in a run. Either method may raise ``CheckFailed`` to end it."""

    watched: int
    """The errors that ``hear_flags`` is to be told of."""

    def hear_flags(self, errors: int, modes: Modes) -> None:
        """Hear that some op may have had these errors. A return dismisses them for this run."""

    def hear_host_op(self, node: int, message: Message, modes: Modes) -> None:
        """Hear a warning that a host op would have given."""


def _outside_pijit(module: str) -> str | None:
    return None if module.startswith("pijit.") else module


class _ErrorLog(list[Message]):
    """Takes what NumPy writes in the mode "log"."""

    def write(self, line: str) -> None:
        text, frame = line.removeprefix("Warning: ").rstrip(), sys._getframe(1)
        module = _outside_pijit(frame.f_globals.get("__name__", ""))
        error = float_errors.error_named_in(text)
        self.append(Message(text, RuntimeWarning, error, module, frame.f_lineno if module else 0))


def collect_warnings(function: Callable[..., T], *args: Any) -> tuple[T, list[Message]]:
    """Call a function, and return its result and the warnings that it would have given."""
    log = _ErrorLog()
    with muted() as seen, np.errstate(all="log", under="ignore", call=log):
        result = function(*args)
    return result, log + _as_messages(seen)


def _as_messages(seen: list[MutedWarning]) -> list[Message]:
    return [Message(text, category, 0, _outside_pijit(module)) for text, category, module in seen]


class WarningCollector:
    """Makes calls one at a time as ``collect_warnings`` does, in a context that it keeps ready.

    That context starts empty, so that it keeps none of the program's values alive.
    """

    def __init__(self) -> None:
        self._state: object = None
        self._log = _ErrorLog()

    def _prepare(self, buffer_size: int) -> None:
        np.setbufsize(buffer_size)  # The order of a sum can depend on it.
        np.errstate(all="log", under="ignore", call=self._log).__enter__()
        self._seen = mute_context()

    def call(self, function: Callable[..., T], args: Any, kwargs: Any) -> tuple[T, list[Message]]:
        if (state := error_state()) is not self._state:
            self._context = Context()
            self._context.run(self._prepare, np.getbufsize())
            self._state = state
        log, seen = self._log, self._seen
        if log or seen:
            del log[:], seen[:]
        result = self._context.run(call_muted, function, args, kwargs)
        return result, log + _as_messages(seen) if seen else log


class _Run:
    """One run that has a listener, with the modes that the program has set around it."""

    def __init__(self, listener: Listener) -> None:
        self.listener, self.modes, self._unheard = listener, current_modes(), listener.watched

    def note_flags(self, _: str, errors: int) -> None:
        if errors := errors & self._unheard:
            self.listener.hear_flags(errors, self.modes)
            self._unheard &= ~errors


_RUN: ContextVar[_Run | None] = ContextVar("listened_run", default=None)


def listened(listener: Listener | None, function: Callable[..., T]) -> Callable[..., T]:
    """Wrap a function, so that ``evaluating`` and ``call_host`` inside it tell the listener."""
    if listener is None:
        return function

    def run(*args: Any, **kwargs: Any) -> T:
        context = copy_context()  # So that an interrupt cannot leave an np.errstate in force.
        context.run(_RUN.set, _Run(listener))
        return context.run(function, *args, **kwargs)

    return run


def evaluating() -> np.errstate:
    """Return the error state in which to compute a graph's own ops with NumPy."""
    if (run := _RUN.get()) is None:
        return np.errstate(all="ignore")
    return np.errstate(all="call", under="ignore", call=run.note_flags)


def call_host(node: int, function: Callable[..., T], *args: Any) -> tuple[T, Callable[[], None]]:
    """Make a host op's call. Return its result, and what tells the listener of its warnings."""
    if (run := _RUN.get()) is None:
        with np.errstate(all="ignore"):
            return function(*args), lambda: None
    result, messages = collect_warnings(function, *args)

    def tell() -> None:
        for message in messages:
            run.listener.hear_host_op(node, message, run.modes)

    return result, tell
