"""Emits NumPy's pairwise sum, which ``ir.summation`` describes, over floats in memory.

An *item* is one float, or a vector with an element of each of several sums. A kernel computes its
items at full width into a buffer, a subtree at a time, and sums them from there. So the eight
running totals do not narrow the vectors of a costly operand.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pijit.ir.summation import STEPS_PER_LEAF
from pijit.ir.types import BOOL, DType
from pijit.native.llvm.builder import FunctionBuilder, Index, LLVMValue

BUFFER_BYTES = 8192
"""A subtree of this size stays in the first cache, beside what it is computed from."""
SHORTEST_SUBTREE = 256
"""With room for this many items, no leaf is cut in two."""
MAX_DEPTH = 64


class PairwiseSum(Struct, frozen=True):
    """The emitter of sums of items of ``lanes`` floats, with so many running ``totals``."""

    code: FunctionBuilder
    dtype: DType
    lanes: int
    totals: int

    @property
    def item_bytes(self) -> int:
        return self.lanes * self.dtype.itemsize

    def address(self, pointer: str, index: Index) -> str:
        return self.code.offset(pointer, self.code.scale(index, self.item_bytes))

    def load(self, pointer: str, index: Index, count: int = 1) -> LLVMValue:
        address = self.address(pointer, index)
        return self.code.load(address, self.dtype, count * self.lanes, self.dtype.itemsize)

    def store(self, pointer: str, index: Index, value: LLVMValue) -> None:
        self.code.store(self.address(pointer, index), value, self.dtype.itemsize)

    def zero(self) -> LLVMValue:
        return self.code.constant(0, self.dtype, self.lanes)

    def of(self, pointer: str, count: Index) -> LLVMValue:
        """Emit the sum of ``count`` items. If they are all -0.0, it may be either zero."""
        if isinstance(count, int) and count <= STEPS_PER_LEAF * self.totals:
            return self._leaf(pointer, count)
        name = f"@pairwise{self.totals}.f{8 * self.dtype.itemsize}x{self.lanes}"
        callee = f"{self.zero().type} {name}"
        if callee not in self.code.definitions:
            inner = replace(self, code=FunctionBuilder(self.code.definitions))
            inner._function_body(callee)
            signature = f"internal {callee}(ptr %items, i64 %count)"
            self.code.define(callee, inner.code.function(signature))
        return self._call(callee, pointer, count)

    def _call(self, callee: str, pointer: str, count: Index) -> LLVMValue:
        return self.zero().emit(f"call {callee}(ptr {pointer}, i64 {count})")

    def _function_body(self, callee: str) -> None:
        code, count = self.code, self.code.integer("%count")
        code.branch(count.test("gt", STEPS_PER_LEAF * self.totals), "halves", "leaf")
        code.start_block("leaf")
        code.statement(f"ret {self._leaf('%items', count.name)}")
        code.start_block("halves")
        half = code.round_down((count >> 1).name, self.totals)
        left = self._call(callee, "%items", half)
        right = self._call(callee, self.address("%items", half), code.subtract(count.name, half))
        code.statement(f"ret {left + right}")

    def _step(self, pointer: str, index: Index) -> list[LLVMValue]:
        """Load an item for each running total. Single floats share one vector."""
        if self.lanes == 1:
            return [self.load(pointer, index, self.totals)]
        return [self.load(pointer, self.code.add(index, n)) for n in range(self.totals)]

    def _joined(self, totals: Sequence[LLVMValue]) -> LLVMValue:
        """Add the running totals, neighbour to neighbour."""
        while len(totals) > 1:
            totals = [a + b for a, b in zip(totals[::2], totals[1::2], strict=True)]
        (total,) = totals
        if self.lanes > 1:
            return total
        for level in range(self.totals.bit_length() - 1):
            total += total.shuffle([lane ^ 1 << level for lane in range(self.totals)])
        return total.lane(0)

    def _leaf(self, pointer: str, count: Index) -> LLVMValue:
        code, whole = self.code, self.code.round_down(count, self.totals)

        def add_step(index: Index, totals: Sequence[LLVMValue]) -> list[LLVMValue]:
            return [a + b for a, b in zip(totals, self._step(pointer, index), strict=True)]

        def add_item(index: Index, total: Sequence[LLVMValue]) -> list[LLVMValue]:
            return [total[0] + self.load(pointer, index)]

        def whole_steps() -> list[LLVMValue]:
            first = self._step(pointer, 0)
            return [self._joined(code.fold(self.totals, whole, self.totals, add_step, first))]

        if isinstance(whole, int):
            total = whole_steps() if whole else [self.zero()]
        else:
            total = code.when_all(code.integer(whole).test("gt", 0), whole_steps, [self.zero()])
        return code.fold(whole, count, 1, add_item, total)[0]


class BufferedSums:
    """The emitter of pairwise sums that share a loop, which fills a buffer for each.

    That loop takes up to ``step`` items at a time, and ``reserve`` gives scratch memory.
    """

    def __init__(
        self, sums: Sequence[PairwiseSum], most: int, step: int, reserve: Callable[[int], str]
    ) -> None:
        self.sums, self.step, self.code = sums, step, sums[0].code
        self.room = max(BUFFER_BYTES // sum(each.item_bytes for each in sums), SHORTEST_SUBTREE)
        self.is_cut = most > self.room
        items = min(most, self.room) + 3 * step + sums[0].totals
        self.buffers = [reserve(items * each.item_bytes) for each in sums]
        depth = MAX_DEPTH if self.is_cut else 0
        self.stacks = [reserve(depth * each.item_bytes) for each in sums]

    def put(self, index: Index, values: Sequence[LLVMValue]) -> None:
        """Store one step of each sum's items, at a place in the buffers."""
        for each, buffer, value in zip(self.sums, self.buffers, values, strict=True):
            each.store(buffer, index, value)

    def _sum_buffers(self, start: Index, count: Index) -> list[LLVMValue]:
        pairs = zip(self.sums, self.buffers, strict=True)
        return [each.of(each.address(buffer, start), count) for each, buffer in pairs]

    def run(
        self, count: Index, fill: Callable[[Index, tuple[Index, Index] | None], None]
    ) -> list[LLVMValue]:
        """Emit the sums of ``count`` items, and return them.

        ``fill(base, bounds)`` must ``put`` the items within the bounds, or all if there are none,
        with item ``base`` first in the buffers.
        """
        if not self.is_cut:
            fill(0, None)
            return self._sum_buffers(0, count)
        code, totals = self.code, self.sums[0].totals
        steps = code.integer(count) >> totals.bit_length() - 1
        filled = (steps - 1).intrinsic("smax", 0).binary("udiv", self.room // totals)
        depth = filled.like(64) - filled.intrinsic("ctlz", code.constant(False, BOOL))
        parts = depth.like(1) << depth

        def subtree(number: Index, carried: Sequence[LLVMValue]) -> list[LLVMValue]:
            start, index = carried[0], code.integer(number)
            # Its length is as in ``summation.part_bounds``, whose turns are the bits in reverse.
            turns = index.intrinsic("bitreverse").binary("lshr", 1) >> depth.like(63) - depth
            end = start + ((steps + turns) >> depth) * totals
            end = (index + 1).test("eq", parts).select(code.integer(count), end)
            return [end, *self._join_left_siblings(index, self._subtree(start, end, fill))]

        first = [code.integer(0), *(each.zero() for each in self.sums)]
        return code.fold(0, parts.name, 1, subtree, first)[1:]

    def _subtree(
        self,
        start: LLVMValue,
        end: LLVMValue,
        fill: Callable[[Index, tuple[Index, Index] | None], None],
    ) -> list[LLVMValue]:
        """Sum the items from ``start`` to ``end``, whose loop stops only between whole steps."""
        base, done, stop = (
            x & -self.step for x in (start, start + self.step - 1, end + self.step - 1)
        )
        fill(base.name, (done.name, stop.name))
        results = self._sum_buffers((start - base).name, (end - start).name)
        if self.step > 1:  # The last step may hold the first items of the next subtree.
            last = ((end & -self.step) - base).name
            pairs = zip(self.sums, self.buffers, strict=True)
            self.put(0, [each.load(buffer, last, self.step) for each, buffer in pairs])
        return results

    def _join_left_siblings(self, index: LLVMValue, results: list[LLVMValue]) -> list[LLVMValue]:
        """Add the subtrees that this one completes, and keep the sums until their sibling ends."""
        code, pairs = self.code, list(zip(self.sums, self.stacks, strict=True))
        levels = (~index).intrinsic("cttz", code.constant(False, BOOL)).name

        def join(level: Index, rights: Sequence[LLVMValue]) -> list[LLVMValue]:
            lefts = (each.load(stack, level) for each, stack in pairs)
            return [left + right for left, right in zip(lefts, rights, strict=True)]

        results = code.fold(0, levels, 1, join, results)
        for (each, stack), result in zip(pairs, results, strict=True):
            each.store(stack, levels, result)
        return results
