"""A recorded graph's schedule as it was, and as it would be after a change."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from pijit.errors import IRError
from pijit.ir.graph import Graph
from pijit.ir.serialize import graph_to_json
from pijit.passes.driver import PassResult
from pijit.recording.listings import StageListing, graph_listings
from pijit.replay import whatif
from pijit.simulator.roofline import Amounts, most_in_a_cycle
from pijit.targets import Target
from pijit_inspector.queries.backend.changes import WhatIfChange, WhatIfInput
from pijit_inspector.queries.model.schedule import Schedule
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.queries.store.wording import MODEL_NOTE, bar, byte_size, counted
from pijit_inspector.recompiling import ssa_files
from pijit_inspector.recompiling.snapshots import INVALID_INPUT

_BAR_WIDTH = 30


class WhatIfResult(NamedTuple):
    change: WhatIfChange
    schedule: Schedule
    done: Amounts
    most: Amounts
    """What the device can do in one cycle."""

    @property
    def cycles(self) -> int:
        return self.schedule.graph.makespan

    def __str__(self) -> str:
        graph, summary = self.schedule.graph, self.schedule.summary
        kernels = sum(each.node is None for each in graph.kernels)
        parts = [
            counted(self.cycles, "cycle"),
            counted(graph.tasks, "task"),
            counted(kernels, "kernel"),
        ]
        return (
            f"{', '.join(parts)}, {byte_size(summary.workspace_bytes)} "
            f"of workspace on {graph.device}"
        )

    def against(self, baseline: "WhatIfResult") -> str:
        """Say how much faster or slower this is than the baseline."""
        if self.schedule.graph.tasks_cut or baseline.schedule.graph.tasks_cut:
            return "the call is cut short, so these may not cover the same work"
        ratio = max(baseline.cycles, 1) / max(self.cycles, 1)
        if self.cycles == baseline.cycles:
            return "no difference"
        return f"{ratio:.2f}x as fast" if ratio > 1 else f"{1 / ratio:.2f}x as slow"

    def as_json(self) -> dict[str, Any]:
        graph = self.schedule.graph
        return {
            "device": graph.device,
            "change": {k: v for k, v in self.change._asdict().items() if k != "edit"},
            "cycles": self.cycles,
            "tasks": graph.tasks,
            "kernels": sum(each.node is None for each in graph.kernels),
            "workspace_bytes": self.schedule.summary.workspace_bytes,
            "cut": graph.tasks_cut,
        }


def edited_graph(text: str) -> Graph:
    """Read the one graph of an edited stage, or raise ``IRError``."""
    _, (first, *others) = ssa_files.read(text)
    if others:
        raise IRError("the text must hold one graph")
    return first.graph


class Experiment:
    """Schedules one recorded graph again, under any change."""

    def __init__(self, recorded: WhatIfInput) -> None:
        self._given, self.title, self.graph = recorded, recorded.title, recorded.graph
        with self._refusing():
            self._recorded = whatif.RecordedGraph(recorded.optimized, recorded.replay)

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except INVALID_INPUT as error:
            raise QueryError(f"{self._given.name}: {error}") from None

    def target(self, change: WhatIfChange) -> Target:
        settings = change.device, change.vector_cores, change.cube_cores, change.tiles
        with self._refusing():
            return whatif.changed(self._recorded.target, *settings, change.fuses, change.stitches)

    def _passes(self, change: WhatIfChange) -> tuple[Graph, list[PassResult]] | None:
        """Return the graph to start from and its passes, unless they are those recorded."""
        edit = change.edit if change.edit and change.edit.graph == self.graph.id else None
        if edit is None and change.without is None:
            return None
        with self._refusing():
            data = graph_to_json(edited_graph(edit.text)) if edit else self._given.captured
            first = whatif.checked_graph(data)
            return first, whatif.passes_after(
                first, edit.stage if edit else "captured", change.without
            )

    def listings(self, change: WhatIfChange) -> list[StageListing]:
        """Return the stages up to ``optimized``, or none if the change leaves them as recorded."""
        return list(graph_listings(*passes)) if (passes := self._passes(change)) else []

    def _optimized(self, change: WhatIfChange) -> whatif.RecordedGraph:
        if (passes := self._passes(change)) is None:
            return self._recorded
        last = passes[1][-1].graph if passes[1] else passes[0]
        return whatif.RecordedGraph(graph_to_json(last), self._given.replay)

    def outcome(self, change: WhatIfChange) -> WhatIfResult:
        target = self.target(change)
        with self._refusing():
            found, done = self._optimized(change).schedule(target)
        graph = replace(
            self.graph,
            device=target.name,
            lanes=found.lanes,
            kernels=found.kernels,
            tasks=sum(task.lane is not None for task in found.tasks),
            tasks_cut=bool(found.summary.why_cut),
            makespan=found.makespan,
            simulation=found.summary,
        )
        return WhatIfResult(change, Schedule(graph, found.tasks), done, most_in_a_cycle(target))

    def sweep(self, change: WhatIfChange) -> list[WhatIfResult]:
        """Try the present tiles, and then each other shape that fits the device."""
        outcomes = [self.outcome(change)]
        for tiles in self._optimized(change).tile_shapes(self.target(change)):
            with contextlib.suppress(QueryError):
                outcomes.append(self.outcome(change._replace(tiles=tiles)))
        return outcomes


def best_of(outcomes: list[WhatIfResult]) -> WhatIfResult:
    return min(outcomes, key=lambda each: (each.schedule.graph.tasks_cut, each.cycles))


def tiles_name(outcome: WhatIfResult) -> str:
    return "the present tiles" if outcome.change.tiles is None else repr(outcome.change.tiles)


def advice(outcomes: list[WhatIfResult]) -> str:
    if (best := best_of(outcomes)) is outcomes[0]:
        return "No other shape is better."
    return f"Best, {best.against(outcomes[0])}: pijit.jit(tiles={best.change.tiles!r})"


def comparison_lines(title: str, baseline: WhatIfResult, other: WhatIfResult) -> Iterator[str]:
    yield from (title, f"  as recorded: {baseline}")
    if other.change != WhatIfChange():
        yield from (f"  with {other.change}: {other}", f"  {other.against(baseline)}; {MODEL_NOTE}")


def sweep_lines(title: str, outcomes: list[WhatIfResult]) -> Iterator[str]:
    yield f"{title}; {MODEL_NOTE}"
    longest, best = max(each.cycles for each in outcomes), best_of(outcomes)
    width = max(len(tiles_name(each)) for each in outcomes)
    for each in outcomes:
        drawn = bar(each.cycles / max(longest, 1), _BAR_WIDTH)
        if each is best:
            drawn += " best"
        if each.schedule.graph.tasks_cut:
            drawn += " cut short"
        yield f"  {tiles_name(each):<{width}} {each.cycles:>11,} {drawn}".rstrip()
    yield f"  {advice(outcomes)}"
