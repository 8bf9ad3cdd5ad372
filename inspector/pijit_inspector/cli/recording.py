"""The commands that run a script and record it.

What reads a trace is imported while the script runs, so that the script starts sooner.
"""

import importlib
import os
import shlex
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from pijit.errors import TraceError
from pijit.trace import folders
from pijit.trace.format import DEFAULT_BUDGET
from pijit_inspector.cli.launch import ScriptJob, record_script
from pijit_inspector.cli.output import UsageError, holds_trace, tell
from pijit_inspector.queries.store.wording import printable


def _job(options: Namespace, out: str) -> ScriptJob:
    values = options.values or options.budget is not None
    budget = DEFAULT_BUDGET if options.budget is None else options.budget
    chosen = (options.functions, options.backend, values, options.auto, budget)
    return ScriptJob(options.file, options.script_arguments, out, *chosen)


def _open_instead(options: Namespace) -> int:
    """Open the file that ``trace`` was given, since it is no script."""
    from pijit_inspector.cli import commands

    given = options.out, options.functions, options.backend, options.auto, options.script_arguments
    if any(given):
        tell(f"{options.file} is already a trace, so the options for recording are not used")
    if options.no_ui:
        return commands.summary(Namespace(file=options.file, json=False, source=None))
    return commands.open_file(options)


def _is_to_be_opened(path: str) -> bool:
    if path.endswith(".pijit") or holds_trace(path):
        return True
    if path.endswith(".py") and not os.path.isdir(path):
        return False
    from pijit_inspector.readers.opening import is_dump

    return is_dump(path)


def trace(options: Namespace) -> int:
    if options.no_ui and options.web:
        raise UsageError("--web opens the trace, so it does not go with --no-ui")
    if options.watch and options.web:
        raise UsageError("--watch needs a terminal, so it does not go with --web")
    if _is_to_be_opened(options.file):
        return _open_instead(options)
    out, present = options.out or f"{Path(options.file).stem}.pijit", None
    if not options.no_ui:
        from pijit_inspector.cli.screen import viewer

        present = viewer(options)
    load_reader = partial(importlib.import_module, "pijit_inspector.cli.reading")
    status, is_recorded = record_script(job := _job(options, out), load_reader)
    if not is_recorded:
        return status
    from pijit_inspector.cli import watching
    from pijit_inspector.cli.reading import opened
    from pijit_inspector.cli.screen import has_terminal, show
    from pijit_inspector.queries.diagnostics.summary import headline

    has_workers = any(folders.workers_folder(out).glob(f"*{folders.SUFFIX}"))
    whole = str(folders.workers_folder(out)) if has_workers else out
    try:
        with opened(whole, simulates=False) as recorded:
            totals = headline(recorded, "calls", "compiles", "recompiles", "breaks")
            workers = f", and its workers in {whole}" if has_workers else ""
            tell(f"wrote {out}{workers}: {totals}")
            rerun = watching.rerun_of(job, options.watch)
            if options.watch and not (present and has_terminal()):
                watching.watch(job, rerun, recorded)
            elif present is show:
                show(recorded, rerun=rerun)
            elif present:
                present(recorded)
    except TraceError as error:
        if not status:
            raise
        tell(error)
    return status


def debug(options: Namespace) -> int:
    import tempfile

    if os.name != "posix":
        raise UsageError("debug needs a POSIX system; here use: pijit-inspect trace --values")
    from pijit_inspector.cli.screen import has_screen, show, web_listener
    from pijit_inspector.live.program import Debuggee  # It needs a POSIX terminal.
    from pijit_inspector.queries.store.trace import Trace
    from pijit_inspector.readers.opening import notation_named

    script = options.file
    if holds_trace(script):
        advice = f"run: pijit-inspect {shlex.quote(script)}"
        raise UsageError(f"{script}: it is a trace, not a script; {advice}")
    _job(options, "").check()
    if listener := web_listener(options):
        from pijit_inspector.cli import web

        return web.serve_command(listener, script, options.words, is_shared=True)
    if not has_screen():
        advice = "without one, add --web or use: pijit-inspect trace"
        raise UsageError(f"{script}: debug needs a terminal; {advice}")
    with tempfile.TemporaryDirectory(prefix="pijit-") as folder:
        job = _job(options, options.out or os.path.join(folder, "live.pijit"))
        if options.out and not job.values:
            job = job._replace(values_apart=os.path.join(folder, "values.pijit"))
        with Debuggee(job.command, dict(os.environ)) as program:
            program.first_stop = options.to
            if program.wait_for_trace():
                with Trace(job.out, notation_named, job.values_apart) as growing:
                    show(growing, program, Path(script).name)
            else:
                output = (printable(line.rstrip()) for line in program.output)
                print(*output, sep="\n", end="", file=sys.stderr)
    return program.status or 0
