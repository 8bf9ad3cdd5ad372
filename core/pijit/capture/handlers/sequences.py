"""Handlers for the methods of lists, tuples and deques. Each acts on a list of abstract items."""

import operator
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pijit.capture.control_flow import logs
from pijit.capture.guards.heap import Address, is_stored_back
from pijit.capture.guards.places import name_of
from pijit.capture.model import finalizers
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason, raises
from pijit.capture.model.sources import Reachability
from pijit.capture.protocols import (
    attributes,
    conversions,
    folding,
    iteration,
    logged,
    operators,
    polyfills,
)
from pijit.capture.protocols.packed import packed_lists
from pijit.capture.registry import NotHandled, builtin
from pijit.capture.tracer import Tracer


def _items(t: Tracer, sequence: v.Value) -> list[v.Value]:
    if not isinstance(sequence, v.TupleValue | v.ListValue):
        raise NotHandled
    return t.heap.items(sequence)


def _base(sequence: v.Value) -> Any:
    if issubclass(sequence.cls, tuple):
        return tuple
    return deque if sequence.cls is deque else list


def _like(sequence: v.Value, items: list[v.Value]) -> v.Value:
    """Return a tuple or a list of these items, whichever ``sequence`` is."""
    if isinstance(sequence, v.TupleValue) and sequence.cls is tuple and items == sequence.items:
        return sequence  # Python does not copy a whole tuple.
    return v.TupleValue(items) if _base(sequence) is tuple else v.ListValue(items)


def _position(t: Tracer, index: v.Value) -> int | slice:
    index = t.read(index)
    if isinstance(index, v.Const) and index.cls is slice:
        real = index.value
        index = v.SliceValue([v.Const(part) for part in (real.start, real.stop, real.step)])
    if isinstance(index, v.SliceValue):
        ends = (None if t.heap.is_same(p, None) else conversions.integer(t, p) for p in index.parts)
        return slice(*ends)
    return conversions.integer(t, index)


def _checked(sequence: v.Value, action: Callable[[Any], Any], items: list[v.Value]) -> Any:
    """Act on a container of the real kind, so that an error has the real message."""
    try:
        return action(items if _base(sequence) is list else _base(sequence)(items))
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        raise folding.reraise(error) from None


@builtin(list.__getitem__, tuple.__getitem__, deque.__getitem__)
def _get_item(t: Tracer, sequence: v.Value, index: v.Value, /) -> v.Value:
    position = _position(t, index)
    found = _checked(sequence, lambda items: items[position], _items(t, sequence))
    if isinstance(position, slice) and _base(sequence) is tuple and position.step not in (None, 1):
        return v.TupleValue(list(found))
    return _like(sequence, list(found)) if isinstance(position, slice) else found


@builtin(list.__len__, tuple.__len__, deque.__len__)
def _length(t: Tracer, sequence: v.Value, /) -> v.Value:
    if isinstance(sequence, v.ListValue) and sequence.logs and sequence.cls is not deque:
        return t.symbols.value_of(logged.length(t, sequence))
    if (length := packed_lists.length_of(t, sequence)) is not None:
        return length
    if isinstance(sequence, v.ListValue) and sequence.cls is list and not sequence.loaded:
        assert sequence.source is not None
        before = t.heap.lazy(len(sequence.real), "len({})", sequence.source)
        appended = len(sequence.items)
        return operators.binary(t, "add", before, v.Const(appended)) if appended else before
    return v.Const(len(_items(t, sequence)))


@builtin(list.copy)
def _copy(t: Tracer, sequence: v.Value, /) -> v.Value:
    return packed_lists.copy_of(t, sequence) or v.ListValue(list(_items(t, sequence)))


@builtin(list)
def _list(t: Tracer, items: v.Value | None = None, /) -> v.Value:
    if items is not None and (copy := packed_lists.copy_of(t, t.read(items))):
        return copy
    made = v.ListValue([])
    if items is not None:
        _extend(t, made, items)
    return made


def _max_length(t: Tracer, sequence: v.Value) -> Any:
    if sequence.cls is not deque:
        return None
    return folding.constant(t, attributes.field(t, sequence, "maxlen"))


