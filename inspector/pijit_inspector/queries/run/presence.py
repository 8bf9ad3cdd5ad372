"""Tells whether a trace has a run to go through, without loading what replays one."""

from pijit.trace.checkpoints import INDEX
from pijit.trace.format import NO_OWNER
from pijit_inspector.queries.store.trace import Trace, remembered


@remembered
def has_run(trace: Trace) -> bool:
    is_own = trace.source == "pijit" and not trace.workers
    return is_own and trace.reader.row(INDEX, NO_OWNER, 0) is not None
