"""Lists each stage of a graph as a trace stores it: linked lines of text, and JSON."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pijit.backends.protocol import Lowering
from pijit.encoding import schema
from pijit.encoding.decoder import EncodedBlock
from pijit.encoding.disassembler import DisassembledRecord, disassemble
from pijit.fusion.dump import Lines, fused_lines, fused_to_json
from pijit.ir import printer
from pijit.ir.graph import NO_ORIGIN, Graph
from pijit.ir.serialize import graph_to_json
from pijit.passes.driver import PassResult
from pijit.program import control
from pijit.recording.timeline import origins
from pijit.tiling.dump import memory_lines, memory_to_json, tiled_lines
from pijit.tiling.serialize import tiled_to_json
from pijit.trace.events import Line
from pijit.trace.regions import nested_by_indent

if TYPE_CHECKING:
    from pijit.native.executor import NativeFunction  # Importing it would load LLVM.


class StageListing(NamedTuple):
    """One stage of a graph. Only a pass has ``rewrites`` and a ``rule``."""

    name: str
    lines: list[Line] | None = None
    """None for a stage that changed nothing."""
    data: Any = None
    rewrites: list[tuple[int, int | None]] | None = None
    rule: str = ""


def _linked(lines: Lines) -> list[Line]:
    return nested_by_indent(
        Line(text, tuple(origins(nodes)), nodes[0].id if len(nodes) == 1 else None, kernel)
        for text, nodes, kernel in lines
    )


def _of_graph(name: str, graph: Graph) -> StageListing:
    lines = _linked((text, (node,) if node else (), None) for text, node in printer.lines(graph))
    return StageListing(name, lines, graph_to_json(graph))


def _after(result: PassResult) -> StageListing:
    rewrites = [(old.id, new.id if new else None) for old, new in result.rewrites]
    listing = _of_graph(result.name, result.graph) if rewrites else StageListing(result.name)
    return listing._replace(rewrites=rewrites, rule=result.rule)


def _encoded_lines(lowering: Lowering, rows: list[DisassembledRecord]) -> Iterator[Line]:
    """Yield a line for each encoded record, linked to the steps of all kernels that share it."""
    block = EncodedBlock(lowering.encoded)
    linked: dict[int, tuple[int | None, dict[int, None]]] = {}
    identify = {
        id(block.record(r.table, r.number)): r
        for r in rows
        if r.table in _LINKED and r.number is not None
    }
    module, by_id = block.record("module", 0), {n.id: n for n in lowering.fused.graph.walk()}
    for step in control.walk(module.steps):
        if not isinstance(step, control.Run):
            linked[identify[id(step)].start] = None, {by_id[step.node].origin: None}
    for operation, built in zip(module.operations, lowering.tiling.programs, strict=True):
        pairs = [(operation, built.origins), (operation.program, built.origins)]
        pairs += [
            (op, (node,)) for op, node in zip(operation.program.ops, built.origins, strict=True)
        ]
        for record, nodes in pairs:
            _, steps = linked.setdefault(identify[id(record)].start, (operation.kernel, {}))
            steps.update(dict.fromkeys(node.origin for node in nodes))
    for row in rows:
        name = row.table if row.number is None else f"{row.table}[{row.number}]"
        fields = " ".join(f"{key}={_plain(value)}" for key, value in row.fields.items())
        fields = f"{row.label} {fields}".lstrip()
        kernel, steps = linked.get(row.start, (None, {}))
        yield Line(
            f"{row.start:06x}  {name:<17} {fields}",
            tuple(step for step in steps if step != NO_ORIGIN),
            None,
            kernel,
        )


_LINKED = ("operations", "callees", "instructions", *schema.STEP.tables)


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_plain, value))}]"
    return "-" if value in (None, "") else str(value)


def _encoded(lowering: Lowering) -> StageListing:
    rows = list(disassemble(lowering.encoded))
    data = {
        "size": len(lowering.encoded),
        "base64": base64.b64encode(lowering.encoded).decode(),
        "rows": [row._asdict() | {"ranges": row.ranges()} for row in rows],
    }
    return StageListing("encoded", list(_encoded_lines(lowering, rows)), data)


def _on_cpu(lines: Lines, loop_notes: Mapping[int, str]) -> list[Line]:
    """Link the CPU's lines, with notes on loops. Kernel numbers are only for the NPU's."""

    def noted() -> Lines:
        for text, nodes, kernel in lines:
            note = loop_notes.get(nodes[0].id) if nodes and kernel is None else None
            yield f"{text.partition('  # ')[0]}  # {note}" if note else text, nodes, None

    return _linked(noted())


def cpu_tiles_listing(cpu: Lowering, loop_notes: Mapping[int, str]) -> StageListing:
    lines = _on_cpu(tiled_lines(cpu.fused, cpu.tiling), loop_notes)
    return StageListing("cpu_tiled", lines, tiled_to_json(cpu.tiling))


def cpu_listings(cpu: Lowering, native: NativeFunction, has_tiles: bool) -> Iterator[StageListing]:
    notes = native.loop_notes
    data = fused_to_json(cpu.fused) | {"loops": [{"node": n, "runs": notes[n]} for n in notes]}
    yield StageListing("cpu_fused", _on_cpu(fused_lines(cpu.fused), notes), data)
    if has_tiles:
        yield cpu_tiles_listing(cpu, notes)


def graph_listings(captured: Graph, passes: Sequence[PassResult]) -> Iterator[StageListing]:
    yield _of_graph("captured", captured)
    yield from map(_after, passes)
    yield StageListing("optimized")


def npu_listings(npu: Lowering) -> Iterator[StageListing]:
    yield from map(_after, npu.passes)
    yield StageListing("fused", _linked(fused_lines(npu.fused)), fused_to_json(npu.fused))
    yield StageListing(
        "tiled", _linked(tiled_lines(npu.fused, npu.tiling)), tiled_to_json(npu.tiling)
    )
    lines = _linked(memory_lines(npu.fused, npu.tiling, npu.target))
    yield StageListing("memory", lines, memory_to_json(npu.fused, npu.tiling))
    yield _encoded(npu)
