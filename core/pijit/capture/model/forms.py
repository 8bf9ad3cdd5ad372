"""Forms: what the like items of a container are, and how they pack into arrays.

A container is packed into *columns*, whose first axis runs over its items. Generated code calls the
functions here before and after the graph. None of them runs any of the program's code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from operator import attrgetter, is_
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from pijit.ir.types import BOOL, PYTHON_DTYPES, Array, DType, TensorType, is_supported

MAX_FIELDS = 8
MAX_DEPTH = 4
MAX_ARRAY_BYTES = 1 << 26
"""Packing copies each array, which must not double the memory of a program that has much."""
MAX_KEYS_APART, SPARE_KEYS = 4, 4096
"""Each int between a dict's keys takes a place. It may have this many for each key, and more."""


def are_all(items: Iterable[Any], cls: type) -> bool:
    return all(map(is_, map(type, items), repeat(cls)))


class Numbers(Struct, frozen=True):
    """Numbers of one type, or of a weak and a strong type as in a ``MixedNumber``."""

    types: tuple[TensorType, ...]

    @property
    def dtypes(self) -> list[DType]:
        dtypes = [each.dtype for each in self.types]
        return dtypes if len(dtypes) == 1 else [*dtypes, BOOL]

    def holds(self, items: Sequence[Any]) -> bool:
        if len(self.types) == 1:
            return are_all(items, self.types[0].cls)
        return set(map(id, map(type, items))) <= {id(each.cls) for each in self.types}

    def pack(self, items: Sequence[Any]) -> list[Array] | None:
        if not self.holds(items):
            return None
        count, (weak, *strong) = len(items), self.types
        try:
            if not strong:
                return [np.fromiter(items, weak.dtype, count)]
            is_weak = np.fromiter(map(is_, map(type, items), repeat(weak.cls)), BOOL, count)
            objects, weak_column = np.fromiter(items, object, count), np.zeros(count, weak.dtype)
            weak_column[is_weak] = objects[is_weak]
            with np.errstate(all="ignore"):
                return [weak_column, np.fromiter(items, strong[0].dtype, count), is_weak]
        except OverflowError:
            return None

    def unpack(self, columns: Sequence[Array]) -> list[Any]:
        pairs = zip(self.types, columns, strict=False)
        weak, *strong = (x.tolist() if type.python else list(x) for type, x in pairs)
        if not strong:
            return weak
        rows = zip(weak, strong[0], columns[2].tolist(), strict=True)
        return [first if is_weak else second for first, second, is_weak in rows]

    def __str__(self) -> str:
        names = (f"{'Python' if x.python else 'NumPy'} {x.cls.__name__}s" for x in self.types)
        return " or ".join(names)


class Arrays(Struct, frozen=True):
    """Arrays in C order, of one dtype and one shape."""

    dtype: DType

    @property
    def dtypes(self) -> list[DType]:
        return [self.dtype]

    def pack(self, items: Sequence[Any]) -> list[Array] | None:
        if not are_all(items, np.ndarray) or not items[0].ndim:
            return None
        if len(items) * items[0].nbytes > MAX_ARRAY_BYTES:
            return None
        layouts = map(attrgetter("shape", "flags.c_contiguous"), items)
        if set(layouts) != {(items[0].shape, True)}:
            return None
        dtypes = {id(x.dtype): x.dtype for x in items}.values()
        if not all(is_supported(dtype) and dtype == self.dtype for dtype in dtypes):
            return None
        return [np.array(items, self.dtype)]

    def __str__(self) -> str:
        return f"{self.dtype} arrays of one shape"


class Fields(Struct, frozen=True):
    """Short tuples, with a form for each place."""

    forms: tuple[Form, ...]

    @property
    def dtypes(self) -> list[DType]:
        return [dtype for form in self.forms for dtype in form.dtypes]

    def pack(self, items: Sequence[Any]) -> list[Array] | None:
        if not are_all(items, tuple) or set(map(len, items)) != {len(self.forms)}:
            return None
        columns: list[Array] = []
        for place, form in enumerate(self.forms):
            if (packed := form.pack([item[place] for item in items])) is None:
                return None
            columns += packed
        return columns

    def __str__(self) -> str:
        return f"tuples of ({', '.join(map(str, self.forms))})"


