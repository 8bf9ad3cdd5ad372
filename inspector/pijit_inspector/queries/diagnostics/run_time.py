"""Which source lines took the time of the real runs."""

from collections.abc import Iterator
from itertools import islice

from pijit.trace.events import Measurement, Span
from pijit_inspector.queries.diagnostics import profile_report, verdicts
from pijit_inspector.queries.diagnostics.causes import Answer
from pijit_inspector.queries.model import calls, measured, profile
from pijit_inspector.queries.store.trace import Trace, source_line
from pijit_inspector.queries.store.wording import counted, duration, nanoseconds

MOST_GRAPHS, MOST_LINES, MOST_SHARES = 2, 3, 4
LEAST_NANOSECONDS, LEAST_CYCLES, LEAST_SHARE = 1_000_000, 100_000, 0.01
LEAST_SECONDS = 0.02
"""Less of a profile has too few samples to speak of."""
ESTIMATED = "A kernel or an inline loop is timed whole, so its lines' shares are estimates."


def graph_name(trace: Trace, compile: int) -> str:
    number = trace.compiles[compile].graph
    return f"graph {number} ({trace.title(compile)}, {trace.occasion(compile)})"


def _timed(trace: Trace) -> list[tuple[Measurement, int]]:
    """Return each graph's latest timed run and number of calls, the heaviest first."""
    records = filter(None, (measured.latest(trace, graph) for graph in trace.graphs))
    found = [(x, calls.count_through(trace, [trace.graphs[x.graph].compile])) for x in records]
    return sorted(found, key=lambda each: -measured.task_time(each[0]) * each[1])


def _tasks(trace: Trace, record: Measurement) -> str:
    """Name the total that a share is of."""
    compile = trace.graphs[record.graph].compile
    function = trace.compiles[compile].function
    run = f"{calls.run_name(trace, compile, record.call)} of {trace.functions[function].name}"
    where = trace.on_worker(function)
    if measured.is_first(trace, record):
        where += ", a first run"
    spent = nanoseconds(measured.task_time(record))
    return f"the {spent} of graph {record.graph}'s tasks in {run}{where}"


def of_line(trace: Trace, file: int, line: int) -> list[Answer]:
    """Say what share of each graph's real run a source line took."""
    found, is_estimate = [], False
    for record, _ in _timed(trace):
        if under := measured.under_line(trace, record.id, (file, line)):
            time, has_callees = under
            is_estimate |= time.is_estimate
            amount = f"{time.amount} with what it calls" if has_callees else time.amount
            share = f"{time.share:.0%}" if time.share >= LEAST_SHARE else f"{time.share:.2%}"
            found.append((record.graph, f"{amount}: {share} of {_tasks(trace, record)}"))
    lines = [text for _, text in sorted(found[:MOST_SHARES])]
    lines += [f"and in {counted(len(rest), 'more graph')}"] if (rest := found[MOST_SHARES:]) else []
    if is_estimate:
        lines.append(ESTIMATED)
    question, span = "What share of a real run did it take?", Span(file, line, line)
    return [Answer("share", question, lines, None, [span], [])] if lines else []


def in_profile(trace: Trace, file: int, line: int) -> list[Answer]:
    """Say what share of the whole run a line took, and give the verdict on a function there."""
    found, span, answers = profile.of_trace(trace), Span(file, line, line), []
    if (tallies := found.lines.get((file, line))) and tallies.whole.seconds >= LEAST_SECONDS:
        own, whole = tallies
        share = profile_report.percent(found.share(whole.seconds))
        text = f"{profile_report.amount(whole)}: {share} of {duration(found.total.seconds)}"
        if own.seconds < whole.seconds:
            text += f", with what it calls; {profile_report.amount(own)} on the line itself"
        lines, question = (
            [text, profile_report.breakdown(whole)],
            "How much of the run did it take?",
        )
        answers.append(Answer("profile", question, lines, None, [span], [], whole.seconds))
    for row in verdicts.of_trace(trace):
        if (row.span.file, row.span.line) == (file, line) and row.whole.seconds >= LEAST_SECONDS:
            question = f"What is the verdict on {row.name}?"
            answers.append(Answer("profile", question, [row.verdict], None, [span], []))
    return answers


def _is_long(trace: Trace, record: Measurement) -> bool:
    """Tell whether a run is long, by the model too, since a small one can be slow by chance."""
    graph = trace.graphs[record.graph]
    is_large = graph.tasks_cut or graph.makespan >= LEAST_CYCLES
    return is_large and measured.task_time(record) >= LEAST_NANOSECONDS


def slowest(trace: Trace) -> Iterator[Answer]:
    """Yield the slowest lines of the few graphs that take longest."""
    long = (x for x, _ in _timed(trace) if _is_long(trace, x) and measured.by_line(trace, x.id))
    for record in islice(long, MOST_GRAPHS):
        times = measured.by_line(trace, record.id)[:MOST_LINES]
        spans = [Span(each.file, each.line, each.line) for each in times]
        lines = [
            f"{each.share:>4.0%} {trace.place(span)}: {source_line(trace, span).strip()}"
            for each, span in zip(times, spans, strict=True)
            if each.share >= LEAST_SHARE
        ]
        question = f"What takes {_tasks(trace, record)}?"
        cost = measured.totals(trace, record)
        if any(each.is_estimate for each in times):
            cost += f". {ESTIMATED}"
        seconds = measured.task_time(record) / 1e9
        yield Answer("slowest", question, lines, None, [], [], seconds, cost)
