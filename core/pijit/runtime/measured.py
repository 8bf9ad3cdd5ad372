"""The real times of a graph's tasks on the CPU, in the form that a trace stores."""

from pijit.fusion.kernels import FusedGraph
from pijit.ir.graph import Node
from pijit.native.timing import Measurement
from pijit.runtime.timeline import origins
from pijit.trace import events
from pijit.trace.writer import TraceWriter

MEASURED_RUNS = 2
"""The first run of a graph also pays for fresh memory and for starting threads."""


def _of_node(node: Node) -> events.Kernel:
    """A host op, or a loop that runs inline with all that is in it."""
    inside = [each for region in node.regions for each in region.walk()]
    name = f"{node.op.name} {node.attrs.get('call', '').partition('(')[0]}".strip()
    return events.Kernel("CPU", [name], origins([node, *inside]), [], node.id)


def add_measurement(
    writer: TraceWriter, graph: int, call: int, fused: FusedGraph, measured: Measurement
) -> None:
    members = ([member.node for member in kernel.members] for kernel in fused.kernels)
    kernels = [events.Kernel("CPU", [n.op.name for n in own], origins(own), []) for own in members]
    spent = [measured.kernel_totals.get(number, 0) for number in range(len(kernels))]
    numbers: dict[int | None, int] = {}
    for node in fused.graph.walk():
        if node.id in measured.node_totals:
            numbers[node.id] = len(kernels)
            kernels.append(_of_node(node))
            spent.append(measured.node_totals[node.id])
    tasks = [
        events.Task(numbers.get(node, kernel), index, thread, start, start, end, [])
        for kernel, node, index, thread, start, end in measured.tasks
    ]
    head = (writer.new_id(events.Measurement), graph, call, measured.threads, measured.total)
    writer.add(events.Measurement(*head, kernels, spent, writer.blob(tasks), measured.is_cut))
