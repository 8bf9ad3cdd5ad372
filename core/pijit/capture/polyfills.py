"""Python stand-ins for builtins that call back into the program. They are traced, never run.

Where the original would raise an error of its own, these call ``refuse``, and the original runs.
"""

import builtins
import collections
import functools
import heapq
import itertools
import operator
import types
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from pijit.capture.breaks import raises
from pijit.capture.instructions import Marker
from pijit.capture.registry import builtin, polyfill

MISSING: Any = Marker("missing")


def refuse() -> Any:
    raise TypeError("the builtin refuses these arguments")


@builtin(refuse)
def _refuse(_: object, /) -> None:
    raise raises("a builtin refuses its arguments")


def items_equal(left: Any, right: Any) -> bool:
    return left is right or bool(left == right)


def contains(container: Any, wanted: Any) -> bool:
    return any(items_equal(item, wanted) for item in container)


def mapping_to_dict(mapping: Any) -> dict[Any, Any]:
    if isinstance(mapping, dict) and type(mapping).__iter__ is dict.__iter__:
        return {key: dict.__getitem__(mapping, key) for key in dict.keys(mapping)}
    return {key: mapping[key] for key in list(mapping.keys())}


def match_keys(subject: Any, keys: Any) -> Any:
    found = []
    for key in keys:
        if (value := subject.get(key, MISSING)) is MISSING:
            return None
        found.append(value)
    return tuple(found)


def iterate_by_index(sequence: Any) -> Iterator[Any]:
    for index in itertools.count():
        try:
            item = sequence[index]
        except (IndexError, StopIteration):
            return
        yield item


def add_up(items: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes):
        refuse()
    for item in items:
        start = start + item
    return start


