"""Abstract values: what the tracer knows about each value in a frame.

A container that the frame made is *local*. One that came from outside has a ``source``.
"""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np
from msgspec import Struct, field

from pijit.capture.bytecode import cfg
from pijit.capture.bytecode.flow import FlowGraph
from pijit.capture.bytecode.instructions import NULL, Decoded, Instr
from pijit.capture.model.breaks import Site
from pijit.capture.model.forms import Form
from pijit.capture.model.plans import ControlPoint
from pijit.capture.model.sources import Reachability, Source
from pijit.emitter.building.tensor import Region, Tensor
from pijit.ir.symbolic import Dim, Sym

serials = itertools.count()
"""Orders the making of objects, so that a loop or a branch can tell which are its own."""


class Value:
    """An abstract value. One with a ``source`` came from outside, and can be fetched again."""

    source: Source | None = None
    cls: type = object

    def referents(self) -> Iterable[Value]:
        """Return the values that this one refers to, as far as tracing has seen."""
        return ()


class Const(Value):
    """Immutable data, or a class, module or C function that is known by identity."""

    def __init__(self, value: Any, source: Source | None = None) -> None:
        self.value, self.source, self.cls = value, source, type(value)


NONE, TRUE, FALSE, UNBOUND = Const(None), Const(True), Const(False), Const(NULL)
NOT_IMPLEMENTED = Const(NotImplemented)
MOVED = Value()
"""What a handler returns when it has put the frame at some other instruction."""


class LazyValue(Value):
    """A value from outside that nothing has looked at. It needs no guard until it is read."""

    source: Source

    def __init__(self, real: Any, source: Source) -> None:
        self.real, self.source, self.cls = real, source, type(real)
        self.realized: Value | None = None
        """What ``GuardedHeap.read`` has made of it."""
        source.readers.append(self)

    def referents(self) -> Iterable[Value]:
        return [self.realized] if self.realized else []


def peek(value: Value) -> Value:
    """Return what a lazy value has been read as, or else the value itself. No guard is added."""
    return (value.realized or value) if type(value) is LazyValue else value


def is_class(value: Value) -> TypeGuard[Const]:
    return isinstance(value, Const) and issubclass(value.cls, type)


class DynamicScalar(Value):
    """A scalar that may differ on each call. Generated code computes it before the graph runs."""

    source: Source

    def __init__(self, example: Any, source: Source, is_changing: bool = False) -> None:
        self.example, self.source, self.cls = example, source, type(example)
        self.is_changing = is_changing
        """Whether it is expected to differ, which makes it worth a symbol where it is a size."""


class ArrayValue(Value):
    """An array or a NumPy scalar in the graph."""

    def __init__(self, tensor: Tensor, source: Source | None = None) -> None:
        self.tensor, self.source = tensor, source
        self.cls = tensor.dtype.type if tensor.type.scalar else np.ndarray


class GraphNumber(Value):
    """A Python number that the graph computes, so that tracing cannot know its value."""

    def __init__(self, number: Sym | Tensor) -> None:
        self.number, self.cls = number, int if isinstance(number, Sym) else number.type.cls


class MixedNumber(Value):
    """A number of one of two types, as the graph decides. ``max(0, x[i])`` gives one.

    Where ``is_weak`` holds it is ``weak``, and ``strong`` holds that converted. Elsewhere it is
    ``strong``, the type that the other promotes to.
    """

    class Number:
        """Stands for its class."""

    cls = Number

    def __init__(self, weak: Tensor, strong: Tensor, is_weak: Tensor) -> None:
        self.weak, self.strong, self.is_weak = weak, strong, is_weak

    @property
    def is_exact(self) -> bool:
        """Whether the conversion keeps every value."""
        weak, strong = self.weak.dtype, self.strong.dtype
        if weak.kind == "b" or strong.kind in "iu":
            return True
        return weak.kind == strong.kind and weak <= strong


class MaybeNone(Value):
    """None, or ``value``, as the graph decides. Any use but a test for None expects the latter."""

    class Optional:
        """Stands for its class."""

    cls = Optional

    def __init__(self, value: Value, is_none: GraphNumber, expect: Callable[[], None]) -> None:
        self.value, self.is_none, self.expect = value, is_none, expect

    def referents(self) -> Iterable[Value]:
        return [self.value, self.is_none]


