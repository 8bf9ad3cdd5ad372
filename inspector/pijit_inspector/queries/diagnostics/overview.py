"""The findings, worst first, and the tree of functions, calls, compiles and resume functions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from pijit.trace.events import Compile, Divergence, Fallback, Function, Suspicion
from pijit.trace.tally import Way
from pijit_inspector.queries.diagnostics import costs, workers
from pijit_inspector.queries.diagnostics.verdicts import FunctionProfile
from pijit_inspector.queries.diagnostics.workers import Disagreement
from pijit_inspector.queries.model import calls, findings, first_errors
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.exits import ExitSite, exit_sites
from pijit_inspector.queries.model.findings import BreakSite, UnrolledLoop
from pijit_inspector.queries.model.first_errors import First
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered


class Finding(NamedTuple):
    kind: str
    where: str
    what: str
    subject: (
        Divergence
        | First
        | Fallback
        | Suspicion
        | BreakSite
        | ExitSite
        | Compile
        | UnrolledLoop
        | Disagreement
        | FunctionProfile
    )
    price: costs.Price | None = None
    """What it cost with the others of its line and cause, if a profile says."""


@remembered
def findings_of(trace: Trace) -> list[Finding]:
    """Return the findings. With a profile, those of time are grouped and come by their cost."""
    every = _by_kind(trace)
    if not trace.intervals:
        return every
    found = [each for each in every if not isinstance(each.subject, costs.Subject)]
    for group in costs.groups(trace):
        kind, _, what, subject, _ = next(x for x in every if x.subject == group.subjects[0])
        where = trace.place(group.span)
        found.append(Finding(kind, where, what + group.others, subject, group.price))
    return found


def _by_kind(trace: Trace) -> list[Finding]:
    """Return the findings by kind, with breaks by their calls and recompiles by their time."""
    breaks = sorted(
        findings.break_sites(trace), key=lambda x: -calls.count_through(trace, x.compiles)
    )
    seconds: dict[tuple[int, int], float] = defaultdict(float)
    for each in findings.recompiles(trace):
        seconds[each.function, each.call] += sum(
            findings.seconds_by_stage(trace, [each.id]).values()
        )
    recompiles = sorted(findings.recompiles(trace), key=lambda x: -seconds[x.function, x.call])
    found = [
        Finding("diverges", trace.place(x.span), findings.divergence_lines(x)[0], x)
        for x in trace.divergences.values()
    ]
    found += [
        Finding(x.kind, trace.place(x.span), first_errors.message(trace, x), x)
        for x in first_errors.of_trace(trace)
    ]
    found += [
        Finding("fallback", trace.place(x.span), x.message, x) for x in findings.fallbacks(trace)
    ]
    for row in costs.left_plain(trace):
        found.append(Finding("plain", trace.place(row.span), row.verdict.partition(": ")[2], row))
    found += [
        Finding("tested", trace.place(x.span), x.message, x) for x in trace.suspicions.values()
    ]
    for odd in workers.disagreements(trace):
        found.append(Finding("workers", trace.place(odd.evidence.span), odd.headline, odd))
    found += [Finding("break", trace.place(x.span), x.stop.message, x) for x in breaks]
    for site in exit_sites(trace):
        what = f"{site.how_often}: {site.message}"
        found.append(Finding("exit", trace.place(site.span), what, site))
    for each in recompiles:
        what = "; ".join(map(findings.mismatch, findings.failed_guards(each)))
        found.append(
            Finding("recompile", f"{trace.title(each.id)}, {trace.occasion(each.id)}", what, each)
        )
    loops = findings.unrolled_loops(trace)
    return found + [
        Finding("unrolled", trace.place(x.declined.span), x.declined.message, x) for x in loops
    ]


def cause(trace: Trace, finding: Finding) -> Selection | None:
    """Return what to select to show where a finding comes from."""
    item = finding.subject
    if isinstance(item, First) and item.searched:
        step, node = item.searched.at, item.searched.first.node
        return selection.of_node(trace, step, node) or selection.of_step(trace, step)
    if isinstance(item, First):
        line = item.span.file, item.span.line
        return selection.of_source_line(trace, Moment(0, 0), *line) if trace.compiles else None
    if isinstance(item, Disagreement):
        moment = item.moment(trace)
        return moment and selection.of_step(trace, moment)
    if isinstance(item, BreakSite) and not trace.holds(Part.BYTECODE):
        return selection.of_step(trace, findings.guard_moment(trace, item.compiles[0], item.span))
    if isinstance(item, BreakSite):
        return selection.of_stop(trace, item.compiles[0])
    if isinstance(item, Compile):
        spans = (failed.span for failed in item.failed or ())
        at = next((findings.guard_moment(trace, item.id, span) for span in spans), None)
        return selection.of_step(trace, at or Moment(item.id, 0))
    if isinstance(item, ExitSite):
        return selection.of_step(trace, item.at)
    if isinstance(item, UnrolledLoop):
        at = findings.guard_moment(trace, item.compile, item.declined.span)
        return selection.of_step(trace, at)
    if isinstance(item, FunctionProfile):
        return next((selection.of_compile(trace, each) for each in item.compiles), None)
    own = calls.compiles_by_function(trace)[item.function]
    for each in own:
        if isinstance(item, Fallback) and each.stop and each.stop.stack[-1][1] == item.span:
            return selection.of_stop(trace, each.id)
    if not own:
        return None
    near = Moment(own[-1].id, 0)
    found = selection.of_source_line(trace, near, item.span.file, item.span.line)
    found = found or selection.of_step(trace, near)
    return replace(found, stage=item.stage) if isinstance(item, Divergence) else found


class TreeRow(NamedTuple):
    stem: str
    """The lines that join it to its parent."""
    subject: Function | Way | Compile

    def first_compile(self, trace: Trace) -> int | None:
        item = self.subject
        if isinstance(item, Function):
            return next((x.id for x in calls.compiles_by_function(trace)[item.id]), None)
        return item.id if isinstance(item, Compile) else next(iter(item.compiles), None)


def _children(items: Sequence[Way | Compile], indent: str) -> Iterator[TreeRow]:
    for place, item in enumerate(items, 1):
        yield TreeRow(indent + ("└ " if place == len(items) else "├ "), item)


@remembered
def tree(trace: Trace) -> list[TreeRow]:
    """Return the rows of the tree of functions, their calls, and the compiles that those made."""
    made, ways = calls.made_by(trace), defaultdict[int, list[Way]](list)
    for way in sorted(calls.all_ways(trace), key=lambda way: way.number):
        ways[way.function].append(way)
    branches = []
    for function in trace.functions.values():
        branches.append(TreeRow("", function))
        if trace.lacks(Part.CALLS):
            branches += _children(calls.compiles_by_function(trace)[function.id], "")
            continue
        for branch, way in zip(_children(own := ways[function.id], ""), own, strict=True):
            indent = "│ " if branch.stem == "├ " else "  "
            branches += [branch, *_children(made.get((function.id, way.number), []), indent)]
    return branches
