"""Each function's time, and a verdict on it: what compiling gained, or why it stayed plain."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import NamedTuple

from msgspec.structs import replace

from pijit.trace.events import (
    COMPILED,
    COMPILING,
    DISPATCH,
    LIBRARY,
    PLAIN,
    Compile,
    Decision,
    Fallback,
    Function,
    Span,
)
from pijit.trace.hints import for_break
from pijit_inspector.queries.model import calls, findings, measured, profile, visits
from pijit_inspector.queries.model.exits import exit_sites
from pijit_inspector.queries.model.profile import Spent
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import abridged, duration

LEAST_TIMED_SECONDS = 0.01
"""Less has too few samples to measure a gain by."""
SURE_SECONDS, MOST_SURPRISE = 0.15, 4
"""A shorter plain timing is believed only up to this many times the estimate."""
LEAST_GAIN = 1.1
MOSTLY = 0.6
MOST_NAMED = 3
_HINT = ". Hint: "
_LOOP = re.compile(r", loop at line ([0-9]{1,9})$")
_Key = tuple[int, int, str]
"""A function's file, first line and name."""


class Gain(NamedTuple):
    """The time of a function's compiled calls, and what they would have taken in plain Python."""

    seconds: float
    plain_seconds: float
    is_measured: bool

    @property
    def ratio(self) -> float:
        return self.plain_seconds / self.seconds

    @property
    def basis(self) -> str:
        return "measured" if self.is_measured else "estimated"


@dataclass
class FunctionProfile:
    """A function of the user's, or a loop that was compiled by itself."""

    name: str
    span: Span
    scope: int | None = None
    own: Spent = field(default_factory=Spent)
    whole: Spent = field(default_factory=Spent)
    jitted: list[Function] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    is_loop: bool = False
    compiles: list[int] = field(default_factory=list)
    compile_seconds: float = 0.0
    calls: int | None = None
    """None if nothing counted them. For a loop, its trips."""
    plain_calls: int = 0
    gain: Gain | None = None
    paid_from: int | None = None
    """The call or trip by which the time saved came to the time of compiling."""
    is_inlined: bool = False
    """Whether it was compiled as a part of other code."""
    verdict: str = ""

    @property
    def lost_seconds(self) -> float:
        """How much longer the run took than it would have with this function plain."""
        if self.gain is None:
            return 0.0
        return self.compile_seconds + self.gain.seconds - self.gain.plain_seconds


def _from_decorators(trace: Trace, decision: Decision, known: Iterable[_Key]) -> Span:
    """Return a function's span from its first decorator, as its code has it, not from ``def``."""
    span = decision.span
    others = [x.span.line for x in trace.decisions.values() if x.name == decision.name]
    after = max((line for line in others if line < span.line), default=0)
    lines = (line for file, line, name in known if (file, name) == (span.file, decision.name))
    return replace(span, line=max((n for n in lines if after < n <= span.line), default=span.line))


def _gathered(trace: Trace) -> list[FunctionProfile]:
    """Join the scopes, the jitted functions and the decisions that are of the same code."""
    rows: dict[_Key, FunctionProfile] = {}

    def row(name: str, span: Span) -> FunctionProfile:
        return rows.setdefault((span.file, span.line, name), FunctionProfile(name, span))

    for scope, tallies in profile.of_trace(trace).scopes.items():
        found = row(trace.scopes[scope].name, trace.scopes[scope].span)
        found.scope, (found.own, found.whole) = scope, tallies
    for function in trace.functions.values():
        if not _LOOP.search(function.name):
            row(trace.codes[function.code].name, trace.codes[function.code].span)
    for each in trace.decisions.values():
        span = each.span
        if each.is_loop:
            found = row(f"{each.name}, loop at line {span.line}", span)
            found.own, found.whole = profile.of_lines(trace, span)
        else:
            found = row(each.name, _from_decorators(trace, each, rows))
            found.span = replace(found.span, end_line=span.end_line)
        found.is_loop = each.is_loop
        found.decisions.append(each)
    for function in trace.functions.values():
        code = trace.codes[function.code]
        if loop := _LOOP.search(function.name):
            line = int(loop[1])
            row(function.name, Span(code.span.file, line, line)).jitted.append(function)
        else:
            row(code.name, code.span).jitted.append(function)
    return list(rows.values())