class PoisonValue(Value):
    """A variable whose values could not be merged after a branch or a loop.

    That is harmless until it is used. Then ``failure()`` is raised, and tracing restarts.
    """

    def __init__(self, failure: Callable[[], Exception], point: ControlPoint) -> None:
        self.failure, self.point = failure, point


def usable(value: Value) -> Value:
    """Return the value, or restart tracing if it is poison."""
    if type(value) is PoisonValue:
        raise value.failure()
    return value


def unless_deleted(value: Value) -> list[Value]:
    """Return the last operands of a store: the value, or none for ``UNBOUND``, which deletes."""
    return [] if value is UNBOUND else [value]


def of_tensor(tensor: Tensor) -> Value:
    return GraphNumber(tensor) if tensor.type.python else ArrayValue(tensor)


GRAPH_NUMBERS = (GraphNumber, MixedNumber)
IN_GRAPH = (ArrayValue, *GRAPH_NUMBERS)
NUMBERS = (Const, DynamicScalar, *IN_GRAPH)


def is_array_data(value: Value) -> bool:
    """Return whether a value is in the graph, or is an array that a graph cannot hold."""
    return isinstance(value, IN_GRAPH) or value.cls is np.ndarray


class _StartStopStep(Value):
    def __init__(self, parts: list[Value]) -> None:
        self.parts = parts

    def referents(self) -> Iterable[Value]:
        return self.parts


class SliceValue(_StartStopStep):
    cls: type = slice


class RangeValue(_StartStopStep):
    """A range whose start, stop or step is not a constant."""

    cls = range


class Packing(Struct, eq=False):
    """One packing of a container into a table, with its cost and what the graph gains by it."""

    key: Hashable
    """Names its plan."""
    region: Region
    """Where its columns are made."""
    items: Dim = 0
    """How many items it copies each time, or 0 if it costs no more than Python's own list."""
    bytes: Dim = 0
    reads: list[tuple[Dim, list[Region]]] = field(default_factory=list)
    """For each instruction that needs the table, how many items it takes, and the loops around."""
    is_eager: bool = False
    """Whether it was made before any instruction needed it."""


@dataclass(eq=False)
class Table(Value):
    """The like items of a list, a tuple or a dict, packed into arrays of the graph."""

    form: Form
    columns: list[Tensor]
    packings: tuple[Packing, ...]
    """More than one if the graph's path decides which list this is."""
    written: Tensor | None = None
    """Marks the numbers that the graph has stored, where the others must stay the same objects."""
    present: Tensor | None = None
    """For a dict, marks the keys that it has, counting from ``first_key``."""
    first_key: int = 0
    is_part: bool = False
    """Whether it is one row of another table."""
    initial: Sequence[Value] = ()
    """For a grid whose rows have no abstract values, what each row was filled with."""
    last_write: int = -1
    """A serial that was taken at the latest store."""

    @property
    def length(self) -> Dim:
        return self.columns[0].shape[0]

    def referents(self) -> Iterable[Value]:
        return [ArrayValue(x) for x in (self.written, *self.columns) if x is not None]


@dataclass(eq=False)
class Pick(Value):
    """A row or an array that the graph picks out of ``root``, at the positions of ``path``.

    Generated code finds the very object by subscripting ``holder`` with ``indices``.
    """

    root: Object
    holder: Value
    path: tuple[Dim, ...]
    lengths: tuple[Dim, ...]
    versions: tuple[int, ...]
    """Of the containers that the path led through."""
    keys: list[Hashable]
    """Name the plans of the root's table."""
    region: Region
    """Where the root's table was made."""
    first_key: int = 0
    column: Tensor | None = None
    """For an array, the column of the root's table that holds its copy."""
    fields: tuple[int, ...] = ()
    """For an array in a tuple, its place there."""

    @property
    def indices(self) -> tuple[Dim, ...]:
        return self.path[0] + self.first_key, *self.path[1:], *self.fields

    def at(self, path: tuple[Dim, ...]) -> Pick:
        return replace(self, path=path)

    def referents(self) -> Iterable[Value]:
        return [self.holder, *(GraphNumber(x) for x in self.path if isinstance(x, Sym))]


