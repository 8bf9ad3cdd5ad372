"""What cost the program its speed: breaks, recompiles, fallbacks and unrolled loops."""

from collections.abc import Iterable
from typing import NamedTuple

from pijit.trace.events import (
    Break,
    Call,
    Compile,
    Declined,
    Divergence,
    FailedGuard,
    Fallback,
    Miss,
    Span,
)
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.locations import locations_of
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered, stops


class BreakSite(NamedTuple):
    stop: Break
    compiles: list[int]

    @property
    def span(self) -> Span:
        return self.stop.stack[-1][1]


@remembered
def break_sites(trace: Trace) -> list[BreakSite]:
    """Return each source position at which a graph broke, with the compiles that met it."""
    sites: dict[Span, BreakSite] = {}
    for compile in trace.compiles.values():
        for stop in (each for each in stops(compile) if each.counted):
            sites.setdefault(stop.stack[-1][1], BreakSite(stop, [])).compiles.append(compile.id)
    return list(sites.values())


class UnrolledLoop(NamedTuple):
    declined: Declined
    compile: int


@remembered
def unrolled_loops(trace: Trace) -> list[UnrolledLoop]:
    """Return each loop that was not rolled. A declined branch shows as a break instead."""
    found: dict[Span, UnrolledLoop] = {}
    for compile in trace.compiles.values():
        for declined in (each for each in compile.declined if each.what == "loop"):
            found.setdefault(declined.span, UnrolledLoop(declined, compile.id))
    return list(found.values())


def fallbacks(trace: Trace) -> list[Fallback]:
    """Return the fallbacks, without those of functions that were captured only to be explored."""
    return [x for x in trace.fallbacks.values() if not trace.functions[x.function].is_explored]


def recompiles(trace: Trace) -> list[Compile]:
    return [compile for compile in trace.compiles.values() if compile.failed is not None]


def failed_guards(compile: Compile) -> list[FailedGuard]:
    distinct = {(each.guard, each.expected, each.actual): each for each in compile.failed or ()}
    return list(distinct.values())


def misses(compile: Compile) -> list[Miss]:
    """Return each earlier compile that did not fit, the closest first."""
    distinct = (
        Miss(miss.compile, list({(x.guard, x.expected): x for x in miss.failed}.values()))
        for miss in compile.misses
    )
    return sorted(distinct, key=lambda miss: len(miss.failed))


def mismatch(failed: FailedGuard) -> str:
    if not failed.actual:  # Another compiler does not always say what it found.
        return f"{failed.guard} no longer holds"
    return f"{failed.guard}: expected {failed.expected}, got {failed.actual}"


def divergence_lines(found: Divergence) -> list[str]:
    values = f"expected {found.expected}, got {found.actual}"
    return [
        f"verify first diverges from NumPy at {found.stage}: {found.subject}",
        values if found.expected else "record with --values to keep the two values",
    ]


def guard_moment(trace: Trace, compile: int, span: Span) -> Moment:
    """Return the step of a compile that is at ``span``, or else the first on its line."""
    return Moment(compile, locations_of(trace, compile).first_near(span) or 0)


def compiled_during(trace: Trace, call: Call) -> list[Compile]:
    ran = (trace.compiles[number] for number in call.compiles)
    return [each for each in ran if each.call == call.number and not each.was_cached]


def ending(trace: Trace, compile: Compile) -> str:
    """Say how a compile ends, as in ``breaks at line 12``."""
    if compile.stop is None:
        return "runs to the return"
    verb = "breaks" if compile.stop.counted else "hands over to Python"
    span = compile.stop.stack[-1][1]
    is_near = span.file == trace.codes[compile.code].span.file
    return f"{verb} at {trace.short_place(span) if is_near else trace.place(span)}"


def seconds_by_stage(trace: Trace, compiles: Iterable[int]) -> dict[str, float]:
    seconds: dict[str, float] = {}
    for compile in compiles:
        graph = trace.graph_of(compile)
        stages = {"capture": trace.compiles[compile].seconds} if trace.holds(Part.BYTECODE) else {}
        stages |= graph.seconds if graph else {}
        for stage, spent in stages.items():
            seconds[stage] = seconds.get(stage, 0) + spent
    return seconds
