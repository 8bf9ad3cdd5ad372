"""Lists all that a replay may call or read. None of it touches a file, a process or a network.

A trace names these, and nothing else that it names is ever looked up. What the program got from
anything else is *outside*, and is in the trace as an event.
"""

import builtins
import collections
import functools
import itertools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.checkpoints.names import ATTRIBUTES, MODULES, UFUNC_MODULES

_EXCEPTIONS = {
    name
    for name, value in vars(builtins).items()
    if isinstance(value, type) and issubclass(value, BaseException) and name[0] != "_"
}
_ITERABLES: tuple[Any, ...] = ([], (), "", "é", b"", range(0), range(1 << 64), set(), np.empty(0))
_DICT_VIEWS: tuple[Any, ...] = ({}.keys(), {}.values(), {}.items())
_COLLECTIONS: tuple[Any, ...] = (*_ITERABLES, *_DICT_VIEWS, collections.deque())
ITERATORS: set[Any] = {
    *(type(iter(each)) for each in _COLLECTIONS),
    *(type(reversed([])), reversed, zip, enumerate, map, filter, types.GeneratorType),
    *(each for each in vars(itertools).values() if isinstance(each, type)),
    *(np.ndindex, np.ndenumerate),
}
_WITHOUT_ATTRIBUTES = {
    *(type(None), type(...), type(NotImplemented), np.vectorize, np.errstate, functools.partial),
    *(property, staticmethod, classmethod, super, *ITERATORS, *map(type, _DICT_VIEWS)),
}


def offers(module: str, name: str) -> bool:
    """Return whether a replay may read this attribute of a module."""
    if name in MODULES.get(module, ()) or f"{module}.{name}" in MODULES:
        return True
    if module == "builtins":
        return name in _EXCEPTIONS
    is_open = module in UFUNC_MODULES and module in sys.modules
    found = vars(sys.modules[module]).get(name) if is_open else None
    return type(found) in (np.ufunc, float) and name[0] != "_"


def names_in(module: str) -> list[str]:
    """Return what a replay may read of a module that is loaded."""
    return [name for name in dir(sys.modules[module]) if offers(module, name)]


class _Names:
    """The name of each listed function and class, among the modules that are loaded."""

    def __init__(self) -> None:
        self._by_id: dict[int, tuple[str, object]] = {}
        self._unread = set(MODULES)

    def of(self, value: object) -> str | None:
        if id(value) not in self._by_id:
            for module in [each for each in self._unread if each in sys.modules]:
                self._read(module)
        found = self._by_id.get(id(value))
        return found and found[0]

    def _read(self, module: str) -> None:
        if getattr(getattr(sys.modules[module], "__spec__", None), "_initializing", False):
            return
        self._unread.discard(module)
        self._by_id[id(sys.modules[module])] = module, sys.modules[module]
        space = vars(sys.modules[module])
        for name in (each for each in list(space) if offers(module, each)):
            if not isinstance(space[name], int | float | str | None | types.ModuleType):
                self._by_id.setdefault(id(space[name]), (f"{module}.{name}", space[name]))


name_of = _Names().of
"""Returns the dotted name of a listed module, function or class, or None."""


def _attributes_of(cls: Any) -> frozenset[str] | None:
    """Return what a replay may read of a library class's objects. None if it cannot hold one."""
    if cls in _WITHOUT_ATTRIBUTES:
        return frozenset({"send", "close"} if cls is types.GeneratorType else ())
    name = f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
    if name in ATTRIBUTES and cls.__module__.partition(".")[0] in sys.modules:
        return ATTRIBUTES[name]
    if cls.__module__ == "numpy.dtypes":
        return ATTRIBUTES["numpy.dtype"]
    if cls.__module__ == "numpy" and issubclass(cls, np.generic):
        return ATTRIBUTES["numpy.ndarray"] | ATTRIBUTES["builtins.float"]
    if issubclass(cls, BaseException) and name_of(cls):
        return ATTRIBUTES["builtins.BaseException"]
    if cls.__module__.startswith("numpy.") and issubclass(cls, tuple):  # As ``np.linalg`` returns.
        return ATTRIBUTES["builtins.tuple"].union(getattr(cls, "_fields", ()))
    return None


attributes_of: Callable[[type], frozenset[str] | None] = functools.lru_cache(1024)(_attributes_of)
