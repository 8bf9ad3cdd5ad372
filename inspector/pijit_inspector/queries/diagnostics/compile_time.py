"""How much of the recorded run went to compiling."""

import math
from typing import Any, NamedTuple

from pijit_inspector.queries.model import findings
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import counted, duration


class CompileTime(NamedTuple):
    seconds: float
    run_seconds: float | None
    """Without the recorder's own work. None if the trace does not say."""
    longest: int

    @property
    def share(self) -> float | None:
        """The share of the run. None if threads that compiled at once add up to more than it."""
        if self.run_seconds and self.seconds <= self.run_seconds:
            return self.seconds / self.run_seconds
        return None

    @property
    def dominates(self) -> bool:
        return self.run_seconds is not None and self.seconds > self.run_seconds / 2


def run_seconds(trace: Trace) -> float | None:
    """Return how long the program ran, without the recorder's own work, if the trace says."""
    try:
        seconds = float(trace.reader.meta.get("program_seconds", "nan"))
    except ValueError:
        raise trace.reader.damaged("the length of its run is not a number") from None
    return seconds if 0 < seconds < math.inf else None


@remembered
def of_trace(trace: Trace) -> CompileTime | None:
    """Return the time spent compiling, without earlier compiles and those made to be explored."""
    seconds = {
        each.id: sum(findings.seconds_by_stage(trace, [each.id]).values())
        for each in trace.compiles.values()
        if not each.was_cached and not trace.functions[each.function].is_explored
    }
    if not any(seconds.values()):
        return None
    longest = max(seconds, key=seconds.__getitem__)
    return CompileTime(sum(seconds.values()), run_seconds(trace), longest)


def sentence(spent: CompileTime) -> str:
    text = f"Compiling took {duration(spent.seconds)}"
    if spent.run_seconds is None:
        return f"{text}."
    run = f"the {duration(spent.run_seconds)} that the program ran"
    return f"{text} in {run}." if spent.share is None else f"{text}, {spent.share:.0%} of {run}."


def longest_line(trace: Trace, spent: CompileTime) -> str:
    stages = findings.seconds_by_stage(trace, [spent.longest])
    stage = max(stages, key=stages.__getitem__)
    name = f"{trace.title(spent.longest)}, {trace.occasion(spent.longest)}"
    if graph := trace.graph_of(spent.longest):
        name += f" ({counted(graph.operations, 'operation')})"
    parts = f"{duration(sum(stages.values()))}, with {duration(stages[stage])} in {stage}"
    return f"Longest: {parts}, for {name}"


def as_json(trace: Trace) -> dict[str, Any] | None:
    if (spent := of_trace(trace)) is None:
        return None
    return {
        "seconds": spent.seconds,
        "run_seconds": spent.run_seconds,
        "dominates": spent.dominates,
        "answer": [sentence(spent), longest_line(trace, spent)],
    }
