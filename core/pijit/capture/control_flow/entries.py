"""Chooses the phi type by which a log takes its entries apart into columns."""

import types
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pijit.capture.control_flow import columns, merging
from pijit.capture.control_flow.phi_types import (
    IGNORED,
    ContainerPhi,
    InvariantPhi,
    OptionalPhi,
    PhiType,
    TypeConflict,
    items_of,
    number_types,
    unless_none,
)
from pijit.capture.guards.aliasing import is_one_object
from pijit.capture.model import data, forms
from pijit.capture.model import values as v
from pijit.capture.model.describe import class_name
from pijit.capture.model.plans import ControlPoint, Retrace
from pijit.capture.tracer import Tracer
from pijit.emitter.building.control import RegionOutput
from pijit.emitter.building.tensor import Tensor, Unsupported
from pijit.ir import layout, ops
from pijit.ir.symbolic import Dim
from pijit.ir.types import TensorType

MAX_FIELDS = 32
_INT = TensorType.of_python(int)


class RowPhi(PhiType, frozen=True):
    """An array, which is logged as a copy and a label."""

    type: TensorType

    def types(self) -> list[TensorType]:
        return [self.type, _INT]

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        assert isinstance(value, v.ArrayValue)
        return [value.tensor, t.aliases.labels.tensor(value.tensor)]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        x = next(tensors)
        t.aliases.labels.copied[x] = next(tensors)
        return v.ArrayValue(x)


