"""Traces the subscripts of lists, tuples and dicts whose index only the graph knows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from pijit.capture.bytecode.flow import NaturalLoop
from pijit.capture.control_flow import columns, picks
from pijit.capture.control_flow.phi_types import number_types
from pijit.capture.model import forms
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason, raises
from pijit.capture.model.plans import Retrace
from pijit.capture.protocols import arrays
from pijit.capture.protocols.packed import packing
from pijit.capture.protocols.packed.packing import Container, is_moved
from pijit.capture.tracer import Tracer
from pijit.emitter import library
from pijit.emitter.building import scalars
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.functions.indexing import position
from pijit.ir.symbolic import Dim, Sym, symbols_in
from pijit.ir.types import INT64, TensorType

SHORT_FOR_NUMBERS, SHORT_FOR_ARRAYS, SHORT_FOR_LARGE_ARRAYS = 8, 16, 64
"""A loop of no more trips than this is unrolled, so that nothing has to be packed."""
LARGE_ARRAY = 1 << 14
MAX_NAMED = 64
"""Generated code names this many of the frame's own items, to give back the very one."""
LONG_WHILE, TRIPS_OF_LONG_WHILE = 256, 4096
"""A ``while`` that indexes lists is rolled after so many trips, and is expected to have more."""


def as_container(value: v.Value) -> Container | None:
    """Return the value if it is an exact list, tuple or dict of the program's."""
    if isinstance(value, v.Object) and value.logs:
        return None
    if isinstance(value, v.DictValue):
        is_namespace = value.owner or value.label or value.is_attributes
        return value if value.cls is dict and not is_namespace else None
    return value if isinstance(value, Container) and value.cls in (list, tuple) else None


@contextmanager
def emitting() -> Iterator[None]:
    """Turn the emitter's refusal into a break."""
    try:
        yield
    except Unsupported as error:
        error.__traceback__ = None
        if error.invalid:
            raise raises(str(error)) from None
        raise BreakRequest(Reason.DATA_DEPENDENT_VALUE, str(error)) from None


def is_integer(index: v.Value) -> bool:
    types = number_types(index)
    return bool(types) and all(x.dtype.kind in "iu" or x.cls is bool for x in types)


def dim_of(t: Tracer, index: v.Value) -> Dim:
    if isinstance(index, v.MixedNumber):
        index = v.of_tensor(index.strong)
    if index.cls is bool:
        return t.emitter.extract(t.emitter.cast(columns.parts_of(t, forms.FLAGS, index)[0], INT64))
    return arrays.dim_of(t, index)


def _position(t: Tracer, table: v.Table, index: v.Value) -> Dim:
    """Return an item's place in the columns, and check that Python would find it."""
    if table.present is None:
        return position(t.emitter, dim_of(t, index), table.length)
    at, that = dim_of(t, index) - table.first_key, "a dict has a key"
    t.emitter.require(at, that, invalid=False)
    t.emitter.require(table.length - 1 - at, that, invalid=False)
    t.emitter.check(library.get_item(t.emitter, table.present, at), that)
    return at


def short_length(container: Container) -> int | None:
    """Return the most trips for which a loop over these items is unrolled, judging by the first.

    Return None if they cannot be packed at all.
    """
    first: object
    if packing.is_untouched(container):
        real = container.real
        first = next(iter(real.values() if container.cls is dict else real), None)
    else:
        first = packing.first_item(container)
    for _ in range(forms.MAX_DEPTH):
        first = first.real if isinstance(first, v.LazyValue) else first
        if isinstance(first, v.TupleValue | v.ListValue) and first.cls in (list, tuple):
            first = first.real or (v.Const(0) if first.table else packing.first_item(first))
        elif type(first) is list or type(first) is tuple:
            first = first[0] if first else None
    cls = first.cls if isinstance(first, v.Value) else type(first)
    if cls is not np.ndarray:
        return SHORT_FOR_NUMBERS if forms.number_type(cls) or cls is v.MixedNumber.cls else None
    size = first.tensor.type.size if isinstance(first, v.ArrayValue) else getattr(first, "size", 0)
    is_small = isinstance(size, int) and size < LARGE_ARRAY // 8
    return SHORT_FOR_ARRAYS if is_small else SHORT_FOR_LARGE_ARRAYS


