"""How busy each kind of core is over the whole simulated run."""

from typing import NamedTuple

from pijit_inspector.queries.model import calls, profile
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace, remembered

_KINDS = {"AIC": "cube cores", "AIV": "vector cores", "AICPU": "control processor"}


class Busyness(NamedTuple):
    cycles: int
    """Of each graph's recorded call, as often as the graph ran."""
    shares: dict[str, float]
    """For each kind of core, the share of those in which one held a task."""
    runs: dict[int, int]
    """By the number of each graph that counts."""

    def __str__(self) -> str:
        kind = max(self.shares, key=self.shares.__getitem__)
        return f"the {kind} {'are' if kind.endswith('s') else 'is'} {self.shares[kind]:.0%} busy"


def runs_of(trace: Trace, compile: int) -> int:
    """Count a compile's runs, as the profile did, or else the calls that went through it."""
    work = profile.work_by_compile(trace).get(compile)
    return max(work.runs if work else 0, calls.count_through(trace, [compile]), 1)


@remembered
def of_trace(trace: Trace) -> Busyness | None:
    """Return it for the graphs that have been simulated, if there are any."""
    graphs = [x for x in trace.graphs.values() if x.makespan and x.simulation and x.lanes]
    if not (graphs and trace.holds(Part.SIMULATION)):
        return None
    runs = {each.id: runs_of(trace, each.compile) for each in graphs}
    cycles = sum(runs[each.id] * each.makespan for each in graphs)
    shares: dict[str, float] = {}
    for graph in graphs:
        assert graph.simulation is not None
        kinds = [_KINDS.get(lane.rstrip("0123456789 "), "cores") for lane in graph.lanes]
        for kind, share in zip(kinds, graph.simulation.utilisation, strict=False):
            weight = runs[graph.id] * graph.makespan / cycles / kinds.count(kind)
            shares[kind] = shares.get(kind, 0.0) + share * weight
    return Busyness(cycles, shares, runs) if shares else None
