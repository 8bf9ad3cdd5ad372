"""Tile programs for matrix products: on cube cores, or whole on the host."""

from collections.abc import Sequence

from pijit.fusion.kernels import Core, FusedGraph
from pijit.ir.graph import Node
from pijit.ir.symbolic import Dim, static_all, symbol
from pijit.ir.windows import window
from pijit.targets import Target
from pijit.tiling import program
from pijit.tiling.builder import BuiltProgram, Cut, DoesNotFit, ProgramBuilder
from pijit.tiling.program import LogicalTensor, Memory, Operand


def _window(
    builder: ProgramBuilder, fused: FusedGraph, value: Node, strides: Sequence[Dim], cuts: list[Cut]
) -> LogicalTensor:
    operand = Operand(fused.homes[value], window(value).offset)
    return builder.window(value.type.dtype, operand, strides, cuts)


def tile_host_op(fused: FusedGraph, node: Node, target: Target) -> BuiltProgram:
    builder = ProgramBuilder(target, Core.HOST)
    tensors = [
        _window(builder, fused, x, x.type.strides, [Cut(n, n) for n in static_all(x.type.shape)])
        for x in (node, *node.inputs)
    ]
    builder.emit(node, node.op.name, *tensors)
    return builder.finish(())


def tile_cube_op(fused: FusedGraph, node: Node, target: Target) -> BuiltProgram:
    assert target.cube is not None
    sizes = list(target.cube.tile)
    while True:
        try:
            return _build(fused, node, target, sizes)
        except DoesNotFit:
            if max(sizes) == 1:
                raise
            sizes[sizes.index(max(sizes))] = (max(sizes) + 1) // 2


def _build(fused: FusedGraph, node: Node, target: Target, sizes: list[int]) -> BuiltProgram:
    """Each task owns one tile of the result, and accumulates it in L0C along K."""
    left, right = (operand.type for operand in node.inputs)
    has_rows, has_columns = left.rank > 1, right.rank > 1
    batch = static_all(node.type.shape)[: node.type.rank - has_rows - has_columns]
    extents = static_all(
        (left.shape[-2] if has_rows else 1, left.shape[-1], right.shape[-1] if has_columns else 1)
    )
    indices = (
        program.grid_index(len(batch)),
        symbol(program.LOOP_INDEX),
        program.grid_index(len(batch) + 1),
    )
    m, k, n = (Cut(e, min(e, s), i) for e, s, i in zip(extents, sizes, indices, strict=True))
    batches = [Cut(extent, 1, program.grid_index(axis)) for axis, extent in enumerate(batch)]
    builder = ProgramBuilder(target, Core.CUBE)
    dtype = node.type.dtype

    def global_tile(value: Node, strides: tuple[Dim, ...], *cuts: Cut) -> LogicalTensor:
        padded = (0,) * (len(batch) + 2 - len(strides)) + strides
        return _window(builder, fused, value, padded, [*batches, *cuts])

    def fetch(value: Node, strides: tuple[Dim, ...], memory: Memory, *cuts: Cut) -> LogicalTensor:
        staged, ready = (builder.tile(dtype, at, [*batches, *cuts]) for at in (Memory.L1, memory))
        builder.emit(node, program.COPY_IN, staged, global_tile(value, strides, *cuts))
        builder.emit(node, program.MOVE, ready, staged)
        return ready

    total = builder.tile(dtype, Memory.L0C, [*batches, m, n])
    builder.emit(node, program.FILL, total, value=bytes(dtype.itemsize))
    builder.emit(node, program.LOOP, None, scalar=k.count)
    a = fetch(node.inputs[0], left.strides, Memory.L0A, m, k)
    b = fetch(node.inputs[1], right.strides + (0,) * (not has_columns), Memory.L0B, k, n)
    builder.emit(node, program.MATMUL_ADD, total, a, b)
    builder.emit(node, program.END_LOOP, None)
    core = iter(node.type.strides[len(batch) :])
    strides = (*node.type.strides[: len(batch)], next(core) if has_rows else 0, next(core, 0))
    builder.emit(node, program.COPY_OUT, global_tile(node, strides, m, n), total)
    return builder.finish([cut.count for cut in (*batches, m, n)])
