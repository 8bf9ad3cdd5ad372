"""Which rows of a listing are on show: all, but for folded regions and what a slice leaves out."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence

from pijit_inspector.queries.navigation.regions import RegionTree


class Outline:
    """``regions`` gives the listing's regions. It is not called until something is hidden."""

    def __init__(self, count: int, regions: Callable[[], RegionTree]) -> None:
        self._count, self.regions = count, regions
        self.rows: Sequence[int] = range(count)
        self.folded: set[int] = set()
        self.slice_name = ""
        self._slice: list[int] | None = None

    def _update(self) -> None:
        rows = range(self._count) if self._slice is None else self._slice
        self.rows = self.regions().unfolded(rows, self.folded) if self.folded else rows

    def place_of(self, row: int) -> int:
        """Return a row's place among those on show. If it is hidden, it is brought back first."""
        place = bisect_left(self.rows, row)
        if 0 <= row < self._count and row not in self.rows[place : place + 1]:
            self.folded.difference_update(self.regions().headers_around(row))
            if self._slice is not None and row not in self._slice:
                self._slice, self.slice_name = None, ""
            self._update()
        return bisect_left(self.rows, row)

    def fold(self, headers: Iterable[int]) -> None:
        """Fold just these regions."""
        self.folded = set(headers)
        self._update()

    def cut_to(self, name: str, rows: Collection[int] | None) -> None:
        """Show only some rows and the heads of their regions, or with None all rows again."""
        tree, self.slice_name, self._slice = self.regions(), name, None
        if rows is not None:
            self._slice = sorted({*rows, *(x for row in rows for x in tree.headers_around(row))})
        self.fold(())