class Variable(Value):
    """State that snapshots cover as they do a cell, from when a branch or a loop first changes it.

    As a value, it stands for whatever it holds now. ``target`` is the object that it is part of.
    """

    def __init__(self, name: str, contents: Value, target: Object | None = None) -> None:
        self.name, self.contents, self.target = name, contents, target

    def set(self, value: Value) -> None:
        self.contents = value

    def commit(self, roots: Sequence[Value]) -> None:
        """Get ready for a snapshot. ``roots`` are the values in use that no frame holds."""

    def referents(self) -> Iterable[Value]:
        return [self.contents]


class Log(Value):
    """What a branch or a loop of the graph adds to a container. As a value, its entries."""

    def unreadable(self, what: str) -> Exception:
        """Return what to raise for an operation that needs the container's real items."""
        raise NotImplementedError

    def packed(self) -> Value:
        """Return a copy of its list that has a table, or else its container as it is."""
        raise NotImplementedError


class Object(Value):
    """An object with an identity. Each change gives it a new version."""

    logs: Sequence[Log] = ()
    """What the graph adds to a container, in order. Its ``items`` are only what came before."""
    table: Table | Pick | None = None
    """What holds a container's numbers in place of ``items``, which is then out of date."""

    def __init__(self, cls: type, real: Any = None, source: Source | None = None) -> None:
        self.cls, self.real, self.source = cls, real, source
        self.reachability = source.reachability if source else Reachability.LOCAL
        self.version = 0
        self.serial = next(serials)
        self.is_key = False
        """An object that hashes by identity stands for itself among a dict's keys."""
        if source:
            source.readers.append(self)
        self.attributes: DictValue | None = None
        self.slots: dict[Any, Value] = {}
        """By member descriptor, or by name for a class written in C. ``UNBOUND`` if empty."""
        self.constructor: tuple[list[Value], dict[str, Value]] | None = None
        """The arguments, for an unchanging object that is rebuilt by calling its class."""

    def referents(self) -> Iterable[Value]:
        args, kwargs = self.constructor or ([], {})
        own = [part for part in (self.attributes, self.table, *self.logs) if part]
        return [*own, *self.slots.values(), *args, *kwargs.values(), *self.contained()]

    def contained(self) -> Iterable[Value]:
        """Return a container's items."""
        return ()

    def require_known(self, what: str = "this operation") -> None:
        """Stop tracing if only the graph knows what the container holds."""
        if self.logs:
            raise self.logs[-1].unreadable(what)

    @property
    def must_be_distinct(self) -> bool:
        """Whether it would matter if another name for an object turned out to mean this one."""
        return self.is_key or self.version > 0

    @property
    def shape_version(self) -> int:
        """The number of changes that would upset an iterator."""
        return self.version


class TupleValue(Object):
    """A tuple. The items of a long one from outside are not ``loaded`` until they are asked for."""

    loaded = True
    _load: Callable[[TupleValue], list[Value]]

    def __init__(self, items: list[Value], cls: type = tuple, *origin: Any) -> None:
        super().__init__(cls, *origin)
        self.known = items

    @staticmethod
    def unloaded(load: Callable[[TupleValue], list[Value]], *origin: Any) -> TupleValue:
        made = TupleValue([], tuple, *origin)
        made.loaded, made._load = False, load
        return made

    @property
    def items(self) -> list[Value]:
        return self.known if self.loaded else self._load(self)

    def contained(self) -> Iterable[Value]:
        return self.known


class ListValue(Object):
    """A list or a deque. An outside one can be appended to before its items are ``loaded``."""

    def __init__(self, items: list[Value], cls: type = list, *origin: Any) -> None:
        super().__init__(cls, *origin)
        self.items = items
        self.loaded = self.source is None

    def contained(self) -> Iterable[Value]:
        return self.items


