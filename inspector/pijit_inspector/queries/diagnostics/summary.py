"""A whole trace on one page, as JSON and as text."""

import textwrap
from collections.abc import Iterator
from typing import Any

from pijit_inspector.queries.diagnostics import foreign, gaps, workers
from pijit_inspector.queries.model import findings, first_errors
from pijit_inspector.queries.model.calls import compiles_by_function, outcomes_of
from pijit_inspector.queries.model.exits import exit_sites
from pijit_inspector.queries.model.stages import stage_names
from pijit_inspector.queries.model.texts import stored_stages
from pijit_inspector.queries.passes import runs
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered, source_line
from pijit_inspector.queries.store.wording import abridged, counted, duration

NOTHING_JITTED = "Nothing was jitted: no jitted function was called, and no other was chosen."
INCOMPLETE = "The recording has not finished, so its last calls may be missing."
MOST_UNKNOWN, MOST_PIPELINES = 8, 40


@remembered
def counts(trace: Trace) -> dict[str, int | None]:
    """Return a trace's totals, with None for what it does not hold."""
    own: dict[str, int | None] = {
        "functions": len(trace.functions),
        "calls": trace.call_count,
        "compiles": len(trace.compiles),
        "recompiles": len(findings.recompiles(trace)),
        "graphs": len(trace.graphs),
        "breaks": len(findings.break_sites(trace)),
        "steps": sum(compile.steps for compile in trace.compiles.values()),
        "operations": sum(graph.operations for graph in trace.graphs.values()),
        "tasks": sum(graph.tasks for graph in trace.graphs.values()),
    }
    return {name: trace.origin.counts.get(name, count) for name, count in own.items()}


def headline(trace: Trace, *names: str) -> str:
    """Join the named counts that are known, or if none is, all other known counts."""
    known = {name: count for name, count in counts(trace).items() if count is not None}
    chosen = [name for name in names if name in known] or known
    return " · ".join(counted(known[name], name.removesuffix("s")) for name in chosen)


def incomplete(trace: Trace) -> str:
    """Return a sentence that says why a trace is incomplete, or "" if it is complete."""
    if trace.is_complete:
        return ""
    if ended_by := trace.reader.meta.get("ended_by"):
        return f"Incomplete: the program ended with {ended_by}."
    return f"Incomplete: {why}." if (why := trace.origin.why_incomplete) else INCOMPLETE


def origin_lines(trace: Trace) -> list[str]:
    """Say what was found in the files that a trace was made from, and what was passed over."""
    unknown = sorted(trace.origin.unknown.items(), key=lambda each: -each[1])
    listed = abridged((f"{count:,} × {kind}" for kind, count in unknown), MOST_UNKNOWN)
    found = abridged(trace.found_sources.values(), MOST_UNKNOWN)
    return [
        *([f"A what-if, with {x}."] if (x := trace.reader.meta.get("what_if")) else []),
        *trace.origin.notes,
        *([f"Not shown: {listed}."] if unknown else []),
        *([f"Source read from {found}."] if found else []),
    ]


def _worker_json(trace: Trace, function: int) -> dict[str, str]:
    return {"worker": name} if (name := trace.worker_of(function)) else {}


def summary_json(trace: Trace) -> dict[str, Any]:
    return {
        "source": trace.source,
        "format_version": trace.reader.version,
        "complete": trace.is_complete,
        "counts": counts(trace),
        "first_errors": [
            {
                "kind": each.kind,
                "message": first_errors.message(trace, each),
                "file": trace.files[each.span.file].path,
                "line": each.span.line,
                "visit": each.visit,
            }
            for each in first_errors.of_trace(trace)
        ],
        "breaks": [
            {
                "reason": site.stop.reason,
                "message": site.stop.message,
                "file": trace.files[site.span.file].path,
                "line": site.span.line,
                "count": len(site.compiles),
                "hints": site.stop.hints,
            }
            for site in findings.break_sites(trace)
        ],
        "recompiles": [
            {
                "function": trace.functions[compile.function].name,
                **_worker_json(trace, compile.function),
                "call": None if trace.lacks(Part.CALLS) else compile.call,
                **({"compile": compile.label} if compile.label else {}),
                "failed": [
                    {
                        "guard": each.guard,
                        "expected": each.expected or None,
                        "actual": each.actual or None,
                    }
                    for each in findings.failed_guards(compile)
                ],
            }
            for compile in findings.recompiles(trace)
        ],
        "fallbacks": [
            {
                "function": trace.functions[fallback.function].name,
                **_worker_json(trace, fallback.function),
                "reason": fallback.reason,
                "message": fallback.message,
                "file": trace.files[fallback.span.file].path,
                "line": fallback.span.line,
            }
            for fallback in findings.fallbacks(trace)
        ],
        "exits": [
            {
                "reason": site.reason,
                "message": site.message,
                "file": trace.files[site.span.file].path,
                "line": site.span.line,
                "taken": site.taken,
            }
            for site in exit_sites(trace)
        ],
        "unrolled_loops": [
            {"message": message, "file": trace.files[span.file].path, "line": span.line}
            for message, span in ((x.message, x.span) for x, _ in findings.unrolled_loops(trace))
        ],
        "stages": stage_names(trace),
        "passes": runs.as_json(trace),
        "notes": [*filter(None, [incomplete(trace)]), *trace.origin.notes],
        "not_searched": gaps.of_trace(trace),
        "unknown": trace.origin.unknown,
        **workers.as_json(trace),
    }


