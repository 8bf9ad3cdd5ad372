"""Groups the findings by line and by cause, and finds from the profile what they cost this run."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from pijit.trace.events import PLAIN, Compile, Fallback, Span
from pijit.trace.hints import cause_of
from pijit_inspector.queries.diagnostics import verdicts
from pijit_inspector.queries.diagnostics.verdicts import FunctionProfile
from pijit_inspector.queries.model import bytecode, calls, findings, libraries, profile
from pijit_inspector.queries.model.exits import ExitSite, exit_sites
from pijit_inspector.queries.model.findings import BreakSite, UnrolledLoop
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import duration

LEAST_PLAIN_SHARE = 0.02
"""Code that stayed plain is a finding from this share of the run."""
LEAST_PLAIN_SECONDS = LEAST_NAMED_SECONDS = 0.05
Subject = BreakSite | ExitSite | UnrolledLoop | Compile | Fallback | FunctionProfile


class Price(NamedTuple):
    """The seconds that one finding cost, or a group of them."""

    compiling: float = 0.0
    dispatch: float = 0.0
    plain: float = 0.0
    """What ran in plain Python. Compiling it might have saved most of that."""

    @property
    def seconds(self) -> float:
        return sum(self)

    def words(self, trace: Trace) -> str:
        names = ("compiling", "in guards and breaks", "in plain Python")
        largest, *rest = sorted(zip(self, names, strict=True), reverse=True)
        parts = [largest, *(each for each in rest if each[0] >= LEAST_NAMED_SECONDS)]
        if not self.seconds:
            return "no time that the profile saw"
        share = min(profile.of_trace(trace).share(self.seconds), 1)
        return f"{', '.join(f'{duration(x)} {name}' for x, name in parts)}: {share:.0%} of the run"


def _total(prices: Iterable[Price]) -> Price:
    return Price(*map(sum, zip(*prices, strict=True)))


def _of_break(trace: Trace, site: BreakSite) -> Price:
    """Charge a break for the code that resumes after it. A recompile is a finding of its own."""
    resumed = {x.id: x for each in site.compiles for x in bytecode.resumptions(trace, each)}
    first_compiles = (each for each in resumed.values() if each.failed is None)
    overheads = verdicts.dispatch_seconds_by_compile(trace)
    return Price(
        verdicts.compile_seconds(trace, first_compiles), sum(overheads[each] for each in resumed)
    )


def _of_fallback(trace: Trace, fallback: Fallback) -> Price:
    """Charge a fallback for the plain time of the function or loop that it is in."""
    span, rows = fallback.span, verdicts.of_trace(trace)
    around = [
        row
        for row in rows
        if row.span.file == span.file and row.span.line <= span.line <= row.span.end_line
    ]
    jitted = [row for row in rows if trace.functions[fallback.function] in row.jitted]
    inner = max(around, key=lambda row: row.span.line, default=None)
    row = inner if inner and inner.span.line >= min(x.span.line for x in jitted) else jitted[0]
    return Price(plain=row.whole.of(PLAIN))


def _price(trace: Trace, subject: Subject) -> Price:
    match subject:
        case BreakSite():
            return _of_break(trace, subject)
        case Compile():
            return Price(verdicts.compile_seconds(trace, [subject]))
        case UnrolledLoop():
            sharing = sum(x.compile == subject.compile for x in findings.unrolled_loops(trace))
            return Price(
                verdicts.compile_seconds(trace, [trace.compiles[subject.compile]]) / sharing
            )
        case ExitSite(span=span, taken=taken):
            overhead = verdicts.dispatch_seconds_by_compile(trace)[subject.at.compile]
            in_python = profile.of_lines(trace, span).whole.of(PLAIN)
            return Price(0.0, overhead, in_python) if taken else Price()
        case Fallback():
            return _of_fallback(trace, subject)
    return Price(plain=subject.own.of(PLAIN))


@remembered
def left_plain(trace: Trace) -> list[FunctionProfile]:
    """Return the functions and loops that ``python -m pijit`` left plain, and that took long."""
    least = max(profile.of_trace(trace).total.seconds * LEAST_PLAIN_SHARE, LEAST_PLAIN_SECONDS)
    has_fallback = {each.function for each in findings.fallbacks(trace)}
    return [
        row
        for row in verdicts.of_trace(trace)
        if any(each.reason for each in row.decisions)
        and row.own.of(PLAIN) >= least
        and not any(each.id in has_fallback for each in row.jitted)
    ]


def _causes(compile: Compile) -> frozenset[str]:
    return frozenset(cause_of(x.guard, x.expected, x.actual) for x in compile.failed or ())


def _place_and_cause(trace: Trace, subject: Subject) -> tuple[Span, Hashable]:
    match subject:
        case BreakSite(stop=stop, compiles=compiles):
            spans = [span for _, span in stop.stack]
            return libraries.innermost_own(trace, compiles[0], spans) or subject.span, stop.reason
        case Compile():  # The parts after a break recompile for what made the first part do so.
            causes, in_call = _causes(subject), calls.made_by(trace)[subject.function, subject.call]
            first = next(x for x in in_call if x.failed is not None and _causes(x) == causes)
            return first.failed[0].span if first.failed else trace.codes[first.code].span, causes
        case UnrolledLoop(declined=declined):
            return declined.span, declined.message
        case FunctionProfile():
            return subject.span, subject.verdict
    return subject.span, subject.reason


class Group(NamedTuple):
    """The findings of one cause at one of the user's lines, the dearest first."""

    span: Span
    subjects: list[Subject]
    price: Price

    @property
    def others(self) -> str:
        """Words for the findings after the first, to go after its own."""
        return f" (and {len(self.subjects) - 1:,} more like it)" if self.subjects[1:] else ""


@remembered
def groups(trace: Trace) -> list[Group]:
    """Return a profiled trace's findings that are matters of time, the dearest group first."""
    subjects: list[Subject] = [*findings.fallbacks(trace), *left_plain(trace)]
    subjects += [*findings.break_sites(trace), *exit_sites(trace)]
    subjects += [*findings.recompiles(trace), *findings.unrolled_loops(trace)]
    found: dict[Hashable, tuple[Span, list[tuple[Price, Subject]]]] = {}
    for each in subjects:
        span, cause = _place_and_cause(trace, each)
        _, members = found.setdefault(
            (type(each).__name__, span.file, span.line, cause), (span, [])
        )
        members.append((_price(trace, each), each))
    joined = []
    for span, members in found.values():
        members.sort(key=lambda each: -each[0].seconds)
        joined.append(Group(span, [each for _, each in members], _total(x for x, _ in members)))
    return sorted(joined, key=lambda each: -each.price.seconds)
