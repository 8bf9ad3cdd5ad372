"""Traces subscripts and ``**``, by Python's own dispatch rules."""

from typing import Any

import numpy as np

from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.model.breaks import raises
from pijit.capture.model.describe import class_name
from pijit.capture.protocols import aggregates, arrays, attributes, logged, polyfills
from pijit.capture.protocols.packed import packed_lists, tables
from pijit.capture.tracer import Tracer
from pijit.emitter import library


def mapping_entries(t: Tracer, mapping: v.Value) -> dict[Any, v.Value]:
    """Return the items that ``**mapping`` gives."""
    mapping = t.read(mapping)
    if not isinstance(mapping, v.DictValue) or mapping.cls is not dict:
        if attributes.find(t, mapping.cls, "keys") is None:
            raise raises(f"a {class_name(mapping.cls)} is not a mapping")
        mapping = t.call_python(polyfills.mapping_to_dict, mapping)
    assert isinstance(mapping, v.DictValue)
    return t.heap.entries(mapping)


def _with_arrays_for_long_lists(t: Tracer, index: v.Value) -> v.Value:
    """Return an array's index, with each long or growing list in it as the array that it means."""

    def converted(item: v.Value) -> v.Value:
        return (aggregates.as_array(t, item) if item.cls is list else None) or item

    if isinstance(index, v.TupleValue) and index.cls is tuple and index.source is None:
        return v.TupleValue([converted(item) for item in index.items])
    return converted(index)


def get_item(t: Tracer, container: v.Value, index: v.Value) -> v.Value:
    container = t.read(container)
    if isinstance(container, v.ArrayValue):
        return arrays.get_item(t, container, _with_arrays_for_long_lists(t, index))
    if item := tables.get_item(t, container, index) or logged.get_item(t, container, index):
        return item
    if index.cls is slice and (part := packed_lists.copy_of(t, container, t.read(index))):
        return part
    if isinstance(container, v.ArrayFlags) and isinstance(index, v.Const):
        name = index.value
        if type(name) is str and name.isupper():
            return arrays.get_flag(t, container, name.lower())
    if isinstance(container, v.ListValue) and (item := t.heap.list_item(container, t.read(index))):
        return item
    if container.cls in (tuple, list) and isinstance(index, v.Const) and index.cls is int:
        items = t.heap.items(container)  # type: ignore[arg-type]
        if -len(items) <= index.value < len(items):
            return items[index.value]  # type: ignore[no-any-return]
    if isinstance(container, v.Object) and container.source:
        if container.real is np.s_:
            t.heap.guard(container.source, s.IS, np.s_)
            return index
        if lowering := library.SUBSCRIPTS.get(id(container.real)):
            t.heap.guard(container.source, s.IS, container.real)
            return arrays.call(t, container.source.label, lowering, [index], {})
    return _subscript(t, container, "__getitem__", index)


def set_item(t: Tracer, container: v.Value, index: v.Value, value: v.Value) -> None:
    container = t.read(container)
    if isinstance(container, v.ArrayValue):
        arrays.set_item(t, container, _with_arrays_for_long_lists(t, index), value)
    elif not tables.set_item(t, container, index, value):
        _subscript(t, container, "__setitem__", index, value)


def delete_item(t: Tracer, container: v.Value, index: v.Value) -> None:
    _subscript(t, t.read(container), "__delitem__", index)


def _subscript(t: Tracer, container: v.Value, name: str, *args: v.Value) -> v.Value:
    if (method := attributes.special(t, container, name)) is not None:
        return t.call(method, list(args))
    if isinstance(container, v.Const) and container.value in (list, dict, tuple, set, type):
        parameters = t.read(args[0])
        items = parameters.items if isinstance(parameters, v.TupleValue) else args
        given = [t.read(x) for x in items]
        known = [x.value for x in given if isinstance(x, v.Const)]
        if name == "__getitem__" and len(known) == len(given):
            return v.Const(container.value[tuple(known)])
    if issubclass(container.cls, type):
        raise attributes.unsupported(container, "a subscript")
    raise raises(f"a {class_name(container.cls)} has no {name}")