class DictValue(Object):
    """Until an outside dict is ``loaded``, ``items`` has only the keys that were asked for.

    There, ``UNBOUND`` marks a key that is absent.
    """

    def __init__(self, items: dict[Any, Value], cls: type = dict, *origin: Any) -> None:
        super().__init__(cls, *origin)
        self.items = items
        self.loaded = self.source is None
        self.changes: list[tuple[Any, Value]] = []
        """The stores and deletions made before loading, which decide the order of keys."""
        self.label: Callable[[Any], str] | None = None
        self.owner: type | None = None
        """The class, if this is a class's namespace."""
        self.overwrites = 0
        self.is_attributes = False

    def contained(self) -> Iterable[Value]:
        return [*(key for key in self.items if isinstance(key, Value)), *self.items.values()]

    @property
    def shape_version(self) -> int:
        return self.version - self.overwrites


class SetValue(Object):
    """A set of constants. Its order depends on its history, so rebuilding repeats ``history``."""

    def __init__(self, items: set[Any], *origin: Any) -> None:
        super().__init__(set, *origin)
        self.items = items
        self.history: list[tuple[Any, tuple[Any, ...]]] = []


class SetHistory(tuple[tuple[Any, tuple[Any, ...]], ...]):
    """The calls that make a set out of an empty one."""

    @staticmethod
    def rebuilt(args: tuple[Any, ...]) -> list[Any]:
        return [arg.replay() if isinstance(arg, SetHistory) else arg for arg in args]

    def replay(self) -> set[Any]:
        result: set[Any] = set()
        for method, args in self:
            answer = method(result, *self.rebuilt(args))
            result = answer if type(answer) is set else result
        return result


class CellValue(Object):
    def __init__(self, contents: Value | None, *origin: Any) -> None:
        super().__init__(types.CellType, *origin)
        self.contents = contents
        """None until an outside cell is read."""

    def set(self, value: Value) -> None:
        self.contents = value

    def contained(self) -> Iterable[Value]:
        return [self.contents] if self.contents else []


class FunctionValue(Object):
    """A Python function, which tracing can inline."""

    def __init__(self, code: types.CodeType, globals: dict[str, Any], *origin: Any) -> None:
        super().__init__(types.FunctionType, *origin)
        self.code, self.globals = code, globals
        self.parts: dict[str, Value] = {}
        """The defaults, the closure and the annotations, by attribute name."""

    def contained(self) -> Iterable[Value]:
        return self.parts.values()


class MethodValue(Value):
    """A bound method."""

    def __init__(self, function: Value, self_: Value, source: Source | None = None) -> None:
        self.function, self.self, self.source = function, self_, source
        self.cls = _BOUND_KINDS.get(function.cls, types.MethodType)

    def referents(self) -> Iterable[Value]:
        return [self.function, self.self]


_BOUND_KINDS: dict[type, type] = {
    types.MethodDescriptorType: types.BuiltinMethodType,
    types.ClassMethodDescriptorType: types.BuiltinMethodType,
    types.WrapperDescriptorType: types.MethodWrapperType,
}


class DictView(Value):
    """The result of ``keys()``, ``values()`` or ``items()``, which ``method`` says."""

    def __init__(self, mapping: DictValue, method: Any, cls: type) -> None:
        self.mapping, self.method, self.cls = mapping, method, cls

    def referents(self) -> Iterable[Value]:
        return [self.mapping]


class SuperValue(Value):
    """The result of ``super(start, self)``."""

    cls = super

    def __init__(self, start: type, self_: Value) -> None:
        self.start, self.self = start, self_

    def referents(self) -> Iterable[Value]:
        return [self.self]


class TraceOnlyValue(Value):
    """A value that generated code cannot rebuild, such as an iterator.

    If it is alive at a break, the break moves back to ``created_at``, a step of the outermost
    frame.
    """

    def __init__(self, cls: type, created_at: int, site: Site | None = None) -> None:
        self.cls, self.created_at, self.site = cls, created_at, site
        self.serial = next(serials)


class ArrayFlags(TraceOnlyValue):
    """An array's ``flags``."""

    array: ArrayValue

    def referents(self) -> Iterable[Value]:
        return [self.array]


