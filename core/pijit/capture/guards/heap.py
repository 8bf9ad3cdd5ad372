"""The tracer's view of everything outside the frame.

Each read is guarded, and each write is logged instead of done, so tracing changes nothing.
"""

import enum
import types
import typing
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pijit.auto.originals import original_of
from pijit.capture.bytecode.instructions import NULL, Marker
from pijit.capture.model import data
from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason, Site
from pijit.capture.model.describe import describe_real
from pijit.capture.model.finalizers import check_release
from pijit.capture.model.sources import ABSENT, GuardSet, Reachability, Source
from pijit.emitter.library import FUNCTIONS
from pijit.utils import redaction

MAX_ITEMS = 4096
LONG_TUPLE = 8


class SideEffect(NamedTuple):
    """A call that generated code makes after the graph."""

    function: Any
    operands: tuple[v.Value, ...]
    target: v.Object
    step: int
    site: Site
    key: Hashable = None
    """For a store to one place of ``target``, which that is."""
    text: str = ""
    """What it does, if the call itself does not say."""


class Address(NamedTuple):
    """Where a store goes. Python makes it by calling ``function(*where, value)``."""

    target: v.Object
    key: Hashable
    name: str
    put: Callable[[v.Value], None]
    """Sets what the abstract object holds there."""
    function: Any
    where: tuple[v.Value, ...]


Layout = tuple[int | None, ...]
"""An array's shape and then its strides, with None for each that has been seen to vary."""


class DynamismProfile(NamedTuple):
    """Which scalars and sizes are inputs instead of constants."""

    seen: frozenset[str] = frozenset()
    """The labels of those that have been seen to change."""
    everything: bool = False
    layouts: Mapping[str, Layout] = types.MappingProxyType({})
    """Of each array in earlier compiles, by its label."""
    has_symbols: bool = True
    has_rare_arms: bool = True
    """Whether a loop may exit at an arm that cannot be compiled. ``fullgraph`` forbids that."""
    is_copy: bool = False
    """Whether the function came in a pickle, so that the next brings equal code and new globals."""
    must_be_whole: bool = False
    """Whether a break is an error, so that any unrolling is better."""
    most_steps: int | None = None
    """For all the attempts together. Past that, capture raises ``TooManySteps``."""


MANY_ITEMS = 4
"""Once so many of a container's numbers have changed, the others were equal only by chance."""


def _container_of(label: str) -> str:
    """Return the label of what holds a numbered item, such as ``xs`` for ``xs[3]``, or else ""."""
    container, _, index = label.rpartition("[")
    return container if index[:-1].isdecimal() else ""


