"""Turns objects into a heap of plain data, without running any code of the user's.

``interpreter.restoring`` does the reverse. ``docs/internals/time-travel.md`` lists the nodes.
"""

import collections
import dataclasses
import enum
import functools
import gc
import itertools
import math
import operator
import random
import types
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pijit.checkpoints import pure
from pijit.checkpoints.arrays import Array, address, bytes_of, root_of
from pijit.checkpoints.names import BIT_GENERATORS
from pijit.trace.checkpoints import NO_ROOM, Heap, Ref
from pijit.utils.classes import class_attribute, module_of, mro, namespace

Node = list[Any]
SHORT = 16
"""The items of a longer container are kept last, and left out if there is no room for them."""
_BYTES_OF_A_NODE, _MOST_NODES = 24, 200_000
_LONGEST_INLINE_TEXT = 256
_PACKED = {float: "f8", int: "i8", complex: "c16", bool: "?"}
_NUMPY_NUMBERS = {np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + "efdFD"}
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_MAPPINGS = (dict, collections.defaultdict, collections.OrderedDict, collections.Counter)
_DATACLASS_OPTIONS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")


class TooLarge(Exception):
    """The values that a replay would need take at least ``size`` bytes."""

    def __init__(self, size: int) -> None:
        self.size = size


class Dropped:
    """Stands for a value that is not kept, and says why."""

    def __init__(self, why: str) -> None:
        self.why = why


