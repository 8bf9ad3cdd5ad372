"""Reads the elements of an array, or of its change since an earlier one, a little at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pijit_inspector.queries.store import progress

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Index: TypeAlias = tuple[int, ...]

BLOCK = 1 << 17
"""The most elements that are read at once. So many are also few enough to answer at once."""
SAMPLE = 1 << 13
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True, eq=False)
class Change:
    """``now - before``, computed only where it is read. Make one with ``change_since``."""

    now: Array
    before: Array

    @property
    def shape(self) -> Index:
        return self.now.shape

    @property
    def size(self) -> int:
        return self.now.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return _difference(np.empty(0, self.now.dtype), np.empty(0, self.before.dtype)).dtype


Source: TypeAlias = Array | Change


def change_since(before: Array, now: Array) -> Change:
    """Give the change of an array, or raise a ``ValueError`` that says why there is none."""
    if before.shape != now.shape:
        raise ValueError(f"its shape was {list(before.shape)}, and is {list(now.shape)}")
    kinds = {before.dtype.kind, now.dtype.kind}
    if kinds & set("OV"):
        raise ValueError("objects and records cannot be subtracted")
    if len(kinds) > 1 and not kinds <= set("biufc"):
        raise ValueError(f"its dtype was {before.dtype}, and is {now.dtype}")
    return Change(now, before)


def _difference(now: Array, before: Array) -> Array:
    """Subtract without wrapping round. What has stayed NaN or infinite has changed by 0."""
    if not is_numeric(now.dtype):
        return np.asarray(now != before)
    common = np.result_type(now, before)
    if common.kind in "biu":
        high, low = (pick(now, before).astype(np.uint64) for pick in (np.maximum, np.minimum))
        distance = (high - low).astype(np.float64)
        return np.where(now < before, -distance, distance)
    if common.kind in "fc":
        common = np.promote_types(common, np.float64)
    with np.errstate(all="ignore"):
        difference: Array = now.astype(common, copy=False) - before.astype(common, copy=False)
        difference[(now == before) | (np.isnan(now) & np.isnan(before))] = 0
    return difference


def viewed(source: Source, pick: Callable[[Array], Array]) -> Source:
    """Take a part of a source, and compute nothing yet."""
    if isinstance(source, Change):
        return Change(pick(source.now), pick(source.before))
    return pick(source)


def read(source: Source, key: Any = ...) -> Array:
    """Give ``source[key]``, which must have at least one axis."""
    part = viewed(source, itemgetter(key))
    return _difference(part.now, part.before) if isinstance(part, Change) else part


def element(source: Source, index: Index) -> Any:
    single = viewed(source, itemgetter((*index, ...)))
    return read(single, np.newaxis)[0]


def index_of(position: int, shape: Index) -> Index:
    """Turn a position in C order into an index."""
    return tuple(map(int, np.unravel_index(position, shape)))


def position_of(index: Index, shape: Index) -> int:
    return sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(index))


def _squeezed(source: Source) -> Source:
    return viewed(source, lambda array: np.atleast_1d(array.squeeze()))


def blocks(source: Source, what: str, start: int = 0) -> Iterator[tuple[int, Array]]:
    """Yield the elements from position ``start`` in C order, as flat blocks with their positions.

    Progress is reported under the title ``what``.
    """
    source = _squeezed(source)
    shape = source.shape
    axis = next(n for n in range(len(shape)) if math.prod(shape[n + 1 :]) <= BLOCK)
    inner = math.prod(shape[axis + 1 :])
    while start < source.size:
        progress.report(what, start, source.size)
        *outer, first = index_of(start, shape)[: axis + 1]
        block = read(source, (*outer, slice(first, first + BLOCK // inner))).reshape(-1)
        block = block[start % inner :]
        yield start, block
        start += block.size


def sample(source: Source) -> Array:
    """Give all of a small source, or the same random choice of a large one's elements.

    Even steps would follow a pattern in the data, such as one column.
    """
    source = _squeezed(source)
    if source.size <= BLOCK:
        return read(source).reshape(-1)
    positions = np.sort(np.random.default_rng(0).integers(source.size, size=SAMPLE))
    return read(source, np.unravel_index(positions, source.shape))


def is_numeric(dtype: np.dtype[Any]) -> bool:
    """Tell whether the elements can be placed on a scale. Dates and durations can."""
    return dtype.kind in "biufcmM"


def ordered(block: Array) -> Array:
    """Give values that can be compared: a complex number's magnitude, or else the element."""
    if block.dtype.kind != "c":
        return block
    with np.errstate(all="ignore"):
        size = np.abs(block.astype(np.promote_types(block.dtype, np.complex128), copy=False))
        size[np.isinf(size) & np.isfinite(block)] = _LARGEST
        size[np.isnan(block)] = np.nan
    return np.asarray(size)


def as_floats(block: Array) -> Floats:
    """Give a numeric block as floats, to be drawn. NaT becomes NaN, and what is finite stays so."""
    if block.dtype.kind in "mM":
        return np.where(np.isnat(block), np.nan, block.astype(np.int64))
    block = ordered(block)
    with np.errstate(all="ignore"):
        if block.dtype.itemsize > 8:
            block = np.where(np.isinf(block), block, np.clip(block, -_LARGEST, _LARGEST))
        return block.astype(np.float64, copy=False)


def as_float(value: Any) -> float:
    return float(as_floats(np.array([value]))[0])
