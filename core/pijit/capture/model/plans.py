"""What earlier attempts at a frame have learnt about its loops and branches.

Capture first tries to put each one in the graph. When that turns out badly, the lesson is noted
here and the frame is traced again from its start.
"""

from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from pijit.auto.visits import Line
from pijit.capture.model.breaks import Site
from pijit.ir.types import DType, TensorType

MAX_WASTED_STEPS = 200_000
STEPS_TO_START = 1000
"""What an attempt is charged besides its own steps."""
MAX_PEELS = 2


class Retrace(Exception):
    """Restarts the tracing of the frame, because a plan has changed."""


class ControlPoint(NamedTuple):
    """A loop or a branch, as reached through one chain of calls."""

    key: tuple[Any, ...]
    site: Site
    origin: int
    """The index of the instruction that starts it."""
    is_loop: bool
    outer_loops: tuple[Any, ...]
    """The keys of the graph loops around it."""


class RegionPlan(Struct):
    """How to trace one loop or branch on the next attempt."""

    point: ControlPoint
    refusal: str | None = None
    """Why it stays out of the graph."""
    is_reported: bool = True
    peels: int = 0
    """How many trips are traced before a loop. For a branch, 1 if its arms are not joined early."""
    join_failure: str | None = None
    """Why the arms are not joined, which says more than whatever goes wrong after that."""
    may_copy_views: bool = False
    """Whether the arms are apart only to spare the copy of a view, which is better than a break."""
    copies_views: bool = False
    """Whether keeping them apart for that has failed."""
    is_wanted: bool = False
    """Whether a ``while`` loop has proved to be long, or to depend on data."""
    is_long: bool = False
    """Whether a ``while`` loop has been seen to index lists for hundreds of trips."""
    assumed_way: bool | None = None
    """For a branch, the way that it must go, since the other way raises."""
    assumed_with: int = 0
    """How many variables the loops around it had then. With more, that way may not raise."""
    is_too_long: bool = False
    """Whether a ``while`` loop that is not rolled has too many trips to unroll."""
    exit_way: bool | None = None
    """For a branch, the way that leaves the graph, since its arm cannot be compiled."""
    exit_reason: str = ""
    """Why it does. It stays if the exit proves impossible, so that it is not tried again."""
    holds_loop: bool = False
    """For a branch, whether a loop in an arm can have a safepoint only after a break."""
    follows_exit: bool = False
    """Whether the graph ends before the loop, so that earlier side effects happen first."""
    unroll_cause: Site | Literal[False] | None = None
    """The break that unrolling the loop might avoid. ``False`` once that has been disproved."""


class TablePlan(Struct):
    """How to pack one container on the next attempt."""

    refusal: str | None = None
    """Why it gets no table."""
    is_read: bool = False
    """Whether an index that the graph computes has been applied to it."""
    is_written: bool = False
    types: set[TensorType] = field(default_factory=set)
    """Of the numbers that are stored in it."""


class DeclinedRegion(NamedTuple):
    """Why a loop was unrolled, or a branch left to Python."""

    what: str
    message: str
    site: Site