def function_line(trace: Trace, function: int) -> str:
    """Describe a function, as in ``native backend · 3 calls: 1 compile, 2 hits``."""
    outcomes = outcomes_of(trace)[function]
    if not trace.holds(Part.CALLS):
        return "" if trace.lacks(Part.COMPILES) else counted(outcomes.total(), "compile")
    if trace.functions[function].is_explored:
        return "captured to be explored, but not run compiled"
    parts = [
        f"{count:,} in plain Python" if outcome == "plain" else counted(count, outcome)
        for outcome, count in outcomes.items()
    ]
    calls = counted(outcomes.total(), "call") + (f": {', '.join(parts)}" if parts else "")
    return f"{trace.functions[function].backend} backend · {calls}"


def compile_line(trace: Trace, compile: int) -> str:
    record, graph = trace.compiles[compile], trace.graph_of(compile)
    if not trace.holds(Part.BYTECODE):
        return foreign.compile_line(trace, record)
    made = f"graph {graph.id}, {counted(graph.operations, 'operation')}" if graph else "no graph"
    seconds = sum(findings.seconds_by_stage(trace, [compile]).values())
    return f"{findings.ending(trace, record)} · {made} · compiled in {duration(seconds)}"


def _function_lines(trace: Trace) -> Iterator[str]:
    for function in trace.functions.values():
        span = trace.codes[function.code].span
        head = function.name
        if trace.files[span.file].path:
            head += f" ({trace.place(span)})"
        head += trace.on_worker(function.id)
        yield " · ".join(filter(None, (head, function_line(trace, function.id))))
        for compile in compiles_by_function(trace)[function.id]:
            title = "" if compile.label else f"{trace.title(compile.id)} · "
            yield f"  {trace.occasion(compile.id)}: {title}{compile_line(trace, compile.id)}"
            yield from (f"    {note}" for note in compile.notes)


def _pipeline_lines(trace: Trace) -> Iterator[str]:
    """List a log's functions, each with the stages that are no idle pass."""
    is_mixed = len({each.label for each in trace.compiles.values()}) > 1
    for compile in list(trace.compiles.values())[:MOST_PIPELINES]:
        where = f" ({compile.label})" if is_mixed else ""
        yield f"{trace.title(compile.id)}{where} · {compile_line(trace, compile.id)}"
        names = [each.name for each in stored_stages(trace, compile.id) if each.changes != 0]
        yield from (f"  {x}" for x in textwrap.wrap(" ".join(names), 76, break_on_hyphens=False))
    if (rest := len(trace.compiles) - MOST_PIPELINES) > 0:
        yield f"and {rest:,} more, whose passes --json lists"


def _break_lines(trace: Trace) -> Iterator[str]:
    for site in findings.break_sites(trace):
        met = counted(len(set(site.compiles)), "compile")
        yield f"{trace.place(site.span)}: {site.stop.message} ({site.stop.reason}, in {met})"
        if line := source_line(trace, site.span).expandtabs().strip():
            yield f"  | {line}"
        yield from (f"  hint: {hint}" for hint in site.stop.hints)


def _recompile_lines(trace: Trace) -> Iterator[str]:
    for compile in findings.recompiles(trace):
        yield f"{trace.occasion(compile.id)}: {trace.title(compile.id)}"
        yield from (f"  {findings.mismatch(each)}" for each in findings.failed_guards(compile))


def summary_lines(trace: Trace) -> Iterator[str]:
    totals = headline(trace, "functions", "calls", "compiles", "recompiles", "breaks")
    if not trace.holds(Part.CALLS):
        totals = f"{trace.origin.title} · {headline(trace)}"
    yield f"{trace.path}: {totals}"
    yield from filter(None, (incomplete(trace), *origin_lines(trace)))
    for first in first_errors.of_trace(trace):
        yield f"{trace.place(first.span)}: {first_errors.message(trace, first)}"
    if not trace.functions:
        yield NOTHING_JITTED
        return
    if runs.is_log(trace):
        yield from filter(None, [runs.tally(trace)])
        yield from ("", "Functions, with their stages other than idle passes")
        yield from (f"  {line}" for line in _pipeline_lines(trace))
        return
    if trace.deferred:
        rest = f"{counted(len(trace.deferred), 'graph')} not yet simulated, as --json would do"
        yield f"{headline(trace, 'steps', 'graphs', 'operations')} ({rest})"
    elif trace.holds(Part.SIMULATION):
        is_cut = any(graph.tasks_cut for graph in trace.graphs.values())
        note = "simulated until the schedule was cut" if is_cut else "simulated"
        yield f"{headline(trace, 'steps', 'graphs', 'operations', 'tasks')} ({note})"
    sections = {
        "Workers": list(workers.worker_lines(trace)),
        "Workers that compiled differently": list(workers.disagreement_lines(trace)),
        "Contents" if trace.lacks(Part.COMPILES) else "Functions": list(_function_lines(trace)),
        "Graph breaks": list(_break_lines(trace)),
        "Exits from compiled loops": [
            f"{trace.place(site.span)}: {site.message} ({site.reason}, {site.how_often})"
            for site in exit_sites(trace)
        ],
        "Recompiles": list(_recompile_lines(trace)),
        "Fallbacks to plain Python" if trace.holds(Part.CALLS) else "Failed compiles": [
            f"{trace.place(each.span)}: {each.message} ({each.reason})"
            + trace.on_worker(each.function)
            for each in findings.fallbacks(trace)
        ],
        "Loops that are not graph loops": [
            f"{trace.place(each.span)}: {each.message}"
            for each, _ in findings.unrolled_loops(trace)
        ],
        "Stages": [" ".join(names)] if (names := stage_names(trace)) else [],
    }
    for title, lines in sections.items():
        if lines:
            yield from ("", title, *(f"  {line}" for line in lines))
