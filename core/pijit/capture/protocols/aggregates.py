"""Traces ``sum``, ``min``, ``max`` and NumPy's functions on the whole of a long list."""

import operator
from contextlib import nullcontext
from typing import Any

import numpy as np

from pijit.capture.control_flow import columns
from pijit.capture.control_flow.logs import logs_of
from pijit.capture.model import forms
from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.protocols import arrays, logged
from pijit.capture.protocols.packed import packed_lists, packing, tables
from pijit.capture.tracer import Tracer
from pijit.emitter import library
from pijit.emitter.building import compensation, scalars
from pijit.emitter.building.graph_builder import MAX_CONSTANT_SIZE
from pijit.emitter.building.tensor import Tensor
from pijit.emitter.calls.registry import NumPy
from pijit.ir import ops
from pijit.ir.types import FLOAT64, INT64, TensorType

MAX_GUARDED_ARRAYS = 64
_EXACT_IN_FLOAT = 2.0**53
_INT, _FLOAT = TensorType.of_python(int), TensorType.of_python(float)
_PYTHON_NUMBERS = {id(bool), id(int), id(float)}
_CONVERSIONS = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
_ARRAY_ARGUMENTS: dict[int, int] = {
    **dict.fromkeys(map(id, (*_CONVERSIONS, np.stack, np.sort, np.argsort, np.diff)), 1),
    **dict.fromkeys(map(id, (np.sum, np.prod, np.cumsum, np.mean, np.var, np.std)), 1),
    **dict.fromkeys(map(id, (np.min, np.max, np.argmin, np.argmax, np.linalg.norm)), 1),
    **dict.fromkeys(map(id, (np.concatenate, np.vstack, np.hstack)), 1),
    **dict.fromkeys(map(id, (np.median, np.percentile, np.histogram, np.unique)), 1),
    **dict.fromkeys(map(id, (np.bincount, np.take, np.searchsorted, np.isin, np.cov)), 2),
    **dict.fromkeys(map(id, (np.dot, np.inner, np.outer, np.convolve, np.correlate)), 2),
    **dict.fromkeys(map(id, (np.where, np.interp, np.clip)), 3),
}
"""How many of a function's first arguments may as well be the arrays that ``np.array`` makes."""


def _holds_python_numbers(items: Any) -> bool:
    return forms.are_all(items, float) or set(map(id, map(type, items))) <= _PYTHON_NUMBERS


def _before_the_graph(t: Tracer, function: Any, sequence: v.Object) -> v.Value | None:
    """Have generated code call the builtin itself, on a list that is as the caller left it."""
    source, heap = sequence.source, t.heap
    if source is None or sequence.version or not _holds_python_numbers(sequence.real):
        return None
    try:
        example = function(sequence.real)
    except OverflowError:
        return None
    label = f"{source.label} holds Python numbers"
    heap.guard(t.guards.call(_holds_python_numbers, source, label=label), s.IS, True, source)
    result = t.guards.call(function, source)
    heap.guard_type(result, type(example))
    return v.DynamicScalar(example, result, result.label in heap.dynamism.seen)


def _is_known(sequence: v.Object) -> bool:
    """Return whether the frame made a sequence of items that tracing can go through."""
    return sequence.table is None and not sequence.logs and not packing.is_untouched(sequence)


def _is_long(t: Tracer, value: v.Value) -> bool:
    has_logs = value.cls is list and bool(logs_of(value))
    return has_logs or packed_lists.is_long(t, value, arrays.MAX_GUARDED_NUMBERS)


def _table_of(t: Tracer, sequence: v.ListValue | v.TupleValue) -> v.Table | None:
    if isinstance(sequence, v.ListValue) and sequence.logs:
        return logged.table_of(t, sequence)
    return packing.table_of(t, sequence)