class Rows(Struct, frozen=True):
    """Lists, or long tuples, of one length. Each adds an axis to the columns."""

    cls: type
    form: Form

    @property
    def dtypes(self) -> list[DType]:
        return self.form.dtypes

    def pack(self, items: Sequence[Any]) -> list[Array] | None:
        if not are_all(items, self.cls) or len(set(map(len, items))) != 1 or not items[0]:
            return None
        columns = self.form.pack(list(chain.from_iterable(items)))
        shape = len(items), len(items[0])
        return columns and [x.reshape(*shape, *x.shape[1:]) for x in columns]

    def __str__(self) -> str:
        return f"{self.cls.__name__}s of {self.form}"


Form: TypeAlias = Numbers | Arrays | Fields | Rows


FLAGS = Numbers((TensorType.of_python(bool),))
INTS = Numbers((TensorType.of_python(int),))


def promotion_order(types: Iterable[TensorType]) -> tuple[TensorType, ...] | None:
    """Return one type of number, or a weak and a strong one. Return None for any other mix."""

    def rank(type: TensorType) -> tuple[int, bool, int]:
        return "bifc".index(type.dtype.kind.replace("u", "i")), not type.python, type.dtype.itemsize

    weak, *rest = sorted(set(types), key=rank)
    if rest and (len(rest) > 1 or not (weak.python or np.can_cast(weak.dtype, rest[0].dtype))):
        return None
    return weak, *rest


def numbers(types: Iterable[TensorType]) -> Numbers | None:
    """Return the form for numbers of these types, or None if there is none."""
    if (order := promotion_order(types)) is None:
        return None
    weak, strong = order[0].dtype, order[-1].dtype
    return Numbers(order) if strong.kind in "fc" or np.can_cast(weak, strong) else None


def innermost(form: Form) -> Form:
    """Return the form of what the innermost rows hold."""
    return innermost(form.form) if isinstance(form, Rows) else form


def depth(form: Form) -> int:
    """Return how many leading axes of the columns run over items."""
    return 1 + depth(form.form) if isinstance(form, Rows) else 1


def is_writable(form: Form) -> bool:
    """Return whether the items are numbers, or lists of them to any depth."""
    if isinstance(form, Rows):
        return form.cls is list and is_writable(form.form)
    return isinstance(form, Numbers)


def holds_arrays(form: Form) -> bool:
    inner = innermost(form)
    return any(map(holds_arrays, inner.forms)) if type(inner) is Fields else type(inner) is Arrays


def widened(form: Form, types: Iterable[TensorType]) -> Form | None:
    """Return a writable form whose numbers may also have these types."""
    if isinstance(form, Rows):
        inner = widened(form.form, types)
        return inner and Rows(form.cls, inner)
    return numbers([*form.types, *types]) if isinstance(form, Numbers) else None


def of_sequences(
    cls: type, rows: Sequence[Sequence[Any]], form_of: Callable[[Sequence[Any]], Form | None]
) -> Form | None:
    """Return the form of lists or tuples that hold these rows of real or abstract items."""
    if len(set(map(len, rows))) != 1 or not rows[0]:
        return None
    if cls is tuple and len(rows[0]) <= MAX_FIELDS:
        found = [form_of(column) for column in zip(*rows, strict=True)]
        fields = tuple(form for form in found if form and not isinstance(form, Rows))
        return Fields(fields) if len(fields) == len(found) else None
    inner = form_of(list(chain.from_iterable(rows)))
    return inner and Rows(cls, inner)


_NUMBER_TYPES = {id(cls): TensorType.of_python(cls) for cls in PYTHON_DTYPES} | {
    id(dtype.type): TensorType(dtype, (), (), scalar=True)
    for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")
    if is_supported(dtype)
}


def number_type(cls: type) -> TensorType | None:
    return _NUMBER_TYPES.get(id(cls))


def of_items(items: Sequence[Any], levels: int = MAX_DEPTH) -> Form | None:
    """Return the form that real items seem to have. Only ``pack`` tests all of them."""
    if not items or not levels:
        return None
    cls = type(items[0])
    if cls is np.ndarray:
        return Arrays(items[0].dtype) if is_supported(items[0].dtype) else None
    if (cls is list or cls is tuple) and are_all(items, cls):
        return of_sequences(cls, items, lambda inner: of_items(inner, levels - 1))
    classes = set(map(id, map(type, items)))
    return numbers(map(_NUMBER_TYPES.__getitem__, classes)) if classes <= {*_NUMBER_TYPES} else None


