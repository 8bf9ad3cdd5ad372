"""Emits one task of a matrix product: a tile of the result, with its elementwise epilogue.

For each block of the depth, the right operand is packed into panels that stay in the second-level
cache. A few rows of the left one at a time, which stay in the first, meet every panel. After the
last block, the epilogue takes those rows of the result while they too are in cache.

Of a mirrored product, a task below the diagonal also finishes the tile across it.

An element's terms are added in an order that depends on the blocks of the depth alone.
"""

from collections.abc import Sequence
from functools import partial

from pijit.ir.symbolic import Dim, call, substitute
from pijit.native.kernels.elements import SCRATCH_ALIGNMENT, windows_of
from pijit.native.kernels.epilogue import Epilogue
from pijit.native.kernels.microkernel import RegisterBlock, microkernel, prefetch
from pijit.native.kernels.packing import Panels, packer
from pijit.native.kernels.plan import is_uncached
from pijit.native.kernels.terms import result_of
from pijit.native.llvm import registers
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.llvm.linking import CACHE_LINE
from pijit.native.math.indices import IndexEmitter
from pijit.program.tensors import LogicalTensor
from pijit.program.tiles import COPY_IN, END_LOOP, LOOP_INDEX, TileProgram, grid_name

MOST_AHEAD = 64
"""Cache lines. Asking for more at once would only stall."""
NEAR_BYTES = 192
"""A left operand whose steps along the depth are no further apart is read where it lies."""
PACKED_LEFT_PANELS = 8
"""If the left operand's rows are not runs in memory, this many panels are packed at a time."""


