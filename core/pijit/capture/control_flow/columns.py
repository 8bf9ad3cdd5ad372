"""Moves abstract items into the columns of a table, and reads them out again."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from pijit.capture.bytecode import cfg
from pijit.capture.control_flow.phi_types import (
    MixedNumberPhi,
    NumberPhi,
    PhiType,
    is_sentinel,
    number_types,
)
from pijit.capture.model import forms
from pijit.capture.model import values as v
from pijit.capture.model.forms import Arrays, Fields, Form, Numbers, Rows
from pijit.capture.model.plans import ControlPoint
from pijit.capture.tracer import Tracer
from pijit.emitter import library
from pijit.emitter.building import scalars
from pijit.emitter.building.control import RegionOutput
from pijit.emitter.building.graph_builder import MAX_CONSTANT_SIZE
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.emitter.calls.operands import empty
from pijit.ir import ops
from pijit.ir.symbolic import Dim
from pijit.ir.types import Array, TensorType


def _rows(t: Tracer, items: Sequence[v.Value]) -> list[v.TupleValue | v.ListValue]:
    return [row for row in map(t.read, items) if isinstance(row, v.TupleValue | v.ListValue)]


def form_of(t: Tracer, items: Sequence[v.Value], levels: int = forms.MAX_DEPTH) -> Form | None:
    """Return the form of abstract items, or None if they are not alike."""
    distinct = list(dict.fromkeys(items))
    classes = {x.cls for x in distinct}
    if not distinct or not levels:
        return None
    if classes == {np.ndarray}:
        arrays = [x.tensor for x in map(t.read, distinct) if isinstance(x, v.ArrayValue)]
        if len(arrays) < len(distinct) or len({(x.dtype, x.ndim) for x in arrays}) > 1:
            return None
        first, equal = arrays[0], t.emitter.sizes.equal
        are_alike = all(
            x.type.is_c_contiguous and all(map(equal, x.shape, first.shape)) for x in arrays
        )
        return Arrays(first.dtype) if are_alike and first.ndim else None
    if classes in ({list}, {tuple}):
        rows = _rows(t, distinct)
        if any(row.table for row in rows):
            return _form_of_packed_rows(t, rows, levels)
        held = [t.heap.items(row) for row in rows]
        return forms.of_sequences(rows[0].cls, held, lambda inner: form_of(t, inner, levels - 1))
    if not all(forms.number_type(cls) or cls is v.MixedNumber.cls for cls in classes):
        return None
    types = [number_types(t.read(x)) for x in distinct]
    return forms.numbers(chain.from_iterable(types)) if all(types) else None


def _form_of_packed_rows(
    t: Tracer, rows: Sequence[v.TupleValue | v.ListValue], levels: int
) -> Form | None:
    """Return the form of lists of numbers, of which some have tables of their own."""
    types: list[TensorType] = []
    lengths: list[Dim] = []
    for row in rows:
        if isinstance(row.table, v.Table):
            form, length = row.table.form, row.table.length
        elif row.table is None and (found := form_of(t, t.heap.items(row), levels - 1)):
            form, length = found, len(row.items)
        else:
            return None
        if not isinstance(form, Numbers):
            return None
        types += form.types
        lengths.append(length)
    inner = forms.numbers(types)
    are_alike = all(t.emitter.sizes.equal(length, lengths[0]) for length in set(lengths))
    return Rows(list, inner) if inner and are_alike else None


def parts_of(t: Tracer, form: Numbers, value: v.Value) -> list[Tensor]:
    """Return what each column holds for a number."""
    phi = NumberPhi(*form.types) if len(form.types) == 1 else MixedNumberPhi(*form.types)
    return [t.emitter.tensor(part) for part in phi.parts(t, value)]


def stack(t: Tracer, form: Form, items: Sequence[v.Value]) -> list[Tensor]:
    """Return new columns that hold items of a form."""
    emitter = t.emitter
    if isinstance(form, Numbers):
        return _stack_numbers(t, form, items)
    if isinstance(form, Arrays):
        arrays = [x.tensor for x in map(t.read, items) if isinstance(x, v.ArrayValue)]
        column = empty(emitter, (len(items), *arrays[0].shape), form.dtype)
        for at, array in enumerate(arrays):
            library.set_item(emitter, column, at, array)
        return [column]
    rows = _rows(t, items)
    if isinstance(form, Fields):
        places = zip(form.forms, zip(*(row.items for row in rows), strict=True), strict=True)
        return [column for place in places for column in stack(t, *place)]
    if any(row.table for row in rows):
        return _stack_packed_rows(t, form.form, rows)
    flat = stack(t, form.form, [item for row in rows for item in t.heap.items(row)])
    lengths = len(rows), len(t.heap.items(rows[0]))
    return [emitter.view(ops.RESHAPE, x, shape=(*lengths, *x.shape[1:])) for x in flat]


def _stack_packed_rows(
    t: Tracer, form: Form, rows: Sequence[v.TupleValue | v.ListValue]
) -> list[Tensor]:
    assert isinstance(form, Numbers)
    packed = {at: row.table for at, row in enumerate(rows) if isinstance(row.table, v.Table)}
    if plain := next((row for row in rows if row.table is None), None):
        columns = stack(t, Rows(list, form), [plain if row.table else row for row in rows])
    else:
        columns = [empty(t.emitter, (len(rows), packed[0].length), x) for x in form.dtypes]
    for at, table in packed.items():
        for column, part in zip(columns, converted(t, table, form), strict=True):
            library.set_item(t.emitter, column, at, part)
    return columns


def _stack_numbers(t: Tracer, form: Numbers, items: Sequence[v.Value]) -> list[Tensor]:
    read = {item: t.read(item) for item in dict.fromkeys(items)}
    if len(read) == 1:
        return repeated(t, form, items[0], len(items))
    zero = form.types[-1].cls(0)
    known = {item: x.value if isinstance(x, v.Const) else zero for item, x in read.items()}
    if (arrays := form.pack(list(map(known.__getitem__, items)))) is None:
        raise Unsupported("a number in a list does not fit the graph's types")
    columns = [_constant(t, array) for array in arrays]
    if computed := {item for item, x in read.items() if not isinstance(x, v.Const)}:
        for at in (at for at, item in enumerate(items) if item in computed):
            for column, part in zip(columns, parts_of(t, form, items[at]), strict=True):
                library.set_item(t.emitter, column, at, part)
    return columns


def _constant(t: Tracer, array: Array) -> Tensor:
    """Return a new array with these contents. One that is too long for a constant is an input."""
    emitter = t.emitter
    if array.tobytes() == array[:1].tobytes() * len(array):
        return emitter.fill(array.shape, emitter.constant(array[0]))
    if array.size <= MAX_CONSTANT_SIZE:
        return emitter.copy(emitter.constant(array))
    value = t.inputs.read(array, t.guards.constant(array, "a list of constants"))
    assert isinstance(value, v.ArrayValue)
    return emitter.copy(value.tensor)


def repeated(t: Tracer, form: Numbers, item: v.Value, length: Dim) -> list[Tensor]:
    """Return the columns of ``[item] * length``."""
    return [t.emitter.fill((length,), part) for part in parts_of(t, form, item)]


def converted(t: Tracer, table: v.Table, form: Numbers) -> list[Tensor]:
    """Return the columns of a table of numbers as they are under a form that is no narrower."""
    if table.form == form:
        return table.columns
    assert isinstance(table.form, Numbers)
    emitter, (column,), (weak, strong) = t.emitter, table.columns, form.types
    is_weak = table.form.types == (weak,)
    weak_column = column if is_weak else emitter.fill(column.shape, emitter.constant(0, weak.dtype))
    flags = emitter.fill(column.shape, emitter.constant(is_weak))
    return [weak_column, emitter.cast(column, strong.dtype), flags]


def number_from(form: Numbers, parts: Sequence[Tensor]) -> v.Value:
    """Return the number that is made of one element of each column."""
    pairs = zip(form.types, parts, strict=False)
    weak, *strong = (scalars.as_python(x) if type.python else x for type, x in pairs)
    return (
        v.MixedNumber(weak, strong[0], scalars.as_python(parts[2])) if strong else v.of_tensor(weak)
    )


def list_of(t: Tracer, form: Numbers, columns: list[Tensor], *packings: v.Packing) -> v.ListValue:
    """Return a new list whose numbers are the elements of columns that nothing else uses."""
    made = v.ListValue([])
    made.table = v.Table(form, columns, packings)
    return made


def needs_identity(t: Tracer, number: v.Value) -> bool:
    """Return whether the program may notice that a number has passed through a table."""
    if not is_sentinel(t, number) and number not in t.aliases.sentinel_choices:
        return False
    real = getattr(number, "value", getattr(number, "example", 0))
    # ``in``, ``index`` and ``==`` on a list find a NaN only by its identity.
    return real != real or compares_identities(t)


def compares_identities(t: Tracer) -> bool:
    frames = (frame for frame in t.frames if not frame.is_library)
    return any(frame.decoded.analysis(cfg.compares_identities) for frame in frames)


def packed(value: v.Value) -> v.Value:
    """Return a copy with a table of a list of numbers that has logs, or else the value itself."""
    return value.logs[-1].packed() if isinstance(value, v.Object) and value.logs else value


class TablePhi(PhiType, frozen=True):
    """A list of numbers that nothing else refers to, which passes through as its columns."""

    form: Numbers
    length: Dim
    packings: tuple[v.Packing, ...]
    aside = "packings"

    def types(self) -> list[TensorType]:
        return [TensorType.dense(dtype, (self.length,)) for dtype in self.form.dtypes]

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        value = packed(value)
        assert isinstance(value, v.ListValue)
        if isinstance(value.table, v.Table):
            return converted(t, value.table, self.form)
        return stack(t, self.form, t.heap.items(value))

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        return list_of(t, self.form, [next(tensors) for _ in self.form.dtypes], *self.packings)


def table_phi(t: Tracer, lists: Sequence[v.ListValue]) -> TablePhi | None:
    """Return the phi type for like lists of numbers, of which some have tables, or else None."""
    tables = [each.table for each in lists if isinstance(each.table, v.Table)]
    if any(table.is_part for table in tables):
        return None
    initial = dict.fromkeys(item for each in lists for item in each.items)
    if any(needs_identity(t, v.peek(item)) for item in initial):
        return None
    if not isinstance(rows := _form_of_packed_rows(t, lists, 2), Rows):
        return None
    packings = {packing.key: packing for table in tables for packing in table.packings}
    planned = [type for key in packings for type in t.plans.table(key).types]
    form = forms.widened(rows.form, planned)
    if not isinstance(form, Numbers):
        return None
    return TablePhi(form, tables[0].length, tuple(packings.values()))
