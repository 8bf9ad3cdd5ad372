"""An op as the rules see it, and what they may say of it."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pijit.checkpoints.arrays import Array
from pijit_inspector.queries.run.origins import calls
from pijit_inspector.queries.run.origins.notes import Notes
from pijit_inspector.queries.run.origins.records import Element, Index, Kind, Seen, is_same

MOST_TERMS = 4


class Moved(NamedTuple):
    """The element is one of an operand's."""

    element: Element
    by: str


class Made(NamedTuple):
    """The element was computed. ``op`` is as pijit's IR names it, if it has a name there."""

    op: str
    terms: list[Element]
    """The likely cause comes first."""
    others: int = 0
    """How many more terms it has, which weigh less."""
    kind: Kind = Kind.OP
    note: str = ""


class Op:
    """One element of one op's result, whose ``value`` is known."""

    def __init__(self, notes: Notes, seen: Seen, index: Index, value: Any) -> None:
        self.notes, self.seen, self.index, self.value = notes, seen, index, value
        self.function, self.operands = seen.function, seen.operands
        self.name = calls.name_of(seen.function).strip("_")
        self.is_numpys = calls.is_numpys(seen.function)

    @cached_property
    def args(self) -> list[Any]:
        """The positional arguments as they were, after the owner of an array's method."""
        return list(map(self.contents, self.operands))

    @cached_property
    def keywords(self) -> dict[str, Any]:
        return {name: self.contents(each) for name, each in self.seen.keywords.items()}

    @cached_property
    def named(self) -> dict[str, Any]:
        """All the arguments by name, as far as their names are known."""
        return calls.by_name(self.function, self.args, self.keywords)

    def contents(self, operand: Seen) -> Any:
        return self.notes.contents(operand, self.seen.clock)

    def array(self, place: int) -> Array:
        return np.asarray(self.args[place])

    def element(self, operand: Seen, index: Any) -> Element:
        return Element(operand, tuple(map(int, index)), self.seen.clock)

    def broadcast(self, operand: Seen) -> Element:
        """Return the element of an operand that lines up with the result's."""
        return self.element(operand, lined_up(self.index, np.shape(self.contents(operand))))

    def again(self, args: list[Any], keywords: dict[str, Any]) -> Any:
        """Call the function on other arguments, and return the same part of its result."""
        if calls.is_method_of_array(self.function):
            result = getattr(args[0], calls.name_of(self.function))(*args[1:], **keywords)
        else:
            result = self.function(*args, **keywords)
        for key in self.seen.part:
            result = result[key]
        return result

    def agrees(self, found: Any, scale: Any = 0.0) -> bool:
        """Tell whether a number is the result, but for the rounding of terms of some size."""
        if np.size(found) != 1:
            return False
        if is_same(found := np.asarray(found).reshape(())[()], self.value):
            return True
        dtype = np.asarray(self.value).dtype
        if dtype.kind not in "fc":
            return is_same(np.asarray(found).astype(dtype)[()], self.value)
        if not (np.isfinite(found) and np.isfinite(self.value)):
            return bool(
                not np.isfinite(self.value) and not np.abs(found) + scale < np.finfo(dtype).max
            )
        slack = math.sqrt(np.finfo(dtype).eps) * max(abs(self.value), scale)
        return bool(abs(found - self.value) <= slack)


def lined_up(index: Index, shape: Index) -> Index:
    """Return the index, in an operand of some shape, that broadcasts to an index."""
    own = (*[0] * len(shape), *index)[len(index) :]
    return tuple(0 if size == 1 else at for at, size in zip(own, shape, strict=True))