def reduce(t: Tracer, function: Any, iterable: v.Value) -> v.Value | None:
    """Return ``sum``, ``min`` or ``max`` of a long list of numbers, or None for any other value."""
    if iterable.cls not in (list, tuple) or not _is_long(t, value := t.read(iterable)):
        return None
    assert isinstance(value, v.ListValue | v.TupleValue)
    if _is_known(value):
        return None
    if (answer := _before_the_graph(t, function, value)) is not None:
        return answer
    with tables.emitting():
        table = _table_of(t, value)
        if table is None or not isinstance(form := table.form, forms.Numbers):
            return None
        if len(form.types) > 1 and form.types[1].dtype not in (INT64, FLOAT64):
            return None
        if form.types[-1].dtype.kind == "c":
            return None
        packing.note_use(t, table, table.length)
        t.emitter.require(table.length - 1, "a list is not empty", invalid=False)
        if function is sum:
            return _total(t, form, table.columns)
        at = t.emitter.extract(_extreme(t, function, form, table.columns), (0, table.length - 1))
        return tables.item_at(t, value, table, at)


def _extreme(t: Tracer, function: Any, form: forms.Numbers, parts: list[Tensor]) -> Tensor:
    """Return the position of the item that Python picks: it skips each NaN but a leading one."""
    xp, x = NumPy(t.emitter), parts[len(form.types) - 1]
    if x.dtype.kind == "f":
        if parts[0].dtype.kind in "iu":
            _check_exact(t, parts[0])
        x = xp.where(xp.isnan(x), library.get_item(t.emitter, x, 0), x)
    at: Tensor = xp.argmin(x) if function is min else xp.argmax(x)
    return at


def _check_exact(t: Tracer, ints: Tensor, limit: float = _EXACT_IN_FLOAT) -> None:
    """Check that no sum of some of these ints passes the limit."""
    xp = NumPy(t.emitter)
    size = xp.sum(xp.absolute(t.emitter.cast(ints, FLOAT64)))
    t.emitter.check(xp.less(size, limit), "the ints of a list are small enough for the graph")


def _running(t: Tracer, x: Tensor) -> Tensor:
    """Return the totals of adding the elements one after another, in their own dtype."""
    totals: Tensor = NumPy(t.emitter).cumsum(x, dtype=x.dtype)
    return totals


def _last(t: Tracer, totals: Tensor) -> Tensor:
    """Return the last total. Python starts from 0, which makes -0.0 into 0.0."""
    last: Tensor = NumPy(t.emitter).add(library.get_item(t.emitter, totals, -1), 0)
    return last


def _total(t: Tracer, form: forms.Numbers, parts: list[Tensor]) -> v.Value | None:
    emitter, xp, weak, strong = t.emitter, NumPy(t.emitter), form.types[0], form.types[-1]
    x = parts[len(form.types) - 1]
    if weak.python and strong.python and strong.dtype.kind in "bi":
        _check_exact(t, x, 2.0**62)
        return v.GraphNumber(scalars.as_python(xp.sum(emitter.cast(x, INT64))))
    if weak is strong and not weak.python:
        if x.dtype.kind in "iu":  # NumPy's scalars warn of an overflow, which a scan does not see.
            _check_exact(t, x, np.iinfo(x.dtype).max * (1 - 2.0**-20) + 1)
        with arrays.standing_for(t, operator.add, [strong, strong], {}):
            terms = emitter.cast(x, INT64) if x.dtype.kind == "b" else x
            return v.ArrayValue(_last(t, _running(t, terms)))
    if weak not in (_INT, _FLOAT):
        return None
    with nullcontext() if strong.python else arrays.standing_for(t, operator.add, [strong] * 2, {}):
        totals, is_weak = _running(t, x), parts[2] if weak is not strong else None
    total = _last(t, totals)
    if weak == _INT:
        _check_exact(t, parts[0])
    if compensation.IS_COMPENSATED and _FLOAT in form.types:
        error = _gathered_error(t, x, totals, is_weak, weak)
        if strong == _FLOAT:
            total = compensation.corrected(emitter, total, error)
        else:
            emitter.check(xp.equal(error, 0), "a sum is exact up to its first NumPy scalar")
    if is_weak is None:
        return v.GraphNumber(scalars.as_python(total))
    weak_total = xp.sum(parts[0]) if weak == _INT else emitter.emit(ops.COPY, total)
    return columns.number_from(form, [weak_total, total, xp.all(is_weak)])


