"""Whether a trace holds data from its run, and how an output made from it says so."""

from typing import Any

from pijit.trace.checkpoints import INDEX
from pijit.trace.format import NO_OWNER
from pijit_inspector.queries.store.trace import Trace

HOLDS_DATA = "holds data from the run, which was recorded with --values"
NOTICE = f"This file {HOLDS_DATA}."


def holds_values(trace: Trace) -> bool:
    """Tell whether it was recorded with values. The first release shows that only in records."""
    return (
        "values" in trace.reader.meta
        or trace.reader.row(INDEX, NO_OWNER, 0) is not None
        or bool(trace.values)
        or any(each.arguments for each in trace.compiles.values())
        or any(each.expected or each.actual for each in trace.divergences.values())
        or any(each.simulation and each.simulation.has_values for each in trace.graphs.values())
    )


def with_notice(document: dict[str, Any]) -> dict[str, Any]:
    """Add the notice to a JSON document, after its first key, by which its kind is known."""
    first, *rest = document.items()
    return dict([first, ("notice", NOTICE), *rest])
