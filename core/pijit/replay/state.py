"""Saves the state that a function can reach by name, and puts it back after a call.

That is its globals and closure, and what they lead to: containers, arrays, random generators, and
the program's own functions, objects, classes and modules. A library's objects are left alone, since
their attributes may mirror a file, a lock or a socket.
"""

import contextlib
import functools
import operator
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pijit.capture.model.describe import class_name, describe_real
from pijit.capture.registry import JitWrapper
from pijit.ir.types import Array
from pijit.utils.origins import is_installed, is_library, package_of
from pijit.utils.redaction import show_name

MAX_OBJECTS = 200_000
MAX_BYTES = 1 << 30
UNSET = object()
_ATOMS = frozenset(map(id, (type(None), bool, int, float, complex, str, bytes)))


class Variable(NamedTuple):
    """One piece of state. ``read`` gives a shallow copy, which ``write`` takes."""

    label: str
    read: Callable[[], Any]
    write: Callable[[Any], object]
    saved: Any
    is_same: Callable[[Any, Any], bool]


def is_flat(container: Any) -> bool:
    """Return whether a container holds nothing but Python's own scalars."""
    items = [*container, *container.values()] if isinstance(container, dict) else container
    return _ATOMS.issuperset(map(id, map(type, items)))


def _same_items(left: list[Any], right: list[Any]) -> bool:
    return len(left) == len(right) and all(map(operator.is_, left, right))


def _same_entries(left: dict[Any, Any], right: dict[Any, Any]) -> bool:
    return _same_items([*left, *left.values()], [*right, *right.values()])


def _never(left: Any, right: Any) -> bool:
    return False


def _same_bytes(left: Array, right: Array) -> bool:
    return left.tobytes() == right.tobytes()


