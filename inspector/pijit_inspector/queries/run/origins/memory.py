"""Follows arrays' elements by their addresses, and undoes writes to see their earlier values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pijit.checkpoints.arrays import Array
from pijit_inspector.queries.run.origins.records import Index, Path, Seen


def root_of(array: Array) -> Array:
    """Return the array that owns the memory of a view."""
    root, base = array, array.base
    while base is not None:
        root = base if isinstance(base, np.ndarray) else root
        base = getattr(base, "base", None)
    return root


def address_of(array: Array, index: Index = ()) -> int:
    steps = zip(index, array.strides, strict=False)
    return int(array.ctypes.data + sum(place * stride for place, stride in steps))


def index_in(array: Array, address: int) -> Index | None:
    """Return the index of the element that holds an address, if one does."""
    if not array.size:
        return None
    lowest = [
        size - 1 if stride < 0 else 0
        for size, stride in zip(array.shape, array.strides, strict=True)
    ]
    rest, index = address - address_of(array, tuple(lowest)), lowest[:]
    for axis in sorted(range(array.ndim), key=lambda each: -abs(array.strides[each])):
        if (stride := abs(array.strides[axis])) and rest >= 0:
            count = min(rest // stride, array.shape[axis] - 1)
            index[axis], rest = abs(lowest[axis] - count), rest - count * stride
    return tuple(index) if 0 <= rest < array.itemsize else None


def coordinates(shape: Index, key: Any) -> list[Array]:
    """Return, for each axis, where the elements that a key selects lie along it."""
    axes = np.indices(shape, sparse=True)
    return [np.asarray(np.broadcast_to(each, shape)[key]) for each in axes]


def unravelled(place: Any, shape: Index) -> Index:
    return tuple(map(int, np.unravel_index(place, shape)))


class Write(NamedTuple):
    """A change to ``array[key]``, by a store or by an op that works in place."""

    clock: int
    array: Array
    key: Any
    old: Any
    by: Seen

    def place_of(self, index: Index) -> Index | None:
        """Return where an element of the array is among those written, if it is one of them."""
        if self.key is ... or not index:
            return index
        parts = self.key if type(self.key) is tuple else (self.key,)
        if len(parts) == len(index) and all(type(each) is int for each in parts):
            wrapped = (part % size for part, size in zip(parts, self.array.shape, strict=True))
            return () if tuple(wrapped) == index else None
        along = coordinates(self.array.shape, self.key)
        is_it = np.all([each == at for each, at in zip(along, index, strict=True)], axis=0)
        places = np.flatnonzero(is_it)
        return unravelled(places[-1], is_it.shape) if places.size else None


@dataclass(slots=True)
class Block:
    """The memory of one array and of all its views."""

    root: Array
    makers: list[Seen] = field(default_factory=list)
    """The results of the op that made it."""
    anchors: list[tuple[Path, Array]] = field(default_factory=list)
    """The views that the program had when the tape began."""
    writes: list[Write] = field(default_factory=list)

    def writes_before(self, clock: int) -> Iterator[Write]:
        """Yield those, latest first."""
        return (each for each in reversed(self.writes) if each.clock < clock)


class Memory:
    """The blocks that a tape has seen. It keeps each alive, so no address is used twice."""

    def __init__(self) -> None:
        self.blocks: dict[int, Block] = {}
        self.clock = self.size = 0
        self._undone: dict[tuple[int, int], Array] = {}

    def block_of(self, array: Array) -> Block:
        root = root_of(array)
        if (block := self.blocks.get(id(root))) is None:
            block = self.blocks[id(root)] = Block(root)
        return block

    def made(self, seen: Seen) -> None:
        """Note an array that an op gave. Only one with new memory was made by it."""
        is_new = id(root_of(seen.value)) not in self.blocks
        block = self.block_of(seen.value)
        if is_new or (block.makers and block.makers[0].operands is seen.operands):
            block.makers.append(seen)
            self.size += block.root.nbytes * is_new

    def writing(self, array: Array, key: Any, by: Seen) -> None:
        """Note a write that is about to happen."""
        try:
            old = np.array(array[key])
        except (IndexError, TypeError, ValueError):  # The program's own store is about to fail.
            return
        self.block_of(array).writes.append(Write(self.clock, array.view(np.ndarray), key, old, by))
        self.clock, self.size = self.clock + 1, self.size + old.nbytes

    def contents(self, array: Array, clock: int) -> Array:
        """Return an array as it was after a count of writes."""
        block = self.block_of(array)
        later = [each for each in block.writes if each.clock >= clock]
        if not later or not array.size or block.root.dtype.hasobject:
            return np.asarray(array)
        key, start = (id(block.root), later[0].clock), address_of(block.root)

        def moved(view: Array, copy: Array) -> Array:
            return np.ndarray(view.shape, view.dtype, copy, address_of(view) - start, view.strides)

        if key not in self._undone:
            copy = np.asarray(block.root).flatten("K").view(np.uint8)
            for write in (each for each in reversed(later) if each.old.size):
                moved(write.array, copy)[write.key] = write.old
            self._undone = dict([*self._undone.items()][-3:]) | {key: copy}
        return moved(array, self._undone[key])
