"""Emits loops that walk several strided tensors in step."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pijit.ir.symbolic import Dim
from pijit.ir.types import DType, Shape
from pijit.native.llvm import compiler
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.math.indices import IndexEmitter

MOST_STRIDED_LANES = 8


class StridedCursor(Struct, frozen=True):
    """An address, and in bytes the strides of the axes that have no loop yet."""

    indices: IndexEmitter
    pointer: str
    dtype: DType
    strides: tuple[Dim, ...]

    def spread(self, rank: int) -> StridedCursor:
        """Return the cursor broadcast to ``rank`` axes."""
        return replace(self, strides=(0,) * (rank - len(self.strides)) + self.strides)

    def along(self, axes: Sequence[int]) -> StridedCursor:
        """Return the cursor with just these axes, in this order."""
        return replace(self, strides=tuple(self.strides[axis] for axis in axes))

    def moved(self, steps: Index, axis: int = 0) -> StridedCursor:
        code = self.indices.code
        distance = code.scale(steps, self.indices(self.strides[axis]))
        return replace(self, pointer=code.offset(self.pointer, distance))

    def __getitem__(self, index: Index) -> StridedCursor:
        return replace(self.moved(index), strides=self.strides[1:])

    @property
    def is_packed(self) -> bool:
        return self.strides[0] == self.dtype.itemsize

    def load(self, lanes: int = 1) -> LLVMValue:
        """Load one element, or several along the first axis."""
        code = self.indices.code
        if lanes == 1 or self.strides[0] == 0:
            return code.load(self.pointer, self.dtype).widen(lanes)
        return code.load(self.pointer, self.dtype, lanes, self.indices(self.strides[0]))

    def store(self, value: LLVMValue) -> None:
        self.indices.code.store(self.pointer, value, self.dtype.itemsize)


Body = Callable[[list[StridedCursor], LLVMValue | None], LLVMValue | None]


def merged(shape: Shape, cursors: Sequence[StridedCursor]) -> tuple[Shape, list[StridedCursor]]:
    """Merge leading axes into the fewest, at least one, that keep the order of the elements."""
    sizes: list[Dim] = []
    axes: list[int] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if axes and all(each.strides[axes[-1]] == each.strides[axis] * size for each in cursors):
            sizes[-1], axes[-1] = sizes[-1] * size, axis
        else:
            sizes.append(size)
            axes.append(axis)
    return tuple(sizes) or (1,), [
        replace(each, strides=(each.along(axes).strides or (0,)) + each.strides[len(shape) :])
        for each in cursors
    ]


def nest(
    shape: Shape, cursors: Sequence[StridedCursor], body: Body, carried: LLVMValue | None = None
) -> LLVMValue | None:
    """Emit loops that run ``body`` at each place on the cursors' leading axes, in C order."""
    if not shape:
        return body(list(cursors), carried)

    def trip(index: Index, value: LLVMValue | None) -> LLVMValue | None:
        return nest(shape[1:], [each[index] for each in cursors], body, value)

    indices = cursors[0].indices
    return indices.code.loop(0, indices(shape[0]), 1, trip, carried)


def fill(
    shape: Shape,
    target: StridedCursor,
    sources: Sequence[StridedCursor],
    function: Callable[..., LLVMValue],
) -> None:
    """Store a function of the sources, by vectors if it can. No element may depend on another."""
    indices, code = target.indices, target.indices.code
    (*outer, length), cursors = merged(shape, [target, *sources])

    def row(cursors: list[StridedCursor], _: object) -> None:
        def run(start: Index, stop: Index, lanes: int) -> None:
            def step(index: Index, _: object) -> None:
                into, *operands = (each.moved(index) for each in cursors)
                into.store(function(*(each.load(lanes) for each in operands)))

            code.loop(start, stop, lanes, step)

        whole: Index = 0
        if cursors[0].is_packed:
            lanes = compiler.register_bytes() // target.dtype.itemsize
            if not all(each.is_packed or each.strides[0] == 0 for each in cursors):
                lanes = min(lanes, MOST_STRIDED_LANES)
            run(0, whole := indices(length // lanes * lanes), lanes)
        run(whole, indices(length), 1)

    nest(tuple(outer), cursors, row)


def copy(shape: Shape, target: StridedCursor, source: StridedCursor) -> None:
    fill(shape, target, [source], lambda value: value)
