"""Prints a fused graph as text and as JSON."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import structs

from pijit.fusion.kernels import FusedGraph, FusedKernel
from pijit.ir.draws import is_draw
from pijit.ir.graph import Node, OpKind
from pijit.ir.printer import format_node
from pijit.ir.serialize import graph_to_json, value_to_json
from pijit.ir.types import TensorType
from pijit.program import control
from pijit.program.buffers import Buffer, Role
from pijit.program.control import Operand, Step
from pijit.program.cores import CoreKind

Lines = Iterator[tuple[str, tuple[Node, ...], int | None]]
"""Each line's text, the nodes that it comes from, and its kernel."""


def place(operand: Operand, buffers: Sequence[Buffer]) -> str:
    """Return an operand as its buffer's name and its offset."""
    offset = f"+{operand.offset}".replace("+-", "-") if operand.offset != 0 else ""
    return f"{buffers[operand.slot]}{offset}"


def _step_text(step: Step, buffers: Sequence[Buffer]) -> str:
    """Return the line for a step other than ``Run``, without the steps nested in it."""
    match step:
        case control.Reserve(_, slot, size):
            return f"reserve {size} bytes in {buffers[slot]}"
        case control.Swap(_, first, second):
            return f"swap {buffers[first]}, {buffers[second]}"
        case control.Extract(_, source, symbol):
            return f"{symbol} = GetTensorData {place(source, buffers)}"
        case control.Check(_, source, that):
            return f"check {place(source, buffers)}: {that!r}"
        case control.Assume(_, value, that):
            return f"assume {value} >= 0: {that!r}"
        case control.Exit(_, number, arguments, integers, is_safepoint):
            values = [*(place(each.operand, buffers) for each in arguments), *map(str, integers)]
            word = "safepoint" if is_safepoint else "exit"
            return f"{word} {number} with {', '.join(values) or 'nothing'}"
        case control.Branch(_, source):
            return f"if {place(source, buffers)} {{"
        case control.Loop(_, symbol, start, stop, by, source, _, serial):
            parts = []
            if symbol:
                bounds = f"{start}, {stop}" if by == 1 else f"{start}, {stop}, {by}"
                parts.append(f"for {symbol} in range({bounds})")
            if source:
                parts.append(f"while {place(source, buffers)}")
            parts.append("{  # one serial task" if serial else "{")
            return " ".join(parts)
    assert isinstance(step, control.HostCall)
    given, taken = (
        ", ".join(place(each.operand, buffers) for each in side)
        for side in (step.arguments, step.results)
    )
    return (
        f"{taken} = {'draw' if is_draw(step.call) else 'host'} {step.call} of {given or 'nothing'}"
    )


def control_lines(fused: FusedGraph, steps: Sequence[Step], run: Callable[[int], Lines]) -> Lines:
    """Yield the control program, with ``run`` giving each function's lines where it runs."""
    nodes = {node.id: node for node in fused.graph.walk()}

    def block(steps: Sequence[Step], indent: str) -> Lines:
        for step in steps:
            if isinstance(step, control.Run):
                for text, origins, kernel in run(step.function):
                    yield indent + text, origins, kernel
                continue
            origin = (nodes[step.node],)
            yield indent + _step_text(step, fused.buffers), origin, None
            if isinstance(step, control.Loop | control.Branch):
                inner = indent + "  "
                if isinstance(step, control.Loop) and step.safepoint:
                    yield from block([step.safepoint], inner)
                yield from block(step.body if isinstance(step, control.Loop) else step.then, inner)
                if isinstance(step, control.Branch) and step.otherwise:
                    yield indent + "} else {", origin, None
                    yield from block(step.otherwise, inner)
                yield indent + "}", (), None

    return block(steps, "")


