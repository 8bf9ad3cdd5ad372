"""A verdict on the whole simulated run: what limits it, its roofline, and what tiles would gain."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from pijit.simulator.roofline import Amounts
from pijit_inspector.queries.backend import busyness
from pijit_inspector.queries.backend.changes import WhatIfChange, recorded
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.queries.store.wording import MODEL_NOTE, counted
from pijit_inspector.recompiling.whatif import Experiment, WhatIfResult, best_of

MOST_GRAPHS = 8
"""The roofline is of those that take the most cycles."""
MOST_SWEPT_TASKS = 5_000
LEAST_GAIN = 1.03
_ROWS, _DECADES = 6, 3


class Roofline(NamedTuple):
    """The busier kind of unit's work, against the device's limits. Rates are for one cycle."""

    unit: str
    intensity: float
    """Work for each byte of global memory."""
    rate: float
    peak: float
    bandwidth: float

    def roof(self, intensity: float) -> float:
        return min(self.peak, self.bandwidth * intensity)

    def __str__(self) -> str:
        limit = "arithmetic" if self.roof(self.intensity) == self.peak else "global memory"
        return (
            f"At {self.intensity:.3g} {self.unit} for each byte moved, {limit} sets the roof, "
            f"and the run reaches {self.rate / self.roof(self.intensity):.0%} of it."
        )

    def plot(self, width: int) -> Iterator[str]:
        """Draw it, with both axes logarithmic."""
        columns, ridge = max(min(width, 72) - 9, 10), self.peak / self.bandwidth
        left = min(self.intensity / 2, ridge / 10 ** (_DECADES / 2))
        across = math.log(max(self.intensity * 2, ridge * 4) / left)
        bottom = min(self.rate, self.roof(left))
        up = math.log(self.peak / bottom)

        def row_of(rate: float) -> int:
            return round(math.log(self.peak / rate) / up * (_ROWS - 1))

        rows = [[" "] * columns for _ in range(_ROWS)]
        for column in range(columns):
            roof = self.roof(left * math.exp(across * column / (columns - 1)))
            rows[row_of(roof)][column] = "─" if roof == self.peak else "·"
        column = round(math.log(self.intensity / left) / across * (columns - 1))
        rows[max(row_of(self.rate), 0)][column] = "●"
        yield f"{self.unit} a cycle; ● is this run"
        for number, row in enumerate(rows):
            label = {0: f"{self.peak:,.0f}", _ROWS - 1: f"{bottom:.3g}"}.get(number, "")
            yield f"{label:>7} │{''.join(row)}".rstrip()
        ends = f"{left:.2g}", f"{left * math.exp(across):.3g}"
        between = " for each byte moved ".center(columns - len("".join(ends)), "─")
        yield f"{'':7} └{ends[0]}{between}{ends[1]}"


class Verdict(NamedTuple):
    load: busyness.Busyness
    roofline: Roofline | None
    tiles: Any
    """The best shape that a sweep of the heaviest graph found, if it gains."""
    gain: float
    """Of the whole run, with that shape."""
    advice: str

    def __str__(self) -> str:
        return f"On the simulated NPU, {self.load}; {self.advice}."

    @property
    def sentence(self) -> str:
        """The verdict, with the option that would gain."""
        return str(self) if self.tiles is None else f"{self} Use pijit.jit(tiles={self.tiles!r})."

    def sentences(self) -> Iterator[str]:
        yield self.sentence
        cycles = counted(self.load.cycles, "cycle")
        yield f"That is of {cycles}, with each graph as often as it ran; {MODEL_NOTE}."
        if self.roofline:
            yield str(self.roofline)

    def as_json(self) -> dict[str, Any]:
        return {
            "answer": str(self),
            "cycles": self.load.cycles,
            "busy": self.load.shares,
            "best_tiles": self.tiles,
            "gain": self.gain,
            "roofline": self.roofline._asdict() if self.roofline else None,
        }


def _roofline(outcomes: list[tuple[int, WhatIfResult]]) -> Roofline | None:
    """Return the roofline of some graphs' calls, each with how often it ran."""
    done = Amounts(*(sum(runs * x.done[n] for runs, x in outcomes) for n in range(3)))
    cycles, most = sum(runs * x.cycles for runs, x in outcomes), outcomes[0][1].most
    is_cube = done.products * most.vector_bytes > done.vector_bytes * most.products
    unit, work, peak = "vector bytes", done.vector_bytes, most.vector_bytes
    if is_cube:
        unit, work, peak = "multiply-adds", done.products, most.products
    if not (work and peak and done.traffic and cycles):  # Vector cores may do the products.
        return None
    return Roofline(unit, work / done.traffic, work / cycles, peak, most.traffic)


def _cycles_in_single_tasks(outcome: WhatIfResult) -> int:
    times = zip(outcome.schedule.graph.kernels, outcome.schedule.times_by_kernel(), strict=True)
    return sum(time for kernel, time in times if kernel.node is not None)


def _shape_name(best: WhatIfResult, first: WhatIfResult) -> str:
    kind = "cube" if isinstance(best.change.tiles, dict) else "vector"
    fewer = first.schedule.graph.tasks - best.schedule.graph.tasks
    return f"{'larger' if fewer > 0 else 'smaller' if fewer < 0 else 'other'} {kind} tiles"


def of_trace(trace: Trace) -> Verdict | None:
    """Judge the graphs that have been simulated, if there are any. This compiles them again."""
    if (load := busyness.of_trace(trace)) is None:
        return None
    heaviest = sorted(load.runs, key=lambda n: -load.runs[n] * trace.graphs[n].makespan)
    experiments, outcomes = [], []
    for number in heaviest[:MOST_GRAPHS]:
        try:
            experiment = Experiment(recorded(trace, number))
            outcome = progress.awaited("Simulating", partial(experiment.outcome, WhatIfChange()))
        except QueryError:  # It has a host op that a reader may not run, say.
            continue
        experiments.append(experiment)
        outcomes.append((load.runs[number], outcome))
    if not outcomes:
        return Verdict(load, None, None, 1.0, "its graphs cannot be compiled again to try others")
    alone = sum(runs * _cycles_in_single_tasks(each) for runs, each in outcomes) / load.cycles
    if alone > 0.5:
        advice = f"{min(alone, 1):.0%} of the time is in loops and host ops that run as one task"
        return Verdict(load, None, None, 1.0, advice)
    roofline, (_, first), experiment = _roofline(outcomes), outcomes[0], experiments[0]
    if first.schedule.graph.tasks > MOST_SWEPT_TASKS:
        return Verdict(load, roofline, None, 1.0, "simulate --sweep tries other tiles")
    best = best_of(progress.awaited("Trying tile shapes", lambda: experiment.sweep(WhatIfChange())))
    function, saved = trace.compiles[experiment.graph.compile].function, 0
    for each, (runs, before) in zip(experiments, outcomes, strict=True):
        if trace.compiles[each.graph.compile].function == function:  # The option is a function's.
            with contextlib.suppress(QueryError):
                after = progress.awaited("Simulating", partial(each.outcome, best.change))
                saved += runs * (before.cycles - after.cycles)
    gain = load.cycles / max(load.cycles - saved, 1)
    if gain < LEAST_GAIN or best.schedule.graph.tasks_cut:
        return Verdict(load, roofline, None, 1.0, "no other tile shape gains")
    where = f" in {trace.functions[function].name}" if len(trace.functions) > 1 else ""
    advice = f"{_shape_name(best, first)}{where} give {gain:.2f}x"
    return Verdict(load, roofline, best.change.tiles, gain, advice)
