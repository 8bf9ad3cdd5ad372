"""Counted iterators, which can give the item at any position. A graph loop needs one."""

from collections.abc import Callable

import numpy as np

from pijit.capture.control_flow.speculation import data_dependent_break
from pijit.capture.model import values as v
from pijit.capture.model.breaks import Reason
from pijit.capture.protocols import arrays
from pijit.capture.tracer import Tracer
from pijit.ir.symbolic import Dim

Bounds = tuple[Dim, Dim, int]
"""The start, stop and step of a range."""
SHORT = 4
"""A loop of no more trips than this is unrolled, which lets its trips fuse."""
UNROLLED_LEVELS = 3
"""That holds for so many levels at the inside of a nest, since their copies multiply."""


def counted(
    t: Tracer, cls: type, bounds: Bounds, item: Callable[[Dim], v.Value], held: list[v.Value]
) -> v.IteratorValue:
    """Return an iterator that yields ``item(n)`` for each ``n`` in the range with these bounds."""
    (start, _, step), sizes = bounds, t.emitter.sizes
    count = sizes.trip_count(*bounds)

    def advance(position: int) -> v.Value | None:
        has_more = sizes.decide(count - position - 1)
        if has_more is None:
            why = made.why_unrolled or "it is not run by a for statement"
            raise data_dependent_break(Reason.DATA_DEPENDENT_VALUE, "this loop's length", why)
        if made.why_unrolled and sizes.is_backed(count):
            made.length = sizes.pin(count)
        return item(start + position * step) if has_more else None

    made = t.make_iterator(cls, advance, count if isinstance(count, int) else 0)
    made.bounds, made.item, made.sources = bounds, item, held
    return made


def may_roll(t: Tracer, iterable: v.Value | None, short: int = SHORT) -> bool:
    """Return whether a loop over this could join the graph, and is long enough to be worth it."""
    if isinstance(iterable, v.IteratorValue) and iterable.bounds:
        count = t.emitter.sizes.trip_count(*iterable.remaining_bounds())
        return not isinstance(count, int) or (count > 1 and count + iterable.position > short)
    if isinstance(iterable, v.Const) and iterable.cls is range:
        return len(iterable.value[: SHORT + 1]) > SHORT
    return isinstance(iterable, v.RangeValue | v.ArrayValue)


def over_array(t: Tracer, array: v.ArrayValue) -> v.IteratorValue:
    def row(index: Dim) -> v.Value:
        return arrays.get_item(t, array, t.symbols.value_of(index))

    made = counted(t, type(iter(np.empty(1))), (0, array.tensor.shape[0], 1), row, [array])
    return made.made_by(iter, array)


def require_positive(t: Tracer, step: Dim) -> None:
    arrays.emit(t, "range", lambda _: t.emitter.require(step - 1, "a step is positive", False))


def over_range(t: Tracer, start: Dim, stop: Dim, step: Dim) -> v.IteratorValue:
    made = _over_range(t, start, stop, step)
    return made.made_by(range, *map(t.symbols.value_of, (start, stop, step)))


def _over_range(t: Tracer, start: Dim, stop: Dim, step: Dim) -> v.IteratorValue:
    cls, sizes = type(iter(range(0))), t.emitter.sizes
    if isinstance(step, int) or (sizes.is_backed(step) and not sizes.decide(step - 1)):
        return counted(t, cls, (start, stop, sizes.pin(step)), t.symbols.value_of, [])
    require_positive(t, step)
    count = (sizes.maximum(stop - start, 0) + step - 1) // step

    def item(number: Dim) -> v.Value:
        sizes.learn(stop - 1 - (start + number * step))
        return t.symbols.value_of(start + number * step)

    return counted(t, cls, (0, count, 1), item, [])


def over_range_value(t: Tracer, value: v.RangeValue) -> v.IteratorValue:
    return over_range(t, *(arrays.dim_of(t, part) for part in value.parts))