class _ProductEmitter:
    """The emitter of one task, with the layout of its scratch memory."""

    def __init__(
        self, program: TileProgram, pointers: Sequence[str], indices: IndexEmitter, scratch: str
    ) -> None:
        self.program, self.pointers, self.code = program, pointers, indices.code
        self.index, self.scratch, self.scratch_size = indices, scratch, 0
        end = next(number for number, op in enumerate(program.ops) if op.opcode == END_LOOP)
        self.fetches = [op for op in program.ops[:end] if op.opcode == COPY_IN]
        self.left, self.right = (op.operands[0] for op in self.fetches)
        self.tile, self.dtype = result_of(program.ops[0]), self.left.raw.dtype
        *self.batch, self.rows, self.columns = map(indices, self.tile.valid)
        *batch, rows, columns = self.tile.shape
        block = self.block = RegisterBlock.fitting(self.dtype, rows, columns, registers.host())
        self.narrow_blocks = block.for_rests([columns, self._in_last_task(self.tile.valid[-1])])
        depth, size = self.left.shape[-1], self.dtype.itemsize
        self.right_panels = Panels(self.dtype, block.columns, block.lanes, depth)
        count = -(-columns // block.columns)
        self.packed_right = self._reserve(count * self.right_panels.size)
        self.left_panels = None
        step = self.left.raw.strides[-1]
        if not isinstance(step, int) or not 0 <= step * size <= NEAR_BYTES:
            self.left_panels = Panels(self.dtype, block.rows, block.lanes, depth)
            self.packed_left = self._reserve(PACKED_LEFT_PANELS * self.left_panels.size)
        self.pitch = count * block.columns * size + SCRATCH_ALIGNMENT
        self.strides, room = [self.pitch], self.pitch * (rows + -rows % block.rows)
        for length in reversed(batch):
            self.strides, room = [room, *self.strides], room * length
        if program.trips in (0, 1) and not program.is_mirrored:  # Rows are done as they come.
            self.strides, room = [0] * len(self.strides), self.pitch * block.rows
        self.totals = self._reserve(room)
        shape = (*self.left.raw.shape[:-1], self.right.raw.shape[-1])
        self.epilogue = Epilogue(
            program, program.ops[end + 1 :], shape, block.rows, self.pitch // size
        )
        self.corner = [grid_name(len(program.grid) - n) for n in (2, 1)]
        """The symbols of the task's row and column in the grid."""

    def _reserve(self, size: int) -> str:
        pointer = self.code.offset(self.scratch, self.scratch_size)
        self.scratch_size += size + -size % SCRATCH_ALIGNMENT
        return pointer

    def _finish(self, indices: IndexEmitter, place: Sequence[Index]) -> None:
        """Emit the epilogue, for one block's rows from ``place`` on."""
        rows, columns = map(indices, self.tile.valid[-2:])
        size = self.code.least(self.code.subtract(rows, place[-1]), self.block.rows), columns
        totals, scratch = self._totals_at(place), self._reserve(0)
        self.scratch_size += self.epilogue.emit(
            self.pointers, indices, totals, place, size, scratch
        )

    def _totals_at(self, place: Sequence[Index]) -> str:
        pointer = self.totals
        for index, stride in zip(place, self.strides, strict=True):
            pointer = self.code.offset(pointer, self.code.scale(index, stride))
        return pointer

    def _stride(self, operand: LogicalTensor, axis: int) -> Index:
        return self.index(operand.raw.strides[axis] * self.dtype.itemsize)

    def _in_last_task(self, size: Dim) -> Dim:
        ends = {grid_name(number): count - 1 for number, count in enumerate(self.program.grid)}
        return substitute(size, ends)

    def _pack(
        self, operand: LogicalTensor, panels: Panels, to: str, source: str, lines: Index
    ) -> None:
        axis, along = (-2, -1) if operand is self.left else (-1, -2)
        last = self._in_last_task(operand.valid[axis])
        is_alike = last == operand.valid[axis] or operand.shape[axis] % panels.lines == 0
        rest = last % panels.lines if isinstance(last, int) and is_alike else None
        strides = operand.raw.strides[axis], operand.raw.strides[along]
        name = packer(self.code.definitions, panels, strides, rest)
        sizes = (lines, self._stride(operand, axis), self.depth, self._stride(operand, along))
        words = ", ".join(f"i64 {size}" for size in sizes)
        self.code.statement(f"call void {name}(ptr {to}, ptr {source}, {words})")

    def _prefetch_right(self, row: Index, panel: Index) -> None:
        """Ask for one micro-kernel call's share of the right operand's next block, in order."""
        code, block, (depth, columns) = self.code, self.block, self.right.shape[-2:]
        lines = -(-columns * self.dtype.itemsize // CACHE_LINE)
        panels = -(-columns // block.columns)
        count = -(-depth * lines // (panels * -(-self.tile.shape[-2] // block.rows)))
        is_far = self.program.trips not in (0, 1) and is_uncached(self.right.raw)
        if not is_far or self.right.raw.strides[-1] != 1 or count > MOST_AHEAD:
            return
        calls_per_row = -(-lines // count)
        number = code.integer(row).binary("udiv", block.rows) * panels + code.integer(panel)
        step = (number.binary("udiv", calls_per_row) * (count // lines or 1) + depth).name
        start = code.offset(self.right_block, code.scale(step, self._stride(self.right, -2)))
        start = code.offset(
            start, (number.binary("urem", calls_per_row) * (count * CACHE_LINE)).name
        )
        pitch = self._stride(self.right, -2)
        for n in range(count - count % lines or count):
            place = code.add(code.scale(n // lines, pitch), n % lines * CACHE_LINE)
            prefetch(code, code.offset(start, place))

    def _multiply_rows(self, left: str, pitch: Index, step: int, place: Sequence[Index]) -> None:
        """Emit the micro-kernel calls for one block's rows, against every packed panel."""
        code, block, totals = self.code, self.block, self._totals_at(place)
        rows = code.least(code.subtract(self.rows, place[-1]), block.rows)
        adds = code.integer(self.trip).test("gt", 0)

        def panel(block: RegisterBlock, number: Index) -> None:
            width = self.block.columns
            name = microkernel(code.definitions, block, step, width)
            right = code.offset(self.packed_right, code.scale(number, self.right_panels.size))
            out = code.offset(totals, code.scale(number, width * self.dtype.itemsize))
            following = code.add(code.least(number, block.rows - 1), block.rows)
            ahead = code.offset(left, code.scale(following, pitch))
            self._prefetch_right(place[-1], number)
            operands = f"ptr {left}, i64 {pitch}, i64 {rows}, ptr {right}, i64 {self.depth}"
            code.statement(
                f"call void {name}({operands}, ptr {out}, i64 {self.pitch}, {adds}, ptr {ahead})"
            )

        columns = code.integer(self.columns)
        if self.program.is_mirrored:
            reach = code.integer(code.add(place[-1], rows))
            columns = self._compare_row_to_column("eq").select(reach, columns)
        widths = [0, *(narrow.columns for narrow in self.narrow_blocks)]
        count = (columns + (block.columns - 1 - widths[-1])).binary("udiv", block.columns)
        code.repeat(0, count.name, 1, partial(panel, block))
        rest = columns - count * block.columns
        for narrower, narrow in zip(widths, self.narrow_blocks, strict=False):
            fits = rest.test("gt", narrower) & rest.test("le", narrow.columns)
            code.when(fits, partial(panel, narrow, count.name))
        if not self.program.is_mirrored:
            is_last = code.integer(code.add(self.trip, 1)).test("ge", code.integer(self.trips))
            code.when(is_last, lambda: self._finish(self.index, place))

    def _compare_row_to_column(self, relation: str) -> LLVMValue:
        """Compare the task's row in the grid with its column."""
        row, column = (self.code.integer(self.index.symbols[name]) for name in self.corner)
        return row.test(relation, column)

    def _mirror(self, swaps: LLVMValue) -> None:
        """Fill the tile above its diagonal from below, and if it ``swaps``, the other way too."""
        code, size = self.code, self.dtype.itemsize
        side = code.integer(self.rows).intrinsic("smax", code.integer(self.columns)).name

        def cell(row: Index, column: Index) -> str:
            start = code.offset(self.totals, code.scale(row, self.pitch))
            return code.offset(start, code.scale(column, size))

        def exchange(row: Index, column: Index) -> None:
            places = cell(row, column), cell(column, row)
            below, above = (code.load(place, self.dtype) for place in places)
            code.store(places[0], swaps.select(above, below))
            code.store(places[1], below)

        code.repeat(0, side, 1, lambda row: code.repeat(0, row, 1, partial(exchange, row)))

    def _finish_both_sides(self) -> None:
        """Emit the epilogue for a mirrored tile, and for the one across the diagonal."""
        code, (row, column) = self.code, (self.index.symbols[name] for name in self.corner)
        is_diagonal, batch = self._compare_row_to_column("eq"), [0] * len(self.batch)

        def side(number: Index) -> None:
            is_across = code.integer(number).test("eq", 1)
            code.when(is_across | is_diagonal, lambda: self._mirror(is_across))
            pairs = (map(code.integer, pair) for pair in ((column, row), (row, column)))
            places = (is_across.select(*pair).name for pair in pairs)
            indices = self.index.with_symbols(dict(zip(self.corner, places, strict=True)))
            rows = indices(self.tile.valid[-2])
            code.repeat(0, rows, self.block.rows, lambda at: self._finish(indices, (*batch, at)))

        code.repeat(0, is_diagonal.select(code.integer(1), 2).name, 1, side)

    def _multiply_matrix(self, left: str, batch: Sequence[Index]) -> None:
        """Emit the loop over one matrix's rows, packing them first if they are strided."""
        code, height, panels = self.code, self.block.rows, self.left_panels
        pitch, size = self._stride(self.left, -2), self.dtype.itemsize

        def in_place(row: Index) -> None:
            pointer, step = code.offset(left, code.scale(row, pitch)), self._stride(self.left, -1)
            self._multiply_rows(pointer, pitch, int(step), (*batch, row))

        def packed(first: Index) -> None:
            assert panels is not None
            count = code.least(code.subtract(self.rows, first), PACKED_LEFT_PANELS * height)
            source = code.offset(left, code.scale(first, pitch))
            self._pack(self.left, panels, self.packed_left, source, count)

            def rows(row: Index) -> None:
                number = code.register(f"udiv i64 {row}, {height}")
                pointer = code.offset(self.packed_left, code.scale(number, panels.size))
                self._multiply_rows(
                    pointer, size, panels.lines * size, (*batch, code.add(first, row))
                )

            code.repeat(0, count, height, rows)

        if panels is None:
            code.repeat(0, self.rows, height, in_place)
        else:
            code.repeat(0, self.rows, PACKED_LEFT_PANELS * height, packed)

    def _walk_batch(self, left: str, right: str, place: Sequence[Index], is_packed: bool) -> None:
        """Emit the batch loops. The right operand is packed outside those it is constant in."""
        code, axis = self.code, len(place)
        moves = (
            self.right.raw.strides[a] != 0 for a in self.tile.axes if axis <= a < len(self.batch)
        )
        if not is_packed and not any(moves):
            self._pack(self.right, self.right_panels, self.packed_right, right, self.columns)
            is_packed, self.right_block = True, right
        if axis == len(self.batch):
            self._multiply_matrix(left, place)
            return

        def entry(index: Index) -> None:
            pairs = ((left, self.left), (right, self.right))
            moved = [code.offset(at, code.scale(index, self._stride(x, axis))) for at, x in pairs]
            self._walk_batch(moved[0], moved[1], (*place, index), is_packed)

        code.repeat(0, self.batch[axis], 1, entry)

    def generate(self) -> int:
        """Emit the task and return its scratch bytes. An empty depth takes a trip, for zeros."""
        self.trips = self.index(call("max", self.program.trips, 1))

        def trip(index: Index) -> None:
            inner = self.index.with_symbols({LOOP_INDEX: index})
            self.trip, self.depth = index, inner(self.left.valid[-1])
            windows = windows_of(self.fetches, self.pointers, inner)
            left, right = (windows[operand.magic].pointer for operand in (self.left, self.right))
            self._walk_batch(left, right, (), False)

        def both_sides() -> None:
            self.code.repeat(0, self.trips, 1, trip)
            self._finish_both_sides()

        if self.program.is_mirrored:
            self.code.when(self._compare_row_to_column("ge"), both_sides)
        else:
            self.code.repeat(0, self.trips, 1, trip)
        return self.scratch_size


def emit_product(
    program: TileProgram, pointers: Sequence[str], indices: IndexEmitter, scratch: str
) -> int:
    """Emit one task of a product, and return the bytes of scratch memory that it needs."""
    return _ProductEmitter(program, pointers, indices, scratch).generate()
