"""Logs what a branch or a loop adds to an older list, dict or set.

A container is its known items, followed by its logs. An entry is first *pending*, as the abstract
value itself, so the program can still read and change it. It is copied into the log's columns where
a branch or a loop begins or ends. Once the log's loop is over, later entries stay pending.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from pijit.capture.control_flow import columns, entries, log_tables
from pijit.capture.control_flow.counters import Counter
from pijit.capture.control_flow.phi_types import NumberPhi, PhiType, SentinelPhi, number_types
from pijit.capture.control_flow.speculation import SpeculationScope
from pijit.capture.guards.aliasing import tensors_in
from pijit.capture.guards.heap import SideEffect
from pijit.capture.guards.places import name_of
from pijit.capture.model import forms
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason
from pijit.capture.tracer import Tracer
from pijit.emitter.building.logs import Column
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.ir import ops
from pijit.ir.symbolic import Dim, Sym, symbols_in
from pijit.ir.types import TensorType

MAX_PENDING = 256
FEW_ARRAYS = 16
"""A loop that only collects this many arrays is unrolled, so that none has to be copied."""
FEW_SMALL_ARRAYS, SMALL_ARRAY = 8, 2048
"""The same where copies cost little, and a long body would take long to compile so many times."""


def store_items(sequence: list[Any], pairs: Iterable[tuple[int, Any]]) -> None:
    for index, item in pairs:
        sequence[index] = item


FLUSHES: dict[Any, Any] = {
    list.append: list.extend,
    deque.append: deque.extend,
    list.__setitem__: store_items,
    dict.__setitem__: dict.update,
    set.add: set.update,
}
"""For each method that can be logged, the function that does the same with many entries."""


class Length(Counter):
    """The number of entries in a log's columns. No entry is pending in a snapshot."""

    log: "Log"

    def set(self, value: v.Value) -> None:
        self.log.pending.clear()
        super().set(value)

    def commit(self, roots: Sequence[v.Value]) -> None:
        self.log.commit(roots)


