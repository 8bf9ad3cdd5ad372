"""Records the real times of a graph's tasks on the CPU, and how lines share them."""

from collections import Counter
from collections.abc import Container, Iterator

from pijit.backends.protocol import Lowering
from pijit.ir import ops
from pijit.ir.graph import Node, OpKind
from pijit.ir.routines.forms import routine_of_node
from pijit.ir.symbolic import Dim, static, substitute, symbols_in
from pijit.native.runtime.timing import Label, RunTimes
from pijit.recording.timeline import origins
from pijit.trace import events
from pijit.trace.writer import TraceWriter

MEASURED_RUNS = 2
"""More than one, since the first run of a graph also pays for fresh memory and threads."""
NOMINAL_SIZE = 256
"""Stands for a symbolic size. Most of a kernel's ops share those, so it matters little."""


def _nominal(size: Dim) -> int:
    return static(substitute(size, dict.fromkeys(symbols_in(size), NOMINAL_SIZE)))


def _work(node: Node) -> int:
    """Estimate the element operations of one run of a node."""
    kind = node.op.kind
    if kind in (OpKind.VIEW, OpKind.RESULT) or node.regions or node.op in (ops.LOG, ops.GROW):
        return 0
    reads_more = kind is OpKind.REDUCTION or node.op is ops.WRITE
    count = node.inputs[0].type.size if reads_more else node.type.size
    if kind is OpKind.CONTRACTION:
        count *= node.inputs[0].type.shape[-1]
    elif kind is OpKind.WRITE and not reads_more:
        count = node.inputs[-1].type.size
    return max(_nominal(count), 1) * node.op.cost


def work_by_step(runs: dict[Node, int]) -> dict[int, float]:
    """Estimate the work that each step brings to some nodes, which run so many times each."""
    work = Counter[int]()
    for each, times in runs.items():
        work[each.origin] += _work(each) * times
    return {step: float(min(work[step], 2**58)) for step in origins(list(runs))}


def _kernel(names: list[str], runs: dict[Node, int], node: int | None = None) -> events.Kernel:
    """Return a kernel's record. ``runs`` has each of its nodes, with how often it runs."""
    work = work_by_step(runs)
    return events.Kernel("CPU", names, list(work), [], node, work=list(work.values()))


def _trips(node: Node) -> int:
    if node.op is ops.FOR:
        start, stop, step = (_nominal(node.attrs[key]) for key in ("start", "stop", "step"))
        return max((stop - start) // step, 0) or NOMINAL_SIZE
    return NOMINAL_SIZE if node.op is ops.WHILE else 1


def node_runs(node: Node, times: int, apart: Container[Node] = ()) -> Iterator[tuple[Node, int]]:
    """Yield a node and those inside it that are not ``apart``, with about how often each runs."""
    yield node, times
    for region in node.regions:
        for inner in region.nodes:
            if inner not in apart:
                yield from node_runs(inner, times * _trips(node), apart)


def _of_node(node: Node, results: dict[Node, list[Node]]) -> events.Kernel:
    """Return the record of a host op, or of a loop that runs inline with all that is in it."""
    kind = "routine" if routine_of_node(node, results) else node.op.name
    name = f"{kind} {node.attrs.get('call', '').partition('(')[0]}".strip()
    return _kernel([name], dict(node_runs(node, 1)), node.id)


def add_measurement(
    writer: TraceWriter, graph: int, call: int, cpu: Lowering, measured: RunTimes
) -> None:
    from pijit.recording.loads import Loads  # It loads LLVM, which only a native graph needs.

    fused, model = cpu.fused, Loads(cpu, measured)
    members = ([member.node for member in kernel.members] for kernel in fused.kernels)
    kernels = [_kernel([node.op.name for node in own], dict.fromkeys(own, 1)) for own in members]
    spent = [measured.kernel_totals.get(number, 0) for number in range(len(kernels))]
    numbers: dict[int | None, int] = {}
    results = fused.graph.results() if measured.node_totals else {}
    for node in fused.graph.walk():
        if node.id in measured.node_totals:
            numbers[node.id] = len(kernels)
            kernels.append(_of_node(node, results))
            spent.append(measured.node_totals[node.id])
    tasks = [  # Each is a ``Task`` without its optional fields, which would triple the blob.
        (numbers.get(node, kernel), index, thread, start, start, end, ())
        for kernel, node, index, thread, start, end in measured.tasks
    ]
    head = (writer.new_id(events.Measurement), graph, call, measured.threads, measured.total)
    labels = (Label(n) if x.node is None else Label(node=x.node) for n, x in enumerate(kernels))
    loads = [model.of(label) for label in labels]
    writer.add(
        events.Measurement(*head, kernels, spent, writer.blob(tasks), measured.is_cut, loads)
    )