def _unroll_if_short(t: Tracer, container: Container, index: v.Value) -> None:
    """Unroll a short loop whose index picks the items, as with the layers of a model."""
    number = index.number if isinstance(index, v.GraphNumber) else None
    if container.table or not isinstance(number, Sym) or not (short := short_length(container)):
        return
    names = symbols_in(number) - t.emitter.sizes.hints.keys()
    loops = {x.parent: x for x in t.emitter.region.enclosing() if x.is_loop and x.symbols & names}
    if any(name.startswith("u") for name in names):
        return
    if all(isinstance(x.trips, int) and x.trips <= short for x in loops.values()):
        for scope in reversed(t.open_regions):
            if scope.point.is_loop and scope.region in loops:
                is_costly = scope.has_long_body and short == SHORT_FOR_ARRAYS
                if is_costly and isinstance(scope.trips, int) and scope.trips > SHORT_FOR_NUMBERS:
                    return
                raise t.plans.refuse(scope.point, "it is short, and indexes a list", False)


def get_item(t: Tracer, value: v.Value, index: v.Value) -> v.Value | None:
    """Return ``value[index]`` from a table, or None if no table is needed or can be had."""
    t.tables.refusal = None
    if (container := as_container(value)) is None:
        return None
    packing.prepare(t, container)
    index = t.read(index)
    is_computed = isinstance(index, v.IN_GRAPH)
    if not is_computed and not is_moved(container):
        return _peek(t, container, index)
    if not is_integer(index):
        return None
    _unroll_if_short(t, container, index)
    with emitting():
        if (table := packing.table_of(t, container)) is None:
            _note_refusal(t, container)
            return None
        if is_computed:
            packing.note_use(t, table)
        at = _position(t, table, index)
        t.tables.last_read[container] = index
        return item_at(t, container, table, at)


def _peek(t: Tracer, container: Container, index: v.Value) -> v.Value | None:
    """Read a number at a known index of a long list that is packed, with no guard on it."""
    if container.cls is list and short_length(container) == SHORT_FOR_NUMBERS:
        t.tables.indexed_at.add((t.frames[-1], t.frames[-1].next - 1))
    if not isinstance(container, v.ListValue) or not packing.is_untouched(container):
        return None
    if index.cls is not int or len(container.real) <= SHORT_FOR_ARRAYS:
        return None
    if not t.plans.table(id(container.real)).is_read:
        t.tables.peeked.add(container)
        return None
    item = t.heap.list_item(container, index)
    if not isinstance(item, v.LazyValue) or not forms.number_type(item.cls):
        return item
    t.heap.guard_type(item.source, item.cls)
    return v.DynamicScalar(item.real, item.source, item.source.label in t.heap.dynamism.seen)


def are_indexed(t: Tracer, frame: v.AbstractFrame, loop: NaturalLoop) -> bool:
    """Return whether a loop that is being unrolled has subscripted a list of numbers."""
    return any((frame, index) in t.tables.indexed_at for index in loop.body)


def _note_refusal(t: Tracer, container: Container) -> None:
    name = container.source.label if container.source else f"the {container.cls.__name__}"
    why = t.plans.table(packing.plan_key(t, container)).refusal or packing.UNLIKE
    if why == packing.UNLIKE and container.cls is dict:
        why += ", or its keys are not ints that lie close together"
    t.tables.refusal = f"{name} is not packed into an array, since {why}"


def has_key(t: Tracer, mapping: v.Value, key: v.Value) -> v.Value | None:
    """Return ``key in mapping`` as the graph computes it, or None if no table is needed or had."""
    if not isinstance(container := as_container(mapping), v.DictValue):
        return None
    packing.prepare(t, container)
    is_computed = isinstance(key := t.read(key), v.IN_GRAPH)
    if not (is_computed or is_moved(container)) or not is_integer(key):
        return None
    with emitting():
        if (table := packing.table_of(t, container)) is None or table.present is None:
            return None
        packing.note_use(t, table)
        emitter, at = t.emitter, dim_of(t, key) - table.first_key
        nearest = emitter.sizes.minimum(emitter.sizes.maximum(at, 0), table.length - 1)
        is_there = scalars.as_python(library.get_item(emitter, table.present, nearest))
        return v.GraphNumber(
            scalars.apply(emitter, "and", is_there, scalars.apply(emitter, "eq", at, nearest))
        )


def item_at(t: Tracer, container: Container, table: v.Table, at: Dim) -> v.Value:
    """Return the item at a position that is known to be in range."""
    form = table.form
    if isinstance(form, forms.Rows):
        return picks.value_of(t, _pick(t, container, table, at), form.cls)
    if not forms.holds_arrays(form):
        item = _item(t, form, iter(table.columns), at, None)
        is_known = container.table is None and not container.logs
        is_short = isinstance(table.length, int) and table.length <= MAX_NAMED
        if packing.is_untouched(container) or (is_known and is_short):
            t.tables.picked_items[item] = _pick(t, container, table, at)
        return item
    pick = _pick(t, container, table, at)
    assert isinstance(pick.root, Container)
    whole = packing.table_of(t, pick.root)
    assert whole is not None
    return _item(t, form, iter(whole.columns), at, pick)


