"""A finding, a function, a run of calls or a compile, in words."""

from collections.abc import Iterator

from pijit.trace.events import Compile, Divergence, Fallback, Function, Suspicion
from pijit.trace.tally import Way
from pijit_inspector.queries.diagnostics import summary, workers
from pijit_inspector.queries.diagnostics.verdicts import FunctionProfile
from pijit_inspector.queries.model import findings, first_errors
from pijit_inspector.queries.model.exits import ExitSite
from pijit_inspector.queries.model.findings import BreakSite, UnrolledLoop
from pijit_inspector.queries.model.first_errors import First
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import counted, ranges
from pijit_inspector.ui.panes import explanations
from pijit_inspector.ui.widgets.text import Styled, plain
from pijit_inspector.ui.widgets.theme import BAD, GOOD, QUIET, WARNING

_OUTCOMES = {
    "hit": ("reused", GOOD, "Every guard held, so nothing was compiled."),
    "compile": ("compiled", "blue", "It reached code that had not been compiled yet."),
    "recompile": ("recompiled", "magenta", "A guard failed, so code was compiled again."),
    "plain": ("ran in Python", BAD, "Some or all of it ran as plain Python."),
}
_UNFINISHED = ("unfinished", WARNING, "The trace does not hold its end.")


def outcome_of(way: Way) -> tuple[str, str, str]:
    """Return the word, the colour and the meaning of how some calls ran."""
    return _OUTCOMES.get(way.outcome, _UNFINISHED)


def calls_name(way: Way) -> str:
    if not way.is_numbered:
        return f"{way.count:,} calls from call {way.number}"
    numbers = (n for first, last in way.runs for n in range(first, last + 1)[: way.count])
    return f"{'calls' if way.count > 1 else 'call'} {ranges(numbers)}"


def _compile_details(trace: Trace, compile: Compile, with_break: bool) -> Iterator[Styled]:
    graph = trace.graph_of(compile.id)
    if compile.failed is not None:
        call = "The call" if compile.label else f"Call {compile.call}"
        yield plain(f"{call} fitted no earlier compile:")
        yield from explanations.mismatch_lines(trace, compile)
    elif compile.was_cached:
        yield plain("Compiled before the recording began.")
    made = [(compile.steps, "bytecode step"), (len({x.text for x in compile.guards}), "guard")]
    if compile.effects:
        made.append((len(compile.effects), "side effect"))
    if graph:
        made += [(graph.operations, "operation"), (len(graph.kernels), "kernel")]
        made += [(graph.tasks, "simulated task")]
    totals = " · ".join(counted(*each) for each in made)
    yield plain(totals if trace.holds(Part.IR) else summary.compile_line(trace, compile.id))
    yield from map(plain, compile.notes)
    if graph and graph.code_was_cached:
        yield plain(("Its machine code came from the disk cache.", QUIET))
    if compile.stop and with_break:
        yield from explanations.break_lines(trace, compile.stop)


def details(trace: Trace, item: object, is_finding: bool) -> tuple[str, list[Styled]]:
    """Return the title and the lines that describe a row.

    A recompile that is shown as a finding leaves out its graph break, which is another finding.
    """
    if isinstance(item, Divergence):
        where, how = findings.divergence_lines(item)
        source = explanations.quoted(trace, item.span)
        return "First divergence", [plain((where, f"bold {BAD}")), source, plain(how)]
    if isinstance(item, First):
        first, *rest = first_errors.explanation(trace, item)
        lines = [plain((first, f"bold {BAD}")), explanations.quoted(trace, item.span)]
        return f"First {item.kind}", [*lines, *map(plain, rest)]
    if isinstance(item, BreakSite):
        meaning = "The graph ends here, and Python runs until capture can resume."
        return "Graph break", [
            *explanations.break_lines(trace, item.stop),
            plain((meaning, QUIET)),
        ]
    if isinstance(item, Fallback):
        meaning = "From here the call ran as plain Python, at plain Python's speed."
        if not trace.holds(Part.CALLS):
            return "Failed compile", list(explanations.fallback_lines(trace, item))
        return "Fallback", [*explanations.fallback_lines(trace, item), plain((meaning, QUIET))]
    if isinstance(item, Suspicion):
        meaning = "The call stayed compiled, but the tests make it slower."
        lines = [plain((item.message, f"bold {WARNING}")), explanations.quoted(trace, item.span)]
        return "Tested for errors", [*lines, plain((meaning, QUIET))]
    if isinstance(item, workers.Disagreement):
        lines = [plain((item.headline, f"bold {WARNING}")), *map(plain, item.lines())]
        return "Workers differ", [*lines, plain((workers.HINT, QUIET))]
    if isinstance(item, ExitSite):
        why = plain((f"{item.how_often.capitalize()}: {item.message}", "bold cyan"))
        source = explanations.quoted(trace, item.span)
        return "Exit from a compiled loop", [why, source, plain((item.sequel, QUIET))]
    if isinstance(item, UnrolledLoop):
        meaning = "Each trip is traced by itself, so the graph grows with the number of trips."
        why = plain((f"Not a graph loop: {item.declined.message}", "bold cyan"))
        source = explanations.quoted(trace, item.declined.span)
        return "Unrolled loop", [why, source, plain((meaning, QUIET))]
    if isinstance(item, FunctionProfile):
        return "Left plain", [plain((item.verdict, "bold")), explanations.quoted(trace, item.span)]
    if isinstance(item, Compile):
        return trace.title(item.id), list(_compile_details(trace, item, not is_finding))
    if isinstance(item, Way):
        ran = [explanations.fact("ran", trace.title(each)) for each in item.compiles]
        return calls_name(item), [plain(outcome_of(item)[2]), *ran]
    assert isinstance(item, Function)
    span = trace.codes[item.code].span
    facts = [f"Defined at {trace.place(span)}"] if trace.files[span.file].path else []
    facts.append(summary.function_line(trace, item.id))
    if not trace.holds(Part.CALLS):
        facts.append(f"From {trace.origin.title}: {summary.headline(trace)}")
    facts += summary.origin_lines(trace)
    return item.name + trace.on_worker(item.id), [plain(each) for each in facts if each]