def steps_to_json(value: Any) -> Any:
    """Return steps, or any part of one, as JSON. A record's ``kind`` names its class."""
    if isinstance(value, TensorType):
        return {"kind": "Type", "text": str(value)}
    if isinstance(value, tuple):
        return list(map(steps_to_json, value))
    if type(value).__module__ != control.__name__:
        return value_to_json(value)
    fields = {name: steps_to_json(part) for name, part in structs.asdict(value).items()}
    return {"kind": type(value).__name__, **fields}


def _heading(kernel: FusedKernel) -> str:
    streamed = kernel.members[-1].along if kernel.is_streamed else None
    axes = []
    for axis, size in enumerate(kernel.extents):
        if axis == streamed:
            axes.append(f"{size} streamed")
        else:
            axes.append(str(size) if axis in kernel.grid else f"{size} whole")
    over = f" over [{', '.join(axes)}]" if kernel.core in (CoreKind.VECTOR, CoreKind.WRAP) else ""
    return f"kernel {kernel.id} on {kernel.core.value}{over} {{"


def _with_sources(node: Node, shown: set[Node]) -> list[Node]:
    """Return the views and constants that a node reads, bar those shown, and mark them shown."""
    found: list[Node] = []
    pending = list(node.inputs)
    while pending:
        value = pending.pop()
        if value not in shown and value.op.kind in (OpKind.VIEW, OpKind.SOURCE, OpKind.RESULT):
            shown.add(value)
            found.append(value)
            pending += value.inputs
    return sorted(found, key=lambda value: value.id)


def fused_lines(fused: FusedGraph) -> Lines:
    """Yield the listing: the inputs, then the control program with its kernels in place."""
    shown = set(fused.graph.inputs)

    def with_home(node: Node, arrow: str) -> str:
        has_home = node in fused.homes and node.op.kind is not OpKind.VIEW
        home = f"  {arrow} {fused.buffers[fused.homes[node]]}" if has_home else ""
        return format_node(node) + home

    def segment(number: int) -> Lines:
        for kernel in fused.segments[number]:
            yield _heading(kernel), tuple(member.node for member in kernel.members), kernel.id
            if kernel.why_on_host:
                note = f"  # left to NumPy: {kernel.why_on_host}"
                yield note, (kernel.members[0].node,), kernel.id
            for node in (member.node for member in kernel.members):
                for source in _with_sources(node, shown):
                    yield f"  {with_home(source, '<-')}", (source,), kernel.id
                shown.add(node)
                yield f"  {with_home(node, '->')}", (node,), kernel.id
                for consumer, why in fused.refusals.get(node, {}).items():
                    yield f"  # not fused with kernel {consumer.id}: {why}", (node,), kernel.id
            yield "}", (), kernel.id

    for node in fused.graph.inputs:
        yield with_home(node, "<-"), (node,), None
    yield from control_lines(fused, fused.steps, segment)


def fused_to_json(fused: FusedGraph) -> dict[str, Any]:
    """Return the graph with its kernels, its refusals to fuse and its control program."""
    workspaces = (buffer for buffer in fused.buffers if buffer.role is Role.WORKSPACE)
    return {
        "graph": graph_to_json(fused.graph),
        "kernels": [
            {
                "id": kernel.id,
                "core": kernel.core.value,
                "extents": value_to_json(tuple(kernel.extents)),
                "grid_axes": sorted(kernel.grid),
                "nodes": [member.node.id for member in kernel.members],
                "why_on_host": kernel.why_on_host or None,
                "stores": {
                    str(member.node.id): str(fused.buffers[fused.homes[member.node]])
                    for member in kernel.members
                    if member.stored
                },
            }
            for kernel in fused.kernels
        ],
        "refusals": [
            {"node": node.id, "kernel": kernel.id, "reason": why}
            for node, reasons in fused.refusals.items()
            for kernel, why in reasons.items()
        ],
        "workspaces": [value_to_json(buffer.size) for buffer in workspaces],
        "segments": [[kernel.id for kernel in segment] for segment in fused.segments],
        "control": steps_to_json(fused.steps),
    }