class ChoicePhi(PhiType, frozen=True):
    """One of a few objects that are older than the log, such as strings. An int says which."""

    options: tuple[v.Value, ...]

    def types(self) -> list[TensorType]:
        return [_INT]

    def parts(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        if value is IGNORED:
            return [None]
        matches = [is_one_object(value, option) for option in self.options]
        return [t.emitter.constant(matches.index(True))]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        raise Unsupported("the graph decides which object it is")


class RowOfPhi(PhiType, frozen=True):
    """A view ``base[i]`` of an array that is older than the log. Only ``i`` is logged."""

    base: Tensor

    def types(self) -> list[TensorType]:
        return [_INT]

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        row = _as_row(value)
        assert row is not None
        return [t.emitter.emit(ops.SCALAR, value=row[1])]

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        raise Unsupported("a new view would not be the same object")


class NumbersPhi(PhiType, frozen=True):
    """A list of numbers that has a table, whose columns are logged as rows."""

    form: forms.Numbers
    length: Dim

    def types(self) -> list[TensorType]:
        return [TensorType.dense(dtype, (self.length,)) for dtype in self.form.dtypes]

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        assert isinstance(value, v.ListValue) and isinstance(value.table, v.Table)
        return columns.converted(t, value.table, self.form)

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        raise Unsupported("a new list would not be the same object")


class InstancePhi(PhiType, frozen=True):
    """A new object that is nothing but its attributes, as a dataclass's is."""

    cls: type
    attributes: ContainerPhi

    def types(self) -> list[TensorType]:
        return self.attributes.types()

    def take(self, t: Tracer, value: v.Value) -> Sequence[RegionOutput]:
        return self.attributes.take(t, _attributes(value))

    def build(
        self, t: Tracer, tensors: Iterator[Tensor], point: ControlPoint, known: PhiType
    ) -> v.Value:
        raise Unsupported("a new object would not be the same one")


def _attributes(value: v.Value) -> v.Value:
    assert isinstance(value, v.Object)
    return value.attributes or v.DictValue({})


def _is_plain_instance(value: v.Value) -> bool:
    if type(value) is not v.Object or value.source or value.constructor or value.slots:
        return False
    builtin = next(filter(data.is_immutable_class, data.mro(value.cls)))
    return builtin in (object, types.SimpleNamespace) and value.attributes is not None


def _as_row(value: v.Value) -> tuple[Tensor, Dim] | None:
    """Return the array and the index of a view ``base[i]``, or None for any other value."""
    x = value.tensor if isinstance(value, v.ArrayValue) else None
    if x is None or x.view is None or x.view[1] is not ops.RESHAPE or not x.ndim:
        return None
    if (sliced := x.view[0].view) is None or sliced[1] is not ops.SLICE:
        return None
    base, _, attrs = sliced
    (index, *starts), (size, *shape) = attrs["starts"], attrs["shape"]
    is_whole = not any(starts) and set(attrs["steps"]) == {1} and size == 1
    is_row = is_whole and x.shape == base.shape[1:] == tuple(shape) and x.writable == base.writable
    return (base, index) if is_row else None


def _numbers_type(t: Tracer, lists: Sequence[v.Value]) -> NumbersPhi | None:
    found = [x.table for x in lists if isinstance(x, v.ListValue) and x.source is None]
    held = [x for x in found if isinstance(x, v.Table) and not (x.is_part or x.written)]
    known = [x.form for x in held if isinstance(x.form, forms.Numbers)]
    if len(known) < len(lists):
        return None
    if not all(t.emitter.sizes.equal(table.length, held[0].length) for table in held):
        raise Unsupported("the lists that it gets differ in length")
    form = forms.numbers(type for each in known for type in each.types)
    return NumbersPhi(form, held[0].length) if form else None


def entry_type(
    t: Tracer, values: Sequence[v.Value], is_older: Callable[[v.Value], bool]
) -> PhiType:
    """Return the phi type that holds all these entries, or raise ``Unsupported``.

    ``is_older`` says whether a value is one and the same object whenever the log gets it.
    """
    values = [t.read(x) if x.cls in data.SCALARS or x.cls is np.ndarray else x for x in values]
    values = list(map(v.peek, values))
    if all(map(number_types, values)):
        given = [merging.Incoming(value, None) for value in values]
        phi = merging.phi_type_of(t, "an item", given, changes=True)
        if isinstance(phi, TypeConflict):
            raise Unsupported("its items are numbers of too many types")
        return phi
    if all(map(is_older, values)):
        options = [x for n, x in enumerate(values) if not _is_among(x, values[:n])]
        if len(options) == 1:
            return InvariantPhi(options[0])
        if not all(x.cls is np.ndarray for x in options):
            return ChoicePhi(tuple(options))
    present = [x for x in map(unless_none, values) if x is not IGNORED]
    if present != values:
        return OptionalPhi(entry_type(t, present, is_older))
    (base, *others) = {row and row[0] for row in map(_as_row, values)}
    if base and not others and is_older(v.ArrayValue(base)) and base.storage not in t.tables.copies:
        return RowOfPhi(base)
    if numbers := _numbers_type(t, values):
        return numbers
    if all(_is_plain_instance(x) and x.cls is values[0].cls for x in values):
        fields = _container_type(t, list(map(_attributes, values)), is_older)
        return InstancePhi(values[0].cls, fields)
    if all(isinstance(x, v.ArrayValue) and x.cls is np.ndarray for x in values):
        return _row_type(t, [x.tensor for x in values if isinstance(x, v.ArrayValue)])
    if any(isinstance(x, v.DictValue) and x.is_attributes for x in values):
        raise Unsupported("it gets an object's own dict")
    return _container_type(t, list(map(t.read, values)), is_older)


def _is_among(value: v.Value, others: Sequence[v.Value]) -> bool:
    return any(is_one_object(value, other) for other in others)


def _row_type(t: Tracer, arrays: Sequence[Tensor]) -> RowPhi:
    if not t.plans.labels_arrays:
        t.plans.labels_arrays = True
        raise Retrace
    first, *others = (
        TensorType.dense(x.dtype, x.shape, layout.copy_order(x.type, "K")) for x in arrays
    )
    for other in others:
        if (other.dtype, other.rank) != (first.dtype, first.rank):
            raise Unsupported("its items are arrays of several dtypes or shapes")
        pairs = zip((*first.shape, *first.strides), (*other.shape, *other.strides), strict=True)
        if not all(t.emitter.sizes.equal(*pair) for pair in pairs):
            raise Unsupported("its items are arrays of several shapes or memory orders")
    return RowPhi(first)


def _keys(value: v.Value) -> tuple[str, ...] | int | None:
    """Return a dict's keys or a sequence's length, or None if a new one cannot stand for it."""
    if not isinstance(value, v.Object) or value.table or value.logs:
        return None
    if isinstance(value, v.TupleValue):
        return None if value.attributes and value.attributes.items else len(value.items)
    if value.source is not None:
        return None
    if isinstance(value, v.ListValue) and value.cls is list:
        return len(value.items)
    if isinstance(value, v.DictValue) and value.cls is dict:
        return tuple(value.items) if all(type(key) is str for key in value.items) else None
    return None


def _container_type(
    t: Tracer, values: Sequence[v.Value], is_older: Callable[[v.Value], bool]
) -> ContainerPhi:
    (cls, keys), *others = {(value.cls, _keys(value)) for value in values}
    if others:
        raise Unsupported("its items are of several kinds")
    if keys is None or len(items_of(values[0])) > MAX_FIELDS:
        raise Unsupported(f"a graph cannot hold such a {class_name(cls)} as an item")
    with t.nested():
        fields = zip(*map(items_of, values), strict=True)
        phis = tuple(entry_type(t, field, is_older) for field in fields)
    return ContainerPhi(cls, phis, () if isinstance(keys, int) else keys)


def _inner(phi: PhiType) -> Sequence[PhiType]:
    if isinstance(phi, OptionalPhi):
        return [phi.phi]
    if isinstance(phi, InstancePhi):
        return [phi.attributes]
    return phi.phis if isinstance(phi, ContainerPhi) else []


def has_identity(phi: PhiType) -> bool:
    """Return whether an entry of this type holds a new object that no label keeps track of."""
    is_mutable = isinstance(phi, ContainerPhi) and phi.cls in (list, dict)
    is_new = is_mutable or isinstance(phi, NumbersPhi | InstancePhi | RowOfPhi)
    return is_new or any(map(has_identity, _inner(phi)))


def holds_arrays(phi: PhiType) -> list[bool]:
    """Return, for each column, whether its rows are copies of the program's arrays."""
    if isinstance(phi, RowPhi):
        return [True, False]
    inner = [each for part in _inner(phi) for each in holds_arrays(part)]
    return [False] * (len(phi.types()) - len(inner)) + inner


def require_loggable(t: Tracer, phi: PhiType, value: v.Value, roots: Sequence[v.Value]) -> None:
    """Raise ``Unsupported`` if the program could tell an entry from the copy that a log makes."""
    if value is IGNORED:
        return
    value = v.peek(value)
    if isinstance(phi, OptionalPhi):
        require_loggable(t, phi.phi, unless_none(value), roots)
    elif has_identity(phi) and t.aliases.references(value, roots) > 1:
        raise Unsupported(f"the {class_name(value.cls)} that it gets has another name too")
    elif isinstance(phi, InstancePhi):
        require_loggable(t, phi.attributes, _attributes(value), roots)
    elif isinstance(phi, ContainerPhi):
        for pair in zip(phi.phis, items_of(value), strict=True):
            require_loggable(t, *pair, roots)
    elif isinstance(phi, RowPhi):
        assert isinstance(value, v.ArrayValue)
        x, aliases = value.tensor, t.aliases
        if not aliases.with_twins(x.storage).isdisjoint(aliases.exchanged_at):
            raise Unsupported("the array that it gets is swapped with another")
        is_view = x.storage in aliases.copied_views or x.storage in aliases.compacted
        if x.view:  # All of a new array in another shape is as good as its copy.
            is_whole = x.type.is_dense and x.type.size == x.base.type.size
            is_view |= not (is_whole and aliases.is_only_name(x, roots))
        if is_view or not x.writable:
            raise Unsupported("the array that it gets is a view or is read-only")


def objects_of(phi: PhiType) -> Iterator[v.Value]:
    """Yield the objects that entries of this type may hold as they are."""
    if isinstance(phi, InvariantPhi):
        yield phi.value
    elif isinstance(phi, ChoicePhi):
        yield from phi.options
    elif isinstance(phi, RowOfPhi):
        yield v.ArrayValue(phi.base)
    for inner in _inner(phi):
        yield from objects_of(inner)
