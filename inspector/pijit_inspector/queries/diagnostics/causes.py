"""Why capture went as it did: breaks, recompiles, fallbacks, loops, and the first NaN."""

from collections.abc import Iterator
from typing import NamedTuple

from pijit.trace.events import Compile, FailedGuard, Span
from pijit.trace.hints import Hint, cause_of, for_break, for_guard, for_loop
from pijit_inspector.queries.diagnostics import costs, workers
from pijit_inspector.queries.model import bytecode, capture, findings, first_errors
from pijit_inspector.queries.model.calls import count_through, outcomes_of
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.exits import ExitSite, exit_sites
from pijit_inspector.queries.passes.fate import Fate
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import abridged, counted, duration


class Answer(NamedTuple):
    """A question of the kind that ``why`` asks, with its answer and hints."""

    kind: str
    question: str
    lines: list[str]
    at: Moment | None
    spans: list[Span]
    """The places that it is about, the chief one first."""
    hints: list[str]
    seconds: float | None = None
    """What it cost, where that was measured."""
    cost: str = ""
    subject: str = ""
    """What the question is about, to tell it from others like it."""
    finding: object = None
    """What it explains, as ``costs`` knows that."""
    first: first_errors.First | None = None
    """The first NaN, infinity or overflow, if it is about one."""
    fate: Fate | None = None
    """A source line's ops in another compiler, if it is about those."""


def _seconds(trace: Trace, compiles: list[int]) -> float:
    return sum(findings.seconds_by_stage(trace, compiles).values())


def _divergences(trace: Trace) -> Iterator[Answer]:
    for each in trace.divergences.values():
        question = f"Where does {trace.functions[each.function].name} first go wrong?"
        lines = [*findings.divergence_lines(each), "This is a fault in pijit: please report it."]
        yield Answer("diverges", question, lines, None, [each.span], [], None, "wrong results")


def _non_finite(trace: Trace) -> Iterator[Answer]:
    for each in first_errors.of_trace(trace):
        question = f"Where does the first {each.kind} come from?"
        lines, at = list(first_errors.explanation(trace, each)), each.searched and each.searched.at
        cost = "wrong results" if each.searched else "wrong results, unless the program expects it"
        seconds, cost = (0.0, "") if each.is_harmless else (None, cost)
        yield Answer(each.kind, question, lines, at, [each.span], [], seconds, cost, first=each)


def _fallbacks(trace: Trace) -> Iterator[Answer]:
    for each in findings.fallbacks(trace):
        cost = f"{counted(outcomes_of(trace)[each.function]['plain'], 'call')} in plain Python"
        name, where = trace.functions[each.function].name, trace.on_worker(each.function)
        question = f"Why did {name} run as plain Python{where}?"
        hints = for_break(each.reason, each.message)
        if not trace.holds(Part.CALLS):  # Only the compile is known, and not what the call did.
            hints = []
            question = f"Why did a compile of {name} fail?"
            cost = "it runs in plain Python, or raises if a full graph was demanded"
        lines, spans = [each.message], [each.span]
        yield Answer("fallback", question, lines, None, spans, hints, None, cost, finding=each)


def _left_plain(trace: Trace) -> Iterator[Answer]:
    for row in costs.left_plain(trace):
        decision = next(each for each in row.decisions if each.reason)
        question, hints = (
            f"Why did {row.name} stay plain?",
            [decision.hint] if decision.hint else [],
        )
        yield Answer("plain", question, [decision.reason], None, [row.span], hints, finding=row)


def _suspicions(trace: Trace) -> Iterator[Answer]:
    for each in trace.suspicions.values():
        name, where = trace.functions[each.function].name, trace.on_worker(each.function)
        question = f"Why did {name} test its ops for floating-point errors{where}?"
        cost = f"one more compile in call {each.call}, and slower calls while the flag is raised"
        hints = for_break("floating-point-errors", each.message)
        yield Answer("tested", question, [each.message], None, [each.span], hints, None, cost)


def _breaks(trace: Trace) -> Iterator[Answer]:
    for site in findings.break_sites(trace):
        calls = count_through(trace, site.compiles)
        resumed = {x.id for each in site.compiles for x in bytecode.resumptions(trace, each)}
        seconds, stop = _seconds(trace, list(resumed)), site.stop
        lines = [f"{stop.message} ({stop.reason})"]
        lines += [f"inlined into {name} at {trace.place(at)}" for name, at in stop.stack[-2::-1]]
        example = [Hint.PRINT_AFTER.value] if stop.callee == "print" else []
        at = Moment(site.compiles[0], capture.stop_step(trace, site.compiles[0]))
        spans = [span for _, span in reversed(stop.stack)]
        cost = f"splits {counted(calls, 'call')}, and {duration(seconds)} to compile the rest"
        if not trace.holds(Part.CALLS):
            seconds = _seconds(trace, list(set(site.compiles)))
            cost = (
                f"ends {counted(len(set(site.compiles)), 'compile')}, of {duration(seconds)} in all"
            )
        question = "Why does the graph break here?"
        hints = stop.hints + example
        yield Answer("break", question, lines, at, spans, hints, seconds, cost, finding=site)


