"""Says, for a trace, what became of each function and loop of a program that was monitored."""

import weakref
from collections.abc import Iterator
from typing import NamedTuple

from pijit.auto.monitor import Monitor
from pijit.auto.planner import Plan
from pijit.auto.regions import Region

_monitors: list[weakref.ref[Monitor]] = []
_MOSTLY = 0.6


class Decision(NamedTuple):
    """One function or loop. A loop has the name of the function or the module that holds it."""

    name: str
    file: str
    line: int
    end_line: int
    is_loop: bool
    plain: int
    """The calls or trips that ran as plain Python."""
    compiled: int
    """The calls, or entries of the loop, that ran compiled."""
    reason: str
    """Why it stayed plain. It is empty if it was compiled, by itself or as a part of another."""
    hint: str
    nanoseconds: int
    """The estimated time of one call or trip in plain Python."""


def _milliseconds(nanoseconds: float) -> str:
    rounded = float(f"{nanoseconds / 1e6:.2g}")
    return "under 1 ms" if rounded < 1 else f"about {rounded:,.0f} ms"


def _why_plain(monitor: Monitor, plan: Plan, region: Region) -> tuple[str, str]:
    if not monitor.compiles:
        return "nothing asked for it to be compiled", "use --auto, or put @pijit.jit on it"
    if region.refusal:
        return region.refusal, region.hint
    if region.estimate is None:
        return "it never finished a call or a trip in the main thread", ""
    totals, saving = plan.totals(region), plan.saving(region)
    if totals.library_time > _MOSTLY * totals.plain:
        return "its time goes to matrix products and to routines that NumPy runs either way", ""
    if totals.breaks and not saving:
        hints = (each.hint for each in plan.below(region) if each.hint)
        hint = next(hints, "move that out of the hot code, or into a branch that is rarely taken")
        return f"it does too little around what has to run in Python: {totals.obstacle}", hint
    if not totals.is_numeric:
        return "it works on Python objects, and on no arrays", "keep its numbers in NumPy arrays"
    if not saving:
        return "each run is too short to repay entering compiled code", "give it larger arrays"
    cost = plan.cost(region) + monitor.start_cost
    if any(each.compiled_runs for each in plan.below(region)):
        return "its hot parts are compiled, and the rest would not repay another compile", ""
    if saving * region.count > cost:
        return "too little of its run was known to be left, at any point, to repay a compile", ""
    saved = _milliseconds(saving * region.count)
    return f"compiling would take {_milliseconds(cost)} and save {saved} in this run", ""


def add(monitor: Monitor) -> None:
    """Have this process's recordings hold a monitor's decisions, for as long as it lives."""
    _monitors[:] = [*(each for each in _monitors if each()), weakref.ref(monitor)]
    monitor.counts_all_calls |= any(x.counts_all_calls for each in _monitors if (x := each()))


def remove(monitor: Monitor) -> None:
    _monitors[:] = [each for each in _monitors if each() is not monitor]


def _decisions_of(monitor: Monitor) -> Iterator[Decision]:
    plan = monitor.new_plan()
    compiled = [each for each in monitor.regions if each.compiled_runs and not each.refusal]
    covered = {part for each in compiled for part in plan.below(each)}
    for region in monitor.regions:
        if region.ticked or region.compiled_runs:
            why = ("", "") if region in covered else _why_plain(monitor, plan, region)
            node, code = region.node, region.code
            place = code.co_qualname, code.co_filename, node.lineno, node.end_lineno or 0
            counts = region.ticked, region.compiled_runs
            yield Decision(*place, region.is_loop, *counts, *why, int(region.whole))


def decisions() -> list[Decision]:
    """Return a decision for each region that has run. The latest monitor explains it."""
    made: dict[tuple[str, int, bool], Decision] = {}
    for monitor in filter(None, [each() for each in _monitors]):
        for new in _decisions_of(monitor):
            key = new.file, new.line, new.is_loop
            if old := made.get(key):
                new = new._replace(
                    plain=old.plain + new.plain, compiled=old.compiled + new.compiled
                )
            made[key] = new
    return list(made.values())
