"""One task of a matrix product: a tile of the result, with its elementwise epilogue.

For each block of the depth, the right operand is packed into panels that stay in the second-level
cache. A few rows of the left one at a time, which stay in the first, meet every panel. After the
last block, the epilogue takes those rows of the result while they too are in cache.

An element's terms are added in an order that depends on the blocks of the depth alone.
"""

from collections.abc import Sequence
from dataclasses import replace

from pijit.ir.symbolic import Dim, call, substitute
from pijit.native import registers
from pijit.native.builder import Index
from pijit.native.indices import Indices
from pijit.native.microkernel import Block, microkernel
from pijit.native.nests import SCRATCH_ALIGNMENT, Cells, Nest, windows_of
from pijit.native.packing import Panels, packer
from pijit.native.plan import plan
from pijit.native.terms import axes_of, result_of, window_of
from pijit.tiling.program import COPY_IN, END_LOOP, LOOP_INDEX, TileOp, TileProgram, grid_name
from pijit.tiling.tensors import LogicalTensor

PACKED_LEFT_PANELS = 16
"""If the left operand's rows are not runs in memory, this many panels are packed at a time."""


class _Product:
    def __init__(
        self, program: TileProgram, pointers: Sequence[str], indices: Indices, scratch: str
    ) -> None:
        self.program, self.pointers, self.code = program, pointers, indices.code
        self.index, self.scratch, self.scratch_size = indices, scratch, 0
        end = next(number for number, op in enumerate(program.ops) if op.opcode == END_LOOP)
        self.fetches = [op for op in program.ops[:end] if op.opcode == COPY_IN]
        self.left, self.right = (op.operands[0] for op in self.fetches)
        self.tile, self.dtype = result_of(program.ops[0]), self.left.raw.dtype
        *self.batch, self.rows, self.columns = map(indices, self.tile.valid)
        *batch, rows, columns = self.tile.shape
        block = self.block = Block.fitting(self.dtype, rows, columns, registers.host())
        depth, size = self.left.shape[-1], self.dtype.itemsize
        self.right_panels = Panels(self.dtype, block.columns, block.columns, block.lanes, depth)
        count = -(-columns // block.columns)
        self.packed_right = self._reserve(count * self.right_panels.size)
        self.left_panels = None
        if self.left.raw.strides[-1] not in (0, 1):
            width = max(1 << (block.rows - 1).bit_length(), registers.LANE_GROUP_BYTES // size)
            self.left_panels = Panels(self.dtype, block.rows, width, min(width, block.lanes), depth)
            self.packed_left = self._reserve(PACKED_LEFT_PANELS * self.left_panels.size)
        self.pitch = count * block.columns * size + SCRATCH_ALIGNMENT
        self.keeps_all = program.trips not in (0, 1)
        """With one block of the depth, the result needs room for the present rows alone."""
        self.batch_strides: list[int] = []
        room = self.pitch * block.rows
        room *= -(-rows // block.rows) if self.keeps_all else 1
        for length in reversed(batch):
            self.batch_strides.insert(0, room * self.keeps_all)
            room *= length if self.keeps_all else 1
        self.totals = self._reserve(room)
        self._plan_epilogue(program.ops[end + 1 :])

    def _reserve(self, size: int) -> str:
        pointer = self.code.offset(self.scratch, self.scratch_size)
        self.scratch_size += size + -size % SCRATCH_ALIGNMENT
        return pointer

    def _plan_epilogue(self, body: Sequence[TileOp]) -> None:
        """Its axes are the product's, without those of length 1. It loads the tile from scratch."""
        lengths = (*self.left.raw.shape[:-1], self.right.raw.shape[-1])
        own = [axis for axis, length in enumerate(lengths) if length != 1]
        self.positions = {axis: position for position, axis in enumerate(own)}
        moved, last = result_of(body[0]), len(lengths) - 1
        strides = tuple(
            {last: 1, last - 1: self.pitch // self.dtype.itemsize}.get(a, 0) for a in own
        )
        raw = replace(moved.raw, shape=tuple(lengths[axis] for axis in own), strides=strides)
        self.source: LogicalTensor = replace(moved, raw=raw)
        self.epilogue = [TileOp(COPY_IN, moved, (self.source,)), *body[1:]]
        axes = axes_of(self.program, self.epilogue)
        columns = self.positions.get(last)
        for position in axes.keys() - {columns}:
            size = self.block.rows if position == self.positions.get(last - 1) else 1
            axes[position] = axes[position].in_parts(size)
        self.plan = plan(self.epilogue, axes, registers.host(), stages=False)

    def _finish(self, totals: str, place: Sequence[Index], rows: Index) -> None:
        """The epilogue, for some rows from ``place`` on."""
        code, row_axis = self.code, len(place) - 1
        starts = {self.positions[a]: at for a, at in enumerate(place) if a in self.positions}
        lengths = [*[1] * row_axis, rows, self.columns]
        extents = {position: lengths[axis] for axis, position in self.positions.items()}
        windows, tiled = {}, {x.magic for op in self.epilogue if (x := window_of(op))}
        for magic, (pointer, strides) in windows_of(
            self.epilogue, self.pointers, self.index
        ).items():
            for axis, start in starts.items() if magic in tiled else ():
                pointer = code.offset(pointer, code.scale(start, strides.get(axis, 0)))
            windows[magic] = Cells(pointer, strides)
        apart = (self.index(stride * self.dtype.itemsize) for stride in self.source.raw.strides)
        windows[self.source.magic] = Cells(totals, dict(enumerate(apart)))
        nest = Nest(self.plan, self.index, windows, extents, self._reserve(0), starts)
        self.scratch_size += nest.generate()

    def _stride(self, operand: LogicalTensor, axis: int) -> Index:
        return self.index(operand.raw.strides[axis] * self.dtype.itemsize)

    def _pack(
        self, operand: LogicalTensor, panels: Panels, to: str, source: str, lines: Index
    ) -> None:
        axis, along = (-2, -1) if operand is self.left else (-1, -2)
        ends = {grid_name(number): count - 1 for number, count in enumerate(self.program.grid)}
        last: Dim = substitute(operand.valid[axis], ends)
        is_alike = last == operand.valid[axis] or operand.shape[axis] % panels.lines == 0
        rest = last % panels.lines if isinstance(last, int) and is_alike else None
        strides = operand.raw.strides[axis], operand.raw.strides[along]
        name = packer(self.code.definitions, panels, strides, rest)
        sizes = (lines, self._stride(operand, axis), self.depth, self._stride(operand, along))
        words = ", ".join(f"i64 {size}" for size in sizes)
        self.code.statement(f"call void {name}(ptr {to}, ptr {source}, {words})")

    def _multiply_rows(self, left: str, pitch: Index, step: int, place: Sequence[Index]) -> None:
        code, block, totals = self.code, self.block, self.totals
        for index, stride in zip(
            place, [*self.batch_strides, self.pitch * self.keeps_all], strict=True
        ):
            totals = code.offset(totals, code.scale(index, stride))
        rows = code.least(code.add(self.rows, code.scale(place[-1], -1)), block.rows)
        name = microkernel(code.definitions, block, step, block.columns)
        adds = code.integer(self.trip).test("gt", 0)

        def panel(number: Index) -> None:
            right = code.offset(self.packed_right, code.scale(number, self.right_panels.size))
            out = code.offset(totals, code.scale(number, block.columns * self.dtype.itemsize))
            following = code.add(code.least(number, block.rows - 1), block.rows)
            ahead = code.offset(left, code.scale(following, pitch))
            operands = f"ptr {left}, i64 {pitch}, i64 {rows}, ptr {right}, i64 {self.depth}"
            code.statement(
                f"call void {name}({operands}, ptr {out}, i64 {self.pitch}, {adds}, ptr {ahead})"
            )

        code.repeat(
            0, self.index((self.tile.valid[-1] + block.columns - 1) // block.columns), 1, panel
        )
        is_last = code.integer(code.add(self.trip, 1)).test("ge", code.integer(self.trips))
        code.when(is_last, lambda: self._finish(totals, place, rows))

    def _multiply_matrix(self, left: str, batch: Sequence[Index]) -> None:
        code, height, panels = self.code, self.block.rows, self.left_panels
        pitch, size = self._stride(self.left, -2), self.dtype.itemsize

        def in_place(row: Index) -> None:
            pointer, step = code.offset(left, code.scale(row, pitch)), self._stride(self.left, -1)
            self._multiply_rows(pointer, pitch, int(step), (*batch, row))

        def packed(first: Index) -> None:
            assert panels is not None
            count = code.least(
                code.add(self.rows, code.scale(first, -1)), PACKED_LEFT_PANELS * height
            )
            source = code.offset(left, code.scale(first, pitch))
            self._pack(self.left, panels, self.packed_left, source, count)

            def rows(row: Index) -> None:
                number = code.register(f"udiv i64 {row}, {height}")
                pointer = code.offset(self.packed_left, code.scale(number, panels.size))
                self._multiply_rows(
                    pointer, size, panels.width * size, (*batch, code.add(first, row))
                )

            code.repeat(0, count, height, rows)

        if panels is None:
            code.repeat(0, self.rows, height, in_place)
        else:
            code.repeat(0, self.rows, PACKED_LEFT_PANELS * height, packed)

    def _walk_batch(self, left: str, right: str, place: Sequence[Index], is_packed: bool) -> None:
        """The right operand is packed outside the loops that it does not move along."""
        code, axis = self.code, len(place)
        moves = (
            self.right.raw.strides[a] != 0 for a in self.tile.axes if axis <= a < len(self.batch)
        )
        if not is_packed and not any(moves):
            self._pack(self.right, self.right_panels, self.packed_right, right, self.columns)
            is_packed = True
        if axis == len(self.batch):
            self._multiply_matrix(left, place)
            return

        def entry(index: Index) -> None:
            pairs = ((left, self.left), (right, self.right))
            moved = [code.offset(at, code.scale(index, self._stride(x, axis))) for at, x in pairs]
            self._walk_batch(moved[0], moved[1], (*place, index), is_packed)

        code.repeat(0, self.batch[axis], 1, entry)

    def generate(self) -> int:
        """An empty depth still takes a trip, which leaves zeros."""
        self.trips = self.index(call("max", self.program.trips, 1))

        def trip(index: Index) -> None:
            inner = self.index.with_symbols({LOOP_INDEX: index})
            self.trip, self.depth = index, inner(self.left.valid[-1])
            windows = windows_of(self.fetches, self.pointers, inner)
            left, right = (windows[operand.magic].pointer for operand in (self.left, self.right))
            self._walk_batch(left, right, (), False)

        self.code.repeat(0, self.trips, 1, trip)
        return self.scratch_size


def emit_product(
    program: TileProgram, pointers: Sequence[str], indices: Indices, scratch: str
) -> int:
    """Gives the bytes of scratch memory that the task needs."""
    return _Product(program, pointers, indices, scratch).generate()
