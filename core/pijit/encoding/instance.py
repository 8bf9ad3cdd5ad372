"""Expands a function, for given sizes, into tasks with predecessor counts and successor lists."""

import sys
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
from msgspec import Struct

from pijit.encoding.footprints import Footprint, footprint, overlapping_tasks
from pijit.ir.symbolic import resolve
from pijit.ir.types import Array
from pijit.program.functions import DeviceFunction
from pijit.program.operations import Cover, Edge, Hazard

HUB = -1
"""The operation number of a *hub*: a task with no work, which turns P×S edges into P+S."""


class SlotUse(Struct, frozen=True, eq=False):
    """The tasks that read a slot, or with a ``cover`` write it. Stitching matches these."""

    slot: int
    group: int
    cover: Cover | None
    tasks: Array
    footprint: Footprint
    all_done: int
    """A task that ends after all of them: their hub, or the one task itself."""


class FunctionInstance(Struct, frozen=True):
    """A function's task graph for given sizes, as arrays by task. Hubs come last."""

    operation: Array
    index: Array
    """The task's place in its operation's grid, in C order."""
    predecessor_counts: Array
    successor_starts: Array
    successors: Array
    on_copy_out: Array
    """For each entry of ``successors``, whether the task's early stores release it."""
    dead_ends: Array
    """A bitmap of the hubs that lead only to such hubs, so that nothing waits for them."""
    tails: Array
    """A bitmap of the tasks that lead only to dead ends, and so have nothing to resolve."""
    uses: list[SlotUse]


class _Links:
    """The edges between tasks, as they are collected."""

    def __init__(self, tasks: int) -> None:
        self.total = tasks
        self.parts: list[tuple[Array, Array, bool]] = []

    def new_hub(self) -> Array:
        self.total += 1
        return np.array([self.total - 1])

    def add(self, sources: Array, targets: Array, on_copy_out: bool = False) -> None:
        self.parts.append((sources, targets, on_copy_out))

    def sorted(self) -> tuple[Array, Array, Array]:
        """Return the source, target and ``on_copy_out`` of each distinct link, by source.

        A link waits for the producer's end if any reason for it does.
        """
        keys = [2 * (a * self.total + b) + is_early for a, b, is_early in self.parts]
        links, is_early = np.divmod(np.sort(np.concatenate([np.empty(0, np.int64), *keys])), 2)
        kept = np.diff(links, prepend=-1) != 0
        source, target = np.divmod(links[kept], max(self.total, 1))
        return source, target, is_early[kept].astype(bool)


def _dead_ends_and_tails(is_hub: Array, source: Array, target: Array) -> tuple[Array, Array]:
    """Return the bitmaps of dead ends and of tails, as ``FunctionInstance`` defines them."""
    dead_ends = is_hub
    while True:
        leads_on = np.bincount(source[~dead_ends[target]], minlength=len(is_hub)) > 0
        if not (dead_ends & leads_on).any():
            return dead_ends, ~is_hub & ~leads_on
        dead_ends = dead_ends & ~leads_on


def instantiate(
    function: DeviceFunction,
    symbols: Mapping[str, int],
    stitched: bool = True,
    most: int = sys.maxsize,
) -> FunctionInstance:
    """Return a function's task graph for these sizes, cut short after ``most`` tasks.

    ``stitched`` adds what other instances need in order to wait for this one.
    """
    operations = function.operations
    totals = accumulate((resolve(each.program.tasks, symbols) for each in operations), initial=0)
    starts = [min(total, most) for total in totals]
    counts = [end - start for start, end in pairwise(starts)]
    links = _Links(starts[-1])

    # Trips that are joined in one function repeat their operations, and so their footprints.
    firsts: dict[tuple[int, object, int], int] = {}
    alike = [
        firsts.setdefault((id(each.program), each.operands, counts[place]), place)
        for place, each in enumerate(operations)
    ]
    meet = cache(overlapping_tasks)

    @cache
    def touched(operation: int, operand: int) -> Footprint:
        if alike[operation] != operation:
            return touched(alike[operation], operand)
        return footprint(operations[operation], operand, counts[operation], symbols)

    @cache
    def tasks(operation: int) -> Array:
        """Return an operation's tasks. With none it gets a hub, for a barrier to pass through."""
        return (
            np.arange(*starts[operation : operation + 2]) if counts[operation] else links.new_hub()
        )

    @cache
    def all_done(operation: int) -> Array:
        """Return one task that ends after all those of an operation."""
        if len(tasks(operation)) == 1:
            return tasks(operation)
        links.add(tasks(operation), hub := links.new_hub())
        return hub

    for producer, operation in enumerate(operations):
        by_consumer: dict[int, list[Edge]] = defaultdict(list)
        for edge in operation.successors:
            by_consumer[edge.consumer].append(edge)
        for consumer, edges in by_consumer.items():
            found = []
            for edge in edges:
                ends = (producer, edge.producer_operand), (consumer, edge.consumer_operand)
                is_barrier = edge.hazard is Hazard.BARRIER
                if is_barrier or not (pairs := meet(touched(*ends[0]), touched(*ends[1]))):
                    links.add(all_done(producer), tasks(consumer))
                    break
                found.append((pairs[0] + starts[producer], pairs[1] + starts[consumer], edge))
            else:
                for sources, targets, edge in found:
                    links.add(sources, targets, edge.on_copy_out)
    casts = [(c.operation, c.operand, c.slot, None) for c in function.incasts]
    covered = [(c.operation, c.operand, c.slot, c.cover) for c in function.outcasts]
    uses = [
        SlotUse(
            slot,
            operations[index].operands[operand].group,
            cover,
            tasks(index),
            touched(index, operand),
            int(all_done(index)[0]),
        )
        for index, operand, slot, cover in sorted([*casts, *covered], key=lambda cast: cast[0])
        if stitched and counts[index]
    ]
    source, target, on_copy_out = links.sorted()
    counts.append(links.total - starts[-1])
    owners = np.repeat([*range(len(operations)), HUB], counts)
    return FunctionInstance(
        owners,
        np.concatenate([np.arange(count) for count in counts]),
        np.bincount(target, minlength=links.total),
        np.searchsorted(source, np.arange(links.total + 1)),
        target,
        on_copy_out,
        *_dead_ends_and_tails(owners == HUB, source, target),
        uses,
    )
