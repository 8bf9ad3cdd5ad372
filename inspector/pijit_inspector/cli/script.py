"""The process that ``trace`` and ``debug`` start. It runs the script as ``python`` would."""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pijit.auto.importing import CountingImports
from pijit.auto.monitor import Monitor
from pijit.auto.script import become_main, run_as_main, run_to_end, start_monitor
from pijit.backends.pipeline import BACKENDS
from pijit.dispatch import options
from pijit.dispatch.exploring import explore_until_exit
from pijit.errors import TraceError
from pijit.recording import sessions
from pijit.trace.checkpoints import Command
from pijit.trace.writer import TraceWriter
from pijit_inspector.cli import spawning, targets
from pijit_inspector.cli.output import WRONG_CALL, tell
from pijit_inspector.cli.wrapping import JitImportHook, parse

if TYPE_CHECKING:
    from pijit_inspector.live.process.pauses import Pauses


def _keep_values(job: dict[str, Any], pauses: "Pauses | None") -> None:
    from pijit.recording.values.keeper import Keeper

    if recorder := sessions.current:
        options = sys.argv[1:], job["functions"], job["backend"], job["auto"]
        apart = TraceWriter(job["values_apart"], {}) if job["values_apart"] else None
        recorder.keeper = keeper = Keeper(recorder, lambda script: Command(script, *options), apart)
        if pauses:
            pauses.start(recorder, keeper)


def _described(job: dict[str, Any]) -> str:
    """Say how the script was run. Its arguments are the user's data, so they go with the values."""
    settings = {key: job[key] for key in ("functions", "backend", "auto", "values", "budget")}
    script, arguments = os.path.relpath(job["script"]), sys.argv[1:]
    kept = arguments if job["values"] or not arguments else None
    return json.dumps({"script": script, "arguments": kept, **settings})


def _start_recording(monitor: Monitor, job: dict[str, Any], pauses: "Pauses | None") -> None:
    """Start the recording, which ends after the script's threads and its own exit handlers."""
    try:
        sessions.record_process(job["out"], job["values"], pauses, job["budget"])
    except TraceError as error:
        tell(error)
        sys.exit(WRONG_CALL)
    if recorder := sessions.current:
        recorder.writer.set_meta("command", _described(job))
    explore_until_exit(monitor, is_live=lambda: pauses is not None and pauses.is_listening)
    if job["values"] or job["values_apart"]:
        _keep_values(job, pauses)


def _debugged(program: Callable[[], int], pauses: "Pauses") -> int:
    """Run a program, and let the debugger see how it has ended."""
    try:
        status = program()
    except BaseException as error:
        pauses.finish(None if isinstance(error, SystemExit) else error)
        raise
    pauses.finish(None)
    return status


def _run(
    script: str, requests: list[str], imports: CountingImports, start_recording: Callable[[], None]
) -> int:
    path, process = os.path.abspath(script), os.getpid()
    source, wrapper = Path(path).read_bytes(), JitImportHook(imports.instrument)
    tree = parse(source, path)
    for request in requests:
        for target in targets.resolve(request, script, tree):
            wrapper.want(request, target)
    names = targets.candidates(script, tree) if requests else []
    if requests:
        spawning.wrap_in_children(path, wrapper)
    code = wrapper.compile(tree, path, "__main__", None)
    space = become_main(path)  # Until then, a profile would take the launcher for the program.
    start_recording()
    if not os.environ.get("PYTHONSAFEPATH"):
        sys.path.insert(0, str(Path(script).resolve().parent))
    try:
        run_as_main(imports.instrument(source, code, tree), space)
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise
    missing = [each for each in requests if each not in wrapper.found and os.getpid() == process]
    for request in missing:
        tell(targets.never_defined(request, script, wrapper.seen + names))
    return WRONG_CALL if missing else 0


def main() -> None:
    job, sys.argv = json.loads(sys.argv[1]), sys.argv[2:]
    if job["backend"] not in (None, *BACKENDS):
        tell(f"unknown backend {job['backend']!r}: choose from {', '.join(BACKENDS)}")
        sys.exit(WRONG_CALL)
    options.forced_backend = job["backend"]
    imports = start_monitor(compiles=job["auto"] or not job["functions"])
    imports.yields_to_pijit = not job["auto"]
    pauses = None
    if job["channel"] is not None:
        from pijit_inspector.live.process.pauses import Pauses  # It needs a POSIX terminal.

        pauses = Pauses(job["channel"])
    start = partial(_start_recording, imports.monitor, job, pauses)
    program = partial(_run, sys.argv[0], job["functions"], imports, start)
    sys.exit(run_to_end(partial(_debugged, program, pauses) if pauses else program))