def multiply_out(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@polyfill(any)
def _any(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@polyfill(all)
def _all(items: Any, /) -> bool:
    return not any(not item for item in items)


def _extreme(beats: Any, args: Any, key: Any, default: Any) -> Any:
    if not args or (len(args) > 1 and default is not MISSING):
        refuse()
    best = best_key = MISSING
    for item in args if len(args) > 1 else args[0]:
        item_key = item if key is None else key(item)
        if best is MISSING or beats(item_key, best_key):
            best, best_key = item, item_key
    if best is MISSING:
        return refuse() if default is MISSING else default
    return best


@polyfill(min)
def _min(*args: Any, key: Any = None, default: Any = MISSING) -> Any:
    return _extreme(operator.lt, args, key, default)


@polyfill(max)
def _max(*args: Any, key: Any = None, default: Any = MISSING) -> Any:
    return _extreme(operator.gt, args, key, default)


@polyfill(sorted)
def _sorted(items: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    result = list(items)
    result.sort(key=key, reverse=reverse)
    return result


@polyfill(heapq.nlargest)
def _largest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[:n] if n > 0 else refuse()


@polyfill(heapq.nsmallest)
def _smallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[:n] if n > 0 else refuse()


@polyfill(functools.reduce)
def _reduce(function: Any, items: Any, total: Any = MISSING, /) -> Any:
    for item in items:
        total = item if total is MISSING else function(total, item)
    return refuse() if total is MISSING else total


# An iterator takes its own iterators at once, and only then turns lazy.


def _zipped(iterators: list[Any], strict: bool) -> Iterator[Any]:
    while iterators:
        items: list[Any] = []
        for iterator in iterators:
            if (item := next(iterator, MISSING)) is MISSING:
                if strict and (
                    items or any(next(x, MISSING) is not MISSING for x in iterators[1:])
                ):
                    refuse()
                return
            items.append(item)
        yield tuple(items)


@polyfill(zip, iterator=zip)
def _zip(*iterables: Any, strict: bool = False) -> Iterator[Any]:
    return _zipped([iter(each) for each in iterables], strict)


@polyfill(map, iterator=map)
def _map(function: Any, first: Any, /, *rest: Any) -> Iterator[Any]:
    return (function(*items) for items in zip(first, *rest, strict=False))


@polyfill(filter, iterator=filter)
def _filter(test: Any, items: Any, /) -> Iterator[Any]:
    return (item for item in iter(items) if (item if test is None else test(item)))


def _numbered(iterator: Any, number: int) -> Iterator[Any]:
    for item in iterator:
        yield number, item
        number += 1


@polyfill(enumerate, iterator=enumerate)
def _enumerate(iterable: Any, start: Any = 0) -> Iterator[Any]:
    return _numbered(iter(iterable), operator.index(start))


@polyfill(reversed, iterator=builtins.reversed)
def _reversed(sequence: Any, /) -> Any:
    if type(sequence) is range:
        return iter(sequence[::-1])
    if (method := getattr(type(sequence), "__reversed__", MISSING)) is not MISSING:
        return refuse() if method is None else method(sequence)
    if not hasattr(type(sequence), "__getitem__") or not hasattr(type(sequence), "__len__"):
        refuse()
    return (sequence[index] for index in range(len(sequence) - 1, -1, -1))


@polyfill(collections.deque.__reversed__, iterator=type(reversed(collections.deque[int]())))
def _reversed_deque(queue: Any, /) -> Any:
    items = list(queue)
    return (item if len(queue) == len(items) else refuse() for item in items[::-1])


def _counting(number: Any, step: Any) -> Iterator[Any]:
    while True:
        yield number
        number = number + step


@polyfill(itertools.count, iterator=itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    if type(start) not in (int, float) or type(step) not in (int, float):
        refuse()
    return _counting(start, step)


@polyfill(itertools.repeat, iterator=itertools.repeat)
def _repeat(object: Any, times: Any = MISSING) -> Iterator[Any]:
    return (object for _ in (itertools.count() if times is MISSING else range(times)))


def _cycling(iterator: Any) -> Iterator[Any]:
    seen = []
    for item in iterator:
        seen.append(item)
        yield item
    while seen:
        yield from seen


@polyfill(itertools.cycle, iterator=itertools.cycle)
def _cycle(items: Any, /) -> Iterator[Any]:
    return _cycling(iter(items))


@polyfill(itertools.chain, iterator=itertools.chain)
def _chain(*iterables: Any) -> Iterator[Any]:
    return (item for iterable in iterables for item in iterable)


@polyfill(vars(itertools.chain)["from_iterable"], iterator=itertools.chain)
def _chain_from(cls: Any, iterables: Any, /) -> Iterator[Any]:
    return (item for iterable in iter(iterables) for item in iterable)


def _slicing(iterator: Any, start: int, stop: int | None, step: int) -> Iterator[Any]:
    index = 0
    while stop is None or index < max(start, stop):
        if (item := next(iterator, MISSING)) is MISSING:
            return
        if index >= start and (index - start) % step == 0:
            yield item
        index += 1


@polyfill(itertools.islice, iterator=itertools.islice)
def _islice(items: Any, /, *bounds: Any) -> Iterator[Any]:
    part = slice(*bounds)
    if part.step == 0 or any(b is not None and (type(b) is not int or b < 0) for b in bounds):
        refuse()
    return _slicing(iter(items), part.start or 0, part.stop, part.step or 1)


def _accumulating(iterator: Any, function: Any, total: Any) -> Iterator[Any]:
    if total is not MISSING:
        yield total
    for item in iterator:
        total = item if total is MISSING else function(total, item)
        yield total


@polyfill(itertools.accumulate, iterator=itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    function = operator.add if func is None else func
    return _accumulating(iter(iterable), function, MISSING if initial is None else initial)


def _pairing(iterator: Any) -> Iterator[Any]:
    if (previous := next(iterator, MISSING)) is not MISSING:
        for item in iterator:
            yield previous, item
            previous = item


@polyfill(itertools.pairwise, iterator=itertools.pairwise)
def _pairwise(items: Any, /) -> Iterator[Any]:
    return _pairing(iter(items))


@polyfill(itertools.starmap, iterator=itertools.starmap)
def _starmap(function: Any, items: Any, /) -> Iterator[Any]:
    return (function(*item) for item in iter(items))


def _taking(test: Any, iterator: Any) -> Iterator[Any]:
    for item in iterator:
        if not test(item):
            return
        yield item


@polyfill(itertools.takewhile, iterator=itertools.takewhile)
def _takewhile(test: Any, items: Any, /) -> Iterator[Any]:
    return _taking(test, iter(items))


def _dropping(test: Any, iterator: Any) -> Iterator[Any]:
    dropping = True
    for item in iterator:
        dropping = dropping and bool(test(item))
        if not dropping:
            yield item


@polyfill(itertools.dropwhile, iterator=itertools.dropwhile)
def _dropwhile(test: Any, items: Any, /) -> Iterator[Any]:
    return _dropping(test, iter(items))


class _Groups:
    """The item that ``groupby`` has read ahead, which its groups share."""

    def __init__(self, iterator: Any, key: Any) -> None:
        self.iterator, self.key_of = iterator, key
        self.item = self.key = self.target = MISSING
        self.number = 0

    def fill(self) -> bool:
        if self.item is MISSING and (item := next(self.iterator, MISSING)) is not MISSING:
            self.item, self.key = item, item if self.key_of is None else self.key_of(item)
        return self.item is not MISSING

    def members(self, number: int) -> Iterator[Any]:
        while self.number == number and self.fill() and items_equal(self.target, self.key):
            item, self.item = self.item, MISSING
            yield item

    def groups(self) -> Iterator[Any]:
        while True:
            self.number += 1
            while self.fill() and self.target is not MISSING and items_equal(self.target, self.key):
                self.item = MISSING
            if self.item is MISSING:
                return
            self.target = self.key
            yield self.key, self.members(self.number)


@polyfill(itertools.groupby, iterator=itertools.groupby)
def _groupby(iterable: Any, key: Any = None) -> Iterator[Any]:
    return _Groups(iter(iterable), key).groups()


def _zipped_longest(iterators: list[Any], fill: Any) -> Iterator[Any]:
    while True:
        items = [next(iterator, MISSING) for iterator in iterators]
        if all(item is MISSING for item in items):
            return
        iterators = [
            iter(()) if item is MISSING else each
            for each, item in zip(iterators, items, strict=True)
        ]
        yield tuple([fill if item is MISSING else item for item in items])


@polyfill(itertools.zip_longest, iterator=itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[Any]:
    return _zipped_longest([iter(each) for each in iterables], fillvalue)


def _products(pools: list[Any]) -> Iterator[Any]:
    if not pools:
        yield ()
        return
    for head in _products(pools[:-1]):
        for item in pools[-1]:
            yield (*head, item)


@polyfill(itertools.product, iterator=itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    return refuse() if repeat < 0 else _products([tuple(each) for each in iterables] * repeat)


def _choosing(pool: Any, count: int, ordered: bool) -> Iterator[Any]:
    if count == 0:
        yield ()
        return
    for index, item in enumerate(pool):
        rest = pool[:index] + pool[index + 1 :] if ordered else pool[index + 1 :]
        for tail in _choosing(rest, count - 1, ordered):
            yield (item, *tail)


@polyfill(itertools.combinations, iterator=itertools.combinations)
def _combinations(iterable: Any, r: int) -> Any:
    return refuse() if r < 0 else _choosing(tuple(iterable), operator.index(r), False)


@polyfill(itertools.permutations, iterator=itertools.permutations)
def _permutations(iterable: Any, r: int | None = None) -> Any:
    pool = tuple(iterable)
    count = len(pool) if r is None else operator.index(r)
    return refuse() if count < 0 else _choosing(pool, count, True)


@polyfill(dict.__eq__)
def _dicts_equal(left: Any, right: Any, /) -> Any:
    if not isinstance(right, dict):
        return NotImplemented
    if dict.__len__(left) != dict.__len__(right):
        return False
    for key, value in dict.items(left):
        if (other := dict.get(right, key, MISSING)) is MISSING or not items_equal(value, other):
            return False
    return True


@polyfill(dict.__ne__)
def _dicts_differ(left: Any, right: Any, /) -> Any:
    return not dict.__eq__(left, right) if isinstance(right, dict) else NotImplemented


@polyfill(dict.__or__)
def _merged(left: Any, right: Any, /) -> Any:
    return {**left, **right} if isinstance(right, dict) else NotImplemented


@polyfill(dict.__ior__)
def _merge_in_place(left: Any, right: Any, /) -> Any:
    dict.update(left, right)
    return left


@polyfill(vars(dict)["fromkeys"])
def _from_keys(cls: Any, keys: Any, value: Any = None, /) -> Any:
    result = cls()
    for key in keys:
        result[key] = value
    return result


@polyfill(dict.popitem)
def _pop_last(mapping: Any, /) -> Any:
    keys = list(dict.keys(mapping)) or refuse()
    return keys[-1], dict.pop(mapping, keys[-1])


@polyfill(OrderedDict.popitem)
def _pop_end(mapping: Any, /, last: bool = True) -> Any:
    key = (list(mapping) or refuse())[-1 if last else 0]
    return key, OrderedDict.pop(mapping, key)


@polyfill(OrderedDict.move_to_end)
def _move_to_end(mapping: Any, /, key: Any, last: bool = True) -> None:
    keys = list(mapping) if key in mapping else refuse()
    if (place := keys.index(key)) == (len(keys) - 1 if last else 0):
        return
    key = keys[place]
    others = [] if last else [other for other in keys if other != key]
    mapping[key] = OrderedDict.pop(mapping, key)
    for other in others:
        mapping[other] = OrderedDict.pop(mapping, other)


@polyfill(collections.defaultdict.__missing__)
def _make_default(mapping: Any, key: Any, /) -> Any:
    if mapping.default_factory is None:
        raise KeyError(key)
    value = mapping[key] = mapping.default_factory()
    return value


@polyfill(vars(collections)["_count_elements"])
def _count_elements(counts: Any, items: Any, /) -> None:
    for item in items:
        counts[item] = counts.get(item, 0) + 1


@polyfill(functools.cached_property.__get__)
def _cached_property(self: Any, instance: Any, owner: Any = None) -> Any:
    if instance is None:
        return self
    if self.attrname is None or not hasattr(instance, "__dict__"):
        refuse()
    if self.attrname not in vars(instance):
        vars(instance)[self.attrname] = self.func(instance)
    return vars(instance)[self.attrname]


@polyfill(types.SimpleNamespace.__init__)
def _init_namespace(namespace: Any, /, **fields: Any) -> None:
    vars(namespace).update(fields)
