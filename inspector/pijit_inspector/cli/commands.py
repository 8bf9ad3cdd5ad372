"""The commands that show a trace, or a part of it."""

import os
import shlex
import sys
from argparse import Namespace

from pijit_inspector.cli.output import UsageError, holds_trace, json_lines, write_json, write_lines
from pijit_inspector.cli.reading import opened, warn_if_cut
from pijit_inspector.cli.screen import Viewer, has_terminal, viewer
from pijit_inspector.cli.writing import write_output
from pijit_inspector.exports import kinds
from pijit_inspector.queries.backend.dumps import dump_json, dump_lines
from pijit_inspector.queries.diagnostics.summary import summary_json, summary_lines
from pijit_inspector.queries.passes import changes
from pijit_inspector.queries.store import privacy
from pijit_inspector.queries.store.samples import sample


def _open(path: str, show: Viewer, source: str | None = None) -> int:
    if path.endswith(".py") and os.path.isfile(path) and not holds_trace(path):
        advice = f"to record it, run: pijit-inspect trace {shlex.quote(path)}"
        raise UsageError(f"{path}: it is a script, not a pijit trace; {advice}")
    with opened(path, simulates=False, source=source, may_preview=has_terminal()) as trace:
        show(trace)
    return 0


def open_file(options: Namespace) -> int:
    return _open(options.file, viewer(options), options.source)


def demo(options: Namespace) -> int:
    return _open(str(sample(options.name)), viewer(options))


def summary(options: Namespace) -> int:
    with opened(
        options.file, simulates=options.json, searches=True, source=options.source
    ) as trace:
        if options.json:
            write_json(summary_json(trace))
        else:
            write_lines(summary_lines(trace))
    return 0


def dump(options: Namespace) -> int:
    with opened(options.file, source=options.source) as trace:
        has_values = privacy.holds_values(trace)
        compared = trace, options.stage, options.diff, options.graph
        if options.diff is not None:
            is_json = options.format == "json"
            lines = (
                json_lines(changes.as_json(*compared)) if is_json else changes.text_lines(*compared)
            )
            write_output(trace, lines, options.out, kinds.STAGE_DIFF)
            warn_if_cut(trace)
            return 0
        if options.format == "json":
            document = dump_json(trace, options.stage, options.graph)
            if has_values:
                document = privacy.with_notice(document)
            kind, lines = kinds.JSON_DUMP, json_lines(document)
        else:
            is_for_file = options.out not in (None, "-") or not sys.stdout.isatty()
            lines = dump_lines(trace, options.stage, options.graph, is_for_file)
            kind = kinds.TEXT_DUMP
            if has_values:
                lines.insert(1, f"# {privacy.NOTICE}")
        write_output(trace, lines, options.out, kind)
        warn_if_cut(trace)
    return 0
