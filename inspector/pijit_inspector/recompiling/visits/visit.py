"""One compile's frames, nodes and tiles, in the trip or the call around one visit."""

import contextlib
from dataclasses import replace

from pijit.errors import IRError
from pijit.ir import ops
from pijit.ir.graph import Graph, OpKind
from pijit.ir.serialize import graph_from_json
from pijit.ir.verifier import verify
from pijit.trace.events import Instance, Replay
from pijit_inspector.queries.backend import programs
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.model.sites import sites_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.run.pairing.frames import Pairing
from pijit_inspector.queries.run.pairing.tape import Begun
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import QueryError, Trace, remembered
from pijit_inspector.recompiling.visits.anchors import NodeNames, anchors_of
from pijit_inspector.recompiling.visits.nodes import (
    NO_ROOM,
    NOT_SEEN,
    Context,
    Mismatch,
    NodeValues,
    is_like,
    short,
)
from pijit_inspector.recompiling.visits.tiles import Kernels, TaskTiles

_MOST_TRIED = 8
"""Compiles of one function, in the search for the one that fits a visit."""
_KEPT_STAGES = 2
"""Besides the captured one."""
_KEEP_THEIR_VALUES = (*ops.COMPUTING_KINDS, OpKind.SOURCE, OpKind.RESULT, OpKind.MOVEMENT)
"""A version of a storage may not, since a pass can drop a write that nothing reads."""
_NO_GRAPH = Graph("", (), (), ())


def _blob(trace: Trace, compile: int, name: str) -> str:
    stage = stages.stored_stage(trace, compile, name)
    return stage.data if stage else ""


@remembered
def _graph(trace: Trace, blob: str) -> Graph | None:
    """Return the graph in a stage's JSON, if it is one. None of its host ops is allowed yet."""
    data = trace.reader.blob(blob)
    data = data.get("graph", data) if isinstance(data, dict) else None
    if not isinstance(data, dict) or "nodes" not in data:
        return None
    try:
        verify(graph := graph_from_json(data))
    except IRError as error:
        raise QueryError(f"its graph cannot be read: {error}") from None
    return graph


def graph_of(trace: Trace, compile: int, name: str) -> Graph | None:
    return _graph(trace, blob) if (blob := _blob(trace, compile, name)) else None


@remembered
def _kernels(trace: Trace, compile: int) -> Kernels:
    record, graph = trace.graph_of(compile), graph_of(trace, compile, "fused")
    if record is None or graph is None or not record.replay:
        raise QueryError("the trace lacks the device that the kernels were made for")
    fused, tiled = (trace.reader.blob(_blob(trace, compile, name)) for name in ("fused", "tiled"))
    return Kernels(graph, fused, tiled, trace.reader.blob(record.replay, Replay))