def compile_seconds(trace: Trace, compiles: Iterable[Compile]) -> float:
    """Return the time of some compiles. Capturing a function to explore it is the recorder's."""
    paid = (x for x in compiles if not (x.was_cached or trace.functions[x.function].is_explored))
    return sum(findings.seconds_by_stage(trace, (each.id for each in paid)).values())


@remembered
def _with_start_up(trace: Trace) -> float:
    """Return the factor that shares out the compiling which no stage timed, as of loading LLVM."""
    timed = compile_seconds(trace, trace.compiles.values())
    return max(profile.of_trace(trace).total.of(COMPILING) / timed, 1) if timed else 1


def _count(trace: Trace, row: FunctionProfile) -> None:
    ran = [each.id for each in row.jitted if not each.is_explored]
    compiles = [each for function in ran for each in calls.compiles_by_function(trace)[function]]
    row.compiles = [each.id for each in compiles]
    row.compile_seconds = compile_seconds(trace, compiles) * _with_start_up(trace)
    outcomes = sum((calls.outcomes_of(trace)[each] for each in ran), Counter[str]())
    if row.decisions:
        row.plain_calls = sum(each.plain for each in row.decisions)
        work = profile.work_by_compile(trace)
        trips = sum(work[each].trips for each in row.compiles if each in work)
        entries = sum(each.compiled for each in row.decisions)
        row.calls = row.plain_calls + (trips if row.is_loop else entries)
    elif ran:
        going = sum(each.function in ran for each in calls.unfinished(trace))
        row.plain_calls, row.calls = outcomes["plain"], outcomes.total() + going


@remembered
def dispatch_seconds_by_compile(trace: Trace) -> dict[int, float]:
    """Return the time of getting into and out of each compile.

    What no sample could tell apart is shared by the number of runs, which cost about the same.
    """
    spent, work = Counter[int | None](), profile.work_by_compile(trace)
    for cost in profile.costs(trace):
        if cost.activity == DISPATCH:
            spent[cost.compile] += cost.nanoseconds
    runs = {compile: calls.count_through(trace, [compile]) for compile in trace.compiles}
    runs |= {compile: each.runs for compile, each in work.items()}
    each_run = spent[None] / max(sum(runs.values()), 1)
    return {compile: (spent[compile] + count * each_run) / 1e9 for compile, count in runs.items()}


def _graph_seconds(trace: Trace, compiles: list[int]) -> float:
    """Return the time in some compiles' graphs. If few samples fell there, a timed run says."""
    own, work = set(compiles), profile.work_by_compile(trace)
    sampled = (x for x in profile.costs(trace) if x.activity == COMPILED and x.compile in own)
    if (seconds := sum(each.nanoseconds for each in sampled) / 1e9) >= LEAST_TIMED_SECONDS:
        return seconds
    timed = 0
    for compile in own & work.keys():
        graph = trace.graph_of(compile)
        if record := graph and measured.latest(trace, graph.id):
            timed += record.total * work[compile].runs
    return min(timed / 1e9, LEAST_TIMED_SECONDS)


def _runs_whole(trace: Trace, row: FunctionProfile) -> bool:
    """Tell whether each call ran wholly compiled or wholly plain, so that their times are apart."""
    has_exit = any(site.taken and site.at.compile in row.compiles for site in exit_sites(trace))
    has_break = any(trace.compiles[each].stop for each in row.compiles)
    others = sum(x for compile, x in row.whole.compiles.items() if compile not in row.compiles)
    is_mixed = others / 1e9 > row.whole.of(PLAIN, LIBRARY) / 10
    return not (has_exit or has_break or is_mixed or _fallbacks(trace, row))


