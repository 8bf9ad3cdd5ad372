"""Tiles every kernel of a fused graph."""

from typing import NamedTuple

from pijit.errors import DeviceError
from pijit.fusion.kernels import Core, FusedGraph, Kernel
from pijit.targets import Target
from pijit.tiling.builder import BuiltProgram, DoesNotFit
from pijit.tiling.dependencies import find_edges
from pijit.tiling.matmul import tile_cube_op, tile_host_op
from pijit.tiling.program import Operation, TiledFunction, TileProgram
from pijit.tiling.vector import tile_vector_kernel


class Tiling(NamedTuple):
    function: TiledFunction
    programs: list[BuiltProgram]
    """One for each operation, with the origins and placements that executors do not need."""


def _tile_kernel(fused: FusedGraph, kernel: Kernel, target: Target) -> BuiltProgram:
    try:
        if kernel.core is Core.VECTOR:
            return tile_vector_kernel(fused, kernel, target)
        tile_op = tile_cube_op if kernel.core is Core.CUBE else tile_host_op
        return tile_op(fused, kernel.members[0].node, target)
    except DoesNotFit as error:
        raise DeviceError(f"kernel {kernel.id} does not fit {target.name}: {error}") from None


def tile(fused: FusedGraph, target: Target) -> Tiling:
    programs = [_tile_kernel(fused, kernel, target) for kernel in fused.kernels]
    shared: dict[TileProgram, TileProgram] = {}
    operations = tuple(
        Operation(kernel, shared.setdefault(built.program, built.program), built.operands)
        for kernel, built in enumerate(programs)
    )
    outputs = tuple(fused.homes[output] for output in fused.graph.outputs)
    buffers, edges = tuple(fused.buffers), find_edges(operations)
    return Tiling(TiledFunction(fused.graph.name, buffers, outputs, operations, edges), programs)