class Plans:
    """The plans of one frame, which outlast each attempt at it."""

    def __init__(self) -> None:
        self._plans: dict[tuple[Any, ...], RegionPlan] = {}
        self.tables: dict[Hashable, TablePlan] = {}
        """By the id of a container from outside, or else by the instruction that packs it."""
        self.blocks: dict[int, DType] = {}
        """By the id of an array whose views overlap, the dtype of the one input that they share."""
        self.opaque_calls: set[Hashable] = set()
        """The calls of installed functions, and a debugger's conditions, that did not inline."""
        self.lines: frozenset[Line] = frozenset()
        """Under a live debugger, the lines of all the functions that have been traced."""
        self.is_a_long_loop = False
        """Whether the frame's outermost loop is known to be long."""
        self.wasted_steps = 0
        self.has_symbols = True
        self.keeps_variables = False
        """Whether the frame's dead variables are kept, since a callee may read them."""
        self.labels_arrays = False
        """Whether the frame logs arrays, so that each needs a label."""
        self._without_symbols_for: list[Site] = []

    def note_attempt(self, steps: int) -> None:
        self.wasted_steps += steps + STEPS_TO_START

    def of(self, point: ControlPoint) -> RegionPlan:
        if point.key not in self._plans:
            self._plans[point.key] = RegionPlan(point)
            if self.wasted_steps >= MAX_WASTED_STEPS:
                self._plans[point.key].refusal = "too many others could not join the graph"
        return self._plans[point.key]

    def table(self, key: Hashable) -> TablePlan:
        return self.tables.setdefault(key, TablePlan())

    def refuse(self, point: ControlPoint, why: str, is_reported: bool = True) -> Retrace:
        """Keep a loop or a branch out of the graph, and return the ``Retrace`` to raise."""
        plan = self.of(point)
        assert plan.refusal is None, why
        if plan.may_copy_views:
            self._plans[point.key] = RegionPlan(point, copies_views=True)
            return Retrace()
        plan.point, plan.is_reported = point, is_reported
        plan.refusal = plan.join_failure or why
        # What failed inside a loop may work with a constant index.
        if self.wasted_steps < MAX_WASTED_STEPS:
            for key, inner in list(self._plans.items()):
                if point.key in inner.point.outer_loops:
                    del self._plans[key]
        return Retrace()

    def peel_or_refuse(self, point: ControlPoint, why: str) -> Retrace:
        """Peel a loop or a branch whose values cannot be merged, or refuse it if that was tried.

        A loop's first trips are then traced before it, and the code after a branch inside each arm.
        Return the ``Retrace`` to raise.
        """
        plan = self.of(point)
        if plan.peels == (MAX_PEELS if point.is_loop else 1):
            return self.refuse(point, why)
        plan.peels += 1
        plan.join_failure = None if point.is_loop else why
        return Retrace()

    def try_unrolling(self, cause: Site, message: str, unrollable: list[ControlPoint]) -> None:
        """Retrace with these loops unrolled, in case the break at ``cause`` needs a constant.

        Loops that were unrolled for the same break, and so in vain, are rolled again.
        """
        in_vain = [plan for plan in self._plans.values() if plan.unroll_cause == cause]
        for plan in in_vain:
            plan.refusal, plan.unroll_cause = None, False
        suspects = [plan for plan in map(self.of, unrollable) if plan.unroll_cause is None]
        for plan in suspects:
            plan.refusal = f"a number that it computes is needed: {message}"
            plan.unroll_cause = cause
        if in_vain or suspects:
            raise Retrace

    def try_unrolling_one(self, point: ControlPoint, cause: Site, why: str) -> None:
        """Retrace with a loop unrolled, unless that has been found to be too long or in vain."""
        if self.of(point).unroll_cause is None:
            self.of(point).unroll_cause = cause
            raise self.refuse(point, why)

    def try_static_sizes(self, cause: Site, has_symbols: bool) -> None:
        """Retrace with static sizes, in case the break at ``cause`` needs a constant size.

        One graph for each size is then better. If the break stays, the symbols come back.
        """
        if self.has_symbols and has_symbols and cause not in self._without_symbols_for:
            self._without_symbols_for.append(cause)
        elif self.has_symbols or cause != self._without_symbols_for[-1]:
            return
        self.has_symbols, self._plans = not self.has_symbols, {}
        raise Retrace

    def keep_variables(self) -> None:
        """Retrace with all of the frame's variables live, unless they are already."""
        if not self.keeps_variables:
            self.keeps_variables, self._plans = True, {}
            raise Retrace

    def declined(self) -> list[DeclinedRegion]:
        by_site = {}
        for plan in self._plans.values():
            if plan.refusal and plan.is_reported:
                what, site = "loop" if plan.point.is_loop else "branch", plan.point.site
                by_site[site] = DeclinedRegion(what, plan.refusal, site)
        return list(by_site.values())
