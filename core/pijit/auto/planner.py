"""Chooses the regions to compile, so that what they save is furthest above what they cost.

Regions form a graph, from each to its loops and its callees. Compiling a region compiles all that
is below it, so each is weighed against the best choice among those.
"""

from collections.abc import Container, Iterable
from typing import NamedTuple

from pijit.auto import costs
from pijit.auto.regions import Region

_MARGIN = 1.5
"""A saving must be this many times its cost, since both are rough."""
_FOR_EACH_PART, _LEAST_FOR_PARTS = 0.05, 0.85
"""A near tie with several parts goes to the whole, which might otherwise follow them."""
_LEAST_SHARE = 0.15
"""Of a region's time. A smaller saving may as well be a loss."""
_TRUST_WITHOUT_ARRAYS = 0.05
"""Capture often fails on code that has only lists and objects, and trying it must cost little."""


class Totals(NamedTuple):
    """One call or trip of a region, with all that is below it."""

    plain: float = 0
    saving: float = 0
    packing: float = 0
    breaks: float = 0
    library_time: float = 0
    operations: int = 0
    break_sites: int = 0
    has_arrays: bool = False
    has_objects: bool = False
    obstacle: str = ""

    @property
    def is_numeric(self) -> bool:
        return self.has_arrays or not self.has_objects

    def plus(self, other: "Totals", runs: float, sites: int) -> "Totals":
        """Add a part that is written in some number of places, and runs so often in all."""
        return Totals(
            self.plain + runs * other.plain,
            self.saving + runs * other.saving,
            self.packing + other.packing,
            self.breaks + runs * other.breaks,
            self.library_time + runs * other.library_time,
            self.operations + sites * other.operations,
            self.break_sites + sites * other.break_sites,
            self.has_arrays or other.has_arrays,
            self.has_objects or other.has_objects,
            self.obstacle or other.obstacle,
        )


_UNFINISHED = Totals(breaks=1, break_sites=1, obstacle="a recursive call")


class Part(NamedTuple):
    """A loop or a callee directly below a region."""

    region: Region
    runs: float
    sites: int


