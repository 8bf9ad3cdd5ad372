"""The commands that answer a question about a trace."""

import importlib
from argparse import Namespace

from pijit_inspector.cli.output import FOUND_FAULT, UsageError, tell, write_json, write_lines
from pijit_inspector.cli.reading import opened
from pijit_inspector.cli.screen import has_terminal, show
from pijit_inspector.queries import comparison, gates
from pijit_inspector.queries import why as answers
from pijit_inspector.queries.summary import NOTHING_JITTED, incomplete

EXPORTS = {"perfetto": "perfetto", "dot": "dot", "html": "report"}


def why(options: Namespace) -> int:
    with opened(options.file) as trace:
        at = answers.position(trace, options.position) if options.position else None
        if options.json and at:
            write_json({"answers": answers.as_json(trace, answers.of_line(trace, *at))})
        elif options.json:
            write_json({"findings": answers.as_json(trace, answers.by_cost(trace))})
        else:
            write_lines(answers.line_lines(trace, *at) if at else answers.overall_lines(trace))
    return 0


def diff(options: Namespace) -> int:
    with opened(options.file) as first, opened(options.other) as second:
        found = comparison.differences(first, second)
        if options.ui:
            if not has_terminal():
                raise UsageError("--ui needs a terminal")
            show(first, other=second)
        elif options.json:
            write_json(comparison.as_json(found))
        elif found:
            write_lines(
                [f"--- {first.path}", f"+++ {second.path}", *comparison.difference_lines(found)]
            )
    return FOUND_FAULT if found else 0


def check(options: Namespace) -> int:
    with opened(options.file) as trace:
        checked = gates.gates(trace, options.max_breaks, options.max_recompiles)
        for note, applies in (
            (incomplete(trace), not trace.is_complete),
            (NOTHING_JITTED, not trace.functions),
        ):
            if applies:
                tell(f"{trace.path}: {note}")
    if options.json:
        write_json(gates.as_json(checked))
    else:
        write_lines(line for each in checked for line in each.lines())
    return 0 if all(each.holds for each in checked) else FOUND_FAULT


def export(options: Namespace) -> int:
    module = importlib.import_module(f"pijit_inspector.exports.{EXPORTS[options.format]}")
    with opened(options.file) as trace:
        write_lines(module.lines(trace), options.out)
    return 0
