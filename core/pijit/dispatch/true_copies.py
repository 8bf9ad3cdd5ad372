"""Copies a frame and the globals that it names, so that a later capture sees today's values."""

import copy
import dis
import types
from itertools import pairwise
from typing import Any

import numpy as np

from pijit.capture.bytecode.instructions import Marker
from pijit.capture.model import data
from pijit.capture.model.exits import ResumedIterator
from pijit.utils.codes import nested_codes
from pijit.utils.origins import is_users_file

MAX_ITEMS = 10_000
_ALWAYS_COPIED = ("__name__", "__file__", "__package__", "__builtins__")
_DRAW_FROM_A_GLOBAL = ("random", "numpy.random", "numpy.random.mtrand")


class NoTrueCopy(Exception):
    """A value is too large, or may change in a way that a copy would not escape."""


def _is_fixed(value: Any) -> bool:
    """Return whether capture will find in a value later what it would find now."""
    kind = type(value)
    if kind is types.ModuleType:
        name, file = vars(value).get("__name__"), vars(value).get("__file__")
        return name not in ("__main__", *_DRAW_FROM_A_GLOBAL) and not (file and is_users_file(file))
    if kind is types.FunctionType:
        return not is_users_file(value.__code__.co_filename)
    if issubclass(kind, type):
        return data.is_immutable_class(value)
    if kind is types.BuiltinFunctionType:  # A bound method has its object's state.
        return value.__self__ is None or type(value.__self__) is types.ModuleType
    if kind is ResumedIterator:
        return value.recipe[0] is range
    is_scalar = issubclass(kind, np.number | np.bool_)
    return is_scalar or issubclass(kind, (Marker, *data.KNOWN_BY_IDENTITY)) or data.is_data(value)


def _draws_from_numpys_global(code: types.CodeType) -> bool:
    if "random" not in code.co_names:
        return False
    names = (each.argval for each in dis.get_instructions(code) if each.opcode in dis.hasname)
    return any(first == "random" and second != "default_rng" for first, second in pairwise(names))


class TrueCopies:
    """Copies values that may refer to one another, with arrays of up to ``room`` bytes in all."""

    def __init__(self, room: int) -> None:
        self.room, self._items = room, MAX_ITEMS
        self._copies: dict[int, Any] = {}
        self._scopes: dict[int, dict[str, Any]] = {}
        self._arrays: list[Any] = []

    def of(self, value: Any) -> Any:
        """Return a copy, or raise ``NoTrueCopy``. It runs none of the program's code."""
        self._items -= 1
        if self._items < 0:
            raise NoTrueCopy
        if id(value) not in self._copies:
            self._copies[id(value)] = value if _is_fixed(value) else self._copy(value)
        return self._copies[id(value)]

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray and value.dtype.kind in "biufc":
            return self._array(value)
        if kind is types.FunctionType:
            return self.function(value)
        if kind is types.CellType:
            try:
                contents = value.cell_contents
            except ValueError:  # It is empty.
                return types.CellType()
            return types.CellType(self.of(contents))
        if kind is list or kind is tuple:
            return kind(map(self.of, value))
        if kind is dict and all(map(data.is_data, value)):
            return {key: self.of(item) for key, item in value.items()}
        is_generator = kind is np.random.Generator or kind is np.random.RandomState
        if is_generator and type(value._bit_generator).__module__.startswith("numpy."):
            return copy.deepcopy(value)
        raise NoTrueCopy

    def _array(self, array: Any) -> Any:
        self.room -= array.nbytes
        if self.room < 0 or any(np.may_share_memory(array, each) for each in self._arrays):
            raise NoTrueCopy
        self._arrays.append(array)
        return array.copy("K")

    def function(self, function: types.FunctionType) -> types.FunctionType:
        """Return a function like this one, whose globals are copies of those that it names."""
        code, real = function.__code__, function.__globals__
        if any(map(_draws_from_numpys_global, nested_codes(code))):
            raise NoTrueCopy
        scope = self._scopes.setdefault(id(real), {x: real[x] for x in _ALWAYS_COPIED if x in real})
        defaults, closure = self.of(function.__defaults__), self.of(function.__closure__)
        made = self._copies[id(function)] = types.FunctionType(code, scope, None, defaults, closure)
        made.__kwdefaults__ = self.of(function.__kwdefaults__)
        for name in {name for each in nested_codes(code) for name in each.co_names}:
            if name in real and name not in scope:
                scope[name] = self.of(real[name])
        return made