class CompileAtVisit:
    """It raises ``QueryError`` if the compile cannot be that of the visit at a time and a depth."""

    def __init__(self, trace: Trace, compile: int, time: int, depth: int) -> None:
        self.trace, self.compile = trace, compile
        self._timeline = timeline = timeline_of(trace)
        graph = graph_of(trace, compile, "captured") or _NO_GRAPH
        loops = [node for node in graph.walk() if node.op in ops.LOOPS]
        origins = {each.origin for each in loops}
        self._indexes = [name for each in loops for name in each.symbols_defined]
        self.pairing = Pairing(trace, timeline, compile, origins, (time, depth))
        if not self.pairing.frames:
            raise QueryError("none of this compile's lines can be placed in that trip or call")
        self._names = NodeNames(graph)
        self._context = Context(
            self.pairing.alignment.trips, NO_ROOM if self.pairing.is_full else NOT_SEEN
        )
        self.captured = self._checked(graph)
        self._stages: dict[str, NodeValues] = {}
        """By their blobs."""
        self._checkpoint = timeline.starts[timeline.start_before(time)]

    @property
    def may_be_wrong(self) -> bool:
        """Whether the replay has been found to differ from the run by more than rounding."""
        verdict = self._timeline.known_verdict(self._checkpoint)
        return verdict is not None and "wrong" in verdict.note

    def _checked(self, graph: Graph) -> NodeValues:
        """Compute the graph, and refuse it unless it gives what the replay has seen."""
        try:
            seen, symbols, guesses = anchors_of(self.pairing, graph)
            if guesses:
                with contextlib.suppress(Mismatch):
                    return NodeValues(graph, seen | guesses, symbols, self._context)
            return NodeValues(graph, seen, symbols, self._context)
        except Mismatch as node:
            why = f"this compile is not the one that ran there, as {node} would differ"
            raise QueryError(why) from None

    def nodes(self, stage: str) -> NodeValues | None:
        """Return the values of a stage's nodes, or None if it is no graph."""
        graph, first = graph_of(self.trace, self.compile, stage), self.captured
        blob = _blob(self.trace, self.compile, stage)
        if graph is None or blob == _blob(self.trace, self.compile, "captured"):
            return first if graph else None
        if blob not in self._stages:
            seen = {
                node.id: value
                for node in graph.walk()
                if (value := first.value(node.id)) is not None
                and node.op.kind in _KEEP_THEIR_VALUES
                and is_like(node, first.nodes[node.id])
            }
            try:
                made = NodeValues(graph, seen, first.symbols, self._context, first)
            except Mismatch as mismatch:
                raise QueryError(f"{mismatch.args[0]} differs from the captured one") from None
            self._stages = dict([*self._stages.items(), (blob, made)][-_KEPT_STAGES:])
        return self._stages[blob]

    def tiles(self, kernel: int, index: int) -> TaskTiles:
        """Run the task at an index of a kernel's grid."""
        kernels, values = _kernels(self.trace, self.compile), self.nodes("fused")
        assert values is not None
        return kernels.run(values, kernel, index)

    def begun(self, step: int) -> Begun | None:
        """Return the visit that a step stands for."""
        real = self.pairing.frames.get(step)
        return real.begun if real else None

    def frame_texts(self, step: int) -> dict[str, str]:
        """Describe the real values before a step, by a local's name or a place on the stack."""
        if (real := self.pairing.frames.get(step)) is None:
            return {}
        record, _, _, path = self.pairing.outline.steps[step]
        loops = self.pairing.outline.rolled_around(path)
        stack = {str(place): each.kept for place, each in enumerate(real.stack) if each}
        kept = real.variables | stack
        abstract = dict(zip(self.trace.codes[record.code].slots, record.slots, strict=False))
        abstract |= {str(place): text for place, text in enumerate(record.stack)}
        texts = {}
        for name, text in abstract.items():
            node = self._names.find(text, loops)
            if name in kept:
                texts[name] = kept[name].text
            elif node and path is not None and (array := self.captured.value(node.id)) is not None:
                texts[name] = describing.one_line(array if array.ndim else array[()])
            if name in texts and text.startswith(texts[name].partition("  ")[0] + " "):
                texts[name] = short(texts[name])
        return texts

    def own_selection(self) -> Selection | None:
        """Select the steps of the visit itself, which in an unrolled loop are one trip's."""
        if not (own := self.pairing.steps_of_visit()):
            return None
        trace, compile, sites = self.trace, self.compile, sites_of(self.trace, self.compile)
        depth, end = sites.depth_at(own[0]), own[-1] + 1
        while end < sites.count and sites.depth_at(end) > depth:
            end += 1
        inlined = (each for each in range(own[0], end) if sites.depth_at(each) > depth)
        focus = selection.last_with_work(trace, compile, own)
        return selection.of_steps(trace, compile, [*own, *inlined], focus)

    def is_own_trip(self, instance: Instance) -> bool:
        """Tell whether a simulated instance is of the trips that the values are of."""
        own = self.captured.symbols
        indexes = [x for x in self._indexes if x in own and x in instance.symbols]
        if any(instance.symbols[each] != own[each] for each in indexes):
            return False
        return len(indexes) >= len(instance.trip) or instance.trip == self.pairing.trip_numbers()

    def with_task(self, chosen: Selection) -> Selection:
        """Add a task of the selected step's kernel: of the visit's trip, if that was simulated."""
        if chosen.task is not None or not chosen.kernels:
            return chosen
        own = selection.of_step(self.trace, chosen.at).kernels & chosen.kernels
        run = programs.run_of(self.trace, chosen, min(own or chosen.kernels))
        if run is None or run.task is None:
            return chosen
        schedule = schedule_of(self.trace, run.graph)
        for instance in filter(self.is_own_trip, programs.instances(self.trace, run.graph)):
            task = schedule.next_part(run.program.kernel, instance.first_task - 1, 1)
            if task is not None and task < instance.first_task + instance.tasks:
                return replace(chosen, task=task)
        return replace(chosen, task=run.task)


def in_best_compile(trace: Trace, first: int, time: int, depth: int) -> CompileAtVisit:
    """Try a compile, and then others of its function, for one that computes the visit itself."""
    function = trace.compiles[first].function
    others = [x.id for x in trace.compiles.values() if x.function == function and x.id != first]
    outcome: CompileAtVisit | QueryError | None = None
    for compile in [first, *reversed(others)][:_MOST_TRIED]:
        try:
            found = CompileAtVisit(trace, compile, time, depth)
        except QueryError as error:
            outcome = outcome or error
            continue
        if found.pairing.steps_of_visit():
            return found
        outcome = outcome or found
    if not isinstance(outcome, CompileAtVisit):
        raise QueryError(str(outcome))
    return outcome
