"""Traces ``is``, and finds the real objects that stand for values as keys."""

import enum
from functools import partial, reduce
from operator import eq, ne
from typing import Any, TypeGuard

import numpy as np

from pijit.capture.bytecode.instructions import Marker
from pijit.capture.control_flow.phi_types import is_sentinel
from pijit.capture.model import data
from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason, raises
from pijit.capture.model.describe import class_name
from pijit.capture.protocols import arrays, attributes, conversions, folding
from pijit.capture.registry import NotHandled
from pijit.capture.tracer import Tracer
from pijit.emitter.building import scalars


def identical(t: Tracer, left: v.Value, right: v.Value) -> v.Value:
    """Return ``left is right``, which the graph may compute against None or a sentinel."""
    for one, other in ((left, right), (right, left)):
        if isinstance(one, v.MaybeNone) and t.heap.is_same(other, None):
            return one.is_none
        is_literal = isinstance(other, v.Const) and other.cls is bool
        if isinstance(one, v.GraphNumber) and one.cls is bool and is_literal:
            return conversions.to_bool(t, one, negated=not conversions.truth(t, other))
        if one in t.aliases.sentinel_choices and (answer := _is_sentinel(t, one, other)):
            return answer
    return v.boolean(is_same(t, left, right))


def _is_sentinel(t: Tracer, picked: v.Value, other: v.Value) -> v.Value | None:
    """Return ``picked is other`` as the graph computes it, or None if the tag cannot tell."""
    if other.source is None and not isinstance(other, v.Const):
        return None
    choice, other = t.aliases.sentinel_choices[picked], t.read(other)
    # Any small int that the graph computes is the same object as an equal one.
    if not is_sentinel(t, other) or (isinstance(other, v.DynamicScalar) and other.cls is int):
        return None
    numbers = [n for n in sorted(choice.numbers) if is_same(t, t.aliases.sentinels[n - 1], other)]
    if not numbers:
        return None
    tests = [scalars.apply(t.emitter, "eq", choice.tag, number) for number in numbers]
    return v.GraphNumber(reduce(partial(scalars.apply, t.emitter, "or"), tests))


def is_same(t: Tracer, left: v.Value, right: v.Value) -> bool:
    """Return whether two values are one object. Break if that cannot be known while tracing."""
    if left is right:
        return True
    if _graph_decides_identity(t, left, right) or _graph_decides_identity(t, right, left):
        message = "only the running graph knows whether these two are one object"
        raise BreakRequest(Reason.DATA_DEPENDENT_VALUE, message)
    if any(isinstance(side, v.MixedNumber | v.MaybeNone) for side in (left, right)):
        return False
    for one, other in ((left, right), (right, left)):
        if _is_unique(one):
            if other.cls is bool and isinstance(t.read(other), v.DynamicScalar):
                return one.cls is bool and conversions.truth(t, other) == one.value
            return t.heap.is_same(other, one.value)
    if t.heap.class_of(left) is not t.heap.class_of(right):
        return False
    if left.source is not None and right.source is not None:
        same = _real(t, left) is _real(t, right)
        t.heap.guard_pair(left.source, s.IS if same else s.IS_NOT, right.source)
        return same
    left, right = t.read(left), t.read(right)
    if left is right:
        return True
    is_local = not left.source and not right.source
    if is_local and type(left) is type(right) is v.Const and _real(t, left) is _real(t, right):
        return True
    if left.cls is bool:
        return folding.constant(t, left) is folding.constant(t, right)
    if left.cls in data.SINGLETONS or _is_unique(left):
        return is_same(t, left, right)
    is_scalar = isinstance(left, v.Const | v.DynamicScalar)
    # Unequal scalars are two objects, unless they are NaN.
    if is_scalar and not (_holds(t, eq, left, right) or _holds(t, ne, left, left)):
        return False
    is_iterator = isinstance(left, v.IteratorValue | v.GeneratorValue)
    is_shared = is_scalar or (isinstance(left, v.TraceOnlyValue) and not is_iterator)
    if is_shared or left.cls is tuple or left.cls in data.NUMPY_SCALARS:
        message = f"only Python knows if two {class_name(left.cls)}s are one object"
        raise BreakRequest(Reason.UNSUPPORTED_OBJECT, message)
    return False


