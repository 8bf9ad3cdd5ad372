"""Counts an array's finite elements in bins that are equally wide on a scale."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pijit_inspector.queries.arrays import elements
from pijit_inspector.queries.arrays.elements import Array, Floats, Source
from pijit_inspector.queries.arrays.scale import Scale


class Histogram(NamedTuple):
    """Bin ``n`` runs from ``edges[n]`` up to ``edges[n + 1]``. The last one includes its end."""

    edges: Floats
    counts: list[int]
    is_exact: bool
    is_whole: bool
    """Whether each bin is a run of integers, which ends one before its upper edge."""

    def bin_of(self, value: float) -> int:
        return int(np.searchsorted(self.edges[1:-1], value, side="right"))


def _is_whole(source: Source, scale: Scale) -> bool:
    return source.dtype.kind in "biumM" and not scale.unit and max(-scale.low, scale.high) < 2**52


def _edges(source: Source, scale: Scale, most: int) -> Floats:
    """Give at most ``most`` bins. For integers, each holds the same number of possible values."""
    low, high = scale.low, scale.high
    if _is_whole(source, scale):
        width = -(-int(high - low + 1) // most)
        return np.arange(int(low), int(high) + width + 1, width).astype(np.float64)
    if low == high:
        return np.array([low, high])
    return np.unique([scale.level(n / most) for n in range(most + 1)])


def _counted(source: Source, scale: Scale, bins: int, blocks: Iterable[Array]) -> Histogram:
    edges, seen = _edges(source, scale, bins), 0
    counts = np.zeros(len(edges) - 1, np.int64)
    for block in blocks:
        seen += block.size
        values = elements.as_floats(block)
        values = np.sort(values[np.isfinite(values)])
        counts += np.diff(np.searchsorted(values, edges[1:-1]), prepend=0, append=values.size)
    return Histogram(edges, counts.tolist(), seen == source.size, _is_whole(source, scale))


def exact_histogram(source: Source, scale: Scale, bins: int) -> Histogram:
    """Count every element of a numeric source. It reports its progress, and so can be cancelled."""
    blocks = (block for _, block in elements.blocks(source, "Counting the elements"))
    return _counted(source, scale, bins, blocks)


def quick_histogram(source: Source, scale: Scale, bins: int) -> Histogram:
    """Answer at once: exactly for a small array, and else with the counts of a sample."""
    return _counted(source, scale, bins, [elements.sample(source)])
