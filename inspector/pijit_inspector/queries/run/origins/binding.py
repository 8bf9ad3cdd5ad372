"""Ties the values that calls, loops and unpackings bind to those that they were given."""

import ast
from types import MethodType
from typing import Any

import numpy as np

from pijit.interpreter import objects
from pijit.interpreter.frames import Frame, Function
from pijit_inspector.queries.run.origins.notes import Notes
from pijit_inspector.queries.run.origins.numbers import slot_of_attribute, slot_of_variable
from pijit_inspector.queries.run.origins.paths import ARRAY_ITERATOR, MISSING
from pijit_inspector.queries.run.origins.records import SEQUENCES, Kind, Seen, is_same

_SEQUENCE_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())))
_RANGE_ITERATOR = type(iter(range(0)))


def is_users_class(callee: Any) -> bool:
    return isinstance(callee, type) and objects.is_made(callee)


def bind_arguments(notes: Notes, frame: Frame, call: Seen) -> None:
    """Tie the parameters of a new frame to the arguments of the call that made it."""
    callee, function = call.function, frame.function
    is_bound = type(callee) is MethodType or is_users_class(callee)
    called = callee.__init__ if is_users_class(callee) else getattr(callee, "__func__", callee)
    if called is not function:
        return
    given = frame.scope.node.args
    names = [each.arg for each in (*given.posonlyargs, *given.args)][is_bound:]
    for name, seen in (dict(zip(names, call.operands, strict=False)) | call.keywords).items():
        notes.numbers.put(slot_of_variable(frame, name), seen)


def bind_fields(notes: Notes, call: Seen) -> None:
    """Tie the fields of a new named tuple or dataclass to the arguments that it was made of."""
    cls = call.function
    if not is_users_class(cls) or type(cls.__init__) is Function:
        return
    names = getattr(cls, "_fields", None) or getattr(cls, "__match_args__", ())
    for name, seen in (dict(zip(names, call.operands, strict=False)) | call.keywords).items():
        notes.numbers.put(slot_of_attribute(call.value, name), seen)


def _item(notes: Notes, whole: Seen, place: int, value: Any = MISSING) -> Seen:
    """Return an item of a sequence or an array. ``value`` is the object that was taken."""
    held = whole.value
    if whole.items is not None and place < len(whole.items):
        return whole.items[place]
    if isinstance(held, np.ndarray) and held.ndim and place < len(held):
        return notes.picked(whole, (place,), held[place] if value is MISSING else value)
    if isinstance(held, SEQUENCES) and place < len(held):
        return notes.read(held[place], (held, place), whole)
    return notes.read(None if value is MISSING else value, None, whole)


def unpacked(notes: Notes, whole: Seen) -> list[Seen]:
    """Return the items of a starred value. One unknown item stands for those of an iterator."""
    is_sized = isinstance(whole.value, SEQUENCES) or getattr(whole.value, "ndim", 0) > 0
    return [_item(notes, whole, place) for place in range(len(whole.value) if is_sized else 1)]


def named(notes: Notes, whole: Seen) -> dict[str, Seen]:
    """Return the items of ``**whole``."""
    held = whole.value if isinstance(whole.value, dict) else {}
    return {name: notes.read(value, (held, name), whole) for name, value in held.items()}


def item_for(
    notes: Notes, whole: Seen, targets: list[ast.expr], target: ast.expr, value: Any
) -> Seen:
    """Return the item that one target of an unpacking gets."""
    place = targets.index(target)
    if any(isinstance(each, ast.Starred) for each in targets[:place]):
        if not isinstance(whole.value, (*SEQUENCES, np.ndarray)):
            return notes.read(value, None, whole)
        place += len(whole.value) - len(targets)
    return _item(notes, whole, place, value)


def taken(notes: Notes, loop: Seen, iterator: Any) -> Seen:
    """Return what gave ``loop.value``, which an iterator has just yielded."""
    item, kind = loop.value, type(iterator)
    if loop.kind is Kind.OUTSIDE or kind is _RANGE_ITERATOR:
        notes.result(loop)
        return loop
    if kind is zip or kind is enumerate:
        inner = iterator.__reduce__()[1]
        inner = inner if kind is zip else (iter(range(0)), inner[0])
        seen = notes.read(item, None, loop)
        parts = (notes.part(loop, place, each) for place, each in enumerate(item))
        seen.items = [taken(notes, x, own) for x, own in zip(parts, inner, strict=True)]
        return seen
    if kind is ARRAY_ITERATOR or kind in _SEQUENCE_ITERATORS:
        _, (held,), count = iterator.__reduce__()
        if isinstance(held, SEQUENCES):
            return notes.read(item, (held, count - 1), loop)
        if isinstance(held, np.ndarray) and is_same(held[count - 1], item):
            return notes.picked(notes.read(held, None, loop), (count - 1,), item)
    if isinstance(item, np.ndarray) or notes.numbers.knows(item):
        return notes.read(item, None, loop)
    loop.kind, loop.function = Kind.OP, kind
    notes.result(loop)
    return loop