class Log(v.Log):
    """The calls of one method on one container, from one loop or else from one arm.

    The entry of a store is the pair of its key and its value.
    """

    def __init__(
        self, t: Tracer, target: v.Object, method: Any, scopes: Sequence[SpeculationScope]
    ) -> None:
        self.t, self.target, self.method = t, target, method
        self.name = name_of(t.frames, target)
        self.loop = _outermost_loop(scopes)
        self.point, self._home = (self.loop or scopes[0]).point, scopes[0].region
        self._serial = scopes[0].serial
        self.length = Length(t.emitter, f"the length of {self.name}", target)
        self.length.log = self
        self.pending: list[v.Value] = []
        self.type: PhiType | None = None
        self.columns: list[Column] = []
        self._examples: list[v.Value] = []
        """The entries that have made ``type`` what it is."""
        self.first_key: Dim | None = None
        """If each trip stores once, under its index plus a constant, the key of the first."""
        self._has_other_keys = False
        self._may_repeat_arrays = False

    @property
    def may_repeat(self) -> bool:
        """Whether the container may keep far less than the log holds."""
        is_distinct = self.method is list.append or self.first_key is not None
        return self._may_repeat_arrays or not is_distinct

    @property
    def entry_bytes(self) -> Dim:
        return sum(column.row.size * column.row.dtype.itemsize for column in self.columns)

    @property
    def flush(self) -> Any:
        return FLUSHES[self.method]

    @property
    def is_keyed(self) -> bool:
        return self.method in (list.__setitem__, dict.__setitem__)

    @property
    def sentinels(self) -> list[v.Value]:
        """The numbers from outside that an entry may be."""
        numbers = self.type.numbers if isinstance(self.type, SentinelPhi) else ()
        return [self.t.aliases.sentinels[number - 1] for number in numbers]

    def referents(self) -> Iterable[v.Value]:
        objects = entries.objects_of(self.type) if self.type else ()
        logged = (v.ArrayValue(column.whole) for column in self.columns)
        return [self.length, *objects, *logged, *self.pending]

    def unreadable(self, what: str) -> Exception:
        t, kind = self.t, "loop" if self.loop else "branch"
        message = f"{what} needs the items that the graph's {kind} adds to {self.name}"
        if self.loop and (isinstance(self.loop.trips, int) or t.heap.dynamism.must_be_whole):
            t.plans.try_unrolling_one(self.point, t.locate()[0], message)
        return BreakRequest(Reason.DATA_DEPENDENT_VALUE, message)

    def packed(self) -> v.Value:
        try:
            return _with_table(self.t, self.target)
        except Unsupported:
            return self.target

    def _is_inner(self, symbols: set[str]) -> bool:
        """Return whether any of these symbols means nothing once the log's regions are left."""
        regions = takewhile(lambda x: x is not self._home, self.t.emitter.region.enclosing())
        return any(region.symbols & symbols for region in regions)

    def _is_older(self, value: v.Value) -> bool:
        if isinstance(value, v.ArrayValue):
            x = value.tensor
            is_swapped = x.storage in self.t.aliases.exchanged_at
            return not (x.view or is_swapped) and x.storage.region in self._home.enclosing()
        if value.source is not None or isinstance(value, v.Const):
            return True
        return isinstance(value, v.Object) and value.serial < self._serial

    def commit(self, roots: Sequence[v.Value]) -> None:
        """Copy the pending entries into the columns. ``roots`` are values that no frame holds."""
        try:
            if len(self.pending) > MAX_PENDING:
                raise Unsupported(f"it gets more than {MAX_PENDING} items one by one")
            for entry in self.pending:
                self._commit(entry, roots)
        except Unsupported as error:
            error.__traceback__ = None
            message = f"it changes {self.name}, and {error}"
            raise BreakRequest(Reason.FOLLOWS, message) from None
        self.pending.clear()

    def _commit(self, entry: v.Value, roots: Sequence[v.Value]) -> None:
        t, position = self.t, self.length.count
        if self.is_keyed and isinstance(entry, v.TupleValue):
            entry = v.TupleValue([entry.items[0], self._packed(entry.items[1], roots)])
        else:
            entry = self._packed(entry, roots)
        type = entries.entry_type(t, [*self._examples, entry], self._is_older)
        entries.require_loggable(t, type, entry, roots)
        if type != self.type:
            self._widen(type, entry)
        if self.is_keyed:
            self._note_key(entry)
        parts = type.parts(t, entry)
        for column in self.columns:
            column.grow(position + 1, self._effect)
        are_arrays = entries.holds_arrays(type)
        for column, part, is_array in zip(self.columns, parts, are_arrays, strict=True):
            column.store(position, part or t.emitter.fill(column.row.shape, self._zero(column)))
            if part and is_array:
                self._link(column, part)
        self.length.increment()

    @property
    def _effect(self) -> str:
        return f"{self.name}[...] = ..." if self.is_keyed else f"{self.name}.{self.method.__name__}"

    def _packed(self, item: v.Value, roots: Sequence[v.Value]) -> v.Value:
        if not logs_of(item) or self._is_older(item) or self.t.aliases.references(item, roots) > 1:
            return item
        return _with_table(self.t, item)

    def extend(self, numbers: Tensor, example: v.Value) -> bool:
        """Append the elements of a 1-D tensor, each like ``example``. Return whether it could."""
        self.commit([])
        try:
            type = entries.entry_type(self.t, [*self._examples, example], self._is_older)
        except Unsupported:
            return False
        if not isinstance(type, NumberPhi):
            return False
        if type != self.type:
            self._widen(type, example)
        (column,), count = self.columns, numbers.shape[0]
        column.grow(self.length.count + count, f"{self.name}.extend")
        column.store_all(self.length.count, numbers)
        self.length.increment(count)
        return True

    def _zero(self, column: Column) -> Tensor:
        return self.t.emitter.constant(0, column.row.dtype)

    def _widen(self, type: PhiType, entry: v.Value) -> None:
        """Start again with new columns. The log's loop is then traced again."""
        if self._is_inner(symbols_in(tuple(each.shape for each in type.types()))):
            raise Unsupported("the arrays that it gets differ in size")
        if self.loop:
            self.loop.is_stale = True
        self.type, self._examples = type, [*self._examples, entry]
        self.columns = [Column(self.t.emitter, row, self._home) for row in type.types()]

    def _link(self, column: Column, x: Tensor) -> None:
        """Note that a column may hold an array, and so any other that this one may be."""
        aliases, storage = self.t.aliases, column.whole.storage
        aliases.labels.columns[storage] = self
        loops = (each for each in self.t.emitter.region.enclosing() if each.is_loop)
        is_new = next(loops, self._home) in x.storage.region.enclosing()
        if self.loop and not self._may_repeat_arrays and (x.storage in aliases.names or not is_new):
            self._may_repeat_arrays = self.loop.is_stale = True
        if x.view:
            aliases.labels.logged_views.add(x)
        for twin in aliases.with_twins(x.storage) - aliases.with_twins(storage):
            aliases.link(storage, twin, self.point)
            # A loop that is younger than the array may have written to it earlier in the trip.
            for scope in _scopes_around(self.t, self.target):
                scope.is_stale |= twin.region in scope.region.enclosing()

    def _note_key(self, entry: v.Value) -> None:
        """Find out whether an entry's position follows from its key."""
        assert isinstance(entry, v.TupleValue)
        loop, key, first = self.loop, entry.items[0], None
        if loop is None or self._has_other_keys:
            return
        if isinstance(key, v.GraphNumber) and isinstance(key.number, Sym) and loop.trip is not None:
            first = key.number - loop.stride * loop.trip
            # Until the loop has settled, the log's length may lack its closed form.
            is_in_step = loop.is_stale or self.length.count == loop.trip
            if not is_in_step or self._is_inner(symbols_in(first)):
                first = None
        if first is None or self.first_key not in (None, first):
            first, self._has_other_keys = None, True
        loop.is_stale |= first != self.first_key
        self.first_key = first

    def load(self, position: Dim) -> v.Value:
        """Return the entry at a position that is known to be in the columns."""
        t, type = self.t, self.type
        assert type is not None
        if entries.has_identity(type):
            raise Unsupported("a copy would not be the same object")
        parts = [column.load(position) for column in self.columns]
        for column, x, is_array in zip(
            self.columns, parts, entries.holds_arrays(type), strict=True
        ):
            if is_array:
                t.aliases.names[x.storage] = f"an item of {self.name}"
                t.aliases.labels.columns[column.whole.storage] = self
                for twin in t.aliases.with_twins(column.whole.storage):
                    t.aliases.link(x.storage, twin, self.point)
        return type.build(t, iter(parts), self.point, type)