# What generated code calls


def key_range(keys: Iterable[Any]) -> range | None:
    """Return the ints from a dict's least key to its greatest, or None if they are too sparse."""
    keys = list(keys)
    if not keys or not are_all(keys, int):
        return None
    low, high, room = min(keys), max(keys), MAX_KEYS_APART * len(keys) + SPARE_KEYS
    if 0 <= low <= high // 2 < room // 2:  # Then one compile serves whichever keys are there.
        low = 0
    return range(low, high + 1) if high - low < room and abs(low) < 2**30 else None


def int_keys(mapping: dict[Any, Any]) -> Array | None:
    """Return a dict's keys in their order, or None unless they are all ints."""
    packed = INTS.pack(list(mapping))
    return packed[0] if packed else None


def pack(container: Any, form: Form, first_key: int, is_written: bool) -> list[Array] | None:
    """Return a container's columns, or None if it does not have the form.

    After them come a dict's mask of the keys that it has, and a mask for what the graph writes.
    """
    masks = []
    if type(container) is dict:
        container = container.copy()  # Another thread may change it.
        if (keys := key_range(container)) is None or keys.start != first_key:
            return None
        items = list(map(container.get, keys, repeat(next(iter(container.values())))))
        masks.append(np.fromiter(map(container.__contains__, keys), BOOL, len(keys)))
    else:
        items = container[:]
    if not items or (columns := form.pack(items)) is None:
        return None
    if is_written:
        rows = [id(row) for row in rows_of(container, form)]
        if len(set(rows)) < len(rows):
            return None
        masks.append(np.zeros(columns[0].shape, BOOL))
    return columns + masks


def _items(container: Any) -> list[Any]:
    return list(container.values() if type(container) is dict else container)


def rows_of(container: Any, form: Form) -> list[Any]:
    """Return the rows of a container that has a form, at every depth."""
    found: list[Any] = []
    level = [container]
    for _ in range(depth(form) - 1):
        level = [row for each in level for row in _items(each)]
        found += level
    return found


def arrays_of(items: Sequence[Any], form: Form) -> list[Array]:
    """Return the arrays among items that have a form."""
    if isinstance(form, Rows):
        return arrays_of(list(chain.from_iterable(items)), form.form)
    if isinstance(form, Fields):
        columns = zip(zip(*items, strict=True), form.forms, strict=True)
        return [array for column in columns for array in arrays_of(*column)]
    return list(items) if isinstance(form, Arrays) else []


def write_back(container: Any, form: Form, first_key: int, written: Array, *columns: Array) -> None:
    """Store in a container the numbers that the graph has written to its columns, and no others."""
    if isinstance(form, Rows):
        touched = written.reshape(len(written), -1).any(axis=1)
        for at in np.flatnonzero(touched).tolist():
            row = container[at + first_key]
            write_back(row, form.form, 0, written[at], *(x[at] for x in columns))
        return
    assert isinstance(form, Numbers)
    places = np.flatnonzero(written)
    values = form.unpack([x[places] for x in columns])
    if type(container) is list and values and places[-1] - places[0] < len(values):
        container[places[0] : places[-1] + 1] = values
        return
    for key, value in zip((places + first_key).tolist(), values, strict=True):
        container[key] = value


def fill(target: list[Any], initial: tuple[Any, ...], form: Numbers, *columns: Array) -> None:
    """Fill a new list from its columns. With ``initial`` items, a mask comes before the columns.

    An element that was never written is then the very object that the list was made of.
    """
    if not initial:
        target += form.unpack(columns)
        return
    target += initial * (len(columns[0]) // len(initial))
    write_back(target, form, 0, *columns)


def grid(initial: tuple[Any, ...], form: Numbers, *columns: Array) -> list[list[Any]]:
    """Return a new list of lists, each filled from one row of the columns."""
    rows: list[list[Any]] = [[] for _ in columns[0]]
    for row, *parts in zip(rows, *columns, strict=True):
        fill(row, initial, form, *parts)
    return rows
