"""The nested regions of a listing, such as functions, loop bodies and branches."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from pijit_inspector.queries.model.stages import SCHEDULE
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.store.trace import Trace, remembered


class ListingRegion(NamedTuple):
    """A header and the deeper lines that follow it. All three fields are rows."""

    header: int
    last: int
    parent: int | None
    """The header of the region around this one."""

    @property
    def body(self) -> range:
        """The rows that folding the region hides."""
        return range(self.header + 1, self.last + 1)


class RegionTree:
    """The regions of a listing, found from each line's ``depth``."""

    def __init__(self, depths: Sequence[int]) -> None:
        self._regions: dict[int, ListingRegion] = {}
        opened: list[tuple[int, int]] = []
        """The row and depth of each header whose region has not ended."""
        lowest = min(depths, default=0)
        for row, (depth, next_depth) in enumerate(pairwise([*depths, lowest])):
            if next_depth > depth:
                opened.append((row, depth))
            while opened and next_depth <= opened[-1][1]:
                header, _ = opened.pop()
                parent = opened[-1][0] if opened else None
                self._regions[header] = ListingRegion(header, row, parent)
        self.headers = sorted(self._regions)

    def around(self, row: int) -> ListingRegion | None:
        """Return the region that a row heads, or else the innermost one that holds it."""
        place = bisect_right(self.headers, row)
        region = self._regions[self.headers[place - 1]] if place else None
        while region and region.last < row:
            region = self.parent(region)
        return region

    def parent(self, region: ListingRegion) -> ListingRegion | None:
        return None if region.parent is None else self._regions[region.parent]

    def headers_around(self, row: int) -> list[int]:
        """List the headers of the regions that hold a row, innermost first."""
        headers, region = [], self.around(row)
        while region:
            if region.header != row:
                headers.append(region.header)
            region = self.parent(region)
        return headers

    def foldable(self) -> list[int]:
        """List the headers to fold for an outline: all, but for a region that holds the rest."""
        outermost = [row for row in self.headers if self._regions[row].parent is None]
        return [row for row in self.headers if [row] != outermost] or outermost

    def unfolded(self, rows: Iterable[int], folded: Container[int]) -> list[int]:
        """Return those of some ascending rows that no folded region hides."""
        kept, last_hidden = [], -1
        for row in rows:
            if row > last_hidden:
                kept.append(row)
                last_hidden = self._regions[row].last if row in folded else last_hidden
        return kept

    def next_header(self, row: int, direction: int) -> int | None:
        """Return the nearest header after a row, or before it if ``direction`` is negative."""
        if direction > 0:
            place = bisect_right(self.headers, row)
        else:
            place = bisect_left(self.headers, row) - 1
        return self.headers[place] if 0 <= place < len(self.headers) else None


@remembered
def of_changes(
    trace: Trace, compile: int, stage: str, rewrite: int | None, against: str
) -> RegionTree:
    """Return the regions of the rows that ``rewrites.shown`` gives for the same arguments."""
    if stage == SCHEDULE:  # It is flat, and may have a million lines.
        return RegionTree(())
    rows = rewrites.shown(trace, compile, stage, rewrite, against)
    return RegionTree([each.line.depth for each in rows])
