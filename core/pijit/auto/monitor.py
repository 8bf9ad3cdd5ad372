"""Holds the checkpoints of a program's regions, plans now and then, and hands over what pays."""

import _thread
import ast
import importlib
import sys
from collections.abc import Callable
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any, Protocol

from pijit.auto import costs
from pijit.auto.estimates import Estimate, Reader, gap_of, variables_of
from pijit.auto.instrument import Key, instrument
from pijit.auto.originals import original_of, without_regions
from pijit.auto.peeking import attribute
from pijit.auto.planner import Plan
from pijit.auto.regions import Cells, Region
from pijit.auto.trips import TripGate
from pijit.utils import llvm
from pijit.utils.allocator import keep_freed_memory
from pijit.utils.environment import is_set

FIRST_PLAN = 8_000_000
"""Nanoseconds of estimated work, as all times here are."""
_PLAN_GROWTH = 1.25
_BETWEEN_CHECKPOINTS, _CHECKPOINT_GROWTH = 4_000_000, 0.2
"""A checkpoint waits for that much work, or for that share of the count so far."""
_BETWEEN_ESTIMATES = 300_000
"""For each node of a region's syntax, which takes a microsecond or two to read."""
_ESTIMATE_GROWTH = 8
_RUNS_TO_COMPARE = 16
_PROMOTER = "pijit.dispatch.regions.promoting"
_SHORT_RUN, _RUNS_TO_GIVE_UP = 3_000, 20_000
"""A region that is this quick, and has run this often in vain, is no longer worth counting."""
_WORK_TO_GIVE_UP = 1_000_000_000
_TRUST_IN_A_BOUND = 3
"""A loop that can be left early is expected to run at most this many times as long again."""


class Promoter(Protocol):
    """Compiles and runs the regions that are chosen. Making one loads the compiler."""

    def entry_of(self, region: Region) -> Callable[..., bool]:
        """Return a function's ``enter``. Its ``depth`` says how far up the function's frame is."""

    def take_loop(
        self, region: Region, frame: FrameType, cells: Cells, gate: TripGate | None
    ) -> bool:
        """Compile a loop if need be. If it can take over, set ``handed_over`` and return True."""


class FirstRuns(Protocol):
    """Hears of each region's first run, for a recording."""

    def watch(self, region: Region) -> None:
        """Hear of a new function."""

    def first_trip(
        self, region: Region, frame: FrameType, cells: Cells, gate: TripGate | None
    ) -> None:
        """Hear that a loop has run its first trip."""