def _is_unique(value: v.Value) -> TypeGuard[v.Const]:
    """Return whether a value is a constant that has no equal copy, such as None or a class."""
    if not isinstance(value, v.Const):
        return False
    return value.cls in (*data.SINGLETONS, bool) or not data.is_data(value.value)


def _holds(t: Tracer, comparison: Any, left: v.Value, right: v.Value) -> bool:
    return conversions.truth(t, t.call(v.Const(comparison), [left, right]))


def _hash_and_eq(t: Tracer, cls: type) -> list[Any]:
    return [attributes.real_object(attributes.find(t, cls, x)) for x in ("__hash__", "__eq__")]


def _graph_decides_identity(t: Tracer, value: v.Value, other: v.Value) -> bool:
    """Return whether the graph's path or numbers decide if the two are one object."""
    if isinstance(value, v.MaybeNone):
        return not (isinstance(other, v.LazyValue | v.Object) and t.heap.class_of(other) is Marker)
    if isinstance(value, v.GRAPH_NUMBERS):
        return isinstance(other, v.MixedNumber) or t.heap.class_of(other) in data.SCALARS
    if isinstance(value, v.Object) and isinstance(value.table, v.Pick):
        return other.cls is value.cls
    if not isinstance(value, v.ArrayValue) or other.cls is not np.ndarray:
        return False
    storage = value.tensor.storage
    is_copy = storage in t.tables.copies
    return is_copy or storage in t.aliases.exchanged_at or bool(t.aliases.twins.get(storage))


def _real(t: Tracer, value: v.Value) -> Any:
    if isinstance(value, v.Const):
        return value.value
    if isinstance(value, v.DynamicScalar):
        return value.example
    if isinstance(value, v.ArrayValue):
        return t.inputs.array_of(value.tensor)
    if isinstance(value, v.LazyValue | v.Object):
        return value.real
    raise attributes.unsupported(value, "id() or `is`")


def dict_key(t: Tracer, value: v.Value) -> Any:
    """Return what stands for a value as a dict's key: itself, if it hashes by identity."""
    value = t.read(value)
    is_plain = isinstance(value, v.Object) and value.constructor is None
    if is_plain and _hash_and_eq(t, value.cls) == [object.__hash__, object.__eq__]:
        assert isinstance(value, v.Object)
        value.is_key = True
        return value
    return key_of(t, value)


def key_of(t: Tracer, value: v.Value) -> Any:
    """Return the real object that stands for a value as a key or a set's member."""
    value = t.read(value)
    if isinstance(value, v.TupleValue) and value.cls is tuple:
        return tuple(key_of(t, item) for item in value.items)
    if isinstance(value, v.Const) and data.is_hashed_by_identity(value.value):
        return value.value
    if isinstance(value, v.Object) and value.source is not None:
        hooks = _hash_and_eq(t, value.cls)
        # The guard keeps the object alive, which only suits one that lives on anyway.
        if issubclass(value.cls, enum.Enum) and hooks == [enum.Enum.__hash__, object.__eq__]:
            t.heap.guard(value.source, s.IS, value.real)
            return value.real
    try:
        key = folding.constant(t, value)
        hash(key)
    except NotHandled:
        if isinstance(value, v.IN_GRAPH):
            raise arrays.needs_index(t, "a dict key or set item") from None
        message = f"a {class_name(value.cls)} as a dict key or set item is not traced"
        raise BreakRequest(Reason.UNSUPPORTED_OBJECT, message) from None
    except TypeError:
        raise raises(f"a {class_name(value.cls)} is not hashable") from None
    if key != key:
        message = "a NaN as a dict key or set item is not traced"
        raise BreakRequest(Reason.UNSUPPORTED_OBJECT, message)
    return key
