"""Inner loops for ``searchsorted`` and ``interp``, in which each key is a row.

Every search agrees on a table that is in order. Any other table is left to NumPy.
"""

from collections.abc import Callable, Sequence

from pijit.ir.types import BOOL, FLOAT64, INT64, DType
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.routines.interface import LoopBuilder

ENTRIES_WORTH_A_REQUEST, ENTRIES_WORTH_A_KEY = 16384, 256
"""A table longer than these allow takes more time to check than NumPy takes to search it."""


class _Table:
    """The first operand of a loop, which is a contiguous vector."""

    def __init__(self, code: LoopBuilder, dtype: DType) -> None:
        self.code, self.dtype, self.length = code, dtype, code.integer(code.sizes[0])
        longest = code.integer(code.rows) * ENTRIES_WORTH_A_KEY + ENTRIES_WORTH_A_REQUEST
        code.give_up_if(self.length.test("lt", 2) | self.length.test("gt", longest))

        def rises(index: Index, so_far: LLVMValue | None) -> LLVMValue:
            assert so_far is not None
            return so_far & self[code.integer(index) - 1].test("le", self[code.integer(index)])

        is_in_order = code.loop(1, self.length.name, 1, rises, code.constant(True, BOOL))
        assert is_in_order is not None
        code.give_up_if(is_in_order ^ True)

    def __getitem__(self, index: LLVMValue) -> LLVMValue:
        code = self.code
        return code.load(code.at(code.starts[0], index.name, self.dtype.itemsize), self.dtype)

    def count_before(self, key: LLVMValue, stops: str, guess: LLVMValue) -> LLVMValue:
        """Emit the number of entries before the first that has the relation ``stops`` to the key.

        Keys often rise, so ``guess`` and the count after it are tried first.
        """
        code, last = self.code, self.length - 1

        def passes(index: LLVMValue) -> LLVMValue:
            return self[index].test(stops, key) ^ True

        def bisect() -> LLVMValue:
            def halve(_: Index, values: Sequence[LLVMValue]) -> list[LLVMValue]:
                low, left = values
                half = left >> 1
                # Left alone, LLVM would make a branch of this, which fails every other time.
                choice = f"select {passes(low + half)}, {low + half}, {low}, !unpredictable !{{}}"
                return [low.emit(choice), left - half]

            start = [code.integer(0), self.length]
            low, _ = code.fold(0, 64, 1, halve, start, lambda values: values[1].test("gt", 1))
            return low + passes(low).convert("zext", INT64)

        near = guess.intrinsic("smax", 1).intrinsic("smin", last)
        is_near = passes(near - 1) & (passes((near + 1).intrinsic("smin", last)) ^ True)
        count = code.when(is_near ^ True, bisect, near + passes(near).convert("zext", INT64))
        assert count is not None
        return count


def _for_each_key(code: LoopBuilder, find: Callable[[list[str], LLVMValue], LLVMValue]) -> str:
    """End a loop whose rows each pass a count on to the next, as its guess."""
    first = code.integer(0)
    code.loop(0, code.rows, 1, lambda index, guess: find(code.row(index), guess or first), first)
    return code.module()


def search(dtype: DType, side: str) -> str:
    """Write the loop over a table, keys and results. A NaN goes after every entry."""
    code = LoopBuilder(3, 1, 1)
    table = _Table(code, dtype)

    def find(row: list[str], guess: LLVMValue) -> LLVMValue:
        count = table.count_before(
            code.load(row[1], dtype), "ge" if side == "left" else "gt", guess
        )
        code.store(row[2], count)
        return count

    return _for_each_key(code, find)


def interpolate() -> str:
    """Write the loop over ``xp``, ``fp``, ``x``, ``left``, ``right`` and results."""
    code = LoopBuilder(6, 1, 2)
    table = _Table(code, FLOAT64)

    def find(row: list[str], guess: LLVMValue) -> LLVMValue:
        x, left, right = (code.load(pointer, FLOAT64) for pointer in row[2:5])
        count = table.count_before(x, "gt", guess)
        low = (count - 1).intrinsic("smax", 0).intrinsic("smin", table.length - 2)
        x0, x1 = table[low], table[low + 1]
        y0, y1 = (
            code.load(code.at(row[1], n.name, code.core_steps[1]), FLOAT64) for n in (low, low + 1)
        )
        y = (y1 - y0) / (x1 - x0) * (x - x0) + y0
        y = x.test("eq", x1).select(y1, x.test("eq", x0).select(y0, y))
        y = x.test("lt", x0).select(left, x.test("gt", x1).select(right, y))
        # NumPy has further rules for a NaN that comes from the table.
        code.give_up_if(y.test("ne", y) & x.test("eq", x))
        code.store(row[5], x.test("eq", x).select(y, x))
        return count

    return _for_each_key(code, find)
