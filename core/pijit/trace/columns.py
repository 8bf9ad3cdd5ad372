"""Columns of 64-bit integers, which indexes are made of, and how their pages are stored."""

import sys
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, repeat
from operator import add, attrgetter, itemgetter, mod, mul
from typing import Any, TypeAlias

from msgspec import Struct

Numbers: TypeAlias = "array[int]"
Columns: TypeAlias = dict[str, Numbers]
WIDTH = 8
NOTHING = -1
"""In a column, where a record has None."""


def numbers(values: Iterable[int] = ()) -> Numbers:
    return array("q", values)


def picked(column: Sequence[int], places: Iterable[int]) -> Numbers:
    return numbers(map(column.__getitem__, places))


def ordered(items: Sequence[int], key: Sequence[int]) -> Numbers:
    """Equal ones keep their order. With key and place as one number, it takes half the memory."""
    size = len(items)
    keyed = sorted(map(add, map(mul, map(key.__getitem__, items), repeat(size)), range(size)))
    return picked(items, map(mod, keyed, repeat(size)))


def bounds(sizes: Iterable[int]) -> Numbers:
    return numbers(accumulate(sizes, initial=0))


def grouped(name: str, items: Sequence[int], key: Sequence[int], groups: int) -> Columns:
    """The items, group after group, and where each group begins."""
    free = numbers([0]) * groups
    for group in map(key.__getitem__, items):
        free[group] += 1
    edges, placed = bounds(free), numbers([0]) * len(items)
    free = edges[:-1]
    for item, group in zip(items, map(key.__getitem__, items), strict=True):
        placed[free[group]] = item
        free[group] += 1
    return {name: placed, f"{name}.bounds": edges}


def fields(kind: type[Struct], items: Sequence[Any], *names: str) -> Iterator[Any]:
    """Of records, or of the tuples that stand for them."""
    if items and isinstance(items[0], tuple):
        return map(itemgetter(*map(kind.__struct_fields__.index, names)), items)
    return map(attrgetter(*names), items)


def packed(page: Numbers) -> bytes:
    """The lowest bytes of all, then the next ones: neighbours are alike, so this packs well."""
    raw = page.tobytes()
    planes = (raw[byte::WIDTH] for byte in _BYTE_ORDER)
    return zlib.compress(b"".join(planes).rstrip(b"\0"), 1)


def unpacked(planes: bytes, count: int) -> Numbers:
    raw = bytearray(count * WIDTH)
    for byte, start in zip(_BYTE_ORDER, range(0, len(planes), count), strict=False):
        raw[byte::WIDTH] = planes[start : start + count].ljust(count, b"\0")
    return array("q", raw)


_BYTE_ORDER = range(WIDTH) if sys.byteorder == "little" else range(WIDTH)[::-1]


class IndexMaker:
    """Takes a list piece by piece, keeping only numbers. Each part is worked out when asked for.

    An ``IndexError`` or an ``OverflowError`` means that the list is not sound.
    """

    def __init__(self) -> None:
        self.count = 0
        self._made: Columns = {}

    def add(self, items: Sequence[Any]) -> None:
        raise NotImplementedError

    def parts(self) -> dict[str, Callable[[], Columns]]:
        """By the first word of their columns' names."""
        raise NotImplementedError

    def column(self, name: str) -> Numbers:
        if name not in self._made:
            self._made |= self.parts()[name.partition(".")[0]]()
        return self._made[name]
