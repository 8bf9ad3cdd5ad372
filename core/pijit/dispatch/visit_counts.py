"""Counts the visits of the lines that compiled code stands for.

Each run of a region of the graph visits the same lines, so only those runs are counted. Those of a
``for`` that cannot break follow from its bounds. Any other region gets a counter in the graph.
After an exit, the lines that were not reached in the regions around it are taken off again.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import add, itemgetter
from typing import Any, NamedTuple

from msgspec import Struct, field

from pijit.auto import visits
from pijit.auto.visits import Line
from pijit.backends.protocol import Executable
from pijit.backends.transaction import Abandoned
from pijit.capture.codegen.prelude import MISS
from pijit.capture.model.visit_log import VisitLog
from pijit.emitter.building.tensor import Region
from pijit.errors import Exited
from pijit.ir import ops, signature
from pijit.ir.graph import Graph
from pijit.ir.symbolic import Dim, resolve, symbols_in
from pijit.ir.types import Array
from pijit.passes.counters import Anchor, Increment, add_counters, trips_of

_MOST_UNSETTLED = 512
_TOP = Anchor(None, 0)


class _Place(Struct, eq=False):
    """A region of the graph that has ticks, in itself or in the regions inside it."""

    parent: "_Place | None"
    first: int
    """The position of its first tick among all."""
    counter: int | None = None
    trips: Dim = 1
    """Without a counter, its runs for each time that it is reached."""
    is_whole: bool = False
    """Whether it is the body of a loop whose trips are all counted as it starts."""
    ticks: list[tuple[int, Line, int]] = field(default_factory=list)
    """The position, the line and the amount of each."""


class Stop(NamedTuple):
    """A place part of the way through a graph."""

    around: tuple[_Place, ...]
    """Outermost first."""
    ticks: int
    """How many ticks come before it."""


def _regions_around(graph: Graph, around: tuple[Anchor, ...]) -> Iterator[tuple[Any, Any]]:
    """Yield each node, with the starts of the regions around it."""
    for node in graph.nodes:
        yield node, around
        for side, region in enumerate(node.regions):
            yield from _regions_around(region, (*around, Anchor(node.id, side)))


def _start_of(region: Region) -> Anchor:
    return Anchor(region.owner[0].id, region.owner[1]) if region.owner else _TOP


class VisitCounts:
    """Counts the runs of one compile, and adds their visits to the lines when those are needed."""

    def __init__(self, log: VisitLog, graph: Graph | None) -> None:
        self._has_graph = graph is not None
        inputs = [node.type for node in graph.inputs] if graph else []
        origins = signature.input_symbols(inputs).items()
        self._origins = {name: (x.input, x.axis) for name, x in origins if not x.is_stride}
        """The input and the axis of each size that the call supplies."""
        self._places: list[_Place] = []
        """Each comes after its parent."""
        self._by_start: dict[Anchor, _Place] = {}
        self._increments: dict[Anchor, list[Increment]] = defaultdict(list)
        self._counters, self._whole = 0, list[int]()
        self._steps: list[int] = []
        self._lines: set[Line] = set()
        ticks_before = self._read(log)
        used = symbols_in(tuple(place.trips for place in self._places))
        self._origins = {name: x for name, x in self._origins.items() if name in used}
        nodes = _regions_around(graph, (_TOP,)) if graph else ()
        self._exits = {
            number: self._stop(around, ticks_before[log.exits[number]])
            for node, around in nodes
            if node.op in ops.EXITS and (number := node.attrs["number"]) is not None
        }
        self._runs = 0
        """Those that have ended, and that have no symbol and no counter."""
        self._unsettled: list[tuple[Stop | None, tuple[int, ...], Sequence[Any]]] = []
        visits.settlers.append(self.settle)

    # Planning

    def _read(self, log: VisitLog) -> list[int]:
        """Make the places. Return, for each position in the log, how many ticks before it count."""
        places: dict[Region, _Place | None] = {log.top: self._new_place(None, _TOP)}
        ticks_before = [0]
        for region, step, line, amount in log.ticks:
            is_kept = all(
                x.owner or x in log.conditions or x is log.top for x in region.enclosing()
            )
            if is_kept and (place := self._place_of(region, log, places)):
                place.ticks.append((len(self._steps), line, amount))
                self._steps.append(step)
                self._lines.add(line)
            elif is_kept:
                line.is_exact = False
            ticks_before.append(len(self._steps))
        return ticks_before

    def _new_place(self, parent: _Place | None, start: Anchor | None) -> _Place:
        self._places.append(place := _Place(parent, len(self._steps)))
        if start is not None:
            self._by_start[start] = place
        return place

    def _place_of(
        self, region: Region, log: VisitLog, places: dict[Region, _Place | None]
    ) -> _Place | None:
        """Return a region's place, or None if its runs cannot be counted."""
        if region not in places:
            assert region.parent is not None
            places[region] = None
            if (parent := self._place_of(region.parent, log, places)) and self._has_graph:
                if region.owner:
                    places[region] = self._in_graph(region, parent)
                else:
                    places[region] = self._empty_arm(region, log, parent)
        return places[region]

    def _count(self, place: _Place, anchor: Anchor, **how: Any) -> _Place:
        place.counter, self._counters = self._counters, self._counters + 1
        self._increments[anchor].append(Increment(place.counter, **how))
        return place

    def _in_graph(self, region: Region, parent: _Place) -> _Place:
        assert region.owner is not None
        (node, side), place = region.owner, self._new_place(parent, _start_of(region))
        before = Anchor(node.id, "before")
        if node.op is ops.IF:  # Counted from outside, the arms can still become a ``where``.
            return self._count(place, before, tests=((node.inputs[0].id, not side),))
        if ops.is_conditional_loop(node):
            return self._count(place, _start_of(region))
        place.is_whole = True
        self._whole.append(node.id)
        if symbols_in(trips := trips_of(node)) - self._origins.keys():
            return self._count(place, before, amount=trips)
        place.trips = trips
        return place

    def _empty_arm(self, arm: Region, log: VisitLog, parent: _Place) -> _Place | None:
        """Count an arm that is in no ``if``, from the nearest region that the graph has."""
        tests, region = [], arm
        while region.parent is not None and not region.owner:
            (test, holds, after), region = log.conditions[region], region.parent
            if test is None:
                return None
            tests.append((test.id, holds))
        anchor = Anchor(after.id, "after") if after else _start_of(region)
        return self._count(self._new_place(parent, None), anchor, tests=tuple(tests))

    def _stop(self, around: Sequence[Anchor], ticks: int) -> Stop:
        return Stop(tuple(self._by_start[x] for x in around if x in self._by_start), ticks)

    def with_counters(self, graph: Graph) -> Graph:
        """Return the captured graph, or one that was made from it, with what counting needs."""
        return add_counters(graph, self._increments, self._counters, self._whole)

    # Running

    def counting_prelude(self, run: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        """Wrap the prelude of a compile that has no graph."""

        def run_and_count(function: Any, state: Any) -> Any:
            result = run(function, state)
            self._runs += result is not MISS
            return result

        return run_and_count

    def counting(self, run: Executable) -> Executable:
        """Wrap what runs the graph with counters, so that it gives the captured graph's outputs."""
        counters, is_fixed = self._counters, not self._counters and not self._origins

        def run_and_count(*inputs: Array) -> list[Array]:
            if len(self._unsettled) > _MOST_UNSETTLED:
                self.settle()
            sizes = self._sizes(inputs) if self._origins else ()
            try:
                outputs = run(*inputs)
            except Exited as exited:
                stop = self._exits[exited.number]
                self._unsettled.append((stop, sizes, self._numbers_at(stop, exited)))
                raise
            except Abandoned:
                raise
            except BaseException:  # An interrupt has ended the run at no known place.
                for line in self._lines:
                    line.is_exact = False
                raise
            if is_fixed:
                self._runs += 1
                return outputs
            kept = len(outputs) - counters
            self._unsettled += ((None, sizes, outputs[kept:]),)
            return outputs[:kept]

        return run_and_count

    def _sizes(self, inputs: Sequence[Array]) -> tuple[int, ...]:
        return tuple([inputs[at].shape[axis] for at, axis in self._origins.values()])

    def _numbers_at(self, stop: Stop, exited: Exited) -> list[Any]:
        """Return the counters at an exit, and then the trips left of the whole loops around it."""
        loops, values = sum(place.is_whole for place in stop.around), exited.values
        left = exited.integers[len(exited.integers) - loops :]
        return [*map(int, values[len(values) - self._counters :]), *left]

    # Adding up

    def _visits(
        self, stop: Stop | None, sizes: Sequence[int], runs: int, numbers: Sequence[int]
    ) -> Counter[Line]:
        """Return the visits of some runs that ended alike. ``numbers`` are the sums of theirs."""
        symbols, left = (
            dict(zip(self._origins, sizes, strict=True)),
            iter(numbers[self._counters :]),
        )
        around, done = stop or ((), 0)
        entered: dict[_Place | None, int] = {None: runs}
        found = Counter[Line]()
        for place in self._places:
            is_open = place in around
            if place.counter is not None:
                count = numbers[place.counter]
            else:
                is_ahead = not is_open and place.parent in around and place.first >= done
                count = (entered[place.parent] - runs * is_ahead) * resolve(place.trips, symbols)
            entered[place] = count = count - (next(left) if is_open and place.is_whole else 0)
            for position, line, amount in place.ticks:
                found[line] += amount * (count - runs if is_open and position >= done else count)
        return found

    def settle(self) -> None:
        """Add to the lines the visits of the runs that have ended since the last time."""
        sums: dict[tuple[Stop | None, tuple[int, ...]], list[int]] = {}
        # No call comes between reading and resetting these, so no other thread can.
        runs, self._runs, unsettled, self._unsettled = self._runs, 0, self._unsettled, []
        if runs:
            sums[None, ()] = [runs]
        for (stop, sizes), alike in groupby(unsettled, itemgetter(0, 1)):
            rows = list(map(itemgetter(2), alike))
            own = [len(rows), *(sum(map(int, column)) for column in zip(*rows, strict=True))]
            earlier = sums.get((stop, sizes))
            sums[stop, sizes] = list(map(add, own, earlier)) if earlier else own
        for (stop, sizes), (count, *totals) in sums.items():
            for line, more in self._visits(stop, sizes, count, totals).items():
                line.add(more)

    def ticks_until(self, step: int) -> int:
        """Return how many ticks come before the work of a step."""
        return bisect_right(self._steps, step)

    def visits_until(
        self, graph: Graph, node: int, step: int, inputs: Sequence[Array], exited: Exited
    ) -> Mapping[Any, int]:
        """Return, by line, a run's visits up to a step, given an exit in its node's region."""
        around = next(x for each, x in _regions_around(graph, (_TOP,)) if each.id == node)
        stop = self._stop(around, self.ticks_until(step))
        return self._visits(stop, self._sizes(inputs), 1, self._numbers_at(stop, exited))