def _outermost_loop(scopes: Sequence[SpeculationScope]) -> SpeculationScope | None:
    return next((scope for scope in scopes if scope.point.is_loop), None)


def logs_of(target: v.Value) -> list[Log]:
    return [log for log in getattr(target, "logs", ()) if isinstance(log, Log)]


def is_needed(t: Tracer, target: v.Object) -> bool:
    """Return whether a change to a container has to go through a log."""
    return not target.table and (bool(target.logs) or t.places.are_needed_for(target))


def _with_table(t: Tracer, item: v.Value) -> v.Value:
    """Return a copy with a table of a list that a loop has filled with numbers, or the item."""
    if not isinstance(item, v.ListValue) or item.cls is not list or not item.logs:
        return item
    with t.nested():
        table = log_tables.joined(t, runs_of(t, item, keeps_objects=True))
    if not isinstance(table.form, forms.Numbers):
        return item
    return columns.list_of(t, table.form, table.columns)


def _known_run(t: Tracer, items: Sequence[v.Value]) -> v.Table:
    return log_tables.of_items(t, [_with_table(t, item) for item in items])


def runs_of(t: Tracer, sequence: v.ListValue, keeps_objects: bool = False) -> list[v.Table]:
    """Return a table for each run of a list's items: known ones, or those in a log's columns.

    With ``keeps_objects``, refuse numbers that the program could tell from equal ones.
    """
    found = logs_of(sequence)
    if not sequence.loaded or any(log.method is not list.append for log in found):
        raise Unsupported("the list is from outside, or is stored into")
    if keeps_objects:
        known = [*sequence.items, *(x for log in found for x in (*log.pending, *log.sentinels))]
        if any(columns.needs_identity(t, t.read(x)) for x in known if forms.number_type(x.cls)):
            raise Unsupported("a number in the list has to stay the same object")
    runs = [_known_run(t, sequence.items)] if sequence.items else []
    for log in found:
        if log.type is not None and log.length.count != 0:
            logged = [column.rows(0, log.length.count) for column in log.columns]
            runs.append(log_tables.of_entries(t, log.type, logged))
        if log.pending:
            runs.append(_known_run(t, log.pending))
    return runs


def _scopes_around(t: Tracer, target: v.Object) -> list[SpeculationScope]:
    scopes = (scope for scope in t.open_regions if isinstance(scope, SpeculationScope))
    return [scope for scope in scopes if not scope.may_change(target)]


