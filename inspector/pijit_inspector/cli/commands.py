"""The commands. Each takes the parsed arguments and gives the exit status."""

import gc
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from pijit.errors import TraceError
from pijit.trace import folders
from pijit.trace.format import is_trace
from pijit_inspector.cli.output import UsageError, tell, write_json, write_lines
from pijit_inspector.cli.reading import opened as open_any
from pijit_inspector.queries.dumps import dump_json, dump_lines
from pijit_inspector.queries.samples import sample
from pijit_inspector.queries.summary import NOTHING_JITTED, headline, summary_json, summary_lines
from pijit_inspector.queries.trace import Trace
from pijit_inspector.queries.wording import printable
from pijit_inspector.readers.opening import is_dump

if TYPE_CHECKING:
    from pijit_inspector.cli.launch import Job
    from pijit_inspector.live.program import Program


def has_terminal() -> bool:
    streams = (sys.stdin, sys.stdout, sys.stderr)  # Textual draws on standard error.
    return all(each and each.isatty() for each in streams) and os.environ.get("TERM") != "dumb"


def show(
    opened: Trace, program: "Program | None" = None, name: str = "", other: Trace | None = None
) -> None:
    if not has_terminal():
        write_lines(summary_lines(opened))
        return
    os.environ.setdefault(
        "TEXTUAL_FPS", "250"
    )  # At 60, a key would wait up to 17 ms for its frame.
    gc.disable()
    from pijit_inspector.views.app import InspectorApp

    app = InspectorApp(opened, program, name, other)
    gc.freeze()  # Drawing makes many short-lived objects, and each collection would scan these.
    gc.enable()
    app.run()
    if app.damage:
        raise app.damage
    if app.return_code:
        raise SystemExit(app.return_code)


def open_trace(path: str | Path) -> int:
    if Path(path).suffix == ".py" and os.path.isfile(path) and not _is_trace(str(path)):
        advice = f"to record it, run: pijit-inspect trace {path}"
        raise UsageError(f"{path}: it is a script, not a pijit trace; {advice}")
    with open_any(path) as opened:
        show(opened)
    return 0


def demo(options: Namespace) -> int:
    return open_trace(sample(options.name))


def summary(options: Namespace) -> int:
    with open_any(options.file) as opened:
        if options.json:
            write_json(summary_json(opened))
        else:
            write_lines(summary_lines(opened))
    return 0


def dump(options: Namespace) -> int:
    with open_any(options.file) as opened:
        if options.format == "json":
            write_json(dump_json(opened, options.stage, options.graph), options.out)
        else:
            write_lines(dump_lines(opened, options.stage, options.graph), options.out)
    return 0


def _is_trace(path: str) -> bool:
    try:
        return os.path.isfile(path) and is_trace(path)
    except OSError:
        return False


def _job(options: Namespace, out: str) -> "Job":
    from pijit_inspector.cli.launch import Job

    chosen = (options.functions, options.backend, options.values)
    return Job(options.file, options.script_arguments, out, *chosen)


def debug(options: Namespace) -> int:
    import tempfile

    from pijit_inspector.cli.launch import environment
    from pijit_inspector.live.program import Program

    if _is_trace(options.file):
        raise UsageError(
            f"{options.file}: it is a trace, not a script; run: pijit-inspect {options.file}"
        )
    _job(options, "").check()
    if not has_terminal():
        raise UsageError(
            f"{options.file}: debug needs a terminal; without one, use: pijit-inspect trace"
        )
    with tempfile.TemporaryDirectory(prefix="pijit-") as folder:
        job = _job(options, options.out or os.path.join(folder, "live.pijit"))
        with Program(job.command, environment()) as program:
            if program.wait_for_trace():
                with Trace(job.out) as opened:
                    show(opened, program, Path(job.script).name)
            else:
                print(
                    *(printable(line.rstrip()) for line in program.output),
                    sep="\n",
                    end="",
                    file=sys.stderr,
                )
    return program.status or 0


def trace(options: Namespace) -> int:
    from pijit_inspector.cli.launch import record_script

    if options.file.endswith(".pijit") or _is_trace(options.file) or is_dump(options.file):
        if options.out or options.functions or options.backend or options.script_arguments:
            tell(f"{options.file} is already a trace, so the options for recording are not used")
        if options.no_ui:
            return summary(Namespace(file=options.file, json=False))
        return open_trace(options.file)
    out = options.out or f"{Path(options.file).stem}.pijit"
    status, is_recorded = record_script(_job(options, out))
    if not is_recorded:
        return status
    has_workers = any(folders.workers_folder(out).glob(f"*{folders.SUFFIX}"))
    whole = str(folders.workers_folder(out)) if has_workers else out
    try:
        with open_any(whole) as opened:
            totals = headline(opened, "calls", "compiles", "recompiles", "breaks")
            tell(f"wrote {out}{f', and its workers in {whole}' * has_workers}: {totals}")
            if not opened.functions:
                tell(NOTHING_JITTED)
            elif not options.no_ui:
                show(opened)
    except TraceError as error:
        if not status:
            raise
        tell(error)
    return status
