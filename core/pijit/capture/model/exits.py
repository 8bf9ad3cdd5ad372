"""The places at which a graph can hand its frames to Python, and the iterators among them."""

import itertools
import sys
from typing import Any

import numpy as np
from msgspec import Struct

from pijit.capture.model.breaks import Site
from pijit.capture.model.sources import Source

Recipe = tuple[Any, ...]
"""A callable and the arguments that make an iterable. Those of ``zip`` and the first of
``enumerate`` are recipes themselves."""
_SEQUENCES = (list, tuple, np.ndarray)
_SEQUENCE_ITERATORS = {type(iter([])), type(iter(())), type(iter(np.empty(0)))}
_RANGE_ITERATOR = type(iter(range(0)))


class CannotExit(Exception):
    """Generated code could not rebuild the frames as they are now."""


class GraphEnds(Exception):
    """Ends tracing, because every path through the graph has come to an exit."""


class ExitPoint(Struct, eq=False):
    """An exit or a safepoint of a graph."""

    number: int
    why: str
    """Why the graph always stops here. It is empty for a safepoint."""
    site: Site
    step: int
    text: str
    """Python that sets ``frames``, given the prelude's variables, ``values`` and ``integers``."""
    sources: tuple[Source, ...]
    """What the prelude must fetch for that."""
    raises_at: int | None = None
    """The instruction at which an interrupt is raised, if that is not the next one."""
    depth: int = 0
    """How many of the graph's loops are around it."""
    is_throwable: bool = True
    """False if a ``try`` inside the loop's body is the better place to raise an interrupt."""


def _items_from(recipe: Recipe, position: int) -> Any:
    """Return an iterator over a recipe's items, from a position on."""
    make, *args = recipe
    if make is zip:
        return zip(*(_items_from(inner, position) for inner in args), strict=False)
    if make is enumerate:
        return enumerate(_items_from(args[0], position), args[1] + position)
    if make is range:
        return iter(range(*args)[position:])
    if make is reversed and type(args[0]) in (range, np.ndarray):
        return iter(args[0][::-1][position:])
    items: Any = iter(make(*args))
    if make is iter and type(args[0]) in _SEQUENCES:
        items.__setstate__(position)
        return items
    return itertools.islice(items, position, None)


class ResumedIterator:
    """A ``for`` loop's iterator, in a form from which capture can roll the rest of the loop.

    Only its frame refers to it, so compiled code need not advance it.
    """

    __slots__ = ("items", "position", "recipe")

    def __init__(self, recipe: Recipe, position: int) -> None:
        self.recipe, self.position = recipe, position
        self.items = _items_from(recipe, position)

    def __iter__(self) -> "ResumedIterator":
        return self

    def __next__(self) -> Any:
        item = next(self.items)
        self.position += 1
        return item


def _references(holder: Any, index: int) -> int:
    """Return how many references an item has, besides that of the list or tuple given."""
    alone = [object()]
    return sys.getrefcount(holder[index]) - sys.getrefcount(alone[0])


def _recipe_of(iterator: Any) -> tuple[Recipe, int] | None:
    """Return a builtin iterator's recipe and position, unless something else may advance it."""
    kind = type(iterator)
    if kind not in (_RANGE_ITERATOR, zip, enumerate, *_SEQUENCE_ITERATORS):
        return None
    _, args, *state = iterator.__reduce__()
    if kind is _RANGE_ITERATOR:
        return (range, args[0].start, args[0].stop, args[0].step), state[0] or 0
    if kind in _SEQUENCE_ITERATORS:
        return ((iter, args[0]), state[0]) if state and type(args[0]) in _SEQUENCES else None
    # An enumerate holds its iterator besides ``args``, but ``args`` is a zip's own tuple.
    count, own = (1, 1) if kind is enumerate else (len(args), 0)
    if state or any(_references(args, index) != own for index in range(count)):
        return None
    inner = [found for each in args[:count] if (found := _recipe_of(each))]
    if len(inner) < count or len({position for _, position in inner}) != 1:
        return None
    position = inner[0][1]
    if kind is enumerate:
        return (enumerate, inner[0][0], args[1] - position), position
    return (zip, *(recipe for recipe, _ in inner)), position


def resumed_iterator(stack: list[Any], index: int) -> ResumedIterator | None:
    """Return what can stand for an item of a stack, if that is a builtin iterator of its alone."""
    found = None if _references(stack, index) else _recipe_of(stack[index])
    return ResumedIterator(*found) if found else None


def take_over_iterators(stack: list[Any]) -> None:
    """Replace each builtin iterator that only this stack holds by a ``ResumedIterator``."""
    for index in range(len(stack)):
        if resumed := resumed_iterator(stack, index):
            stack[index] = resumed
