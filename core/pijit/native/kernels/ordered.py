"""Emits the ops that take their elements in order: scatter, place, compress and scan."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from pijit.ir import layout
from pijit.ir.symbolic import product
from pijit.ir.types import TensorType
from pijit.native.kernels import masked
from pijit.native.kernels.cursors import StridedCursor, copy, fill, merged, nest
from pijit.native.kernels.microkernel import prefetch
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.math.elementwise import apply
from pijit.native.math.indices import IndexEmitter
from pijit.program.tensors import LogicalTensor
from pijit.program.tiles import TileOp

BATCH = 8
"""A scatter finds so many addresses before it stores, since a CPU may hold back each load until it
knows where every earlier store goes."""
AHEAD, CACHED_BYTES = 48, 1 << 20
"""In a larger target, it also asks for the memory that it will reach so many elements later."""


def byte_offset(
    tensor: LogicalTensor, places: Sequence[LLVMValue], indices: IndexEmitter
) -> LLVMValue:
    """Return the offset of the elements at these indices. A negative one counts from the end."""
    raw, total = tensor.raw, places[0].like(0)
    for place, *dims in zip(places, raw.shape, raw.strides, strict=False):
        pair = (dims[0], dims[1] * raw.dtype.itemsize)
        size, stride = (indices.code.integer(indices(dim)).widen(place.lanes) for dim in pair)
        total = total + place.test("lt", 0).select(place + size, place) * stride
    return total


class _OrderedOpWriter:
    """The emitter of one op, with a method named after each opcode."""

    def __init__(self, op: TileOp, pointers: Sequence[str], indices: IndexEmitter) -> None:
        assert op.result is not None
        self.op, self.result, self.pointers, self.indices = op, op.result, pointers, indices
        self.target, self.code = self._cursor(op.result), indices.code

    def _cursor(self, tensor: LogicalTensor) -> StridedCursor:
        raw = tensor.raw
        pairs = zip(raw.shape, raw.strides, strict=True)
        strides = tuple(0 if size == 1 else each * raw.dtype.itemsize for size, each in pairs)
        return StridedCursor(self.indices, self.pointers[raw.address], raw.dtype, strides)

    def scatter(self) -> None:
        """Store each value at its indices, or combine it with what is there."""
        values, *places = self.op.operands
        shape = layout.broadcast_shapes([each.raw.shape for each in places])
        rest, inner = self.result.raw.shape[len(places) :], self.target.strides[len(places) :]

        size = product(self.result.raw.shape) * self.target.dtype.itemsize

        def locate(at: Sequence[StridedCursor]) -> StridedCursor:
            offset = byte_offset(self.result, [each.load() for each in at], self.indices)
            pointer = self.code.offset(self.target.pointer, offset.name)
            return replace(self.target, pointer=pointer, strides=inner)

        def store(row: StridedCursor, value: StridedCursor) -> None:
            if self.op.combine:
                fill(rest, row, [row, value], partial(apply, self.op.combine))
            else:
                copy(rest, row, value)

        def line(at: list[StridedCursor], _: object) -> None:
            def fetch_ahead(start: Index) -> None:
                first = self.code.least(self.code.add(start, AHEAD), self.indices(length - BATCH))
                for n in range(BATCH):
                    prefetch(self.code, locate([each.moved(first)[n] for each in at[1:]]).pointer)

            def batch(count: int, start: Index, _: object) -> None:
                if count > 1 and (not isinstance(size, int) or size > CACHED_BYTES):
                    is_large = self.code.integer(self.indices(size)).test("gt", CACHED_BYTES)
                    self.code.when(is_large, lambda: fetch_ahead(start))
                moved = [each.moved(start) for each in at]
                rows = [locate([each[n] for each in moved[1:]]) for n in range(count)]
                for n, row in enumerate(rows):
                    store(row, moved[0][n])

            count = 1 if rest else BATCH
            whole = self.indices(length // count * count)
            self.code.loop(0, whole, count, partial(batch, count))
            if count > 1:
                self.code.loop(whole, self.indices(length), 1, partial(batch, 1))

        cursors = [self._cursor(values).spread(len(shape) + len(rest))]
        cursors += [self._cursor(each).spread(len(shape)) for each in places]
        (*outer, length), cursors = merged(shape, cursors)
        nest(tuple(outer), cursors, line)

    def compress(self) -> None:
        """Pack the elements that a mask picks, or with only a mask list their indices."""
        shape, cursors = self.op.operands[0].raw.shape, list(map(self._cursor, self.op.operands))
        if len(cursors) == 1:
            masked.list_places(shape, cursors[0], self.target)
        else:
            masked.transfer(shape, cursors[1], cursors[0], self.target, is_packing=True)

    def place(self) -> None:
        """Spread packed values to where a mask is true."""
        (values, mask), shape = map(self._cursor, self.op.operands), self.result.raw.shape
        values = values.spread(len(shape) - len(mask.strides) + 1)
        masked.transfer(shape, mask, self.target, values, is_packing=False)

    def scan(self) -> None:
        """Accumulate along an axis, a row at a time if that axis is not the fastest."""
        raw, axis, combine = self.result.raw, self.op.axis, partial(apply, self.op.combine)
        order = layout.iteration_order([TensorType(raw.dtype, raw.shape, raw.strides)])
        order = [each for each in order if each == axis or raw.shape[each] != 1]
        shape, depth = tuple(raw.shape[each] for each in order), order.index(axis)
        length, rest = self.indices(shape[depth]), shape[depth + 1 :]

        def line(at: list[StridedCursor], _: object) -> None:
            target, source = at

            def next_row(index: Index, _: object) -> None:
                fill(
                    rest, target[index], [target[self.code.add(index, -1)], source[index]], combine
                )

            def next_element(index: Index, total: LLVMValue | None) -> LLVMValue:
                assert total is not None
                target[index].store(total := combine(total, source[index].load()))
                return total

            copy(rest, target[0], source[0])
            if rest:
                self.code.loop(1, length, 1, next_row)
            else:
                self.code.loop(1, length, 1, next_element, source.load())

        cursors = [each.along(order) for each in (self.target, self._cursor(self.op.operands[0]))]
        has_any = self.code.integer(length).test("gt", 0)
        self.code.when(has_any, lambda: nest(shape[:depth], cursors, line))


def emit_ordered(op: TileOp, pointers: Sequence[str], indices: IndexEmitter) -> None:
    getattr(_OrderedOpWriter(op, pointers, indices), op.opcode)()
