"""Spares LLVM's passes for a region's loops, while they run for less time than those would take.

The results are the same either way. Like every choice, this one rests on counts alone.
"""

from msgspec.structs import replace

from pijit.auto import costs
from pijit.backends.pipeline import NativeBackend
from pijit.backends.protocol import Backend
from pijit.dispatch.cache import CacheEntry
from pijit.ir.graph import Graph

_LOSS = 0.04
"""What hasty code takes more than careful code, as a share of plain Python's time."""
_BETWEEN_LOOKS = 5_000
"""Nanoseconds of that loss, beside which reading its counts costs little."""
_GROWTH = 0.02
"""Nor are they read before the runs have grown by this share."""


def _optimizing_cost(graph: Graph) -> int:
    return costs.OPTIMIZING_LOOPS + costs.OPTIMIZED_NODE * sum(1 for _ in graph.walk())


def _trips(entry: CacheEntry) -> tuple[int, int]:
    """Return how often an entry's graph has run, and the trips of all its loops."""
    assert entry.graph and entry.graph.native
    runs, *trips = entry.graph.native.layout.counts.tolist()
    return runs, sum(trips)


class Haste:
    """The hasty compiles of one region. A *run* is a call of a function, or a trip of a loop."""

    def __init__(self) -> None:
        self.is_allowed = True
        self.entries: list[CacheEntry] = []
        self._loss = self._runs = self._next_look = self._spared = 0.0
        self._first_trips: dict[CacheEntry, float] = {}

    def backend_for(self, usual: Backend, graph: Graph, plain: float, runs: float) -> Backend:
        """Return the backend for a graph, given a plain run's time and how many are expected."""
        self._loss = max(_LOSS * plain, 1)
        is_brief = self.is_allowed and self._loss * runs < _optimizing_cost(graph)
        return replace(usual, is_hasty=True) if is_brief and type(usual) is NativeBackend else usual

    def note(self, entry: CacheEntry) -> None:
        if entry.graph and entry.graph.native and entry.graph.native.is_hasty:
            self.entries.append(entry)
            self._spared += _optimizing_cost(entry.graph.captured)
            self._next_look = 0

    def is_over(self, coming: float) -> bool:
        """Count runs that are about to start. Return whether to compile again, with care."""
        self._runs += coming
        if self._runs < self._next_look:
            return False
        self._next_look = self._runs + max(_BETWEEN_LOOKS / self._loss, _GROWTH * self._runs)
        # All the other stages run again too, which takes about as long as the passes.
        return self._loss * self._runs * self._growth() > 2 * self._spared

    def _growth(self) -> float:
        """Return how many times as many trips the calls make as those that were estimated."""
        most = 1.0
        for entry in self.entries:
            calls, trips = _trips(entry)
            if calls:
                each = (trips + calls) / calls
                most = max(most, each / self._first_trips.setdefault(entry, each))
        return most
