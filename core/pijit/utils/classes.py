"""Reads a class's own fields, whatever its metaclass does with attributes."""

import types
from collections.abc import Callable
from typing import Any

mro: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
namespace: Callable[[type], types.MappingProxyType[str, Any]] = vars(type)["__dict__"].__get__
_module: Callable[[type], object] = vars(type)["__module__"].__get__


def module_of(cls: type) -> str:
    name = _module(cls)
    return name if type(name) is str else ""


def class_attribute(cls: type, name: str, default: Any = None) -> Any:
    """Look a name up in a class and its bases, without running a descriptor or a hook."""
    classes = mro(cls) or ()  # A class that is being made has none yet.
    return next((space[name] for space in map(namespace, classes) if name in space), default)