def _open_log(t: Tracer, target: v.Object, method: Any) -> Log:
    """Return the log that gets a container's next entry, and have the open regions cover it."""
    scopes = _scopes_around(t, target)
    log, loop = next(reversed(logs_of(target)), None), _outermost_loop(scopes)
    if log is not None and log.method is not method:
        raise log.unreadable(method.__name__)
    if log is None or (scopes and (loop is None or loop is not log.loop)):
        log = _new_log(t, target, method, scopes)
    for scope in scopes:
        scope.cover(log.length)
    t.heap.entries_logged += 1
    t.heap.note_version(target)
    return log


def add(t: Tracer, target: v.Object, method: Any, entry: v.Value) -> None:
    """Log a call of one of the methods in ``FLUSHES``."""
    log = _open_log(t, target, method)
    if log.loop and _scopes_around(t, target) == [log.loop]:
        _unroll_if_short(t, log.loop, entry)
    if log.is_keyed and log.pending and _same_key(log.pending[-1], entry):
        log.pending.pop()
    log.pending.append(entry)


def extend(t: Tracer, target: v.Value, more: v.Value) -> bool:
    """Log all the numbers of a 1-D array, or of a list in the graph. Return whether it could."""
    if not isinstance(target, v.ListValue) or target.cls is not list or target.table:
        return False
    if not _scopes_around(t, target) or (more := t.read(more)) is target:
        return False
    if isinstance(more, v.ArrayValue) and more.tensor.ndim == 1:
        numbers, type = more.tensor, TensorType(more.tensor.dtype, (), (), scalar=True)
    elif isinstance(more, v.ListValue):
        table = getattr(columns.packed(more), "table", None)
        if not isinstance(table, v.Table) or table.written:
            return False
        if not isinstance(table.form, forms.Numbers) or len(table.form.types) > 1:
            return False
        (numbers,), (type,) = table.columns, table.form.types
    else:
        return False
    example = v.of_tensor(Tensor(type, t.emitter.constant(0, type.dtype).storage))
    return _open_log(t, target, list.append).extend(numbers, example)


def _same_key(*pairs: v.Value) -> bool:
    first, second = (pair.items[0] for pair in pairs if isinstance(pair, v.TupleValue))
    if isinstance(first, v.GraphNumber) and isinstance(second, v.GraphNumber):
        return first.number == second.number
    return False


def _unroll_if_short(t: Tracer, loop: SpeculationScope, entry: v.Value) -> None:
    arrays = [x for x in tensors_in([entry]) if x.cls is np.ndarray]
    sizes = [x.tensor.type.size for x in arrays if isinstance(x, v.ArrayValue)]
    are_small = all(isinstance(size, int) and size < SMALL_ARRAY for size in sizes)
    most = FEW_SMALL_ARRAYS if are_small and loop.has_long_body else FEW_ARRAYS
    if arrays and isinstance(loop.trips, int) and loop.trips <= most:
        raise t.plans.refuse(loop.point, "it is short, and collects arrays", False)


def _new_log(t: Tracer, target: v.Object, method: Any, scopes: Sequence[SpeculationScope]) -> Log:
    log = Log(t, target, method, scopes)
    target.logs = [*target.logs, log]
    if target.source is not None:
        site, step = t.locate()
        t.heap.effects.append(SideEffect(log.flush, (target, log), target, step, site))
    if log.loop and t.heap.dynamism.must_be_whole:
        t.unrollable.append(log.point)
    return log


def as_key(t: Tracer, value: v.Value) -> v.Value | None:
    """Return a value that can be logged as a dict's key or a set's member, or None."""
    value = t.read(value)
    if isinstance(value, v.TupleValue) and value.cls is tuple:
        is_plain = all(x.cls is str or as_key(t, x) for x in value.items)
        return value if is_plain else None
    if value.cls is str:
        return value
    if not (types := number_types(value)) or types[-1].dtype.kind == "c":
        return None
    if types[-1].dtype.kind == "f":  # A NaN equals no other key, unless they are one object.
        if isinstance(value, v.MixedNumber):
            x = value.strong
        else:
            x = t.emitter.tensor(NumberPhi(types[0]).parts(t, value)[0])
        t.emitter.check(t.emitter.emit(ops.OPS["eq"], x, x), "a key is not NaN")
    return value
