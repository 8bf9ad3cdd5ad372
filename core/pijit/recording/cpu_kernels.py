"""Describes each kernel of a native graph: its instructions, and what may hold it back.

A loop that runs inline counts as one kernel, with all that is in it, since it is timed as one.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pijit.backends.protocol import Lowering
from pijit.fusion import axes as axis_maps
from pijit.fusion.kernels import FusedKernel
from pijit.ir import ops, summation
from pijit.ir.graph import NO_ORIGIN, OpKind
from pijit.native.control.loops import is_inline
from pijit.native.executor import NativeFunction
from pijit.native.kernels import lanes
from pijit.native.kernels.terms import axes_of, window_of
from pijit.native.llvm import places, registers
from pijit.native.llvm.places import NodePlace, Place
from pijit.native.routines import codegen as routines
from pijit.program import control
from pijit.program.control import Step
from pijit.program.cores import CoreKind
from pijit.program.module import Module
from pijit.program.tiles import ORDERED, TileProgram
from pijit.recording.assembly import CONTROL, Assembly, Rows, Steps
from pijit.recording.listings import StageListing
from pijit.recording.timeline import origins
from pijit.trace.events import CpuKernel, Line

_DEFINITION = re.compile(r"define [^@]*@(\w+)\(")
_IN_ORDER = {
    "scan": "each running total needs the one before it",
    "scatter": "it stores at computed indices, which may repeat, so it goes in order",
    "place": "where each value comes from depends on the mask so far",
    "compress": "where each value goes depends on the mask so far",
}
_BY_NUMPY = "NumPy runs it, and pijit makes no code for it"
_ROUTINE = "It calls ready-made machine code, with no Python in between. That code is not listed"
_TAKES_PARTS = "it must shuffle the real and imaginary parts of complex numbers"
_BESIDE_BLAS = "its loop keeps the threads of NumPy's matrix library spinning on the other cores"
_GATHERS = "it reads at computed indices, element by element"


def kernels_in(module: Module, steps: Sequence[Step]) -> list[int]:
    runs = (step for step in control.walk(steps) if isinstance(step, control.Run))
    return [each.kernel for run in runs for each in module.functions[run.function].operations]


def timed_parts(
    module: Module, steps: Sequence[Step]
) -> Iterator[int | control.Loop | control.HostCall]:
    """Yield each kernel, inline loop and host op that is in no inline loop."""
    for step in steps:
        if isinstance(step, control.Run):
            yield from kernels_in(module, [step])
        elif isinstance(step, control.Branch):
            yield from timed_parts(module, step.then + step.otherwise)
        elif isinstance(step, control.Loop):
            yield from [step] if is_inline(module, step.body) else timed_parts(module, step.body)
        elif isinstance(step, control.HostCall):
            yield step


def _on_vectors(program: TileProgram, is_complex: bool) -> tuple[str, list[str]]:
    """Return why a kernel would have no vectors, and what slows those that it has."""
    if program.ops[0].opcode in ORDERED:
        return _IN_ORDER[program.ops[0].opcode], []
    if program.core is not CoreKind.VECTOR:
        return "", []
    body = [op for op in program.ops if op.result]
    axis = lanes.vector_axis(body, axes_of(program, body), registers.host().size)
    if axis is None:
        return f"it works on at most {lanes.MAX_SCALAR_ELEMENTS} numbers", []
    notes = []
    for op in body:
        window = window_of(op)
        if (
            window
            and axis in window.axes
            and (stride := window.raw.strides[axis]) not in (0, 1, -1)
        ):
            apart = f"{abs(stride):,} apart" if isinstance(stride, int) else "apart"
            gaps = f"it takes elements that lie {apart} in memory, not side by side"
            notes.append(_TAKES_PARTS if is_complex and stride == 2 else gaps)
        elif op.opcode == ops.GATHER.name and any(axis in x.axes for x in op.operands[1:]):
            notes.append(_GATHERS)
        elif op.is_reduction and op.axis == axis and op.method == summation.SEQUENTIAL:
            notes.append("it joins its total one element at a time, to round as NumPy does")
    why = notes[0] if notes else "this CPU has no vector instruction for its ops"
    return why, list(dict.fromkeys(notes))


def _why_one_task(kernel: FusedKernel, program: TileProgram) -> str:
    if program.ops[0].opcode in ORDERED:
        return _IN_ORDER[program.ops[0].opcode]
    if program.tasks != 1:
        return ""
    if kernel.grid or not kernel.extents:
        return "it is too small to cut into tasks"
    reductions = [each for each in kernel.members if each.along is not None]
    total = next((each for each in reductions if not axis_maps.used(each.axes)), None)
    if total is None:
        return "each of its axes is one that some op needs whole, so it is one task"
    why = f"its {total.node.op.name} to one number needs all the elements, so it is one task"
    others = (each for each in kernel.members if each.node.op.kind is OpKind.ELEMENTWISE)
    return f"{why}, with the ops that are fused with that" if any(others) else why


def _why_trips_stay_apart(loop: control.Loop) -> str:
    """Return what in a loop may have kept LLVM from doing several trips in one instruction."""
    inside = list(control.walk([loop]))
    kinds = set(map(type, inside))
    loops = [step for step in inside if isinstance(step, control.Loop)]
    obstacles = {
        "a test of data may end it": any(each.source for each in loops),
        "it branches on data": control.Branch in kinds,
        "it checks an index or a number in each trip": kinds & {control.Check, control.Assume},
        "it draws random numbers in order": control.HostCall in kinds,
    }
    found = [text for text, holds in obstacles.items() if holds]
    cause = " and ".join(found) or "a trip may need the result of the one before"
    return f"each trip works on few numbers, and LLVM did not join trips. A likely cause: {cause}"


class CpuCode:
    """The ``kernels`` of one graph, and its listings of LLVM IR and of assembly."""

    def __init__(self, cpu: Lowering, native: NativeFunction) -> None:
        self._cpu, self._native, self._module = cpu, native, cpu.tiling.module
        self._fused = cpu.fused.kernels
        self._nodes = {node.id: node for node in cpu.fused.graph.walk()}
        self._programs = {each.kernel: each.program for each in self._module.operations}
        self._tile_steps = [
            {op.result.magic: node.origin for op, node in pairs if op.result}
            for pairs in (zip(x.program.ops, x.origins, strict=True) for x in cpu.tiling.programs)
        ]
        self._sharing: dict[str, list[int]] = defaultdict(list)
        for kernel, names in native.kernel_names.items():
            for name in names:
                self._sharing[name].append(kernel)
        self._assembly = Assembly(native.assembly())
        parts = timed_parts(self._module, self._module.steps)
        self.kernels = [*map(self._describe, parts), self._control_program()]

    def _steps_of(self, place: Place, kernels: Sequence[int] = ()) -> Steps:
        """Return the steps of a place in the control program, or in these kernels' function."""
        if isinstance(place, NodePlace):
            found = {node.origin for node in [self._nodes.get(place.node)] if node}
        else:
            tables = (self._tile_steps[kernel] for kernel in kernels or [place.kernel])
            found = {table.get(place.magic, NO_ORIGIN) for table in tables}
        return tuple(sorted(found - {NO_ORIGIN}))

    def _functions(self, kernel: int) -> list[Rows]:
        names = sorted(self._native.kernel_names.get(kernel, ()), reverse=True)
        own = (
            self._assembly.of_function(x, lambda at: self._steps_of(at, [kernel])) for x in names
        )
        return [rows for each in own for rows in each]

    def _describe(self, part: int | control.Loop | control.HostCall) -> CpuKernel:
        if isinstance(part, int):
            return self._kernel(part)
        node = self._nodes[part.node]
        if isinstance(part, control.Loop):
            return self._loop(part)
        name = node.attrs["call"].partition("(")[0]
        if node.op is ops.HOST and routines.bound(part):
            return CpuKernel("routine", None, node.id, [name], origins([node]), [], _ROUTINE, "")
        if node.op is ops.DRAW:
            why = "a generator gives its numbers one after another"
            code = self._assembly.of_control([NodePlace(node.id)], self._steps_of)
            return CpuKernel("draw", None, node.id, [name], origins([node]), code, why, why)
        return CpuKernel(
            "host op", None, node.id, [name], origins([node]), [], _BY_NUMPY, _BY_NUMPY
        )

    def _kernel(self, number: int) -> CpuKernel:
        kernel, program = self._fused[number], self._programs[number]
        nodes = [member.node for member in kernel.members]
        head = number, None, [node.op.name for node in nodes], origins(nodes)
        if kernel.core is CoreKind.HOST:
            return CpuKernel("host op", *head, [], _BY_NUMPY, _BY_NUMPY, [kernel.why_on_host])
        code = self._functions(number) + self._assembly.of_control([number], self._steps_of)
        is_complex = any(x.root.type.dtype.kind == "c" for node in nodes for x in node.inputs)
        why_scalar, notes = _on_vectors(program, is_complex)
        is_beside_blas = number in self._native.beside_blas
        why_alone = _BESIDE_BLAS if is_beside_blas else _why_one_task(kernel, program)
        return CpuKernel("kernel", *head, code, why_scalar, why_alone, notes)

    def _loop(self, loop: control.Loop) -> CpuKernel:
        kernels = kernels_in(self._module, [loop])
        steps = (step for step in control.walk([loop]) if not isinstance(step, control.Run))
        code = self._assembly.of_control(
            [*kernels, *(NodePlace(step.node) for step in steps)], self._steps_of
        )
        code += [rows for kernel in kernels for rows in self._functions(kernel)]
        inside = [x for x in self._nodes[loop.node].with_contents() if x.op.kind is not OpKind.VIEW]
        names = [
            member.node.op.name for kernel in kernels for member in self._fused[kernel].members
        ]
        why_scalar = _why_trips_stay_apart(loop)
        if self._native.is_hasty:
            why_scalar = "it was expected to run only briefly, so LLVM did not optimize it"
        why = "its trips run one after another, and each is too small to share"
        return CpuKernel("loop", None, loop.node, names, origins(inside), code, why_scalar, why)

    def _control_program(self) -> CpuKernel:
        code = self._assembly.of_function(CONTROL, self._steps_of)
        why = "it runs the graph's loops and branches, and starts the kernels"
        return CpuKernel("control program", None, None, [], [], code, why, why)

    def _header_steps(self, function: str) -> Steps:
        programs = (self._cpu.tiling.programs[each] for each in self._sharing.get(function, ()))
        return tuple(origins([node for program in programs for node in program.origins]))

    def _ir_lines(self) -> Iterator[Line]:
        kernels: Sequence[int] = ()
        known: dict[Place | None, Steps] = {}
        for text, place in places.lines_of_ir(self._native.llvm_ir):
            if match := _DEFINITION.match(text):
                kernels, known = self._sharing.get(match[1], ()), {}
                yield Line(text, self._header_steps(match[1]))
                continue
            if place not in known:
                known[place] = self._steps_of(place, kernels) if place else ()
            yield Line(text, known[place])

    def _assembly_lines(self) -> list[Line]:
        served: dict[tuple[int, int], set[int]] = defaultdict(set)
        for first, count, steps in (rows for each in self.kernels for rows in each.code):
            served[first, count].update(steps)
        by_row = {}
        for (first, count), own in served.items():
            by_row.update(dict.fromkeys(range(first, first + count), tuple(sorted(own))))
        by_row |= {row: self._header_steps(name) for name, row in self._assembly.headers.items()}
        lines = enumerate(self._assembly.lines)
        return [Line(text.expandtabs(8), by_row.get(row, ())) for row, text in lines]

    def listings(self) -> Iterator[StageListing]:
        """Yield the ``llvm`` and ``assembly`` stages, with each instruction linked to its steps."""
        lines = list(self._ir_lines())
        yield StageListing("llvm", lines, {"text": "\n".join(line.text for line in lines)})
        text = "".join(f"{line}\n" for line in self._assembly.lines)
        yield StageListing("assembly", self._assembly_lines(), {"text": text})
