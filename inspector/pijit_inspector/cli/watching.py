"""``trace --watch`` with no screen: records the script on every save, and prints what changed."""

import contextlib
import time
from typing import NoReturn

from pijit.errors import TraceError
from pijit_inspector.cli.launch import ScriptJob, record_script
from pijit_inspector.cli.output import UsageError, tell, write_lines
from pijit_inspector.cli.reading import opened
from pijit_inspector.live import recordings
from pijit_inspector.live.recordings import WATCH_SECONDS, Invocation, Rerun
from pijit_inspector.queries.diagnostics import outline
from pijit_inspector.queries.store.trace import Trace


def rerun_of(job: ScriptJob, watches: bool) -> Rerun:
    settings = job.functions, job.backend, job.auto, job.values, job.budget
    return Rerun(Invocation(job.script, job.arguments, *settings), job.out, True, watches)


def _wait_for_save(paths: list[str], stamps: object) -> object:
    """Wait until the files differ from those stamps and have settled, and return their new ones."""
    seen = stamps
    while (now := recordings.stamps(paths)) == stamps or now != seen:
        seen = now
        time.sleep(WATCH_SECONDS)
    return now


def watch(job: ScriptJob, rerun: Rerun, earlier: Trace) -> NoReturn:
    """Go on until Ctrl-C. Only the last run's trace is kept open, to compare the next with."""
    kept, paths = contextlib.ExitStack(), recordings.sources_of(earlier, job.script)
    stamps: object = recordings.stamps(paths)
    while True:
        tell("watching; save a file to run it again, or press Ctrl-C to end")
        stamps = _wait_for_save(paths, stamps)
        try:
            if not record_script(job, lambda: None)[1]:
                continue
            files = contextlib.ExitStack()
            later = files.enter_context(opened(rerun.to_open(), simulates=False))
        except (UsageError, TraceError) as error:
            tell(error)
            continue
        write_lines(outline.text_lines(earlier, later))
        kept.close()
        kept, earlier = files, later
        if added := [x for x in recordings.sources_of(later, job.script) if x not in paths]:
            paths, stamps = paths + added, recordings.stamps(paths + added)
