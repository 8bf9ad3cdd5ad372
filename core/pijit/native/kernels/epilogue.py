"""Emits what follows a matrix product in its task: vector loops over its tile in scratch."""

from collections.abc import Sequence

from msgspec.structs import replace

from pijit.ir.symbolic import Dim
from pijit.native.kernels.elements import TileMemory, moved, windows_of
from pijit.native.kernels.nests import LoopNestEmitter
from pijit.native.kernels.plan import plan
from pijit.native.kernels.terms import axes_of, result_of
from pijit.native.llvm import registers
from pijit.native.llvm.builder import Index
from pijit.native.math.indices import IndexEmitter
from pijit.program.tiles import COPY_IN, TileOp, TileProgram


class Epilogue:
    """The ops after a product, for up to ``rows`` rows that are ``pitch`` elements apart.

    ``shape`` is the whole product's. The program has its axes, except those of length 1.
    """

    def __init__(
        self,
        program: TileProgram,
        body: Sequence[TileOp],
        shape: Sequence[Dim],
        rows: int,
        pitch: int,
    ) -> None:
        own, last = [axis for axis, length in enumerate(shape) if length != 1], len(shape) - 1
        self.positions = {axis: position for position, axis in enumerate(own)}
        tile, strides = result_of(body[0]), {last: 1, last - 1: pitch}
        raw = replace(
            tile.raw,
            shape=tuple(shape[axis] for axis in own),
            strides=tuple(strides.get(axis, 0) for axis in own),
        )
        self.source = replace(tile, raw=raw)
        self.body = [TileOp(COPY_IN, tile, (self.source,)), *body[1:]]
        axes = axes_of(program, self.body)
        for position in axes.keys() - {self.positions[last]}:
            is_rows = position == self.positions[last - 1]
            axes[position] = axes[position].in_parts(rows if is_rows else 1)
        self.plan = plan(self.body, axes, registers.host(), stages=False)

    def emit(
        self,
        pointers: Sequence[str],
        indices: IndexEmitter,
        totals: str,
        place: Sequence[Index],
        size: tuple[Index, Index],
        scratch: str,
    ) -> int:
        """Emit the loops for the rows at ``totals``, from ``place`` on. Return the scratch used."""
        code, positions = indices.code, self.positions
        starts = {positions[axis]: at for axis, at in enumerate(place) if axis in positions}
        lengths = [*[1] * (len(place) - 1), *size]
        extents = {position: lengths[axis] for axis, position in positions.items()}
        windows = moved(code, self.body[1:], windows_of(self.body, pointers, indices), starts)
        apart = (
            indices(stride * self.source.raw.dtype.itemsize) for stride in self.source.raw.strides
        )
        windows[self.source.magic] = TileMemory(totals, dict(enumerate(apart)))
        return LoopNestEmitter(self.plan, indices, windows, extents, scratch, starts).generate()
