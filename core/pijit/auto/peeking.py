"""Looks at the program's objects without running any of its code, and without importing NumPy."""

import sys
import types
from collections.abc import Callable, Iterator
from itertools import chain
from operator import length_hint
from typing import Any, NamedTuple

from pijit.utils.classes import class_attribute, namespace
from pijit.utils.origins import is_installed

UNKNOWN: Any = object()
_LARGEST_INT = 1 << 62
_COMBINERS = (zip, enumerate)
_SEQUENCE_ITERATORS = (type(iter([0])), type(iter(())), type(iter(range(0))))


class Numbers(NamedTuple):
    """An array, or with no axes one number."""

    shape: tuple[int, ...] = ()
    is_numpy: bool = False
    is_complex: bool = False

    @property
    def size(self) -> int:
        size = 1
        for each in self.shape:
            size *= each
        return size


class Relayed:
    """An iterable whose items pass through a function. Another is called when they have ended."""

    def __init__(self, iterable: Any, relay: Callable[[Any], Any], end: Callable[[], None]) -> None:
        self.iterable, self._relay, self._end = iterable, relay, end

    def __iter__(self) -> Iterator[Any]:
        return chain(map(self._relay, chain(self.iterable)), iter(self._end, None))


def _is_array(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def as_numbers(value: Any) -> Numbers | None:
    """Return the shape of what a graph can hold, or None for anything else."""
    kind = type(value)
    if kind is Numbers:
        return value  # type: ignore[no-any-return]
    if kind is float or kind is bool or (kind is int and abs(value) < _LARGEST_INT):
        return Numbers()
    if kind is complex:
        return Numbers(is_complex=True)
    generic = getattr(sys.modules.get("numpy"), "generic", None)
    if generic and (_is_array(value) or issubclass(kind, generic)) and value.dtype.kind in "biufc":
        return Numbers(value.shape, True, value.dtype.kind == "c")
    return None


def attribute(owner: Any, name: str) -> Any:
    """Return an attribute if reading it runs no code. A method comes unbound."""
    found = class_attribute(type(owner), name, UNKNOWN)
    if issubclass(type(owner), type):
        found = class_attribute(owner, name, found)
    elif type(found) is types.MemberDescriptorType or not class_attribute(type(found), "__get__"):
        try:  # Asking for its ``__dict__`` would slow the program's own reads of the object.
            found = object.__getattribute__(owner, name)
        except AttributeError:
            return UNKNOWN
    if type(found) is staticmethod or type(found) is classmethod:
        return found.__func__
    return found


def known_length(iterable: Any) -> int | None:
    """Return the length of a builtin sequence or an array."""
    kind = type(iterable)
    if kind is range:
        try:
            return len(iterable)
        except OverflowError:
            return None
    if kind is list or kind is tuple or kind is str or (_is_array(iterable) and iterable.ndim):
        return len(iterable)
    return None


def _is_builtin_iterator(iterable: Any) -> bool:
    return any(type(iterable) is kind for kind in (*_COMBINERS, *_SEQUENCE_ITERATORS))


def is_builtin_iterable(iterable: Any) -> bool:
    """Return whether ``iter`` of this can neither fail nor run the program's code."""
    return known_length(iterable) is not None or _is_builtin_iterator(iterable)


def promised_length(iterable: Any) -> int | None:
    """Return how many items an iterable says that it has, if it is a builtin's or a library's."""
    kind = type(iterable)
    if (length := known_length(iterable)) is not None:
        return length
    if kind is Relayed:
        return promised_length(iterable.iterable)
    if kind is zip or kind is enumerate:
        parts = iterable.__reduce__()[1]
        lengths = map(promised_length, parts[:1] if kind is enumerate else parts)
        return min((each for each in lengths if each is not None), default=None)
    if type(namespace(kind).get("__length_hint__")) is types.MethodDescriptorType:
        return length_hint(iterable) if kind.__name__ != "longrange_iterator" else None
    # A progress bar holds what it runs over.
    method = class_attribute(kind, "__iter__")
    if type(method) is types.FunctionType and is_installed(method.__globals__):
        return known_length(attribute(iterable, "iterable"))
    return None