def _names_in(code: types.CodeType) -> set[str]:
    """Return the names that code uses. Strings count too, for ``getattr`` and ``globals()``."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= _names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            names.add(constant)
    return names


def _refill(container: Any, items: Any) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, item in items.items():  # A Counter's update would add.
            container[key] = item
    elif isinstance(container, set):
        container.update(items)
    else:
        container.extend(items)


class SavedState:
    """The state that a callee and its arguments can reach, saved so that it can be restored."""

    def __init__(self, callee: Any, arguments: Iterable[Any]) -> None:
        self.variables: list[Variable] = []
        self.is_whole = True
        """False if some state was too large to save."""
        self._arrays: dict[int, tuple[Array, Array]] = {}
        self._room = MAX_BYTES
        self._names: set[str] = set()
        self._namespaces: dict[int, tuple[str, dict[str, Any], set[str]]] = {}
        self._package = str(getattr(callee, "__module__", "")).partition(".")[0]
        self._pending = deque([("the function", callee), *(("an argument", x) for x in arguments)])
        self._save("the state of random", random.getstate, random.setstate, _never)
        numpy_state = functools.partial(np.random.get_state, legacy=False)
        self._save("the state of np.random", numpy_state, np.random.set_state, _never)
        self._walk()

    def restore(self) -> None:
        for each in self.variables:
            if not each.is_same(each.read(), each.saved):
                each.write(each.saved)
        for array, contents in self._arrays.values():
            can_be_set = array.flags.writeable and array.shape == contents.shape
            if can_be_set and not _same_bytes(array, contents):
                np.copyto(array, contents)

    def frozen(self, array: Array) -> Array:
        """Return the array's present contents, in a copy that ``restore`` will not change."""
        if (known := self._arrays.get(id(array))) and _same_bytes(array, known[1]):
            return known[1]
        return array.copy()

    def holds(self, array: Array) -> bool:
        return id(array) in self._arrays

    def is_own(self, cls: type) -> bool:
        """Return whether a class is the program's, and not a library's."""
        module = sys.modules.get(cls.__module__)
        if cls is types.SimpleNamespace or module is None:
            return True
        return self._is_own_namespace(vars(module))

    def _is_own_namespace(self, space: dict[str, Any]) -> bool:
        if is_library(space):
            return False
        return package_of(space) == self._package or not is_installed(space)

    def _save(
        self,
        label: str,
        read: Callable[[], Any],
        write: Callable[[Any], object],
        is_same: Callable[[Any, Any], bool],
    ) -> None:
        self.variables.append(Variable(label, read, write, read(), is_same))

    def _save_binding(
        self,
        label: str,
        get: Callable[[], Any],
        put: Callable[[Any], object],
        delete: Callable[[], object],
    ) -> None:
        """Save a name's value, which may be unset, and go on to what it holds."""

        def read() -> Any:
            try:
                return get()
            except (AttributeError, KeyError, ValueError):  # A slot, a global or a cell is unset.
                return UNSET

        self._save(label, read, lambda x: delete() if x is UNSET else put(x), operator.is_)
        self._pending.append((label, read()))

    def _walk(self) -> None:
        seen: dict[int, Any] = {}
        while self._pending:
            label, value = self._pending.popleft()
            if id(type(value)) not in _ATOMS and id(value) not in seen:
                if len(seen) >= MAX_OBJECTS:
                    self.is_whole = False
                    return
                seen[id(value)] = value
                self._visit(label, value)
            if not self._pending:
                self._save_globals()

    def _save_globals(self) -> None:
        """Save each reached module's globals that any reached code names."""
        for prefix, space, done in self._namespaces.values():
            for name in sorted(self._names - done):
                if not name.startswith("__"):
                    self._save_binding(
                        prefix + name,
                        functools.partial(space.__getitem__, name),
                        functools.partial(space.__setitem__, name),
                        functools.partial(space.__delitem__, name),
                    )
            done |= self._names

    def _visit(self, label: str, value: Any) -> None:
        """Save one object's state, and queue the objects that it leads to."""
        kind = type(value)
        if issubclass(kind, np.ndarray):
            self._visit_array(value)
        elif issubclass(kind, np.random.Generator):
            self._pending.append((label, value.bit_generator))
        elif issubclass(kind, np.random.BitGenerator):
            write = functools.partial(setattr, value, "state")
            self._save(f"the state of {label}", lambda: value.state, write, _never)
        elif issubclass(kind, np.random.RandomState):
            read = functools.partial(value.get_state, legacy=False)
            self._save(f"the state of {label}", read, value.set_state, _never)
        elif issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
            self._save(f"the state of {label}", value.getstate, value.setstate, operator.eq)
        elif issubclass(kind, dict):
            self._visit_dict(label, value)
        elif issubclass(kind, list | tuple | deque | set | bytearray):
            if not issubclass(kind, tuple):
                write = functools.partial(_refill, value)
                self._save(label, lambda: list(value), write, _same_items)
            if not is_flat(value):
                self._pending += ((f"{label}[{index}]", item) for index, item in enumerate(value))
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind is types.MethodType:
            self._pending += [("self", value.__self__), (label, value.__func__)]
        elif kind is types.BuiltinMethodType:
            self._pending.append((label, value.__self__))
        elif issubclass(kind, JitWrapper | staticmethod | classmethod):
            self._pending.append((label, value.__wrapped__))
        elif kind is property:
            self._pending += [(label, value.fget), (label, value.fset)]
        elif kind is functools.partial:
            self._pending += ((label, x) for x in (value.func, value.args, value.keywords))
        elif issubclass(kind, types.ModuleType):
            if self._is_own_namespace(space := vars(value)):
                self._namespaces.setdefault(id(space), (f"{value.__name__}.", space, set()))
        elif issubclass(kind, type) and self.is_own(value):
            self._visit_class(value)
        if not issubclass(kind, type | types.ModuleType) and self.is_own(kind):
            self._visit_instance(label, value)

    def _visit_array(self, array: Array) -> None:
        if not array.flags.writeable:
            return
        if array.nbytes > self._room:
            self.is_whole = False
            return
        self._room -= array.nbytes
        self._arrays[id(array)] = array, array.copy()

    def _visit_dict(self, label: str, entries: dict[Any, Any]) -> None:
        write = functools.partial(_refill, entries)
        self._save(label, lambda: dict(entries.items()), write, _same_entries)
        if not is_flat(entries):
            self._pending += ((f"{label}[{describe_real(k)}]", x) for k, x in entries.items())

    def _visit_function(self, function: types.FunctionType) -> None:
        name, code, space = function.__name__, function.__code__, function.__globals__
        if not self._is_own_namespace(space):  # It may be a decorator's wrapper.
            self._pending.append((name, vars(function).get("__wrapped__")))
            return
        self._names |= _names_in(code)
        self._namespaces.setdefault(id(space), ("the global ", space, set()))
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._save_attribute(f"the variable {variable}", cell, "cell_contents")
        self._pending.append((f"the defaults of {name}", function.__defaults__))
        self._pending.append((f"the defaults of {name}", function.__kwdefaults__))
        self._save_attributes(name, vars(function))

    def _save_attribute(self, label: str, owner: Any, name: str) -> None:
        get, put, delete = (functools.partial(x, owner, name) for x in (getattr, setattr, delattr))
        self._save_binding(label, get, put, delete)

    def _save_attributes(self, label: str, attributes: dict[str, Any]) -> None:
        write = functools.partial(_refill, attributes)
        self._save(f"vars({label})", attributes.copy, write, _same_entries)
        self._pending += ((f"{label}.{show_name(str(k))}", x) for k, x in attributes.items())

    def _visit_class(self, cls: type) -> None:
        def read() -> dict[str, Any]:
            return {name: x for name, x in vars(cls).items() if not name.startswith("__")}

        def write(saved: dict[str, Any]) -> None:
            for name in read().keys() - saved.keys():
                type.__delattr__(cls, name)
            for name, item in saved.items():
                if vars(cls).get(name, UNSET) is not item:
                    type.__setattr__(cls, name, item)

        label = class_name(cls)
        self._save(f"vars({label})", read, write, _same_entries)
        self._pending += ((f"{label}.{show_name(k)}", x) for k, x in read().items())
        self._pending += ((label, x) for x in vars(cls).values() if type(x) is types.FunctionType)
        self._pending += ((label, base) for base in cls.__bases__)

    def _visit_instance(self, label: str, value: Any) -> None:
        self._pending.append((label, type(value)))
        with contextlib.suppress(AttributeError):  # It has only slots.
            self._save_attributes(label, object.__getattribute__(value, "__dict__"))
        for cls in type(value).__mro__:
            for name, slot in vars(cls).items():
                if "__slots__" in vars(cls) and type(slot) is types.MemberDescriptorType:
                    get, put, delete = (
                        functools.partial(x, value)
                        for x in (slot.__get__, slot.__set__, slot.__delete__)
                    )
                    self._save_binding(f"{label}.{name}", get, put, delete)
