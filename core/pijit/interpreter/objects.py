"""Makes the user's classes, and guards every read and write of an attribute.

Two rules keep a replay from reaching anything else. It reads only the listed attributes of a
library's object. And no object gets a special attribute, such as ``__array_interface__``, other
than the methods of ``SPECIAL``.
"""

import abc
import collections
import enum
import string
import types
import weakref
from collections.abc import Iterator, MutableMapping
from functools import cache, partial
from typing import Any

import numpy as np

from pijit.checkpoints import pure
from pijit.interpreter.frames import Function, Generator
from pijit.interpreter.placeholders import PROTOCOLS, Outside, Placeholder, library_object

SPECIAL = PROTOCOLS | {
    f"__{name}__"
    for name in "init post_init hash enter exit getattr missing copy deepcopy".split()  # noqa: SIM905
}
_BASES = (
    *(object, list, dict, tuple, set),
    *(collections.deque, collections.OrderedDict, collections.defaultdict),
)
_WRITABLE = {np.ndarray: ("shape", "real", "imag", "flat"), type(np.empty(0).flags): ("writeable",)}
_made: "weakref.WeakSet[type]" = weakref.WeakSet()


def is_special(name: str) -> bool:
    return name[:1] == name[-1:] == "_" and len(name) > 2


def is_made(cls: type) -> bool:
    """Return whether a class stands for one of the user's."""
    return cls in _made


def adopt(cls: type) -> type:
    _made.add(cls)
    return cls


class Module:
    """One of the user's modules, or with ``read`` a library's."""

    def __init__(self, name: str, file: int | None = None) -> None:
        self.name, self.file = name, file
        self.globals: dict[str, Any] = {"__name__": name}

    def read(self, name: str) -> Any:
        if name not in self.globals:
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        return self.globals[name]

    def __deepcopy__(self, memo: Any) -> "Module":
        return self

    def __repr__(self) -> str:
        return f"<module {self.name!r}>"


@adopt
class SimpleNamespace:
    """As in ``types``, but with no special attributes."""

    def __init__(self, /, **attributes: Any) -> None:
        _Attributes(self).update(attributes)

    def __repr__(self) -> str:
        return f"namespace({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


@adopt
class LibraryBase:
    """Takes the place of a base class that a replay does not have."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if is_special(name):
            raise AttributeError(name)
        raise Outside(library_object(f"a base class of {type(self).__name__}"))


class _StandInType(type):
    """The class of what the program gets in place of a class that it must not call."""

    real: type

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.real)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(getattr(other, "real", other) if is_stand_in(other) else other, cls.real)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls.real is np.ndarray and len(args) < 3 and not kwargs.keys() - {"shape", "dtype"}:
            return np.zeros(*args, **kwargs)
        raise Outside(library_object(f"class {cls.__name__}"))


@cache
def stand_in(real: type) -> Any:
    return _StandInType(real.__name__, (), {"real": real, "__module__": real.__module__})


def is_stand_in(value: Any) -> bool:
    return type(value) is _StandInType


def type_of(value: Any) -> Any:
    kind: Any = type(value)
    if kind is Placeholder:
        raise Outside(value)
    is_harmless = kind not in (np.ndarray, type) and pure.name_of(kind)
    return kind if is_made(kind) or is_harmless else stand_in(kind)


class _Attributes(MutableMapping[str, Any]):
    """What the program gets as an object's ``__dict__``."""

    def __init__(self, owner: Any) -> None:
        self._space: dict[str, Any] = vars(owner)

    def __getitem__(self, name: str) -> Any:
        return self._space[name]

    def __setitem__(self, name: str, value: Any) -> None:
        _refuse_special(name)
        self._space[name] = value

    def __delitem__(self, name: str) -> None:
        del self._space[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._space)

    def __len__(self) -> int:
        return len(self._space)


def _refuse_special(name: Any) -> None:
    if type(name) is not str or is_special(name):
        raise Outside(library_object("a special attribute"))


class _Formatter(string.Formatter):
    """``str.format``, whose fields can name attributes."""

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> Any:
        if "._" in field_name or ("." in field_name and "[" in field_name):
            raise Outside(library_object("a field of a format"))
        first, *attributes = field_name.split(".")
        value, key = super().get_field(first, args, kwargs)
        for name in attributes:
            value = read_attribute(value, name)
        return value, key


def _of_users_object(owner: Any, kind: type, name: str) -> Any:
    if name == "__dict__" and is_made(kind) and not issubclass(kind, enum.Enum):
        return _Attributes(owner)
    is_hidden = is_special(name) and name not in SPECIAL and name != "__name__"
    if is_hidden or (name == "obj" and isinstance(owner, AttributeError)):
        raise Outside(library_object(f"the attribute {name}"))
    if kind is super and not hasattr(owner, name):
        return getattr(LibraryBase(), name)
    return getattr(owner, name)