class Monitor:
    """Watches the regions of one program. Only the thread that made it counts, or runs compiled.

    Other threads and forked children stay plain, or who got which task would decide the bits.
    """

    def __init__(self, compiles: bool = True) -> None:
        self.compiles = compiles
        self.thread = _thread.get_ident()
        self.regions: list[Region] = []
        self.functions: dict[int, Region] = {}
        """By the id of each one's own code."""
        self.counts_all_calls = False
        """Whether a recording wants each function's calls, also where they decide nothing."""
        self.explorer: FirstRuns | None = None
        self.promoter: Promoter | None = None
        self.is_compiling = False
        self._work, self._next_plan = 0.0, float(FIRST_PLAN)
        self._is_busy = False

    def stop(self) -> None:
        """Leave all the regions to plain Python from now on."""
        self.thread = 0
        for region in self.regions:
            region.is_counting, region.enter = False, None

    def instrument(
        self, tree: ast.Module, code: CodeType, has_functions: bool, jitted: Key | None = None
    ) -> CodeType:
        """Return a module's code with counters that report here."""
        counting, regions = instrument(self, tree, code, has_functions, jitted)
        self.regions += regions
        for function in (each for each in regions if not each.is_loop):
            self.functions[id(function.code)] = function
            if self.explorer:
                self.explorer.watch(function)
        return counting

    def check(self, region: Region, frame: FrameType, cells: Cells, gate: TripGate | None) -> bool:
        """Look at a region that has run its share. Return False to end a loop and hand it over."""
        if self._is_busy or _thread.get_ident() != self.thread:  # A finalizer may run meanwhile.
            return True
        self._is_busy = True
        try:
            if region.allowance is None or not region.compiled_runs:
                self._update(region, frame, cells, gate)
            is_ready = region.is_loop and region.allowance is not None and not sys.gettrace()
            is_ready = is_ready and (region.compiled_runs > 0 or self._confirms(region, frame))
            if is_ready and self.promoter and self.promoter.take_loop(region, frame, cells, gate):
                region.check_after(1 if gate else 2)
                return False
            if gate is not None and gate.is_at_start:
                region.check_after(1)
            elif region.is_watched:
                self._set_next_checkpoint(region, frame)
        except BaseException as error:
            region.handed_over.clear()
            self._survive(error, region, frame)
        finally:
            self._is_busy = False
        return True

    def _survive(self, error: BaseException, region: Region, frame: FrameType) -> None:
        """Leave a region to plain Python after a fault of pijit's. An interrupt is raised again."""
        if type(error) is RecursionError:  # The program is near its limit, and may well come back.
            return
        is_interrupt = importlib.import_module("pijit.utils.interrupts").is_interrupt(error)
        if is_interrupt or not isinstance(error, Exception) or is_set("PIJIT_STRICT"):
            raise error
        region.refusal = f"internal error, so it runs as plain Python: {type(error).__name__}"
        region.allowance = region.enter = None
        self.stop_counting(region, frame.f_globals)

    def _update(
        self, region: Region, frame: FrameType, cells: Cells, gate: TripGate | None
    ) -> None:
        count, own = region.count, region.estimate
        if isinstance(region.node, ast.While) and count == 1:  # No trip has run yet.
            return
        if own is None or _is_stale(region, own):
            own = region.estimate = Reader(variables_of(frame), frame.f_globals).read(region.node)
            if not region.estimated and self.explorer and region.is_loop:
                self.explorer.first_trip(region, frame, cells, gate)
            region.estimated = count
        if count <= _RUNS_TO_COMPARE or count == region.estimated:
            region.variation.look(own.inputs, variables_of(frame), frame.f_globals)
        runs, region.checked = count - region.checked, count
        region.past += runs * own.plain
        self._work = region.last_active = self._work + runs * own.plain
        if region.is_loop:
            left = (gate.remaining or 0) if gate else _trips_left(region, frame, runs)
            region.remaining = min(left, _TRUST_IN_A_BOUND * count) if own.may_leave else left
            region.knows_its_end = gate.remaining is not None if gate else left > 0
        # Compiled callees add nothing to the work, though they may leave their caller as the cost.
        has_doubled = count >= 2 * region.planned and count * region.whole >= max(
            FIRST_PLAN, self._work / 2
        )
        if (self._work >= self._next_plan or has_doubled) and self.compiles:
            self._next_plan = self._work * _PLAN_GROWTH
            if own.has_arrays:
                keep_freed_memory()
            self.plan(frame)

    def _set_next_checkpoint(self, region: Region, frame: FrameType) -> None:
        count = region.count
        if region.estimate is None:
            region.check_after(1)
            return
        each = max(region.whole, region.estimate.plain)
        is_tiny = count > _RUNS_TO_GIVE_UP and each < _SHORT_RUN and region.allowance is None
        # Its counts are enough for the regions around it, so only its own choice needs more.
        if is_tiny and (region.past > _WORK_TO_GIVE_UP or not self.new_plan().is_promising(region)):
            self.stop_counting(region, frame.f_globals)
            return
        soon = min(count // 2, _BETWEEN_CHECKPOINTS // each)
        region.check_after(int(max(soon, _CHECKPOINT_GROWTH * count)) + 1)

    def stop_counting(self, region: Region, globals: dict[str, Any]) -> None:
        """Leave a region to plain Python, at as little cost as can be."""
        region.final_count = region.count
        if self.counts_all_calls and not region.is_loop:
            region.counter.tick = region.ticks.__next__
            return
        region.is_counting = False
        if not region.is_loop and not region.loops:
            restore(region, globals)

    @property
    def start_cost(self) -> int:
        """What the first compile costs more than the others."""
        if any(region.compiled_runs for region in self.regions):
            return 0
        return costs.LOADING_LLVM + (0 if self.promoter else costs.LOADING_COMPILER)

    def new_plan(self) -> Plan:
        return Plan(self.regions, self.functions, self._work)

    def plan(self, frame: FrameType | None) -> None:
        """Choose again what to compile. ``frame`` is the innermost of the program's."""
        self._look_at_stack(frame)
        chosen = self.new_plan().choose(self.start_cost)
        for region in self.regions:
            region.planned = region.count
            if region.allowance is not None and not region.compiled_runs and region not in chosen:
                region.allowance = region.enter = None
        for region, allowance in chosen.items():
            region.allowance = allowance
            if region.is_loop:
                region.check_after(1)
            else:
                region.enter = partial(self._enter_first, region)

    def _confirms(self, region: Region, frame: FrameType) -> bool:
        """Return whether to compile a region now, and if so have the compiler loaded."""
        if sys.gettrace():  # A debugger or a coverage tool wants to see each line.
            return False
        self.plan(frame)
        return region.allowance is not None and self._load_promoter(region)

    def _enter_first(self, region: Region, args: tuple[Any, ...], cells: Cells) -> bool:
        if self._is_busy or _thread.get_ident() != self.thread:
            return False
        self._is_busy = True
        try:
            if not self._confirms(region, sys._getframe(1)):
                return False
        except BaseException as error:
            self._survive(error, region, sys._getframe(1))
            return False
        finally:
            self._is_busy = False
        assert self.promoter is not None
        enter = region.enter = self.promoter.entry_of(region)
        return enter(args, cells, depth=2)

    def _look_at_stack(self, frame: FrameType | None) -> None:
        """Estimate the running regions that have had no checkpoint, and forget finished loops."""
        running: dict[tuple[str, int], list[FrameType]] = {}
        while frame is not None:
            place = frame.f_code.co_filename, frame.f_code.co_firstlineno
            running.setdefault(place, []).append(frame)
            frame = frame.f_back
        for region in self.regions:
            if region.remaining or region.estimate is None:
                file = region.code.co_filename
                frames = running.get((file, region.code.co_firstlineno), ())
                own = (x for x in frames if x.f_code.co_name == region.code.co_name)
                frame = next((x for x in own if region.holds(file, x.f_lineno or 0)), None)
                if frame is None:
                    region.remaining = 0
                elif region.estimate is None:
                    reader = Reader(variables_of(frame), frame.f_globals)
                    region.estimate = reader.read(region.node)
                    if region.estimate.may_leave:
                        region.remaining = min(region.remaining, _TRUST_IN_A_BOUND)

    def plan_again(self, region: Region) -> None:
        """Take back the choice of a region, about which more is known now, and plan at once."""
        region.allowance = region.enter = None
        self._next_plan = 0

    def _why_no_backend(self) -> str:
        forced = getattr(sys.modules.get("pijit.dispatch.options"), "forced_backend", None)
        return llvm.why_unavailable() if forced in (None, "native") else ""

    def _load_promoter(self, region: Region) -> bool:
        if self.promoter is None and (lack := self._why_no_backend()):
            if llvm.is_first_to_ask():  # A warning might be raised in the program's own loop.
                print(f"pijit: {lack}, so the program runs as plain Python", file=sys.stderr)
            region.refusal = lack
            self.plan_again(region)
        elif self.promoter is None:
            self.is_compiling = True
            try:
                with importlib.import_module("pijit.utils.collector").making_lasting_objects():
                    importlib.import_module("pijit.utils.interrupts").import_whole(_PROMOTER)
                self.promoter = sys.modules[_PROMOTER].RegionPromoter(self)
            except (ImportError, AttributeError) as error:  # The program may hide a module.
                if is_set("PIJIT_STRICT"):
                    raise
                region.refusal = f"the compiler could not be loaded: {error}"
                self.plan_again(region)
            finally:
                self.is_compiling = False
        return self.promoter is not None


def _is_stale(region: Region, own: Estimate) -> bool:
    """Return whether to estimate a region again, as its sizes may have changed."""
    growth = region.count / max(region.estimated, 0.1)
    since = (region.count - region.estimated) * max(region.whole, own.plain)
    return growth >= _ESTIMATE_GROWTH or (growth >= 2 and since > own.nodes * _BETWEEN_ESTIMATES)


def _trips_left(region: Region, frame: FrameType, trips: int) -> float:
    """Return how many trips a ``while`` has left, if its test goes on closing as it has."""
    assert isinstance(region.node, ast.While)
    reader = Reader(variables_of(frame), frame.f_globals)
    before, region.gap = region.gap, gap_of(region.node, reader)
    if before is None or region.gap is None or not region.gap < before:
        return 0
    return min(trips * region.gap / (before - region.gap), sys.maxsize)


def restore(region: Region, globals: dict[str, Any]) -> None:
    """Give a function its own code back, if its module or its class still holds it."""
    first, *rest = region.code.co_qualname.split(".")
    found = globals.get(first)
    for name in rest:
        found = attribute(found, name)
    if type(found) is FunctionType and original_of(found.__code__) is region.code:
        found.__code__ = without_regions(found.__code__)