class IteratorValue(TraceOnlyValue):
    """A builtin iterator. ``advance`` gives the item at a position, or None at the end."""

    advance: Callable[[int], Value | None]
    position = 0
    nodes_before = trips_before = 0
    length = 0
    """How many items there will be, where that is known."""
    bounds: tuple[Dim, Dim, int] | None = None
    """The range that it runs over, if ``item`` can give what it yields for any number of that."""
    item: Callable[[Dim], Value]
    why_unrolled: str | None = None
    sources: Iterable[Value] = ()
    recipe: Value | None = None
    """How an exit makes it again, as ``exits.Recipe`` says."""
    skipped: Dim = 0
    """How many of the recipe's items come before its position 0."""
    has_known_position = True
    is_peeled = False
    """Whether its first trips are traced ahead of a loop that will roll the rest."""
    final_position: Value | None = None
    """After a rolled loop, how many of the recipe's items were taken."""

    def made_by(self, make: Any, *args: Value | None) -> IteratorValue:
        """Note the recipe, unless one of its arguments has none, and return the iterator."""
        known = [arg for arg in args if arg is not None]
        self.recipe = TupleValue([Const(make), *known]) if len(known) == len(args) else None
        return self

    def remaining_bounds(self) -> tuple[Dim, Dim, int]:
        assert self.bounds is not None
        start, stop, step = self.bounds
        return start + self.position * step, stop, step

    def referents(self) -> Iterable[Value]:
        return self.sources


class GeneratorValue(TraceOnlyValue):
    """A suspended frame. Under another ``cls`` it stands in for a builtin iterator."""

    frame: AbstractFrame | None
    started = False
    running = False
    handled: ExceptionValue | None = None

    def referents(self) -> Iterable[Value]:
        return [*self.frame.slots, *self.frame.stack] if self.frame else []


class SavedException(TraceOnlyValue):
    """What ``except`` leaves on the stack, to restore the exception handled before it."""

    previous: ExceptionValue | None


class ExceptionValue(Object):
    """An exception. ``raised_at`` is the outermost frame's step when it was first raised."""

    def __init__(self, cls: type, args: list[Value] | None) -> None:
        super().__init__(cls)
        self.args = args
        """None where only the interpreter knows the message."""
        self.fields: dict[str, Value] = {"__cause__": NONE, "__suppress_context__": FALSE}
        self.raised_at: int | None = None
        self.sites: tuple[Site, ...] = ()

    def contained(self) -> Iterable[Value]:
        return self.args or []


class Raised(Exception):
    """An exception of the traced program, on its way to a handler."""

    def __init__(self, value: ExceptionValue) -> None:
        self.value = value


class AbstractFrame(Struct, eq=False):
    """A frame of abstract values. ``next`` is the index of the instruction to run next."""

    decoded: Decoded
    function: FunctionValue
    slots: list[Value]
    stack: list[Value] = field(default_factory=list)
    next: int = 0
    current: Instr | None = None
    is_library: bool = False
    """Code of pijit or the standard library, whose breaks are charged to its caller."""
    suspended: bool = False
    step: int = 0
    within: frozenset[int] | None = None
    """The instructions of the arm or the loop body that is being traced. It ends at any other."""
    total: CellValue | None = None
    """For a generator that is being summed as it runs, the sum so far. Then it never yields."""
    trips: dict[int, tuple[int, int]] = field(default_factory=dict)
    """For each ``while`` loop, its trips so far and the size of the graph before the first."""
    is_direct: bool = False
    """Whether its result is that of its caller's instruction, so that an exit can rebuild both."""
    keeps_variables: bool = False
    """Whether no variable is ever dead, since a callee may read it from the frame."""
    debugged_live_slots: list[int] | None = None
    """What is live, if a debugger's conditions read some of its variables."""

    @property
    def flow(self) -> FlowGraph:
        return self.decoded.analysis(FlowGraph)

    @property
    def live_slots(self) -> list[int]:
        if self.keeps_variables:
            return self.decoded.analysis(cfg.all_slots)
        return self.debugged_live_slots or self.decoded.analysis(cfg.live_slots)

    def pop(self, count: int) -> list[Value]:
        start = len(self.stack) - count
        values = self.stack[start:]
        del self.stack[start:]
        return values

    def jump(self) -> None:
        assert self.current is not None and self.current.target is not None
        self.next = self.current.target


def boolean(flag: object) -> Const:
    return TRUE if flag else FALSE