def _gain(trace: Trace, row: FunctionProfile) -> Gain | None:
    work, overheads = profile.work_by_compile(trace), dispatch_seconds_by_compile(trace)
    if not any(each in work for each in row.compiles):
        return None
    seconds = _graph_seconds(trace, row.compiles) + sum(overheads[x] for x in row.compiles)
    in_python, compiled_calls = row.whole.of(PLAIN, LIBRARY), (row.calls or 0) - row.plain_calls
    if seconds <= 0:
        return None
    is_whole = _runs_whole(trace, row)
    if is_whole and row.scope is not None:  # Its later plain time is only that of handing over.
        in_python = profile.before_first_run(trace, row.scope, row.compiles).of(PLAIN, LIBRARY)
    estimate = sum(work[each].plain_nanoseconds for each in row.compiles if each in work) / 1e9
    is_timed = min(in_python, seconds) >= LEAST_TIMED_SECONDS
    if is_whole and is_timed and row.plain_calls and compiled_calls > 0:
        timed = in_python / row.plain_calls * compiled_calls
        # One pause, as for a garbage collection, can be most of a short timing.
        if in_python >= SURE_SECONDS or timed <= estimate * MOST_SURPRISE:
            return Gain(seconds, timed, True)
    unchanged = 0.0 if is_whole else in_python
    return Gain(seconds + unchanged, estimate + unchanged, False)


def _fallbacks(trace: Trace, row: FunctionProfile) -> list[Fallback]:
    functions = {each.id for each in row.jitted}
    return [each for each in trace.fallbacks.values() if each.function in functions]


def _with_hint(reason: str, hint: str) -> str:
    return f"{reason.rstrip('.')}{_HINT}{hint.rstrip('.')}" if hint else reason.rstrip(".")


def _fallback_text(fallback: Fallback) -> str:
    reason, _, hint = fallback.message.partition(_HINT)
    return _with_hint(reason, hint or next(iter(for_break(fallback.reason, fallback.message)), ""))


def _obstacle(trace: Trace, row: FunctionProfile) -> str:
    """Name what kept a compiled function from gaining more, if the trace shows something."""
    if fallbacks := _fallbacks(trace, row):
        return f". Part of it ran plain: {_fallback_text(fallbacks[0])}"
    sites = [x for x in findings.break_sites(trace) if not set(x.compiles).isdisjoint(row.compiles)]
    if not sites:
        return ""
    site = max(sites, key=lambda each: len(each.compiles))
    reason = f"Its graph breaks at {trace.short_place(site.span)}: {site.stop.message}"
    return f". {_with_hint(reason, next(iter(site.stop.hints), ''))}"


def _paid_from(row: FunctionProfile, gain: Gain) -> int | None:
    compiled_calls, saved = (row.calls or 0) - row.plain_calls, gain.plain_seconds - gain.seconds
    if gain.ratio < LEAST_GAIN or compiled_calls <= 0:
        return None
    return row.plain_calls + max(math.ceil(row.compile_seconds / saved * compiled_calls), 1)


def _compiled_verdict(trace: Trace, row: FunctionProfile, gain: Gain) -> str:
    about, unit = "" if gain.is_measured else "about ", "trip" if row.is_loop else "call"
    speed = f"{about}{gain.ratio:.{1 if gain.ratio >= 1 else 2}f}x as fast ({gain.basis})"
    compiling = f"{duration(row.compile_seconds)} of compiling"
    if row.paid_from is None:
        return f"compiled: {speed}, so its {compiling} did not pay{_obstacle(trace, row)}"
    if row.lost_seconds <= 0:
        return f"compiled: {speed}, and it paid from {unit} {row.paid_from:,}"
    needed = f"would pay only from {unit} {row.paid_from:,}, and this run made {row.calls:,}"
    return f"compiled: {speed}, but its {compiling} {needed}{_obstacle(trace, row)}"


def _plain_verdict(trace: Trace, row: FunctionProfile) -> str:
    """Say why a function that pijit never tried is plain."""
    own, whole = row.own, row.whole
    if row.decisions:  # It has no reason to be plain, but no sample fell in its compiled runs.
        row.is_inlined = True
        return "compiled as a part of the code that runs it"
    if own.seconds < whole.seconds * (1 - MOSTLY):
        return "plain: most of its time is in the functions that it calls"
    if own.of(LIBRARY) > own.seconds * MOSTLY:
        library = own.libraries.most_common(1)[0][0]
        where = "imports" if library == "import" else f"{library}, which pijit leaves as it is"
        return f"plain: most of its time is in {where}"
    if own.of(PLAIN, LIBRARY) < own.seconds * (1 - MOSTLY):
        return "plain: most of its time is pijit's, for the functions that it calls"
    if trace.decisions:
        return "plain: it had no call or loop that was hot enough to compile"
    return _with_hint("plain: it is not jitted", "python -m pijit compiles whatever pays")