def _gathered_error(
    t: Tracer, x: Tensor, totals: Tensor, is_weak: Tensor | None, weak: TensorType
) -> Tensor:
    """Return the rounding error that Python's ``sum`` has gathered when it adds it back."""
    emitter, xp = t.emitter, NumPy(t.emitter)

    def shifted(values: Tensor) -> Tensor:
        result: Tensor = xp.zeros_like(values)
        earlier = library.get_item(emitter, values, slice(None, -1))
        library.set_item(emitter, result, slice(1, None), earlier)
        return result

    errors = compensation.rounding_error(emitter, shifted(totals), x, totals)
    if is_weak is not None:
        strong_so_far = xp.cumsum(xp.logical_not(is_weak))
        if weak == _FLOAT:  # The first NumPy scalar ends the compensation.
            counts = xp.equal(strong_so_far, 0)
        else:  # It starts after the first float.
            counts = xp.greater(shifted(strong_so_far), 0)
            if not compensation.COMPENSATES_INTS:
                counts = xp.logical_and(counts, xp.logical_not(is_weak))
        errors = xp.where(counts, errors, 0.0)
    return _last(t, _running(t, errors))


def as_array(t: Tracer, value: v.Value) -> v.ArrayValue | None:
    """Return ``np.array(value)`` for a long list or tuple, or None for any other value."""
    if value.cls not in (list, tuple) or not _is_long(t, value := t.read(value)):
        return None
    assert isinstance(value, v.ListValue | v.TupleValue)
    is_plain = _is_known(value) and not packing.has_packed_rows(value)
    if is_plain and len(value.items) <= MAX_CONSTANT_SIZE:
        return None
    is_outside = packing.is_untouched(value)
    if is_outside and type(value.real[0]) is np.ndarray and len(value.real) <= MAX_GUARDED_ARRAYS:
        return None
    with tables.emitting():
        if (table := _table_of(t, value)) is None:
            return None
        form, xp = forms.innermost(table.form), NumPy(t.emitter)
        if isinstance(form, forms.Fields):
            if len(set(form.forms)) > 1 or len(table.columns) > len(form.forms):
                return None
            x = xp.stack(table.columns, forms.depth(table.form))
        elif isinstance(form, forms.Numbers) and len(form.types) > 1:
            weak, x, is_weak = table.columns
            if np.result_type(weak.dtype, x.dtype) != x.dtype:
                return None
            if weak.dtype != x.dtype:
                t.emitter.check(xp.logical_not(xp.all(is_weak)), f"a list holds a {x.dtype} number")
            x = t.emitter.copy(x)
        else:
            x = t.emitter.copy(table.columns[0])
        if x.ndim > 1 or x.dtype != FLOAT64:  # An empty list gives a vector of floats.
            t.emitter.require(table.length - 1, "a list is not empty", invalid=False)
        packing.note_use(t, table, table.packings[0].items if is_outside else table.length)
    return v.ArrayValue(x)


def _array_arguments(function: Any) -> range:
    if function is np.ufunc.at:
        return range(2, 4)  # The ufunc and the target come first.
    is_ufunc = type(function) is np.ufunc
    return range(function.nin if is_ufunc else _ARRAY_ARGUMENTS.get(id(function), 0))


def call_numpy(
    t: Tracer,
    function: Any,
    name: str,
    lowering: Any,
    args: list[v.Value],
    kwargs: dict[str, v.Value],
) -> v.Value | None:
    """Emit a NumPy function that is given a long list as an array, or else return None."""
    places = () if "copy" in kwargs else _array_arguments(function)
    converted = [as_array(t, arg) if at in places else None for at, arg in enumerate(args)]
    if not any(converted):
        return None
    operands = [new or old for new, old in zip(converted, args, strict=True)]
    result = arrays.call(t, name, lowering, operands, kwargs, function)
    if function in _CONVERSIONS and converted[0] and isinstance(result, v.ArrayValue):
        given, wanted = converted[0].tensor.dtype, result.tensor.dtype
        # NumPy refuses a Python number that does not fit a dtype, where a cast would wrap it.
        if not np.can_cast(given, wanted) and not given.kind == wanted.kind == "f":
            raise arrays.needs_value(f"converting a long list to {wanted}")
    return result
