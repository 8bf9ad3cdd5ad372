"""The guards that keep a written array, or a changed object, apart from every other."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pijit.capture.guards import blocks
from pijit.capture.guards.heap import GuardedHeap
from pijit.capture.guards.memory_maps import may_map_one_file, memory_map_of
from pijit.capture.model import sources as s
from pijit.capture.model import values as v
from pijit.capture.model.breaks import BreakRequest, Reason
from pijit.capture.model.plans import Plans, Retrace
from pijit.ir.types import Array

MAX_PAIRS = 32
"""A guard on a pair names the two when it fails, but pairs grow with the square of the inputs."""
MAX_WORK: Any = 1000  # NumPy's stubs allow only two of the values that it documents.
"""How hard NumPy tries to show that arrays which interleave, as two columns do, share no byte."""


def may_share_memory(first: Array, second: Array) -> bool:
    """Return whether a write to one array may be seen through the other."""
    if np.may_share_memory(first, second, MAX_WORK):
        return True
    return first.base is not None and second.base is not None and may_map_one_file(first, second)


def written_are_apart(count: int, *arrays: Array) -> bool:
    """Return whether the first ``count`` arrays share memory with no other."""
    mapped = [x for x in arrays[:count] if memory_map_of(x) is not None]
    if any(may_map_one_file(written, other) for written in mapped for other in arrays):
        return False
    spans = sorted((*byte_bounds(x), index < count) for index, x in enumerate(arrays) if x.size)
    end_of_any = end_of_written = 0
    for start, end, is_written in spans:
        if start < (end_of_any if is_written else end_of_written):
            pairs = ((x, y) for index, x in enumerate(arrays[:count]) for y in arrays[index + 1 :])
            return not any(np.may_share_memory(*pair, MAX_WORK) for pair in pairs)
        end_of_any = max(end_of_any, end)
        if is_written:
            end_of_written = end
    return True


class Overlaps:
    """Guards that no written input shares memory with another, and plans a block where one does."""

    def __init__(self, heap: GuardedHeap, plans: Plans) -> None:
        self._heap, self._plans = heap, plans
        self.written: dict[v.LazyValue, None] = {}
        self._unwritten: dict[v.LazyValue, None] = {}
        self._pairs = 0

    def add(self, array: v.LazyValue) -> None:
        self._unwritten[array] = None
        for written in self.written:
            self._require_apart(written, array)

    def write(self, array: v.LazyValue) -> None:
        del self._unwritten[array]
        self.written[array] = None
        for other in self._unwritten:
            self._require_apart(array, other)

    def _require_apart(self, written: v.LazyValue, other: v.LazyValue) -> None:
        self._pairs += 1
        overlap = may_share_memory(written.real, other.real)
        if overlap:
            self._try_a_block(written.real, other.real)
        pair = written.source, other.source
        if overlap or self._pairs <= MAX_PAIRS:
            label = f"np.shares_memory({pair[0].label}, {pair[1].label})"
            if may_map_one_file(written.real, other.real):
                label = f"{pair[0].label} and {pair[1].label} may map one file"
            test = self._heap.guards.call(may_share_memory, *pair, label=label)
            self._heap.guard(test, s.IS, overlap)
        if overlap:
            message = f"{pair[0].label} is written, and may share memory with {pair[1].label}"
            if written.real.itemsize != other.real.itemsize:
                message += ", whose elements have another size"
            raise BreakRequest(Reason.OVERLAPPING_ARRAYS, message)

    def _try_a_block(self, written: Array, other: Array) -> None:
        """Retrace with two arrays as views of one input, if they can be."""
        owner = blocks.owner_of(written)
        if id(owner) in self._plans.blocks or blocks.owner_of(other) is not owner:
            return
        block = blocks.block_of(written, written.dtype)
        if block is not None and blocks.can_join(block, written) and blocks.can_join(block, other):
            self._plans.blocks[id(owner)] = written.dtype
            raise Retrace

    def guard_the_rest(self) -> None:
        """Add one guard for all the pairs past the first ``MAX_PAIRS``."""
        if self._pairs > MAX_PAIRS:
            arrays = [array.source for array in (*self.written, *self._unwritten)]
            count = len(self.written)
            label = f"the {count} written arrays share no memory with another input"
            test = self._heap.guards.call(written_are_apart, count, *arrays, label=label)
            self._heap.guard(test, s.IS, True)


def guard_distinct_objects(heap: GuardedHeap) -> None:
    """Guard that an object which was changed is not one that was read under another name."""
    groups: dict[int, list[v.Object]] = {}
    for value in heap.objects.values():
        if isinstance(value, v.Object):
            groups.setdefault(id(value.cls), []).append(value)
    for group in (group for group in groups.values() if len(group) > 1):
        changed = [value for value in group if value.must_be_distinct]
        if len(changed) * len(group) > 12:  # One guard is then cheaper than one for each pair.
            everyone = [value.source for value in group if value.source]
            template = f"len({{{{{', '.join(['id({})'] * len(group))}}}}})"
            count = heap.guards.derive(template, *everyone, label="the number of distinct objects")
            heap.guard(count, s.EQUALS, len(group))
            continue
        for index, first in enumerate(group):
            for second in group[:index]:
                matters = first.must_be_distinct or second.must_be_distinct
                if matters and first.source and second.source:
                    heap.guard_pair(first.source, s.IS_NOT, second.source)