def _is_inlined(trace: Trace, row: FunctionProfile, stack: list[tuple[int, int]], by: int) -> bool:
    """Tell whether a compile ran a row's own lines at a stack, or was only called from them."""
    compile = trace.compiles[by]
    if loop := _LOOP.search(trace.functions[compile.function].name):
        is_same_file = trace.codes[compile.code].span.file == row.span.file
        if is_same_file and row.span.line <= int(loop[1]) <= row.span.end_line:
            return False
    name = trace.codes[compile.code].name
    inlined = dropwhile(lambda frame: trace.scopes[frame[0]].name != name, stack)
    return any(
        trace.scopes[scope].span.file == row.span.file and row.span.line <= n <= row.span.end_line
        if row.is_loop
        else scope == row.scope
        for scope, n in inlined
    )


def _verdict_from_others(trace: Trace, row: FunctionProfile) -> str:
    """Name the jitted code that has run a row's lines, or that does most of its work."""
    ran = (x for x in profile.with_frames(trace) if x[1].activity == COMPILED)
    for stack, cost in sorted(ran, key=lambda each: -each[1].nanoseconds):
        if cost.compile is not None and _is_inlined(trace, row, stack, cost.compile):
            row.is_inlined, owner = True, trace.compiles[cost.compile].function
            return f"compiled as a part of {trace.functions[owner].name}"
    if not row.whole.compiles or row.own.of(PLAIN, LIBRARY) > row.whole.seconds * (1 - MOSTLY):
        return ""
    owners = (trace.compiles[each].function for each, _ in row.whole.compiles.most_common())
    names = abridged(dict.fromkeys(trace.functions[each].name for each in owners), MOST_NAMED)
    return f"plain, around compiled code: {names}"


def _verdict(trace: Trace, row: FunctionProfile) -> str:
    if row.gain:
        return _compiled_verdict(trace, row, row.gain)
    if not row.jitted and row.whole.compiles and (verdict := _verdict_from_others(trace, row)):
        return verdict
    reasons = [_with_hint(x.reason, x.hint) for x in row.decisions if x.reason]
    reasons += map(_fallback_text, _fallbacks(trace, row))
    if any(each.is_explored for each in row.jitted):
        return ": ".join(["captured to be explored, but not run compiled", *reasons[:1]])
    if reasons:
        return f"plain: {reasons[0]}"
    if not row.jitted:
        return _plain_verdict(trace, row)
    if not any(map(trace.graph_of, row.compiles)):
        return f"plain: it has no array work that could be compiled{_obstacle(trace, row)}"
    if (backend := row.jitted[0].backend) != "native":
        return f"compiled for the {backend} backend, which is not for speed, so no gain is given"
    return "compiled, but no run of it was counted, so its gain is not known"


def _rows(trace: Trace) -> Iterator[FunctionProfile]:
    for row in _gathered(trace):
        _count(trace, row)
        row.gain = _gain(trace, row)
        row.paid_from = row.gain and _paid_from(row, row.gain)
        row.verdict = _verdict(trace, row)
        if row.is_inlined:  # Only its plain calls were counted.
            row.calls = None
        if not row.is_loop and row.name != "<module>":  # This has the calls that were inlined too.
            row.calls = visits.calls_of(trace, (row.span.file, row.span.line)) or row.calls
        yield row


def _adds_something(loop: FunctionProfile, said: set[str]) -> bool:
    """Tell whether a loop that stayed plain has time of its own, and a verdict that is news."""
    is_news = not loop.is_inlined and loop.verdict not in said
    return is_news and loop.own.of(PLAIN) >= LEAST_TIMED_SECONDS


@remembered
def of_trace(trace: Trace) -> list[FunctionProfile]:
    """Return the functions, the longest first. Each one's time includes what it calls."""
    if profile.why_absent(trace):
        return []
    rows = list(_rows(trace))
    said = {each.verdict for each in rows if not each.is_loop}
    listed = (x for x in rows if x.jitted or not x.is_loop or _adds_something(x, said))
    return sorted(listed, key=lambda each: -each.whole.seconds)
