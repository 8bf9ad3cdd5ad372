"""A fused graph as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from pijit.fusion.kernels import Core, FusedGraph, Kernel, Role
from pijit.ir.graph import Kind, Node
from pijit.ir.printer import format_node
from pijit.ir.serialize import graph_to_json

Lines = Iterator[tuple[str, tuple[Node, ...], int | None]]
"""Each line's text, the nodes that it comes from, and its kernel."""


def _heading(kernel: Kernel) -> str:
    axes = (f"{n}{'' if a in kernel.grid else ' whole'}" for a, n in enumerate(kernel.extents))
    over = f" over [{', '.join(axes)}]" if kernel.core is Core.VECTOR else ""
    return f"kernel {kernel.id} on {kernel.core.value}{over} {{"


def _with_sources(node: Node, shown: set[Node]) -> list[Node]:
    """The views and constants that a member reads and that no earlier line has shown."""
    found: list[Node] = []
    pending = list(node.inputs)
    while pending:
        if (value := pending.pop()) not in shown and value.op.kind in (Kind.VIEW, Kind.SOURCE):
            shown.add(value)
            found.append(value)
            pending += value.inputs
    return sorted(found, key=lambda value: value.id)


def fused_lines(fused: FusedGraph) -> Lines:
    for node in fused.graph.inputs:
        yield f"{format_node(node)}  <- {fused.buffers[fused.homes[node]]}", (node,), None
    shown = set(fused.graph.inputs)
    for kernel in fused.kernels:
        yield _heading(kernel), tuple(member.node for member in kernel.members), kernel.id
        for member in kernel.members:
            node = member.node
            for source in _with_sources(node, shown):
                yield f"  {format_node(source)}", (source,), kernel.id
            shown.add(node)
            home = f"  -> {fused.buffers[fused.homes[node]]}" if member.stored else ""
            yield f"  {format_node(node)}{home}", (node,), kernel.id
            if node in fused.refusals:
                yield f"  # not fused onward: {fused.refusals[node]}", (node,), kernel.id
        yield "}", (), kernel.id


def fused_to_json(fused: FusedGraph) -> dict[str, Any]:
    return {
        "graph": graph_to_json(fused.graph),
        "kernels": [
            {
                "id": kernel.id,
                "core": kernel.core.value,
                "extents": kernel.extents,
                "grid_axes": sorted(kernel.grid),
                "nodes": [member.node.id for member in kernel.members],
                "stores": {
                    str(member.node.id): str(fused.buffers[fused.homes[member.node]])
                    for member in kernel.members
                    if member.stored
                },
            }
            for kernel in fused.kernels
        ],
        "refusals": [{"node": node.id, "reason": why} for node, why in fused.refusals.items()],
        "workspaces": [buffer.size for buffer in fused.buffers if buffer.role is Role.WORKSPACE],
    }
