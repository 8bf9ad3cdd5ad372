"""Sees through the ops that only move data, by doing them again on the elements' own numbers."""

import bisect
import operator
from typing import Any

import numpy as np

from pijit_inspector.queries.run.origins import calls
from pijit_inspector.queries.run.origins.memory import coordinates, unravelled
from pijit_inspector.queries.run.origins.records import NUMBERS, Kind, Seen, is_same
from pijit_inspector.queries.run.origins.rules.ops import Made, Moved, Op

_OF_THE_FIRST = """
    array asanyarray asarray ascontiguousarray asfortranarray asmatrix astype block broadcast_to
    column_stack concat concatenate delete diag diagflat diagonal dstack expand_dims flatten flip
    fliplr flipud hstack item moveaxis pad ravel repeat reshape resize roll rot90 squeeze stack
    swapaxes take take_along_axis tile tolist transpose tril triu vstack array_split split unstack
"""
_DATA: dict[str, tuple[int, ...]] = dict.fromkeys(_OF_THE_FIRST.split(), (0,))
"""The places of the arguments that each of NumPy's functions moves."""
_DATA |= dict.fromkeys(("full", "full_like", "extract"), (1,))
_DATA |= {"append": (0, 1), "insert": (0, 2), "select": (1, 2), "copyto": (0, 1), "fill": (0, 1)}
_DATA |= dict.fromkeys(("put", "putmask", "place", "put_along_axis"), (0, 2))
_DATA |= {"fill_diagonal": (0, 1), "choose": (1,), "compress": (1,)}
_DATA |= dict.fromkeys(("meshgrid", "atleast_1d", "atleast_2d"), tuple(range(32)))
_DATA_KEYWORDS = ("constant_values", "fill_value", "values", "default")
_PADS_THAT_MOVE = ("constant", "edge", "reflect", "symmetric", "wrap")
_CONVERSIONS = (float, int, complex, bool)
_COPIES = ("copy", "deepcopy", "astype", "pos", "positive")


class _Numbering:
    """Gives each element of some operands a number from 1. So 0 is one that an op filled in."""

    def __init__(self, op: Op) -> None:
        self._op, self._starts, self._next = op, list[int](), 1
        self._operands: list[Seen] = []

    def numbered(self, operand: Seen) -> Any:
        if operand.items is not None:
            items = list(map(self.numbered, operand.items))
            return tuple(items) if isinstance(operand.value, tuple) else items
        self._starts.append(first := self._next)
        self._operands.append(operand)
        if isinstance(operand.value, NUMBERS):
            self._next += 1
            return np.int64(first)
        like = np.asarray(operand.value)
        self._next += like.size
        numbers = np.empty_like(like, np.int64)  # Its layout decides what `order="K"` does.
        numbers[...] = np.arange(first, self._next).reshape(like.shape)
        return numbers

    def source(self, number: int) -> Any:
        place = bisect.bisect_right(self._starts, number) - 1
        operand = self._operands[place]
        index = unravelled(number - self._starts[place], np.shape(operand.value))
        return self._op.element(operand, index)


def _data_of(op: Op) -> tuple[int, ...]:
    if op.function in (list, tuple):
        return (0,)
    if op.function is operator.getitem:
        return (1,) if type(op.args[0]).__name__ == "_Joiner" else (0,)
    if op.function in (operator.add, operator.mul):
        lists = tuple(n for n, each in enumerate(op.operands) if each.items is not None)
        return () if isinstance(op.seen.value, np.ndarray) else lists
    if not op.is_numpys or op.named.get("reflect_type") == "odd":
        return ()
    if op.name == "pad" and op.named.get("mode", "constant") not in _PADS_THAT_MOVE:
        return ()
    if op.name == "compress" and calls.is_method_of_array(op.function):
        return (0,)
    return _DATA.get(op.name, ())


def _by_numbers(op: Op) -> Moved | Made | None:
    if not (data := _data_of(op)):
        return None
    numbering, given = _Numbering(op), op.seen.keywords
    args = [numbering.numbered(x) if n in data else op.args[n] for n, x in enumerate(op.operands)]
    keywords = {k: v for k, v in op.keywords.items() if k not in ("dtype", "out", "casting")}
    keywords |= {name: numbering.numbered(given[name]) for name in _DATA_KEYWORDS if name in given}
    if "dtype" in op.named and "dtype" not in op.keywords:
        args = args[: list(op.named).index("dtype")]
    if op.name == "full_like" and not isinstance(op.operands[0].value, NUMBERS):
        args[0] = np.empty_like(args[0], np.int64)
    result = op.again(args, keywords)
    number = np.asarray(args[0] if op.name in calls.CHANGE_THE_FIRST else result)[op.index]
    if number == 0:
        return Made(op.name, [], kind=Kind.CONSTANT) if op.value == 0 else None
    return Moved(numbering.source(int(number)), op.name)


def _sorted(op: Op) -> Moved | None:
    array, axis = op.array(0), op.named.get("axis", -1)
    if axis is None:
        place = np.argsort(array, None, "stable")[op.index]
        return Moved(op.element(op.operands[0], unravelled(place, array.shape)), "sort")
    index: list[Any] = list(op.index)
    index[axis] = slice(None)
    index[axis] = np.argsort(array[tuple(index)], kind="stable")[op.index[axis]]
    return Moved(op.element(op.operands[0], index), "sort")


def _found(op: Op) -> Moved | Made | None:
    first = op.operands[0] if op.operands else None
    is_getitem = op.function in (operator.getitem, np.ndarray.__getitem__)
    if first and is_getitem and isinstance(first.value, np.ndarray):
        along = coordinates(first.value.shape, op.args[1])
        return Moved(op.element(first, (each[op.index] for each in along)), "")
    is_scalar_type = isinstance(op.function, type) and issubclass(op.function, np.generic)
    is_cast = is_scalar_type or op.function in _CONVERSIONS
    if first and (op.name in _COPIES or is_cast) and not op.seen.part:
        return Moved(op.element(first, op.index), "" if is_cast else op.name)
    return _sorted(op) if op.name == "sort" and op.is_numpys else _by_numbers(op)


def checked(op: Op, found: Moved) -> Moved | Made | None:
    """Return a move if it kept the value, a cast if that explains a change, or else None."""
    before = op.notes.value_of(found.element)
    if is_same(before, op.value):
        return found
    is_cast = is_same(np.asarray(before).astype(np.asarray(op.value).dtype)[()], op.value)
    return Made("cast", [found.element]) if is_cast else None


def moved(op: Op) -> Moved | Made | None:
    found = _found(op)
    if isinstance(found, Moved) and found.by == "getitem":
        found = found._replace(by="")
    return checked(op, found) if isinstance(found, Moved) else found