def _failure(trace: Trace, guard: str, expected: str, actual: str) -> str:
    if not trace.holds(Part.BYTECODE):  # Only capture's own guards name a value.
        return findings.mismatch(FailedGuard(guard, expected, actual, Span(0, 0, 0)))
    return f"{guard} is {actual}, not {expected}"


def _recompile_hints(compiles: list[Compile]) -> list[str]:
    """Return hints for the failed guards of the earlier compiles that came nearest."""
    hints: list[str] = []
    for compile in compiles:
        fixed = {guard.text.partition(" == ")[0] for guard in compile.guards}
        for each in compile.failed or ():
            hints += for_guard(each.guard, each.expected, each.actual, fixed)
    return list(dict.fromkeys(hints))


def _recompile(trace: Trace, compiles: list[Compile]) -> Answer:
    """Explain the recompile of one call, together with its resume functions."""
    failed = [x for compile in compiles for miss in findings.misses(compile) for x in miss.failed]
    groups: dict[str, dict[tuple[str, str], dict[str, None]]] = {}
    for each in failed:
        of_cause = groups.setdefault(cause_of(each.guard, each.expected, each.actual), {})
        of_cause.setdefault((each.guard, each.actual), {})[each.expected] = None
    lines = [
        f"{name}: {_failure(trace, guard, ' or '.join(expected), actual)}"
        for name, guards in groups.items()
        for (guard, actual), expected in guards.items()
    ]
    first, seconds = compiles[0], _seconds(trace, [each.id for each in compiles])
    question = (
        f"Why did {trace.occasion(first.id)} of {trace.functions[first.function].name} recompile?"
    )
    spans = list(dict.fromkeys(each.span for each in failed)) or [trace.codes[first.code].span]
    at = findings.guard_moment(trace, first.id, spans[0])
    hints = _recompile_hints(compiles) if trace.holds(Part.BYTECODE) else []
    lines = lines or [
        f"no earlier compile of {abridged((trace.title(x.id) for x in compiles), 3)} fitted"
    ]
    return Answer(
        "recompile", question, lines, at, spans, hints, seconds, f"{duration(seconds)} to compile"
    )


def _recompiles(trace: Trace) -> Iterator[Answer]:
    calls: dict[tuple[int, int], list[Compile]] = {}
    for compile in findings.recompiles(trace):
        calls.setdefault((compile.function, compile.call), []).append(compile)
    return (_recompile(trace, compiles) for compiles in calls.values())


def _exits(trace: Trace) -> Iterator[Answer]:
    for site in exit_sites(trace):
        question, lines = "Why does the loop exit to Python here?", [site.message, site.sequel]
        spans, cost = [site.span], site.how_often
        yield Answer("exit", question, lines, site.at, spans, [], 0.0, cost, finding=site)


def _unrolled(trace: Trace) -> Iterator[Answer]:
    for loop in findings.unrolled_loops(trace):
        declined, compile = loop
        at = findings.guard_moment(trace, compile, declined.span)
        seconds = _seconds(trace, [compile])
        hints = for_loop(declined.message)
        cost = f"part of {duration(seconds)} to compile"
        question = "Why was this loop not rolled?"
        lines, spans = [declined.message], [declined.span]
        yield Answer("unrolled", question, lines, at, spans, hints, seconds, cost, finding=loop)


def _disagreements(trace: Trace) -> Iterator[Answer]:
    for each in workers.disagreements(trace):
        question = f"Why did workers compile {each.function.name} differently?"
        lines, spans = [each.headline, *each.lines(), workers.HINT], [each.evidence.span]
        yield Answer("workers", question, lines, each.moment(trace), spans, [])


@remembered
def of_trace(trace: Trace) -> list[Answer]:
    """Return an answer for each finding of a trace, the gravest kinds first."""
    kinds = (
        _divergences,
        _non_finite,
        _fallbacks,
        _left_plain,
        _suspicions,
        _disagreements,
        _breaks,
        _exits,
        _recompiles,
        _unrolled,
    )
    return [answer for kind in kinds for answer in kind(trace)]


def _of_group(trace: Trace, group: costs.Group) -> Answer:
    first = group.subjects[0]
    if isinstance(first, Compile):
        compiles = sorted((x for x in group.subjects if isinstance(x, Compile)), key=lambda x: x.id)
        answer = _recompile(trace, compiles)
        count = counted(len(compiles), "recompile") if compiles[1:] else ""
    else:
        answer = next(each for each in of_trace(trace) if each.finding == first)
        answer = answer._replace(lines=[answer.lines[0] + group.others, *answer.lines[1:]])
        count = answer.cost if isinstance(first, ExitSite) else ""
    cost = "; ".join(filter(None, (group.price.words(trace), count)))
    spans = list(dict.fromkeys([group.span, *answer.spans]))
    return answer._replace(spans=spans, seconds=group.price.seconds, cost=cost)


@remembered
def grouped(trace: Trace) -> list[Answer]:
    """Return the same, but if there is a profile with one answer for each line and cause."""
    if not trace.intervals:
        return of_trace(trace)
    others = (x for x in of_trace(trace) if x.finding is None and x.kind != "recompile")
    return [*others, *(_of_group(trace, each) for each in costs.groups(trace))]