class Encoder(ABC):
    """Builds one heap. ``keep`` stores some bytes and returns what names them.

    A subclass knows the user's functions, classes and modules: the real ones, or a replay's.
    """

    def __init__(self, keep: Callable[[Array], Any], allowance: int) -> None:
        self._keep, self._allowance = keep, allowance
        self.size, self.has_dropped = 0, False
        self._nodes: Heap = []
        self._numbers: dict[int, tuple[int, object]] = {}
        """The object is held, so that no other gets its id."""
        self._needed: collections.deque[tuple[int, Any]] = collections.deque()
        self._optional: collections.deque[tuple[int, Any]] = collections.deque()
        self._queue = self._needed
        self._blocks: dict[int, tuple[Array, Ref]] = {}
        self._memory: list[tuple[Node, Array]] = []

    @abstractmethod
    def is_users_class(self, cls: type) -> bool: ...

    @abstractmethod
    def is_users_function(self, value: Any) -> bool: ...

    @abstractmethod
    def own_node(self, value: Any) -> Node | None:
        """Return the node of a function, a module or a generator, or None for anything else."""

    def add(self, value: Any) -> Ref:
        """Return what refers to a value. Its node is made in ``finish``."""
        kind = type(value)
        if value is None or kind is bool or (kind is int and abs(value) < 1 << 63):
            return value
        if kind is float and math.isfinite(value):
            return value
        if kind is str and len(value) <= _LONGEST_INLINE_TEXT and value.isprintable():
            return value
        if (known := self._numbers.get(id(value))) is None:
            known = self._numbers[id(value)] = len(self._nodes), value
            self._nodes.append([])
            self._queue.append(known)
        return [known[0]]

    def add_all(self, values: Iterable[Any]) -> list[Ref]:
        return list(map(self.add, values))

    def add_named(self, values: Mapping[Any, Any]) -> dict[str, Ref]:
        pairs = ((name, value) for name, value in list(values.items()) if type(name) is str)
        return {name: self.add(value) for name, value in pairs if name.isidentifier()}

    def finish(self) -> Heap:
        """Make all the nodes, and only then keep the bytes. It may raise ``TooLarge``."""
        while self._needed or self._optional:
            if not self._needed and self._queue is self._needed:
                self._allowance = min(self._allowance, self.size + self._allowance // 2)
            queue = self._queue = self._needed or self._optional
            number, value = queue.popleft()
            try:
                self._charge(_BYTES_OF_A_NODE)
                self._nodes[number] = self._node(value)
            except TooLarge:
                if queue is self._needed:
                    raise
                self._nodes[number] = self.dropped(NO_ROOM)
        for node, data in self._memory:
            node[-1] = self._keep(data)
        return self._nodes

    def _charge(self, size: int) -> None:
        if self.size + size > self._allowance:
            raise TooLarge(self.size + size)
        self.size += size

    def _with_bytes(self, data: Array | bytes, *fields: Any) -> Node:
        data = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data
        self._charge(len(data))
        self._memory.append((node := [*fields, None], data))
        return node

    def dropped(self, why: str) -> Node:
        self.has_dropped = True
        return ["dropped", why]

    def made(self, name: str, *args: Any, state: Any = None, **keywords: Any) -> Node:
        """Return the node of what a call of a listed function makes."""
        return ["made", name, self.add_all(args), self.add_named(keywords), self.add(state)]

    def _node(self, value: Any) -> Node:
        kind = type(value)
        if kind is Dropped:
            return ["dropped", value.why]
        if kind is np.ndarray or kind is np.matrix or kind is np.memmap:
            return self._array(value)
        if kind in _SEQUENCES or kind in _MAPPINGS:
            return self._container(value, kind)
        if node := self.own_node(value) or self._atom(value, kind):
            return node
        if name := pure.name_of(value):
            return ["named", name]
        if issubclass(kind, type) and self.is_users_class(value):
            return self._class(value)
        if self.is_users_class(kind):
            return self._instance(value, kind)
        if node := self._callable(value, kind) or self._stateful(value, kind):
            return node
        if pure.attributes_of(kind) is not None and kind is not np.errstate:
            return self.dropped(f"the checkpoint could not hold a {kind.__name__}")
        return outside(value)

    def _atom(self, value: Any, kind: type) -> Node | None:
        if kind is float or kind is int:
            return [kind.__name__, value.hex() if kind is float else hex(value)]
        if kind is str:
            return self._with_bytes(value.encode(errors="surrogatepass"), "str")
        if kind is bytes or kind is bytearray:
            return self._with_bytes(bytes(value), kind.__name__)
        if kind is complex:
            return self.made("builtins.complex", value.real, value.imag)
        if kind is range or kind is slice:
            return self.made(f"builtins.{kind.__name__}", value.start, value.stop, value.step)
        if issubclass(kind, np.dtype) and not (value.hasobject and value.kind != "O"):
            return ["dtype", self._dtype(value)]
        if (
            issubclass(kind, np.generic)
            and module_of(kind) == "numpy"
            and not value.dtype.hasobject
        ):
            return self._with_bytes(value.tobytes(), "scalar", self._dtype(value.dtype))
        return None

    def _dtype(self, dtype: np.dtype[Any]) -> Ref:
        return dtype.str if dtype.names is None else self.add(dtype.descr)

    def _array(self, array: Array) -> Node:
        if array.dtype.kind == "O":
            return ["objects", list(array.shape), self._items(list(array.flat))]
        if array.dtype.hasobject or not array.itemsize:
            return outside(array)
        is_writeable, root = array.flags.writeable, root_of(array)
        is_matrix = type(array) is np.matrix
        if id(root) not in self._blocks:
            if (data := bytes_of(root)) is None or not array.size:
                self._charge(array.nbytes)
                array = root = array.copy("K")
                self.size, data = self.size - array.nbytes, bytes_of(root)
            assert data is not None
            self._nodes.append(self._with_bytes(data, "memory"))
            self._blocks[id(root)] = root, [len(self._nodes) - 1]
        offset = address(array) - address(root) if array.size else 0
        layout = [self._dtype(array.dtype), offset, list(array.shape), list(array.strides)]
        return ["array", self._blocks[id(root)][1], *layout, is_writeable, is_matrix]

    def _items(self, items: list[Any]) -> list[Ref]:
        if len(self._nodes) + len(items) > _MOST_NODES:
            raise TooLarge(max(self._allowance, self.size + _BYTES_OF_A_NODE * len(items)))
        self._charge(len(items) * _BYTES_OF_A_NODE // 2)
        outer, self._queue = self._queue, self._optional if len(items) > SHORT else self._queue
        refs, self._queue = self.add_all(reversed(items)), outer  # The latest matter most.
        return refs[::-1]

    def _sequence(self, items: list[Any]) -> Node:
        """Return the node of a list. Many numbers of one type are packed as an array."""
        kinds = set(map(type, items)) if len(items) > SHORT else set()
        if len(kinds) == 1 and ((kind := kinds.pop()) in _PACKED or kind in _NUMPY_NUMBERS):
            try:
                packed = np.array(items, _PACKED.get(kind, kind))
            except OverflowError:
                return ["items", self._items(items)]
            is_python = kind in _PACKED
            return self._with_bytes(packed.view(np.uint8), "numbers", packed.dtype.str, is_python)
        return ["items", self._items(items)]

    def _container(self, value: Any, kind: Any) -> Node:
        try:
            if kind not in _MAPPINGS:
                most = value.maxlen if kind is collections.deque else None
                return [kind.__name__, most, self._sequence(list(kind.__iter__(value)))]
            factory = self.add(value.default_factory) if kind is collections.defaultdict else None
            items = dict.items(value)
            if kind is collections.OrderedDict and set(map(type, dict.keys(value))) <= {int, str}:
                items = kind.items(value)  # Its own order needs each key's hash.
            keys, values = [key for key, _ in items], [item for _, item in items]
            return [kind.__name__, factory, self._sequence(keys), self._sequence(values)]
        except TooLarge:
            if kind.__len__(value) <= SHORT:
                raise
            return self.dropped(NO_ROOM)

    def _class(self, cls: Any) -> Node:
        space, extra = dict(namespace(cls)), list[Any]()
        if issubclass(cls, enum.Enum):
            members = {name: each._value_ for name, each in cls.__members__.items()}
            extra = ["enum", self.add_named(members)]
            space = {name: value for name, value in space.items() if name not in members}
        elif issubclass(cls, tuple) and "_fields" in space:
            extra = ["namedtuple", self.add_all([space["_fields"], space["_field_defaults"]])]
        elif "__dataclass_fields__" in space:
            options = {x: getattr(space["__dataclass_params__"], x) for x in _DATACLASS_OPTIONS}
            fields = {each.name: _field_options(each) for each in dataclasses.fields(cls)}
            extra = ["dataclass", self.add_all([options, fields])]
        kept = {name: value for name, value in space.items() if self._is_written(name, value)}
        bases = self.add_all(vars(type)["__bases__"].__get__(cls))
        return ["class", cls.__name__, bases, self.add_named(kept), *extra]

    def _is_written(self, name: str, value: Any) -> bool:
        """Return whether a class's attribute comes from its body, and not from Python."""
        kind = type(value)
        if self.is_users_function(value.__func__ if kind in (staticmethod, classmethod) else value):
            return True
        is_made = kind is types.MemberDescriptorType or (
            kind is types.FunctionType and name[0] == "_"
        )
        is_made |= kind.__name__ == "_tuplegetter" or name.startswith("_abc_")
        return not is_made and not (name[:1] == name[-1:] == "_") and name not in _OF_TUPLES

    def _instance(self, value: Any, kind: type) -> Node:
        if issubclass(kind, enum.Enum):
            return ["member", self.add(kind), value._name_]
        base = next((each for each in mro(kind) if each in (*_SEQUENCES, *_MAPPINGS)), None)
        if issubclass(kind, np.ndarray | np.generic | int | float | str):
            return outside(value)
        contents = self._container(value, base) if base else None
        if issubclass(kind, BaseException):
            contents = self._container(value.args, tuple)
        return ["instance", self.add(kind), self.add_named(attributes_of(value)), contents]

    def _callable(self, value: Any, kind: type) -> Node | None:
        if kind is types.CellType:
            return [
                "cell",
                self.add_all([] if value == types.CellType() else [value.cell_contents]),
            ]
        if kind is types.MethodType and self.is_users_function(value.__func__):
            return ["method", self.add(value.__func__), self.add(value.__self__)]
        if owner := plain_owner(value):
            return ["attribute", self.add(owner[0]), value.__name__]
        if kind is functools.partial:
            return self.made("functools.partial", value.func, *value.args, **value.keywords)
        if kind is property:
            return self.made("builtins.property", value.fget, value.fset, value.fdel)
        if kind is staticmethod or kind is classmethod:
            return self.made(f"builtins.{kind.__name__}", value.__func__)
        if kind is np.vectorize:
            options = {name: getattr(value, name) for name in ("otypes", "excluded", "signature")}
            return self.made("numpy.vectorize", value.pyfunc, **options)
        if kind is operator.itemgetter:
            return self.made("operator.itemgetter", *value.__reduce__()[1])
        return self.made("numpy.poly1d", value.coeffs) if kind is np.poly1d else None

    def _stateful(self, value: Any, kind: type) -> Node | None:
        if kind is np.random.Generator:
            return self.made("numpy.random.Generator", value.bit_generator)
        if (state := generator_state(value)) is not None:
            return self.made(pure.name_of(kind) or "", 0, state=state)
        if is_namespace(kind):
            return ["namespace", self.add_named(vars(value))]
        if issubclass(kind, BaseException) and (name := pure.name_of(kind)):
            return self.made(name, *value.args)
        if issubclass(kind, tuple) and pure.attributes_of(kind) is not None:
            return ["record", kind.__name__, list(value._fields), self.add_all(value)]
        if kind in (np.finfo, np.iinfo):
            return self.made(f"numpy.{kind.__name__}", value.dtype)
        if kind is np.ndindex or kind is itertools.product:
            return self._product(getattr(value, "_iter", value))
        is_builtin = module_of(kind) == "builtins" and kind is not types.GeneratorType
        if is_builtin and kind in pure.ITERATORS:
            make, args, *rest = value.__reduce__()
            return self.made(f"builtins.{make.__name__}", *args, state=rest[0] if rest else None)
        return None

    def _product(self, value: Any) -> Node | None:
        """Return the node of an ``itertools.product``. Its latest items tell how far it is."""
        parts = [each for each in gc.get_referents(value) if type(each) is tuple]
        if type(value) is not itertools.product or len(parts) != 2:
            return None
        taken = 0
        for pool, item in zip(*parts, strict=True):
            if len(places := [place for place, each in enumerate(pool) if each is item]) != 1:
                return None
            taken = taken * len(pool) + places[0]
        return ["product", self.add(parts[0]), taken + 1]


_OF_TUPLES = ("_fields", "_field_defaults", "_make", "_replace", "_asdict")


def is_namespace(cls: type) -> bool:
    return cls is types.SimpleNamespace or (module_of(cls), cls.__name__) == (
        "argparse",
        "Namespace",
    )


def _field_options(field: dataclasses.Field[Any]) -> dict[str, Any]:
    names = ("default", "default_factory", "init", "repr", "compare", "kw_only")
    return {x: getattr(field, x) for x in names if getattr(field, x) is not dataclasses.MISSING}


def generator_state(value: Any) -> Any:
    """Return the state of a generator of random numbers, or None for any other object."""
    kind = type(value)
    if kind is np.random.Generator:
        return generator_state(value.bit_generator)
    if kind is np.random.RandomState:
        return value.get_state(legacy=False)
    if kind is random.Random:
        return value.getstate()
    is_bits = kind.__name__ in BIT_GENERATORS and module_of(kind).startswith("numpy.")
    return value.state if is_bits else None


def raising_errors() -> list[str]:
    """Return the floating-point errors for which NumPy raises an exception here."""
    return [error for error, mode in np.geterr().items() if mode == "raise"]


def plain_owner(value: Any) -> tuple[Any] | None:
    """Return the object of a listed method that is bound to it, as ``items.append`` is."""
    is_compiled = type(value).__name__ in ("builtin_function_or_method", "method")
    owner = getattr(value, "__self__", None) if is_compiled else None
    listed = pure.attributes_of(type(owner)) or ()
    return (owner,) if is_compiled and getattr(value, "__name__", "") in listed else None


def attributes_of(value: Any) -> dict[str, Any]:
    """Return what an object has in its dict and in its slots."""
    found: dict[str, Any] = {}
    for name, slot in (x for cls in mro(type(value))[:-1] for x in namespace(cls).items()):
        if type(slot) is types.MemberDescriptorType and not name.startswith("__"):
            try:
                found[name] = slot.__get__(value)
            except AttributeError:
                continue
    holder = class_attribute(type(value), "__dict__")
    is_plain = type(holder) in (types.GetSetDescriptorType, types.MemberDescriptorType)
    return found | (holder.__get__(value) if is_plain else {})


def outside(value: Any) -> Node:
    """Return the node of an object that a replay cannot hold: its kind, and its truth if known."""
    kind = type(value)
    if kind is types.ModuleType:
        return ["outside", f"module {vars(value).get('__name__')}", True]
    if issubclass(kind, type):
        return ["outside", f"class {vars(type)['__name__'].__get__(value)}", True]
    if kind is types.FunctionType or kind is types.BuiltinFunctionType:
        return ["outside", f"function {value.__name__}", True]
    is_true = not (class_attribute(kind, "__bool__") or class_attribute(kind, "__len__"))
    return ["outside", f"{module_of(kind).partition('.')[0]}.{kind.__name__}", is_true]