def _item(
    t: Tracer, form: forms.Form, parts: Iterator[Tensor], at: Dim, pick: v.Pick | None
) -> v.Value:
    """Read an item out of the next columns. With a ``pick``, they are those of its root."""
    if isinstance(form, forms.Numbers):
        path = pick.path if pick else (at,)
        elements = [library.get_item(t.emitter, next(parts), path) for _ in form.dtypes]
        return columns.number_from(form, elements)
    if isinstance(form, forms.Fields):
        items = []
        for place, inner in enumerate(form.forms):
            within = pick and replace(pick, fields=(*pick.fields, place))
            items.append(_item(t, inner, parts, at, within))
        return v.TupleValue(items)
    assert pick is not None
    return picks.value_of(t, replace(pick, column=next(parts)), np.ndarray)


def _pick(t: Tracer, container: Container, table: v.Table, at: Dim) -> v.Pick:
    """Return how generated code finds the very object that is at a position."""
    path: tuple[Dim, ...] = (at,)
    lengths: tuple[Dim, ...] = (table.length,)
    root, first_key = container, table.first_key
    if isinstance(above := container.table, v.Pick):
        assert isinstance(above.root, Container)
        root, first_key = above.root, above.first_key
        path, lengths = (*above.path, *path), (*above.lengths, *lengths)
    versions, keys = packing.versions_above(root, len(path)), [x.key for x in table.packings]
    holder = _frozen(t, root, len(path)) if versions else root
    region = table.packings[0].region
    return v.Pick(root, holder, path, lengths, versions, keys, region, 0 if versions else first_key)


def _frozen(t: Tracer, value: v.Value, levels: int) -> v.Value:
    """Return nested tuples of what a container holds now. It may change, or be filled, later."""
    if not levels:
        return value
    container = t.read(value)
    assert isinstance(container, Container)
    items = packing.dense_items(t, container)[0]
    return v.TupleValue([_frozen(t, item, levels - 1) for item in items])


def set_item(t: Tracer, target: v.Value, index: v.Value, value: v.Value) -> bool:
    """Do ``target[index] = value`` in a table, and return whether that could be done."""
    t.tables.refusal = None
    if (container := as_container(target)) is None or container.cls is tuple:
        return False
    packing.prepare(t, container)
    index = t.read(index)
    is_computed = isinstance(index, v.IN_GRAPH)
    if not (is_computed or is_moved(container)) or not is_integer(index):
        return False
    if not forms.number_type(value.cls) and not isinstance(value, v.MixedNumber):
        return False
    if container.cls is dict and not _has_key_already(t, container, index):
        return False
    if not (types := number_types(value := t.read(value))) or columns.needs_identity(t, value):
        return False
    if not container.table and short_length(container) != SHORT_FOR_NUMBERS:
        return False
    _unroll_if_short(t, container, index)
    with emitting():
        table = packing.writable_table(t, container)
        if table is None or not isinstance(form := table.form, forms.Numbers):
            _note_refusal(t, container)
            return False
        if not set(types) <= set(form.types):
            return _widen(t, table, form, types)
        if is_computed:
            packing.note_use(t, table)
        at = _position(t, table, index)
        for column, part in zip(table.columns, columns.parts_of(t, form, value), strict=True):
            library.set_item(t.emitter, column, at, part)
        if table.written is not None:
            library.set_item(t.emitter, table.written, at, True)
    table.last_write = next(v.serials)
    t.tables.written.append(container)
    return True


def _has_key_already(t: Tracer, mapping: Container, key: v.Value) -> bool:
    """Return whether a store is expected to replace a value. One that adds a key fails a check."""
    if t.tables.last_read.get(mapping, v.NONE) is key:
        return True
    if mapping not in t.tables.last_read or (table := packing.table_of(t, mapping)) is None:
        return False
    if not isinstance(key, v.Const) and not isinstance(getattr(key, "number", None), Sym):
        return True  # The data picks among the keys of a dict that it also reads.
    at, sizes = dim_of(t, key) - table.first_key, t.emitter.sizes
    count = len(mapping.real if mapping.source else mapping.items)
    is_full = sizes.is_backed(table.length) and sizes.hint(table.length) == count
    return is_full and sizes.proves(at) and sizes.proves(table.length - 1 - at)


def _widen(t: Tracer, table: v.Table, form: forms.Numbers, types: list[TensorType]) -> bool:
    """Retrace with a table that also holds numbers of these types. Return False if none can."""
    plans = [t.plans.table(each.key) for each in table.packings]
    if forms.widened(form, types) is None or all(set(types) <= plan.types for plan in plans):
        return False
    for plan in plans:
        plan.types |= set(types)
    raise Retrace
