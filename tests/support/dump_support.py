"""Ways to ask about a dump, for the tests and the fuzzer."""

import contextlib
import importlib

from pijit_inspector.queries.backend import dumps
from pijit_inspector.queries.diagnostics import comparison, gates, summary, why
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.capture import Moment, span_at
from pijit_inspector.queries.navigation import rewrites
from pijit_inspector.queries.passes import history
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.readers.opening import opened


def summary_of(path):
    with opened(path) as trace:
        return summary.summary_json(trace)


def counts_of(path):
    return {name: count for name, count in summary_of(path)["counts"].items() if count is not None}


def nodes(trace, stage, compile=0):
    """Each one's op, source line and operands' ops."""
    lines = [line for line in stages.listing(trace, compile, stage) if line.op]
    ops = {line.node: line.op for line in lines}
    places = (line.steps and span_at(trace, Moment(compile, line.steps[0])).line for line in lines)
    return [
        (x.op, at or None, [ops[n] for n in x.inputs]) for x, at in zip(lines, places, strict=True)
    ]


def everything(path):
    """All that the commands print of it, but for its path."""
    with opened(path) as trace:
        said = [summary.summary_json(trace), *list(summary.summary_lines(trace))[1:]]
        said += [*why.overall_lines(trace), *comparison.differences(trace, trace)]
        for stage in stages.stage_names(trace):
            said += [dumps.dump_lines(trace, stage, None), dumps.dump_json(trace, stage, None)]
        for file in trace.files.values():
            lines = [n for n, text in enumerate(file.text.split("\n"), 1) if text]
            said += [line for n in (7, *lines[:3]) for line in why.line_lines(trace, file.id, n)]
        for name in ("perfetto", "dot", "report"):
            with contextlib.suppress(QueryError):
                said += importlib.import_module(f"pijit_inspector.exports.{name}").lines(trace)
        with contextlib.suppress(QueryError):
            said.append(gates.as_json(gates.gates(trace, 0, 0)))
        return said


def histories(path):
    """Each stage's diff, and the history of each op in the last stage and in the first."""
    with opened(path) as trace:
        said = []
        for compile in trace.compiles:
            names = stages.stages_of(trace, compile)
            said += [rewrites.diff(trace, compile, name) for name in names]
            for name in dict.fromkeys(names[:1] + names[-1:]):
                lines = stages.listing(trace, compile, name)
                said += [history.of_line(trace, compile, name, line) for line in lines]
        return said
