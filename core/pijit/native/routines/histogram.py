"""The inner loop of a histogram with equal bins, which rounds at each step as NumPy does."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pijit.ir.types import FLOAT64, INT64, DType
from pijit.native.llvm.builder import Index, LLVMValue
from pijit.native.math.elementwise import cast
from pijit.native.routines.interface import LoopBuilder

BLOCK = 65536
"""NumPy sums the weights of this many values, and then adds those sums to the totals."""
BATCH = 512
"""So many bins are found before any is added to, since a CPU may hold back each load until it
knows where every earlier store goes."""
_EXACT_INTEGERS = 2.0**52
_VALUES, _WEIGHTS, _FIRST, _LAST, _COUNTS, _EDGES = range(6)


class _Writer:
    """The emitter of the loop, which takes one row."""

    def __init__(self, dtypes: Sequence[DType]) -> None:
        code = self.code = LoopBuilder(6, 2, 4)
        self.dtypes, self.working = dtypes, dtypes[_EDGES]
        self.length, self.bins = code.sizes
        self.steps = dict(zip((_VALUES, _WEIGHTS, _COUNTS, _EDGES), code.core_steps, strict=True))

    def _at(self, operand: int, index: Index) -> str:
        return self.code.at(self.code.starts[operand], index, self.steps[operand])

    def _load(self, operand: int, index: Index) -> LLVMValue:
        return self.code.load(self._at(operand, index), self.dtypes[operand])

    def _value(self, index: Index) -> LLVMValue:
        return cast(self._load(_VALUES, index), self.working)

    def _extremes(self) -> list[LLVMValue]:
        def widen(index: Index, so_far: Sequence[LLVMValue]) -> list[LLVMValue]:
            (low, high), x = so_far, self._value(index)
            self.code.give_up_if(x.test("ne", x))
            return [x.test("lt", low).select(x, low), x.test("gt", high).select(x, high)]

        return self.code.fold(0, self.length, 1, widen, [self._value(0)] * 2)

    def _ends(self, are_found: bool) -> tuple[LLVMValue, LLVMValue]:
        code = self.code
        given = [code.load(code.starts[each], FLOAT64) for each in (_FIRST, _LAST)]
        first, last = self._extremes() if are_found else given
        largest = _EXACT_INTEGERS  # Past it, NumPy's arithmetic on integers would differ.
        if are_found and self.dtypes[_VALUES].kind == "f":
            largest = float(np.finfo(self.working).max)
        fits = first.test("ge", -largest) & first.test("le", last) & last.test("le", largest)
        # Which of two zeros is the maximum, and so the last edge, is for NumPy's own loop to say.
        is_either_zero = last.test("eq", 0) & (are_found and self.dtypes[_VALUES].kind == "f")
        code.give_up_if((fits ^ True) | is_either_zero)
        is_point = first.test("eq", last)
        return is_point.select(first - 0.5, first), is_point.select(last + 0.5, last)

    def _store_edges(self, first: LLVMValue, last: LLVMValue) -> None:
        code = self.code
        step = (last - first) / cast(code.integer(self.bins), self.working)

        def store(index: Index) -> None:
            code.store(
                self._at(_EDGES, index), cast(code.integer(index), self.working) * step + first
            )

        def check(index: Index) -> None:
            edge, later = self._load(_EDGES, index), self._load(_EDGES, code.add(index, 1))
            code.give_up_if(edge.test("lt", later) ^ True)

        code.repeat(0, self.bins, 1, store)
        code.store(self._at(_EDGES, self.bins), last)
        code.repeat(0, self.bins, 1, check)
        code.give_up_if(step.test("eq", 0))

    def _bin_of(self, x: LLVMValue, first: LLVMValue, last: LLVMValue) -> LLVMValue:
        """Emit the estimate of a value's bin, and its correction by the edges."""
        code, top = self.code, self.code.integer(self.bins) - 1
        place = (x - first) / (last - first) * cast(code.integer(self.bins), self.working)
        index = place.convert("fptosi", INT64)
        index = code.value(f"freeze {index}", INT64, 1).intrinsic("umin", top)
        index -= x.test("lt", self._load(_EDGES, index.name)).convert("zext", INT64)
        is_past = x.test("ge", self._load(_EDGES, (index + 1).name)) & index.test("ne", top)
        return index + is_past.convert("zext", INT64)

    def module(self, are_ends_found: bool) -> str:
        code, counted = self.code, self.dtypes[_COUNTS]
        first, last = self._ends(are_ends_found)
        self._store_edges(first, last)
        sums, zero = code.allocate(code.scale(code.add(self.bins, 1), 8)), code.constant(0, counted)
        found = code.variable(f"[{BATCH} x i64]")

        def add(place: str, amount: LLVMValue | int) -> None:
            code.store(place, code.load(place, counted) + amount)

        def find(start: Index, number: Index) -> None:
            x = self._value(code.add(start, number))
            is_inside = x.test("ge", first) & x.test("le", last)
            index = self._bin_of(is_inside.select(x, first), first, last)
            code.store(code.at(found, number, 8), is_inside.select(index, code.integer(self.bins)))

        def take(start: Index, number: Index) -> None:
            amount = 1 if counted == INT64 else self._load(_WEIGHTS, code.add(start, number))
            add(code.at(sums, code.word(found, number), 8), amount)

        def take_batch(start: Index) -> None:
            count = code.least(code.subtract(self.length, start), BATCH)
            code.repeat(0, count, 1, partial(find, start))
            code.repeat(0, count, 1, partial(take, start))

        def total(index: Index) -> None:
            add(self._at(_COUNTS, index), code.load(code.at(sums, index, 8), counted))

        def take_block(start: Index) -> None:
            bins = code.add(self.bins, 1)  # The last takes what is out of range.
            code.repeat(0, bins, 1, lambda index: code.store(code.at(sums, index, 8), zero))
            code.repeat(start, code.least(code.add(start, BLOCK), self.length), BATCH, take_batch)
            code.repeat(0, self.bins, 1, total)

        code.repeat(0, self.bins, 1, lambda index: code.store(self._at(_COUNTS, index), zero))
        code.repeat(0, self.length, BLOCK, take_block)
        code.free(sums)
        return code.module()


def count(dtypes: tuple[DType, ...], are_ends_found: bool) -> str:
    """Write the loop over values, weights, the two ends of the range, counts and edges."""
    return _Writer(dtypes).module(are_ends_found)