def _changes_on_each_trip(t: Tracer, sequence: v.ListValue) -> bool:
    """Return whether a loop that runs in Python holds the list. Each length would be a compile."""
    if sequence.loaded or Reachability.RESUMED not in sequence.reachability:
        return False
    frame = t.frames[0]
    return any(frame.next - 1 in loop.body for loop in frame.flow.loops.values())


def _mutate(t: Tracer, sequence: v.Value, name: str, *args: Any) -> Any:
    """Call a method on the items, and log it. Abstract arguments stand for themselves."""
    if not isinstance(sequence, v.ListValue):
        raise NotHandled
    packed_lists.release(t, sequence)
    method = getattr(_base(sequence), name)
    if name in ("append", "extend") and logs.is_needed(t, sequence):
        for item in args if name == "append" else args[0]:
            logs.add(t, sequence, _base(sequence).append, item)
        return None
    is_blind = name in ("append", "extend") and not sequence.loaded  # No need to know the items.
    if not is_blind and _changes_on_each_trip(t, sequence):
        raise BreakRequest(Reason.FOLLOWS, "the list differs from one trip to the next")
    limit = None if is_blind else _max_length(t, sequence)
    items = sequence.items if is_blind else t.heap.items(sequence)
    before = list(items) if sequence.source and not is_blind else []
    working = items if _base(sequence) is list else deque(items, limit)
    try:
        result = method(working, *args)
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        raise folding.reraise(error) from None
    if working is not items:
        items[:] = working
    kept = set(map(id, items)) if before else set()
    for dropped in (item for item in before if id(item) not in kept):
        finalizers.check_release(dropped)
    t.heap.mutate(sequence, method, sequence, *map(_as_value, args))
    return result


def _as_value(arg: Any) -> v.Value:
    if isinstance(arg, v.Value):
        return arg
    return v.ListValue(arg) if type(arg) is list else v.Const(arg)


def _mutator(name: str, *converters: Callable[[Tracer, v.Value], Any], optional: int = 0) -> None:
    """Register a method that changes a list or a deque. ``converters`` read its arguments."""

    def handler(t: Tracer, sequence: v.Value, /, *args: v.Value) -> Any:
        if not len(converters) - optional <= len(args) <= len(converters):
            raise raises(f"the arguments do not fit {name}")
        converted = [convert(t, arg) for convert, arg in zip(converters, args, strict=False)]
        return _mutate(t, sequence, name, *converted)

    builtin(*(vars(cls)[name] for cls in (list, deque) if name in vars(cls)))(handler)


def _itself(t: Tracer, value: v.Value) -> v.Value:
    return value


_mutator("append", _itself)
_mutator("appendleft", _itself)
_mutator("insert", conversions.integer, _itself)
_mutator("pop", conversions.integer, optional=1)
_mutator("popleft")
_mutator("rotate", conversions.integer, optional=1)
_mutator("clear")
_mutator("reverse")
_mutator("__delitem__", _position)


@builtin(list.extend, deque.extend)
def _extend(t: Tracer, sequence: v.Value, more: v.Value, /) -> None:
    if logs.extend(t, sequence, more) or iteration.extend_in_a_loop(t, sequence, more):
        return
    if t.heap.class_of(more) in (list, tuple) or t.read(more) is sequence:
        _mutate(t, sequence, "extend", iteration.drain(t, more))
        return
    iterator = iteration.get_iterator(t, more)  # A generator may look at the list as it grows.
    try:
        while True:
            _mutate(t, sequence, "append", iteration.advance(t, iterator))
    except iteration.Exhausted:
        pass


@builtin(list.__iadd__, deque.__iadd__)
def _extend_in_place(t: Tracer, sequence: v.Value, more: v.Value, /) -> v.Value:
    if attributes.find(t, t.heap.class_of(more), "__radd__") is not None:
        raise NotHandled  # Python offers the operation to the right operand first.
    _extend(t, sequence, more)
    return sequence


