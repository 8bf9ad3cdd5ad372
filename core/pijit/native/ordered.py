"""Plain loops for the ops that take their elements in order: scatter, place, compress and scan."""

from collections.abc import Callable, Sequence

from pijit.ir import layout
from pijit.ir.symbolic import Dim
from pijit.ir.types import TensorType
from pijit.native.builder import Index, Value
from pijit.native.elementwise import apply
from pijit.native.indices import Indices
from pijit.native.plan import result_of
from pijit.tiling.program import TileOp
from pijit.tiling.tensors import LogicalTensor

_Place = tuple[Index, ...]
_Body = Callable[[_Place, Value | None], Value | None]


def byte_offset(tensor: LogicalTensor, places: Sequence[Value], indices: Indices) -> Value:
    """Of the elements at these indices, where a negative one counts from the end."""
    raw, total = tensor.raw, places[0].like(0)
    for place, *dims in zip(places, raw.shape, raw.strides, strict=True):
        pair = (dims[0], dims[1] * raw.dtype.itemsize)
        size, stride = (indices.code.integer(indices(dim)).widen(place.lanes) for dim in pair)
        total = total + place.test("lt", 0).select(place + size, place) * stride
    return total


class _Walker:
    def __init__(self, op: TileOp, pointers: Sequence[str], indices: Indices) -> None:
        self.op, self.pointers, self.indices, self.code = op, pointers, indices, indices.code
        self.strides = {
            tensor.magic: [indices(each * tensor.raw.dtype.itemsize) for each in tensor.raw.strides]
            for tensor in op.tensors
        }

    def _address(self, tensor: LogicalTensor, place: _Place) -> str:
        """A tensor with fewer axes than the place is broadcast."""
        pointer = self.pointers[tensor.raw.address]
        for index, stride in zip(place[::-1], self.strides[tensor.magic][::-1], strict=False):
            pointer = self.code.offset(pointer, self.code.scale(index, stride))
        return pointer

    def _load(self, tensor: LogicalTensor, place: _Place) -> Value:
        return self.code.load(self._address(tensor, place), tensor.raw.dtype)

    def _nest(
        self, shape: Sequence[Dim], body: _Body, carried: Value | None = None
    ) -> Value | None:
        sizes = list(map(self.indices, shape))

        def level(place: _Place, value: Value | None) -> Value | None:
            if len(place) == len(sizes):
                return body(place, value)
            return self.code.loop(
                0, sizes[len(place)], 1, lambda i, v: level((*place, i), v), value
            )

        return level((), carried)

    def scatter(self) -> None:
        target, (values, *tensors) = result_of(self.op), self.op.operands

        def store(place: _Place, _: object) -> None:
            offset = byte_offset(
                target, [self._load(each, place) for each in tensors], self.indices
            )
            pointer = self.code.offset(self.pointers[target.raw.address], offset.name)
            value = self._load(values, place)
            if self.op.combine:
                value = apply(self.op.combine, self.code.load(pointer, value.dtype), value)
            self.code.store(pointer, value)

        self._nest(layout.broadcast_shapes([each.raw.shape for each in tensors]), store)

    def _masked(self, whole: LogicalTensor, copy: Callable[[_Place, _Place], None]) -> None:
        """``copy`` gets a place in the whole and the matching one among the chosen."""
        mask = self.op.operands[1]

        def visit(place: _Place, count: Value | None) -> Value | None:
            def take() -> Value:
                assert count is not None
                rest = whole.raw.shape[len(place) :]
                self._nest(rest, lambda inner, _: copy(place + inner, (count.name, *inner)))
                return count + 1

            return self.code.when(self._load(mask, place), take, count)

        self._nest(mask.raw.shape, visit, self.code.integer(0))

    def _copy(self, source: LogicalTensor, read: _Place, written: _Place) -> None:
        self.code.store(self._address(result_of(self.op), written), self._load(source, read))

    def compress(self) -> None:
        source = self.op.operands[0]
        self._masked(source, lambda place, chosen: self._copy(source, place, chosen))

    def place(self) -> None:
        values = self.op.operands[0]
        self._masked(result_of(self.op), lambda place, chosen: self._copy(values, chosen, place))

    def scan(self) -> None:
        (source,), target, axis = self.op.operands, result_of(self.op), self.op.axis
        raw = target.raw
        order = layout.iteration_order([TensorType(raw.dtype, raw.shape, raw.strides)])

        def step(ordered: _Place, last: Value | None) -> Value:
            place = tuple(ordered[order.index(each)] for each in range(len(order)))
            before = (*place[:axis], self.code.add(place[axis], -1), *place[axis + 1 :])
            new, is_later = self._load(source, place), self.code.integer(place[axis]).test("gt", 0)

            def joined() -> Value:
                is_at_hand = last is not None and order[-1] == axis
                old = last if last and is_at_hand else self._load(target, before)
                return apply(self.op.combine, old, new)

            value = self.code.when(is_later, joined, new) or new
            self.code.store(self._address(target, place), value)
            return value

        self._nest([raw.shape[each] for each in order], step, self.code.constant(0, raw.dtype))


def emit_ordered(op: TileOp, pointers: Sequence[str], indices: Indices) -> None:
    getattr(_Walker(op, pointers, indices), op.opcode)()
