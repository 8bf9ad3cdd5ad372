"""Keeps the values of one stretch of a replay, and ties each to what it came from."""

import ast
import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from pijit.checkpoints.sources import Source
from pijit_inspector.queries.run.origins.memory import Memory
from pijit_inspector.queries.run.origins.numbers import Numbers, Slot
from pijit_inspector.queries.run.origins.paths import Inventory
from pijit_inspector.queries.run.origins.records import (
    NUMBERS,
    SEQUENCES,
    Element,
    Index,
    Kind,
    Moment,
    Seen,
    is_shared,
)

MOST_ITEMS = 100_000
"""The items of a longer list are not followed into an op or out of one."""
_BYTES_OF_A_NOTE, _DEEPEST = 500, 8


class Notes:
    """``seen`` has every value by its key. Keys depend only on where the stretch begins."""

    def __init__(self, roots: dict[Hashable, Any]) -> None:
        self.memory = Memory()
        self.numbers = Numbers(Inventory(roots, self.memory))
        self.seen: dict[Hashable, Seen] = {}
        self.statements: set[ast.stmt] = set()
        """Those that have computed anything."""
        self._count = 0

    @property
    def size(self) -> int:
        """About how many bytes it keeps alive."""
        return self.memory.size + self._count * _BYTES_OF_A_NOTE

    def add(
        self, kind: Kind, value: Any, node: Any, source: Source, at: Moment, key: Hashable = None
    ) -> Seen:
        if key is None:
            key = self._count = self._count + 1
        seen = self.seen[key] = Seen(key, kind, value, node, source, at, self.memory.clock)
        return seen

    def read(self, value: Any, slot: Slot | None, like: Seen) -> Seen:
        """Note a value that was there already, and that no expression of its own gave."""
        seen = self.add(Kind.READ, value, None, like.source, like.moment)
        if isinstance(value, NUMBERS):
            seen.origin = self.numbers.origin(value, slot)
        return seen

    def picked(self, array: Seen, index: Index, value: Any) -> Seen:
        """Note an element that a loop or an unpacking took from an array."""
        seen = self.add(Kind.OP, value, None, array.source, array.moment)
        seen.function, seen.operands = np.ndarray.__getitem__, [array, self.read(index, None, seen)]
        self.result(seen)
        return seen

    def freeze(self, seen: Seen, depth: int = _DEEPEST) -> None:
        """Note what an operand that is a list has in it, as that may change."""
        value = seen.value
        if isinstance(value, SEQUENCES) and len(value) <= MOST_ITEMS and depth:
            if seen.items is None:
                seen.items = [self.read(x, (value, n), seen) for n, x in enumerate(value)]
            for each in seen.items:
                self.freeze(each, depth - 1)

    def result(self, seen: Seen, depth: int = _DEEPEST) -> None:
        """Note that an op has given a value, and so has made whatever is new in it."""
        value = seen.value
        if isinstance(value, np.ndarray):
            self.memory.made(seen)
        elif seen.kind is Kind.CONSTANT:
            self.numbers.made(seen)
        elif isinstance(value, NUMBERS) and (same := self._operand_that_is(seen)):
            seen.origin = same
        elif self.numbers.knows(value):
            if isinstance(value, NUMBERS):
                seen.origin = self.numbers.origin(value) or self.numbers.last_resort(value)
        elif isinstance(value, NUMBERS):
            self.numbers.made(seen)
        elif isinstance(value, (*SEQUENCES, dict)) and len(value) <= MOST_ITEMS and depth:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                is_new = isinstance(item, (*NUMBERS, *SEQUENCES, dict, np.ndarray))
                if is_new and not self.numbers.knows(item):
                    self.numbers.put((value, key), part := self.part(seen, key, item))
                    self.result(part, depth - 1)

    def _operand_that_is(self, seen: Seen) -> Seen | None:
        """Return the operand that an op such as ``max`` has only handed on, if it has."""
        same = [each for each in seen.operands if each.value is seen.value]
        return same[0] if same and not is_shared(seen.value) and not seen.part else None

    def part(self, whole: Seen, key: Any, value: Any) -> Seen:
        """Note one of the several results of an op."""
        self._count += 1
        part = dataclasses.replace(whole, key=self._count, value=value, part=(*whole.part, key))
        self.seen[part.key] = part
        return part

    def contents(self, seen: Seen, clock: int) -> Any:
        """Return a value as it was after a count of writes."""
        if seen.items is not None:
            items = [self.contents(each, clock) for each in seen.items]
            return tuple(items) if isinstance(seen.value, tuple) else items
        is_array = isinstance(seen.value, np.ndarray)
        return self.memory.contents(seen.value, clock) if is_array else seen.value

    def value_of(self, element: Element) -> Any:
        seen, index, clock = innermost(element)
        value = self.contents(seen, clock)
        return np.asarray(value)[index] if index or isinstance(value, np.ndarray) else value


def innermost(element: Element) -> Element:
    """Return an element of a list as one of the item that holds it."""
    seen, index, clock = element
    while index and seen.items is not None:
        seen, index = seen.items[index[0]], index[1:]
    return Element(seen, index, clock)


def is_returned(seen: Seen) -> bool:
    """Tell whether a value is what one of the user's functions gives."""
    return isinstance(seen.source.parents.get(seen.node), ast.Return | ast.Lambda)
