"""Gives a replay the listed modules. A few functions are replaced by harmless ones of its own."""

import builtins
import collections
import dataclasses
import importlib
import keyword
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pijit.checkpoints import pure
from pijit.checkpoints.names import MODULES
from pijit.interpreter import objects
from pijit.interpreter.frames import ManagerFunction
from pijit.interpreter.objects import Module
from pijit.interpreter.placeholders import Outside, Placeholder, library_object

_MOST_BITS = 1 << 24
_WITH_STAND_INS = ("numpy.ndarray", "enum.Enum", "enum.IntEnum", "abc.ABC")
_MISSING: Any = object()


def power(base: Any, exponent: Any, *modulus: Any) -> Any:
    """Do what ``pow`` does, but refuse an int that would take minutes to make."""
    is_exact = type(base) is type(exponent) is int and not modulus
    if is_exact and (abs(base).bit_length() - 1) * exponent > _MOST_BITS:
        raise Outside(library_object("a huge power"))
    return pow(base, exponent, *modulus)


def _getattr(owner: Any, name: str, default: Any = _MISSING) -> Any:
    try:
        return objects.read_attribute(owner, name)
    except AttributeError:
        if default is _MISSING:
            raise
        return default


def _hasattr(owner: Any, name: str) -> bool:
    return _getattr(owner, name, _hasattr) is not _hasattr


def _isinstance(value: Any, classes: Any) -> bool:
    for each in (value, *(classes if type(classes) is tuple else [classes])):
        if type(each) is Placeholder:
            raise Outside(each)
    return isinstance(value, classes)


def _unchanged(value: Any = None, /, **options: Any) -> Any:
    """Stand for a decorator that changes nothing, with or without options."""
    return _unchanged if value is None else value


def _wraps(wrapped: Any) -> Callable[[Any], Any]:
    return _unchanged


def _namedtuple(name: str, fields: Any, *, defaults: Any = None, rename: bool = False) -> type:
    return objects.adopt(collections.namedtuple(name, fields, defaults=defaults, rename=rename))


def _dataclass(cls: Any = None, /, **options: Any) -> Any:
    if cls is None:
        return lambda given: _dataclass(given, **options)
    names = vars(cls).get("__annotations__", ()) if objects.is_made(cls) else ["?"]
    # These names go into source that the standard library writes.
    if not all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        raise Outside(library_object("function dataclass"))
    known = ("init", "repr", "eq", "order", "unsafe_hash", "frozen", "kw_only")
    return dataclasses.dataclass(cls, **{k: v for k, v in options.items() if k in known})


def _seterr(*args: Any, **modes: Any) -> Any:
    return np.seterr(**_quiet(dict(zip(["all"], args, strict=False)) | modes))


def _errstate(**modes: Any) -> np.errstate:
    return np.errstate(**_quiet(modes))


def _quiet(modes: dict[str, Any]) -> dict[str, Any]:
    """Return the modes with each error raised, or else told to the replay."""
    given = {name: mode for name, mode in modes.items() if name != "call" and mode}
    told = {"all": "ignore", "under": "ignore"}
    quiet = {k: "raise" if v == "raise" else told.get(k, "call") for k, v in given.items()}
    hushed = dict.fromkeys(("divide", "over", "invalid"), "call")
    return (hushed if quiet.get("all") == "ignore" else {}) | quiet


class OpenErrorState:
    """Stands for an ``np.errstate`` that was open at a checkpoint. After it, no error raises."""

    def __exit__(self, *details: Any) -> None:
        _seterr(all="ignore")


class _Joiner:
    """``np.r_`` or ``np.c_``, which would look up a lone string's names in the caller's frame."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            raise Outside(library_object("np.r_ of a string"))
        return self._real[key]


class NamedTuple:
    """Marks a class as a named tuple."""


_REPLACED: dict[str, Any] = {
    "builtins.getattr": _getattr,
    "builtins.hasattr": _hasattr,
    "builtins.setattr": objects.write_attribute,
    "builtins.isinstance": _isinstance,
    "builtins.pow": power,
    "builtins.type": objects.type_of,
    "abc.abstractmethod": lambda method: method,
    "collections.namedtuple": _namedtuple,
    "contextlib.contextmanager": ManagerFunction,
    "dataclasses.dataclass": _dataclass,
    "functools.wraps": _wraps,
    "numpy.c_": _Joiner(np.c_),
    "numpy.empty": lambda *args, **kwargs: np.zeros(*args, **kwargs),
    "numpy.empty_like": lambda *args, **kwargs: np.zeros_like(*args, **kwargs),
    "numpy.errstate": _errstate,
    "numpy.r_": _Joiner(np.r_),
    "numpy.seterr": _seterr,
    "pijit.jit": _unchanged,
    "types.SimpleNamespace": objects.SimpleNamespace,
    "typing.NamedTuple": NamedTuple,
}


class LibraryModule(Module):
    """A listed module."""

    def __init__(self, name: str, library: "Library") -> None:
        super().__init__(name)
        self._library = library

    def read(self, name: str) -> Any:
        found = self.globals.get(name, _MISSING)
        if found is _MISSING:
            found = self._library.get(f"{self.name}.{name}")
            if type(found) is Placeholder:
                raise Outside(found)
            self.globals[name] = found
        return found


class Library:
    """The libraries of one replay, which has its own global generators of random numbers."""

    def __init__(self) -> None:
        self.generators = np.random.RandomState(0), random.Random(0)
        self._found: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def get(self, name: str) -> Any:
        """Return a listed module or an attribute of one, or else a placeholder."""
        if name not in self._found:
            found = self._found[name] = self._look_up(name)
            if type(found) is not Placeholder:
                self._names.setdefault(id(found), name)
        return self._found[name]

    def name_of(self, value: Any) -> str | None:
        """Return the name by which this gave a function, a class or a module."""
        is_data = isinstance(value, int | float | str | None)
        return None if is_data else self._names.get(id(value))

    def builtin(self, name: str) -> Any:
        if not hasattr(builtins, name):
            raise NameError(f"name {name!r} is not defined")
        return self.get(f"builtins.{name}")

    def names_in(self, module: str) -> list[str]:
        """Return what ``from MODULE import *`` binds, of the names that are listed."""
        names = pure.names_in(module) if _is_loaded(module) else []
        public = getattr(sys.modules.get(module), "__all__", names)
        return [name for name in names if name in public]

    def _look_up(self, name: str) -> Any:
        if name in _REPLACED:
            return _REPLACED[name]
        if name in MODULES:
            return LibraryModule(name, self)
        module, _, attribute = name.rpartition(".")
        if module not in MODULES or not _is_loaded(module) or not pure.offers(module, attribute):
            return library_object(name.removeprefix("builtins."))
        found = getattr(sys.modules[module], attribute, library_object(name))
        if name in _WITH_STAND_INS:
            return objects.stand_in(found)
        if module in _DRAWING and not isinstance(found, type) and attribute != "default_rng":
            return getattr(self.generators[_DRAWING.index(module)], attribute)
        return found


_DRAWING = ("numpy.random", "random")


def _is_loaded(module: str) -> bool:
    """Import a listed module, and return whether it is installed."""
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


def set_generator_state(generator: Any, state: Any) -> None:
    """Give a generator a state. NumPy would take a position that lies outside its buffer."""
    if type(generator) is random.Random:
        generator.setstate(state)
        return
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a generator's position is out of range")
    if type(generator) is np.random.RandomState:
        generator.set_state(state)
    else:
        getattr(generator, "bit_generator", generator).state = state
