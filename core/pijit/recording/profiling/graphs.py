"""Shares a compile's time among the user's lines, and counts the work that its graph has done."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pijit.backends.protocol import CompiledGraph
from pijit.capture.codegen.step_log import StepRow
from pijit.fusion.kernels import FusedGraph
from pijit.ir import ops, signature, work
from pijit.ir.graph import Graph, Node, OpKind
from pijit.ir.routines.forms import routine_of_node
from pijit.ir.symbolic import Dim, product, static, substitute, symbols_in
from pijit.ir.types import Array
from pijit.native.llvm.linking import address
from pijit.native.runtime.timing import NO_LABEL, Label
from pijit.recording.measured import node_runs, work_by_step
from pijit.recording.profiling.stacks import Codes, Role, Stack
from pijit.trace import events

Shares = list[tuple[Stack, float]]
"""Inlined frames, each with its share of some time."""
MOST_NANOSECONDS = 1 << 62
_SCALAR_NANOSECONDS = 100
"""NumPy's scalars have a path of their own, which is quicker than a ufunc's."""
_COST_OF_A_NANOSECOND = 3
_WORK_OF_A_NANOSECOND = 7
"""A routine's element operations that NumPy does in this time, at its best."""
_AS_IN_NUMPY = (OpKind.HOST, OpKind.CONTRACTION)
"""Sizes say little about these, so plain Python is taken to need the time that they took here."""


def _nodes_by_label(fused: FusedGraph, labels: Iterable[Label]) -> Iterator[dict[Node, int]]:
    """Yield the nodes that run under each label and under no inner one, with how often."""
    by_id: dict[int | None, Node] = {node.id: node for node in fused.graph.walk()}
    members = {kernel.id: [each.node for each in kernel.members] for kernel in fused.kernels}
    own = [[by_id[x.node]] if x.kernel is None else members[x.kernel] for x in labels]
    labelled = {node for nodes in own for node in nodes}
    for nodes in own:
        yield dict(pair for node in nodes for pair in node_runs(node, 1, labelled))


def _shared_work(node: Node, results: dict[Node, list[Node]]) -> Dim:
    """Return the work of a routine whose rows threads share, or 0 if NumPy would be as quick."""
    sweeps = routine_of_node(node, results) or ()
    if not all(each.is_shared and each.shape != (1,) for each in sweeps):
        return 0
    return sum(product(each.shape) * each.cost for each in sweeps)


