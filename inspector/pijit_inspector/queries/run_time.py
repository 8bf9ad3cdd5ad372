"""Which source lines took the time of the real runs."""

from collections.abc import Iterator
from itertools import islice

from pijit.trace.events import Measurement, Span
from pijit_inspector.queries import calls, measured
from pijit_inspector.queries.causes import Answer
from pijit_inspector.queries.trace import Trace, source_line
from pijit_inspector.queries.wording import counted, nanoseconds

MOST_GRAPHS, MOST_LINES, MOST_SHARES = 2, 3, 4
LEAST_NANOSECONDS, LEAST_CYCLES, LEAST_SHARE = 1_000_000, 100_000, 0.01


def graph_name(trace: Trace, compile: int) -> str:
    number = trace.compiles[compile].graph
    return f"graph {number} ({trace.title(compile)}, {trace.occasion(compile)})"


def _timed(trace: Trace) -> list[tuple[Measurement, int]]:
    """Each graph's latest timed run and its number of calls, by the time of all those calls."""
    records = filter(None, (measured.latest(trace, graph) for graph in trace.graphs))
    found = [(x, calls.count_through(trace, [trace.graphs[x.graph].compile])) for x in records]
    return sorted(found, key=lambda each: -each[0].total * each[1])


def _run(trace: Trace, record: Measurement) -> str:
    name = graph_name(trace, trace.graphs[record.graph].compile)
    return f"the {nanoseconds(record.total)} of a run of {name}"


def of_line(trace: Trace, file: int, line: int) -> list[Answer]:
    found = [
        (
            record.graph,
            f"{each.share:.0%} of {_run(trace, record)}, used by {counted(count, 'call')}",
        )
        for record, count in _timed(trace)
        for each in measured.by_line(trace, record.id)
        if (each.file, each.line) == (file, line)
    ]
    lines = [text for _, text in sorted(found[:MOST_SHARES])]
    lines += [f"and in {counted(len(rest), 'more graph')}"] if (rest := found[MOST_SHARES:]) else []
    question, span = "What share of a real run did it take?", Span(file, line, line)
    return [Answer("share", question, lines, None, [span], [])] * bool(lines)


def _is_long(trace: Trace, record: Measurement) -> bool:
    """The model is asked too, since one run of a small graph can be slow by chance."""
    graph = trace.graphs[record.graph]
    return record.total >= LEAST_NANOSECONDS and (graph.tasks_cut or graph.makespan >= LEAST_CYCLES)


def slowest(trace: Trace) -> Iterator[Answer]:
    long = (x for x, _ in _timed(trace) if _is_long(trace, x) and measured.by_line(trace, x.id))
    for record in islice(long, MOST_GRAPHS):
        times = measured.by_line(trace, record.id)[:MOST_LINES]
        spans = [Span(each.file, each.line, each.line) for each in times]
        lines = [
            f"{each.share:>4.0%} {trace.place(span)}: {source_line(trace, span).strip()}"
            for each, span in zip(times, spans, strict=True)
            if each.share >= LEAST_SHARE
        ]
        question = f"What takes {_run(trace, record)}?"
        yield Answer("slowest", question, lines, None, [], [], record.total / 1e9)