class GuardedHeap:
    """Makes abstract values of outside objects, and keeps the log of changes to them."""

    read_array: Callable[[Any, Source], v.Value]
    """Makes a real array an input of the graph. The tracer supplies it."""
    carry_store: Callable[[Address, Callable[[], v.Value], v.Value], bool]
    """Makes a store if an open branch or loop must carry it. The tracer supplies it."""
    unpack: Callable[[v.Object], list[v.Value]]
    """Reads each item of a container that has a table, or breaks. The tracer supplies it."""

    def __init__(
        self, guards: GuardSet, dynamism: DynamismProfile, locate: Callable[[], tuple[Site, int]]
    ) -> None:
        self.guards, self.dynamism, self.locate = guards, dynamism, locate
        self.before_change: Callable[[v.Object], None] = lambda target: None
        self.note_change: Callable[[v.Value], None] = lambda value: None
        """Called for each change that ``describe`` would show, for the log of steps."""
        self.effects: list[SideEffect] = []
        self.entries_logged = 0
        """Counts the changes that go into a log, and so add no effect of their own."""
        self.objects: dict[int, v.Value] = {}
        """One abstract object for each real one, however it was reached."""
        self.ordered_classes: set[int] = set()
        """The ids of the classes whose order of bases has a guard."""
        self.memoized: dict[tuple[v.Object, Any], Any] = {}
        """By a cached function and a key that it lacks, the answer that tracing it gave."""
        self._namespaces: dict[int, v.DictValue] = {}
        counts = Counter(filter(None, map(_container_of, dynamism.seen)))
        self._changing_containers = {name for name, n in counts.items() if n >= MANY_ITEMS}

    def guard(
        self, source: Source, check: s.GuardTest, expected: Any, subject: Source | None = None
    ) -> None:
        """Add a guard that compares ``source`` with ``expected``, a source or a constant."""
        if not source.is_constant:
            wanted = expected if isinstance(expected, Source) else self.guards.constant(expected)
            excludes = check is s.IS_NOT and (expected is None or type(expected) is Marker)
            site, step = self.locate()
            guard = s.SourceGuard(source, check, wanted, subject or source, site, step, excludes)
            self.guards.add(guard)

    def guard_on(self, template: str, subject: Source, check: s.GuardTest, expected: Any) -> None:
        """Add a guard on something derived from ``subject``, such as its length."""
        self.guard(self.guards.derive(template, subject), check, expected, subject)

    def guard_pair(self, first: Source, check: s.GuardTest, second: Source) -> None:
        """Add a symmetric guard between two sources, of which either may be a constant."""
        if first.is_constant:
            first, second = second, first
        self.guard(first, check, second)

    def guard_type(self, source: Source, cls: type) -> None:
        if not source.is_constant:
            self.guard_on("type({})", source, s.IS, cls)

    def lazy(
        self, real: Any, template: str, *parents: Source, label: str | None = None
    ) -> v.LazyValue:
        """Return a lazy value for ``real``, which ``template`` fetches from ``parents``."""
        return v.LazyValue(real, self.guards.derive(template, *parents, label=label))

    def wrap(self, real: Any) -> v.Value:
        """Return the abstract value of an object that is the same on every call, or of a key."""
        if issubclass(type(real), v.Value):
            return typing.cast(v.Value, real)
        if issubclass(type(real), data.KNOWN_BY_IDENTITY) or data.is_data(real):
            return data.wrap(real)
        return v.LazyValue(real, self.guards.constant(real, reachability=Reachability.GLOBAL))

    def read(self, value: v.Value) -> v.Value:
        """Look at a value, and guard what that reveals."""
        if type(value) is not v.LazyValue:
            if type(value) is v.MaybeNone:
                value.expect()
                return self.read(value.value)
            return value
        if value.realized is None:
            value.realized = self._read(value.real, value.source)
            self.note_change(value)
        return value.realized

    def class_of(self, value: v.Value) -> type:
        """Return a value's class, with no guard on its contents."""
        if isinstance(value, v.LazyValue):
            self.guard_type(value.source, value.cls)
        elif isinstance(value, v.MixedNumber | v.MaybeNone):
            message = "the type of this value depends on the way that the graph takes"
            raise BreakRequest(Reason.DATA_DEPENDENT_VALUE, message)
        return value.cls

    def is_same(self, value: v.Value, real: Any) -> bool:
        """Return whether a value is one particular object, such as None."""
        if isinstance(value, v.LazyValue) and value.realized is None:
            self.guard(value.source, s.IS if value.real is real else s.IS_NOT, real)
            return value.real is real
        if isinstance(value, v.MaybeNone) and real is not None:
            return self.is_same(value.value, real) and self.is_same(self.read(value), real)
        is_open = type(real) is bool and isinstance(value, v.GRAPH_NUMBERS)
        if is_open or isinstance(value, v.MaybeNone):
            message = f"only the running graph knows whether this is {real}"
            raise BreakRequest(Reason.DATA_DEPENDENT_VALUE, message)
        value = self.read(value)
        return isinstance(value, v.Const) and value.value is real

    def specialize(self, value: v.DynamicScalar) -> Any:
        """Return a dynamic scalar's value on this call, and guard that it keeps that value."""
        is_resumed = value.source.reachability is Reachability.RESUMED
        if is_resumed and value.source.label in self.dynamism.seen:
            # It may count the trips of a loop around a break. A compile for each would not pay.
            message = f"{value.source.label} differs from one trip to the next"
            raise BreakRequest(Reason.FOLLOWS, message)
        self.guard(value.source, s.value_check(value.example), value.example)
        return value.example

    def _read(self, real: Any, source: Source) -> v.Value:
        kind = type(real)
        if type(kind) is type and kind in data.SCALARS:
            return self._read_scalar(real, source)
        if real is None or real is NULL:
            self.guard(source, s.IS, real)
            return v.NONE if real is None else v.UNBOUND
        if kind is not tuple and data.is_data(real):
            self.guard(source, s.SAME_DATA, real)
            return v.Const(real, source)
        if kind is types.MethodType:
            self.guard_type(source, kind)
            function = self.lazy(real.__func__, "{}.__func__", source)
            return v.MethodValue(function, self.lazy(real.__self__, "{}.__self__", source), source)
        if kind is types.BuiltinMethodType and (method := self._read_builtin_method(real, source)):
            return method
        is_numpy_function = kind is types.FunctionType and real in FUNCTIONS
        # A ufunc from ``np.frompyfunc`` holds a function, and cannot be held weakly.
        wraps_python = kind is np.ufunc and set("".join(real.types)) == {*"O->"}
        if (issubclass(kind, data.KNOWN_BY_IDENTITY) and not wraps_python) or is_numpy_function:
            self.guard(source, s.IS, real)
            return v.Const(real, source)
        return self._read_object(real, source)

    def _read_scalar(self, real: Any, source: Source) -> v.Value:
        if source.is_constant:
            return v.Const(real, source)
        self.guard_type(source, type(real))
        is_data = isinstance(real, np.inexact) or Reachability.RESUMED in source.reachability
        is_changing = self.dynamism.everything or source.label in self.dynamism.seen
        is_changing |= _container_of(source.label) in self._changing_containers
        if is_data or is_changing:
            return v.DynamicScalar(real, source, is_changing)
        self.guard(source, s.value_check(real), real)
        return v.Const(real, source)

    def _read_builtin_method(self, real: Any, source: Source) -> v.Value | None:
        owner = real.__self__
        if owner is None or issubclass(type(owner), types.ModuleType | type):
            return None
        for space in map(data.namespace, data.mro(type(owner))):
            descriptor: Any = space.get(real.__name__)
            is_method = type(descriptor) is types.MethodDescriptorType
            if is_method and descriptor.__get__(owner, type(owner)) == real:
                self.guard_type(source, types.BuiltinMethodType)
                self_ = self.lazy(owner, "{}.__self__", source)
                self.guard_type(self_.source, type(owner))
                parents = self.guards.constant(descriptor), self_.source
                bound = self.guards.derive("{0}.__get__({1}, type({1}))", *parents)
                self.guard(source, s.EQUALS, bound)
                return v.MethodValue(v.Const(descriptor), self_, source)
        return None

    def _read_object(self, real: Any, source: Source) -> v.Value:
        if (known := self.objects.get(id(real))) is not None:
            assert known.source is not None
            if known.source is not source:
                self.guard_pair(source, s.IS, known.source)
            if isinstance(known, v.Object):
                self._widen(known, source.reachability)
            return known
        self.guard_type(source, type(real))
        value = self._new_object(real, type(real), source)
        self.objects[id(real)] = value
        return value

    def _widen(self, value: v.Object, reachability: Reachability) -> None:
        """Note that an object can be reached in more ways."""
        if reachability is not value.reachability:
            value.reachability |= reachability
            self.note_change(value)

    def _new_object(self, real: Any, kind: type, source: Source) -> v.Value:
        if kind is np.ndarray:
            return self.read_array(real, source)
        if kind is types.FunctionType:
            check = s.SAME_CODE if self.dynamism.is_copy else s.IS
            code = original_of(real.__code__)
            if code is real.__code__:
                self.guard_on("{}.__code__", source, check, code)
            else:  # Its counters may be taken out later.
                parents, label = (self.guards.constant(original_of), source), source.label
                found = self.guards.derive("{}({}.__code__)", *parents, label=f"{label}.__code__")
                self.guard(found, check, code, source)
            return v.FunctionValue(code, real.__globals__, real, source)
        if kind is types.CellType:
            return v.CellValue(None, real, source)
        if kind is set:
            return v.SetValue(set(), real, source)
        if kind is tuple and len(real) > LONG_TUPLE:
            return v.TupleValue.unloaded(self.items, real, source)
        if data.inherits(kind, tuple):
            items = list(tuple.__iter__(real))
            return v.TupleValue(self._read_items(items, tuple, kind, source), kind, real, source)
        if data.inherits(kind, list) or kind is deque:
            return v.ListValue([], kind, real, source)
        if data.inherits(kind, dict):
            return v.DictValue({}, kind, real, source)
        return v.Object(kind, real, source)

    def _read_items(
        self, items: list[Any], base: type, kind: type, source: Source
    ) -> list[v.Value]:
        length, item = "len({})", "{{}}[{}]"
        if kind is not base:  # A subclass may define these itself.
            length = base.__name__ + ".__len__({})"
            item = base.__name__ + ".__getitem__({{}}, {})"
        size = self.guards.derive(length, source, label=f"len({source.label})")
        self._require_short(size, len(items), source.label)
        self.guard(size, s.EQUALS, len(items), source)
        names = _item_names(kind, len(items))
        return [
            self.lazy(real, item.format(index), source, label=source.label + names[index])
            for index, real in enumerate(items)
        ]

    def _require_short(self, size: Source, length: int, label: str) -> None:
        if length > MAX_ITEMS:
            self.guard_on(f"({{}} > {MAX_ITEMS})", size, s.IS, True)
            message = f"{label} has more than {MAX_ITEMS} items, too many to guard"
            raise BreakRequest(Reason.LIMIT, message)

    def items(self, sequence: v.TupleValue | v.ListValue) -> list[v.Value]:
        """Return all of a sequence's items, and guard the length of an outside one."""
        sequence.require_known()
        if sequence.table:
            return self.unpack(sequence)
        if isinstance(sequence, v.TupleValue) and not sequence.loaded:
            assert sequence.source is not None
            sequence.known = self._read_items(list(sequence.real), tuple, tuple, sequence.source)
            sequence.loaded = True
            self.note_change(sequence)
        if isinstance(sequence, v.ListValue) and not sequence.loaded:
            assert sequence.source is not None
            base: Any = deque if sequence.cls is deque else list
            real = list(base.__iter__(sequence.real))
            sequence.items[:0] = self._read_items(real, base, sequence.cls, sequence.source)
            sequence.loaded = True
            self.note_change(sequence)
            if base is deque and sequence.version:  # Appends may push items out.
                self.guard_on("{}.maxlen", sequence.source, s.SAME_DATA, sequence.real.maxlen)
                sequence.items[:] = deque(sequence.items, sequence.real.maxlen)
        return sequence.items

    def list_item(self, sequence: v.ListValue, index: v.Value) -> v.Value | None:
        """Return one item of an outside list with no guard on its length, or None if it cannot.

        The list may well be growing from call to call.
        """
        appended, source = sequence.items, sequence.source
        if sequence.loaded or sequence.table or sequence.logs or sequence.cls is not list:
            return None
        if index.cls is not int or source is None:
            return None
        if isinstance(index, v.DynamicScalar) and not appended:
            position, at = index.example, index.source
        elif isinstance(index, v.Const):
            if -len(appended) <= index.value < 0:
                return appended[int(index.value)]
            position = index.value + len(appended) if index.value < 0 else index.value
            at = self.guards.constant(position)
        else:
            return None
        if not -len(sequence.real) <= position < len(sequence.real):
            return None
        label = f"has({source.label}[{at.label}])"
        in_range = self.guards.derive("(-len({0}) <= {1} < len({0}))", source, at, label=label)
        self.guard(in_range, s.IS, True)
        return self.lazy(sequence.real[position], "{}[{}]", source, at)

    def _entry(self, mapping: v.DictValue, key: Any) -> v.LazyValue:
        assert mapping.source is not None
        if isinstance(key, v.Object):
            assert key.source is not None
            wanted, key = key.source, key.real
        else:
            wanted = self.guards.constant(key)
        label = _entry_label(mapping, key, wanted.label)
        if mapping.cls is dict:
            real, template = mapping.real.get(key, ABSENT), "{}.get({}, ABSENT)"
        else:
            real, template = dict.get(mapping.real, key, ABSENT), "dict.get({}, {}, ABSENT)"
        return self.lazy(real, template, mapping.source, wanted, label=label)

    def lookup(self, mapping: v.DictValue, key: Any) -> v.Value | None:
        """Return a dict's value for a key, or None if it lacks the key. Only that is guarded."""
        mapping.require_known()
        if mapping.table:
            self.unpack(mapping)
        if key not in mapping.items and _may_hold(mapping, key):
            entry = self._entry(mapping, key)
            mapping.items[key] = v.UNBOUND if self.is_same(entry, ABSENT) else entry
        found = mapping.items.get(key, v.UNBOUND)
        return None if found is v.UNBOUND else found

    def entries(self, mapping: v.DictValue) -> dict[Any, v.Value]:
        """Return all of a dict's items in order, and guard the keys of an outside one."""
        mapping.require_known()
        if mapping.table:
            self.unpack(mapping)
        if mapping.loaded:
            return mapping.items
        source = mapping.source
        assert source is not None and mapping.owner is None
        base: Any = OrderedDict if issubclass(mapping.cls, OrderedDict) else dict
        present = dict.keys(mapping.real)
        size = self.guards.derive("dict.__len__({})", source, label=f"len({source.label})")
        self._require_short(size, len(present), source.label)
        if not all(_is_lasting_key(key) or _hashes_by_identity(type(key)) for key in present):
            message = f"{source.label} has keys with a hash of their own"
            raise BreakRequest(Reason.UNSUPPORTED_OBJECT, message)
        keys, label = list(base.keys(mapping.real)), f"list({source.label})"
        order = self.guards.derive(
            "list({}({}))", self.guards.constant(base.keys), source, label=label
        )
        if all(map(_is_lasting_key, keys)):
            self.guard(order, s.SAME_DATA, keys, source)
        else:
            keys = [self._read_key(key) for key in self._read_items(keys, list, list, order)]
        items = {key: mapping.items.get(key) or self._entry(mapping, key) for key in keys}
        for key, value in mapping.changes:
            if value is v.UNBOUND:
                del items[key]
            else:
                items[key] = value
        mapping.items, mapping.loaded = items, True
        self.note_change(mapping)
        return items

    def _read_key(self, key: v.Value) -> Any:
        assert isinstance(key, v.LazyValue)
        if _is_lasting_key(key.real):
            self.guard(key.source, s.SAME_DATA, key.real)
            return key.real
        if not isinstance(found := self.read(key), v.Object):
            message = f"the key {key.source.label} is not traced"
            raise BreakRequest(Reason.UNSUPPORTED_OBJECT, message)
        found.is_key = True
        return found

    def store(self, mapping: v.DictValue, key: Any, value: v.Value) -> None:
        """Set a key, or with ``UNBOUND`` delete one that is there."""
        mapping.require_known()
        if mapping.table:
            self.unpack(mapping)
        if is_stored_back(mapping.items.get(key), value):
            return
        if mapping.source is not None:
            old = mapping.items.get(key)
            if old is None and _may_hold(mapping, key):
                old = self._entry(mapping, key)
            check_release(old)
        if mapping.owner:
            target: v.Value = v.Const(mapping.owner)
            setter: Any = type.__delattr__ if value is v.UNBOUND else type.__setattr__
        else:
            target, base = mapping, OrderedDict if data.inherits(mapping.cls, OrderedDict) else dict
            setter = base.__delitem__ if value is v.UNBOUND else base.__setitem__
        name = _entry_label(mapping, key, describe_real(key))
        put, where = partial(_put_entry, mapping, key), (target, self.wrap(key))
        address = Address(mapping, (key,), name, put, setter, where)
        self.assign(address, lambda: self.lookup(mapping, key) or v.UNBOUND, value)

    def assign(self, address: Address, old: Callable[[], v.Value], value: v.Value) -> None:
        """Store to a place, or with ``UNBOUND`` empty it. ``old`` gives what it holds now."""
        if value is v.UNBOUND:
            self.mutate(address.target, address.function, *address.where)
        elif self.carry_store(address, old, value):
            return
        else:
            self.mutate(address.target, address.function, *address.where, value, key=address.key)
        address.put(value)

    def mutate(
        self, target: v.Object, function: Any, *operands: v.Value, key: Hashable = None
    ) -> None:
        """Note a new version of ``target``, which ``function(*operands)`` brings about."""
        target.require_known()
        self.before_change(target)
        self.note_version(target, *operands)
        if target.source is not None:
            site, step = self.locate()
            self.effects.append(SideEffect(function, operands, target, step, site, key))

    def note_version(self, target: v.Object, *given: v.Value) -> None:
        """Note that an object has changed, and may now hold these values."""
        target.version += 1
        self.note_change(target)
        for value in given:
            if isinstance(value, v.Object):
                self._widen(value, target.reachability)

    def namespace_of(self, holder: Any) -> v.DictValue:
        """Return the variables of a class, or those in a dict of globals, as an abstract dict."""
        if id(holder) in self._namespaces:
            return self._namespaces[id(holder)]
        if type(holder) is dict:
            module = holder.get("__name__", "globals()")
            source = self.guards.constant(holder, f"vars({module})", Reachability.GLOBAL)
            found = self._read_object(holder, source)
            assert isinstance(found, v.DictValue)
        else:
            name = self.guards.describe(holder)
            proxy = self.guards.proxies.setdefault(id(holder), data.namespace(holder))
            self.guards.owners[id(proxy)] = holder
            source = self.guards.constant(proxy, name, Reachability.GLOBAL)
            found = v.DictValue({}, dict, proxy, source)
            found.owner, found.label = holder, lambda key: f"{name}.{key}"
        self._namespaces[id(holder)] = found
        return found


