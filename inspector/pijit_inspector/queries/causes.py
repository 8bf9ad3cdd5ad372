"""Why capture went as it did: breaks, recompiles, fallbacks, loops, and the first NaN."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pijit.trace.events import Compile, FailedGuard, Span
from pijit_inspector.queries import bytecode, capture, findings, values, workers
from pijit_inspector.queries.calls import count_through, outcomes_of
from pijit_inspector.queries.capture import Moment
from pijit_inspector.queries.trace import Trace, remembered
from pijit_inspector.queries.wording import abridged, counted, duration

_REWRITES = {
    "opaque-call": "instead of print(y.max()) inside, return y and print after the call",
    "data-dependent-branch": "instead of if y.max() > 1: log.append(y), keep the list outside",
    "data-dependent-value": "instead of table[int(y.argmax())], return y.argmax() and look it up",
    "outside-iterator": "instead of f(iter(rows)), call f(list(rows))",
    "overlapping-arrays": "instead of f(a[1:], a[:-1]), call f(a[1:], a[:-1].copy())",
}
_CAUSES = (
    (
        "dtype",
        r"\.dtype\b|dtype mismatch",
        "Convert with astype before the call, so that all calls have one dtype.",
    ),
    (
        "rank",
        r"\.ndim\b|rank mismatch",
        "Reshape before the call, so that all calls have one number of axes.",
    ),
    (
        "shape",
        r"\.shape\b|\.size\b|^len\(|size mismatch",
        "A size that has changed turns symbolic; dynamic=True does so from the start.",
    ),
    (
        "layout",
        r"\.strides\b|\.flags\b|stride mismatch",
        "Pass np.ascontiguousarray(x), so that all calls have one layout.",
    ),
    (
        "type",
        r"^type\(|check_type_id",
        "Pass the same type each time: for example 1.0 and never 1.",
    ),
    ("value", r"", "Keep it the same, or pass what varies as a number or an array."),
)


class Answer(NamedTuple):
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


def _seconds(trace: Trace, compiles: list[int]) -> float:
    return sum(findings.seconds_by_stage(trace, compiles).values())


def _divergences(trace: Trace) -> Iterator[Answer]:
    for each in trace.divergences.values():
        question = f"Where does {trace.functions[each.function].name} first go wrong?"
        lines, hint = findings.divergence_lines(each), "This is a fault in pijit: please report it."
        yield Answer("diverges", question, lines, None, [each.span], [hint], None, "wrong results")


def _non_finite(trace: Trace) -> Iterator[Answer]:
    for each in values.spoiled(trace):
        question = f"Where does the first {each.first.kind} come from?"
        lines, is_harmless = list(values.explanation(trace, each)), not each.first.reaches_result
        cost = "" if is_harmless else "wrong results"
        yield Answer(
            each.first.kind,
            question,
            lines,
            each.at,
            [each.span],
            [],
            0.0 if is_harmless else None,
            cost,
        )


def _fallbacks(trace: Trace) -> Iterator[Answer]:
    for each in trace.fallbacks.values():
        cost = f"{counted(outcomes_of(trace)[each.function]['plain'], 'call')} in plain Python"
        name, where = trace.functions[each.function].name, trace.on_worker(each.function)
        question = f"Why did {name} run as plain Python{where}?"
        if trace.is_foreign:
            question = f"Why did a compile of {name} fail?"
            cost = "it runs in plain Python, or raises if a full graph was demanded"
        yield Answer("fallback", question, [each.message], None, [each.span], [], None, cost)


def _breaks(trace: Trace) -> Iterator[Answer]:
    for site in findings.break_sites(trace):
        calls = count_through(trace, site.compiles)
        resumed = {x.id for each in site.compiles for x in bytecode.resumptions(trace, each)}
        seconds, stop = _seconds(trace, list(resumed)), site.stop
        lines = [f"{stop.message} ({stop.reason})"]
        lines += [f"inlined into {name} at {trace.place(at)}" for name, at in stop.stack[-2::-1]]
        example = [f"For example, {_REWRITES[stop.reason]}."] if stop.reason in _REWRITES else []
        at = Moment(site.compiles[0], capture.stop_step(trace, site.compiles[0]))
        spans = [span for _, span in reversed(stop.stack)]
        cost = f"splits {counted(calls, 'call')}, and {duration(seconds)} to compile the rest"
        if trace.is_foreign:
            seconds = _seconds(trace, list(set(site.compiles)))
            cost = (
                f"ends {counted(len(set(site.compiles)), 'compile')}, of {duration(seconds)} in all"
            )
        yield Answer(
            "break",
            "Why does the graph break here?",
            lines,
            at,
            spans,
            stop.hints + example,
            seconds,
            cost,
        )


def cause_of(failed: FailedGuard) -> tuple[str, str]:
    """Its name, and what to do about it."""
    return next((name, hint) for name, pattern, hint in _CAUSES if re.search(pattern, failed.guard))


def _failure(trace: Trace, guard: str, expected: str, actual: str) -> str:
    if trace.is_foreign:  # Its guard is a whole phrase, and no name of a value.
        return findings.mismatch(FailedGuard(guard, expected, actual, Span(0, 0, 0)))
    return f"{guard} is {actual}, not {expected}"


def _recompile(trace: Trace, compiles: list[Compile]) -> Answer:
    """One call's, with its resume functions."""
    failed = [x for compile in compiles for miss in findings.misses(compile) for x in miss.failed]
    groups: dict[tuple[str, str], dict[tuple[str, str], dict[str, None]]] = {}
    for each in failed:
        groups.setdefault(cause_of(each), {}).setdefault((each.guard, each.actual), {})[
            each.expected
        ] = None
    lines = [
        f"{name}: {_failure(trace, guard, ' or '.join(expected), actual)}"
        for (name, _), guards in groups.items()
        for (guard, actual), expected in guards.items()
    ]
    first, seconds = compiles[0], _seconds(trace, [each.id for each in compiles])
    question = (
        f"Why did {trace.occasion(first.id)} of {trace.functions[first.function].name} recompile?"
    )
    spans = list(dict.fromkeys(each.span for each in failed)) or [trace.codes[first.code].span]
    at, hints = findings.guard_moment(trace, first.id, spans[0]), [hint for _, hint in groups]
    hints = [] if trace.is_foreign else hints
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


def _unrolled(trace: Trace) -> Iterator[Answer]:
    for declined, compile in findings.unrolled_loops(trace):
        at, seconds = (
            findings.guard_moment(trace, compile, declined.span),
            _seconds(trace, [compile]),
        )
        hint = "A graph loop goes over a range or an array, and changes only arrays and numbers."
        cost = f"part of {duration(seconds)} to compile"
        question = "Why was this loop not rolled?"
        yield Answer(
            "unrolled", question, [declined.message], at, [declined.span], [hint], seconds, cost
        )


def _disagreements(trace: Trace) -> Iterator[Answer]:
    for each in workers.disagreements(trace):
        question = f"Why did workers compile {each.function.name} differently?"
        lines, spans = [each.headline, *each.lines()], [each.evidence.span]
        yield Answer("workers", question, lines, each.moment(trace), spans, [workers.HINT])


@remembered
def of_trace(trace: Trace) -> list[Answer]:
    kinds = (_divergences, _non_finite, _fallbacks, _disagreements, _breaks, _recompiles, _unrolled)
    return [answer for kind in kinds for answer in kind(trace)]
