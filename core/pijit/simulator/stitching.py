"""Adds edges from unfinished instances to a new one, so that trips overlap with no barrier."""

from collections.abc import Callable
from functools import lru_cache

from pijit.encoding.footprints import Footprint, meeting
from pijit.encoding.instance import Use
from pijit.simulator.launches import Launch
from pijit.tiling.program import Cover

Resolve = Callable[[Launch, int], None]


@lru_cache(256)
def _pairs(earlier: Footprint, later: Footprint) -> list[tuple[int, int]] | None:
    found = meeting(earlier, later)
    return found and list(zip(found[0].tolist(), found[1].tolist(), strict=True))


def clear_marks(launch: Launch, task: int, resolve: Resolve) -> None:
    """Something now waits for ``task``, so neither it nor what leads to it may stay silent."""
    if not launch.tails[task] and not launch.dead_ends[task]:
        return
    launch.tails[task] = launch.dead_ends[task] = 0
    if launch.done[task]:  # It ended without a word, which the control processor makes up for.
        resolve(launch, task)
    for predecessor in launch.template.into_hubs.get(task, ()):
        clear_marks(launch, predecessor, resolve)


def _is_within(inner: Footprint, outer: Footprint) -> bool:
    return bool(outer.low.min() <= inner.low.min() and inner.high.max() <= outer.high.max())


def _links(earlier: Use, later: Use) -> list[tuple[int, int]]:
    """Cell by cell, or where that takes too many edges, from the full cover to every task."""
    pairs = _pairs(earlier.footprint, later.footprint)
    if pairs is None:
        return [(earlier.all_done, later.first_task + b) for b in range(len(later.footprint.low))]
    return [(earlier.first_task + a, later.first_task + b) for a, b in pairs]


def stitch(launch: Launch, resolve: Resolve) -> None:
    links: dict[tuple[Launch, int, int], None] = {}
    for use in launch.uses:
        block, kept = launch.blocks[use.slot], []
        for owner, earlier in block.history:
            if not owner.unfinished:
                continue
            if owner is not launch and (use.cover or earlier.cover):
                links.update(dict.fromkeys((owner, *link) for link in _links(earlier, use)))
            # Whoever touches those bytes next waits for this write, which waited for the rest.
            if use.cover is not Cover.EXCLUSIVE or not _is_within(earlier.footprint, use.footprint):
                kept.append((owner, earlier))
        block.history = [*kept, (launch, use)]
    for owner, source, target in links:
        if not owner.done[source]:
            clear_marks(owner, source, resolve)
        if not owner.done[source]:
            owner.stitched.setdefault(source, []).append((launch, target))
            launch.waiting[target] += 1