class Plan:
    """One look at all the regions that have been estimated."""

    def __init__(
        self, regions: Iterable[Region], functions: dict[int, Region], work: float
    ) -> None:
        self._functions, self._work = functions, work
        self._regions = [region for region in regions if region.estimate]
        self._parts = {region: self._parts_of(region) for region in self._regions}
        self._totals: dict[Region, Totals] = {}
        self._recursive: set[Region] = set()
        self._order: list[Region] = []
        """Each region comes after its parts."""
        for region in self._regions:
            region.whole = self.totals(region).plain

    def _parts_of(self, region: Region) -> list[Part]:
        assert region.estimate is not None
        parts, runs = [], max(region.count, 1)
        for loop in region.loops:
            if loop.estimate:
                if loop.is_watched and region.is_watched and not loop.compiled_runs:
                    # The run that is still going on counts as a whole one.
                    whole_runs = max(runs, loop.entries) if loop.remaining else runs
                    loop.per_parent = (loop.count + loop.remaining) / whole_runs
                parts.append(Part(loop, loop.per_parent, 1))
        for code, shares in region.estimate.callees.items():
            if (callee := self._functions.get(code)) and callee.estimate:
                # A call in an arm, such as a report, is often made on the first trip.
                seen = max(callee.count + callee.compiled_runs - (max(shares) < 1), 0) / runs
                seen = seen if callee.count else 1  # Its first call is still running.
                often = min(sum(shares), seen) if callee.is_watched else sum(shares)
                parts.append(Part(callee, often, len(shares)))
        return parts

    def totals(self, region: Region) -> Totals:
        if region in self._totals:
            if self._totals[region] is _UNFINISHED:
                self._recursive.add(region)
            return self._totals[region]
        own = region.estimate
        assert own is not None
        self._totals[region] = _UNFINISHED
        breaks = own.breaks or bool(region.found_break)
        totals = Totals(
            *(own.plain, own.saving, own.packing, breaks, own.library_time, own.operations),
            *(int(breaks), own.has_arrays, own.has_objects, region.found_break or own.obstacle),
        )
        for part in self._parts[region]:
            inner = self.totals(part.region)
            if self._stands_apart(part.region):
                call = Totals(inner.plain, breaks=1, break_sites=1, has_arrays=inner.has_arrays)
                inner = call._replace(obstacle=inner.obstacle)
            totals = totals.plus(inner, part.runs, part.sites)
        self._totals[region] = totals
        self._order.append(region)
        return totals

    def _stands_apart(self, region: Region) -> bool:
        """Return whether compiled code calls a function through Python, since that breaks."""
        return not region.is_loop and self.totals(region).breaks > 0

    def below(self, region: Region) -> list[Region]:
        """Return a region, and all that is compiled with it."""
        found = [region]
        for each in found:
            parts = (part.region for part in self._parts.get(each, ()))
            found += [x for x in parts if x not in found and not self._stands_apart(x)]
        return found

    def _expected_runs(self, compiled: Container[Region] = ()) -> dict[Region, float]:
        """Return how often each region will still run by itself, if some others are compiled.

        Where the running loops do not tell, a region that is in use is taken to run as long again.
        """
        future = dict.fromkeys(self._regions, 0.0)
        covered = {x for each in self._regions if each in compiled for x in self.below(each)[1:]}
        is_told: dict[Region, bool] = {}
        for region in reversed(self._order):
            assert region.estimate is not None
            is_active = region.last_active >= self._work / 2 and region not in covered
            is_first_run = region.entries <= 1 if region.is_loop else not region.count
            told = is_told.get(region, is_first_run)
            told &= not region.is_loop or region.knows_its_end or not is_first_run
            so_far = region.past / region.estimate.plain if is_active and not told else 0
            future[region] = max(future[region] + region.remaining, so_far)
            for part in self._parts[region]:
                if is_active or region.remaining or not region.count:
                    is_told[part.region] = is_told.get(part.region, True) and told
                if region not in compiled or self._stands_apart(part.region):
                    future[part.region] += future[region] * part.runs
        return future

    def saving(self, region: Region) -> float:
        """Return what one call or trip saves if the region is compiled by itself."""
        totals = self.totals(region)
        entries = max(region.entries, 1) / max(region.count, 1) if region.is_loop else 1
        if region.is_loop and region.parent and region.parent.count:
            entries = 1 / max(region.per_parent, 1)
        # A loop's first trip may have to be plain.
        entry = costs.LOOP_ENTRY + totals.saving
        if not region.is_loop and region.estimate:
            entry = costs.CALL + costs.RETURNED_ELEMENT * region.estimate.returned
        packings = entries + totals.breaks
        saving = totals.saving - entries * entry - totals.breaks * costs.BREAK
        saving -= packings * totals.packing
        if totals.breaks:  # What its callees return is likely to be stored at a break too.
            parts = (x for x in self._parts[region] if not self._stands_apart(x.region))
            returned = (x.runs * x.region.estimate.returned for x in parts if x.region.estimate)
            saving -= costs.RETURNED_ELEMENT * sum(returned)
        if saving <= _LEAST_SHARE * totals.plain:
            return 0
        return saving * (1 if totals.is_numeric else _TRUST_WITHOUT_ARRAYS)

    def is_promising(self, region: Region) -> bool:
        """Return whether more runs alone could make a region worth compiling by itself."""
        return self.totals(region).is_numeric and not region.refusal and self.saving(region) > 0

    def cost(self, region: Region) -> float:
        if region.compile_cost is not None:
            return region.compile_cost
        totals = self.totals(region)
        nodes = totals.operations * costs.NODES_PER_OPERATION
        fixed = costs.CAPTURE + costs.GRAPH + totals.break_sites * costs.BREAK_SITE
        return fixed + nodes * costs.NODE

    def _gain(self, region: Region, runs: float) -> float:
        if region.refusal or region in self._recursive:
            return 0
        if not region.is_watched and not region.compiled_runs:
            return 0
        cost = 0 if region.compiled_runs else _MARGIN * self.cost(region)
        return runs * self.saving(region) - cost

    def _shares(self, future: dict[Region, float]) -> dict[tuple[Region, Region], float]:
        """Return, for each region and each of its parts, its share of the part's coming runs."""
        runs = {(x, part.region): future[x] * part.runs for x in future for part in self._parts[x]}
        totals = dict.fromkeys(future, 0.0)
        for (_, part), count in runs.items():
            totals[part] += count
        return {pair: n / totals[pair[1]] if totals[pair[1]] else 1 for pair, n in runs.items()}

    def _best_regions(self) -> list[Region]:
        future = self._expected_runs()
        gains = {region: self._gain(region, future[region]) for region in self._order}
        shares = self._shares(future)
        # For each region, the best choice in it, with the share of each one's runs that it makes.
        best: dict[Region, dict[Region, float]] = {}
        for region in self._order:
            below: dict[Region, float] = {}
            for part in self._parts[region]:
                for each, share in best.get(part.region, {}).items():
                    below[each] = min(below.get(each, 0) + share * shares[region, part.region], 1)
            replaced = set(self.below(region)) if below else set()
            rivals = [each for each in below if each in replaced]
            tie = max(1 - _FOR_EACH_PART * (len(rivals) - 1), _LEAST_FOR_PARTS)
            # What a rival would gain from its other callers' calls is not lost.
            kept = {x: max(self._gain(x, future[x] * (1 - below[x])), 0) for x in rivals}
            at_stake = ((gains[x] - kept[x]) * (1 if x.compiled_runs else tie) for x in rivals)
            if gains[region] > sum(at_stake):
                below = {x: share for x, share in below.items() if x not in replaced} | {region: 1}
            best[region] = below
        inner = {part.region for parts in self._parts.values() for part in parts}
        roots = (x for x in self._order if x not in inner or self._stands_apart(x))
        return list({each: None for root in roots for each in best[root]})

    def choose(self, start_cost: float) -> dict[Region, float]:
        """Return the regions to compile now, each with the most that this may cost."""
        best = self._best_regions()
        future = self._expected_runs(best)  # A callee of one of them may have few calls left.
        gains = {x: self._gain(x, future[x]) for x in best if not x.compiled_runs}
        gains = {region: gain for region, gain in gains.items() if gain > 0}
        if sum(gains.values()) <= start_cost:
            return {}
        return {region: gain / _MARGIN + self.cost(region) for region, gain in gains.items()}
