"""How often the user's lines and functions ran, where the recording counted that."""

from pijit_inspector.queries.model.sites import SourceLine
from pijit_inspector.queries.store.trace import Trace, remembered

Counts = dict[SourceLine, int | None]


@remembered
def _totals(trace: Trace) -> tuple[Counts, Counts]:
    # Each process numbers its own visits, so a merged trace has no one number for a line.
    files = [] if len(trace.workers) > 1 else trace.visits.values()
    lines = {(each.file, line): count for each in files for line, count in each.lines}
    return lines, {(each.file, line): count for each in files for line, count in each.calls}


def of_line(trace: Trace, line: SourceLine) -> int | None:
    """Return the visits of a line that starts a statement, or None if they are not known."""
    return _totals(trace)[0].get(line)


def calls_of(trace: Trace, first: SourceLine) -> int | None:
    """Return the calls of the function with this first line, or None if they are not known."""
    return _totals(trace)[1].get(first)