def _store_item(t: Tracer, sequence: v.ListValue, position: int, value: v.Value) -> None:
    items = sequence.items
    if sequence.source and items[position] is not value:
        finalizers.check_release(items[position])
    name, where = f"{name_of(t.frames, sequence)}[{position}]", (sequence, v.Const(position))
    put = partial(items.__setitem__, position)
    address = Address(sequence, position, name, put, list.__setitem__, where)
    t.heap.assign(address, lambda: items[position], value)


@builtin(list.__setitem__, deque.__setitem__)
def _set_item(t: Tracer, sequence: v.Value, index: v.Value, value: v.Value, /) -> None:
    if logged.set_item(t, sequence, index, value):
        return
    if isinstance(sequence, v.ListValue) and isinstance(index := t.read(index), v.DynamicScalar):
        item = t.heap.list_item(sequence, index)
        if item is not None and item.source is value.source:  # As in ``a[i] = moved(a[i])``.
            return
    position = _position(t, index)
    if isinstance(position, int) and isinstance(sequence, v.ListValue):
        items = _items(t, sequence)
        if -len(items) <= position < len(items):
            if is_stored_back(items[position], value):
                return
            if _base(sequence) is list and not sequence.table:
                _store_item(t, sequence, position % len(items), value)
                return
    stored = iteration.drain(t, value) if isinstance(position, slice) else value
    _mutate(t, sequence, "__setitem__", position, stored)


@builtin(list.__init__)
def _init_list(t: Tracer, sequence: v.Value, items: v.Value | None = None, /) -> None:
    _mutate(t, sequence, "clear")
    if items is not None:
        _extend(t, sequence, items)


@builtin(deque.__init__)
def _init_deque(
    t: Tracer, queue: v.Value, /, iterable: v.Value | None = None, maxlen: v.Value = v.NONE
) -> None:
    limit = None if t.heap.is_same(maxlen, None) else conversions.integer(t, maxlen)
    if not isinstance(queue, v.ListValue) or queue.source or queue.items or (limit or 0) < 0:
        raise NotHandled
    queue.slots["maxlen"] = v.Const(limit)
    if iterable is not None:
        _extend(t, queue, iterable)


@builtin(list.__add__, tuple.__add__)
def _concatenate(t: Tracer, left: v.Value, right: v.Value, /) -> v.Value:
    if not issubclass(t.heap.class_of(right), _base(left)):
        return v.NOT_IMPLEMENTED
    if attributes.find(t, right.cls, "__radd__") is not None:
        raise NotHandled
    if right.cls is tuple and not _items(t, left):
        return right
    return _like(left, _items(t, left) + _items(t, t.read(right)))


@builtin(list.__mul__, list.__rmul__, tuple.__mul__, tuple.__rmul__)
def _repeat(t: Tracer, sequence: v.Value, count: v.Value, /) -> v.Value:
    if not isinstance(t.read(count), v.Const | v.DynamicScalar):
        raise NotHandled
    items, times = _items(t, sequence), conversions.integer(t, count)
    if max(len(items), 1) * abs(times) > (most := packed_lists.MAX_REPEATED_ITEMS):
        raise BreakRequest(Reason.LIMIT, f"the sequence has more than {most} items")
    return _like(sequence, items * times)


@builtin(tuple)
def _tuple(t: Tracer, items: v.Value | None = None, /) -> v.Value:
    if items is not None and t.heap.class_of(items) is tuple:
        return items
    return v.TupleValue([] if items is None else iteration.drain(t, items))


def _comparison(name: str) -> Callable[..., v.Value]:
    def compare(t: Tracer, left: v.Value, right: v.Value, /) -> v.Value:
        if not issubclass(t.heap.class_of(right), _base(left)):
            return v.NOT_IMPLEMENTED
        if name in ("eq", "ne") and packed_lists.differ_in_length(t, left, t.read(right)):
            return v.boolean(name == "ne")
        first, second = _items(t, left), _items(t, t.read(right))
        if name in ("eq", "ne") and len(first) != len(second) and _base(left) is not tuple:
            return v.boolean(name == "ne")
        versions = [(x, x.version) for x in (left, t.read(right)) if isinstance(x, v.Object)]
        with t.nested():
            for a, b in zip(first, second, strict=False):
                equal = operators.equal_items(t, a, b)
                for sequence, version in versions:
                    _require_unchanged(sequence, version)
                if not equal and name in ("eq", "ne"):
                    return v.boolean(name == "ne")
                if not equal:
                    return operators.compare(t, name, a, b)
        return v.boolean(getattr(operator, name)(len(first), len(second)))

    return compare


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    builtin(*(vars(cls)[f"__{_name}__"] for cls in (list, tuple, deque)))(_comparison(_name))


