"""Ignores the warnings of one thread. ``warnings.catch_warnings`` would ignore every thread's.

It would also make Python forget which warnings it has shown, so that each was shown again.
"""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, NamedTuple

_module: Any = warnings
_ARE_BY_CONTEXT = hasattr(warnings, "_get_filters")
LISTENER: ContextVar[Callable[[Any], bool]] = ContextVar("muted_warnings")


class MutedWarning(NamedTuple):
    """A warning that was kept from the program."""

    text: str
    category: type[Warning]
    module: str


class _InThisContext(partial[bool]):
    """Stands where a filter has its two patterns and its category, and asks the context's listener.

    In any other context it matches nothing and runs no Python code. So no thread is switched out
    half-way through the filters, to find later that one of them has been removed.
    """

    pattern = ".*"
    match = __subclasscheck__ = property(LISTENER.get)  # With no listener, this gives self.


_MATCHER = _InThisContext(frozenset[object]().__contains__)
FILTER = ("ignore", _MATCHER, _MATCHER, _MATCHER, 0)


def _note(seen: list[MutedWarning], parts: list[Any], part: Any) -> bool:
    """Collect the parts of a warning as a filter is asked about them, in any Python's order."""
    parts.append(part)
    if len(parts) == len(MutedWarning._fields):
        text, module = (each for each in parts if isinstance(each, str))
        (category,) = (each for each in parts if isinstance(each, type))
        seen.append(MutedWarning(text, category, module))
        parts.clear()
    return True


def current_filters() -> list[Any]:
    """Return the list of filters that is in force. From Python 3.14 a context may have its own."""
    filters: list[Any] = _module._get_filters() if _ARE_BY_CONTEXT else _module.filters
    return filters


@contextlib.contextmanager
def muted(even_if_shown: bool = False) -> Iterator[list[MutedWarning]]:
    """Ignore this thread's warnings, and give the list that collects them.

    Python drops a warning that it has already shown before any filter sees it. An interrupt may
    leave the context muted, so call this in one of its own.
    """
    filters, seen = current_filters(), list[MutedWarning]()
    token = LISTENER.set(partial(_note, seen, []))
    try:
        filters.insert(0, FILTER)
        if even_if_shown:
            _module._filters_mutated()
        yield seen
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(FILTER)
        with contextlib.suppress(ValueError):  # After an interrupt, another context may close this.
            LISTENER.reset(token)


def mute_context() -> list[MutedWarning]:
    """Have ``call_muted`` ignore this context's warnings, and return the list of them."""
    seen = list[MutedWarning]()
    LISTENER.set(partial(_note, seen, []))
    return seen


def call_muted(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Make a call as inside ``muted``, but quickly, in a context that ``mute_context`` prepared."""
    filters = current_filters()
    try:
        filters.insert(0, FILTER)
        return function(*args, **kwargs)
    finally:
        if FILTER in filters:
            filters.remove(FILTER)


def filters_version() -> object:
    """Return the number that a registry of shown warnings must hold to be valid."""
    registry: dict[Any, Any] = {}

    def stamp() -> None:  # Python tells the number in no other way.
        with muted():
            warnings.warn_explicit("", Warning, "", 0, "", registry)

    copy_context().run(stamp)
    return registry["version"]