class _PlainTime:
    """Estimates a graph's time in plain Python, for each run and for each counted trip.

    Sizes are those of the call that compiled it. One that data decides counts as 1, and of two arms
    the lighter counts, so that a gain errs low.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Array], places: dict[int, list[int]]) -> None:
        """``places`` has, by a loop's origin, the places of its trips among the counts."""
        self._places, self._symbols = places, dict[str, int]()
        self._results = graph.results()
        if len(inputs) == len(graph.inputs):
            origins = signature.input_symbols([node.type for node in graph.inputs])
            self._symbols = signature.bind(origins, inputs)
        self.weights: dict[int, int] = {}
        """By its place among the counts, the nanoseconds of a run or a trip."""
        self.weights[0] = self._of_region(graph)

    def _size(self, dim: Dim) -> int:
        values = {name: self._symbols.get(name, 1) for name in symbols_in(dim)}
        try:
            return static(substitute(dim, values))
        except ZeroDivisionError:
            return 1

    def _of_op(self, node: Node) -> int:
        usual = max(work.nanoseconds(node, self._size), 0)
        if not usual or node.op.kind is OpKind.HOST:
            return (
                usual
                + max(self._size(_shared_work(node, self._results)), 0) // _WORK_OF_A_NANOSECOND
            )
        if not any(each.type.shape for each in (node, *node.inputs)):
            return min(usual, _SCALAR_NANOSECONDS)
        heavier = node.op.cost - 1 if node.op.kind is OpKind.ELEMENTWISE else 0
        return usual + max(self._size(node.type.size), 0) * heavier // _COST_OF_A_NANOSECOND

    def _of_region(self, region: Graph) -> int:
        total = 0
        for node in region.nodes:
            total += self._of_op(node)
            if node.op in ops.LOOPS:
                total += self._of_loop(node)
            elif node.regions:
                total += min(map(self._of_region, node.regions))
        return total

    def _of_loop(self, loop: Node) -> int:
        """Return a loop's time, or 0 if it goes with the count of its trips."""
        trips = 1
        if loop.op is ops.FOR:
            start, stop, step = (self._size(loop.attrs[key]) for key in ("start", "stop", "step"))
            trips = max(-((start - stop) // step), 0)
            self._symbols[loop.attrs["symbol"]] = (start + stop) // 2
        each_trip, places = self._of_region(loop.regions[0]), self._places.get(loop.origin, [])
        self.weights |= dict.fromkeys(places, each_trip)
        return 0 if places else trips * each_trip


class CompileProfile:
    """What a profile keeps of one compile. It holds neither the graph nor its code."""

    def __init__(self, number: int, start: Stack) -> None:
        self.number = number
        self.start: Shares = [(start, 1.0)]
        """Where it is entered, which is charged for its guards."""
        self._by_label = {NO_LABEL: self.start}
        self._counts: Array | None = None
        self._counts_at = self._unchanged_nanoseconds = 0
        self._unchanged_labels: set[int] = set()

    def add_graph(
        self, graph: CompiledGraph, codes: Codes, rows: Sequence[StepRow], inputs: Sequence[Array]
    ) -> None:
        stacks: dict[int, Stack] = {}

        def stack_of(step: int) -> Stack:
            if step not in stacks:
                visit, offset = rows[step][:2]
                frames = [(codes.facts(x), at) for x, at in (*visit.callers, (visit.code, offset))]
                stacks[step] = tuple(x.line_at(at) for x, at in frames if x.role is Role.USER)
            return stacks[step]

        def shares(runs: dict[Node, int]) -> Shares:
            by_step = {step: x for step, x in work_by_step(runs).items() if 0 <= step < len(rows)}
            if not any(by_step.values()):
                by_step = dict.fromkeys(by_step, 1.0)
            weights: dict[Stack, float] = defaultdict(float)
            for step, weight in by_step.items():
                weights[stack_of(step)] += weight
            total = sum(weights.values())
            return [(stack, x / total) for stack, x in weights.items() if x] or self.start

        if graph.native is None or graph.lowering is None:
            runs = (pair for node in graph.optimized.nodes for pair in node_runs(node, 1))
            self._by_label[NO_LABEL] = shares(dict(runs))
            return
        layout, fused = graph.native.layout, graph.lowering.fused
        by_label = list(_nodes_by_label(fused, layout.labels))
        self._by_label = dict(enumerate(map(shares, by_label)))
        self._by_label[NO_LABEL] = shares({k: n for runs in by_label for k, n in runs.items()})
        results = fused.graph.results()
        self._unchanged_labels = {
            label
            for label, runs in enumerate(by_label)
            if any(x.op.kind in _AS_IN_NUMPY and not _shared_work(x, results) for x in runs)
            and not any(x.regions for x in runs)
        }
        places = defaultdict(list)
        for node in fused.graph.walk():
            if node.id in layout.counted_loops:
                places[node.origin].append(layout.counted_loops[node.id])
        self._weights = Counter(_PlainTime(graph.captured, inputs, places).weights)
        outermost = (node.origin for node in graph.captured.nodes if node.op in ops.LOOPS)
        self._outermost = [place for origin in outermost for place in places[origin]]
        self._counts, self._counts_at = layout.counts, address(layout.counts)
        self._seen: list[int] = layout.counts.tolist()

    def shares(self, graph: int, label: int) -> Shares:
        """Return the lines of a post. The labels of a graph with value tests are not known."""
        known = self._by_label.get(label) if graph == self._counts_at else None
        return known or self._by_label[NO_LABEL]

    def note_time(self, graph: int, label: int, nanoseconds: int) -> None:
        if graph == self._counts_at and label in self._unchanged_labels:
            self._unchanged_nanoseconds += nanoseconds

    def new_work(self) -> events.Work | None:
        """Return what the machine code has done since the last time, if it has done anything."""
        if self._counts is None or (counts := self._counts.tolist()) == self._seen:
            return None
        new = [max(now - before, 0) for now, before in zip(counts, self._seen, strict=True)]
        self._seen = counts
        plain = sum(count * self._weights[place] for place, count in enumerate(new))
        plain, self._unchanged_nanoseconds = plain + self._unchanged_nanoseconds, 0
        trips = sum(new[place] for place in self._outermost)
        return events.Work(self.number, new[0], trips, min(plain, MOST_NANOSECONDS))