def _matches(t: Tracer, sequence: v.Value, wanted: v.Value) -> Iterator[int]:
    """Yield the position of each item that equals ``wanted``, comparing only as far as asked."""
    version = sequence.version if isinstance(sequence, v.Object) else 0
    for position, item in enumerate(_items(t, sequence)):
        found = operators.equal_items(t, item, wanted)
        _require_unchanged(sequence, version)
        if found:
            yield position


def _require_unchanged(sequence: v.Value, version: int) -> None:
    if isinstance(sequence, v.Object) and sequence.version != version:
        message = "a comparison changes the sequence being compared"
        raise BreakRequest(Reason.UNSUPPORTED_OBJECT, message)


@builtin(list.__contains__, tuple.__contains__, deque.__contains__)
def _contains(t: Tracer, sequence: v.Value, wanted: v.Value, /) -> v.Value:
    return v.boolean(next(_matches(t, sequence, wanted), None) is not None)


@builtin(list.index)
def _index_in_list(t: Tracer, sequence: v.Value, wanted: v.Value, /) -> v.Value:
    return packed_lists.index_of(t, sequence, wanted) or _index(t, sequence, wanted)


@builtin(tuple.index, deque.index)
def _index(t: Tracer, sequence: v.Value, wanted: v.Value, /) -> v.Value:
    if (position := next(_matches(t, sequence, wanted), None)) is None:
        raise v.Raised(v.ExceptionValue(ValueError, None))
    return v.Const(position)


@builtin(list.remove, deque.remove)
def _remove(t: Tracer, sequence: v.Value, wanted: v.Value, /) -> None:
    _mutate(t, sequence, "__delitem__", folding.constant(t, _index(t, sequence, wanted)))


@builtin(list.count, tuple.count, deque.count)
def _count(t: Tracer, sequence: v.Value, wanted: v.Value, /) -> v.Value:
    return v.Const(len(list(_matches(t, sequence, wanted))))


class _SortKey:
    """Lets Python's own sort choose which comparisons are traced, and in what order."""

    def __init__(self, t: Tracer, key: v.Value) -> None:
        self.t, self.key = t, key

    def __lt__(self, other: "_SortKey") -> bool:
        return conversions.truth(self.t, operators.compare(self.t, "lt", self.key, other.key))


@builtin(list.sort)
def _sort(
    t: Tracer, sequence: v.Value, /, *, key: v.Value = v.NONE, reverse: v.Value = v.FALSE
) -> None:
    if t.heap.class_of(reverse) not in (bool, int):
        raise NotHandled
    items = list(_items(t, sequence))
    has_key = not t.heap.is_same(key, None)
    try:
        keys = [_SortKey(t, t.call(key, [item]) if has_key else item) for item in items]
        is_reversed = conversions.truth(t, reverse)
        order = sorted(range(len(items)), key=keys.__getitem__, reverse=is_reversed)
    except v.Raised:
        raise raises("the sort raises, and leaves the list in an order of its own") from None
    _mutate(t, sequence, "__setitem__", slice(None), [items[index] for index in order])


@builtin(list.__reversed__)
def _reversed(t: Tracer, sequence: v.Value, /) -> v.Value:
    if not isinstance(sequence, v.ListValue):
        raise NotHandled
    if sequence.logs:
        return logged.iterate(t, sequence, is_reversed=True)
    if counted := packed_lists.iterate(t, sequence, is_reversed=True):
        return counted.made_by(reversed, sequence)
    last = len(_items(t, sequence)) - 1
    return t.make_iterator(
        type(reversed([])), lambda i: packed_lists.item_or_none(t, sequence, last - i)
    )


@builtin(polyfills.items_equal)
def _items_equal(t: Tracer, left: v.Value, right: v.Value, /) -> v.Value:
    return v.boolean(operators.equal_items(t, left, right))
