"""Opens a command's file, with a progress bar on a terminal if reading it takes a while."""

import contextlib
import os
from collections.abc import Iterator

from pijit_inspector.cli.output import tell
from pijit_inspector.queries.diagnostics.summary import incomplete
from pijit_inspector.queries.store.progress_bar import on_terminal
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers import opening


def warn_if_cut(*traces: Trace) -> dict[str, bool]:
    """Say on standard error which traces are incomplete. Return what to add to JSON output."""
    cut = [each for each in traces if not each.is_complete]
    for each in cut:
        tell(f"{each.path}: {incomplete(each)}")
    return {"complete": False} if cut else {}


@contextlib.contextmanager
def opened(
    path: str | os.PathLike[str],
    simulates: bool = True,
    searches: bool = False,
    source: str | None = None,
    may_preview: bool = False,
) -> Iterator[Trace]:
    with contextlib.ExitStack() as stack:
        with on_terminal():
            trace = stack.enter_context(opening.opened(path, simulates, source, may_preview))
            if searches:
                opening.search_suspects(trace)
        yield trace