def _entry_label(mapping: v.DictValue, key: Any, shown: str) -> str:
    """Return how the program writes one entry of a dict. ``shown`` describes the key."""
    if mapping.label:
        return mapping.label(redaction.show_name(key) if type(key) is str else shown)
    if mapping.is_attributes and mapping.source is None and type(key) is str:
        return f"the attribute {redaction.show_name(key)}"
    return f"{mapping.source.label}[{shown}]" if mapping.source else f"the item {shown}"


def _put_entry(mapping: v.DictValue, key: Any, value: v.Value) -> None:
    if not mapping.loaded:
        mapping.changes.append((key, value))
    elif value is not v.UNBOUND and key in mapping.items:
        mapping.overwrites += 1
    if value is v.UNBOUND and mapping.loaded:
        del mapping.items[key]
    else:
        mapping.items[key] = value


def is_stored_back(old: v.Value | None, new: v.Value) -> bool:
    """Return whether a store puts an array where it is already, as ``self.x += 1`` does."""
    return type(new) is v.ArrayValue and old is not None and v.peek(old) is new


def _item_names(kind: type, count: int) -> list[str]:
    """Return how each item is written after its sequence: by field name in a named tuple."""
    fields = None if kind is tuple or kind is list else data.class_attribute(kind, "_fields")
    if type(fields) is tuple and len(fields) == count and all(type(x) is str for x in fields):
        return [f".{x}" if redaction.is_public(x) else f"[{n}]" for n, x in enumerate(fields)]
    return [f"[{index}]" for index in range(count)]


def _may_hold(mapping: v.DictValue, key: Any) -> bool:
    """Return whether the real dict has yet to be asked. It cannot hold a local object."""
    return not mapping.loaded and not (isinstance(key, v.Object) and key.source is None)


def _is_lasting_key(key: Any) -> bool:
    """Return whether a guard may hold on to the key."""
    return data.is_data(key) or type(key) is type or issubclass(type(key), enum.Enum)


def _hashes_by_identity(cls: type) -> bool:
    spaces = map(data.namespace, data.mro(cls)[:-1])
    return not any("__hash__" in space or "__eq__" in space for space in spaces)
