"""Tiles every kernel of a fused graph, and decides which loops are one task."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs
from msgspec.structs import replace

from pijit.errors import DeviceError
from pijit.fusion.kernels import FusedGraph, FusedKernel
from pijit.fusion.sums import is_one_task
from pijit.ir import ops
from pijit.ir.graph import OpKind
from pijit.ir.symbolic import product
from pijit.program import control
from pijit.program.control import Step
from pijit.program.cores import CoreKind
from pijit.program.dependencies import find_successors
from pijit.program.functions import DeviceFunction, make_function
from pijit.program.module import Module
from pijit.program.operations import Operation
from pijit.program.tiles import TileProgram
from pijit.targets import Target
from pijit.tiling.builder import BuiltProgram, DoesNotFit, ProgramBuilder
from pijit.tiling.matmul import tile_cube_op
from pijit.tiling.sharing import wanted_tasks
from pijit.tiling.vector import reduction_attrs, tile_vector_kernel


class Tiling(NamedTuple):
    """The result of tiling."""

    module: Module
    programs: list[BuiltProgram]
    """One for each kernel, with the origins and placements that executors do not need."""


def _tile_whole_op(fused: FusedGraph, kernel: FusedKernel, target: Target) -> BuiltProgram:
    """Return a program of one task with one op, on whole tensors in global memory."""
    (member,), builder = kernel.members, ProgramBuilder(target, kernel.core)
    values = (member.target, *(value for value, _ in member.reads()))
    tensors = [builder.whole(fused.operand(value), value.type) for value in values]
    attrs = {name: value for name, value in member.node.attrs.items() if name != "count"}
    if member.node.op.kind is OpKind.REDUCTION:
        attrs = reduction_attrs(member.node, attrs["axes"][0])
    builder.emit(member.node, member.node.op.name, *tensors, **attrs)
    return builder.finish(())


def _tile_kernel(
    fused: FusedGraph, kernel: FusedKernel, target: Target, tasks: int
) -> BuiltProgram:
    node = kernel.members[0].node
    try:
        if kernel.core is CoreKind.CUBE:
            return tile_cube_op(fused, node, target)
        if kernel.core is CoreKind.HOST or is_one_task(target, node):
            return _tile_whole_op(fused, kernel, target)
        return tile_vector_kernel(fused, kernel, target, tasks)
    except DoesNotFit as error:
        raise DeviceError(f"kernel {kernel.id} does not fit {target.name}: {error}") from None


def _is_too_small_to_share(loop: control.Loop, functions: Sequence[DeviceFunction]) -> bool:
    """Return whether a loop has no host op, and only vector kernels of at most one task.

    A dispatch for each of those would cost more than it could gain.
    """
    steps = list(control.walk(loop.body))
    runs = (functions[step.function] for step in steps if isinstance(step, control.Run))
    programs = (operation.program for function in runs for operation in function.operations)
    return not any(isinstance(step, control.HostCall) for step in steps) and all(
        program.core is CoreKind.VECTOR and program.tasks in (0, 1) for program in programs
    )


def _with_serial_loops(
    steps: Sequence[Step], functions: Sequence[DeviceFunction]
) -> tuple[Step, ...]:
    """Return the steps with each outermost loop that is too small to share marked serial."""

    def marked(step: Step) -> Step:
        if isinstance(step, control.Branch):
            then, otherwise = (
                _with_serial_loops(s, functions) for s in (step.then, step.otherwise)
            )
            return replace(step, then=then, otherwise=otherwise)
        if not isinstance(step, control.Loop):
            return step
        if _is_too_small_to_share(step, functions):
            return replace(step, serial=True)
        return replace(step, body=_with_serial_loops(step.body, functions))

    return tuple(map(marked, steps))


def _stitchable(fused: FusedGraph) -> set[FusedKernel]:
    """Return the kernels of the counted loops that have no other control flow in them."""
    plain = control.Run | control.Swap | control.Reserve
    loops = (step for step in control.walk(fused.steps) if isinstance(step, control.Loop))
    bodies = (
        loop.body
        for loop in loops
        if not loop.source and all(isinstance(step, plain) for step in loop.body)
    )
    runs = (step for body in bodies for step in body if isinstance(step, control.Run))
    return {kernel for run in runs for kernel in fused.segments[run.function]}


def _tile_for_trips(
    fused: FusedGraph, kernel: FusedKernel, target: Target, tasks: int
) -> BuiltProgram:
    """Tile a stitchable kernel. With caches, small tiles are still there for the next trip."""
    size, whole = product(kernel.extents), target.vector.tile_elements
    is_long = isinstance(size, int) and size >= 2 * whole
    if not (target.has_caches and is_long and kernel.core is CoreKind.VECTOR):
        return _tile_kernel(fused, kernel, target, tasks)
    vector = structs.replace(target.vector, tile_elements=whole // 4)
    built = _tile_kernel(fused, kernel, structs.replace(target, vector=vector), tasks)
    return built._replace(note=f"{built.note}; small, so that the next trip finds it in cache")


def tile(fused: FusedGraph, target: Target) -> Tiling:
    """Return the module of a fused graph, or raise ``DeviceError`` if a kernel cannot fit."""
    stitchable = _stitchable(fused)
    programs = [
        (_tile_for_trips if kernel in stitchable else _tile_kernel)(fused, kernel, target, tasks)
        for segment in fused.segments
        for kernel, tasks in wanted_tasks(segment).items()
    ]
    shared: dict[TileProgram, TileProgram] = {}
    functions = []
    for segment in fused.segments:
        built = [(kernel.id, programs[kernel.id]) for kernel in segment]
        operations = [
            Operation(kernel, shared.setdefault(each.program, each.program), each.operands)
            for kernel, each in built
        ]
        functions.append(make_function(operations, find_successors(operations), fused.buffers))
    outputs = tuple(fused.homes[output] for output in fused.graph.outputs)
    steps = _with_serial_loops(fused.steps, functions)
    undefined = tuple(sorted({g for node, g in fused.groups.items() if node.op is ops.EMPTY}))
    module = Module(
        fused.graph.name, tuple(fused.buffers), outputs, tuple(functions), steps, undefined
    )
    return Tiling(module, programs)