def read_attribute(owner: Any, name: str) -> Any:
    """Do what ``getattr`` does, or raise ``Outside`` if a replay may not."""
    kind: Any = type(owner)
    if kind is np.ndarray and name in _OF_ARRAYS:
        return getattr(owner, name)
    if issubclass(kind, Module):
        return owner.globals[name] if name in owner.globals else owner.read(name)
    if kind is Placeholder:
        raise Outside(owner)
    if name == "__class__":
        return type_of(owner)
    if name[:1] != "_" and name != "obj" and kind in _made:
        return getattr(owner, name)
    is_class = issubclass(kind, type)
    if is_made(kind) or (is_class and is_made(owner)) or kind is super:
        return _of_users_object(owner, kind, name)
    if kind is Function and (name in owner.attributes or name != "__name__"):
        return Module.read(_as_module(owner), name)
    holder = owner if is_class else kind
    if name == "format" and issubclass(holder, str):
        return _Formatter().format if is_class else partial(_Formatter().format, owner)
    listed = pure.attributes_of(types.GeneratorType if kind is Generator else holder) or ()
    if name in listed or name == "__name__" or (kind is property and name == "setter"):
        return getattr(owner, name)
    if type(name) is str and not hasattr(owner, name):
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    raise Outside(library_object(f"{holder.__name__}.{name}"))


_OF_ARRAYS = pure.attributes_of(np.ndarray) or frozenset()


def _as_module(function: Function) -> Module:
    holder = Module(function.__name__)
    holder.globals = function.attributes
    return holder


def write_attribute(owner: Any, name: str, value: Any) -> None:
    """Do what ``setattr`` does. A store to a library's object is left out."""
    kind = type(owner)
    if kind is Placeholder or (issubclass(kind, Module) and owner.file is None):
        return
    if kind is Module or kind is Function:
        (owner.globals if kind is Module else owner.attributes)[name] = value
        return
    is_users = is_made(kind) or (issubclass(kind, type) and is_made(owner))
    is_shared = owner is SimpleNamespace or owner is LibraryBase
    _refuse_special(name)
    if is_shared or not (is_users or name in _WRITABLE.get(kind, ())):
        raise Outside(library_object(f"{kind.__name__}.{name}"))
    setattr(owner, name, value)


def delete_attribute(owner: Any, name: str) -> None:
    if is_made(type(owner)):
        _refuse_special(name)
        delattr(owner, name)


def restore_attributes(instance: Any, attributes: dict[str, Any]) -> None:
    _Attributes(instance).update({k: v for k, v in attributes.items() if not is_special(k)})


def _base(given: Any) -> Any:
    if is_stand_in(given) and given.real in (enum.Enum, enum.IntEnum, abc.ABC):
        return object if given.real is abc.ABC else given.real
    is_class = issubclass(type(given), type)
    if is_class and (is_made(given) or given in _BASES or issubclass(given, Exception)):
        return given
    return LibraryBase


def _hiding_special_names(method: Any) -> Any:
    def __getattr__(self: Any, name: str) -> Any:
        if is_special(name):
            raise AttributeError(name)
        return method(self, name)

    __getattr__.__wrapped__ = method  # type: ignore[attr-defined]
    return __getattr__


def fill_class(cls: type, body: dict[str, Any]) -> None:
    """Give a class the attributes of its body."""
    for name, value in body.items():
        if name in SPECIAL or not is_special(name):
            setattr(cls, name, _hiding_special_names(value) if name == "__getattr__" else value)
    if "__eq__" in body and "__hash__" not in body:
        cls.__hash__ = None  # type: ignore[assignment, method-assign]


def is_enum(bases: list[Any]) -> bool:
    return any(_base(each) in (enum.Enum, enum.IntEnum) for each in bases)


def new_class(name: str, bases: list[Any], members: dict[str, Any] | None = None) -> type:
    """Return a class with no attributes yet, or an enumeration of some ``members``."""
    real = list(dict.fromkeys(map(_base, bases)))
    if is_enum(bases):
        if not members or any(map(is_special, members)):  # With none, a call would make a class.
            raise Outside(library_object(f"class {name}"))
        make: Any = enum.IntEnum if enum.IntEnum in real else enum.Enum
        return adopt(make(name, members))
    ordered = sorted(real, key=lambda each: (each is object, each is LibraryBase))
    return adopt(type(name, tuple(ordered), {"__module__": "__main__"}))
