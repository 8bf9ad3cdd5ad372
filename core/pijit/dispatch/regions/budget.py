"""Checks the plan for a script's region against what capture finds, and bounds its compiles."""

from collections import Counter

from pijit.auto import costs
from pijit.auto.monitor import Monitor
from pijit.auto.regions import Region
from pijit.backends.protocol import Backend
from pijit.capture.frame import ENTRY, Capture
from pijit.capture.model.breaks import GraphBreak, Reason
from pijit.dispatch import budget
from pijit.dispatch.budget import Budget, Declined
from pijit.dispatch.cache import CacheEntry, ResumePoint
from pijit.dispatch.regions.haste import Haste
from pijit.ir.graph import Graph

_SHARE_FOR_CAPTURE, _FREE_STEPS = 0.2, 5000
_ARRIVALS_AFTER_AN_EXIT = 50


class RegionBudget(Budget):
    """Declines the first capture if it shows that the plan was wrong."""

    def __init__(self, monitor: Monitor, region: Region) -> None:
        super().__init__()
        self._monitor, self._region = monitor, region
        self.haste, self._has_breaks = Haste(), False
        self._arrivals = Counter[ResumePoint]()
        self.coming_trips = 0
        """For a loop, the most trips that are left."""

    @property
    def _spare(self) -> float:
        return self.left(self._region.compiled_runs) + costs.CAPTURE

    def admit(self, captured: Capture) -> int:
        region = self._region
        # Without breaks, ``allows`` is enough. To give up would waste the compiles so far.
        self._has_breaks |= captured.stop is not None
        if not region.compiled_runs:
            assert region.allowance is not None
            self._judge(captured, region.allowance)
            self.allowance = region.allowance
        elif self._has_breaks and budget.compile_cost(captured) > self._spare:
            region.refusal = "it needs more compiles, for its breaks or its inputs, than it repays"
            self._monitor.plan_again(region)
            raise Declined(region.refusal)
        return super().admit(captured)

    def backend_for(self, usual: Backend, graph: Graph) -> Backend:
        region, plan = self._region, self._monitor.new_plan()
        runs = max(self.allowance / max(plan.saving(region), 1), self.coming_trips)
        return self.haste.backend_for(usual, graph, plan.totals(region).plain, runs)

    def note_entry(self, entry: CacheEntry) -> None:
        self.haste.note(entry)

    def allows(self, point: ResumePoint, calls: int) -> bool:
        region = self._region
        if region.allowance is not None and not region.compiled_runs:
            self.most_steps = int(_SHARE_FOR_CAPTURE * region.allowance / costs.STEP) + _FREE_STEPS
        if region.compiled_runs and not self._has_breaks and not self._is_frequent(point):
            return False
        return not region.refusal and super().allows(point, region.compiled_runs)

    def _is_frequent(self, point: ResumePoint) -> bool:
        """Count an arrival. An arm that exits, as to plot the last step, may never come again."""
        if point.index == ENTRY or point.is_loop_head or point.entries:
            return True
        self._arrivals[point] += 1
        return self._arrivals[point] >= _ARRIVALS_AFTER_AN_EXIT

    def note_long_capture(self) -> None:
        region = self._region
        if region.compiled_runs:
            region.refusal = budget.LONG_CAPTURE
        elif region.allowance is not None:  # It may be tried again once it promises much more.
            region.compile_cost = 3 * region.allowance

    def _judge(self, captured: Capture, allowance: float) -> None:
        region, stop = self._region, captured.stop
        if stop is not None and captured.gave_up:
            region.refusal, region.hint = stop.message, "".join(stop.hints[:1])
        elif stop is not None and self._is_setback(captured):
            self._note_break(stop, captured)
            raise Declined("it has a break that was not foreseen, so its parts are weighed again")
        elif (cost := budget.compile_cost(captured)) > allowance:
            region.compile_cost = cost
            raise Declined("its graph is too large to repay compiling, by the counts so far")
        elif stop is None and budget.gain_of(captured) < 0:
            region.refusal = "it is mostly host ops, which NumPy runs whether it is compiled or not"
        if region.refusal:
            raise Declined(region.refusal)

    def _is_setback(self, captured: Capture) -> bool:
        """Return whether a break that was not foreseen comes before most of the gain."""
        expected = self._monitor.new_plan().totals(self._region)
        return not expected.breaks and budget.gain_of(captured) < expected.saving / 2

    def _note_break(self, stop: GraphBreak, captured: Capture) -> None:
        """Give the break to the innermost region around it that the plan counts as a part."""
        holder, parts = self._region, self._monitor.new_plan().below(self._region)
        for site in stop.stack:
            around = [each for each in parts if each.holds(site.file, site.position.line)]
            holder = max(around, key=lambda each: each.node.lineno, default=holder)
        if stop.reason == Reason.RAISES.value:
            self._region.refusal = "it was about to raise an exception when it was captured"
        else:
            causes = (each.message for each in captured.declined if not stop.is_counted)
            holder.found_break = next(causes, f"{stop.message}, at line {stop.line}")
            holder.hint = "".join(stop.hints[:1])
            # Each capture around a loop that cannot be rolled would try to unroll it again.
            outer = holder.parent if stop.reason == Reason.LIMIT.value else None
            while outer is not None:
                outer.refusal = outer.refusal or holder.found_break
                outer = outer.parent
