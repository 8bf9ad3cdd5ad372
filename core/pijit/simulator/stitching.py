"""Adds edges from unfinished instances to a new one, so that trips overlap with no barrier.

Equal trips have the same accesses, so the edges between them are worked out once.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from pijit.encoding.footprints import Footprint, overlapping_tasks
from pijit.encoding.instance import SlotUse
from pijit.program.operations import Cover
from pijit.simulator.launches import Launch

Notify = Callable[[Launch, int], None]
"""Tells a task's successors in its own instance that it has ended."""


def clear_marks(launch: Launch, task: int, report: Notify) -> None:
    """Unmark a task as a tail or a dead end, with what leads to it, as it now has a waiter."""
    if not launch.tails[task] and not launch.dead_ends[task]:
        return
    launch.tails[task] = launch.dead_ends[task] = 0
    if launch.done[task]:  # It has ended without telling its successors, so tell them now.
        report(launch, task)
    for predecessor in launch.template.into_hubs.get(task, ()):
        clear_marks(launch, predecessor, report)


@lru_cache(256)
def _uncovered(earlier: SlotUse, write: SlotUse) -> SlotUse | None:
    """Return the part of an earlier access that ``write`` does not cover, or None.

    Whoever next touches the rest waits for ``write``, which waited for the earlier access.
    """
    old, (start, end) = earlier.footprint, write.footprint.bounds
    if start <= old.bounds[0] and old.bounds[1] <= end:
        return None
    is_before, is_after = old.low < start, old.high > end
    low = np.where(is_before, old.low, np.maximum(old.low, end))
    high = np.where(is_after, old.high, np.minimum(old.high, start))
    if np.array_equal(low, old.low) and np.array_equal(high, old.high):
        return earlier
    kept = is_before | is_after
    return replace(earlier, tasks=earlier.tasks[kept], footprint=Footprint(low[kept], high[kept]))


class _StitchedEdges:
    """The edges from the tasks of one instance to those of a later one."""

    def __init__(self, pairs: tuple[tuple[SlotUse, SlotUse], ...]) -> None:
        links: set[tuple[int, int]] = set()
        self.full_covers: set[int] = set()
        for earlier, later in pairs:
            if cells := overlapping_tasks(earlier.footprint, later.footprint):
                ends = earlier.tasks[cells[0]].tolist(), later.tasks[cells[1]].tolist()
                links.update(zip(*ends, strict=True))
            else:  # Matching cells would take too many edges, so all wait for the hub of all.
                self.full_covers.add(earlier.all_done)
                links.update((earlier.all_done, task) for task in later.tasks.tolist())
        self.sources, self.targets = np.array([*links], np.int64).reshape(-1, 2).T
        self.waiters: dict[int, list[int]] = {}
        for source, target in sorted(links):
            self.waiters.setdefault(source, []).append(target)


_edges_between = lru_cache(256)(_StitchedEdges)


def _conflicts(launch: Launch) -> dict[Launch, list[tuple[SlotUse, SlotUse]]]:
    """Add a launch's accesses to their blocks' histories, and return those that they overlap."""
    conflicts: dict[Launch, list[tuple[SlotUse, SlotUse]]] = defaultdict(list)
    for use in launch.uses:
        history = launch.blocks[use.slot].history
        history.begin(launch)
        rivals = [history.writes, history.reads] if use.cover else [history.writes]
        for accesses in rivals:
            for place in accesses.near(use):
                owner, earlier = accesses.entries[place]
                if earlier is None or earlier.footprint.is_apart_from(use.footprint):
                    continue
                if owner is not launch:
                    conflicts[owner].append((earlier, use))
                if use.cover is Cover.EXCLUSIVE:
                    accesses.shrink(place, _uncovered(earlier, use))
        if use.cover:
            history.writes.add(launch, use)
        else:
            history.reads.add(launch, use)
    return conflicts


def stitch(launch: Launch, report: Notify) -> None:
    """Make a new launch's tasks wait for the earlier launches' tasks that they conflict with."""
    conflicts = _conflicts(launch)
    waiting = launch.template.instance.predecessor_counts
    for owner, pairs in conflicts.items():
        if not (edges := _edges_between(tuple(pairs))).waiters:
            continue
        for hub in edges.full_covers:
            clear_marks(owner, hub, report)
        is_open = ~np.frombuffer(owner.done, bool)[edges.sources]
        np.frombuffer(owner.tails, bool)[edges.sources[is_open]] = False
        waiting = waiting + np.bincount(edges.targets[is_open], minlength=len(waiting))
        owner.stitched.append((launch, edges.waiters))
    launch.waiting = waiting.tolist()
