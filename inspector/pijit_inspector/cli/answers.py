"""The commands that answer a question about a trace."""

import importlib
from argparse import Namespace
from typing import TYPE_CHECKING

from pijit_inspector.cli.output import FOUND_FAULT, UsageError, tell, write_json, write_lines
from pijit_inspector.cli.reading import opened, warn_if_cut
from pijit_inspector.cli.screen import has_terminal, show
from pijit_inspector.cli.writing import write_output
from pijit_inspector.exports import kinds
from pijit_inspector.queries.backend import busyness
from pijit_inspector.queries.diagnostics import comparison, gates, outline, profile_report
from pijit_inspector.queries.diagnostics import why as answers
from pijit_inspector.queries.diagnostics.summary import NOTHING_JITTED
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.progress_bar import on_terminal
from pijit_inspector.queries.store.trace import Trace

if TYPE_CHECKING:
    from pijit_inspector.recompiling.verdict import Verdict

EXPORTS = {
    "perfetto": ("perfetto", kinds.PERFETTO),
    "dot": ("dot", kinds.DOT),
    "html": ("report", kinds.REPORT),
}


def profile(options: Namespace) -> int:
    with opened(options.file, simulates=False) as trace:
        if options.json:
            write_json(profile_report.as_json(trace) | warn_if_cut(trace))
        else:
            write_lines(profile_report.text_lines(trace))
    return 0


def _why_op(options: Namespace) -> int:
    from pijit_inspector.queries.passes import op_answers

    if not options.op or options.position:
        raise UsageError("--stage, --graph and --slice go with --op, and PATH:LINE does not")
    with opened(options.file, source=options.source) as trace:
        ops = op_answers.chosen_ops(trace, options.stage or "captured", options.op, options.graph)
        cut = warn_if_cut(trace)
        if options.json:
            write_json(op_answers.as_json(trace, ops, options.slice) | cut)
        else:
            write_lines(list(op_answers.text_lines(trace, ops, options.slice)))
    return 0


def _verdict(trace: Trace) -> "Verdict | None":
    """Judge the simulated run, unless the recording left some of it for later."""
    if trace.deferred or trace.lacks(Part.REPLAY) or busyness.of_trace(trace) is None:
        return None
    from pijit_inspector.recompiling import verdict

    with on_terminal():
        return verdict.of_trace(trace)


def why(options: Namespace) -> int:
    if any(each is not None for each in (options.op, options.stage, options.graph, options.slice)):
        return _why_op(options)
    simulates = bool(options.position)
    with opened(options.file, simulates, searches=True, source=options.source) as trace:
        at = answers.position(trace, options.position) if options.position else None
        cut = warn_if_cut(trace) if at or options.json else {}
        if options.json and at:
            write_json({"answers": answers.as_json(trace, answers.of_line(trace, *at)), **cut})
        elif options.json:
            judged = _verdict(trace)
            write_json(answers.overall_json(trace) | {"verdict": judged and judged.as_json()} | cut)
        elif at:
            write_lines(answers.line_lines(trace, *at))
        else:
            judged = _verdict(trace)
            write_lines(answers.overall_lines(trace, judged.sentence if judged else ""))
    return 0


def diff(options: Namespace) -> int:
    with (
        opened(options.file, source=options.source) as first,
        opened(options.other, source=options.source) as second,
    ):
        found = comparison.differences(first, second)
        unseen = comparison.not_compared(first, second)
        if options.ui:
            if not has_terminal():
                raise UsageError("--ui needs a terminal")
            show(first, other=second)
        elif options.json:
            more = warn_if_cut(first, second) | ({"not_compared": unseen} if unseen else {})
            write_json(comparison.as_json(found) | outline.as_json(first, second) | more)
        else:
            if found:
                write_lines([f"--- {first.path}", f"+++ {second.path}"])
                write_lines(
                    [*outline.text_lines(first, second), *comparison.difference_lines(found)]
                )
            warn_if_cut(first, second)
            if unseen:
                tell(f"Not compared: {'; '.join(unseen)}.")
    return FOUND_FAULT if found else 0


def check(options: Namespace) -> int:
    with opened(options.file, simulates=False) as trace:
        checked = gates.gates(trace, options.max_breaks, options.max_recompiles)
        cut = warn_if_cut(trace)
        if not trace.functions:
            tell(f"{trace.path}: {NOTHING_JITTED}")
    if options.json:
        write_json(gates.as_json(checked) | cut)
    else:
        write_lines(line for each in checked for line in each.lines())
    return 0 if all(each.holds for each in checked) else FOUND_FAULT


def export(options: Namespace) -> int:
    name, kind = EXPORTS[options.format]
    module = importlib.import_module(f"pijit_inspector.exports.{name}")
    with opened(options.file, source=options.source) as trace:
        write_output(trace, module.lines(trace), options.out, kind)
        warn_if_cut(trace)
    return 0
